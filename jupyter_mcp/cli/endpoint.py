"""Lets `list` and `call` use the tools of a gateway at a URL."""

import json
from argparse import ArgumentParser
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import UsageError, read_error
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.version import __version__

if TYPE_CHECKING:
    from jupyter_mcp.gateway.transports.remote import Remote


def add_source_options(parser: ArgumentParser, notebook_help: str) -> None:
    """Add `--notebook` and `--url`, which both say where the tools are."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--notebook", metavar="NAME", help=notebook_help)
    source.add_argument(
        "--url", help="use this MCP endpoint, with JUPYTER_MCP_TOKEN or the token from `install`"
    )


class Endpoint:
    """A session with a remote gateway. Its methods raise `UsageError` for a refused request.

    Args:
        on_message: Given each message that the gateway sends for a request, such as its progress.
    """

    def __init__(self, remote: "Remote", on_message: Callable[[Message], None]) -> None:
        self._on_message = on_message
        self._remote = remote
        self._ids = count(1)

    async def request(self, method: str, params: Message) -> Message:
        request_id = next(self._ids)
        replies: list[Any] = []
        message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}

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

    async def call(self, name: str, arguments: Message) -> Message:
        """Call a tool, and wait for the result however long it takes."""
        meta = {"_meta": {"progressToken": 1}}
        result = await self.request("tools/call", {"name": name, "arguments": arguments} | meta)
        while (error := read_error(result)) and error.code == "STILL_RUNNING":
            waiting = {"name": "get_notebook_result", "arguments": {"id": error.details["id"]}}
            result = await self.request("tools/call", waiting | meta)
        return result

    async def overview(self, offset: int = 0) -> Message:
        """Return the result of `list_notebook_tools`, with all of its pages joined."""
        result = await self.call("list_notebook_tools", {"offset": offset})
        if result.get("isError"):
            raise UsageError(f"{self._remote.url} lists no tools: {result['content'][0]['text']}")
        page: Message = json.loads(result["content"][0]["text"])
        if page.pop("notice", None):
            page["tools"] += (await self.overview(page.pop("next_offset")))["tools"]
        return page


@asynccontextmanager
async def open_endpoint(
    url: str, on_message: Callable[[Message], None] = lambda message: None
) -> AsyncIterator[Endpoint]:
    # The HTTP client is slow to import, and a local call does not need it.
    from jupyter_mcp.gateway.transports.remote import Remote
    from jupyter_mcp.hosts.remotes import checked_url, token_for

    remote = Remote(checked_url(url), token_for(url), lambda notification: None)
    try:
        endpoint = Endpoint(remote, on_message)
        client = {"name": "jupyter mcp call", "version": __version__}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        await endpoint.request("initialize", hello)
        yield endpoint
    finally:
        await remote.close()
