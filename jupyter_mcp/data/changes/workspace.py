"""Store plans, apply them and undo them, for any kind of store.

A plan holds the finished tables, so applying a plan runs no SQL. Applying checks that the store
still holds the tables that the preview started from, and then binds the names to the new tables. An
undo does the same in reverse.

Repeating an apply or an undo changes nothing and returns the first receipt, so a host can safely
retry. A cancel never comes between a commit and its cell in the notebook, or Run All would give
other tables. Only one thread at a time may call the methods that change the store.
"""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Generic, Protocol

from jupyter_mcp.data.changes import history, reports
from jupyter_mcp.data.changes.diff import diff_since
from jupyter_mcp.data.changes.fitting import fit_report
from jupyter_mcp.data.changes.preview import NewCategory, Preview
from jupyter_mcp.data.changes.reports import Report
from jupyter_mcp.data.changes.staging import stage
from jupyter_mcp.data.databases.store import Change, History, Plan, Store, V
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.names import find
from jupyter_mcp.data.sql.rows import json_length
from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.interrupts import shielded


class Recorder(Protocol):
    """Keeps a store's changes in the notebook, so that they survive a restart of the kernel."""

    def applied(self, change: Change[Any], plan: Plan[Any]) -> None:
        """Record a change. `plan` also has the tables that the change only read."""

    def undone(self, change: Change[Any]) -> None: ...

    def outcome(self, change_id: str) -> Report:
        """Return the fields of a receipt that say what became of the change's cell."""


