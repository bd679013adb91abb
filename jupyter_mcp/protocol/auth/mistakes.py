"""Finds the tools and scopes of a new guest's token that may be mistyped.

A token can be made before its tools are served, so an unknown name is only a doubt. The command and
the panel each let the user overrule it.
"""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from jupyter_mcp.protocol.catalog import KINDS, Catalog, Entry
from jupyter_mcp.system.wording import did_you_mean

_BUILTIN_SCOPES = ("data", "write", "read", "edit", "exec", "metrics")
_NO_TOOLS = "none"  # the manual's name for a token that may call nothing


class Doubt(NamedTuple):
    """A message for the token's maker. `is_typo` says that a known name is nearly the same."""

    message: str
    is_typo: bool = False


def find_doubts(
    tools: Sequence[str], scopes: Sequence[str], catalogs: Sequence[Catalog]
) -> list[Doubt]:
    """Compare a token's globs and scopes with the catalogs of its notebooks that serve now."""
    entries: list[Entry] = [
        entry
        for catalog in catalogs
        for kind in KINDS
        for entry in getattr(catalog, kind)
        if not entry.folder_rights
    ]
    return [*_tool_doubts(tools, scopes, entries), *_scope_doubts(scopes, entries)]


def _tool_doubts(
    tools: Sequence[str], scopes: Sequence[str], entries: Sequence[Entry]
) -> Iterator[Doubt]:
    for glob in tools:
        matches = [entry for entry in entries if fnmatchcase(entry.name, glob)]
        missing_scopes = [set(entry.scopes) - set(scopes) for entry in matches]
        if matches and all(missing_scopes):
            needed = " and ".join(sorted(missing_scopes[0]))
            yield Doubt(f"The guest cannot use {matches[0].name} without the scope {needed}.")
        elif not matches and glob != _NO_TOOLS:
            fact = f"No tool that matches {glob!r} was found among those that are served now."
            yield _unknown(fact, glob, [entry.name for entry in entries])


def _scope_doubts(scopes: Sequence[str], entries: Sequence[Entry]) -> Iterator[Doubt]:
    known = sorted({*_BUILTIN_SCOPES, *(scope for entry in entries for scope in entry.scopes)})
    for scope in scopes:
        if scope not in known:
            fact = f"The scope {scope!r} is not one of the known scopes: {', '.join(known)}."
            yield _unknown(fact, scope, known)


def _unknown(fact: str, typed: str, known: Sequence[str]) -> Doubt:
    suggestion = did_you_mean(typed.lower(), known) or did_you_mean(typed, known)
    return Doubt(f"{fact} {suggestion}", is_typo=True) if suggestion else Doubt(fact)
