"""Answers a kernel's requests to read, edit and run its notebook's cells, or to get approval.

Exactly one source answers each cell request: the tab that was used last, or else the file. The file
is not changed while another editor is connected, since that editor would overwrite it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

from jupyter_core.utils import ensure_async
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado.web import HTTPError

from jupyter_mcp.errors import ToolError
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.notebooks import KernelLink
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.cells import CellJson, NotebookJson, edited, select
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import JsonRpcError, LinkClosed
from jupyter_mcp.server_extension.notebook_file import NotebookFile
from jupyter_mcp.server_extension.sessions import notebook_paths, real_path
from jupyter_mcp.server_extension.tabs import FAILED, Tab

if TYPE_CHECKING:
    from jupyter_mcp.server_extension.cell_runner import Results, Runner

APPROVAL_SECONDS = 120
_SAVE_SECONDS = 10  # a tab may be showing a dialog about a conflict


class KernelRequests:
    """Routes requests from this server's kernels to their notebooks' tabs or files.

    Attributes:
        tabs: The open tabs, with the most recently used one last.
        started_by_hosts: The ids of the kernels that hosts have started with `--folder`. Their
            tabs are saved after each change, since the user may only be watching.
    """

    def __init__(self, serverapp: ServerApp, gateway: Gateway) -> None:
        self.serverapp = serverapp
        self.gateway = gateway
        self._kernels: Any = serverapp.kernel_manager  # with methods that may be async
        self.tabs: list[Tab] = []
        self.started_by_hosts: set[str] = set()
        # By kernel manager, which outlives a restart, so that the user's checkpoint does too.
        self._files: WeakKeyDictionary[object, NotebookFile] = WeakKeyDictionary()
        self._runners: WeakKeyDictionary[KernelLink, Runner] = WeakKeyDictionary()
        # By kernel, the cells whose outputs have gone to the file since a tab was last open.
        self._unseen: WeakKeyDictionary[KernelLink, set[str]] = WeakKeyDictionary()
        gateway.notebooks.watchers.append(self.inform_tabs)
        gateway.notebooks.methods |= {
            "cells/read": partial(self._answer, "cells/read", self._read),
            "cells/edit": partial(self._answer, "cells/edit", self._edit),
            "cells/run": partial(self._answer, "cells/run", self._run),
            "cells/interrupt": self._interrupt,
            "tab/approve": lambda link, params: self.approve(link.catalog.kernel_id, params),
        }

    def link(self, kernel_id: str) -> KernelLink | None:
        """Return the link to a kernel, or None if that kernel is not serving."""
        links = self.gateway.notebooks.links
        return next((link for link in links if link.catalog.kernel_id == kernel_id), None)

    def endpoint(self, link: KernelLink | None = None) -> str:
        """Return the URL path at which hosts reach all notebooks, or only that of `link`."""
        path: str = url_path_join(self.serverapp.base_url, self.gateway.settings.path.strip("/"))
        if link is None or link.notebook is None:
            return path
        return f"{path}/{quote(self.gateway.view_for(OWNER).labels[link.notebook], safe='')}"

    def inform_tabs(self) -> None:
        """Tell each tab whether its kernel is serving, and at which URL."""
        for tab in self.tabs:
            link = self.link(tab.kernel_id)
            tab.inform(link, self.endpoint(link) if link else None)

    async def catch_up(self, tab: Tab) -> None:
        """Give a new tab the outputs that were saved after it had loaded the file."""
        if not (link := self.link(tab.kernel_id)):
            return
        self._runners.pop(link, None)  # from now on, the tab changes displays and widgets
        file = self._files.get(self._kernels.get_kernel(tab.kernel_id))
        if file and file.path == tab.path and (ids := self._unseen.pop(link, None)):
            with suppress(HTTPError, OSError, LinkClosed):
                unseen = [cell for cell in await file.cells() if cell["id"] in ids]
                cells = select(unseen, None, outputs=True)
                results = {"action": "results", "cells": cells, "saved": file.modified.isoformat()}
                await tab.ask("cells/edit", results)

    async def save_tab(self, kernel_id: str) -> bool:
        """Have the kernel's tab save its notebook. Return False if there is one and it did not."""
        if tab := self._last_tab(kernel_id):
            try:
                async with asyncio.timeout(_SAVE_SECONDS):
                    await tab.ask("tab/save", {})
            except (TimeoutError, LinkClosed, JsonRpcError):
                return False
        return True

    async def _ask_tab(self, tab: Tab, method: str, params: Message) -> Any:
        result = await tab.ask(method, params)
        if method != "cells/read" and tab.kernel_id in self.started_by_hosts:
            await self.save_tab(tab.kernel_id)
        return result

    async def _answer(
        self,
        method: str,
        from_file: Callable[[KernelLink, NotebookFile, Message], Awaitable[Any]],
        link: KernelLink,
        params: Message,
    ) -> Any:
        """Answer a cell request from the notebook's tab, or with `from_file` if no tab is open."""
        try:
            path = await self._path(link)
            if tab := self._tab(link, path):
                return await self._ask_tab(tab, method, params)
            return await from_file(link, self._file(link, path), params)
        except ToolError as error:
            code, message = error.code, error.message
        except LinkClosed:
            code, message = "TOOL_ERROR", "The tab closed before it answered. Read the cells again."
        except (HTTPError, OSError) as error:
            # The error's message can quote the file or the server's paths, so it is only logged.
            self.serverapp.log.warning("jupyter_mcp could not use a notebook's file: %s", error)
            code = "NO_FILE"
            message = "Jupyter could not read or save the notebook's file. Its log says why."
        raise JsonRpcError(FAILED, message, {"code": code})

    async def _path(self, link: KernelLink) -> str:
        """Return the notebook's current path, as the contents manager knows it."""
        paths = (await notebook_paths(self.serverapp)).get(link.catalog.kernel_id, [])
        if len(paths) > 1:
            paths = [path for path in paths if real_path(self.serverapp, path) == link.catalog.path]
        if not paths:
            raise ToolError("This kernel does not belong to a notebook.", "NO_FILE")
        return paths[0]

    def _file(self, link: KernelLink, path: str) -> NotebookFile:
        kernel = self._kernels.get_kernel(link.catalog.kernel_id)
        if kernel not in self._files or self._files[kernel].path != path:
            self._files[kernel] = NotebookFile(self.serverapp, path)
        return self._files[kernel]

    def _tab(self, link: KernelLink, path: str) -> Tab | None:
        return self._last_tab(link.catalog.kernel_id, path)

    def _last_tab(self, kernel_id: str | None, path: str | None = None) -> Tab | None:
        """Return the kernel's most recently used tab, optionally only among the tabs of `path`."""
        own = (tab for tab in reversed(self.tabs) if tab.kernel_id == kernel_id)
        return next((tab for tab in own if path in (None, tab.path)), None)

    def _check_no_other_editor(self, link: KernelLink) -> None:
        if self._kernels.kernel_model(link.catalog.kernel_id)["connections"]:
            raise ToolError(
                "The kernel is in use by an editor that would not see the change, and would "
                "overwrite it. Ask the user to open the notebook in JupyterLab or Jupyter "
                "Notebook (or to reload its tab), or to close that editor.",
                "NOT_EDITABLE",
            )

    async def _read(self, _: KernelLink, file: NotebookFile, params: Message) -> list[CellJson]:
        return select(await file.cells(), **params)

    async def _edit(self, link: KernelLink, file: NotebookFile, params: Message) -> None:
        self._check_no_other_editor(link)

        def rewrite(notebook: NotebookJson) -> NotebookJson:
            return notebook | {"cells": edited(notebook["cells"], params)}

        await asyncio.shield(file.change(rewrite))  # a cancel must not leave a save half-way

    async def _run(self, link: KernelLink, file: NotebookFile, params: Message) -> list[CellJson]:
        """Run cells in order until one fails. A tab that opens meanwhile runs the rest."""
        self._check_no_other_editor(link)
        ids = params["ids"]
        select(await file.cells(), ids, outputs=False)  # no cell runs if an id is wrong
        ran: list[CellJson] = []
        for cell_id in ids:
            path = await self._path(link)  # the notebook may be opened or renamed during a run
            if tab := self._tab(link, path):
                return [*ran, *await self._ask_tab(tab, "cells/run", {"ids": ids[len(ran) :]})]
            [cell] = select(await self._file(link, path).cells(), [cell_id], outputs=False)
            if cell["cell_type"] != "code":
                ran.append(cell)
                continue
            # A cancel stops the later cells. One that has begun still gets its outputs.
            results = await asyncio.shield(self._run_one(link, cell))
            ran.append(results.for_host())
            if results.failed:
                break
        return ran

    async def _run_one(self, link: KernelLink, cell: CellJson) -> "Results":
        from jupyter_mcp.server_extension.cell_runner import Runner  # nbclient is slow to load

        if link not in self._runners:
            self._runners[link] = Runner(self._kernels.get_kernel(link.catalog.kernel_id))
        running = asyncio.create_task(self._runners[link].run(cell))
        while not (await asyncio.wait([running], timeout=1))[0]:
            if not link.peer.is_open:  # the kernel may be dead, and then no reply ever comes
                running.cancel()
        await self._store_results(link, running.result())
        return running.result()

    async def _store_results(self, link: KernelLink, results: "Results") -> None:
        """Put outputs into the tab, if one has opened since the cell began, or else the file."""
        cells = [results.cell, *results.updated]
        path = await self._path(link)
        if tab := self._tab(link, path):
            with suppress(LinkClosed):
                await self._ask_tab(tab, "cells/edit", {"action": "results", "cells": cells})
                return
        await self._file(link, path).change(results.put_into)
        self._unseen.setdefault(link, set()).update(cell["id"] for cell in cells)
        if tab := self._tab(link, path):  # it opened during the save
            await self.catch_up(tab)

    async def _interrupt(self, link: KernelLink, _: Message) -> None:
        await ensure_async(self._kernels.interrupt_kernel(link.catalog.kernel_id))
        for tab in self.tabs:
            if tab.kernel_id == link.catalog.kernel_id:
                tab.notify("tab/interrupted", {})

    async def approve(self, kernel_id: str | None, params: Message) -> bool | None:
        """Ask the user in a tab. Return None if no tab is open, and False if no answer comes."""
        if not (tab := self._last_tab(kernel_id)):
            return None
        try:
            async with asyncio.timeout(APPROVAL_SECONDS):
                return await tab.ask("tab/approve", params) is True
        except (TimeoutError, LinkClosed, JsonRpcError):
            return False
