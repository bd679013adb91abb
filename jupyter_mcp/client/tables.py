"""Finding the table in a result's data: a list of records, or columns with rows."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

_MORE = ("truncated", "has_more", "hasMore", "next_cursor", "nextCursor", "incomplete_results")


@dataclass(frozen=True)
class Table:
    """Rows that are all dicts or all lists.

    Attributes:
        headings: Each has a `name`, and from our notebooks a `type` and maybe `index`, `timezone`.
        is_whole: False when the data says that there is more.
        is_all: Whether the table is all there is to see in the data.
    """

    headings: list[dict[str, Any]]
    rows: list[Any]
    is_whole: bool
    is_all: bool

    @property
    def names(self) -> list[str]:
        return [str(heading.get("name")) for heading in self.headings]

    def head(self, count: int, width: int) -> list[list[Any]]:
        names = self.names[:width]
        rows = self.rows[:count]
        return [list(map(row.get, names)) if type(row) is dict else row[:width] for row in rows]

    def columns(self) -> list[list[Any]]:
        if self.rows and type(self.rows[0]) is dict:
            return [[row.get(name) for row in self.rows] for name in self.names]
        return [[row[position] for row in self.rows] for position in range(len(self.headings))]


def find_table(data: Any) -> Table | None:
    if _is_records(data):
        return _of_records(data, is_whole=True, is_all=True)
    if not isinstance(data, dict):
        return None
    is_whole = not any(map(data.get, _MORE))
    columns, rows = data.get("columns"), data.get("rows")
    if isinstance(columns, list) and _is_list_of(list, rows):
        if not set(map(len, data["rows"])) <= {len(columns)}:
            return None
        headings = [name if isinstance(name, dict) else {"name": name} for name in columns]
        return Table(headings, data["rows"], is_whole, is_all=True)
    lists = [value for value in data.values() if _is_records(value)]
    filled = [records for records in lists if records] or lists
    return _of_records(filled[0], is_whole, is_all=len(data) == 1) if len(filled) == 1 else None


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {kind}


def _is_records(value: Any) -> bool:
    return _is_list_of(dict, value)


def _of_records(records: list[dict[str, Any]], is_whole: bool, is_all: bool) -> Table:
    names = dict.fromkeys(chain.from_iterable(records))
    return Table([{"name": name} for name in names], records, is_whole, is_all)
