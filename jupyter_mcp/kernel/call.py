"""The life of one call, from its arrival to its one answer, as a state machine.

    state       start      stop       withdraw   finish
    --------    -------    --------   --------   --------
    waiting     running    stopping   stopping   finished
    running     -          stopping   -          finished
    stopping    -          -          -          finished
    finished    -          -          -          -

A dash means that the event is ignored. The events are:

- start: a thread is about to run the function. Past the call's deadline, it withdraws instead.
- stop: the host or the user cancelled, the tool's timeout passed, or serving ended.
- withdraw: like stop, but only if the function has not started, so that "it did not run" is true.
- finish: the answer is sent. `Call.finish` is the only place where that happens.

Events come from several threads, and one lock orders them. So a call either starts or is
withdrawn, never both, and is answered exactly once.

A stopping call is finished at once if it never started, or if it runs on another thread or
process, where nothing can interrupt it. On the main thread it is interrupted every second until
the function returns or raises. The Interrupt button is the one stop that bypasses the table: its
signal handler cannot take a lock, so it only sets `stopped`, and the call then finishes as usual.
"""

from __future__ import annotations

import asyncio
import math
import threading
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from jupyter_mcp.errors import Declined, ToolError, error_result
from jupyter_mcp.kernel import interrupts, lending
from jupyter_mcp.kernel.call_log import CallLog, result_text
from jupyter_mcp.protocol import reentry
from jupyter_mcp.protocol.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS
from jupyter_mcp.protocol.link.peer import JsonRpcError, LinkClosed, Peer
from jupyter_mcp.protocol.own_hosts import host_label
from jupyter_mcp.protocol.values.encoding import jsonable

if TYPE_CHECKING:
    from collections.abc import Callable

    from jupyter_mcp.kernel.call_log import Redactor
    from jupyter_mcp.kernel.offers import Offer
    from jupyter_mcp.kernel.scheduler import Scheduler
    from jupyter_mcp.protocol.auth.caller import Caller
    from jupyter_mcp.protocol.jsonrpc import Message

T = TypeVar("T")

_State = Literal["waiting", "running", "stopping", "finished"]
_Event = Literal["start", "stop", "withdraw", "finish"]

_TRANSITIONS: dict[_State, dict[_Event, _State]] = {
    "waiting": {
        "start": "running",
        "stop": "stopping",
        "withdraw": "stopping",
        "finish": "finished",
    },
    "running": {"stop": "stopping", "finish": "finished"},
    "stopping": {"finish": "finished"},
    "finished": {},
}

COMPLETE = "completion/complete"
TOO_LATE = ToolError(
    "The notebook was busy until the deadline, so the call did not run and never will. Try again "
    "when its running cell or call has ended.",
    "BUSY",
)
_PROGRESS_BURST = 20  # this many reports pass at any rate; after them, at most ten a second
_MOST_LOG_LINES = 10_000


