"""A remote MCP endpoint, as the relay uses it.

A host on stdio knows nothing of headers or sessions, so both are kept here. A message is sent a
second time only when the server says that its session is gone, which means that it did not run.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID
from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.remotes import install_command
from jupyter_mcp.link.wire import Message, encode
from jupyter_mcp.loopback import http_client

Deliver = Callable[[Any], None]

_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
_LONGEST_PAUSE = 30  # seconds between tries at the notification stream


class _SessionGone(UsageError):
    pass


def stated_version(message: Any) -> str | None:
    """The version in a request of the 2026-07-28 era; None for any other message."""
    match message:
        case {"method": method, "params": {"_meta": dict(meta)}} if method != "initialize":
            version = meta.get(PROTOCOL_VERSION_META_KEY)
            return version if isinstance(version, str) else None
    return None


class Remote:
    """`unasked` takes what the server sends outside any request."""

    def __init__(self, url: str, token: str | None, unasked: Deliver) -> None:
        self.url = url
        self._unasked = unasked
        headers = {"Accept": "application/json, text/event-stream"}
        self._http = http_client(
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=httpx2.Timeout(30, read=None),  # a stream may be silent for hours
        )
        self._opening = asyncio.Lock()
        self._session: dict[str, str] = {}  # its headers, in a new dict for each session
        self._hello: Message = {}
        self._capabilities: Message = {}
        self._settings: dict[tuple[str, str], Message] = {}  # to repeat in a new session
        self._schemas: dict[str, Any] = {}
        self._listening: asyncio.Task[None] | None = None
        self._was_cut_off = False

    async def exchange(self, message: Any, deliver: Deliver) -> None:
        """Send one message or batch, and `deliver` all that comes back for it.

        Raises:
            UsageError: The server cannot be reached, or refuses to talk.
        """
        if version := stated_version(message):
            headers = self._routing_headers(message, version)
            await self._send(message, headers, self._noting_schemas(deliver))
            return
        async with self._opening:  # so that what follows `initialize` waits for its session
            if isinstance(message, dict) and message.get("method") == "initialize":
                await self._open(message, deliver)
                return
            session = self._session
        try:
            await self._send(message, session, deliver)
        except _SessionGone:
            await asyncio.shield(self._renew(session))  # a cancel must not leave it half open
            await self._send(message, self._session, deliver)
        self._remember(message)

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        if MCP_SESSION_ID in self._session:
            with suppress(httpx2.HTTPError):  # the session then expires by itself
                await self._http.delete(self.url, headers=self._session, timeout=2)
        await self._http.aclose()

    async def _open(self, hello: Message, deliver: Deliver) -> None:
        replies: list[Any] = []
        session_id = await self._send(hello, {}, replies.append)
        for reply in replies:
            match reply:
                case {"result": {"protocolVersion": str(version), "capabilities": dict(offered)}}:
                    self._hello, self._capabilities = hello, offered
                    self._session = {inbound.MCP_PROTOCOL_VERSION_HEADER: version}
                    if session_id:
                        self._session[MCP_SESSION_ID] = session_id
            deliver(reply)
        if MCP_SESSION_ID in self._session and not self._listening:
            self._listening = asyncio.create_task(self._listen())

    async def _renew(self, lost: dict[str, str]) -> None:
        """Open a session like the one that has expired, unless another request just did."""
        async with self._opening:
            if self._session is lost:
                await self._open(self._hello, lambda _: None)
                for message in (_INITIALIZED, *self._settings.values()):
                    await self._send(message, self._session, lambda _: None)

    def _remember(self, message: Any) -> None:
        match message:
            case {"method": "logging/setLevel"}:
                self._settings["level", ""] = message
            case {"method": "resources/subscribe", "params": {"uri": str(uri)}}:
                self._settings["subscription", uri] = message
            case {"method": "resources/unsubscribe", "params": {"uri": str(uri)}}:
                self._settings.pop(("subscription", uri), None)

    def _announce_changes(self) -> None:
        """Have the host list again, since what changed while we were cut off is unknown."""
        for kind in ("tools", "resources", "prompts"):
            if self._capabilities.get(kind, {}).get("listChanged"):
                self._unasked({"jsonrpc": "2.0", "method": f"notifications/{kind}/list_changed"})

    async def _listen(self) -> None:
        pause, clock = 0.5, asyncio.get_running_loop().time
        while MCP_SESSION_ID in (session := self._session):
            began = clock()
            with suppress(UsageError):  # the host hears of an outage when it next asks something
                try:
                    await self._send(None, session, self._unasked)
                except _SessionGone:
                    await self._renew(session)
            pause = 0.5 if clock() - began > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            self._was_cut_off = True
            await asyncio.sleep(pause)

    def _routing_headers(self, request: Message, version: str) -> dict[str, str]:
        """What the 2026-07-28 era repeats from a request's body in its headers."""
        method, params = request["method"], request["params"]
        key = "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method)
        values = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: version,
            inbound.MCP_METHOD_HEADER: method,
            inbound.MCP_NAME_HEADER: params.get(key),
        }
        headers = {
            name: inbound.encode_header_value(value)
            for name, value in values.items()
            if isinstance(value, str)
        }
        match method, params:
            case "tools/call", {"name": str(tool), "arguments": dict(arguments)}:
                mirrored = inbound.x_mcp_header_map(self._schemas.get(tool))
                headers |= inbound.mcp_param_headers(mirrored, arguments)
        return headers

    def _noting_schemas(self, deliver: Deliver) -> Deliver:
        def note(reply: Any) -> None:
            match reply:
                case {"result": {"tools": list(tools)}}:
                    self._schemas |= {tool["name"]: tool.get("inputSchema") for tool in tools}
            deliver(reply)

        return note

    async def _send(self, message: Any, headers: dict[str, str], deliver: Deliver) -> str | None:
        """POST `message`, or with none GET the notifications. Gives the id of a new session."""
        verb, content = ("GET", None) if message is None else ("POST", encode(message))
        headers = headers | {"Content-Type": "application/json"}
        try:
            async with self._http.stream(verb, self.url, headers=headers, content=content) as reply:
                if reply.status_code == 404 and MCP_SESSION_ID in headers:
                    raise _SessionGone(f"{self.url} keeps losing our session.")
                if reply.is_success and "event-stream" in reply.headers.get("Content-Type", ""):
                    if verb == "GET" and self._was_cut_off:
                        self._announce_changes()
                    async for event in httpx2.EventSource(reply, max_event_size=None):
                        if event.data:
                            deliver(json.loads(event.data))
                elif verb == "POST" and reply.status_code != 202:
                    await reply.aread()
                    deliver(self._answer_in(reply))
                return reply.headers.get(MCP_SESSION_ID)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise UsageError(f"Cannot reach {self.url}: {error!r}. Is Jupyter running?") from None
        except (httpx2.HTTPError, ValueError) as error:
            raise UsageError(
                f"The answer from {self.url} broke off ({error!r}). A call may have run."
            ) from None

    def _answer_in(self, reply: httpx2.Response) -> Any:
        status = f"HTTP {reply.status_code} {reply.reason_phrase}"
        if reply.status_code == 401:
            raise UsageError(
                f"{self.url} refuses the token, which is missing, expired or revoked. "
                f"Get a new one, and run: {install_command(self.url)}"
            )
        with suppress(ValueError):
            match answer := reply.json():
                case {"jsonrpc": "2.0"} | [{"jsonrpc": "2.0"}, *_]:
                    return answer
        raise UsageError(
            f"{self.url} answers {status}, and no MCP. Check that Jupyter is running there with "
            "jupyter_mcp installed, that the token is for it, and that the URL ends in /mcp."
        )
