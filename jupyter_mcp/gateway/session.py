"""The gateway's records of a host, of its session, and of each of its requests."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jupyter_mcp.protocol import apps
from jupyter_mcp.protocol.auth.caller import Caller
from jupyter_mcp.protocol.capabilities import LOG_LEVELS, REQUIRED_CAPABILITY
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import JsonRpcError

TASKS = "io.modelcontextprotocol/tasks"

Send = Callable[[Message], None]
Identify = Callable[[], Caller | None]
"""Return the caller that the credentials stand for now, or None once they are revoked."""


def notification(method: str, params: Message) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def host_name(client_info: Any) -> str | None:
    """Return the name in a host's `clientInfo`, shortened, or None if there is no valid name."""
    name = client_info.get("name") if type(client_info) is dict else None
    return name[:100] if type(name) is str else None


@dataclass(eq=False, slots=True)
class HostInfo:
    """What a host says about itself: once in `initialize`, or from 2026-07-28 in every request.

    Attributes:
        version: The protocol version.
        is_modern: Whether the version is 2026-07-28 or later, and so has no handshake.
        log_level: The lowest level of log message that the host wants, or None for no messages.
    """

    version: str = "2025-11-25"
    is_modern: bool = False
    name: str | None = None
    capabilities: Message = field(default_factory=dict)
    log_level: str | None = "debug"

    def wants_log(self, level: str) -> bool:
        wanted = self.log_level
        return wanted in LOG_LEVELS and level in LOG_LEVELS[LOG_LEVELS.index(wanted) :]


@dataclass(eq=False, slots=True)
class Session:
    """A stdio connection, an HTTP session, or a single POST that belongs to no session.

    Attributes:
        notebook: The name of the only notebook to show, or None to show all.
        max_calls: How many calls may be in flight.
        calls: How many calls are in flight.
        running: The asyncio tasks that are answering requests, by request id, for cancellation.
        response_handlers: For each request that the gateway sent to the host, by id, the function
            that takes the response.
        uris: The resources named in `resources/subscribe`, in the form of `Subscription.uris`.
    """

    notebook: str | None = None
    max_calls: int | None = None
    host: HostInfo = field(default_factory=HostInfo)
    initialized: bool = False
    calls: int = 0
    running: dict[str | int, asyncio.Task[Any]] = field(default_factory=dict)
    response_handlers: dict[str, Callable[[Message], None]] = field(default_factory=dict)
    uris: dict[str, str] = field(default_factory=dict)

    def handle_message(self, message: Message) -> None:
        """Act on a notification or a response from the host."""
        if "method" not in message:
            if handler := self.response_handlers.pop(message["id"], None):
                handler(message)
        elif message["method"] == "notifications/cancelled":
            target = (message.get("params") or {}).get("requestId")
            if isinstance(target, str | int) and (task := self.running.get(target)):
                task.cancel()

    def fail_input_requests(self) -> None:
        """Fail the pending input requests, because the host has disconnected."""
        while self.response_handlers:
            _, handler = self.response_handlers.popitem()
            handler({"error": {"message": "it has disconnected"}})


@dataclass(eq=False, slots=True)
class Request:
    """One request from a host, with everything that its transport knows about it.

    Attributes:
        host: The session's `HostInfo`, unless the request describes the host itself.
        send: Sends a message to the host ahead of the response. None if the transport cannot.
        address: The network address of an HTTP caller.
        headers: The HTTP headers that a tool may read.
        release: Closes the connection early. Set only if the host can resume the response.
        arrived: When the request arrived, on the monotonic clock. Deadlines count from then.
        counted_from: The same moment by `time.perf_counter()`, for the request's duration. On
            Windows, the other clocks advance only every 16 ms.
        audited: Whether the request is in the audit trail already.
    """

    session: Session
    host: HostInfo
    caller: Caller
    method: str
    params: Message
    id: str | int = 0
    send: Send | None = None
    identify: Identify | None = None
    address: str | None = None
    headers: Mapping[str, str] | None = None
    release: Callable[[], None] | None = None
    arrived: float = field(default_factory=time.monotonic)
    counted_from: float = field(default_factory=time.perf_counter)
    audited: bool = False

    @property
    def meta(self) -> Message:
        return self.params.get("_meta") or {}

    @property
    def has_tasks(self) -> bool:
        return self.host.is_modern and TASKS in (self.host.capabilities.get("extensions") or ())

    @property
    def has_apps(self) -> bool:
        """Whether the host has the MCP Apps extension, and can show a view written in HTML."""
        match self.host.capabilities:
            case {"extensions": {apps.EXTENSION: {"mimeTypes": list(mime_types)}}}:
                return apps.MIME_TYPE in mime_types
        return False

    @property
    def client_capabilities(self) -> list[str]:
        """The client capabilities, such as elicitation, that can be used during this request."""
        declared = self.host.capabilities
        if not declared or not (self.host.is_modern or (self.send and self.session.initialized)):
            return []
        names = [name for name in REQUIRED_CAPABILITY.values() if declared.get(name) is not None]
        # An empty `elicitation` stands for forms; one that names only `url` does not.
        if (modes := declared.get("elicitation")) and "url" in modes and "form" not in modes:
            names.remove("elicitation")
        return names

    def notify(self, method: str, params: Message) -> None:
        if self.send:
            self.send(notification(method, params))

    def require_tasks(self) -> None:
        """Raise the missing-capability error unless the host supports MCP tasks."""
        if not self.has_tasks:
            raise missing_capability("This needs a host with tasks.", {"extensions": {TASKS: {}}})


def missing_capability(message: str, capabilities: Message) -> JsonRpcError:
    """Return MCP's error for a request that needs client capabilities which the host lacks."""
    return JsonRpcError(-32021, message, {"requiredCapabilities": capabilities})
