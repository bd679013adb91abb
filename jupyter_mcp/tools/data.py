"""The built-in tools for shared data. Their docstrings go to the model: keep them short.

A tool that reads runs on the main thread, between cells. A tool that needs approval runs on its own
thread, so that the kernel stays free while a person decides, and repeats its checks on the main
thread afterwards.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

from pydantic import Field

from jupyter_mcp.data.changes import direct
from jupyter_mcp.data.changes.fitting import fit_report
from jupyter_mcp.data.changes.reports import Report, inverse
from jupyter_mcp.data.changes.wording import quoted, with_samples
from jupyter_mcp.data.changes.workspace import Workspace
from jupyter_mcp.data.databases.database import Database
from jupyter_mcp.data.databases.store import Plan
from jupyter_mcp.data.formats import exporting, grids
from jupyter_mcp.data.formats.importing import Import
from jupyter_mcp.data.shared import VARIABLES, SharedData
from jupyter_mcp.data.sql.parser import check_sql
from jupyter_mcp.data.sql.rows import Bounds
from jupyter_mcp.data.sql_cells import ImportSource
from jupyter_mcp.errors import Declined, ToolError
from jupyter_mcp.kernel.context import NO_CALL, Context
from jupyter_mcp.kernel.offers import Offer, builtin
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.system.wording import counted
from jupyter_mcp.tools.approval import Approvals, NobodyAsked, caller_name
from jupyter_mcp.tools.change_cells import ChangeCells
from jupyter_mcp.tools.chart import chart_tool
from jupyter_mcp.tools.table_help import LongCells, TableNames

T = TypeVar("T")
Where = Annotated[str | None, Field(description="From list_tables.")]

_MARGIN = 200  # bytes for the text around the rows or the report
_EXPORT_PAGES = 100


class DataTools:
    """Provides the data tools once something is shared, and the writing tools if allowed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._resource: Offer | None = None
        self.approvals = Approvals(runtime)
        self.cells = ChangeCells(
            runtime, lambda words: self.data.variables.read_only_holders(words)
        )
        self.data: SharedData = SharedData(
            runtime.notebook.namespace,
            lambda name: ("variables", name) in runtime.served.switched_off,
            self.cells,
        )
        self._names = TableNames(self.data)

    def offers(self) -> list[Offer]:
        if self.data.is_empty:
            return []
        options = self._runtime.served.options
        uri = f"notebook://{quote(self._runtime.served.name, safe='')}/schema"
        if self._resource is None or self._resource.declared.uri != uri:
            self._resource = builtin(
                self.schema, scope="data", uri=uri, mime_type="application/json"
            )
        # A tool that is of no use now stays callable, but takes no room in the model's context.
        note = self._names.refreshed()
        has_tables = note is not None or options.allow_writes
        return [
            self._resource,
            self._listing,
            *(
                _listed(offer, has_tables, note if offer.entry.name == "query" else None)
                for offer in self._reading
            ),
            *(_listed(offer, options.allow_writes, None) for offer in self._planning),
            *(self._writing if options.allow_writes else ()),
            *(self._executing if options.allow_exec and self.data.connections() else ()),
        ]

    def remove(self, name: str) -> bool:
        return self.data.remove(name)

    @contextmanager
    def watching(self, code: str, ctx: Context) -> Iterator[None]:
        """Record in the history what the code of a `run_python` call does to shared variables."""
        entries = self.data.direct.entries
        try:
            with self.data.direct.watching(code, caller_name(ctx)):
                yield
        finally:
            if self.data.direct.entries is not entries:
                self.data.history()  # checks again what can be undone, for the panel
                self._runtime.served.refresh()

    @cached_property
    def _listing(self) -> Offer:
        return builtin(self.list_variables, scope="data")

    @cached_property
    def _planning(self) -> list[Offer]:
        tools: tuple[Callable[..., Any], ...] = (
            *(self.workspace_inspect, self.workspace_preview, self.workspace_plan),
            *(self.workspace_history, self.workspace_diff, self.workspace_export),
        )
        return [builtin(tool, scope="data") for tool in tools]

    @cached_property
    def _reading(self) -> list[Offer]:
        return [
            builtin(self.list_tables, scope="data"),
            builtin(self.describe_table, scope="data"),
            builtin(self.query, scope="data", view=True),
            chart_tool(self.data),
        ]

    @cached_property
    def _writing(self) -> list[Offer]:
        common: dict[str, Any] = {"scope": "write", "changes": True, "executor": "thread"}
        return [
            builtin(self.workspace_apply, idempotent=True, **common),
            builtin(self.workspace_import, idempotent=True, destructive=False, **common),
            builtin(self.workspace_undo, idempotent=True, **common),
        ]

    @cached_property
    def _executing(self) -> list[Offer]:
        common: dict[str, Any] = {"scope": "exec", "changes": True}
        return [
            builtin(self.execute, open_world=True, executor="thread", **common),
            builtin(self.checkpoint, idempotent=True, destructive=False, **common),
        ]

    @property
    def _result_bytes(self) -> int:
        """The number of bytes that the rows or the report of one result may take."""
        return self._runtime.served.options.max_result - _MARGIN

    def list_variables(self) -> Report:
        """The shared variables: names, types, sizes and short descriptions."""
        self._follow_names()
        return {"variables": self.data.describe_variables()}

    def list_tables(self, database: str | None = None) -> Report:
        """The shared tables of each database, with row counts and SQL dialects."""
        self._follow_names()
        return self._each_table(database, lambda *_: {})

    def _follow_names(self) -> None:
        """Publish the tools again if cells have changed which tables there are."""
        if self._names.note != self._names.refreshed():
            self._runtime.served.refresh()

    def schema(self) -> Report:
        """Every shared table, with its columns and their types."""

        def columns(database: Database, table: str) -> Report:
            try:
                return {"columns": database.head(table, Bounds(0)).to_json()["columns"]}
            except ToolError as error:
                return {"problem": error.message}

        return self._each_table(None, columns)

    def _each_table(self, only: str | None, more: Callable[[Database, str], Report]) -> Report:
        """List the tables of the database `only`, or of all, adding the fields from `more`."""
        tables, problems = [], {}
        databases = {only: self.data.database(only)} if only else self.data.databases()
        for name, database in databases.items():
            try:
                counts = database.row_counts()
            except ToolError as error:  # one closed connection must not hide the others
                problems[name] = error.message
                continue
            where = {"database": name, "dialect": database.dialect}
            tables += [
                {"name": table, "rows": rows, **where}
                | self.data.note_on(table)
                | more(database, table)
                for table, rows in counts.items()
            ]
        return {"tables": tables} | ({"problems": problems} if problems else {})

    def describe_table(self, table: str, database: Where = None) -> Report:
        """A table's first rows, and each column's type, nulls, range and, if few, values."""
        report = self.data.database(database).describe(table)
        for column in report["columns"]:
            column |= self.data.note_on(report["table"], column["name"])
        return self.data.note_on(report["table"]) | report

    def query(
        self, sql: str, max_rows: Annotated[int, Field(ge=0)] = 100, database: Where = None
    ) -> Report:
        """Run one read-only SQL statement on the shared tables. The dialect is DuckDB's, or
        SQLite's on an SQLite connection. Aggregate in SQL rather than fetch many rows.
        """
        most_rows = min(max_rows, self.data.engine.limits.max_query_rows)
        long_cells = LongCells()
        bounds = Bounds(most_rows, self._result_bytes, long_cells.shorten)
        rows = self.data.database(database).select(sql, bounds)
        return long_cells.answer(rows, most_rows, self._result_bytes)

    def workspace_inspect(self, database: Where = None, ctx: Context = NO_CALL) -> Report:
        """The tables of one database, with row counts, and its latest change."""
        name = self.data.named(database)
        counts = self.data.database(name).row_counts()
        latest = self.data.latest_change(name)
        return {
            "database": name,
            "tables": [{"name": table, "rows": rows} for table, rows in counts.items()],
            "latest_change": latest and _for_caller(latest, ctx),
        }

    def workspace_export(
        self,
        table: str,
        format: exporting.Format = "csv",  # noqa: A002
        database: Where = None,
    ) -> str:
        """A whole table as text. In CSV, text that would be a formula gets a leading apostrophe."""
        longest = _EXPORT_PAGES * self._runtime.served.options.max_result
        return exporting.export(self.data.database(database), table, format, longest)

    def workspace_preview(self, sql: str, database: Where = None) -> Report:
        """Try a change on a copy, and get a plan_id for workspace_apply. Nothing changes yet.

        Args:
            sql: INSERT, UPDATE, DELETE, ALTER TABLE, CREATE TABLE or DROP TABLE, in DuckDB's
                dialect. Several statements make one change.
        """
        return self.data.workspace(database).preview(sql, self._result_bytes)

    def workspace_plan(self, plan_id: str) -> Report:
        """Get a preview's report again."""
        return fit_report(self.data.workspace_of(plan_id).plan(plan_id).report, self._result_bytes)

    def workspace_history(
        self, limit: Annotated[int, Field(ge=1)] = 20, ctx: Context = NO_CALL
    ) -> Report:
        """The changes that were applied, newest first, and which of them can be undone."""
        changes = self.data.history()
        return {
            "truncated": len(changes) > limit,
            "changes": [_for_caller(change, ctx) for change in changes[:limit]],
        }

    def workspace_diff(self, change_id: str) -> Report:
        """How the tables differ now from just before a change. An updated row counts as one
        removed and one added.
        """
        return self.data.workspace_of(change_id).diff(change_id)

    def workspace_apply(self, plan_id: str, ctx: Context = NO_CALL) -> Report:
        """Commit exactly what workspace_preview showed, once the user approves. Safe to retry."""
        return self._apply(lambda: self.data.workspace_of(plan_id), plan_id, ctx)

    def workspace_import(
        self,
        table: str,
        format: grids.Format,  # noqa: A002
        content: str,
        database: Where = None,
        delimiter: str | None = None,
        skip_rows: Annotated[int | None, Field(ge=0, le=10**9)] = None,
        header: bool | None = None,
        pad_rows: bool = False,
        totals: Literal["keep", "drop"] | None = None,
        decimal: Literal[".", ","] | None = None,
        date_format: str | None = None,
        nulls: list[str] | None = None,
        ctx: Context = NO_CALL,
    ) -> Report:
        """Create a table from text, once the user approves. Safe to retry. Ambiguous input
        stays text, or is refused with the argument to set.

        Args:
            content: The text itself, and not a path. JSON has an object for each row.
            delimiter: CSV's separator, if it is not found.
            skip_rows: How many lines precede CSV's header.
            header: Whether CSV's first line names the columns.
            pad_rows: Fill short CSV rows with nulls.
            totals: What to do with CSV rows that are totals.
            decimal: The decimal mark. The other sign then marks thousands.
            date_format: As for strptime, such as %d/%m/%Y. ISO dates need none.
            nulls: Words that mean no value, such as N/A.
        """
        reading = grids.Reading(
            delimiter=delimiter,
            skip_rows=skip_rows,
            header=header,
            pad_rows=pad_rows,
            totals=totals,
            decimal=decimal,
            date_format=date_format,
            nulls=nulls or (),
        )
        parsed = Import.read(table, format, content, reading, self.data.engine.limits)
        name = _on_main(
            ctx, lambda: parsed.propose(self.data.workspace(database), self._result_bytes)
        )
        if name == VARIABLES:
            self.cells.expect_import(parsed.plan_id, ImportSource(table, format, content, reading))
        try:
            return self._apply(lambda: self.data.workspace(name), parsed.plan_id, ctx)
        except NobodyAsked:
            raise  # keep the plan for `%mcp apply`
        except Declined:
            _on_main(ctx, lambda: self.data.workspace(name).discard(parsed.plan_id))
            raise

    def _apply(
        self, find_workspace: Callable[[], Workspace[Any]], plan_id: str, ctx: Context
    ) -> Report:
        """Ask for approval and apply a plan. A retry returns the earlier receipt without asking."""
        receipt = _on_main(ctx, lambda: find_workspace().check_apply(plan_id))
        if receipt is None:
            plan = find_workspace().plan(plan_id)
            effects = "\n".join(map(with_samples, plan.report["tables"]))
            if find_workspace().name == VARIABLES:
                effects += f"\n{self.cells.promise()}"
            source = _labelled("The SQL" if plan.kind == "sql" else "The source", plan.summary)
            action = f"change {_tables(plan, find_workspace().name)}"
            details = f"Approving will do this:\n{effects}\n\n{source}"
            self.approvals.require(ctx, action, details, by_hand=f"%mcp apply {plan_id}")
            receipt = self._if_still_allowed(
                ctx, lambda: find_workspace().apply(plan_id, caller_name(ctx))
            )
        return fit_report(receipt, self._result_bytes)

    def workspace_undo(self, change_id: str, ctx: Context = NO_CALL) -> Report:
        """Undo a table's latest change, once the user approves. Safe to retry."""

        def find_workspace() -> Workspace[Any]:
            return self.data.workspace_of(change_id)

        if receipt := _on_main(ctx, lambda: find_workspace().check_undo(change_id)):
            return receipt
        _, plan = find_workspace().change(change_id)
        effects = "\n".join(
            with_samples(inverse(table)) for table in reversed(plan.report["tables"])
        )
        source = _labelled("The change that it takes back", plan.summary)
        action = f"undo a change to {_tables(plan, find_workspace().name)}"
        details = f"Approving will do this:\n{effects}\n\n{source}"
        self.approvals.require(ctx, action, details, by_hand=f"%mcp undo {change_id}")
        return self._if_still_allowed(
            ctx, lambda: find_workspace().undo(change_id, caller_name(ctx))
        )

    def execute(
        self, database: str, sql: str, transaction_id: str | None = None, ctx: Context = NO_CALL
    ) -> Report:
        """Run any SQL on a shared connection, once the user approves. There is no undo.

        Args:
            transaction_id: From a call that left a transaction open with BEGIN, to continue it.
        """
        check_sql(sql, self.data.engine.limits)
        _on_main(ctx, lambda: self.data.connection(database).require_no_transaction())
        caller = ctx.exchange.caller.id if ctx.exchange else ""

        def run() -> Report:
            connection = self.data.connection(database)
            bounds = Bounds(100, self._result_bytes)
            try:
                return self.data.transactions.execute(
                    connection, sql, transaction_id, caller, bounds
                )
            finally:  # also after an error, since the statements before it may have been committed
                actions = {database: direct.MAY_HAVE_CHANGED}
                self.data.direct.add("execute", database, caller_name(ctx), sql, actions)

        details = f"It has no preview, and cannot be undone.\n\n{_labelled('The SQL', sql)}"
        self.approvals.require(ctx, f"run SQL on the connection {database}", details)
        return self._if_still_allowed(ctx, run, "allow_exec")

    def checkpoint(self, database: str) -> Report:
        """Write a shared connection's log of changes into its database file."""
        connection = self.data.connection(database)
        sql = connection.checkpoint_sql
        return self.data.transactions.execute(connection, sql, None, "", Bounds(1))

    def _if_still_allowed(
        self, ctx: Context, change: Callable[[], T], flag: str = "allow_writes"
    ) -> T:
        """Make an approved change, unless the user removed `flag` while approval was pending."""

        def checked() -> T:
            if not getattr(self._runtime.served.options, flag):
                raise ToolError("The notebook's user no longer allows this.", "FORBIDDEN")
            try:
                return change()
            finally:
                self._runtime.served.refresh()  # the card and the panel show what is shared

        return _on_main(ctx, checked)


