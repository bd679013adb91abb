"""`jupyter mcp call`: call one tool from the shell."""

import asyncio
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from jupyter_mcp.cli.endpoint import add_source_options, open_endpoint
from jupyter_mcp.client.arguments import parse_pairs
from jupyter_mcp.client.progress import ProgressDisplay
from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.session import Send
from jupyter_mcp.protocol.jsonrpc import Message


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
    with _progress_on_terminal() as show:
        result = asyncio.run(_call(arguments, show))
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


async def _call(arguments: Namespace, show: Send) -> Message:
    async with open_endpoint(arguments.url, arguments.notebook, show) as endpoint:
        schemas = {tool["name"]: tool["inputSchema"] for tool in await endpoint.tools()}
        given = parse_pairs(arguments.pairs, schemas.get(arguments.tool, {}))
        return await endpoint.call(arguments.tool, given)
