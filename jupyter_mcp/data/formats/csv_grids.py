"""Reads CSV as people save it, with titles, totals, empty columns and various delimiters.

The `csv` module splits the lines, and this module finds the table among them. `csv.Sniffer` and
DuckDB's reader are not used: both guess where a file is ambiguous, and DuckDB's reader drops rows.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from itertools import compress, islice, repeat, zip_longest

from jupyter_mcp.data.formats.grids import NUL, Grid, Packed, Reading, bad_import, check_size
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.errors import ToolError
from jupyter_mcp.system.wording import counted

_DELIMITERS = (",", ";", "\t", "|")
_LOOKS_LIKE_DATA = re.compile(r"\s*[-+]?\d[\d.,:/ T-]*")
_TOTAL = r"(?:grand |sub-? ?)?(?:total[es]?|sum(?:me)?|gesamt(?:summe)?)"
_LABELS_A_TOTAL = re.compile(rf"(?:{_TOTAL}|.{{1,60}} total) ?:?", re.I)
_WORDS_FOR_A_TOTAL = ("total", "sum", "gesamt")
_STARTS_AS_A_TOTAL = re.compile(rf"{_TOTAL}\b", re.I)
_NOT_BLANK = re.compile(r"[^\s\0]")
_BLOCK_ROWS = 500  # so few that the cells of a block stay in the processor's cache

# Each row that is not empty, with a NUL between its cells, by the number of its line.
_Lines = dict[int, str]


def read_csv(content: str, reading: Reading, limits: Limits) -> Grid:
    """Return the table in CSV text, or raise `ToolError` if the text is ambiguous or malformed."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', content, re.I)
    skip = max(reading.skip_rows or 0, 1 if declared else 0)
    delimiter = reading.delimiter or (declared[1] if declared else _detect_delimiter(content, skip))
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise bad_import("delimiter must be one character, such as ; or a tab.")
    most_rows = min(limits.max_import_rows, limits.max_import_cells)
    numbered = _plain_lines(content, delimiter, skip) or _lines(content, delimiter, skip)
    lines = dict(islice(numbered, most_rows + 2))
    if not lines:
        raise bad_import("The content has no rows, after those that skip_rows leaves out.")
    separators = set(map(str.count, lines.values(), repeat(NUL)))
    width = max(separators) + 1
    check_size(len(lines) - 1, width, limits)
    notes = _handle_totals(lines, reading)
    if reading.header is not False:
        _check_header(lines, reading)
    rows = list(lines.values())
    is_ragged = len(separators) > 1
    if is_ragged:
        rows = [row + NUL * (width - 1 - row.count(NUL)) for row in rows]
    # A spreadsheet writes out empty columns beside the table.
    padded = enumerate(_columns(rows, width), 1)
    used = {place: column for place, column in padded if _NOT_BLANK.search(column)}
    if is_ragged:
        _check_lengths(lines, 0 if reading.pad_rows else max(used), delimiter)
    if reading.header is False:
        check_size(len(lines), len(used), limits)
        return Grid([""] * len(used), list(map(Packed, used.values())), notes=notes)
    _check_repeated_header(lines)
    labels, bodies = zip(*(column.split(NUL, 1) for column in used.values()), strict=True)
    return Grid(list(map(str.strip, labels)), list(map(Packed, bodies)), notes=notes)


def _lines(
    content: str, delimiter: str, skip: int, strict: bool = True
) -> Iterator[tuple[int, str]]:
    """Yield the line number and the NUL-separated cells of each filled row, after `skip` lines."""
    # This limit applies to the whole process, including the user's code, so never lower it.
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    # `StringIO` would first copy the whole text at four bytes a character.
    file = io.TextIOWrapper(io.BytesIO(content.encode()), "utf-8", newline="")
    source = islice(file, skip, None)
    reader = csv.reader(
        source, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict
    )
    number = skip + 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield number, NUL.join(cells)
            number = skip + reader.line_num + 1
    except csv.Error as error:
        raise bad_import(
            f'Line {number} has a quote that is not closed, or text after one ({error}). Write a " '
            'inside a quoted field as "", or name another delimiter.'
        ) from None


def _plain_lines(content: str, delimiter: str, skip: int) -> Iterator[tuple[int, str]] | None:
    """Return the rows of `_lines` sooner, or None if a field has a quote or starts with a space."""
    if '"' in content:
        return None
    text = content.replace("\r\n", "\n").replace("\r", "\n").replace(delimiter, NUL)
    if text.startswith(" ") or "\n " in text or f"{NUL} " in text:
        return None
    rows = text.split("\n")[skip:]
    return compress(enumerate(rows, skip + 1), map(_NOT_BLANK.search, rows))


def _detect_delimiter(content: str, skip: int) -> str:
    """Return the delimiter that splits the first rows most evenly. The header counts most."""
    scores = {}
    for delimiter in _DELIMITERS:
        try:
            rows, is_well_quoted = list(islice(_lines(content, delimiter, skip), 100)), True
        except ToolError:  # the delimiter may still be right, in a file with a stray quote
            rows, is_well_quoted = list(islice(_lines(content, delimiter, skip, False), 100)), False
        widths = [len(_cells(row)) for _, row in rows]
        if widths and max(widths) > 1:
            usual, count = Counter(width for width in widths if width > 1).most_common(1)[0]
            scores[delimiter] = (
                widths[0] == usual,
                count / len(widths),
                widths[0] > 1,
                is_well_quoted,
            )
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise bad_import(
            f"The fields could be separated by {' or by '.join(map(repr, best))}. Say which, "
            "with delimiter."
        )
    # One column of text may well hold a semicolon here and there.
    return best[0] if best and scores[best[0]] > (False, 0.5) else ","


