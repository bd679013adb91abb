"""Build the JSON reports of a change: counts of rows and columns, and sample rows.

A host gets these reports as tool results. `wording.py` turns them into text for a person.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.changes.scratch_tables import Original, ScratchTable
from jupyter_mcp.data.frames.outcome import Outcome
from jupyter_mcp.data.frames.positions import Positions, rowid_in
from jupyter_mcp.data.sql.names import literal, quote
from jupyter_mcp.data.sql.rows import SAMPLE_ROWS, sample
from jupyter_mcp.data.sql.unreadable import UNREADABLE_TYPE
from jupyter_mcp.system.wording import counted

Report = dict[str, Any]

SAMPLE_COLUMNS = 12
_CONSTRAINT_WORDS = {"primary", "unique", "check", "null", "references"}
_NULL_ON_FAILURE = {"try", "try_cast", "try_strptime"}
_OPPOSITE_ACTIONS = {"created": "dropped", "dropped": "created"}
_OPPOSITES = {
    prefix + verb: prefix + opposite
    for prefix in ("", "rows_", "columns_")
    for verb, opposite in (("added", "removed"), ("removed", "added"))
}


def table_report(scratch_table: ScratchTable, outcome: Outcome, words: Collection[str]) -> Report:
    """Return the report of a table that a preview created or changed.

    `words` are the lower-case names in the plan's SQL, whose columns the samples show.
    """
    original = scratch_table.original
    old = original.columns if original else {}
    old_names = list(old)
    kept = [
        (old_names[column.source], column)
        for column in outcome.columns
        if column.source is not None
    ]
    kept_names = {name for name, _ in kept}
    updated = outcome.rows - outcome.added if scratch_table.recomputed else _count_updated(outcome)
    report = _counts(outcome.name, "changed" if original else "created", outcome.rows) | {
        "rows_added": outcome.added,
        "rows_removed": len(outcome.removed),
        "rows_updated": updated if original else 0,
        "columns_added": _typed(
            {column.name: column.type for column in outcome.columns if column.source is None}
        ),
        "columns_removed": _typed(
            {name: sql_type for name, sql_type in old.items() if name not in kept_names}
        ),
    }
    optional = {
        "renamed_from": outcome.origin if outcome.origin != outcome.name else None,
        "columns_updated": [
            {"name": column.name, "type": column.type, "values_changed": len(column.changed)}
            for _, column in kept
            if column.changed
        ],
        "columns_renamed": [
            {"from": name, "to": column.name} for name, column in kept if name != column.name
        ],
        "columns_retyped": [
            {"name": column.name, "from": old[name], "to": column.type}
            for name, column in kept
            if column.is_rewritten
        ],
        "notes": [
            *scratch_table.notes,
            *outcome.notes,
            *_constraint_notes(outcome, words),
            *_null_notes(outcome, words),
        ],
        "samples": _samples(original, outcome, words),
    }
    return report | {key: value for key, value in optional.items() if value}


def _count_updated(outcome: Outcome) -> int:
    """Return the number of rows in which any column changed."""
    changed = [column.changed for column in outcome.columns if column.changed]
    most = max(map(len, changed), default=0)
    if len(changed) < 2 or most == outcome.rows - outcome.added:
        return most
    rows = " UNION ALL ".join(f"FROM {positions.table}" for positions in changed)
    distinct = f"SELECT count(DISTINCT place) FROM ({rows})"
    return int(outcome.cursor.execute(distinct).fetchall()[0][0])


def as_replacement(created: Report, original: Original) -> Report:
    """Turn the report of a new table into the report of replacing `original` with that table."""
    old = original.columns
    new = {column["name"]: column["type"] for column in created["columns_added"]}
    report = created | {
        "action": "replaced",
        "rows_removed": original.rows,
        "columns_added": _typed({name: new[name] for name in new if name not in old}),
        "columns_removed": _typed({name: old[name] for name in old if name not in new}),
    }
    retyped = [
        {"name": name, "from": old[name], "to": new[name]}
        for name in new
        # A scratch table holds categories as text.
        if name in old and old[name] != new[name] and not new[name].startswith("ENUM(")
    ]
    return report | {"columns_retyped": retyped} if retyped else report


def dropped_report(original: Original) -> Report:
    """Return the report of a table that a preview dropped."""
    columns = _column_list(list(original.columns)[:SAMPLE_COLUMNS])
    return _counts(original.name, "dropped", 0) | {
        "rows_removed": original.rows,
        "columns_removed": _typed(original.columns),
        "samples": {"removed": sample(original.cursor.sql(original.select(columns, "")))},
    }


def replaced_report(table: str, old_rows: int | None, rows: int) -> Report:
    """Return the report of a table that was stored whole. `old_rows` is None if it is new."""
    action = "created" if old_rows is None else "replaced"
    return _counts(table, action, rows) | {"rows_added": rows, "rows_removed": old_rows or 0}


def _counts(table: str, action: str, rows: int) -> Report:
    """Return the keys that every table's report has, with nothing added or removed."""
    counts = dict.fromkeys(("rows_added", "rows_removed", "rows_updated"), 0)
    columns: Report = {"columns_added": [], "columns_removed": []}
    return {"table": table, "action": action, "rows": rows, **counts, **columns}


