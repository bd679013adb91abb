"""The time zone in which some SQL runs, which is that of its columns.

To DuckDB a time with a zone is only an instant. Its date, its hour, and the meaning of a time that
is written beside it, all follow one setting.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import time, timezone, tzinfo
from functools import cache

import duckdb

from jupyter_mcp.data.tokens import Statement, Token
from jupyter_mcp.errors import ToolError

UTC = "UTC"
ZONED_TYPES = ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")

_OFFSET = re.compile(r"([+-]\d\d):?(\d\d)?")
# How dateutil names zones.
_FILE = re.compile(r"tzfile\('(?:.*zoneinfo[^/]*/)?(.*)'\)")
_LOCAL = ("tzlocal()", "tzfile('/etc/localtime')")


def zone_name(zone: tzinfo | str) -> str:
    """What DuckDB calls a frame's zone. Of `UTC+05:30` it would drop the minutes."""
    name = str(zone)
    if name in _LOCAL:
        name = _local_zone()
    elif file := _FILE.fullmatch(name):
        name = file[1]
    elif isinstance(zone, tzinfo) and (offset := zone.utcoffset(None)) is not None:
        name = time(tzinfo=timezone(offset)).strftime("%z")
    if fixed := _OFFSET.fullmatch(name):
        hours, minutes = fixed[1], fixed[2] or "00"
        # The names under Etc count westwards.
        name = f"Etc/GMT{-int(hours):+}" if minutes == "00" else f"GMT{hours}:{minutes}"
    return UTC if name.upper() in ("UTC", "ETC/UTC", "ETC/GMT+0") else name


@cache
def _local_zone() -> str:
    with duckdb.connect() as database:
        return database_zone(database)


def database_zone(cursor: duckdb.DuckDBPyConnection) -> str:
    return str(cursor.execute("SELECT current_setting('TimeZone')").fetchall()[0][0])


def known_to_python(zone: str) -> str:
    """The zone for values that leave SQL. Only DuckDB has names for offsets such as +05:30."""
    return UTC if zone.startswith("GMT") else zone


def common_zone(columns: Mapping[str, str]) -> str:
    """The zone in which to show a table, given that of each zoned column."""
    zones = set(columns.values())
    return zones.pop() if len(zones) == 1 else UTC


def choose_zone(statements: Sequence[Statement], tables: Iterable[Mapping[str, str]]) -> str:
    """The zone for `statements`, given that of each zoned column of their tables.

    Raises:
        ToolError: Any one zone could give a wrong result.
    """
    columns = {(name.lower(), zone) for table in tables for name, zone in table.items()}
    if not columns:
        return UTC
    words = {token.name.lower() for statement in statements for token in statement.tokens}
    uses_any = not words.isdisjoint(("columns", "#")) or any(
        _inserts_whole_rows(s.tokens) or _renames_by_place(s.tokens) for s in statements
    )
    named = {pair for pair in columns if pair[0] in words or uses_any}
    names, zones = {name for name, _ in named}, {zone for _, zone in named or columns}
    if len(zones) > 1:
        if names and not all(_states_its_zones(statement, names) for statement in statements):
            listed = ", ".join(f"{name} is in {zone}" for name, zone in sorted(named))
            raise ToolError(
                f"SQL works in one time zone at a time, but {listed}. Follow each use of them, "
                "and each time that is written to them, with AT TIME ZONE '…': a column's own "
                "zone for its dates and hours, or one zone for all to compare them.",
                "UNSUPPORTED_SQL",
            )
        return UTC
    return zones.pop()


def _inserts_whole_rows(tokens: Sequence[Token]) -> bool:
    return [token.word for token in tokens[:4:3]] == ["INSERT", "VALUES"]


def _renames_by_place(tokens: Sequence[Token]) -> bool:
    """Whether a table, a subquery or a CTE has a list of new names, as in `FROM t AS u(x, y)`."""
    words = ["", "", *(token.word for token in tokens), "", ""]
    for at, token in enumerate(tokens, 2):
        follows_table = words[at - 2] in ("FROM", "JOIN", ",", ".") and words[at - 1] not in "(+-"
        is_alias = token.is_identifier and (words[at - 1] in (")", "AS") or follows_table)
        heads_cte = words[at : at + 2] == [")", "AS"] and words[at + 2] in ("(", "MATERIALIZED")
        if heads_cte or (is_alias and words[at + 1] == "("):
            return True
    return False


def _states_its_zones(statement: Statement, names: set[str]) -> bool:
    words = ["", *(token.word for token in statement.tokens), ""]
    if not statement.is_query and "AT" in words:
        return True  # a column that is written to has to stand alone
    if _renames_by_place(statement.tokens) and "AT" not in words:
        return False
    return not _inserts_whole_rows(statement.tokens) and all(
        before == "AS" or after == "AT"
        for before, token, after in zip(words, statement.tokens, words[2:], strict=False)
        if token.name.lower() in names or token.word in ("COLUMNS", "#")
    )
