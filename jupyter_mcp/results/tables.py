"""One view of the frames and series of pandas, polars and Arrow, which reads only what is asked.

Column types carry their SQL names, so that a returned frame reads like the answer to a query.
"""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

Column = tuple[dict[str, Any], list[Any]]
"""A column's heading (`name`, `type`, and maybe `index` or `timezone`) and some of its values."""

TABLE_SCHEMA = {
    "type": "object",
    "properties": {
        "columns": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"name": {"type": "string"}, "type": {"type": "string"}},
            },
        },
        "rows": {"type": "array", "items": {"type": "array", "items": {}}},
        "truncated": {"type": "boolean"},
    },
    "required": ["columns", "rows", "truncated"],
}

_COPIED_CELLS = 1_000_000
_SQL_TYPES = {
    r"bool": "BOOLEAN",
    r"int8": "TINYINT",
    r"int16": "SMALLINT",
    r"int32": "INTEGER",
    r"int64": "BIGINT",
    r"int128": "HUGEINT",
    r"uint8": "UTINYINT",
    r"uint16": "USMALLINT",
    r"uint32": "UINTEGER",
    r"uint64": "UBIGINT",
    r"float64|double": "DOUBLE",
    r"float|halffloat": "FLOAT",
    r"decimal": "DECIMAL",
    r"(large_)?(str|utf8)": "VARCHAR",
    r"datetime|timestamp": "TIMESTAMP",
    r"date": "DATE",
    r"timedelta|duration": "INTERVAL",
    r"time": "TIME",
    r"(large_|fixed_size_)?binary|bytes": "BLOB",
    r"categor|enum|dictionary": "ENUM",
}
_ZONE = re.compile(r"(?:datetime64\[\w+, |tz=|time_zone=')([^\]']+)")


@dataclass(frozen=True)
class Table:
    """A frame of `height` rows and `width` columns, with its index among them.

    Attributes:
        read: Gives, one by one, the columns of the rows from a start to a stop.
        freeze: Gives a table that the user's later changes do not reach.
        available: How many rows can be read: fewer than `height` in a copied head.
        extras: More members for the table's JSON.
    """

    height: int
    width: int
    read: Callable[[int, int], Iterator[Column]]
    freeze: Callable[[], "Table"]
    available: int
    extras: dict[str, Any] = field(default_factory=dict)


def as_table(value: Any) -> Table | None:
    """The view of `value`, if it is a frame or a series."""
    if pandas := sys.modules.get("pandas"):
        if isinstance(value, pandas.DataFrame):
            return _pandas(value, len(value), has_meaningful_index(value))
        if isinstance(value, pandas.Series):
            return as_table(value.to_frame("value" if value.name is None else value.name))
        styles = sys.modules.get("pandas.io.formats.style")
        if styles and isinstance(value, styles.Styler):
            return _styled(value)
    if polars := sys.modules.get("polars"):
        if isinstance(value, polars.DataFrame):
            return _polars(value)
        if isinstance(value, polars.Series):
            return _polars(value.to_frame(value.name or "value"))
    if arrow := sys.modules.get("pyarrow"):
        if isinstance(value, arrow.Table | arrow.RecordBatch):
            return _arrow(value)
        if isinstance(value, arrow.Array | arrow.ChunkedArray):
            return _arrow(arrow.table({"value": value}))
    return None


def has_meaningful_index(frame: Any) -> bool:
    """Whether a pandas index says more than each row's position."""
    index = frame.index
    if index.nlevels > 1 or index.name is not None:
        return True
    if isinstance(index, sys.modules["pandas"].RangeIndex):
        return bool(len(index) and (index.start, index.step) != (0, 1))
    if index.dtype.kind != "i":
        return len(index) > 0
    return len(index) > 100_000 or index.tolist() != list(range(len(index)))


@lru_cache(maxsize=256)
def _heading(dtype: str) -> dict[str, str]:
    name = next((sql for start, sql in _SQL_TYPES.items() if re.match(start, dtype, re.I)), "JSON")
    if name == "TIMESTAMP" and (zone := _ZONE.search(dtype)):
        return {"type": "TIMESTAMP WITH TIME ZONE", "timezone": zone[1]}
    if name == "DECIMAL" and (digits := re.search(r"[(=](\d+),\D+(\d+)", dtype)):
        return {"type": f"DECIMAL({digits[1]},{digits[2]})"}
    return {"type": name}


def _label(label: Any) -> str:
    if isinstance(label, tuple):
        return " / ".join(text for part in label if (text := str(part)))
    return str(label)


