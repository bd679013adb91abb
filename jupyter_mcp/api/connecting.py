"""`connect` and `connect_from`, which register an MCP server under a name.

A server is at a URL, is started from a command, or is a served notebook.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_mcp.client import registry
from jupyter_mcp.client.callbacks import Callbacks, Roots
from jupyter_mcp.client.connection import ServerConnection
from jupyter_mcp.client.errors import no_such
from jupyter_mcp.client.oauth import OAuth
from jupyter_mcp.client.secrets import expand, variable
from jupyter_mcp.client.transports import (
    HttpTransport,
    NotebookTransport,
    ServerTransport,
    StdioTransport,
)
from jupyter_mcp.client.waiting import wait
from jupyter_mcp.errors import UsageError

if TYPE_CHECKING:
    import httpx2

    from jupyter_mcp.client.server import ConnectedServer
    from jupyter_mcp.hosts import ServerEntry

SELF = "self"
TIMEOUT = 60.0

_offers_seen: object = None


def connect(
    name: str,
    url: str | None = None,
    *,
    command: Sequence[str | os.PathLike[str]] | None = None,
    notebook: str | None = None,
    headers: Mapping[str, str] | None = None,
    oauth: bool | OAuth | httpx2.Auth = False,
    env: Mapping[str, str] | None = None,
    inherit_env: Iterable[str] = (),
    cwd: str | os.PathLike[str] | None = None,
    lazy: bool = False,
    timeout: float = TIMEOUT,
    elicitation: Callable[[Any], Any] | None = None,
    sampling: Callable[[Any], Any] | None = None,
    roots: Callable[[], Any] | Roots | None = None,
) -> ConnectedServer:
    """Connect to an MCP server, replacing any earlier connection of that name.

    With only a name, return the server that is already connected. The name `self` is this notebook,
    as a host sees it. `${VAR}` in the URL, the command, a header or an `env` value is read from the
    environment.

    Args:
        command: A program and its arguments, to start as a stdio server.
        notebook: The name of another serving notebook.
        oauth: True to sign in with OAuth, an `OAuth` for more options, or any `httpx2.Auth`.
        env: Environment variables for the program, which inherits only a few harmless ones.
        inherit_env: The names of more variables that the program inherits.
        lazy: Connect on first use instead of now.
        timeout: Seconds to wait for a result or progress before a request is cancelled.
        elicitation: A function that answers the server's questions with a dict, or None to decline.
            By default the user is asked in the cell.
        sampling: A function that returns text when the server asks for a model's reply.
        roots: The folders that the server should work in, or a function that returns them.
    """
    callbacks = Callbacks(elicitation, sampling, roots)
    _check_name(name, locations=sum(location is not None for location in (url, command, notebook)))
    _refuse_without("a URL", url, headers=headers, oauth=oauth)
    _refuse_without("a command", command, env=env, inherit_env=inherit_env, cwd=cwd)
    if name == SELF:
        _refresh_self_connection()

    transport: ServerTransport
    if url is not None:
        login = OAuth() if oauth is True else oauth or None
        transport = HttpTransport(expand(url), _expanded(headers or {}), login)
    elif command is not None:
        transport = _stdio_transport(command, env or {}, inherit_env, cwd)
    elif notebook is not None:
        transport = NotebookTransport(
            f"the notebook {notebook}", partial(_other_notebook, notebook)
        )
    elif (
        callbacks == Callbacks()
        and timeout == TIMEOUT
        and (name != SELF or SELF in registry.servers())
    ):
        return registry.find(name)
    elif name == SELF:
        transport = NotebookTransport("this notebook", _this_notebook)
    else:
        raise UsageError(f"To change how {name} is connected, give its URL or command again.")
    return registry.register(ServerConnection(name, transport, timeout, callbacks), lazy)


def connect_from(
    host_or_file: str, *names: str, lazy: bool = False, timeout: float = TIMEOUT
) -> dict[str, ConnectedServer | str]:
    """Connect the servers in a host's config file.

    Connect the servers in `names`. Without names, register every server except jupyter_mcp's own
    entries, and connect each on first use.

    Returns:
        For each name, the server or the reason why it was left out.
    """
    from jupyter_mcp.hosts import read_servers

    entries = read_servers(host_or_file)
    for name in names:
        if name not in entries:
            raise UsageError(no_such(f"{host_or_file} has no server", name, entries))
    outcomes: dict[str, ConnectedServer | str] = {}
    for name in names or [name for name, entry in entries.items() if not entry.is_ours]:
        try:
            connection = ServerConnection(
                name, _transport_from_config(name, entries[name]), timeout, Callbacks()
            )
            outcomes[name] = registry.register(connection, lazy or not names)
        except UsageError as error:
            if names:
                raise
            outcomes[name] = str(error)
    return outcomes


def _check_name(name: str, locations: int) -> None:
    """Refuse a bad server name. `locations` counts the URL, command and notebook given."""
    if not name or "://" in name:
        raise UsageError("Give the server a short name first, as in %mcp connect search URL.")
    if locations > 1:
        raise UsageError("Give one of a URL, a command and a notebook, not several.")
    if locations and name == SELF:
        raise UsageError("`self` is always this notebook. Give that server another name.")


def _refuse_without(description: str, location: object, **options: object) -> None:
    """Refuse any of `options` that is set, if the `location` to which they apply is None."""
    if location is None and (given := [name for name, value in options.items() if value]):
        raise UsageError(f"{given[0]} is only for a server with {description}.")


def _stdio_transport(
    command: Sequence[str | os.PathLike[str]],
    env: Mapping[str, str],
    inherit_env: Iterable[str],
    cwd: str | os.PathLike[str] | None,
) -> StdioTransport:
    if isinstance(command, str) or not command:
        raise UsageError("A command is a list of a program and its arguments: ['uvx', 'a-server'].")
    inherited = [inherit_env] if isinstance(inherit_env, str) else inherit_env
    variables = {key: variable(key) for key in inherited} | _expanded(env)
    return StdioTransport(
        [expand(str(word)) for word in command], variables, expand(str(cwd or ""))
    )


def _expanded(settings: Mapping[str, object]) -> dict[str, str]:
    """Return headers or environment variables as strings, with each `${VAR}` filled in."""
    if unset := [name for name, value in settings.items() if value is None]:
        raise UsageError(f"{unset[0]} is None. If it comes from os.getenv, set that variable.")
    return {name: expand(str(value)) for name, value in settings.items()}


def _transport_from_config(name: str, entry: ServerEntry) -> ServerTransport:
    _check_name(name, locations=1)
    if entry.problem:
        raise UsageError(entry.problem)
    if entry.command:
        return StdioTransport([entry.command, *entry.args], entry.env, entry.cwd or "")
    # As hosts do, sign in when a server asks for it and the config has no credentials.
    return HttpTransport(entry.url or "", entry.headers, None if entry.headers else OAuth())


def _refresh_self_connection() -> None:
    """End the session with `self` if the running cell has changed what this notebook serves.

    The notification of the change would race with the next request, while a new session lists the
    current tools.
    """
    from jupyter_mcp.api.composition import latest_offers

    global _offers_seen
    offers = latest_offers()
    if offers is not _offers_seen and (connected := registry.servers().get(SELF)):
        wait(lambda _: connected.calls.connection.renew())
    _offers_seen = offers


def _this_notebook() -> Any:
    from jupyter_mcp.api.composition import own_announcement
    from jupyter_mcp.gateway.transports.memory import notebook_transport

    announcement = own_announcement()
    if announcement is None:
        raise ConnectionError("it serves nothing yet. Run %mcp serve FUNCTION first")
    instance, folder = announcement
    return notebook_transport(instance=instance, folder=folder)


def _other_notebook(name: str) -> Any:
    from jupyter_mcp.gateway.transports.memory import notebook_transport

    return notebook_transport(name=name)
