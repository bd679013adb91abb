"""Gives calls their turn on the main thread, between the user's cells.

No job starts while a cell is running or more cells are about to, so a host never sees the
middle of a Run All. And jobs give the thread back often, so they never starve a cell.

ipykernel's queue of cells is private, and differs between versions. But a cell that has
reached the kernel starts within a few turns of the event loop, so the scheduler lets that
many turns pass before it runs a job. For cells that are still in transit, see `expected_cells`.
"""

import asyncio
import contextvars
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from jupyter_mcp.kernel.expected_cells import ExpectedCells
from jupyter_mcp.kernel.interrupts import on_main_thread
from jupyter_mcp.kernel.main_thread import MainThread

Job = Callable[[], None]

_TURNS = 24  # of the event loop: a few times what a waiting cell needs to start
_SLICE = 0.005  # seconds of jobs, after which those turns pass


class RunningCell(NamedTuple):
    """The cell that has the main thread.

    Attributes:
        number: The execution count, as in `In [7]`.
        started: A `time.time()`, or None if the cell began before serving did.
    """

    source: str = ""
    id: str | None = None
    number: int | None = None
    started: float | None = None


class Scheduler:
    """The queue of jobs for the main thread.

    `submit`, `discard`, `is_queued`, `nudge`, `tab_is_sending` and `expecting_cells` are for other
    threads. The remaining methods are for the main thread.

    Attributes:
        cells: How many cells are running, counting nested ones.
        cell: The outermost of those cells, if `cells` is not 0.
        context: The context variables as the last cell left them. Each job runs in a copy.
        in_job: Whether the main thread is inside a job.
    """

    def __init__(self, main: MainThread, io_loop: asyncio.AbstractEventLoop) -> None:
        self.main = main
        self.count_cells()
        self.in_job = False
        self._io_loop = io_loop
        self._jobs: deque[Job] = deque()
        self._expected = ExpectedCells()
        self._turns = 0
        self._job_seconds = 0.0
        self._cell_has_run = False  # since the last job
        self._next: asyncio.Handle | None = None

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        if len(self._jobs) == 1:  # or else the main thread is on its way to an earlier one
            self.main.wake(self._drain)

    def discard(self, job: Job) -> None:
        with suppress(ValueError):
            self._jobs.remove(job)

    def is_queued(self, job: Job) -> bool:
        return job in self._jobs.copy()  # the main thread may take a job meanwhile

    def run_in_cell(self, job: Job) -> None:
        """Run a queued job ahead of its turn, inside the cell that waits for it (see `lending`)."""
        if not self.cells or self.in_job:
            return
        self.in_job = True
        try:
            self._jobs.remove(job)
        except ValueError:  # the job has run, or was withdrawn
            pass
        else:
            self.context.copy().run(self.main.run, job)
        finally:
            self.in_job = False

    def nudge(self) -> None:
        """Wake the main thread again, because a GUI loop or a terminal can miss a wake-up."""
        if not self.cells and not self.in_job:
            self.main.nudge(self._drain)

    def tab_is_sending(self, session: str, last_request: str | None) -> None:
        """Pass on a tab's announcement of cells (see `ExpectedCells.tab_is_sending`)."""
        self._update_expected(partial(self._expected.tab_is_sending, session, last_request))

    @contextmanager
    def expecting_cells(self) -> Iterator[None]:
        """Have jobs wait for the next cell after each cell that ends during the `with` block."""
        self._update_expected(self._expected.run_started)
        try:
            yield
        finally:
            self._update_expected(self._expected.run_ended)

    def _update_expected(self, update: Callable[[], None]) -> None:
        def on_main() -> None:
            update()
            if self._jobs:
                self._drain()

        self.main.wake(on_main)

    def count_cells(self) -> None:
        """Count the running cells, since no IPython event reports them until serving starts."""
        running = _cells_on_stack()
        self.cells = len(running)
        self.cell = running[-1] if running else RunningCell()
        self.context = contextvars.copy_context()

    def cell_started(self, info: object = None) -> None:
        if on_main_thread():  # subshells have threads of their own
            # Count afresh, or one missed event would block all calls.
            running = _cells_on_stack() or [RunningCell()]
            if len(running) == 1:
                self.cell = running[0]._replace(started=time.time())
            self.cells = len(running)
            self._cell_has_run = True

    def cell_ended(self, result: Any = None) -> None:
        if not on_main_thread():
            return
        if self.cells and (not result or result.info.raw_cell.strip()):  # blank cells never start
            self.cells -= 1
        if self.cells or self.in_job:
            return
        self.context = contextvars.copy_context()
        self._expected.cell_ended(*self.main.request(), succeeded=bool(result and result.success))
        self._turns = _TURNS
        if self._jobs:
            self.main.wake(self._drain)

    def wait(self, until: Future[None]) -> None:
        """Run jobs until `until` is done, inside a script or terminal cell that called `wait()`."""
        cells, self.cells = self.cells, 0
        self.cell_ended()
        try:
            self.main.wait(until)
        finally:
            self.cells = cells

    async def turn(self) -> None:
        """Suspend the present task until a moment when a job would be allowed to start."""
        while self._cell_has_run:
            granted = asyncio.get_running_loop().create_future()
            self._io_loop.call_soon_threadsafe(self.submit, partial(_grant, granted))
            await granted

    def _drain(self) -> None:
        """Run the queued jobs, and pause whenever a cell is running or may be about to."""
        if self._next:
            self._next.cancel()
            self._next = None
        while not self.cells and not self.in_job:
            if self._expected.deadlines and (seconds := self._expected.seconds_left()):
                self._next = asyncio.get_running_loop().call_later(seconds, self._drain)
                return
            if self._turns:
                self._turns -= 1
                self._next = asyncio.get_running_loop().call_soon(self._drain)
                return
            try:
                job = self._jobs.popleft()
            except IndexError:
                self._job_seconds = 0.0  # the loop is about to turn anyway
                return
            started = time.monotonic()
            self._cell_has_run, self.in_job = False, True
            try:
                self.context.copy().run(self.main.run, job)
            finally:
                self.in_job = False
            self._job_seconds += time.monotonic() - started
            if self._job_seconds > _SLICE:
                self._job_seconds, self._turns = 0.0, _TURNS


def _cells_on_stack() -> list[RunningCell]:
    """Return the cells that are running on this thread, innermost first, by reading its stack."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    running = (frame.f_locals for frame in frames if frame.f_code.co_name == "run_cell_async")
    return [
        RunningCell(
            source=variables.get("raw_cell", ""),
            id=variables.get("cell_id"),
            number=getattr(variables.get("result"), "execution_count", None),
        )
        for variables in running
        if not variables.get("silent")  # silent cells fire no events
    ]


def _grant(granted: asyncio.Future[None]) -> None:
    if not granted.done():
        granted.set_result(None)
