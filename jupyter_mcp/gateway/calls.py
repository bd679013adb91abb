"""The life of one call that the gateway has forwarded to a kernel, as one state machine.

The rules:

- `CallChannel.send_call` sends a call once. The gateway never sends the same call again.
- A call changes state only as `_TRANSITIONS` allows, and ends only in `ForwardedCall._finish`,
  when the kernel answers or the link closes. A cancellation merely asks the kernel to answer.
- A call may outlive the host's request that started it. Any number of requests may wait for one
  call in `ForwardedCall.wait`, and each stops waiting by its own deadline.
- While the function runs, the kernel may send input requests for the host: an elicitation, a
  sampling request, or a request for roots.

`tasks.py` stores the calls that a host has to come back for.
"""

from __future__ import annotations

import asyncio
import enum
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

from jupyter_mcp.errors import ToolError, read_error
from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.gateway.session import Request, notification
from jupyter_mcp.gateway.wait_reports import REPORT_SECONDS, WaitReports
from jupyter_mcp.protocol.catalog import Catalog
from jupyter_mcp.protocol.jsonrpc import INTERNAL_ERROR, Message
from jupyter_mcp.protocol.link.peer import JsonRpcError, LinkClosed, Peer
from jupyter_mcp.protocol.reentry import META_KEY


class CallState(enum.Enum):
    """Where a forwarded call is in its life. The last three states are final."""

    WORKING = enum.auto()  # queued or running in the kernel
    INPUT_REQUIRED = enum.auto()  # the function waits for the host to answer an input request
    CANCELLING = enum.auto()  # the kernel has been asked to stop, and has yet to answer
    COMPLETED = enum.auto()  # there is a result, which may be a tool's error or a kernel's death
    FAILED = enum.auto()  # the kernel answered with a JSON-RPC error
    CANCELLED = enum.auto()


class _Event(enum.Enum):
    INPUT_PENDING = enum.auto()  # at least one input request is unanswered
    INPUT_SETTLED = enum.auto()  # every input request has been answered or withdrawn
    CANCEL = enum.auto()
    RESULT = enum.auto()
    JSONRPC_ERROR = enum.auto()


_TRANSITIONS = {
    CallState.WORKING: {
        _Event.INPUT_PENDING: CallState.INPUT_REQUIRED,
        _Event.INPUT_SETTLED: CallState.WORKING,
        _Event.CANCEL: CallState.CANCELLING,
        _Event.RESULT: CallState.COMPLETED,
        _Event.JSONRPC_ERROR: CallState.FAILED,
    },
    # `_finish` withdraws the input requests first, so no call ends in this state.
    CallState.INPUT_REQUIRED: {
        _Event.INPUT_PENDING: CallState.INPUT_REQUIRED,
        _Event.INPUT_SETTLED: CallState.WORKING,
        _Event.CANCEL: CallState.CANCELLING,
    },
    CallState.CANCELLING: {
        _Event.INPUT_PENDING: CallState.CANCELLING,
        _Event.INPUT_SETTLED: CallState.CANCELLING,
        _Event.CANCEL: CallState.CANCELLING,
        _Event.RESULT: CallState.CANCELLED,
        _Event.JSONRPC_ERROR: CallState.CANCELLED,
    },
}


class WaitOutcome(enum.Enum):
    """Why one request stopped waiting for a call. The call goes on unless it is `FINISHED`."""

    FINISHED = enum.auto()
    INPUT_REQUIRED = enum.auto()  # the host must retry its request with the answers
    TASK = enum.auto()  # the host should poll for the result
    OVERDUE = enum.auto()  # the deadline has passed, and the request cannot become a task


_WITHDRAW_SECONDS = 1  # a kernel that holds the GIL cannot say whether a call has started
# For each kind of input request, the member that a valid answer must have.
_REQUIRED_MEMBER = {
    "elicitation/create": "action",
    "sampling/createMessage": "content",
    "roots/list": "roots",
}