class Workspace(Generic[V]):
    """The plans and the history of one store. `name` is the store's database name."""

    def __init__(self, name: str, store: Store[V], recorder: Recorder | None = None) -> None:
        self._recorder = recorder
        self.name = name
        self.store = store

    def preview(self, sql: str, max_report: float = float("inf")) -> Report:
        """Run `sql` on scratch tables, store the result as a plan, and return its report."""
        plan_id = new_id("plan")
        try:
            return self.propose(plan_id, "sql", sql, lambda preview: preview.run(sql), max_report)
        except NewCategory:
            return self.propose(
                plan_id, "sql", sql, lambda preview: preview.run(sql, as_text=True), max_report
            )

    def propose(
        self,
        plan_id: str,
        kind: str,
        summary: str,
        make_changes: Callable[[Preview[V]], object],
        max_report: float = float("inf"),
    ) -> Report:
        """Call `make_changes` with a new preview, and store the result as a plan.

        Return the plan's report, shortened to `max_report` bytes. If the report cannot be made to
        fit, store no plan, because nobody could review that plan.
        """

        def make_plan(session: SqlSession) -> Plan[V]:
            preview = Preview(self.store, session)
            make_changes(preview)
            after, tables = stage(preview)
            report = {"plan_id": plan_id, "database": self.name, "tables": tables}
            report["sql" if kind == "sql" else "summary"] = summary
            if preview.results:
                report["results"] = preview.results
            return Plan(plan_id, kind, summary, report, preview.tables.before, after)

        plan = self.store.engine.run(make_plan)
        shown = fit_report(plan.report, max_report)
        if json_length(shown) > max_report:
            raise ToolError(
                f"The report would not fit in a result of {max_report:,} bytes, so no plan "
                "was stored. Split the change; or the notebook's user can raise --max-result.",
                "LIMIT_EXCEEDED",
            )
        limits = self.store.engine.limits
        record = self.store.record
        advice = "A plan keeps its tables as they were and as they will be."
        limits.check("max_recovery_mb", history.megabytes(History((plan,))), advice)
        self._commit(replace(record, plans=(*self._plans_except(plan.id), plan)))
        return shown

    def discard(self, plan_id: str) -> None:
        """Remove a plan without applying it."""
        self._commit(replace(self.store.record, plans=self._plans_except(plan_id)))

    def _plans_except(self, plan_id: str) -> tuple[Plan[V], ...]:
        return tuple(plan for plan in self.store.record.plans if plan.id != plan_id)

    def knows(self, key: str) -> bool:
        """Return True if `key` is the id of a plan or a change in this workspace."""
        record = self.store.record
        in_history = any(key in (change.id, change.plan_id) for change in record.changes)
        return in_history or any(plan.id == key for plan in record.plans)

    def plan(self, plan_id: str) -> Plan[V]:
        """Return the plan with this id, whether it is pending or has been applied."""
        record = self.store.record
        for plan in (*record.plans, *(change.plan for change in record.changes)):
            if plan and plan.id == plan_id:
                return plan
        raise ToolError(f"There is no plan {plan_id}, or no longer. Preview it again.", "NOT_FOUND")

    def check_apply(self, plan_id: str) -> Report | None:
        """Raise `ToolError` unless the plan can be applied.

        Return the first receipt if the plan has already been applied, and otherwise None.
        """
        for change in self.store.record.changes:
            if change.plan_id == plan_id:
                again = "Preview it again." if change.kind == "sql" else "Use another table name."
                if change.plan is None or change.undone_at:
                    fate = "has been undone" if change.undone_at else "is no longer kept"
                    raise _stale(f"This was done as {change.id}, which {fate}. {again}")
                self._require_unchanged(change.plan.after, f"this was done as {change.id}. {again}")
                return self._receipt(change, change.plan)
        self._require_unchanged(self.plan(plan_id).before, "the preview. Preview it again.")
        return None

    def apply(self, plan_id: str, caller: str) -> Report:
        """Apply a plan on behalf of `caller`, and return the receipt."""
        if receipt := self.check_apply(plan_id):
            return receipt
        return self._apply_plan(self.plan(plan_id), caller)

    def _apply_plan(self, plan: Plan[V], caller: str) -> Report:
        """Commit the plan's tables together with a new history entry, without any check.

        The plan becomes the entry's recovery point, minus the tables that the plan only read.
        """
        point = replace(plan, before={name: plan.before[name] for name in plan.after})
        tables = [reports.without_samples(table) for table in plan.report["tables"]]
        change_id = new_id("change")
        change = Change(change_id, plan.id, plan.kind, plan.summary, now(), caller, tables, point)
        changes = (*self.store.record.changes, change)
        with shielded():
            self._commit(History(self._plans_except(plan.id), changes), plan.after)
            if self._recorder:
                self._recorder.applied(change, plan)
        return self._receipt(change, plan)

    def put(self, name: str, table: V, caller: str) -> None:
        """Bind `name` to the frozen `table`, as a change that can be undone.

        There is no preview, so the limits on a preview's size do not apply.
        """
        tables = self.store.tables()
        name = find(name, tables) or name
        old = tables.get(name)
        report = reports.replaced_report(name, old.rows if old else None, table.rows)
        plan_id = new_id("plan")
        summary = f"put of {name}"
        before = {name: self.store.freeze(name, old) if old else None}
        details = {
            "plan_id": plan_id,
            "database": self.name,
            "tables": [report],
            "summary": summary,
        }
        self._apply_plan(Plan(plan_id, "put", summary, details, before, {name: table}), caller)

    def _receipt(self, change: Change[V], plan: Plan[V]) -> Report:
        header = {"change_id": change.id, "time": change.time}
        return header | self._recorded(change) | reports.receipt(plan.report)

    def _recorded(self, change: Change[V]) -> Report:
        return self._recorder.outcome(change.id) if self._recorder else {}

    def latest(self) -> Change[V] | None:
        """Return the newest change that has not been undone."""
        return next(iter(history.standing_changes(self.store.record)), None)

    def change(self, change_id: str) -> tuple[Change[V], Plan[V]]:
        """Return a change and its recovery point, or raise `ToolError` if either is gone."""
        change = next((entry for entry in self.store.record.changes if entry.id == change_id), None)
        if change is None:
            raise ToolError(f"There is no change {change_id} in the history.", "NOT_FOUND")
        if change.plan is None:
            raise ToolError(f"The recovery point of {change_id} is no longer kept.", "EXPIRED")
        return change, change.plan

    def check_undo(self, change_id: str) -> Report | None:
        """Raise `ToolError` unless the change can be undone without discarding other work.

        Return the first receipt if the change has already been undone, and otherwise None.
        """
        change, plan = self.change(change_id)
        if change.undone_at:
            self._require_unchanged(plan.before, f"{change_id} was undone.")
            return self._undo_receipt(change, plan)
        if next(
            is_lost for other, is_lost in history.simulate_undos(self.store) if other is change
        ):
            self.store.lost_changes |= {change.id}
            raise _stale(
                f"{' or '.join(plan.after)} has changed since {change_id}, and an undo would "
                "discard that work. The history says which changes can still be undone."
            )
        if later := history.blocking_changes(self.store.record).get(change.id):
            raise _stale(f"{later} changed the same table later. Undo that first.")
        return None

    def undo(self, change_id: str, caller: str) -> Report:
        """Restore the tables from a change's recovery point, and return the receipt."""
        if receipt := self.check_undo(change_id):
            return receipt
        change, plan = self.change(change_id)
        undone = replace(change, undone_at=now(), undone_by=caller)
        record = self.store.record
        changes = tuple(undone if other is change else other for other in record.changes)
        with shielded():
            self._commit(replace(record, changes=changes), plan.before)
            if self._recorder:
                self._recorder.undone(undone)
        return self._undo_receipt(undone, plan)

    def _undo_receipt(self, change: Change[V], plan: Plan[V]) -> Report:
        tables = [
            {"table": name, "action": "restored", "rows": table.rows}
            if table
            else {"table": name, "action": "removed"}
            for name, table in plan.before.items()
        ]
        when = change.undone_at
        receipt = {"change_id": change.id, "database": self.name, "undone_at": when}
        return receipt | self._recorded(change) | {"tables": tables}

    def _require_unchanged(self, tables: Mapping[str, V | None], since: str) -> None:
        """Raise STALE_PLAN unless the store still holds exactly these tables.

        `since` completes the message "… has changed since ".
        """
        for name, table in tables.items():
            if not self.store.holds(name, table):
                raise _stale(f"{name} has {'changed' if table else 'been taken'} since {since}")

    def history(self) -> list[Report]:
        """Return the entries of the history, newest first."""
        return history.entries(self.store, self.name)

    def diff(self, change_id: str) -> Report:
        """Compare the tables as they were before a change with the tables as they are now."""
        change, _ = self.change(change_id)
        return diff_since(self.store, self.name, change)

    def _commit(self, record: History[V], tables: Mapping[str, V | None] = {}) -> None:
        """Commit to the store, dropping the oldest history that exceeds a limit."""
        self.store.commit(history.within_limits(record, self.store.engine.limits), tables)

    def forget(self, name: str) -> None:
        """Drop each plan and recovery point that holds the table `name`."""
        record = self.store.record
        plans = tuple(plan for plan in record.plans if name not in plan.before)
        changes = (
            replace(change, plan=None) if change.plan and name in change.plan.before else change
            for change in record.changes
        )
        self._commit(History(plans, tuple(changes)))


def _stale(message: str) -> ToolError:
    return ToolError(message, "STALE_PLAN")


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(6)}"


def now() -> str:
    """Return the time as ISO 8601 text in UTC, which sorts in the order of time."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
