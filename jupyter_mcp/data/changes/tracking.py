"""Follow the rows of a scratch table through SQL, and find the values that changed.

The records are tables in a schema of their own, so DuckDB's limits on memory and time apply to
them, and no step takes a Python object for each row.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyConnection as Cursor
from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.frames.positions import NO_ROWS, Positions, placed
from jupyter_mcp.data.sql.names import quote

OLD_ROWID = quote("row before this update")

_EQUAL_MEANS_SAME = re.compile(
    r"u?[a-z]*int(?:eger)?|boolean|decimal|varchar|enum|date|timestamp.*"
)
_numbers = itertools.count()


class RowTracker:
    """The records of one scratch table. A method takes the table's name, which SQL can change.

    Attributes:
        moves: The table of the rows whose `rowid` is not their position, or None. See `placed`.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._old_values: dict[int, str] = {}
        self._matched = NO_ROWS
        self.moves: str | None = None

    def store(self, query: str) -> Positions:
        """Keep the result of `query` in a new table, and return that table's name and row count."""
        table = f"scratch.tracking.records_{next(_numbers)}"
        create = f"CREATE SCHEMA IF NOT EXISTS scratch.tracking; CREATE TABLE {table} AS {query}"
        return Positions(table, self._cursor.execute(create).fetchall()[0][0])

    @contextmanager
    def following(self, table: str) -> Iterator[None]:
        """Record the rows that move in this block, which must set their `OLD_ROWID` to `rowid`.

        The extra column is needed because DuckDB updates a list by deleting its row and adding the
        row again under another `rowid`.
        """
        self._cursor.execute(f"ALTER TABLE {table} ADD COLUMN {OLD_ROWID} BIGINT")
        try:
            yield
            moved = (
                f"SELECT rowid AS now, {OLD_ROWID} AS was FROM {table} WHERE {OLD_ROWID} <> rowid"
            )
            if self.moves:
                self._cursor.execute(
                    f"INSERT INTO {self.moves} SELECT moved.now, coalesce(earlier.was, moved.was) "
                    f"FROM ({moved}) AS moved "
                    f"LEFT JOIN {self.moves} AS earlier ON earlier.now = moved.was"
                )
            elif first_moves := self.store(moved):
                self.moves = first_moves.table
        finally:
            self._cursor.execute(f"ALTER TABLE {table} DROP COLUMN {OLD_ROWID}")

    def count_matched(self, table: str, original_rows: int) -> int:
        """Return how many original rows any UPDATE has matched. Call this inside `following`."""
        position = "old"
        rows = f"(SELECT {OLD_ROWID} AS old FROM {table})"
        if self.moves:
            position = "coalesce(was, old)"
            rows += f" LEFT JOIN {self.moves} ON now = old"
        self._matched = self.store(
            f"SELECT {position} AS place FROM {rows} WHERE {position} < {original_rows} "
            f"UNION FROM {self._matched.table}"
        )
        return len(self._matched)

    def save_column(self, table: str, name: str, source: int) -> None:
        """Keep the values of the original's column number `source`, before its first UPDATE."""
        if source not in self._old_values:
            values = f"SELECT rowid AS place, {quote(name)} AS was FROM {placed(table, self.moves)}"
            self._old_values[source] = self.store(values).table

    def changed(
        self, table: str, name: str, source: int, sql_type: DuckDBPyType, original_rows: int
    ) -> Positions:
        """Return the original rows whose value in a column differs from the saved value."""
        if source not in self._old_values:
            return NO_ROWS
        values = f"SELECT rowid AS place, {quote(name)} AS now FROM {placed(table, self.moves)}"
        return self.store(
            f"SELECT place FROM ({values}) JOIN {self._old_values[source]} USING (place) "
            f"WHERE place < {original_rows} AND ({differs('was', 'now', sql_type)})"
        )

    def removed(self, table: str, original_rows: int) -> Positions:
        """Return the original rows that are no longer in the table."""
        present = f"SELECT rowid AS range FROM {placed(table, self.moves)}"
        return self.store(
            f"SELECT range AS place FROM range({original_rows}) ANTI JOIN ({present}) USING (range)"
        )


def differs(was: str, now: str, sql_type: DuckDBPyType) -> str:
    """Return a SQL condition that is true unless the values in two columns are identical."""
    distinct = f"{was} IS DISTINCT FROM {now}"
    if _EQUAL_MEANS_SAME.fullmatch(sql_type.id):
        return distinct
    if sql_type.id in ("float", "double"):
        return f"{distinct} OR ({was} = 0 AND signbit({was}) <> signbit({now}))"
    return f"{was}::VARCHAR IS DISTINCT FROM {now}::VARCHAR"  # to SQL, a month equals 30 days
