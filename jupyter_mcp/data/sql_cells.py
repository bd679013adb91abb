"""The text of a `%%mcp_sql` cell that repeats a change: how it is written, and how it is read.

A host wrote the SQL or the imported text, so that text only ever goes into the body of the cell
magic, or into a file. The magic's line holds our own flags, Python names, and JSON on one line.
"""

import json
import re
from dataclasses import asdict, dataclass

import duckdb

from jupyter_mcp.data.formats.grids import Format, Reading
from jupyter_mcp.system.wording import one_line

MAGIC = "%%mcp_sql"

# IPython strips what looks like a prompt, and empties a line that has only white space.
# A first "--" would pass for one of our comments.
_FRAGILE = re.compile(r"(?m)^[ \t]*(?:>>>|\.\.\.|In \[)|^[^\S\n]+$|\A--")
_COMMENTS = re.compile(r"(?:-- .*\n)*")
_CHANGE_ID = re.compile(r"-- (change_[0-9a-f]+)\b")
_UNREPEATABLE = re.compile(
    r"(?i)(?:now|today|ago|random|uuid(?:v[47])?|gen_random_uuid|transaction_timestamp"
    r"|(?:get_)?current_(?:local)?time(?:stamp)?)(?=\s*\()"
    r"|(?:current_(?:date|time|timestamp)|localtime(?:stamp)?|using\s+sample|tablesample)\b"
    r"|age(?=\s*\([^,()]*\))"
)


@dataclass(frozen=True)
class ImportSource:
    """The arguments of an import, from which the same table can be made again."""

    table: str
    form: Format
    content: str
    reading: Reading

    def flags(self) -> list[str]:
        """Return the words of the magic's line. The JSON must be the last word of that line."""
        defaults = asdict(Reading())
        given = {
            key: value for key, value in asdict(self.reading).items() if value != defaults[key]
        }
        return [f"--import {self.form} -o {self.table}", *([json.dumps(given)] if given else [])]


def write_cell(flags: list[str], comments: list[str], text: str = "") -> str:
    """Return the source of a cell, with `text` escaped if an editor or IPython could alter it."""
    lines = text.split("\n")
    if _FRAGILE.search(text) or any(one_line(line) != line for line in lines):
        flags = ["--escaped", *flags]
        text = "\n".join(one_line(line.replace("\\", "\\\\")) for line in lines)
        text = _FRAGILE.sub(lambda found: f"\\u{ord(found[0][0]):04x}{found[0][1:]}", text)
    heading = [" ".join([MAGIC, *flags]), *(f"-- {one_line(comment)}" for comment in comments)]
    return "\n".join([*heading, text] if text else heading)


def read_body(body: str, escaped: bool) -> tuple[str | None, str]:
    """Return the id of the change that a cell's comments name, if any, and the text under them."""
    named = _CHANGE_ID.match(body)
    text = _COMMENTS.sub("", body, count=1)
    if escaped:
        text = text.encode("latin-1", "backslashreplace").decode("unicode_escape")
    return (named[1] if named else None), text


def unrepeatable(sql: str) -> list[str]:
    """Return the words of `sql` that give another value each time, such as `now`."""
    source = sql.encode()
    found = (
        _UNREPEATABLE.match(source[start : start + 200].decode(errors="ignore"))
        for start, _ in duckdb.tokenize(sql)
    )
    return list(dict.fromkeys(" ".join(match[0].lower().split()) for match in found if match))