class CallChannel:
    """The part of a link to a kernel that carries calls. `KernelLink` adds the notebook.

    Attributes:
        catalog: The latest list of what the kernel serves.
        pool: The name of the kernel's pool of identical workers, if it belongs to one.
        calls: The unfinished calls, by their request id on the link.
        repeatable: The calls that a host's identical call would join, finished or not.
        stopping: Whether the kernel said that it stops serving on purpose.
    """

    catalog: Catalog

    def __init__(self, peer: Peer, pool: str | None) -> None:
        self.peer = peer
        self.pool = pool
        self.calls: dict[int, ForwardedCall] = {}
        self.repeatable: set[ForwardedCall] = set()
        self.stopping = False

    def send_call(
        self, request: Request, method: str, params: Message, deadline: float | None
    ) -> ForwardedCall:
        """Send a call to the kernel. `deadline` is on the monotonic clock; a task has none."""
        call = ForwardedCall(self, method, params | _envelope(request, deadline))
        self.calls[call.number] = call
        return call

    def mark_stale(self, through: int, spared: list[int]) -> None:
        """Mark the calls numbered up to `through` as stale, except those in `spared`."""
        for call in (*self.calls.values(), *self.repeatable):
            if call.number <= through and call.number not in spared:
                call.stale = True


@dataclass(eq=False)
class _InputBatch:
    """The input requests in one `host/input` message, which the kernel wants answered together.

    Attributes:
        cancellers: One function for each request already sent to the host, which cancels it.
    """

    pending: Message
    answers: Message = field(default_factory=dict)
    cancellers: list[Callable[[], None]] = field(default_factory=list)


