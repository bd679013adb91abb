"""The processes of a soak, and the faults that strike them.

One notebook, a stdio gateway and a relay to its port last for the whole run, so that a leak has
time to show. The other notebook, its Jupyter Server, a relay to that and a second stdio gateway
are killed and started again. The relays carry a guest's token.

The second stdio gateway has `--folder`, and its host opens a notebook in that Jupyter Server. In
the long form, a third has a folder for which it must start a Jupyter Server itself.
"""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from soak.lines import HttpLine, StdioLine
from soak.users import User
from support.command import jupyter_mcp
from support.folders import FLAGS
from support.hosts import ERAS, HANDSHAKE, MODERN, TASKS
from support.kernels import Kernel
from support.servers import JupyterServer
from support.waiting import wait_for

FAULTS = {
    "kernel": ("frail", "frail port", "authors"),
    "gateway": ("frail stdio", "outside stdio"),
    "jupyter": ("frail", "frail port", "authors", "jupyter", "frail relay"),
}
"""The notebooks and the doors that each fault takes down."""

SEATS = [
    *[("steady stdio", {})] * 3,
    *[("frail stdio", {})] * 3,
    *[("steady relay", {}), ("frail relay", {})] * 2,
    *[
        (door, {"version": era})
        for door in ("jupyter", "steady port", "frail port")
        for era in ERAS
    ],
    ("jupyter", {"version": MODERN, "capabilities": TASKS}),
]
"""The door of each thread that makes calls, and what kind of host it is there."""

_TOKEN = "the-owner-of-a-soak-on-loopback"
_UNUSED = ["jupyterlab", "jupyter_lsp", "notebook", "notebook_shim", "jupyter_server_terminals"]
_CONFIG = """
import sys
sys.path.append({tests!r})
from soak import probe
probe.start({home!r})
c.KernelRestarter.time_to_dead = 0.1
c.KernelRestarter.stable_start_time = 0  # or else a restart may change the kernel's ports
c.MCPGateway.folder_idle_seconds = 1
c.ServerApp.jpserver_extensions = dict.fromkeys({unused!r}, False)
"""


