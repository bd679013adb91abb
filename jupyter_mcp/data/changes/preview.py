"""Run the statements of a plan on scratch tables. A preview never changes the store.

`preview_tables.py` loads the tables that the statements need.

Categories with an order of their own stay ENUMs in a scratch table, so that they compare and sort
as they do in the notebook. An ENUM refuses a new category, so such a plan is run a second time with
text columns: see `NewCategory`.

A statement that combines rows runs on one thread, so that its kept cell gives the same table again.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, Generic

import duckdb

from jupyter_mcp.data.changes import exactness
from jupyter_mcp.data.changes.decimals import make_floats, means_floats
from jupyter_mcp.data.changes.preview_tables import PreviewTables
from jupyter_mcp.data.changes.scratch_tables import NARROW_ADVICE, ScratchTable, scratch
from jupyter_mcp.data.changes.statements import Write, as_write, unsupported
from jupyter_mcp.data.databases.database import read
from jupyter_mcp.data.databases.store import Store, V
from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.limits import UNLIMITED
from jupyter_mcp.data.sql.categories import enum
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.growth import guard_growth
from jupyter_mcp.data.sql.names import find, quote
from jupyter_mcp.data.sql.parser import Statement, parse, tokenized
from jupyter_mcp.data.sql.plan_checks import ColumnMetadata, check_statement
from jupyter_mcp.data.sql.references import column_words, missing_table
from jupyter_mcp.data.sql.rows import Bounds
from jupyter_mcp.data.sql.unreadable import (
    unreadable_column,
    unreadable_refusal,
)
from jupyter_mcp.data.sql.zone_names import UTC

_SELECT_BOUNDS = Bounds(rows=20, characters=5000)
_REPLACEMENT = "replacement of a table"
_REBUILT_NOTE = "It is built anew from the SQL's result: its columns get SQL's names and types."


class NewCategory(Exception):
    """An ENUM column may have refused a new category. Run the SQL again with `as_text`."""


class _NeedsWholeTables(Exception):
    """A statement turned out to need the rows or the columns that the preview left out."""


class Preview(Generic[V]):
    """One run of a plan's statements.

    Attributes:
        tables: The tables that the statements have touched so far.
        results: The result of each SELECT.
    """

    def __init__(self, store: Store[V], session: SqlSession) -> None:
        self.store = store
        self.session = session
        self.cursor = session.cursor
        self.limits = store.engine.limits
        self.tables = PreviewTables(store, session)
        self.results: list[dict[str, Any]] = []
        self._scratch_tables = self.tables.scratch_tables
        self._dropped_rows = 0
        session.use_scratch()

    def run(self, sql: str, as_text: bool = False) -> None:
        """Run each statement of `sql` on the scratch tables.

        With `as_text`, even categories that have an order of their own are copied as text.
        """
        statements = parse(self.cursor, sql, self.limits)
        guard_growth(self.cursor, statements, self.limits)
        steps = [(statement, as_write(statement)) for statement in statements]
        writes = [write for _, write in steps if write]
        self.limits.check("max_writes", len(writes))
        if not writes:
            raise unsupported("This SQL changes nothing. Use query to read.")
        tables = self.tables
        tables.expect([token for statement in statements for token in statement.tokens], writes)
        tables.as_text = as_text
        tables.skips_columns = all(self._names_its_columns(*step) for step in steps)
        tables.skips_rows = (
            self.store.patches_originals
            and self.limits.max_changed_rows == UNLIMITED  # the limit counts rows as they match
            and "rowid" not in tables.words
            and all(map(self._writes_only_columns, writes))
        )
        try:
            self._run_steps(steps)
        except (duckdb.BinderException, duckdb.NotImplementedException, _NeedsWholeTables):
            if not tables.takes_shortcuts:
                raise
            # This also improves an error, since DuckDB suggests only the columns that it has.
            tables.start_again_whole()
            self.results.clear()
            self._run_steps(steps)
        if tables.zone != UTC:
            self.session.use_zone(tables.zone)  # for the report

    def _names_its_columns(self, statement: Statement, write: Write | None) -> bool:
        """Return True if the statement cannot use a column without naming it."""
        if write is None:
            return column_words(self.cursor, statement, self.tables.stored) is not None
        return bool(self._added_columns(write)) or (
            write.is_self_contained() and not self._reads_all_columns(statement, write, write.table)
        )

    def _writes_only_columns(self, write: Write) -> bool:
        """Return True if a `ComputedTable` can run the statement."""
        return bool(self._added_columns(write)) or (
            write.writes_only_columns() and self._names_its_columns(write.statement, write)
        )

    def _added_columns(self, write: Write) -> list[Write]:
        """Return an UPDATE for each new column, if `write` only adds columns to a data frame.

        That is `CREATE OR REPLACE TABLE t AS SELECT *, … FROM t`, where each value is computed from
        its own row. Return nothing for any other statement.
        """
        updates = write.as_updates_of_new_columns()
        if not updates:
            return []
        frame = self.tables.stored.get(find(write.table, self.tables.stored) or "")
        can_grow = isinstance(frame, Frame) and not frame.is_series
        return updates if can_grow and all(map(self._writes_only_columns, updates)) else []

    def _run_steps(self, steps: Sequence[tuple[Statement, Write | None]]) -> None:
        for statement, write in steps:
            self._run_statement(statement, write)
            if self.limits.max_changed_rows < UNLIMITED:
                changed = sum(table.changed_rows() for table in self._scratch_tables.values())
                self.limits.check("max_changed_rows", changed + self._dropped_rows, NARROW_ADVICE)

    def create(
        self, name: str, fill: Callable[[], Mapping[str, str] | None], notes: Sequence[str] = ()
    ) -> None:
        """Add the new table `name` to the plan.

        `fill` must create its scratch table, and may return the time zones of its columns.
        """
        self.tables.reserve_name(name)
        metadata = ColumnMetadata(zones=fill() or {})
        self._scratch_tables[name] = ScratchTable(
            self.cursor, self.limits, name, notes=notes, metadata=metadata
        )

    def _run_statement(self, statement: Statement, write: Write | None) -> None:
        """Run one statement, attaching each table that DuckDB reports as missing and retrying.

        Attaching on demand tells exactly which tables the plan reads. Only a change to one of those
        tables makes the plan stale.
        """
        while True:
            try:
                if write:
                    self._write(write)
                else:
                    self._select(statement)
                return
            except duckdb.InvalidInputException as error:
                raise exactness.refusal(error) or unreadable_refusal(error) or error from None
            except duckdb.ConversionException as error:
                if write and self._enums_to_text(write, str(error)):
                    continue
                if not self.tables.as_text and any(
                    table.metadata.orders for table in self._scratch_tables.values()
                ):
                    raise NewCategory from None
                raise
            except duckdb.CatalogException as error:
                if (wanted := missing_table(error)) is None:
                    raise
                self.tables.attach_missing(wanted)

    def _select(self, statement: Statement) -> None:
        self._check_readable(statement, None)
        self._check_plan(statement)
        with ExitStack() as stack:
            for scratch_table in self._scratch_tables.values():
                stack.enter_context(scratch_table.with_rows())
            self.results.append(read(self.session, statement, _SELECT_BOUNDS).to_json())

    def _check_readable(self, statement: Statement, write: Write | None) -> None:
        """Refuse SQL that could read the placeholders which stand for an unreadable column."""
        if write and write.verb in ("ALTER", "DROP") and not write.type_change():
            return  # the statement reads no values
        names = {token.name.lower() for token in statement.tokens}
        for table, scratch_table in self._scratch_tables.items():
            for column, place in scratch_table.sources.items():
                if place not in scratch_table.unreadable:
                    continue
                if column.lower() in names or self._reads_all_columns(statement, write, table):
                    raise unreadable_column(table, column)

    def _reads_all_columns(self, statement: Statement, write: Write | None, table: str) -> bool:
        """Return True if the statement may read columns of `table` without naming them.

        Examples are `*`, `COLUMNS(…)` and the table's name used as a row value. Return True in case
        of doubt.
        """
        tokens = statement.tokens
        row_names = {table.lower()}  # the names that can stand for a whole row
        if write is None:
            is_read = any(token.name.lower() in row_names for token in tokens)
            return is_read and column_words(self.cursor, statement, self.tables.names()) is None
        words = [token.word for token in tokens] + ["", "", ""]
        alias = write.place + (2 if words[write.place + 1] == "AS" else 1)
        if write.table.lower() in row_names and write.verb != "INSERT":
            row_names.add("columns")
            if words[alias] not in ("", "SET", "WHERE", "USING") and write.verb != "ALTER":
                row_names.add(tokens[alias].name.lower())
        return any(
            token.name.lower() in row_names
            and at not in (write.place, alias)
            and (words[at + 1] != "." or words[at + 2] == "*" or words[at + 3] == "(")
            for at, token in enumerate(tokens)
        )

    def _enums_to_text(self, write: Write, error: str) -> bool:
        """In a table that the plan created, turn the ENUM columns named by `error` into text.

        CREATE TABLE … AS inherits ENUM types from its source, and these refuse new values. Return
        True if a column was changed, so that the statement is worth retrying.
        """
        scratch_table = self._scratch_tables.get(find(write.table, self._scratch_tables) or "")
        if scratch_table is None or scratch_table.original:
            return False
        attached = self.tables.metadata.values()
        inherited = {enum(order) for known in attached for order in known.orders.values()}
        sql_types = {name: str(sql_type) for name, sql_type in scratch_table.types().items()}
        full = [
            name
            for name, sql_type in sql_types.items()
            if sql_type in inherited and sql_type in error
        ]
        for name in full:
            self.cursor.execute(
                f"ALTER TABLE {scratch_table.table} ALTER {quote(name)} TYPE VARCHAR"
            )
        return bool(full)

    def _check_plan(self, statement: Statement | None) -> Mapping[str, str]:
        """Run the plan checks on `statement`, and return the time zones of its result columns."""
        if statement is None:
            return {}
        views = self.tables.views()
        metadata = self.tables.metadata | {
            name: scratch_table.metadata for name, scratch_table in self._scratch_tables.items()
        }
        return check_statement(self.session, statement, metadata, views, self.tables.zone)

    def _write(self, write: Write) -> None:
        """Run a writing statement, honoring IF EXISTS and IF NOT EXISTS."""
        name = find(write.table, self.tables.names())
        optional = write.statement.tokens[write.place - 1].word == "EXISTS"
        if write.replaces and name is not None:
            self._replace(name, write)
        elif write.verb == "CREATE":
            if name is None or not optional:
                self.create(write.table, lambda: self._run_create(write, write.table))
        elif name is not None:
            self._write_existing(name, write)
        elif not optional:
            raise self.store.no_such_table(write.table, self.tables.names())

    def _run_create(self, write: Write, name: str) -> Mapping[str, str]:
        """Run a CREATE TABLE for the scratch table `name`, and return its columns' time zones."""
        statement = write.statement
        self._check_readable(statement, write)
        zones = self._check_plan(statement)
        head, tail = statement.text(0, write.place), statement.text(write.place + 1)
        with self.session.on_one_thread():
            self.cursor.execute(f"{head} {scratch(name)} {tail}")
        tables = self.tables.visible_names()
        query = write.creating_query()
        words = column_words(self.cursor, query, tables) if query else None
        if means_floats(self.cursor, statement, tables, words):
            make_floats(self.cursor, scratch(name))
        return zones

    def _replace(self, name: str, write: Write) -> None:
        """Run CREATE OR REPLACE TABLE on the existing table `name`, which the SQL may read."""
        if name not in self.tables.before:
            self.tables.attach(name)
        if self._add_columns(name, write):
            return
        if self.tables.takes_shortcuts:
            raise _NeedsWholeTables
        zones = self._run_create(write, _REPLACEMENT)
        self._drop(self.tables.writable(name, only_samples=True))
        self.cursor.execute(f"ALTER TABLE {scratch(_REPLACEMENT)} RENAME TO {quote(name)}")
        self.create(name, lambda: zones, [_REBUILT_NOTE])

    def _add_columns(self, name: str, write: Write) -> bool:
        """Run a replacement that only adds columns as ALTERs and UPDATEs, or else return False.

        The frame then keeps its other columns as they are, without passing them through DuckDB.
        """
        updates = self._added_columns(write)
        if not updates:
            return False
        # Like an UPDATE, a WHERE clause refuses what could add or reorder rows, such as a window.
        values = (update.statement.text(update.assignments()[0].start) for update in updates)
        conditions = " AND ".join(f"({value}\n) IS NULL" for value in values)
        query = write.statement.text(write.place + 2)
        try:
            result = self.cursor.sql(f"{query}\nWHERE {conditions}")
        except duckdb.BinderException:
            return False
        if len({column.lower() for column in result.columns}) < len(result.columns):
            return False  # DuckDB renames a second column of the same name
        added = list(zip(result.columns, result.types, strict=True))[-len(updates) :]
        as_floats = means_floats(self.cursor, write.statement, [name], self.tables.words)
        for (column, sql_type), update in zip(added, updates, strict=True):
            declared = "DOUBLE" if sql_type.id == "decimal" and as_floats else sql_type
            alter = f"ALTER TABLE {quote(name)} ADD COLUMN {quote(column)} {declared}"
            self._write_existing(name, Write(tokenized("ALTER", alter), "ALTER", place=2))
            self._write_existing(name, update)
        return True

    def _drop(self, scratch_table: ScratchTable) -> None:
        if original := scratch_table.original:
            self._dropped_rows += original.rows + scratch_table.inserted
        self.cursor.execute(f"DROP TABLE {scratch_table.table}")
        del self._scratch_tables[scratch_table.name]

    def _write_existing(self, name: str, write: Write) -> None:
        """Run a statement on the table `name`, first copying it into a scratch table if needed."""
        sql = write.statement.sql
        scratch_table = self.tables.writable(name, only_samples=write.verb == "DROP")
        self._check_readable(write.statement, write)
        scratch_table.adopt_zones(self._check_plan(write.as_query_to_check()))
        if write.verb == "DROP":
            self._drop(scratch_table)
        elif write.renames_table:
            self.tables.reserve_name(write.rest[2].name)
            self.cursor.execute(sql)
            scratch_table.name = write.rest[2].name
            self._scratch_tables[scratch_table.name] = self._scratch_tables.pop(name)
        elif write.verb == "ALTER":
            scratch_table.alter(write)
        else:
            self._write_rows(scratch_table, write)

    def _write_rows(self, scratch_table: ScratchTable, write: Write) -> None:
        with nullcontext() if write.is_self_contained() else self.session.on_one_thread():
            if write.verb == "INSERT":
                scratch_table.insert(write)
            elif write.verb == "UPDATE":
                scratch_table.update(write)
            else:  # DELETE or TRUNCATE
                scratch_table.delete(write)
