"""Infers the SQL type of a column of imported cells.

A column gets a type only if no value loses anything and no value could be read in two ways.
Otherwise the column stays text, with a note that says why.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cache
from itertools import compress, filterfalse
from operator import ne
from types import NoneType
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, core_schema

from jupyter_mcp.data.formats.dates import read_dates
from jupyter_mcp.data.formats.grids import NUL, Packed, Reading
from jupyter_mcp.data.formats.json_grids import Number, json_text
from jupyter_mcp.protocol.values.encoding import dumps

_INTEGER = r"-?(?:0|[1-9][0-9]{0,18})"
_SHORT_INTEGER = r"-?(?:0|[1-9][0-9]{0,17})"  # which always fits a BIGINT
_REAL = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_SPECIAL = r"NaN|-?(?:Infinity|inf)"
_ALWAYS_FITS = re.compile(rf"[-0-9.]{{1,15}}|{_SPECIAL}")  # a DOUBLE keeps any 15 digits
_THOUSANDS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
_GROUPED = re.compile(
    r"-?(?:[1-9][0-9]{0,2}([, '\u2019\u00a0\u202f])[0-9]{3}(?:\1[0-9]{3})*"
    r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]+)?"  # the second as in India
)
_IP_ADDRESS = re.compile(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")
_ISO = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[+-][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_DATE_LIKE = re.compile(
    r"(?:[0-9]{1,4}(?:[/.-][0-9]{1,2}[/.-]|[ /.-][A-Za-z]{3,9}[ /.-])|[A-Za-z]{3,9} [0-9]{1,2}, )"
    r"[0-9]{1,4}\b.*"
)
_NUMBER_LIKE = re.compile(r"-?[0-9]+(?:[., '\u00a0\u202f][0-9]+)+")
_WITH_UNIT = re.compile(r"-?[$€£¥₹] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*(?: ?[$€£¥₹%]| [A-Za-z]{1,3})")
# The characters of a number, before `_TO_ASCII`. A time or a name is not worth a try.
_FORMATTED = re.compile(r"[-+\d.,eE()'\s\u2019\u2212\uff0c-\uff0e]+|\W?(?:NaN|inf|Infinity)")
# Negative numbers, as in accounting. With no fraction, (1) may be a footnote and 2- a grade.
_NEGATIVE = re.compile(r"^\(([0-9]+[.,][0-9.,]+)\)$|^([0-9]+[.,][0-9.,]+)-$")
# The minus sign of typesetting, and the full-width forms of East Asian keyboards.
_TO_ASCII = {0x2212: "-", **{ord(sign) + 0xFEE0: sign for sign in "0123456789.,-"}}
_SWAP = str.maketrans(".,", ",.")
# Parses a list of numbers several times as fast as `float` on each.
_FLOATS = SchemaValidator(core_schema.list_schema(core_schema.float_schema()))


class Typed(NamedTuple):
    """A column's SQL type, and its values as text that casts to that type.

    `note` explains why a column that looks like numbers or dates stays text.
    """

    type: str
    values: Packed | Sequence[str | None]
    note: str | None = None


def typed(cells: Packed | Sequence[Any], reading: Reading, from_json: bool) -> Typed:
    """Infer the type of one column, and normalize its values for a cast to that type."""
    # Plain numbers, the bulk of most large files, need not be unpacked.
    is_as_written = not (reading.nulls or reading.decimal)
    if isinstance(cells, Packed) and cells.text and is_as_written and (kind := _number_type(cells)):
        return Typed(kind, cells)
    texts, kinds = _json_texts(list(cells), reading.nulls) if from_json else (list(cells), {str})
    # Each rule looks at the distinct values only, and the cells are rewritten only if need be.
    seen = dict.fromkeys(texts)
    seen.pop(None, None)
    written = list(seen)
    trimmed = list(map(str.strip, written))
    nulls = set() if from_json else {"", *reading.nulls}
    if not nulls.isdisjoint(trimmed):
        written = [text for text in written if text.strip() not in nulls]
        trimmed = list(map(str.strip, written))
        texts = _replaced(texts, written, written)
    distinct = trimmed if trimmed == written else list(dict.fromkeys(trimmed))
    if not distinct:
        return Typed("VARCHAR", texts)
    if kinds == {Number}:
        found = _numbers(distinct, ".")
    elif kinds == {bool} or not from_json:
        found = _booleans(distinct) or _numbers(distinct, reading.decimal)
        found = found or _formatted_numbers(distinct, reading.decimal)
    else:
        found = None  # a JSON string is not read as a number or a boolean
    if not found and kinds == {str}:
        found = _dates_or_times(distinct, reading.date_format)
    if found:
        if found.values != written:
            texts = _replaced(texts, written, _replaced(trimmed, distinct, found.values))
        return Typed(found.type, texts)
    if from_json and len(kinds) > 1:
        return Typed("VARCHAR", texts, "its values are of several kinds.")
    return Typed("VARCHAR", texts, _why_text(distinct, reading, from_json and kinds != {Number}))


def _json_texts(cells: Sequence[Any], nulls: Sequence[str]) -> tuple[Sequence[Any], set[type]]:
    """Return the cells of a JSON column as text or None, and the classes that they had."""
    if gaps := set(nulls):
        cells = [None if type(cell) is str and cell.strip() in gaps else cell for cell in cells]
    kinds = set(map(type, cells)) - {NoneType}
    if not kinds <= {str, Number}:
        cells = [cell if isinstance(cell, str | None) else json_text(cell) for cell in cells]
    return cells, kinds


def _replaced(cells: Sequence[Any], old: Sequence[Any], new: Iterable[Any]) -> list[Any]:
    """Replace each cell that is in `old` with its counterpart in `new`, and any other with None."""
    return list(map(dict(zip(old, new, strict=True)).get, cells))


def _booleans(values: Sequence[str]) -> Typed | None:
    are_booleans = all(value.lower() in ("true", "false") for value in values)
    return Typed("BOOLEAN", values) if are_booleans else None


def _numbers(values: Sequence[str], decimal: str | None) -> Typed | None:
    """Return the values as BIGINT or DOUBLE if all fit exactly. `decimal` is the decimal mark."""
    if decimal:
        values = [value.translate(_SWAP) if decimal == "," else value for value in values]
        values = [re.sub(r"[^-0-9.]", "", v) if _GROUPED.fullmatch(v) else v for v in values]
    packed = _packed(values)
    kind = _number_type(packed, point_is_decimal=bool(decimal)) if packed else None
    return Typed(kind, values) if kind else None


def _number_type(column: Packed, point_is_decimal: bool = False) -> str | None:
    """Return BIGINT or DOUBLE if each cell is a plain number that this type keeps exactly."""
    if _all_match(_SHORT_INTEGER, column):
        return "BIGINT"
    if _all_match(_INTEGER, column):
        return "BIGINT" if all(-(2**63) <= int(cell) < 2**63 for cell in column) else None
    if not _all_match(f"{_REAL.pattern}|{_SPECIAL}", column):
        return None
    if not point_is_decimal and _could_be_thousands(column):
        return None
    if _all_match(_ALWAYS_FITS.pattern, column):
        return "DOUBLE"
    # Most values are the shortest form of their double. One JSON dump finds all of those quickly.
    cells = list(column)
    shortest = dumps(_FLOATS.validate_python(cells))[1:-1].split(",")
    others = compress(cells, map(ne, cells, shortest))
    return "DOUBLE" if all(map(_is_a_double, others)) else None


def _packed(values: Sequence[str]) -> Packed | None:
    """Pack the values. Return None if one holds a NUL, as a string in JSON may."""
    text = NUL.join([*values, ""])
    return Packed(text) if text.count(NUL) == len(values) else None


def _all_match(pattern: str, column: Packed) -> bool:
    """Return whether `pattern`, which must not match a NUL, matches the whole of each cell.

    One search of the packed cells is several times as fast as a search of each.
    """
    return _cells_validator(pattern).isinstance_python(column.text)


@cache
def _cells_validator(pattern: str) -> SchemaValidator:
    """Compile with pydantic's regex engine, which does not backtrack and is faster than `re`."""
    return SchemaValidator(core_schema.str_schema(pattern=f"^(?:(?:{pattern})\0)*$"))


