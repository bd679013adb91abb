"""Waiting for a request: the one place where the client crosses threads, and the timeouts.

Every connection lives on one background event loop. So a connection outlasts the cell that opened
it, and the kernel's own loop is never entered or patched. The waiting thread is not idle: it draws
progress, and runs the jobs that the loop posts to it, such as an elicitation or a call to one of
this notebook's own tools.
"""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from jupyter_mcp.client.progress import ProgressDisplay
from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol import reentry
from jupyter_mcp.system.loops import start_loop

T = TypeVar("T")
Job = Callable[[], None]
Work = Callable[["WaitingCell"], Coroutine[Any, Any, T]]

_REDRAW_INTERVAL = 0.1  # seconds; also, Windows notices an interrupt only between waits
_COMPLETION_TIMEOUT = 3  # seconds
_THREAD_NAME = "jupyter-mcp-client"
_LIBRARIES = ("mcp", "client", "httpx2", "httpcore2", "asyncio")  # the SDK's session logs as client

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork does not inherit the thread
_loops_lock = threading.Lock()

_current_timeout: ContextVar[asyncio.Timeout | None] = ContextVar("current_timeout", default=None)


class WaitingCell:
    """The background loop's handle on the cell or thread that waits for a request.

    Attributes:
        post: Sends the waiting thread a job to run, or finally the finished asyncio task. One queue
            for both is faster than chained futures.
        is_attended: Whether the server may show the user output or ask for input.
        is_on_main: Whether the waiting thread is the main thread.
        key: Identifies the requests, so that this notebook can serve its own call while the cell
            waits (see `protocol.reentry`).
    """

    def __init__(self, post: Callable[[Any], object], is_attended: bool = True) -> None:
        self.post = post
        self.is_attended = is_attended
        self.progress = ProgressDisplay()
        self.is_on_main = threading.current_thread() is threading.main_thread()
        self.key: str | None = None
        self._draws_in_background = False
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._context = copy_context()

    @property
    def meta(self) -> Any:
        """The `_meta` to send with this cell's requests."""
        return {reentry.META_KEY: self.key} if self.key else None

    def run_call(self, job: Job) -> None:
        """From any thread, have the waiting thread run a call to one of this notebook's tools.

        The tool then occupies the thread that draws progress, so the background loop draws instead.
        """
        self.post(job)
        if not self._draws_in_background:
            self._draws_in_background = True
            loop = _loop()
            loop.call_soon_threadsafe(self._draw_later, loop, context=self._context.copy())

    def _draw_later(self, loop: asyncio.AbstractEventLoop) -> None:
        def draw() -> None:
            if not self.progress.is_finished:
                self.progress.draw()
                self._draw_later(loop)

        loop.call_later(_REDRAW_INTERVAL, draw)

    async def run(self, function: Callable[[], T]) -> T | None:
        """Run `function` on the waiting thread. Return its result, or None if interrupted."""
        future: Future[T | None] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                self.progress.draw()
                try:
                    future.set_result(function())
                except Exception as error:  # noqa: BLE001 - the user's callback
                    future.set_exception(error)
                except KeyboardInterrupt:
                    # In a served tool, the interrupt ends only the tool, and the cell waits on.
                    self.post(partial(future.set_result, None))
                    raise

        self._jobs.put(job)
        self.post(self._run_jobs)
        return await asyncio.wrap_future(future)

    def attend(self, until: Future[Any]) -> None:
        """Run the jobs from `run` until the future is done.

        This is for a tool of this notebook that sends an elicitation to the cell that called it.
        The tool occupies the waiting thread, so the tool must run the cell's callback. No other
        tool call is started meanwhile.
        """
        until.add_done_callback(lambda _: self._jobs.put(lambda: None))
        while not until.done():
            self._run_jobs(timeout=_REDRAW_INTERVAL)

    def _run_jobs(self, timeout: float = 0) -> None:
        """Run all queued jobs, after waiting up to `timeout` seconds for the first."""
        with suppress(Empty):
            while True:
                # Use the cell's context. A served tool's would capture output and refuse input.
                self._context.copy().run(self._jobs.get(timeout=timeout))
                timeout = 0

    @contextmanager
    def running(self, work: Work[Any]) -> Iterator[None]:
        """Run `work` on the background loop during the `with` block, or until the block raises."""
        loop = _loop()
        tasks: list[asyncio.Task[Any]] = []

        def begin() -> None:
            tasks.append(loop.create_task(work(self)))
            tasks[0].add_done_callback(self.post)

        def cancel() -> None:
            if tasks:
                tasks[0].cancel()

        with reentry.waiting(self) as self.key:
            try:
                loop.call_soon_threadsafe(begin)
                yield
            except BaseException as error:
                loop.call_soon_threadsafe(cancel)
                if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
                    # ipykernel interrupts a cell in an `await` by cancelling the cell.
                    # A traceback would show only this wait, and any token typed in the cell.
                    line = f"{type(error).__name__}: cancelled."
                    vars(error)["_render_traceback_"] = partial(list, [line])
                raise
            finally:
                self.progress.finish()


