"""TOML, edited so that all but the changed table stays as the user typed it.

tomlkit takes the comment above a table for the end of the table before. Left to itself, it would
put a new table between the two, and delete that comment with the wrong table.
"""

import tomllib
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


class Toml:
    """The same three operations as `Json`."""

    def parse(self, text: str) -> Any:
        return tomllib.loads(text)

    def set(self, text: str, path: Sequence[str], value: Any) -> str:
        document = tomlkit.parse(text)
        table: Any = document
        rest = list(path)
        while len(rest) > 1 and rest[0] in table:
            table = table[rest.pop(0)]
        is_table = len(rest) > 1 or isinstance(value, dict)
        if is_table and rest[0] not in table and not isinstance(table, InlineTable):
            return f"{text.rstrip()}\n\n{tomlkit.dumps(_nest(path, value))}".lstrip()
        table[rest[0]] = _nest(rest[1:], value)
        return document.as_string()

    def remove(self, text: str, path: Sequence[str]) -> str:
        document = tomlkit.parse(text)
        parent: Any = reduce(getitem, path[:-1], document)
        del parent[path[-1]]
        old, new = text.split("\n"), document.as_string().split("\n")
        lines = []
        for change, *span in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if change != "equal":
                lines += [line for line in old[span[0] : span[1]] if line.lstrip().startswith("#")]
            lines += new[span[2] : span[3]]
        return "\n".join(lines).rstrip() + "\n"


def _nest(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nest(path[1:], value)} if path else value
