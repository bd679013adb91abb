"""Shared data through stdio, beside DuckDB in the same kernel, and tools written with pandas."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import (
    Row,
    Work,
    cell_clock,
    in_turns,
    medians,
    row_beside_fastest,
    stopwatch,
)
from benchmarks.wires import Http, Stdio, Wire
from support.cells import saved_cells, write_notebook
from support.kernels import Kernel
from support.servers import JupyterServer
from support.waiting import wait_for

_SETUP = """
import duckdb, polars as pl

def by_hand(sql):
    sales.copy()
    direct.execute(f"CREATE TABLE copied AS FROM sales; {sql.replace('sales', 'copied')}")
    direct.execute("DROP TABLE copied")

direct, sales = duckdb.connect(), make_frame(10)
%mcp serve --allow-writes --max-result 1000000
%mcp share sales --max-recovery-points 1 --max-seconds 300
"""
_WITH_PANDAS = """
import io

def workspace_export(table: str, format: str):
    return globals()[table].to_csv(index=False)

def workspace_import(table: str, format: str, content: str):
    frame = globals()[table] = pd.read_csv(io.StringIO(content))
    return f"{frame.dtypes}{frame.head()}"
"""
_GROUP_BY = "SELECT region, sum(units * price), count(*) FROM sales GROUP BY region"


def measure(home: Path, scale: int) -> Iterator[Row]:
    with closing(Kernel(home)) as kernel:
        kernel.run(rivals.TABLES + _SETUP)
        with Stdio(rivals.OURS) as wire:
            if scale == 1:  # ten times these rows would not fit a small machine
                yield from _reading(kernel, wire, 10_000_000)
            ours, theirs = _changing(kernel, wire, 1_000_000 * scale)
            name = f"data: preview and apply of 100 rows among {scale} million"
            yield Row(name, ours, "a copy, a load and the SQL", theirs, 2)
            if scale > 1:
                yield Row(name, ours, "among 1 million", _changing(kernel, wire, 1_000_000)[0], 15)
            if scale == 1:
                yield from _moving(home, kernel, wire, 1000, ("export", "import"))
                yield from _moving(home, kernel, wire, 10_000, ("export",), target=1)
                yield from _moving(home, kernel, wire, 100_000, ("import",), target=5)
                yield _previewing_wide(kernel, wire)
                yield _deriving(kernel, wire, 10_000_000)
            else:
                yield from _moving(home, kernel, wire, 10_000, ("import",))
        yield from _in_a_cell(kernel, 1_000_000 * scale)
    yield _recording(home, 100 * scale)


def _beside(
    wire: Stdio, ours: Work, kernel: Kernel, statement: str, rounds: int = 5
) -> list[float]:
    """Our time as the host sees it, and that of `statement` as the kernel itself does."""
    # The first call after a cell waits in case another cell follows, which has a row of its own.
    settle = stopwatch(wire.caller("list_tables", "sales"))
    clocks = stopwatch(ours), cell_clock(kernel, statement), settle
    in_turns(*clocks, rounds=1)
    return in_turns(*clocks, rounds=rounds)[:2]


def _reading(kernel: Kernel, wire: Stdio, rows: int) -> Iterator[Row]:
    kernel.run(f"small, large = make_frame(10), make_frame({rows})")
    for tool in ("list_tables", "list_variables"):
        times = []
        for frame in ("large", "small"):
            kernel.run(f"sales = {frame}")
            times += medians(wire.caller(tool, "sales"))
        yield Row(f"data: {tool} with {rows:,} rows", times[0], "with 10 rows", times[1], 1.5)
    frames = {
        "pandas": "large",
        "polars": "pl.from_pandas(large)",
        "pandas, all numbers": "large.assign(region=large.id % 4)",
    }
    for kind, frame in frames.items():
        kernel.run(f"sales = {frame}")
        query = wire.prepare("tools/call", {"name": "query", "arguments": {"sql": _GROUP_BY}})
        ours, theirs = _beside(wire, query, kernel, f"direct.sql({_GROUP_BY!r}).fetchall()")
        groups = json.loads(query())["result"]["structuredContent"]["rows"]
        assert sum(group[2] for group in groups) == rows
        yield Row(f"data: a group-by over {rows:,} rows of {kind}", ours, "DuckDB", theirs, 1.1)
    kernel.run("del large")


def _changing(kernel: Kernel, wire: Stdio, rows: int) -> list[float]:
    kernel.run(f"sales = make_frame({rows})")
    sql = f"UPDATE sales SET units = units + 1 WHERE id % {rows // 100} = 0"
    change = _change(wire, sql, '"rows_updated":100')
    return _beside(wire, change, kernel, f"by_hand({sql!r})")


def _change(wire: Wire, sql: str, expected: str) -> Work:
    """Return work that previews `sql`, whose report must contain `expected`, and applies it."""
    preview = wire.caller("workspace_preview", expected, sql=sql)

    def change() -> None:
        plan_id = json.loads(preview())["result"]["structuredContent"]["plan_id"]
        wire.caller("workspace_apply", "change_id", plan_id=plan_id)

    return change


def _previewing_wide(kernel: Kernel, wire: Stdio) -> Row:
    kernel.run("sales = pd.DataFrame(np.arange(2e6).reshape(1000, 2000)).add_prefix('c')")
    sql = "UPDATE sales SET c1500 = 0 WHERE c900 < 200000"
    preview = wire.caller("workspace_preview", '"rows_updated":100', sql=sql)
    ours, theirs = _beside(wire, preview, kernel, f"by_hand({sql!r})", rounds=3)
    return Row("data: a preview on 2,000 columns", ours, "a copy, a load and the SQL", theirs, 3)


def _deriving(kernel: Kernel, wire: Stdio, rows: int) -> Row:
    kernel.run(f"sales = make_frame({rows}).assign(total=0.0)")
    sql = """
        ALTER TABLE sales DROP COLUMN total; ALTER TABLE sales ADD COLUMN total DOUBLE;
        UPDATE sales SET total = units * price
    """
    by_hand = "direct.sql('SELECT units * price FROM sales').df()"
    ours, theirs = _beside(wire, _change(wire, sql, "columns_added"), kernel, by_hand, rounds=3)
    assert kernel.value("bool((sales.total == sales.units * sales.price).all())")
    name = f"data: preview and apply of a derived column on {rows:,} rows"
    return Row(name, ours, "DuckDB", theirs, 2)


def _in_a_cell(kernel: Kernel, rows: int) -> Iterator[Row]:
    """`%%mcp_sql` beside DuckDB computing the same values into pandas."""
    kernel.run(f"sales = make_frame({rows})")
    jobs = {
        "a group-by": (_GROUP_BY, f"direct.sql({_GROUP_BY!r}).df()"),
        "an update of a column": (
            "UPDATE sales SET revenue = revenue + price",
            "sales['revenue'] = direct.sql('SELECT revenue + price AS r FROM sales').df().r",
        ),
    }
    for job, (sql, by_hand) in jobs.items():
        magic = f"get_ipython().run_cell_magic('mcp_sql', '', {sql!r})"
        clocks = cell_clock(kernel, magic), cell_clock(kernel, by_hand)
        in_turns(*clocks, rounds=1)
        ours, theirs = in_turns(*clocks, rounds=5)
        yield Row(f"data: %%mcp_sql with {job} on {rows:,} rows", ours, "DuckDB", theirs)


def _recording(home: Path, cells: int) -> Row:
    """A change that becomes a cell of the notebook's file, beside one that waits in the journal."""
    setup = f"{rivals.TABLES}sales = make_frame(1000)\n%mcp serve --allow-writes\n%mcp share sales"
    with closing(JupyterServer(home)) as jupyter:
        sources = {f"c{n}": f"x{n} = {n}" for n in range(cells - 1)}
        path = write_notebook(jupyter.home / "recorded.ipynb", **sources, setup=setup)
        kernel = jupyter.open(path.name)
        kernel.run(setup)
        with Http(f"{jupyter.url}mcp", jupyter.token) as wire:
            wait_for(lambda: b"workspace_apply" in wire.prepare("tools/list", {})())
            change = _change(wire, "UPDATE sales SET units = units + 1", '"rows_updated":1000')
            [ours] = medians(change, runs=10)
            recorded = len(saved_cells(path))
            kernel.run("%mcp keep --manual")
            [theirs] = medians(change, runs=10)
        assert cells < recorded == len(saved_cells(path))
    name = f"data: a change that is recorded as a cell, among {cells:,} cells"
    return Row(name, ours, "recorded in the journal only", theirs)


