"""The `Frame` for polars."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Any, Self

import polars as pl
from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.frames.frame import Frame, ReadableColumn, only_zone
from jupyter_mcp.data.frames.new_values import (
    cannot_hold,
    new_objects,
    new_values,
    not_one_column,
    note_first_values,
)
from jupyter_mcp.data.frames.objects import as_texts, zones_in
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.frames.positions import Positions
from jupyter_mcp.data.sql.categories import enum_orders
from jupyter_mcp.data.sql.names import column_names
from jupyter_mcp.data.sql.streams import Stream
from jupyter_mcp.data.sql.unreadable import UnreadableValues
from jupyter_mcp.data.sql.zone_names import ZONED_TYPES, known_to_python

_READABLE_DTYPES = {
    "Int128": pl.Decimal(38, 0),
    "UInt128": pl.Decimal(38, 0),
    "Float16": pl.Float32(),
    "Null": pl.String(),
}


class PolarsFrame(Frame):
    """A polars DataFrame or Series."""

    @property
    def is_series(self) -> bool:
        return isinstance(self.value, pl.Series)

    @cached_property
    def _series(self) -> list[pl.Series]:
        return [self.value] if self.is_series else self.value.get_columns()

    @property
    def size(self) -> int:
        # polars' own estimate walks through every string.
        return self.rows * sum(16 if series.dtype == pl.String else 8 for series in self._series)

    def _copy(self) -> Self:
        return self._like(list(map(_copied, self._series)))

    def _copy_sharing(self, other: Self, places: Mapping[int, int]) -> Any:
        columns = [
            other.column(places[place]).alias(series.name) if place in places else _copied(series)
            for place, series in enumerate(self._series)
        ]
        return self._like(columns).value

    def _like(self, series: list[pl.Series]) -> Self:
        """Wrap these columns as a Series if `value` is a Series, and otherwise as a DataFrame."""
        return type(self)(series[0] if self.is_series else pl.DataFrame(series))

    def _mutable_columns(self) -> Iterable[Sequence[Any]]:
        return (series.to_list() for series in self._series if series.dtype == pl.Object)

    def _same_cells(self, other: Self) -> bool:
        own_series, other_series = self._series, other._series
        return len(own_series) == len(other_series) and all(map(_same, own_series, other_series))

    @cached_property
    def names(self) -> list[str]:
        unnamed = "value" if self.is_series else ""
        return column_names(series.name or unnamed for series in self._series)

    def column(self, place: int) -> pl.Series:
        return self._series[place]

    def column_zones(self) -> Iterable[tzinfo | str | None]:
        for series in self._series:
            is_object = series.dtype == pl.Object
            yield only_zone(zones_in(series)) if is_object else _zone_of(series.dtype)

    def categories(self, values: Any) -> Sequence[str]:
        return values.dtype.categories.to_list() if values.dtype == pl.Enum else ()

    def category_codes(self, values: Any) -> Any:
        return values.to_physical()

    def objects(self, values: Any) -> Sequence[Any] | None:
        return values.to_list() if values.dtype == pl.Object else None

    def is_untyped(self, values: Any) -> bool:
        dtype = values.dtype
        while isinstance(dtype, pl.List):
            dtype = dtype.inner
        return dtype == pl.Null or super().is_untyped(values)

    def with_objects(self, columns: Mapping[str, Sequence[Any]]) -> Self:
        series = [pl.Series(name, objects, dtype=pl.Object) for name, objects in columns.items()]
        return type(self)(self.value.with_columns(series)).with_digest()

    def readable(self, values: Any) -> ReadableColumn:
        if values.dtype == pl.Object:
            texts, dtype = as_texts(values.to_list())
            return ReadableColumn(pl.Series(texts, dtype=pl.String), dtype)
        readable_dtype = _readable_dtype(values.dtype)
        try:
            return ReadableColumn(
                values if readable_dtype == values.dtype else values.cast(readable_dtype)
            )
        except pl.exceptions.InvalidOperationError:
            raise UnreadableValues("integers that do not fit in 38 digits") from None

    def zeros(self) -> Any:
        return pl.zeros(self.rows, pl.Int8, eager=True)

    def scan(self, cursor: Cursor, columns: dict[str, Any]) -> Relation:
        frame = pl.DataFrame(columns)
        return cursor.from_arrow(Stream(lambda: frame))

    def is_finer_than_sql(self, values: Any) -> bool:
        return bool(values.dtype == pl.Duration("ns") and (values.to_physical() % 1000 != 0).any())

    def patched(self, outcome: Outcome) -> Self:
        if self.is_series and len(outcome.columns) != 1:
            raise not_one_column(outcome)
        names, old = self.names, self._series
        series = []
        for column in outcome.columns:
            source = column.source
            label = column.name
            if source is not None and names[source] == column.name:
                label = old[source].name
            if source is None or column.is_rewritten:
                series.append(_new_series(outcome, column).alias(label))
            else:
                series.append(_patched(old[source], outcome, column).alias(label))
        return self._like(series).with_digest()

    @classmethod
    def create(cls, outcome: Outcome) -> Self:
        return cls(
            pl.DataFrame({column.name: _new_series(outcome, column) for column in outcome.columns})
        )


FRAME = PolarsFrame


def _copied(series: pl.Series) -> pl.Series:
    # polars copies before it writes, but a column of numbers may live in a NumPy array.
    if series.dtype.is_numeric() or series.dtype.is_temporal() or series.dtype == pl.Array:
        return pl.concat([series[:1], series[1:]], rechunk=True)
    return series.clone()


def _same(first: pl.Series, second: pl.Series) -> bool:
    if (first.name, first.dtype, len(first)) != (second.name, second.dtype, len(second)):
        return False
    if first.dtype == pl.Object:
        return all(left is right for left, right in zip(first, second, strict=True))
    return first.equals(second)


def _zone_of(dtype: Any) -> tzinfo | str | None:
    if isinstance(dtype, pl.List | pl.Array):
        return _zone_of(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return only_zone(_zone_of(field.dtype) for field in dtype.fields)
    return getattr(dtype, "time_zone", None)


def _readable_dtype(dtype: Any) -> Any:
    """Return `dtype` with each part that DuckDB cannot read replaced by one that it can."""
    if isinstance(dtype, pl.List):
        return pl.List(_readable_dtype(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_readable_dtype(dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _readable_dtype(field.dtype) for field in dtype.fields})
    return _READABLE_DTYPES.get(type(dtype).__name__, dtype)


def _new_series(outcome: Outcome, column: ColumnOutcome) -> pl.Series:
    """Return the values that SQL wrote to `column`, as a series."""
    relation = new_values(outcome, column)
    if column.type == "INTERVAL":
        return pl.Series([span for (span,) in relation.fetchall()], dtype=pl.Duration("us"))
    # Fetch nested intervals through Python, since Arrow would give calendar intervals.
    if "INTERVAL" in column.type and relation.types[0].id != "enum":
        return pl.Series([value for (value,) in relation.fetchall()], strict=False)
    if column.type == "UUID":
        return pl.Series([value for (value,) in relation.fetchall()], dtype=pl.Object)
    order = enum_orders(relation).get(column.name)
    series = pl.DataFrame(Stream(lambda: relation)).to_series()
    if column.zone and column.type in ZONED_TYPES:
        return series.dt.convert_time_zone(known_to_python(column.zone))
    return series.cast(pl.String).cast(pl.Enum(order)) if order else series


def _patched(old: pl.Series, outcome: Outcome, column: ColumnOutcome) -> pl.Series:
    """Return the column `old` after the updates, deletes and inserts in `outcome`."""
    pool = [old]
    if (column.changed or outcome.added) and old.dtype == pl.Object:
        objects = old.to_list()
        objects += new_objects(outcome, column, objects)
        order = outcome.row_order(column.changed, _build_row_order)
        return pl.Series([objects[row] for row in order], dtype=pl.Object)
    if column.changed or outcome.added:
        written = _new_series(outcome, column)
        if old.dtype == pl.Null and written.null_count() < len(written):
            note_first_values(outcome, column, written.dtype)
            old = old.cast(written.dtype)
        pool = [old, _cast_exactly(written, old.dtype, column.name).alias(old.name)]
        if outcome.replaces_all(column):
            return pool[1]
    elif not outcome.removed:
        return old
    if old.dtype in (pl.Int64, pl.Float64) and not (outcome.added or outcome.removed):
        # The usual change, much faster.
        return old.clone().scatter(_fetched(outcome, column.changed), pool[1])
    return pl.concat(pool).gather(outcome.row_order(column.changed, _build_row_order))


def _build_row_order(outcome: Outcome, changed: Positions) -> pl.Series:
    size = outcome.original_rows
    order = pl.int_range(size, eager=True)
    new = pl.int_range(size, size + len(changed) + outcome.added, eager=True)
    if changed:
        order.scatter(_fetched(outcome, changed), new[: len(changed)])
    if outcome.removed:
        order.scatter(_fetched(outcome, outcome.removed), None)
    return pl.concat([order.drop_nulls(), new[len(changed) :]])


def _fetched(outcome: Outcome, rows: Positions) -> pl.Series:
    return pl.DataFrame(Stream(lambda: outcome.cursor.sql(rows.in_order))).to_series()


def _cast_exactly(written: pl.Series, dtype: pl.DataType, name: str) -> pl.Series:
    """Cast `written` to `dtype`, or raise `ToolError` if that would change a value."""
    if written.dtype == dtype:
        return written
    if dtype == pl.Null:
        return pl.Series(written.to_list(), dtype=dtype)
    try:
        fitted = written.cast(dtype, strict=True)
        if fitted.cast(written.dtype).equals(written):
            return fitted
    except pl.exceptions.PolarsError:
        pass
    raise cannot_hold(name, dtype)
