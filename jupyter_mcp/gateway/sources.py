"""Kernel sources, which find the kernels for a gateway and open links to them.

`headless/workers.py` has one more source, which starts its own kernels.
"""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.calls import ForwardedCall
from jupyter_mcp.gateway.notebooks import KernelLink, Notebook, Notebooks
from jupyter_mcp.gateway.session import Request
from jupyter_mcp.protocol.auth.caller import Caller
from jupyter_mcp.protocol.catalog import Entry
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.announcement import (
    Announcement,
    default_folder,
    discover,
    this_machine,
)
from jupyter_mcp.protocol.link.peer import Attach, link_locally
from jupyter_mcp.protocol.link.sockets import dial

_POLL_SECONDS = 0.5
_TICK_NANOSECONDS = 20_000_000


class KernelSource:
    """The base class of sources. A source opens links, and hands them to `Notebooks.attach`.

    Attributes:
        single: Whether the source only ever has one notebook.
        starting: Whether that notebook is still running its cells for the first time.
    """

    single = True
    starting = False

    def open(self, notebooks: Notebooks) -> None:
        """Start opening links. This is called on the gateway's event loop."""

    def close(self) -> None:
        """Open no more links."""

    def has_news(self) -> bool:
        """Return True if a call should `refresh` first. Every call asks, so this must be fast."""
        return False

    async def refresh(self, thorough: bool) -> None:
        """Wait for notebooks that are about to arrive. The gateway cancels this at the deadline.

        Args:
            thorough: Whether the request would fail without a new notebook, so that a long wait is
                worthwhile.
        """

    async def send_call(
        self,
        request: Request,
        notebook: Notebook,
        entry: Entry,
        params: Message,
        deadline: float | None,
    ) -> ForwardedCall:
        """Choose one of the notebook's kernels, and send it the call of `entry`.

        A source may queue the call until `deadline`, which is on the monotonic clock.
        """
        return notebook.links[0].send_call(request, request.method, params, deadline)

    def problems(self) -> list[str]:
        """Return messages for the owner that explain why an expected kernel is missing."""
        return []

    def early_instructions(self, caller: Caller) -> str | None:
        """Return the instructions for a handshake that comes while the notebook is `starting`.

        A host reads the instructions only once, so they cannot wait for the notebook's catalog.
        """
        return None


class LocalKernel(KernelSource):
    """The single kernel in whose own process the gateway runs, as with `%mcp serve --port`."""

    def __init__(self, attach: Attach) -> None:
        self._attach = attach

    def open(self, notebooks: Notebooks) -> None:
        link_locally(self._attach, notebooks.attach)


class AnnouncedKernels(KernelSource):
    """The kernels that this OS user serves on this machine, found by their announcement files.

    Args:
        accept: Returns False for a kernel that should be ignored.
        folder: The folder of announcement files, if not the default one.
    """

    single = False
    patience = 5.0  # seconds to wait for a new link; a kernel that holds the GIL cannot answer

    def __init__(
        self, accept: Callable[[Announcement], bool] = lambda _: True, folder: Path | None = None
    ) -> None:
        self._accept = accept
        self._folder = folder or default_folder()
        self._machine = this_machine()
        self._folder_mtime: int | None = None
        self._links: dict[Announcement, KernelLink] = {}
        self._dials: dict[Announcement, tuple[float, asyncio.Task[None]]] = {}
        self._mismatches: dict[Announcement, str] = {}

    def open(self, notebooks: Notebooks) -> None:
        self.notebooks = notebooks
        self._polling = asyncio.create_task(self._poll())

    def close(self) -> None:
        self._polling.cancel()
        self._accept = lambda _: False  # a last scan may be under way
        for _, task in self._dials.values():
            task.cancel()

    def has_news(self) -> bool:
        return bool(self._dials) or self._read_folder_mtime() != self._folder_mtime

    async def refresh(self, thorough: bool) -> None:
        self._scan()
        for started, task in list(self._dials.values()):
            timeout = None if thorough else started + self.patience - time.monotonic()
            if timeout is None or timeout > 0:
                await asyncio.wait([task], timeout=timeout)

    def problems(self) -> list[str]:
        slow = time.monotonic() - self.patience
        busy = [
            f"A kernel of {announcement.python} is too busy to answer. It will show when it does."
            for announcement, (started, _) in self._dials.items()
            if started <= slow
        ]
        return [*self._mismatches.values(), *busy]

    async def check_kernels(self) -> None:
        """Scan for new kernels. This runs twice a second, so that hosts are notified promptly."""
        self._scan()

    async def _poll(self) -> None:
        while True:
            # In a task of its own, an exception is logged and does not end the polling.
            await asyncio.wait([asyncio.create_task(self.check_kernels())])
            await asyncio.sleep(_POLL_SECONDS)

    def _read_folder_mtime(self) -> int | None:
        try:
            return os.stat(self._folder).st_mtime_ns  # noqa: PTH116 (faster than Path.stat)
        except OSError:
            return None

    def _scan(self) -> None:
        """Read the announcement files, and start connecting to each kernel that has no link."""
        mtime = self._read_folder_mtime()
        # File times move in ticks, so a change soon after the last one may leave the same mtime.
        if mtime and abs(time.time_ns() - mtime) < _TICK_NANOSECONDS:
            self._folder_mtime = None
        else:
            self._folder_mtime = mtime
        found = [kernel for kernel in discover(self._folder) if kernel.machine == self._machine]
        self._links = {kernel: link for kernel, link in self._links.items() if link.peer.is_open}
        self._mismatches = {
            kernel: reason for kernel, reason in self._mismatches.items() if kernel in found
        }
        for announcement in found:
            known = announcement in self._links or announcement in self._dials
            if not known and self._accept(announcement):
                task = asyncio.create_task(self._dial(announcement))
                self._dials[announcement] = time.monotonic(), task

    async def _dial(self, announcement: Announcement) -> None:
        try:
            peer = await dial(announcement, self.notebooks.attach)
            assert isinstance(peer.receiver, KernelLink)
            self._links[announcement] = peer.receiver
            await peer.receiver.ready.wait()
        except UsageError as mismatch:
            self._mismatches[announcement] = str(mismatch)
        except ConnectionRefusedError:
            # Delete the dead announcement, unless the kernel has since replaced it with a new one.
            if announcement in discover(self._folder):
                with suppress(OSError):
                    announcement.withdraw(self._folder)
        except OSError:
            pass  # the next scan tries again
        finally:
            del self._dials[announcement]