@lru_cache(maxsize=64)  # offers are compared by identity, so the same one must come back
def _listed(offer: Offer, listed: bool, note: str | None) -> Offer:
    """Return `offer` as listed or unlisted, with a note after its description."""
    return replace(offer, entry=replace(offer.entry, listed=listed, note=note))


def _on_main(ctx: Context, function: Callable[[], T]) -> T:
    """Run `function` on the main thread between cells, or directly if no call is in progress."""
    return ctx.exchange.between_cells(function) if ctx.exchange else function()


def _tables(plan: Plan[Any], database: str) -> str:
    """Name the tables that a plan changes, for an approval request."""
    tables = ", ".join(plan.after) or "no table"
    return tables if database == VARIABLES else f"{tables} in the {database}"


def _labelled(label: str, source: str) -> str:
    """Quote `source` under a label with a line count, which shows if there is more to scroll to."""
    text = quoted(source)
    return f"{label} ({counted(len(text.splitlines()), 'line')}):\n{text}"


def _for_caller(entry: Report, ctx: Context) -> Report:
    """Hide a history entry's code or direct SQL from every caller except its author.

    Such text can contain data that is not shared.
    """
    if entry["kind"] in direct.KINDS and entry["caller"] != caller_name(ctx):
        return entry | {"summary": f"another caller's {entry['kind']}"}
    return entry