def _formatted_numbers(values: Sequence[str], decimal: str | None) -> Typed | None:
    """Read numbers such as 1,250.50, 1,5 or (0.75), if only one decimal mark fits them all."""
    if not all(map(_FORMATTED.fullmatch, values)):
        return None
    values = [_NEGATIVE.sub(r"-\1\2", value.translate(_TO_ASCII)) for value in values]
    if decimal:
        return _numbers(values, decimal)
    if all(map(_IP_ADDRESS.fullmatch, values)):
        return None
    with_point, with_comma = _numbers(values, "."), _numbers(values, ",")
    if with_point and with_comma:  # they agree on 1'000; but 555 123 456 may be a phone number
        return with_point if with_point == with_comma and " " not in "".join(values) else None
    return with_point or with_comma


def _is_a_double(text: str) -> bool:
    """Return whether a double keeps all the digits of the number in `text`."""
    if _ALWAYS_FITS.fullmatch(text):
        return True
    number = float(text)
    if text.lstrip("-").isdigit():
        return abs(number) <= 2**53 and number == int(text)
    # Some programs print all the digits of a double, more than the fewest that identify it.
    digits = min(len(Decimal(text).as_tuple().digits), 60)
    return Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}"))


def _could_be_thousands(column: Packed) -> bool:
    """Return whether every cell with a point is like 1.234, where the point may mark thousands."""
    return "." in column.text and _all_match(f"{_THOUSANDS}|[^.\0]*", column)


