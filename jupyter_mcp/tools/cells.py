"""The built-in tools that read, edit and run the notebook's cells.

Each tool runs on its own thread and never occupies the kernel, so a host can read while a cell
runs, and the cells that `run_cells` requests can start. The docstrings of the tools are the
descriptions that a model reads: keep them short.
"""

import os
import time
from functools import cached_property
from typing import Any, Literal

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.context import NO_CALL, Context
from jupyter_mcp.kernel.offers import Offer, builtin
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.cells import CellJson, read_saved, select, stale, version
from jupyter_mcp.protocol.link.peer import Peer
from jupyter_mcp.protocol.options import ServeOptions
from jupyter_mcp.protocol.text_spans import changed_spans
from jupyter_mcp.system.wording import counted
from jupyter_mcp.tools.cell_text import has_failed, in_full, outline
from jupyter_mcp.tools.freshness import out_of_date
from jupyter_mcp.tools.jupyter_requests import ask, jupyter_peer

CellType = Literal["code", "markdown", "raw"]

_KEPT_CELLS = 32
_LINK_SECONDS = 3
_UNSAVED = "This is the file as it was last saved. Its editor may hold later changes.\n"
_NO_EXTENSION = (
    "The Jupyter Server that runs this kernel has not loaded jupyter_mcp, so cells cannot be "
    "changed or run. Ask the user to repeat the `pip install` of jupyter_mcp in the environment of "
    "Jupyter itself, not only the kernel's, and to restart Jupyter."
)
_OTHER_EDITOR = (
    "No Jupyter Server with jupyter_mcp runs this kernel, as under VS Code. Its editor would not "
    "see the change, and would overwrite it. Ask the user to make the change, or to open the "
    "notebook in JupyterLab."
)


