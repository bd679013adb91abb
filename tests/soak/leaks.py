"""What the processes hold between rounds, against what they held after the first."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psutil

from jupyter_mcp.gateway.http.replies import _MAX_UNCLAIMED
from jupyter_mcp.gateway.settings import MCPGateway
from jupyter_mcp.kernel.results.page_store import KEPT_PER_OWNER
from soak.books import Finding
from soak.calls import BATCH
from soak.world import SEATS, processes_in

_TASKS = MCPGateway().max_kept + BATCH * len(SEATS)
_BOUNDS = {
    "table KernelLink.calls": 0,
    "table PendingCalls._calls": 0,
    "table Scheduler._jobs": 0,
    "table Session.running": 0,
    "table HttpSession.running": 0,
    "table _SocketPeer._pending": 0,
    "table _LocalPeer._pending": 0,
    "table GatewayLinks.open": 5,
    "table Notebooks.all": 4,
    "table View.memo": 20,  # one for each tool and list, since the latest change to any
    "table PageStore._kept": 2 * KEPT_PER_OWNER,  # the owner's and the guest's
    "table TaskStore.by_id": _TASKS,
    "table TaskStore._by_call": _TASKS,
    "table TaskStore._retries": _TASKS,  # a host that cancels may miss its STILL_RUNNING
    "table KernelLink.repeatable": _TASKS,
    "table HttpSession.event_histories": _MAX_UNCLAIMED,
    "table EventHistory._histories": _MAX_UNCLAIMED,
    "threads jupyter_mcp tool": 64,
    "threads uvloop": 32,  # the default executor of a loop
    "threads asyncio": 32,
}
"""What has a known greatest size at rest. All else is held to its size when it was first seen."""

_PER_CHANGE = {
    "table Keeper._times",
    "table Journal.entries",
    "table ChangeCells._cells",
    "table ChangeCells._outcomes",
    "table History.changes",
    "table History.plans",
    "table OwnSql._changes",
    "table Runner._indexes",
}
"""What may have one entry for each change that was asked for, to a table or a notebook."""

_SPARE_ENTRIES = 8  # for caches that fill late
_SPARE_OTHERS = 4  # threads, tasks and descriptors opened on need, as for the process that draws
_SPARE_BLOCKS = 40_000
_BLOCKS_PER_CELL = 30  # IPython keeps each cell's source and code
_BLOCKS_PER_PAGED = 600  # for a table of 250 rows that is kept for its later pages
_SPARE_BYTES = 64 << 20


@dataclass(frozen=True)
class Reading:
    """One process at rest, after that many `calls`, `cells` and `changes` in the whole soak."""

    sizes: dict
    blocks: int
    resident: int
    modules: int
    calls: int
    cells: int
    changes: int


class Leaks:
    """Adds what it finds to the books.

    Attributes:
        lives: For each role and pid, the first reading since the last import, and the latest.
    """

    def __init__(self, world, books, patience):
        self._world, self._books, self._patience = world, books, patience
        self._usual = {}
        self.lives = {}

    def check(self):
        """What ends by itself gets time to: a stopped thread, or a connection that is closing."""
        looks = [partial(self._excess, *process) for process in self._world.pids.items()]
        authors = len(self._world.folders)
        looks += [partial(self._strays, 1), partial(self._announcements, 2 + authors)]
        self._settle(*looks, nudge=self._world.nudge)
        seen = {name for usual in self._usual.values() for name in usual}
        # Only a bound of 0 is tighter than the usual. The others' holders may not exist at rest.
        for name in _BOUNDS.keys() - seen:
            if _BOUNDS[name] == 0:
                self._books.findings.append(Finding("soak", f"no {name}: was it renamed?"))

    def check_stopped(self):
        self._world.dismiss_outside_host()
        self._settle(partial(self._announcements, 0), partial(self._strays, 0))

    def _settle(self, *looks, nudge=lambda: None):
        give_up = time.monotonic() + self._patience

        def settle(look):
            while (findings := list(look())) and time.monotonic() < give_up:
                time.sleep(0.2)
                nudge()
            self._books.findings.extend(findings)

        with ThreadPoolExecutor(len(looks)) as pool:
            list(pool.map(settle, looks))

    def _announcements(self, serving):
        files = list((self._world.home / "runtime" / "mcp").glob("*.json"))
        if len(files) != serving:
            yield Finding("announcements", f"{len(files)} files for {serving} serving kernels")

    def _read(self, pid):
        port = int((self._world.home / f"probe-{pid}").read_text())
        with socket.create_connection(("127.0.0.1", port)) as probe, probe.makefile() as file:
            blocks, modules, sizes = json.load(file)
        process = psutil.Process(pid)
        cells = self._books.tallies["cells"].total()
        sizes["descriptors"] = process.num_fds()
        changes = self._books.tallies["changes"].total()
        resident = process.memory_info().rss
        return Reading(sizes, blocks, resident, modules, self._books.calls, cells, changes)

    def _excess(self, role, pid):
        now = self._read(pid)
        first = self.lives.get((role, pid), [now])[0]
        if now.modules != first.modules:  # a late import takes memory, and is no leak
            first = now
        self.lives[role, pid] = first, now
        # A restarted process is held to the sizes of the first in its role.
        usual = self._usual.setdefault(role, {})
        bounds = _BOUNDS | dict.fromkeys(_PER_CHANGE, now.changes)
        for name, size in now.sizes.items():
            spare = _SPARE_ENTRIES if name.startswith("table") else _SPARE_OTHERS
            if size > (most := bounds.get(name, usual.setdefault(name, size) + spare)):
                yield Finding(name.split()[0], f"{role} has {name} at {size}, not {most}")
        cells = now.cells - first.cells if role.endswith("kernel") else 0
        blocks, resident = now.blocks - first.blocks, now.resident - first.resident
        paged = now.sizes.get("table PageStore._kept", 0)
        most_blocks = _SPARE_BLOCKS + _BLOCKS_PER_CELL * cells + _BLOCKS_PER_PAGED * paged
        if blocks > most_blocks or resident > _SPARE_BYTES:
            yield Finding("memory", f"{role} grew by {blocks:,} blocks and {resident:,} bytes")

    def _strays(self, open_notebooks):
        """Each folder has `open_notebooks` kernels, and a kernel at most one drawing process."""
        world = self._world
        known = world.pids.values()
        drawing = {world.steady.pid, world.frail.pid}
        for process in processes_in(world.home):
            with suppress(psutil.NoSuchProcess):
                if process.ppid() in drawing and "png_worker.py" in str(process.cmdline()):
                    drawing.remove(process.ppid())
                elif process.pid not in known:
                    yield Finding("processes", f"{process.cmdline()} is left over")
        for folder in world.folders.values():
            if (kernels := len(processes_in(folder))) != open_notebooks:
                yield Finding("processes", f"{folder.name} has {kernels} kernels")
        servers = world.started_servers()
        if len(servers) != (open_notebooks if world.is_long else 0):
            commands = [server.info["cmdline"] for server in servers]
            yield Finding("processes", f"--folder has these servers running: {commands}")
