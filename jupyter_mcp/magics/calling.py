"""The magics that call other servers: `%mcp_call`, and the client subcommands of `%mcp`.

The docstring of each function in `COMMANDS` is the help text of its subcommand.
"""

from __future__ import annotations

import re
from argparse import SUPPRESS, Namespace
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from jupyter_mcp.api.connecting import SELF, TIMEOUT, connect, connect_from
from jupyter_mcp.client import registry
from jupyter_mcp.client.arguments import (
    Variables,
    looks_like_arguments,
    parse_body,
    parse_pairs,
    parse_text,
)
from jupyter_mcp.client.errors import BadArguments
from jupyter_mcp.client.listings import tools_listing
from jupyter_mcp.client.waiting import wait
from jupyter_mcp.errors import UsageError
from jupyter_mcp.magics.commands import Command, parser_of
from jupyter_mcp.magics.parsing import Parser, check_output_name
from jupyter_mcp.system.quoting import split

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from jupyter_mcp.client.result import Result
    from jupyter_mcp.client.server import ConnectedServer

_CALL_HELP = """\
Call a tool of a connected server.

A cell's body is `name: value` lines, a JSON object, or the text of the one required string.
A value that is exactly $name passes that variable. On one line:

%mcp_call SERVER TOOL [key=value ...]
%mcp_call TOOL TEXT    if only one server has the tool"""

# In the short form, options may come before and after the unquoted text.
_LEADING_OPTION = re.compile(r"(?:--text|(?:-o|--out)(?:[ =]+(?P<out>\S+))?)(?:\s+|$)")
_TRAILING_OPTION = re.compile(r"\s(?:--text|(?:-o|--out)[ =]+(?P<out>\S+))$")


