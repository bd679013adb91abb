"""Keeps what a tool's subprocess or C code writes to descriptors 1 and 2 out of the notebook.

ipykernel reads both on a thread, and shows what it finds under whichever cell ran last. So while
a tool holds the main thread they lead to a file. A process that a cell started before has the
old ones, and still writes to the notebook. A tool on another thread shares the descriptors with
the cells, so there only its subprocesses are given a file.
"""

import ctypes
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from typing import IO, TypeVar

T = TypeVar("T")

_KEPT_BYTES = 100_000

_unused: list[IO[bytes]] = []  # most calls write nothing, and a new file costs more than they do
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unused.clear)


def are_watched() -> bool:
    """Whether ipykernel brings the descriptors into cells. On Windows it never does."""
    return hasattr(sys.stdout, "watch_fd_thread")


class Diversion:
    """Leads both descriptors to a file, until `end`."""

    def __init__(self) -> None:
        self._flush = _c_flush()
        self._file = _unused.pop() if _unused else new_file()
        self._saved = {1: os.dup(1), 2: os.dup(2)}
        for descriptor in self._saved:
            os.dup2(self._file.fileno(), descriptor)

    def end(self) -> str:
        """Put the descriptors back, and give the start of what was written."""
        self._flush()
        for descriptor, saved in self._saved.items():
            os.dup2(saved, descriptor)
            os.close(saved)
        if not self._file.seek(0, os.SEEK_END):
            _unused.append(self._file)
            return ""
        return read_and_close(self._file)


def diverted(work: Callable[[], T]) -> tuple[T, str]:
    """In a pool's worker, which has the kernel's descriptors: the outcome, and what was written."""
    diversion = Diversion()
    try:
        outcome = work()
    finally:
        written = diversion.end()
    return outcome, written


def new_file() -> IO[bytes]:
    return tempfile.TemporaryFile(buffering=0)


def read_and_close(file: IO[bytes]) -> str:
    with file:
        file.seek(0)
        return file.read(_KEPT_BYTES).decode(errors="replace")


@cache
def _c_flush() -> Callable[[], object]:
    """What `printf` has buffered would otherwise come out during some later cell."""
    libc = ctypes.CDLL(None)
    name = "__stdoutp" if sys.platform == "darwin" else "stdout"
    return partial(libc.fflush, ctypes.c_void_p.in_dll(libc, name))
