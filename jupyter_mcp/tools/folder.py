"""The tools of a notebook that a host has opened with `--folder`.

They are the usual built-in tools, but they do not depend on the options of `%mcp serve`. Each is
only for the owner's hosts whose own `--folder` allows it (`gateway/view.py`). The docstrings of the
tools go to the model: keep them short.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from inspect import isclass, ismodule, isroutine
from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.offers import Offer, builtin
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.options import ServeOptions
from jupyter_mcp.tools.cells import CellTools
from jupyter_mcp.tools.python import PythonProvider

if TYPE_CHECKING:
    from jupyter_mcp.tools.data import DataTools

# By the scope of a cell tool, the rights that the tool needs.
_CELL_RIGHTS = {
    "read": ["allow_read"],
    "edit": ["allow_edit"],
    "exec": ["allow_edit", "allow_exec"],
}


def granted_offers(runtime: Runtime, rights: Collection[str]) -> list[Offer]:
    """Return the tools for `rights`, which are names such as "allow_edit"."""
    flags: dict[str, Any] = dict.fromkeys(rights, True)
    options = ServeOptions(**flags)
    cell_tools = CellTools(runtime).offers_under(options)
    offers = [_needing(offer, *_CELL_RIGHTS[offer.entry.scopes[0]]) for offer in cell_tools]
    if options.allow_exec:
        others = PythonProvider(runtime).offer, *_AllVariables(runtime).offers()
        offers += (_needing(offer, "allow_exec") for offer in others)
    return offers


def _needing(offer: Offer, *rights: str) -> Offer:
    return replace(offer, entry=replace(offer.entry, folder_rights=rights))


class _AllVariables:
    """The reading data tools, on whichever variables the notebook has at the time of the call."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def offers(self) -> list[Offer]:
        tools: tuple[Callable[..., Any], ...] = self.list_variables, self.describe_table, self.query
        return [builtin(tool, scope="data") for tool in tools]

    def list_variables(self) -> Any:
        """The notebook's variables, with types and sizes."""
        return self._current().list_variables()

    def describe_table(self, table: str) -> Any:
        """A frame's columns, with types, nulls and ranges."""
        return self._current().describe_table(table)

    def query(self, sql: str, max_rows: int = 100) -> Any:
        """Run read-only DuckDB SQL on the notebook's frames, named as their variables."""
        if max_rows < 0:
            raise ToolError("max_rows: should be 0 or more", "INVALID_ARGUMENTS")
        return self._current().query(sql, max_rows)

    @cached_property
    def _tools(self) -> DataTools:
        """Data tools of their own, so that guests of `%mcp share` never see these variables."""
        from jupyter_mcp.tools.data import DataTools  # DuckDB would slow every kernel's start

        return DataTools(self._runtime)

    def _current(self) -> DataTools:
        notebook = self._runtime.notebook
        from_ipython = notebook.shell.user_ns_hidden
        self._tools.data.variables.shared = tuple(
            name
            for name, value in list(notebook.namespace.items())
            if not name.startswith("_")
            and not (name in from_ipython and from_ipython[name] is value)
            and not (ismodule(value) or isclass(value) or isroutine(value))
        )
        return self._tools
