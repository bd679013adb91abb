"""Finds the Jupyter Server that serves a folder, or starts one, and links a gateway to it."""

import asyncio
import hashlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from filelock import FileLock
from jupyter_core.paths import jupyter_runtime_dir
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import WebSocketClientConnection, WebSocketError, websocket_connect

from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.folder import FolderAccess
from jupyter_mcp.protocol.link.peer import Attach
from jupyter_mcp.protocol.link.websockets import SocketPeer
from jupyter_mcp.system.files import private_folder
from jupyter_mcp.system.jupyter_servers import running_servers
from jupyter_mcp.system.loops import BackgroundTasks

ServerRecord = dict[str, Any]
"""What a running Jupyter Server has written about itself: its `url`, `token` and `root_dir`."""

_START_SECONDS = 120
_readers = BackgroundTasks()


def root_of(server: ServerRecord) -> Path:
    return Path(server["root_dir"]).resolve()


def state_file(folder: Path, suffix: str) -> Path:
    """Return the path of one of our private files about `folder`, such as its server's log."""
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    return private_folder(Path(jupyter_runtime_dir(), "mcp-folders")) / f"{name}{suffix}"


def find_server(folder: Path) -> ServerRecord | None:
    """Return the running server whose root is `folder`, or else is nearest above `folder`."""
    serving = [server for server in running_servers() if folder.is_relative_to(root_of(server))]
    serving.sort(key=lambda server: len(root_of(server).parts), reverse=True)
    return next(filter(_is_listening, serving), None)


def find_or_start_server(folder: Path) -> ServerRecord:
    with FileLock(state_file(folder, ".lock")):  # some hosts start two copies of their server
        return find_server(folder) or _start_server(folder)


def _is_listening(server: ServerRecord) -> bool:
    """Return False for a record that a killed server left, whose process id is in use again."""
    if server.get("sock"):
        return Path(server["sock"]).exists()
    try:
        socket.create_connection((urlsplit(server["url"]).hostname, server["port"]), 5).close()
    except OSError:
        return False
    return True


def _start_server(folder: Path) -> ServerRecord:
    """Start a server that outlives this process, since other hosts and tabs may come to use it."""
    log = state_file(folder, ".log")
    detached: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        detached = {"creationflags": flags}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "jupyter_mcp.server_extension.on_demand", str(folder)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,  # in the folder, a file such as random.py would replace a module
            **detached,
        )
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if server := find_server(folder):
            return server
        time.sleep(0.02)
    process.kill()
    raise UsageError(f"Jupyter Server did not start for {folder}. {log} says why.")


async def connect(access: FolderAccess, attach: Attach, start_server: bool) -> None:
    """Link to the folder's server, with Jupyter's own token, which goes nowhere else."""
    find = find_or_start_server if start_server else find_server
    if (server := await asyncio.to_thread(find, access.path)) is None:
        return
    query = urlencode({"folder": str(access.path), "right": sorted(access.rights)}, doseq=True)
    url = f"ws{server['url'].removeprefix('http')}jupyter-mcp/folder?{query}"
    try:
        request = HTTPRequest(url, headers={"Authorization": f"token {server['token']}"})
        connection = await websocket_connect(request)
    except (HTTPClientError, WebSocketError, OSError, KeyError) as error:
        # A second server on the same files could overwrite what is open in the first.
        raise UsageError(_why_unusable(server, error)) from None
    peer = SocketPeer(connection)
    peer.receiver = attach(peer)
    _readers.spawn(_read(connection, peer))


async def _read(connection: WebSocketClientConnection, peer: SocketPeer) -> None:
    try:
        while (message := await connection.read_message()) is not None:
            peer.take(message)
    finally:
        peer.close()


def _why_unusable(server: ServerRecord, error: Exception) -> str:
    start = f"The Jupyter at {server['url']} serves this folder, but"
    status = getattr(error, "code", None)
    if status in (404, 405):
        return (
            f"{start} has not loaded this release of jupyter_mcp. Install the package in its "
            "environment and restart it, or stop it."
        )
    if status == 403 and not server["token"]:
        return (
            f"{start} has a password and no token. Restart it with IdentityProvider.token set too "
            "(the password still works), or stop it."
        )
    return (
        f"{start} cannot be reached with its token ({error}). Stop it, or set MCPGateway.folder "
        "there and install the host with --url."
    )