class CellTools:
    """Provides the cell tools that --allow-read, --allow-edit and --allow-exec enable."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._expects_jupyter = "JPY_SESSION_NAME" in os.environ
        self._cached_cells: dict[str, CellJson] = {}  # by cell id

    def offers(self) -> list[Offer]:
        return self.offers_under(self._runtime.served.options)

    def offers_under(self, options: ServeOptions) -> list[Offer]:
        return [
            *(self._reading if options.allow_read or options.allow_edit else ()),
            *(self._editing if options.allow_edit else ()),
            *(self._running if options.allow_edit and options.allow_exec else ()),
        ]

    def remove(self, name: str) -> bool:
        return False

    @cached_property
    def _reading(self) -> list[Offer]:
        return [builtin(self.read_notebook, scope="read", executor="thread")]

    @cached_property
    def _editing(self) -> list[Offer]:
        harmless = (self.insert_cell, self.move_cell)
        return [
            builtin(
                tool,
                scope="edit",
                changes=True,
                destructive=tool not in harmless,
                executor="thread",
            )
            for tool in (*harmless, self.edit_cell, self.delete_cell, self.clear_cell)
        ]

    @cached_property
    def _running(self) -> list[Offer]:
        return [
            builtin(self.run_cells, scope="exec", changes=True, open_world=True, executor="thread"),
            builtin(self.interrupt_cell, scope="exec", changes=True, executor="thread"),
        ]

    def read_notebook(
        self, cell_ids: list[str] | None = None, outputs: bool = True, ctx: Context = NO_CALL
    ) -> Any:
        """Outline the notebook's cells or, given cell_ids, read those cells and their outputs.

        Gives the ids and versions that edits need, and marks selected and outdated cells.
        """
        ids = list(dict.fromkeys(cell_ids)) if cell_ids else None
        outputs = outputs and bool(ids)
        if self._peer():
            cells = self._ask("cells/read", {"ids": ids, "outputs": outputs}, ctx)
            note = ""
            self._mark_out_of_date(cells, whole_notebook=not ids)
        else:
            cells = select(read_saved(self._runtime.notebook.path), ids, outputs)
            note = _UNSAVED
        if not ids:
            return note + outline(cells)
        self._remember(*cells)
        return in_full(cells, note, outputs=outputs)

    def insert_cell(
        self,
        source: str,
        before: str | None = None,
        cell_type: CellType = "code",
        ctx: Context = NO_CALL,
    ) -> str:
        """Add a cell before the cell with id `before`, or at the end. It is not run."""
        cell = self._insert(source, before, cell_type, ctx)
        return f"Inserted cell {cell['id']}, version {version(cell)}."

    def edit_cell(
        self,
        cell_id: str,
        version: str,
        source: str,
        old: str | None = None,
        cell_type: CellType | None = None,
        ctx: Context = NO_CALL,
    ) -> str:
        """Replace a cell's source or, given `old`, only the one occurrence of that text."""
        cell = self._cell_at_version(cell_id, version, ctx)
        source = _with_lf_endings(source)
        if old:
            before, old = _with_lf_endings(cell["source"]), _with_lf_endings(old)
            if (count := before.count(old)) != 1:
                advice = "Give more of the text around it." if count else "Copy it exactly."
                message = (
                    f"old must appear exactly once in cell {cell_id}, not {count} times. {advice}"
                )
                raise ToolError(message, "INVALID_ARGUMENTS")
            source = before.replace(old, source)
        elif old == "":
            message = "old is empty. Leave it out to replace the whole source."
            raise ToolError(message, "INVALID_ARGUMENTS")
        changed = {"cell_type": cell_type or cell["cell_type"], "source": source}
        return self._edit(
            "write", cell, ctx, **changed, spans=changed_spans(cell["source"], source)
        )

    def move_cell(
        self, cell_id: str, version: str, before: str | None = None, ctx: Context = NO_CALL
    ) -> str:
        """Move a cell before the cell with id `before`, or to the end."""
        return self._edit("move", self._cell_at_version(cell_id, version, ctx), ctx, before=before)

    def delete_cell(self, cell_id: str, version: str, ctx: Context = NO_CALL) -> str:
        """Delete a cell."""
        self._edit("delete", self._cell_at_version(cell_id, version, ctx), ctx)
        return f"Deleted cell {cell_id}."

    def clear_cell(self, cell_id: str, version: str, ctx: Context = NO_CALL) -> str:
        """Clear a cell's outputs."""
        cell = self._cell_at_version(cell_id, version, ctx)
        if cell["cell_type"] != "code":
            raise ToolError(
                f"Cell {cell_id} is not code, so it has no outputs.", "INVALID_ARGUMENTS"
            )
        return self._edit("clear", cell, ctx)

    def run_cells(
        self,
        cell_ids: list[str] | None = None,
        source: str = "",
        all: bool = False,  # noqa: A002
        ctx: Context = NO_CALL,
    ) -> Any:
        """Run cells in order, until one fails, and give their outputs. Give one of: cell_ids; the
        source of a new cell, to add it at the end and run it; or all.
        """
        if sum(map(bool, (cell_ids, source, all))) != 1:
            message = "Give exactly one of cell_ids, source and all. read_notebook lists the ids."
            raise ToolError(message, "INVALID_ARGUMENTS")
        if getattr(ctx.exchange, "waiter", None):
            raise ToolError("A cell cannot wait for cells that would run after it.", "BUSY")
        if source:
            self._check_may_insert(ctx)
            cell_ids = [self._insert(source, None, "code", ctx)["id"]]
        elif not cell_ids:
            return self._run_all(ctx)
        ran = self._run(cell_ids, ctx)
        not_run = cell_ids[len(ran) :]
        note = (
            f"Cell {ran[-1]['id']} failed, so {', '.join(not_run)} did not run.\n"
            if not_run
            else ""
        )
        return in_full(ran, note, source=False)

    def interrupt_cell(self, ctx: Context = NO_CALL) -> str:
        """Interrupt the cell that is running now."""
        if not self._runtime.threads.scheduler.cells:
            return "No cell is running."
        self._ask("cells/interrupt", {}, ctx)
        return "Interrupted the running cell."

    def _run(self, ids: list[str], ctx: Context) -> Any:
        """Run cells, with no other host's call between two of them."""
        with self._runtime.threads.scheduler.expecting_cells():
            return self._ask("cells/run", {"ids": ids}, ctx)

    def _run_all(self, ctx: Context) -> Any:
        """Run every code cell. Give the verdict and any failure first, since results are paged."""
        cells = self._ask("cells/read", {"ids": None, "outputs": False}, ctx)
        code = (cell for cell in cells if cell["cell_type"] == "code")
        ids = [cell["id"] for cell in code if cell["source"].strip()]
        ran = self._run(ids, ctx)
        if ran and has_failed(ran[-1]):
            note = f"Code cell {len(ran)} of {len(ids)} failed, and none after it ran.\n"
            return in_full(ran[-1:], note, source=False)
        note = f"Ran {counted(len(ran), 'code cell')}, and none failed.\n"
        return in_full([cell for cell in ran if cell.get("outputs")], note, source=False)

    def _insert(self, source: str, before: str | None, cell_type: str, ctx: Context) -> CellJson:
        cell = {
            "id": os.urandom(4).hex(),
            "cell_type": cell_type,
            "source": _with_lf_endings(source),
        }
        self._ask("cells/edit", {"action": "insert", "before": before, **cell}, ctx)
        return cell

    def _check_may_insert(self, ctx: Context) -> None:
        """Refuse a caller who could not call `insert_cell` itself."""
        offer = self._runtime.served.offers.get(("tools", "insert_cell", True))
        if offer is None or (ctx.exchange and not ctx.exchange.caller.may_use(offer.entry)):
            raise ToolError("You may not add cells. Give cell_ids instead.", "FORBIDDEN")

    def _mark_out_of_date(self, cells: list[CellJson], whole_notebook: bool) -> None:
        """Set `out_of_date` on cells. Without the whole notebook, each is judged by itself."""
        groups = [cells] if whole_notebook else [[cell] for cell in cells]
        shell = self._runtime.notebook.shell
        outdated = {cell_id for group in groups for cell_id in out_of_date(group, shell)}
        for cell in cells:
            cell["out_of_date"] = cell["id"] in outdated

    def _cell_at_version(self, cell_id: str, expected_version: str, ctx: Context) -> CellJson:
        """Return the cell at the version that the host read, or raise if it has since changed.

        The cell may come from the cache. That is safe because the tab or server that applies an
        edit compares the cell again.
        """
        cell = self._cached_cells.get(cell_id)
        if cell is None or version(cell) != expected_version:
            [cell] = self._ask("cells/read", {"ids": [cell_id], "outputs": False}, ctx)
        if version(cell) != expected_version:
            raise stale(cell_id)
        return cell

    def _remember(self, *cells: CellJson) -> None:
        """Cache the cells without their outputs, so that an edit need not read its cell first."""
        bare = {
            cell["id"]: {key: cell[key] for key in ("id", "cell_type", "source")} for cell in cells
        }
        # Replace the dict instead of mutating it, since calls on other threads read it.
        self._cached_cells = dict(list((self._cached_cells | bare).items())[-_KEPT_CELLS:])

    def _edit(self, action: str, cell: CellJson, ctx: Context, **details: Any) -> str:
        """Request an edit that applies only if the cell's type and source are still unchanged."""
        expected = {"cell_type": cell["cell_type"], "source": cell["source"]}
        edit = {"action": action, "id": cell["id"], "expected": expected, **details}
        self._ask("cells/edit", edit, ctx)
        self._remember(cell | details)
        return f"Done. Cell {cell['id']} is at version {version(cell | details)}."

    def _peer(self) -> Peer | None:
        """Return the link to Jupyter Server, waiting briefly if one is expected, or else None."""
        # Jupyter Server finds a kernel a moment after it begins to serve, and the next cell or a
        # waiting host can be quicker. A server that never came is not waited for again.
        deadline = time.monotonic() + _LINK_SECONDS
        while not (peer := jupyter_peer(self._runtime)) and self._expects_jupyter:
            time.sleep(0.02)
            self._expects_jupyter = time.monotonic() < deadline
        return peer

    def _ask(self, method: str, params: dict[str, Any], ctx: Context) -> Any:
        """Send a request to Jupyter Server, or raise an error that says why there is no link."""
        if peer := self._peer():
            return ask(peer, method, params, ctx)
        in_vs_code = "__vsc_ipynb_file__" in self._runtime.notebook.namespace
        in_jupyter = "JPY_SESSION_NAME" in os.environ and not in_vs_code
        raise ToolError(_NO_EXTENSION if in_jupyter else _OTHER_EDITOR, "NOT_EDITABLE")


def _with_lf_endings(text: str) -> str:
    """Convert line endings to LF.

    An editor counts CRLF as one character and its document model counts two, so their offsets would
    drift apart.
    """
    return text.replace("\r\n", "\n").replace("\r", "\n")
