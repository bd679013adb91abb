"""Exports a table as CSV, JSON Lines or SQL. An export is complete or refused, never truncated."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any, Literal

from jupyter_mcp.data.databases.database import Database
from jupyter_mcp.data.sql.names import literal, quote
from jupyter_mcp.data.sql.rows import Bounds, Rows
from jupyter_mcp.errors import ToolError
from jupyter_mcp.protocol.values.encoding import dumps

Format = Literal["csv", "jsonl", "sql"]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|-Infinity")
_NUMERIC = re.compile(r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL.*|DOUBLE|FLOAT|BOOLEAN")
_SQLITE_TYPE = re.compile(r"[A-Za-z]+(?: (?:PRECISION|INT|VARYING))?(?:\(\d+(?:, ?\d+)?\))?", re.I)


def export(database: Database, table: str, form: Format, max_length: int) -> str:
    """Return a whole table as text, or raise `ToolError` if it has too many rows or characters."""
    table, limits = database.resolve(table), database.engine.limits
    bounds = Bounds(limits.max_export_rows, 4 * max_length)  # JSON is longer than CSV
    found = _as_text(database, table, bounds) if form == "sql" else database.head(table, bounds)
    advice = "Read it in parts with query."
    if found.truncated and len(found.rows) == limits.max_export_rows:
        raise limits.refusal("max_export_rows", advice)
    if form == "sql":
        text = _sql(table, found, database.dialect)
    else:
        text = _csv(found) if form == "csv" else _json_lines(found)
    if found.truncated or len(text) > max_length:
        raise ToolError(
            f"All of {table} would not fit in an export of {max_length:,} characters. {advice} "
            "The notebook's user can raise --max-result.",
            "LIMIT_EXCEEDED",
        )
    return text


def _as_text(database: Database, table: str, bounds: Bounds) -> Rows:
    """Fetch a table for an SQL export, with each value as the text that its database reads back."""
    shape = database.head(table, Bounds(0))
    exact = "quote({})" if database.dialect == "SQLite" else "{}::VARCHAR"
    found = database.head(table, bounds, ", ".join(exact.format(quote(n)) for n in shape.names))
    return replace(found, names=shape.names, types=shape.types)


def _csv(found: Rows) -> str:
    """Return the rows as CSV. Joining whole columns is three times as fast as `csv.writer`."""
    lines = [",".join(map(_field, found.names))]
    lines += map(",".join, zip(*map(_fields, found.columns), strict=True))
    if len(found.names) == 1:  # a reader would skip an empty line
        lines = [line or '""' for line in lines]
    return "\r\n".join([*lines, ""])


def _fields(values: Sequence[Any]) -> Iterable[str]:
    """Convert a column for CSV, a whole column at a time where that is faster."""
    classes = set(map(type, values)) - {NoneType}
    if classes <= {str}:
        return map({value: _field(value) for value in set(values)}.__getitem__, values)
    if classes <= {int, float, bool}:
        return dumps(values)[1:-1].replace("null", "").split(",")
    return map(_field, values)


def _field(value: Any) -> str:
    """Convert a value for CSV. Text that a spreadsheet would run as a formula is escaped."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else dumps(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text  # the apostrophe makes it text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _json_lines(found: Rows) -> str:
    records = (dict(zip(found.names, row, strict=True)) for row in found.rows)
    return "".join(dumps(record) + "\n" for record in records)


def _sql(table: str, found: Rows, dialect: str) -> str:
    """Return a CREATE TABLE statement, and an INSERT statement for each row."""
    types, rows = found.types, found.rows
    if dialect == "SQLite":
        types = list(map(_sqlite_type, types))
    else:
        types = ["VARCHAR" if kind == '"NULL"' else kind for kind in types]
        rows = [list(map(_literal, row, types)) for row in rows]
    columns = ", ".join(f"{quote(n)} {k}".rstrip() for n, k in zip(found.names, types, strict=True))
    inserts = (f"INSERT INTO {quote(table)} VALUES ({', '.join(row)});\n" for row in rows)
    return f"CREATE TABLE {quote(table)} ({columns});\n{''.join(inserts)}"


def _sqlite_type(declared: str) -> str:
    """Return a column's type for CREATE TABLE. SQLite allows any text, so odd text is quoted."""
    if declared == "ANY":
        return ""
    return declared if _SQLITE_TYPE.fullmatch(declared) else quote(declared)


def _literal(text: str | None, kind: str) -> str:
    """Return a DuckDB literal for a value of type `kind`. NUL is written as `chr(0)`."""
    if text is None:
        return "NULL"
    if _NUMERIC.fullmatch(kind) and re.fullmatch(r"-?\d{1,18}|true|false", text):
        return text
    return " || chr(0) || ".join(map(literal, text.split("\0")))
