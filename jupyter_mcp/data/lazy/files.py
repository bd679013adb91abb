"""A `Path` to a CSV file, a parquet file or a folder of parquet files, as a table.

DuckDB reads the files itself, in a database that may open those files and no others. Permission to
open a file includes writing it, so only a query that provably just reads runs there
(`sql/references.py`). Any other query gets the rows as a stream.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.lazy.csv_layout import csv_layout
from jupyter_mcp.data.lazy.table import LazyTable
from jupyter_mcp.data.sql.categories import Orders
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.names import column_names, literal, quote
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.data.sql.streams import stream_table
from jupyter_mcp.data.sql.zone_names import UTC, zoned_columns

_PARQUET = re.compile(r".*\.(parquet|parq|pq)", re.I | re.S)
_CSV = re.compile(r".*\.[ct]sv(\.gz|\.zst)?", re.I | re.S)
_csv_layouts: dict[str, tuple[tuple[int, int], str]] = {}  # by file: its version, and its options


class FileTable(LazyTable):
    """The file or folder at a path. A relative path follows the working directory."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._zones: dict[str, str] = {}

    @cached_property
    def _path(self) -> Path:
        return Path(os.path.abspath(os.path.expanduser(self.value)))  # noqa: PTH100, PTH111

    @cached_property
    def files(self) -> Sequence[str]:
        path = self._path
        try:
            if path.is_dir():
                return sorted(map(str, _parquet_files(path)))
            is_table = _PARQUET.fullmatch(path.name) or _CSV.fullmatch(path.name)
            return [str(path)] if is_table and path.is_file() else []
        except OSError:
            return []

    def problem(self) -> str | None:
        if self.files:
            return None
        return "correct the path, which has no .parquet or .csv file, nor a folder of parquet files"

    def attach(self, session: SqlSession, name: str, words: Words) -> Orders:
        if session.files.issuperset(self.files):
            select = self._select(session.cursor)
            relation = session.cursor.sql(select)
            view = f"{quote(name)}({', '.join(map(quote, column_names(relation.columns)))})"
            # Each binding reads the metadata of every file again.
            session.cursor.execute(
                f"CREATE OR REPLACE TEMPORARY VIEW {view} WITH (defer_binding) AS {select}"
            )
        else:
            new_cursor = partial(session.another_cursor, session.open_files(self.files))
            select = self._select(new_cursor())
            relation = new_cursor().sql(select)
            stream_table(new_cursor, select, session.cursor, name, words)
        self._zones = dict.fromkeys(zoned_columns(relation), UTC)
        return {}

    def zones(self) -> Mapping[str, str]:
        return self._zones

    def _select(self, cursor: Cursor) -> str:
        first, *others = self.files
        if _CSV.fullmatch(first):
            return f"FROM read_csv({_exactly(first)}, {_csv_layout(cursor, first)})"
        listed = ", ".join(map(_exactly, self.files))
        # Left to itself, DuckDB also makes a column of `key=value` in a folder above the path.
        is_partitioned = any(self._path in Path(file).parent.parents for file in self.files)
        partitions = "" if is_partitioned else ", hive_partitioning = false"
        return f"FROM read_parquet([{listed}], union_by_name = {bool(others)}{partitions})"


def _exactly(file: str) -> str:
    """Quote a file's path for DuckDB, which would take `[1]` or `*` in it as a glob."""
    return literal(glob.escape(file))


def _parquet_files(folder: Path) -> Iterator[Path]:
    """Yield the parquet files in a folder and in its partitions, such as `year=2024/`.

    As in Spark and Arrow, a file whose name starts with a dot or an underscore is not data.
    """
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if "=" in path.name and path.is_dir():
            yield from _parquet_files(path)
        elif _PARQUET.fullmatch(path.name) and path.name[0] != "_" and path.is_file():
            yield path


def _csv_layout(cursor: Cursor, file: str) -> str:
    """Return the options of `read_csv` for a file, which are found once per version."""
    status = Path(file).stat()
    version = status.st_mtime_ns, status.st_size
    if file not in _csv_layouts or _csv_layouts[file][0] != version:
        _csv_layouts[file] = version, csv_layout(cursor, _exactly(file))
    return _csv_layouts[file][1]
