"""The thinnest possible hosts, so that what is timed is the server and not a client library.

A request is encoded before the clock starts, and its reply is read to the last byte but not parsed.
"""

import json
import socket
import subprocess
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, Self
from urllib.parse import urlsplit

HANDSHAKE, MODERN = "2025-11-25", "2026-07-28"
_INFO = {"name": "benchmark", "version": "1"}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientInfo": _INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_HELLO = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": _INFO}
_INITIALIZED = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'


class Wire:
    def __init__(self, version: str) -> None:
        self.version = version
        self.ids = count(1)

    def handshake(self) -> None:
        if self.version == HANDSHAKE:
            self.prepare("initialize", _HELLO)()
            self.notify(_INITIALIZED)

    def template(self, method: str, params: dict[str, Any]) -> bytes:
        """A request with `%d` for its id."""
        params = params | {"_meta": _ENVELOPE} if self.version == MODERN else params
        rest = json.dumps({"method": method, "params": params}).replace("%", "%%")
        return b'{"jsonrpc":"2.0","id":%d,' + rest[1:].encode()

    def prepare(self, method: str, params: dict[str, Any]) -> Callable[[], bytes]:
        raise NotImplementedError

    def notify(self, body: bytes) -> None:
        raise NotImplementedError

    def caller(self, name: str, expected: str, /, **arguments: Any) -> Callable[[], bytes]:
        """A function that calls a tool, whose text is first checked to hold `expected`."""
        call = self.prepare("tools/call", {"name": name, "arguments": arguments})
        result = json.loads(call())["result"]
        assert not result.get("isError"), result
        assert expected in result["content"][0]["text"], result
        return call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        raise NotImplementedError


def checked(reply: bytes) -> bytes:
    assert b'"result"' in reply[:80], reply[:500]
    assert b'"isError":true' not in reply[-400:], reply[:500]
    return reply


class Stdio(Wire):
    def __init__(self, command: Sequence[object], version: str = HANDSHAKE) -> None:
        super().__init__(version)
        self.process = subprocess.Popen(
            list(map(str, command)),
            bufsize=1 << 20,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.handshake()

    def notify(self, body: bytes) -> None:
        self.process.stdin.write(body + b"\n")
        self.process.stdin.flush()

    def read(self) -> bytes:
        while b'"method"' in (line := self.process.stdout.readline())[:40]:
            pass
        return checked(line)

    def prepare(self, method: str, params: dict[str, Any], copies: int = 1) -> Callable[[], bytes]:
        template = self.template(method, params)

        def exchange() -> bytes:
            self.notify(b"\n".join([template % next(self.ids) for _ in range(copies)]))
            return [self.read() for _ in range(copies)][-1]

        return exchange

    def __exit__(self, *exception: object) -> None:
        self.process.communicate(timeout=60)


class Http(Wire):
    def __init__(self, url: str, token: str | None, version: str = HANDSHAKE) -> None:
        super().__init__(version)
        parts = urlsplit(url)
        self._socket = socket.create_connection((parts.hostname, parts.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")
        self._session = b""
        self._head = (
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            + (f"Authorization: Bearer {token}\r\n" if token else "")
        ).encode()
        self.handshake()

    def handshake(self) -> None:
        self._session = b""
        super().handshake()

    def notify(self, body: bytes) -> None:
        self._post(b"", body)

    def prepare(self, method: str, params: dict[str, Any]) -> Callable[[], bytes]:
        template, headers = (
            self.template(method, params),
            f"MCP-Protocol-Version: {self.version}\r\n",
        )
        if self.version == MODERN:
            headers += f"Mcp-Method: {method}\r\n"
            headers += f"Mcp-Name: {params['name']}\r\n" if "name" in params else ""
        encoded = headers.encode()
        return lambda: checked(self._post(encoded, template % next(self.ids)))

    def _post(self, headers: bytes, body: bytes) -> bytes:
        head = self._head + self._session + headers
        self._socket.sendall(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
        length = 0
        while (line := self._reader.readline()).strip():
            name = line[:15].lower()
            if name == b"content-length:":
                length = int(line[15:])
            elif name == b"mcp-session-id:":
                self._session = line
        return self._reader.read(length)

    def __exit__(self, *exception: object) -> None:
        self._reader.close()
        self._socket.close()
