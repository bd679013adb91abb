"""Build the status card, which shows what a notebook serves and who calls it.

A cell's output is saved with the notebook, so the card in an output is dated and contains no text
from a caller. Only the live card, which JupyterLab draws over the output and never saves, shows
host names and error messages.
"""

import time
from typing import TYPE_CHECKING, NamedTuple

from jupyter_mcp.kernel.call_log import redacted
from jupyter_mcp.kernel.offers import Offer
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.catalog import KINDS
from jupyter_mcp.protocol.own_hosts import THIS_NOTEBOOK
from jupyter_mcp.system.wording import counted, first_paragraph, whole_words
from jupyter_mcp.tools.html import BAD, GOOD, MUTED, RULE, WARNING, code, element, frame

if TYPE_CHECKING:
    from jupyter_mcp.data.shared import SharedData

_MOST_OFFERS = 25
_LONGEST_TEXT = 200  # characters
_HOSTS_SECONDS = 3600


class Line(NamedTuple):
    """One row of the card: a label, the text in `words`, and a remark in a muted colour.

    The items of `words` alternate between plain text and code, starting with plain text.
    """

    label: str
    words: tuple[str, ...]
    style: str = ""
    remark: str = ""


class Card(NamedTuple):
    """The card's content: a title, rows for what is served, and rows for activity and access."""

    title: str
    is_serving: bool
    offers: list[Line]
    facts: list[Line]

    def bundle(self, *, dated: bool) -> dict[str, str]:
        """Return the card as a MIME bundle. Pass `dated` if the card may be read later."""
        date = time.strftime("  as of %Y-%m-%d %H:%M:%S") if dated else ""
        text = [
            self.title + date,
            *(
                f"  {line.label:<11}{''.join(line.words)}  {line.remark}".rstrip()
                for line in self.offers + self.facts
            ),
        ]
        is_lit = self.is_serving and not dated
        light = element("span", "● " if is_lit else "○ ", style=GOOD if is_lit else MUTED)
        heading = element(
            "div", light, element("b", self.title), element("span", date, style=MUTED)
        )
        ruled = f"border-top:{RULE};margin-top:6px;padding-top:6px"
        groups = filter(None, (self.offers, self.facts))
        blocks = [element("div", *map(_row, group), style=ruled) for group in groups]
        # The JupyterLab extension finds cards by these classes.
        classes = "jp-mcp-card jp-mcp-serving" if self.is_serving else "jp-mcp-card"
        html = frame(heading, *blocks, classes=classes)
        return {"text/plain": "\n".join(text), "text/html": str(html)}


def read_card(runtime: Runtime, *, saved: bool) -> Card:
    """Build the card from the runtime's current state, and redact its text.

    Pass `saved` if the card goes into a cell's output, to leave out all text from callers.
    """
    if runtime.is_serving:
        title = f"Serving {runtime.served.name} over MCP"
        offers = _offer_lines(runtime)
        facts = [*_activity_lines(runtime), *_caller_lines(runtime, saved), *_access_lines(runtime)]
    else:
        title = f"{runtime.served.name} is not serving"
        offers = []
        facts = [Line("Start", ("", "%mcp serve FUNC ..."))]
    if runtime.served.granted:
        facts.append(
            Line("Folder", ("Hosts that were given ", "--folder", " have its rights here."))
        )
    words = redacted(
        runtime.served.redactor, [[*line.words, line.remark] for line in offers + facts]
    )
    if not isinstance(words, list):  # the user's redactor has failed
        words = [[words, ""]] * len(offers + facts)
    lines = [
        line._replace(words=tuple(line_words), remark=remark)
        for line, (*line_words, remark) in zip(offers + facts, words, strict=False)
    ]
    return Card(title, runtime.is_serving, lines[: len(offers)], lines[len(offers) :])


def shared_data(runtime: Runtime) -> "SharedData | None":
    """Return what the notebook shares, or None if it has never loaded the data tools."""
    return getattr(runtime.served.providers.get("data"), "data", None)


def _row(line: Line) -> str:
    label = element("span", line.label, style=f"{MUTED};flex:none;width:6.5em")
    words = (code(word, "color:inherit") if i % 2 else word for i, word in enumerate(line.words))
    remark = element("span", " ", line.remark, style=f"{MUTED};margin-left:.4em")
    body = element("span", element("span", *words, style=line.style), remark)
    return element("div", label, body, style="display:flex")