class Call:
    """One request to run a tool, resource, prompt or completion. It is the `Context`'s `Exchange`.

    Args:
        on_finish: Called once, on the thread that finishes the call, before the answer is sent.

    Attributes:
        record: The call's entry in the log.
        stopped: The error to answer with, once the call has been told to stop.
    """

    stopped: ToolError | None = None
    _state: _State = "waiting"
    _on_stop: Callable[[], object] | None = None
    _armed: interrupts.Stoppable | None = None
    _timeout_timer: asyncio.TimerHandle | None = None
    _queued_job: Callable[[], None] | None = None
    _counted_from = 0.0  # a `perf_counter()`, since Windows' `time()` advances only every 16 ms
    _log_lines = 0
    _progress_reports = 0
    _stage_progress = 0.0
    _earlier_stages = 0.0
    _reported_progress = float("-inf")
    _reported_at = 0.0

    def __init__(
        self,
        peer: Peer,
        request: Message,
        caller: Caller,
        offer: Offer,
        arguments: Any,
        scheduler: Scheduler,
        call_log: CallLog,
        redactor: Redactor,
        on_finish: Callable[[Call], None],
    ) -> None:
        self.peer = peer
        self.request_id: int = request["id"]
        self.method: str = request["method"]
        self.params: Message = request["params"]
        self.caller = caller
        self.offer = offer
        self.arguments = arguments
        self.address = self.params.get("address")
        self.headers = self.params.get("headers") or {}
        self.client_capabilities = self.params.get("abilities") or []
        caller_name = caller.name or self.address or "anonymous"
        host = host_label(self.params.get("host"), self.params.get("waiter"))
        self.record = call_log.open(offer.entry.name, caller_name, host, arguments, redactor)
        self._scheduler = scheduler
        self._call_log = call_log
        self._on_finish = on_finish
        self._lock = threading.Lock()
        self._host_requests: list[Future[Any]] = []

    @property
    def is_finished(self) -> bool:
        return self._state == "finished"

    @property
    def holds_kernel(self) -> bool:
        """Whether the call's code is running on the main thread at this moment."""
        return self._armed is not None

    @property
    def waiter(self) -> reentry.Waiter | None:
        """The cell or thread of this same notebook that made the call and waits for it, if any."""
        return reentry.waiter(self.params.get("waiter"))

    # The events.

    def _advance(self, event: _Event) -> bool:
        """Apply `event`, with the lock acquired. Return False if the present state ignores it."""
        state = _TRANSITIONS[self._state].get(event)
        if state is None:
            return False
        self._state = state
        return True

    def start(self) -> bool:
        """Claim the right to run. Return False if the call was stopped or is past its deadline."""
        now = time.time()
        deadline = self.params.get("deadline")
        is_late = bool(deadline and now > deadline)
        with self._lock:
            if not self._advance("withdraw" if is_late else "start"):
                return False
            if is_late:
                self.stopped = TOO_LATE
            else:
                self.record.outcome = "running"
                self.record.started = now
                self._counted_from = time.perf_counter()
        if is_late:
            self.finish(TOO_LATE)
            return False
        if timeout := self.offer.declared.timeout:
            self.peer.loop.call_soon_threadsafe(self._start_timeout, timeout)
        return True

    def stop(self, error: ToolError) -> bool:
        """From the I/O thread, end the call with `error`.

        Return False if the call had already finished or been told to stop.
        """
        return self._stop("stop", error)

    def withdraw(self, error: ToolError) -> bool:
        """From the I/O thread, end a waiting call with `error`. Return False if it had started."""
        return self._stop("withdraw", error)

    def finish(self, answer: Message | ToolError, output: str = "", traceback: str = "") -> None:
        """Log and send the answer, from any thread. Do nothing if the call has been answered.

        Args:
            answer: The MCP result, or an error that this caller is allowed to read.
            output: What the function printed, for the log.
            traceback: The traceback of a failure, for the log.
        """
        with self._lock:
            if not self._advance("finish"):
                return
        record = self.record
        record.duration = time.perf_counter() - self._counted_from if record.started else 0.0
        if isinstance(answer, ToolError):
            record.keep(answer.message, output, traceback)
            record.outcome = answer.code
            record.internal = answer.internal
            self._call_log.last_failure = record
        else:
            blocks = answer.get("content") or answer.get("contents") or []
            record.keep(result_text(blocks), output, traceback)
            record.outcome = "TOOL_ERROR" if answer.get("isError") else "ok"
        self._on_finish(self)
        self._queued_job = None
        if self._timeout_timer:
            self.peer.loop.call_soon_threadsafe(self._timeout_timer.cancel)
        self._send(answer)

    def _send(self, answer: Message | ToolError) -> None:
        """Write the answer. MCP wants a tool's failure as a result, and others as an error."""
        if not isinstance(answer, ToolError):
            self.peer.reply(self.request_id, answer)
        elif isinstance(answer.internal, JsonRpcError):
            self.peer.refuse(self.request_id, answer.internal)
        elif self.method == "tools/call":
            result = error_result(answer.code, answer.message, answer.details)
            self.peer.reply(self.request_id, result)
        else:
            code = INVALID_PARAMS if answer.code == "INVALID_ARGUMENTS" else INTERNAL_ERROR
            data = {"code": answer.code, "details": answer.details}
            self.peer.refuse(self.request_id, JsonRpcError(code, answer.message, data))

    # Stopping.

    def when_stopped(self, callback: Callable[[], object], *, replace: bool = True) -> None:
        """Have a stop also call `callback`, to cancel the task or future that the call waits for.

        A call has one such callback. With `replace=False`, an earlier one is kept.
        """
        if replace or self._on_stop is None:
            self._on_stop = callback

    def _stop(self, event: _Event, error: ToolError) -> bool:
        with self._lock:
            was_waiting = self._state == "waiting"
            if self.stopped or not self._advance(event):
                return False
            self.stopped = error
        if was_waiting and self._queued_job:
            self._scheduler.discard(self._queued_job)
        if was_waiting or self.offer.declared.executor:
            self.finish(error)
        self._interrupt_until_finished()
        if self._on_stop:
            self._on_stop()
        return True

    def _interrupt_until_finished(self) -> None:
        """Interrupt the function every second, because a bare `except:` can swallow one stop."""
        for request in list(self._host_requests):
            request.cancel()
        interrupts.deliver(self._armed or self)
        if self.holds_kernel or not self.is_finished:
            self.peer.loop.call_later(1, self._interrupt_until_finished)

    def _start_timeout(self, timeout: float) -> None:
        if not self.is_finished:
            error = ToolError(f"The call was stopped at its limit of {timeout:g} s.", "TIMEOUT")
            self._timeout_timer = self.peer.loop.call_later(timeout, self.stop, error)

    # Running the call's code on the main thread.

    def queue(self, job: Callable[[], None]) -> None:
        """From the I/O thread, have `job` run between cells, or in the cell that made the call."""
        waiter = self.waiter
        if waiter and waiter.is_on_main:
            waiter.run_call(job)
            return
        self._queued_job = job
        self._scheduler.submit(job)
        if waiter:
            lending.offer(self._scheduler, job)

    def run(self, code: Callable[[], T], stops: interrupts.Stoppable | None = None) -> T:
        """Run `code` as part of this call, so that on the main thread a stop raises inside it.

        Args:
            stops: The object whose `stopped` decides when to raise, if not the call itself.
        """
        if not interrupts.on_main_thread():
            return code()
        self._armed = stops or self
        try:
            return interrupts.run_armed(self._armed, code)
        finally:
            self._armed = None

    # The methods of `Exchange`, which are documented there. Any thread may use them.

    @property
    def cancelled(self) -> bool:
        return self.stopped is not None

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        # JSON has no numpy numbers, no NaN and no infinities.
        progress = float(progress)
        total = float(total) if total is not None and math.isfinite(total) else None
        message = None if message is None else str(message)
        if not math.isfinite(progress):
            return
        # MCP requires that progress grows, so a count that starts again adds to the earlier ones.
        if progress < self._stage_progress:
            self._earlier_stages += self._stage_progress
        self._stage_progress = progress
        progress += self._earlier_stages
        if total:
            total += self._earlier_stages
        now = time.monotonic()
        too_soon = self._progress_reports >= _PROGRESS_BURST and now - self._reported_at < 0.1
        if progress <= self._reported_progress or (too_soon and progress != total):
            return
        self._progress_reports += 1
        self._reported_progress = progress
        self._reported_at = now
        self._notify("notifications/progress", progress=progress, total=total, message=message)

    def log(self, level: str, data: Any) -> None:
        self._log_lines += 1
        if self._log_lines <= _MOST_LOG_LINES:
            self._notify("notifications/message", level=level, data=jsonable(data))

    def detach(self) -> None:
        self._notify("calls/detach")

    def _notify(self, method: str, **params: Any) -> None:
        if not self.is_finished:
            with interrupts.shielded():  # a stop must not leave half a message on the link
                self.peer.notify(method, {"requestId": self.request_id, **params})

    def ask_host(self, requests: dict[str, Any], timeout: float) -> Future[dict[str, Any]]:
        answer = asyncio.run_coroutine_threadsafe(self._ask(requests, timeout), self.peer.loop)
        self._host_requests.append(answer)
        waiter = self.waiter
        if waiter and waiter.is_on_main and interrupts.on_main_thread():
            waiter.attend(answer)  # the cell that must answer is also the one that runs this tool
        return answer

    async def _ask(self, requests: dict[str, Any], timeout: float) -> Any:
        if self.is_finished:
            raise Declined("The call has ended, so there is nobody to ask.")
        params = {"requestId": self.request_id, "requests": requests}
        try:
            async with asyncio.timeout(timeout):
                return await self.peer.ask("host/input", params)
        except TimeoutError:
            raise Declined(f"Nobody answered within {timeout:g} s.") from None
        except JsonRpcError as refusal:
            raise Declined(refusal.message) from None
        except LinkClosed:
            raise Declined("The host left without an answer.") from None

    def between_cells(self, function: Callable[[], T]) -> T:
        if interrupts.on_main_thread():
            return function()
        outcome: Future[T] = Future()

        def job() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(self.run(function))
                except BaseException as error:  # noqa: BLE001  (raised again in the waiting thread)
                    outcome.set_exception(error)

        self.when_stopped(outcome.cancel)
        self.peer.loop.call_soon_threadsafe(self.queue, job)
        if self.stopped:
            outcome.cancel()
        return outcome.result()
