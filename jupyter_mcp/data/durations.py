"""Refuses sums and differences of times that would miss a change of the clocks.

DuckDB counts an interval's days on the calendar, where one can have 23 hours. Frames count the time
that passes. Only the types in a statement's plan tell such arithmetic from any other.
"""

import json
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.engine import Session
from jupyter_mcp.data.names import literal, quote
from jupyter_mcp.data.tokens import Statement
from jupyter_mcp.data.zones import UTC, ZONED_TYPES
from jupyter_mcp.errors import ToolError

Node = dict[str, Any]

_SUBTRACTING = {"-", "age"}
_ARITHMETIC = {*_SUBTRACTING, "+", "date_add", "query"}
_DIFFERENCE = (
    "subtracting one time from another would miss a change of the clocks. Write "
    "date_diff('second', earlier, later), or follow both with AT TIME ZONE 'UTC'."
)
_SHIFT = (
    "moving a time by a column of durations would miss a change of the clocks. Write "
    "to_microseconds(epoch_us(duration)) for the duration."
)


def check_durations(
    session: Session, statement: Statement, views: Collection[str], copies: Collection[str] = ()
) -> None:
    """Refuse `statement` if it must be, given the names of the tables that the engine has."""
    has_summer_time = not session.zone.startswith((UTC, "GMT", "Etc/"))
    if not has_summer_time or not any(t.name.lower() in _ARITHMETIC for t in statement.tokens):
        return
    if (nodes := _plan(session.cursor, statement, views)) is not None:
        fault = next(filter(None, map(_fault, nodes)), None)
    else:
        columns = (pair for name in (*views, *copies) for pair in _columns(session.cursor, name))
        times = {column.lower() for column, kind in columns if kind in ZONED_TYPES}
        fault = _DIFFERENCE if _may_subtract(statement, times) else None
    if fault:
        raise ToolError(f"In {session.zone}, {fault}", "UNSUPPORTED_SQL")


def _columns(cursor: Cursor, table: str) -> Iterable[tuple[str, str]]:
    relation = cursor.sql(f"FROM {quote(table)}")
    return zip(relation.columns, map(str, relation.types), strict=True)


def _plan(cursor: Cursor, statement: Statement, views: Iterable[str]) -> list[Node] | None:
    """Its nodes, or None if DuckDB gives no plan with types, as for a PIVOT or an ALTER."""
    cursor.execute("BEGIN")
    try:
        for view in views:  # a plan that scans a frame cannot be written out
            nulls = ", ".join(f"NULL::{kind} AS {quote(c)}" for c, kind in _columns(cursor, view))
            cursor.execute(f"CREATE OR REPLACE TEMPORARY VIEW {quote(view)} AS SELECT {nulls}")
        cursor.execute(f"SELECT json_serialize_plan({literal(statement.sql)})")
        [(plan,)] = cursor.fetchall()
    finally:
        cursor.execute("ROLLBACK")
    nodes: list[Node] = []

    def keep(node: Node) -> Node:
        nodes.append(node)
        return node

    try:
        root = json.loads(plan, object_hook=keep)
    except RecursionError:
        return None
    if root.get("error_type") in ("binder", "catalog"):
        return []  # it will not run either
    return None if root["error"] or statement.kind == "ALTER" else nodes


def _fault(node: Node) -> str | None:
    if node.get("type") != "BOUND_FUNCTION" or node["qname"]["path"][-1] not in _ARITHMETIC:
        return None
    times = sum(_type(operand) in ZONED_TYPES for operand in node["children"])
    if times == 2:
        return _DIFFERENCE
    return _SHIFT if times and any(map(_is_stored_duration, node["children"])) else None


def _type(expression: Node) -> str | None:
    kind: str | None = expression.get("return_type", {}).get("id")
    return kind


def _is_stored_duration(expression: Node) -> bool:
    """Unlike `INTERVAL 1 DAY`, which is meant as a day of the calendar."""
    operands = expression.get("children", ())
    return _type(expression) == "INTERVAL" and (
        expression["type"] == "BOUND_REF" or any(map(_is_stored_duration, operands))
    )


def _may_subtract(statement: Statement, times: set[str]) -> bool:
    """Whether it subtracts anything, and has one of `times` with no cast or zone after it."""
    words = [token.name.lower() for token in statement.tokens]
    return not _SUBTRACTING.isdisjoint(words) and any(
        word in times and after not in (":", "at", "type") for word, after in pairwise([*words, ""])
    )
