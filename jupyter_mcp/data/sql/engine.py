"""The private DuckDB database in which a host's SQL runs.

The database is locked: SQL cannot reach files, URLs, extensions or Python variables, and cannot
change these settings. It sees only the tables that are attached for one request.

A query that reads shared files runs in a second database, which may open those files and is
otherwise locked in the same way.
"""

import glob
import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.limits import MIB, Limits
from jupyter_mcp.data.sql.growth import TOO_LARGE, too_large
from jupyter_mcp.data.sql.names import literal
from jupyter_mcp.data.sql.stopping import out_of_memory, run_stoppably
from jupyter_mcp.data.sql.turns import Turns
from jupyter_mcp.data.sql.zone_names import UTC
from jupyter_mcp.errors import ToolError

T = TypeVar("T")

NO_EXTRAS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # otherwise SQL could read any Python variable
}
# Python objects reach DuckDB as text (frames/objects.py), so DuckDB must not infer their type.
OBJECTS_AS_TEXT = "SET GLOBAL pandas_analyze_sample = 0"
_STREAM_FAILED = "reading the Arrow source failed"


class Engine:
    """Owns the locked DuckDB database. Serves one request at a time, and keeps none of its data."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        # The last database that may open files (True) and the last that may not (False), each
        # with the memory limit and the files for which it was made.
        self._databases: dict[bool, tuple[tuple[int, frozenset[str]], Cursor]] = {}
        self._request_lock = threading.Lock()

    @property
    def memory(self) -> int:
        """The bytes that one request may use."""
        return self.limits.max_memory_mb * MIB

    def run(self, work: Callable[["SqlSession"], T]) -> T:
        """Call `work` with a new session, under the limits of time and memory.

        DuckDB's errors are raised as `ToolError`s. After a fatal error the next request gets a new
        database.
        """
        with self._request_lock:
            session = SqlSession(self._database_for, self.memory)
            try:
                return self.stoppably(lambda: session.perform(work), session.interrupt)
            except ToolError as error:
                if error.code == "ENGINE_FAILED":
                    self._databases.clear()
                raise

    def _database_for(self, files: frozenset[str]) -> Cursor:
        """Return a locked database that may open exactly `files`. The last one is reused."""
        settings, has_files = (self.memory, files), bool(files)
        if has_files not in self._databases or self._databases[has_files][0] != settings:
            self._databases[has_files] = settings, _locked_database(*settings)
        return self._databases[has_files][1]

    def stoppably(self, work: Callable[[], T], interrupt: Callable[[], object]) -> T:
        """Run `work` under the limits of time and memory, calling `interrupt` to stop it.

        Unlike `run`, this opens no session, so it also serves work on a shared connection.
        """
        try:
            return run_stoppably(work, interrupt, self.limits, self.memory)
        except duckdb.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: duckdb.Error) -> ToolError:
        """Translate a DuckDB error into a `ToolError` with the right code."""
        # Drop the SQL that DuckDB quotes, which may be rewritten and not what the host sent.
        message = re.split(r"\n+(?:LINE \d+:|Stack Trace:)", str(error))[0][:2000]
        if isinstance(error, duckdb.OutOfMemoryException) or "bad_alloc" in message:
            return out_of_memory(self.memory)
        if isinstance(error, duckdb.ConversionException) and TOO_LARGE in message:
            return too_large(self.limits)
        if isinstance(error, duckdb.FatalException | duckdb.InternalException):
            return ToolError(message, "ENGINE_FAILED")
        if isinstance(error, duckdb.PermissionException):
            return ToolError(
                "SQL here reaches only the shared tables: no file or URL.", "FORBIDDEN"
            )
        if _STREAM_FAILED in message:  # the rest may quote data that is not shared
            message = (
                "A table failed while its rows were being computed. The notebook's user can see "
                "why by computing it in a cell."
            )
        return ToolError(message, "SQL_ERROR")


class SqlSession:
    """The cursors of one request. Closing them drops the request's views, macros and types."""

    def __init__(self, database_for: Callable[[frozenset[str]], Cursor], memory: int) -> None:
        self.files: frozenset[str] = frozenset()
        self.turns = Turns()
        self._memory = memory
        self._database_for = database_for
        self._database = database_for(self.files)
        self._cursors: list[Cursor] = []
        self._cursors_lock = threading.Lock()
        self.cursor = self.another_cursor()
        self.zone = UTC
        self._has_scratch = False

    def another_cursor(self, database: Cursor | None = None) -> Cursor:
        """Open a cursor that is interrupted and closed with this request.

        The cursor is on the locked database, unless another `database` is given.
        """
        cursor = (database or self._database).cursor()
        self._cursors.append(cursor)
        return cursor

    def allow_files(self, files: Collection[str]) -> None:
        """Move to the database that may open `files`. Call this before creating any view or macro.

        The session can then also write the files, so its SQL must be known to do nothing but read.
        """
        if files:
            self.files = frozenset(files)
            self._database = self._database_for(self.files)
            self.cursor = self.another_cursor()

    def open_files(self, files: Collection[str]) -> Cursor:
        """Open a database that can reach `files`, for our own SQL. It closes with this request."""
        database = _locked_database(self._memory, files)
        self._cursors.append(database)
        return database

    def use_scratch(self) -> None:
        """Create new tables in the in-memory database `scratch`, which lasts for this request."""
        self._has_scratch = True
        self.cursor.execute("ATTACH ':memory:' AS scratch; USE scratch")

    def use_zone(self, zone: str) -> None:
        """Set the time zone of every cursor on the locked database."""
        if zone != self.zone:
            try:
                self._database.execute(f"SET GLOBAL TimeZone = {literal(zone)}")
            except duckdb.NotImplementedException:
                raise ToolError(
                    f"SQL does not know the time zone {zone}. The notebook's user can convert the "
                    "column to one with a name, such as Europe/Paris.",
                    "UNSUPPORTED_COLUMN",
                ) from None
            self.zone = zone

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        """Run the block's SQL on one thread, so that the same tables always give the same result.

        With several threads, timing decides the order of rows, which of two ties is kept, and the
        last digits of a sum.
        """
        self._database.execute("SET threads = 1")
        try:
            yield
        finally:
            self._database.execute("RESET threads")

    def interrupt(self) -> None:
        self.turns.interrupt()
        with self._cursors_lock:
            for cursor in self._cursors:
                cursor.interrupt()

    def perform(self, work: Callable[["SqlSession"], T]) -> T:
        """Call `work`, then close the cursors and reset the database for the next request."""
        try:
            return work(self)
        finally:
            with self._cursors_lock:
                while self._cursors:
                    self._cursors.pop().close()
            self.turns.close()
            self.use_zone(UTC)
            if self._has_scratch:
                self._database.execute("DETACH DATABASE IF EXISTS scratch")


def _locked_database(memory: int, files: Collection[str] = ()) -> Cursor:
    # If DuckDB had a temporary directory, COPY could write there even without external access.
    database = duckdb.connect(config=NO_EXTRAS | {"temp_directory": ""})
    # DuckDB takes each path as a glob, so a name such as `a[1].csv` is read in its escaped form.
    paths = {*files, *map(glob.escape, files)}
    database.execute(f"""
        SET allow_persistent_secrets = false;
        SET allowed_paths = [{", ".join(map(literal, paths))}];
        SET enable_external_file_cache = false;
        SET enable_external_access = false;
        SET memory_limit = '{memory}B';
        SET GLOBAL TimeZone = 'UTC';
        {OBJECTS_AS_TEXT};
        SET allowed_configs = ['TimeZone', 'threads'];
        SET lock_configuration = true;
    """)
    return database
