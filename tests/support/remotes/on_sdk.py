"""A server on the official SDK. Usage: on_sdk.py [PORT], on stdio without a port."""

import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp_types import Completion
from pydantic import BaseModel

server = MCPServer("on-sdk", instructions="Be brief.", log_level="ERROR")
events = []


class Place(BaseModel):
    city: str


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
async def nap(seconds: float) -> str:
    events.append("started")
    try:
        await anyio.sleep(seconds)
    except anyio.get_cancelled_exc_class():
        events.append("cancelled")
        raise
    return "rested"


@server.tool()
def history() -> list[str]:
    return events


@server.tool(structured_output=False)
async def big(size: int, ctx: Context) -> str:
    await ctx.report_progress(1, 2)  # which makes the answer an event in a stream
    return "x" * size


def ask_where() -> Elicit[Place]:
    return Elicit("Where to?", Place)


@server.tool()
def travel(place: Annotated[Place, Resolve(ask_where)]) -> str:
    return f"off to {place.city}"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name=f"grown{len(events)}")
    events.append("grown")
    await ctx.notify_tools_changed()
    return "grown"


@server.resource("towns://{town}")
def town(town: str) -> str:
    return f"All about {town}"


@server.prompt()
def tour(town: str, days: str = "2") -> str:
    return f"Plan {days} days in {town}."


@server.completion()
async def complete(ref, argument, context):
    return Completion(values=[t for t in ("Oslo", "Osaka", "Rome") if t.startswith(argument.value)])


if sys.argv[1:]:
    # With the usual 5 s, a stalled client may send just as an idle connection ends.
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), timeout_keep_alive=600)
else:
    server.run()
