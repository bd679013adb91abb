"""Tells a caller what its call is waiting for, without revealing more than that caller may see.

    caller                        behind a cell                     behind another call
    --------------------------    ------------------------------    -------------------
    a guest                       how long the cell has run         how long it has run
    the owner                     also its execution count          also the tool's name
    the owner, if cells can be    also its id and its first line,
    read with `read_notebook`     redacted

Everything here runs on the I/O thread, and only for calls that have waited.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from jupyter_mcp.kernel.call_log import redacted
from jupyter_mcp.system.wording import first_line

if TYPE_CHECKING:
    from jupyter_mcp.kernel.call import Call
    from jupyter_mcp.kernel.pending import PendingCalls
    from jupyter_mcp.kernel.scheduler import RunningCell
    from jupyter_mcp.kernel.served import Served
    from jupyter_mcp.kernel.threads import KernelThreads

_READ_NOTEBOOK = ("tools", "read_notebook", True)
_REDACTED_CHARACTERS = 2000  # far more than is shown, so that the redactor sees whole secrets


class Obstacles:
    """Describes the cell or call that has the main thread."""

    def __init__(self, served: Served, threads: KernelThreads, pending: PendingCalls) -> None:
        self._served = served
        self._threads = threads
        self._pending = pending

    def describe(self, call: Call) -> str:
        """Return what `call` waits for, as a phrase such as "cell [7], which has run for 12 s"."""
        if call.offer.declared.executor:
            return "a free worker"
        is_owner = call.caller.owner
        scheduler = self._threads.scheduler
        if scheduler.cells:
            cell = scheduler.cell
            name = f"cell [{cell.number}]" if is_owner and cell.number else "a cell"
            details = self._details(cell) if self._may_read_cells(call) else ""
            return _with_duration(name, cell.started) + details
        for other in self._pending.calls:
            if other.holds_kernel:
                name = f"a call of {other.record.name}" if is_owner else "another call"
                return _with_duration(name, other.record.started)
        return "the cells and calls that came first"

    def _may_read_cells(self, call: Call) -> bool:
        reader = self._served.offers.get(_READ_NOTEBOOK)
        if not (reader and call.caller.owner):
            return False
        # Only a call of one of the tools of `--folder` proves that its host has that option.
        return bool(call.offer.entry.folder_rights or not reader.entry.folder_rights)

    def _details(self, cell: RunningCell) -> str:
        details = [f"id {cell.id}"] if cell.id else []
        source = redacted(self._served.redactor, cell.source.lstrip()[:_REDACTED_CHARACTERS])
        if line := first_line(str(source)):
            details.append(f"`{line}`")
        return f" ({', '.join(details)})" if details else ""


def _with_duration(name: str, started: float | None) -> str:
    return f"{name}, which has run for {time.time() - started:.0f} s" if started else name
