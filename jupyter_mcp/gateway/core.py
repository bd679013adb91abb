"""`Gateway`: the state that all of one endpoint's hosts share."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from jupyter_mcp.gateway.audit import Audit
from jupyter_mcp.gateway.folder import Folder
from jupyter_mcp.gateway.notebooks import Notebooks
from jupyter_mcp.gateway.session import Request
from jupyter_mcp.gateway.settings import DEFAULT_WAIT, MCPGateway
from jupyter_mcp.gateway.sources import KernelSource
from jupyter_mcp.gateway.tasks import TaskStore
from jupyter_mcp.gateway.view import View
from jupyter_mcp.protocol.auth.caller import Caller
from jupyter_mcp.protocol.auth.rates import RateLimit
from jupyter_mcp.protocol.catalog import Catalog

if TYPE_CHECKING:
    from jupyter_events import EventLogger

_MAX_VIEWS = 256


class Gateway:
    """The notebooks, stored calls, limits and audit trail of one endpoint.

    Construct a gateway on any thread. Then call `open`, or use `async with`, on the event loop that
    will run the gateway.

    Args:
        kind: The transport: "stdio", "jupyter", "port", "client" or "run".
        source: Finds the kernels, and opens links to them.
        events: Where audit events go, besides the file in the settings.

    Attributes:
        folder: Set by the transport if the user has opted in with `--folder`.
        in_flight: The number of requests that are being answered.
        closing: Set when shutdown begins, which refuses new calls and ends subscriptions.
    """

    def __init__(
        self,
        kind: str,
        source: KernelSource,
        settings: MCPGateway,
        events: EventLogger | None = None,
    ) -> None:
        self.source = source
        self.settings = settings
        self.notebooks = Notebooks(kind, settings.restart_seconds)
        self.tasks = TaskStore(settings)
        self.audit = Audit(kind, events, settings.audit_file)
        self.rate = RateLimit(settings.rate_limit) if settings.rate_limit else None
        self.folder: Folder | None = None
        self.in_flight = 0
        self.closing = asyncio.Event()
        self._views: dict[tuple[str, str | None], View] = {}
        self.notebooks.watchers.append(self._views.clear)

    def open(self) -> None:
        self.source.open(self.notebooks)

    def close(self) -> None:
        """Close the links. Each kernel then drops this gateway's calls that have not started."""
        self.closing.set()
        self.source.close()
        for link in self.notebooks.links:
            link.stopping = True
            link.peer.close()
        self.audit.close()

    async def __aenter__(self) -> Self:
        self.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def view(self, request: Request) -> View:
        return self.view_for(request.caller, request.session.notebook)

    def view_for(self, caller: Caller, notebook: str | None = None) -> View:
        """Return the notebooks and entries that `caller` sees now, in all notebooks or in one."""
        view = self._views.get((caller.id, notebook))
        if view is None or view.caller != caller:
            if len(self._views) >= _MAX_VIEWS:
                del self._views[next(iter(self._views))]
            access = self.folder.access if self.folder else None
            view = View(self.notebooks.all, caller, notebook, access)
            self._views[caller.id, notebook] = view
            if folder := self.folder_for(caller, notebook):
                view.lists["tools"] += folder.definitions(view)
        return view

    def folder_for(self, caller: Caller, notebook: str | None = None) -> Folder | None:
        """Return the folder, unless the caller is a guest or has connected to a single notebook."""
        return self.folder if caller.owner and notebook is None else None

    def deadline(self, request: Request, catalog: Catalog | None = None) -> float:
        """Return the time on the monotonic clock by which `request` must be answered.

        If both the gateway and the notebook set a `wait`, the shorter one applies.
        """
        gateway_wait = self.settings.wait
        notebook_wait = catalog.wait if catalog else None
        if gateway_wait and notebook_wait:
            return request.arrived + min(gateway_wait, notebook_wait)
        return request.arrived + (gateway_wait or notebook_wait or DEFAULT_WAIT)

    async def refresh(self, request: Request, thorough: bool = False) -> None:
        """Link to notebooks that have just begun to serve, waiting at most until the deadline."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self.deadline(request) - time.monotonic()):
                await self.source.refresh(thorough)
