"""The `Frame` for pandas. SQL sees an index as columns, unless it only numbers the rows."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.frames.frame import Frame, ReadableColumn
from jupyter_mcp.data.frames.new_values import not_one_column
from jupyter_mcp.data.frames.objects import holds_nothing
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.frames.pandas_columns import (
    as_series,
    categories_of,
    has_nanoseconds,
    identical,
    may_be_edited,
    new_series,
    of_objects,
    patched_series,
    readable,
    row_order,
    zone_of,
)
from jupyter_mcp.data.sql.names import column_names, quote
from jupyter_mcp.protocol.values.tables import has_meaningful_index

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_FEW_ROWS = 50_000  # up to here, pandas copies a whole frame faster than its columns one by one
_MOST_SEPARATE_COLUMNS = 32  # pandas warns of a frame with over 100 separate arrays


class PandasFrame(Frame):
    """A pandas DataFrame or Series.

    Attributes:
        numbered: Whether the index only numbers the rows, and so is hidden from SQL. This stays
            true after a DELETE has left gaps in the numbers.
    """

    def __init__(self, value: Any, numbered: bool = False) -> None:
        super().__init__(value)
        self.numbered = numbered or not has_meaningful_index(value)

    def inherit_index_role(self, other: Frame) -> None:
        if isinstance(other, PandasFrame) and other.numbered and self.value.index.name is None:
            self.numbered |= self.value.index.is_(other.value.index)

    @property
    def is_series(self) -> bool:
        return isinstance(self.value, pd.Series)

    @property
    def _labels(self) -> Any:
        """The column labels. A Series has one label, its name."""
        return (
            pd.Index([self.value.name], tupleize_cols=False)
            if self.is_series
            else self.value.columns
        )

    @property
    def _index_columns(self) -> int:
        return 0 if self.numbered else int(self.value.index.nlevels)

    @property
    def _series(self) -> list[Any]:
        return [self.column(self._index_columns + place) for place in range(len(self._labels))]

    @cached_property
    def size(self) -> int:
        dtypes = [self.value.dtype] if self.is_series else self.value.dtypes
        return self.rows * 8 * self._index_columns + sum(
            self.rows * dtype.itemsize if isinstance(dtype, np.dtype) else self.column(place).nbytes
            for place, dtype in enumerate(dtypes, self._index_columns)
        )

    def copy(self, earlier: Frame | None = None) -> Self:
        is_worthwhile = self.rows > _FEW_ROWS and self._can_share_columns
        if not (is_worthwhile and isinstance(earlier, PandasFrame) and earlier._can_share_columns):
            return super().copy()
        old_places = {name: at for at, name in enumerate(earlier.names[earlier._index_columns :])}
        old_series = earlier._series
        columns = zip(self.names[self._index_columns :], self._series, strict=True)
        places = {
            place: old_places[name]
            for place, (name, series) in enumerate(columns)
            if name in old_places
            and isinstance(series.dtype, np.dtype)  # which `identical` compares bit for bit
            and identical(series, old_series[old_places[name]])
        }
        return type(self)(self._copy_sharing(earlier, places), self.numbered).with_digest()

    @property
    def _can_share_columns(self) -> bool:
        is_plain = type(self.value) is pd.DataFrame and _COPIES_ON_WRITE
        return is_plain and len(self._labels) <= _MOST_SEPARATE_COLUMNS

    def _copy(self) -> Self:
        return type(self)(self._copy_sharing(self, {}), self.numbered)

    def _copy_sharing(self, other: Frame, places: Mapping[int, int]) -> Any:
        if not (self._can_share_columns and (places or self.rows > _FEW_ROWS)):
            return self.value.copy(deep=True)
        # A deep copy of a whole frame would copy again, to join the columns of each dtype.
        series = [
            other.value.iloc[:, places[place]].reset_index(drop=True)  # which copies on a write
            if place in places
            else self.column(self._index_columns + place).copy(deep=True)
            for place in range(len(self._labels))
        ]
        value = self._frame_of(series, self._labels.view(), self.rows)
        value.index = self.value.index.view()
        return value

    def _mutable_columns(self) -> Iterable[Sequence[Any]]:
        dtypes = [self.value.dtype] if self.is_series else self.value.dtypes
        places = (
            place for place, dtype in enumerate(dtypes, self._index_columns) if dtype.kind == "O"
        )
        return (series.to_numpy() for series in map(self.column, places) if may_be_edited(series))

    def _same_cells(self, other: Self) -> bool:
        return (
            _same_index(self.value.index, other.value.index)
            and _same_index(self._labels, other._labels)
            and repr(self.value.attrs) == repr(other.value.attrs)  # == fails if attrs has an array
            and all(map(identical, self._series, other._series))
        )

    @cached_property
    def names(self) -> list[str]:
        """The SQL names: index levels first, then columns. In a clash, a column keeps its name."""
        levels = [] if self.numbered else self.value.index.names
        unnamed = (
            ["index"] if len(levels) == 1 else [f"level_{level}" for level in range(len(levels))]
        )
        levels = [own if name is None else name for name, own in zip(levels, unnamed, strict=True)]
        labels = ["value"] if self.is_series and self.value.name is None else list(self._labels)
        names = column_names([*labels, *levels])
        return names[len(labels) :] + names[: len(labels)]

    def column(self, place: int) -> Any:
        if place < self._index_columns:
            return as_series(self.value.index.get_level_values(place))
        return as_series(
            self.value if self.is_series else self.value.iloc[:, place - self._index_columns]
        )

    def column_zones(self) -> Iterable[tzinfo | str | None]:
        index = self.value.index
        levels = getattr(index, "levels", [index])[: self._index_columns]
        yield from map(zone_of, levels)
        dtypes = [self.value.dtype] if self.is_series else self.value.dtypes
        for place, dtype in enumerate(dtypes, self._index_columns):
            yield zone_of(self.column(place)) if dtype.kind in "MO" else None

    def categories(self, values: Any) -> Sequence[str]:
        return categories_of(values)

    def objects(self, values: Any) -> Sequence[Any] | None:
        return values.tolist() if values.dtype == np.dtype(object) else None

    def is_untyped(self, values: Any) -> bool:
        if isinstance(values.dtype, pd.ArrowDtype):
            from jupyter_mcp.data.frames.pyarrow_frames import is_null_type

            return is_null_type(values.dtype.pyarrow_dtype)
        return values.dtype == np.dtype(object) and holds_nothing(values.to_numpy())

    def with_objects(self, columns: Mapping[str, Sequence[Any]]) -> Self:
        value = self.value.copy(deep=False)
        for name, objects in columns.items():
            value[name] = of_objects(objects)
        return type(self)(value).with_digest() if columns else self

    def readable(self, values: Any) -> ReadableColumn:
        return readable(values)

    def zeros(self) -> Any:
        return as_series(np.zeros(self.rows, np.int8))

    def scan(self, cursor: Cursor, columns: dict[str, Any]) -> Relation:
        own = {key: values for key, values in columns.items() if isinstance(values, pd.Series)}
        if len(own) == len(columns):
            return cursor.from_df(pd.DataFrame(own, copy=False))
        import pyarrow as pa

        # A scan reads pandas or Arrow, not both. Each column keeps the type that it has alone.
        arrays = {key: pa.array(series, from_pandas=True) for key, series in own.items()}
        relation = cursor.from_arrow(pa.table(columns | arrays))
        if not own:
            return relation
        sql_types = cursor.from_df(pd.DataFrame({key: own[key].iloc[:0] for key in own})).types
        casts = (
            f"{quote(key)}::{sql_type} AS {quote(key)}"
            for key, sql_type in zip(own, sql_types, strict=True)
        )
        return relation.project(f"* REPLACE ({', '.join(casts)})")

    def is_finer_than_sql(self, values: Any) -> bool:
        return values.dtype.kind == "m" and has_nanoseconds(values)

    def patched(self, outcome: Outcome) -> Self:
        names = self.names
        index_columns = self._index_columns

        def rebuilt(column: ColumnOutcome) -> Any:
            if column.is_rewritten or column.source is None:
                return new_series(outcome, column)
            return patched_series(self.column(column.source), outcome, column)

        levels = [
            column
            for column in outcome.columns
            if column.source is not None and column.source < index_columns
        ]
        others = outcome.columns[len(levels) :]
        rewritten = outcome.added or any(column.is_rewritten or column.changed for column in levels)
        if (
            index_columns
            and (rewritten or len(levels) < index_columns)
            and not self._continues_row_numbers(outcome, levels)
        ):
            index = _index_of(list(map(rebuilt, levels)), outcome.rows)
        else:
            index = self._kept_index(outcome)
        if levels:
            labels = self.value.index.names
            index = index.set_names(
                [
                    labels[column.source]
                    if names[column.source or 0] == column.name
                    else column.name
                    for column in levels
                ]
            )
        places = [
            column.source - index_columns
            if column.source is not None and names[column.source] == column.name
            else column.name
            for column in others
        ]
        value = self._assembled(list(map(rebuilt, others)), self._relabelled(places), outcome)
        value.index = index
        return type(self)(value, self.numbered or not levels).with_digest()

    def _continues_row_numbers(self, outcome: Outcome, levels: list[ColumnOutcome]) -> bool:
        """Return True, and add a note, if added rows should get the next numbers in the index.

        Filtering a frame leaves an unnamed integer index, which SQL sees as a column. An INSERT
        that gives no value for that column should not put NULL into the index.
        """
        index = self.value.index
        if index.name is not None or index.dtype.kind != "i" or not (levels and outcome.added):
            return False
        if (
            levels[0].is_rewritten
            or levels[0].changed
            or new_series(outcome, levels[0]).notna().any()
        ):
            return False
        outcome.notes.append(f"The new rows are numbered on from {index.max() + 1} in the index.")
        return True

    def _kept_index(self, outcome: Outcome) -> Any:
        """Return the old index without the deleted rows, and with new numbers for added rows."""
        index = self.value.index
        if outcome.added:
            first = index.max() + 1 if len(index) else 0
            numbers = pd.RangeIndex(first, first + outcome.added)
            index = index.append(numbers) if len(index) else numbers
        return index.take(row_order(outcome)) if outcome.removed else index

    def _relabelled(self, places: list[int | str]) -> Any:
        """Build the column labels from `places`: each is an old label's index, or a new name."""
        old = self._labels
        if places == list(range(len(old))):
            return old
        if all(isinstance(place, int) for place in places):
            return old.take(places)
        blanks = ("",) * (old.nlevels - 1)
        labels = []
        for place in places:
            if isinstance(place, int):
                labels.append(old[place])
            else:
                labels.append((place, *blanks) if blanks else place)
        if blanks:
            return pd.MultiIndex.from_tuples(labels, names=old.names)
        return pd.Index(labels, name=old.name, tupleize_cols=False)

    def _assembled(self, series: list[Any], labels: Any, outcome: Outcome) -> Any:
        """Build a DataFrame or Series of the same class as `value` from these columns."""
        if not self.is_series:
            return self._frame_of(series, labels, outcome.rows)
        if len(series) != 1:
            raise not_one_column(outcome)
        name = self.value.name if labels.equals(self._labels) else labels[0]
        return self._like_value(series[0].rename(name))

    def _frame_of(self, series: list[Any], labels: Any, rows: int) -> Any:
        value = pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(rows), copy=False)
        value.columns = labels
        return self._like_value(value)

    def _like_value(self, value: Any) -> Any:
        # `_constructor` keeps the type of a subclass, and `__finalize__` keeps `attrs`.
        return self.value._constructor(value, copy=False).__finalize__(self.value)

    @classmethod
    def create(cls, outcome: Outcome) -> Self:
        series = {column.name: new_series(outcome, column) for column in outcome.columns}
        return cls(pd.DataFrame(series, copy=False)).with_digest()


FRAME = PandasFrame


def _index_of(levels: list[Any], rows: int) -> Any:
    """Build an index from its levels, or a plain numbering if there are no levels."""
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels)
    if levels:
        return pd.Index(levels[0], dtype=levels[0].dtype, tupleize_cols=False)
    return pd.RangeIndex(rows)


def _same_index(first: Any, second: Any) -> bool:
    return bool(first.identical(second)) and list(first.names) == list(second.names)
