"""Converts between tables in JSON and frames of pandas or polars.

A table in a result is a list of records, or an object with `columns` and `rows`. A served notebook
also names each column's SQL type, from which the dtype is restored. No conversion may lose data:
values that do not fit their type are kept as they arrived.
"""

import base64
import datetime
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from importlib import import_module
from itertools import chain
from typing import Any

from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.values.tables import as_table

# Keys with which APIs signal more rows. They are matched in lower case, without underscores.
_MORE_ROWS_KEY = re.compile(
    r"(is)?truncated|has(more|next(page)?)|next(cursor|token|page(token)?|offset)|incompleteresults"
)
_TOTAL_KEY = re.compile(r"total(count|results|items|rows|records)")
_PAGING_KEY = re.compile(r"pageinfo|pagination|paging|(response)?meta(data)?")

# SQL type names, and the dtype names that polars and pandas' nullable types share.
_NUMBER_DTYPES = {
    "TINYINT": "Int8",
    "SMALLINT": "Int16",
    "INTEGER": "Int32",
    "BIGINT": "Int64",
    "UTINYINT": "UInt8",
    "USMALLINT": "UInt16",
    "UINTEGER": "UInt32",
    "UBIGINT": "UInt64",
    "FLOAT": "Float32",
    "DOUBLE": "Float64",
}
_READERS: dict[str, Callable[[Any], Any]] = {
    **{name: float if "Float" in dtype else int for name, dtype in _NUMBER_DTYPES.items()},
    "HUGEINT": int,
    "DECIMAL": lambda value: Decimal(str(value)),
    "DATE": datetime.date.fromisoformat,
    "TIME": datetime.time.fromisoformat,
    "BLOB": lambda text: base64.b64decode(text.removeprefix("base64:"), validate=True),
}
_UNREADABLE = (ValueError, TypeError, ArithmeticError, LookupError, AttributeError)


@dataclass(frozen=True)
class JsonTable:
    """A table found in JSON data. Its rows are either all dicts or all lists.

    Attributes:
        headings: A dict for each column, with a `name`. A served notebook adds a `type`, and
            sometimes `index` or `timezone`.
        has_all_rows: False if the data says that the server has more rows.
        is_whole_value: False if the data has other members worth showing beside the table.
    """

    headings: list[dict[str, Any]]
    rows: list[Any]
    has_all_rows: bool
    is_whole_value: bool

    @property
    def names(self) -> list[str]:
        return [str(heading.get("name")) for heading in self.headings]

    def head(self, count: int, width: int) -> list[list[Any]]:
        """Return the first `width` values of the first `count` rows."""
        names = self.names[:width]
        rows = self.rows[:count]
        return [list(map(row.get, names)) if type(row) is dict else row[:width] for row in rows]

    def columns(self) -> list[list[Any]]:
        if self.rows and type(self.rows[0]) is dict:
            return [[row.get(name) for row in self.rows] for name in self.names]
        return [[row[position] for row in self.rows] for position in range(len(self.headings))]


def find_table(data: Any) -> JsonTable | None:
    """Return the table in `data`, or None if there is no table or more than one."""
    if _is_records(data):
        return _of_records(data, has_all_rows=True, is_whole_value=True)
    if not isinstance(data, dict):
        return None
    columns, rows = data.get("columns"), data.get("rows")
    if isinstance(columns, list) and _is_list_of(list, rows):
        if not set(map(len, data["rows"])) <= {len(columns)}:
            return None
        headings = [name if isinstance(name, dict) else {"name": name} for name in columns]
        return JsonTable(
            headings, data["rows"], not _has_more(data, len(data["rows"])), is_whole_value=True
        )
    lists = [value for value in data.values() if _is_records(value)]
    filled = [records for records in lists if records] or lists
    if len(filled) != 1:
        return None
    return _of_records(
        filled[0], not _has_more(data, len(filled[0])), is_whole_value=len(data) == 1
    )


def _has_more(data: dict[str, Any], count: int) -> bool:
    """Return True if the paging keys in `data` say that more than `count` rows exist."""

    def signals_more(key: str, value: Any) -> bool:
        if isinstance(value, dict) and _PAGING_KEY.fullmatch(key):
            return _has_more(value, count)
        if _TOTAL_KEY.fullmatch(key):
            return isinstance(value, int) and value > count
        return bool(value and _MORE_ROWS_KEY.fullmatch(key))

    return any(signals_more(key.replace("_", "").lower(), value) for key, value in data.items())


