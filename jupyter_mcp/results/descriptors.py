"""Keeps what a tool's subprocess or C code writes to descriptors 1 and 2 out of the notebook.

ipykernel reads both on a thread, and shows what it finds under whichever cell ran last. So while
a tool holds the main thread they lead to a file. A process that a cell started before has the
old ones, and still writes to the notebook.
"""

import ctypes
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from typing import IO

_KEPT_BYTES = 100_000

_unused: list[IO[bytes]] = []  # most calls write nothing, and a new file costs more than they do


def are_watched() -> bool:
    """Whether ipykernel brings the descriptors into cells. On Windows it never does."""
    return hasattr(sys.stdout, "watch_fd_thread")


class Diversion:
    """Leads both descriptors to a file, until `end`."""

    def __init__(self) -> None:
        self._flush = _c_flush()
        self._file = _unused.pop() if _unused else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._saved = {1: os.dup(1), 2: os.dup(2)}
        for descriptor in self._saved:
            os.dup2(self._file.fileno(), descriptor)

    def end(self) -> str:
        """Put the descriptors back, and give the start of what was written."""
        if sys.platform == "win32":
            raise NotImplementedError  # see `are_watched`
        self._flush()
        for descriptor, saved in self._saved.items():
            os.dup2(saved, descriptor)
            os.close(saved)
        if not self._file.seek(0, os.SEEK_END):
            _unused.append(self._file)
            return ""
        with self._file:
            return os.pread(self._file.fileno(), _KEPT_BYTES, 0).decode(errors="replace")


@cache
def _c_flush() -> Callable[[], object]:
    """What `printf` has buffered would otherwise come out during some later cell."""
    libc = ctypes.CDLL(None)
    name = "__stdoutp" if sys.platform == "darwin" else "stdout"
    return partial(libc.fflush, ctypes.c_void_p.in_dll(libc, name))
