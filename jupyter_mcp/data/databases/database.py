"""The interface of a readable database, and the path of a query through the locked DuckDB.

`EngineDatabase.select` is that path: parse the SQL, find the tables and columns that it refers to,
guard against giant values, attach the tables as views, check time zones and categories, and fetch
the rows in a read-only transaction.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import duckdb

from jupyter_mcp.data.sql.categories import Orders
from jupyter_mcp.data.sql.engine import Engine, SqlSession
from jupyter_mcp.data.sql.growth import guard_growth
from jupyter_mcp.data.sql.names import find, no_such_table, quote
from jupyter_mcp.data.sql.parser import Statement, parse
from jupyter_mcp.data.sql.plan_checks import ColumnMetadata, check_statement
from jupyter_mcp.data.sql.references import (
    Words,
    column_words,
    may_open_files,
    missing_table,
    referenced_tables,
)
from jupyter_mcp.data.sql.rows import Bounds, Rows, fetch, shorten
from jupyter_mcp.data.sql.unreadable import UNREADABLE_TYPE
from jupyter_mcp.data.sql.zone_names import common_zone, known_to_python
from jupyter_mcp.errors import ToolError

T = TypeVar("T")
V = TypeVar("V")

# Types for which a minimum and a maximum mean nothing.
_UNORDERED = re.compile(r"BLOB|(?:STRUCT|MAP|UNION)\(.*|.*\]|VARIANT|GEOMETRY.*|\"NULL\"", re.S)
_FEW_VALUES = 20  # a description lists the values of a column that has at most this many
_SHOWN_ROWS = 3
_PROBED_ROWS = 100  # to find out cheaply which columns have many values


def read_only_refusal() -> ToolError:
    return ToolError(
        "query takes one statement that only reads. A change needs the tool workspace_preview, if "
        "you have it.",
        "READ_ONLY",
    )


class Database(ABC):
    """A set of tables that a host can read. The host chooses one with the argument `database`."""

    dialect = "DuckDB"

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @abstractmethod
    def table_names(self) -> Sequence[str]: ...

    @abstractmethod
    def row_counts(self) -> Mapping[str, int | None]:
        """Return each table's number of rows, or None if the table would have to be computed."""

    @abstractmethod
    def select(self, sql: str, bounds: Bounds) -> Rows:
        """Run one read-only statement. Raise `ToolError` for any other SQL."""

    def resolve(self, table: str) -> str:
        """Return the exact name of the table that a host calls `table`, ignoring case."""
        names = self.table_names()
        if (name := find(table, names)) is None:
            raise no_such_table(table, names)
        return name

    @abstractmethod
    def head(self, table: str, bounds: Bounds, values: str = "*") -> Rows:
        """Return the first rows of a table, with the types of their columns.

        `values` is the select list. It is put into the SQL as it is, so it must never come from a
        host.
        """

    def describe(self, table: str) -> dict[str, Any]:
        """Return a table's row count and first rows, and each column's type, count of nulls and
        range. A column with few values also lists them.
        """
        table = self.resolve(table)
        columns = self.head(table, Bounds(0)).to_json()["columns"]
        rows = 0
        for start in range(0, len(columns), 500):  # SQLite gives at most 2,000 values in a row
            batch = columns[start : start + 500]
            measures = ", ".join(map(_measures, batch))
            summary = self.head(table, Bounds(1), f"count(*), {measures}")
            rows, *values = summary.rows[0]
            counts, minimums, maximums = values[0::3], values[1::3], values[2::3]
            for column, filled, low, high in zip(batch, counts, minimums, maximums, strict=True):
                if filled is not None:
                    column["nulls"] = rows - filled
                if low is not None:
                    column.update(min=shorten(low), max=shorten(high))
        first_rows = self._add_values(table, columns)
        return {"table": table, "rows": rows, "columns": columns, "first_rows": first_rows}

    def _add_values(self, table: str, columns: list[dict[str, Any]]) -> list[list[Any]]:
        """Add `values` to the columns that have few, and return the table's first rows."""
        readable = ("NULL" if c["type"] == UNREADABLE_TYPE else quote(c["name"]) for c in columns)
        probe = self.head(table, Bounds(_PROBED_ROWS, cell=shorten), ", ".join(readable))
        candidates = [
            column
            for column, cells in zip(columns, probe.columns, strict=False)
            if "min" in column and len(set(map(repr, cells))) <= _FEW_VALUES + 1  # one for NULL
        ]
        names = [quote(column["name"]) for column in candidates]
        found = self.some_values(table, names, _FEW_VALUES + 1) if names else []
        for column, values in zip(candidates, found, strict=True):
            if len(values) <= _FEW_VALUES:
                column["values"] = list(map(shorten, values))
        return probe.rows[:_SHOWN_ROWS]

    def some_values(self, table: str, columns: Sequence[str], most: int) -> list[list[Any]]:
        """Return up to `most` distinct values of each of the quoted `columns`, sorted."""
        queries = (
            f"SELECT DISTINCT {column} FROM {quote(table)} WHERE {column} IS NOT NULL LIMIT {most}"
            for column in columns
        )
        answers = (self.select(f"SELECT * FROM ({q}) ORDER BY 1", Bounds(most)) for q in queries)
        return [[value for (value,) in answer.rows] for answer in answers]


