"""The IPython magics `%mcp`, `%%mcp_tool`, `%%mcp_sql` and `%mcp_call`, which run in the kernel.

The magics hold no state, so reloading the extension loses none. Each subcommand of `%mcp` is a
function in one of this package's modules, which is imported on first use.
"""

import re
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from jupyter_mcp.magics.commands import command, help_text, parser_of
from jupyter_mcp.magics.startup import prepare_for_mcp

_ASKS_FOR_HELP = re.compile(r"\s*(\w\S*\s+){0,2}(-h|--help)\s*")


def _showed_help(topic: str, line: str) -> bool:
    """Print the help on `topic` and return True, if `line` asks for help."""
    if asks := bool(_ASKS_FOR_HELP.fullmatch(line)):
        print(help_text(topic))
    return asks


@magics_class
class McpMagics(Magics):
    """The magics as IPython registers them. Each one imports its implementation when called."""

    shell: InteractiveShell

    @no_var_expand
    @line_magic
    def mcp(self, line: str) -> object:
        """Serve this notebook's functions to MCP hosts, or connect to servers. See `%mcp help`."""
        word, *rest = line.split(maxsplit=1) or ["help"]
        if word.startswith("#") or word in ("-h", "--help"):
            word, rest = "help", []
        elif _showed_help(word, line):
            return None
        return command(word).run(self.shell, parser_of(word).parse_line("".join(rest)))

    @no_var_expand
    @cell_magic
    def mcp_tool(self, line: str, cell: str) -> None:
        """Run the cell, and serve each public function that it defines."""
        from jupyter_mcp.magics.serving import mcp_tool

        if not _showed_help("mcp_tool", line):
            mcp_tool(self.shell, line, cell)

    @no_var_expand
    @cell_magic
    def mcp_sql(self, line: str, cell: str) -> object:
        """Query or change the notebook's tables with SQL: `%%mcp_sql [-o VAR]`."""
        from jupyter_mcp.magics.sql import mcp_sql

        return None if _showed_help("mcp_sql", line) else mcp_sql(self.shell, line, cell)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def mcp_call(
        self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None
    ) -> object:
        """Call a server's tool: `%%mcp_call SERVER TOOL [key=value ...] [-o VAR]`."""
        from jupyter_mcp.magics.calling import mcp_call

        if _showed_help("mcp_call", line):
            return None
        return mcp_call(self.shell, line, cell, local_ns)


def load_ipython_extension(shell: Any) -> None:
    """Register the magics and their tab completion. Calling this again is harmless."""
    prepare_for_mcp(shell)
    shell.register_magics(McpMagics)
