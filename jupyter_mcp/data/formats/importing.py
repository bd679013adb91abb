"""Turns imported text into a plan, which is then approved and applied like any other change."""

import hashlib
import json
import re
from dataclasses import dataclass

import msgspec
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.changes.preview import Preview
from jupyter_mcp.data.changes.scratch_tables import scratch
from jupyter_mcp.data.changes.workspace import Workspace
from jupyter_mcp.data.databases.store import V
from jupyter_mcp.data.formats.columns import Typed, typed
from jupyter_mcp.data.formats.csv_grids import read_csv
from jupyter_mcp.data.formats.grids import Format, Grid, Packed, Reading, bad_import
from jupyter_mcp.data.formats.json_grids import read_json
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.data.sql.names import column_names, quote


def read_grid(content: str, form: Format, reading: Reading, limits: Limits) -> Grid:
    """Check the size and the characters of imported text, and split it into cells."""
    limits.check("max_import_bytes", len(content.encode(errors="replace")))
    if "\0" in content or (not content.isascii() and re.search("[\ud800-\udfff\ufffd]", content)):
        raise bad_import("The content has broken characters. Decode the file in its own encoding.")
    content = content.removeprefix("\ufeff")
    if not content.strip():
        raise bad_import("The content is empty.")
    if form == "csv":
        return read_csv(content, reading, limits)
    return read_json(content, form == "jsonl", limits)


@dataclass(frozen=True)
class Import:
    """A parsed import, ready to be proposed as a new table.

    Attributes:
        plan_id: A digest of the arguments, so that a retry of the same import is recognized.
        notes: Remarks for the host, such as why a column stays text.
    """

    plan_id: str
    table: str
    summary: str
    columns: dict[str, Typed]
    notes: list[str]

    @classmethod
    def read(
        cls, table: str, form: Format, content: str, reading: Reading, limits: Limits
    ) -> "Import":
        """Parse `content`. This uses no kernel state, so any thread may call it during a cell."""
        grid = read_grid(content, form, reading, limits)
        names = column_names(grid.labels)
        notes = [
            f"The column {label!r} is named {name}, as each needs a name of its own."
            for label, name in zip(grid.labels, names, strict=True)
            if label and label != name
        ]
        notes += grid.notes
        columns = {}
        for name, cells in zip(names, grid.columns, strict=True):
            column = columns[name] = typed(cells, reading, grid.from_json)
            if column.note:
                notes.append(f"{name} stays text: {column.note}")
        digest = hashlib.sha256(json.dumps([table, form, repr(reading)]).encode())
        digest.update(content.encode())
        summary = f"import of {form} as {table}"
        return cls(f"import_{digest.hexdigest()[:32]}", table, summary, columns, notes)

    def propose(self, workspace: Workspace[V], max_report: float = float("inf")) -> str:
        """Store the plan unless it was already applied, and return the workspace's name."""

        def act(preview: Preview[V]) -> None:
            preview.create(self.table, lambda: self._load(preview.cursor), self.notes)

        if not any(change.plan_id == self.plan_id for change in workspace.store.record.changes):
            workspace.propose(self.plan_id, "import", self.summary, act, max_report)
        return workspace.name

    def _load(self, cursor: Cursor) -> None:
        """Create the imported table as a scratch table of the preview."""
        selected, texts = [], []
        for place, (name, column) in enumerate(self.columns.items(), 1):
            text, values = _as_one_text(column, f"#{place}")
            texts.append(text)
            selected.append(f"unnest({values})::{column.type} AS {quote(name)}")
        # Without the subquery, DuckDB would split the texts while planning, at twice the cost.
        source = f"(SELECT {', '.join('?' * len(texts))})"
        cursor.execute(
            f"CREATE TABLE {scratch(self.table)} AS SELECT {', '.join(selected)} FROM {source}",
            texts,
        )


def _as_one_text(column: Typed, source: str) -> tuple[str, str]:
    """Return a column's values as one text, and SQL that makes a list of that text in `source`.

    DuckDB would convert a Python list slowly, value by value.
    """
    if isinstance(column.values, Packed):
        return column.values.text[:-1], f"string_split({source}, chr(0))"
    try:
        array = msgspec.json.encode(column.values, enc_hook=str)  # the hook is for a `Number`
    except UnicodeEncodeError:
        raise bad_import("The content has half of a Unicode pair.") from None
    return array.decode(), f"""from_json({source}, '["VARCHAR"]')"""