def _connect_arguments(parser: Parser) -> None:
    parser.add_argument("words", nargs="*", help=SUPPRESS)
    parser.add_trailing_command()
    repeated: dict[str, Any] = {"action": "append", "default": []}

    add = parser.add_argument_group("with a URL").add_argument
    add("--header", metavar="'Name: value'", help="send this; ${VAR} is expanded", **repeated)
    add("--oauth", action="store_true", help="sign in through the browser")

    add = parser.add_argument_group("with a command, before the --").add_argument
    add("--env", metavar="NAME=value", help="set a variable for the program", **repeated)
    add("--inherit-env", metavar="NAME", help="pass on one of the kernel's variables", **repeated)
    add("--cwd", metavar="DIR", help="run the program in this folder")

    add = parser.add_argument_group("in place of either").add_argument
    add("--notebook", metavar="OTHER", help="connect to another serving notebook")
    add("--from", dest="source", metavar="HOST", help="take the servers of a host or a config file")

    add = parser.add_argument_group("with any of them").add_argument
    add("--lazy", action="store_true", help="connect on first use")
    silence = "how long the server may be silent (%(default)g)"
    add("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help=silence)


def _connect(shell: InteractiveShell, given: Namespace) -> None:
    """Connect to a server, and give it a name.

    %mcp connect NAME URL
    %mcp connect NAME -- COMMAND ...
    %mcp connect NAME --notebook OTHER
    %mcp connect --from HOST [NAME ...]
    """
    parser = parser_of("connect")
    options = {
        "command": given.command or None,
        "notebook": given.notebook,
        "headers": _parse_settings(given.header, ":", "--header 'Name: value'"),
        "oauth": given.oauth,
        "env": _parse_settings(given.env, "=", "--env NAME=value"),
        "inherit_env": given.inherit_env,
        "cwd": given.cwd,
    }
    common = {"lazy": given.lazy, "timeout": given.timeout}
    if given.source is not None:
        if any(options.values()):
            parser.error("--from takes only servers' names, --lazy and --timeout")
        outcomes = connect_from(given.source, *given.words, **common)
        if not outcomes:
            print(f"{given.source} has no servers to connect.")
        for outcome in outcomes.values():
            print(outcome)
    elif len(given.words) in (1, 2):
        url = given.words[1] if given.words[1:] else None
        print(connect(given.words[0], url, **options, **common))
    else:
        parser.error("write NAME URL, or NAME -- COMMAND with its arguments")


def _parse_settings(words: list[str], separator: str, form: str) -> dict[str, str]:
    """Split `NAME=value` or `Name: value` words into a dict. `form` is the usage for an error."""
    pairs = [word.partition(separator) for word in words]
    if not all(name and found for name, found, _ in pairs):
        raise UsageError(f"Write {form}.")  # do not quote the input, which may be a secret
    return {name.strip(): value for name, _, value in pairs}


def _server_argument(parser: Parser, nargs: str | None = None) -> None:
    meaning = "a connected server, or self for this notebook"
    parser.add_argument("server", nargs=nargs, metavar="SERVER", help=meaning)


def _tools(shell: InteractiveShell, given: Namespace) -> object:
    """List the tools of some servers, or of all."""
    names = given.server
    servers = {name: connect(name) for name in names} or registry.servers()
    if not servers:
        raise UsageError("No server is connected. Try %mcp connect NAME URL, or %mcp tools self.")
    listed = {
        name: server.calls if names or server.protocol_version else None
        for name, server in servers.items()
    }
    for calls in filter(None, listed.values()):
        wait(calls.list_tools)
    return tools_listing(listed)


def _resources(shell: InteractiveShell, given: Namespace) -> object:
    """List a server's resources and their templates."""
    return connect(given.server).resources()


def _prompts(shell: InteractiveShell, given: Namespace) -> object:
    """List a server's prompts."""
    return connect(given.server).prompts()


def _read_arguments(parser: Parser) -> None:
    _server_argument(parser)
    parser.add_argument("uri", metavar="URI", help="from %%mcp resources")


def _read(shell: InteractiveShell, given: Namespace) -> object:
    """Read a resource."""
    return connect(given.server).read(given.uri)


def _prompt_arguments(parser: Parser) -> None:
    _server_argument(parser)
    parser.add_argument("prompt", metavar="NAME", help="from %%mcp prompts")
    parser.add_argument("pairs", nargs="*", default=[], metavar="key=value", help="an argument")


def _prompt(shell: InteractiveShell, given: Namespace) -> object:
    """Fill in a prompt."""
    all_text = {"additionalProperties": {"type": "string"}}
    arguments = parse_pairs(given.pairs, all_text, shell.user_ns)
    return connect(given.server).prompt(given.prompt, arguments)


def _disconnect(shell: InteractiveShell, given: Namespace) -> None:
    """End the connection to a server, and its processes."""
    for name in given.server:
        if name in registry.servers() or not registry.was_registered(name):
            registry.find(name).disconnect()
        print(f"{name} is disconnected.")


COMMANDS = {
    "connect": Command(_connect, "NAME URL | NAME -- COMMAND", _connect_arguments),
    "tools": Command(_tools, "[SERVER ...]", partial(_server_argument, nargs="*")),
    "resources": Command(_resources, "SERVER", _server_argument),
    "prompts": Command(_prompts, "SERVER", _server_argument),
    "read": Command(_read, "SERVER URI", _read_arguments),
    "prompt": Command(_prompt, "SERVER NAME [key=value ...]", _prompt_arguments),
    "disconnect": Command(_disconnect, "SERVER ...", partial(_server_argument, nargs="+")),
}


def mcp_call(
    shell: InteractiveShell, line: str, cell: str | None, local_ns: dict[str, Any] | None
) -> Result | None:
    """Call a tool: SERVER TOOL [key=value ...] [-o VAR], with more arguments in the cell's body."""
    words = line.split(maxsplit=1)
    first = words[0] if words else ""
    variables = ChainMap(local_ns or {}, shell.user_ns)
    if first != SELF and (server := registry.server_with_tool(first)):
        tool = first
        text, out, as_text = _split_options("".join(words[1:]).strip())
        parse = partial(_parse_short_form, text, cell or "", as_text, variables)
    else:
        if first and first != SELF and not first.startswith(("-", "'", '"')):
            registry.find(first)  # report a misspelt name instead of a later stray quote
        given = _parse_call_line(line)
        server, tool, out = connect(given.server), given.tool, given.out
        parse = partial(_parse_long_form, given.pairs, cell, given.text, variables)
    check_output_name(out)

    result = _parse_and_call(server, tool, parse)
    if out is None:
        return result
    shell.user_ns[out] = result
    return None


def cell_parser() -> Parser:
    parser = Parser("%%mcp_call", "SERVER TOOL [key=value ...] [OPTION ...]", _CALL_HELP)
    _server_argument(parser)
    add = parser.add_argument
    add("tool", metavar="TOOL", help="from %%mcp tools")
    add("pairs", nargs="*", default=[], metavar="key=value", help="an argument")
    add("-o", "--out", metavar="VAR", help="store the result in VAR instead of showing it")
    add("--text", action="store_true", help="send the text as it is, even if it is like arguments")
    return parser


@lru_cache(maxsize=64)
def _parse_call_line(line: str) -> Namespace:
    """Parse the magic's line. The same line tends to be run many times, and argparse is slow."""
    return parser_of("mcp_call").parse_line(line)


def _split_options(text: str) -> tuple[str, str | None, bool]:
    """Return the short form's text without its options, the name after `-o`, and `--text`.

    Options are not looked for after a text that follows `--text`.
    """
    out, as_text = None, False
    while option := _LEADING_OPTION.match(text) or (not as_text and _TRAILING_OPTION.search(text)):
        if option[0].strip() == "--text":
            as_text = True
        else:
            out = option["out"] or ""
        text = (text[: option.start()] + text[option.end() :]).strip()
    return text, out, as_text


def _parse_long_form(
    pairs: list[str], body: str | None, as_text: bool, variables: Variables, schema: Any
) -> dict[str, Any]:
    arguments = parse_pairs(pairs, schema, variables)
    if body is None:
        return arguments
    if as_text:
        return parse_text(body.strip("\r\n"), schema, arguments)
    return parse_body(body, schema, arguments, variables)


def _parse_short_form(
    line: str, body: str, as_text: bool, variables: Variables, schema: Any
) -> dict[str, Any]:
    """Read the arguments of `%mcp_call TOOL text`, in which the text needs no quotes."""
    text = "\n".join(filter(None, (line, body.strip("\r\n"))))
    if as_text:
        return parse_text(text, schema, {})
    if re.match(r"[\w-]+=", line) and looks_like_arguments(line, schema):
        return _parse_long_form(split(line), body or None, False, variables, schema)
    if line and looks_like_arguments(body, schema):
        return parse_body(body, schema, parse_body(line, schema, {}, variables), variables)
    return parse_body(text, schema, {}, variables)


def _parse_and_call(
    server: ConnectedServer, tool: str, parse: Callable[[Any], dict[str, Any]]
) -> Result:
    """Call a tool with the arguments that `parse` reads with the tool's input schema.

    The schema decides whether `007` is text or a number, so it must be current. The cached schema
    is used while a subscription announces changes. Otherwise the tools are listed again, as they
    also are before the arguments are refused.
    """
    calls = server.calls
    arguments = None
    if calls.connection.is_subscribed and calls.is_current and tool in calls.known:
        with suppress(BadArguments):
            arguments = parse(calls.known[tool].schema.node)
    if arguments is None:
        listed = wait(lambda cell: calls.tool(cell, tool, fresh=True))
        arguments = parse(listed.schema.node)
    return server.call(tool, arguments)
