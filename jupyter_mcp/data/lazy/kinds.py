"""Recognizes the values that SQL can read, without importing a library or computing a row."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.frames.libraries import as_frame
from jupyter_mcp.data.lazy.files import FileTable
from jupyter_mcp.data.lazy.table import LazyTable
from jupyter_mcp.data.sql.categories import Orders
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.errors import ToolError
from jupyter_mcp.protocol.values.libraries import package_of

Table = Frame | LazyTable

# The module and name of a library's class, then the module and name of our wrapper.
_WRAPPERS = (
    ("polars", "LazyFrame", "polars_tables", "PolarsTable"),
    ("pyarrow.dataset", "Dataset", "arrow_tables", "DatasetTable"),
    ("duckdb", "DuckDBPyRelation", "arrow_tables", "RelationTable"),
    ("ibis", "Table", "arrow_tables", "IbisTable"),
)
_CONVERSIONS = {
    "numpy": "share pd.DataFrame({name})",
    "xarray": "share {name}.to_dataframe()",
    "dask": "share {name}.compute()",
    "pyspark": "share {name}.toArrow()",
    "sqlalchemy": "share a frame from pd.read_sql()",
}


def as_table(value: object) -> Table | None:
    """Wrap a frame, a lazy table or a path. Return None for any other value."""
    if issubclass(type(value), Path):
        return FileTable(value)
    return as_frame(value) or _as_lazy(value)


def _as_lazy(value: object) -> LazyTable | None:
    for library, kind, module, wrapper in _WRAPPERS:
        if issubclass(type(value), getattr(sys.modules.get(library), kind, ())):
            if module == "arrow_tables" and not find_spec("pyarrow"):
                return None
            table: LazyTable = getattr(import_module(f"{__package__}.{module}"), wrapper)(value)
            return table
    return None


def tables_in(name: str, value: Any) -> Iterator[tuple[str, Table]]:
    """Yield the tables of a shared value with their names: itself, or `NAME_KEY` for a dict.

    A path inside a dict is no table, since a dict of settings may name files that are not shared.
    """
    if table := as_table(value):
        if isinstance(table, Frame) or not table.problem():
            yield name, table
    elif issubclass(type(value), dict):
        # Test one value of each type, so that a large dict of plain values costs little.
        items = dict.copy(value)
        examples = dict(zip(map(type, items.values()), items.values(), strict=True))
        kinds = {kind for kind, item in examples.items() if as_frame(item) or _as_lazy(item)}
        for key, item in items.items() if kinds else ():
            if type(item) in kinds:
                parts = key if isinstance(key, tuple) else (key,)
                yield from tables_in("_".join(map(str, (name, *parts))), item)


def why_no_table(name: str, value: object) -> str:
    """Tell the user what to do so that hosts can query a value in which there is no table."""
    table = as_table(value)
    if isinstance(table, LazyTable) and (problem := table.problem()):
        return problem
    package = package_of(type(value)).lstrip("_")
    if package in ("duckdb", "ibis") and not find_spec("pyarrow"):
        return "install pyarrow"
    if type(value) is str:
        return f"if it names a parquet or CSV file, share Path({name})"
    return _CONVERSIONS.get(package, "make a DataFrame of it, and share that").format(name=name)


def attach_table(session: SqlSession, name: str, table: Table, words: Words = None) -> Orders:
    """Make any table visible to SQL, as `EngineDatabase.attach` describes."""
    if isinstance(table, Frame):
        return table.attach(session.cursor, name, words)
    if isinstance(table, FileTable):  # all of the file is shared, so an error may quote it
        return table.attach(session, name, words)
    with _withholding_errors(name):
        return table.attach(session, name, words)


@contextmanager
def _withholding_errors(name: str) -> Iterator[None]:
    """Hide the message of another library's error, which may quote data that is not shared."""
    try:
        yield
    except (ToolError, MemoryError):
        raise
    except Exception as error:
        raise ToolError(
            f"{name} could not be read: its library raised {type(error).__name__}. The notebook's "
            "user can see why by computing it in a cell.",
            "SQL_ERROR",
        ) from error
