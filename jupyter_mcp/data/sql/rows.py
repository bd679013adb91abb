"""Fetches the rows of a query as JSON values, within limits on their number and size."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, cycle, islice
from operator import add
from typing import Any

import duckdb
from duckdb import DuckDBPyRelation as Relation
from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.sql.nesting import parts_of, rewritten
from jupyter_mcp.data.sql.unreadable import unreadable_refusal
from jupyter_mcp.data.sql.zone_names import ZONED_TYPES
from jupyter_mcp.protocol.values import encoding
from jupyter_mcp.system.wording import counted

SAMPLE_ROWS = 5
_SAMPLE_LENGTH = 200
_LONGEST_ENUM = 1000  # characters; an ENUM's name lists its values, which can crowd out the rows
# Python's own types would lose nanoseconds, months, infinities and the short form of a float.
_AS_TEXT = ("date", "time", "interval", "float", "bit", "bignum", "variant")


@dataclass(frozen=True)
class Rows:
    """The answer to a query.

    Attributes:
        names: The name of each column.
        types: The SQL type of each column.
        columns: The values of each column, already converted for JSON. Empty if there is no row.
        truncated: Whether rows were left out.
        rows_bytes: The size of `rows` as JSON, if it was measured while fetching.
        zone: The time zone in which zoned times are shown.
    """

    names: Sequence[str]
    types: Sequence[str]
    columns: list[list[Any]]
    truncated: bool
    rows_bytes: int | None = None
    zone: str | None = None

    @cached_property
    def rows(self) -> list[list[Any]]:
        return _rows_of(self.columns)

    def to_json(self) -> dict[str, Any]:
        columns = [{"name": n, "type": t} for n, t in zip(self.names, self.types, strict=True)]
        for column in columns:
            if column["type"].startswith("ENUM(") and len(column["type"]) > _LONGEST_ENUM:
                column["type"] = "ENUM"
            if self.zone and column["type"] in ZONED_TYPES:
                column["timezone"] = self.zone
        return {"truncated": self.truncated, "columns": columns, "rows": self.rows}

    def to_json_within(self, max_rows: int, max_bytes: float) -> dict[str, Any]:
        """Return a query's JSON, without the last rows if it would have over `max_bytes`.

        JSON that is split into pages is hard for a model to read. So the answer leaves rows out
        instead, and starts with a notice that says how to get the rest.
        """
        answer = self.to_json()
        rows_bytes = json_length(self.rows) if self.rows_bytes is None else self.rows_bytes
        excess = json_length(answer | {"rows": []}) - len("[]") + rows_bytes - max_bytes
        rows = list(self.rows)
        while excess > 0 and len(rows) > 1:
            excess -= json_length(rows.pop()) + len(",")
        if len(rows) == len(self.rows) and (not self.truncated or len(rows) == max_rows):
            return answer
        notice = (
            f"A result has room for only {counted(len(rows), 'row')} of this answer. Select less, "
            f"or go on with ORDER BY and OFFSET {len(rows)}."
        )
        return {"notice": notice} | answer | {"truncated": True, "rows": rows}


@dataclass(frozen=True)
class Bounds:
    """The limits of an answer: `rows` counts rows, and `characters` counts bytes of their JSON.

    `cell`, if given, converts each text, list and struct before it is counted, to shorten it.
    """

    rows: int
    characters: float = float("inf")
    cell: Callable[[Any], Any] | None = None

    def take(self, records: Iterable[Sequence[Any]]) -> tuple[list[list[Any]], bool, int]:
        """Convert records to JSON values until a limit is reached.

        Return the columns, whether any record was left out, and the bytes of the rows' JSON.
        """
        records = iter(records)
        length = 0  # of the rows' JSON, without its opening bracket
        count = 0
        columns: list[list[Any]] = []
        # Converting whole columns is fast. The batches double, so few rows are converted in vain.
        while batch := list(islice(records, min(count + 1, self.rows - count))):
            cells = list(map(self._column, columns_of(batch)))
            columns = list(map(add, columns, cells)) if count else cells
            count += len(batch)
            # As rows, the same cells have a pair of brackets for each row instead of each column.
            length += json_length(cells) - 1 + len("[]") * (len(batch) - len(cells))
            if length > self.characters:
                rows = _rows_of(columns)
                while rows and length > self.characters:
                    length -= json_length(left_out := rows.pop()) + 1
                # A first row that is too long by itself is better seen in part than not at all.
                if not rows:
                    rows = [list(map(shorten, left_out))]
                    return columns_of(rows), True, json_length(rows)
                return columns_of(rows), True, length + 1
        return columns, next(records, None) is not None, length + 1 if count else len("[]")

    def _column(self, values: list[Any]) -> list[Any]:
        cells = encoding.Encoder().column(values, sys.maxsize)
        if self.cell is None or {str, list, dict}.isdisjoint(map(type, cells)):
            return cells
        return list(map(self.cell, cells))


def columns_of(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Transpose rows of one length into columns.

    `zip(*rows)` would make an iterator for each row, and so many objects set off the garbage
    collector.
    """
    cells, width = list(chain.from_iterable(rows)), len(rows[0]) if rows else 0
    return [cells[at::width] for at in range(width)]


