"""Finds the options of DuckDB's `read_csv` that fit every row of a file.

By default DuckDB infers types from the first rows, and then rounds a later 1.5 to an integer. Even
with all the rows, it guesses where a file is ambiguous, so its findings are checked here.
"""

import re

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.sql.names import literal, quote
from jupyter_mcp.errors import ToolError

# The options of `read_csv`, with the columns of `sniff_csv` that give their values.
_OPTIONS = {
    "delim": "Delimiter",
    "quote": "Quote",
    "escape": "Escape",
    "skip": "SkipRows",
    "header": "HasHeader",
    "dateformat": "DateFormat",
    "timestampformat": "TimestampFormat",
}
_FORMATS = {"DATE": "dateformat", "TIMESTAMP": "timestampformat"}
_NOT_UTF_8 = "its encoding is not UTF-8 (in Excel, save it as CSV UTF-8)"
# By words in DuckDB's error, whose own advice names options that a host cannot give.
_CAUSES = {
    "not utf-8 encoded": _NOT_UTF_8,
    "detect the CSV parsing dialect": "it mixes line ends (CRLF, LF, CR), or has a stray quote",
}


def csv_layout(cursor: Cursor, file: str) -> str:
    """Return the options for `file`, a SQL literal. Raise `ToolError` if it is no plain table."""
    sniffed = f"sniff_csv({file}, sample_size = -1, comment = '', hive_partitioning = false)"
    wanted = ", ".join(f"{column}::VARCHAR" for column in _OPTIONS.values())
    try:
        [(columns, *values)] = cursor.sql(f"SELECT Columns, {wanted} FROM {sniffed}").fetchall()
    except duckdb.InvalidInputException as error:
        cause = next((cause for words, cause in _CAUSES.items() if words in str(error)), None)
        raise _not_a_table(cause) if cause else error from None
    options = {
        option: "" if value == "(empty)" else value
        for option, value in zip(_OPTIONS, values, strict=True)
        if value is not None
    }
    types = {column["name"]: column["type"] for column in columns}
    _check_shape(types, options)
    as_text = _as_arguments(dict.fromkeys(types, "VARCHAR"), options)
    doubts = ", ".join(_is_doubtful(quote(name), kind, options) for name, kind in types.items())
    is_total = "regexp_full_match(last(#1), '(?i) *(grand )?total:? *')"
    [(ends_in_total, *doubtful)] = cursor.sql(
        f"SELECT {is_total}, {doubts} FROM read_csv({file}, {as_text})"
    ).fetchall()
    if ends_in_total:
        raise _not_a_table("its last row is a total, which a sum would count again")
    types |= {name: "VARCHAR" for name, doubt in zip(types, doubtful, strict=True) if doubt}
    return _as_arguments(types, options)


def _as_arguments(types: dict[str, str], options: dict[str, str]) -> str:
    columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items())
    given = ", ".join(f"{option} = {literal(value)}" for option, value in options.items())
    return f"auto_detect = false, hive_partitioning = false, columns = {{{columns}}}, {given}"


def _check_shape(types: dict[str, str], options: dict[str, str]) -> None:
    """Refuse a layout that DuckDB reached by skipping data, or by not splitting the lines."""
    has_header = options["header"] == "true"
    is_all_text = set(types.values()) == {"VARCHAR"}
    first, *others = types
    if "\0" in first:  # UTF-16 without a byte order mark
        raise _not_a_table(_NOT_UTF_8)
    skips_data = options["skip"] != "0" and (is_all_text or not has_header)
    is_unsplit = not others and any(mark in first for mark in ",;\t|" if mark != options["delim"])
    if skips_data or is_unsplit:
        raise _not_a_table("its lines have different numbers of fields")
    unnamed = sum(bool(re.fullmatch(r"column\d+", name)) for name in others)
    if has_header and is_all_text and 2 * unnamed > len(others):
        raise _not_a_table("its first line leaves most columns without a name, like a title")


def _is_doubtful(column: str, kind: str, options: dict[str, str]) -> str:
    """Return a SQL aggregate that is true if the type `kind` could misread a column's text."""
    if kind == "DOUBLE" and options["delim"] == ";":  # 1.200 may well be a whole number there
        return rf"bool_and(regexp_full_match({column}, ' *-?(\d+|[1-9]\d{{0,2}}\.\d{{3}}) *'))"
    form = options.get(_FORMATS.get(kind, ""), "")
    if form.startswith("%y"):  # 01/02/03
        return "true"
    if form.startswith(("%d", "%m")):  # 01/02/2024, unless some day is past the 12th
        return f"max(day(try_strptime({column}, {literal(form)}))) <= 12"
    return "false"


def _not_a_table(cause: str) -> ToolError:
    return ToolError(
        f"The CSV file is not a plain table: {cause}. The notebook's user can correct the file, "
        "or read it with the options of pd.read_csv or pl.scan_csv, and share the result.",
        "SQL_ERROR",
    )
