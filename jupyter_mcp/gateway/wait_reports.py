"""Progress reports for a call that has not started, so that a host does not wait in silence.

The gateway asks the kernel once a second what the call is waiting for. The kernel does not report
by itself, because a cell that holds the GIL would keep it silent.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import Peer

REPORT_SECONDS = 1.0  # between two reports
# MCP requires each report to have a higher `progress` than the last. Steps this small stay below
# the values that the tool will report, which can therefore be passed on unchanged.
_STEP = 1e-6


class WaitReports:
    """The reports about one call. `send` takes the params of a progress notification."""

    def __init__(self, peer: Peer, request_id: int, send: Callable[[Message], None]) -> None:
        self._peer = peer
        self._request_id = request_id
        self._send = send
        self._steps = 0
        self._has_started = False
        self._asked_at: float | None = None  # None unless the kernel owes an answer

    def report(self) -> None:
        """Ask the kernel, and report its answer. If the last question is still open, say so."""
        if self._has_started:
            return
        if self._asked_at is None:
            self._asked_at = time.monotonic()
            _, answer = self._peer.request("calls/obstacle", {"requestId": self._request_id})
            answer.add_done_callback(self._answered)
        elif (seconds := time.monotonic() - self._asked_at) > REPORT_SECONDS / 2:
            self._say(f"The kernel has been too busy to answer for {seconds:.0f} s.")

    def continued(self, progress: float) -> float:
        """Return the tool's own `progress`, raised if necessary to exceed the earlier reports."""
        self._has_started = True
        is_too_low = self._steps and progress <= self._steps * _STEP
        return self._next_step() if is_too_low else progress

    def _answered(self, answer: asyncio.Future[Any]) -> None:
        self._asked_at = None
        if answer.exception() or self._has_started:  # the link may have closed
            self._has_started = True
        elif obstacle := answer.result():
            self._say(f"Waiting for {obstacle}.")
        else:
            self._has_started = True
            if self._steps:  # or else the host would go on showing the last reason to wait
                self._say("The call has started.")

    def _say(self, message: str) -> None:
        self._send({"progress": self._next_step(), "message": message})

    def _next_step(self) -> float:
        self._steps += 1
        return self._steps * _STEP
