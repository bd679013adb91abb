"""The connection to one server, and the SDK sessions that it opens. Runs on the background loop.

- A request that finds no open session opens one, so a lost server is reconnected on next use.
- A request that may have reached the server is never sent again.
- Every failure is raised as one of the exceptions in `errors.py`.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from typing import Any, Self, TypeVar

import anyio
import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.client import Transport
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCError, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from jupyter_mcp.client.callbacks import Callbacks
from jupyter_mcp.client.errors import CallFailed, ClientError, LoginRefused, TimedOut, Unreachable
from jupyter_mcp.client.person import in_kernel
from jupyter_mcp.client.repair import left_out, repair
from jupyter_mcp.client.tasks import TaskFollower
from jupyter_mcp.client.transports import ServerTransport
from jupyter_mcp.client.waiting import PendingRequests, WaitingCell
from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.own_hosts import NOTEBOOK_CLIENT, SCRIPT_CLIENT
from jupyter_mcp.system.wording import describe_validation_error
from jupyter_mcp.version import __version__

T = TypeVar("T")
Send = Callable[[Client, Any], Awaitable[T]]
"""Makes a request with the SDK's client and a progress callback."""

_FAILURES = (MCPError, OAuthError, httpx2.HTTPError, OSError, RuntimeError, ValidationError)
_MOST_PAGES = 10_000


