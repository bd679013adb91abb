"""polars frames and series."""

from typing import Any, Self

import polars as pl
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.changes.outcome import Column, Outcome
from jupyter_mcp.data.frames.frame import Frame, cannot_hold, fresh_values, not_one_column
from jupyter_mcp.data.names import column_names
from jupyter_mcp.data.sources import Stream

_STAND_INS = {
    "Int128": pl.Decimal(38, 0),
    "UInt128": pl.Decimal(38, 0),
    "Float16": pl.Float32(),
    "Null": pl.String(),
}


class PolarsFrame(Frame):
    @property
    def _series(self) -> list[pl.Series]:
        return [self.value] if isinstance(self.value, pl.Series) else self.value.get_columns()

    @property
    def size(self) -> int:
        # polars' own estimate walks through every string.
        return self.rows * sum(16 if series.dtype == pl.String else 8 for series in self._series)

    def copy(self) -> Self:
        # polars copies before it writes, but a column of numbers may live in a NumPy array.
        return self._like(
            [
                pl.concat([series[:1], series[1:]], rechunk=True)
                if series.dtype.is_numeric()
                or series.dtype.is_temporal()
                or series.dtype == pl.Array
                else series.clone()
                for series in self._series
            ]
        )

    def _like(self, series: list[pl.Series]) -> Self:
        return type(self)(series[0] if isinstance(self.value, pl.Series) else pl.DataFrame(series))

    def same_as(self, other: Self) -> bool:
        ours, theirs = self._series, other._series
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))

    def columns(self) -> dict[str, Any]:
        series = self._series
        unnamed = "value" if isinstance(self.value, pl.Series) else ""
        return dict(zip(column_names(s.name or unnamed for s in series), series, strict=True))

    def register(self, cursor: Cursor, name: str, columns: dict[str, Any]) -> None:
        frame = pl.DataFrame({key: _readable(series) for key, series in columns.items()})
        cursor.register(name, Stream(lambda: frame))

    def finer_than_sql(self) -> list[str]:
        return [
            name
            for name, series in self.columns().items()
            if series.dtype == pl.Duration("ns") and (series.to_physical() % 1000 != 0).any()
        ]

    def zones(self) -> dict[str, object]:
        return {name: getattr(s.dtype, "time_zone", None) for name, s in self.columns().items()}

    def patched(self, outcome: Outcome) -> Self:
        if isinstance(self.value, pl.Series) and len(outcome.columns) != 1:
            raise not_one_column(outcome)
        names, old = list(self.columns()), self._series
        series = []
        for column in outcome.columns:
            source, label = column.source, column.name
            if source is not None and names[source] == column.name:
                label = old[source].name
            if source is None or column.whole:
                series.append(_fresh(outcome, column).alias(label))
            else:
                series.append(_patched(old[source], outcome, column).alias(label))
        return self._like(series)

    @classmethod
    def create(cls, outcome: Outcome) -> Self:
        return cls(
            pl.DataFrame({column.name: _fresh(outcome, column) for column in outcome.columns})
        )


FRAME = PolarsFrame


def _same(first: pl.Series, second: pl.Series) -> bool:
    if (first.name, first.dtype, len(first)) != (second.name, second.dtype, len(second)):
        return False
    if first.dtype == pl.Object:
        return all(a is b for a, b in zip(first, second, strict=True))
    return first.equals(second)


def _readable(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Object:
        return pl.Series(
            [None if value is None else str(value) for value in series], dtype=pl.String
        )
    stand_in = _stand_in(series.dtype)
    return series if stand_in == series.dtype else series.cast(stand_in, strict=True)


def _stand_in(kind: Any) -> Any:
    if isinstance(kind, pl.List):
        return pl.List(_stand_in(kind.inner))
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: _stand_in(field.dtype) for field in kind.fields})
    return _STAND_INS.get(type(kind).__name__, kind)


def _fresh(outcome: Outcome, column: Column) -> pl.Series:
    relation = fresh_values(outcome, column)
    if column.type == "INTERVAL":
        return pl.Series([span for (span,) in relation.fetchall()], dtype=pl.Duration("us"))
    return pl.DataFrame(Stream(lambda: relation)).to_series()


def _patched(old: pl.Series, outcome: Outcome, column: Column) -> pl.Series:
    pool = [old]
    if column.changed or outcome.added:
        fresh = _fresh(outcome, column)
        if old.dtype == pl.Null and fresh.null_count() < len(fresh):
            outcome.notes.append(f"{column.name} held only nulls, and becomes {fresh.dtype}.")
            old = old.cast(fresh.dtype)
        pool = [old, _fitted(fresh, old.dtype, column.name).alias(old.name)]
    elif not outcome.removed:
        return old
    if old.dtype in (pl.Int64, pl.Float64) and not (outcome.added or outcome.removed):
        return old.clone().scatter(column.changed, pool[1])  # the usual change, much faster
    starts, stops = zip(*outcome.runs(column.changed), strict=True)
    rows = pl.int_ranges(pl.Series(starts), pl.Series(stops), eager=True).explode().drop_nulls()
    return pl.concat(pool)[rows]


def _fitted(fresh: pl.Series, kind: pl.DataType, name: str) -> pl.Series:
    if kind in (pl.Object, pl.Null):
        return pl.Series(fresh.to_list(), dtype=kind)
    try:
        fitted = fresh.cast(kind, strict=True)
        if fitted.cast(fresh.dtype).equals(fresh):
            return fitted
    except pl.exceptions.PolarsError:
        pass
    raise cannot_hold(name, kind)
