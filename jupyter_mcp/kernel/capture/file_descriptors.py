"""Keeps what a tool's subprocess or C code writes to file descriptors 1 and 2 out of the notebook.

ipykernel reads both file descriptors on a thread, and shows the text under whichever cell ran last.
So while a tool runs on the main thread, both are redirected to a temporary file. A tool on another
thread shares the file descriptors with the cells, so only its subprocesses are redirected. A pipe
cannot replace the file: C code that fills a pipe while holding the GIL would block forever.

A child process can outlive the call, as joblib's workers do. The file is then not reused, and the
child's later output is shown in the notebook, as if a cell had started the child.
"""

import codecs
import ctypes
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from jupyter_mcp.kernel.capture.attribution import run_for

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")

_KEPT_BYTES = 100_000
_POLL_SECONDS = 0.05

_spare: list["OutputFile"] = []  # reused, because creating a file takes longer than a small call
_relays: list["_Relay"] = []
diversions: list["Diversion"] = []
"""The active diversions, outermost first."""


def are_watched() -> bool:
    """Return True if ipykernel shows file descriptor output in cells. On Windows it never does."""
    return hasattr(sys.stdout, "watch_fd_thread")


def _lock(descriptor: int) -> bool:
    """Lock the file, or return False if the file is already locked.

    The lock lasts until every process has closed its copy of `descriptor`, so a failure shows that
    a child process can still write to the file.
    """
    if sys.platform != "win32":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


class OutputFile:
    """The temporary file to which a call's child processes and C code write, through `writer`."""

    def __init__(self) -> None:
        self._reader, self._path = tempfile.mkstemp(prefix="jupyter_mcp-output-")
        self._size = 0
        self._open_writer()

    @classmethod
    def take(cls) -> "OutputFile":
        """Return an empty file, reusing a spare file if there is one."""
        try:
            return _spare.pop()
        except IndexError:
            return cls()

    def _open_writer(self) -> bool:
        """Open the file for writing, as `self.writer`, and take a file lock on it.

        A child process inherits the descriptor and with it the lock. Return False if the lock is
        still taken, which means that a child of an earlier call can still write to the file.
        """
        self.writer = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        return _lock(self.writer)

    def write(self, text: str) -> int:
        os.write(self.writer, text.encode(errors="replace"))
        return len(text)

    def read(self) -> str:
        """Return the first `_KEPT_BYTES` that the call wrote, and remember where the file ends."""
        self._size = size = os.lseek(self._reader, 0, os.SEEK_END)
        written = os.pread(self._reader, min(size, _KEPT_BYTES), 0) if size else b""
        return written.decode(errors="replace")

    def release(self) -> None:
        """End the call's use of the file. Text written after `read` is shown in the notebook."""
        os.close(self.writer)
        child_can_write = not self._open_writer()
        if child_can_write or os.lseek(self._reader, 0, os.SEEK_END) > self._size:
            os.lseek(self._reader, self._size, os.SEEK_SET)
            run_for(None, _Relay(os.dup(self._reader)).start)
        elif not self._size:
            _spare.append(self)
            return
        self.delete()

    def close(self) -> None:
        os.close(self.writer)
        os.close(self._reader)

    def delete(self) -> None:
        self.close()
        Path(self._path).unlink(missing_ok=True)


class _Relay(threading.Thread):
    """Prints what child processes write to a finished call's file, until they have all ended."""

    def __init__(self, reader: int) -> None:
        super().__init__(name="jupyter_mcp child output", daemon=True)
        self._file = open(reader, "rb", buffering=0)  # noqa: SIM115  (`run` closes it)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._reading = threading.Lock()
        _relays.append(self)

    def run(self) -> None:
        while not _lock(self._file.fileno()):
            self.show()
            time.sleep(_POLL_SECONDS)
        self.show()
        _relays.remove(self)
        with self._reading:
            self._file.close()

    def show(self) -> None:
        with self._reading:
            if not self._file.closed and (written := self._file.read(100 * _KEPT_BYTES)):
                sys.stdout.write(self._decoder.decode(written))


def show_output_of_children() -> None:
    """Print the pending output of child processes that have outlived their calls.

    This runs at the end of each cell, so that output of the cell's workers appears under that cell.
    """
    for relay in list(_relays):
        run_for(None, relay.show)


class Diversion:
    """Redirects file descriptors 1 and 2 to `file`, until `end` is called.

    Attributes:
        saved: A duplicate of each original file descriptor. The duplicates stay open until the
            diversion is garbage-collected, so that whoever refers to it can still use them.
    """

    def __init__(self, file: OutputFile) -> None:
        self.saved: dict[int, int] = {}
        self._flush = _c_flush()
        for descriptor in (1, 2):
            self.saved[descriptor] = os.dup(descriptor)
        diversions.append(self)
        os.dup2(file.writer, 1)
        os.dup2(file.writer, 2)

    def end(self) -> None:
        if self in diversions:  # a forked child has already cleared the list
            self._flush()
            self.restore()
            diversions.remove(self)

    def restore(self) -> None:
        for descriptor, saved in self.saved.items():
            os.dup2(saved, descriptor)

    def __del__(self) -> None:
        for saved in self.saved.values():
            os.close(saved)


def diverted(work: Callable[[], T]) -> tuple[T, str]:
    """Run `work`, and return its outcome and the text that it wrote to file descriptors 1 and 2.

    This runs in a process pool's worker, which has inherited the kernel's file descriptors.
    """
    file = OutputFile()
    diversion = Diversion(file)
    try:
        outcome = work()
    finally:
        diversion.end()
        written = file.read()
        file.release()
        delete_spare_files()
    return outcome, written


def delete_spare_files() -> None:
    while _spare:
        _spare.pop().delete()


def reset_in_child(file: OutputFile | None) -> None:
    """Set up a forked child's file descriptors, and drop the state inherited from the parent.

    If a call forked, the child writes to that call's `file`. Otherwise the original file
    descriptors are restored.
    """
    if file and are_watched():
        os.dup2(file.writer, 1)
        os.dup2(file.writer, 2)
    elif diversions:
        diversions[0].restore()
    while _spare:
        _spare.pop().close()
    _relays.clear()
    diversions.clear()


@cache
def _c_flush() -> Callable[[], object]:
    """Return a function that flushes C's stdout.

    Without a flush, text that `printf` buffered during a call would appear under a later cell.
    """
    libc = ctypes.CDLL(None)
    name = "__stdoutp" if sys.platform == "darwin" else "stdout"
    return partial(libc.fflush, ctypes.c_void_p.in_dll(libc, name))
