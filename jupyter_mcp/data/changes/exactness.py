"""Keep SQL from rounding a value silently, as DuckDB does when 16.5 goes into integers.

The functions here build SQL expressions that raise an error for such a value. `refusal` turns that
error into a message for the host.
"""

import re
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.sql.names import literal, quote
from jupyter_mcp.errors import ToolError

_ERROR_PREFIX = "inexact: "
_NUMBER = re.compile(r"u?(?:tinyint|smallint|integer|bigint|hugeint)|decimal|float|boolean")
_DATE_TYPES = ("date", "timestamp", "timestamp_s", "timestamp_ms")
# A VARIANT keeps the type of each value. Dates in a list are strings in JSON, and pass as text.
_IS_NOT_TEXT = r"""CASE WHEN variant_typeof(given::VARIANT) LIKE 'ARRAY%'
    THEN NOT regexp_full_match(given::VARIANT::JSON, '([][,]|null|"([^"\\]|\\.)*")*')
    ELSE variant_typeof(given::VARIANT) NOT IN ('VARCHAR', 'VARIANT_NULL') END"""


def is_rounded(value: str, sql_type: DuckDBPyType) -> str | None:
    """Return a SQL condition that is true if a column of `sql_type` would alter `value`.

    Return None if a column of that type never alters a value.
    """
    stored = f"TRY_CAST({value} AS {sql_type})"
    if sql_type.id == "double":
        digits = f"regexp_full_match({value}::VARCHAR, '-?[0-9]+')"
        whole = f"TRY_CAST({value}::VARCHAR AS HUGEINT)"
        is_large = f"abs({stored}) >= {2**53}"  # smaller integers fit, and the rest is slow
        return f"({is_large} AND {digits} AND {whole} <> TRY_CAST({stored} AS HUGEINT))"
    wide = _widened(sql_type)
    if wide == str(sql_type):
        return None
    # As binary numbers 0.1 in a FLOAT differs from 0.1, and as text true differs from 1.
    intended = f"TRY_CAST({value} AS {wide})"
    in_binary = (
        f"{intended} IS NOT NULL AND {intended} IS DISTINCT FROM TRY_CAST({stored} AS {wide})"
    )
    in_text = f"TRY_CAST({value}::VARCHAR AS {wide}) <> TRY_CAST({stored}::VARCHAR AS {wide})"
    return f"({in_binary} AND coalesce({in_text}, true))"


def _widened(sql_type: DuckDBPyType) -> str:
    """Return a type like `sql_type` that has room for fractions of a number or of a day."""
    if _NUMBER.fullmatch(sql_type.id):
        return "DOUBLE"
    if sql_type.id in _DATE_TYPES:
        return "TIMESTAMP_NS"
    if sql_type.id == "timestamp with time zone":
        return "TIMESTAMPTZ_NS"
    if sql_type.id not in ("list", "array", "struct", "map"):
        return str(sql_type)
    children: list[Any] = sql_type.children
    if sql_type.id == "struct":
        return f"STRUCT({', '.join(f'{quote(name)} {_widened(part)}' for name, part in children)})"
    if sql_type.id == "map":
        return f"MAP({_widened(children[0][1])}, {_widened(children[1][1])})"
    return _widened(children[0][1]) + "[]"


def guarded(value: str, column: str, sql_type: DuckDBPyType) -> str:
    """Wrap the SQL expression `value` so that it fails if `column` cannot hold it exactly."""
    if (rounded := is_rounded("given", sql_type)) is None:
        return value
    # DuckDB settles this comparison before it reads a row, so a value of the right type is cheap.
    rounded = f"typeof(given) <> {literal(str(sql_type))} AND {rounded}"
    advice = (
        " exactly. Round or CAST the value yourself, or widen the column first, "
        "in the same SQL: ALTER TABLE … ALTER COLUMN … TYPE DOUBLE."
    )
    return _checked(
        value, rounded, f"The column {quote(column)} is {sql_type}, and cannot hold ", advice
    )


def only_text(value: str, column: str) -> str:
    """Wrap the SQL expression `value` so that it fails unless it is text.

    This guards a column that SQL sees as VARCHAR only because the column has no values yet. Without
    the guard, the first number written to the column would silently become text.
    """
    return _checked(
        value,
        _IS_NOT_TEXT,
        f"The column {quote(column)} has no values and so no type yet, and would make text of ",
        ". Give it a type first, in the same SQL: ALTER TABLE … ALTER COLUMN … TYPE ….",
    )


def _checked(value: str, is_wrong: str, complaint: str, advice: str) -> str:
    """Return SQL that computes `value` once, and raises an error if `is_wrong` is true.

    The condition `is_wrong` refers to the value as `given`. The error message is `complaint`, the
    value and `advice`, in that order.
    """
    message = (
        f"{literal(_ERROR_PREFIX + complaint)} || left(given::VARCHAR, 300) || {literal(advice)}"
    )
    check = f"CASE WHEN {is_wrong} THEN error({message}) ELSE given END"
    return f"list_transform([{value}\n], lambda given: {check})[1]"


def refusal(error: Exception) -> ToolError | None:
    """Return the error for the host, or None if no guard of this module raised `error`."""
    _, mark, complaint = str(error).partition(_ERROR_PREFIX)
    return ToolError(complaint[:1000], "INEXACT_VALUE") if mark else None
