"""Calls into a live notebook over stdio, beside stock servers that have no notebook."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import PEERS_PYTHON, Row, Work, in_turns, medians, rows_beside, stopwatch
from benchmarks.wires import Stdio
from support.hosts import HANDSHAKE, MODERN
from support.kernels import Kernel

_rows = partial(rows_beside, rivals.PEERS)


def measure(home: Path, scale: int) -> Iterator[Row]:
    rows, characters = 100 * scale, 90_000 if scale == 1 else 800_000
    numbers = [0.5] * 1000 * scale
    source = f"""{rivals.ADD}{rivals.TABLES}
sales, words = make_frame({rows}), ("lorem ipsum dolor sit amet\\n" * {characters})[:{characters}]
def text(): return words
def total(numbers: list[float]): return sum(numbers)
"""
    cases = [  # a name, its target at the usual size, the tool, its answer and its arguments
        (f"a frame of {rows:,} rows", 0.5, "frame", "revenue", {}),
        (f"a text of {characters // 1000} kB", 0.75, "text", "lorem", {}),
        (f"an argument of {len(numbers):,} numbers", None, "total", "500", {"numbers": numbers}),
    ]
    with ExitStack() as stack:
        kernel = stack.enter_context(closing(Kernel(home)))
        kernel.run(
            f"{source}def frame(): return sales\n"
            "%mcp serve add text total frame --max-result 1000000"
        )
        source += "def frame(): return sales.to_csv()"
        wires = rivals.enter_all(stack, Stdio, _commands(home, source, "(add, text, total, frame)"))
        for name, target, tool, expected, arguments in cases:
            calls = [wire.caller(tool, expected, **arguments) for wire in wires]
            times = medians(*calls, rounds=16)
            yield from _rows(f"stdio: {name}", times, target if scale == 1 else None)
        if scale == 1:
            yield from _small_calls(home, wires)
            yield from _starts(_commands(home, rivals.ADD, "[add]"))
    yield from _listing(home, 1000 * scale)


def _commands(home: Path, source: str, functions: str) -> list[list[object]]:
    stock = [rivals.stock_command(home, peer, source, functions) for peer in rivals.PEERS]
    return [rivals.OURS, *stock]


def _small_calls(home: Path, wires: list[Stdio]) -> Iterator[Row]:
    with ExitStack() as stack:
        commands = [wire.process.args for wire in wires]
        modern = rivals.enter_all(stack, partial(Stdio, version=MODERN), commands)
        for version, hosts in ((MODERN, modern), (HANDSHAKE, wires)):
            calls = [wire.caller("add", "5", a=2, b=3) for wire in hosts]
            yield from _rows(f"stdio: a small call, {version}", medians(*calls, rounds=40), 0.45)

        kernel = stack.enter_context(rivals.stock_kernel(home))
        url = rivals.serve_in_thread(kernel, "SDK", rivals.ADD, "[add]")
        proxy = stack.enter_context(Stdio(rivals.proxy_command(url)))
        ours, theirs = medians(calls[0], proxy.caller("add", "5", a=2, b=3))
        yield Row("stdio: a small call", ours, "SDK in a kernel, by FastMCP's proxy", theirs)

    add = {"name": "add", "arguments": {"a": 2, "b": 3}}
    calls = [wire.prepare("tools/call", add, copies=16) for wire in wires]
    yield from _rows("stdio: 16 calls in flight", medians(*calls, rounds=10), 0.25)


def _starts(commands: list[list[object]]) -> Iterator[Row]:
    def until_first_result(command: list[object], version: str) -> float:
        began = time.perf_counter()
        with Stdio(command, version) as wire:
            if version == MODERN:
                wire.result("server/discover", {})
            wire.result("tools/list", {})
            wire.caller("add", "5", a=2, b=3)
            return (time.perf_counter() - began) * 1000

    def shell(*command: object) -> None:
        assert b"5" in subprocess.run(command, check=True, capture_output=True).stdout

    for version in (MODERN, HANDSHAKE):
        clocks = [partial(until_first_result, command, version) for command in commands]
        times = in_turns(*clocks, rounds=5)
        yield from _rows(f"stdio: start until the first result, {version}", times, 0.5)
    ours = partial(shell, sys.executable, "-m", "jupyter_mcp", "call", "add", "a=2", "b=3")
    theirs = partial(
        shell,
        *(PEERS_PYTHON.with_name("fastmcp"), "call", "--command", " ".join(map(str, commands[1]))),
        *("--target", "add", "--input-json", '{"a":2,"b":3}'),
    )
    times = in_turns(stopwatch(ours), stopwatch(theirs), rounds=1, blocks=[5, 1])
    yield from rows_beside(["fastmcp call"], "the command: jupyter mcp call", times)


def _listing(home: Path, number: int) -> Iterator[Row]:
    source = rivals.many_tools(number)
    with ExitStack() as stack:
        kernel = stack.enter_context(closing(Kernel(home)))
        serving = kernel.submit(f"{source}from jupyter_mcp import serve; serve(*many)")
        wires = rivals.enter_all(stack, Stdio, _commands(home, source, "many"))
        kernel.finish(serving)
        lists = [_all_pages(wire, number) for wire in wires]
        times = medians(*lists, runs=20_000 // number)
        yield from _rows(f"stdio: tools/list of {number:,} tools", times, 0.25)


def _all_pages(wire: Stdio, number: int) -> Work:
    pages, params, listed = [], {}, 0
    while params.get("cursor", True):
        pages.append(wire.prepare("tools/list", params))
        result = json.loads(pages[-1]())["result"]
        params, listed = {"cursor": result.get("nextCursor")}, listed + len(result["tools"])
    assert listed >= number
    return lambda: [page() for page in pages]
