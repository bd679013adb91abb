"""Imported text as a grid of cells. What could be read in two ways gets a message, not a guess."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

from jupyter_mcp.data.limits import Limits
from jupyter_mcp.errors import ToolError

Format = Literal["csv", "json", "jsonl"]

_DELIMITERS = (",", ";", "\t", "|")
_LOOKS_LIKE_DATA = re.compile(r"\s*[-+]?\d[\d.,:/ T-]*")
_DEEPEST = 64


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The arguments that settle what is ambiguous."""

    delimiter: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    pad_rows: bool = False
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    nulls: Sequence[str] = ()


class Number(str):
    """A JSON number, with the digits that it was written with."""

    __slots__ = ()


@dataclass(frozen=True)
class Grid:
    """Cells from CSV are text. Those from JSON can also be a `Number`, None or other JSON."""

    labels: Sequence[str]
    rows: Sequence[Sequence[Any]]
    from_json: bool = False


class _Line(NamedTuple):
    number: int
    cells: list[str]


def bad_import(message: str) -> ToolError:
    return ToolError(message, "BAD_IMPORT")


def read_grid(content: str, form: Format, reading: Reading, limits: Limits) -> Grid:
    limits.check("max_import_bytes", len(content.encode(errors="replace")))
    if re.search("[\0\ud800-\udfff\ufffd]", content):
        raise bad_import("The content has broken characters. Decode the file in its own encoding.")
    content = content.removeprefix("\ufeff")
    if not content.strip():
        raise bad_import("The content is empty.")
    if form == "csv":
        return _read_csv(content, reading, limits)
    return _from_records(_json_lines(content) if form == "jsonl" else _json_table(content), limits)


def _check_size(rows: int, columns: int, limits: Limits) -> None:
    limits.check("max_import_rows", rows)
    limits.check("max_import_columns", columns)
    limits.check("max_import_cells", rows * columns)


def _read_csv(content: str, reading: Reading, limits: Limits) -> Grid:
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', content, re.I)
    skip = max(reading.skip_rows or 0, 1 if declared else 0)
    delimiter = reading.delimiter or (declared and declared[1]) or _delimiter(content, skip)
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise bad_import("delimiter must be one character, such as ; or a tab.")
    lines = []
    for line in _lines(content, delimiter, skip):
        lines.append(line)
        _check_size(len(lines) - 1, len(line.cells), limits)
    if not lines:
        raise bad_import("The content has no rows, after those that skip_rows leaves out.")
    # A spreadsheet writes out empty columns beside the table.
    width = max(map(_filled_width, lines))
    if reading.header is not False:
        _check_header(lines, reading)
    needed = min(len(lines[0].cells), width)
    for line in lines:
        if _filled_width(line) > len(lines[0].cells) or (
            len(line.cells) < needed and not reading.pad_rows
        ):
            raise _ragged(line, lines[0], delimiter)
    rows = [(line.cells + [""] * width)[:width] for line in lines]
    used = [place for place, cells in enumerate(zip(*rows, strict=True)) if "".join(cells).strip()]
    rows = [[row[place] for place in used] for row in rows]
    if reading.header is False:
        _check_size(len(rows), len(used), limits)
        return Grid([""] * len(used), rows)
    _check_repeated_header(lines)
    return Grid([label.strip() for label in rows[0]], rows[1:])


def _lines(content: str, delimiter: str, skip: int) -> Iterator[_Line]:
    """The rows that are not empty."""
    # The limit is the module's own, for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    source = islice(io.StringIO(content, newline=""), skip, None)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    number = skip + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield _Line(number, cells)
            number = skip + reader.line_num + 1
    except csv.Error as error:
        raise bad_import(
            f'Line {number} has a quote that is not closed, or text after one ({error}). Write a " '
            'inside a quoted field as "", or name another delimiter.'
        ) from None


def _delimiter(content: str, skip: int) -> str:
    """The separator with which the first rows, and the header above all, agree best."""
    scores = {}
    for delimiter in _DELIMITERS:
        try:
            widths = [len(line.cells) for line in islice(_lines(content, delimiter, skip), 100)]
        except ToolError:
            continue
        if widths and max(widths) > 1:
            usual, count = Counter(width for width in widths if width > 1).most_common(1)[0]
            scores[delimiter] = (widths[0] == usual, count / len(widths), widths[0] > 1)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise bad_import(
            f"The fields could be separated by {' or by '.join(map(repr, best))}. Say which, "
            "with delimiter."
        )
    # One column of text may well hold a semicolon here and there.
    return best[0] if best and scores[best[0]] > (False, 0.5) else ","


