"""`Context`, through which a tool learns about its call and talks to the host."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from jupyter_mcp.errors import Declined
from jupyter_mcp.kernel.forms import Form
from jupyter_mcp.protocol.auth.caller import OWNER, Caller
from jupyter_mcp.protocol.capabilities import LOG_LEVELS, REQUIRED_CAPABILITY

T = TypeVar("T")


class Exchange(Protocol):
    """The call behind a `Context`. Any thread may use it.

    Attributes:
        client_capabilities: What the host can be asked for: "elicitation", "sampling", "roots".
    """

    caller: Caller
    address: str | None
    headers: Mapping[str, str]
    client_capabilities: list[str]

    @property
    def cancelled(self) -> bool:
        """Whether the call has been told to stop."""
        ...

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        """Send a progress notification, unless too many have been sent lately."""
        ...

    def log(self, level: str, data: Any) -> None:
        """Send a log message to the host."""
        ...

    def detach(self) -> None:
        """Tell the gateway that the call may go on as a task."""
        ...

    def ask_host(self, requests: dict[str, Any], timeout: float) -> Future[dict[str, Any]]:
        """Send `{key: {"method", "params"}}` to the host.

        The returned future gives `{key: result}`, or raises `Declined`.
        """
        ...

    def between_cells(self, function: Callable[[], T]) -> T:
        """Run `function` on the main thread when no cell is running, and wait for it."""
        ...


class Context:
    """Give a tool a parameter of this type: it is filled in, and hidden from the schema.

    A bare `Context()` stands for a call from a cell: the caller is the owner, progress goes
    nowhere, log lines are printed, and there is no host to ask.

    Each method that waits for the host has a twin for `async` tools, with an `a` in front.
    They raise `Declined` on a refusal, after `timeout` seconds, or if the host cannot do it.
    `key` identifies the request to the host, and is random unless given.
    """

    def __init__(self, exchange: Exchange | None = None) -> None:
        self.exchange = exchange

    @property
    def _caller(self) -> Caller:
        return self.exchange.caller if self.exchange else OWNER

    @property
    def caller(self) -> str | None:
        """The name on the caller's token or login; None under `--no-auth`."""
        return self._caller.name

    @property
    def tenant(self) -> str | None:
        """The tenant on the caller's token."""
        return self._caller.tenant

    @property
    def scopes(self) -> tuple[str, ...]:
        """The scopes on the caller's token. The owner needs none, and has none."""
        return tuple(self._caller.scopes)

    @property
    def address(self) -> str | None:
        """The IP address of an HTTP caller."""
        return self.exchange.address if self.exchange else None

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP headers that the settings let through, by lower-case name."""
        return self.exchange.headers if self.exchange else {}

    @property
    def cancelled(self) -> bool:
        """Whether the result is no longer wanted. A tool on an executor should check this."""
        return self.exchange is not None and self.exchange.cancelled

    @property
    def abilities(self) -> tuple[str, ...]:
        """Which of "elicitation" (`ask`), "sampling" (`sample`) and "roots" the host has."""
        return tuple(self.exchange.client_capabilities) if self.exchange else ()

    @property
    def can_ask(self) -> bool:
        """Whether `ask` would reach a person."""
        return "elicitation" in self.abilities

    def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Report to the host how much of the work is done."""
        if self.exchange:
            self.exchange.progress(progress, total, message)

    def log(self, message: Any, level: str = "info") -> None:
        """Send the host a line of text, or JSON data."""
        if level not in LOG_LEVELS:
            raise ValueError(f"level must be one of {', '.join(LOG_LEVELS)}, not {level!r}")
        if self.exchange:
            self.exchange.log(level, message)
        else:
            print(f"{level}: {message}")

    def detach(self) -> None:
        """Let the host stop waiting, if it can fetch the result later as an MCP task."""
        if self.exchange:
            self.exchange.detach()

    def ask(
        self,
        message: str,
        type: Any = bool,  # noqa: A002
        timeout: float = 120,
        *,
        key: str | None = None,
    ) -> Any:
        """Ask the person at the host for a value of `type`.

        That is `bool`, `str`, a number, a date, a `Literal` or an `Enum`; a model, dataclass or
        `TypedDict` with such fields; or a JSON Schema of a form, which gives a dict.
        """
        form = Form(message, type)
        request = _keyed(key, "elicitation/create", form.params)
        return form.read(*self.request(request, timeout).values())

    async def aask(
        self,
        message: str,
        type: Any = bool,  # noqa: A002
        timeout: float = 120,
        *,
        key: str | None = None,
    ) -> Any:
        """Like `ask`, for `async` tools."""
        form = Form(message, type)
        request = _keyed(key, "elicitation/create", form.params)
        return form.read(*(await self.arequest(request, timeout)).values())

    def sample(
        self,
        prompt: str | Sequence[dict[str, Any]],
        *,
        system: str | None = None,
        max_tokens: int = 1000,
        timeout: float = 120,
        key: str | None = None,
    ) -> str:
        """Return the reply of the host's model to `prompt`: text, or a list of MCP messages."""
        request = _sampling(prompt, system, max_tokens, key)
        return _sampled_text(*self.request(request, timeout).values())

    async def asample(
        self,
        prompt: str | Sequence[dict[str, Any]],
        *,
        system: str | None = None,
        max_tokens: int = 1000,
        timeout: float = 120,
        key: str | None = None,
    ) -> str:
        """Like `sample`, for `async` tools."""
        request = _sampling(prompt, system, max_tokens, key)
        return _sampled_text(*(await self.arequest(request, timeout)).values())

    def roots(self, timeout: float = 120, *, key: str | None = None) -> list[str]:
        """Return the URIs of the folders that the host works in."""
        return _root_uris(*self.request(_keyed(key, "roots/list", {}), timeout).values())

    async def aroots(self, timeout: float = 120, *, key: str | None = None) -> list[str]:
        """Like `roots`, for `async` tools."""
        return _root_uris(*(await self.arequest(_keyed(key, "roots/list", {}), timeout)).values())

    def request(self, requests: dict[str, Any], timeout: float = 120) -> dict[str, Any]:
        """Send several MCP requests at once: `{key: {"method", "params"}}` to `{key: result}`."""
        return self._send(requests, timeout).result()

    async def arequest(self, requests: dict[str, Any], timeout: float = 120) -> dict[str, Any]:
        """Like `request`, for `async` tools."""
        return await asyncio.wrap_future(self._send(requests, timeout))

    def _send(self, requests: dict[str, Any], timeout: float) -> Future[dict[str, Any]]:
        methods = {request["method"] for request in requests.values()}
        if not methods or not methods <= REQUIRED_CAPABILITY.keys():
            raise ValueError(
                f"each request's method must be one of {', '.join(REQUIRED_CAPABILITY)}"
            )
        if not self.exchange:
            raise Declined("There is no host to ask: the function was called from a cell.")
        if missing := sorted(
            {REQUIRED_CAPABILITY[method] for method in methods} - {*self.abilities}
        ):
            needs = f"This needs {' and '.join(missing)}"
            declined = Declined(f"{needs}, which the host lacks, or has no session for.")
            declined.details = {"requiredCapabilities": {name: {} for name in missing}}
            raise declined
        return self.exchange.ask_host(requests, timeout)


NO_CALL = Context()
"""The default for a built-in tool's `ctx` parameter, which every real call replaces."""


def _keyed(key: str | None, method: str, params: dict[str, Any]) -> dict[str, Any]:
    # With a random key, a host cannot send an answer before it has received the request.
    return {key or os.urandom(6).hex(): {"method": method, "params": params}}


def _sampling(
    prompt: str | Sequence[dict[str, Any]], system: str | None, max_tokens: int, key: str | None
) -> dict[str, Any]:
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": {"type": "text", "text": prompt}}]
    params: dict[str, Any] = {"messages": list(prompt), "maxTokens": max_tokens}
    if system is not None:
        params["systemPrompt"] = system
    return _keyed(key, "sampling/createMessage", params)


def _sampled_text(result: dict[str, Any]) -> str:
    content = result["content"]
    blocks = content if isinstance(content, list) else [content]
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _root_uris(result: dict[str, Any]) -> list[str]:
    return [root["uri"] for root in result["roots"]]
