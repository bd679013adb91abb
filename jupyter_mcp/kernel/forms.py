"""Converts a Python type to an MCP elicitation form, and the form's answer to a Python value."""

from typing import Any

from jupyter_mcp.errors import Declined

_READING_SECONDS = 1


def was_shown(seconds_until_declined: float) -> bool:
    """Return False if a host declined a question sooner than a person could have read it.

    MCP has no other sign that nobody was asked. Codex does this when its own approvals are off.
    """
    return seconds_until_declined > _READING_SECONDS


class Form:
    """An elicitation form. MCP allows only an object of flat fields, with no `$ref` or null."""

    def __init__(self, message: str, kind: Any) -> None:
        from pydantic import TypeAdapter  # slow to import, and most tools never ask

        self._message = message
        self._adapter = TypeAdapter(dict if isinstance(kind, dict) else kind)
        self._single = False
        if isinstance(kind, dict):
            self._schema = kind
            return
        schema = self._adapter.json_schema()
        definitions = schema.pop("$defs", {})
        if kind is bool:
            # Accepting the form as it stands means yes.
            schema = {"properties": {"value": schema | {"title": "Yes", "default": True}}}
            self._single = True
        elif "properties" not in schema:
            schema = {"properties": {"value": schema}, "required": ["value"]}
            self._single = True
        fields = {k: _field(k, field, definitions) for k, field in schema["properties"].items()}
        self._schema = {"type": "object", "properties": fields}
        if "required" in schema:
            self._schema["required"] = schema["required"]

    @property
    def params(self) -> dict[str, Any]:
        """The params of `elicitation/create`."""
        return {"message": self._message, "requestedSchema": self._schema}

    def read(self, result: dict[str, Any]) -> Any:
        """Return the value in the host's answer. Raise `Declined` if it is refused or invalid."""
        if result["action"] != "accept":
            raise Declined("The person at the host declined.")
        content = result.get("content") or {}
        if self._single:
            content = content.get("value", self._schema["properties"]["value"].get("default"))
        try:
            return self._adapter.validate_python(content)
        except ValueError:
            raise Declined("The host's answer does not fit the question.") from None


def _field(name: str, schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Flatten one field's JSON Schema to what elicitation allows, or raise `TypeError`."""
    field = {word: value for word, value in schema.items() if value is not None}
    choices = [choice for choice in field.pop("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) == 1:
        field = choices[0] | field
    if reference := field.pop("$ref", None):
        field = definitions[reference.rpartition("/")[2]] | field
    if "const" in field:
        field["enum"] = [field.pop("const")]
    if field.get("format") not in ("email", "uri", "date", "date-time"):
        field.pop("format", None)  # a host may refuse a form with any other
    if field.get("type") == "array" and "items" in field:
        field["items"] = _field(name, field["items"], definitions)
        if "enum" in field["items"]:
            return field
    if field.get("type") not in ("string", "integer", "number", "boolean"):
        raise TypeError(
            f"A host cannot ask for {name!r}: a form holds text, numbers, booleans and choices."
        )
    return field
