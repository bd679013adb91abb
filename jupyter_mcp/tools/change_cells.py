"""Turns each applied change of a variable into a `%%mcp_sql` cell, and each undo into its removal.

An undone change keeps its cell if a later cell used the changed table. A second cell then repeats
the undo, since the later cell would otherwise give another result under Run All.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_mcp.data.changes.reports import Report
from jupyter_mcp.data.databases.store import Change, Plan
from jupyter_mcp.data.sql.names import literal
from jupyter_mcp.data.sql.parser import tokenized
from jupyter_mcp.data.sql_cells import ImportSource, unrepeatable, write_cell
from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.kernel.secret_columns import hide_in_text
from jupyter_mcp.protocol.values.libraries import library_of
from jupyter_mcp.redaction import is_secret_name, scrub
from jupyter_mcp.system.files import write_atomically
from jupyter_mcp.tools.keeping import byline, keeper_of

_LONGEST_IN_A_CELL = 10_000  # characters
_FILES = "mcp_files"  # the folder beside the notebook for longer text
_WAITING_IMPORTS = 16


@dataclass(frozen=True)
class _Cell:
    """The cell of a change: its source, the variables that it uses and writes, and its file."""

    source: str
    names: frozenset[str]
    written: frozenset[str]
    file: Path | None


class ChangeCells:
    """The `Recorder` of the shared variables. `holders` is `Variables.read_only_holders`."""

    def __init__(self, runtime: Runtime, holders: Callable[[set[str]], set[str]]) -> None:
        self._holders = holders
        self._keeper = keeper_of(runtime)
        self._imports: dict[str, ImportSource] = {}  # by plan id
        self._cells: dict[str, _Cell] = {}  # by change id, oldest first
        self._outcomes: dict[str, str] = {}

    def promise(self) -> str:
        """Return the line with which an approval announces the cell."""
        if self._keeper.is_automatic:
            return "A cell that repeats this change is added to the notebook, or by %mcp keep."
        return "%mcp keep can then add a cell that repeats this change."

    def expect_import(self, plan_id: str, source: ImportSource) -> None:
        """Hold the text of an import until its plan is applied. Any thread may call this."""
        self._imports[plan_id] = source
        for old in list(self._imports)[:-_WAITING_IMPORTS]:
            self._imports.pop(old, None)

    def outcome(self, change_id: str) -> Report:
        return {"notebook": self._outcomes[change_id]} if change_id in self._outcomes else {}

    def applied(self, change: Change[Any], plan: Plan[Any]) -> None:
        imported = self._imports.pop(plan.id, None)
        self._outcomes[change.id] = "No cell repeats this change, so a restart will lose it."
        if plan.kind != "sql" and imported is None:
            return
        try:
            cell = self._cells[change.id] = self._write(change, plan, imported)
        except OSError as error:
            self._outcomes[change.id] += f" Its file could not be written: {error.strerror}."
        else:
            outcome = self._keep(change.id, cell.source, cell)
            self._outcomes[change.id] = outcome + _sharing_advice(plan)

    def undone(self, change: Change[Any]) -> None:
        if not (cell := self._cells.get(change.id)):
            self._outcomes.pop(change.id, None)
            return
        later = list(self._cells.values())[list(self._cells).index(change.id) + 1 :]
        if any(other.names & cell.written for other in later):
            undo_id = change.id.replace("change", "undo")
            comment = f"{undo_id}: {change.id} was {byline('undone', change.undone_by or '')}"
            outcome = self._keep(undo_id, write_cell([f"--undo {change.id}"], [comment]), cell)
            outcome = f"A later change used its result, so the undo gets a cell too. {outcome}"
        else:
            outcome = self._take_out(change.id, cell)
        self._outcomes[change.id] = outcome

    def _write(self, change: Change[Any], plan: Plan[Any], imported: ImportSource | None) -> _Cell:
        """Write the source of a change's cell, and a file if the text cannot go into the cell."""
        text = imported.content if imported else plan.summary
        flags = [*_library_flag(plan), *(imported.flags() if imported else ())]
        comments = [f"{change.id}: {byline('applied', change.caller)}"]
        names = set(plan.before)
        if not imported:
            named = {token.name.lower() for token in tokenized("SELECT", text).tokens}
            names |= self._holders(named)
            flags += (f"--creates {name}" for name, table in plan.before.items() if not table)
            if words := unrepeatable(text):
                comments.append(f"Each run may give another result, because of: {', '.join(words)}")
        file = None
        if len(text) > _LONGEST_IN_A_CELL or _holds_secret(text, plan):
            name = f"{_FILES}/{change.id}.{imported.form if imported else 'sql'}"
            file = self._keeper.folder / name
            file.parent.mkdir(exist_ok=True)
            write_atomically(file, text.encode())
            flags, text = [f"--file {name}", *flags], ""
        source = write_cell(flags, comments, text)
        return _Cell(source, frozenset(names), frozenset(plan.after), file)

    def _keep(self, cell_id: str, source: str, cell: _Cell) -> str:
        """Add a cell to the journal and then to the notebook. Return the receipt's sentence."""
        advice = "Ask the user to run %mcp keep"
        try:
            self._keeper.add(cell_id, "change", ", ".join(sorted(cell.written)), source, cell.names)
        except OSError:
            advice += " before the kernel restarts"
        if not self._keeper.is_automatic:
            return f"Not in a cell yet. {advice}."
        try:
            self._keeper.insert_changes()
        except ToolError:
            return f"Not in a cell yet, since the notebook cannot be edited from here. {advice}."
        if self._keeper.has_unkept_code(cell.names):
            return f"Kept as cell {cell_id}, but run_python code on its tables is not. {advice}."
        return f"Kept as cell {cell_id}."

    def _take_out(self, change_id: str, cell: _Cell) -> str:
        """Remove the cell of an undone change, and its file. Return the receipt's sentence."""
        try:
            if not self._keeper.take_out(change_id, cell.source):
                return f"The cell of {change_id} was edited, so it stays in the notebook."
        except ToolError:
            return f"The cell of {change_id} could not be removed. Run All repeats it until it is."
        del self._cells[change_id]
        if cell.file:
            with suppress(OSError):
                cell.file.unlink()
                cell.file.parent.rmdir()
        return "Its cell is gone too."


def _sharing_advice(plan: Plan[Any]) -> str:
    """Warn that a cell creates a table without sharing it, which only `%mcp share` may do."""
    created = " ".join(
        name for name, table in plan.after.items() if table and not plan.before[name]
    )
    if not created:
        return ""
    return f" To stay shared after a restart, a new table needs a later cell: %mcp share {created}"


def _holds_secret(text: str, plan: Plan[Any]) -> bool:
    """Return whether a change's SQL or imported text has a secret, or a secret column's value."""
    if scrub(text) != text:
        return True
    if plan.kind != "sql":
        return hide_in_text(text) != text
    # SQL need not name the column that it fills, so look for the values that the preview showed.
    samples = [table.get("samples", {}) for table in plan.report["tables"]]
    rows = [row for sample in samples for row in sample.get("added", ())]
    rows += [pair["after"] for sample in samples for pair in sample.get("updated", ())]
    values = (value for row in rows for name, value in row.items() if is_secret_name(name))
    return any(isinstance(value, str) and value and literal(value) in text for value in values)


def _library_flag(plan: Plan[Any]) -> list[str]:
    """Name the library of a table that was made from no frame, which depends on what is shared."""
    made = next((table.value for table in plan.after.values() if table), None)
    if any(plan.before.values()):
        return []
    return [
        f"--library {name}" for name in ("pandas", "polars", "pyarrow") if library_of(made, name)
    ]
