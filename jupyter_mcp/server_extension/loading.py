"""The extension's entry point: creates the gateway, adds the routes and follows file events."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.folder import Folder
from jupyter_mcp.gateway.settings import MCPGateway
from jupyter_mcp.gateway.sources import AnnouncedKernels
from jupyter_mcp.protocol.auth.tokens import Tokens
from jupyter_mcp.protocol.folder import FolderAccess
from jupyter_mcp.protocol.link.peer import Attach, link_locally
from jupyter_mcp.server_extension.closed_notebooks import ClosedNotebooksHandler
from jupyter_mcp.server_extension.folder_kernels import SETTINGS_KEY, FolderKernels
from jupyter_mcp.server_extension.folder_socket import FolderSocket
from jupyter_mcp.server_extension.folder_tools import FolderLink, check_served
from jupyter_mcp.server_extension.kernel_requests import KernelRequests
from jupyter_mcp.server_extension.kernels import ServerKernels
from jupyter_mcp.server_extension.mcp_handler import MCPHandler
from jupyter_mcp.server_extension.sessions import real_path
from jupyter_mcp.server_extension.tab_socket import TabSocket

if TYPE_CHECKING:
    from jupyter_mcp.gateway.http.endpoint import HttpEndpoint


def _load_jupyter_server_extension(serverapp: ServerApp) -> None:
    """Set up the extension. Jupyter Server calls this function once, at start-up."""
    kernels = ServerKernels(serverapp)
    gateway = Gateway("jupyter", kernels, MCPGateway(parent=serverapp), serverapp.event_logger)
    requests = KernelRequests(serverapp, gateway)
    _add_mcp_route(serverapp, gateway, requests.endpoint())
    _add_page_routes(serverapp, requests)
    _add_folder_tools(serverapp, FolderKernels(requests))
    _send_outputs_at_once(serverapp.web_app.settings)
    _follow_files(serverapp, kernels)
    serverapp.io_loop.add_callback(gateway.open)
    serverapp.io_loop.add_callback(_remove_stale_announcements)


def _add_mcp_route(serverapp: ServerApp, gateway: Gateway, path: str) -> None:
    """Serve all notebooks at `path`, such as /mcp, and each single one at `path`/NAME."""
    endpoint: HttpEndpoint | None = None

    async def get_endpoint() -> HttpEndpoint:
        nonlocal endpoint
        if endpoint is None:
            # The SDK takes a second to import, so the first request imports it on a thread.
            module = await asyncio.to_thread(import_module, "jupyter_mcp.gateway.http.endpoint")
            if endpoint is None:  # another request may have finished the import first
                endpoint = module.HttpEndpoint(gateway)
        return endpoint

    route = re.escape(path) + "(?:/([^/]+))?/?"
    arguments = {"endpoint": get_endpoint, "tokens": Tokens()}
    serverapp.web_app.add_handlers(".*$", [(route, MCPHandler, arguments)])


def _add_page_routes(serverapp: ServerApp, requests: KernelRequests) -> None:
    """Serve the JupyterLab extension: each open notebook's websocket, and the closed notebooks."""
    prefix = url_path_join(serverapp.base_url, "jupyter-mcp")
    handlers = [
        (rf"{prefix}/tab/([\w-]+)", TabSocket, {"requests": requests}),
        (f"{prefix}/closed-notebooks", ClosedNotebooksHandler, {"requests": requests}),
    ]
    serverapp.web_app.add_handlers(".*$", handlers)


def _add_folder_tools(serverapp: ServerApp, kernels: FolderKernels) -> None:
    """Serve `jupyter mcp stdio --folder`, and give `/mcp` the folder in the settings, if any."""
    serverapp.web_app.settings[SETTINGS_KEY] = kernels
    route = url_path_join(serverapp.base_url, "jupyter-mcp/folder")
    serverapp.web_app.add_handlers(".*$", [(route, FolderSocket, {"kernels": kernels})])
    gateway = kernels.requests.gateway
    if (folder := gateway.settings.folder) is None:
        return
    rights = {f"allow_{right}": True for right in gateway.settings.folder_allow}
    try:
        access = FolderAccess.checked(Path(serverapp.root_dir, Path(folder).expanduser()), **rights)
        check_served(kernels, access)
    except UsageError as error:
        serverapp.log.error("jupyter_mcp ignores MCPGateway.folder: %s", error)
        return

    async def connect(attach: Attach, start_server: bool) -> None:
        link_locally(partial(FolderLink, kernels, access), attach)

    gateway.folder = Folder(access, connect, gateway.notebooks)


def _send_outputs_at_once(settings: dict[str, Any]) -> None:
    """Turn off Nagle's algorithm on the websockets between tabs and kernels.

    Running a cell sends several small messages. With the algorithm on, all but the first wait for
    the browser's delayed acknowledgement: 40 ms on Linux, which is most of a short cell's time.
    """
    configured: Any = settings["kernel_websocket_connection_class"]

    class UndelayedConnection(configured):  # type: ignore[misc]
        def connect(self) -> Any:
            self.websocket_handler.set_nodelay(True)
            return super().connect()

    settings["kernel_websocket_connection_class"] = UndelayedConnection


async def _remove_stale_announcements() -> None:
    """Connect once to each announced kernel, which deletes the announcements of dead ones."""
    async with Gateway("client", AnnouncedKernels(), MCPGateway()) as gateway:
        await gateway.source.refresh(thorough=False)


def _follow_files(serverapp: ServerApp, kernels: ServerKernels) -> None:
    """Keep guests' tokens with their notebooks through Jupyter's saves, renames and deletions."""

    async def follow(logger: object, schema_id: str, data: dict[str, Any]) -> None:
        if data["action"] == "save":
            path = real_path(serverapp, data["path"])
            await asyncio.to_thread(Tokens().update_fingerprints, path)
        elif data["action"] == "delete":
            Tokens().follow(real_path(serverapp, data["path"]), None)
        elif data["action"] == "rename":
            source, target = data["source_path"].strip("/"), data["path"].strip("/")
            Tokens().follow(real_path(serverapp, source), real_path(serverapp, target))
            await kernels.follow(source, target)

    contents = serverapp.contents_manager
    contents.event_logger.add_listener(schema_id=contents.event_schema_id, listener=follow)
    serverapp.io_loop.add_callback(asyncio.to_thread, Tokens().update_fingerprints)
