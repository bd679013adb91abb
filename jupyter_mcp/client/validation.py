"""Python values as arguments: turned into JSON, and checked before anything is sent."""

import re
import threading
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from jupyter_mcp.client.errors import BadArguments
from jupyter_mcp.client.frames import plain_rows

_MOST_PROBLEMS = 5


@cache
def load_early() -> None:
    """Importing jsonschema can take over a second. Spend it while the server starts."""
    threading.Thread(target=import_module, args=["jsonschema"], daemon=True).start()


class Validator:
    """What a broken schema hides from us is left for the server to judge."""

    def __init__(self, schema: Any) -> None:
        from jsonschema import SchemaError, validators
        from referencing import Registry

        kind = validators.validator_for(schema, validators.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except SchemaError:
            schema = {}
        self._validator = kind(schema, registry=Registry())  # an empty registry fetches no `$ref`

    def problems(self, value: Any) -> list[str]:
        from jsonschema.exceptions import best_match
        from referencing.exceptions import Unresolvable

        try:
            errors = list(islice(self._validator.iter_errors(value), _MOST_PROBLEMS))
        except (Unresolvable, re.error, RecursionError):
            return []
        return [_describe(best_match([error])) for error in errors]


def _describe(error: Any) -> str:
    where = ".".join(map(str, error.absolute_path))
    message = error.message
    if error.context:
        message = " and ".join(dict.fromkeys(branch.message for branch in error.context))
    if len(message) > 300:
        message = f"{message[:100]}…{message[-200:]}"
    return f"{where}: {message}" if where else str(message)


def as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments`, with dates, paths, models, arrays and frames as JSON has them."""
    converted = {}
    for name, value in arguments.items():
        try:
            converted[name] = to_jsonable_python(value, fallback=_plain, inf_nan_mode="null")
        except (PydanticSerializationError, TypeError, ValueError) as error:
            raise BadArguments(f"{name} cannot be sent as JSON: {error}") from None
    return converted


def _plain(value: Any) -> Any:
    if (rows := plain_rows(value)) is not None:
        return rows
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
