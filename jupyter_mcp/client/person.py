"""Reads a line from the user of the notebook or terminal, without hanging when there is no user."""

import getpass
import sys
import threading

from jupyter_mcp.errors import ToolError
from jupyter_mcp.system.shell import running_shell


def in_kernel() -> bool:
    return hasattr(running_shell(), "kernel")


def can_type() -> bool:
    """Return True in a kernel or at a terminal, where `input()` may reach a user."""
    return in_kernel() or bool(sys.stdin and sys.stdin.isatty())


def ask(prompt: str, secret: bool = False) -> str | None:
    """Return a line that the user types, or None at once if nobody can type.

    With `secret`, the line is not shown.
    """
    if threading.current_thread() is not threading.main_thread() or not can_type():
        return None
    try:
        return getpass.getpass(prompt) if secret else input(prompt)
    except (EOFError, RuntimeError, ToolError):  # in a terminal, nbconvert, a served tool
        return None
