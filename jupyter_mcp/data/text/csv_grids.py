"""CSV as people save it. The `csv` module splits the lines; this finds the table among them.

Its `Sniffer` and DuckDB's reader both guess where a file is ambiguous, and the latter drops rows.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from itertools import islice, zip_longest
from typing import NamedTuple

from jupyter_mcp.data.limits import Limits
from jupyter_mcp.data.text.grids import Grid, Reading, bad_import, check_size
from jupyter_mcp.errors import ToolError
from jupyter_mcp.wording import counted

_DELIMITERS = (",", ";", "\t", "|")
_LOOKS_LIKE_DATA = re.compile(r"\s*[-+]?\d[\d.,:/ T-]*")
_TOTAL = r"(?:grand |sub-? ?)?(?:total[es]?|sum(?:me)?|gesamt(?:summe)?)"
_LABELS_A_TOTAL = re.compile(rf"(?:{_TOTAL}|.{{1,60}} total) ?:?", re.I)
_STARTS_AS_A_TOTAL = re.compile(rf"{_TOTAL}\b", re.I)


class _Line(NamedTuple):
    number: int
    cells: list[str]


def read_csv(content: str, reading: Reading, limits: Limits) -> Grid:
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', content, re.I)
    skip = max(reading.skip_rows or 0, 1 if declared else 0)
    delimiter = reading.delimiter or (declared and declared[1]) or _delimiter(content, skip)
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise bad_import("delimiter must be one character, such as ; or a tab.")
    lines = []
    for line in _lines(content, delimiter, skip):
        lines.append(line)
        check_size(len(lines) - 1, len(line.cells), limits)
    if not lines:
        raise bad_import("The content has no rows, after those that skip_rows leaves out.")
    lines, notes = _settle_totals(lines, reading)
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
        check_size(len(rows), len(used), limits)
        return Grid([""] * len(used), rows, notes=notes)
    _check_repeated_header(lines)
    return Grid([label.strip() for label in rows[0]], rows[1:], notes=notes)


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
    width = len(line.cells)
    while not line.cells[width - 1].strip():
        width -= 1
    return width


def _filled(line: _Line) -> int:
    return sum(bool(cell.strip()) for cell in line.cells)


def _label(line: _Line) -> str:
    return next(filter(None, map(str.strip, line.cells)))


def _settle_totals(lines: list[_Line], reading: Reading) -> tuple[list[_Line], list[str]]:
    """The lines to read, and a note on any others. Among data, a total would be counted twice."""
    totals = {
        line.number: _label(line)[:40]
        for line in lines[1:]
        if _LABELS_A_TOTAL.fullmatch(_label(line))
        or (line is lines[-1] and _STARTS_AS_A_TOTAL.match(_label(line)))
    }
    if len(lines) > 3 and _is_a_bare_total(lines[-1], lines[1:-1]):
        totals[lines[-1].number] = _label(lines[-1])[:40]
    if not totals or reading.totals == "keep":
        return lines, []
    listed = ", ".join(f"{label!r} on line {number}" for number, label in islice(totals.items(), 9))
    found = f"{counted(len(totals), 'row')} of totals ({listed}{', …' if len(totals) > 9 else ''})"
    if reading.totals is None:
        raise bad_import(
            f'The content seems to have {found}, which a sum would count again. Give totals="drop" '
            'to leave such rows out, or totals="keep" if they are data.'
        )
    return [line for line in lines if line.number not in totals], [f"Left out {found}."]


def _is_a_bare_total(last: _Line, above: Sequence[_Line]) -> bool:
    """Whether a row has no label, and nothing but the sums of those above, as AutoSum leaves it."""
    filled = _filled(last)
    if any(_filled(line) <= filled for line in above):
        return False
    columns = zip_longest(last.cells, *(line.cells for line in above), fillvalue="")
    sums = [(total, [*filter(str.strip, terms)]) for total, *terms in columns if total.strip()]
    return all(
        len(terms) > 1 and any(_adds_up(total, terms, point) for point in ".,")
        for total, terms in sums
    )


def _adds_up(total: str, terms: Sequence[str], point: str) -> bool:
    try:
        whole, *parts = (
            Decimal(re.sub(f"[^-0-9{point}]", "", cell).replace(point, "."))
            for cell in (total, *terms)
        )
    except InvalidOperation:
        return False
    return whole == sum(parts) and whole not in parts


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
