"""Ends work that takes too long or too much memory, or whose call was cancelled.

A signal cannot stop C code. So the work runs on a thread of its own while the calling thread waits
for it, free to take the signal. No cell runs meanwhile: the caller still holds the kernel.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

import psutil

from jupyter_mcp.data.limits import MIB, Limits
from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.interrupts import shielded

T = TypeVar("T")

_THREAD_ALLOWANCE = 64 * MIB  # a stack and an allocator's arena count as data, used or not


def run_stoppably(
    work: Callable[[], T], interrupt: Callable[[], object], limits: Limits, memory: int
) -> T:
    """Give the result of `work`, which has ended when this returns or raises."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001 (raised again on the calling thread)
            traceback.clear_frames(error.__traceback__)  # they hold copies of tables
            outcome.set_exception(error)

    worker = threading.Thread(target=attempt, name="jupyter-mcp-data", daemon=True)
    deadline = time.monotonic() + limits.max_seconds
    try:
        with _memory_cap(memory):
            try:
                worker.start()
                while worker.is_alive() and time.monotonic() < deadline:
                    worker.join(0.05)  # in slices, as Windows takes no signal during a wait
                in_time = outcome.done()
            finally:
                with shielded():
                    while not outcome.cancel() and not outcome.done():
                        interrupt()  # again and again: it only reaches a statement that is running
                        time.sleep(0.005)
        if not in_time and (outcome.cancelled() or outcome.exception()):
            raise ToolError(
                f"The SQL was stopped after {limits.max_seconds:g} s. Ask for less; or the "
                "notebook's user can raise the limit with %mcp share --max-seconds N.",
                "TIMEOUT",
            )
        return outcome.result()
    except MemoryError:
        raise out_of_memory(memory) from None


def out_of_memory(memory: int) -> ToolError:
    return ToolError(
        f"The SQL was stopped, as it needs over {memory // MIB:,} MiB. Ask for less; or the "
        "notebook's user can raise the limit with %mcp share --max-memory-mb N.",
        "OUT_OF_MEMORY",
    )


@contextmanager
def _memory_cap(memory: int) -> Iterator[None]:
    """Make a giant allocation fail, which DuckDB's own limit does not.

    The cap holds for the whole process, so it lies well above the engine's limit and is short.
    """
    if sys.platform != "linux":
        yield
        return
    process = psutil.Process()
    soft, hard = process.rlimit(psutil.RLIMIT_DATA)
    cap = process.memory_info().data + 2 * memory + _THREAD_ALLOWANCE * (psutil.cpu_count() or 1)
    try:
        if soft == psutil.RLIM_INFINITY or cap < soft:
            process.rlimit(psutil.RLIMIT_DATA, (cap, hard))
        yield
    finally:
        with shielded():
            process.rlimit(psutil.RLIMIT_DATA, (soft, hard))
