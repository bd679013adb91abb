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
from support.cells import write_notebook
from support.servers import JupyterServer

PEER = "jupyter-mcp-server"
PATH = "analysis.ipynb"
CELL = "c5"
Work = dict[str, Callable[[], object]]

# JupyterLab draws a long notebook over minutes, and each frame takes longer as it goes.
DRAWN = "notebook.content.widgets.every(cell => !cell.isPlaceholder())"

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
        yield from _compare(*work, size, "no tab")
        tab = Tab(browser, ours)
        with closing(Tab(browser, theirs, ours=False)) as their_tab:
            for opened in (tab, their_tab):
                opened.page.wait_for_function(DRAWN, polling=500, timeout=900_000)
            yield from _compare(*work, size, "open in a tab")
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


def _compare(ours: Work, theirs: Work, size: int, case: str) -> Iterator[Row]:
    # A side's tab goes on drawing into the other's turn, so a turn has to outlast that.
    runs = 100 if size == 10 else 20
    for name in ours:
        times = medians(ours[name], theirs[name], runs=runs, rounds=4)
        yield Row(f"{name} ({size:,} cells, {case})", times[0], PEER, times[1], target=0.5)


def _our_work(jupyter: JupyterServer) -> Work:
    host, numbers = Http(f"{jupyter.url}mcp", jupyter.token), count()
    read = host.caller("read_notebook", "# step 5", cell_ids=[CELL])
    said = read()

    def edit() -> None:
        nonlocal said
        [version] = re.findall(r"version (\w+)", said.decode())
        said = _call(host, "edit_cell", cell_id=CELL, version=version, source=_source(numbers))

    edit()
    return {
        "read a cell": read,
        "read the outline": host.caller("read_notebook", "# step 9"),
        "edit a cell": edit,
        "run a cell": host.caller("run_cells", "424242", cell_ids=[CELL]),
    }


def _their_work(jupyter: JupyterServer, size: int) -> Work:
    host, numbers = Http(f"{jupyter.url}mcp", jupyter.token), count()
    kernel = jupyter.open(PATH).kernel_id
    _call(host, "use_notebook", notebook_name="n", notebook_path=PATH, kernel_id=kernel)

    def edit() -> None:
        _call(host, "overwrite_cell_source", cell_index=5, cell_source=_source(numbers))

    edit()
    return {
        "read a cell": host.caller("read_cell", "Cell 5", cell_index=5),
        "read the outline": host.caller("read_notebook", "# step 9", notebook_name="n", limit=size),
        "edit a cell": edit,
        "run a cell": host.caller("execute_cell", "424242", cell_index=5, stream=False),
    }


def _call(host: Http, tool: str, **arguments: object) -> bytes:
    return host.prepare("tools/call", {"name": tool, "arguments": arguments})()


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