def _measures(column: Mapping[str, str]) -> str:
    """Return SQL for a column's count of values, minimum and maximum, or NULL where it has none."""
    if column["type"] == UNREADABLE_TYPE:
        return "NULL, NULL, NULL"
    name = quote(column["name"])
    extremes = "NULL, NULL" if _UNORDERED.fullmatch(column["type"]) else f"min({name}), max({name})"
    return f"count({name}), {extremes}"


class EngineDatabase(Database, Generic[V]):
    """A database whose tables are attached to the locked DuckDB engine for each query.

    `V` is the type by which a subclass refers to one table, such as a frame or a qualified name.
    """

    @abstractmethod
    def tables(self) -> Mapping[str, V]: ...

    @abstractmethod
    def attach(self, session: SqlSession, name: str, table: V, words: Words = None) -> Orders:
        """Make `table` visible to SQL as the temporary view `name`.

        The view has only the columns named in `words`, or all columns if `words` is None. Return
        the order of the categories of each column whose order is not alphabetical.
        """

    @abstractmethod
    def zones(self, table: V) -> Mapping[str, str]:
        """Return the time zone of each column that has one, by the column's name."""

    def files(self, table: V) -> Collection[str]:
        """Return the files that DuckDB itself must open to read `table` at full speed."""
        return ()

    def table_names(self) -> Sequence[str]:
        return list(self.tables())

    def select(self, sql: str, bounds: Bounds) -> Rows:
        tables = self.tables()

        def work(session: SqlSession) -> Rows:
            query, *others = parse(session.cursor, sql, self.engine.limits)
            if others or not query.is_query:
                raise read_only_refusal()
            needed = {name: tables[name] for name in referenced_tables(query.tokens, tables)}
            words = column_words(session.cursor, query, needed)
            files = [file for table in needed.values() for file in self.files(table)]
            if files and may_open_files(session.cursor, query):
                session.allow_files(files)
            guard_growth(session.cursor, [query], self.engine.limits)
            try:
                return self.run_on_tables(
                    session, query, needed, words, lambda _: read(session, query, bounds)
                )
            except duckdb.CatalogException as error:
                if name := missing_table(error):
                    raise no_such_table(name, tables) from None
                raise

        return self.engine.run(work)

    def run_on_tables(
        self,
        session: SqlSession,
        statement: Statement,
        tables: Mapping[str, V],
        words: Words,
        run: Callable[[Mapping[str, str]], T],
    ) -> T:
        """Attach the columns of `tables` that `words` name, check `statement`, and call `run`.

        `run` gets the time zone of each column that the statement writes zoned times to.
        """
        all_zones, metadata = [], {}
        for name, table in tables.items():
            orders = self.attach(session, name, table, words)
            zones = self.zones(table)
            all_zones.append(zones)
            metadata[name] = ColumnMetadata(zones, orders).among(words)
        try:
            zone = common_zone(*all_zones)
            return run(check_statement(session, statement, metadata, tables, zone))
        except duckdb.BinderException:
            if words is None:
                raise
        # The SQL has a mistake, such as a misspelt column. DuckDB suggests only columns that are
        # attached, so let it report the mistake with every column in view.
        return self.run_on_tables(session, statement, tables, None, run)

    def head(self, table: str, bounds: Bounds, values: str = "*") -> Rows:
        found = self.tables()[table]

        def work(session: SqlSession) -> Rows:
            session.allow_files(self.files(found))
            self.attach(session, table, found)
            session.use_zone(common_zone(self.zones(found)))
            return fetch(session.cursor.sql(f"SELECT {values} FROM {quote(table)}"), bounds)

        return self.engine.run(work)

    def some_values(self, table: str, columns: Sequence[str], most: int) -> list[list[Any]]:
        # One pass in bounded memory. The list is exact whenever it has fewer than `most` values.
        lists = ", ".join(f"list_sort(approx_top_k({column}, {most}))" for column in columns)
        return self.head(table, Bounds(1), lists).rows[0]

    def describe(self, table: str) -> dict[str, Any]:
        description = super().describe(table)
        zones = self.zones(self.tables()[description["table"]])
        for column in description["columns"]:
            if zone := zones.get(column["name"]):
                column["timezone"] = zone
        return description


def read(session: SqlSession, statement: Statement, bounds: Bounds) -> Rows:
    """Fetch the rows of a statement in a read-only transaction."""
    cursor = session.cursor
    # The kind of a statement is not enough: `WITH x AS (INSERT …) SELECT …` counts as a SELECT.
    cursor.execute("BEGIN TRANSACTION READ ONLY")
    try:
        return replace(fetch(cursor.sql(statement.sql), bounds), zone=known_to_python(session.zone))
    finally:
        cursor.execute("ROLLBACK")
