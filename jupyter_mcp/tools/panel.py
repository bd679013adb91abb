"""The link methods behind the JupyterLab panel. They run on the I/O thread, even during a cell.

A tab long-polls for the state: its request is answered once something has changed, which the
runtime reports at most a few times a second. So an open panel does not slow tool calls, and updates
never queue up for a slow tab.
"""

import asyncio
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from jupyter_mcp.kernel.call_log import CallRecord
from jupyter_mcp.kernel.links import GatewayLink
from jupyter_mcp.kernel.offers import Offer
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.folder import RIGHTS
from jupyter_mcp.protocol.jsonrpc import INVALID_PARAMS, Message
from jupyter_mcp.protocol.link.peer import JsonRpcError
from jupyter_mcp.protocol.options import ServeOptions, flag_for
from jupyter_mcp.redaction import scrub
from jupyter_mcp.system.wording import printable
from jupyter_mcp.tools.card import read_card, shared_data
from jupyter_mcp.tools.keeping import keeper_of

if TYPE_CHECKING:
    from jupyter_mcp.kernel.links import LinkMethod

_LONGEST_WAIT = 60  # seconds, so that a closed tab's request does not wait forever
_LONGEST_SOURCE = 2000  # characters of a journal entry that the panel shows


class Panel:
    """Answers the `panel/*` requests of JupyterLab tabs."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._state_version = 0
        self._changed = asyncio.Event()
        self._offers: object = None
        self._offers_version = 0
        self._first_listed: WeakKeyDictionary[Offer, int] = WeakKeyDictionary()

    def link_methods(self) -> "dict[str, LinkMethod]":
        runtime = self._runtime
        return {
            "panel/state": self.state,
            "panel/call": lambda _, params: call_details(runtime, params["ref"]),
            "panel/card": self.card,
            "panel/cancel": lambda _, params: runtime.pending.cancel(params["ref"]),
            "panel/switch": self.switch,
            "panel/stop": lambda *_: runtime.threads.io_loop.run_in_executor(None, runtime.stop),
        }

    def card(self, _: GatewayLink, params: Message) -> str:
        """Return the HTML of the live status card, which is never saved."""
        return read_card(self._runtime, saved=False).bundle(dated=False)["text/html"]

    def changed(self) -> None:
        """Wake every tab that is waiting in `state`."""
        self._state_version += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def state(self, _: GatewayLink, params: Message) -> Message:
        """Return the panel's state, first waiting for a change if the tab is up to date.

        `mark` holds the versions of the state and of the offers that the tab last received. The
        offers and the history are sent only if the tab's copy is out of date.
        """
        runtime = self._runtime
        state_version, offers_version = params["mark"] or (None, None)
        if state_version == self._state_version:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _LONGEST_WAIT)
        if self._offers is not runtime.served.offers:
            self._offers = runtime.served.offers
            self._offers_version += 1
        state = activity(runtime, params["calls"]) | {
            "mark": [self._state_version, self._offers_version]
        }
        # A change to shared data also rebuilds the offers.
        if offers_version != self._offers_version:
            state["offers"] = self._every_offer() + _variables(runtime)
            state["changes"] = data_changes(runtime)
        return state

    def switch(self, _: GatewayLink, params: Message) -> None:
        """Switch one offer or shared variable on or off."""
        self._runtime.served.switch(params["kind"], params["name"], params["on"])

    def _every_offer(self) -> list[Message]:
        runtime = self._runtime
        variables = {
            binding.offer: binding.variable
            for binding in list(runtime.served.registry.bindings.values())
        }
        return [
            {
                "kind": offer.declared.kind,
                "name": offer.entry.name,
                "description": offer.entry.definition.get("description")
                or offer.declared.uri
                or "",
                "on": offer.key in runtime.served.offers,
                "builtin": offer.declared.builtin,
                "variable": variables.get(offer),
                "schema": _trial_schema(offer),
                "version": self._version_of(offer),
            }
            for offer in runtime.served.every_offer()
        ]

    def _version_of(self, offer: Offer) -> int:
        """Return a number that changes when the offer's function is redefined."""
        if offer.declared.builtin:  # its offer is also replaced when only the shared data changes
            return 0
        return self._first_listed.setdefault(offer, self._offers_version)