def _dates_or_times(values: Sequence[str], date_format: str | None) -> Typed | None:
    """Return the values as DATE, TIMESTAMP or TIMESTAMPTZ, if all can be read as the same type."""
    try:
        if (packed := _packed(values)) and _all_match(_ISO.pattern, packed):
            moments, timed = list(map(datetime.fromisoformat, values)), max(map(len, values)) > 10
        elif date_format:
            moments = [datetime.strptime(value, date_format) for value in values]
            timed = bool(re.search("%[HIXc]", date_format))
        elif written := read_dates(values):
            moments, timed = written, any(":" in value for value in values)
        else:
            return None
    except (ValueError, re.error):
        return None
    zoned = {moment.tzinfo is not None for moment in moments}
    if len(zoned) > 1:
        return None
    if not timed:
        return Typed("DATE", [moment.date().isoformat() for moment in moments])
    return Typed("TIMESTAMPTZ" if True in zoned else "TIMESTAMP", [m.isoformat() for m in moments])


def _why_text(values: Sequence[str], reading: Reading, quoted: bool) -> str | None:
    """Explain why a column that looks like numbers or dates stays text, and how to change that.

    Return None for ordinary text. `quoted` means that the values were strings in JSON.
    """
    dates = list(filter(_DATE_LIKE.fullmatch, values))
    if len(dates) == len(values) and reading.date_format:
        misfit = next(
            (v for v in values if not _dates_or_times([v], reading.date_format)), values[0]
        )
        return f"{misfit[:40]!r} does not fit the date_format of the others."
    if len(dates) == len(values):
        return f'to read {dates[0][:40]!r} as a date, give date_format, such as "%d/%m/%Y".'
    if quoted:
        return None
    if all(map(_WITH_UNIT.fullmatch, values)):
        return f"{values[0][:40]!r} has a unit. To get numbers, leave the units out."
    odd = list(filterfalse(_REAL.fullmatch, values))
    unclear = list(filter(_NUMBER_LIKE.fullmatch, odd or values))
    if unclear and len(unclear) >= len(odd) and not reading.decimal:
        return f'to read {unclear[0][:40]!r} as a number, give decimal="." or decimal=",".'
    if not odd:
        return "a number has more digits than a column of numbers would keep."
    if len(odd) < len(values) and len(odd) <= 3 and not any(value.isdigit() for value in odd):
        return f"{odd[0][:40]!r} is not like the other values. If it marks a gap, list it in nulls."
    if dates and len(values) - len(dates) <= 3:
        other = next(filterfalse(_DATE_LIKE.fullmatch, values))
        return f"{other[:40]!r} is not a date. If it marks a gap, list it in nulls."
    return None
