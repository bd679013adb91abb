"""pandas frames and series. To SQL, the levels of an index that says something are columns."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Any, Self

import duckdb
import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.changes.outcome import Column, Outcome
from jupyter_mcp.data.frames.frame import Casts, Frame, not_one_column, with_casts
from jupyter_mcp.data.frames.pandas_columns import (
    as_series,
    as_text,
    categories_of,
    fresh_series,
    identical,
    patched_series,
    positions,
    readable,
    starts_with_text,
    zone_of,
)
from jupyter_mcp.data.names import column_names, quote
from jupyter_mcp.results.tables import has_meaningful_index


class PandasFrame(Frame):
    """
    Attributes:
        numbered: Whether the index only numbers the rows. A DELETE leaves gaps in it, which must
            not turn it into a column.
    """

    def __init__(self, value: Any, numbered: bool = False) -> None:
        super().__init__(value)
        self.numbered = numbered or not has_meaningful_index(value)

    def continues(self, other: Frame) -> None:
        if isinstance(other, PandasFrame) and other.numbered and self.value.index.name is None:
            self.numbered |= self.value.index.is_(other.value.index)

    @property
    def _is_series(self) -> bool:
        return isinstance(self.value, pd.Series)

    @property
    def _labels(self) -> Any:
        return (
            pd.Index([self.value.name], tupleize_cols=False)
            if self._is_series
            else self.value.columns
        )

    @property
    def _depth(self) -> int:
        """How many levels of the index are columns."""
        return 0 if self.numbered else int(self.value.index.nlevels)

    @property
    def _series(self) -> list[Any]:
        return [self.column(self._depth + place) for place in range(len(self._labels))]

    @cached_property
    def size(self) -> int:
        return self.rows * 8 * self._depth + sum(int(series.nbytes) for series in self._series)

    def copy(self) -> Self:
        return type(self)(self.value.copy(deep=True), self.numbered)

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.value, other.value
        return (
            _same_index(ours.index, theirs.index)
            and _same_index(self._labels, other._labels)
            and repr(ours.attrs) == repr(theirs.attrs)  # an array there has no plain answer to ==
            and all(map(identical, self._series, other._series))
        )

    @cached_property
    def names(self) -> list[str]:
        """The levels of the index come first, but a column has the first claim to a name."""
        levels = [] if self.numbered else self.value.index.names
        unnamed = ["index"] if len(levels) == 1 else [f"level_{n}" for n in range(len(levels))]
        levels = [own if name is None else name for name, own in zip(levels, unnamed, strict=True)]
        labels = ["value"] if self._is_series and self.value.name is None else list(self._labels)
        names = column_names([*labels, *levels])
        return names[len(labels) :] + names[: len(labels)]

    def column(self, place: int) -> Any:
        if place < self._depth:
            return as_series(self.value.index.get_level_values(place))
        return as_series(self.value if self._is_series else self.value.iloc[:, place - self._depth])

    def column_zones(self) -> Iterable[tzinfo | str | None]:
        index = self.value.index
        levels = getattr(index, "levels", [index])[: self._depth]
        yield from map(zone_of, levels)
        dtypes = [self.value.dtype] if self._is_series else self.value.dtypes
        for place, dtype in enumerate(dtypes, self._depth):
            yield zone_of(self.column(place)) if dtype.kind in "MO" else None

    def categories(self, values: Any) -> Sequence[str]:
        return categories_of(values)

    def register(self, cursor: Cursor, name: str, columns: dict[str, Any], casts: Casts) -> None:
        columns = {key: readable(series) for key, series in columns.items()}
        objects = [key for key, series in columns.items() if series.dtype == np.dtype(object)]
        if not all(starts_with_text(columns[key]) for key in objects):
            # Typed from a sample, a late 2.5 in a list of integers would become 2.
            cursor.execute(f"SET pandas_analyze_sample = {2**62}")
        try:
            _register(cursor, name, columns, casts)
        except duckdb.InvalidInputException:
            # With one Arrow column DuckDB has Arrow convert them all, and that takes no mixture.
            texts = {
                key: as_text(columns[key]) for key in objects if starts_with_text(columns[key])
            }
            _register(cursor, name, columns | texts, casts)

    def is_finer_than_sql(self, values: Any) -> bool:
        is_cut = values.dtype.kind == "m" or isinstance(values.dtype, pd.DatetimeTZDtype)
        in_nanoseconds = is_cut and values.dt.unit == "ns"
        return bool(in_nanoseconds and (values.dropna().astype("int64") % 1000).any())

    def patched(self, outcome: Outcome) -> Self:
        names, depth = self.names, self._depth

        def rebuilt(column: Column) -> Any:
            if column.whole or column.source is None:
                return fresh_series(outcome, column)
            return patched_series(self.column(column.source), outcome, column)

        levels = [c for c in outcome.columns if c.source is not None and c.source < depth]
        others = outcome.columns[len(levels) :]
        rewritten = outcome.added or any(column.whole or column.changed for column in levels)
        if depth and (rewritten or len(levels) < depth) and not self._numbers_on(outcome, levels):
            index = _index_of(list(map(rebuilt, levels)), outcome.rows)
        else:
            index = self._kept_index(outcome)
        if levels:
            labels = self.value.index.names
            index = index.set_names(
                [labels[c.source] if names[c.source or 0] == c.name else c.name for c in levels]
            )
        places = [
            c.source - depth if c.source is not None and names[c.source] == c.name else c.name
            for c in others
        ]
        value = self._assembled(list(map(rebuilt, others)), self._relabelled(places), outcome)
        value.index = index
        return type(self)(value, self.numbered or not levels)

    def _numbers_on(self, outcome: Outcome, levels: list[Column]) -> bool:
        """Whether new rows came without a value for the numbers that a filter has left behind."""
        index = self.value.index
        if index.name is not None or index.dtype.kind != "i" or not (levels and outcome.added):
            return False
        if levels[0].whole or levels[0].changed or fresh_series(outcome, levels[0]).notna().any():
            return False
        outcome.notes.append(f"The new rows are numbered on from {index.max() + 1} in the index.")
        return True

    def _kept_index(self, outcome: Outcome) -> Any:
        index = self.value.index
        if outcome.added:
            first = index.max() + 1 if len(index) else 0
            numbers = pd.RangeIndex(first, first + outcome.added)
            index = index.append(numbers) if len(index) else numbers
        return index.take(positions(outcome.runs())) if outcome.removed else index

    def _relabelled(self, places: list[int | str]) -> Any:
        """The labels at these places among the old ones, and the new names that stand between."""
        old = self._labels
        if places == list(range(len(old))):
            return old
        if all(isinstance(place, int) for place in places):
            return old.take(places)
        blanks = ("",) * (old.nlevels - 1)
        labels = [old[p] if isinstance(p, int) else (p, *blanks) if blanks else p for p in places]
        if blanks:
            return pd.MultiIndex.from_tuples(labels, names=old.names)
        return pd.Index(labels, name=old.name, tupleize_cols=False)

    def _assembled(self, series: list[Any], labels: Any, outcome: Outcome) -> Any:
        if not self._is_series:
            value = pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(outcome.rows), copy=False)
            value.columns = labels
        elif len(series) == 1:
            value = series[0].rename(self.value.name if labels.equals(self._labels) else labels[0])
        else:
            raise not_one_column(outcome)
        # These two are how pandas has a subclass keep its type, and a frame its `attrs`.
        return self.value._constructor(value, copy=False).__finalize__(self.value)

    @classmethod
    def create(cls, outcome: Outcome) -> Self:
        series = {column.name: fresh_series(outcome, column) for column in outcome.columns}
        return cls(pd.DataFrame(series, copy=False))


FRAME = PandasFrame


def _register(cursor: Cursor, name: str, columns: dict[str, Any], casts: Casts) -> None:
    spans = {key: _in_days(quote(key)) for key in columns if columns[key].dtype.kind == "m"}
    table = pd.DataFrame(columns, copy=False)
    cursor.register(name, with_casts(table, {**spans, **casts}, cursor.from_df))


def _in_days(span: str) -> str:
    """DuckDB reads each 30 days of a duration as a month, which a calendar makes longer."""
    months = f"(12 * year({span}) + month({span}))::INTEGER"
    return f"{span} - to_months({months}) + to_days(30 * {months})"


def _index_of(levels: list[Any], rows: int) -> Any:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels)
    if levels:
        return pd.Index(levels[0], dtype=levels[0].dtype, tupleize_cols=False)
    return pd.RangeIndex(rows)


def _same_index(first: Any, second: Any) -> bool:
    return bool(first.identical(second)) and list(first.names) == list(second.names)
