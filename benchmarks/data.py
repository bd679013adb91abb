"""Queries and changes through stdio, beside DuckDB called directly in the same kernel."""

import json
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import Row, medians
from benchmarks.wires import Stdio
from support.kernels import Kernel

SETUP = """
import time
import duckdb, numpy as np, pandas as pd, polars as pl, psutil

def make(rows):
    random = np.random.default_rng(0)
    regions = pd.Series(["north", "south", "east", "west"])
    return pd.DataFrame({
        "id": np.arange(rows),
        "region": regions.take(random.integers(0, 4, rows)).array,
        "units": random.integers(1, 20, rows),
        "price": random.random(rows),
    })

def timed(function):
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1000

def by_hand(sql):
    sales.copy()
    direct.execute(f"CREATE TABLE copied AS FROM sales; {sql.replace('sales', 'copied')}")
    direct.execute("DROP TABLE copied")

direct, sales = duckdb.connect(), make(10)
%mcp serve --allow-writes
%mcp share sales --max-recovery-points 1 --max-seconds 300
"""
GROUP_BY = "SELECT region, sum(units * price), count(*) FROM sales GROUP BY region"


def measure(home: Path, scale: int) -> Iterator[Row]:
    with closing(Kernel(home)) as kernel:
        kernel.run(SETUP)
        with Stdio(rivals.OURS) as wire:
            if scale == 1:  # ten times these rows would not fit a small machine
                yield from _reading(kernel, wire, 10_000_000)
            ours, theirs = _changing(kernel, wire, 1_000_000 * scale)
            name = f"data: preview and apply of 100 rows among {scale} million"
            yield Row(name, ours, "a copy, a load and the SQL", theirs, 2)
            if scale > 1:
                yield Row(name, ours, "among 1 million", _changing(kernel, wire, 1_000_000)[0], 15)


def _beside(ours: Callable[[], object], kernel: Kernel, code: str, runs: int) -> list[float]:
    """Our time as the host sees it, and that of `code` as the kernel itself does."""
    pairs = [
        (medians(ours, runs=1)[0], kernel.value(f"timed(lambda: {code})")) for _ in range(runs + 1)
    ]
    return [statistics.median(times) for times in zip(*pairs[1:], strict=True)]


def _reading(kernel: Kernel, wire: Stdio, rows: int) -> Iterator[Row]:
    kernel.run(f"small, large = make(10), make({rows})")
    for tool in ("list_tables", "list_variables"):
        times = []
        for frame in ("large", "small"):
            kernel.run(f"sales = {frame}")
            times += medians(wire.caller(tool, "sales"), runs=300)
        yield Row(f"data: {tool} with {rows:,} rows", times[0], "with 10 rows", times[1], 1.5)
    for library, frame in (("pandas", "large"), ("polars", "pl.from_pandas(large)")):
        kernel.run(f"sales = {frame}")
        query = wire.caller("query", "north", sql=GROUP_BY)
        ours, theirs = _beside(query, kernel, f"direct.sql({GROUP_BY!r}).fetchall()", 9)
        yield Row(f"data: a group-by over {rows:,} rows of {library}", ours, "DuckDB", theirs, 1.2)
    kernel.run("del large")


def _changing(kernel: Kernel, wire: Stdio, rows: int) -> list[float]:
    kernel.run(f"sales = make({rows})")
    sql = f"UPDATE sales SET units = units + 1 WHERE id % {rows // 100} = 0"
    preview = wire.caller("workspace_preview", '"rows_updated":100', sql=sql)

    def change() -> None:
        plan_id = json.loads(preview())["result"]["structuredContent"]["plan_id"]
        wire.caller("workspace_apply", "change_id", plan_id=plan_id)

    return _beside(change, kernel, f"by_hand({sql!r})", 7)
