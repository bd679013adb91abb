"""The status card. Every card of a kernel shares one display id, so all of them stay true."""

import time
from functools import cache
from typing import Any, NamedTuple

from IPython.display import display

from jupyter_mcp.kernel.journal import redacted
from jupyter_mcp.kernel.offers import Offer
from jupyter_mcp.kernel.server import Server
from jupyter_mcp.link.catalog import KINDS
from jupyter_mcp.magics.markup import BAD, GOOD, MUTED, RULE, WARNING, code, element, frame
from jupyter_mcp.wording import counted

_MOST_OFFERS = 25
_HOSTS_SECONDS = 3600


class Line(NamedTuple):
    """A label, then words in which each odd one is code, then a remark in a muted colour."""

    label: str
    words: tuple[str, ...]
    style: str = ""
    remark: str = ""


def show_card(server: Server, *, again: bool = False) -> None:
    """Show the card. A cell that has one already gets it updated, unless it asks `again`."""
    if not hasattr(server.shell, "kernel"):
        print(card_bundle(server)["text/plain"])
        return
    live = _live_card(server)
    parent = server.shell.kernel.get_parent()
    has_one = not again and parent.get("header") == live.parent.get("header")
    live.parent, live.shown = parent, card_bundle(server)
    display(live.shown, raw=True, display_id=live.display_id, update=has_one)


class _LiveCard:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.display_id = f"jupyter-mcp-{server.instance}"
        self.parent: dict[str, Any] = {}
        self.shown: dict[str, str] = {}

    def update(self) -> None:
        """Runs on the I/O thread, so the card is live while the main thread is busy."""
        if self.shown and (bundle := card_bundle(self.server)) != self.shown:
            self.shown = bundle
            content = {"data": bundle, "metadata": {}, "transient": {"display_id": self.display_id}}
            kernel = self.server.shell.kernel
            kernel.session.send(kernel.iopub_socket, "update_display_data", content, self.parent)


@cache
def _live_card(server: Server) -> _LiveCard:
    live = _LiveCard(server)
    server.on_change.append(live.update)
    return live


def card_bundle(server: Server) -> dict[str, str]:
    if server.is_serving:
        title, colour = f"Serving {server.name} over MCP", GOOD
        offers = _offer_lines(server)
        facts = [*_activity_lines(server), *_access_lines(server)]
    else:
        title, colour, offers = f"{server.name} is not serving", MUTED, []
        facts = [Line("Start", ("", "%mcp serve FUNC ..."))]
    words = redacted(server.redactor, [[*line.words, line.remark] for line in offers + facts])
    if not isinstance(words, list):  # the user's redactor has failed
        words = [[words, ""]] * len(offers + facts)
    lines = [
        line._replace(words=tuple(w), remark=r)
        for line, (*w, r) in zip(offers + facts, words, strict=False)
    ]
    text = [
        title,
        *(f"  {line.label:<11}{''.join(line.words)}  {line.remark}".rstrip() for line in lines),
    ]
    heading = element("div", element("span", "● ", style=colour), element("b", title))
    groups = (lines[: len(offers)], lines[len(offers) :])
    ruled = f"border-top:{RULE};margin-top:6px;padding-top:6px"
    blocks = [element("div", *map(_row, group), style=ruled) for group in groups if group]
    # By these, the JupyterLab extension finds cards that have lost their display id.
    classes = "jp-mcp-card jp-mcp-serving" if server.is_serving else "jp-mcp-card"
    html = frame(heading, *blocks, classes=classes)
    return {"text/plain": "\n".join(text), "text/html": str(html)}


def _row(line: Line) -> str:
    label = element("span", line.label, style=f"{MUTED};flex:none;width:6.5em")
    words = (code(word, "color:inherit") if i % 2 else word for i, word in enumerate(line.words))
    remark = element("span", " ", line.remark, style=f"{MUTED};margin-left:.4em")
    body = element("span", element("span", *words, style=line.style), remark)
    return element("div", label, body, style="display:flex")


