"""A shared DuckDB connection.

On the user's connection, even a read-only query could open files and unshared frames. So a host's
query runs in the locked engine, and the tables are streamed there from separate cursors, which see
only committed data.
"""

from collections.abc import Mapping
from functools import partial

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.databases.connection import SharedConnection, Writer
from jupyter_mcp.data.databases.database import EngineDatabase
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.data.sql.categories import Orders
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.names import column_names, quote
from jupyter_mcp.data.sql.parser import parse
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.data.sql.rows import Bounds, Rows, fetch
from jupyter_mcp.data.sql.streams import stream_table
from jupyter_mcp.data.sql.zone_names import database_zone, zone_name, zoned_columns

_TABLES = """
    SELECT database_name, schema_name, table_name, is_view FROM (
        SELECT database_name, schema_name, table_name, temporary, internal, false AS is_view
        FROM duckdb_tables() UNION ALL
        SELECT database_name, schema_name, view_name, temporary, internal, true FROM duckdb_views()
    )
    WHERE database_name = current_database() AND NOT temporary AND NOT internal
    ORDER BY is_view, schema_name <> 'main', schema_name, table_name
"""


class DuckDBConnection(SharedConnection, EngineDatabase[str]):
    """A shared DuckDB connection, whose tables are referred to by their quoted, qualified names.

    Hosts see a table outside the main schema as `SCHEMA_TABLE`. Attached databases are not shared.
    """

    checkpoint_sql = "CHECKPOINT"

    def _cursor(self) -> Cursor:
        try:
            cursor: Cursor = self.value.cursor()
        except duckdb.ConnectionException:
            raise self.closed() from None
        return cursor

    def tables(self) -> Mapping[str, str]:
        return {name: path for name, (path, _) in self._catalog().items()}

    def _catalog(self) -> dict[str, tuple[str, bool]]:
        """Return the qualified name of each table and view, and whether it is a view."""
        with self._cursor() as cursor:
            found = cursor.execute(_TABLES).fetchall()
        labels = (table if schema == "main" else (schema, table) for _, schema, table, _ in found)
        paths = ((".".join(map(quote, path)), is_view) for *path, is_view in found)
        return dict(zip(column_names(labels), paths, strict=True))

    def row_counts(self) -> Mapping[str, int | None]:
        with self._cursor() as cursor:
            return {
                name: None if is_view else len(cursor.sql(f"FROM {path}"))
                for name, (path, is_view) in self._catalog().items()
            }

    def attach(self, session: SqlSession, name: str, table: str, words: Words = None) -> Orders:
        new_cursor = partial(session.another_cursor, self.value)
        return stream_table(new_cursor, f"FROM {table}", session.cursor, name, words)

    def zones(self, table: str) -> Mapping[str, str]:
        with self._cursor() as cursor:
            zone = zone_name(database_zone(cursor))
            return dict.fromkeys(zoned_columns(cursor.sql(f"FROM {table}")), zone)

    def user_in_transaction(self) -> bool:
        try:
            return _in_transaction(self.value)
        except duckdb.ConnectionException:
            raise self.closed() from None

    def writer(self) -> Writer:
        return _Writer(self._cursor(), self.engine.limits)


def _in_transaction(connection: Cursor) -> bool:
    """Return whether a transaction is open on `connection`.

    DuckDB has no flag for this. Outside a transaction each statement gets a new transaction id, so
    two statements with the same id show that a transaction is open.
    """
    try:
        first, second = (connection.sql("SELECT txid_current()").fetchall() for _ in range(2))
    except duckdb.TransactionException:  # an error has aborted the open transaction
        return True
    except duckdb.ResourceInUseException:  # a half-fetched result keeps a transaction open
        return True
    return first == second


class _Writer:
    """A `Writer` on a separate cursor of the user's database."""

    def __init__(self, cursor: Cursor, limits: Limits) -> None:
        self._cursor = cursor
        self._limits = limits

    def run(self, sql: str, bounds: Bounds) -> Rows:
        *earlier, last = parse(self._cursor, sql, self._limits)
        for statement in earlier:
            self._cursor.execute(statement.sql)
        if last.kind == "SELECT":
            return fetch(self._cursor.sql(last.sql), bounds)
        columns = self._cursor.execute(last.sql).description
        records = iter(self._cursor.fetchone, None)
        names = [column[0] for column in columns]
        types = [str(column[1]) for column in columns]
        return Rows(names, types, *bounds.take(records))

    def interrupt(self) -> None:
        self._cursor.interrupt()

    def in_transaction(self) -> bool:
        return _in_transaction(self._cursor)

    def publish(self) -> None:
        pass  # the user's connection already sees what any cursor of the database commits

    def close(self) -> None:
        self._cursor.close()
