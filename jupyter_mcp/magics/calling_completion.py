"""Tab completion for the magics that call other servers.

Completion may connect to a server, but it never shows output, asks for input or waits long.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

from jupyter_mcp.api.connecting import SELF, connect
from jupyter_mcp.client import registry
from jupyter_mcp.client.calls import Calls, prompt_schema
from jupyter_mcp.client.listings import uri_of
from jupyter_mcp.client.schemas import Schema
from jupyter_mcp.client.waiting import WaitingCell, wait_briefly
from jupyter_mcp.errors import UsageError

_MAGIC = re.compile(r"%%?mcp(?:_(call)| +(tools|resources|prompts|read|prompt|disconnect)) (.*)")


def complete(line_to_cursor: str, cell_text: str) -> list[str]:
    """Return the completions of the word before the cursor: a server, tool, parameter or value."""
    word = re.split(r"\s", line_to_cursor)[-1]
    before = line_to_cursor.removesuffix(word)
    magic = _MAGIC.search(before)
    in_body = magic is None
    if in_body:
        magic = _MAGIC.match(cell_text.lstrip())
    if magic is None:
        return []
    command = magic[1] or magic[2]
    words = magic[3].split()
    if not words:
        return _with_prefix(word, [] if in_body else dict.fromkeys([*registry.servers(), SELF]))

    async def work(cell: WaitingCell) -> Iterable[str]:
        if command != "call":
            return await _subcommand_candidates(cell, calls, command, words[1:], word)
        tools = await calls.list_tools(cell)
        if len(words) == 1:
            return [] if in_body else tools
        if words[1] not in tools:
            return []
        schema = tools[words[1]].schema
        return (
            _body_candidates(schema, before)
            if in_body
            else _line_candidates(schema, words[2:], word)
        )

    try:
        calls = connect(words[0], lazy=True).calls
        return _with_prefix(word, wait_briefly(work) or [])
    except UsageError:
        return []


def _with_prefix(word: str, candidates: Iterable[str]) -> list[str]:
    return [candidate for candidate in candidates if candidate.startswith(word)]


async def _subcommand_candidates(
    cell: WaitingCell, calls: Calls, command: str, words: list[str], word: str
) -> Iterable[str]:
    """Return the candidates for `%mcp read` or `%mcp prompt`. `words` follow the server's name."""
    if command == "read" and not words:
        resources = await calls.resources(cell)
        return (uri_of(resource).partition("{")[0] for resource in resources)
    if command != "prompt":
        return []
    prompts = {prompt.name: prompt for prompt in await calls.prompts(cell)}
    if not words:
        return prompts
    if words[0] not in prompts:
        return []
    name, equals, start = word.partition("=")
    if not equals:
        return _line_candidates(Schema.of(prompt_schema(prompts[words[0]])), words[1:], word)
    given = dict(pair.split("=", 1) for pair in words[1:] if "=" in pair)
    values = await calls.complete(cell, words[0], name, start, given)
    return (f"{name}={_quoted(value)}" for value in values)


def _line_candidates(schema: Schema, pairs: list[str], word: str) -> Iterable[str]:
    """Return the unused `name=` words, or a parameter's values once `word` has its `=`."""
    name, equals, _ = word.partition("=")
    if equals:
        return (f"{name}={_quoted(value)}" for value in _allowed_values(schema.member(name)))
    given = {pair.partition("=")[0] for pair in pairs}
    return (f"{name}=" for name in schema.properties if name not in given)


def _body_candidates(schema: Schema, before: str) -> Iterable[str]:
    """Return `name: ` at the start of a line in the cell's body, or that parameter's values."""
    if not before:
        return (f"{name}: " for name in schema.properties)
    return _allowed_values(schema.member(before.rstrip(":= \t")))


def _allowed_values(field: Schema) -> list[str]:
    choices: list[Any] = field.choices or ([True, False] if "boolean" in field.types else [])
    return [choice if isinstance(choice, str) else json.dumps(choice) for choice in choices]


def _quoted(value: str) -> str:
    return f'"{value}"' if re.search(r"[\s']", value) else value
