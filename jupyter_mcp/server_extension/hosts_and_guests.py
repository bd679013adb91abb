"""Answers the panel's requests to install jupyter_mcp in a host and to manage guests' tokens."""

import os
import socket
from collections.abc import Callable
from datetime import datetime
from typing import Any

from tornado.httputil import HTTPServerRequest

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts import HOSTS, config_text, install
from jupyter_mcp.hosts.remotes import install_command
from jupyter_mcp.protocol.auth.mistakes import find_doubts
from jupyter_mcp.protocol.auth.tokens import Guest, Tokens
from jupyter_mcp.protocol.jsonrpc import METHOD_NOT_FOUND, Message
from jupyter_mcp.protocol.link.peer import JsonRpcError
from jupyter_mcp.server_extension.kernel_requests import KernelRequests
from jupyter_mcp.server_extension.sessions import real_path
from jupyter_mcp.server_extension.tabs import Tab
from jupyter_mcp.system.loopback import is_loopback


class HostsAndGuests:
    """Handles one `hosts/*` or `guests/*` request from a tab.

    Create it on the server's event loop, and call its method on a thread, since that uses files.
    """

    def __init__(self, requests: KernelRequests, tab: Tab, request: HTTPServerRequest) -> None:
        self._path = real_path(requests.serverapp, tab.path)
        self._endpoint_path = requests.endpoint()
        self._is_local = _may_be_local(request)
        link = requests.link(tab.kernel_id)
        self._catalogs = [link.catalog] if link else []

    def method(self, name: str) -> Callable[..., Any]:
        """Return the function that handles the JSON-RPC method `name`."""
        methods: dict[str, Callable[..., Any]] = {
            "hosts/list": self._list_hosts,
            "hosts/install": self._install,
            "guests/list": self._list_guests,
            "guests/check": self._check_guest,
            "guests/create": self._create_guest,
            "guests/revoke": lambda name: Tokens().revoke(name),
        }
        if name not in methods:
            raise JsonRpcError(
                METHOD_NOT_FOUND, f"Jupyter Server does not know {name}. Restart it."
            )
        return methods[name]

    def _list_hosts(self, origin: str) -> Message:
        hosts = []
        for host in HOSTS.values():
            # A guest's token picks the notebook. A URL with its name would break at a rename.
            command = install_command(origin + self._endpoint_path, host.name)
            # A config names a Python interpreter, so it is valid only on this machine.
            config = config_text(host.name) if self._is_local else command
            hosts.append(
                {"id": host.name, "title": host.title, "config": config, "command": command}
            )
        return {"hosts": hosts, "machine": socket.gethostname() if self._is_local else None}

    def _install(self, host: str) -> str:
        if not self._is_local:
            raise UsageError("Jupyter runs on another machine. Run the command on your own.")
        # Jupyter AI reads no config above Jupyter's root.
        return install(host, scope="project" if host == "jupyter-ai" else "user")

    def _list_guests(self) -> list[Message]:
        return [
            {"name": guest.name, "access": _describe_access(guest)}
            for guest in Tokens().list()
            if guest.caller.may_reach(self._path) and guest.is_shared(self._path)
        ]

    def _check_guest(self, tools: list[str], scopes: list[str]) -> list[str]:
        return [doubt.message for doubt in find_doubts(tools, scopes, self._catalogs)]

    def _create_guest(self, name: str, tools: list[str], scopes: list[str], days: float) -> str:
        if not 0 < days <= 36500:
            raise UsageError("A token can last from 1 to 36,500 days.")
        return Tokens().create(
            name, notebooks=[self._path], tools=tools or None, scopes=scopes, lifetime=days * 86400
        )


def _may_be_local(request: HTTPServerRequest) -> bool:
    """Return whether Jupyter seems to run on the browser's machine. A tunnel can look local."""
    if os.environ.get("JUPYTERHUB_USER") or os.environ.get("SSH_CONNECTION"):
        return False
    # Behind a proxy the address is local too, but the name that the browser used is not.
    return is_loopback(request.remote_ip or "") and is_loopback(request.host_name.strip("[]"))


def _describe_access(guest: Guest) -> str:
    facts = [*(guest.tools or ["all tools"]), *guest.scopes]
    if guest.notebooks is None:
        facts.append("all notebooks")
    if guest.expires is not None:
        day = datetime.fromtimestamp(guest.expires).date()
        facts.append("expired" if guest.expired else f"until {day}")
    return ", ".join(facts)
