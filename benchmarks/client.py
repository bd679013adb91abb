"""Calling out: one call, `map`, and showing a large result."""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from mcp import Client, StdioServerParameters
from mcp_types import TextContent
from traitlets.config import Config

from benchmarks.harness import Row, medians
from jupyter_mcp import connect
from jupyter_mcp.client.result import Result

SERVER = """
import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("stock", log_level="ERROR")

@server.tool()
def length(text: str) -> int:
    return len(text)

@server.tool()
async def slow(x: int) -> int:
    await anyio.sleep(0.05)
    return x

server.run()
"""


def measure(home: Path, scale: int) -> Iterator[Row]:
    server = connect("stock", command=[sys.executable, "-c", SERVER])
    yield asyncio.run(one_call(server, "penguin " * 4 * scale))
    yield many_calls(server, 200 * scale)
    server.disconnect()
    yield from showing(100_000 * scale)


async def one_call(server, text: str) -> Row:
    # Not `medians`: the peer must be timed inside its loop, or it would pay for entering it.
    ours, theirs = [], []
    async with Client(StdioServerParameters(command=sys.executable, args=["-c", SERVER])) as peer:
        for _ in range(21):
            for _ in range(100):
                start = time.perf_counter()
                server.call("length", text=text)
                ours.append(time.perf_counter() - start)
            for _ in range(100):
                start = time.perf_counter()
                await peer.call_tool("length", {"text": text})
                theirs.append(time.perf_counter() - start)
    mine, peers = (statistics.median(times[100:]) * 1000 for times in (ours, theirs))
    return Row("server.call()", mine, "the SDK's own async call", peers, 1.25)


def many_calls(server, count: int) -> Row:
    server.map("slow", range(8))
    start = time.perf_counter()
    frame = server.map("slow", range(count))
    middle = time.perf_counter()
    looped = [server.call("slow", x=x).data["result"] for x in range(count)]
    end = time.perf_counter()
    assert list(frame["result"]) == looped
    measure = f"map over {count:,} calls of a 50 ms tool"
    return Row(measure, middle - start, "a loop", end - middle, 1 / 7, unit="s")


def showing(count: int) -> Iterator[Row]:
    InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    records = [
        {"id": n, "name": f"penguin {n}", "mass": n / 7, "ringed": True} for n in range(count)
    ]
    text = json.dumps(records)

    def show() -> list[dict]:
        with capture_output() as captured:
            display(Result([TextContent(text=text)]))
        return [output.data for output in captured.outputs]

    ours, theirs = medians(show, lambda: json.loads(text), runs=10)
    yield Row(f"parsing and showing {count:,} records", ours, "json.loads", theirs, 2)
    size = len(json.dumps(show())) / 1000
    yield Row(f"{count:,} records in the notebook", size, "the limit", 200, 1, unit="kB")
