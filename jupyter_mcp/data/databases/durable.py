"""A workspace that is stored in a DuckDB file, and so outlives the kernel.

A host's SQL never runs on the file: tables are streamed from the file into the engine.

Each version of a table is written once, into the schema `_SCHEMA`. The single row of the table
`state` there records which versions the names, plans and recovery points refer to, so applying a
change is one small transaction. The views in `main` are for people who open the file with other
tools.

The field names of `_State` and `Version` are part of the file format, whose version is `FORMAT`.
"""

import secrets
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import samestat
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor
from pydantic import TypeAdapter

from jupyter_mcp.data.databases.store import History, Store
from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.sql.categories import Orders, enum
from jupyter_mcp.data.sql.engine import NO_EXTRAS, OBJECTS_AS_TEXT, Engine, SqlSession
from jupyter_mcp.data.sql.names import find, literal, quote
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.data.sql.streams import stream_table
from jupyter_mcp.data.sql.zone_names import common_zone, known_to_python
from jupyter_mcp.errors import UsageError
from jupyter_mcp.kernel.interrupts import shielded
from jupyter_mcp.system.files import retry_while_locked

FORMAT = 1

# DuckDB names a database after its file, and a schema of the same name would be ambiguous. No
# file is likely to have this name.
_SCHEMA = "jupyter_mcp_store"


@dataclass(frozen=True)
class Version:
    """One immutable version of a table in the file.

    Attributes:
        size: An estimate in bytes, at eight bytes a cell.
        zones: The time zone of each column that has one, which DuckDB itself does not store.
    """

    id: str
    rows: int
    size: int
    zones: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def table(self) -> str:
        return f"{_SCHEMA}.{quote(self.id)}"


@dataclass(frozen=True)
class _State:
    """The JSON in the `state` table: the current version of each table, and the history."""

    tables: dict[str, Version]
    record: History[Version]


_STATE = TypeAdapter(_State)


class Durable(Store[Version]):
    """A store whose tables are in a workspace file.

    Create at most one instance for a file, because DuckDB's lock only keeps out other processes.
    """

    def __init__(self, engine: Engine, path: Path, init: bool = False) -> None:
        super().__init__(engine)
        self.path = path
        if not path.exists():
            if not init:
                raise UsageError(f"There is no workspace at {path}. Add --init to create it.")
            _create(path)
        self._file, state = _open(path)
        self._tables, self.record = state.tables, state.record
        self._status = path.stat()

    def is_at(self, path: Path) -> bool:
        """Return True if `path` names the open file, even in another letter case."""
        is_alike = str(path).lower() == str(self.path).lower()
        return is_alike and path.exists() and samestat(path.stat(), self._status)

    def close(self) -> None:
        self._file.close()

    def tables(self) -> Mapping[str, Version]:
        return self._tables

    def attach(self, session: SqlSession, name: str, table: Version, words: Words = None) -> Orders:
        new_cursor = partial(session.another_cursor, self._file)
        return stream_table(new_cursor, f"FROM {table.table}", session.cursor, name, words)

    def zones(self, table: Version) -> Mapping[str, str]:
        return table.zones

    def freeze(self, name: str, table: Version) -> Version:
        return table

    def holds(self, name: str, table: Version | None) -> bool:
        if table is None:
            return find(name, self._tables) is None
        return self._tables.get(name) == table

    def same(self, first: Version, second: Version) -> bool:
        return first == second

    def why_not_free(self, name: str) -> str | None:
        existing = find(name, self._tables)
        return f"there is a table {existing}" if existing else None

    def stage(
        self, session: SqlSession, outcome: Outcome, origin: Version | None, read: Sequence[Version]
    ) -> Version:
        cursor = session.another_cursor(self._file)
        columns = ", ".join(_column_sql(outcome, column) for column in outcome.columns)
        stream_table(session.another_cursor, outcome.select(columns), cursor, "incoming")
        return _keep_incoming(
            cursor, {column.name: column.zone for column in outcome.columns if column.zone}
        )

    def stage_frame(self, frame: Frame) -> Version:
        """Write one of the user's frames to the file as a new version, whatever its size."""
        columns = frame.columns().items()
        if finer := [name for name, values in columns if frame.is_finer_than_sql(values)]:
            raise UsageError(
                f"A workspace would lose the nanoseconds of {', '.join(finer)}. Round them to "
                "microseconds first."
            )
        with self._file.cursor() as cursor:
            cursor.execute(OBJECTS_AS_TEXT)
            frame.attach(cursor, "incoming")
            return _keep_incoming(cursor, frame.zones())

    def read_frame(self, table: Version, frame_class: type[Frame]) -> Frame:
        """Read a version from the file into a new frame of `frame_class`."""
        with self._file.cursor() as cursor:
            zone = known_to_python(common_zone(table.zones))  # for the times in lists and structs
            cursor.execute(f"SET TimeZone = {literal(zone)}")
            whole = Outcome.of_new_table(cursor, table.table)
            columns = [
                replace(column, zone=table.zones.get(column.name)) for column in whole.columns
            ]
            return frame_class.create(replace(whole, columns=columns))

    def commit(self, record: History[Version], tables: Mapping[str, Version | None]) -> None:
        """Store the new state, and drop the versions that it no longer refers to."""
        present = {name: table for name, table in {**self._tables, **tables}.items() if table}
        state = _STATE.dump_json(_State(present, record)).decode()
        needed = {table.id for table in (*present.values(), *record.kept_tables())}
        with shielded(), self._file.cursor() as cursor:
            cursor.begin()
            cursor.execute(f"UPDATE {_SCHEMA}.state SET state = {literal(state)}")
            for name in tables:
                cursor.execute(f"DROP VIEW IF EXISTS main.{quote(name)}")
            for name in tables.keys() & present.keys():
                cursor.execute(f"CREATE VIEW main.{quote(name)} AS FROM {present[name].table}")
            stored = f"SELECT table_name FROM duckdb_tables() WHERE schema_name = '{_SCHEMA}'"
            for (version,) in cursor.execute(stored).fetchall():
                if version != "state" and version not in needed:
                    cursor.execute(f"DROP TABLE {_SCHEMA}.{quote(version)}")
            cursor.commit()
            self._tables, self.record = present, record


