"""Parse the arguments on a magic's line. Help and Tab completion read the same parsers."""

import keyword
from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from typing import NoReturn

from jupyter_mcp.errors import UsageError
from jupyter_mcp.redaction import scrub
from jupyter_mcp.system.quoting import split


class Parser(ArgumentParser):
    """An argument parser that raises `UsageError`, where the usual one would end the process.

    Args:
        magic: The magic as the user types it, such as `%mcp serve` or `%%mcp_sql`.
        synopsis: What follows the magic, such as `[FUNC ...] [OPTION ...]`.
        description: The help text. Its first line stands in the list that `%mcp help` prints.
    """

    def __init__(self, magic: str, synopsis: str = "", description: str = "") -> None:
        self.synopsis = f"{magic} {synopsis}".rstrip()
        self._takes_a_command = False
        super().__init__(
            magic,
            usage=self.synopsis.replace("%", "%%"),
            description=description,
            formatter_class=RawDescriptionHelpFormatter,
            add_help=False,
            allow_abbrev=False,
        )

    @property
    def arguments(self) -> list[Action]:
        return self._actions

    def add_trailing_command(self) -> None:
        """Collect the words after `--` as `command`, without reading options among them."""
        self._takes_a_command = True

    def error(self, message: str) -> NoReturn:
        topic = self.prog.split()[-1].lstrip("%")
        raise UsageError(f"{self.prog}: {scrub(message)}. See %mcp help {topic}.")

    def parse_line(self, line: str) -> Namespace:
        words = split(line)
        if not self._takes_a_command:
            return self.parse_intermixed_args(words)
        end = words.index("--") if "--" in words else len(words)
        return self.parse_intermixed_args(words[:end], Namespace(command=words[end + 1 :]))


def check_output_name(name: str | None) -> None:
    """Raise UsageError unless the `name` after `-o`, if there is one, can be a variable's."""
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(f"-o takes the name of a variable, not {scrub(name)!r}.")


def without_commas(words: list[str]) -> list[str]:
    """Return the names in `words`, which the user may have separated by commas too."""
    return [name for word in words for name in word.split(",") if name]
