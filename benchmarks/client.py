"""Calling out from a kernel, beside the SDK's and FastMCP's clients in kernels of their own."""

import json
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from mcp_types import TextContent
from traitlets.config import Config

from benchmarks import rivals
from benchmarks.harness import (
    Row,
    cell_clock,
    in_turns,
    medians,
    row_beside_fastest,
    rows_beside,
    stopwatch,
)
from jupyter_mcp.client.result import Result
from support.kernels import Kernel

_CLIENTS = [f"{peer}'s async client" for peer in ("the SDK", "FastMCP")]
_SERVER = """
import anyio

def length(text: str) -> int:
    return len(text)

async def slow(x: int) -> int:
    await anyio.sleep(0.05)
    return x

@server.resource("words://{count}")
def words(count: int) -> str:
    return "penguin " * count

@server.prompt()
def review(text: str) -> str:
    return f"Review {text}"
"""
_IMPORTS = (
    "from mcp import Client, StdioServerParameters as Program",
    "from fastmcp.client import Client, StdioTransport as Program",
)
_OPEN = """
import asyncio

async def stay_open():
    async with Client(Program(command=command[0], args=command[1:])) as client:
        opened.set_result(client)
        await asyncio.Future()

async def tools_at(url):
    async with Client(url) as client:
        listed = await client.list_tools()
    return [tool.name for tool in getattr(listed, "tools", listed)]

async def call_each(tool, rows):
    async def call(row):
        async with eight:
            return (await client.call_tool(tool, row)).structured_content
    eight = asyncio.Semaphore(8)
    return await asyncio.gather(*map(call, rows))

opened, staying = asyncio.Future(), asyncio.create_task(stay_open())
await asyncio.wait([opened, staying], return_when=asyncio.FIRST_COMPLETED)
client = (opened if opened.done() else staying).result()
"""
_SDK_CONNECTS = """
from contextlib import AsyncExitStack
from mcp import Client, StdioServerParameters as Program

stack = AsyncExitStack()
client = await stack.enter_async_context(Client({server}))
print(len((await client.list_tools()).tools), "tools")
"""


def measure(home: Path, scale: int) -> Iterator[Row]:
    command = list(map(str, rivals.stock_command(home, "SDK", _SERVER, "(length, slow)")))
    setup = f"command, text = {command!r}, 'penguin ' * {10 * scale}\n"
    with ExitStack() as stack:
        ours = stack.enter_context(closing(Kernel(home)))
        ours.run(f"{setup}from jupyter_mcp import connect\nserver = connect('s', command=command)")
        *peers, serving = rivals.enter_all(stack, rivals.stock_kernel, [home] * 3)
        for kernel, imports in zip(peers, _IMPORTS, strict=True):
            kernel.run(setup + imports + _OPEN)
        url = rivals.serve_in_thread(serving, "SDK", rivals.many_tools(10 * scale), "many")
        yield from _statements([ours, *peers], url, scale)
        yield from _cells([ours, *peers], url, scale)
        if scale == 1:
            yield _map_beside_a_loop(ours)
            yield from _first_connects(home, command, url)
    yield from _showing(100_000 * scale)


def _statements(kernels: list[Kernel], url: str, scale: int) -> Iterator[Row]:
    def times(expected: object, runs: int, ours: str, theirs: str, rounds: int = 3) -> list[float]:
        jobs = list(zip(kernels, [ours, theirs, theirs], strict=True))
        for kernel, code in jobs:
            assert str(expected) in kernel.value(f"str({code})"), code
        return in_turns(*(cell_clock(*job, runs) for job in jobs), rounds=rounds)

    size, rows = 80 * scale, f"[{{'text': 'x' * n}} for n in range({30 * scale})]"
    call = "await client.call_tool('length', {'text': text})"
    one_call = times(size, 50, "server.call('length', text=text).data", call, rounds=10)
    yield from rows_beside(_CLIENTS, f"server.call() with {size} characters", one_call, 1.1)
    kernels[0].run("(length,) = server.agent_tools('length')")
    as_agent = times(size, 50, "await length(text=text)", call, rounds=10)
    yield from rows_beside(_CLIENTS, f"an agent's function with {size} characters", as_agent, 1.1)
    cases = {  # what the result must hold, the runs in a turn, our code and the peers'
        f"server.acall() with {size} characters": (
            *(size, 30),
            *("(await server.acall('length', text=text)).data", call),
        ),
        f"server.read() of {8 * scale} kB": (
            *("penguin penguin", 30),
            f"server.read('words://{1000 * scale}').text",
            f"await client.read_resource('words://{1000 * scale}')",
        ),
        f"server.prompt() with {size} characters": (
            *("Review penguin", 30),
            "server.prompt('review', text=text).data",
            "await client.get_prompt('review', {'text': text})",
        ),
        f"server.map() over {30 * scale} quick calls, 8 at a time": (
            *(30 * scale - 1, 1),
            f"server.map('length', {rows})",
            f"await call_each('length', {rows})",
        ),
        f"connect() to a URL, and listing {10 * scale} tools": (
            *(f"tool_{10 * scale - 1}", 1),
            f"dir(connect('far', {url!r}).tools)",
            f"await tools_at({url!r})",
        ),
    }
    for name, case in cases.items():
        yield row_beside_fastest(_CLIENTS, name, times(*case))


