"""The person at a notebook, whose cells must run and print as if no host were there."""

from pathlib import Path

from soak.books import Finding
from soak.calls import HURRIED_WAIT
from support.kernels import SERVER
from support.waiting import wait_for

_FIRST_CELL = Path(__file__).with_name("notebook.py").read_text(encoding="utf-8")
_EDITED = """
def edited(nonce: str, seconds: float, ctx: Context):
    return blocking(nonce, seconds, ctx) + " {}"
"""
# Nothing connects to this name. It makes both ports replicas, which share their sign-ins.
_OPTIONS = "port=0, oauth=True, public_url='https://mcp.example/mcp', allow_writes=True"
_KEEPING = ["%mcp keep --manual", "%mcp keep --auto", "%mcp keep"]
_BODIES = {
    "quick": "pass",
    "sleeping": "time.sleep({})",
    "computing": "end = time.monotonic() + {} / 4\nwhile time.monotonic() < end: pass",
    "awaiting": "await asyncio.sleep({})",
}


class User:
    """One thread runs its cells.

    Attributes:
        edition: The number of the latest definition of `edited` whose cell has ended.
        url: That of `--port`.
        replayed: The table's rows once the latest kernel had run the recorded cells.
    """

    PAUSE = 0.5
    is_warm = True

    def __init__(self, name, books):
        self.name = name
        self.edition = 0
        self._books = books

    def begin(self, cells, hurried, jupyter=None):
        """Run the notebook from the top, in a new kernel."""
        self.cells = cells
        self.pid = cells.value("__import__('os').getpid()")
        cells.run("%load_ext jupyter_mcp\n" + _FIRST_CELL + _EDITED.format(self.edition))
        self.serve(hurried)
        self.url = cells.value(f"{SERVER}.port.local_url")
        if jupyter:
            self._replay(jupyter)
        cells.run("%mcp share entries")

    def _replay(self, jupyter):
        """Keep what the journal holds and run all recorded cells, and then start from nothing."""
        route = f"api/contents/{self.name}.ipynb"
        wait_for(lambda: "cannot be edited" not in self.cells.run("%mcp keep").text)
        model = jupyter.api.get(route).raise_for_status().json()
        for cell in model["content"]["cells"]:
            self.cells.run(cell["source"])
        self.replayed = self.cells.value("list(entries.nonce)")
        model["content"]["cells"] = []
        jupyter.api.put(route, json=model).raise_for_status()
        self.cells.run("entries = entries[:0]")

    def serve(self, hurried):
        limits = f"wait={HURRIED_WAIT}, max_queue=5" if hurried else "wait=3600"
        self._run([f"server = __import__('jupyter_mcp').serve(edited, {_OPTIONS}, {limits})"])

    def work(self, random):
        """Run a cell, or several at once as Run All does."""
        if random.random() < 0.3:
            self.cells.run(random.choice(_KEEPING))
        kinds = random.choices([*_BODIES, "redefining"], k=random.choice([1, 1, 1, 3]))
        bodies = _BODIES | {"redefining": _EDITED.format(self.edition + 1)}
        self._run([bodies[kind].format(random.uniform(0, 2 * HURRIED_WAIT)) for kind in kinds])
        self.edition += "redefining" in kinds
        for kind in kinds:
            self._books.count(cells=kind)

    def _run(self, bodies):
        code = "in_cell = True\nprint('begun')\n{}\nprint('ended')\nin_cell = False"
        for request in [self.cells.submit(code.format(body)) for body in bodies]:
            cell = self.cells.finish(request)
            if cell.error or cell.text != "begun\nended\n":
                raise Finding("cells", f"a cell of {self.name} gave {cell.text or cell.error!r}")
        for message in self.cells.unclaimed:
            if message["msg_type"] in ("stream", "display_data", "error"):
                raise Finding("cells", f"{self.name} showed {message['content']}")
        self.cells.unclaimed.clear()
