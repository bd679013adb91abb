"""Checks that a statement treats time zones and ordered categories as the notebook's frames do.

SQL types do not record a column's time zone, and lose the order of categories beside text. Both
checks (`time_zones.py`, `categories.py`) read DuckDB's bound plan of the statement. Getting the
plan takes time, so it is skipped when the tables and the SQL leave no room for a mistake.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.sql.categories import Orders, check_ranking
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.lineage import Node
from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.parser import Statement, Token
from jupyter_mcp.data.sql.plan_format import require_known_plans, serialized
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.data.sql.time_zones import (
    ARITHMETIC,
    TimeZoneCheck,
    has_summer_time,
    local_buckets,
)
from jupyter_mcp.data.sql.zone_names import UTC
from jupyter_mcp.errors import ToolError

_MAY_COMPUTE = {*ARITHMETIC, "query"}
_MAY_READ = {"select", "from", "set", "pivot", "pivot_wider"}
_SEARCHES = re.compile(r"\b(ANY|SOME|ALL) \(|\bIN (\( )+(SELECT|FROM|WITH|VALUES)\b")
_PIVOT_KEYS = "SELECT type_name FROM duckdb_types() WHERE type_name ^@ '__pivot' ORDER BY type_oid"
_AFTER_KEYS = ("USING", "GROUP", "ORDER", "LIMIT", "OFFSET")


@dataclass(frozen=True)
class ColumnMetadata:
    """The facts about a table's columns that their SQL types do not carry.

    Attributes:
        zones: The time zone of each column that has one.
        orders: The categories, in order, of each column whose order is not alphabetical.
    """

    zones: Mapping[str, str] = field(default_factory=dict)
    orders: Orders = field(default_factory=dict)

    def among(self, words: Words) -> "ColumnMetadata":
        """Return the metadata of the columns that a query with these `words` names."""
        if words is None:
            return self
        return ColumnMetadata(
            {column: zone for column, zone in self.zones.items() if column.lower() in words},
            {column: order for column, order in self.orders.items() if column.lower() in words},
        )


def check_statement(
    session: SqlSession,
    statement: Statement,
    tables: Mapping[str, ColumnMetadata],
    views: Collection[str],
    zone: str,
) -> Mapping[str, str]:
    """Set the session's time zone for `statement`. Raise `ToolError` if its result may be wrong.

    Return the time zone of each column that the statement writes zoned times to.

    Args:
        tables: The metadata of each table that the statement may use.
        views: The names of the tables that are attached as views, rather than copied.
        zone: The time zone to use unless the statement's columns call for another.
    """
    zones = {zone}.union(*(table.zones.values() for table in tables.values()))
    has_orders = any(table.orders for table in tables.values())
    session.use_zone(zone)
    if zones == {UTC} and not has_orders:
        return {}
    words = {token.name.lower() for token in statement.tokens}
    if "time_bucket" in words and zones != {UTC}:
        session.cursor.execute(local_buckets())
    may_cross_clock_change = has_summer_time(zone) and not words.isdisjoint(_MAY_COMPUTE)
    may_assume_utc = zone != UTC and _SEARCHES.search(" ".join(t.word for t in statement.tokens))
    may_rank = has_orders and not words.isdisjoint(_MAY_READ)  # unlike a long INSERT … VALUES
    if len(zones) == 1 and not (may_cross_clock_change or may_assume_utc or may_rank):
        return {}
    require_known_plans()
    try:
        sql, plan = _bind(session.cursor, statement, views)
        if may_rank:
            check_ranking(plan, sql, {name: table.orders for name, table in tables.items()})
        zone_check = TimeZoneCheck(plan, sql, {name: table.zones for name, table in tables.items()})
    except (RecursionError, LookupError):  # the plan is too deep, or has an unknown operator
        raise _unchecked() from None
    session.use_zone(zone_check.zone(zone))
    return zone_check.written_zones()


def _bind(cursor: Cursor, statement: Statement, views: Collection[str]) -> tuple[str, Node]:
    """Return the statement's SQL, rewritten if it is a PIVOT, and the bound plan of that SQL.

    Everything that is created in order to get the plan is rolled back.
    """
    sql = statement.sql
    cursor.execute("BEGIN")
    try:
        if statement.kind == "MULTI":  # a PIVOT, which first makes an ENUM of each of its keys
            cursor.execute(f"EXPLAIN {sql}").fetchall()
            sql = _with_keys(
                statement, [name for (name,) in cursor.execute(_PIVOT_KEYS).fetchall()]
            )
        for view in map(quote, views):  # a scan of a frame cannot be serialized; a table's can
            cursor.execute(
                f'CREATE TEMPORARY TABLE "empty copy" AS FROM {view} LIMIT 0; DROP VIEW {view};'
                f'ALTER TABLE "empty copy" RENAME TO {view}'
            )
        if (found := json.loads(serialized(cursor, "plan", sql)))["error"]:
            cursor.execute(f"EXPLAIN {statement.sql}").fetchall()  # raises DuckDB's own error
            raise _unchecked()
    finally:
        cursor.execute("ROLLBACK")
    return sql, found["plans"][0]


def _with_keys(statement: Statement, enums: list[str]) -> str:
    """Rewrite a PIVOT so that each key takes its values from one of `enums`.

    DuckDB can serialize the plan of a PIVOT only if the values of all its keys are given.
    """
    text = statement.text
    parts = []
    done = 0
    for (start, stop, end), name in zip(
        sorted(_keys_without_values(statement.tokens)), enums, strict=False
    ):
        parts.append(f"{text(done, start)} ({text(start, stop)}\n) IN {quote(name)} ")
        done = end
    return "".join(parts) + (text(done) if done < len(statement.tokens) else "")


def _keys_without_values(tokens: Sequence[Token]) -> Iterator[tuple[int, int, int]]:
    """Yield three token indexes for each PIVOT key that has no literal list of values.

    They are the start of the key, the end of the key, and the end of any `IN (SELECT …)` after it.
    """
    for at, pivot in enumerate(tokens):
        if pivot.word not in ("PIVOT", "PIVOT_WIDER"):
            continue
        end = next(
            (n for n in range(at, len(tokens)) if tokens[n].depth < pivot.depth), len(tokens)
        )
        words = {n: tokens[n].word for n in range(at, end) if tokens[n].depth == pivot.depth}
        on = max((n for n, word in words.items() if word == "ON"), default=end)
        end = next((n for n, word in words.items() if n > on and word in _AFTER_KEYS), end)
        commas = [n for n, word in words.items() if on < n < end and word == ","]
        for before, after in pairwise([on, *commas, end] if on < end else ()):
            last = max((n for n in range(before, after) if words.get(n) == "END"), default=before)
            listing = next((n for n in range(last, after) if words.get(n) == "IN"), after)
            if listing == after or tokens[min(listing + 2, after - 1)].word in ("SELECT", "FROM"):
                yield before + 1, listing, after


def _unchecked() -> ToolError:
    return ToolError(
        "This SQL cannot be checked against the time zones and categories of its tables. Nest it "
        "less deeply, and list the values of a PIVOT: ON key IN (…).",
        "UNSUPPORTED_SQL",
    )
