"""Run the user's own SQL, from `%%mcp_sql`, on any variable of the notebook.

A change takes the same path as a host's plan, so a kept cell gives the frame that the plan gave.
The changes have a history of their own, which hosts never see, since it names unshared variables.
"""

import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import duckdb

from jupyter_mcp.data.changes.decimals import make_floats, means_floats
from jupyter_mcp.data.changes.reports import Report
from jupyter_mcp.data.changes.scratch_tables import ScratchTable
from jupyter_mcp.data.changes.statements import as_write
from jupyter_mcp.data.changes.workspace import Workspace
from jupyter_mcp.data.databases.variable_tables import VariableTables
from jupyter_mcp.data.databases.variables import Variables
from jupyter_mcp.data.formats.importing import Import
from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.frames.libraries import frame_type
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.growth import guard_growth
from jupyter_mcp.data.sql.parser import Statement, parse
from jupyter_mcp.data.sql.references import column_words, missing_table, referenced_tables
from jupyter_mcp.data.sql.zone_names import common_zone
from jupyter_mcp.data.sql_cells import ImportSource
from jupyter_mcp.errors import ToolError

_USER = "the notebook's user"
_HIDDEN = re.compile("_|Out$")  # the frames in IPython's `Out` are not the user's tables


class _AllVariables(Variables):
    """Every variable without a leading underscore, and every shared one.

    Attributes:
        library: The library of new tables, or None to choose as a host's plan does.
    """

    library: str | None = None

    def new_frame_type(self, read: Sequence[Frame]) -> type[Frame]:
        return frame_type(self.library) if self.library else super().new_frame_type(read)

    def no_such_table(self, name: str, names: Collection[str]) -> ToolError:
        if name not in self.namespace:
            cause = f"The notebook has no variable {name}. Run the cell that defines it."
        elif name not in self.shared:
            cause = f"SQL does not see {name}. Give it a name without a leading underscore."
        elif name in self.tables():
            cause = f"An earlier statement dropped or renamed {name}."
        else:
            cause = f"{name} is of type {type(self.namespace[name]).__name__}, and is not a table."
        choices = f" The tables are: {', '.join(names)}." if names else ""
        return ToolError(cause + choices, "NOT_FOUND")


class OwnSql:
    """The queries, changes and imports of `%%mcp_sql`. `shared` is the store that hosts use."""

    def __init__(self, shared: Variables) -> None:
        self._shared = shared
        self._store = _AllVariables(shared.engine, shared.namespace)
        self._workspace = Workspace("variables", self._store)
        self._changes: dict[str, str] = {}  # the id of each kept change, to the id of its repeat
        self._store.twin, shared.twin = shared, self._store

    def prepare(self, library: str | None = None) -> None:
        """Catch up with the namespace, before each cell."""
        public = (name for name in list(self._store.namespace) if not _HIDDEN.match(name))
        self._store.shared = tuple(dict.fromkeys((*self._shared.shared, *public)))
        self._store.given = self._shared.given
        self._store.library = library

    @contextmanager
    def replacing(self, names: Collection[str]) -> Iterator[None]:
        """Free these names, so that a cell can create them again. A failure restores them."""
        namespace = self._store.namespace
        former = {name: namespace[name] for name in names if name in namespace}
        try:
            for name in former:
                del namespace[name]
            yield
        except BaseException:
            namespace.update(former)
            raise

    def as_query(self, sql: str) -> Statement | None:
        """Return the statement if `sql` is one query, and None if it is a change."""
        engine = self._store.engine
        first, *others = engine.run(lambda session: parse(session.cursor, sql, engine.limits))
        if others and all(statement.is_query for statement in (first, *others)):
            raise ToolError("A cell holds one query. Give each query a cell of its own.")
        return first if first.is_query and not others else None

    def query(self, statement: Statement) -> Any:
        """Return all the rows of a query as a frame, which is built like a plan's new table."""
        database = VariableTables(self._store)
        known = database.tables()
        tables = {name: known[name] for name in referenced_tables(statement.tokens, known)}
        limits = database.engine.limits

        def work(session: SqlSession) -> Any:
            session.use_scratch()
            cursor = session.cursor
            name = f"result_{secrets.token_hex(6)}"
            [create] = parse(cursor, f"CREATE TABLE {name} AS FROM (\n{statement.sql}\n)", limits)
            as_write(create)  # refuses a change inside a WITH
            guard_growth(cursor, [create], limits)
            result = ScratchTable(cursor, limits, name)

            def fill(zones: Mapping[str, str]) -> None:
                cursor.execute(create.sql)
                result.adopt_zones(zones)
                if means_floats(cursor, statement, tables, words):
                    make_floats(cursor, result.table)

            words = column_words(cursor, statement, tables)
            try:
                database.run_on_tables(session, create, tables, words, fill)
            except duckdb.CatalogException as error:
                if missing := missing_table(error):
                    raise self._store.no_such_table(missing, known) from None
                raise
            zone = common_zone(*(table.zones() for table in tables.values()))
            frames = [table for table in tables.values() if isinstance(table, Frame)]
            return self._store.stage(session, result.outcome(zone), None, frames).value

        return database.engine.run(work)

    def change(self, sql: str, kept_id: str | None) -> Report:
        """Apply `sql` and return the receipt. `kept_id` names the change that it repeats."""
        return self._apply(self._workspace.preview(sql)["plan_id"], kept_id)

    def load(self, source: ImportSource, kept_id: str | None) -> Report:
        """Create a table from text, and return the receipt."""
        limits = self._store.engine.limits
        parsed = Import.read(source.table, source.form, source.content, source.reading, limits)
        # A host's retry is recognized by the plan's id, but a cell that runs again imports again.
        parsed = replace(parsed, plan_id=secrets.token_hex(6))
        parsed.propose(self._workspace)
        return self._apply(parsed.plan_id, kept_id)

    def undo(self, kept_id: str | None) -> Report:
        """Take back the repeat of a kept change, and return the receipt."""
        if kept_id not in self._changes:
            raise ToolError(f"Run the cell of {kept_id or 'the change'} first.")
        return self._workspace.undo(self._changes[kept_id], _USER)

    def _apply(self, plan_id: str, kept_id: str | None) -> Report:
        receipt = self._workspace.apply(plan_id, _USER)
        if kept_id:
            self._changes[kept_id] = receipt["change_id"]
        return receipt