class ForwardedCall:
    """One call to a kernel, which the constructor sends. Use `CallChannel.send_call`.

    Attributes:
        number: The call's request id on the link.
        answer: The future for the kernel's response.
        detached: Whether the call should continue as a task, for a host that supports tasks.
        stored: Whether the task store has the call, so that the host can come back for it.
        stale: Whether the notebook may have changed since the call began to run.
        status: The message of the latest progress notification.
        watchers: Called when the call finishes or detaches, or its input requests change.
    """

    def __init__(self, link: CallChannel, method: str, params: Message) -> None:
        self.link = link
        self.state = CallState.WORKING
        self.detached = False
        self.stored = False
        self.stale = False
        self.status: str | None = None
        self.watchers: list[Callable[[], None]] = []
        self._waiting_requests: list[Request] = []
        self._input_batches: dict[int, _InputBatch] = {}
        self.number, self.answer = link.peer.request(method, params, self._finish)

    # What a host's request does with the call

    async def wait(self, request: Request, deadline: float) -> WaitOutcome:
        """Wait until `request` can be answered, and pass it progress and logs in the meantime.

        If `request` is cancelled, the call is cancelled too, unless another request waits for it.
        """
        may_be_task = request.method == "tools/call" and request.has_tasks
        answers = dict(request.params.get("inputResponses") or ()) if request.host.is_modern else {}
        self._waiting_requests.append(request)
        try:
            while not (self.detached and may_be_task):
                if self.answer.done():
                    return WaitOutcome.FINISHED
                if self.detached and request.release:
                    request.release()
                    request.release = None
                if self.pending_input_requests and self._exchange_input(request, answers):
                    return WaitOutcome.INPUT_REQUIRED
                if not await self._wait_for_change(request, deadline):
                    if not self.stored:
                        await self.withdraw()
                    if self.answer.done():
                        return WaitOutcome.FINISHED
                    return WaitOutcome.TASK if may_be_task else WaitOutcome.OVERDUE
            return WaitOutcome.TASK
        except asyncio.CancelledError:
            if self._waiting_requests == [request]:
                self.cancel()
            raise
        finally:
            self._waiting_requests.remove(request)

    def result(self) -> Message:
        """Return the result of a finished call.

        Raises:
            ToolError: The link closed before the kernel answered.
            JsonRpcError: The kernel refused the call.
        """
        try:
            result: Message = self.answer.result()
        except LinkClosed:
            name = self.link.catalog.name
            if self.link.stopping:
                raise ToolError(f"{name} stopped serving during the call.", "NOT_SERVING") from None
            advice = (
                "It is being started again." if self.link.pool else "Ask for its cells to be run."
            )
            raise ToolError(
                f"The kernel of {name} ended during the call, which may have partly run and was "
                f"not retried. {advice}",
                "KERNEL_DIED",
            ) from None
        return result

    @property
    def can_be_joined(self) -> bool:
        """Whether an identical new call may take this call's result instead of running."""
        if self.stale or self.state in (CallState.CANCELLING, CallState.CANCELLED):
            return False
        # A pool's new kernel runs the same cells. Any other kernel has whatever its user ran since.
        if not self.link.peer.is_open and not self.link.pool:
            return False
        if not self.answer.done() or self.answer.exception():
            return True
        error = read_error(self.answer.result())
        return error is None or error.code not in ("BUSY", "CANCELLED", "NOT_SERVING")

    def cancel(self) -> None:
        """Ask the kernel to stop the call, unless the call has finished."""
        if not self.answer.done():
            self._transition(_Event.CANCEL)
            self.link.peer.notify("notifications/cancelled", {"requestId": self.number})

    async def withdraw(self) -> None:
        """Ask the kernel to answer `BUSY` if the call is still queued, so that it never runs."""
        number, reply = self.link.peer.request("calls/withdraw", {"requestId": self.number})
        try:
            await asyncio.wait([reply], timeout=_WITHDRAW_SECONDS)
        finally:
            # Read the exception even when cancelled, or asyncio logs it as never retrieved.
            self.link.peer.forget(number)
            answered = not reply.cancelled() and not reply.exception()
        if answered and reply.result():
            await asyncio.wait([self.answer])

    # What the kernel says about the call

    def received(self, message: Message) -> None:
        """Handle a notification or an input request that the kernel sent during this call."""
        params = {key: value for key, value in message["params"].items() if value is not None}
        del params["requestId"]
        match message["method"]:
            case "notifications/progress":
                self.status = params.get("message")
                self._send_progress(
                    params | {"progress": self._waits.continued(params["progress"])}
                )
            case "notifications/message" as method:
                for request in self._waiting_requests:
                    if request.host.wants_log(params["level"]):
                        request.notify(method, {"data": None} | params)
            case "host/input":
                self._input_batches[message["id"]] = _InputBatch(dict(params["requests"]))
                self._input_changed()
            case "calls/detach":
                self.detached = True
                self._notify_watchers()

    def _finish(self) -> None:
        error = self.answer.exception()  # read here, because no request may be left to read it
        del self.link.calls[self.number]
        for batch_id in list(self._input_batches):
            self.drop_input_requests(batch_id)
        self._transition(_Event.JSONRPC_ERROR if isinstance(error, JsonRpcError) else _Event.RESULT)
        self._notify_watchers()

    # Progress

    @cached_property
    def _waits(self) -> WaitReports:
        return WaitReports(self.link.peer, self.number, self._send_progress)

    def _send_progress(self, params: Message) -> None:
        for request in self._waiting_requests:
            if (token := request.meta.get("progressToken")) is not None:
                request.notify("notifications/progress", params | {"progressToken": token})

    # Input requests

    @property
    def pending_input_requests(self) -> Message:
        """The input requests that the host has yet to answer: `{key: {"method", "params"}}`."""
        batches = self._input_batches.values()
        return {key: asked for batch in batches for key, asked in batch.pending.items()}

    def take_answers(self, answers: Message) -> None:
        """Remove from `answers` each valid answer to a pending input request, and record it.

        The kernel gets its reply once a whole batch has been answered.
        """
        for batch_id, batch in list(self._input_batches.items()):
            for key, asked in list(batch.pending.items()):
                answer = answers.get(key)
                if isinstance(answer, dict) and _REQUIRED_MEMBER[asked["method"]] in answer:
                    batch.answers[key] = answers.pop(key)
                    del batch.pending[key]
            if not batch.pending:
                self.link.peer.reply(batch_id, batch.answers)
                self.drop_input_requests(batch_id)

    def drop_input_requests(self, batch_id: int) -> None:
        """Forget a batch of input requests, and cancel those that the host is still showing."""
        if batch := self._input_batches.pop(batch_id, None):
            for cancel in batch.cancellers:
                cancel()
            self._input_changed()

    def _exchange_input(self, request: Request, answers: Message) -> bool:
        """Get the pending input requests answered, as the host's protocol version prescribes.

        Return True if `request` must end with `input_required`, for the host to answer in a retry.
        """
        if not request.host.is_modern:
            self._send_input_requests(request)
            return False
        self.take_answers(answers)
        return bool(self.pending_input_requests and request.client_capabilities)

    def _send_input_requests(self, request: Request) -> None:
        """Send input requests to the host as JSON-RPC requests, as MCP did before 2026-07-28."""
        if not request.send or not request.client_capabilities:
            return
        for batch_id, batch in self._input_batches.items():
            if batch.cancellers:  # already sent
                continue
            for key, asked in batch.pending.items():
                sent_id = os.urandom(8).hex()
                handler = partial(self._host_responded, batch_id, key)
                request.session.response_handlers[sent_id] = handler
                batch.cancellers.append(partial(_cancel_input_request, request, sent_id))
                request.send({"jsonrpc": "2.0", "id": sent_id, **asked})

    def _host_responded(self, batch_id: int, key: str, response: Message) -> None:
        answers = {key: response.get("result")}
        self.take_answers(answers)
        if answers and batch_id in self._input_batches:  # the response contained no valid answer
            error = response.get("error")
            reason = error.get("message") if isinstance(error, dict) else "its reply is malformed"
            self.link.peer.refuse(
                batch_id, JsonRpcError(INTERNAL_ERROR, f"The host did not answer: {reason}")
            )
            self.drop_input_requests(batch_id)

    def _input_changed(self) -> None:
        self._transition(
            _Event.INPUT_PENDING if self.pending_input_requests else _Event.INPUT_SETTLED
        )
        self._notify_watchers()

    # Changing state, and waiting for a change

    def _transition(self, event: _Event) -> None:
        self.state = _TRANSITIONS[self.state][event]

    def _notify_watchers(self) -> None:
        for watcher in self.watchers:
            watcher()

    async def _wait_for_change(self, request: Request, deadline: float) -> bool:
        """Wait until the watchers are called. Return False if `deadline` comes first.

        If `request` asked for progress, stop waiting when a report is due: report why the call has
        not started, and return True.
        """
        loop = self.link.peer.loop
        changed: asyncio.Future[bool] = loop.create_future()

        def wake(has_changed: bool = True) -> None:
            if not changed.done():
                changed.set_result(has_changed)

        seconds_left = deadline - time.monotonic()
        will_report = seconds_left > REPORT_SECONDS and "progressToken" in request.meta
        timer = loop.call_later(REPORT_SECONDS if will_report else seconds_left, wake, False)
        self.watchers.append(wake)
        try:
            if await changed:
                return True
        finally:
            timer.cancel()
            self.watchers.remove(wake)
        if will_report:
            self._waits.report()
        return will_report


def _cancel_input_request(request: Request, sent_id: str) -> None:
    if request.session.response_handlers.pop(sent_id, None) and request.send:
        request.send(notification("notifications/cancelled", {"requestId": sent_id}))


def _envelope(request: Request, deadline: float | None) -> Message:
    """Return the params that tell the kernel who is calling, from where, and until when."""
    envelope: Message = {"caller": request.caller.to_json()}
    if deadline is not None:
        envelope["deadline"] = time.time() + deadline - time.monotonic()
    if request.host.name:
        envelope["host"] = request.host.name
    if request.address:
        envelope["address"] = request.address
    if request.headers:
        envelope["headers"] = request.headers
    if capabilities := request.client_capabilities:
        envelope["abilities"] = capabilities
    if request.has_apps:
        envelope["view"] = "any" if request.params.get("name") in FIXED_TOOLS else "declared"
    if isinstance(waiter := request.meta.get(META_KEY), str):
        envelope["waiter"] = waiter
    return envelope
