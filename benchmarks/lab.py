"""The cell tools beside Datalayer's jupyter-mcp-server, and what an open panel costs.

Each side is an extension in a Jupyter Server of its own, reached over HTTP with Jupyter's token.
Theirs has jupyter-collaboration, which it needs to work on an open notebook.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import nbformat

from benchmarks.harness import PEERS_PYTHON, Row, medians
from benchmarks.wires import Http
from support.browser import Tab, chromium, start_app
from support.cells import succeed, versions, write_notebook
from support.hosts import HttpHost
from support.servers import JupyterServer

PEER = "jupyter-mcp-server"
PATH = "analysis.ipynb"
CELL = "c5"
Work = dict[str, Callable[[], object]]

# From a click on the newest call until its arguments show, timed in the page.
UNFOLD = """async () => {
    const row = document.querySelector('[aria-label=Calls] > li');
    for (const shown of [true, false]) {
        row.querySelector('button').click();
        while (!!row.querySelector('pre') != shown) await new Promise(requestAnimationFrame);
    }
}"""


def measure(home: Path, scale: int) -> Iterator[Row]:
    size = 10 if scale == 1 else 1000
    with ExitStack() as stack:
        browser = stack.enter_context(chromium())
        ours = stack.enter_context(closing(start_app(_folder(home / "ours", size))))
        theirs = start_app(_folder(home / "theirs", size), python=PEERS_PYTHON)
        stack.enter_context(closing(theirs))
        kernel = ours.open(PATH)
        kernel.run(
            "def add(a: int, b: int): return a + b\n%mcp serve add --allow-edit --allow-exec"
        )
        work = _our_work(ours), _their_work(theirs, size)
        yield from _compare(*work, f"{size:,} cells, no tab")
        tab = Tab(browser, ours)
        with closing(Tab(browser, theirs, ours=False)):
            yield from _compare(*work, f"{size:,} cells, open in a tab")
        if scale == 1:
            yield from _panel(ours, tab)


def _folder(folder: Path, size: int) -> Path:
    output = nbformat.v4.new_output("stream", text="a line of output\n" * 3)
    cells = {
        f"c{n}": nbformat.v4.new_code_cell(f"# step {n}\nx = {n}\nx + 1", outputs=[output])
        for n in range(size)
    }
    folder.mkdir()
    write_notebook(folder / PATH, **cells)
    return folder


def _compare(ours: Work, theirs: Work, case: str) -> Iterator[Row]:
    for name in ours:
        times = medians(ours[name], theirs[name], runs=20, rounds=4)
        yield Row(f"{name} ({case})", times[0], PEER, times[1], target=0.5)


def _expecting(host: HttpHost, expected: str, tool: str, **arguments: object) -> Callable[[], None]:
    def call() -> None:
        result = host.call(tool, **arguments)
        assert not result.get("isError"), result
        assert expected in str(result["content"]), result

    return call


def _our_work(jupyter: JupyterServer) -> Work:
    host, numbers = HttpHost(f"{jupyter.url}mcp", jupyter.token), count()
    version = versions(host)[CELL]

    def edit() -> None:
        nonlocal version
        said = succeed(host, "edit_cell", cell_id=CELL, version=version, source=_source(numbers))
        version = re.findall(r"version (\w+)", said)[0]

    return {
        "read a cell": _expecting(host, "# step 5", "read_notebook", cell_ids=[CELL]),
        "read the outline": _expecting(host, "# step 9", "read_notebook"),
        "edit a cell": edit,
        "run a cell": _expecting(host, "424242", "run_cells", cell_ids=[CELL]),
    }


def _their_work(jupyter: JupyterServer, size: int) -> Work:
    host, numbers = HttpHost(f"{jupyter.url}mcp", jupyter.token), count()
    kernel = jupyter.open(PATH).kernel_id
    succeed(host, "use_notebook", notebook_name="n", notebook_path=PATH, kernel_id=kernel)

    def edit() -> None:
        succeed(host, "overwrite_cell_source", cell_index=5, cell_source=_source(numbers))

    return {
        "read a cell": _expecting(host, "# step 5", "read_cell", cell_index=5),
        "read the outline": _expecting(
            host, "# step 9", "read_notebook", notebook_name="n", limit=size
        ),
        "edit a cell": edit,
        "run a cell": _expecting(host, "424242", "execute_cell", cell_index=5, stream=False),
    }


def _source(numbers: Iterator[int]) -> str:
    return f"# step 5, edit {next(numbers)}\n424240 + 2"


def _panel(jupyter: JupyterServer, tab: Tab) -> Iterator[Row]:
    jupyter.open("unwatched.ipynb").run("def add(a: int, b: int): return a + b\n%mcp serve add")
    tab.section("Calls")

    def burst(notebook: str) -> Callable[[], object]:
        # Whole bursts are timed: a median of single calls would miss the few that an update delays.
        call = Http(f"{jupyter.url}mcp/{notebook}", jupyter.token).caller("add", "3", a=1, b=2)
        return lambda: [call() for _ in range(1000)]

    def unfolding() -> float:
        total = jupyter.attach(tab.kernel_id).value("__import__('jupyter_mcp').serve().log.total")
        tab.panel.get_by_text(f"of {total:,} calls").wait_for()
        return medians(lambda: tab.page.evaluate(UNFOLD), runs=30)[0]

    before = unfolding()
    watched, unwatched = medians(burst("analysis"), burst("unwatched"), runs=10)
    yield Row("1,000 calls with the panel open", watched, "no tab", unwatched, target=1.1)
    yield Row("unfold a call in the panel after 10,000 more", unfolding(), "before them", before)
