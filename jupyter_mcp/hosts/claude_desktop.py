"""Finds Claude Desktop's config and its process, which differ with the way it was installed."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from jupyter_mcp.hosts.folders import application_folder, home_folder

_CONFIG = "claude_desktop_config.json"
_PACKAGE_FAMILIES = ("Claude_pzs8sxrjxfjjc", "AnthropicPBC.Claude_fnn82j28hfe8t")
# Claude Code's program has the same name, so only the folder tells the two apart.
_PROGRAM = re.compile(
    r"/Claude\.app/Contents/MacOS/Claude$|/claude-desktop$"
    r"|\\(WindowsApps\\(AnthropicPBC\.)?Claude_|AnthropicClaude\\).*(?i:claude\.exe)$"
)


def config_file() -> Path:
    """Return the config that the application reads.

    A Windows package reads the folder that it has moved its data to. Until then, a file in its
    private folder hides the file of that name in %APPDATA%, so the private file is never created.
    """
    classic, local = _folders()
    if str(classic).startswith("\\\\"):  # a profile on a network share
        return local / "Claude-Data" / _CONFIG
    for family in _PACKAGE_FAMILIES:
        if (moved := local / "Claude-Data" / family.lower()).is_dir():
            return moved / _CONFIG
    for family in _PACKAGE_FAMILIES:
        if (
            private := local / "Packages" / family / "LocalCache/Roaming/Claude" / _CONFIG
        ).exists():
            return private
    return classic / _CONFIG


def own_folders() -> list[Path]:
    """Return the folders that the application or its installer fills."""
    _, local = _folders()
    packages = [local / "Packages" / family for family in _PACKAGE_FAMILIES]
    return [*packages, local / "AnthropicClaude", Path("/Applications/Claude.app")]


def running_since() -> float | None:
    """Return when the running application started, or None if it is not running."""
    import psutil

    starts: list[float] = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):  # on Windows, the latter for a process that is ending
            if _PROGRAM.search(process.exe()):
                starts.append(process.create_time())
    return min(starts, default=None)


def wsl_distribution() -> str | None:
    """Return this WSL distribution's name if the application is outside it, on Windows."""
    name = os.environ.get("WSL_DISTRO_NAME") if sys.platform == "linux" else None
    return name if name and _windows_folders(name) else None


def _folders() -> tuple[Path, Path]:
    """Return the application's classic folder, and Windows' %LOCALAPPDATA%."""
    if (name := wsl_distribution()) and (folders := _windows_folders(name)):
        return folders
    return application_folder("Claude"), home_folder("LOCALAPPDATA", "AppData/Local")


@cache
def _windows_folders(distribution: str) -> tuple[Path, Path] | None:
    """Ask Windows for the folders, as WSL sees them. Return None if WSL cannot run its programs."""

    def output(*command: str) -> bytes:
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )

    with suppress(OSError, subprocess.SubprocessError, KeyError, UnicodeError):
        lines = output("cmd.exe", "/d", "/u", "/c", "set").decode("utf-16-le").splitlines()
        variables = {name: value for name, _, value in (line.partition("=") for line in lines)}
        roaming, local = (
            Path(os.fsdecode(output("wslpath", "-u", variables[name]).strip()))
            for name in ("APPDATA", "LOCALAPPDATA")
        )
        return roaming / "Claude", local
    return None
