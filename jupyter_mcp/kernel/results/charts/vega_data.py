"""Puts a table's rows into a Vega-Lite specification, and finds any outside data that it loads."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jupyter_mcp.protocol.values.columns import Column

NUMBER_TYPE = re.compile(r"(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|FLOAT|REAL|DECIMAL)\b[^[]*")
"""Matches the whole name of a numeric SQL type."""


def members(spec: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each member of a specification, at any depth, but no data."""
    if isinstance(spec, list):
        for item in spec:
            yield from members(item)
    elif isinstance(spec, Mapping):
        for name, value in spec.items():
            yield name, value
            if name not in ("datasets", "values"):
                yield from members(value)


def loads_url(spec: Mapping[str, Any]) -> bool:
    """Return True if a specification takes data or images from a URL or a file."""
    return any(name == "url" for name, _ in members(spec))


def records(columns: Iterable[Column]) -> list[dict[str, Any]]:
    """Convert columns of JSON values to rows, in the forms that Vega reads correctly."""
    converted = {heading["name"]: _for_vega(heading["type"], cells) for heading, cells in columns}
    return [dict(zip(converted, row, strict=True)) for row in zip(*converted.values(), strict=True)]


def as_numbers(sql_type: str, cells: list[Any]) -> list[Any]:
    """Convert the decimals, long integers and NaN of a numeric column, which our JSON quotes."""
    if not NUMBER_TYPE.fullmatch(sql_type):
        return cells
    return [_number(cell) if type(cell) is str else cell for cell in cells]


def _for_vega(sql_type: str, cells: list[Any]) -> list[Any]:
    if sql_type == "DATE":  # JavaScript takes a bare date as UTC, and may show the day before
        return [cell and f"{cell}T00:00:00" for cell in cells]
    return as_numbers(sql_type, cells)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:  # SQLite allows text in a numeric column
        return None
    return number if math.isfinite(number) else None
