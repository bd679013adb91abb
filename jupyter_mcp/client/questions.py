"""A server's question (elicitation), asked in the cell one field at a time."""

from typing import Any

from mcp_types import ElicitRequestFormParams, ElicitRequestParams

from jupyter_mcp.client.arguments import parse_value
from jupyter_mcp.client.display import passing_link, show
from jupyter_mcp.client.person import ask
from jupyter_mcp.client.schemas import Schema
from jupyter_mcp.client.text import showable
from jupyter_mcp.client.validation import Validator
from jupyter_mcp.redaction import is_secret_name

_YES_OR_NO = Schema.of({"type": "boolean"})


def ask_in_cell(server: str, question: ElicitRequestParams) -> dict[str, Any] | None:
    """The person's answers, or None if they decline or are not there."""
    show({"text/plain": showable(f"{server} asks: {question.message}", 5000)})
    if not isinstance(question, ElicitRequestFormParams):
        with passing_link(question.url, "Open"):
            return {} if _agrees("Have you opened it?") else None
    form = Schema.of(question.requested_schema)
    if not form.properties:
        return {} if _agrees("Do you agree?") else None
    answers = {}
    for name, field in form.properties.items():
        is_needed = name in form.required and not field.defaults
        while True:
            text = ask(_prompt(name, field, is_needed), secret=is_secret_name(name))
            if text is None or (is_needed and not text.strip()):
                return None
            if not text.strip():
                break
            value = _read(text, field)
            alone = {"type": "object", "properties": {name: field.node}}
            if not (problems := Validator(alone).problems({name: value})):
                answers[name] = value
                break
            show({"text/plain": showable("; ".join(problems), 500)})
    # A form whose every field is optional would otherwise be accepted by just pressing Enter.
    return answers if answers or _agrees("Go on with the defaults?") else None


def _agrees(question: str) -> bool:
    return parse_value((ask(f"{question} [y/N] ") or "").strip(), _YES_OR_NO) is True


def _prompt(name: str, field: Schema, is_needed: bool) -> str:
    choices = field.choices or field.items.choices
    kind = "y/n" if field.types == ["boolean"] else "/".join(map(str, choices)) or field.annotation
    enter = "declines" if is_needed else "skips"
    if field.defaults:
        enter = f"gives {field.defaults[0]}"
    return showable(f"{field.description or name} ({kind}; Enter {enter})", 500) + ": "


def _read(text: str, field: Schema) -> Any:
    is_bare_list = field.types == ["array"] and not text.startswith("[")
    return parse_value(f"[{text}]" if is_bare_list else text, field)
