"""Matches resource URIs to templates, for routing in gateways and for arguments in kernels."""

import re
from urllib.parse import unquote

PLACEHOLDER = r"\{(\+?)(\w+)\}"
_LONGEST_URI = 2048  # matching can take the square of the length
_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+|%")
# Decoding these could change a URI's meaning: URI syntax, control characters, invalid UTF-8.
_STAYS_ESCAPED = re.compile(r"""(?![ "<>\\^`{|}~])[\x00-\x7f\ud800-\udfff]""")


def normalize_uri(uri: str) -> str:
    """Return one spelling for `notes://café` and `notes://caf%C3%A9`, as hosts send either."""
    return _ESCAPES.sub(_decode, uri[:_LONGEST_URI]) + uri[_LONGEST_URI:]


def _decode(escapes: re.Match[str]) -> str:
    text = unquote(escapes[0], errors="surrogateescape")
    return _STAYS_ESCAPED.sub(lambda found: f"%{ord(found[0]) & 0xFF:02X}", text)


def match_template(template: str, uri: str) -> dict[str, str] | None:
    """Return the value of each placeholder in `uri`, or None if `uri` does not match.

    `{name}` matches one path segment, and `{+name}` matches several.
    """
    if len(uri) > _LONGEST_URI:
        return None
    parts = re.split(PLACEHOLDER, template)
    first, *literals = (re.escape(normalize_uri(literal)) for literal in parts[::3])
    pattern = first
    for reserved, name, literal in zip(parts[1::3], parts[2::3], literals, strict=True):
        pattern += f"(?P<{name}>{'.+' if reserved else '[^/?#]+'}){literal}"
    found = re.fullmatch(pattern, normalize_uri(uri))
    return found.groupdict() if found else None