def _rows_of(columns: Sequence[Sequence[Any]]) -> list[list[Any]]:
    return list(map(list, zip(*columns, strict=True)))


def fetch(relation: Relation, bounds: Bounds) -> Rows:
    """Run a relation, and return as many of its rows as `bounds` allow."""
    kinds = relation.types
    columns = [f"#{place}" for place in range(1, len(kinds) + 1)]
    exact_columns = list(map(partial(rewritten, rewrite=_cast_if_lossy), columns, kinds))
    wanted = relation.limit(bounds.rows + 1)  # the extra row shows whether there are more
    if bounds.rows == 0:
        wanted = wanted.project("1")  # read no column, since a column may be unreadable
    elif exact_columns != columns:  # DuckDB binds the query again for a projection
        wanted = wanted.project(", ".join(exact_columns))
    try:
        records = wanted.fetchall()
    except duckdb.InvalidInputException as error:
        raise unreadable_refusal(error) or error from None
    converters = list(map(_converter, kinds))
    if bounds.rows and records and any(converters):
        pairs = zip(converters, columns_of(records), strict=True)
        read = (map(converter, values) if converter else values for converter, values in pairs)
        records = list(zip(*read, strict=True))
    return Rows(relation.columns, list(map(str, kinds)), *bounds.take(records))


def _cast_if_lossy(value: str, kind: DuckDBPyType) -> str:
    """Return SQL that casts `value` to text if DuckDB's conversion to Python would lose detail."""
    return f"{value}::VARCHAR" if kind.id.startswith(_AS_TEXT) else value


def _converter(kind: DuckDBPyType) -> Callable[[Any], Any] | None:
    """Return a function that turns the text from `_cast_if_lossy` into this type's JSON value.

    Return None if the fetched values need no conversion.
    """
    if kind.id == "float" or kind.id.startswith("timestamp"):
        read = float if kind.id == "float" else _iso_8601
        return lambda text: None if text is None else read(text)
    parts = parts_of(kind)
    found = [_converter(part) for _, part in parts]
    if not any(found) or kind.id == "union" or (kind.id == "map" and parts_of(parts[0][1])):
        return None
    converters = [converter or (lambda value: value) for converter in found]

    def read_nested(value: Any) -> Any:
        if value is None:
            return None
        if kind.id == "map":
            return {converters[0](key): converters[1](item) for key, item in value.items()}
        if kind.id == "struct":
            return {k: read(v) for read, (k, v) in zip(converters, value.items(), strict=True)}
        return [read(item) for read, item in zip(cycle(converters), value)]

    return read_nested


def _iso_8601(text: str) -> str:
    """Rewrite DuckDB's `2024-01-02 03:04:05+01` as `2024-01-02T03:04:05+01:00`."""
    ends_in_hours = ":" in text and text[-3] in "+-"
    return text.replace(" ", "T", 1) + (":00" if ends_in_hours else "")


def sample(relation: Relation, count: int = SAMPLE_ROWS) -> list[dict[str, Any]]:
    """Return the first rows as dicts with shortened values, for a person to look at."""
    found = fetch(relation, Bounds(count))
    return [dict(zip(found.names, map(shorten, row), strict=True)) for row in found.rows]


def shorten(value: Any) -> Any:
    """Return `value` unchanged if it is short, or else the start of its text."""
    text = value if isinstance(value, str) else encoding.dumps(value)
    return value if len(text) <= _SAMPLE_LENGTH else encoding.shorten(text, _SAMPLE_LENGTH)


def json_length(data: Any) -> int:
    """Return the size of `data` as JSON, in bytes."""
    return encoding.byte_length(encoding.dumps(data))
