"""Reading the line of a magic."""

import re
from argparse import ArgumentParser, Namespace
from typing import Any, NoReturn

from jupyter_mcp.errors import UsageError
from jupyter_mcp.redaction import scrub

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+|(?P<unclosed>["'])""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


def split(line: str) -> list[str]:
    """The words of `line`, up to one that starts with `#`.

    Quotes group, as in a shell, but a backslash is only a backslash, for Windows paths.
    """
    words = []
    for word in _WORD.finditer(line):
        if word[0].startswith("#"):
            break
        if quote := word["unclosed"]:
            raise UsageError(
                f"The {quote} at column {word.start() + 1} is never closed. Close it, or put the "
                "whole word in the other kind of quote."
            )
        words.append(_QUOTED.sub(r"\1\2", word[0]))
    return words


class Parser(ArgumentParser):
    """An argument parser that raises `UsageError`, where the usual one would end the process."""

    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(prog, add_help=False, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {scrub(message)}. See %mcp help.")

    def parse_line(self, line: str) -> Namespace:
        return self.parse_intermixed_args(split(line))
