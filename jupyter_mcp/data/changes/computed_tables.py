"""A scratch table whose rows are never loaded, for plans that only write columns.

Loading a table into DuckDB and updating it there costs several times as much as computing the new
values. So if no statement of a plan adds or removes rows, the scratch table stays empty. Each
statement first runs on that empty table, which finds its mistakes and gives the columns' names and
types. One query over the frozen frame then computes the columns that the statement writes, and
stores nothing else.

The stored columns have the rows in the frame's order, so they line up with the frame by position.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.changes.exactness import guarded
from jupyter_mcp.data.changes.scratch_tables import Original, ScratchTable, scratch
from jupyter_mcp.data.changes.statements import Write, unsupported
from jupyter_mcp.data.changes.tracking import differs
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.frames.positions import NO_ROWS, Positions, rowid_in
from jupyter_mcp.data.sql.names import find, quote
from jupyter_mcp.data.sql.rows import SAMPLE_ROWS

_POSITION = quote("position in the original")
_MATCHED = quote("matched by this update")
_SET_ASIDE = "table without rows"


@dataclass(frozen=True)
class _Computed:
    """Where the values of a computed column are stored.

    Attributes:
        number: The values are in the column `now_N` of `table`.
        only_changes: Whether a value is stored only if it differs from the original's value. The
            column `changed_N` says in which rows it does.
    """

    table: str
    number: int
    only_changes: bool


@dataclass(kw_only=True)
class ComputedTable(ScratchTable):
    """A scratch table that takes the statements for which `Write.writes_only_columns` is true.

    Attributes:
        original: The frozen frame. Its `table` is the SQL that reads the frame.
    """

    original: Original = field()
    _computed: dict[str, _Computed] = field(default_factory=dict)

    def update(self, write: Write) -> None:
        self.cursor.execute(write.statement.sql)
        types = self.types()
        values = {}
        for assignment in write.assignments():
            name = find(assignment.column, types) or assignment.column
            value = write.statement.text(assignment.start, assignment.stop)
            found = self.cursor.sql(f"SELECT {value}\nFROM {self.table} AS {quote(write.alias)}")
            if found.types[0] != types[name] or self._is_untyped(name):
                value = self._guarded(value, name, types[name])
            values[name] = value
        where = write.find("WHERE")
        condition = None if where is None else write.statement.text(where + 1)
        self._compute(values, types, self._named(write, types), write.alias, condition)

    def alter(self, write: Write) -> None:
        before = self.types()
        named = self._named(write, before)
        super().alter(write)
        after = self.types()
        pairs = zip(before if write.rest[0].word == "RENAME" else after, after, strict=True)
        self._computed = {new: self._computed[old] for old, new in pairs if old in self._computed}
        if type_change := write.type_change():
            column, _, using = type_change
            name = find(column, after) or column
            value = using or guarded(quote(name), name, after[name])
            self._compute({name: value}, after, named, self.name)

    @contextmanager
    def with_rows(self) -> Iterator[None]:
        rows = self._rows(self.types())
        self.cursor.execute(
            f"ALTER TABLE {self.table} RENAME TO {quote(f'{_SET_ASIDE} {self.name}')};"
            f"CREATE VIEW {self.table} AS {rows}"
        )
        try:
            yield
        finally:
            self.cursor.execute(
                f"DROP VIEW {self.table};"
                f"ALTER TABLE {scratch(f'{_SET_ASIDE} {self.name}')} RENAME TO {quote(self.name)}"
            )

    @staticmethod
    def _named(write: Write, types: Mapping[str, DuckDBPyType]) -> dict[str, DuckDBPyType]:
        """Return the columns among `types` that the statement may read."""
        words = {token.name.lower() for token in write.rest}
        return {name: sql_type for name, sql_type in types.items() if name.lower() in words}

    def _compute(
        self,
        values: Mapping[str, str],
        types: Mapping[str, DuckDBPyType],
        named: Mapping[str, DuckDBPyType],
        alias: str,
        condition: str | None = None,
    ) -> None:
        """Store new values for some columns, and note in the same pass which values changed.

        Args:
            values: The SQL expression for each column's new value, by the column's name.
            named: The columns that the expressions and `condition` may read.
            alias: The name by which they refer to the table.
            condition: If given, only the rows that meet this SQL condition get a new value.
        """
        old_values, new_values, compared, stored = [], [], ["*"], []
        for number, (name, value) in enumerate(values.items()):
            now, was = f"now_{number}", quote(f"original value {number}")
            value = f"CAST(({value}\n) AS {types[name]})"
            if condition:
                value = f"CASE WHEN {_MATCHED} THEN {value} ELSE {quote(name)} END"
            new_values.append(f"{value} AS {now}")
            if self._is_patched(name):
                changed = f"changed_{number}"
                old_values.append(f"{self._original_column(name)} AS {was}")
                new_values.append(was)
                compared.append(f"({differs(was, now, types[name])}) AS {changed}")
                stored += [f"CASE WHEN {changed} THEN {now} END AS {now}", changed]
            else:
                stored.append(now)

        def query(position: str) -> str:
            rows = f"({self._rows(named, *old_values, f'{position} AS {_POSITION}')})"
            if condition:
                # As in a WHERE clause, a CASE stops evaluating an AND at its first false part.
                matched = f"CASE WHEN ({condition}\n) THEN true ELSE false END AS {_MATCHED}"
                rows = f"(SELECT *, {matched} FROM {rows} AS {quote(alias)})"
            rows = f"(SELECT {', '.join(new_values)}, {_POSITION} FROM {rows} AS {quote(alias)})"
            return f"SELECT {', '.join(stored)} FROM (SELECT {', '.join(compared)} FROM {rows})"

        in_order = query("NULL")
        if not self._keeps_order(in_order):
            in_order = f"{query('row_number() OVER ()')} ORDER BY {_POSITION}"
        result = self.tracker.store(in_order)
        if len(result) != self.original.rows:
            raise unsupported(f"The rows of {self.name} could not be followed through this SQL.")
        for number, name in enumerate(values):
            self._computed[name] = _Computed(result.table, number, self._is_patched(name))

    def _keeps_order(self, query: str) -> bool:
        """Return True if DuckDB will only scan and project, and so keep the order of the rows.

        DuckDB runs a subquery or a long IN list as a join, after which any order is possible.
        """
        [(_, plan)] = self.cursor.execute(f"EXPLAIN (FORMAT json) {query}").fetchall()
        nodes: list[dict[str, str]] = []
        json.loads(plan, object_hook=nodes.append)
        operators = (node["name"] for node in nodes if "children" in node)
        return all(name.endswith(("_SCAN", "PROJECTION", "POSITIONAL_JOIN")) for name in operators)

    def _is_patched(self, name: str) -> bool:
        """Return True if a column comes from the original, and has kept its type."""
        return name in self.sources and self.sources[name] not in self.rewritten

    def _original_column(self, name: str) -> str:
        return f"original.{quote(self.original.names[self.sources[name]])}"

    def _rows(self, columns: Mapping[str, DuckDBPyType], *extra: str) -> str:
        """Return a query for the present values of `columns`, and for the `extra` expressions."""
        tables = dict.fromkeys(self._computed[n].table for n in columns if n in self._computed)
        source = " POSITIONAL JOIN ".join([f"{self.original.table} AS original", *tables])
        return f"SELECT {', '.join([*self._present_values(columns), *extra])} FROM {source}"

    def _present_values(self, columns: Mapping[str, DuckDBPyType]) -> Iterator[str]:
        """Yield each column as SQL that reads from `original` or from a table of stored values."""
        for name, sql_type in columns.items():
            if computed := self._computed.get(name):
                value = f"{computed.table}.now_{computed.number}"
                if computed.only_changes:
                    changed = f"{computed.table}.changed_{computed.number}"
                    old_value = self._original_column(name)
                    value = f"CASE WHEN {changed} THEN {value} ELSE {old_value} END"
            elif name in self.sources:
                value = self._original_column(name)
            else:
                value = f"NULL::{sql_type}"
            yield f"{value} AS {quote(name)}"

    def outcome(self, zone: str) -> Outcome:
        """Describe the table. The outcome's own `table` has only the rows that samples can show."""
        as_new = self._as_new_table(zone)
        columns = list(map(self._column_outcome, as_new.columns))
        first_rows = {*range(SAMPLE_ROWS)}
        for column in columns:
            first_rows.update(column.changed.first(self.cursor, SAMPLE_ROWS))
        return replace(
            as_new,
            table=self._keep_only(sorted(first_rows)),
            columns=columns,
            rows=self.original.rows,
            origin=self.original.name,
            original_rows=self.original.rows,
        )

    def _column_outcome(self, column: ColumnOutcome) -> ColumnOutcome:
        name = column.name
        column = replace(
            column, source=self.sources.get(name), is_rewritten=not self._is_patched(name)
        )
        computed = self._computed.get(name)
        if computed is None:
            nulls = f"SELECT NULL::{column.type} AS {quote(name)} FROM range({self.original.rows})"
            return replace(column, values=nulls) if column.is_rewritten else column
        values = f"SELECT now_{computed.number} AS {quote(name)} FROM {computed.table}"
        if column.is_rewritten:
            return replace(column, values=values)
        where = f"WHERE changed_{computed.number}"
        count = self._run_for_count(f"SELECT count(*) FROM {computed.table} {where}")
        rows = f"(SELECT rowid AS place FROM {computed.table} {where})"
        mask = f"SELECT changed_{computed.number} FROM {computed.table}"
        changed = Positions(rows, count, mask) if count else NO_ROWS
        return replace(column, values=f"{values} {where}", changed=changed)

    def _keep_only(self, positions: Sequence[int]) -> str:
        """Narrow `original` to the rows at these sorted positions, and return SQL for the same rows
        as they are now.
        """
        start = f"FROM {self.original.table} LIMIT {positions[-1] + 1}"
        numbered = f"SELECT row_number() OVER () - 1 AS rowid, * FROM ({start})"
        old_rows = self.tracker.store(f"FROM ({numbered}) WHERE {rowid_in(positions)}").table
        self.original = replace(self.original, table=old_rows)
        joins = "".join(
            f" JOIN {table} ON {table}.rowid = original.rowid AND {table}.{rowid_in(positions)}"
            for table in {computed.table for computed in self._computed.values()}
        )
        columns = ", ".join(self._present_values(self.types()))
        return f"(SELECT original.rowid, {columns} FROM {old_rows} AS original{joins})"
