"""Any Python value as JSON data: exact where JSON can be, described where it cannot.

The work is bounded by a budget, whatever the value's size, and no iterator is advanced.
"""

import base64
import dataclasses
import datetime
import enum
import math
import numbers
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, MappingView, Set, ValuesView
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_json

from jupyter_mcp.redaction import scrub
from jupyter_mcp.results.columns import Column
from jupyter_mcp.results.libraries import library_of
from jupyter_mcp.results.tables import Table, as_table

BUDGET = 20_000_000  # characters, roughly
FIRST_ROWS = 100

_EXACT = 2**53  # hosts read JSON numbers as doubles
_ITEM_COST = 8
_DEPTH = 64  # JSON parsers have limits too
_LONGEST_REPR = 10_000
_SHORTENED_CELL = 2000
_NUMBER_BITS = 14_000  # Python refuses to parse more than 4,300 digits
_TEXT_BITS = 1_000_000
_BUILT_IN: list[tuple[type, Any]] = [
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
]
_NOT_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}
_TEXTUAL_MODULES = {"decimal", "fractions", "uuid", "ipaddress", "zoneinfo", "pydantic_core"}


def jsonable(value: Any, budget: int = BUDGET) -> Any:
    """`value` as JSON data of about `budget` characters at most."""
    return Encoder(budget).convert(value)


def dumps(data: Any) -> str:
    """The compact text of JSON data."""
    return to_json(data).decode()


def unpacked(value: Any) -> Any:
    """What another server's result holds, where its `repr` is cut to fit a cell; else `value`."""
    if type(value).__module__ != "jupyter_mcp.client.result" or not hasattr(value, "whole"):
        return value
    return value.content if (whole := value.whole()) is value else whole


