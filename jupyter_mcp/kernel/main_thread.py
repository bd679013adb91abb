"""Runs callbacks on the main thread of a kernel, of terminal IPython or of a script."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from concurrent.futures import Future

    from IPython.core.interactiveshell import InteractiveShell

    from jupyter_mcp.kernel.gui_loops import Toolkit


class MainThread:
    """The main thread of a script, which runs calls during `wait` or in its own event loop.

    Attributes:
        loop: Where `async` tools run, or None if each needs a thread.
        waits: Whether `server.wait()` has to keep the process serving.
    """

    loop: asyncio.AbstractEventLoop | None
    waits = True

    def __init__(self) -> None:
        self._loop = self.loop = asyncio._get_running_loop() or asyncio.new_event_loop()
        self._owns_loop = not self._loop.is_running()

    def adapt(self) -> None:
        """After the user's code has run, adjust to any GUI event loop that the code started."""

    def restore(self) -> None:
        """Undo `adapt`."""

    def wake(self, callback: Callable[[], None]) -> None:
        """From another thread, have `callback` run in an event loop on the main thread."""
        with suppress(RuntimeError):  # the loop has closed: the process is ending
            self._loop.call_soon_threadsafe(callback)

    def run(self, job: Callable[[], None]) -> None:
        """Run a job like the user's own code, so that in a script it may use `asyncio.run`."""
        if not self._owns_loop:
            return job()
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return job()
        finally:
            asyncio._set_running_loop(loop)

    def nudge(self, callback: Callable[[], None]) -> None:
        """Repeat a `wake` while calls are pending, if this kind of event loop can miss one."""

    def request(self) -> tuple[str, str]:
        """Return the session id and the message id of the request for the present cell, if any."""
        return "", ""

    def keep_alive(self) -> None:
        """Show that the process is in use. The I/O thread calls this while there are calls."""

    def wait(self, until: Future[None]) -> None:
        """Run the event loop, and so the calls, until `until` is done."""
        self._loop.run_until_complete(asyncio.wrap_future(until, loop=self._loop))


class _Terminal(MainThread):
    """Terminal IPython makes a new event loop for each prompt, and has none in between."""

    def __init__(self, shell: Any) -> None:
        super().__init__()
        self._shell = shell
        self.loop = None

    def wake(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the prompt has just ended
            if loop := self._loop if self._loop.is_running() else self._prompt_loop:
                loop.call_soon_threadsafe(callback)

    nudge = wake

    @property
    def _prompt_loop(self) -> Any:
        prompt = getattr(self._shell, "pt_app", None)
        return prompt and prompt.app.loop

    def run(self, job: Callable[[], None]) -> None:
        if sys.platform == "win32" or not self._prompt_loop:
            return super().run(job)
        import termios

        # The prompt takes Ctrl-C as a key, which it could not read until the job was over.
        terminal = self._shell.pt_app.input.fileno()
        *before, local, in_speed, out_speed, keys = modes = termios.tcgetattr(terminal)
        signalling = [*before, local | termios.ISIG, in_speed, out_speed, keys]
        termios.tcsetattr(terminal, termios.TCSANOW, signalling)
        try:
            return super().run(job)
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, modes)


class _Kernel(MainThread):
    """The main thread of ipykernel, whose event loop is running whenever no cell is."""

    waits = False

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._loop = self.loop = asyncio._get_running_loop() or asyncio.get_event_loop()
        self._owns_loop = False
        self._toolkit: Toolkit | None = None

    def adapt(self) -> None:
        if self._toolkit is None and getattr(self._kernel, "eventloop", None):
            from jupyter_mcp.kernel.gui_loops import Toolkit

            self._toolkit = Toolkit(self._kernel, self._loop)

    def restore(self) -> None:
        toolkit, self._toolkit = self._toolkit, None
        if toolkit:
            toolkit.close()

    def wake(self, callback: Callable[[], None]) -> None:
        super().wake(callback)
        self.nudge(callback)

    def nudge(self, callback: Callable[[], None]) -> None:
        if (toolkit := self._toolkit) and self._kernel.eventloop:
            toolkit.recall()

    def request(self) -> tuple[str, str]:
        header = self._kernel.get_parent().get("header", {})
        return header.get("session", ""), header.get("msg_id", "")

    def keep_alive(self) -> None:
        # Jupyter culls a kernel that publishes nothing. Frontends ignore a type that they do not
        # know, so unlike a busy and idle pair this cannot be mistaken for the state of a cell.
        self._kernel.session.send(self._kernel.iopub_socket, "jupyter_mcp_activity", {})


def main_thread_of(shell: InteractiveShell | None) -> MainThread:
    if shell is None:
        return MainThread()
    kernel = getattr(shell, "kernel", None)
    return _Kernel(kernel) if kernel else _Terminal(shell)
