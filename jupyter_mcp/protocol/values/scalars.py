"""Converts single values that JSON has no type for, such as dates and NumPy numbers."""

import datetime
import enum
import os
from typing import Any

from jupyter_mcp.protocol.values.libraries import library_of, package_of

_BUILT_IN: list[tuple[type, Any]] = [
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
]
_TEXTUAL_PACKAGES = {"decimal", "fractions", "uuid", "ipaddress", "zoneinfo", "pydantic_core"}
_TEXTUAL_MODULES = {"pydantic.networks", "pydantic.types"}


def simpler(value: Any) -> Any:
    """Return an equivalent value that is closer to JSON, or `NotImplemented` if there is none."""
    if isinstance(value, enum.Enum):
        return value.value
    for cls, plain in _BUILT_IN:
        if isinstance(value, cls):
            return plain(value)
    if isinstance(value, datetime.date | datetime.time):
        text = value.isoformat()
        return None if text == "NaT" else text
    if isinstance(value, datetime.timedelta):
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return _duration(microseconds * 1000 + getattr(value, "nanoseconds", 0))
    kind = type(value)
    is_textual = kind.__module__ in _TEXTUAL_MODULES or package_of(kind) in _TEXTUAL_PACKAGES
    if is_textual or isinstance(value, os.PathLike | complex):
        return str(value)
    return _simplify_library_value(value)


def _simplify_library_value(value: Any) -> Any:
    if numpy := library_of(value, "numpy"):
        return _simplify_numpy(numpy, value)
    if pandas := library_of(value, "pandas"):
        return _simplify_pandas(pandas, value)
    if (arrow := library_of(value, "pyarrow")) and isinstance(value, arrow.Scalar):
        return value.as_py()
    if (ibis := library_of(value, "ibis")) and isinstance(value, ibis.expr.types.Scalar):
        return value.to_pyarrow()
    return NotImplemented


def _simplify_numpy(numpy: Any, value: Any) -> Any:
    if not isinstance(value, numpy.generic):
        return str(value) if isinstance(value, numpy.dtype) else NotImplemented
    kind = value.dtype.kind
    plain = value.item()
    if kind in "mM" and numpy.isnat(value):
        return None
    if kind == "m" and isinstance(plain, int):  # a unit that Python's timedelta lacks
        unit, step = numpy.datetime_data(value.dtype)
        count = int(value.view("i8")) * step
        if unit in ("Y", "M"):
            sign = "-" if count < 0 else ""
            return f"{sign}P{abs(count)}{unit}"
        return _duration(count) if unit == "ns" else str(value)
    if kind == "V" and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    inexact = kind in "Mc" or isinstance(plain, numpy.generic)  # as a long double is
    return str(value) if inexact else plain


def _simplify_pandas(pandas: Any, value: Any) -> Any:
    if value is pandas.NA:
        return None
    textual = pandas.Period | pandas.Interval | pandas.api.extensions.ExtensionDtype
    return str(value) if isinstance(value, textual) else NotImplemented


def _duration(nanoseconds: int) -> str:
    """Format a duration in ISO 8601, using only days and seconds, whose lengths are fixed."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    days, seconds = divmod(seconds, 86_400)
    clock = f"{seconds}.{fraction:09}".rstrip("0").rstrip(".")
    day = f"{days}D" if days else ""
    time = f"T{clock}S" if seconds or fraction or not days else ""
    return f"{'-' if nanoseconds < 0 else ''}P{day}{time}"
