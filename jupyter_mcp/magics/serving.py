"""The subcommands of `%mcp` that serve functions, and `%%mcp_tool`.

The docstring of each subcommand is its text in `%mcp help`.
"""

import ast
import inspect
from argparse import Namespace
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from jupyter_mcp.api import serving
from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.errors import UsageError
from jupyter_mcp.magics.card import show_card
from jupyter_mcp.magics.commands import Command, help_text, parser_of
from jupyter_mcp.magics.parsing import Parser, without_commas
from jupyter_mcp.protocol.options import add_options, given_options
from jupyter_mcp.tools.keeping import keeper_of

_FUNCTION_HELP = "a function's name, or NAME.* for those of a module or an object"


def _serve_arguments(parser: Parser) -> None:
    parser.add_argument("functions", nargs="*", metavar="FUNC", help=_FUNCTION_HELP)
    add_options(parser)


def serve(shell: InteractiveShell, parsed: Namespace) -> None:
    """Serve functions to MCP hosts."""
    runtime = the_runtime()
    names = without_commas(parsed.functions)
    runtime.served.remember_serve_cell(" ".join(["%mcp serve", *names[:10]]))
    # These options are functions, which no flag can set, so keep their current values.
    kept: dict[str, Any] = {
        "redactor": runtime.served.redactor,
        "reporter": runtime.served.reporter,
    }
    serving.serve(*names, **kept | given_options(parsed))
    show_card(the_runtime())
    if reminder := keeper_of(runtime).reminder():
        print(reminder)


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("functions", nargs="+", metavar="FUNC", help=_FUNCTION_HELP)


def add(shell: InteractiveShell, parsed: Namespace) -> None:
    """Serve more functions, under the same options."""
    serving.ensure_serving(*without_commas(parsed.functions))
    show_card(the_runtime())


def _remove_arguments(parser: Parser) -> None:
    meaning = "a tool, resource, prompt or shared variable"
    parser.add_argument("names", nargs="+", metavar="SERVED", help=meaning)


def remove(shell: InteractiveShell, parsed: Namespace) -> None:
    """Withdraw tools or shared variables."""
    for name in without_commas(parsed.names):
        the_runtime().served.remove(name)
        print(f"Withdrew {name}.")


def status(shell: InteractiveShell, parsed: Namespace) -> None:
    """Show what is served, and who is calling."""
    the_runtime().served.follow()
    show_card(the_runtime(), again=True)


def _log_arguments(parser: Parser) -> None:
    meaning = "a call's reference, from the log or from an error"
    parser.add_argument("ref", nargs="?", metavar="REF", help=meaning)


def log(shell: InteractiveShell, parsed: Namespace) -> None:
    """Show the latest calls, or the details of one."""
    from jupyter_mcp.magics.log import log_bundle

    display(log_bundle(the_runtime().log, parsed.ref), raw=True)


def stop(shell: InteractiveShell, parsed: Namespace) -> None:
    """Stop serving."""
    runtime = the_runtime()
    print("Stopped serving." if runtime.is_serving else "This notebook was not serving.")
    runtime.stop_all_but_granted()
    if runtime.served.granted:
        print("The host that opened it keeps its rights. Stop in the MCP panel ends them.")


def _subcommand(word: str) -> ModuleType:
    """Import the module of `jupyter mcp WORD`, which declares and runs the magic's word too."""
    return import_module(f"jupyter_mcp.cli.{word}")


def install(shell: InteractiveShell, parsed: Namespace) -> None:
    """Add your notebooks to a host's config, once."""
    _subcommand("install").run(parsed)


def uninstall(shell: InteractiveShell, parsed: Namespace) -> None:
    """Remove your notebooks from a host's config."""
    _subcommand("uninstall").run(parsed)


def _help_arguments(parser: Parser) -> None:
    parser.add_argument("topic", nargs="?", metavar="WORD", help="such as serve, or mcp_call")


def show_help(shell: InteractiveShell, parsed: Namespace) -> None:
    """List the subcommands, or explain one."""
    print(help_text(parsed.topic))


def cell_parser() -> Parser:
    return Parser("%%mcp_tool", description=inspect.getdoc(mcp_tool) or "")


class _AlreadyShown(Exception):
    """Fails the outer cell, so that Run All stops, without a second traceback."""

    def _render_traceback_(self) -> list[str]:
        return []


def mcp_tool(shell: InteractiveShell, line: str, cell: str) -> None:
    """Run the cell, and serve each public function that it defines."""
    parser_of("mcp_tool").parse_line(line)
    python = shell.transform_cell(cell)
    if shell.should_run_async(cell, transformed_cell=python):  # as through `run_cell_magic`
        raise UsageError("To await at the top level, %%mcp_tool must be a cell's first line.")
    result = shell.run_cell(cell)
    if error := result.error_before_exec or result.error_in_exec:
        raise _AlreadyShown(f"{type(error).__name__}: {error}")
    serve_defined(_public_functions(python))


def without_the_magic(shell: InteractiveShell, lines: list[str]) -> list[str]:
    """Rewrite a `%%mcp_tool` cell that uses top-level await as an ordinary cell.

    A cell magic cannot await. The rewritten cell ends with a call that serves its functions.
    """
    cell = "".join(lines[1:])
    python = shell.transform_cell(cell)
    is_bare = lines[0].partition("#")[0].split() == ["%%mcp_tool"]
    if not (is_bare and shell.should_run_async(cell, transformed_cell=python)):
        return lines
    ending = f"__import__('sys').modules[{__name__!r}].serve_defined({_public_functions(python)})\n"
    return ["\n", *python.splitlines(keepends=True), ending]


def serve_defined(names: list[str]) -> None:
    """Serve the `names` that exist in the namespace: a conditional `def` may not have run."""
    names = [name for name in names if name in the_runtime().notebook.namespace]
    if not names:
        raise UsageError("This cell defines no public function, so there is nothing to serve.")
    serving.ensure_serving(*names)
    show_card(the_runtime())


def _public_functions(python: str) -> list[str]:
    return [name for name in dict.fromkeys(_function_names(ast.parse(python))) if name[0] != "_"]


def _function_names(node: ast.AST) -> Iterator[str]:
    """Yield the names of functions defined under `node`, except methods and inner functions."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child.name
        elif not isinstance(child, ast.ClassDef):
            yield from _function_names(child)


COMMANDS = {
    "serve": Command(serve, "[FUNC ...] [OPTION ...]", _serve_arguments),
    "add": Command(add, "FUNC ...", _add_arguments),
    "remove": Command(remove, "SERVED ...", _remove_arguments),
    "status": Command(status),
    "log": Command(log, "[REF]", _log_arguments),
    "stop": Command(stop),
    "install": Command(
        install, "HOST [OPTION ...]", lambda parser: _subcommand("install").configure(parser)
    ),
    "uninstall": Command(
        uninstall, "HOST [OPTION ...]", lambda parser: _subcommand("uninstall").configure(parser)
    ),
    "help": Command(show_help, "[WORD]", _help_arguments),
}
