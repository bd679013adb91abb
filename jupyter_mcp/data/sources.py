"""What can be read: a database, and the kind of database whose tables we hand to our engine."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.engine import Engine, Session
from jupyter_mcp.data.names import column_names, find, no_such_table, quote
from jupyter_mcp.data.rows import Bounds, Rows, fetch, shorten
from jupyter_mcp.data.tokens import Statement, Token, parse
from jupyter_mcp.errors import ToolError

V = TypeVar("V")

_LISTS_TABLES = re.compile(r"SHOW|INFORMATION_SCHEMA|SQLITE_\w+|DUCKDB_(?:TABLES|VIEWS|COLUMNS)")
_UNORDERED = re.compile(r"BLOB|(?:STRUCT|MAP|UNION)\(.*|.*\]|VARIANT|GEOMETRY.*|\"NULL\"", re.S)
# Arrow has no exact form for these, so they travel as text.
_NOT_IN_ARROW = re.compile(r"\b(?:U?HUGEINT|UUID|BIT|BIGNUM|TIME WITH TIME ZONE|VARIANT)\b")
_streams = itertools.count()


def read_only_refusal() -> ToolError:
    return ToolError(
        "query takes one statement that only reads. A change goes through workspace_preview.",
        "READ_ONLY",
    )


class Database(ABC):
    """Tables that a host can read, named by `database=`."""

    dialect = "DuckDB"

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @abstractmethod
    def table_names(self) -> Sequence[str]: ...

    @abstractmethod
    def row_counts(self) -> dict[str, int]: ...

    @abstractmethod
    def select(self, sql: str, bounds: Bounds) -> Rows:
        """Run one statement that only reads."""

    def resolve(self, table: str) -> str:
        names = self.table_names()
        if (name := find(table, names)) is None:
            raise no_such_table(table, names)
        return name

    def head(self, table: str, bounds: Bounds) -> Rows:
        """The first rows of a table, with the types of its columns."""
        return self.select(f"SELECT * FROM {quote(table)}", bounds)

    def describe(self, table: str) -> dict[str, Any]:
        table = self.resolve(table)
        columns = self.head(table, Bounds(0)).to_json()["columns"]
        rows = 0
        for start in range(0, len(columns), 500):  # SQLite gives at most 2,000 values in a row
            batch = columns[start : start + 500]
            measures = ", ".join(map(_measures, batch))
            summary = self.select(f"SELECT count(*), {measures} FROM {quote(table)}", Bounds(1))
            rows, *values = summary.rows[0]
            for column, filled, low, high in zip(batch, *[iter(values)] * 3, strict=True):
                column["nulls"] = rows - filled
                if low is not None:
                    column.update(min=shorten(low), max=shorten(high))
        return {"table": table, "rows": rows, "columns": columns}


def _measures(column: Mapping[str, str]) -> str:
    name = quote(column["name"])
    extremes = "NULL, NULL" if _UNORDERED.fullmatch(column["type"]) else f"min({name}), max({name})"
    return f"count({name}), {extremes}"


class Source(Database, Generic[V]):
    """A database that is queried in our engine. `V` is its handle on a table."""

    @abstractmethod
    def tables(self) -> Mapping[str, V]: ...

    @abstractmethod
    def attach(self, session: Session, name: str, table: V) -> None:
        """Make `table` the temporary view `name`."""

    def table_names(self) -> Sequence[str]:
        return list(self.tables())

    def select(self, sql: str, bounds: Bounds) -> Rows:
        tables = self.tables()

        def work(session: Session) -> Rows:
            statement, *others = parse(session.cursor, sql, self.engine.limits)
            if others or not statement.is_query:
                raise read_only_refusal()
            waiting, needed = dict(tables), mentioned(statement.tokens, tables)
            while True:
                for name in needed:
                    self.attach(session, name, waiting.pop(name))
                try:
                    return read(session.cursor, statement, bounds)
                except duckdb.CatalogException as error:
                    if (wanted := missing_table(error)) is None:
                        raise
                    if (late := find(wanted, waiting)) is None:
                        raise no_such_table(wanted, tables) from None
                    needed = [late]  # its name was inside a string

        return self.engine.run(work)


def read(cursor: Cursor, statement: Statement, bounds: Bounds) -> Rows:
    # The kind of a statement is not enough: `WITH x AS (INSERT …) SELECT …` counts as a SELECT.
    cursor.execute("BEGIN TRANSACTION READ ONLY")
    try:
        return fetch(cursor.sql(statement.sql), bounds)
    finally:
        cursor.execute("ROLLBACK")


def missing_table(error: duckdb.CatalogException) -> str | None:
    match = re.search(r"Table with name (.*?) does not exist!", str(error), re.S)
    return match[1] if match else None


def mentioned(tokens: Sequence[Token], tables: Mapping[str, object]) -> list[str]:
    """The tables that some SQL may need. It is refused if it could mix two of them up."""
    keys = {name.lower() for name in tables}
    words = {token.name for token in tokens if token.name.lower() in keys}
    names = sorted({name for word in words if (name := find(word, tables))})
    if not names and any(_LISTS_TABLES.fullmatch(token.word) for token in tokens):
        return list(tables)
    for first, second in itertools.combinations(names, 2):
        if first.lower() == second.lower():
            raise ToolError(
                f"SQL cannot tell {first} from {second}. Use one at a time, or rename one."
            )
    return names


class Stream:
    """Shows DuckDB nothing but an Arrow stream, which it reads with no pyarrow, anew each time."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._start().__arrow_c_stream__()


def stream_table(new_cursor: Callable[[], Cursor], select: str, target: Cursor, name: str) -> None:
    """Make a query on another DuckDB the temporary view `name`, with the same types."""
    relation = new_cursor().sql(select)
    names = list(map(quote, column_names(relation.columns)))
    sent, received = [], []
    for place, (column, kind) in enumerate(zip(names, map(str, relation.types), strict=True), 1):
        sent.append(f"#{place}{'::VARCHAR' if _NOT_IN_ARROW.search(kind) else ''} AS {column}")
        received.append(f"{column}::{kind} AS {column}")
    outgoing = f"SELECT {', '.join(sent)} FROM ({select})"
    raw = f"stream {next(_streams)}"
    target.register(raw, Stream(lambda: new_cursor().sql(outgoing)))
    target.execute(
        f"CREATE TEMPORARY VIEW {quote(name)} AS SELECT {', '.join(received)} FROM {quote(raw)}"
    )
