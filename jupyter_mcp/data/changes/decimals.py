"""Decide whether the DECIMAL columns of a query's result were meant to be floats.

To DuckDB, `1.5` is a DECIMAL, and so is `units * 1.5`. In Python both are floats. A frame's column
of decimals does not mix with floats, and polars rounds each product to the column's few digits.
"""

import re
from collections.abc import Collection

from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.parser import Statement
from jupyter_mcp.data.sql.references import Words, referenced_tables

_TYPE_NAMES = ("DECIMAL", "NUMERIC", "DEC")
_DECIMAL_POINT = re.compile(r"\d\.|\.\d")


def means_floats(
    cursor: Cursor, statement: Statement, tables: Collection[str], words: Words
) -> bool:
    """Return True if the only decimals in `statement` are numbers such as `1.5`.

    `tables` are those that `cursor` can read. If `words` are given, no other column is read.
    """
    names_the_type = any(token.word in _TYPE_NAMES for token in statement.tokens)
    if names_the_type or not _DECIMAL_POINT.search(statement.sql):
        return False
    for table in referenced_tables(statement.tokens, tables):
        relation = cursor.sql(f"FROM {quote(table)}")
        for name, sql_type in zip(relation.columns, relation.types, strict=True):
            if "DECIMAL" in str(sql_type) and (words is None or name.lower() in words):
                return False
    return True


def make_floats(cursor: Cursor, table: str) -> None:
    """Turn the DECIMAL columns of `table`, which is an SQL name, into DOUBLE."""
    relation = cursor.sql(f"FROM {table}")
    for name, sql_type in zip(relation.columns, relation.types, strict=True):
        if sql_type.id == "decimal":
            cursor.execute(f"ALTER TABLE {table} ALTER {quote(name)} TYPE DOUBLE")