def _cells(kernels: list[Kernel], url: str, scale: int) -> Iterator[Row]:
    """Whole cells, with what they show."""
    text = ("penguin " * 10 * scale)[:-1] + "s"
    cases = {
        f"%%mcp_call with {len(text)} characters": (
            str(len(text)),
            f"%%mcp_call s length\n{text}",
            f"(await client.call_tool('length', {{'text': {text!r}}})).structured_content",
        ),
        f"%mcp connect to a URL with {10 * scale} tools": (
            f"{10 * scale} tools",
            f"%mcp connect far {url}",
            f"print(len(await tools_at({url!r})), 'tools')",
        ),
    }
    for name, (expected, ours, theirs) in cases.items():
        cells = [partial(k.run, c) for k, c in zip(kernels, [ours, theirs, theirs], strict=True)]
        for cell in cells:
            assert expected in (shown := cell().text), shown
        if name.startswith("%%mcp_call"):
            yield from rows_beside(_CLIENTS, name, medians(*cells, runs=100), 1.2)
        else:
            yield row_beside_fastest(_CLIENTS, name, medians(*cells))


def _first_connects(home: Path, command: list[str], url: str) -> Iterator[Row]:
    """The first cell of a new kernel, which must import the client as well as connect."""

    def first_cell(code: str) -> float:
        with closing(Kernel(home)) as kernel:
            kernel.run("pass")
            shown = []
            milliseconds = stopwatch(lambda: shown.append(kernel.run(code).text))()
        assert " tools" in shown[0], shown
        return milliseconds

    program = f"Program(command={command[0]!r}, args={command[1:]!r})"
    cases = {"a stdio server": (f"-- {shlex.join(command)}", program), "a URL": (url, repr(url))}
    for name, (words, server) in cases.items():
        cells = f"%mcp connect first {words}", _SDK_CONNECTS.format(server=server)
        ours, theirs = in_turns(*(partial(first_cell, cell) for cell in cells), rounds=5)
        peer = "importing the SDK and connecting"
        yield Row(f"the first %mcp connect, to {name}", ours, peer, theirs, 1)


def _map_beside_a_loop(kernel: Kernel) -> Row:
    mapped = cell_clock(kernel, "frame = server.map('slow', range(200))")()
    looped = cell_clock(kernel, "results = [server.call('slow', x=x) for x in range(200)]")()
    kernel.run("assert list(frame['result']) == [each.data['result'] for each in results]")
    return Row("server.map() over 200 calls of a 50 ms tool", mapped, "a loop", looped, 1 / 7)


def _showing(count: int) -> Iterator[Row]:
    InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    records = [
        {"id": n, "name": f"penguin {n}", "mass": n / 7, "ringed": True} for n in range(count)
    ]
    text = json.dumps(records)

    def show() -> list[dict]:
        with capture_output() as captured:
            display(Result([TextContent(text=text)]))
        return [output.data for output in captured.outputs]

    ours, theirs = medians(show, lambda: json.loads(text), runs=max(2, 1_000_000 // count))
    yield Row(f"parsing and showing {count:,} records", ours, "json.loads", theirs, 2)
    size = len(json.dumps(show())) / 1000
    yield Row(f"{count:,} records in the notebook", size, "the limit", 200, 1, unit="kB")
