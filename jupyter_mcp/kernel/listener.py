"""The socket that gateways connect to, and the announcement file through which they find it."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from jupyter_mcp.errors import UsageError
from jupyter_mcp.kernel.links import dismiss
from jupyter_mcp.protocol.link.announcement import Announcement
from jupyter_mcp.protocol.link.peer import Attach, Peer, Receiver
from jupyter_mcp.protocol.link.sockets import accept_links, bind

_CHECK_SECONDS = 2


class LinkListener:
    """Accepts links and keeps the notebook announced, from its creation until `close`.

    Attributes:
        problem: Why the announcement is missing, while it cannot be put back.
    """

    problem: str | None = None

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        attach: Attach,
        folder: Path,
        instance: str,
        kernel_id: str | None,
        on_problem_change: Callable[[], object],
    ) -> None:
        listener, address = bind(instance)
        secret = os.urandom(32).hex()
        self._attach = attach
        self._folder = folder
        self._lock = threading.Lock()  # so that a renewal cannot follow the withdrawal
        self._is_closed = False
        self._announcement = Announcement(instance, address, secret, sys.executable, kernel_id)
        try:
            self._announcement.publish(folder)
        except OSError as error:
            listener.close()
            raise UsageError(
                f"Hosts could not be told of this notebook: {error}. Set JUPYTER_RUNTIME_DIR to a "
                "folder of your own, and start Jupyter again."
            ) from None
        links = accept_links(listener, secret, self._accept)
        self._accepting = asyncio.run_coroutine_threadsafe(links, loop)
        self._checking = asyncio.run_coroutine_threadsafe(self._check(on_problem_change), loop)

    def _accept(self, peer: Peer) -> Receiver:
        receiver = self._attach(peer)
        if self._is_closed:  # the handshake ended before its cancellation could take effect
            dismiss(peer)
        return receiver

    async def _check(self, on_problem_change: Callable[[], object]) -> None:
        while True:
            reported = self.problem
            await asyncio.sleep(_CHECK_SECONDS)
            self.renew()
            if self.problem != reported:
                on_problem_change()

    def renew(self) -> None:
        """Put the announcement back if the runtime folder has been cleaned out or deleted."""
        with self._lock:
            try:
                if not self._is_closed and not self._announcement.path(self._folder).exists():
                    self._announcement.publish(self._folder)
            except OSError as error:
                self.problem = f"{self._folder} cannot be written: {error.strerror}"
            else:
                self.problem = None

    def close(self) -> None:
        """Remove the announcement and stop accepting links.

        The caller dismisses the open links, in the same turn of the event loop. In a later turn,
        a link that has only just opened would already be closed, as if the kernel had died.
        """
        with self._lock:
            self._is_closed = True
            self._announcement.withdraw(self._folder)
        self._checking.cancel()
        self._accepting.cancel()