class ServerConnection:
    """A server's name and settings, with the session that is open to it, if any.

    Attributes:
        pending: The requests in flight, and their timeout.
        closed: True once the user has disconnected. No session is opened after that.
        left_out: For each kind of list, the names and faults of its malformed entries.
    """

    def __init__(
        self, name: str, transport: ServerTransport, timeout: float, callbacks: Callbacks
    ) -> None:
        if not timeout > 0:
            raise UsageError("The time-out must be a number of seconds above 0.")
        self.name = name
        self.transport = transport
        self.pending = PendingRequests(timeout)
        self.tasks = TaskFollower(self.pending)
        self._callbacks = callbacks
        self._session: SdkSession | None = None
        self._subscription: asyncio.Task[None] | None = None
        self._tool_changes = 0
        self.closed = False
        self.left_out: dict[str, dict[str, str]] = defaultdict(dict)

    def copy_settings(self) -> "ServerConnection":
        """Return a new connection with the same settings and no session, for a forked process."""
        return ServerConnection(self.name, self.transport, self.pending.timeout, self._callbacks)

    @property
    def client(self) -> Client | None:
        """The SDK's client, while a session is open."""
        session = self._session
        return session.client if session and not session.ended else None

    @property
    def tools_version(self) -> object:
        """A value that differs after a new session or an announced change to the server's tools."""
        return (self._session if self.client else None, self._tool_changes)

    @property
    def is_subscribed(self) -> bool:
        """Whether a subscription is open on which the server announces changes to its tools."""
        return self._subscription is not None and not self._subscription.done()

    async def request(self, cell: WaitingCell, send: Send[T]) -> T:
        """Run `send` in an open session, under the timeout, and show its progress in `cell`."""
        sent = False
        try:
            async with self.pending.request(cell) as timeout_scope:

                async def report(done: float, total: float | None, message: str | None) -> None:
                    self.pending.restart_timeout(timeout_scope)
                    cell.progress.report(done, total, message)

                client = self.client or await self._ensure_session()
                sent = True
                try:
                    return await send(client, report)
                except SessionNotFoundError:
                    # The server refused the request without running it, so a retry is safe.
                    if self._session and client is self._session.client:
                        self._session.end()
                    return await send(await self._ensure_session(), report)
        except _FAILURES as error:
            if isinstance(error, ConnectionClosedError) and not error.__cause__:
                await self.renew()  # after one failure, HTTP+SSE still reads but never writes
            raise await self._explain(error, sent) from None
        finally:
            if self._session and not self._session.client and not self.pending:
                self._session.end()  # no request waits for this half-open session any more

    async def open(self, cell: WaitingCell) -> None:
        """Open a session if there is none, with the timeout and errors of a request."""
        await self.request(cell, lambda *_: asyncio.sleep(0))

    async def list_all(self, cell: WaitingCell, kind: str) -> list[Any]:
        """Return every page of "tools", "resources", "resource_templates" or "prompts".

        The list is empty if the server does not support that kind.
        """

        async def send(client: Client, _: Any) -> list[Any]:
            items: list[Any] = []
            faults: dict[str, str] = {}
            cursor: str | None = None
            cursors = {cursor}
            for _ in range(_MOST_PAGES):
                entries, page = await _list_page(client, kind, cursor)
                # An empty cursor is valid, but a server that meant "the end" by it starts again.
                if page and not (cursor == "" and entries and entries == items[: len(entries)]):
                    items += entries
                    faults |= left_out(page)
                    cursor = page.next_cursor
                if cursor in cursors:
                    self.left_out[kind] = faults
                    return items
                cursors.add(cursor)
            raise RuntimeError(f"its list of {kind} does not end")

        return await self.request(cell, send)

    def subscribe_to_tool_changes(self) -> None:
        """Open a subscription to changes of the tool list, if the server offers one.

        From protocol version 2026-07-28, a server sends such notifications only to subscribers.
        """
        client = self.client
        if not client or client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return
        tools = client.server_capabilities.tools
        if tools and tools.list_changed and not self.is_subscribed:
            self._subscription = asyncio.create_task(self._follow_subscription(client))

    async def renew(self) -> None:
        """End the session if no request is in flight, so that the next request opens a new one."""
        if self._session and not self.pending:
            self._session.end()

    async def close(self) -> None:
        self.closed = True
        await self.end_session()

    async def end_session(self) -> None:
        """End the session, and wait until its transport has shut down."""
        if self._session:
            await self._session.close()

    async def _ensure_session(self) -> Client:
        if self._session and self._session.ended:
            await self._session.close()  # the old process may hold a lock that the new one needs
        if self.closed:
            raise ConnectionAbortedError("it was disconnected. Connect it again")
        if not self._session or self._session.ended:
            self._session = SdkSession(self.transport, self.pending, self._options())
        return await self._session.opened()

    def _options(self) -> dict[str, Any]:
        name = NOTEBOOK_CLIENT if in_kernel() else SCRIPT_CLIENT
        return self._callbacks.callbacks(self.name, self.pending) | {
            "client_info": types.Implementation(name=name, version=__version__),
            "message_handler": self._on_notification,
            "log_level": "info",
            "validate_tool_results": False,  # `Result` reports a mismatch, and stays readable
            "extensions": [self.tasks],
            "input_required_max_rounds": 1000,  # each round may be one elicitation
        }

    async def _follow_subscription(self, client: Client) -> None:
        """Keep the subscription open.

        Its end counts as a change to the tools, since later changes would be missed.
        """
        with suppress(*_FAILURES):
            async with client.listen(tools_list_changed=True) as events:
                try:
                    async for _ in events:
                        pass  # `_on_notification` receives the same events
                finally:
                    self._tool_changes += 1

    async def _on_notification(self, message: object) -> None:
        """Record a change to the tool list, or show a log message in the waiting cell."""
        if isinstance(message, types.ToolListChangedNotification):
            self._tool_changes += 1
        elif isinstance(message, types.LoggingMessageNotification):
            level, data = message.params.level, message.params.data
            if level != "debug" and (cell := self.pending.cell()):
                text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
                cell.progress.log(f"{self.name} [{level}] {text}")

    async def _explain(self, error: Exception, sent: bool) -> ClientError:
        """Return the exception that the user should see for a failure of the SDK or the network.

        `sent` is False if the failure came while connecting, before the request could have run.
        """
        server = f"{self.name} ({self.transport})"
        if isinstance(error, OAuthError) and not isinstance(error, OAuthUnavailableError):
            return LoginRefused(f"{server} refused the login: {error}.")
        if isinstance(error, TimeoutError):
            stderr_note = "" if sent else await self._stderr_note()
            silence = f"{server} gave no answer for {self.pending.timeout:g} s"
            return TimedOut(
                f"{silence}. Connect with a longer --timeout to wait for it.{stderr_note}"
            )
        if sent and not isinstance(error, ConnectionClosedError | OSError | OAuthError):
            return _call_failed(self.name, error)
        cause = error.__cause__ if isinstance(error, ConnectionClosedError) else error
        reason = ""
        if cause:
            reason = f": {str(cause) or type(cause).__name__}"
        if sent and not isinstance(cause, httpx2.ConnectError):
            reason += ". The request may have run, and was not sent again; the next one reconnects"
            return Unreachable(f"{server} was lost{reason}.{await self._stderr_note()}")
        reason = reason or ": it closed the connection"
        return Unreachable(f"Could not connect to {server}{reason}.{await self._stderr_note()}")

    async def _stderr_note(self) -> str:
        tail = await self.transport.stderr_tail()
        return f" Its stderr ended with: {tail}" if tail else ""