def _pandas(frame: Any, height: int, indexed: bool) -> Table:
    pandas = sys.modules["pandas"]
    levels = frame.index.nlevels if indexed else 0

    def read(start: int, stop: int) -> Iterator[Column]:
        part = frame if start == 0 and stop >= len(frame) else frame.iloc[start:stop]
        for level, name in enumerate(part.index.names[:levels]):
            unnamed = "index" if levels == 1 else f"level_{level}"
            labels = part.index.get_level_values(level)
            heading, values = _pandas_column(unnamed if name is None else name, labels)
            yield heading | {"index": True}, values
        for name, series in part.items():
            yield _pandas_column(name, series)

    def freeze() -> Table:
        if int(pandas.__version__.split(".")[0]) >= 3 or pandas.options.mode.copy_on_write is True:
            return _pandas(frame.copy(deep=False), height, indexed)
        head = frame.iloc[: max(100, _COPIED_CELLS // (frame.shape[1] or 1))].copy()
        head.index = head.index.copy(deep=True)  # a view would keep the whole index alive
        return _pandas(head, height, indexed)

    names = frame.columns.names
    named = any(name is not None for name in names)
    extras = {"column_levels": [name and _label(name)[:100] for name in names]} if named else {}
    return Table(height, frame.shape[1] + levels, read, freeze, len(frame), extras)


@lru_cache(maxsize=64)
def _numpy_name(dtype: Any) -> str:
    return str(dtype)  # NumPy takes microseconds to name a type


def _pandas_column(name: Any, series: Any) -> Column:
    numpy, dtype = sys.modules["numpy"], series.dtype
    if not isinstance(dtype, numpy.dtype):
        described = str(dtype)
        if dtype.kind == "f":
            values = series.tolist()
        elif dtype.name == "category":
            values = series.astype(object).to_numpy(na_value=None).tolist()
        else:
            values = series.array.to_numpy(dtype=object, na_value=None).tolist()
    elif dtype.kind == "M":
        described, values = "datetime", _timestamps(series.values)
    elif dtype.kind == "O":
        values = series.tolist()
        described = sys.modules["pandas"].api.types.infer_dtype(values)
        described = "object" if described in ("datetime", "floating") else described
    else:
        described, values = _numpy_name(dtype), series.tolist()
    return {"name": _label(name), **_heading(described)}, values


def _timestamps(array: Any) -> list[str | None]:
    seconds = array.astype("datetime64[s]")
    whole = (seconds.astype(array.dtype).view("i8") == array.view("i8")).all()
    texts = sys.modules["numpy"].datetime_as_string(seconds if whole else array).tolist()
    if not whole:
        texts = _without_zero_fractions(texts)
    return [None if text == "NaT" else text for text in texts]


def _without_zero_fractions(texts: list[Any]) -> list[Any]:
    return [text and _ZERO_FRACTION.sub("", text) for text in texts]


_ZERO_FRACTION = re.compile(r"\.0+(?!\d)|(?<=\.\d{6})000")


def _styled(styler: Any) -> Table:
    """A Styler's data, without what it hides."""
    frame = styler.data
    hidden_rows, hidden_columns = set(styler.hidden_rows), set(styler.hidden_columns)
    if hidden_rows:
        frame = frame.iloc[[n for n in range(len(frame)) if n not in hidden_rows]]
    frame = frame.iloc[:, [n for n in range(frame.shape[1]) if n not in hidden_columns]]
    hidden_levels = [level for level, hidden in enumerate(styler.hide_index_) if hidden]
    if hidden_levels:
        frame = frame.reset_index(hidden_levels, drop=True)
    return _pandas(frame, len(frame), has_meaningful_index(frame))


def _polars(frame: Any) -> Table:
    def read(start: int, stop: int) -> Iterator[Column]:
        for series in frame.slice(start, stop - start).iter_columns():
            dtype = series.dtype
            if dtype.is_temporal():  # Python's own types have no nanoseconds and few years
                style = "iso" if str(dtype).startswith("Duration") else "iso:strict"
                values = _without_zero_fractions(series.dt.to_string(style).to_list())
            else:
                values = series.to_list()
            yield {"name": series.name, **_heading(str(dtype))}, values

    return Table(frame.height, frame.width, read, lambda: _polars(frame.clone()), frame.height)


def _arrow(table: Any) -> Table:
    def read(start: int, stop: int) -> Iterator[Column]:
        part = table.slice(start, stop - start)
        for position, name in enumerate(part.schema.names):
            column = part.column(position)
            yield {"name": name, **_heading(str(column.type))}, _arrow_values(column)

    return Table(table.num_rows, table.num_columns, read, lambda: _arrow(table), table.num_rows)


def _arrow_values(column: Any) -> list[Any]:
    types = sys.modules["pyarrow"].types
    if types.is_timestamp(column.type):
        from pyarrow.compute import strftime

        style = "%Y-%m-%dT%H:%M:%S" + ("%Ez" if column.type.tz else "")
        return _without_zero_fractions(strftime(column, style).to_pylist())
    if types.is_date(column.type) or types.is_time(column.type):
        return _without_zero_fractions(column.cast("string").to_pylist())
    return list(column.to_pylist())
