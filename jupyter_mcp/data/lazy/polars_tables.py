"""A polars LazyFrame as a table, which polars' streaming engine computes in batches."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.frames.frame import ReadableColumn
from jupyter_mcp.data.frames.polars_frames import PolarsFrame
from jupyter_mcp.data.lazy.files import FileTable
from jupyter_mcp.data.lazy.table import LazyTable
from jupyter_mcp.data.sql.categories import Orders
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.data.sql.streams import Stream
from jupyter_mcp.data.sql.unreadable import UnreadableValues

# DuckDB would add columns for a path with `key=value` in it, and polars takes the rest as a glob.
_SCAN = re.compile(r"Parquet SCAN \[([^=*?\[\]]+\.parquet)\]\n")
# The types that DuckDB reads from a parquet file just as it reads them from polars.
_PLAIN_DTYPES = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Date, pl.Datetime("us"), pl.Datetime("ns")),
)


class PolarsTable(LazyTable):
    """A LazyFrame, whose columns get the same SQL types as those of a DataFrame."""

    def problem(self) -> str | None:
        # Earlier versions cannot stream batches to DuckDB, and some hang the kernel if they try.
        if tuple(map(int, pl.__version__.split(".")[:2])) >= (1, 38):
            return None
        return "upgrade polars to 1.38 or later, or share the result of collect()"

    @cached_property
    def _frame(self) -> "_EmptyFrame":
        return _EmptyFrame(self.value)

    @cached_property
    def _file(self) -> FileTable | None:
        """The parquet file, if the LazyFrame is nothing but `scan_parquet(file)` of plain types.

        DuckDB reads the file several times faster than it reads polars' batches.
        """
        try:
            # The plan's text only suggests a file. Equal serialized plans are the proof.
            scan = _SCAN.match(self.value.explain(optimized=False))
            if not scan or not (file := FileTable(Path(scan[1]))).files:
                return None
            if self.value.serialize() != pl.scan_parquet(scan[1]).serialize():
                return None
            schema = self.value.collect_schema()
        except (pl.exceptions.PolarsError, OSError):  # reading the batches will report it
            return None
        is_plain = all(dtype in _PLAIN_DTYPES for dtype in schema.dtypes())
        has_same_names = schema.names() == self._frame.names
        return file if is_plain and has_same_names and Path(scan[1]).is_file() else None

    @property
    def files(self) -> Sequence[str]:
        return self._file.files if self._file else ()

    def attach(self, session: SqlSession, name: str, words: Words) -> Orders:
        if self._file and session.files.issuperset(self.files):
            return self._file.attach(session, name, words)
        return self._frame.attach(session.cursor, name, words)

    def zones(self) -> Mapping[str, str]:
        return self._frame.zones()


class _EmptyFrame(PolarsFrame):
    """A frame with the columns of a LazyFrame and no rows. Its scan reads the LazyFrame."""

    def __init__(self, lazy: pl.LazyFrame) -> None:
        super().__init__(pl.DataFrame(schema=lazy.collect_schema()))
        self._lazy = lazy

    def readable(self, values: Any) -> ReadableColumn:
        if values.dtype == pl.Object:
            raise UnreadableValues("Python objects")
        return super().readable(values)

    def zeros(self) -> None:
        return None

    def scan(self, cursor: Cursor, columns: dict[str, Any]) -> Relation:
        places = {name: place for place, name in enumerate(self.names)}
        selected = self._lazy.select(
            self._converted(places[name], empty).alias(name) for name, empty in columns.items()
        )
        return cursor.from_arrow(Stream(lambda: selected.collect_batches(lazy=True)))

    def _converted(self, place: int, empty: pl.Series | None) -> pl.Expr:
        """Return an expression that converts a column in the way that `empty` was converted."""
        if empty is None:
            return pl.repeat(0, pl.len(), dtype=pl.Int8)
        column, dtype = pl.nth(place), self.column(place).dtype
        if empty.dtype == dtype:
            return column
        return column.to_physical() if dtype == pl.Enum else column.cast(empty.dtype)
