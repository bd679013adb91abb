"""The Jupyter Server that `--folder` starts when none serves the folder, and that ends by itself.

`cli/folder_server.py` runs this module as a program, with the folder as its argument.
"""

import asyncio
import secrets
import socket
import sys
from importlib.util import find_spec
from typing import Any

import psutil
from jupyter_server.serverapp import ServerApp

from jupyter_mcp.gateway.settings import MCPGateway
from jupyter_mcp.server_extension.folder_kernels import SETTINGS_KEY

# This many checks in a row must find the server unused. A count, unlike a clock, is not advanced
# while a laptop sleeps.
_CHECKS = 20


def main(folder: str) -> None:
    # These override the user's config files. The token is made here, because other programs can
    # read a real command line, and kernels would inherit an environment variable.
    settings = {
        "ServerApp.root_dir": folder,
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": _free_port(),
        "ServerApp.sock": "",
        "ServerApp.certfile": "",
        "ServerApp.keyfile": "",
        "ServerApp.open_browser": "False",
        "ServerApp.allow_root": "True",
        "ServerApp.default_url": "/lab" if find_spec("jupyterlab") else "/",
        "IdentityProvider.token": secrets.token_hex(24),
    }
    serverapp = ServerApp.instance(jpserver_extensions={"jupyter_mcp": True})
    serverapp.initialize([f"--{name}={value}" for name, value in settings.items()])
    serverapp.io_loop.add_callback(_stop_when_unused, serverapp)
    serverapp.start()


def _free_port() -> int:
    """Choose the port here: given port 0, all but the newest Jupyter Servers announce port 0."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


async def _stop_when_unused(serverapp: ServerApp) -> None:
    pause = MCPGateway(parent=serverapp).folder_idle_seconds / _CHECKS
    unused = 0
    while unused < _CHECKS:
        await asyncio.sleep(pause)
        unused = 0 if _has_clients(serverapp) or _holds_work(serverapp) else unused + 1
    serverapp.stop()


def _has_clients(serverapp: ServerApp) -> bool:
    """Return whether a host or a tab is connected. Each keeps a websocket open, even when idle."""
    process: Any = psutil.Process()
    connections = getattr(process, "net_connections", None) or process.connections  # before 6.0
    return any(
        connection.status == psutil.CONN_ESTABLISHED and connection.laddr.port == serverapp.port
        for connection in connections("tcp")
    )


def _holds_work(serverapp: ServerApp) -> bool:
    """Return whether stopping would end a running cell, a terminal or a kernel of the user's."""
    settings = serverapp.web_app.settings
    kernels: Any = serverapp.kernel_manager
    terminals = settings.get("terminal_manager")
    return bool(terminals and terminals.terminals) or any(
        kernel["execution_state"] == "busy"
        or not settings[SETTINGS_KEY].was_started_by_host(kernel["id"])
        for kernel in kernels.list_kernels()
    )


if __name__ == "__main__":
    main(sys.argv[1])
