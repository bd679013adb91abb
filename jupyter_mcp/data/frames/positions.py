"""Sets of row positions. They stay in DuckDB, because a change may touch millions of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection as Cursor


@dataclass(frozen=True)
class Positions:
    """A set of rows, each identified by its position in the original table.

    Attributes:
        table: The SQL table that lists the rows in its column `place`.
        mask: If the rows come from a column of booleans, a query for that column, which has a value
            for every row. `table` is then already in ascending order.
    """

    table: str = "(SELECT 0::BIGINT AS place LIMIT 0)"
    count: int = 0
    mask: str | None = None

    def __len__(self) -> int:
        return self.count

    @property
    def in_order(self) -> str:
        """A query for the positions, in ascending order."""
        return f"SELECT place FROM {self.table} {'' if self.mask else 'ORDER BY place'}"

    def first(self, cursor: Cursor, count: int) -> list[int]:
        """Return the lowest `count` positions."""
        rows = cursor.execute(f"{self.in_order} LIMIT {count}").fetchall() if self else []
        return [place for (place,) in rows]

    @property
    def condition(self) -> str:
        """A SQL condition on `rowid` that is true for these rows."""
        return f"rowid IN (FROM {self.table})" if self.count else "false"


NO_ROWS = Positions()


def rowid_in(rows: Sequence[int]) -> str:
    """Return a SQL condition that is true for the rows at a few positions."""
    return f"rowid IN ({', '.join(map(str, rows))})" if rows else "false"


def placed(table: str, moves: str | None) -> str:
    """Return `table` as SQL to select from, in which `rowid` is each row's original position.

    `moves` names the table that gives the position (`was`) of each row whose `rowid` (`now`)
    differs from its position. It is None if no row has moved.
    """
    if moves is None:
        return table
    return (
        f"(SELECT coalesce(moves.was, stored.rowid) AS rowid, stored.* FROM {table} AS stored "
        f"LEFT JOIN {moves} AS moves ON moves.now = stored.rowid)"
    )


def ordered_select(table: str, moves: str | None, columns: str, where: str) -> str:
    """Return a query for the rows of `table` in their original order.

    In `columns` and `where`, `rowid` means the original position.
    """
    if moves is None and not where:
        return f"SELECT {columns} FROM {table}"  # a plain scan keeps the order
    columns = "* EXCLUDE (rowid)" if moves and columns == "*" else columns
    return f"SELECT {columns} FROM {placed(table, moves)} WHERE {where or 'true'} ORDER BY rowid"