async def _list_page(client: Client, kind: str, cursor: str | None) -> tuple[list[Any], Any]:
    """Return a page's entries and the page, or no page if the server has none to give."""
    try:
        page = await getattr(client, f"list_{kind}")(cursor=cursor)
    except MCPError as error:
        offered = getattr(client.server_capabilities, kind, False)
        is_unsupported = cursor is None and (not offered or error.code == types.METHOD_NOT_FOUND)
        if (is_unsupported or cursor == "") and type(error) is MCPError:
            return [], None
        raise
    return getattr(page, kind), page


def _call_failed(server: str, error: Exception) -> CallFailed:
    if isinstance(error, ValidationError):
        return CallFailed(
            f"{server} gave an answer that is not valid MCP: {describe_validation_error(error)}"
        )
    if not isinstance(error, MCPError):
        first_line = str(error).partition("\n")[0]
        return CallFailed(f"{server}: {first_line}")
    message = f"{server}: {error.message}"
    if error.code == types.URL_ELICITATION_REQUIRED:
        match error.data:
            case {"elicitations": [{"url": str(url)}, *_]}:
                message += f" Open {url} (whole in this error's .details), then call again."
    return CallFailed(message, error.code, error.data)


class SdkSession:
    """One SDK client, from the start of its transport to its end.

    The SDK's client must be entered and exited in the same asyncio task, so each session runs a
    task of its own.
    """

    def __init__(
        self, transport: ServerTransport, pending: PendingRequests, options: dict[str, Any]
    ) -> None:
        self.client: Client | None = None
        self._options = options
        self._methods: dict[str, str] = {}  # of the requests in flight, by id
        self._failure: BaseException | None = None
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._stack = AsyncExitStack()
        self._task = asyncio.create_task(self._run(transport, pending), context=Context())

    @property
    def ended(self) -> bool:
        return self._scope.cancel_called

    async def opened(self) -> Client:
        """Wait for the handshake and return the SDK's client, or raise the reason why it failed."""
        await self._settled.wait()
        if self.client is None:
            raise self._failure or ConnectionAbortedError("it was disconnected")
        return self.client

    def end(self) -> None:
        """Start shutting the session down, without waiting."""
        self._scope.cancel()

    async def close(self) -> None:
        """End the session, and wait until its transport has shut down."""
        self.end()
        await asyncio.shield(self._task)

    async def _run(self, transport: ServerTransport, pending: PendingRequests) -> None:
        try:
            with self._scope:
                async with self._stack:
                    self.client = await transport.connect(self._handshake, pending)
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:  # noqa: BLE001 - `opened` raises it again
            self._failure = _first_exception(error)
        finally:
            self.end()
            self._settled.set()

    async def _handshake(self, transport: Transport, mode: str) -> Client:
        client = Client(self._watch(transport), mode=mode, cache=None, **self._options)
        try:
            return await self._stack.enter_async_context(client)
        except ExceptionGroup as group:
            failure = _first_exception(group)
        raise failure

    @asynccontextmanager
    async def _watch(self, transport: Transport) -> AsyncIterator[Any]:
        async with transport as (incoming, outgoing):
            yield (
                _WatchedStream(incoming, self._on_received, self._on_stream_end),
                _WatchedStream(outgoing, self._on_sent, lambda: None),
            )

    def _on_sent(self, message: object) -> None:
        if isinstance(message, JSONRPCRequest):
            self._methods[str(message.id)] = message.method
        elif isinstance(message, JSONRPCNotification) and message.method.endswith("/cancelled"):
            self._methods.pop(str((message.params or {}).get("requestId")), None)

    def _on_received(self, message: object) -> None:
        if isinstance(message, JSONRPCResponse | JSONRPCError):
            method = self._methods.pop(str(message.id), None)
            if self.client and isinstance(message, JSONRPCResponse):
                repair(method, self.client.protocol_version, message.result)

    def _on_stream_end(self) -> None:
        if self.client:  # during the handshake, the transport may still try an older protocol
            self.end()


def _first_exception(error: BaseException) -> BaseException:
    """Return the first plain exception inside any nested exception groups."""
    return _first_exception(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class _WatchedStream:
    """Wraps a transport's stream to report its messages and its end, which the SDK does not."""

    def __init__(
        self, stream: Any, on_message: Callable[[object], None], on_end: Callable[[], object]
    ) -> None:
        self._on_message = on_message
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await anext(self._stream)
        if isinstance(item, SessionMessage):
            self._on_message(item.message)
        return item

    async def send(self, item: SessionMessage) -> None:
        self._on_message(item.message)
        await self._stream.send(item)