def _offer_lines(runtime: Runtime) -> list[Line]:
    """List the served functions, shared variables, built-in tools and hidden tools."""
    offers = list(runtime.served.offers.values())
    user_offers = [
        offer
        for kind in KINDS
        for offer in offers
        if offer.declared.kind == kind and not offer.declared.builtin
    ]
    lines = []
    last_label = ""
    for offer in user_offers[:_MOST_OFFERS]:
        label = offer.declared.kind.replace("templates", "resources").capitalize()
        lines += _describe(offer, "" if label == last_label else label)
        last_label = label
    if len(user_offers) > _MOST_OFFERS:
        lines.append(Line("", (f"and {len(user_offers) - _MOST_OFFERS:,} more",), MUTED))
    for binding in list(runtime.served.registry.bindings.values()):
        if binding.problem:
            lines.append(Line("Not served", ("", binding.python_name, f": {binding.problem}"), BAD))
    data = shared_data(runtime)
    shared = data.summary() if data else []
    for number, variable in enumerate(shared):
        note = f"{variable['summary']}{'' if variable['on'] else ' (switched off)'}"
        lines.append(Line("" if number else "Shares", ("", variable["name"]), remark=note))
    entries = [offer.entry for offer in offers]
    if builtins := [entry.name for entry in entries if entry.builtin and entry.listed]:
        lines.append(Line("Built in", ("", ", ".join(builtins))))
    if withheld := [offer.entry.name for offer in runtime.served.withheld_offers()]:
        remark = "by an earlier --only or --except; %mcp add NAME serves one again"
        lines.append(
            Line("Hidden", ("", whole_words(", ".join(withheld), _LONGEST_TEXT)), remark=remark)
        )
    if not lines and (runtime.served.options.only or runtime.served.options.exclude):
        return [Line("Tools", ("None is left by ", "--only", " and ", "--except"), WARNING)]
    return lines or [Line("Tools", ("None yet. Add some with ", "%mcp add FUNC"))]


def _describe(offer: Offer, label: str) -> list[Line]:
    """Return the row for one function, and a warning if a tool has untyped parameters."""
    name = offer.declared.uri or f"{offer.entry.name}({', '.join(offer.signature.parameters)})"
    summary = first_paragraph(offer.entry.definition.get("description", ""))
    lines = [Line(label, ("", name), remark=whole_words(summary, _LONGEST_TEXT))]
    if offer.declared.kind == "tools" and (untyped := offer.signature.untyped):
        verb = "has" if len(untyped) == 1 else "have"
        advice = f" {verb} no type, so hosts may send any JSON value"
        lines.append(Line("", ("", ", ".join(untyped), advice), WARNING))
    return lines


def _activity_lines(runtime: Runtime) -> list[Line]:
    """List the call that occupies the kernel, and count the calls that wait for the kernel."""
    lines = []
    now = time.time()
    calls = runtime.pending.calls
    for call in calls:
        if call.holds_kernel and (seconds := int(now - (call.record.started or now))):
            note = f" has held the kernel for {seconds} s. Interrupt stops it."
            lines.append(Line("Running", ("", call.record.name, note), WARNING))
    if waiting := sum(call.record.started is None for call in calls):
        lines.append(Line("Waiting", (f"{counted(waiting, 'call')}, until the kernel is free",)))
    return lines


def _caller_lines(runtime: Runtime, saved: bool) -> list[Line]:
    """List recent hosts and the last error. A `saved` card omits host names and messages."""
    now = time.time()
    latest = [
        record
        for record in list(runtime.log.hosts.values())
        if now - record.received < _HOSTS_SECONDS
    ]
    recent_calls = [record for record in latest if record.host != THIS_NOTEBOOK]
    if not recent_calls:
        lines = [Line("Hosts", ("None has called lately.",))]
    elif saved:
        remark = f"last at {clock(max(record.received for record in recent_calls))}"
        lines = [
            Line("Hosts", (f"{counted(len(recent_calls), 'host')} called lately",), remark=remark)
        ]
    else:
        lines = [
            Line(
                "" if number else "Hosts",
                (record.host or "A host",),
                remark=f"as {record.caller}, last at {clock(record.received)}",
            )
            for number, record in enumerate(recent_calls)
        ]
    if own_times := [record.received for record in latest if record.host == THIS_NOTEBOOK]:
        lines.append(Line("Called by", (THIS_NOTEBOOK,), remark=f"last at {clock(max(own_times))}"))
    if failure := runtime.log.last_failure:
        # An error's message may quote the call's arguments.
        if saved:
            detail = f" at {clock(failure.received)}"
        else:
            detail = f": {whole_words(failure.summary, _LONGEST_TEXT)}"
        lines.append(
            Line("Last error", ("", failure.name, detail), BAD, f"see %mcp log {failure.ref}")
        )
    return lines


def _access_lines(runtime: Runtime) -> list[Line]:
    """List what hosts are allowed to do, and how to connect one."""
    lines = []
    if problem := runtime.announcement_problem:
        lines.append(Line("Not found", (f"New hosts cannot find this notebook. {problem}",), BAD))
    if allowances := runtime.served.options.allowances:
        lines.append(Line("Allows", ("", " ".join(allowances)), WARNING))
    if runtime.url and runtime.served.options.no_auth:
        lines.append(Line("URL", ("", runtime.url, ", open to anyone on this machine"), WARNING))
    elif runtime.url:
        lines.append(Line("URL", ("", runtime.url, ", with the token from ", "jupyter mcp token")))
    others = "once; or claude-code, cursor, vscode, codex, gemini, jupyter-ai"
    return [*lines, Line("Connect", ("", "%mcp install claude-desktop"), remark=others)]


def clock(moment: float) -> str:
    """Format a Unix timestamp as the local time of day."""
    return time.strftime("%H:%M:%S", time.localtime(moment))
