"""Puts what hosts did into the notebook as cells, and holds it in the journal until then.

Work goes into the journal first, and leaves the journal once the notebook has the cell. Only the
main thread changes the keeper, so no cell of the user's runs between a change and its placement.
`%mcp serve` and `run_python` import this module, so it must not import the data tools.
"""

import json
import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.kernel.staleness import only_shows
from jupyter_mcp.protocol.cells import CellJson
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.redaction import scrub
from jupyter_mcp.system.wording import counted, one_line, printable
from jupyter_mcp.tools.journal import Journal, JournalEntry
from jupyter_mcp.tools.jupyter_requests import ask, jupyter_peer
from jupyter_mcp.tools.placement import place

_ANSWER_SECONDS = 10  # a frozen tab must not hold the main thread for long
_ENTRY_ID = re.compile(r"\b(?:change|undo|code)_[0-9a-f]{12}\b")


class Keeper:
    """The journal of this notebook, and the edits that turn its entries into cells.

    Attributes:
        is_automatic: Whether a change becomes a cell at once, without `%mcp keep`.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._notebook = runtime.notebook
        self._times: dict[str, float] = {}  # of the cells that this kernel has inserted, by id
        self.journal = Journal(runtime.notebook.path)
        self.is_automatic = True

    @property
    def folder(self) -> Path:
        """The notebook's folder, or else the folder in which the kernel started."""
        path = self._notebook.path
        return Path(path).parent if path else Path(self._notebook.namespace.get("_dh", ["."])[0])

    def add(
        self,
        entry_id: str,
        kind: Literal["change", "code"],
        title: str,
        source: str,
        names: Iterable[str],
    ) -> None:
        """Put a cell into the journal. Raise `OSError` if the cell is only in memory."""
        self._follow_rename()
        count = len(self._inputs()) - 1
        instance = self._notebook.instance
        entry = JournalEntry(
            entry_id, kind, time.time(), title, source, sorted(names), instance, count
        )
        self.journal.add(entry)

    def add_code(self, code: str, caller: str) -> None:
        """Put the code of a `run_python` call into the journal, without its secrets."""
        entry_id = f"code_{os.urandom(6).hex()}"
        comment = f"# {entry_id}: {byline('run', caller)}"
        code = printable(scrub(code)).strip("\n")
        # A cell magic works only on the first line.
        source = f"{code}\n{comment}" if code.lstrip().startswith("%%") else f"{comment}\n{code}"
        names = self._notebook.namespace.keys() & set(re.findall(r"\w+", code))
        with suppress(OSError):  # the code has run, so its result must reach the host
            self.add(entry_id, "code", "run_python", source, names)

    def unkept(self, ids: Collection[str] = ()) -> list[JournalEntry]:
        """Return the entries with these ids, or all that the saved notebook does not have."""
        self._follow_rename()
        if unknown := set(ids) - {entry.id for entry in self.journal.entries}:
            raise UsageError(f"{min(unknown)} is not waiting to be kept.")
        if self.journal.entries and (path := self._notebook.path):
            # Not with nbformat, whose import would hold the main thread for about a second.
            with suppress(OSError, ValueError, KeyError, TypeError):
                self.journal.remove(_ids_in(json.loads(Path(path).read_bytes())["cells"]))
        return [entry for entry in self.journal.entries if not ids or entry.id in ids]

    def has_unkept_code(self, names: frozenset[str]) -> bool:
        """Return True if `run_python` code in this kernel may have changed one of these names."""
        return any(
            names.intersection(entry.names) and not only_shows(entry.source)
            for entry in self.journal.entries
            if entry.kind == "code" and entry.instance == self._notebook.instance
        )

    def reminder(self) -> str | None:
        """Return a sentence on the work that earlier kernels left in the journal, if any."""
        left = [entry.kind for entry in self.unkept() if entry.instance != self._notebook.instance]
        nouns = {"change": "change", "code": "run_python call"}
        parts = [counted(left.count(kind), noun) for kind, noun in nouns.items() if kind in left]
        if not parts:
            return None
        return (
            f"Not in any cell, from before the restart: {' and '.join(parts)}. "
            "%mcp keep gives the cells, and %mcp keep --discard forgets them."
        )

    def discard(self, entries: Iterable[JournalEntry]) -> None:
        self.journal.remove({entry.id for entry in entries})
        self._runtime.served.refresh()  # for the panel

    def insert_changes(self) -> None:
        """Insert the cell of each change of this kernel that is still in the journal."""
        ours = (
            entry for entry in self.journal.entries if entry.instance == self._notebook.instance
        )
        self.insert([entry for entry in ours if entry.kind == "change"])

    def insert(self, entries: Sequence[JournalEntry]) -> None:
        """Insert the entries as cells. Raise `ToolError` if the notebook cannot be edited."""
        for entry in entries:
            cells = self._read_cells()
            if entry.id not in _ids_in(cells):
                below = cells[self._place(entry, cells) :]
                cell = {"id": entry.id, "cell_type": "code", "source": entry.source}
                before = below[0]["id"] if below else None
                self._ask("cells/edit", {"action": "insert", "before": before, **cell})
            self._times[entry.id] = entry.time
            self.discard([entry])

    def take_out(self, entry_id: str, source: str) -> bool:
        """Remove an entry, and its cell unless that was edited. Return False if a cell remains.

        Raise `ToolError` if the notebook may have the cell, and cannot be edited.
        """
        waiting = any(entry.id == entry_id for entry in self.unkept())
        self.journal.remove([entry_id])
        try:
            cells = [cell for cell in self._read_cells() if entry_id in _ids_in([cell])]
        except ToolError:
            if waiting:
                return True
            raise
        unedited = [cell for cell in cells if cell["source"].strip() == source.strip()]
        for cell in unedited:
            expected = {"cell_type": cell["cell_type"], "source": cell["source"]}
            self._ask("cells/edit", {"action": "delete", "id": cell["id"], "expected": expected})
        return unedited == cells

    def _place(self, entry: JournalEntry, cells: Sequence[CellJson]) -> int:
        # What had run in an earlier kernel is not known, so such an entry goes to the end.
        is_ours = entry.instance == self._notebook.instance
        inputs = self._inputs()[: entry.execution_count + 1] if is_ours else []
        later = {cell_id for cell_id, moment in self._times.items() if moment > entry.time}
        return place(cells, inputs, entry.names, self._times.keys() - later, later)

    def _inputs(self) -> list[str]:
        shell = self._notebook.shell
        return shell.history_manager.input_hist_raw if shell else [""]

    def _follow_rename(self) -> None:
        """Move the entries to the journal of the notebook's new path, if it was renamed."""
        if self.journal.path == self._notebook.path:
            return
        former, self.journal = self.journal, Journal(self._notebook.path)
        for entry in former.entries:
            with suppress(OSError):
                self.journal.add(entry)
                former.remove([entry.id])

    def _read_cells(self) -> list[CellJson]:
        cells: list[CellJson] = self._ask("cells/read", {"ids": None, "outputs": False})
        return [{"execution_count": None} | cell for cell in cells]

    def _ask(self, method: str, params: Message) -> Any:
        """Send a request to Jupyter Server, and raise `ToolError` for any kind of failure."""
        if not (peer := jupyter_peer(self._runtime)):
            raise ToolError("No Jupyter Server with jupyter_mcp runs this kernel.", "NOT_EDITABLE")
        return ask(peer, method, params, timeout=_ANSWER_SECONDS)


@cache
def keeper_of(runtime: Runtime) -> Keeper:
    return Keeper(runtime)


def byline(verb: str, caller: str) -> str:
    """Say who did something, and when: "applied by owner, 2026-01-31 09:30 CET"."""
    return one_line(f"{verb} by {caller}, {time.strftime('%Y-%m-%d %H:%M %Z')}")


def _ids_in(cells: Iterable[CellJson]) -> set[str]:
    """Return the ids of the entries that these cells hold, whether inserted or pasted."""
    comments = (
        line
        for cell in cells
        for line in "".join(cell["source"]).splitlines()  # a file has a list of lines
        if line.startswith(("-- ", "# "))
    )
    named = {found[0] for line in comments if (found := _ENTRY_ID.match(line.lstrip("-# ")))}
    return named | {cell["id"] for cell in cells if "id" in cell}