class World:
    """Enter it to start the processes.

    Attributes:
        deaths: How often each notebook and door has been killed.
        down: Those that were killed in this round.
        whole: Clear from a fault until all that it killed is back.
        folders: The `--folder` of each door that has one.
    """

    def __init__(self, home, books, patience, outside):
        self.home, self._books, self._patience = home, books, patience
        self.is_long = outside is not None
        self.folders = {"frail stdio": home / "draft"}
        if outside:
            self.folders["outside stdio"] = outside / "away"
        self._env = {"SOAK_PATIENCE": str(patience), "JUPYTER_MCP_OWNER_TOKEN": _TOKEN}
        self.steady, self.frail = User("steady", books), User("frail", books)
        self.hurried = False
        self.deaths, self.down = Counter(), ()
        self.whole = threading.Event()
        self._stdio = {}
        self._jupyter = None
        self._doomed = []

    def __enter__(self):
        tests = str(Path(__file__).parents[1])
        config = _CONFIG.format(tests=tests, home=str(self.home), unused=_UNUSED)
        for folder in (self.home / ".jupyter", *self.folders.values()):
            folder.mkdir()
        (self.home / ".jupyter" / "jupyter_config.py").write_text(config, encoding="utf-8")
        with ExitStack() as stack:
            stack.callback(self._close)
            with ThreadPoolExecutor() as pool:
                self._guest = pool.submit(self.invite, "guest")
                starts = [pool.submit(self._start_jupyter)]
                doors = dict.fromkeys(self.folders, MODERN) | {"steady stdio": HANDSHAKE}
                starts += [pool.submit(self._start_stdio, era, door) for door, era in doors.items()]
                oauth_guest = pool.submit(self.invite, "oauth")
                kernel = Kernel(self.home, "steady.ipynb", self._env)
                stack.callback(kernel.close)
                self.steady.begin(kernel, self.hurried)
                self._start_stdio(MODERN, "steady relay", self.steady.url)
            for start in starts:
                start.result()
            self.oauth_guest = oauth_guest.result()
            self._stack = stack.pop_all()
        self.whole.set()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _close(self):
        for line in self._stdio.values():
            line.close()
        if self._jupyter:
            self._jupyter.close()
        for server in self.started_servers():
            server.terminate()

    def invite(self, guest):
        return jupyter_mcp(self.home, "token", "create", guest, "--all-notebooks").stdout.strip()

    def _start_stdio(self, era, door, url=None):
        words = ["--folder", str(self.folders[door]), *FLAGS] if door in self.folders else []
        login = {"url": url, "token": self._guest.result()} if url else {}
        findings = self._books.findings
        self._stdio[door] = StdioLine(self.home, era, self._patience, findings, *words, **login)

    def _start_jupyter(self):
        self._jupyter = JupyterServer(self.home, env=self._env)
        with ThreadPoolExecutor() as pool:
            url = self._jupyter.url + "mcp"
            relay = pool.submit(self._start_stdio, HANDSHAKE, "frail relay", url)
            self.frail.begin(self._jupyter.open("frail.ipynb"), self.hurried, self._jupyter)
        relay.result()

    def dismiss_outside_host(self):
        if line := self._stdio.pop("outside stdio", None):
            line.close()

    def started_servers(self):
        """The Jupyter Servers that `--folder` has started."""
        return processes_in(self.home / "runtime" / "mcp-folders")

    def authors_kernels(self):
        return [kernel for folder in self.folders.values() for kernel in processes_in(folder)]

    def nudge(self):
        for door in ("steady relay", "frail relay"):
            self._stdio[door].nudge()

    @property
    def pids(self):
        gateways = {door: line.process.pid for door, line in self._stdio.items()}
        kernels = {f"{user.name} kernel": user.pid for user in (self.steady, self.frail)}
        return kernels | gateways | {"jupyter": self._jupyter.process.pid}

    def behind(self, door):
        """The users of the notebooks that `door` leads to."""
        if door.endswith("stdio"):
            return [self.steady, self.frail]
        return [self.steady if door.startswith("steady") else self.frail]

    def connect(self, door, options):
        if door in self._stdio:
            return self._stdio[door]
        if door == "jupyter":
            url, token = self._jupyter.url + "mcp", self._jupyter.token
            return HttpLine(door, url, token, self._patience, **options)
        return HttpLine("port", self.behind(door)[0].url, _TOKEN, self._patience, **options)

    def strike(self, fault, random):
        """Kill without warning, from the thread of the frail notebook's user."""
        if "frail" in FAULTS[fault] and random.random() < 0.5:
            self.frail.cells.submit("Path('doomed').touch(); time.sleep(3600)")
            wait_for((self.home / "doomed").exists, self._patience)
            (self.home / "doomed").unlink()
        self.whole.clear()
        self.down = FAULTS[fault]
        self.deaths.update(self.down)
        self._books.count(faults=fault)
        if fault == "gateway":
            for door in self.folders:
                self._stdio[door].close()
            return
        self._doomed = self.authors_kernels()
        if fault == "jupyter":  # the authors' kernels must then end by themselves
            victims = [psutil.Process(self._jupyter.process.pid), *self.started_servers()]
        else:
            victims = self._doomed
        for process in [*victims, psutil.Process(self.frail.pid)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def await_kernels(self):
        """Wait for the end of the authors' kernels that the last fault killed or orphaned."""
        wait_for(lambda: not set(self._doomed) & set(self.authors_kernels()), self._patience)

    def mend(self, fault):
        if fault == "gateway":
            for door in self.folders:
                self._start_stdio(
                    HANDSHAKE if self._stdio[door].version == MODERN else MODERN, door
                )
        elif fault == "jupyter":
            self._jupyter.close()
            self._stdio["frail relay"].close()
            self._start_jupyter()
        else:  # Jupyter restarts the kernels
            old = self.frail.cells
            old.client.stop_channels()
            self.frail.begin(self._jupyter.attach(old.kernel_id), self.hurried, self._jupyter)
        self.whole.set()


def processes_in(folder):
    """The processes that run in `folder`. An orphan keeps its folder when it loses its parent."""
    processes = psutil.process_iter(["cwd", "cmdline"])
    return [each for each in processes if each.info["cwd"] == str(folder)]