def _typed(columns: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "type": sql_type} for name, sql_type in columns.items()]


def _column_list(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names))


def _constraint_notes(outcome: Outcome, words: Collection[str]) -> list[str]:
    """Warn if the plan declared constraints, because a store keeps only the values."""
    if _CONSTRAINT_WORDS.isdisjoint(words):  # which saves a slow search of the catalog
        return []
    here = f"database_name = 'scratch' AND table_name = {literal(outcome.name)}"
    found = f"SELECT 1 FROM duckdb_constraints() WHERE {here}"
    if not outcome.cursor.execute(found).fetchall():
        return []
    return ["Keys and constraints hold within this plan only. They are not kept."]


def _null_notes(outcome: Outcome, words: Collection[str]) -> Iterator[str]:
    """Count the NULLs in the written columns, if the SQL turns failed conversions into NULL."""
    if _NULL_ON_FAILURE.isdisjoint(words):
        return
    for column in outcome.columns:
        if column.name.lower() in words and (column.is_rewritten or column.changed):
            [(nulls,)] = outcome.new_values(column).aggregate("count(*) - count(#1)").fetchall()
            if nulls:
                yield f"{column.name} gets {counted(nulls, 'NULL')}, including failed conversions."


def _shown(names: Sequence[str], *preferred: Collection[str]) -> list[str]:
    """Choose the columns of a sample: the first two, the `preferred` groups, and then any."""
    ranked = [*names[:2], *(name for group in preferred for name in names if name in group), *names]
    chosen = set(list(dict.fromkeys(ranked))[:SAMPLE_COLUMNS])
    return [name for name in names if name in chosen]


def _samples(original: Original | None, outcome: Outcome, words: Collection[str]) -> Report:
    """Return the first added, removed and updated rows.

    A sample of a wide table has the columns that changed and the columns that the SQL names. An
    updated row is shown before and after.
    """
    columns = {column.name: column for column in outcome.columns}
    old_names = list(original.columns) if original else []
    named = {name for name in (*columns, *old_names) if name.lower() in words}

    def after(names: Sequence[str], where: str) -> list[Report]:
        return sample(outcome.cursor.sql(outcome.select(_column_list(names), where)))

    samples: Report = {}
    if outcome.added:
        new_rows = f"rowid >= {outcome.original_rows}" if original else ""
        samples["added"] = after(_shown(list(columns), named), new_rows)
    if original is None:
        return samples

    def before(names: Sequence[str], where: str) -> list[Report]:
        return sample(original.cursor.sql(original.select(_column_list(names), where)))

    if outcome.removed:
        first = rowid_in(outcome.removed.first(outcome.cursor, SAMPLE_ROWS))
        samples["removed"] = before(_shown(old_names, named), first)
    touched = {name for name, column in columns.items() if column.is_rewritten or column.changed}
    sources = {column.source for column in outcome.columns}
    dropped = [name for place, name in enumerate(old_names) if place not in sources]
    if (touched or dropped) and (rows := _first_updated_rows(outcome)):
        shown = _shown(list(columns), touched, named)
        places = (columns[name].source for name in shown)
        names = [old_names[place] for place in places if place is not None]
        names = [*names, *dropped[:SAMPLE_COLUMNS]] or old_names[:1]
        pairs = zip(before(names, rowid_in(rows)), after(shown, rowid_in(rows)), strict=True)
        samples["updated"] = [{"before": was, "after": now} for was, now in pairs]
    return samples


