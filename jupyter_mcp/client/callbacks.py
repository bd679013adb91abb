"""Answers the requests that a server sends to the client: elicitation, sampling and roots.

The user's callbacks run on the thread that waits for the call, and the request's timeout is paused
meanwhile. Without an elicitation callback, the user is asked in the cell, one field at a time.
"""

import asyncio
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import mcp_types as types
from mcp_types import ElicitRequestFormParams, ElicitRequestParams

from jupyter_mcp.client.arguments import parse_value
from jupyter_mcp.client.display import show, temporary_link
from jupyter_mcp.client.person import ask
from jupyter_mcp.client.schemas import Schema
from jupyter_mcp.client.secrets import safe_text
from jupyter_mcp.client.validation import Validator
from jupyter_mcp.client.waiting import PendingRequests
from jupyter_mcp.redaction import is_secret_name

Roots = str | PathLike[str] | Collection[str | PathLike[str]]

_YES_OR_NO = Schema.of({"type": "boolean"})


@dataclass(frozen=True)
class Callbacks:
    """The callbacks given to `connect`.

    The sampling and roots capabilities are declared to the server only if their callback is set.
    """

    elicitation: Callable[[types.ElicitRequestParams], Any] | None = None
    sampling: Callable[[types.CreateMessageRequestParams], Any] | None = None
    roots: Callable[[], Any] | Roots | None = None

    def callbacks(self, server: str, pending: PendingRequests) -> dict[str, Any]:
        """Return the callbacks as keyword arguments for the SDK's `Client`."""
        elicitation = self.elicitation or partial(ask_in_cell, server)
        options = {"elicitation_callback": partial(_elicit, elicitation, pending)}
        if self.sampling:
            options["sampling_callback"] = partial(_sample, self.sampling, pending)
        if self.roots is not None:
            options["list_roots_callback"] = partial(_list_roots, self.roots, pending)
        return {name: partial(_report_failure, answer, pending) for name, answer in options.items()}


async def _report_failure(
    answer: Callable[..., Any], pending: PendingRequests, *arguments: Any
) -> Any:
    """Await `answer`, and show any exception in the cell instead of sending it to the server.

    Left alone, the SDK would send the exception's text to the server and show the user nothing.
    """
    try:
        return await answer(*arguments)
    except Exception as error:  # noqa: BLE001 - the user's callback
        if cell := pending.cell():
            cell.progress.log(f"Your callback failed: {type(error).__name__}: {error}")
        return types.ErrorData(code=types.INTERNAL_ERROR, message="The client's callback failed.")


async def _run_callback(
    callback: Callable[..., Any], pending: PendingRequests, *arguments: Any
) -> Any:
    """Run a user's callback, sync or async, with the request's timeout paused.

    The callback runs on the waiting cell's thread, so that its output appears in that cell. If no
    cell is waiting, it runs on a worker thread.
    """
    cell = pending.cell()
    with pending.paused():
        answer = await (cell.run if cell else asyncio.to_thread)(partial(callback, *arguments))
        return await answer if inspect.isawaitable(answer) else answer


async def _elicit(callback: Any, pending: PendingRequests, _: Any, request: Any) -> Any:
    """Answer an elicitation. Decline if no cell is waiting, and fill in the form's defaults."""
    answers = await _run_callback(callback, pending, request) if pending.cell() else None
    if answers is None:
        return types.ElicitResult(action="decline")
    if request.mode == "url":
        return types.ElicitResult(action="accept")
    fields = Schema.of(request.requested_schema).properties
    defaults = {name: value for name, field in fields.items() for value in field.defaults}
    return types.ElicitResult(action="accept", content=defaults | answers)


async def _sample(callback: Any, pending: PendingRequests, _: Any, request: Any) -> Any:
    """Answer a sampling request. The callback returns text, an SDK result, or None to decline."""
    reply = await _run_callback(callback, pending, request)
    if reply is None:
        return types.ErrorData(code=types.INVALID_REQUEST, message="The client declined.")
    if not isinstance(reply, str):
        return reply
    content = types.TextContent(text=reply)
    return types.CreateMessageResult(role="assistant", content=content, model="unknown")


async def _list_roots(roots: Any, pending: PendingRequests, _: Any) -> Any:
    paths = await _run_callback(roots, pending) if callable(roots) else roots
    if isinstance(paths, str | PathLike):  # iterating a str would make "/" a root
        paths = [paths]
    return types.ListRootsResult(roots=list(map(_root, paths)))


def _root(path: str | PathLike[str]) -> types.Root:
    folder = Path(path).expanduser().resolve()
    return types.Root.model_validate({"uri": folder.as_uri(), "name": folder.name})


def ask_in_cell(server: str, request: ElicitRequestParams) -> dict[str, Any] | None:
    """Put an elicitation to the user with `input()`, and return the form's values.

    Return None if the user declines, or if nobody can type an answer.
    """
    show({"text/plain": safe_text(f"{server} asks: {request.message}", 5000)})
    if not isinstance(request, ElicitRequestFormParams):
        with temporary_link(request.url, "Open"):
            return {} if _agrees("Have you opened it?") else None
    form = Schema.of(request.requested_schema)
    if not form.properties:
        return {} if _agrees("Do you agree?") else None
    # A form with one boolean is a confirmation. Enter must not give its default, which may be yes.
    is_confirmation = [field.types for field in form.properties.values()] == [["boolean"]]
    answers = {}
    for name, field in form.properties.items():
        is_required = is_confirmation or (name in form.required and not field.defaults)
        while True:
            text = ask(_field_prompt(name, field, is_required), secret=is_secret_name(name))
            if text is None or (is_required and not text.strip()):
                return None
            if not text.strip():
                break
            value = _parse_field(text, field)
            field_schema = {"type": "object", "properties": {name: field.node}}
            if not (problems := Validator(field_schema).problems({name: value})):
                answers[name] = value
                break
            show({"text/plain": safe_text("; ".join(problems), 500)})
    # A form whose every field is optional would otherwise be accepted by just pressing Enter.
    return answers if answers or _agrees("Go on with the defaults?") else None


def _agrees(question: str) -> bool:
    return parse_value((ask(f"{question} [y/N] ") or "").strip(), _YES_OR_NO) is True


def _field_prompt(name: str, field: Schema, is_required: bool) -> str:
    choices = field.choices or field.items.choices
    if field.types == ["boolean"]:
        kind = "y/n"
    elif choices:
        kind = "/".join(map(str, choices))
    else:
        kind = field.annotation
    if is_required:
        on_enter = "declines"
    else:
        on_enter = f"gives {field.defaults[0]}" if field.defaults else "skips"
    is_unnamed = name == "value" and "description" not in field.node  # as from `ctx.ask`
    label = "Your answer" if is_unnamed else field.description or name
    return safe_text(f"{label} ({kind}; Enter {on_enter})", 500) + ": "


def _parse_field(text: str, field: Schema) -> Any:
    """Read the text typed for a form field. A list may be typed without its brackets."""
    is_bare_list = field.types == ["array"] and not text.startswith("[")
    return parse_value(f"[{text}]" if is_bare_list else text, field)
