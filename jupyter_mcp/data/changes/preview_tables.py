"""Bring the store's tables into DuckDB as a preview needs them, and record which it needed.

A table is frozen when a statement first reads it, and gets a scratch table when a statement first
writes to it. A read-only table, such as a file, is never frozen: the plan holds the rows made from
it, and does not go stale if that table changes.

Two shortcuts keep the work in proportion to the SQL. If a plan names every column that it uses, the
other columns of a frame never enter DuckDB. If a plan only writes columns, no rows are loaded at
all: see `computed_tables.py`.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Generic

from jupyter_mcp.data.changes.computed_tables import ComputedTable
from jupyter_mcp.data.changes.reports import SAMPLE_COLUMNS
from jupyter_mcp.data.changes.scratch_tables import Original, ScratchTable, scratch
from jupyter_mcp.data.changes.statements import Write
from jupyter_mcp.data.databases.store import Store, V
from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.lazy.kinds import Table, attach_table
from jupyter_mcp.data.limits import MIB
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.names import find, literal, quote
from jupyter_mcp.data.sql.parser import Token
from jupyter_mcp.data.sql.plan_checks import ColumnMetadata
from jupyter_mcp.data.sql.references import mentioned_tables
from jupyter_mcp.data.sql.rows import SAMPLE_ROWS
from jupyter_mcp.data.sql.unreadable import PLACEHOLDER, UNREADABLE_TYPE
from jupyter_mcp.data.sql.zone_names import UTC, common_zone
from jupyter_mcp.errors import ToolError

_MANY_ROWS = 100_000  # from here on, copying a column only for the samples is too slow
_numbers = itertools.count()


class PreviewTables(Generic[V]):
    """The tables that a preview has touched so far.

    Attributes:
        stored: The store's tables, by name.
        before: The frozen tables that were read or written, by name. None stands for a name that
            the plan needs to be free.
        scratch_tables: The tables that were written and still exist, by their current names.
        originals: The store's tables that were written, by their original names.
        metadata: The time zones and category orders of each table that was attached.
        words: The names in the plan's SQL, in lower case.
        zone: The time zone that the plan's tables share, or else UTC.
        skips_columns: Whether to leave out the columns of a frame that `words` do not name.
        skips_rows: Whether the scratch tables are `ComputedTable`s.
        as_text: Whether even categories that have an order of their own are loaded as text.
    """

    def __init__(self, store: Store[V], session: SqlSession) -> None:
        self._store = store
        self._session = session
        self._cursor = session.cursor
        self._limits = store.engine.limits
        self._read_only: dict[str, Table] = {}
        self._zones: list[Mapping[str, str]] = []
        self.stored = store.tables()
        self.before: dict[str, V | None] = {}
        self.scratch_tables: dict[str, ScratchTable] = {}
        self.originals: dict[str, Original] = {}
        self.metadata: dict[str, ColumnMetadata] = {}
        self.words: set[str] = set()
        self.zone = UTC
        self.skips_columns = False
        self.skips_rows = False
        self.as_text = False

    def expect(self, tokens: Sequence[Token], writes: Sequence[Write]) -> None:
        """Prepare for a plan with these tokens and writing statements."""
        self.words = {token.name.lower() for token in tokens}
        self._read_only = self._find_read_only(writes)
        writable = [name for name in self.stored if name not in self._read_only]
        self._use_zones(
            *(self._store.zones(self.stored[name]) for name in mentioned_tables(tokens, writable))
        )

    def _use_zones(self, *zones: Mapping[str, str]) -> None:
        """Take in the time zones of more tables, and run the SQL in the zone that all share."""
        self._zones += zones
        self.zone = common_zone(*self._zones)
        self._session.use_zone(self.zone)

    def _find_read_only(self, writes: Sequence[Write]) -> dict[str, Table]:
        """Return the store's read-only tables, and refuse a write to one of them.

        In `%%mcp_sql`, a shared value and a variable may have one name. A write gets the variable.
        SQL that only reads the name gets the shared value, as a host's plan did.
        """
        read_only = dict(self._store.read_only_tables())
        for write in writes:
            name = find(write.table, {*self.stored, *read_only}) or ""
            if name in self.stored:
                read_only.pop(name, None)
            elif name and write.verb != "CREATE":
                raise ToolError(
                    f"{name} is read-only. To change its rows, copy them to a new table with "
                    "CREATE TABLE … AS SELECT.",
                    "READ_ONLY",
                )
        return read_only

    @property
    def takes_shortcuts(self) -> bool:
        return self.skips_columns or self.skips_rows

    def start_again_whole(self) -> None:
        """Discard the views and the scratch tables, and load whole tables from now on."""
        for name in self.metadata:
            self._cursor.execute(f"DROP VIEW IF EXISTS temp.main.{quote(name)}")
        for name in self.scratch_tables:
            self._cursor.execute(f"DROP TABLE {scratch(name)}")
        for record in (self.before, self.scratch_tables, self.originals, self.metadata):
            record.clear()
        self.skips_columns = self.skips_rows = False

    def names(self) -> list[str]:
        """Return the names of the tables that exist at this point in the plan."""
        return [*(name for name in self.stored if name not in self.originals), *self.scratch_tables]

    def visible_names(self) -> list[str]:
        """Return the names of the views and scratch tables that SQL can read at this point."""
        return [*self.views(), *self.scratch_tables]

    def views(self) -> list[str]:
        """Return the names of the tables that were attached, and have not been written."""
        return [name for name in self.metadata if name not in self.originals]

    def reserve_name(self, name: str) -> None:
        """Raise unless a new table may take `name`, and make the plan depend on the free name."""
        if existing := find(name, self.names()):
            reason: str | None = f"there is a table {existing}"
        else:
            reason = None if name in self.originals else self._store.why_not_free(name)
        if reason:
            raise ToolError(
                f"A table cannot be named {quote(name)}: {reason}. Choose another name.",
                "NAME_TAKEN",
            )
        self.before.setdefault(name, None)

    def attach_missing(self, wanted: str) -> None:
        """Attach the table that SQL calls `wanted`, or raise if the plan has no such table."""
        name = find(wanted, {*self.stored, *self._read_only})
        if name is None or name in self.metadata:
            raise self._store.no_such_table(wanted, [*self.names(), *self._read_only]) from None
        if name in self._read_only:
            self._attach_read_only(name)
        else:
            self.attach(name)

    def attach(self, name: str) -> V:
        """Freeze the store's table `name`, and make the frozen table visible to SQL as a view."""
        needed = sum(table.size for table in (*self.before.values(), self.stored[name]) if table)
        self._limits.check("max_recovery_mb", needed / MIB, f"A plan keeps a copy of {name}.")
        frozen = self.before[name] = self._store.freeze(name, self.stored[name])
        words = self._columns_to_load(frozen)
        orders = self._store.attach(self._session, name, frozen, words)
        self.metadata[name] = ColumnMetadata(self._store.zones(frozen), orders).among(words)
        return frozen

    def _attach_read_only(self, name: str) -> None:
        """Make a read-only table visible to SQL. A file's zones are known only from here on."""
        table = self._read_only[name]
        orders = attach_table(self._session, name, table)
        self.metadata[name] = ColumnMetadata(table.zones(), orders)
        self._use_zones(table.zones())

    def _columns_to_load(self, table: V) -> set[str] | None:
        """Return the lower-case names of the columns that the preview needs, or None for all.

        Besides the columns that the SQL names, the samples need some by which to recognize a row.
        """
        if not (self.skips_columns and isinstance(table, Frame)):
            return None
        others = [name.lower() for name in table.names if name.lower() not in self.words]
        shows_rows = table.rows < _MANY_ROWS or "delete" in self.words
        return self.words.union(others[: SAMPLE_COLUMNS if shows_rows else 1])

    def writable(self, name: str, only_samples: bool = False) -> ScratchTable:
        """Return the scratch table `name`, which on the first call replaces the table's view.

        With `only_samples`, load only the first rows, since the table is about to be dropped.
        """
        if name in self.scratch_tables:
            return self.scratch_tables[name]
        frozen = self.before.get(name) or self.attach(name)
        view = quote(f"original {next(_numbers)}")
        self._cursor.execute(f"ALTER VIEW temp.main.{quote(name)} RENAME TO {view}")
        values, unreadable = self._values_to_load(view, self.metadata[name])
        rows = f"SELECT {values} FROM {view}"
        limit = "LIMIT 0" if self.skips_rows else f"LIMIT {SAMPLE_ROWS}" if only_samples else ""
        self._cursor.execute(f"CREATE TABLE {scratch(name)} AS {rows} {limit}")
        relation = self._cursor.sql(f"FROM {scratch(name)}")
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        all_columns = frozen.names if self.skips_columns and isinstance(frozen, Frame) else ()
        if self.skips_rows:
            table_class: type[ScratchTable] = ComputedTable
            original = Original(self._cursor, f"({rows})", name, frozen.rows, types, all_columns)
        else:
            table_class = ScratchTable
            self._cursor.execute(f"DROP VIEW {view}")
            # A second transaction keeps seeing the unchanged rows, from its first read onwards.
            snapshot = self._session.another_cursor()
            snapshot.begin()
            snapshot.execute(f"SELECT count(*) FROM {scratch(name)}").fetchall()
            original = Original(snapshot, scratch(name), name, frozen.rows, types, all_columns)
        sources = {column: place for place, column in enumerate(types)}
        texts = [column for column, sql_type in types.items() if sql_type.rstrip("[]") == "VARCHAR"]
        self.originals[name] = original
        self.scratch_tables[name] = table_class(
            self._cursor,
            self._limits,
            name,
            original=original,
            sources=sources,
            unreadable=unreadable,
            untyped={sources[column] for column in self._store.untyped_columns(frozen, texts)},
            metadata=self.metadata[name],
        )
        return self.scratch_tables[name]

    def _values_to_load(self, view: str, metadata: ColumnMetadata) -> tuple[str, set[int]]:
        """Return the select list that loads `view`, and the indexes of its unreadable columns."""
        relation = self._cursor.sql(f"FROM {view}")
        values, unreadable = [], set()
        columns = zip(relation.columns, relation.types, strict=True)
        for place, (name, sql_type) in enumerate(columns):
            value = quote(name)
            keeps_order = name in metadata.orders and not self.as_text
            if str(sql_type) == UNREADABLE_TYPE:
                unreadable.add(place)
                value = literal(PLACEHOLDER)
            elif sql_type.id in ("enum", "null") and not keeps_order:
                # An ENUM would refuse a new category, and a column of nothing but nulls any value.
                value += "::VARCHAR"
            values.append(f"{value} AS {quote(name)}")
        return ", ".join(values), unreadable
