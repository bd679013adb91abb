"""A group-by on a parquet file that is shared without being loaded, beside DuckDB on the file."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import Row, Work, cell_clock, in_turns, resident_megabytes, stopwatch
from benchmarks.wires import Stdio
from support.kernels import Kernel

_SETUP = """
import os, duckdb, polars as pl
from pathlib import Path

direct = duckdb.connect()
direct.sql('''
    SELECT range AS id, ['north', 'south', 'east', 'west'][(hash(range) % 4)::INT + 1] AS region,
        (hash(range + 1) % 100)::INT AS units, hash(range + 2) % 10000 / 100 AS price
    FROM range({rows})
''').write_parquet({file!r})
sales = Path({file!r})
%mcp share sales --max-seconds 300
"""
_GROUP_BY = "SELECT region, sum(units * price), count(*) FROM {} GROUP BY region"


def measure(home: Path, scale: int) -> Iterator[Row]:
    rows, file = 5_000_000 * scale, str(home / "sales.parquet")
    holders = {
        "a Path": f"Path({file!r})",
        "a LazyFrame": f"pl.scan_parquet({file!r})",
        "a LazyFrame with a step": f"pl.scan_parquet({file!r}).drop('id')",
    }
    with closing(Kernel(home)) as kernel:
        kernel.run(_SETUP.format(rows=rows, file=file))
        pid = kernel.value("os.getpid()")
        direct = cell_clock(kernel, f"direct.sql({_GROUP_BY.format(repr(file))!r}).fetchall()")
        with Stdio(rivals.OURS) as wire:
            arguments = {"sql": _GROUP_BY.format("sales")}
            query = wire.prepare("tools/call", {"name": "query", "arguments": arguments})
            # The first call after a cell waits in case another cell follows.
            settle = stopwatch(wire.caller("list_tables", "sales"))
            for holder, code in holders.items():
                kernel.run(f"sales = {code}")
                name = f"lazy tables: a group-by on {rows:,} rows of parquet, as {holder}"
                growth = _peak_growth(pid, query)
                groups = json.loads(query())["result"]["structuredContent"]["rows"]
                assert sum(group[2] for group in groups) == rows
                ours, theirs, _ = in_turns(stopwatch(query), direct, settle, rounds=3)
                yield Row(name, ours, "DuckDB", theirs, 1.2 if scale > 1 else None)
                size = Path(file).stat().st_size / 1e6
                bound = 0.5 if scale > 1 else None  # loading the file would take several times it
                yield Row(f"{name}: peak growth", growth, "the file's size", size, bound, "MB")


def _peak_growth(pid: int, work: Work) -> float:
    """The most megabytes by which a process grows during `work`."""
    samples = [resident_megabytes(pid)]
    thread = threading.Thread(target=work)
    thread.start()
    while thread.is_alive():
        samples.append(resident_megabytes(pid))
        thread.join(0.01)
    return max(samples) - samples[0]
