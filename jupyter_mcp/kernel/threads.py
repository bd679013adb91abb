"""The threads of a serving kernel, and the ways to hand work to each of them.

Nothing starts until it is first used, so that a `@tool` decorator alone starts no thread.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from jupyter_mcp.kernel.main_thread import main_thread_of
from jupyter_mcp.kernel.scheduler import Scheduler
from jupyter_mcp.system.loops import BackgroundTasks, start_loop

T = TypeVar("T")

_WORKER_THREADS = 64


class KernelThreads:
    """The I/O thread (`io_loop`), the main thread (`scheduler`) and the pool of `workers`.

    Attributes:
        tasks: The background tasks of the I/O thread, and those of `async` tools.
    """

    def __init__(self, shell: Any) -> None:
        self.workers = ThreadPoolExecutor(_WORKER_THREADS, "jupyter_mcp tool")
        self._shell = shell
        self.tasks = BackgroundTasks()

    @cached_property
    def io_loop(self) -> asyncio.AbstractEventLoop:
        """The event loop of the I/O thread, which owns the links and runs no user code."""
        return start_loop("jupyter_mcp I/O", fast=True)

    @cached_property
    def scheduler(self) -> Scheduler:
        """The queue for the main thread. Read this first on that thread, to find its event loop."""
        return Scheduler(main_thread_of(self._shell), self.io_loop)

    def run_on_worker(self, function: Callable[..., object], *arguments: Any) -> None:
        """Start `function` on a worker thread, with the context variables of the last cell."""
        self.workers.submit(self.scheduler.context.copy().run, function, *arguments)

    def run_on_io_loop(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """From any other thread, run `coroutine` on the I/O thread and wait for its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.io_loop).result()
