"""Turn reports into text for the person who approves a change or reads the history."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

from jupyter_mcp.data.changes.reports import Report
from jupyter_mcp.protocol.values.encoding import dumps
from jupyter_mcp.redaction import REDACTED, is_secret_name
from jupyter_mcp.system.wording import counted, one_line, printable

_SHOWN_ROWS = 3
_SHOWN_COLUMNS = 20
_ROW_LABELS = 2  # unchanged columns, which tell the reader which row was updated


def quoted(text: str) -> str:
    """Return a host's SQL or code in full, indented so that it cannot pass for our own text."""
    return indent(printable(text), "    ")


def in_words(report: Report) -> str:
    """Summarize one table's report in a line."""
    parts = [report["action"]] if report["action"] != "changed" else []
    if "renamed_from" in report:
        parts.append(f"renamed from {report['renamed_from']}")
    for verb in ("added", "removed", "updated"):
        if count := report.get(f"rows_{verb}"):
            parts.append(f"{counted(count, 'row')} {verb}")
    for verb in ("added", "removed", "updated", "renamed", "retyped"):
        if columns := report.get(f"columns_{verb}"):
            parts.append(f"columns {verb}: {_column_list(columns)}")
    line = f"{report['table']}: {'; '.join(parts) or 'no change'}."
    return one_line(" ".join([line, *report.get("notes", ())]))


def _column_list(columns: Sequence[Report]) -> str:
    def describe(column: Report) -> str:
        if "values_changed" in column and len(columns) > 1:
            return f"{column['name']} ({counted(column['values_changed'], 'value')})"
        if "from" not in column:
            return str(column["name"])
        change = f"{column['from'][:100]} → {column['to'][:100]}"  # an ENUM's type can be long
        return f"{column['name']} ({change})" if "name" in column else change

    more = len(columns) - _SHOWN_COLUMNS
    listed = ", ".join(map(describe, columns[:_SHOWN_COLUMNS]))
    return f"{listed} and {more:,} more" if more > 0 else listed


def with_samples(report: Report) -> str:
    """Summarize one table's report, and list its sample rows under the summary."""
    return "\n".join([in_words(report), *map(one_line, _sample_lines(report))])


def _sample_lines(report: Report) -> Iterator[str]:
    renamed = {column["from"]: column["to"] for column in report.get("columns_renamed", ())}
    # A column stays secret if either its old name or its new name is.
    secret = {name for pair in renamed.items() if any(map(is_secret_name, pair)) for name in pair}
    for verb, rows in report.get("samples", {}).items():
        for row in rows[:_SHOWN_ROWS]:
            if verb == "updated":
                before = {renamed.get(name, name): value for name, value in row["before"].items()}
                values = _differences(before, row["after"], secret)
            else:
                values = [f"{name}: {_shown(row, name, secret)}" for name in row]
            yield f"  {verb}  {', '.join(values)}"
        if (more := report[f"rows_{verb}"] - min(len(rows), _SHOWN_ROWS)) > 0:
            yield f"  and {more:,} more {verb}"


def _differences(
    before: Mapping[str, Any], after: Mapping[str, Any], secret: Collection[str]
) -> list[str]:
    """Describe an updated row: a few unchanged values that identify it, then each change."""
    labels, differences = [], []
    for name in {**before, **after}:
        old, new = (_shown(row, name, secret) for row in (before, after))
        if name in before and name in after and dumps(before[name]) == dumps(after[name]):
            labels.append(f"{name}: {old}")
        else:
            differences.append(f"{name}: {old} → {new}")
    return labels[:_ROW_LABELS] + differences


def _shown(row: Mapping[str, Any], name: str, secret: Collection[str]) -> str:
    """Format one value. The text goes to hosts and into saved cells, so it holds no secret."""
    if name not in row:
        return "(no column)"
    return REDACTED if name in secret or is_secret_name(name) else dumps(row[name])
