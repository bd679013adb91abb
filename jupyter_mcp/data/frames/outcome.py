"""Describe what a preview did to one table, exactly enough to patch the original frame.

A row is identified by its position in the original table. Added rows have positions after the last
original row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.frames.positions import NO_ROWS, Positions, ordered_select
from jupyter_mcp.data.sql.names import quote


@dataclass(frozen=True)
class ColumnOutcome:
    """One column of a table after a preview.

    Attributes:
        type: The SQL type.
        source: The column's index in the original table, or None for a new column.
        is_rewritten: Whether all values come from SQL, because the column is new or has a new type.
        changed: If the column is not rewritten, the positions of the rows whose value changed.
        zone: The time zone of the column's values, if they have one.
        order: The column's categories before the preview, if they have an order of their own.
        values: A query for the column's new values in row order, if the table does not hold them.
    """

    name: str
    type: str
    source: int | None = None
    is_rewritten: bool = True
    changed: Positions = NO_ROWS
    zone: str | None = None
    order: Sequence[str] = ()
    values: str | None = None


@dataclass(frozen=True)
class Outcome:
    """One table after a preview, and how it differs from the original.

    Attributes:
        table: The SQL name under which `cursor` can read the table. If the columns have `values`,
            it holds only the rows for the samples.
        origin: The table's name before the preview, or None for a new table.
        removed: The positions of the deleted rows.
        moves: The table of the rows whose `rowid` is not their position, or None.
        notes: Remarks for the person who approves the change. A store appends its own.
    """

    cursor: Cursor
    name: str
    table: str
    columns: Sequence[ColumnOutcome]
    rows: int
    origin: str | None = None
    original_rows: int = 0
    removed: Positions = NO_ROWS
    moves: str | None = None
    notes: list[str] = field(default_factory=list)
    _row_orders: dict[Positions, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_new_table(cls, cursor: Cursor, table: str, name: str = "") -> Self:
        """Describe the SQL table `table` as new, so that all its values come from SQL."""
        relation = cursor.sql(f"FROM {table}")
        columns = list(map(ColumnOutcome, relation.columns, map(str, relation.types)))
        [(rows,)] = cursor.execute(f"SELECT count(*) FROM {table}").fetchall()
        return cls(cursor, name, table, columns, rows)

    @property
    def added(self) -> int:
        """The number of added rows."""
        return self.rows - self.original_rows + len(self.removed)

    def select(self, columns: str = "*", where: str = "") -> str:
        """Return a query for the rows in their final order. `where` is a condition on `rowid`."""
        return ordered_select(self.table, self.moves, columns, where)

    def new_values(self, column: ColumnOutcome) -> Relation:
        """Return the changed and added values of `column`, in row order."""
        name = quote(column.name)
        where = "" if self.replaces_all(column) else column.changed.condition
        if where and self.added:
            where += f" OR rowid >= {self.original_rows}"
        relation = self.cursor.sql(column.values or self.select(name, where))
        is_text = column.order and not column.is_rewritten
        return relation.project(f"{name}::VARCHAR AS {name}") if is_text else relation

    def replaces_all(self, column: ColumnOutcome) -> bool:
        """Return True if `new_values` gives the whole column, so that no old value stays."""
        return column.is_rewritten or len(column.changed) + self.added == self.rows

    def note_categories(self, column: str, new: Sequence[object]) -> None:
        """Add a note that `column` gains the categories in `new`."""
        gain = "the category" if len(new) == 1 else f"{len(new):,} categories, such as"
        self.notes.append(f"{column} gains {gain} {str(new[0])[:50]}.")

    def row_order(self, changed: Positions, build: Callable[[Self, Positions], Any]) -> Any:
        """Return the indexes that assemble a patched column, as the array that `build` makes.

        The indexes point into the original column followed by its `new_values`. They skip the
        deleted rows, take the new value for each row in `changed`, and end with the added rows.
        All the columns without changed rows share one array.
        """
        if changed:
            return build(self, changed)
        if NO_ROWS not in self._row_orders:
            self._row_orders[NO_ROWS] = build(self, NO_ROWS)
        return self._row_orders[NO_ROWS]
