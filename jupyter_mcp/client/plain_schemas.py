"""Recognizes valid values of the plainest JSON Schemas, which most tools have.

jsonschema can take a second to import, because it loads every format checker that is installed,
and Jupyter installs many. This shortcut only ever accepts a value. Whatever it does not accept
goes to jsonschema, which decides, and says what is wrong.
"""

from typing import Any

from jupyter_mcp.protocol.schemas import JsonSchema, declared_types

_ANNOTATIONS = ("$schema", "title", "description", "default", "examples", "format")
_TYPE_NAMES = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}


def is_plain(schema: Any, depth: int = 8) -> bool:
    """Return True if `schema` is well formed, and has only the keywords that `accepts` knows.

    `depth` limits the nesting, and so the recursion of both functions.
    """
    if not isinstance(schema, dict) or not depth:
        return False
    return all(_is_plain_keyword(keyword, rule, depth - 1) for keyword, rule in schema.items())


def _is_plain_keyword(keyword: str, rule: Any, depth: int) -> bool:
    match keyword, rule:
        case ("type", str()) | ("additionalProperties", bool()):
            return True
        case "type" | "required" | "enum", list():
            return all(isinstance(name, str) for name in rule)
        case "properties", dict():
            return all(is_plain(member, depth) for member in rule.values())
        case "anyOf", list():
            return all(is_plain(option, depth) for option in rule)
        case "items", _:
            return is_plain(rule, depth)
    return keyword in _ANNOTATIONS


def accepts(schema: JsonSchema, value: Any) -> bool:
    """Return True if `value` is certainly valid under `schema`, which must be plain."""
    type_names = _TYPE_NAMES.get(type(value), ())
    if "type" in schema and not any(name in type_names for name in declared_types(schema)):
        return False
    if "enum" in schema and value not in schema["enum"]:
        return False
    if "anyOf" in schema and not any(accepts(option, value) for option in schema["anyOf"]):
        return False
    if isinstance(value, list):
        return "items" not in schema or all(accepts(schema["items"], item) for item in value)
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        takes_others = schema.get("additionalProperties", True)
        return all(name in value for name in schema.get("required", ())) and all(
            accepts(properties[name], item) if name in properties else takes_others
            for name, item in value.items()
        )
    return True
