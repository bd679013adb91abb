"""The rows of an answer, as JSON."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
        rows: list[list[Any]] = []
        length = 0
        for record in records:
            if len(rows) == self.rows:
                return rows, True
            row = list(map(encoding.Encoder().convert, record))
            length += json_length(row) + 1
            if length > self.characters:
                # A first row that is too long by itself is better seen in part than not at all.
                return rows or [[shorten(value) for value in row]], True
            rows.append(row)
        return rows, False


def fetch(relation: Relation, bounds: Bounds) -> Rows:
    kinds = [column.id for column in relation.types]
    columns = (f"#{place}{_cast(kind)}" for place, kind in enumerate(relation.types, 1))
    result = relation.limit(bounds.rows + 1).project(", ".join(columns))
    readers = [_reader(kind) for kind in kinds]

    def records() -> Iterator[list[Any]]:
        for record in result.fetchall():
            pairs = zip(readers, record, strict=True)
            yield [value if value is None or not read else read(value) for read, value in pairs]

    return Rows(relation.columns, list(map(str, relation.types)), *bounds.take(records()))


def _cast(kind: DuckDBPyType) -> str:
    if kind.id.startswith(_AS_TEXT):
        return "::VARCHAR"
    # Inside a list or a struct too, since Python may not know the zone.
    nested, count = re.subn("|".join(ZONED_TYPES), "VARCHAR", str(kind))
    return f"::{nested}" if count else ""


def _reader(kind: str) -> Callable[[str], Any] | None:
    if kind == "float":
        return float
    return _iso_8601 if kind.startswith("timestamp") else None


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
