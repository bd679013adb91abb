"""The copy of a table that a preview changes, and the record of what SQL did to the copy.

The record is exact to the cell, so that applying a plan can keep every value that SQL left alone as
it is in the user's frame, with its dtype.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

from duckdb import DuckDBPyConnection as Cursor
from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.changes.exactness import guarded, only_text
from jupyter_mcp.data.changes.statements import Write, unsupported
from jupyter_mcp.data.changes.tracking import OLD_ROWID, RowTracker
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.frames.positions import NO_ROWS, ordered_select
from jupyter_mcp.data.limits import UNLIMITED, Limits
from jupyter_mcp.data.sql.names import find, quote
from jupyter_mcp.data.sql.plan_checks import ColumnMetadata
from jupyter_mcp.data.sql.zone_names import ZONED_TYPES

NARROW_ADVICE = "Narrow it with WHERE, or split it into several plans."
_UPDATED_IN_PLACE = re.compile(r"u?[a-z]*int(?:eger)?|boolean|float|double|varchar|date|time.*")
_PROBE = quote("values to insert")


def scratch(name: str) -> str:
    """Return the qualified SQL name of the scratch table `name`."""
    return f"scratch.main.{quote(name)}"


@dataclass(frozen=True)
class Original:
    """A scratch table as it was before the plan changed it.

    Attributes:
        cursor: A cursor that sees the old rows in `table`, such as one whose transaction began
            before the first change.
        columns: The SQL type of each column that was copied.
        all_columns: If only some columns were copied, the names of all the columns.
    """

    cursor: Cursor
    table: str
    name: str
    rows: int
    columns: dict[str, str]
    all_columns: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        return list(self.columns)

    def select(self, columns: str, where: str) -> str:
        """Return a query for the old rows. In `where`, `rowid` is a row's original position."""
        return ordered_select(self.table, None, columns, where)


