"""The servers that this process has connected, by name."""

import os
import sys

from jupyter_mcp.client.calls import Calls
from jupyter_mcp.client.completion import register_completer
from jupyter_mcp.client.connection import ServerConnection
from jupyter_mcp.client.errors import ClientError, no_such
from jupyter_mcp.client.server import ConnectedServer
from jupyter_mcp.client.waiting import wait
from jupyter_mcp.errors import UsageError

# Disconnected servers stay here, so that `%mcp_call` never mistakes their names for tool names.
_servers: dict[str, ConnectedServer] = {}
# In a forked child, the parent's connections. Collecting them would end the parent's servers.
_inherited: list[Calls] = []


def register(connection: ServerConnection, lazy: bool) -> ConnectedServer:
    """Register `connection` under its name, and connect now unless `lazy`.

    An earlier connection of that name is closed, but one that has worked stays if the new one
    fails. The `ConnectedServer` is reused, so variables that hold it keep working.
    """
    register_completer()
    calls = Calls(connection)
    if not (server := _servers.get(connection.name)):
        server = _servers[connection.name] = ConnectedServer(connection)
    else:
        earlier = server.calls.connection
        if not lazy and not earlier.closed and (earlier.client or server.calls.known):
            _try_replacement(earlier, calls)
            lazy = True
        server.disconnect()
        server.calls = calls
    if not lazy:
        wait(server.calls.list_tools)
    server.calls.prepare_validation()
    return server


def _try_replacement(earlier: ServerConnection, calls: Calls) -> None:
    """Connect `calls` while the `earlier` connection is still usable, or raise."""
    command = getattr(earlier.transport, "command", None)
    if command and command == getattr(calls.connection.transport, "command", None):
        # Two copies of a program may need the same lock. If the new copy fails, the earlier
        # connection starts the program again on its next use.
        wait(lambda _: earlier.end_session())
    try:
        wait(calls.list_tools)
    except BaseException as error:
        wait(lambda _: calls.connection.close())
        if isinstance(error, ClientError):
            error.args = (f"{error} The earlier connection stays until you disconnect it.",)
        raise


def servers() -> dict[str, ConnectedServer]:
    """Return the servers that have not been disconnected. Any thread may call this."""
    return {
        name: server
        for name, server in _servers.copy().items()
        if not server.calls.connection.closed
    }


def was_registered(name: str) -> bool:
    """Return True if a server has ever had this name, even one that is now disconnected."""
    return name in _servers


def find(name: str) -> ConnectedServer:
    """Return the server called `name`, or raise a UsageError that says how to connect it."""
    if server := servers().get(name):
        return server
    if was_registered(name):
        raise UsageError(f"{name} was disconnected. Run its %mcp connect again.")
    hint = "Connect one with %mcp connect NAME URL."
    raise UsageError(f"{no_such('There is no server', name, servers())} {hint}")


def server_with_tool(word: str) -> ConnectedServer | None:
    """Return the one server that has a tool called `word`, for the short form `%mcp_call TOOL`.

    Return None if no server has the tool, or if `word` is or was the name of a server.
    """
    owners = [server for server in servers().values() if word in server.calls.known]
    if was_registered(word) or not owners:
        return None
    if len(owners) > 1:
        names = " and ".join(server.name for server in owners)
        raise UsageError(f"{names} each have a tool {word}. Write %mcp_call SERVER {word}.")
    return owners[0]


def _replace_connections_after_fork() -> None:
    """Give a forked child its own connections, since the open sessions belong to the parent."""
    for server in servers().values():
        _inherited.append(server.calls)
        server.calls = Calls(server.calls.connection.copy_settings())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_replace_connections_after_fork)
