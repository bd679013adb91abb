"""Formatting helpers that many messages share."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_FIRST_LINE = 60  # characters


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Keep line breaks and tabs, and escape the characters that could hide or reorder text."""
    lines = re.split(r"\r\n?|\n", text)  # a carriage return alone also ends a comment in SQL
    return "\n".join(map(one_line, lines))


def one_line(text: str) -> str:
    """Escape line breaks and all other unprintable characters, except tabs."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text
    )


def first_line(source: str) -> str:
    """Return the start of the first line that has any text, by which a reader knows a cell."""
    line = source.lstrip().partition("\n")[0].rstrip()
    return line if len(line) <= _FIRST_LINE else line[:_FIRST_LINE] + "…"


def first_paragraph(description: str) -> str:
    """Return a description's summary on one line, since a sentence may wrap in a docstring."""
    return " ".join(description.strip().partition("\n\n")[0].split())


def whole_words(text: str, length: int, ending: str = " …") -> str:
    """Truncate `text` between two words, because half of a secret would slip past a redactor."""
    return text if len(text) <= length else text[:length].rpartition(" ")[0] + ending


def did_you_mean(typed: str, known: Iterable[str]) -> str | None:
    """Return a sentence that suggests the closest name in `known`, or None if none is close."""
    from difflib import get_close_matches  # only a mistake pays for this import

    near = get_close_matches(typed[:100], list(known), n=1)
    return f"Did you mean {near[0]}?" if near else None


def describe_validation_error(error: "ValidationError") -> str:
    """Return the location and reason of the first error, without the value, which may be secret."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}".removeprefix(": ")
