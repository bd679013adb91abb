"""Finds the optional library that a value belongs to, without ever importing one."""

import sys
from functools import lru_cache
from typing import Any


def package_of(cls: type) -> str:
    """Return the name of the top-level package that defines `cls`, such as "pandas"."""
    return str(cls.__module__).partition(".")[0]


def library_of(value: Any, name: str) -> Any:
    """Return the package `name` if it defines the class of `value` or a base class, else None.

    Finding the package in `sys.modules` is not enough, because a cell may be halfway through
    importing it.
    """
    return sys.modules.get(name) if name in _packages(type(value).__mro__) else None


@lru_cache(maxsize=512)
def _packages(classes: tuple[type, ...]) -> frozenset[str]:
    return frozenset(map(package_of, classes))
