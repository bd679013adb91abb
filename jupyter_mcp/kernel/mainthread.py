"""How to get a turn on the main thread, in a kernel, a terminal or a script."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from concurrent.futures import Future

    from IPython.core.interactiveshell import InteractiveShell

_NUDGE_SECONDS = 0.25


class MainThread:
    """A script's main thread, which takes calls while it is in `wait` or in its own event loop.

    Attributes:
        loop: Where `async` tools run, or None if each needs a thread.
        waits: Whether `server.wait()` has to keep the process serving.
    """

    loop: asyncio.AbstractEventLoop | None
    waits = True

    def __init__(self) -> None:
        self._loop = self.loop = asyncio._get_running_loop() or asyncio.new_event_loop()
        self._ours = not self._loop.is_running()

    def wake(self, callback: Callable[[], None]) -> None:
        """From another thread, have `callback` run in an event loop on the main thread."""
        with suppress(RuntimeError):  # the loop has closed: the process is ending
            self._loop.call_soon_threadsafe(callback)

    def run(self, job: Callable[[], None]) -> None:
        """Run a job as the user's own code would run, which may be free to use `asyncio.run`."""
        if not self._ours:
            return job()
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return job()
        finally:
            asyncio._set_running_loop(loop)

    def nudge(self, callback: Callable[[], None]) -> None:
        """Called often by the I/O thread while there is work, for loops that can miss a `wake`."""

    def keep_alive(self) -> None:
        """Called now and then by the I/O thread while there are calls."""

    def wait(self, until: Future[None]) -> None:
        self._loop.run_until_complete(asyncio.wrap_future(until, loop=self._loop))


class _Terminal(MainThread):
    """Terminal IPython makes a new event loop for each prompt, and has none in between."""

    def __init__(self, shell: Any) -> None:
        super().__init__()
        self._shell = shell
        self.loop = None

    def wake(self, callback: Callable[[], None]) -> None:
        prompt = getattr(self._shell, "pt_app", None)
        with suppress(RuntimeError):  # the prompt has just ended
            if loop := self._loop if self._loop.is_running() else prompt and prompt.app.loop:
                loop.call_soon_threadsafe(callback)

    nudge = wake


class _Kernel(MainThread):
    waits = False

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._loop = self.loop = asyncio._get_running_loop() or asyncio.get_event_loop()
        self._ours = False
        self._nudge_due = 0.0

    def nudge(self, callback: Callable[[], None]) -> None:
        # Under `%gui`, the toolkit's loop has the thread until a shell message arrives.
        if self._kernel.eventloop is None:
            return
        # Under Qt, ipykernel 7 can hold its reply until the next message, so wait only briefly.
        replies = self._client.shell_channel
        if (replies.msg_ready() and replies.get_msg()) or time.monotonic() >= self._nudge_due:
            self._client.comm_info(target_name="jupyter_mcp")
            self._nudge_due = time.monotonic() + _NUDGE_SECONDS

    @cached_property
    def _client(self) -> Any:
        return self._kernel.parent.blocking_client()

    def keep_alive(self) -> None:
        # Jupyter culls a kernel that publishes nothing. Frontends ignore a type that they do not
        # know, so unlike a busy and idle pair this cannot be mistaken for the state of a cell.
        self._kernel.session.send(self._kernel.iopub_socket, "jupyter_mcp_activity", {})


def main_thread_of(shell: InteractiveShell | None) -> MainThread:
    if shell is None:
        return MainThread()
    kernel = getattr(shell, "kernel", None)
    return _Kernel(kernel) if kernel else _Terminal(shell)
