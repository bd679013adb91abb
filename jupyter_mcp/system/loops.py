"""Chooses and starts event loops, and keeps their background tasks alive."""

import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any


class BackgroundTasks(set[asyncio.Task[Any]]):
    """The unfinished tasks that nobody awaits. An event loop keeps only a weak reference to one."""

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run `coroutine` as a task on the present thread's event loop."""
        return self.keep(asyncio.create_task(coroutine))

    def keep(self, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    def cancel(self) -> None:
        for task in self:
            task.cancel()


def loop_factory(*, fast: bool) -> Callable[[], asyncio.AbstractEventLoop]:
    """Return the maker of this system's event loops. `fast` picks uvloop, which Windows lacks."""
    if sys.platform == "win32":
        # Windows' selector loop cannot start subprocesses, and fails past 512 sockets.
        from jupyter_mcp.system.windows_loop import WindowsLoop

        return WindowsLoop
    if not fast:
        return asyncio.SelectorEventLoop
    import uvloop

    return uvloop.new_event_loop


def start_loop(name: str, *, fast: bool = False) -> asyncio.AbstractEventLoop:
    """Start and return an event loop on a daemon thread called `name`."""
    new_loop = loop_factory(fast=fast)
    started: Future[asyncio.AbstractEventLoop] = Future()

    def run() -> None:
        try:
            # Created here, because a proactor loop that is created on the main thread takes over
            # Ctrl-C.
            loop = new_loop()
        except (OSError, RuntimeError) as error:  # out of file descriptors
            started.set_exception(error)
        else:
            started.set_result(loop)
            loop.run_forever()

    thread = threading.Thread(target=run, name=name, daemon=True)
    # ipykernel marks its own threads like this, so that they run while the debugger pauses a cell.
    vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    thread.start()
    return started.result()
