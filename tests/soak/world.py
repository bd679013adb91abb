"""The processes of a soak, and the faults that strike them.

One notebook, a stdio gateway and a relay to its port last for the whole run, so that a leak has
time to show. The other notebook, its Jupyter Server, a relay to that and a second stdio gateway
are killed and started again. The relays carry a guest's token.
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
from support.hosts import ERAS, HANDSHAKE, MODERN, TASKS
from support.kernels import Kernel
from support.servers import JupyterServer
from support.waiting import wait_for

FAULTS = {
    "kernel": ("frail", "frail port"),
    "gateway": ("frail stdio",),
    "jupyter": ("frail", "frail port", "jupyter", "frail relay"),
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
_CONFIG = """
import sys
sys.path.append({tests!r})
from soak import probe
probe.start({home!r})
"""


class World:
    """Enter it to start the processes.

    Attributes:
        deaths: How often each notebook and door has been killed.
        down: Those that were killed in this round.
        whole: Clear from a fault until all that it killed is back.
    """

    def __init__(self, home, books, patience):
        self.home, self._books, self._patience = home, books, patience
        self._env = {"SOAK_PATIENCE": str(patience), "JUPYTER_MCP_OWNER_TOKEN": _TOKEN}
        self.steady, self.frail = User("steady", books), User("frail", books)
        self.hurried = False
        self.deaths, self.down = Counter(), ()
        self.whole = threading.Event()
        self._stdio = {}
        self._jupyter = None

    def __enter__(self):
        config = _CONFIG.format(tests=str(Path(__file__).parents[1]), home=str(self.home))
        (self.home / ".jupyter").mkdir()
        (self.home / ".jupyter" / "jupyter_config.py").write_text(config, encoding="utf-8")
        self._guest = jupyter_mcp(self.home, "token", "create", "guest", "--all-notebooks").stdout
        with ExitStack() as stack:
            stack.callback(self._close)
            with ThreadPoolExecutor() as pool:
                starts = [pool.submit(self._start_jupyter), pool.submit(self._start_stdio, MODERN)]
                starts.append(pool.submit(self._start_stdio, HANDSHAKE, "steady stdio"))
                kernel = Kernel(self.home, "steady.ipynb", self._env)
                stack.callback(kernel.close)
                self.steady.begin(kernel, self.hurried)
                self._start_stdio(MODERN, "steady relay", self.steady.url)
            for start in starts:
                start.result()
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

    def _start_stdio(self, era, door="frail stdio", url=None):
        findings = self._books.findings
        self._stdio[door] = StdioLine(self.home, era, self._patience, findings, url, self._guest)

    def _start_jupyter(self):
        self._jupyter = JupyterServer(self.home, "--KernelManager.autorestart=False", env=self._env)
        self.frail.begin(self._jupyter.open("frail.ipynb"), self.hurried)
        self._start_stdio(HANDSHAKE, "frail relay", self._jupyter.url + "mcp")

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
            self._stdio["frail stdio"].close()
            return
        if fault == "jupyter":
            self._jupyter.process.kill()
        with suppress(psutil.NoSuchProcess):  # a kernel ends itself soon after its server
            psutil.Process(self.frail.pid).kill()

    def mend(self, fault):
        if fault == "gateway":
            self._start_stdio(HANDSHAKE if self._stdio["frail stdio"].version == MODERN else MODERN)
        elif fault == "jupyter":
            self._jupyter.close()
            self._stdio["frail relay"].close()
            self._start_jupyter()
        else:
            old = self.frail.cells
            old.client.stop_channels()
            self._jupyter.api.post(f"api/kernels/{old.kernel_id}/restart").raise_for_status()
            self.frail.begin(self._jupyter.attach(old.kernel_id), self.hurried)
        self.whole.set()