def _filled_width(line: _Line) -> int:
    return max(place for place, cell in enumerate(line.cells, 1) if cell.strip())


def _filled(line: _Line) -> int:
    return sum(bool(cell.strip()) for cell in line.cells)


def _check_header(lines: Sequence[_Line], reading: Reading) -> None:
    if reading.header:
        return
    first, fullest = lines[0], max(lines[:100], key=_filled)
    # The label of a first column may be blank, as pandas writes it for the index.
    blank_index = not first.cells[0].strip() and len(first.cells) == len(fullest.cells)
    gaps = _filled(fullest) - _filled(first) - blank_index
    if gaps > 0 and (len(first.cells) >= len(fullest.cells) or _filled(first) == 1):
        raise bad_import(
            f"Line {first.number} fills {_filled(first)} of {_filled(fullest)} columns, like a "
            f"title: {' '.join(first.cells).strip()[:80]!r}. If the header is on line "
            f"{fullest.number}, give skip_rows={fullest.number - 1}. If line {first.number} is "
            "the header, give header=true."
        )
    if data := next(filter(_LOOKS_LIKE_DATA.fullmatch, first.cells), None):
        raise bad_import(
            f"Line {first.number} has {data[:40]!r}, which looks like a value and not a column's "
            "name. Give header=false if there is no header, header=true if this is it, or "
            "skip_rows if it comes later."
        )


def _check_repeated_header(lines: Sequence[_Line]) -> None:
    again = next((line for line in lines[1:] if line.cells == lines[0].cells), None)
    if again and len(again.cells) > 1:
        raise bad_import(
            f"Line {again.number} repeats the header. Remove it, or give header=false to read "
            "every line as data."
        )


def _ragged(line: _Line, first: _Line, delimiter: str) -> ToolError:
    short = len(line.cells) < len(first.cells)
    fix = (
        "Remove it if it is a note, or give pad_rows=true to fill the rest with nulls."
        if short
        else f"Quote the values that hold {delimiter!r}, or give delimiter or skip_rows."
    )
    return bad_import(
        f"Line {line.number} has {len(line.cells)} fields, and line {first.number} has "
        f"{len(first.cells)}: {delimiter.join(line.cells)[:80]!r}. {fix}"
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise bad_import(f"An object has the key {key[:80]!r} twice. Keep one, or rename one.")
    return record


def _load(text: str, line: int | None = None) -> Any:
    try:
        return json.loads(
            text,
            parse_int=Number,
            parse_float=Number,
            parse_constant=Number,
            object_pairs_hook=_object,
        )
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        hint = ""
        if line and text.lstrip().startswith("["):
            hint = ' For one array, give format="json".'
        elif not line and error.msg == "Extra data":
            hint = ' For an object on each line, give format="jsonl".'
        near = text[max(0, error.pos - 20) : error.pos + 20]
        raise bad_import(
            f"Line {line or error.lineno}, column {error.colno} is not JSON: {error.msg}, near "
            f"{near!r}.{hint}"
        ) from None


def too_deep() -> ToolError:
    return bad_import(f"The JSON is nested more than {_DEEPEST} deep.")


def _json_lines(content: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        if line.strip():
            yield _load(line, number)


def _json_table(content: str) -> Iterator[Any]:
    data = _load(content)
    if isinstance(data, dict) and len(data) == 1:
        [data] = data.values()  # as in {"rows": […]}
    if not isinstance(data, list):
        raise bad_import('The JSON must be an array with an object for each row: [{"a": 1}, …].')
    return iter(data)


def _from_records(values: Iterator[Any], limits: Limits) -> Grid:
    labels: dict[str, None] = {}
    records = []
    for number, record in enumerate(values, 1):
        if not isinstance(record, dict):
            raise bad_import(f'Row {number} is not an object. Write each row as {{"a": 1, …}}.')
        labels.update(dict.fromkeys(record))
        records.append(record)
        _check_size(number, len(labels), limits)
    if not labels:
        raise bad_import("The JSON has no columns.")
    return Grid(list(labels), [list(map(record.get, labels)) for record in records], from_json=True)


def json_text(value: Any, depth: int = 0) -> str:
    """A nested value as JSON, with its numbers as they were written."""
    if depth > _DEEPEST:
        raise too_deep()
    if isinstance(value, dict):
        pairs = (f"{json_text(key)}: {json_text(item, depth + 1)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(json_text(item, depth + 1) for item in value) + "]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)
