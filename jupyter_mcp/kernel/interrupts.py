"""Stopping a function that runs on the main thread, and never anything else.

A signal can arrive late, when the user's cell has begun. So the signal carries no meaning: its
handler raises only while a call is armed, and only if that very call was told to stop.
"""

# `signal` is this plus conversions of enums, which take ten times as long.
import _signal  # type: ignore[import-not-found]
import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Protocol, TypeVar

from jupyter_mcp.errors import ToolError

T = TypeVar("T")

if sys.platform == "win32":
    _STOP = signal.SIGBREAK
else:
    _STOP = signal.SIGUSR2


class Cancelled(KeyboardInterrupt):
    """Raised inside a stopped call. Libraries already clean up after a `KeyboardInterrupt`."""


class CancelledAgain(Cancelled):
    """The second stop of a call, which a loop around a bare `except:` cannot swallow.

    Swallowing it frees it, and that sends the signal anew. No Python code runs to do so, and the
    next place where a handler can raise is therefore outside the `except` block.
    """

    __del__ = staticmethod(partial(_thread.interrupt_main, _STOP))


class Stoppable(Protocol):
    stopped: ToolError | None


_armed: Stoppable | None = None
_stop: type[Cancelled] = Cancelled
_shields = 0
_users_handler: object = None


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _raise_if_stopped() -> None:
    global _stop
    if _armed is not None and _armed.stopped and not _shields:
        stop, _stop = _stop, CancelledAgain
        raise stop


def _on_stop(number: int, frame: FrameType | None) -> None:
    if callable(_users_handler) and not (_armed and _armed.stopped):
        _users_handler(number, frame)
    if not _is_importing(frame):  # the stop comes again
        _raise_if_stopped()


def _is_importing(frame: FrameType | None) -> bool:
    """Whether the call is inside an import, which if cut short can break that package for good."""
    while frame and frame.f_code is not run_armed.__code__:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return True
        frame = frame.f_back
    return False


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    if _armed is not None and not _armed.stopped:
        _armed.stopped = ToolError("The notebook's user interrupted the call.", "CANCELLED")
    _raise_if_stopped()


def install() -> None:
    """Take the stop signal, from the main thread. A handler of the user's goes on working."""
    global _users_handler
    if (previous := _signal.signal(_STOP, _on_stop)) is not _on_stop:
        _users_handler = previous


def run_armed(call: Stoppable, function: Callable[[], T]) -> T:
    """Run `function` on the main thread, so that `deliver` and the Interrupt button can stop it."""
    global _armed, _stop
    outer, _stop = _armed, Cancelled
    previous = _signal.signal(signal.SIGINT, _on_interrupt)
    try:
        _armed = call
        _raise_if_stopped()
        return function()
    finally:
        _armed = outer  # first: Python runs no handler between the start of `finally` and here
        _signal.signal(signal.SIGINT, previous)


def deliver(call: Stoppable) -> None:
    """From another thread, make `call` notice that it was stopped, if it is running now."""
    # If the user's code has reset the signal, sending it would end the process.
    if _armed is not call or not call.stopped or signal.getsignal(_STOP) is not _on_stop:
        return
    if sys.platform == "win32":
        _thread.interrupt_main(_STOP)  # takes effect between bytecodes only
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, _STOP)


@contextmanager
def shielded() -> Iterator[None]:
    """Postpone a stop until the end of the block, for work that must be whole or absent."""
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