def wait(work: Work[T], *, attended: bool = True) -> T:
    """Run `work` on the background loop, and block until it ends. An interrupt cancels the work."""
    if threading.current_thread().name == _THREAD_NAME:
        raise UsageError("An async callback cannot block on a server. Use `await server.acall()`.")
    inbox: SimpleQueue[Job | asyncio.Task[T]] = SimpleQueue()
    cell = WaitingCell(inbox.put, attended)
    with cell.running(work):
        while True:
            try:
                item = inbox.get(timeout=_REDRAW_INTERVAL)
            except Empty:
                item = cell.progress.draw
            if not callable(item):
                return item.result()
            item()


async def await_(work: Work[T]) -> T:
    """The async form of `wait`, which lets the caller's event loop keep running."""
    inbox: asyncio.Queue[Job | asyncio.Task[T]] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def post(item: Job | asyncio.Task[T]) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            loop.call_soon_threadsafe(inbox.put_nowait, item)

    cell = WaitingCell(post)
    timer: asyncio.TimerHandle

    def redraw() -> None:
        nonlocal timer
        inbox.put_nowait(cell.progress.draw)
        timer = loop.call_later(_REDRAW_INTERVAL, redraw)

    timer = loop.call_later(_REDRAW_INTERVAL, redraw)
    try:
        with cell.running(work):
            while callable(item := await inbox.get()):
                item()
            return item.result()
    finally:
        timer.cancel()


def wait_briefly(work: Work[T]) -> T | None:
    """Like `wait`, for Tab completion: show and ask nothing, and return None if slow or failing."""

    async def briefly(cell: WaitingCell) -> T | None:
        with suppress(TimeoutError, UsageError):
            return await asyncio.wait_for(work(cell), _COMPLETION_TIMEOUT)
        return None

    return wait(briefly, attended=False)


def _loop() -> asyncio.AbstractEventLoop:
    """Return this process's background event loop, starting it on first use."""
    with _loops_lock:
        if (pid := os.getpid()) not in _loops:
            _keep_libraries_quiet()
            _loops[pid] = start_loop(_THREAD_NAME)
        return _loops[pid]


def _keep_libraries_quiet() -> None:
    """Drop the log records that the SDK and its libraries emit on the background thread.

    They would appear in an arbitrary cell, and may include a URL's token. The user's own use of
    these libraries still logs.
    """
    lazily_made = [f"httpcore2.{part}" for part in ("connection", "http11", "proxy")]
    for name in [*logging.root.manager.loggerDict, *lazily_made]:
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(lambda record: record.threadName != _THREAD_NAME)


class PendingRequests:
    """The requests in flight on one connection, each with its waiting cell and its timeout.

    The timeout measures how long the server has been silent. Progress restarts it, and it is paused
    while the user or a callback prepares an answer.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._cells: dict[asyncio.Timeout, WaitingCell] = {}
        self._pauses = 0

    def __bool__(self) -> bool:
        return bool(self._cells)

    @asynccontextmanager
    async def request(self, cell: WaitingCell) -> AsyncIterator[asyncio.Timeout]:
        """Track one request during the `with` block, which raises TimeoutError at its timeout."""
        async with asyncio.timeout(None if self._pauses else self.timeout) as timeout_scope:
            self._cells[timeout_scope] = cell
            token = _current_timeout.set(timeout_scope)
            try:
                yield timeout_scope
            finally:
                _current_timeout.reset(token)
                del self._cells[timeout_scope]

    def cell(self) -> WaitingCell | None:
        """Return the cell that should get the server's current message, if a user attends it.

        A message on stdio does not say which request caused it, so the newest request is assumed.
        """
        timeout_scope = _current_timeout.get()
        cell = self._cells.get(timeout_scope) if timeout_scope else None
        if cell is None:
            cell = next(reversed(self._cells.values()), None)
        return cell if cell and cell.is_attended else None

    def restart_timeout(self, timeout_scope: asyncio.Timeout | None = None) -> None:
        """Restart the given timeout, or by default that of the current asyncio task's request."""
        timeout_scope = timeout_scope or _current_timeout.get()
        if timeout_scope and timeout_scope in self._cells and not timeout_scope.expired():
            deadline = asyncio.get_running_loop().time() + self.timeout
            timeout_scope.reschedule(None if self._pauses else deadline)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Suspend the timeouts of all requests during the `with` block, and then restart them."""
        self._change_pauses(+1)
        try:
            yield
        finally:
            self._change_pauses(-1)

    def _change_pauses(self, change: int) -> None:
        self._pauses += change
        for timeout_scope in self._cells:
            self.restart_timeout(timeout_scope)