def _offer_lines(server: Server) -> list[Line]:
    offers = list(server.offers.values())
    users = [
        o for kind in KINDS for o in offers if o.declared.kind == kind and not o.declared.builtin
    ]
    lines, last_label = [], ""
    for offer in users[:_MOST_OFFERS]:
        label = offer.declared.kind.replace("templates", "resources").capitalize()
        lines += _describe(offer, "" if label == last_label else label)
        last_label = label
    if len(users) > _MOST_OFFERS:
        lines.append(Line("", (f"and {len(users) - _MOST_OFFERS:,} more",), MUTED))
    for binding in list(server.registry.bindings.values()):
        if binding.problem:
            lines.append(Line("Not served", ("", binding.python_name, f": {binding.problem}"), BAD))
    data: Any = server.providers.get("data")
    shared = data.data.summary() if data else []
    for number, variable in enumerate(shared):
        note = f"{variable['summary']}{'' if variable['on'] else ' (switched off)'}"
        lines.append(Line("" if number else "Shares", ("", variable["name"]), remark=note))
    if builtins := [offer.entry.name for offer in offers if offer.declared.builtin]:
        lines.append(Line("Built in", ("", ", ".join(builtins))))
    if not lines and (server.options.only or server.options.exclude):
        return [Line("Tools", ("None is left by ", "--only", " and ", "--except"), WARNING)]
    return lines or [Line("Tools", ("None yet. Add some with ", "%mcp add FUNC"))]


def _describe(offer: Offer, label: str) -> list[Line]:
    name = offer.declared.uri or f"{offer.entry.name}({', '.join(offer.signature.parameters)})"
    summary = offer.entry.definition.get("description", "").partition("\n")[0]
    lines = [Line(label, ("", name), remark=_shortened(summary))]
    if offer.declared.kind == "tools" and (untyped := offer.signature.untyped):
        verb = "has" if len(untyped) == 1 else "have"
        advice = f" {verb} no type, so hosts may send any JSON value"
        lines.append(Line("", ("", ", ".join(untyped), advice), WARNING))
    return lines


def _shortened(text: str) -> str:
    # Cut between words: half of a secret would slip past the redactor.
    return text if len(text) <= 200 else text[:200].rpartition(" ")[0] + " …"


def _activity_lines(server: Server) -> list[Line]:
    lines, now, calls = [], time.time(), server.calls
    for call in calls:
        if call.holds_kernel and (seconds := int(now - (call.record.started or now))):
            note = f" has held the kernel for {seconds} s. Interrupt stops it."
            lines.append(Line("Running", ("", call.record.name, note), WARNING))
    if waiting := sum(call.record.started is None for call in calls):
        lines.append(Line("Waiting", (f"{counted(waiting, 'call')}, until the kernel is free",)))
    lately = [r for r in list(server.log.hosts.values()) if now - r.received < _HOSTS_SECONDS]
    for number, record in enumerate(lately):
        remark = f"as {record.caller}, last at {clock(record.received)}"
        lines.append(Line("" if number else "Hosts", (record.host or "A host",), remark=remark))
    if not lately:
        lines.append(Line("Hosts", ("None has called lately.",)))
    if failure := server.log.last_failure:
        words = ("", failure.name, f": {_shortened(failure.summary)}")
        lines.append(Line("Last error", words, BAD, f"see %mcp log {failure.ref}"))
    return lines


def _access_lines(server: Server) -> list[Line]:
    lines = []
    if allowances := server.options.allowances:
        lines.append(Line("Allows", ("", " ".join(allowances)), WARNING))
    if server.url and server.options.no_auth:
        lines.append(Line("URL", ("", server.url, ", open to anyone on this machine"), WARNING))
    elif server.url:
        lines.append(Line("URL", ("", server.url, ", with the token from ", "jupyter mcp token")))
    others = "once; or claude-code, cursor, vscode, codex, gemini"
    return [*lines, Line("Connect", ("", "%mcp install claude-desktop"), remark=others)]


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))
