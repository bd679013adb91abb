"""Checks arguments against an `input_schema` that the user wrote."""

from collections.abc import Callable
from typing import Any

from jupyter_mcp.functions.coercion import MismatchError, coerce
from jupyter_mcp.functions.schemas import Schema
from jupyter_mcp.functions.signature import invalid_arguments
from jupyter_mcp.results.conformity import checker


def precheck(schema: Schema) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """A function that gives arguments as `schema` declares them, or raises `ToolError`."""
    violations = checker(schema, "input_schema")

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            coerced: dict[str, Any] = coerce(arguments, schema, schema, closed=False)
            problems = violations(coerced)
        except MismatchError as mismatch:
            raise invalid_arguments(list(mismatch.problems)) from None
        except RecursionError:
            raise invalid_arguments([((), "are nested too deeply")]) from None
        if problems:
            raise invalid_arguments(problems)
        return coerced

    return check
