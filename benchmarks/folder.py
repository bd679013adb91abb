"""A host that starts from nothing, beside Datalayer's jupyter-mcp-server.

Each side is an extension in a running Jupyter Server of its own, reached over HTTP, with no tab
open. Each does the job in the fewest calls that its tools allow.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

import psutil

from benchmarks.harness import PEERS_PYTHON, Row, in_turns
from benchmarks.lab import PEER
from benchmarks.wires import Http
from support.servers import JupyterServer
from support.waiting import wait_for

SETTINGS = [f"--MCPGateway.folder{given}" for given in ("=.", "_allow=edit", "_allow=exec")]


class Job:
    """One side's host. It counts its calls, and checks that each result holds what it should."""

    def __init__(self, jupyter: JupyterServer, cells: int) -> None:
        self.host = Http(f"{jupyter.url}mcp", jupyter.token)
        self.sources = ["x = 424200\nx", *["x += 1\nx"] * (cells - 1)]
        self.calls = 0
        self._jupyter = jupyter
        self._numbers = count()

    def call(self, tool: str, expected: object = "", **arguments: object) -> None:
        self.calls += 1
        self.host.caller(tool, str(expected), **arguments)

    def clock(self, work: Callable[["Job", str], None]) -> Callable[[], float]:
        def timed() -> float:
            for session in self._jupyter.api.get("api/sessions").json():
                self._jupyter.api.delete(f"api/sessions/{session['id']}")
            self.calls = 0
            start = time.perf_counter()
            work(self, f"job{next(self._numbers)}")
            return (time.perf_counter() - start) * 1000

        return timed

    def iopub_connections(self) -> int:
        """How many sockets of Jupyter Server are connected to its only kernel's IOPub channel."""
        [file] = self._jupyter.home.glob("runtime/kernel-*.json")
        port = json.loads(file.read_bytes())["iopub_port"]
        sockets = psutil.Process(self._jupyter.process.pid).net_connections("tcp4")
        return sum(each.status == "ESTABLISHED" and each.raddr.port == port for each in sockets)

    def list_characters(self) -> int:
        tools = json.loads(self.host.prepare("tools/list", {})())["result"]["tools"]
        return len(json.dumps(tools, separators=(",", ":")))


def _ours(job: Job, name: str) -> None:
    job.call("open_notebook", path=f"{name}.ipynb", create=True)
    for index, source in enumerate(job.sources):
        job.call("run_cells", 424200 + index, source=source)
    job.call("restart_notebook", 424199 + len(job.sources), run_all=True)


def _theirs(job: Job, name: str) -> None:
    path = f"{name}.ipynb"
    job.call("use_notebook", notebook_name=name, notebook_path=path, mode="create", kernel_id="NEW")
    for index, source in enumerate(job.sources):
        job.call("insert_execute_code_cell", 424200 + index, cell_index=index, cell_source=source)
    subscribers = job.iopub_connections()
    job.call("restart_notebook", notebook_name=name)
    # The peer keeps its client across a restart. A cell that runs before that client's IOPub socket
    # has reconnected is never seen to end. The wait overlaps the kernel's start, and is not a call.
    wait_for(lambda: job.iopub_connections() >= subscribers)
    for index in range(len(job.sources)):
        job.call("execute_cell", 424200 + index, cell_index=index, stream=False)


def measure(home: Path, scale: int) -> Iterator[Row]:
    cells = 10 * scale
    for side in ("ours", "theirs"):
        (home / side).mkdir()
    with (
        closing(JupyterServer(home / "ours", *SETTINGS)) as our_server,
        closing(JupyterServer(home / "theirs", python=PEERS_PYTHON)) as their_server,
    ):
        ours, theirs = Job(our_server, cells), Job(their_server, cells)
        clocks = ours.clock(_ours), theirs.clock(_theirs)
        times = in_turns(*clocks, rounds=3 if scale == 1 else 1)  # 100 cells take the peer 25 s
        job = f"create a notebook, add and run {cells} cells, restart, run all"
        yield Row(job, times[0], PEER, times[1], target=0.5)
        yield Row(f"calls for those {cells} cells", ours.calls, PEER, theirs.calls, 1, "calls")
        if scale == 1:
            sizes = ours.list_characters(), theirs.list_characters()
            yield Row("the list of tools for that job", sizes[0], PEER, sizes[1], 0.5, "characters")
