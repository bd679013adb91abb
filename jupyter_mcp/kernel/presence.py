"""Being reachable: the socket that gateways dial, and the announcement of it."""

import asyncio
import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from jupyter_mcp.errors import UsageError
from jupyter_mcp.link.announcement import Announcement
from jupyter_mcp.link.peer import Attach
from jupyter_mcp.link.sockets import accept_links, bind

T = TypeVar("T")


def run_on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on another thread's loop, and wait for it."""
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


class Presence:
    """Listens and is announced from when it is made until `end`."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        attach: Attach,
        folder: Path,
        instance: str,
        kernel_id: str | None,
    ) -> None:
        listener, address = bind(instance)
        secret = os.urandom(32).hex()
        self._folder = folder
        self._announcement = Announcement(instance, address, secret, sys.executable, kernel_id)
        try:
            self._announcement.publish(folder)
        except OSError as error:
            listener.close()
            raise UsageError(
                f"Hosts could not be told of this notebook: {error}. Set JUPYTER_RUNTIME_DIR to a "
                "folder of your own, and start Jupyter again."
            ) from None
        links = accept_links(listener, secret, attach)
        self._accepting = asyncio.run_coroutine_threadsafe(links, loop)

    def renew(self) -> None:
        """Put the announcement back, in case the folder has been cleaned out."""
        self._announcement.publish(self._folder)

    def end(self) -> None:
        self._announcement.withdraw(self._folder)
        self._accepting.cancel()
