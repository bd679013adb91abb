"""Recognizes MCP content blocks that a function returns, as SDK objects or as JSON.

Blocks are checked here by hand, because the kernel must not have to import the SDK. Only a fully
valid block counts, so a record that merely has a `type` key is still sent as data.
"""

import base64
import re
from collections.abc import Callable
from typing import Any

from jupyter_mcp.protocol.values.encoding import jsonable
from jupyter_mcp.protocol.values.libraries import package_of

Block = dict[str, Any]


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def from_sdk(value: Any) -> Any:
    """Convert an object of the MCP SDK or FastMCP to JSON. Return other values unchanged."""
    if package_of(type(value)) not in ("mcp", "mcp_types", "fastmcp"):
        return value
    for method in ("to_image_content", "to_audio_content"):
        if hasattr(value, method):
            value = getattr(value, method)()
    if not hasattr(type(value), "model_dump"):
        return value
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)


def as_block(value: Any) -> Block | None:
    """Return `value` as a content block if it is a valid block or IPython audio, or else None."""
    if type(value) is not dict:
        cls = type(value)
        if (cls.__module__, cls.__name__) == ("IPython.lib.display", "Audio") and value.data:
            data = base64.b64encode(value.data).decode()
            return {"type": "audio", "data": data, "mimeType": value.mimetype}
        value = from_sdk(value)
        if type(value) is not dict:
            return None
    kind = value.get("type")
    if type(kind) is not str or kind not in _MEMBERS:
        return None
    required, optional = _MEMBERS[kind]
    return jsonable(value) if _has_members(value, required, optional | _COMMON_MEMBERS) else None


def is_resource(value: Any) -> bool:
    """Return True if `value` is valid JSON for a resource's text or blob contents."""
    optional: _Checks = {"mimeType": _is_text, "_meta": _is_object}
    bodies: tuple[_Checks, ...] = ({"text": _is_text}, {"blob": _is_base64})
    return any(_has_members(value, {"uri": _is_text, **body}, optional) for body in bodies)


_Checks = dict[str, Callable[[Any], bool]]


def _has_members(value: Any, required: _Checks, optional: _Checks) -> bool:
    """Return True for a dict with all required members, no unknown ones, and only valid values."""
    checks = required | optional
    return (
        isinstance(value, dict)
        and required.keys() <= value.keys() <= checks.keys()
        and all(checks[key](member) for key, member in value.items())
    )


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _is_base64(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9+/]*+={0,2}", value))


def _list_of(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda items: isinstance(items, list) and all(map(check, items))


_ANNOTATIONS: _Checks = {
    "audience": _list_of(lambda role: isinstance(role, str) and role in ("user", "assistant")),
    "priority": lambda priority: type(priority) in (int, float) and 0 <= priority <= 1,
    "lastModified": _is_text,
}
_COMMON_MEMBERS: _Checks = {
    "type": _is_text,
    "annotations": lambda annotations: _has_members(annotations, {}, _ANNOTATIONS),
    "_meta": _is_object,
}
_ICON_MEMBERS: _Checks = {"mimeType": _is_text, "sizes": _list_of(_is_text), "theme": _is_text}
_LINK_MEMBERS: _Checks = {
    **dict.fromkeys(("title", "description", "mimeType"), _is_text),
    "size": lambda size: type(size) is int,
    "icons": _list_of(lambda icon: _has_members(icon, {"src": _is_text}, _ICON_MEMBERS)),
}
# For each type of block, the checks of its required members and of its optional members.
_MEMBERS: dict[str, tuple[_Checks, _Checks]] = {
    "text": ({"text": _is_text}, {}),
    "image": ({"data": _is_base64, "mimeType": _is_text}, {}),
    "audio": ({"data": _is_base64, "mimeType": _is_text}, {}),
    "resource": ({"resource": is_resource}, {}),
    "resource_link": ({"uri": _is_text, "name": _is_text}, _LINK_MEMBERS),
}
