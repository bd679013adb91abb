"""Short descriptions of variables, made without computing or loading anything.

Even `repr` or `len` can start a download or a computation, so only plain data is inspected. Text
that looks like a secret is redacted.
"""

import dataclasses
import datetime
import decimal
import pathlib
import sys
from itertools import islice
from typing import Any

from jupyter_mcp.data.frames.libraries import as_frame
from jupyter_mcp.protocol.values.encoding import shorten, well_formed
from jupyter_mcp.protocol.values.libraries import package_of
from jupyter_mcp.redaction import REDACTED, is_secret_name, scrub

_ITEMS = 10
_LENGTH = 500
_MOST_SCANNED = 1_000_000  # the range of a larger array would take too long to find
_SCALARS = (
    *(type(None), bool, float, complex, range, decimal.Decimal),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
    *(pathlib.PosixPath, pathlib.WindowsPath),
)
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}


def type_name(value: object) -> str:
    """Return a short name such as `pandas.DataFrame`. Builtin and notebook types get no package."""
    kind = type(value)
    package = package_of(kind).lstrip("_")
    return kind.__name__ if package in ("builtins", "main__") else f"{package}.{kind.__name__}"


def describe_variable(name: str, value: Any) -> dict[str, Any]:
    """Return a variable's entry for `list_variables`: its type, size and abbreviated value."""
    entry: dict[str, Any] = {"name": name, "type": type_name(value)}
    if frame := as_frame(value):
        return entry | {"bytes": frame.size, "rows": frame.rows, "table": True}
    if _is_array(value):
        entry |= {"bytes": value.nbytes, "shape": list(value.shape)}
    elif type(value) in (*_BRACKETS, str, bytes):
        entry |= {"bytes": sys.getsizeof(value), "length": len(value)}
    else:
        entry["bytes"] = sys.getsizeof(value) if type(value) is int else object.__sizeof__(value)
    text = REDACTED if is_secret_name(name) else shorten(scrub(_sketch(value, 3)), _LENGTH)
    return entry | {"description": well_formed(text)}


def _is_array(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _sketch(value: Any, depth: int) -> str:
    """Return an abbreviated `repr` of plain data, going `depth` levels into containers.

    Any other object is shown only as the name of its type.
    """
    kind = type(value)
    if kind in _SCALARS or (kind is int and value.bit_length() < 1000):
        return repr(value)
    if kind is str:
        # Scrub before truncating, since half of a secret would not be recognized.
        return repr(shorten(scrub(value[: 4 * _LENGTH]), _LENGTH // 2))
    if (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.number | numpy.bool_):
        return str(value)
    if _is_array(value):
        return _sketch_array(value)
    if kind.__module__.startswith("xarray.") and kind.__name__ in ("DataArray", "Dataset"):
        return _sketch_xarray(value)
    if depth and kind in _BRACKETS:
        return _sketch_items(value, depth - 1)
    if depth and issubclass(kind, dict) and kind.__module__ == "collections":
        return _sketch_items(value, depth - 1)
    if depth and dataclasses.is_dataclass(kind) and kind.__dictoffset__:
        stored = object.__getattribute__(value, "__dict__")
        shown = {f.name: stored.get(f.name) for f in dataclasses.fields(kind) if f.repr}
        return kind.__name__ + _sketch_items(shown, depth - 1)
    return f"<{type_name(value)}>"


def _sketch_array(array: Any) -> str:
    """Give an array's type and shape, and for numbers its first values, range and count of NaN."""
    facts = [f"array of {array.dtype} with shape {array.shape}"]
    if array.dtype.kind in "biuf" and array.size:
        if array.size <= _MOST_SCANNED:
            numpy = sys.modules["numpy"]
            low, high = (each.reduce(array, axis=None) for each in (numpy.fmin, numpy.fmax))
            facts.append(f"from {low} to {high}")
            if missing := numpy.count_nonzero(numpy.isnan(array)):
                facts.append(f"{missing:,} NaN")
        facts.append(f"starting {array.flat[:_ITEMS].tolist()}")
    return f"<{', '.join(facts)}>"


def _sketch_xarray(value: Any) -> str:
    """Give the dimensions, variables and attributes of an xarray object, without loading data."""
    facts = [f"{type_name(value)} with dimensions {dict(value.sizes)}"]
    if type(value).__name__ == "Dataset":
        arrays = islice(value.data_vars.items(), _ITEMS)
        listed = (f"{name}({', '.join(map(str, a.dims))}): {a.dtype}" for name, a in arrays)
        facts.append(f"variables {', '.join(listed)}")
    else:
        facts.append(f"values of {value.dtype}")
    for name, index in islice(value.indexes.items(), _ITEMS):  # an index is always in memory
        if len(index):
            facts.append(f"{name} from {index[0]} to {index[-1]}")
    if value.attrs:
        facts.append(f"attributes {_sketch_items(dict(value.attrs), 0)}")
    return f"<{'; '.join(facts)}>"


def _sketch_items(items: Any, depth: int) -> str:
    """Abbreviate a container to its first items, redacting values whose key suggests a secret."""

    def pair(key: Any, value: Any) -> str:
        secret = type(key) is str and is_secret_name(key[:200])
        return f"{_sketch(key, depth)}: {REDACTED if secret else _sketch(value, depth)}"

    if isinstance(items, dict):
        parts = [pair(*item) for item in islice(items.items(), _ITEMS)]
    else:
        parts = [_sketch(item, depth) for item in islice(items, _ITEMS)]
    if len(items) > _ITEMS:
        parts.append(f"… {len(items) - _ITEMS:,} more")
    brackets = _BRACKETS.get(type(items), "{}")
    return brackets[0] + ", ".join(parts) + brackets[1]
