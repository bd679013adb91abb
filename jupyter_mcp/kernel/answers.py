"""Turns a function's value or exception into the call's answer.

However the function ran (on the main thread, on a worker, as a task or in another process), its
outcome ends in `Answers.conclude`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import ToolError, error_result
from jupyter_mcp.kernel import interrupts
from jupyter_mcp.kernel.call import COMPLETE, Call
from jupyter_mcp.kernel.failures import explain, format_traceback
from jupyter_mcp.kernel.results.renderer import simple_result
from jupyter_mcp.kernel.results.resources import prompt_messages, resource_contents

if TYPE_CHECKING:
    from jupyter_mcp.kernel.capture.output import Capture
    from jupyter_mcp.kernel.results.renderer import Renderer, Viewer
    from jupyter_mcp.kernel.served import Served
    from jupyter_mcp.kernel.threads import KernelThreads
    from jupyter_mcp.protocol.auth.caller import Caller
    from jupyter_mcp.protocol.jsonrpc import Message

_MOST_COMPLETIONS = 100  # the limit in the MCP specification


@dataclass(slots=True)
class FunctionOutcome:
    """What running a call's function produced: its output, and a value or an exception."""

    capture: Capture
    value: Any = None
    error: BaseException | None = None

    def drop_error(self) -> None:
        """Free the exception, and with it the local variables of the frames that raised it."""
        self.error = None


class Answers:
    """Makes the answers to calls, and to requests for further pages of a truncated result."""

    def __init__(self, served: Served, threads: KernelThreads, renderer: Renderer) -> None:
        self._served = served
        self._threads = threads
        self._renderer = renderer

    def conclude(self, call: Call, outcome: FunctionOutcome) -> None:
        """Finish `call` with its result, or with as much of its exception as the caller may read.

        An exception from making the result counts as the function's.
        """
        capture = outcome.capture
        try:
            if outcome.error is None:
                try:
                    result = self._result(call, outcome.value, capture)
                    if call.peer.is_local:
                        # After the reply, each system call of `close` would pass the GIL to and
                        # from the gateway's thread, which delays the reply more than closing first.
                        capture.close()
                except BaseException as error:  # noqa: BLE001
                    outcome.error = error
                else:
                    call.finish(result, capture.printed)
                    return
            self._fail(call, outcome.error, capture.printed)
            # Freeing a frame's variables can warn, and that warning must not reach the notebook.
            capture.finishing(outcome.drop_error)
        finally:
            capture.close()

    def page(self, caller: Caller, result_id: str, offset: int) -> Message:
        """Return one page of a truncated result, or an error result if the result has expired."""
        limit = self._served.options.max_result
        try:
            return self._renderer.page(result_id, offset, owner=caller.id, limit=limit)
        except ToolError as error:
            return error_result(error.code, error.message, error.details)

    def _result(self, call: Call, value: Any, capture: Capture) -> Message:
        """Return the MCP result for the function's `value`.

        Unless the result is simple, rendering may take long and may run the user's code
        (`__repr__`, drawing a figure). So rendering can be stopped, and its output is captured.
        """
        if call.stopped:
            raise interrupts.Cancelled
        has_schema = "outputSchema" in call.offer.entry.definition
        may_be_simple = call.method == "tools/call" and capture.is_empty and not has_schema
        if may_be_simple and (result := simple_result(value, self._served.options.max_result)):
            return result
        return call.run(lambda: capture.finishing(lambda: self._render(call, value, capture)))

    def _render(self, call: Call, value: Any, capture: Capture) -> Message:
        offer = call.offer
        if call.method == "tools/call":
            return self._renderer.render(
                value,
                capture,
                owner=call.caller.id,
                limit=self._served.options.max_result,
                show_output=call.caller.owner or offer.declared.show_output,
                output_schema=offer.entry.definition.get("outputSchema"),
                viewer=_viewer(call),
            )
        if call.method == "resources/read":
            uri = call.params["uri"]
            return {"contents": resource_contents(uri, value, offer.declared.mime_type)}
        if call.method == COMPLETE:
            has_more = len(value) > _MOST_COMPLETIONS
            values = value[:_MOST_COMPLETIONS]
            return {"completion": {"values": values, "total": len(value), "hasMore": has_more}}
        return {"messages": prompt_messages(value)}

    def _fail(self, call: Call, error: BaseException, printed: str) -> None:
        show_errors = self._served.options.show_errors
        answer = call.stopped or explain(
            error, call.record, owner=call.caller.owner, show_errors=show_errors
        )
        call.finish(answer, printed, format_traceback(error))
        reporter = self._served.reporter
        if reporter and not call.stopped:
            self._threads.workers.submit(reporter, error, call.record)


def _viewer(call: Call) -> Viewer | None:
    """Return who sees the call's result in the MCP App, or None if the result has no view."""
    offer = call.offer
    wanted = call.params.get("view")
    has_view = offer.declared.view is not False if wanted == "any" else offer.entry.view
    if not (wanted and has_view):
        return None
    return "owner" if call.caller.owner else "guest"
