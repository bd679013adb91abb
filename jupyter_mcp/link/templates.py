"""Resource templates. Gateways route by this rule, and kernels read the arguments by it."""

import re

PLACEHOLDER = r"\{(\+?)(\w+)\}"
_LONGEST_URI = 2048  # matching can take the square of the length


def match_template(template: str, uri: str) -> dict[str, str] | None:
    """What `uri` has for each placeholder: one segment for `{name}`, several for `{+name}`."""
    if len(uri) > _LONGEST_URI:
        return None
    parts = re.split(PLACEHOLDER, template)
    pattern = re.escape(parts[0])
    for reserved, name, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pattern += f"(?P<{name}>{'.+' if reserved else '[^/?#]+'}){re.escape(literal)}"
    found = re.fullmatch(pattern, uri)
    return found.groupdict() if found else None