def _cells(row: str) -> list[str]:
    return row.split(NUL)


def _filled(row: str) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in _cells(row))


def _label(row: str) -> str:
    """Return the first cell that is not blank."""
    return next(filter(None, map(str.strip, _cells(row))))


def _columns(rows: Sequence[str], width: int) -> list[str]:
    """Return the packed text of each column, given rows that all have `width` cells."""
    parts: list[list[str]] = [[] for _ in range(width)]
    for start in range(0, len(rows), _BLOCK_ROWS):
        cells = _cells(NUL.join(rows[start : start + _BLOCK_ROWS]))
        for place, column in enumerate(parts):
            column.append(NUL.join(cells[place::width]) + NUL)
    return list(map("".join, parts))


def _handle_totals(lines: _Lines, reading: Reading) -> list[str]:
    """Find rows of totals, which a sum would count twice, and treat them as `reading.totals` says.

    Dropped rows are deleted from `lines`, and the returned note lists them. Raise `ToolError` if
    there are totals and the host has not said what to do with them.
    """
    rows = list(lines.values())[1:]
    last = next(reversed(lines))
    totals = {}
    body = "\n".join(rows).casefold()
    if any(word in body for word in _WORDS_FOR_A_TOTAL):  # much faster than a test of each row
        numbered = zip(islice(lines, 1, None), map(_label, rows), strict=True)
        totals = {n: label[:40] for n, label in numbered if _LABELS_A_TOTAL.fullmatch(label)}
    ends_in_sums = len(rows) > 2 and _is_a_bare_total(rows[-1], rows[:-1])
    if ends_in_sums or (rows and _STARTS_AS_A_TOTAL.match(_label(rows[-1]))):
        totals[last] = _label(rows[-1])[:40]
    if not totals or reading.totals == "keep":
        return []
    listed = ", ".join(f"{label!r} on line {number}" for number, label in islice(totals.items(), 9))
    found = f"{counted(len(totals), 'row')} of totals ({listed}{', …' if len(totals) > 9 else ''})"
    if reading.totals is None:
        raise bad_import(
            f'The content seems to have {found}, which a sum would count again. Give totals="drop" '
            'to leave such rows out, or totals="keep" if they are data.'
        )
    for number in totals:
        del lines[number]
    return [f"Left out {found}."]


def _is_a_bare_total(last: str, above: Sequence[str]) -> bool:
    """Return whether `last` has no label and only sums of the rows above, as AutoSum leaves it."""
    filled = _filled(last)
    if any(_filled(row) <= filled for row in above):
        return False
    columns = zip_longest(_cells(last), *map(_cells, above), fillvalue="")
    sums = [(total, [*filter(str.strip, terms)]) for total, *terms in columns if total.strip()]
    return all(
        len(terms) > 1 and any(_adds_up(total, terms, point) for point in ".,")
        for total, terms in sums
    )


def _adds_up(total: str, terms: Sequence[str], point: str) -> bool:
    """Return whether `total` is the sum of `terms`, reading `point` as the decimal mark."""
    try:
        whole, *parts = (
            Decimal(re.sub(f"[^-0-9{point}]", "", cell).replace(point, "."))
            for cell in (total, *terms)
        )
    except InvalidOperation:
        return False
    return whole == sum(parts) and whole not in parts


def _check_header(lines: _Lines, reading: Reading) -> None:
    """Refuse a first row that looks like a title or like data, unless `header` is true."""
    if reading.header:
        return
    start = next(iter(lines))
    likely = max(islice(lines, 100), key=lambda number: _filled(lines[number]))
    first, fullest = _cells(lines[start]), _cells(lines[likely])
    filled, most_filled = _filled(lines[start]), _filled(lines[likely])
    # The label of a first column may be blank, as pandas writes it for the index.
    blank_index = not first[0].strip() and len(first) == len(fullest)
    gaps = most_filled - filled - blank_index
    if gaps > 0 and (len(first) >= len(fullest) or filled == 1):
        raise bad_import(
            f"Line {start} fills {filled} of {most_filled} columns, like a title: "
            f"{' '.join(first).strip()[:80]!r}. If the header is on line {likely}, give "
            f"skip_rows={likely - 1}. If line {start} is the header, give header=true."
        )
    if data := next(filter(_LOOKS_LIKE_DATA.fullmatch, first), None):
        raise bad_import(
            f"Line {start} has {data[:40]!r}, which looks like a value and not a column's "
            "name. Give header=false if there is no header, header=true if this is it, or "
            "skip_rows if it comes later."
        )


def _check_repeated_header(lines: _Lines) -> None:
    header = next(iter(lines.values()))
    if NUL in header and list(lines.values()).count(header) > 1:
        _, *again = (number for number, row in lines.items() if row == header)
        raise bad_import(
            f"Line {again[0]} repeats the header. Remove it, or give header=false to read "
            "every line as data."
        )


def _check_lengths(lines: _Lines, needed: int, delimiter: str) -> None:
    """Refuse a row with fewer than `needed` fields, or a value beyond the first row's width."""
    start = next(iter(lines))
    width = len(_cells(lines[start]))
    for number, row in lines.items():
        cells = _cells(row)
        if len(cells) < min(width, needed) or "".join(cells[width:]).strip():
            fix = (
                "Remove it if it is a note, or give pad_rows=true to fill the rest with nulls."
                if len(cells) < width
                else f"Quote the values that hold {delimiter!r}, or give delimiter or skip_rows."
            )
            raise bad_import(
                f"Line {number} has {len(cells)} fields, and line {start} has {width}: "
                f"{delimiter.join(cells)[:80]!r}. {fix}"
            )
