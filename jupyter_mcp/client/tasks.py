"""Waits for a tool call that the server runs as an MCP task, so that it looks like any other call.

Tasks are part of the core protocol in version 2025-11-25, and an extension from 2026-07-28.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

import anyio
import mcp_types as types
from mcp import ClientSession, ConnectionClosedError, MCPError, Method, SessionNotFoundError
from mcp.client import ClaimContext, ClientExtension, ClientRequestContext, ResultClaim
from pydantic import Field

from jupyter_mcp.client.waiting import PendingRequests


class _Task(types.Result):
    task_id: str
    status: str
    status_message: str | None = None
    poll_interval_ms: float | None = None


class _CreatedTask(_Task):
    result_type: Literal["task"]


class _TaskState(_Task):
    input_requests: dict[str, types.InputRequest] = Field(default_factory=dict)
    result: types.CallToolResult | None = None
    error: types.ErrorData | None = None


class _TaskParams(types.RequestParams):
    task_id: str
    input_responses: types.InputResponses | None = None


_GET = Method("tasks/get", _TaskParams, _TaskState, name_param="taskId")
_UPDATE = Method("tasks/update", _TaskParams, types.Result, name_param="taskId")
_CANCEL = Method("tasks/cancel", _TaskParams, types.Result, name_param="taskId")
_RESULT = Method("tasks/result", _TaskParams, types.CallToolResult)


class TaskFollower(ClientExtension):
    """The SDK client extension that polls a task until it has a result."""

    identifier = "io.modelcontextprotocol/tasks"

    def __init__(self, pending: PendingRequests) -> None:
        self._pending = pending

    def claims(self) -> Sequence[ResultClaim[Any]]:
        return [ResultClaim(result_type="task", model=_CreatedTask, resolve=self._follow)]

    async def _follow(self, created: _CreatedTask, context: ClaimContext) -> types.CallToolResult:
        """Poll a task of the extension until it ends, answering each of its input requests once."""
        session, task_params = context.session, _TaskParams(task_id=created.task_id)
        answered: set[str] = set()
        async with _cancel_on_interrupt(session, task_params):
            while (state := await self._poll(session, task_params)).result is None:
                if state.status not in ("working", "input_required"):
                    ending = f"the task ended as {state.status}. {state.status_message or ''}"
                    error = types.ErrorData(code=types.INTERNAL_ERROR, message=ending)
                    raise MCPError.from_error_data(state.error or error)
                if keys := [key for key in state.input_requests if key not in answered]:
                    answered.update(keys)
                    answers = {
                        key: await _answer(session, key, state.input_requests[key]) for key in keys
                    }
                    update = _TaskParams(task_id=task_params.task_id, input_responses=answers)
                    await session.request(_UPDATE, update)
                with self._pending.paused():
                    await asyncio.sleep(_seconds(state.poll_interval_ms))
            return state.result

    async def call_as_task(
        self, session: ClientSession, name: str, arguments: dict[str, Any], meta: Any
    ) -> types.CallToolResult:
        """Call a tool as a task of protocol version 2025-11-25, and wait for its result."""
        params = types.CallToolRequestParams(
            name=name, arguments=arguments, task=types.TaskMetadata(), _meta=meta
        )
        request = types.CallToolRequest(params=params)
        task = (await session.send_request(request, types.CreateTaskResult)).task
        task_params = _TaskParams(task_id=task.task_id)
        async with _cancel_on_interrupt(session, task_params):
            # `tasks/result` blocks until the task ends, and carries the task's elicitations.
            # Polling meanwhile shows that the server is alive, which restarts the timeout.
            result = asyncio.create_task(session.request(_RESULT, task_params))
            try:
                while not result.done():
                    await self._poll(session, task_params)
                    await asyncio.wait([result], timeout=_seconds(task.poll_interval))
                return result.result()
            finally:
                result.cancel()

    async def _poll(self, session: ClientSession, task_params: _TaskParams) -> _TaskState:
        """Fetch a task's state, restart the request's timeout, and show the status message."""
        state = await session.request(_GET, task_params)
        self._pending.restart_timeout()
        if state.status_message and (cell := self._pending.cell()):
            cell.progress.report(0, None, state.status_message)
        return state


@asynccontextmanager
async def _cancel_on_interrupt(
    session: ClientSession, task_params: _TaskParams
) -> AsyncIterator[None]:
    """Cancel the server's task if the wait is cancelled. A started call is never retried."""
    try:
        yield
    except SessionNotFoundError as error:
        # Unlike a call that found no session, this one has started, and must not be sent again.
        raise ConnectionClosedError(error.code, error.message) from None
    except asyncio.CancelledError:
        with anyio.move_on_after(2), suppress(MCPError):
            await session.request(_CANCEL, task_params)
        raise


async def _answer(session: ClientSession, key: str, request: types.InputRequest) -> Any:
    """Answer a task's input request with the session's elicitation, sampling or roots callback."""
    context = ClientRequestContext(session=session, request_id=key)
    answer = await session.dispatch_input_request(context, request)
    if isinstance(answer, types.ErrorData):
        raise MCPError.from_error_data(answer)
    return answer


def _seconds(poll_interval: float | None) -> float:
    """Convert the server's poll interval from milliseconds, with a default and a lower limit."""
    return max(0.02, (500 if poll_interval is None else poll_interval) / 1000)
