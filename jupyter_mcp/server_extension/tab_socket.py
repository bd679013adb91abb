"""The websocket that the JupyterLab extension opens for each notebook tab.

A tab can install hosts, create tokens and read any cell, so the route requires permission to run
code in kernels. A jupyter_mcp token is not accepted here.
"""

import asyncio
from contextlib import suppress
from typing import Any

from jupyter_server.auth.decorator import ws_authenticated

from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import JsonRpcError, LinkClosed
from jupyter_mcp.server_extension.kernel_requests import KernelRequests
from jupyter_mcp.server_extension.owner_socket import OwnerSocket
from jupyter_mcp.server_extension.tabs import FAILED, Tab
from jupyter_mcp.system.loops import BackgroundTasks


class TabSocket(OwnerSocket):
    """Passes a tab's `panel/*` requests to its kernel, and the others to `HostsAndGuests`."""

    _tab: Tab | None = None

    def initialize(self, requests: KernelRequests) -> None:
        self._requests = requests
        self._tasks = BackgroundTasks()

    @ws_authenticated
    async def get(self, kernel_id: str) -> None:
        await self.require_owner()
        self.kernel_manager.get_kernel(kernel_id)  # or 404
        await super().get(kernel_id, self.get_query_argument("path", strip=False))

    def open(self, kernel_id: str, path: str) -> None:
        super().open()
        self.set_nodelay(True)
        self._tab = Tab(self, self, kernel_id, path)
        self._requests.tabs.insert(0, self._tab)
        self._requests.inform_tabs()
        self._tasks.spawn(self._requests.catch_up(self._tab))

    def on_message(self, message: str | bytes) -> None:
        if self._tab:
            self._tab.take(message)

    def on_close(self) -> None:
        if self._tab:
            self._requests.tabs.remove(self._tab)
            self._tab.close()

    def closed(self) -> None:
        self._tasks.cancel()

    def received(self, message: Message) -> None:
        assert self._tab is not None
        method, params = message["method"], message["params"]
        if method == "tab/used":
            self._requests.tabs.sort(key=lambda tab: tab is self._tab)
            return
        answer = self._ask_kernel if method.startswith("panel/") else self._answer_here
        pending = answer(self._tab, method, params)
        self._tasks.spawn(self._tab.reply_later(message["id"], pending))

    async def _ask_kernel(self, tab: Tab, method: str, params: Message) -> Any:
        with suppress(LinkClosed):
            if link := self._requests.link(tab.kernel_id):
                return await link.peer.request(method, params)[1]
        if method != "panel/stop":  # stopping can close the link before the answer arrives
            raise JsonRpcError(FAILED, "The notebook has stopped serving.")
        return None

    async def _answer_here(self, tab: Tab, method: str, params: Message) -> Any:
        # Imported here, to keep the server's start-up short.
        from jupyter_mcp.server_extension.hosts_and_guests import HostsAndGuests

        handle = HostsAndGuests(self._requests, tab, self.request).method(method)
        try:
            return await asyncio.to_thread(handle, **params)
        except (UsageError, OSError) as error:
            raise JsonRpcError(FAILED, str(error)) from None
