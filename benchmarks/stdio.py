"""Calls into a live notebook over stdio, beside stock servers that have no notebook."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import PEERS_PYTHON, Row, medians
from benchmarks.wires import HANDSHAKE, MODERN, Stdio
from support.kernels import Kernel


def measure(home: Path, scale: int) -> Iterator[Row]:
    rows, characters = 100 * scale, 90_000 if scale == 1 else 800_000
    source = f"""{rivals.ADD}{rivals.TABLES}
sales, words = make_frame({rows}), ("lorem ipsum dolor sit amet\\n" * {characters})[:{characters}]
def text(): return words
def total(numbers: list[float]): return sum(numbers)
"""
    with ExitStack() as stack:
        kernel = stack.enter_context(closing(Kernel(home)))
        kernel.run(
            f"{source}def frame(): return sales\n"
            "%mcp serve add text total frame --max-result 1000000"
        )
        source += "def frame(): return sales.to_csv()"
        stock = [
            rivals.stock_command(home, peer, source, "(add, text, total, frame)")
            for peer in rivals.SERVERS
        ]
        url = stack.enter_context(rivals.sdk_kernel(home, rivals.ADD, "[add]"))
        for version in (MODERN, HANDSHAKE):
            wires = [stack.enter_context(Stdio(c, version)) for c in (rivals.OURS, *stock)]
            if scale == 1:
                calls = [wire.caller("add", "5", a=2, b=3) for wire in wires]
                yield from _rows(f"stdio: a small call, {version}", calls, 0.5, 3000)
        if scale == 1:
            proxy = stack.enter_context(Stdio(rivals.proxy_command(url)))
            ours, theirs = medians(calls[0], proxy.caller("add", "5", a=2, b=3), runs=100)
            yield Row("stdio: a small call", ours, "SDK in a kernel, by FastMCP's proxy", theirs)
            add = {"name": "add", "arguments": {"a": 2, "b": 3}}
            calls = [wire.prepare("tools/call", add, copies=16) for wire in wires]
            yield from _rows("stdio: 16 calls in flight", calls, 0.25, 300)
            yield from _starts(stock)
        calls = [wire.caller("frame", "revenue") for wire in wires]
        yield from _rows(
            f"stdio: a frame of {rows:,} rows", calls, 0.5 if scale == 1 else None, 500 // scale
        )
        calls = [wire.caller("text", "lorem") for wire in wires]
        yield from _rows(
            f"stdio: a text of {characters // 1000} kB",
            calls,
            0.75 if scale == 1 else None,
            500 // scale,
        )
        numbers = [0.5] * 1000 * scale
        calls = [wire.caller("total", str(len(numbers) // 2), numbers=numbers) for wire in wires]
        yield from _rows(f"stdio: an argument of {len(numbers):,} numbers", calls, None, 300)
    yield from _listing(home, 1000 * scale)


def _rows(
    name: str, calls: list[Callable[[], object]], target: float | None, runs: int
) -> Iterator[Row]:
    ours, *theirs = medians(*calls, runs=runs)
    for peer, time in zip(rivals.SERVERS, theirs, strict=True):
        yield Row(name, ours, peer, time, target if peer == "SDK" else None)


def _starts(stock: list[list[object]]) -> Iterator[Row]:
    def session(command: list[object]) -> Callable[[], None]:
        def run() -> None:
            with Stdio(command) as wire:
                wire.caller("add", "5", a=2, b=3)

        return run

    sessions = [session(command) for command in (rivals.OURS, *stock)]
    yield from _rows("stdio: start, one call, exit", sessions, None, 5)
    ours = [sys.executable, "-m", "jupyter_mcp", "call", "add", "a=2", "b=3"]
    theirs = [PEERS_PYTHON.with_name("fastmcp"), "call", "--command", " ".join(map(str, stock[0]))]
    times = medians(
        lambda: subprocess.run(ours, check=True, capture_output=True),
        lambda: subprocess.run(
            [*theirs, "--target", "add", "--input-json", '{"a":2,"b":3}'],
            check=True,
            capture_output=True,
        ),
        runs=5,
    )
    yield Row("the command: jupyter mcp call", times[0], "fastmcp call", times[1])


def _listing(home: Path, number: int) -> Iterator[Row]:
    source = rivals.many_tools(number)
    stock = [rivals.stock_command(home, peer, source, "many") for peer in rivals.SERVERS]
    with ExitStack() as stack:
        kernel = stack.enter_context(closing(Kernel(home)))
        kernel.run(f"{source}from jupyter_mcp import serve; serve(*many)")
        wires = [stack.enter_context(Stdio(command)) for command in (rivals.OURS, *stock)]
        lists = [_all_pages(wire, number) for wire in wires]
        yield from _rows(f"stdio: tools/list of {number:,} tools", lists, 0.25, 20_000 // number)


def _all_pages(wire: Stdio, number: int) -> Callable[[], object]:
    pages, params, listed = [], {}, 0
    while params.get("cursor", True):
        pages.append(wire.prepare("tools/list", params))
        result = json.loads(pages[-1]())["result"]
        params, listed = {"cursor": result.get("nextCursor")}, listed + len(result["tools"])
    assert listed >= number
    return lambda: [page() for page in pages]
