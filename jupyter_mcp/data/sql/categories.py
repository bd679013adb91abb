"""Keeps the order of categories in SQL, and refuses SQL that would rank them alphabetically.

DuckDB sorts an ENUM in its declared order, as frames sort categories. But beside any text, such as
`'small'` in `size > 'small'` or in `coalesce(size, 'small')`, DuckDB silently casts the ENUM to
text.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.sql.lineage import CAST, MERGE, SORT, Node, Step, Tracer, written_as
from jupyter_mcp.data.sql.names import literal, text_column
from jupyter_mcp.errors import ToolError

# The categories of each column whose order is not alphabetical, by the column's name.
Orders = Mapping[str, Sequence[str]]

_RANKS = re.compile(
    rf"{SORT}|compare_(less|greater|(not_)?between).*|min|max|least|greatest|median|quantile.*"
    r"|(list|array)_(reverse_sort|sort|grade_up)"
)
_RANKS_BY_SECOND = re.compile(r"arg_?(min|max).*|(min|max)_by")
_PASSES_ON = re.compile(
    rf"{MERGE}|{CAST}|case_expr|operator_(coalesce|try)|bound_unnest|unnest|list|array_agg"
    r"|(list|array)_(value|extract)|(first|last|nth|any)(_value)?|arbitrary|mode|lag|lead"
)
_WRITTEN_CAST = re.compile(rb"::|(TRY_)?CAST\b", re.I)


class _CategoryMark(NamedTuple):
    """A mark on a text value that came from the categorical column `name`."""

    name: str
    order: tuple[str, ...]


def has_own_order(categories: Sequence[str]) -> bool:
    """Return whether the categories are in an order other than the alphabetical one."""
    return any(first > second for first, second in pairwise(categories))


def enum_orders(relation: Relation) -> dict[str, Sequence[str]]:
    """Return the values of each ENUM column whose order is not alphabetical."""
    pairs = zip(relation.columns, relation.types, strict=True)
    enums: dict[str, Any] = {name: kind.children[0][1] for name, kind in pairs if kind.id == "enum"}
    return {name: values for name, values in enums.items() if has_own_order(values)}


def enum(categories: Sequence[str]) -> str:
    """Return the SQL type of an ENUM with these categories."""
    return f"ENUM({', '.join(map(literal, categories))})"


def as_enum(cursor: Cursor, column: str, kind: str, categories: Sequence[str]) -> str:
    """Return SQL that converts `column` to an ENUM of `categories`.

    The column holds either the categories' texts or, if its type `kind` is an unsigned integer,
    their codes.
    """
    # Create a named type, since a long inline ENUM would be parsed slowly at every use.
    listed = text_column(categories)
    name = f'"categories {hash(listed)}"'
    cursor.execute(f"CREATE TEMPORARY TYPE IF NOT EXISTS {name} AS ENUM (SELECT {listed})")
    if kind in ("utinyint", "usmallint", "uinteger"):
        return f"(enum_range(NULL::{name})::{name}[])[{column}::BIGINT + 1]"
    return f"{column}::{name}"


def check_ranking(plan: Node, sql: str, tables: Mapping[str, Orders]) -> None:
    """Raise `ToolError` if the plan sorts or compares ordered categories as text.

    A cast that is written in `sql` is allowed, since the host then asks for text.
    """
    source = sql.encode()

    def column(table: str, name: str, kind: str) -> frozenset[_CategoryMark]:
        order = tables.get(table, {}).get(name) if kind == "VARCHAR" else None
        return frozenset([_CategoryMark(name, tuple(order))] if order else ())

    def rule(step: Step[_CategoryMark]) -> frozenset[_CategoryMark]:
        if _RANKS_BY_SECOND.fullmatch(step.name):
            _refuse_if_marked(step.operands[1].marks)
            return step.operands[0].marks
        if _RANKS.fullmatch(step.name):
            _refuse_if_marked(step.marks)
        if step.name == CAST:
            if written_as(_WRITTEN_CAST, source, step.node):
                return frozenset()
            operand = step.operands[0]
            if operand.type == "ENUM" and step.node["return_type"]["id"] == "VARCHAR":
                order = operand.node["return_type"]["type_info"]["values"]
                if has_own_order(order):
                    return frozenset([_CategoryMark(operand.node.get("alias", ""), tuple(order))])
        return step.marks if _PASSES_ON.fullmatch(step.name) else frozenset()

    Tracer(column, rule).columns(plan)


def _refuse_if_marked(marks: frozenset[_CategoryMark]) -> None:
    """Raise `ToolError` if a value that is being ranked has any marks."""
    if marks:
        name, order = min(marks)
        raise ToolError(
            f"SQL would rank {name[:80] or 'a value'} by the alphabet, but its categories are in "
            f"the order {', '.join(map(literal, order[:50]))[:1000]}. List those that you mean "
            "with IN (…), or rank by their place: list_position([…], value).",
            "UNSUPPORTED_SQL",
        )
