"""JSON-RPC messages as bytes."""

import json
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

Message = dict[str, Any]


def encode(message: Any) -> bytes:
    """One line of UTF-8 JSON, without its newline."""
    try:
        return to_json(message)
    except PydanticSerializationError:
        # Python strings can hold lone surrogates, which UTF-8 cannot and JSON parsers refuse.
        return json.dumps(message, ensure_ascii=False).encode(errors="replace")
