"""`jupyter mcp list`: print the serving notebooks and their tools."""

import asyncio
import json
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jupyter_mcp.cli.endpoint import add_source_options, open_endpoint
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.overview import overview
from jupyter_mcp.gateway.settings import load_settings
from jupyter_mcp.gateway.sources import AnnouncedKernels
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.jsonrpc import Message


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with the tools' schemas")
    add_source_options(parser, "show only this notebook")


def run(arguments: Namespace) -> int:
    served = asyncio.run(
        _list_remote(arguments.url) if arguments.url else list_served(arguments.notebook)
    )
    if arguments.json:
        print(json.dumps(served, indent=2))
        return 0
    for notebook in served["notebooks"]:
        print(notebook["name"], f"({notebook['path']})" if "path" in notebook else "")
        for tool in served["tools"]:
            if notebook["name"] in tool["notebooks"]:
                summary = tool.get("description", "").partition("\n")[0]
                print(f"  {_signature(tool)}  {summary}".rstrip())
    for note in served.get("notes", ()):
        print(note)
    return 0


@asynccontextmanager
async def local_gateway() -> AsyncIterator[Gateway]:
    """Open a gateway that has linked to the notebooks which are serving on this machine."""
    async with Gateway("stdio", AnnouncedKernels(), load_settings()) as gateway:
        await gateway.source.refresh(thorough=False)
        yield gateway


async def list_served(notebook: str | None = None) -> Message:
    """Return the result that `list_notebook_tools` would give the owner."""
    async with local_gateway() as gateway:
        return overview(gateway, gateway.view_for(OWNER, notebook))


async def _list_remote(url: str) -> Message:
    async with open_endpoint(url) as endpoint:
        return await endpoint.overview()


def _signature(tool: Message) -> str:
    """Format a tool as `name(required, [optional])`."""
    schema = tool["inputSchema"]
    required = schema.get("required", ())
    names = (name if name in required else f"[{name}]" for name in schema.get("properties", ()))
    return f"{tool['name']}({', '.join(names)})"
