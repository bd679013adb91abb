"""A shared `sqlite3` connection.

A host's SQL runs in SQLite itself, on a separate connection to the same file. A database in memory
cannot be opened twice, so it is copied, and copied back after a write.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote_from_bytes

from jupyter_mcp.data.databases.connection import SharedConnection, Writer
from jupyter_mcp.data.databases.database import read_only_refusal
from jupyter_mcp.data.limits import MIB, Limits
from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.parser import check_sql
from jupyter_mcp.data.sql.rows import Bounds, Rows
from jupyter_mcp.errors import ToolError

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
_LONGEST_VALUE = 10**9  # SQLite's own limit, in bytes
# Selects the file's path and the letter "a" as bytes, which the user's `text_factory` leaves alone.
# The bytes of the letter reveal the database's encoding.
_FILE = "SELECT CAST(file AS BLOB), CAST('a' AS BLOB) FROM pragma_database_list WHERE seq = 0"
_UTF_16 = {b"a\0": "utf-16-le", b"\0a": "utf-16-be"}
_TYPES = {int: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
# Matches quoted text, comments and semicolons, so that a semicolon inside the first two is skipped.
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)|;""", re.S)


class SQLiteConnection(SharedConnection):
    """A shared `sqlite3` connection. An authorizer keeps a host's queries read-only."""

    dialect = "SQLite"
    checkpoint_sql = "PRAGMA wal_checkpoint(TRUNCATE)"

    def _first_row(self, sql: str) -> Any:
        """Return the first row of a read-only statement, run on the user's connection.

        A plain cursor is used so that the user's `row_factory` does not change the row.
        """
        try:
            with closing(sqlite3.Cursor(self.value)) as cursor:
                return cursor.execute(sql).fetchone()
        except sqlite3.ProgrammingError:
            raise self.closed() from None

    @property
    def _file(self) -> str:
        """The path of the database file, or an empty string for a database in memory."""
        file, letter = self._first_row(_FILE)
        return os.fsdecode(file) if letter == b"a" else str(file, _UTF_16[letter])

    def _connect(self, mode: str) -> sqlite3.Connection:
        """Open a separate connection to the same data. `mode` is SQLite's `ro` or `rw`."""
        connect = partial(sqlite3.connect, check_same_thread=False, isolation_level=None)
        with _as_tool_errors():
            if file := self._file:
                # `as_uri` would make a host of a Windows share's server, which SQLite refuses.
                own = connect(f"file:{quote_from_bytes(os.fsencode(file))}?mode={mode}", uri=True)
            else:
                self.require_no_transaction()  # the copy would show what is not committed
                own = connect(":memory:")
                self.value.backup(own)
        if self.value.text_factory is not str:
            own.text_factory = partial(_text, self.value.text_factory)
        return own

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        """Open a separate connection that cannot write, attach files or make giant values."""
        with closing(self._connect("ro")) as own, _as_tool_errors():
            own.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(self.engine.memory // 4, _LONGEST_VALUE))
            own.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            own.execute("PRAGMA temp_store = MEMORY")
            own.execute("PRAGMA query_only = true")
            yield own

    def table_names(self) -> Sequence[str]:
        with self._reader() as own:
            return _table_names(own)

    def row_counts(self) -> dict[str, int]:
        def count(name: str) -> int | None:
            try:
                return int(own.execute(f"SELECT count(*) FROM {quote(name)}").fetchone()[0])
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                    raise
                return None  # the view or table needs a function or module of the user's connection

        with self._reader() as own:
            counts = self.engine.stoppably(
                lambda: {name: count(name) for name in _table_names(own)}, own.interrupt
            )
        return {name: rows for name, rows in counts.items() if rows is not None}

    def select(self, sql: str, bounds: Bounds) -> Rows:
        check_sql(sql, self.engine.limits)
        statement, *others = _statements(sql, self.engine.limits)
        if others:
            raise read_only_refusal()
        with self._reader() as own:
            # No interrupt reaches SQLite within a row, so all the values of one row must fit.
            values = 4 + statement.count(",") + statement.count("(")
            longest = max(self.engine.memory // values, MIB)
            own.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(longest, _LONGEST_VALUE))
            _connect_virtual_tables(own)
            own.set_authorizer(_only_reading)
            return self.engine.stoppably(
                lambda: _rows(own.execute(statement), bounds), own.interrupt
            )

    def head(self, table: str, bounds: Bounds, values: str = "*") -> Rows:
        found = self.select(f"SELECT {values} FROM {quote(table)}", bounds)
        with self._reader() as own:
            declared = dict(own.execute("SELECT name, type FROM pragma_table_xinfo(?)", [table]))
        types = [declared.get(name) or "ANY" for name in found.names]
        return Rows(found.names, types, found.columns, found.truncated)

    def user_in_transaction(self) -> bool:
        self._first_row("PRAGMA schema_version")  # raises if the connection is closed
        return bool(self.value.in_transaction)

    def version(self) -> tuple[int, int]:
        """Return a value that differs after any write through the user's connection."""
        return self._first_row("PRAGMA schema_version")[0], self.value.total_changes

    def writer(self) -> Writer:
        own = self._connect("rw")
        for setting in ("foreign_keys", "recursive_triggers", "query_only"):
            own.execute(f"PRAGMA {setting} = {self._first_row(f'PRAGMA {setting}')[0]}")
        return _Writer(self, own, in_memory=not self._file)


class _Writer:
    """A `Writer` on a separate connection to the user's file, or on a copy of an in-memory
    database.
    """

    def __init__(self, user: SQLiteConnection, own: sqlite3.Connection, in_memory: bool) -> None:
        self._user = user
        self._own = own
        self._version_when_copied = user.version() if in_memory else None

    def run(self, sql: str, bounds: Bounds) -> Rows:
        with _as_tool_errors():
            for statement in _statements(sql, self._user.engine.limits):
                with closing(self._own.execute(statement)) as cursor:
                    rows = _rows(cursor, bounds)
                    if not cursor.description and cursor.rowcount >= 0:
                        rows = Rows(["Count"], ["INTEGER"], [[cursor.rowcount]], False)
        return rows

    def interrupt(self) -> None:
        self._own.interrupt()

    def in_transaction(self) -> bool:
        return self._own.in_transaction

    def publish(self) -> None:
        if self._version_when_copied is None:
            return
        self._own.rollback()
        if self._user.version() != self._version_when_copied:
            raise ToolError(
                f"The notebook changed {self._user.name} during the transaction, so nothing of "
                "the transaction was kept.",
                "CONFLICT",
            )
        with _as_tool_errors():
            self._own.backup(self._user.value)

    def close(self) -> None:
        self._own.close()


def _text(factory: Callable[[bytes], object], stored: bytes) -> str | bytes:
    """Decode stored text with the user's `text_factory`.

    If the factory does not return text, decode as UTF-8, and failing that return the bytes.
    """
    with suppress(UnicodeError):
        if isinstance(decoded := factory(stored), str):
            return str(decoded)
    try:
        return stored.decode()
    except UnicodeError:
        return stored


def _only_reading(action: int, first: str | None, second: str | None, *_: object) -> int:
    """The authorizer callback for queries: allow only reads and harmless functions."""
    harmless = action == sqlite3.SQLITE_FUNCTION and second not in (
        "load_extension",
        "fts3_tokenizer",
    )
    # A full-text table runs this pragma itself, on each read.
    harmless |= (action, first, second) == (sqlite3.SQLITE_PRAGMA, "data_version", None)
    return sqlite3.SQLITE_OK if harmless or action in _READING else sqlite3.SQLITE_DENY


def _connect_virtual_tables(own: sqlite3.Connection) -> None:
    """Use each virtual table once, before the authorizer is set.

    On its first use a virtual table declares its schema, which the authorizer would deny as a
    write.
    """
    virtual = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'"
    for name in ["json_each", "json_tree", *(name for (name,) in own.execute(virtual))]:
        with suppress(sqlite3.OperationalError):  # a query that uses the table reports the error
            own.execute(f"SELECT * FROM {quote(name)} LIMIT 0")


def _table_names(own: sqlite3.Connection) -> list[str]:
    return [name for (name,) in own.execute(_TABLES) if not name.startswith("sqlite_")]


def _statements(sql: str, limits: Limits) -> list[str]:
    """Split SQL into statements, keeping together a trigger whose body has semicolons."""
    statements, start = [], 0
    ends = [piece.end() for piece in _PIECE.finditer(sql) if piece[0] == ";"]
    # Each semicolon costs a scan from the start of its statement, so their number is limited too.
    limits.check("max_statements", len(ends) / 16)
    for end in ends:
        if sqlite3.complete_statement(sql[start:end]):
            statements.append(sql[start:end])
            start = end
    statements = [text for text in (*statements, sql[start:]) if _PIECE.sub("", text).strip()]
    limits.check("max_statements", len(statements))
    if not statements:
        raise ToolError("The SQL has no statement.", "SQL_ERROR")
    return statements


def _rows(cursor: sqlite3.Cursor, bounds: Bounds) -> Rows:
    """Fetch a cursor's rows. SQLite's result columns have no types, so these are inferred."""
    names = [column[0] for column in cursor.description or ()]
    kinds: list[set[str]] = [set() for _ in names]

    def records() -> Iterator[Sequence[Any]]:
        for record in cursor:
            for seen, value in zip(kinds, record, strict=True):
                if value is not None:
                    seen.add(_TYPES[type(value)])
            yield record

    columns, truncated, rows_bytes = bounds.take(records())
    types = [seen.pop() if len(seen) == 1 else "ANY" for seen in kinds]
    return Rows(names, types, columns, truncated, rows_bytes)


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    """Turn SQLite's errors into `ToolError`s that name the cause and the fix."""
    try:
        yield
    except sqlite3.Error as error:
        if "authoriz" in str(error):
            raise read_only_refusal() from None
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_TOOBIG:
            raise ToolError(
                "The SQL was stopped, as a value is too big. Ask for less; or the notebook's user "
                "can raise the limit with %mcp share --max-memory-mb N.",
                "OUT_OF_MEMORY",
            ) from None
        if "decode to UTF-8" in str(error):
            raise ToolError(
                f"SQLite: {error}. The notebook's user can name the encoding on the connection, "
                "as in db.text_factory = lambda stored: stored.decode('latin-1').",
                "SQL_ERROR",
            ) from None
        raise ToolError(f"SQLite: {error}.", "SQL_ERROR") from None
