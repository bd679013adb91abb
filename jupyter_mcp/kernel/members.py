"""Finds the functions that `NAME.*` stands for, without running any property."""

import inspect
import sys
from functools import reduce
from types import ModuleType
from typing import Any

from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.values.libraries import package_of


def public_functions(name: str, namespace: dict[str, Any]) -> list[str]:
    """Return the dotted names of a module's public functions, or of an object's public methods."""
    variable, *attributes = name.split(".")
    try:
        owner = reduce(getattr, attributes, namespace[variable])
    except (KeyError, AttributeError):
        raise UsageError(f"There is no {name}. Import or define it first.") from None
    kind = type(owner)
    if not isinstance(owner, ModuleType | type) and package_of(kind) in sys.stdlib_module_names:
        raise UsageError(
            f"{name} is a {kind.__name__}, whose methods are Python's own. To serve one, name it. "
            "To let hosts see a variable's value, use %mcp share."
        )
    members = _functions(owner) if isinstance(owner, ModuleType) else _methods(owner)
    if not (names := [f"{name}.{member}" for member in members if not member.startswith("_")]):
        advice = " It is a class: make an instance first." if inspect.isclass(owner) else ""
        raise UsageError(f"{name} has no public function to serve.{advice}")
    return names


def _functions(module: ModuleType) -> list[str]:
    """Return the functions in `__all__`, or else those that the module or its package defines.

    A function that was merely imported, such as `rmtree`, must not become a tool.
    """
    if hasattr(module, "__all__"):
        return [name for name in module.__all__ if is_function(getattr(module, name, None))]
    return [
        name
        for name, value in vars(module).items()
        if is_function(value) and f"{value.__module__}.".startswith(f"{module.__name__}.")
    ]


def _methods(owner: object) -> list[str]:
    """Return an object's methods, except those that it inherits from another package's class.

    Otherwise a pydantic model or a dict would bring along all the methods of its base class.
    """
    is_class = isinstance(owner, type)
    kind = owner if isinstance(owner, type) else type(owner)
    bases = [base for base in kind.__mro__ if package_of(base) == package_of(kind)]
    names = dict.fromkeys(name for base in bases for name in vars(base))
    found = {name: inspect.getattr_static(owner, name, None) for name in names}
    return [
        name
        for name, value in found.items()
        if isinstance(value, staticmethod | classmethod) or (not is_class and is_function(value))
    ]


def is_function(value: Any) -> bool:
    """Return True for a function, also under a decorator such as `functools.cache`."""
    if isinstance(value, type) or not callable(value):
        return False
    return inspect.isroutine(value) or inspect.isroutine(getattr(value, "__wrapped__", None))
