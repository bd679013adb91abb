"""Refuses to rank categories by the alphabet when they have an order of their own.

DuckDB sorts an ENUM in its own order, as frames do, but compares it with a written value as text.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.names import literal, quote
from jupyter_mcp.data.tokens import Statement
from jupyter_mcp.errors import ToolError

_RANKS = re.compile(rb"<(?!>)|>|BETWEEN\b", re.I)


def check_categories(cursor: Cursor, table: str, statements: Iterable[Statement]) -> None:
    """Refuse `statements` if they must be, for what they do with the view `table`."""
    if not (ranked := {name for statement in statements for name in _ranked(statement)}):
        return
    relation = cursor.sql(f"FROM {quote(table)}")
    for name, kind in zip(relation.columns, relation.types, strict=True):
        if kind.id == "enum" and name.lower() in ranked:
            children: list[Any] = kind.children
            if (values := children[0][1]) != sorted(values):
                order = ", ".join(map(literal, values[:50]))[:1000]
                raise ToolError(
                    f"SQL would compare {quote(name)} by the alphabet, but its categories are in "
                    f"the order {order}. List those that you mean: {quote(name)} IN (…).",
                    "UNSUPPORTED_SQL",
                )


def _ranked(statement: Statement) -> Iterator[str]:
    """The names, in lower case, that are compared for order with a text."""
    source = statement.sql.encode()
    tokens = [token for token in statement.tokens if token.word != "NOT"]
    for at, sign in enumerate(tokens[1:-1], 1):
        if _RANKS.match(source, sign.start):
            left, right, *rest = tokens[at - 1], *tokens[at + 1 : at + 4]
            if right.word.startswith("'"):
                yield left.name.lower()
            elif left.word.startswith("'"):
                yield (rest[-1] if rest and rest[0].word == "." else right).name.lower()
