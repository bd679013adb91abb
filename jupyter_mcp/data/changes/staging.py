"""Turn the scratch tables of a finished preview into frozen tables and their reports."""

from jupyter_mcp.data.changes import reports
from jupyter_mcp.data.changes.preview import Preview
from jupyter_mcp.data.changes.reports import Report
from jupyter_mcp.data.databases.store import V


def stage(preview: Preview[V]) -> tuple[dict[str, V | None], list[Report]]:
    """Freeze each table that `preview` wrote.

    Return the new tables by name, with None for a name that becomes free, and each table's report.
    """
    touched = preview.tables
    after: dict[str, V | None] = dict.fromkeys(touched.originals)
    outcomes = {name: table.outcome(touched.zone) for name, table in touched.scratch_tables.items()}
    origins = {outcome.origin for outcome in outcomes.values()}
    dropped = {name: table for name, table in touched.originals.items() if name not in origins}
    tables = []
    for name, outcome in outcomes.items():
        scratch_table = touched.scratch_tables[name]
        origin = None if outcome.origin is None else touched.before[outcome.origin]
        # A new table takes the library of the first table here: the one that it replaces, if any.
        read = [table for table in (touched.before[name], *touched.before.values()) if table]
        whole = scratch_table.with_unloaded_columns(outcome)
        after[name] = preview.store.stage(preview.session, whole, origin, read)
        report = reports.table_report(scratch_table, outcome, touched.words)
        if origin is None and name in dropped:
            report = reports.as_replacement(report, dropped.pop(name))
        tables.append(report)
    return after, [*map(reports.dropped_report, dropped.values()), *tables]
