"""Finds the tables and columns that SQL refers to, so that only those are attached to the engine.

Attaching is not free. An index or a column of Python objects takes a pass over its rows, and every
attached column of another database is copied, whether the query uses it or not.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.sql.names import find
from jupyter_mcp.data.sql.parser import Statement, Token, tokenized
from jupyter_mcp.data.sql.plan_format import knows_syntax_trees, serialized
from jupyter_mcp.errors import ToolError

# The lower-case words of a query, which select the columns to attach. None selects all columns.
Words = Collection[str] | None

_LISTS_TABLES = re.compile(r"SHOW|INFORMATION_SCHEMA|SQLITE_\w+|DUCKDB_(?:TABLES|VIEWS|COLUMNS)")
_TAKES_SQL_AS_TEXT = re.compile(r"query(_table)?|histogram(_values)?|pragma_(show|\w+_info)", re.I)
_CATALOG = re.compile(r"current_setting|information_schema|(?:duckdb|pg|sqlite)_\w+", re.I)
_REACH_ALL_COLUMNS = ("STAR", "POSITIONAL_REFERENCE", "PIVOT", "TABLE_FUNCTION")
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
_MOST_TOKENS = 300  # a syntax tree is a hundred times as long as its SQL, and can be as deep


def mentioned_tables(tokens: Sequence[Token], tables: Collection[str]) -> list[str]:
    """Return the tables whose names appear among `tokens`, or all tables if the SQL lists tables.

    Raise `ToolError` if two of the names differ only in case, since SQL would mix them up.
    """
    keys = {name.lower() for name in tables}
    words = {token.name for token in tokens if token.name.lower() in keys}
    names = sorted({name for word in words if (name := find(word, tables))})
    if not names and any(_LISTS_TABLES.fullmatch(token.word) for token in tokens):
        return list(tables)
    for first, second in itertools.combinations(names, 2):
        if first.lower() == second.lower():
            raise ToolError(
                f"SQL cannot tell {first} from {second}. Use one at a time, or rename one."
            )
    return names


def referenced_tables(tokens: Sequence[Token], tables: Collection[str]) -> list[str]:
    """Return every table that a query may read, including those named inside a string.

    Functions such as `query('FROM sales')` take SQL, or a table's name, as text. Literal text is
    searched like the rest of the query. Text that is computed could name any table.
    """
    searched = list(tokens)
    is_computed = False
    for at, token in enumerate(searched):  # the list grows, so nested strings are searched too
        if token.word != "(" or not _TAKES_SQL_AS_TEXT.fullmatch(searched[at - 1].name):
            continue
        argument = searched[at + 1 : at + 3]
        if len(argument) == 2 and argument[0].word[0] == "'" and argument[1].word in (")", ","):
            searched += tokenized("SELECT", argument[0].name).tokens
        elif not searched[at - 1].word.startswith("HISTOGRAM"):  # which also takes a bare name
            is_computed = True
    names = mentioned_tables(searched, tables)
    if not is_computed:
        return names
    spellings = Counter(name.lower() for name in tables)
    return [name for name in tables if name in names or spellings[name.lower()] == 1]


def missing_table(error: duckdb.CatalogException) -> str | None:
    """Return the name of the table that DuckDB did not find, or None for other catalog errors."""
    match = re.search(r"Table with name (.*?) does not exist!", str(error), re.S)
    return match[1] if match else None


def column_words(cursor: Cursor, query: Statement, tables: Collection[str]) -> Words:
    """Return the query's words in lower case, which include the name of every column that it uses.

    Return None if the query might use a column without naming it, as `SELECT *` does. All columns
    must then be attached.
    """
    if not tables or query.kind != "SELECT" or len(query.tokens) > _MOST_TOKENS:
        return None
    if _plainly_selects_all(query.tokens) or not knows_syntax_trees():
        return None
    nodes = _syntax_nodes(cursor, query.sql)
    if nodes[-1]["error"] or any(map(_reaches_all_columns, nodes)):
        return None
    read = [node for node in nodes if node.get("type") == "BASE_TABLE"]
    known = {name.lower() for name in (*tables, *(n["key"] for n in nodes if n.get("key")))}
    if any(node["table_name"].lower() not in known for node in read):  # such as a catalog view
        return None
    # Where a column should be, a table's name stands for its whole row.
    rows = {(node["alias"] or node["table_name"]).lower() for node in read}
    if any(node["column_names"][-1].lower() in rows for node in nodes if "column_names" in node):
        return None
    # A table's name also stands for its whole row before a method call, as in `t.to_json()`.
    for name, dot, bracket in zip(query.tokens, query.tokens[1:], query.tokens[3:], strict=False):
        if name.name.lower() in rows and (dot.word, bracket.word) == (".", "("):
            return None
    return {token.name.lower() for token in query.tokens}


def may_open_files(cursor: Cursor, query: Statement) -> bool:
    """Return True if a query can neither write a file nor learn its path, by its syntax tree.

    A SELECT can write through a `COPY` in its `WITH` clause, or through a table function. The paths
    are in the database's settings, and in the SQL of its views.
    """
    if query.kind != "SELECT" or len(query.tokens) > _MOST_TOKENS or not knows_syntax_trees():
        return False
    nodes = _syntax_nodes(cursor, query.sql)
    kinds = {kind for node in nodes if isinstance(kind := node.get("type"), str)}
    statements = {kind for kind in kinds if kind.endswith("_NODE")}
    is_select = "SELECT_NODE" in statements and statements <= _READING_NODES
    names = (name for node in nodes for name in node.get("path", ()))
    return is_select and "TABLE_FUNCTION" not in kinds and not any(map(_CATALOG.fullmatch, names))


@lru_cache(maxsize=1)  # two checks read the tree of one request
def _syntax_nodes(cursor: Cursor, sql: str) -> Sequence[dict[str, Any]]:
    """Return every node of a query's syntax tree. The root is last."""
    nodes: list[dict[str, Any]] = []
    json.loads(serialized(cursor, "sql", sql), object_hook=nodes.append)
    return nodes


def _plainly_selects_all(tokens: Sequence[Token]) -> bool:
    """Recognize `SELECT *` and a bare `FROM t`, which saves parsing them into a syntax tree."""
    selected = [after.word for token, after in itertools.pairwise(tokens) if token.word == "SELECT"]
    return not selected or selected[0] == "*"


def _reaches_all_columns(node: dict[str, Any]) -> bool:
    """Return whether a node of the syntax tree can use columns without naming them."""
    by_place = node.get("column_name_alias") or node.get("ref_type") == "NATURAL"
    return bool(by_place) or node.get("type") in _REACH_ALL_COLUMNS


def needed_columns(names: Sequence[str], words: Words) -> dict[str, int]:
    """Return the position of each column that is named in `words`, by the column's name.

    If none is named, return the last column, since even a count of rows needs one column.
    """
    places = {name: place for place, name in enumerate(names)}
    needed = {name: at for name, at in places.items() if words is None or name.lower() in words}
    return needed or dict(list(places.items())[-1:])
