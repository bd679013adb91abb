"""A host that changes a shared table, and undoes changes. Each change adds a row with a nonce.

The notebook's cells and its journal must together repeat the table: between rounds as they stand,
and after a kill when the user runs them in the new kernel.
"""

import json
import re
from contextlib import suppress

from soak.books import Finding
from soak.workflow import Interrupted, Record, Workflow
from support.cells import saved_cells
from support.hosts import text_of

_UNDO_DEPTH = 3
_OVERTAKEN = ("STALE_PLAN",)  # by an interrupted change that was made after all


class Changes(Workflow):
    STEPS = {"apply": 4, "cancel_apply": 3, "undo": 2, "cancel_undo": 2, "query": 1}  # noqa: RUF012

    def __init__(self, world, books, patience):
        super().__init__(world, books, patience, "frail stdio", "frail")
        self._record = Record()
        self._undoable = []  # each a change's id and nonce, with the latest last
        self._life = 0

    def recover(self):
        self._undoable.clear()
        if self._life != (life := self.world.deaths["frail"]):
            self._record.check(self.world.frail.replayed, "the table after Run All")
            self._record, self._life = Record(), life  # the user has then emptied the notebook
            self.books.count(replays="after a kill")
        self.insist("query", sql="SELECT 1 FROM entries", notebook="frail")

    def apply(self, random):
        self._apply(*self._preview())

    def cancel_apply(self, random):
        plan = self._preview()
        try:
            self._apply(*plan, cancel=random.uniform(0, 0.03))
        except Interrupted:
            if random.random() < 0.5:
                self._apply(*plan)

    def undo(self, random, cancel=None):
        if not self._undoable:
            self.apply(random)
        change_id, nonce = self._undoable[-1]
        earlier, self._undoable = self._undoable[:-1], []
        self._record.removing(nonce)
        receipt = self._data("workspace_undo", change_id=change_id, cancel=cancel)
        if "gone too" not in receipt["notebook"]:
            if self.is_struck:
                raise Interrupted
            raise Finding("returned", f"the undo of {nonce} gave {receipt}")
        self._record.removed(nonce)
        self._undoable = earlier

    def cancel_undo(self, random):
        with suppress(Interrupted):
            self.undo(random, cancel=random.uniform(0, 0.03))

    def query(self, random):
        rows = self._data("query", sql="SELECT string_agg(nonce, ' ') FROM entries")["rows"]
        if not self.is_struck:
            self._record.check((rows[0][0] or "").split(), "the table")

    def check(self):
        self.catch_up()
        rows = self.world.frail.cells.value("list(entries.nonce)")
        self._record.check(rows, "the table")
        home = self.world.home
        cells = saved_cells(home / "frail.ipynb")
        files = home.glob(".local/share/jupyter/mcp/journal/*/*.json")
        journal = [json.loads(file.read_bytes()) for file in files]
        journal.sort(key=lambda entry: entry["time"])
        waiting = [each for each in journal if each["kind"] == "change" and each["id"] not in cells]
        sources = "\n".join(cell["source"] for cell in [*cells.values(), *waiting])
        if (repeated := re.findall(r"step-\d+", sources)) != rows:
            raise Finding("recorded", f"the cells and the journal give {repeated}, not {rows}")

    def _data(self, tool, **arguments):
        result = self.call(tool, notebook="frail", tolerated=_OVERTAKEN, **arguments)
        return json.loads(text_of(result))

    def _preview(self):
        nonce = self.nonce()
        plan = self._data("workspace_preview", sql=f"INSERT INTO entries VALUES ('{nonce}')")
        self.books.count(changes="of a table")
        if self.is_struck:  # the plan may be in the new kernel, whose record has not begun
            raise Interrupted
        return plan["plan_id"], nonce

    def _apply(self, plan_id, nonce, cancel=None):
        earlier, self._undoable = self._undoable, []
        self._record.adding(nonce)
        receipt = self._data("workspace_apply", plan_id=plan_id, cancel=cancel)
        if not (kept := re.match("Kept as cell|Not in a cell yet", receipt.get("notebook", ""))):
            raise Finding("recorded", f"the change {nonce} gave {receipt}")
        self.books.count(receipts=kept[0])
        self._record.added(nonce)
        self._undoable = [*earlier, (receipt["change_id"], nonce)][-_UNDO_DEPTH:]
