"""The audit trail: one Jupyter event for each call and each refusal. Arguments are left out."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.fixed_tools import PROXY_TOOLS
from jupyter_mcp.gateway.session import Request

if TYPE_CHECKING:
    from jupyter_events import EventLogger

SCHEMA_ID = "https://events.jupyter.org/jupyter_mcp/call/v1"
_FIELDS = {
    "way": ("string", "The transport: stdio, jupyter, port, client or run."),
    "caller": (["string", "null"], "The name on the token or login."),
    "tenant": (["string", "null"], "The tenant on the token."),
    "address": (["string", "null"], "The address of an HTTP caller."),
    "method": (["string", "null"], "The MCP method; null if the request was refused unread."),
    "tool": (["string", "null"], "The tool, prompt or resource."),
    "outcome": ("string", "OK, TASK, INPUT_REQUIRED, or the code of an error."),
    "duration": ("number", "Seconds from the request's arrival to its answer."),
}
_SCHEMA = {
    "$id": SCHEMA_ID,
    "version": "1",
    "title": "A call to a notebook over MCP",
    "type": "object",
    "properties": {
        key: {"type": kind, "description": text} for key, (kind, text) in _FIELDS.items()
    },
    "required": list(_FIELDS),
}


class Audit:
    """Emits audit events to Jupyter Server's logger `events` and to the file at `path`, if given.

    Attributes:
        observers: Functions that also receive each event's data, such as counters for metrics.
    """

    def __init__(self, transport: str, events: EventLogger | None, path: str | None) -> None:
        self._transport = transport
        self._events = events
        self._file = _open_audit_file(path) if path else None
        self.observers: list[Callable[[dict[str, Any]], None]] = []
        if events:
            events.register_event_schema(_SCHEMA)

    def call(self, request: Request, outcome: str) -> None:
        """Record the outcome of a request, unless the request has been recorded already."""
        if request.audited or not (self._events or self._file or self.observers):
            return
        request.audited = True
        params = request.params  # may have failed validation
        tool = params.get("name") or params.get("uri")
        arguments = params.get("arguments")
        if tool in PROXY_TOOLS and type(arguments) is dict:
            tool = arguments.get("name") or tool
        self._emit(
            caller=request.caller.name,
            tenant=request.caller.tenant,
            address=request.address,
            method=request.method[:200],
            tool=tool[:200] if type(tool) is str else None,
            outcome=outcome,
            duration=time.perf_counter() - request.counted_from,
        )

    def refusal(self, outcome: str, caller: str | None = None, address: str | None = None) -> None:
        """Record a request that was refused before its method was read."""
        self._emit(caller=caller, address=address, outcome=outcome, duration=0.0)

    def close(self) -> None:
        if self._file:
            asyncio.get_running_loop().call_soon(self._file.close)

    def _emit(self, **fields: Any) -> None:
        data = dict.fromkeys(_FIELDS) | fields | {"way": self._transport}
        for observer in self.observers:
            observer(data)
        # Publishing an event takes longer than a small call, so the reply goes first.
        if self._events or self._file:
            asyncio.get_running_loop().call_soon(self._publish, data)

    def _publish(self, data: dict[str, Any]) -> None:
        if self._file:
            self._file.handle(logging.makeLogRecord({"msg": _event_line(data)}))
        if self._events:
            self._events.emit(schema_id=SCHEMA_ID, data=data)


def _open_audit_file(path: str) -> logging.Handler:
    file = Path(path).expanduser()
    try:
        file.touch(0o600)
        return logging.FileHandler(file, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"MCPGateway.audit_file cannot be written: {error}") from None


def _event_line(data: dict[str, Any]) -> str:
    """Return the line that jupyter_events would log. Only Jupyter Server brings that package."""
    envelope = {
        "__timestamp__": f"{datetime.now(UTC).isoformat()}Z",
        "__schema__": SCHEMA_ID,
        "__schema_version__": _SCHEMA["version"],
        "__metadata_version__": 1,
    }
    return json.dumps(envelope | data)
