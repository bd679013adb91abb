"""One view of the frames and series of pandas, polars and Arrow, which reads only what is asked."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from jupyter_mcp.results.columns import Column, arrow_column, label, pandas_column, polars_column
from jupyter_mcp.results.libraries import library_of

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
    if pandas := library_of(value, "pandas"):
        if isinstance(value, pandas.Series):
            value = value.to_frame("value" if value.name is None else value.name)
        if isinstance(value, pandas.DataFrame):
            return _pandas(value, len(value), has_meaningful_index(value))
        return _styled(value) if hasattr(value, "hidden_columns") else None
    if polars := library_of(value, "polars"):
        if isinstance(value, polars.Series):
            value = value.to_frame(value.name or "value")
        return _polars(value) if isinstance(value, polars.DataFrame) else None
    if arrow := library_of(value, "pyarrow"):
        if isinstance(value, arrow.Array | arrow.ChunkedArray):
            value = arrow.table({"value": value})
        return _arrow(value) if isinstance(value, arrow.Table | arrow.RecordBatch) else None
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


def _copies_on_write() -> bool:
    pandas = sys.modules["pandas"]
    return (
        not pandas.__version__.startswith(("1.", "2.")) or pandas.options.mode.copy_on_write is True
    )


def _pandas(frame: Any, height: int, indexed: bool) -> Table:
    levels = frame.index.nlevels if indexed else 0

    def read(start: int, stop: int) -> Iterator[Column]:
        part = frame if start == 0 and stop >= len(frame) else frame.iloc[start:stop]
        for level in range(levels):
            labels = part.index.get_level_values(level)
            unnamed = "index" if levels == 1 else f"level_{level}"
            name = unnamed if labels.name is None else labels.name
            heading, values = pandas_column(name, _array(labels))
            yield heading | {"index": True}, values
        yield from map(pandas_column, part.columns.tolist(), _arrays(part))

    def freeze() -> Table:
        if _copies_on_write():
            return _pandas(frame.copy(deep=False), height, indexed)
        head = frame.iloc[: max(100, _COPIED_CELLS // (frame.shape[1] or 1))].copy()
        head.index = head.index.copy(deep=True)  # a view would keep all of the index alive
        return _pandas(head, height, indexed)

    names = [name if name is None else label(name)[:50] for name in frame.columns.names[:4]]
    extras = {"column_levels": names} if any(names) else {}
    return Table(height, frame.shape[1] + levels, read, freeze, len(frame), extras)


def _arrays(frame: Any) -> Iterable[Any]:
    # The public way builds a Series for each column, which would be a third of a small call.
    if hasattr(type(frame), "_iter_column_arrays"):
        return frame._iter_column_arrays()  # type: ignore[no-any-return]
    return (_array(series) for _, series in frame.items())


def _array(series: Any) -> Any:
    return series.values if isinstance(series.dtype, sys.modules["numpy"].dtype) else series.array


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
        return map(polars_column, frame.slice(start, stop - start).iter_columns())

    return Table(frame.height, frame.width, read, lambda: _polars(frame.clone()), frame.height)


def _arrow(table: Any) -> Table:
    def read(start: int, stop: int) -> Iterator[Column]:
        part = table.slice(start, stop - start)
        return map(arrow_column, part.schema.names, part.itercolumns())

    return Table(table.num_rows, table.num_columns, read, lambda: _arrow(table), table.num_rows)
