"""The subcommands of `%mcp` and the cell magics, with the module that implements each."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain

from IPython.core.interactiveshell import InteractiveShell

from jupyter_mcp.errors import UsageError
from jupyter_mcp.magics.parsing import Parser
from jupyter_mcp.system.imports import import_quickly
from jupyter_mcp.system.wording import did_you_mean

WORDS = {
    "serving": ("serve", "add", "remove", "status", "log", "stop", "install", "uninstall", "help"),
    "sharing": ("share", "history", "apply", "undo", "keep"),
    "calling": ("connect", "tools", "resources", "prompts", "read", "prompt", "disconnect"),
}
"""Each of these modules has a `Command` for each of its words, in its `COMMANDS`."""

CELL_MAGICS = {"mcp_tool": "serving", "mcp_sql": "sharing", "mcp_call": "calling"}
"""Each of these modules has a function `cell_parser`."""

TOPICS = (*chain(*WORDS.values()), *CELL_MAGICS)
"""Everything that `%mcp help` explains."""


@dataclass(frozen=True)
class Command:
    """One subcommand of `%mcp`.

    Attributes:
        run: Does the work, given the parsed line. Its docstring is the subcommand's help text.
        synopsis: What follows the subcommand's word.
        add_arguments: Declares the subcommand's arguments on a parser.
    """

    run: Callable[[InteractiveShell, Namespace], object]
    synopsis: str = ""
    add_arguments: Callable[[Parser], object] | None = None


def command(word: str) -> Command:
    """Import and return the implementation of `%mcp WORD`."""
    for module, words in WORDS.items():
        if word in words:
            found: Command = import_quickly(f"{__package__}.{module}").COMMANDS[word]
            return found
    advice = did_you_mean(word, chain(*WORDS.values())) or "%mcp help lists what there is."
    raise UsageError(f"There is no %mcp {word}. {advice}")


@cache
def parser_of(topic: str) -> Parser:
    """Return the parser of a subcommand, such as `serve`, or of a cell magic, such as `mcp_sql`."""
    if topic in CELL_MAGICS:
        parser: Parser = import_quickly(f"{__package__}.{CELL_MAGICS[topic]}").cell_parser()
        return parser
    found = command(topic)
    parser = Parser(f"%mcp {topic}", found.synopsis, inspect.getdoc(found.run) or "")
    if found.add_arguments:
        found.add_arguments(parser)
    return parser


def help_text(topic: str | None = None) -> str:
    """Explain one subcommand or cell magic, or list them all."""
    if topic is not None:
        return parser_of(topic.lstrip("%")).format_help().rstrip()
    lines = []
    for group, topics in {**WORDS, "cells": CELL_MAGICS}.items():
        lines.append(group.capitalize())
        for parser in map(parser_of, topics):
            summary = (parser.description or "").partition("\n")[0]
            lines.append(f"  {parser.synopsis.removesuffix(' [OPTION ...]'):<42}{summary}")
    return "\n".join([*lines, "", "%mcp help WORD explains one of these, with its options."])
