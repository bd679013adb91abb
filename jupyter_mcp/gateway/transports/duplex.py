"""Serve one host over a two-way stream of messages: stdio, or the in-memory transport."""

import asyncio
from collections.abc import Callable
from typing import Any

from jupyter_mcp.gateway.framing import Malformed, MessageReader, check, error_reply
from jupyter_mcp.gateway.methods import RequestHandler
from jupyter_mcp.gateway.request_meta import read_host_info
from jupyter_mcp.gateway.session import Identify, Request, Session
from jupyter_mcp.gateway.subscriptions import Subscription
from jupyter_mcp.gateway.versions import states_protocol_version
from jupyter_mcp.protocol.jsonrpc import INVALID_REQUEST, Message
from jupyter_mcp.protocol.link.peer import JsonRpcError
from jupyter_mcp.system.loops import BackgroundTasks

Answer = asyncio.Future[Message | None]


class Duplex:
    """Turns one host's messages into requests for the `RequestHandler`, and sends the responses.

    The protocol version is decided for each request, so a host may probe with `server/discover` and
    then fall back to `initialize`.

    Args:
        send: Sends a message or a batch to the host. It must not block.
        identify: Called for each request, so that revoking a token takes effect at once.
    """

    def __init__(
        self,
        handler: RequestHandler,
        send: Callable[[Any], None],
        identify: Identify,
        session: Session,
    ) -> None:
        self._handler = handler
        self._gateway = handler.gateway
        self._send = send
        self._identify = identify
        self._session = session
        self._reader = MessageReader(self._gateway.settings, self.receive, self._send_refusal)
        self._tasks = BackgroundTasks()
        self._subscription: Subscription | None = None

    def feed(self, data: bytes) -> None:
        """Handle the next bytes from the host."""
        self._reader.feed(data)

    def receive(self, parsed: Any) -> None:
        """Handle one parsed message or batch."""
        if type(parsed) is list:
            answers = [self._start(message, batched=True) for message in parsed]
            self._tasks.spawn(self._send_batch([answer for answer in answers if answer]))
        else:
            self._start(parsed, batched=False)

    async def finish(self) -> None:
        """Answer the requests in flight, after the host has closed its end of the stream."""
        self.feed(b"\n")
        session = self._session
        while self._tasks:
            await asyncio.wait(self._tasks, timeout=0.01)
            session.fail_input_requests()
            if not session.calls:
                self._gateway.closing.set()  # ends the subscriptions

    def abort(self) -> None:
        """Cancel the requests in flight."""
        self._tasks.cancel()

    def _start(self, message: Any, batched: bool) -> Answer | None:
        """Start handling one message. Return the future for its response, if it needs one."""
        session = self._session
        try:
            if not check(message):
                session.handle_message(message)
                return None
            request = self._make_request(message)
        except Malformed as malformed:
            return self._tasks.spawn(self._reply(self._refuse(malformed), batched))
        if not isinstance(request, Request):
            return self._tasks.spawn(self._reply(request, batched))
        # Register the task now: a cancellation may be in the same read, before the task starts.
        task = session.running[request.id] = self._tasks.spawn(self._reply(request, batched))

        def forget_if_cancelled(_: object) -> None:
            if task.cancelled():
                session.running.pop(request.id, None)

        task.add_done_callback(forget_if_cancelled)
        return task

    def _make_request(self, message: Message) -> Request | Message:
        """Return the `Request` to answer, or else the error response that refuses the message."""
        session = self._session
        if (caller := self._identify()) is None:
            self._gateway.audit.refusal("UNAUTHORIZED")
            return error_reply(
                message["id"], INVALID_REQUEST, "Your token has expired or been revoked."
            )
        method = message["method"]
        params = message.get("params") or {}
        request = Request(
            session, session.host, caller, method, params, message["id"], self._send, self._identify
        )
        if states_protocol_version(message) and method != "initialize":
            try:
                read_host_info(request)
            except JsonRpcError as refusal:
                return self._handler.refuse(request, refusal)
        return request

    async def _reply(self, subject: Request | Message, batched: bool) -> Message | None:
        """Produce the response to a request, or pass on a refusal, and send it unless `batched`.

        After the handshake has been answered, also subscribe the session to change notifications.
        """
        reply = await self._handler.answer(subject) if isinstance(subject, Request) else subject
        if reply and not batched:
            self._send(reply)
        if self._session.initialized and not self._subscription and isinstance(subject, Request):
            session = self._session
            self._subscription = Subscription(
                self._send, subject.caller, self._identify, session.notebook, session.uris
            )
            self._handler.subscriptions.add(self._subscription)
        return reply

    async def _send_batch(self, answers: list[Answer]) -> None:
        replies = await asyncio.gather(*answers, return_exceptions=True)
        if batch := [reply for reply in replies if isinstance(reply, dict)]:
            self._send(batch)

    def _refuse(self, malformed: Malformed) -> Message:
        caller = self._identify()
        self._gateway.audit.refusal("MALFORMED", caller.name if caller else None)
        return malformed.reply

    def _send_refusal(self, malformed: Malformed) -> None:
        self._send(self._refuse(malformed))
