"""Takes the main thread back from the GUI toolkit, which runs on it between cells under `%gui`.

ipykernel leaves the toolkit's event loop when `flush` of the shell stream reports an event,
and then gives asyncio a millisecond. Tk and Qt call `flush` when their loop starts and
whenever the stream's file descriptor is readable; the other toolkits poll it. So this module
replaces `flush`, and makes the file descriptor readable when a call is waiting.

A message to the shell would leave the toolkit's loop too. But frontends would see the kernel
go busy, the output of the user's callbacks would be attributed to that message, and the
message could delay a cell.
"""

import asyncio
import inspect
import uuid
from contextlib import suppress
from typing import Any

import zmq
from ipykernel import eventloops

_WAKE_ADDRESS = "inproc://jupyter_mcp"


class Toolkit:
    """Ends the GUI toolkit's turns. Create it on the main thread, which owns the shell stream."""

    def __init__(self, kernel: Any, loop: asyncio.AbstractEventLoop) -> None:
        find = getattr(eventloops, "get_shell_stream", None)  # ipykernel 6 lacks this function
        stream = find(kernel) if find else kernel.shell_stream
        self._loop = loop
        self._has_turn = True
        self._recalled = False
        self._socket = stream.socket
        self._stream = stream
        # A new address each time, because ZeroMQ frees one only some time after `unbind`.
        self._wake_address = f"{_WAKE_ADDRESS}-{uuid.uuid4()}"
        self._socket.bind(self._wake_address)
        self._flush = stream.flush
        stream.flush = self._must_yield

    def close(self) -> None:
        if self._stream.flush == self._must_yield:
            del self._stream.flush
        self._socket.unbind(self._wake_address)

    def recall(self) -> None:
        """From any thread, end the toolkit's turn on the main thread.

        If no turn has begun, the caller must try again. A turn is never ended before it begins, or
        Tk would not draw its windows while calls keep coming.
        """
        if self._has_turn and not self._recalled:
            self._recalled = True
            # A peer that comes and goes makes a ZeroMQ socket's descriptor readable.
            with suppress(zmq.ZMQError), self._socket.context.socket(zmq.DEALER) as waker:
                waker.connect(self._wake_address)  # which fails only as the kernel shuts down

    def _must_yield(self, *args: Any, **kwargs: Any) -> int:
        """Replace `flush`. A result other than zero makes ipykernel leave the toolkit's loop."""
        # The order matters: each look at the socket makes its descriptor unreadable again.
        events: int = self._flush(*args, **kwargs) or self._message_is_waiting() or self._recalled
        self._has_turn = not events
        if events:
            self._recalled = False
        return events

    def _message_is_waiting(self) -> bool:
        """Return True if a shell message has arrived, and would not wake the kernel by itself."""
        # A message that came during `flush` has used up the file descriptor's only notification.
        if self._socket.getsockopt(zmq.EVENTS) & zmq.POLLIN:
            return True
        # A message that came as asyncio's millisecond ended is in a task that has not started.
        return any(_is_unstarted(task.get_coro()) for task in asyncio.all_tasks(self._loop))


def _is_unstarted(code: object) -> bool:
    return inspect.iscoroutine(code) and inspect.getcoroutinestate(code) == inspect.CORO_CREATED
