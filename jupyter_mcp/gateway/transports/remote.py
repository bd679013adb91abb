"""The Streamable HTTP client through which the relay reaches a remote MCP endpoint.

A host on stdio knows nothing of HTTP headers or sessions, so this module keeps both. A message is
sent a second time only when the server says that its session is gone, which means that the message
did not run. A response that ends early is resumed with `Last-Event-ID`.

The HTTP library parses server-sent events, and the SDK supplies the names and encoding of MCP's
headers. The rest is written here because the SDK's own client transport cannot serve a relay: it
carries no batches, and it gives up resuming a response after two attempts, which would lose the
result of a call that has already run.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2
from mcp.client.streamable_http import LAST_EVENT_ID, MCP_SESSION_ID
from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.remotes import OTHER_HOSTS, install_command
from jupyter_mcp.protocol.jsonrpc import Message, encode
from jupyter_mcp.protocol.uri_templates import normalize_uri
from jupyter_mcp.system.http_client import http_client

Deliver = Callable[[Any], None]

_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
_LONGEST_PAUSE = 30  # seconds between attempts to reopen the notification stream
_SILENCE_SECONDS = 45  # a gateway pings every 15 s, so a connection this silent is dead
_RESUME_SECONDS = 15  # how long to keep trying to resume a broken response


class _SessionGone(UsageError):
    """The server no longer knows the session, and so did not run the message."""


class _Stream:
    """The server-sent events of one response, which may arrive over several connections."""

    def __init__(self, deliver: Deliver) -> None:
        self.last_event = ""
        self.retry_seconds = 0.5
        self.answered = False
        self._deliver = deliver

    async def read(self, reply: httpx2.Response) -> None:
        """Deliver events until the connection ends. A break raises only if it cannot be resumed."""
        try:
            async for event in httpx2.EventSource(reply, max_event_size=None):
                self.last_event = event.id or self.last_event
                if event.retry is not None:
                    self.retry_seconds = min(event.retry / 1000, _RESUME_SECONDS / 2)
                if event.data:
                    message = json.loads(event.data)
                    if not (isinstance(message, dict) and "method" in message):
                        self.answered = True
                    self._deliver(message)
        except httpx2.TransportError:
            if not self.last_event:
                raise


def _is_stream(reply: httpx2.Response) -> bool:
    return reply.is_success and "event-stream" in reply.headers.get("Content-Type", "")


def stated_version(message: Any) -> str | None:
    """Return the protocol version in a request's `_meta` (from 2026-07-28), or None."""
    match message:
        case {"method": method, "params": {"_meta": dict(meta)}} if method != "initialize":
            version = meta.get(PROTOCOL_VERSION_META_KEY)
            return version if isinstance(version, str) else None
    return None


