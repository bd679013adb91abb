"""Tells a gateway which of its calls began before the notebook last changed.

A host that repeats a long call joins the first run. That is right only while a new run would see
the same code and data. Comparing the data would slow the user's cells, so anything that may have
changed it counts: a cell that does more than show values, a widget's callback, a built-in
tool that changes the notebook, and another tool of the user's that does more than read.
"""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
import time
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Container
    from types import CodeType

    from jupyter_mcp.kernel.call import Call
    from jupyter_mcp.kernel.identity import NotebookIdentity
    from jupyter_mcp.kernel.pending import PendingCalls
    from jupyter_mcp.protocol.link.peer import Peer

_SHOWING_MAGIC = re.compile(r"%mcp( +(help|history|log|status|tools)\b.*)?")
_SHOWING_CALL = re.compile(
    r"print|repr|str|len|type|display|get_ipython(\(\)\.display_pub\.publish)?"
    r"|.+\.(head|tail|describe)"
)
_READING_CALL = re.compile(
    _SHOWING_CALL.pattern + r"|int|float|bool|round|abs|sum|min|max|sorted|list|dict|tuple|set"
    r"|.+\.(get|keys|values|items|sum|mean|min|max|count|exists|is_alive|done)"
)
_DEADLINE_MARGIN = 1  # seconds by which a gateway may answer STILL_RUNNING before a call's end


class ChangeWatch:
    """Watches the notebook for one link, until `close`. Its callbacks run on any thread.

    A late call is one that ran past its deadline, so that its host may repeat it to get the result.

    Attributes:
        latest_request_id: The id of the link's latest call. Ids grow, so one number can stand for
            all the calls so far.
    """

    def __init__(self, peer: Peer, notebook: NotebookIdentity, pending: PendingCalls) -> None:
        self.latest_request_id = 0
        self._peer = peer
        self._notebook = notebook
        self._pending = pending
        self._has_late_result = False
        self._harmless_cell: Any = None
        self._last_report: tuple[int, list[int]] = (0, [])
        self._shell = notebook.shell
        # A cell counts at both ends, because a call on a thread can start in the middle of it.
        hooks: dict[str, Callable[..., None]] = {
            "pre_run_cell": self._cell_started,
            "post_run_cell": self._cell_ended,
            "pre_execute": self._code_started,
        }
        self._hooks = hooks if self._shell else {}
        for event, hook in self._hooks.items():
            self._shell.events.register(event, hook)
        pending.subscribe(self._call_ended)

    def close(self) -> None:
        self._pending.unsubscribe(self._call_ended)
        while self._hooks:
            self._shell.events.unregister(*self._hooks.popitem())

    def _report(self, cause: Call | None = None, cell: Any = None) -> None:
        """Tell the gateway that the notebook may have changed, unless it knows that already.

        Args:
            cause: The call that may have made the change.
            cell: IPython's `ExecutionInfo` for the cell that may have made the change. With
                neither argument, a widget did.
        """
        latest = self.latest_request_id
        calls = self._pending.from_peer(self._peer)
        spared = [call.request_id for call in calls if _is_spared(call, cause)]
        if (latest, spared) == self._last_report or self._notebook.is_forked:
            return
        if cell is None or not self._is_harmless(cell):
            self._last_report = (latest, spared)
            self._has_late_result = False
            self._peer.notify("calls/stale", {"through": latest, "except": spared})

    def _is_harmless(self, cell: Any) -> bool:
        # The verdict is kept for the cell's end, when its new variables are no longer new.
        if cell is not self._harmless_cell and only_shows(cell.raw_cell, self._notebook.namespace):
            self._harmless_cell = cell
        return cell is self._harmless_cell

    def _call_ended(self, call: Call) -> None:
        """Report any link's call, if it may have changed what this link's late calls read."""
        if call.offer.entry.changes:
            self._report(cause=call)
        elif (self._has_late_result or len(self._pending) > 1) and _may_write(call):
            others = [other for other in self._pending.from_peer(self._peer) if other is not call]
            if self._has_late_result or any(map(_is_late, others)):
                self._report(cause=call)
        if call.peer is self._peer and _is_late(call):
            self._has_late_result = True

    def _cell_started(self, info: Any) -> None:
        self._report(cell=info)

    def _cell_ended(self, result: Any) -> None:
        self._report(cell=result.info if result else None)

    def _code_started(self) -> None:
        # Only widget callbacks count. Other code outside cells is a frontend's, and only reads.
        kernel = getattr(self._shell, "kernel", None)
        if kernel and kernel.get_parent().get("header", {}).get("msg_type") == "comm_msg":
            self._report()


def _is_spared(call: Call, cause: Call | None) -> bool:
    """Return True if a change cannot make `call` stale: it has not started, or is the cause."""
    if call.record.started is None:
        return True
    if cause and not cause.offer.entry.changes:
        # Or else two long calls that overlap could make each other start again for ever.
        return call.record.started >= (cause.record.started or 0)
    if cause:
        return call is cause
    return call.holds_kernel or call.offer.entry.changes  # as `run_cells` does, from a thread


def _is_late(call: Call) -> bool:
    """Return True if the call's host may already have been answered with STILL_RUNNING."""
    deadline = call.params.get("deadline")
    return bool(deadline and call.record.started and time.time() > deadline - _DEADLINE_MARGIN)


def _may_write(call: Call) -> bool:
    """Return True for a call of a user's tool, unless the tool is known to only read."""
    declared, function = call.offer.declared, call.offer.function
    if declared.builtin or declared.kind != "tools":
        return False
    if "readOnlyHint" in declared.hints:
        return not declared.hints["readOnlyHint"]
    return not (inspect.isfunction(function) and only_reads(function.__code__))


@lru_cache(maxsize=256)
def only_reads(code: CodeType) -> bool:
    """Return True if a function changes only its local variables, and False if unsure."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError, RecursionError):
        return False
    return isinstance(definition, ast.FunctionDef) and not any(
        _writes(node) for statement in definition.body for node in ast.walk(statement)
    )


def _writes(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not _READING_CALL.fullmatch(ast.unparse(node.func))
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.Global | ast.Nonlocal | ast.AugAssign | ast.With)


def only_shows(cell: str, variables: Container[str] | None = None) -> bool:
    """Return True if a cell clearly does nothing but show values. If unsure, return False.

    Given the existing `variables`, the cell may also put values in new ones, which no earlier call
    can have read.
    """
    if _SHOWING_MAGIC.fullmatch(cell.strip()):
        return True
    try:
        parts = [_new_value(statement, variables) for statement in ast.parse(cell).body]
        return not any(_may_change(node) for part in parts for node in ast.walk(part))
    except (SyntaxError, ValueError, RecursionError):
        return False


def _new_value(statement: ast.stmt, variables: Container[str] | None) -> ast.AST:
    """Return the value that `statement` assigns to a new variable, or else the whole statement."""
    match statement:
        case ast.Assign([ast.Name(name)], value) if variables is not None and name not in variables:
            return value
    return statement


def _may_change(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not _SHOWING_CALL.fullmatch(ast.unparse(node.func))
    is_statement = isinstance(node, ast.stmt) and not isinstance(node, ast.Expr)
    return is_statement or isinstance(node, ast.Store | ast.Await | ast.Starred)