def _column_sql(outcome: Outcome, column: ColumnOutcome) -> str:
    """Return the SQL that selects `column` for storing.

    A preview may have turned ordered categories into text, to accept new values. Such a column
    becomes an ENUM again, with the new categories last.
    """
    name = quote(column.name)
    if not column.order or column.type != "VARCHAR":
        return name
    distinct = f"SELECT DISTINCT {name} FROM {outcome.table} WHERE {name} IS NOT NULL"
    new = sorted(
        {text for (text,) in outcome.cursor.execute(distinct).fetchall()} - {*column.order}
    )
    if new:
        outcome.note_categories(column.name, new)
    return f"{name}::{enum([*column.order, *new])} AS {name}"


def _keep_incoming(cursor: Cursor, zones: Mapping[str, str]) -> Version:
    """Store the temporary view `incoming` as a new version.

    The next commit drops the version unless the committed state refers to it.
    """
    name = secrets.token_hex(8)
    created = cursor.execute(f"CREATE TABLE {_SCHEMA}.{quote(name)} AS FROM temp.main.incoming")
    rows = created.fetchall()[0][0]
    size = 8 * rows * len(cursor.sql("FROM temp.main.incoming").columns)
    return Version(name, rows, size, zones)


def _connect(path: Path) -> Cursor:
    connection = duckdb.connect(path, config=NO_EXTRAS)
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def _create(path: Path) -> None:
    """Create an empty workspace file.

    The file is built in a temporary folder and then moved to `path`, so that a killed process
    leaves no half-written workspace.
    """
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            new_file = Path(folder, "new.duckdb")
            with _connect(new_file) as file:
                file.execute(f"CREATE SCHEMA {_SCHEMA}")
                file.execute(f"CREATE TABLE {_SCHEMA}.state (format INTEGER, state VARCHAR)")
                empty = _STATE.dump_json(_State({}, History())).decode()
                file.execute(f"INSERT INTO {_SCHEMA}.state VALUES ({FORMAT}, {literal(empty)})")
            new_file.chmod(0o600)
            path.touch(exist_ok=False)  # claim the name, so that no existing file is replaced
            retry_while_locked(lambda: new_file.replace(path))
    except FileExistsError:
        pass  # another process was first
    except OSError as error:
        raise UsageError(f"A workspace cannot be created at {path}: {error.strerror}.") from None


def _open(path: Path) -> tuple[Cursor, _State]:
    """Open a workspace file and read its state, or raise `UsageError` with the reason."""
    not_a_workspace = UsageError(
        f"{path} is not a workspace. Give --init a path that does not exist yet."
    )
    try:
        file = _connect(path)
    except duckdb.Error as error:
        if any(
            sign in str(error) for sign in ("Conflicting lock", "already open", "same database")
        ):
            raise UsageError(
                f"The workspace {path} is in use, and only one process can have it. Stop the "
                f"other one first. DuckDB says: {str(error).partition(' See also')[0]}"
            ) from None
        raise UsageError(f"{not_a_workspace} DuckDB says: {error}") from None
    try:
        [(version, state)] = file.execute(f"SELECT format, state FROM {_SCHEMA}.state").fetchall()
    except (duckdb.Error, ValueError):
        file.close()
        raise not_a_workspace from None
    if version != FORMAT:
        file.close()
        raise UsageError(
            f"The workspace {path} has format {version}, and this jupyter_mcp reads {FORMAT}. "
            "Upgrade jupyter_mcp."
        )
    return file, _STATE.validate_json(state)
