"""The log of recent calls, in bounded memory.

The log is shown in cell outputs, which are saved with the notebook, so every text passes
through the redactor. That happens when a record is read, which is rare, and not when it is
written, which happens on every call.
"""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from pydantic_core import from_json

from jupyter_mcp.kernel.secret_columns import hide_in_data, hide_in_text, hide_renamed
from jupyter_mcp.protocol.jsonrpc import encode
from jupyter_mcp.protocol.truncation import NOTICE_KEY
from jupyter_mcp.redaction import REDACTED, secrets_in
from jupyter_mcp.system.plain_text import terminal_text
from jupyter_mcp.system.wording import whole_words

Redactor = Callable[[Any], Any]
Reporter = Callable[[BaseException, "CallRecord"], object]

KEPT_CALLS = 200
_SHOWN = 4000  # characters of each text
_KEPT = _SHOWN + 1000  # more, so that a secret on the edge is whole when the redactor meets it
_KEPT_ITEMS = 20  # of each list or object in arguments that are too long
_KEPT_HOSTS = 20


def result_text(blocks: list[dict[str, Any]]) -> str:
    """Return the text of a result's first content block, skipping any notice of truncation."""
    for block in blocks:
        if NOTICE_KEY not in block.get("_meta", ()):
            return str(block.get("text", ""))
    return ""


def redacted(redactor: Redactor, data: Any) -> Any:
    """Apply a redactor, which may be the user's. If the redactor raises, hide all of `data`."""
    try:
        return redactor(data)
    except Exception:  # noqa: BLE001
        return REDACTED


class CallRecord:
    """The log's entry for one call.

    Attributes:
        ref: The call's reference, which `%mcp log REF` takes.
        received: When it arrived, as `time.time()`.
        outcome: "waiting", "running", "ok", or the code of its error.
        duration: Seconds that the function ran, once it has ended.
        internal: The `internal` of a `ToolError`. No log or card shows it.
    """

    outcome = "waiting"
    started: float | None = None
    duration: float | None = None
    internal: Any = None
    _result = _output = _traceback = _hidden_error = ""

    def __init__(
        self, ref: str, name: str, caller: str, host: str | None, arguments: Any, redactor: Redactor
    ) -> None:
        self.ref = ref
        self.name = name
        self.caller = caller
        self.host = host
        self.received = time.time()
        self.redactor = redactor
        is_long = any(
            type(value) in (str, list, dict) and len(value) > _KEPT for value in arguments.values()
        )
        self._arguments = b"" if is_long else encode(arguments)
        if is_long or len(self._arguments) > _KEPT:
            self._arguments = encode(_abridged(arguments, [_KEPT]))

    def keep(self, result: str, output: str, traceback: str) -> None:
        """Store the start of the result and of the output, and the end of the traceback."""
        self._result, self._output = result[:_KEPT], output[:_KEPT]
        self._traceback = traceback[-_KEPT:]

    def keep_hidden_error(self, exception: str) -> None:
        """Store the message of an exception that was not shown to the caller."""
        self._hidden_error = exception[:_KEPT]

    @property
    def failed(self) -> bool:
        return self.outcome not in ("waiting", "running", "ok")

    @property
    def arguments(self) -> Any:
        return redacted(self.redactor, hide_in_data(from_json(self._arguments)))

    @property
    def result(self) -> str:
        """The start of the result's text, or the error's message."""
        return hide_renamed(from_json(self._arguments).get("sql"), self._shown(self._result))

    @property
    def output(self) -> str:
        """The start of what the function printed."""
        return self._shown(self._output)

    @property
    def traceback(self) -> str:
        text = self.scrubbed(self._traceback)
        return text if len(self._traceback) <= _SHOWN else "…" + text[_KEPT - _SHOWN :]

    @property
    def summary(self) -> str:
        """The first line of the error, even if the caller was only given a reference to it."""
        return self._shown(self._hidden_error or self._result).partition("\n")[0]

    @property
    def details(self) -> dict[str, str]:
        """The call's arguments, result or error, output and traceback, keyed by heading."""
        details = {
            "arguments": json.dumps(self.arguments, ensure_ascii=False),
            "error" if self.failed else "result": self.result,
            "output": self.output,
            "traceback": self.traceback,
        }
        return {heading: text.rstrip() for heading, text in details.items() if text}

    def scrubbed(self, text: str) -> str:
        """Return `text` without colour codes or secrets, such as this call's secret arguments."""
        if not text:
            return ""
        text = terminal_text(text)
        for secret in secrets_in(from_json(self._arguments)):
            text = text.replace(secret, REDACTED)
        return str(redacted(self.redactor, text))

    def _shown(self, kept: str) -> str:
        """Return a stored text, redacted, and with an ellipsis if it was truncated."""
        text = self.scrubbed(hide_in_text(terminal_text(kept)))
        if len(kept) < _KEPT:
            return text
        # Drop the end, which may have half a secret, unless hiding rows has already dropped it.
        return (text[: _SHOWN - _KEPT] or "".join(text.rpartition(REDACTED)[:2])) + "…"

    def __repr__(self) -> str:
        return f"<call {self.ref} of {self.name} by {self.caller}: {self.outcome}>"


def _abridged(value: Any, room: list[int]) -> Any:
    """Return the start of JSON data, with its keys, since the redactor finds secrets by key.

    `room` has one item, the number of characters left, which the recursive calls share.
    """
    room[0] -= 10
    if isinstance(value, str):
        room[0] -= min(len(value), 1000)
        return whole_words(value, 1000, "…")
    if not isinstance(value, dict | list):
        return value
    kept: dict[Any, Any] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if room[0] < 0 or len(kept) == _KEPT_ITEMS:
            kept["…"] = f"… {len(value) - len(kept)} more"
            break
        kept[_abridged(key, room)] = _abridged(item, room)
    return kept if isinstance(value, dict) else list(kept.values())


class CallLog:
    """`server.log`: the latest calls, oldest first. The I/O thread adds; any thread reads.

    Attributes:
        hosts: The latest call of each caller and host that was seen lately.
    """

    def __init__(self, prefix: str) -> None:
        self.total = 0
        self.hosts: dict[tuple[str, str | None], CallRecord] = {}
        self.last_failure: CallRecord | None = None
        self._refs = (f"{prefix}-{number}" for number in count(1))
        self._records: deque[CallRecord] = deque(maxlen=KEPT_CALLS)

    def open(
        self, name: str, caller: str, host: str | None, arguments: Any, redactor: Redactor
    ) -> CallRecord:
        """Add and return the record of a call that has just arrived."""
        host = host and host[:80]
        record = CallRecord(next(self._refs), name, caller, host, arguments, redactor)
        self._records.append(record)
        self.total += 1
        self.hosts[caller, host] = record
        if len(self.hosts) > _KEPT_HOSTS:
            del self.hosts[min(self.hosts, key=lambda key: self.hosts[key].received)]
        return record

    def find(self, ref: str) -> CallRecord | None:
        candidates = [*self, self.last_failure]
        return next((record for record in candidates if record and record.ref == ref), None)

    def __iter__(self) -> Iterator[CallRecord]:
        return iter(self._records.copy())

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> CallRecord:
        return self._records[index]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "<no calls yet>"
