"""Find out which table a SQL statement writes, and how.

This is bookkeeping and not a security check: whatever a statement says, it can only reach the
scratch tables in the engine.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.parser import Statement, Token, tokenized
from jupyter_mcp.errors import ToolError

_OPENINGS = re.compile(
    r"(?:INSERT INTO|UPDATE|DELETE FROM|TRUNCATE(?: TABLE)?|(?:ALTER|DROP) TABLE(?: IF EXISTS)?"
    r"|CREATE(?: OR REPLACE)? TABLE(?: IF NOT EXISTS)?) "
)
_CREATES_TEMPORARY = re.compile(r"CREATE(?: OR REPLACE)? TEMP(?:ORARY)? TABLE ")
_VERBS = ("INSERT", "UPDATE", "DELETE", "TRUNCATE", "ALTER", "CREATE", "DROP", "MERGE", "COPY")
_KINDS = ("INSERT", "UPDATE", "DELETE", "ALTER", "CREATE", "DROP", "MULTI")
_MAY_READ_UNNAMED_COLUMNS = re.compile(
    r"FROM|TABLE|COLUMNS|(?:UN)?PIVOT\w*|SUMMARIZE|DESC(?:RIBE)?|SHOW|.*#.*"
)
# This pattern reads tokens that are joined by NUL, which no SQL contains.
_FROM_WITHOUT_TABLE = re.compile(r"\0(?:IS(?:\0NOT)?\0DISTINCT|EXTRACT\0\(\0\w+)\0FROM(?=\0)")
_DECLARES_MORE = {
    *("AS", "CHECK", "COLLATE", "CONSTRAINT", "FOREIGN", "GENERATED", "NULL", "PRIMARY"),
    *("REFERENCES", "UNIQUE", "."),  # a dot names a field of a STRUCT
}


@dataclass(frozen=True)
class Assignment:
    """One `column = value` of an UPDATE. The value is `statement.tokens[start:stop]`."""

    column: str
    start: int
    stop: int


@dataclass(frozen=True)
class Write:
    """A statement that writes to a table.

    Attributes:
        verb: The keyword that says how, such as INSERT or ALTER.
        place: The index of the token that names the table.
    """

    statement: Statement
    verb: str
    place: int

    @property
    def table(self) -> str:
        return self.statement.tokens[self.place].name

    @property
    def rest(self) -> list[Token]:
        """The tokens after the table's name."""
        return list(self.statement.tokens[self.place + 1 :])

    def find(self, word: str) -> int | None:
        """Return the index of the token `word` after the table's name, outside all brackets."""
        places = enumerate(self.rest, self.place + 1)
        return next((at for at, token in places if (token.word, token.depth) == (word, 0)), None)

    @property
    def alias(self) -> str:
        """The name by which an UPDATE refers to its table: the alias, or the table's name."""
        return self.statement.tokens[(self.find("SET") or 0) - 1].name

    @property
    def replaces(self) -> bool:
        """Whether this is CREATE OR REPLACE TABLE."""
        return self.verb == "CREATE" and self.statement.tokens[self.place - 2].word == "REPLACE"

    @property
    def renames_table(self) -> bool:
        return self.verb == "ALTER" and [token.word for token in self.rest[:2]] == ["RENAME", "TO"]

    def is_self_contained(self) -> bool:
        """Return True for an UPDATE, DELETE or ALTER that reads no table but the one it writes."""
        if self.statement.tokens[0].word not in ("UPDATE", "DELETE", "ALTER") or self.renames_table:
            return False
        if self.verb == "DELETE" and self.find("USING"):
            return False
        words = _FROM_WITHOUT_TABLE.sub("", "\0".join(token.word for token in self.rest))
        return not any(map(_MAY_READ_UNNAMED_COLUMNS.fullmatch, words.split("\0")))

    def writes_only_columns(self) -> bool:
        """Return True for a self-contained UPDATE, and for an ALTER of a column's name or type.

        Adding and dropping a column count too. A default, a constraint or a collation does not.
        """
        words = {token.word for token in self.rest}
        if not self.is_self_contained() or "DEFAULT" in words:
            return False
        if self.verb != "ALTER":
            return self.verb == "UPDATE"
        declaration = self.statement.tokens[self.place + 1 : self.find("USING")]
        is_plain = _DECLARES_MORE.isdisjoint(token.word for token in declaration)
        action = self.rest[0].word
        return is_plain and (action in ("ADD", "DROP", "RENAME") or bool(self.type_change()))

    def as_updates_of_new_columns(self) -> list["Write"]:
        """Turn `CREATE OR REPLACE TABLE t AS SELECT *, a AS x FROM t` into `UPDATE t SET x = a`.

        Return one UPDATE for each new column, or nothing for a statement of any other form.
        """
        tokens = self.statement.tokens
        start, end = self.place + 4, len(tokens) - 2
        opening = [token.word for token in tokens[self.place + 1 : start + 1]]
        if not self.replaces or opening != ["AS", "SELECT", "*", ","]:
            return []
        if tokens[end].word != "FROM" or tokens[-1].name.lower() != self.table.lower():
            return []
        commas = [at for at in range(start, end) if (tokens[at].word, tokens[at].depth) == (",", 0)]
        updates = []
        for comma, stop in pairwise([*commas, end]):
            name = tokens[stop - 1].name
            if stop - comma < 4 or tokens[stop - 2].word != "AS" or name.lower() == "rowid":
                return []
            value = self.statement.text(comma + 1, stop - 2)
            sql = f"UPDATE {quote(self.table)} SET {quote(name)} = {value}"
            updates.append(Write(tokenized("UPDATE", sql), "UPDATE", place=1))
        return updates

    def creating_query(self) -> Statement | None:
        """Return the query of a CREATE TABLE … AS, or None if the statement has none."""
        at = self.find("AS")
        return tokenized("SELECT", self.statement.text(at + 1)) if at else None

    def type_change(self) -> tuple[str, str, str | None] | None:
        """Return the column, the type and the USING expression of ALTER COLUMN … TYPE.

        Return None for any other statement.
        """
        if self.verb != "ALTER" or self.rest[0].word != "ALTER":
            return None
        tokens = self.statement.tokens
        text = self.statement.text
        place = self.place + (3 if self.rest[1].word == "COLUMN" else 2)
        action = [token.word for token in tokens[place + 1 : place + 4]]
        if "TYPE" not in action:
            return None
        using = self.find("USING")
        sql_type = text(place + action.index("TYPE") + 2, using)
        return tokens[place].name, sql_type, None if using is None else text(using + 1)

    def as_query_to_check(self) -> Statement | None:
        """Return a statement that computes the same values, for the plan checks to inspect.

        An ALTER has no query plan, so a change of type is expressed as a SELECT. Return None for a
        DROP or another ALTER.
        """
        if type_change := self.type_change():
            column, sql_type, using = type_change
            value = f"({using or quote(column)}\n)"
            value = f"CAST({value} AS {sql_type}\n)" if sql_type else value
            return tokenized("SELECT", f"SELECT {value} FROM {quote(self.table)}")
        return None if self.verb in ("ALTER", "DROP") else self.statement

    def assignments(self) -> list[Assignment]:
        """Split the SET clause of an UPDATE at its commas."""
        tokens = self.statement.tokens
        edges = [self.find("SET") or 0]
        for at in range(edges[0] + 1, len(tokens)):
            word = "" if tokens[at].depth else tokens[at].word
            if word == "WHERE" or (word == "FROM" and tokens[at - 1].word != "DISTINCT"):
                edges.append(at)
                break
            if word == ",":
                edges.append(at)
        else:
            edges.append(len(tokens))
        spans = list(pairwise(edges))
        if any(stop - start < 4 or tokens[start + 2].word != "=" for start, stop in spans):
            raise unsupported("Write an UPDATE as SET a = …, b = …, with one column each.")
        return [Assignment(tokens[start + 1].name, start + 3, stop) for start, stop in spans]


