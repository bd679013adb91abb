"""Quotes names and text for SQL, and matches names as SQL does, ignoring case.

Any name or text from a host or a table goes through `quote` or `literal`, so it is never run as
SQL.
"""

import json
from collections.abc import Collection, Iterable, Sequence

from jupyter_mcp.errors import ToolError


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Quote `text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def column_names(labels: Iterable[object]) -> list[str]:
    """Give each label a distinct SQL name. SQL ignores case, so `A` after `a` becomes `A_2`."""
    wanted = [_text(label) or f"column_{place}" for place, label in enumerate(labels, 1)]
    reserved = {name.lower() for name in wanted}
    taken = {"rowid"}  # a column of this name would hide DuckDB's row ids, which previews use
    numbers: dict[str, int] = {}
    names = []
    for name in wanted:
        stem, key = name, name.lower()
        while name.lower() in (taken if name == stem else reserved):
            numbers[key] = numbers.get(key, 1) + 1
            name = f"{stem}_{numbers[key]}"
        taken.add(name.lower())
        reserved.add(name.lower())
        names.append(name)
    return names


def _text(label: object) -> str:
    """Return a label as text that SQL can hold. A tuple's parts are joined with underscores."""
    parts = label if isinstance(label, tuple) else (label,)
    text = "_".join(filter(None, (str(part) for part in parts if part is not None)))
    return text.replace("\0", " ").encode(errors="replace").decode()


def find(name: str, names: Collection[str]) -> str | None:
    """Return the member of `names` that matches `name`, exactly or else ignoring case.

    Return None if there is no match, and raise `ToolError` if there are several.
    """
    if name in names:
        return name
    alike = [other for other in names if other.lower() == name.lower()]
    if len(alike) > 1:
        raise ToolError(f"{name} could be {' or '.join(alike)}. Write it in its exact case.")
    return alike[0] if alike else None


def no_such_table(name: str, names: Collection[str]) -> ToolError:
    choices = f"The tables are: {', '.join(names)}." if names else "There are no tables here."
    advice = (
        "The tool list_tables, if you have it, shows every database. "
        "The notebook's user can share more with %mcp share NAME."
    )
    return ToolError(f"There is no shared table {quote(name)}. {choices} {advice}", "NOT_FOUND")


def text_column(texts: Sequence[str | None]) -> str:
    """Return an SQL expression that yields one row for each of `texts`.

    The values are passed as one JSON string, because DuckDB converts a Python list slowly, value by
    value.
    """
    listed = literal(json.dumps(texts, ensure_ascii=False))
    return f"""unnest(from_json({listed}, '["VARCHAR"]'))"""
