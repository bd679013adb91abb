"""Stops a call that runs on the main thread, and never anything else.

A signal can arrive late, after the user's next cell has begun. So the signal alone means
nothing: its handler raises only while a call is armed (inside `run_armed`), and only if that
very call was told to stop.
"""

import _thread
import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, Protocol, TypeVar

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.capture.attribution import current
from jupyter_mcp.kernel.duckdb_queries import interrupt_query

# `signal.signal` is this private function plus conversions of enums, which take ten times as long.
_set_handler = getattr(sys.modules.get("_signal"), "signal", signal.signal)

T = TypeVar("T")

if sys.platform == "win32":
    _STOP = signal.SIGBREAK
else:
    _STOP = signal.SIGUSR2


class Cancelled(KeyboardInterrupt):
    """Raised inside a stopped call. Libraries already clean up after a `KeyboardInterrupt`."""


class CancelledAgain(Cancelled):
    """A repeated stop, which even a loop around a bare `except:` cannot swallow.

    Swallowing this exception frees it, and freeing it sends the signal again. No Python code
    runs to do so, so the next place where a signal handler can raise is outside the `except`
    block.
    """

    __del__ = staticmethod(partial(_thread.interrupt_main, _STOP))


class Stoppable(Protocol):
    """Something that can be armed. Once `stopped` is set, the stop signal raises inside it."""

    stopped: ToolError | None


_armed: Stoppable | None = None
_next_exception: type[Cancelled] = Cancelled
_shields = 0
_users_handler: Any = None
_sending = threading.Lock()  # without our handler, the signal would end the process

when_disarmed: list[Callable[[], None]] = []
"""Callbacks that each run once, on the main thread, when the armed call leaves that thread."""


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def is_armed() -> bool:
    """Return True while the main thread is running a call's code."""
    return _armed is not None


def _raise_if_stopped(frame: FrameType | None = None) -> None:
    global _next_exception
    if _armed is not None and _armed.stopped and not _shields:
        interrupt_query(frame)
        exception = _next_exception
        _next_exception = CancelledAgain
        raise exception


def _on_stop(number: int, frame: FrameType | None) -> None:
    """Handle the stop signal. One that is not meant for a call goes to the user's own handler."""
    if callable(_users_handler) and not (_armed and _armed.stopped):
        _users_handler(number, frame)
    if _can_stop(frame):  # otherwise the call sends the signal again in a second
        _raise_if_stopped(frame)


def _can_stop(frame: FrameType | None) -> bool:
    """Return True if raising in `frame` would affect the call and nothing else.

    An interrupted import can break that package until the kernel restarts. And under
    nest_asyncio, the user's own tasks run inside a tool's `asyncio.run`.
    """
    while frame and frame.f_code is not run_armed.__code__:
        file = frame.f_code.co_filename
        if file == "<frozen importlib._bootstrap>":
            return False
        if file == asyncio.events.__file__ and current() is None:
            return False
        frame = frame.f_back
    return True


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    """Handle SIGINT during a call, so that the Interrupt button stops that call."""
    if _armed is not None and not _armed.stopped:
        _armed.stopped = ToolError("The notebook's user interrupted the call.", "CANCELLED")
    _raise_if_stopped(frame)


def install() -> None:
    """From the main thread, handle the stop signal. A handler of the user's keeps working."""
    global _users_handler
    if (previous := _set_handler(_STOP, _on_stop)) is not _on_stop:
        _users_handler = previous


def uninstall() -> None:
    """From the main thread, restore the previous handler, unless ours has been replaced."""
    with _sending:
        if signal.getsignal(_STOP) is _on_stop:
            signal.signal(_STOP, _users_handler or signal.SIG_DFL)


def reset_in_child() -> None:
    """After a fork, leave the child with the handlers that a cell's child would have."""
    global _armed, _sending
    _armed, _sending = None, threading.Lock()
    uninstall()
    if signal.getsignal(signal.SIGINT) is _on_interrupt:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def run_armed(call: Stoppable, function: Callable[[], T]) -> T:
    """Run `function` on the main thread, so that `deliver` and the Interrupt button can stop it."""
    global _armed, _next_exception
    outer = _armed
    _next_exception = Cancelled
    previous = _set_handler(signal.SIGINT, _on_interrupt)
    try:
        _armed = call
        _raise_if_stopped()
        return function()
    finally:
        _armed = outer  # first: Python runs no handler between the start of `finally` and here
        _set_handler(signal.SIGINT, previous)
        while when_disarmed:
            when_disarmed.pop()()


def deliver(call: Stoppable) -> None:
    """From another thread, send the stop signal if `call` is stopped and is armed now."""
    with _sending:
        # If the user's code has reset the signal, sending it would end the process.
        if _armed is not call or not call.stopped or signal.getsignal(_STOP) is not _on_stop:
            return
        if sys.platform == "win32":
            _thread.interrupt_main(_STOP)
            _wake_main_thread()
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, _STOP)


if sys.platform == "win32":

    def _wake_main_thread() -> None:
        """Make a `time.sleep` on the main thread run the pending signal handlers.

        On Windows, a sleep waits for an event that only a real Ctrl-C sets, and that has a private
        name. If no handler raises, the sleep goes on.
        """
        import ctypes

        if get_event := getattr(ctypes.pythonapi, "_PyOS_SigintEvent", None):
            get_event.restype = ctypes.c_void_p
            ctypes.windll.kernel32.SetEvent(ctypes.c_void_p(get_event()))


@contextmanager
def shielded() -> Iterator[None]:
    """Postpone a stop until the end of the block, for work that must not be left half done."""
    global _shields
    if not on_main_thread():
        yield
        return
    _shields += 1
    try:
        yield
    finally:
        _shields -= 1
    _raise_if_stopped()
