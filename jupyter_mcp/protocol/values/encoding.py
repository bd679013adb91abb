"""Converts any Python value to JSON data: exactly where JSON allows, and else as a description.

A budget of characters bounds the work, whatever the size of the value. No iterator is ever
advanced, because that would change the user's object.
"""

import base64
import dataclasses
import math
import numbers
from collections import deque
from collections.abc import Callable, Iterable, Mapping, MappingView, Set, ValuesView
from contextlib import suppress
from functools import partial
from itertools import islice
from types import MethodType, SimpleNamespace
from typing import Any

from pydantic_core import to_json

from jupyter_mcp.protocol.truncation import Truncation
from jupyter_mcp.protocol.values.columns import Column
from jupyter_mcp.protocol.values.entities import entity_columns
from jupyter_mcp.protocol.values.libraries import library_of, package_of
from jupyter_mcp.protocol.values.scalars import simpler
from jupyter_mcp.protocol.values.tables import TableView, shown_table
from jupyter_mcp.redaction import scrub

BUDGET = 20_000_000  # characters, roughly
FIRST_ROWS = 100

_LARGEST_EXACT_INT = 2**53  # hosts read JSON numbers as doubles
_ITEM_COST = 8
_MANY = 16  # items
_MAX_DEPTH = 64  # JSON parsers have limits too
_LONGEST_REPR = 10_000
_SHORTENED_CELL = 2000
_KEPT_TABLES = 8  # per value, so that other results are not evicted from the page store
_NUMBER_BITS = 14_000  # Python refuses to parse more than 4,300 digits
_TEXT_BITS = 1_000_000
_NOT_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}


def jsonable(value: Any, budget: int = BUDGET) -> Any:
    """Convert `value` to JSON data of at most about `budget` characters."""
    return Encoder(budget).convert(value)


def dumps(data: Any) -> str:
    """Serialize JSON data as compact text."""
    return to_json(data).decode()


def unpacked(value: Any) -> Any:
    """Return the full contents of an MCP client's result, and any other value unchanged.

    A tool may return the result of a call to another server, whose repr is truncated to fit a cell.
    """
    if type(value).__module__ != "jupyter_mcp.client.result" or not hasattr(value, "whole"):
        return value
    return value.content if (whole := value.whole()) is value else whole


def well_formed(text: str) -> str:
    """Escape the lone surrogates in `text`, which UTF-8 cannot encode."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()
    return text


def byte_length(text: str) -> int:
    """Return the size of `text` in UTF-8 bytes, the unit of a result's size limit."""
    return len(text) if text.isascii() else len(text.encode(errors="backslashreplace"))


def shorten(text: str, length: int) -> str:
    """Truncate `text` to `length` characters, followed by a count of the omitted characters."""
    if len(text) <= length:
        return text
    return f"{text[:length]}<{len(text) - length:,} more characters left out>"


def hides_data(value: Any) -> bool:
    """Return True if the repr of `value` could leak the data that `value` was derived from.

    This applies to charts, lazy expressions, and callables that have objects bound to them.
    """
    if isinstance(value, MethodType | partial):
        return True
    if library_of(value, "dask"):
        return hasattr(type(value), "divisions")  # which are values of the index
    return any(library_of(value, name) for name in ("altair", "ibis", "plotly"))


def safe_repr(value: Any) -> str:
    """Return a repr of bounded length, without secrets or source data, even if `repr` raises."""
    if hides_data(value):
        cls = type(value)
        name = getattr(value, "__qualname__", "") if cls is MethodType else cls.__name__
        kind = "method" if cls is MethodType else package_of(cls)
        return f"<{kind} {name}, which has not been evaluated>"
    try:
        text = repr(value)
    except Exception:  # noqa: BLE001 - the user's code
        text = f"<{type(value).__name__} object>"
    # Scrub beyond the truncation point, so that half a secret is not taken for ordinary text.
    text = scrub(text[: 2 * _LONGEST_REPR]) + text[2 * _LONGEST_REPR :]
    return well_formed(shorten(text, _LONGEST_REPR))