def _trial_schema(offer: Offer) -> Message | None:
    """Return the schema for the panel's form. The panel cannot try the tools of `--folder`."""
    return None if offer.entry.folder_rights else offer.entry.definition.get("inputSchema")


def activity(runtime: Runtime, most_calls: int) -> Message:
    """Return the notebook's flags, hosts and latest calls, with unfinished calls first."""
    # A long call must stay in view, with its Cancel button, however many come after it.
    unfinished = [call.record for call in runtime.pending.calls]
    latest = [record for record in reversed(list(runtime.log)) if record not in unfinished]
    seen = sorted(runtime.log.hosts.values(), key=lambda record: -record.received)
    return {
        "name": runtime.served.name,
        "flags": _flags(runtime.served.options) + _folder_flags(runtime.served.granted),
        "problem": runtime.announcement_problem,
        "hosts": [{"name": _caller_label(record), "seen": record.received} for record in seen],
        "calls": list(map(_summary, [*unfinished, *latest][:most_calls])),
        "total": runtime.log.total,
        "unkept": [
            {"id": entry.id, "title": entry.title, "source": entry.source[:_LONGEST_SOURCE]}
            for entry in reversed(keeper_of(runtime).journal.entries[-most_calls:])
        ],
    }


def _flags(options: ServeOptions) -> list[str]:
    """Return the options that control access, as the user would type them."""
    flags = []
    for option in fields(options):
        flag = option.metadata.get("flag", flag_for(option.name))
        value = getattr(options, option.name)
        if value is True:
            flags.append(flag)
        elif option.name in ("only", "exclude"):
            flags += (f"{flag} {glob}" for glob in value)
        elif option.name in ("host", "port") and value != option.default:
            flags.append(f"{flag} {value}")
    return flags


def _folder_flags(granted: list[Offer]) -> list[str]:
    """Return the rights of hosts that opened the notebook with `--folder`, as one item or none."""
    needed = {right for offer in granted for right in offer.entry.folder_rights}
    words = [right.removeprefix("allow_") for right in RIGHTS if right in needed]
    return [f"--folder: {', '.join(words)}"] if words else []


def call_details(runtime: Runtime, ref: str) -> dict[str, str]:
    """Return the logged details of one call, by heading."""
    if not (record := runtime.log.find(ref)):
        raise JsonRpcError(INVALID_PARAMS, "The log no longer holds this call.")
    return {heading.capitalize(): text for heading, text in record.details.items()}


def _variables(runtime: Runtime) -> list[Message]:
    if not (data := shared_data(runtime)):
        return []
    return [
        {
            "kind": "variables",
            "name": entry["name"],
            "description": entry["summary"],
            "on": entry["on"] if entry["name"] in data.variables.shared else None,
        }
        for entry in data.summary()
    ]


def data_changes(runtime: Runtime) -> list[Message]:
    """Return the history of changes to shared tables, as the panel lists it."""
    if not (data := shared_data(runtime)):
        return []
    return [
        {
            "id": entry["change_id"],
            "tables": ", ".join(table["table"] for table in entry["tables"]),
            "summary": scrub(printable(entry["summary"])),
            "caller": entry["caller"],
            "time": datetime.fromisoformat(entry["time"]).timestamp(),
            "undoable": entry["undoable"] and "undo_first" not in entry,
            "undone": "undone_at" in entry,
        }
        for entry in data.history()
    ]


def _caller_label(record: CallRecord) -> str:
    return f"{record.host} ({record.caller})" if record.host else record.caller


def _summary(record: CallRecord) -> dict[str, Any]:
    return {
        "ref": record.ref,
        "name": record.name,
        "caller": _caller_label(record),
        "outcome": record.outcome,
        "started": record.received,
        "seconds": record.duration,
    }
