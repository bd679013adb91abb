"""The stdio transport: newline-delimited JSON-RPC on this process's stdin and stdout."""

import asyncio
import os
import signal
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.session import Identify, Session
from jupyter_mcp.protocol.jsonrpc import encode
from jupyter_mcp.system.loops import loop_factory

T = TypeVar("T")

_CHUNK_BYTES = 1 << 16


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` as `asyncio.run` does, on the fastest event loop that this system has."""
    # pyzmq supports Windows' default loop with an extra thread, and warns about doing so.
    warnings.filterwarnings("ignore", "Proactor event loop", RuntimeWarning)
    # glibc keeps free memory up to twice the size of the largest block freed so far. Unless a large
    # block is freed here, every large result page-faults its memory in, which doubles its time.
    bytes(4 << 20)
    with asyncio.Runner(loop_factory=loop_factory(fast=True)) as runner:
        return runner.run(main)


def claim_stdout() -> int:
    """Return a file descriptor for the real stdout, and redirect all other output to stderr.

    A stray `print` would otherwise corrupt the stream of messages.
    """
    sys.stdout.flush()
    fd = os.dup(1)
    os.dup2(2, 1)
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(fd, os.O_BINARY)
    return fd


def _claim_stdin() -> int:
    """Return a file descriptor for the real stdin."""
    if sys.platform != "win32":
        return 0
    import msvcrt

    # A DLL may look at stdin as it loads, and would hang for as long as a thread is reading it.
    fd = os.dup(0)
    devnull = os.open(os.devnull, os.O_RDONLY)
    os.dup2(devnull, 0)
    os.close(devnull)
    msvcrt.setmode(fd, os.O_BINARY)
    return fd


class Conversation(Protocol):
    """The object that answers the host: a `Duplex` for a local gateway, or a relay."""

    def feed(self, data: bytes) -> None: ...

    async def finish(self) -> None: ...

    def abort(self) -> None: ...


async def serve_stdio(
    gateway: Gateway,
    stdout: int,
    identify: Identify,
    notebook: str | None = None,
    stop: asyncio.Event | None = None,
) -> None:
    """Let `gateway` answer the host that started this process."""
    # The SDK's schemas are slow to import, which the relay need not pay for.
    from jupyter_mcp.gateway import methods
    from jupyter_mcp.gateway.transports import duplex

    handler = methods.RequestHandler(gateway)
    session = Session(notebook, gateway.settings.max_in_flight)
    await exchange_on_stdio(
        stdout, lambda send: duplex.Duplex(handler, send, identify, session), stop
    )


async def exchange_on_stdio(
    stdout: int,
    make_conversation: Callable[[Callable[[Any], None]], Conversation],
    stop: asyncio.Event | None = None,
) -> None:
    """Exchange messages until stdin ends or SIGTERM comes, then answer the requests in flight.

    Args:
        stdout: The file descriptor from `claim_stdout`.
        make_conversation: Makes the conversation, given the function that sends to the host.
        stop: An event that replaces SIGTERM, for a program that handles signals itself.
    """
    loop = asyncio.get_running_loop()
    ended = stop or asyncio.Event()

    def on_stdout_broken() -> None:
        conversation.abort()
        ended.set()

    def received(data: bytes) -> None:
        if not data:
            ended.set()
        elif not ended.is_set():
            conversation.feed(data)

    output = _Output(stdout, on_stdout_broken)
    conversation = make_conversation(output.send)
    if sys.platform != "win32" and not stop:
        loop.add_signal_handler(signal.SIGTERM, ended.set)
    _start_reading(_claim_stdin(), received)
    await ended.wait()
    await conversation.finish()
    await output.flushed.wait()


def _can_poll(fd: int) -> bool:
    """Return True if the event loop can watch `fd`: a pipe or a socket, and not on Windows."""
    mode = os.fstat(fd).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _start_reading(fd: int, received: Callable[[bytes], None]) -> None:
    """Call `received` on the event loop with each chunk read, and with `b""` at the end."""
    loop = asyncio.get_running_loop()

    def read() -> bytes:
        try:
            return os.read(fd, _CHUNK_BYTES)
        except ConnectionError:
            return b""

    def on_readable() -> None:
        if not (data := read()):
            loop.remove_reader(fd)
        received(data)

    async def deliver(data: bytes) -> None:
        received(data)

    def in_thread() -> None:
        while data := read():
            asyncio.run_coroutine_threadsafe(deliver(data), loop).result()
        loop.call_soon_threadsafe(received, b"")

    if _can_poll(fd):
        loop.add_reader(fd, on_readable)
    else:
        threading.Thread(target=in_thread, name="stdin", daemon=True).start()


class _Output:
    """Writes messages without blocking, so that a host that is slow to read never stops input.

    Bytes that do not fit in the pipe wait in a backlog. `flushed` is set while there is none.
    """

    def __init__(self, fd: int, on_broken: Callable[[], None]) -> None:
        self._fd = fd
        self._on_broken = on_broken
        self._loop = asyncio.get_running_loop()
        self._backlog = bytearray()
        self.flushed = asyncio.Event()
        self.flushed.set()
        if sys.platform != "win32" and _can_poll(fd):
            os.set_blocking(fd, False)
        if sys.platform == "linux":
            import fcntl

            # A larger pipe takes a large result in one write. This fails if stdout is no pipe.
            with suppress(OSError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, 1 << 20)

    def send(self, message: Any) -> None:
        self._backlog += encode(message)
        self._backlog += b"\n"
        if self.flushed.is_set():
            self._write()

    def _write(self) -> None:
        try:
            while self._backlog:
                del self._backlog[: os.write(self._fd, self._backlog)]
        except BlockingIOError:
            if self.flushed.is_set():
                self.flushed.clear()
                self._loop.add_writer(self._fd, self._write)
            return
        except OSError:
            self._backlog.clear()
            self._on_broken()
        if not self.flushed.is_set():
            self._loop.remove_writer(self._fd)
            self.flushed.set()