class Encoder:
    """Converts values to JSON data within one budget, and records whether anything was lost.

    Args:
        budget: About how many characters to produce before leaving things out.
        special: Called for each value that has no JSON form. Returns a replacement, or None to use
            the value's repr.
        quote_big: Encode integers that a double would round as text.
        keep: Stores a nested frame that has more rows than are shown, and returns its id.

    Attributes:
        lossy: Some of a value was left out.
        has_big: A value had an integer that a double would round.
    """

    def __init__(
        self,
        budget: int = BUDGET,
        special: Callable[[Any], Any] | None = None,
        quote_big: bool = False,
        keep: Callable[[TableView], str] | None = None,
    ) -> None:
        self.budget = budget
        self.lossy = self.has_big = False
        self._special = special
        self._quote_big = quote_big
        self._keep = keep
        self._kept_tables = 0
        self._ancestors: set[int] = set()

    def convert(self, value: Any) -> Any:
        """Return `value` as JSON data. A cycle or a failing object becomes descriptive text."""
        cls = type(value)
        if cls is str:
            return self._text(value)
        if cls is int:
            return value if -_LARGEST_EXACT_INT <= value <= _LARGEST_EXACT_INT else self._big(value)
        if cls is float:
            return value if math.isfinite(value) else _NOT_FINITE.get(value, "NaN")
        if value is None or cls is bool:
            return value
        if (identity := id(value)) in self._ancestors:
            return f"<the {cls.__name__} that holds this>"
        if len(self._ancestors) >= _MAX_DEPTH:
            return self._left_out(f"a {cls.__name__} nested too deeply")
        self._ancestors.add(identity)
        try:
            if cls is dict:
                return self._mapping(value)
            return self._list(value, len(value)) if cls is list else self._object(value)
        except Exception:  # noqa: BLE001 - properties and iteration are the user's code
            self.lossy = True
            return self._text(safe_repr(value))
        finally:
            self._ancestors.discard(identity)

    def column(self, values: list[Any], longest: int) -> list[Any]:
        """Convert a column's cells, each with its own budget, shortening texts over `longest`.

        Most columns are JSON data already, and are returned without a copy.
        """
        classes = set(map(type, values))
        if _are_exact(values, classes) or (
            classes == {str} and max(map(len, values)) < longest and "".join(values).isascii()
        ):
            return values
        return [self._cell(value, longest) for value in values]

    def _cell(self, value: Any, longest: int) -> Any:
        if type(value) is str and len(value) > longest:
            self.lossy = True
            value = shorten(value, min(longest // 10, _SHORTENED_CELL))
        self.budget = longest * _ITEM_COST
        return self.convert(value)

    def _left_out(self, what: str) -> str:
        """Return a placeholder for omitted content, and mark the conversion as lossy."""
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
        """Encode an integer that is too large for a double to hold exactly."""
        bits = number.bit_length()
        if bits > _TEXT_BITS:
            return self._left_out(f"an integer of {bits:,} bits")
        self.has_big = True
        self.budget -= bits // 3
        return dumps(number) if self._quote_big or bits > _NUMBER_BITS else number

    def _list(self, items: list[Any], count: int) -> list[Any]:
        """Convert a list, copying a long list of plain numbers in one step for speed."""
        if _MANY < count < self.budget // _ITEM_COST and _are_exact(items, set(map(type, items))):
            self.budget -= count * _ITEM_COST
            return items.copy()
        return self._items(items, count)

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
        """Convert a value that is not of a built-in JSON type, falling back to its repr."""
        if (plain := simpler(value)) is not NotImplemented:
            return self.convert(plain)
        if isinstance(value, bytes | bytearray | memoryview):
            if len(value) > max(self.budget, 100):
                return self._left_out(f"{len(value):,} bytes")
            return self._text("base64:" + base64.b64encode(bytes(value)).decode())
        if (numpy := library_of(value, "numpy")) and isinstance(value, numpy.ndarray):
            return self._array(numpy, value)
        if table := shown_table(value):
            return self._inner_table(table)
        for convert in (self._record, self._sequence):
            if (data := convert(value)) is not NotImplemented:
                return data
        if isinstance(value, numbers.Number):
            return self._text(str(value))
        data = self._special(value) if self._special else None
        return self._text(safe_repr(value)) if data is None else self.convert(data)

    def _array(self, numpy: Any, array: Any) -> Any:
        if isinstance(array, numpy.matrix):  # whose rows are matrices again
            array = numpy.asarray(array)
        if array.ndim == 0:
            return None if getattr(array, "mask", False) else self.convert(array[()])
        if array.ndim == 1 and array.dtype.kind in "biuf":
            return self._list(array[: max(self.budget, 0) // _ITEM_COST + 1].tolist(), len(array))
        if array.dtype.kind in "biuf" and 0 < array.size < self.budget // _ITEM_COST:
            flat = array.ravel().tolist()
            if _are_exact(flat, set(map(type, flat))):
                self.budget -= array.size * _ITEM_COST
                return array.tolist()
        return self._items(array, len(array))

    def _inner_table(self, table: TableView) -> dict[str, Any]:
        """Convert the first rows of a nested frame, with an id for the rest if it can be stored."""
        rows = min(table.available, FIRST_ROWS)
        width = min(table.width, max(self.budget, 0) // (_ITEM_COST * (rows + 4)) + 1)
        self.budget -= width * (rows + 4) * _ITEM_COST
        columns = [
            (heading, list(map(self.convert, cells)))
            for heading, cells in islice(table.read(0, rows), width)
        ]
        data = table_json(table, columns)
        if rows == table.height and width == table.width:
            return data
        self.lossy = True
        note = "The rest needs a narrower call."
        if rows < table.height and self._keep and self._kept_tables < _KEPT_TABLES:
            self._kept_tables += 1
            truncation = Truncation(self._keep(table.freeze()), "rows", rows, table.height)
            note = truncation.advice(0, rows)
        return with_note(data, note, truncated=True)

    def _record(self, value: Any) -> Any:
        """Convert an object with named fields. Return `NotImplemented` for any other value."""
        cls = type(value)
        if (inner := unpacked(value)) is not value:
            return self.convert(inner)
        if (columns := entity_columns(value)) is not None:
            return self._mapping(columns)
        if dataclasses.is_dataclass(cls):
            return self._mapping(
                {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
            )
        if hasattr(cls, "__pydantic_serializer__") and hasattr(cls, "model_dump"):
            return self.convert(value.model_dump(by_alias=True, warnings=False))
        if hasattr(cls, "_asdict") and hasattr(cls, "_fields"):  # a named tuple, or an SQL row
            return self._mapping(value._asdict())
        if isinstance(value, Mapping | SimpleNamespace):
            return self._mapping(value if isinstance(value, Mapping) else vars(value))
        if hasattr(cls, "__geo_interface__"):  # a shape: its repr is truncated
            return self.convert(value.__geo_interface__)
        if cls.__module__ == "sqlite3" and cls.__name__ == "Row":
            return self._mapping(dict(value))
        return NotImplemented

    def _sequence(self, value: Any) -> Any:
        """Convert a collection to a list. Return `NotImplemented` for any other value."""
        if isinstance(value, Set) and not isinstance(value, MappingView) and len(value) < 100_000:
            with suppress(TypeError, ArithmeticError):
                return self._items(sorted(value), len(value))
        if isinstance(value, range):  # whose length may be too much for `len`
            return self._items(value, -((value.start - value.stop) // value.step))
        if isinstance(value, list | tuple | Set | deque | ValuesView):
            return self._items(value, len(value))
        if (pandas := library_of(value, "pandas")) and isinstance(
            value, pandas.Index | pandas.api.extensions.ExtensionArray
        ):
            return self._items(value, len(value))
        return NotImplemented


def _are_exact(values: list[Any], classes: set[type]) -> bool:
    """Return True if JSON holds all `values` unchanged, judging by their `classes` and range."""
    if classes == {float}:
        return math.isfinite(sum(values))
    if classes == {int}:
        return bool(min(values) >= -_LARGEST_EXACT_INT and max(values) <= _LARGEST_EXACT_INT)
    return classes <= {bool, type(None)}


def with_note(data: dict[str, Any], note: str, *, truncated: bool) -> dict[str, Any]:
    """Put `note` and `truncated` first in a table's JSON, as a host may preview only the start."""
    notice = {"note": note, "truncated": truncated}
    return notice | data | notice


def table_json(table: TableView, columns: list[Column]) -> dict[str, Any]:
    """Return the JSON for `table`, showing `columns`, whose cells must be JSON data already."""
    return {
        "columns": [heading | {"name": well_formed(heading["name"])} for heading, _ in columns],
        "rows": list(map(list, zip(*(values for _, values in columns), strict=True))),
        "truncated": False,
        "shape": [table.height, table.width],
        **(jsonable(table.extras) if table.extras else {}),
    }
