"""A host that writes a notebook of its own with `--folder`. Each cell has a nonce.

No cell that was acknowledged may be lost or doubled, the notebook has one kernel while it is open
and none afterwards, and no call may see the middle of a run of all cells.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from jupyter_mcp.kernel.expected_cells import _RUN_SECONDS
from soak.books import Finding
from soak.workflow import Interrupted, Record, Workflow
from support.cells import saved_cells
from support.hosts import text_of

_CELL = "globals().setdefault('ran', []).append({0!r}); __import__('time').sleep({1}); print({0!r})"
_RAN = "print(*globals().get('ran', ()))"
_MOST_CELLS = 12
_EXISTS = ("INVALID_ARGUMENTS", "NO_FILE")


def _nonces(text):
    return re.findall(r"step-\d+", text)


class Author(Workflow):
    STEPS = {  # noqa: RUF012
        "add": 6,
        "cancel_add": 3,
        "read": 1,
        "run_all": 1,
        "cancel_restart": 1,
        "cancel_close": 1,
    }
    COSTLY = ("cancel_restart", "cancel_close")

    def __init__(self, world, books, patience, door):
        super().__init__(world, books, patience, door, "authors")
        self._path = world.folders[door] / f"{world.folders[door].name}.ipynb"
        self._record = Record()
        self._printed = set()  # the nonces whose output the host was given

    def recover(self):
        self.world.await_kernels()
        self._open()
        self._record.check(_nonces(self._tool("read_notebook")), "the notebook after a kill")

    def add(self, random, cancel=None):
        nonce = self.nonce()
        self._record.adding(nonce)
        self.books.count(changes="of a notebook")
        source = _CELL.format(nonce, round(random.choice([0, 0, random.uniform(0, 0.03)]), 3))
        if _nonces(said := self._tool("run_cells", source=source, cancel=cancel)) != [nonce]:
            raise Finding("belonging", f"{nonce} got {said}")
        self._record.added(nonce)
        self._printed.add(nonce)

    def cancel_add(self, random):
        with suppress(Interrupted):
            self.add(random, cancel=random.uniform(0, 0.02))

    def read(self, random):
        self._record.check(_nonces(self._tool("read_notebook")), "the outline")

    def run_all(self, random):
        """Run all cells while another call looks on, which must see none of them or all."""
        self._tool("run_cells", all=True)  # it queues behind any cell of a cancelled call
        before = self._ran()
        seen, began = set(), time.monotonic()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self._tool, "run_cells", all=True)
            while not running.done():
                seen.add(self._ran())
        running.result()
        if time.monotonic() - began > _RUN_SECONDS:  # calls wait only so long for the next cell
            return
        after = self._ran()
        if not self.is_struck and (middles := seen - {before, after}):
            raise Finding("cells", f"a call saw {middles} between {before} and {after}")

    def cancel_restart(self, random):
        """Give up on a restart and ask again at once, as a model would."""
        with suppress(Interrupted):
            self._tool("restart_notebook", cancel=random.choice([0.005, 0.05, 0.2]))
        self._tool("restart_notebook", run_all=True)
        ran = self._ran()
        if not self.is_struck:
            self._record.check(ran, "the kernel after a restart")

    def cancel_close(self, random):
        """Give up on closing and open again at once. A full notebook makes way for a new one."""
        if len(self._printed) > _MOST_CELLS:
            self.leave()
            self._path.unlink()
            self._record, self._printed = Record(), set()
        else:
            with suppress(Interrupted):
                self._tool("close_notebook", cancel=random.choice([0.0, 0.005, 0.05]))
        self._open()

    def check(self):
        self.catch_up()

    def leave(self):
        self._tool("close_notebook")
        cells = [(_nonces(cell.source)[0], cell) for cell in saved_cells(self._path).values()]
        self._record.check([nonce for nonce, _ in cells], "the file")
        for nonce, cell in cells:
            if nonce in self._printed and _nonces(str(cell.outputs)) != [nonce]:
                raise Finding("lost", f"the cell of {nonce} has the outputs {cell.outputs}")

    def call(self, tool, **arguments):
        if self.is_struck:  # while Jupyter is down, a folder tool rightly starts another server
            raise Interrupted
        return super().call(tool, **arguments)

    def _open(self):
        if not self._path.exists():
            with suppress(Interrupted):  # a call whose gateway was killed may create it first
                self.call("open_notebook", path=self._path.name, create=True, tolerated=_EXISTS)
        self.call("open_notebook", path=self._path.name)

    def _ran(self):
        return tuple(_nonces(self._tool("run_python", code=_RAN)))

    def _tool(self, tool, **arguments):
        return text_of(self.call(tool, notebook=self._path.stem, **arguments))
