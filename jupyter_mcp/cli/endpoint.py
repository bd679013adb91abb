"""Lets `list` and `call` use the tools of this machine's notebooks, or of a gateway at a URL."""

import json
from abc import ABC, abstractmethod
from argparse import ArgumentParser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import ToolError, UsageError, read_error
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.overview import overview
from jupyter_mcp.gateway.routing import route_request
from jupyter_mcp.gateway.session import HostInfo, Request, Send, Session
from jupyter_mcp.gateway.settings import load_settings
from jupyter_mcp.gateway.sources import AnnouncedKernels
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import JsonRpcError
from jupyter_mcp.version import __version__

if TYPE_CHECKING:
    from jupyter_mcp.gateway.transports.remote import Remote

_HOST_NAME = "jupyter mcp call"


def add_source_options(parser: ArgumentParser, notebook_help: str) -> None:
    """Add `--notebook` and `--url`, which both say where the tools are."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--notebook", metavar="NAME", help=notebook_help)
    source.add_argument(
        "--url", help="use this MCP endpoint, with JUPYTER_MCP_TOKEN or the token from `install`"
    )


class Endpoint(ABC):
    """A session with a gateway. Its methods raise `UsageError` for a refused request."""

    @abstractmethod
    async def request(self, method: str, params: Message) -> Message: ...

    @abstractmethod
    async def overview(self) -> Message:
        """Return the whole result of `list_notebook_tools`."""

    async def tools(self) -> list[Message]:
        return list((await self.overview())["tools"])

    async def call(self, name: str, arguments: Message) -> Message:
        """Call a tool, and wait for the result however long it takes: a shell has no time limit."""
        params = {"name": name, "arguments": arguments, "_meta": {"progressToken": 1}}
        while True:
            result = await self.request("tools/call", params)
            match read_error(result):
                case ToolError(code="STILL_RUNNING", details={"id": call_id}):
                    params = params | {"name": "get_notebook_result", "arguments": {"id": call_id}}
                case _:
                    return result


class _LocalEndpoint(Endpoint):
    def __init__(self, gateway: Gateway, notebook: str | None, on_message: Send) -> None:
        self._gateway = gateway
        self._view = gateway.view_for(OWNER, notebook)
        self._session = Session(notebook, host=HostInfo(name=_HOST_NAME))
        self._on_message = on_message

    async def request(self, method: str, params: Message) -> Message:
        session = self._session
        request = Request(session, session.host, OWNER, method, params, send=self._on_message)
        try:
            return await route_request(self._gateway, request)
        except JsonRpcError as refusal:
            raise UsageError(refusal.message) from None

    async def overview(self) -> Message:
        return overview(self._gateway, self._view)

    async def tools(self) -> list[Message]:
        return self._view.lists["tools"]  # with the fixed tools, which the overview leaves out


class _RemoteEndpoint(Endpoint):
    def __init__(self, remote: "Remote", on_message: Send) -> None:
        self._on_message = on_message
        self._remote = remote
        self._ids = count(1)

    async def request(self, method: str, params: Message) -> Message:
        replies: list[Any] = []
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

        def deliver(reply: Any) -> None:
            replies.append(reply)
            self._on_message(reply)

        await self._remote.exchange(message, deliver)
        match replies:
            case [*_, {"result": dict(result)}]:
                return result
            case [*_, {"error": {"message": str(cause)}}]:
                raise UsageError(cause)
        raise UsageError(f"{self._remote.url} gave no answer. A call may have run.")

    async def overview(self, offset: int = 0) -> Message:
        result = await self.call("list_notebook_tools", {"offset": offset})
        if result.get("isError"):
            raise UsageError(f"{self._remote.url} lists no tools: {result['content'][0]['text']}")
        page: Message = json.loads(result["content"][0]["text"])
        if page.pop("notice", None):
            page["tools"] += (await self.overview(page.pop("next_offset")))["tools"]
        return page


@asynccontextmanager
async def local_gateway() -> AsyncIterator[Gateway]:
    """Open a gateway that has linked to the notebooks which are serving on this machine."""
    async with Gateway("stdio", AnnouncedKernels(), load_settings()) as gateway:
        await gateway.source.refresh(thorough=False)
        yield gateway


@asynccontextmanager
async def open_endpoint(
    url: str | None, notebook: str | None, on_message: Send = lambda message: None
) -> AsyncIterator[Endpoint]:
    """Open the endpoint that the options of `add_source_options` select.

    Args:
        on_message: Given each message that the gateway sends for a request, such as its progress.
    """
    if not url:
        async with local_gateway() as gateway:
            yield _LocalEndpoint(gateway, notebook, on_message)
        return
    # The HTTP client is slow to import, and a local call does not need it.
    from jupyter_mcp.gateway.transports.remote import Remote
    from jupyter_mcp.hosts.remotes import checked_url, token_for

    remote = Remote(checked_url(url), token_for(url), lambda notification: None)
    try:
        endpoint = _RemoteEndpoint(remote, on_message)
        client = {"name": _HOST_NAME, "version": __version__}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        await endpoint.request("initialize", hello)
        yield endpoint
    finally:
        await remote.close()
