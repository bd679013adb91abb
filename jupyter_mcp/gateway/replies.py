"""The answer to one HTTP request: JSON, which turns into a stream of events only when it must."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from jupyter_mcp.link.wire import encode

Headers = list[tuple[str, str]]

_WATCH_AFTER = 0.02  # seconds; most calls end sooner, and need no task to watch the client
_PING_SECONDS = 15  # proxies close a connection that stays silent
_MAX_BACKLOG = 8 << 20  # bytes of notifications for a client that does not read them
_JSON = [("content-type", "application/json")]
_EVENTS = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache, no-transform"),
    ("x-accel-buffering", "no"),
]


class Wire(Protocol):
    """What a web server does for us. Writing to a client that has gone does nothing."""

    async def respond(self, status: int, headers: Headers, body: bytes) -> None: ...

    async def begin(self, headers: Headers) -> None:
        """Start a response with status 200, whose body follows."""

    async def write(self, data: bytes, last: bool) -> None: ...

    async def disconnected(self) -> None:
        """Wait until the client has gone."""


class Reply:
    """Call `finish` once, after any number of `send`.

    Attributes:
        headers: Those of the response; they may be added to until something has been sent.
    """

    def __init__(self, wire: Wire, accept: str) -> None:
        self.headers: Headers = []
        self.may_stream = "text/event-stream" in accept or "text/*" in accept
        self.may_be_json = not accept or any(
            kind in accept for kind in ("application/json", "*/*", "application/*")
        )
        self._wire = wire
        self._backlog = bytearray()
        self._streaming = self._finished = False
        self._pumping: asyncio.Task[None] | None = None
        self._watching: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def send(self, message: Any) -> None:
        """Send a notification or a request ahead of the answer. This needs `may_stream`."""
        if not self._finished and (len(self._backlog) < _MAX_BACKLOG or "id" in message):
            self._queue(_event(message))

    def ping(self) -> None:
        self._queue(b": ping\n\n")

    def watch(self, on_disconnect: Callable[[], object] | None) -> None:
        """Keep the connection alive during a long wait, and notice if the client goes."""

        def start() -> None:
            self._watching = asyncio.create_task(self._keep_watch(on_disconnect))

        self._watching = asyncio.get_running_loop().call_later(_WATCH_AFTER, start)

    async def finish(self, status: int, message: Any = None) -> None:
        """Send the answer, if there is one. A stream that has begun keeps its status of 200."""
        self._finished = True
        if self._watching:
            self._watching.cancel()
        if self._streaming or (status == 200 and not self.may_be_json):
            self._queue(b"" if message is None else _event(message))
            assert self._pumping
            await self._pumping
            await self._wire.write(b"", last=True)
        elif message is None:
            await self._wire.respond(status, self.headers, b"")
        else:
            await self._wire.respond(status, self.headers + _JSON, encode(message))

    def _queue(self, data: bytes) -> None:
        self._backlog += data
        if not self._pumping or self._pumping.done():
            self._pumping = asyncio.create_task(self._pump(begin=not self._streaming))
        self._streaming = True

    async def _pump(self, begin: bool) -> None:
        if begin:
            await self._wire.begin(self.headers + _EVENTS)
        while self._backlog:
            data = bytes(self._backlog)
            self._backlog.clear()
            await self._wire.write(data, last=False)

    async def _keep_watch(self, on_disconnect: Callable[[], object] | None) -> None:
        while True:
            try:
                async with asyncio.timeout(_PING_SECONDS if self.may_stream else None):
                    await self._wire.disconnected()
            except TimeoutError:
                self.ping()
            else:
                if on_disconnect:
                    on_disconnect()
                return


def _event(message: Any) -> bytes:
    return b"event: message\ndata: " + encode(message) + b"\n\n"