def _is_list_of(item_type: type, value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {item_type}


def _is_records(value: Any) -> bool:
    return _is_list_of(dict, value)


def _of_records(
    records: list[dict[str, Any]], has_all_rows: bool, is_whole_value: bool
) -> JsonTable:
    names = dict.fromkeys(chain.from_iterable(records))
    return JsonTable([{"name": name} for name in names], records, has_all_rows, is_whole_value)


def frame_library(like: Any = None) -> Any:
    """Return the polars module if `like` is from polars. Otherwise prefer pandas to polars."""
    names = ["polars"] if type(like).__module__.startswith("polars") else ["pandas", "polars"]
    for name in names:
        with suppress(ImportError):
            return import_module(name)
    raise UsageError("A frame needs pandas or polars: %pip install pandas")


def to_frame(table: JsonTable, library: Any) -> Any:
    """Build a frame with `library` (pandas or polars), restoring dtypes and a pandas index."""
    pairs = zip(table.headings, table.columns(), strict=True)
    columns = [_series(library, heading, values) for heading, values in pairs]
    if library.__name__ == "polars":
        if len(set(table.names)) < len(columns):
            raise UsageError("Two columns have one name, which polars cannot hold. Install pandas.")
        return library.DataFrame(dict(zip(table.names, columns, strict=True)))
    frame = library.DataFrame(dict(enumerate(columns)), index=range(len(table.rows)))
    if levels := [
        position for position, heading in enumerate(table.headings) if heading.get("index")
    ]:
        names = (table.names[level] for level in levels)
        unnamed = re.compile(r"index|level_\d+")
        frame = frame.set_index(levels)
        frame.index.names = [None if unnamed.fullmatch(name) else name for name in names]
    frame.columns = [table.names[position] for position in frame.columns]
    return frame


def frame_like(source: Any, library: Any, columns: dict[str, list[Any]]) -> Any:
    """Return a frame of `columns`, with the index of `source` if that is a pandas object."""
    frame = library.DataFrame({name: _series(library, {}, data) for name, data in columns.items()})
    if library.__name__ == "pandas" and isinstance(source, library.DataFrame | library.Series):
        frame.index = source.index
    return frame


def plain_rows(value: Any) -> list[Any] | None:
    """Return a frame's rows as dicts, or a series' values, with None for each missing value.

    Return None if `value` is neither a frame nor a series.
    """
    if (table := as_table(value)) is None:
        return None
    columns = {
        heading["name"]: [None if _is_missing(cell) else cell for cell in cells]
        for heading, cells in table.read(0, table.height)
        if not (heading.get("index") and heading["name"] == "index")
    }
    if not hasattr(type(value), "columns"):
        return [*columns.values()][-1]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_missing(cell: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas and (cell is pandas.NA or cell is pandas.NaT):
        return True
    return isinstance(cell, float) and cell != cell


def _series(library: Any, heading: dict[str, Any], values: list[Any]) -> Any:
    """Build a column of the type that its heading names.

    If the values do not fit that type, let the library infer one, or else keep them as Python
    objects.
    """
    make = _pandas_series if library.__name__ == "pandas" else _polars_series
    sql_type = str(heading.get("type")).partition("(")[0]
    polars_error = getattr(getattr(library, "exceptions", None), "PolarsError", ValueError)
    if sql_type not in _READERS and _would_round(values):
        return library.Series(values, dtype=getattr(library, "Object", object))
    with suppress(*_UNREADABLE, polars_error):
        if read := _READERS.get(sql_type):
            typed = [None if value is None else read(value) for value in values]
            return make(library, sql_type, None, typed)
        return make(library, sql_type, heading.get("timezone"), values)
    with suppress(*_UNREADABLE, polars_error):
        return make(library, "", None, values)
    return library.Series(values, dtype=getattr(library, "Object", object))


def _would_round(values: list[Any]) -> bool:
    """Return True if a float column would round one of the integers mixed in with the floats."""
    is_mixed = {int, float} <= set(map(type, values))
    return is_mixed and any(type(value) is int and abs(value) > 2**53 for value in values)


def _pandas_series(pandas: Any, sql_type: str, zone: str | None, values: list[Any]) -> Any:
    if sql_type.startswith("TIMESTAMP"):
        times = pandas.to_datetime(values, format="ISO8601", utc=sql_type.endswith("ZONE"))
        return pandas.Series(times.tz_convert(zone) if zone else times)
    if sql_type == "INTERVAL":
        return pandas.Series(pandas.to_timedelta(list(map(_nanoseconds, values))))
    types = set(map(type, values))
    dtype = _NUMBER_DTYPES.get(sql_type) or {"ENUM": "category"}.get(sql_type)
    if types in ({int, type(None)}, {bool, type(None)}) and dtype != "category":
        # Left to itself pandas would make floats of these integers, and round the long ones.
        return pandas.Series(values, dtype=dtype or ("Int64" if int in types else "boolean"))
    return pandas.Series(values, dtype=dtype and dtype.lower())


def _polars_series(polars: Any, sql_type: str, zone: str | None, values: list[Any]) -> Any:
    if sql_type.startswith("TIMESTAMP"):
        has_nanoseconds = any(text and re.search(r"\.\d{7}", text) for text in values)
        zone = (zone or "UTC") if sql_type.endswith("ZONE") else None
        texts = polars.Series(values, dtype=polars.String).str
        return texts.to_datetime(time_unit="ns" if has_nanoseconds else "us", time_zone=zone)
    if sql_type == "INTERVAL":
        return polars.Series(list(map(_nanoseconds, values)), dtype=polars.Duration("ns"))
    dtype = (_NUMBER_DTYPES | {"ENUM": "Categorical", "VARCHAR": "String"}).get(sql_type)
    if not dtype and set(map(type, values)) - {type(None)} == {int, float}:
        dtype = "Float64"
    if dtype:
        return polars.Series(values, dtype=getattr(polars, dtype))
    series = polars.Series(values)
    if series.to_list() != values:  # polars infers a nested type from the first value only
        raise ValueError(sql_type)
    return series


def _nanoseconds(duration: str | None) -> int | None:
    """Convert an ISO 8601 duration to nanoseconds. Raise ValueError for months and years."""
    if duration is None:
        return None
    match = re.fullmatch(r"(-?)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?", duration)
    if not match:
        raise ValueError(duration)
    parts = zip(match.groups("0")[1:], (86_400, 3600, 60, 1), strict=True)
    nanoseconds = int(sum(Decimal(number) * unit for number, unit in parts) * 10**9)
    return -nanoseconds if match[1] else nanoseconds
