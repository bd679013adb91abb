"""What serving costs the kernel and its user."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import psutil

from benchmarks import rivals
from benchmarks.harness import (
    Clock,
    Row,
    in_turns,
    medians,
    resident_megabytes,
    row_beside_fastest,
    stopwatch,
)
from benchmarks.wires import Stdio
from support.hosts import text_of
from support.kernels import Kernel


def measure(home: Path, scale: int) -> Iterator[Row]:
    if scale == 1:
        yield from _first_serve(home)
        yield from _cancel_and_endurance(home)
        yield from _registering(home)
    yield _own_cell(home, 1000 * scale)
    yield from _large_frame(home, 10_000_000 if scale == 1 else 30_000_000)


def _first_serve(home: Path) -> Iterator[Row]:
    def cost(serve: Callable[[Kernel], object]) -> tuple[float, float]:
        with closing(Kernel(home)) as kernel:
            kernel.run(rivals.ADD)
            before = resident_megabytes(kernel.pid)
            return stopwatch(lambda: serve(kernel))(), resident_megabytes(kernel.pid) - before

    samples = [
        (
            *cost(lambda kernel: kernel.run("%mcp serve add")),
            *cost(lambda kernel: rivals.serve_in_thread(kernel, "SDK", "", "[add]")),
        )
        for _ in range(3)
    ]
    our_time, our_memory, time_, memory = map(statistics.median, zip(*samples, strict=True))
    peer = "starting the SDK in a kernel"
    yield Row("the first %mcp serve: time", our_time, peer, time_, 0.25)
    yield Row("the first %mcp serve: added memory", our_memory, peer, memory, 0.25, "MB")


def _registering(home: Path) -> Iterator[Row]:
    """Whole cells that define new functions and offer them. Each is then checked and undone."""
    stems = (f"tool{number}" for number in count())

    def clock(kernel: Kernel, number: int, cell: str, undo: str) -> Clock:
        def offer() -> float:
            stem = next(stems)
            source = rivals.many_tools(number, stem)
            names = " ".join(f"{stem}_{index}" for index in range(number))
            took = stopwatch(lambda: kernel.run(cell.format(source=source, names=names)))()
            kernel.run(undo.replace("NAMES", names))
            return took

        return offer

    ways = {
        "%mcp add": "{source}%mcp add {names}",
        "%%mcp_tool": "%%mcp_tool\n{source}",
        "serve()": "{source}server = serve(*many)",
        "@tool": "{source}for function in many: tool(function)",
    }
    stock_cell = "{source}for function in many: server.tool()(function)"
    stock_undo = "assert len(await server.list_tools()) == len(many)"
    with ExitStack() as stack:
        ours = stack.enter_context(closing(Kernel(home)))
        ours.run("from jupyter_mcp import serve, tool\n%mcp serve")
        kernels = rivals.enter_all(stack, rivals.stock_kernel, [home, home])
        resets = [rivals.stock_source(peer, "", "()") for peer in rivals.PEERS]
        for kernel, reset in zip(kernels, resets, strict=True):
            kernel.run(reset)
        for number in (10, 100):
            clocks = [clock(ours, number, cell, "%mcp remove NAMES") for cell in ways.values()]
            clocks += [
                clock(kernel, number, stock_cell, stock_undo + reset)
                for kernel, reset in zip(kernels, resets, strict=True)
            ]
            *times, sdk, fastmcp = in_turns(*clocks, rounds=5)
            for way, took in zip(ways, times, strict=True):
                name = f"{way}: a cell with {number} new functions"
                yield row_beside_fastest(rivals.PEERS, name, [took, sdk, fastmcp])


def _own_cell(home: Path, number: int) -> Row:
    source = rivals.many_tools(number)
    with (
        closing(Kernel(home)) as serving,
        closing(Kernel(home)) as plain,
        Stdio(rivals.OURS) as host,
    ):
        defining = plain.submit(source)
        serving.run(f"{source}from jupyter_mcp import serve; serve(*many)")
        plain.finish(defining)
        host.caller("tool_1", "null", region="a")
        cells = (lambda: serving.run("x = 1; print(x)"), lambda: plain.run("x = 1; print(x)"))
        ours, theirs = medians(*cells, runs=1_000_000 // number, rounds=100)
    target = 1.05 if number == 1000 else None
    return Row(f"a user's cell, with {number:,} tools served", ours, "with none", theirs, target)


def _large_frame(home: Path, rows: int) -> Iterator[Row]:
    with closing(Kernel(home)) as kernel, Stdio(rivals.OURS) as host:
        kernel.run(f"{rivals.TABLES}frames = make_frame(1000), make_frame({rows})")
        kernel.run("def frame(large: bool): return frames[large]\n%mcp serve frame")
        small = host.caller("frame", "revenue", large=False)
        before = resident_megabytes(kernel.pid)
        ours, theirs = medians(host.caller("frame", "revenue", large=True), small, runs=300)
        yield Row(f"stdio: a frame of {rows:,} rows", ours, "one of 1,000", theirs, 2)
        after = resident_megabytes(kernel.pid)
        name = f"the kernel's memory after calls for {rows:,} rows"
        yield Row(name, after, "before them", before, 1.05, "MB")


def _cancel_and_endurance(home: Path) -> Iterator[Row]:
    source = f"""{rivals.ADD}
import time
from jupyter_mcp import Context
def endless(ctx: Context):
    global stopped
    try:
        ctx.log("begun")
        time.sleep(1000)
    finally:
        stopped = time.time()
def when(): return stopped
%mcp serve add endless when
"""
    with closing(Kernel(home)) as kernel, Stdio(rivals.OURS) as host:
        kernel.run(source)
        add = host.caller("add", "5", a=2, b=3)
        stops = statistics.median(_cancel(host) for _ in range(200))
        yield Row(
            "stdio: cancel until the function stops", stops, "a small call", *medians(add), 10
        )

        processes = {
            "kernel": psutil.Process(kernel.pid),
            "gateway": psutil.Process(host.process.pid),
        }
        ten = host.prepare("tools/call", {"name": "add", "arguments": {"a": 2, "b": 3}}, copies=10)
        medians(ten, runs=100)  # past the cap on the log of calls
        before = {name: _holdings(process) for name, process in processes.items()}
        for _ in range(10_000):
            ten()
        for name, process in processes.items():
            for (unit, now), then in zip(
                _holdings(process).items(), before[name].values(), strict=True
            ):
                holding = "memory" if unit == "MB" else unit
                title = f"the {name}'s {holding} after 100,000 calls"
                yield Row(title, now, "before them", then, 1.05, unit)


def _cancel(host: Stdio) -> float:
    number = next(host.ids)
    host.notify(host.template("tools/call", {"name": "endless"}) % number)
    while b"begun" not in host.process.stdout.readline():
        pass
    start = time.time()
    host.notify(
        b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}' % number
    )
    reply = host.result("tools/call", {"name": "when"})
    return (float(text_of(reply)) - start) * 1000


def _holdings(process: psutil.Process) -> dict[str, float]:
    memory = resident_megabytes(process.pid)
    return {"MB": memory, "threads": process.num_threads(), "descriptors": process.num_fds()}
