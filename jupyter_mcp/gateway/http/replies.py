"""The response to one HTTP request: plain JSON, or server-sent events when more has to be sent.

A response becomes a stream only if a notification, an input request or a keep-alive ping has to go
ahead of the answer, or if the client prefers a stream.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from jupyter_mcp.protocol.jsonrpc import encode

Headers = list[tuple[str, str]]

_WATCH_AFTER = 0.02  # seconds; most calls end sooner, and need no task to notice a disconnect
_PING_SECONDS = 15  # proxies close a connection that stays silent
_MAX_BACKLOG = 8 << 20  # bytes that a client may leave unread
_MAX_REPLAY = 64  # events of one stream that are kept for resuming
_MAX_UNCLAIMED = 16  # finished streams of one session that wait to be resumed
_RETRY_MS = 500
_stream_ids = itertools.count()
_JSON = [("content-type", "application/json")]
_EVENTS = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache, no-transform"),
    ("x-accel-buffering", "no"),
]


class ResponseWriter(Protocol):
    """The interface through which a web server writes a response.

    Writing to a client that has disconnected must do nothing, rather than raise.
    """

    async def respond(self, status: int, headers: Headers, body: bytes) -> None: ...

    async def begin(self, headers: Headers) -> None:
        """Start a response with status 200, whose body follows."""

    async def write(self, data: bytes, last: bool) -> None: ...

    async def disconnected(self) -> None:
        """Wait until the client has disconnected."""


class Reply:
    """One HTTP response. Call `send` any number of times, and then `finish` once.

    Attributes:
        headers: The response headers. More may be added until something has been sent.
        may_stream: Whether the client accepts server-sent events.
        may_be_json: Whether the client accepts plain JSON.
        preamble: The bytes to send first, if the response becomes a stream.
    """

    def __init__(self, writer: ResponseWriter, accept: str) -> None:
        self.headers: Headers = []
        self.may_stream = "text/event-stream" in accept or "text/*" in accept
        self.may_be_json = not accept or any(
            kind in accept for kind in ("application/json", "*/*", "application/*")
        )
        # Most clients name both, and JSON first.
        self.prefers_json = self.may_be_json and not accept.startswith("text/event-stream")
        self.is_streaming = False
        self.preamble = b""
        self._writer = writer
        self._backlog = bytearray()
        self._closed = False
        self._writing: asyncio.Task[None] | None = None
        self._watching: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def send(self, message: Any) -> None:
        """Send a notification or a request ahead of the answer. This needs `may_stream`."""
        self.queue(_event(message))

    def ping(self) -> None:
        self.queue(b": ping\n\n")

    def watch(self, on_disconnect: Callable[[], object] | None) -> None:
        """Ping the client during a long wait, and call `on_disconnect` if it disconnects."""

        def start() -> None:
            self._watching = asyncio.create_task(self._ping_until_disconnect(on_disconnect))

        self._watching = asyncio.get_running_loop().call_later(_WATCH_AFTER, start)

    async def finish(self, status: int, message: Any = None) -> None:
        """Send the answer, if there is one. A stream that has begun keeps its status of 200."""
        if self.is_streaming or (status == 200 and not self.prefers_json):
            if message is not None:
                self.queue(_event(message))
            self.end_stream()
            assert self._writing
            await self._writing
            return
        self._close()
        if message is None:
            await self._writer.respond(status, self.headers, b"")
        else:
            await self._writer.respond(status, self.headers + _JSON, encode(message))

    def end_stream(self) -> None:
        """End the stream after what has been queued."""
        self.queue(b"")
        self._close()

    def queue(self, data: bytes) -> None:
        """Add bytes to the stream, and start the stream if it has not started."""
        if self._closed:
            return
        if len(self._backlog) > _MAX_BACKLOG:  # treat a client that does not read as gone
            self._closed = True
            return
        self._backlog += data if self.is_streaming else self.preamble + data
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write_backlog(begin=not self.is_streaming))
        self.is_streaming = True

    def _close(self) -> None:
        self._closed = True
        if self._watching:
            self._watching.cancel()
            self._watching = None  # a cancelled task's traceback refers back to this reply

    async def _write_backlog(self, begin: bool) -> None:
        if begin:
            await self._writer.begin(self.headers + _EVENTS)
        while self._backlog:
            data = bytes(self._backlog)
            self._backlog.clear()
            await self._writer.write(data, last=False)
        if self._closed:
            await self._writer.write(b"", last=True)

    async def _ping_until_disconnect(self, on_disconnect: Callable[[], object] | None) -> None:
        while True:
            try:
                async with asyncio.timeout(_PING_SECONDS if self.may_stream else None):
                    await self._writer.disconnected()
            except TimeoutError:
                self.ping()
            else:
                if on_disconnect:
                    on_disconnect()
                return


def _event(message: Any) -> bytes:
    return b"event: message\ndata: " + encode(message) + b"\n\n"


class EventHistory:
    """The recent events of one response stream, so that a client can resume with `Last-Event-ID`.

    The history stays in its session's `histories` until a live connection has carried the stream's
    end.
    """

    def __init__(self, reply: Reply, histories: dict[str, "EventHistory"]) -> None:
        self._id = str(next(_stream_ids))
        self._first_reply = reply
        self._reply: Reply | None = reply
        self._histories = histories
        self._events: deque[tuple[int, bytes]] = deque(maxlen=_MAX_REPLAY)
        self._ended = False
        self._close_connection: Callable[[], object] = reply.end_stream
        histories[self._id] = self
        reply.preamble = f"id: {self._id}-0\nretry: {_RETRY_MS}\ndata: \n\n".encode()

    def send(self, message: Any) -> None:
        number = self._events[-1][0] + 1 if self._events else 1
        self._events.append((number, f"id: {self._id}-{number}\n".encode() + _event(message)))
        if self._reply:
            self._reply.queue(self._events[-1][1])

    def release(self) -> None:
        """Close the current connection. The client reconnects to get the rest of the stream."""
        self._reply = None
        self._close_connection()

    def end(self, answer: Any) -> Any:
        """End the stream with `answer`. If no stream has begun, return `answer` instead."""
        self._ended = True
        if self._first_reply.is_streaming and answer is not None:
            self.send(answer)
            answer = None
        if self._reply or not self._first_reply.is_streaming:
            del self._histories[self._id]
            if self._reply is not self._first_reply:
                self.release()
        else:
            ended = [key for key, history in self._histories.items() if history._ended]
            for unclaimed in ended[:-_MAX_UNCLAIMED]:
                del self._histories[unclaimed]
        return answer

    async def resume(self, reply: Reply, seen: int) -> None:
        """Continue the stream in `reply`, starting after the event numbered `seen`."""
        self.release()
        reply.ping()  # so that the headers go out even if nothing has happened
        reply.queue(b"".join(event for number, event in self._events if number > seen))
        if self._ended:
            del self._histories[self._id]
            return
        released = asyncio.Event()
        self._reply = reply
        self._close_connection = released.set

        def on_disconnect() -> None:
            if self._reply is reply:  # a newer connection may have taken over
                self.release()

        reply.watch(on_disconnect)
        await released.wait()
