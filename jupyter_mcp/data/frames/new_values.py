"""Fetch the values that SQL wrote, and refuse a value that a frame cannot hold exactly."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from duckdb import DuckDBPyRelation as Relation
from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.frames.object_types import NoSuchObject, is_nested
from jupyter_mcp.data.frames.objects import as_texts, restore_objects
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.nesting import parts_of, rewritten
from jupyter_mcp.data.sql.unreadable import UnreadableValues
from jupyter_mcp.errors import ToolError


def new_values(outcome: Outcome, column: ColumnOutcome) -> Relation:
    """Return the values that SQL wrote to `column`, in a type that frames support.

    Raise `ToolError` for a date outside Python's years, or an interval that has months.
    """
    relation, name = outcome.new_values(column), quote(column.name)

    def has(condition: str) -> bool:
        return bool(relation.filter(condition).limit(1).fetchall())

    # A sum of integers is a HUGEINT, which no library has.
    if column.type == "HUGEINT" and not has(f"{name} NOT BETWEEN {-(2**63)} AND {2**63 - 1}"):
        return relation.project(f"{name}::BIGINT AS {name}")
    # Comparing as text is slow, but `rewritten` may give a nested value another type.
    cast = "::VARCHAR" if parts_of(relation.types[0]) else ""
    for rewrite, advice in (
        (_without_far_years, "Python's years go from 1 to 9999."),
        (_without_months, "A month has no fixed length. Give days."),
    ):
        kept = rewritten(name, relation.types[0], rewrite)
        if kept != name and has(f"{kept}{cast} IS DISTINCT FROM {name}{cast}"):
            raise cannot_hold(column.name, column.type, advice)
    return relation


def _without_far_years(value: str, column_type: DuckDBPyType) -> str:
    """Return SQL that turns a date outside the years 1 to 9999 into NULL."""
    if not column_type.id.startswith(("date", "timestamp")):
        return value
    return f"if({value}::DATE BETWEEN '0001-01-01' AND '9999-12-31', {value}, NULL)"


def _without_months(value: str, column_type: DuckDBPyType) -> str:
    """Return SQL that turns an interval with years or months into NULL."""
    if column_type.id != "interval":
        return value
    return f"if(year({value}) = 0 AND month({value}) = 0, {value}, NULL)"


def new_objects(outcome: Outcome, column: ColumnOutcome, objects: Sequence[Any]) -> list[Any]:
    """Return the values that SQL wrote to `column`, as objects like the existing `objects`."""
    relation = new_values(outcome, column)
    exact = rewritten("#1", relation.types[0], _nanoseconds_as_text)
    values = [value for (value,) in relation.project(exact).fetchall()]
    if all(value is None for value in values):
        return values
    try:
        return restore_objects(values, objects)
    except (NoSuchObject, UnreadableValues) as error:
        advice = str(error) if isinstance(error, NoSuchObject) else f"It would hold {error}."
        raise cannot_hold(column.name, "made of Python objects", advice) from None


def copied_objects(outcome: Outcome, read: Sequence[Frame]) -> dict[str, list[Any]]:
    """Return Python objects for the columns that a new table copied from object columns.

    A column counts as copied if a frame in `read` has an object column of the same name and SQL
    type. This way, CREATE TABLE … AS turns a column of sets into sets again, not lists.
    """
    copied = {}
    names = {column.name.lower() for column in outcome.columns}
    sources = [(frame, frame.columns(names)) for frame in read]
    for column in (column for column in outcome.columns if column.type != "VARCHAR"):
        for frame, columns in sources:
            objects = frame.objects(columns[column.name]) if column.name in columns else None
            if objects is None or column.name in copied:
                continue
            with suppress(UnreadableValues, ToolError):  # the column then keeps the values of SQL
                column_type = as_texts(objects)[1]
                has_no_dtype = column_type and (
                    is_nested(column_type) or column_type in ("HUGEINT", "BIGNUM")
                )
                if has_no_dtype and str(outcome.cursor.type(column_type or "")) == column.type:
                    copied[column.name] = new_objects(outcome, column, objects)
    return copied


def _nanoseconds_as_text(value: str, column_type: DuckDBPyType) -> str:
    """Return SQL that casts a nanosecond time to text, because `datetime` would truncate it."""
    return f"{value}::VARCHAR" if str(column_type).endswith("_NS") else value


def note_first_values(outcome: Outcome, column: ColumnOutcome, column_type: object) -> None:
    """Add a note that a column of nulls takes the type of its first values."""
    outcome.notes.append(f"{column.name} held only nulls, and becomes {column_type}.")


def cannot_hold(column: str, column_type: object, advice: str = "") -> ToolError:
    """Return the error for a new value that the frame's column cannot store exactly."""
    advice = advice or "Give it another type first, with ALTER TABLE … ALTER COLUMN … TYPE."
    return ToolError(
        f"The column {quote(column)} is {column_type} in the notebook, and cannot hold a new value "
        f"exactly. {advice}",
        "INEXACT_VALUE",
    )


def not_one_column(outcome: Outcome) -> ToolError:
    """Return the error for a change that would leave a Series without exactly one column."""
    return ToolError(
        f"{outcome.name} is a Series, which has one column of values. Use CREATE TABLE … AS.",
        "UNSUPPORTED_SQL",
    )
