"""Lets copies of one `jupyter mcp run` on stdio share a kernel, so that the cells run once.

Some hosts keep two copies of a server. The copy that holds a lock runs the kernel, and the others
open links to that kernel. When the kernel or its copy ends, any copy may take the lock.
"""

import asyncio
import hashlib
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from jupyter_core.paths import jupyter_runtime_dir

from jupyter_mcp.headless.program import Program
from jupyter_mcp.protocol.link.announcement import Announcement, discover, this_machine
from jupyter_mcp.protocol.link.peer import Attach, Peer
from jupyter_mcp.protocol.link.sockets import dial
from jupyter_mcp.system.files import private_folder

_POLL_SECONDS = 0.1


def command_key(program: Program) -> str:
    """Identify this command by everything that could make another copy's kernel differ."""
    cells = [(cell.code, sorted(cell.tags)) for cell in program.cells]
    facts = this_machine(), sys.executable, sys.argv[1:], program.path, cells
    return hashlib.sha256(ascii((facts, sorted(os.environ.items()))).encode()).hexdigest()[:32]


class SharedKernel:
    """The lock and announcement that the copies with one key share. With no key, none do."""

    def __init__(self, key: str | None) -> None:
        self._folder = None
        with suppress(OSError):  # a read-only runtime folder must not stop the notebook
            if key:
                self._folder = private_folder(Path(jupyter_runtime_dir(), "mcp-runs", key))

    @asynccontextmanager
    async def join(self, attach: Attach) -> AsyncIterator[Peer | None]:
        """Yield a link to another copy's kernel, or None if this copy must run the kernel."""
        if self._folder is None:
            yield None
            return
        lock = FileLock(self._folder / "lock", timeout=0)
        while not _acquire(lock):
            if peer := await _dial_any(self._folder, attach):
                yield peer
                return
            await asyncio.sleep(_POLL_SECONDS)
        try:
            for stale in discover(self._folder):  # left by a copy that was killed
                stale.withdraw(self._folder)
            yield None
        finally:
            lock.release()

    @contextmanager
    def offering(self, announcement: Announcement) -> Iterator[None]:
        """Let the other copies find this copy's kernel."""
        if self._folder:
            announcement.publish(self._folder)
        try:
            yield
        finally:
            if self._folder:
                announcement.withdraw(self._folder)


def _acquire(lock: FileLock) -> bool:
    try:
        lock.acquire()
    except Timeout:
        return False
    return True


async def _dial_any(folder: Path, attach: Attach) -> Peer | None:
    for announcement in discover(folder):
        with suppress(OSError):  # that kernel has just ended
            return await dial(announcement, attach)
    return None
