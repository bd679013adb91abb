"""Tab completion for the magics: their words and options, and the names that those take."""

import inspect
import re
from argparse import Action
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult
from IPython.core.interactiveshell import InteractiveShell

from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts import HOSTS
from jupyter_mcp.kernel.members import is_function, public_functions
from jupyter_mcp.magics.commands import TOPICS, WORDS, parser_of

_MAGIC_LINE = re.compile(r"\s*(?:[\w., ]+=\s*)?%%?(mcp(?:_call|_sql)?)\s+(.*)")


def match_magics(shell: InteractiveShell, context: CompletionContext) -> SimpleMatcherResult:
    """Offer completions to IPython, and suppress its own whenever there are candidates."""
    line = context.text_until_cursor
    word = re.split(r"\s", line)[-1]
    found = list(_candidates(shell, line, word, context.full_text))
    return {
        "completions": [SimpleCompletion(text) for text in found if text.startswith(word)],
        "matched_fragment": word,
        "suppress": bool(found),
    }


def _candidates(shell: InteractiveShell, line: str, word: str, cell: str) -> Iterable[str]:
    """Return the words that fit at the cursor, or none to leave completion to IPython."""
    magic = _MAGIC_LINE.match(line.removesuffix(word))
    if magic is None:
        return _from_servers(line, cell) if cell.startswith("%%mcp_call") else []
    topic, before = magic[1], magic[2].split()
    if topic == "mcp":
        if not before:
            return chain(*WORDS.values())
        topic, *before = before
    if topic not in TOPICS or "--" in before:
        return []
    arguments = parser_of(topic).arguments
    options = {flag: argument for argument in arguments for flag in argument.option_strings}
    if word.startswith("-"):
        return options
    if before and (option := options.get(before[-1])) and option.nargs != 0:
        return _values(option, shell, word)
    if topic in ("mcp_call", *WORDS["calling"]):
        return _from_servers(line, cell)
    positional = next((argument for argument in arguments if not argument.option_strings), None)
    return [name for name in _values(positional, shell, word) if name not in before]


def _from_servers(line: str, cell: str) -> list[str]:
    from jupyter_mcp.magics.calling_completion import complete

    return complete(line, cell)


def _values(argument: Action | None, shell: InteractiveShell, word: str) -> Iterable[str]:
    """Return the choices of `argument`, or the names of the kind that its metavar stands for."""
    if argument is None:
        return []
    if argument.choices:
        return argument.choices
    variables = {
        name: value
        for name, value in shell.user_ns.items()
        if not name.startswith("_") and name not in shell.user_ns_hidden
    }
    names: dict[object, Callable[[], Iterable[str]]] = {
        "FUNC": lambda: _functions(variables, word),
        "VAR": lambda: _data(variables),
        "SERVED": _served,
        "HOST": lambda: HOSTS,
        "WORD": lambda: TOPICS,
    }
    return names.get(argument.metavar, list)()


def _functions(variables: dict[str, Any], word: str) -> list[str]:
    """Return the notebook's functions, or after `pricing.` those of that module or object."""
    if owner := word.rpartition(".")[0]:
        with suppress(UsageError):
            return public_functions(owner, variables)
    return [name for name, value in variables.items() if is_function(value)]


def _data(variables: dict[str, Any]) -> list[str]:
    return [
        name
        for name, value in variables.items()
        if not (inspect.ismodule(value) or inspect.isclass(value) or is_function(value))
    ]


def _served() -> list[str]:
    from jupyter_mcp.api.sharing import current_sharing

    served = the_runtime().served
    names = [offer.entry.name for offer in served.registry.offers()]
    if "data" in served.providers:  # which is slow to load
        variables = current_sharing().data.variables
        names += [*variables.shared, *variables.given]
    return names