@dataclass
class ScratchTable:
    """A table that a preview writes, with the rows and columns that SQL has touched.

    Columns are identified by their index in the original, which survives a rename.

    Attributes:
        original: The table before the plan, or None if the plan created the table.
        sources: The index in the original of each column that came from there, by current name.
        rewritten: The columns to which an ALTER has given a new type.
        unreadable: The columns that SQL cannot read, which hold placeholders.
        untyped: The columns that are VARCHAR only because they have no values yet.
        updated: How many original rows an UPDATE has matched. Counted only under a limit.
        recomputed: Whether ALTER … USING has computed a column anew, which touches every row.
        has_keys: Whether an ALTER may have added a key, whose UPDATE moves rows.
        metadata: The time zones and category orders of the columns, by current name.
    """

    cursor: Cursor
    limits: Limits
    name: str
    original: Original | None = None
    sources: dict[str, int] = field(default_factory=dict)
    rewritten: set[int] = field(default_factory=set)
    unreadable: set[int] = field(default_factory=set)
    untyped: set[int] = field(default_factory=set)
    updated: int = 0
    deleted: int = 0
    inserted: int = 0
    recomputed: bool = False
    has_keys: bool = False
    notes: Sequence[str] = ()
    metadata: ColumnMetadata = field(default_factory=ColumnMetadata)

    def __post_init__(self) -> None:
        self.tracker = RowTracker(self.cursor)

    @property
    def table(self) -> str:
        return scratch(self.name)

    def types(self) -> dict[str, DuckDBPyType]:
        relation = self.cursor.sql(f"FROM {self.table}")
        return dict(zip(relation.columns, relation.types, strict=True))

    def count(self) -> int:
        return self._run_for_count(f"SELECT count(*) FROM {self.table}")

    def with_rows(self) -> AbstractContextManager[None]:
        """Return a context in which a query of `table` sees all the table's rows."""
        return nullcontext()

    def changed_rows(self) -> int:
        """Return the number of rows that count towards the limit `max_changed_rows`."""
        if self.original is None:
            return self.count()
        if self.recomputed:
            return self.count() + self.deleted
        return self.updated + self.deleted + self.inserted

    def _run_for_count(self, sql: str) -> int:
        return int(self.cursor.execute(sql).fetchall()[0][0])

    def _is_untyped(self, name: str) -> bool:
        return self.sources.get(name) in self.untyped - self.rewritten

    def _guarded(self, value: str, name: str, sql_type: DuckDBPyType) -> str:
        return only_text(value, name) if self._is_untyped(name) else guarded(value, name, sql_type)

    def delete(self, write: Write) -> None:
        self.deleted += self._run_for_count(write.statement.sql)

    def insert(self, write: Write) -> None:
        """Run an INSERT, unless a column would round one of the values.

        The statement first runs against a temporary table of text columns, where the values can be
        checked before DuckDB casts them.
        """
        types = self.types()
        text = write.statement.text
        columns = ", ".join(
            f"{quote(name)} {'VARIANT' if self._is_untyped(name) else 'VARCHAR'}" for name in types
        )
        self.cursor.execute(f"CREATE OR REPLACE TEMPORARY TABLE {_PROBE} ({columns})")
        count = self._run_for_count(f"{text(0, write.place)} {_PROBE} {text(write.place + 1)}")
        self.limits.check("max_changed_rows", count, NARROW_ADVICE)
        checks = (
            f"count({self._guarded(quote(name), name, sql_type)})"
            for name, sql_type in types.items()
        )
        self._run_for_count(f"SELECT {', '.join(checks)} FROM {_PROBE}")
        self.inserted += self._run_for_count(write.statement.sql)

    def update(self, write: Write) -> None:
        """Run an UPDATE with each new value guarded against rounding, and record its rows."""
        types = self.types()
        text = write.statement.text
        assignments = write.assignments()
        parts, targets = [], []
        for assignment in assignments:
            value = text(assignment.start, assignment.stop)
            name = find(assignment.column, types) or assignment.column
            if name in types and write.statement.tokens[assignment.start].word != "DEFAULT":
                value = self._guarded(value, name, types[name])
            parts.append(f"{quote(name)} = {value}\n")
            targets.append(name)
        start, stop = assignments[0].start - 2, assignments[-1].stop
        head = text(0, start) + ", ".join(parts)
        tail = text(stop) if stop < len(write.statement.tokens) else ""
        if self.original is None:
            self._run_for_count(f"{head} {tail}")
            return
        for name in self.sources.keys() & targets:
            self.tracker.save_column(self.table, name, self.sources[name])
        is_limited = self.limits.max_changed_rows < UNLIMITED
        if not is_limited and not self._may_move_rows([types.get(name) for name in targets]):
            self._run_for_count(f"{head} {tail}")
            return
        with self.tracker.following(self.table):
            self._run_for_count(f"{head}, {OLD_ROWID} = {quote(write.alias)}.rowid {tail}")
            if is_limited:
                self.updated = self.tracker.count_matched(self.table, self.original.rows)

    def _may_move_rows(self, sql_types: Sequence[DuckDBPyType | None]) -> bool:
        """Return True unless DuckDB is known to update columns of these types in place."""
        return self.has_keys or not all(
            sql_type is not None and _UPDATED_IN_PLACE.fullmatch(sql_type.id)
            for sql_type in sql_types
        )

    def alter(self, write: Write) -> None:
        """Run an ALTER, and keep track of the columns that it renames, drops or retypes."""
        before = self.types()
        retyped = self._check_type_change(write, before)
        self.has_keys |= any(token.word in ("PRIMARY", "UNIQUE") for token in write.rest)
        # DuckDB runs ADD COLUMN with a computed DEFAULT as several statements, one an UPDATE.
        if self.original and write.statement.kind == "MULTI":
            with self.tracker.following(self.table):
                noting = f"UPDATE {self.table} SET {OLD_ROWID} = rowid"
                self.cursor.execute(f"{noting}; {write.statement.sql}")
        else:
            self.cursor.execute(write.statement.sql)
        after = self.types()
        if self.original and any(name.lower() == "rowid" for name in after):
            raise unsupported("rowid is the engine's own column. Choose another name.")
        renames = write.rest[0].word == "RENAME"
        pairs = list(zip(before if renames else after, after, strict=True))
        zones, orders = self.metadata.zones, self.metadata.orders
        self.metadata = ColumnMetadata(
            {new: zones[old] for old, new in pairs if old in zones},
            {new: orders[old] for old, new in pairs if old in orders and old != retyped},
        )
        kept = [(old, new) for old, new in pairs if old in self.sources]
        self.rewritten |= {
            self.sources[old] for old, new in kept if old == retyped or before[old] != after[new]
        }
        self.sources = {new: self.sources[old] for old, new in kept}

    def _check_type_change(self, write: Write, types: dict[str, DuckDBPyType]) -> str | None:
        """Raise if ALTER COLUMN … TYPE would round a value, and return the column's name.

        Return None for another kind of ALTER. A USING expression states the conversion, so it is
        not checked.
        """
        if (type_change := write.type_change()) is None:
            return None
        column, wanted, using = type_change
        name = find(column, types)
        if using:
            self.recomputed = True
        elif name:
            sql_type = self.cursor.sql(f"SELECT NULL::{wanted}").types[0]
            self._run_for_count(
                f"SELECT count({guarded(quote(name), name, sql_type)}) FROM {self.table}"
            )
        return name

    def adopt_zones(self, zones: Mapping[str, str]) -> None:
        """Give each column that has no time zone yet the zone of the times written to it."""
        self.metadata = replace(self.metadata, zones={**zones, **self.metadata.zones})

    def outcome(self, zone: str) -> Outcome:
        """Describe how this table now differs from the original.

        `zone` is the time zone for TIMESTAMPTZ columns that have no zone of their own.
        """
        original = self.original
        as_new = self._as_new_table(zone)
        if original is None:
            return as_new
        removed = self.tracker.removed(self.table, original.rows) if self.deleted else NO_ROWS
        types = self.types()
        columns = []
        for column in as_new.columns:
            source = self.sources.get(column.name)
            if source is None or source in self.rewritten:
                columns.append(replace(column, source=source))
                continue
            sql_type = types[column.name]
            rows = self.tracker.changed(self.table, column.name, source, sql_type, original.rows)
            columns.append(replace(column, source=source, is_rewritten=False, changed=rows))
        outcome = replace(
            as_new,
            columns=columns,
            origin=original.name,
            original_rows=original.rows,
            removed=removed,
            moves=self.tracker.moves,
        )
        # Patching by wrong positions would mix up the user's rows, so they are counted once more.
        added = outcome.select("1", f"rowid >= {original.rows}")
        if self._run_for_count(f"SELECT count(*) FROM ({added})") != outcome.added:
            raise unsupported(f"The rows of {self.name} could not be followed through this SQL.")
        return outcome

    def _as_new_table(self, zone: str) -> Outcome:
        new = Outcome.of_new_table(self.cursor, self.table, self.name)
        return replace(new, columns=[self._with_metadata(column, zone) for column in new.columns])

    def _with_metadata(self, column: ColumnOutcome, zone: str) -> ColumnOutcome:
        """Return `column` with its time zone or its category order."""
        if column.type in ZONED_TYPES:
            return replace(column, zone=self.metadata.zones.get(column.name, zone))
        return replace(column, order=self.metadata.orders.get(column.name, ()))

    def with_unloaded_columns(self, outcome: Outcome) -> Outcome:
        """Add the columns that were never copied to this table's `outcome`, as unchanged."""
        if not (self.original and self.original.all_columns):
            return outcome
        loaded = self.original.names
        kept = {loaded[c.source]: c for c in outcome.columns if c.source is not None}
        columns = []
        for place, name in enumerate(self.original.all_columns):
            if name in kept:
                columns.append(replace(kept[name], source=place))
            elif name not in self.original.columns:
                columns.append(ColumnOutcome(name, "", place, is_rewritten=False))
        added = (column for column in outcome.columns if column.source is None)
        return replace(outcome, columns=[*columns, *added])
