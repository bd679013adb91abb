"""Spares the model calls and context: names the tables up front, and shortens long cells."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from jupyter_mcp.data.shared import SharedData
from jupyter_mcp.data.sql.rows import Rows, json_length, shorten
from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.interrupts import on_main_thread
from jupyter_mcp.system.wording import one_line, whole_words

_LONGEST_NOTE = 200
_LONGEST_CELL = 1000  # characters of text, or bytes of JSON
_SHORTENED = "Long cells are shortened. To see one whole, select only its row."


class TableNames:
    """The sentence that names the shared tables in the description of `query`.

    Attributes:
        note: The latest sentence, or None if there is nothing to query.
    """

    def __init__(self, data: SharedData) -> None:
        self._data = data
        self._in_connections: dict[str, list[str]] = {}
        self.note: str | None = None

    def refreshed(self) -> str | None:
        """Look at what is shared now, and return the new `note`. Any thread may call this."""
        connections, default = self._data.connections(), self._data.named(None)
        if on_main_thread():  # no other thread may use the user's connections
            self._in_connections = {}
            for name, connection in connections.items():
                with suppress(ToolError):
                    self._in_connections[name] = list(connection.table_names())
        groups = []
        for name, database in self._data.databases().items():
            is_connection = name in connections
            tables = self._in_connections.get(name) if is_connection else database.table_names()
            if tables or is_connection:
                where = "" if name == default else f'with database="{name}": '
                groups.append(where + (", ".join(tables or ()) or "see list_tables"))
        note = one_line(f"Tables: {'; '.join(groups)}.")
        note = whole_words(note, _LONGEST_NOTE, " and more in list_tables.")
        self.note = note if groups else None
        return self.note


class LongCells:
    """Shortens the long cells of one answer, such as embeddings, so that more rows fit."""

    def __init__(self) -> None:
        # By the id of a shortened cell: that cell, which keeps the id unique, and the whole value.
        self._shortened: dict[int, tuple[str, Any]] = {}

    def shorten(self, cell: Any) -> Any:
        """Return the start of `cell` if it is long, and otherwise `cell` itself."""
        if (len(cell) if isinstance(cell, str) else json_length(cell)) <= _LONGEST_CELL:
            return cell
        short = shorten(cell)
        if isinstance(cell, list):
            short = f"{short} ({len(cell):,} items)"
        self._shortened[id(short)] = short, cell
        return short

    def answer(self, rows: Rows, max_rows: int, max_bytes: int) -> dict[str, Any]:
        """Return a query's answer as JSON, with a notice if long values were shortened.

        An answer that consists of a single row keeps its values whole.
        """
        if self._shortened and len(rows.rows) == 1:
            row = [self._shortened.get(id(cell), (None, cell))[1] for cell in rows.rows[0]]
            whole = replace(rows, columns=[[cell] for cell in row], rows_bytes=None)
            if json_length(whole.to_json()) <= max_bytes:
                return whole.to_json_within(max_rows, max_bytes)
            notice = "The row is too long for a result. Read a long cell in parts, as x[1:1000]."
            return {"notice": notice} | rows.to_json() | {"truncated": True}
        if not self._shortened:
            return rows.to_json_within(max_rows, max_bytes)
        answer = rows.to_json_within(max_rows, max_bytes - len(_SHORTENED))
        if not any(id(cell) in self._shortened for row in answer["rows"] for cell in row):
            return answer
        notice = f"{answer.pop('notice', '')} {_SHORTENED}".lstrip()
        return {"notice": notice} | answer
