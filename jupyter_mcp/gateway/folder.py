"""The tools of `--folder`, with which the owner's hosts open, restart and close notebooks.

Jupyter Server runs these tools, in `server_extension/folder_tools.py`. The gateway calls Jupyter
Server over a link as it calls a kernel, so deadlines, cancellation and elicitation work as usual.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.gateway.calls import CallChannel
from jupyter_mcp.gateway.fixed_tools import define_tool
from jupyter_mcp.gateway.notebooks import Notebooks
from jupyter_mcp.gateway.view import View, builtin_name
from jupyter_mcp.protocol.catalog import Catalog
from jupyter_mcp.protocol.folder import FolderAccess
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import Attach, Peer
from jupyter_mcp.system.loops import BackgroundTasks

Connect = Callable[[Attach, bool], Awaitable[None]]
"""Link to the folder's Jupyter Server. With none running, start one if the flag is set."""

_NOTEBOOK = {"type": "string", "description": "Its path, if several."}
_ENDS_KERNEL = {"readOnlyHint": False, "destructiveHint": True}

FOLDER_TOOLS = {
    tool["name"]: tool
    for tool in (
        define_tool(
            "list_notebooks",
            "List the folder",
            "The notebooks, data files and kernels in the user's folder.",
            {"readOnlyHint": True, "openWorldHint": False},
            subfolder={"type": "string"},
        ),
        define_tool(
            "open_notebook",
            "Open a notebook",
            "Open a notebook in a kernel, which adds the tools that work on its cells.",
            {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False},
            "path",
            path={"type": "string", "description": "Relative to the folder."},
            create={"type": "boolean", "description": "Make a new, empty notebook."},
            kernel={"type": "string", "description": "From list_notebooks."},
        ),
        define_tool(
            "restart_notebook",
            "Restart a notebook",
            "Restart the kernel, losing its variables. Finish with run_all, to prove the notebook.",
            _ENDS_KERNEL,
            run_all={"type": "boolean"},
            notebook=_NOTEBOOK,
        ),
        define_tool(
            "close_notebook",
            "Close a notebook",
            "Save the notebook, and end its kernel.",
            _ENDS_KERNEL | {"openWorldHint": False},
            notebook=_NOTEBOOK,
        ),
    )
}


class FolderChannel(CallChannel):
    """The gateway's end of the link to the folder's Jupyter Server."""

    def __init__(self, notebooks: Notebooks, peer: Peer) -> None:
        super().__init__(peer, None)
        self.catalog = Catalog("folder", "Jupyter Server")
        self.stopping = True  # a call that loses this link is not told that a kernel has died
        self._notebooks = notebooks

    def received(self, message: Message) -> None:
        method, params = message["method"], message["params"]
        if method == "notebook/closed":
            self._expect_no_restart(params["kernel_id"])
        elif method == "notifications/cancelled":
            for call in self.calls.values():
                call.drop_input_requests(params["requestId"])
        elif (number := params.get("requestId")) in self.calls:
            self.calls[number].received(message)

    def closed(self) -> None:
        """Do nothing: the next call opens a new link."""

    def _expect_no_restart(self, kernel_id: str) -> None:
        for notebook in list(self._notebooks.all):
            if notebook.catalog.kernel_id == kernel_id:
                for link in notebook.links:
                    link.stopping = True
                self._notebooks.stop_awaiting(notebook)


class Folder:
    """A gateway's folder: which of the folder tools are listed, and the link that runs them."""

    def __init__(self, access: FolderAccess, connect: Connect, notebooks: Notebooks) -> None:
        self.access = access
        self._connect = connect
        self._notebooks = notebooks
        self._channel: FolderChannel | None = None
        self._connecting = asyncio.Lock()
        self._tasks = BackgroundTasks()
        notebooks.watchers.append(self._join_running_server)

    def names(self, view: View) -> dict[str, str]:
        """Return the name of each allowed folder tool, by the name under which it is listed."""
        return {
            builtin_name(name, view.routes["tools"]): name
            for name in FOLDER_TOOLS
            if self.access.allows(name)
        }

    def definitions(self, view: View) -> list[Message]:
        return [FOLDER_TOOLS[name] | {"name": public} for public, name in self.names(view).items()]

    async def channel(self, deadline: float) -> FolderChannel:
        """Return the link to Jupyter Server, which is started if need be."""
        linking = self._start_linking(start_server=True)
        await asyncio.wait([linking], timeout=deadline - time.monotonic())
        if not linking.done():
            raise ToolError("Jupyter is still starting. The call did not run. Try again.", "BUSY")
        try:
            channel = linking.result()
        except UsageError as error:
            raise ToolError(f"{error} Tell the user this.", "NOT_SERVING") from None
        assert channel is not None
        return channel

    def _join_running_server(self) -> None:
        """Link while one of the folder's notebooks serves, so that its Jupyter counts as used."""
        if self._tasks or (self._channel and self._channel.peer.is_open):
            return
        paths = (link.catalog.path for link in self._notebooks.links if link.catalog.kernel_id)
        if any(path and Path(path).is_relative_to(self.access.path) for path in paths):
            self._start_linking(start_server=False)

    def _start_linking(self, start_server: bool) -> asyncio.Task[FolderChannel | None]:
        task = self._tasks.spawn(self._link(start_server))
        task.add_done_callback(self._ignore_failure)
        return task

    def _ignore_failure(self, task: asyncio.Task[FolderChannel | None]) -> None:
        with suppress(UsageError, asyncio.CancelledError):  # the next call meets the error again
            task.result()

    async def _link(self, start_server: bool) -> FolderChannel | None:
        async with self._connecting:
            if not (self._channel and self._channel.peer.is_open):
                await self._connect(self._attach, start_server)
            return self._channel

    def _attach(self, peer: Peer) -> FolderChannel:
        self._channel = FolderChannel(self._notebooks, peer)
        return self._channel