def _moving(
    home: Path,
    kernel: Kernel,
    wire: Stdio,
    rows: int,
    jobs: Sequence[str],
    target: float | None = None,
) -> Iterator[Row]:
    setup = f"{rivals.TABLES}sales = make_frame({rows})\n"
    kernel.run(setup)
    content, tables = (
        kernel.value("sales.to_csv(index=False)"),
        (f"new_{rows}_{n}" for n in count()),
    )
    tools, last_row = "(workspace_export, workspace_import)", content.split()[-1]

    def importing(host: Stdio) -> Work:
        return lambda: host.caller(
            "workspace_import", "revenue", table=next(tables), format="csv", content=content
        )

    with ExitStack() as stack:
        stock = [rivals.stock_command(home, p, setup + _WITH_PANDAS, tools) for p in rivals.PEERS]
        hosts = [wire, *rivals.enter_all(stack, Stdio, stock)]
        calls = {
            "export": (
                h.caller("workspace_export", last_row, table="sales", format="csv") for h in hosts
            ),
            "import": map(importing, hosts),
        }
        peers = [f"{peer} and pandas" for peer in rivals.PEERS]
        for job in jobs:
            name = f"data: {job} of {rows:,} rows as CSV"
            times = medians(*calls[job], runs=10 if rows <= 10_000 else 3)
            yield replace(row_beside_fastest(peers, name, times), target=target)
