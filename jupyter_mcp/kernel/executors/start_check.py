"""Lets a worker in another process ask the kernel whether it may start a call.

No executor reports when a call starts in a worker, and a process pool cannot cancel
everything that it has queued. So the worker asks at the last moment, and `Call.start`
decides, as for any other call. Each call has a ticket that is valid once, so a call that Dask
resends after a worker died does not run twice.
"""

import asyncio
import socket
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from typing import Any

from jupyter_mcp.kernel.executors import worker
from jupyter_mcp.kernel.threads import KernelThreads
from jupyter_mcp.protocol.link.sockets import bind

_TICKET_SECONDS = 30

tickets: dict[str, Callable[[], bool]] = {}
"""By ticket, the function that starts a waiting call, or returns False if it must not start."""

_subscribed: weakref.WeakSet[Any] = weakref.WeakSet()


def _admit(ticket: str) -> bool:
    start = tickets.pop(ticket, None)
    return start is not None and start()


@cache
def through_socket(threads: KernelThreads, instance: str) -> Callable[[str], bool]:
    """Return the start check for a worker on this machine, which connects to a local socket."""
    listener, address = bind(instance)
    threads.io_loop.call_soon_threadsafe(threads.tasks.spawn, _listen(listener))
    return partial(worker.ask_by_socket, address)


async def _listen(listener: socket.socket) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            ticket = await asyncio.wait_for(reader.readline(), _TICKET_SECONDS)
            writer.write(b"y" if _admit(ticket.decode().strip()) else b"n")

    await (await asyncio.start_server(answer, sock=listener)).serve_forever()


def through_dask(threads: KernelThreads, client: Any) -> Callable[[str], bool]:
    """Return the start check for a Dask worker, which may be able to reach only its scheduler."""
    from distributed import Queue

    def answer(ticket: str) -> None:
        with closing(Queue(ticket, client)) as answers:
            answers.put(_admit(ticket))

    topic = f"jupyter-mcp-{client.id}"
    if client not in _subscribed:
        client.subscribe_topic(topic, lambda event: threads.workers.submit(answer, event[1]))
        _subscribed.add(client)
    return partial(worker.ask_by_scheduler, topic)
