"""`jupyter mcp call`: call one tool from the shell."""

import asyncio
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from jupyter_mcp.cli.endpoint import add_source_options, open_endpoint
from jupyter_mcp.client.arguments import parse_pairs
from jupyter_mcp.client.display import ProgressDisplay
from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.routing import route_request
from jupyter_mcp.gateway.session import HostInfo, Request, Send, Session
from jupyter_mcp.gateway.settings import load_settings
from jupyter_mcp.gateway.sources import AnnouncedKernels
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import JsonRpcError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("tool", metavar="TOOL", help="a name from `jupyter mcp list`")
    parser.add_argument("pairs", metavar="key=value", nargs="*", help="an argument of the tool")
    add_source_options(parser, "use this notebook's tool")
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")


def run(arguments: Namespace) -> int:
    try:
        " ".join(arguments.pairs).encode()
    except UnicodeEncodeError:
        raise UsageError("An argument is not text in this terminal's encoding.") from None
    call = _call_remote if arguments.url else _call
    try:
        with _progress_on_terminal() as show:
            place = arguments.url or arguments.notebook
            result = asyncio.run(call(arguments.tool, arguments.pairs, place, show))
    except JsonRpcError as refusal:
        raise UsageError(refusal.message) from None
    failed = bool(result.get("isError"))
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        for block in result["content"]:
            text = block.get("text", f"[{block['type']}: add --json for its data]")
            print(text, file=sys.stderr if failed else sys.stdout)
    return int(failed)


@contextmanager
def _progress_on_terminal() -> Iterator[Send]:
    """Yield a handler of notifications, which draws progress if stderr is a terminal."""
    progress = ProgressDisplay()

    def show(message: Message) -> None:
        match message:
            case {"method": "notifications/progress", "params": dict(params)}:
                progress.report(params["progress"], params.get("total"), params.get("message"))
                progress.draw()

    try:
        yield show
    finally:
        progress.finish()


async def _call_remote(tool: str, pairs: list[str], url: str, show: Send) -> Message:
    async with open_endpoint(url, show) as endpoint:
        listed = (await endpoint.overview())["tools"]
        schemas = {definition["name"]: definition["inputSchema"] for definition in listed}
        return await endpoint.call(tool, parse_pairs(pairs, schemas.get(tool, {})))


async def _call(tool: str, pairs: list[str], notebook: str | None, show: Send) -> Message:
    """Call `tool` through a temporary gateway, and wait for the result however long it takes."""
    session = Session(notebook, host=HostInfo(name="jupyter mcp call"))
    async with Gateway("stdio", AnnouncedKernels(), load_settings()) as gateway:

        async def call(name: str, arguments: Message) -> Message:
            params = {"name": name, "arguments": arguments, "_meta": {"progressToken": 1}}
            return await route_request(
                gateway, Request(session, session.host, OWNER, "tools/call", params, send=show)
            )

        await gateway.source.refresh(thorough=False)
        view = gateway.view_for(OWNER, notebook)
        schemas = {listed["name"]: listed["inputSchema"] for listed in view.lists["tools"]}
        result = await call(tool, parse_pairs(pairs, schemas.get(tool, {})))
        # A slow call first answers STILL_RUNNING. A shell has no time limit, so keep waiting.
        for task in gateway.tasks.by_id.values():
            while task.retry:
                result = await call("get_notebook_result", {"id": task.id})
        return result
