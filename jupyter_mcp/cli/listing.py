"""`jupyter mcp list`: print the serving notebooks and their tools."""

import asyncio
import json
from argparse import ArgumentParser, Namespace

from jupyter_mcp.cli.endpoint import add_source_options, open_endpoint
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.system.wording import first_paragraph


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with the tools' schemas")
    add_source_options(parser, "show only this notebook")


def run(arguments: Namespace) -> int:
    served = asyncio.run(list_served(arguments.url, arguments.notebook))
    if arguments.json:
        print(json.dumps(served, indent=2))
        return 0
    for notebook in served["notebooks"]:
        print(notebook["name"], f"({notebook['path']})" if "path" in notebook else "")
        for tool in served["tools"]:
            if notebook["name"] in tool["notebooks"]:
                summary = first_paragraph(tool.get("description", ""))
                print(f"  {_signature(tool)}  {summary}".rstrip())
    for note in served.get("notes", ()):
        print(note)
    return 0


async def list_served(url: str | None = None, notebook: str | None = None) -> Message:
    """Return the whole result of `list_notebook_tools`."""
    async with open_endpoint(url, notebook) as endpoint:
        return await endpoint.overview()


def _signature(tool: Message) -> str:
    """Format a tool as `name(required, [optional])`."""
    schema = tool["inputSchema"]
    required = schema.get("required", ())
    names = (name if name in required else f"[{name}]" for name in schema.get("properties", ()))
    return f"{tool['name']}({', '.join(names)})"
