"""The link methods behind the JupyterLab panel. They run on the I/O thread, also during a cell.

A tab asks for the state, and is answered when there is news, which the server tells a few times a
second at most. So a call costs nothing more with the panel open, and no tab can fall behind.
"""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from jupyter_mcp.cells.asking import ask, jupyter_peer
from jupyter_mcp.context import Context
from jupyter_mcp.kernel.journal import Record
from jupyter_mcp.kernel.links import Link
from jupyter_mcp.kernel.server import Server
from jupyter_mcp.link.peer import Refusal
from jupyter_mcp.link.wire import INVALID_PARAMS, Message
from jupyter_mcp.redaction import scrub

if TYPE_CHECKING:
    from jupyter_mcp.data.shared import SharedData

_LONGEST_SQL = 4000  # characters
_LONGEST_WAIT = 60  # seconds, so that the request of a tab that has closed does not stay


def attach(server: Server) -> None:
    if "panel/state" not in server.methods:
        panel = Panel(server)
        server.on_change.append(panel.changed)
        server.approver = panel.approve
        server.methods |= {
            "panel/state": panel.state,
            "panel/call": panel.call,
            "panel/cancel": lambda _, params: server.cancel(params["ref"]),
            "panel/switch": panel.switch,
            "panel/stop": lambda *_: server.loop.run_in_executor(None, server.stop),
        }


class Panel:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._news = 0
        self._changed = asyncio.Event()
        self._offers: object = None
        self._edition = 0  # of the offers, which are sent only when they have changed

    def changed(self) -> None:
        self._news += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def state(self, _: Link, params: Message) -> Message:
        server = self._server
        news, edition = params["mark"] or (None, None)
        if news == self._news:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _LONGEST_WAIT)
        if self._offers is not server.offers:
            self._offers, self._edition = server.offers, self._edition + 1
        # A long call must stay in view, with its Cancel button, however many come after it.
        unfinished = [call.record for call in server.calls]
        latest = [record for record in reversed(list(server.log)) if record not in unfinished]
        seen = sorted(server.log.hosts.values(), key=lambda record: -record.received)
        state = {
            "mark": [self._news, self._edition],
            "name": server.name,
            "flags": server.options.allowances,
            "hosts": [{"name": _who(record), "seen": record.received} for record in seen],
            "calls": list(map(_summary, [*unfinished, *latest][: params["calls"]])),
            "total": server.log.total,
        }
        if edition != self._edition:  # a change to shared data also makes the offers anew
            data = getattr(server.providers.get("data"), "data", None)
            state["offers"] = self._every_offer() + (_variables(data) if data else [])
            state["changes"] = _changes(data) if data else []
        return state

    def call(self, _: Link, params: Message) -> dict[str, str]:
        if not (record := self._server.log.find(params["ref"])):
            raise Refusal(INVALID_PARAMS, "The log no longer holds this call.")
        return {heading.capitalize(): text for heading, text in record.details.items()}

    def switch(self, _: Link, params: Message) -> None:
        self._server.switch(params["kind"], params["name"], params["on"])

    def approve(self, message: str, ctx: Context) -> bool | None:
        if not (peer := jupyter_peer(self._server)):
            return None
        question = {"message": message, "caller": ctx.caller or "anonymous"}
        answer: bool | None = ask(peer, "tab/approve", question, ctx)
        return answer

    def _every_offer(self) -> list[Message]:
        server = self._server
        variables = {b.offer: b.variable for b in list(server.registry.bindings.values())}
        return [
            {
                "kind": offer.declared.kind,
                "name": offer.entry.name,
                "description": offer.entry.definition.get("description")
                or offer.declared.uri
                or "",
                "on": offer.key in server.offers,
                "builtin": offer.declared.builtin,
                "variable": variables.get(offer),
                "schema": offer.entry.definition.get("inputSchema"),
            }
            for offer in server.every_offer()
        ]


def _variables(data: "SharedData") -> list[Message]:
    return [
        {
            "kind": "variables",
            "name": entry["name"],
            "description": entry["summary"],
            "on": entry["on"] if entry["name"] in data.variables.shared else None,
        }
        for entry in data.summary()
    ]


def _changes(data: "SharedData") -> list[Message]:
    entries = data.history()
    # Undo goes from the newest change of each database backwards.
    newest = {entry["database"]: entry for entry in reversed(entries) if entry["undoable"]}
    return [
        {
            "id": entry["change_id"],
            "tables": ", ".join(table["table"] for table in entry["tables"]),
            "summary": scrub(entry["summary"][: 2 * _LONGEST_SQL])[:_LONGEST_SQL],
            "caller": entry["caller"],
            "time": datetime.fromisoformat(entry["time"]).timestamp(),
            "undoable": entry is newest.get(entry["database"]),
            "undone": "undone_at" in entry,
        }
        for entry in entries
    ]


def _who(record: Record) -> str:
    return f"{record.host} ({record.caller})" if record.host else record.caller


def _summary(record: Record) -> dict[str, Any]:
    return {
        "ref": record.ref,
        "name": record.name,
        "caller": _who(record),
        "outcome": record.outcome,
        "started": record.received,
        "seconds": record.duration,
    }
