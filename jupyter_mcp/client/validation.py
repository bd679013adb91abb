"""Converts Python arguments to JSON, and validates them against a schema before they are sent."""

import re
import threading
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from jupyter_mcp.client import plain_schemas
from jupyter_mcp.client.errors import BadArguments
from jupyter_mcp.client.tables import plain_rows
from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.schemas import Violation, checker

_MOST_PROBLEMS = 5


@cache
def preload_jsonschema() -> None:
    """Import jsonschema in the background, so that the first call need not wait a second for it."""
    threading.Thread(target=import_module, args=["jsonschema"], daemon=True).start()


class Validator:
    """Validates arguments against a server's JSON Schema.

    Where the schema itself is broken, the arguments are accepted and the server decides.
    """

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._is_plain = plain_schemas.is_plain(schema)

    @cached_property
    def _violations(self) -> Callable[[Any], list[Violation]]:
        try:
            return checker(self._schema, "the schema")
        except UsageError:
            return lambda _: []

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        """Return a message for each of the first few violations of the schema."""
        if self._is_plain and plain_schemas.accepts(self._schema, arguments):
            return []
        try:
            violations = self._violations(arguments)[:_MOST_PROBLEMS]
        except (re.error, RecursionError):
            return []
        return [
            f"{'.'.join(map(str, path))} {advice}".strip()
            for path, advice in violations
            if not advice.startswith("cannot be checked")
        ]


def as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments` as JSON data, converting dates, paths, models, arrays and frames."""
    converted = {}
    for name, value in arguments.items():
        try:
            converted[name] = from_json(_encode(value))
        except (PydanticSerializationError, TypeError, ValueError) as error:
            raise BadArguments(f"{name} cannot be sent as JSON: {error}") from None
    return converted


def _encode(value: Any) -> bytes:
    """Encode a value as JSON, with null for NaN, since both mean a missing value.

    Raise ValueError for an infinity, which is a real value that null would lose.
    """
    data = to_json(value, fallback=_json_fallback, inf_nan_mode="constants")
    if b"NaN" not in data and b"Infinity" not in data:
        return data
    with_nulls = to_json(value, fallback=_json_fallback, inf_nan_mode="null")
    if with_nulls.count(b"Infinity") < data.count(b"Infinity"):
        raise ValueError("JSON has no infinity. Give a large number.")
    return with_nulls


def _json_fallback(value: Any) -> Any:
    """Convert a frame, a series or a NumPy value, which pydantic cannot serialize itself."""
    if (rows := plain_rows(value)) is not None:
        return rows
    if str(getattr(value, "dtype", "")) in ("datetime64[ns]", "timedelta64[ns]"):
        value = value.astype(str(value.dtype).replace("ns", "us"))  # or NumPy would give integers
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
