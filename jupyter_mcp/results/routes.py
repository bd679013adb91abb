"""Sends what a tool prints, shows or asks for to its capture, and leaves everything else alone.

A route replaces one attribute for good, and passes on each use that comes from outside a call.
Swapping `sys.stdout` instead would miss the streams that logging handlers hold, and would take
the output of whatever runs beside the tool.
"""

import builtins
import functools
import getpass
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from jupyter_mcp.errors import ToolError
from jupyter_mcp.results import progress
from jupyter_mcp.results.attribution import current, run_for
from jupyter_mcp.results.descriptors import are_watched
from jupyter_mcp.results.figures import PYPLOT_FUNCTIONS

if TYPE_CHECKING:
    from jupyter_mcp.results.capture import Capture

OBJECT = "application/vnd.jupyter-mcp.object"
"""The key under which a displayed object travels from the formatter to the publisher."""

_MARK = "_jupyter_mcp_route"


class Routes:
    """Installs the routes."""

    def __init__(self) -> None:
        self._checked: tuple[Any, ...] = ()

    def install(self, shell: Any) -> None:
        """Put back any route that is missing: IPython and ipykernel undo some after each cell."""
        if self._checked == self._state(shell):
            return
        # At the prompt of terminal IPython, a proxy stands in for the streams that handlers hold.
        own = (sys.__stdout__, sys.__stderr__)
        for stream in filter(None, (sys.stdout, sys.stderr, *own)):
            with suppress(AttributeError, ValueError):  # it may be closed or unchangeable
                # What someone has redirected to a file or a buffer is theirs to read.
                if stream in own or stream.isatty() or not stream.seekable():
                    self._route(_saved_write(stream), "cell_contents", _write)
                    self._route(stream, "write", _write)
        self._route(builtins, "input", _refuse_input)
        self._route(getpass, "getpass", _refuse_input)
        self._route(threading.Thread, "start", _start)
        self._route(ThreadPoolExecutor, "submit", _submit)
        if os.name == "posix":
            self._route(os, "system", _system)
        if are_watched():
            self._route(subprocess.Popen, "__init__", _spawn)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            self._route(pyplot, "show", _show)
            for name in PYPLOT_FUNCTIONS:
                self._route(pyplot, name, functools.partial(_draw, name))
        progress.install()
        if shell is not None:
            self._route(shell, "ask_exit", _exit)
            self._route(shell.display_formatter, "format", _format)
            self._route(shell.display_pub, "publish", _publish)
            self._route(shell.display_pub, "clear_output", _clear)
            # `from getpass import getpass` in a cell holds a method of the kernel, which ends here.
            self._route(getattr(shell, "kernel", None), "_input_request", _refuse_input)
        self._checked = self._state(shell)

    @staticmethod
    def _state(shell: Any) -> tuple[Any, ...]:
        return (
            getattr(sys.stdout, "write", None),
            getattr(sys.stderr, "write", None),
            builtins.input,
            len(sys.modules),
            shell and shell.display_pub,
        )

    def _route(self, holder: Any, name: str, handle: Callable[..., Any]) -> None:
        original = getattr(holder, name, None)
        if original is None or getattr(original, _MARK, None) is original:
            return

        @functools.wraps(original)
        def route(*args: Any, **kwargs: Any) -> Any:
            if (capture := current()) is not None:
                answer = handle(capture, *args, **kwargs)
                if answer is not NotImplemented:
                    return answer
            return original(*args, **kwargs)

        setattr(route, _MARK, route)  # not just True, which `wraps` would copy to a wrapper
        setattr(holder, name, route)


def _saved_write(stream: Any) -> CellType | None:
    """Where IPython 9 keeps, during a cell, the `write` that it will put back at the end.

    Unless that is routed too, a tool whose thread outlasts the cell prints into the notebook.
    """
    write = stream.write
    if not isinstance(write, FunctionType):
        return None
    variables = zip(write.__code__.co_freevars, write.__closure__ or (), strict=True)
    return dict(variables).get("original_write")


def _write(capture: "Capture", text: str) -> Any:
    if not isinstance(text, str):
        return NotImplemented  # the stream has the right words for that
    capture.transcript.write(text)
    return len(text)


def _start(capture: "Capture", thread: Any) -> Any:
    """Threads inherit no context, so one that a tool starts is told whose it is."""
    thread.run = functools.partial(run_for, capture, thread.run)
    return NotImplemented


def _submit(capture: "Capture", pool: Any, *job: Any, **kwargs: Any) -> Any:
    """In a pool, the job is the tool's and the thread is not: its next job may be a cell's."""
    pickles = type(pool).__name__ == "InterpreterPoolExecutor"
    if pickles or not job or job[0] is run_for:
        return NotImplemented
    return run_for(None, ThreadPoolExecutor.submit, pool, run_for, capture, *job, **kwargs)


def _system(_: "Capture", /, command: Any) -> int:
    """Like `os.system`, but a stop ends it, and it goes through `_spawn`."""
    code = subprocess.call(command, shell=True, close_fds=False)
    return code << 8 if code >= 0 else -code  # a wait status


def _spawn(capture: "Capture", popen: Any, *args: Any, **options: Any) -> Any:
    """Off the main thread, give a subprocess a file in place of the descriptors of the cells."""
    inherited = [name for name in ("stdout", "stderr") if options.get(name) is None]
    if capture.on_main or not inherited or len(args) > 4:  # the fifth would be stdout
        return NotImplemented
    options |= dict.fromkeys(inherited, capture.subprocess_output)
    return subprocess.Popen.__init__(popen, *args, **options)


def _refuse_input(*_: Any, **__: Any) -> NoReturn:
    raise ToolError(
        "The tool asked for keyboard input, which a host cannot give. "
        "Take the value as a parameter, or use ctx.ask()."
    )


def _exit(_: "Capture") -> NoReturn:
    raise SystemExit


def _show(capture: "Capture", *_: Any, **__: Any) -> None:
    capture.show_figures()


def _draw(name: str, capture: "Capture", *args: Any, **kwargs: Any) -> Any:
    return NotImplemented if capture.on_main else getattr(capture.figures, name)(*args, **kwargs)


def _format(_: "Capture", value: Any, *__: Any, **___: Any) -> Any:
    """Hand `display` the object itself, so that it is shown as it would be if it were returned."""
    if sys._getframe(2).f_globals.get("__name__") != "IPython.core.display_functions":
        return NotImplemented
    return {OBJECT: value}, {}


def _publish(
    capture: "Capture", data: dict[str, Any], *_: Any, transient: Any = None, **__: Any
) -> None:
    capture.display(data, (transient or {}).get("display_id"))


def _clear(capture: "Capture", *_: Any, **__: Any) -> None:
    capture.clear_displays()