def unsupported(advice: str) -> ToolError:
    """Return the error for SQL that a plan cannot contain."""
    return ToolError(advice, "UNSUPPORTED_SQL")


def as_write(statement: Statement) -> Write | None:
    """Return `statement` as a `Write`, or None if it is a query.

    Raise `ToolError` for a statement whose effect on the tables a preview could not follow.
    """
    words = [token.word for token in statement.tokens]
    for before, bracket, word in zip(words, words[1:], words[2:], strict=False):
        if before in ("AS", "MATERIALIZED") and bracket == "(" and word in _VERBS:
            raise unsupported(f"Make the {word} a statement of its own, not a part of a WITH.")
    if statement.is_query and statement.kind == "SELECT":
        return None
    verbs = (
        at for at, token in enumerate(statement.tokens) if token.word in _VERBS and not token.depth
    )
    start = next(verbs, None)
    if start is None and statement.is_query:
        return None
    if _CREATES_TEMPORARY.match(" ".join(words[:6])):
        raise unsupported("Leave TEMP out, and DROP the table at the end of the same SQL.")
    opening = None if start is None else _OPENINGS.match(" ".join(words[start : start + 8]))
    if start is None or not opening or statement.kind not in _KINDS:
        raise unsupported(
            "Only INSERT INTO, UPDATE, DELETE FROM, ALTER TABLE, CREATE TABLE, DROP TABLE and "
            f"SELECT can run here, and this is none of them: {statement.text(0)[:80]}"
        )
    write = Write(statement, words[start], start + opening[0].count(" "))
    _check_clauses(write, words)
    return write


def _check_clauses(write: Write, words: list[str]) -> None:
    """Raise `ToolError` for a clause that a preview could not follow, in a supported statement."""
    if write.rest and write.rest[0].word == ".":
        raise unsupported("Name the table alone, with no schema, and choose with `database`.")
    if write.find("RETURNING"):
        raise unsupported("Leave RETURNING out, and add a SELECT after the statement instead.")
    if write.verb == "ALTER" and write.find(","):
        raise unsupported("Give each ALTER TABLE one action.")
    if write.verb == "UPDATE" and ("COLUMNS", "(") in pairwise(words):
        raise unsupported("Name the columns in an UPDATE, in place of COLUMNS(…).")
