"""Refuses to rank categories by the alphabet when they have an order of their own.

DuckDB sorts an ENUM in its own order, as frames do, but compares it with a written value as text.
In the copy of a table that a plan writes, categories are text throughout.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.names import literal, quote
from jupyter_mcp.data.tokens import Statement, Token
from jupyter_mcp.errors import ToolError

_RANKS = re.compile(rb"<(?!>)|>|BETWEEN\b", re.I)
_SORTS = re.compile(r"ORDER|(ARG_?)?(MIN|MAX)(_BY|_NULL)?|LEAST|GREATEST|MEDIAN|QUANTILE(_DISC)?")


def check_comparisons(cursor: Cursor, view: str, statements: Sequence[Statement]) -> None:
    """Refuse to compare such categories of `view` for order with a text, under any name."""
    compared = [
        (subject.name.lower(), text.name)
        for statement in statements
        for pair in _compared(statement)
        for subject, text in (pair, pair[::-1])
        if text.word.startswith("'")
    ]
    if not compared:
        return
    table = cursor.sql(f"FROM {quote(view)}")
    columns = {name.lower() for name in table.columns}
    for name, values in _ordered(table):
        if any(s == name.lower() or (s not in columns and text in values) for s, text in compared):
            raise _refusal(name, values, f"List those that you mean: {quote(name)} IN (…).")


def check_copy(table: Relation, statements: Sequence[Statement]) -> None:
    """Refuse to sort or compare such categories of `table`, which a plan is about to write."""
    ranked = {name for statement in statements for name in _ranked(statement)}
    for name, values in _ordered(table) if ranked else ():
        if name.lower() in ranked:
            advice = f"Rank them by their place: list_position([…], {quote(name)})."
            raise _refusal(name, values, advice)


def _ordered(table: Relation) -> Iterator[tuple[str, list[str]]]:
    """The columns whose categories are not in the order of the alphabet."""
    for name, kind in zip(table.columns, table.types, strict=True):
        children: Any = kind.children if kind.id == "enum" else None
        if children and (values := children[0][1]) != sorted(values):
            yield name, values


def _refusal(name: str, values: list[str], advice: str) -> ToolError:
    order = ", ".join(map(literal, values[:50]))[:1000]
    return ToolError(
        f"SQL would compare {quote(name)} by the alphabet, but its categories are in the order "
        f"{order}. {advice}",
        "UNSUPPORTED_SQL",
    )


def _compared(statement: Statement) -> Iterator[tuple[Token, Token]]:
    """What stands on either side of each comparison for order."""
    source = statement.sql.encode()
    tokens = [token for token in statement.tokens if token.word != "NOT"]
    for at, sign in enumerate(tokens[1:-1], 1):
        if _RANKS.match(source, sign.start):
            right, *rest = tokens[at + 1 : at + 4]
            yield tokens[at - 1], rest[-1] if rest and rest[0].word == "." else right


def _ranked(statement: Statement) -> set[str]:
    """The names, in lower case, that are compared or sorted, and those that they are aliases of."""
    tokens = statement.tokens
    ranked = [token for pair in _compared(statement) for token in pair]
    for at, token in enumerate(tokens):
        if _SORTS.fullmatch(token.word):
            ranked += _keys(tokens[at + 2 :], token.depth + (token.word != "ORDER"))
    names = {token.name.lower() for token in ranked}
    for name, keyword, alias in reversed(list(zip(tokens, tokens[1:], tokens[2:], strict=False))):
        if keyword.word == "AS" and alias.name.lower() in names:
            names.add(name.name.lower())
    by_place = any(
        by.word == "BY" and order.word == "ORDER" and (key.word.isdigit() or key.word == "ALL")
        for order, by, key in zip(tokens, tokens[1:], tokens[2:], strict=False)
    )
    return {token.name.lower() for token in tokens} if by_place else names


def _keys(tokens: Sequence[Token], depth: int) -> Iterator[Token]:
    """The start of `tokens` that is at `depth`, without what is further inside brackets."""
    return (t for t in takewhile(lambda t: t.depth >= depth, tokens) if t.depth == depth)
