"""Stops work that takes too long or too much memory, or whose call was cancelled.

A signal cannot stop C code. So the work runs on a worker thread while the calling thread waits,
free to receive the signal. No cell runs meanwhile, because the caller still occupies the kernel.

While waiting, the calling thread watches the memory of the process, since a database's own limit
does not count all of its allocations. No limit is set on the process, as that would also hit the
user's threads and subprocesses. `growth.py` refuses SQL that would grow too fast to be interrupted.

One case is left: work that is far past its limit, ignores the interrupt and goes on growing. The
operating system would kill the kernel for that, so as a last resort the next allocation is made to
fail.
"""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import psutil

from jupyter_mcp.data.limits import MIB, Limits
from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.interrupts import shielded

T = TypeVar("T")

_ALLOWANCE = 128 * MIB  # for threads, and for libraries that the work is the first to load
_WATCH_SECONDS = 0.01
_GRACE_SECONDS = 0.1  # work that responds to an interrupt ends within this time


def run_stoppably(
    work: Callable[[], T], interrupt: Callable[[], object], limits: Limits, memory: int
) -> T:
    """Run `work` on a worker thread and return its result, calling `interrupt` to stop it early.

    The work is stopped after `limits.max_seconds`, or when the process has grown by more than twice
    `memory` bytes plus an allowance. The work has always ended by the time this function returns or
    raises.
    """
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001 (raised again on the calling thread)
            traceback.clear_frames(error.__traceback__)  # their locals hold copies of tables
            outcome.set_exception(error)

    deadline = time.monotonic() + limits.max_seconds
    process = psutil.Process()
    most_bytes = process.memory_info().rss + 2 * memory + _ALLOWANCE
    too_large = False
    try:
        try:
            job = _workers(os.getpid()).submit(attempt)
            # Wait in slices, to watch the memory and because a wait on Windows blocks signals.
            while wait([job], _WATCH_SECONDS).not_done:
                too_large = process.memory_info().rss > most_bytes
                if too_large or time.monotonic() >= deadline:
                    break
            in_time = outcome.done()
        finally:
            with shielded():
                _end_work(outcome, interrupt, process, most_bytes)
        if not in_time and (outcome.cancelled() or outcome.exception()):
            if too_large:
                raise out_of_memory(memory)
            raise ToolError(
                f"The SQL was stopped after {limits.max_seconds:g} s. Ask for less; or the "
                "notebook's user can raise the limit with %mcp share --max-seconds N.",
                "TIMEOUT",
            )
        return outcome.result()
    except MemoryError:
        raise out_of_memory(memory) from None


@cache
def _workers(pid: int) -> ThreadPoolExecutor:
    """Return the worker threads of a process. A forked child does not inherit its parent's.

    They are reused, because a new thread makes a small query a third slower.
    """
    return ThreadPoolExecutor(thread_name_prefix="jupyter-mcp-data")


def _end_work(
    outcome: Future[T], interrupt: Callable[[], object], process: psutil.Process, most_bytes: int
) -> None:
    """Interrupt the work until it has ended, and cap the process's memory if it keeps growing."""
    if outcome.done():
        return
    runaway_bytes = max(most_bytes, process.memory_info().rss) + _ALLOWANCE
    last_resort_at = time.monotonic() + _GRACE_SECONDS
    is_frozen = False
    with ExitStack() as last_resort:
        while not outcome.cancel() and not outcome.done():
            interrupt()  # repeated, since an interrupt only reaches a statement that is running
            time.sleep(0.005)
            is_overdue = time.monotonic() > last_resort_at
            if is_overdue and not is_frozen and process.memory_info().rss > runaway_bytes:
                last_resort.enter_context(_frozen_memory(process))
                is_frozen = True


@contextmanager
def _frozen_memory(process: psutil.Process) -> Iterator[None]:
    """Make allocations fail if they would enlarge the process by much. This works only on Linux."""
    if sys.platform != "linux":
        yield
        return
    soft_limit, hard_limit = process.rlimit(psutil.RLIMIT_DATA)
    limit = process.memory_info().data + _ALLOWANCE
    if hard_limit != psutil.RLIM_INFINITY:
        limit = min(limit, hard_limit)
    process.rlimit(psutil.RLIMIT_DATA, (limit, hard_limit))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_DATA, (soft_limit, hard_limit))


def out_of_memory(memory: int) -> ToolError:
    return ToolError(
        f"The SQL was stopped, as it needs over {memory // MIB:,} MiB. Ask for less; or the "
        "notebook's user can raise the limit with %mcp share --max-memory-mb N.",
        "OUT_OF_MEMORY",
    )