def _first_updated_rows(outcome: Outcome) -> list[int]:
    """Return the first rows with a changed value, or else the first rows that were not deleted."""
    firsts = (column.changed.first(outcome.cursor, SAMPLE_ROWS) for column in outcome.columns)
    if changed := {row for rows in firsts for row in rows}:
        return sorted(changed)[:SAMPLE_ROWS]
    enough = min(outcome.original_rows, len(outcome.removed) + SAMPLE_ROWS)
    remaining = f"(SELECT range AS place FROM range({enough}) EXCEPT FROM {outcome.removed.table})"
    return Positions(remaining, enough).first(outcome.cursor, SAMPLE_ROWS)


def receipt(report: Report) -> Report:
    """Return a plan's report without the SQL, samples and results, which the preview has shown.

    An import has no preview, so its report stays whole.
    """
    if "sql" not in report:
        return report
    short = {key: value for key, value in report.items() if key not in ("sql", "results")}
    return short | {"tables": list(map(without_samples, report["tables"]))}


def without_samples(report: Report) -> Report:
    return {key: value for key, value in report.items() if key != "samples"}


def inverse(report: Report) -> Report:
    """Return the report of undoing a change to a table, given the report of the change."""
    undone = {_OPPOSITES.get(key, key): value for key, value in report.items() if key != "notes"}
    undone["action"] = _OPPOSITE_ACTIONS.get(report["action"], report["action"])
    undone["rows"] = report["rows"] - report["rows_added"] + report["rows_removed"]
    if "renamed_from" in report:
        undone.update(table=report["renamed_from"], renamed_from=report["table"])
    for key in report.keys() & {"columns_renamed", "columns_retyped"}:
        undone[key] = [
            column | {"from": column["to"], "to": column["from"]} for column in report[key]
        ]
    samples = {_OPPOSITES.get(verb, verb): rows for verb, rows in report.get("samples", {}).items()}
    if pairs := samples.get("updated"):
        samples["updated"] = [{"before": pair["after"], "after": pair["before"]} for pair in pairs]
    return undone | {"samples": samples}


def difference(cursor: Cursor, table: str, then: str | None, now: str | None) -> Report:
    """Report how the view `now` differs from the view `then`.

    None stands for a table that does not exist. Rows are compared by value, so an updated row
    counts as one removed and one added.
    """
    old = _columns(cursor, then)
    new = _columns(cursor, now)
    common = [name for name in new if name in old and UNREADABLE_TYPE not in (old[name], new[name])]
    retyped = [name for name in common if old[name] != new[name]]
    columns = ", ".join(quote(name) + ("::VARCHAR" if name in retyped else "") for name in common)

    def only_in(first: str | None, second: str | None) -> int:
        if first is None:
            return 0
        rows = f"FROM {quote(first)}"
        if second and common:
            rows = f"SELECT {columns} {rows} EXCEPT ALL SELECT {columns} FROM {quote(second)}"
        return int(cursor.execute(f"SELECT count(*) FROM ({rows})").fetchall()[0][0])

    if then and now:
        action = "changed"
    elif now:
        action = "created"
    else:
        action = "dropped"
    return {
        "table": table,
        "action": action,
        "rows_added": only_in(now, then),
        "rows_removed": only_in(then, now),
        "columns_added": _typed(
            {name: sql_type for name, sql_type in new.items() if name not in old}
        ),
        "columns_removed": _typed(
            {name: sql_type for name, sql_type in old.items() if name not in new}
        ),
        "columns_retyped": [{"name": name, "from": old[name], "to": new[name]} for name in retyped],
    }


def _columns(cursor: Cursor, view: str | None) -> dict[str, str]:
    """Return each column's type. All ENUMs count as one type, whatever their categories."""
    if view is None:
        return {}
    relation = cursor.sql(f"FROM {quote(view)}")
    sql_types = (
        "ENUM" if sql_type.id == "enum" and str(sql_type) != UNREADABLE_TYPE else str(sql_type)
        for sql_type in relation.types
    )
    return dict(zip(relation.columns, sql_types, strict=True))
