"""The rows of an answer, as JSON."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

from duckdb import DuckDBPyRelation as Relation
from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.zones import ZONED_TYPES
from jupyter_mcp.results import encoding

SAMPLE_ROWS = 5
_SAMPLE_LENGTH = 200
_LONGEST_ENUM = 1000  # characters; its values are in its name, and would crowd out the rows
# Python's own types would lose nanoseconds, months, infinities and the short form of a float.
_AS_TEXT = ("date", "time", "interval", "float", "bit", "bignum")


@dataclass(frozen=True)
class Rows:
    names: Sequence[str]
    types: Sequence[str]
    rows: list[list[Any]]
    truncated: bool
    zone: str | None = None

    def to_json(self) -> dict[str, Any]:
        columns = [{"name": n, "type": t} for n, t in zip(self.names, self.types, strict=True)]
        for column in columns:
            if column["type"].startswith("ENUM(") and len(column["type"]) > _LONGEST_ENUM:
                column["type"] = "ENUM"
            if self.zone and column["type"] in ZONED_TYPES:
                column["timezone"] = self.zone
        return {"columns": columns, "rows": self.rows, "truncated": self.truncated}


@dataclass(frozen=True)
class Bounds:
    """The most rows, and characters of JSON, that an answer may have."""

    rows: int
    characters: float = float("inf")

    def take(self, records: Iterable[Sequence[Any]]) -> tuple[list[list[Any]], bool]:
        """The records that fit, as JSON, and whether any was left out."""
        records, length = iter(records), 0
        rows: list[list[Any]] = []
        # A column at a time, in batches that double, so that little is converted in vain.
        while batch := list(islice(records, min(len(rows) + 1, self.rows - len(rows)))):
            cells = (encoding.Encoder().column(c, sys.maxsize) for c in columns_of(batch))
            rows += map(list, zip(*cells, strict=True))
            length += json_length(rows[-len(batch) :]) - 1
            if length > self.characters:
                while rows and length > self.characters:
                    length -= json_length(left_out := rows.pop()) + 1
                # A first row that is too long by itself is better seen in part than not at all.
                return rows or [list(map(shorten, left_out))], True
        return rows, next(records, None) is not None


def columns_of(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Unlike `zip(*rows)`, this makes no object for each row, to set off the garbage collector."""
    return [list(map(itemgetter(at), rows)) for at in range(len(rows[0]) if rows else 0)]


def fetch(relation: Relation, bounds: Bounds) -> Rows:
    columns = (f"#{place}{_cast(kind)}" for place, kind in enumerate(relation.types, 1))
    records = relation.limit(bounds.rows + 1).project(", ".join(columns)).fetchall()
    pairs = zip(relation.types, columns_of(records), strict=False)  # there may be no rows
    read = zip(*(_read(kind.id, values) for kind, values in pairs), strict=True)
    return Rows(relation.columns, list(map(str, relation.types)), *bounds.take(read))


def _cast(kind: DuckDBPyType) -> str:
    if kind.id.startswith(_AS_TEXT):
        return "::VARCHAR"
    # Inside a list or a struct too, since Python may not know the zone.
    nested, count = re.subn("|".join(ZONED_TYPES), "VARCHAR", str(kind))
    return f"::{nested}" if count else ""


def _read(kind: str, values: Sequence[Any]) -> Iterable[Any]:
    read = float if kind == "float" else _iso_8601 if kind.startswith("timestamp") else None
    return (value and read(value) for value in values) if read else values


def _iso_8601(text: str) -> str:
    ends_in_hours = ":" in text and text[-3] in "+-"
    return text.replace(" ", "T", 1) + (":00" if ends_in_hours else "")


def sample(relation: Relation, count: int = SAMPLE_ROWS) -> list[dict[str, Any]]:
    """The first rows as short records, for a person to look at."""
    found = fetch(relation, Bounds(count))
    return [dict(zip(found.names, map(shorten, row), strict=True)) for row in found.rows]


def shorten(value: Any) -> Any:
    text = value if isinstance(value, str) else encoding.dumps(value)
    return value if len(text) <= _SAMPLE_LENGTH else encoding.shorten(text, _SAMPLE_LENGTH)


def json_length(data: Any) -> int:
    return len(encoding.dumps(data))
