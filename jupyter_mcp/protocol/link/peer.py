"""One end of a link: matches requests to responses, independently of how messages travel.

A peer belongs to one event loop. `send`, `notify`, `reply` and `refuse` may be called from any
thread, and never block or raise; everything else is for the loop's own thread.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Protocol

from jupyter_mcp.protocol.jsonrpc import INTERNAL_ERROR, Message


class LinkClosed(ConnectionError):
    """The other end is gone."""


class JsonRpcError(Exception):
    """A JSON-RPC error response. Its attributes are the keys of the error object."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


class Receiver(Protocol):
    """Handles a peer's incoming requests and notifications, in order, on the peer's event loop."""

    def received(self, message: Message) -> None: ...

    def closed(self) -> None: ...


Attach = Callable[["Peer"], Receiver]
"""Makes the receiver for a link that has just opened."""

_PendingRequest = tuple[asyncio.Future[Any], Callable[[], None] | None]  # see `Peer.request`


class Peer(ABC):
    """One end of a link.

    A subclass implements `send` and `close`. It calls `_deliver` for each incoming message, and
    `_lose` when the connection ends.

    Attributes:
        is_local: Whether the other end is in the same process.
    """

    receiver: Receiver
    is_local = False

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.is_open = True
        self._ids = count(1)
        self._pending: dict[int, _PendingRequest] = {}

    @abstractmethod
    def send(self, message: Message) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def request(
        self, method: str, params: Message, on_answer: Callable[[], None] | None = None
    ) -> tuple[int, asyncio.Future[Any]]:
        """Send a request, and return its id and a future for its result.

        The future raises `JsonRpcError` for an error response, and `LinkClosed` if the link closes.

        Args:
            on_answer: Called as soon as the future has its result or error, but never before this
                method returns. The future's own callbacks wait for the event loop's next turn.
        """
        request_id = next(self._ids)
        answer = self.loop.create_future()
        self._pending[request_id] = answer, on_answer
        if self.is_open:
            self.send({"id": request_id, "method": method, "params": params})
        else:
            self.loop.call_soon(self._settle, request_id, None, LinkClosed())
        return request_id, answer

    async def ask(self, method: str, params: Message) -> Any:
        """Send a request and await its result. If cancelled, notify the other end."""
        request_id, answer = self.request(method, params)
        try:
            return await answer
        except asyncio.CancelledError:
            self.forget(request_id)
            self.notify("notifications/cancelled", {"requestId": request_id})
            raise

    def forget(self, request_id: int) -> None:
        """Stop waiting for an answer that may never come."""
        answer, _ = self._pending.pop(request_id, (None, None))
        if answer:
            answer.cancel()

    def notify(self, method: str, params: Message) -> None:
        self.send({"method": method, "params": params})

    def reply(self, request_id: int, result: Any) -> None:
        self.send({"id": request_id, "result": result})

    def refuse(self, request_id: int, refusal: JsonRpcError) -> None:
        self.send({"id": request_id, "error": vars(refusal)})

    async def reply_later(self, request_id: int | None, pending: Awaitable[Any]) -> None:
        """Await `pending`, and reply with its result or its `JsonRpcError`.

        Any other exception is answered as an internal error, so the other end never waits for ever.
        A notification, whose `request_id` is None, gets no reply.
        """
        answer: Any = JsonRpcError(INTERNAL_ERROR, "The other end of the link failed to answer.")
        try:
            answer = await pending
        except JsonRpcError as refusal:
            answer = refusal
        finally:
            if request_id is not None and isinstance(answer, JsonRpcError):
                self.refuse(request_id, answer)
            elif request_id is not None:
                self.reply(request_id, answer)

    def _deliver(self, message: Message) -> None:
        """Pass a request or notification to the receiver, or a response to its pending future."""
        if "method" in message:
            self.receiver.received(message)
        elif "error" in message:
            self._settle(message["id"], error=JsonRpcError(**message["error"]))
        else:
            self._settle(message["id"], message["result"])

    def _settle(self, request_id: int, result: Any = None, error: Exception | None = None) -> None:
        """Give a request its result or its error, unless nobody waits for it any more."""
        answer, on_answer = self._pending.pop(request_id, (None, None))
        if answer is None or answer.done():
            return
        if error:
            answer.set_exception(error)
        else:
            answer.set_result(result)
        if on_answer:
            on_answer()

    def _lose(self) -> None:
        """Mark the link as closed, fail the pending requests and tell the receiver, once only."""
        if not self.is_open:
            return
        self.is_open = False
        for request_id in list(self._pending):
            self._settle(request_id, error=LinkClosed())
        self.receiver.closed()


class _LocalPeer(Peer):
    """One end of a link whose two ends share a process and an event loop."""

    other: "_LocalPeer"
    is_local = True

    def send(self, message: Message) -> None:
        if not self.is_open:
            return
        # Waking the loop costs a system call, which its own thread can do without.
        if asyncio._get_running_loop() is self.loop:
            self.loop.call_soon(self.other._deliver, message)
        else:
            self.loop.call_soon_threadsafe(self.other._deliver, message)

    def close(self) -> None:
        self._lose()
        self.other._lose()


def link_locally(kernel: Attach, gateway: Attach) -> Peer:
    """Link a gateway to the kernel whose I/O loop it runs on, and return the gateway's end.

    Messages are passed by reference, so neither side may change one.
    """
    gateway_end, kernel_end = _LocalPeer(), _LocalPeer()
    gateway_end.other, kernel_end.other = kernel_end, gateway_end
    gateway_end.receiver, kernel_end.receiver = gateway(gateway_end), kernel(kernel_end)
    return gateway_end