def well_formed(text: str) -> str:
    """`text` with its lone surrogates, which UTF-8 cannot hold, spelled out."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()
    return text


def shorten(text: str, length: int) -> str:
    """The first `length` characters, and a count of the others."""
    if len(text) <= length:
        return text
    return f"{text[:length]}<{len(text) - length:,} more characters left out>"


def safe_repr(value: Any) -> str:
    """A bounded `repr` without secrets, also for an object whose own one fails."""
    try:
        text = repr(value)
    except Exception:  # noqa: BLE001 - the user's code
        text = f"<{type(value).__name__} object>"
    # Scrubbed past the cut, so that half a secret is not taken for ordinary text.
    text = scrub(text[: 2 * _LONGEST_REPR]) + text[2 * _LONGEST_REPR :]
    return well_formed(shorten(text, _LONGEST_REPR))


class Encoder:
    """Converts values within one budget, and notes what the JSON does not tell.

    Args:
        budget: About how many characters to produce before leaving things out.
        special: Asked about each value that would only be described; gives its JSON, or None.
        quote_big: Whether integers that a double would round become text.

    Attributes:
        lossy: Something was left out.
        has_big: There is an integer that a double would round.
    """

    def __init__(
        self,
        budget: int = BUDGET,
        special: Callable[[Any], Any] | None = None,
        quote_big: bool = False,
    ) -> None:
        self.budget = budget
        self.lossy = self.has_big = False
        self._special = special
        self._quote_big = quote_big
        self._within: set[int] = set()

    def convert(self, value: Any) -> Any:
        cls = type(value)
        if cls is str:
            return self._text(value)
        if cls is int:
            return value if -_EXACT <= value <= _EXACT else self._big(value)
        if cls is float:
            return value if math.isfinite(value) else _NOT_FINITE.get(value, "NaN")
        if value is None or cls is bool:
            return value
        if (identity := id(value)) in self._within:
            return f"<the {cls.__name__} that holds this>"
        if len(self._within) >= _DEPTH:
            return self._left_out(f"a {cls.__name__} nested too deeply")
        self._within.add(identity)
        try:
            if cls is dict:
                return self._mapping(value)
            return self._items(value, len(value)) if cls is list else self._object(value)
        except Exception:  # noqa: BLE001 - properties and iteration are the user's code
            self.lossy = True
            return self._text(safe_repr(value))
        finally:
            self._within.discard(identity)

    def column(self, values: list[Any], longest: int) -> list[Any]:
        """The cells of a column, each with a budget of its own. Most columns need no change."""
        classes = set(map(type, values))
        if classes <= {bool, type(None)}:
            return values
        if classes == {float} and math.isfinite(sum(values)):
            return values
        if classes == {int} and min(values) >= -_EXACT and max(values) <= _EXACT:
            return values
        if classes == {str} and max(map(len, values)) < longest and "".join(values).isascii():
            return values
        return [self._cell(value, longest) for value in values]

    def _cell(self, value: Any, longest: int) -> Any:
        if type(value) is str and len(value) > longest:
            self.lossy = True
            value = shorten(value, min(longest // 10, _SHORTENED_CELL))
        self.budget = longest * _ITEM_COST
        return self.convert(value)

    def _left_out(self, what: str) -> str:
        self.lossy = True
        self.budget -= len(what) + _ITEM_COST
        return f"<{what} left out>"

    def _text(self, text: str) -> str:
        if len(text) > self.budget and len(text) > 100:
            self.lossy = True
            text = shorten(text, max(self.budget, 100))
        self.budget -= len(text)
        return text if text.isascii() else well_formed(text)

    def _big(self, number: int) -> int | str:
        bits = number.bit_length()
        if bits > _TEXT_BITS:
            return self._left_out(f"an integer of {bits:,} bits")
        self.has_big = True
        self.budget -= bits // 3
        return dumps(number) if self._quote_big or bits > _NUMBER_BITS else number

    def _items(self, items: Iterable[Any], count: int) -> list[Any]:
        data: list[Any] = []
        for item in items:
            self.budget -= _ITEM_COST
            if self.budget < 0:
                data.append(self._left_out(f"{count - len(data):,} more items"))
                break
            data.append(self.convert(item))
        return data

    def _mapping(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, value in mapping.items():
            self.budget -= _ITEM_COST
            if self.budget < 0:
                data["<more>"] = self._left_out(f"{len(mapping) - len(data):,} more items")
                break
            name = self._text(key) if type(key) is str else self.convert(key)
            if type(name) is not str:
                name = dumps(name)
            if name in data:  # as 1 and "1" would be
                name = f"{name} <{type(key).__name__}, key {len(data) + 1}>"
            data[name] = self.convert(value)
        return data

    def _object(self, value: Any) -> Any:
        for convert in (self._scalar, self._numpy, self._tabular, self._container):
            if (data := convert(value)) is not NotImplemented:
                return data
        if self._special and (data := self._special(value)) is not None:
            return self.convert(data)
        return self._text(safe_repr(value))

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.convert(value.value)
        for cls, plain in _BUILT_IN:
            if isinstance(value, cls):
                return self.convert(plain(value))
        if isinstance(value, datetime.date | datetime.time):
            return None if (text := value.isoformat()) == "NaT" else text
        if isinstance(value, datetime.timedelta):
            seconds = value.days * 86_400 + value.seconds
            return _duration(
                (seconds * 10**6 + value.microseconds) * 1000 + getattr(value, "nanoseconds", 0)
            )
        if isinstance(value, bytes | bytearray | memoryview):
            if len(value) > max(self.budget, 100):
                return self._left_out(f"{len(value):,} bytes")
            return self._text("base64:" + base64.b64encode(bytes(value)).decode())
        module = type(value).__module__
        if isinstance(value, os.PathLike | complex) or (
            module.partition(".")[0] in _TEXTUAL_MODULES
            or module in ("pydantic.networks", "pydantic.types")
        ):
            return self._text(str(value))
        return NotImplemented

    def _numpy(self, value: Any) -> Any:
        if not (numpy := library_of(value, "numpy")):
            return NotImplemented
        if isinstance(value, numpy.generic):
            return self._numpy_scalar(numpy, value)
        if isinstance(value, numpy.ndarray):
            return self._array(numpy, value)
        return str(value) if isinstance(value, numpy.dtype) else NotImplemented

    def _tabular(self, value: Any) -> Any:
        if pandas := library_of(value, "pandas"):
            extensions = pandas.api.extensions
            if value is pandas.NA:
                return None
            if isinstance(value, pandas.Period | pandas.Interval | extensions.ExtensionDtype):
                return str(value)
            if isinstance(value, pandas.Index | extensions.ExtensionArray):
                return self._items(value, len(value))
        if (arrow := library_of(value, "pyarrow")) and isinstance(value, arrow.Scalar):
            return self.convert(value.as_py())
        table = as_table(value)
        return NotImplemented if table is None else self._inner_table(table)

    def _numpy_scalar(self, numpy: Any, value: Any) -> Any:
        kind = value.dtype.kind
        if kind in "mM" and numpy.isnat(value):
            return None
        if kind == "m" and isinstance(value.item(), int):  # a unit that Python's has not
            unit, step = numpy.datetime_data(value.dtype)
            count = int(value.view("i8")) * step
            if unit in ("Y", "M"):
                return f"{'-' * (count < 0)}P{abs(count)}{unit}"
            return _duration(count) if unit == "ns" else str(value)
        if kind == "V" and value.dtype.names:
            return self._mapping({name: value[name] for name in value.dtype.names})
        plain = value.item()
        inexact = kind in "Mc" or isinstance(plain, numpy.generic)  # as a long double is
        return str(value) if inexact else self.convert(plain)

    def _array(self, numpy: Any, array: Any) -> Any:
        if isinstance(array, numpy.matrix):  # whose rows are matrices again
            array = numpy.asarray(array)
        if array.ndim == 0:
            return None if getattr(array, "mask", False) else self.convert(array[()])
        if array.ndim == 1 and array.dtype.kind in "biuf":
            return self._items(array[: max(self.budget, 0) // _ITEM_COST + 1].tolist(), len(array))
        return self._items(array, len(array))

    def _inner_table(self, table: Table) -> dict[str, Any]:
        """A frame inside another value: its first rows, which cannot be paged."""
        rows = min(table.height, FIRST_ROWS)
        width = min(table.width, max(self.budget, 0) // (_ITEM_COST * (rows + 4)) + 1)
        self.budget -= width * (rows + 4) * _ITEM_COST
        columns = [
            (heading, list(map(self.convert, cells)))
            for heading, cells in islice(table.read(0, rows), width)
        ]
        data = table_json(table, columns)
        data["truncated"] = rows < table.height or width < table.width
        if data["truncated"]:
            self.lossy = True
            data["note"] = "Only a table that is returned by itself can be paged."
        return data

    def _container(self, value: Any) -> Any:
        cls = type(value)
        if (held := unpacked(value)) is not value:
            return self.convert(held)
        if dataclasses.is_dataclass(cls):
            return self._mapping({f.name: getattr(value, f.name) for f in dataclasses.fields(cls)})
        if hasattr(cls, "__pydantic_serializer__") and hasattr(cls, "model_dump"):
            return self.convert(value.model_dump(by_alias=True, warnings=False))
        if isinstance(value, tuple) and hasattr(cls, "_asdict"):
            return self._mapping(value._asdict())  # type: ignore[attr-defined]
        if isinstance(value, Mapping | SimpleNamespace):
            return self._mapping(value if isinstance(value, Mapping) else vars(value))
        if cls.__module__ == "sqlite3" and cls.__name__ == "Row":
            return self._mapping(dict(value))
        if isinstance(value, Set) and not isinstance(value, MappingView) and len(value) < 100_000:
            with suppress(TypeError, ArithmeticError):
                return self._items(sorted(value), len(value))
        if isinstance(value, range):  # whose length may be too much for `len`
            return self._items(value, -((value.start - value.stop) // value.step))
        if isinstance(value, list | tuple | Set | deque | ValuesView):
            return self._items(value, len(value))
        return self._text(str(value)) if isinstance(value, numbers.Number) else NotImplemented


def table_json(table: Table, columns: list[Column]) -> dict[str, Any]:
    """The JSON of `table` that shows these columns, whose cells are JSON data already."""
    return {
        "columns": [heading | {"name": well_formed(heading["name"])} for heading, _ in columns],
        "rows": list(map(list, zip(*(values for _, values in columns), strict=True))),
        "truncated": False,
        "shape": [table.height, table.width],
        **(jsonable(table.extras) if table.extras else {}),
    }


def _duration(nanoseconds: int) -> str:
    """ISO 8601, in days and seconds, which unlike years and months have one length."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    days, seconds = divmod(seconds, 86_400)
    clock = f"{seconds}.{fraction:09}".rstrip("0").rstrip(".")
    day = f"{days}D" if days else ""
    time = f"T{clock}S" if seconds or fraction or not days else ""
    return f"{'-' if nanoseconds < 0 else ''}P{day}{time}"