class Remote:
    """A connection to a remote MCP endpoint, including its session if it has one.

    Args:
        on_notification: Called with each message that the server sends outside any request.
    """

    def __init__(self, url: str, token: str | None, on_notification: Deliver) -> None:
        self.url = url
        self._on_notification = on_notification
        headers = {"Accept": "application/json, text/event-stream"}
        self._http = http_client(
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=httpx2.Timeout(30, read=_SILENCE_SECONDS),
        )
        self._opening = asyncio.Lock()
        self._session_headers: dict[str, str] = {}  # a new dict for each session
        self._initialize_request: Message = {}
        self._capabilities: Message = {}
        self._session_requests: dict[tuple[str, str], Message] = {}  # to replay after expiry
        self._schemas: dict[str, Any] = {}
        self._listening: asyncio.Task[None] | None = None
        self._was_disconnected = False

    async def exchange(self, message: Any, deliver: Deliver) -> None:
        """Send one message or batch, and call `deliver` with each message that comes back for it.

        Raises:
            UsageError: The server cannot be reached, refuses the token, or does not speak MCP.
        """
        if version := stated_version(message):
            headers = self._routing_headers(message, version)
            await self._send(message, headers, self._recording_schemas(deliver))
            return
        async with self._opening:  # messages that follow `initialize` wait for its session
            if isinstance(message, dict) and message.get("method") == "initialize":
                await self._open_session(message, deliver)
                return
            session = self._session_headers
        try:
            await self._send(message, session, deliver)
        except _SessionGone:
            # A cancellation must not leave the new session half open.
            await asyncio.shield(self._renew_session(session))
            await self._send(message, self._session_headers, deliver)
        self._remember(message)

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        if MCP_SESSION_ID in self._session_headers:
            with suppress(httpx2.HTTPError):  # the session then expires by itself
                await self._http.delete(self.url, headers=self._session_headers, timeout=2)
        await self._http.aclose()

    async def _open_session(self, initialize_request: Message, deliver: Deliver) -> None:
        replies: list[Any] = []
        session_id = await self._send(initialize_request, {}, replies.append)
        for reply in replies:
            match reply:
                case {"result": {"protocolVersion": str(version), "capabilities": dict(offered)}}:
                    self._initialize_request = initialize_request
                    self._capabilities = offered
                    self._session_headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version}
                    if session_id:
                        self._session_headers[MCP_SESSION_ID] = session_id
            deliver(reply)
        if MCP_SESSION_ID in self._session_headers and not self._listening:
            self._listening = asyncio.create_task(self._listen())

    async def _renew_session(self, lost: dict[str, str]) -> None:
        """Replace the expired session with an equivalent one, unless another request just did."""
        async with self._opening:
            if self._session_headers is lost:
                await self._open_session(self._initialize_request, lambda _: None)
                for message in (_INITIALIZED, *self._session_requests.values()):
                    await self._send(message, self._session_headers, lambda _: None)

    def _remember(self, message: Any) -> None:
        """Keep a request that configures the session, to replay it in a renewed session."""
        match message:
            case {"method": "logging/setLevel"}:
                self._session_requests["level", ""] = message
            case {"method": "resources/subscribe", "params": {"uri": str(uri)}}:
                self._session_requests["subscription", normalize_uri(uri)] = message
            case {"method": "resources/unsubscribe", "params": {"uri": str(uri)}}:
                self._session_requests.pop(("subscription", normalize_uri(uri)), None)

    def _announce_changes(self) -> None:
        """Tell the host that every list has changed, since notifications may have been missed."""
        for kind in ("tools", "resources", "prompts"):
            if self._capabilities.get(kind, {}).get("listChanged"):
                self._on_notification(
                    {"jsonrpc": "2.0", "method": f"notifications/{kind}/list_changed"}
                )

    async def _listen(self) -> None:
        """Keep the session's notification stream open, with growing pauses between attempts."""
        pause = 0.5
        clock = asyncio.get_running_loop().time
        while MCP_SESSION_ID in (session := self._session_headers):
            began = clock()
            # The host learns of an outage from the error response to its next request.
            with suppress(UsageError, httpx2.HTTPError, ValueError):
                try:
                    await self._read_notifications(session)
                except _SessionGone:
                    await self._renew_session(session)
            pause = 0.5 if clock() - began > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            self._was_disconnected = True
            await asyncio.sleep(pause)

    def _routing_headers(self, request: Message, version: str) -> dict[str, str]:
        """Return the headers that mirror a request's body, as required from 2026-07-28."""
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

    def _recording_schemas(self, deliver: Deliver) -> Deliver:
        """Wrap `deliver` to record tools' schemas, which say which arguments go in headers."""

        def record(reply: Any) -> None:
            match reply:
                case {"result": {"tools": list(tools)}}:
                    self._schemas |= {tool["name"]: tool.get("inputSchema") for tool in tools}
            deliver(reply)

        return record

    async def _send(self, message: Any, headers: dict[str, str], deliver: Deliver) -> str | None:
        """POST `message`, and read the reply to its end. Return the id of a new session, if any."""
        stream = _Stream(deliver)
        sent = headers | {"Content-Type": "application/json"}
        try:
            async with self._http.stream(
                "POST", self.url, headers=sent, content=encode(message)
            ) as reply:
                self._check_session(reply)
                if _is_stream(reply):
                    await stream.read(reply)
                elif reply.status_code != 202:
                    await reply.aread()
                    deliver(self._answer_in(reply))
            if stream.last_event and not stream.answered:
                await self._resume(stream, headers)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise UsageError(f"Cannot reach {self.url}: {error!r}. Is Jupyter running?") from None
        except (httpx2.HTTPError, ValueError) as error:
            raise self._interrupted_error(repr(error)) from None
        return reply.headers.get(MCP_SESSION_ID)

    async def _resume(self, stream: _Stream, session: dict[str, str]) -> None:
        """Fetch the rest of a response that the server closed, or that the network interrupted."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + _RESUME_SECONDS
        while not stream.answered:
            await asyncio.sleep(stream.retry_seconds)
            if clock() > deadline:
                raise self._interrupted_error("it cannot be reached again")
            headers = session | {LAST_EVENT_ID: stream.last_event}
            with suppress(httpx2.HTTPError, TimeoutError):
                async with (
                    asyncio.timeout_at(deadline) as timeout,
                    self._http.stream("GET", self.url, headers=headers) as reply,
                ):
                    timeout.reschedule(None)
                    if reply.is_client_error:  # not `_SessionGone`, which would resend the call
                        raise self._interrupted_error(f"HTTP {reply.status_code} on resuming")
                    if _is_stream(reply):
                        await stream.read(reply)
                        deadline = clock() + stream.retry_seconds + _RESUME_SECONDS

    async def _read_notifications(self, session: dict[str, str]) -> None:
        async with self._http.stream("GET", self.url, headers=session) as reply:
            self._check_session(reply)
            if _is_stream(reply):
                if self._was_disconnected:
                    self._announce_changes()
                await _Stream(self._on_notification).read(reply)

    def _check_session(self, reply: httpx2.Response) -> None:
        if reply.status_code == 404 and MCP_SESSION_ID in reply.request.headers:
            raise _SessionGone(f"{self.url} keeps losing our session.")

    def _interrupted_error(self, cause: str) -> UsageError:
        return UsageError(f"The answer from {self.url} broke off ({cause}). A call may have run.")

    def _answer_in(self, reply: httpx2.Response) -> Any:
        """Return the JSON-RPC body of a response, or raise `UsageError` if it has none."""
        status = f"HTTP {reply.status_code} {reply.reason_phrase}"
        if reply.status_code == 401:
            raise UsageError(
                f"{self.url} refuses the token, which is missing, expired or revoked. "
                "Get a new one, and set JUPYTER_MCP_TOKEN to it, or store it by running "
                f"({OTHER_HOSTS}): {install_command(self.url)}"
            )
        with suppress(ValueError):
            match answer := reply.json():
                case {"jsonrpc": "2.0"} | [{"jsonrpc": "2.0"}, *_]:
                    return answer
        raise UsageError(
            f"{self.url} answers {status}, and no MCP. Check that Jupyter is running there with "
            "jupyter_mcp installed, that the token is for it, and that the URL ends in /mcp."
        )
