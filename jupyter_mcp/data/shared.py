"""Everything that one notebook shares, and the lookup of a database by its name."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import duckdb

from jupyter_mcp.data.changes.direct import DirectChanges
from jupyter_mcp.data.changes.workspace import Recorder, Workspace
from jupyter_mcp.data.databases.connection import SharedConnection, Transactions
from jupyter_mcp.data.databases.database import Database
from jupyter_mcp.data.databases.duckdb_connections import DuckDBConnection
from jupyter_mcp.data.databases.durable import Durable
from jupyter_mcp.data.databases.variable_tables import VariableTables
from jupyter_mcp.data.databases.variables import Variables
from jupyter_mcp.data.descriptions import describe_variable, type_name
from jupyter_mcp.data.frames.libraries import as_frame
from jupyter_mcp.data.lazy.kinds import tables_in, why_no_table
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.data.sql.engine import Engine
from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.rows import Bounds
from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.system.wording import counted, did_you_mean

# The names of the two built-in databases.
VARIABLES = "variables"
WORKSPACE = "workspace"

_NAMED_TABLES = 5
_DELETED = object()  # stands for a shared variable that is no longer in the namespace


class SharedData:
    """A notebook's shared variables, connections and workspace file, and the engine for their SQL.

    Only the main thread changes this object. Any thread may call `summary`, `history` and
    `workspace_of`.
    """

    def __init__(
        self,
        namespace: dict[str, Any],
        is_hidden: Callable[[str], bool] = lambda name: False,
        recorder: Recorder | None = None,
    ) -> None:
        self._recorders = {VARIABLES: recorder}  # a workspace file keeps its changes by itself
        self.engine = Engine(Limits())
        self.variables = Variables(self.engine, namespace, is_hidden)
        self.direct = DirectChanges(self.variables)
        self.durable: Durable | None = None
        self.transactions = Transactions()
        self.notes: dict[str, str] = {}  # the user's descriptions, by `TABLE` or `TABLE.COLUMN`

    @property
    def is_empty(self) -> bool:
        """True if nothing is shared, and no undo could bring a dropped table back."""
        return not (self._shares_values or self.durable or self.variables.record.kept_tables())

    @property
    def _shares_values(self) -> bool:
        return bool(self.variables.shared or self.variables.given)

    def workspaces(self) -> dict[str, Workspace[Any]]:
        """Return the databases whose changes can be previewed and undone, by name."""
        stores = {VARIABLES: self.variables, WORKSPACE: self.durable}
        return {
            name: Workspace(name, store, self._recorders.get(name))
            for name, store in stores.items()
            if store
        }

    def connections(self) -> dict[str, SharedConnection]:
        """Return the shared variables that are DuckDB or SQLite connections, by name."""
        values = self.variables.values().items()
        kinds = ((name, value, connection_type(value)) for name, value in values)
        return {name: kind(self.engine, name, value) for name, value, kind in kinds if kind}

    def databases(self) -> dict[str, Database]:
        """Return every database by name, with the built-in ones first.

        A connection whose variable has the name of a built-in database does not replace that
        database.
        """
        stores: dict[str, Database] = {VARIABLES: VariableTables(self.variables)}
        if self.durable:
            stores[WORKSPACE] = self.durable
        connections = self.connections().items()
        return stores | {name: connection for name, connection in connections if name not in stores}

    def named(self, database: str | None) -> str:
        """Return `database`, or the name of the default database if the host gave none."""
        if database:
            return database
        return WORKSPACE if self.durable and not self._shares_values else VARIABLES

    def database(self, name: str | None) -> Database:
        databases = self.databases()
        if (found := databases.get(self.named(name))) is None:
            choices = ", ".join(databases)
            raise ToolError(f"There is no database {name}. There are: {choices}.", "NOT_FOUND")
        return found

    def workspace(self, name: str | None) -> Workspace[Any]:
        """Return the database `name` for a previewed change. Raise `ToolError` for a connection."""
        if isinstance(self.database(name), SharedConnection):
            raise ToolError(
                f"{name} is a connection, on which a change cannot be previewed or undone. Only "
                "execute changes it, if the notebook's user has given --allow-exec.",
                "READ_ONLY",
            )
        return self.workspaces()[self.named(name)]

    def workspace_of(self, key: str) -> Workspace[Any]:
        """Return the workspace that has the plan or the change whose id is `key`."""
        for workspace in self.workspaces().values():
            if workspace.knows(key):
                return workspace
        for entry in self.direct.entries:
            if entry["change_id"] == key:
                raise ToolError(
                    f"{entry['kind']} made {key}, and keeps no recovery point.", "EXPIRED"
                )
        raise ToolError(f"There is no plan or change {key}, or no longer.", "NOT_FOUND")

    def connection(self, name: str) -> SharedConnection:
        if not isinstance(found := self.database(name), SharedConnection):
            raise ToolError(f"{name} is not a connection. Change it with workspace_preview.")
        return found

    def history(self) -> list[dict[str, Any]]:
        """Return the changes to all databases, newest first."""
        planned = (entry for each in self.workspaces().values() for entry in each.history())
        entries = [*reversed(self.direct.entries), *planned]
        return sorted(entries, key=lambda entry: entry["time"], reverse=True)

    def latest_change(self, database: str) -> dict[str, Any] | None:
        """Return the newest history entry of `database` that has not been undone."""
        standing = (entry for entry in self.history() if "undone_at" not in entry)
        return next((entry for entry in standing if entry["database"] == database), None)

    def describe_variables(self) -> list[dict[str, Any]]:
        entries = []
        for name, value in (self.variables.values() | self.variables.given_values()).items():
            entry = describe_variable(name, value) | self.note_on(name)
            if connection_type(value):
                entry["database"] = name
            elif tables := [label for label, _ in tables_in(name, value)]:
                entry |= {"table": True} if tables == [name] else {"tables": tables}
            entries.append(entry)
        return entries

    def add_notes(self, notes: Mapping[str, str]) -> None:
        """Store descriptions by lower-case name. Store none if one describes nothing shared."""
        for name in (name for name, text in notes.items() if text):  # an empty text removes one
            try:
                known = self._describable(name)
            except ToolError as error:
                raise UsageError(f"{name} cannot be described. {error.message}") from None
            if name not in known:
                advice = did_you_mean(name, known) or "Share its table first."
                raise UsageError(f"There is no shared table or column {name} to describe. {advice}")
        self.notes = self.notes | dict(notes)

    def _describable(self, wanted: str) -> set[str]:
        """Return the names of the variables and tables, and of the columns that `wanted` may be."""
        names = {*self.variables.shared, *self.variables.given}
        for database in self.databases().values():
            tables: Sequence[str] = ()
            with suppress(ToolError):  # one closed connection must not hide the others
                tables = database.table_names()
            for table in tables:
                names.add(table)
                if wanted.startswith(f"{table.lower()}."):
                    empty = database.select(f"SELECT * FROM {quote(table)} LIMIT 0", Bounds(0))
                    names.update(f"{table}.{column}" for column in empty.names)
        return {name.lower() for name in names}

    def note_on(self, *path: str) -> dict[str, str]:
        """Return the user's description of a table or of its column, as a field of a report."""
        note = self.notes.get(".".join(path).lower())
        return {"about": note} if note else {}

    def summary(self) -> list[dict[str, Any]]:
        """List what is shared for the notebook's user, including items hidden from hosts.

        Each entry has a `name`, a one-line `summary`, and `on`, which is False if the user has
        switched the item off.
        """
        variables = self.variables
        values = {name: variables.namespace.get(name, _DELETED) for name in variables.shared}
        entries = [
            {"name": name, "summary": _summary(name, value), "on": not variables.is_hidden(name)}
            for name, value in (values | variables.given).items()
            if value is not _DELETED
        ]
        if durable := self.durable:
            summary = f"{durable.path.name}, {counted(len(durable.tables()), 'table')}"
            entries.append({"name": WORKSPACE, "summary": summary, "on": True})
        return entries

    def remove(self, name: str) -> bool:
        """Stop sharing a variable, or close the workspace file. Return False for any other name."""
        if name in self.variables.shared or name in self.variables.given:
            self.variables.withdraw(name)
            self.workspaces()[VARIABLES].forget(name)
            self.transactions.roll_back_all(name)
        elif name == WORKSPACE and self.durable:
            durable, self.durable = self.durable, None
            durable.close()
        else:
            return False
        return True


def connection_type(value: object) -> type[SharedConnection] | None:
    """Return the class that wraps `value` if it is a DuckDB or SQLite connection, or else None."""
    if issubclass(type(value), duckdb.DuckDBPyConnection):
        return DuckDBConnection
    if "sqlite3" in sys.modules and issubclass(type(value), sys.modules["sqlite3"].Connection):
        from jupyter_mcp.data.databases.sqlite_connections import SQLiteConnection

        return SQLiteConnection
    return None


def _summary(name: str, value: object) -> str:
    """Say in one line what hosts get of a shared value, and what to do if they cannot query it."""
    kind = type_name(value)
    if frame := as_frame(value):
        return f"{kind}, {counted(frame.rows, 'row')}"
    if connection_type(value):
        return kind
    tables = [label for label, _ in tables_in(name, value)]
    if not tables:
        return f"{kind}, described only. To query it: {why_no_table(name, value)}"
    if tables == [name]:
        return f"{kind}, a read-only table"
    more = ", …" if len(tables) > _NAMED_TABLES else ""
    named = ", ".join(tables[:_NAMED_TABLES])
    return f"{kind}, {counted(len(tables), 'read-only table')}: {named}{more}"
