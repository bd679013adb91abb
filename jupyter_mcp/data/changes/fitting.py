"""Shortens the report of a change so that it fits in one tool result.

JSON that is split into pages is hard for a model to read. So a long report leaves details out
instead, and starts with a notice that says which.
"""

from collections.abc import Iterator

from jupyter_mcp.data.changes.reports import Report, without_samples
from jupyter_mcp.data.sql.rows import json_length
from jupyter_mcp.protocol.values.encoding import shorten

_ECHOED_SQL = 500  # characters


def fit_report(report: Report, room: float) -> Report:
    """Return the fullest form of a report that has at most `room` bytes, or else the shortest."""
    for form in _ever_shorter(report):
        if json_length(form) <= room:
            break
    return form


def _ever_shorter(report: Report) -> Iterator[Report]:
    """Yield the whole report, and then forms of it that leave out more and more."""

    def notice(what: str) -> Report:
        return {"notice": f"To fit in a result, this report {what}. The plan itself is whole."}

    yield report
    if len(report.get("sql", "")) > _ECHOED_SQL:
        report = report | {"sql": shorten(report["sql"], _ECHOED_SQL)}
        yield notice("repeats only the start of the SQL") | report
    yield notice("has only one row of each sample") | _with_rows(report, 1)
    yield notice("has no sample rows") | _with_rows(report, 0)


def _with_rows(report: Report, count: int) -> Report:
    """Return a copy of the report with at most `count` rows in each sample and result."""

    def table(whole: Report) -> Report:
        samples = {verb: rows[:count] for verb, rows in whole.get("samples", {}).items()}
        return whole | {"samples": samples} if count and samples else without_samples(whole)

    def result(whole: Report) -> Report:
        truncated = whole["truncated"] or len(whole["rows"]) > count
        return whole | {"rows": whole["rows"][:count], "truncated": truncated}

    shorter = report | {"tables": list(map(table, report["tables"]))}
    if "results" in report:
        shorter["results"] = list(map(result, report["results"]))
    return shorter
