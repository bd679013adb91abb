"""Cuts long texts and tables into pages, and keeps the rest for the caller who asked."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic_core import to_json

from jupyter_mcp.errors import ToolError
from jupyter_mcp.results.cut import Cut
from jupyter_mcp.results.encoding import (
    FIRST_ROWS,
    Encoder,
    dumps,
    shorten,
    table_json,
    well_formed,
)
from jupyter_mcp.results.tables import Column, Table

MOST_BYTES = 890_000  # of a result's content, which leaves room for its envelope in 900 kB
NOTICE = 200  # characters for saying that a text was cut
PAGE_ROWS = 1000

KEPT_SECONDS = 900
KEPT_PER_OWNER = 32
KEPT_IN_ALL = 128
KEPT_CHARACTERS = 200_000_000


@dataclass(slots=True)
class Room:
    """What a result may still hold: characters for a model to read, and bytes on the wire."""

    characters: int
    bytes: int = MOST_BYTES

    def fits(self, text: str) -> bool:
        # No character takes more than six bytes in JSON, so short texts need no measuring.
        length = len(text)
        return length <= self.characters and (
            6 * length <= self.bytes or len(to_json(text)) <= self.bytes
        )

    def take(self, block: dict[str, Any]) -> None:
        self.characters -= len(block.get("text", ""))
        self.bytes -= len(to_json(block)) + 1


@dataclass(frozen=True)
class Page:
    """`notice` follows a cut text; a table has its own inside `data`."""

    text: str
    cut: Cut | None = None
    notice: str | None = None
    data: dict[str, Any] | None = None


def text_page(text: str, offset: int, room: Room, keep: Callable[[], str]) -> Page:
    """As much of `text` from `offset` as fits. `keep` stores it, and gives its id."""
    if offset == 0 and len(text) <= room.characters and room.fits(whole := well_formed(text)):
        return Page(whole)
    room = Room(room.characters - NOTICE, room.bytes - 2 * NOTICE)
    length = max(room.characters, 0)
    while length and not room.fits(well_formed(text[offset : offset + length])):
        length = length * 3 // 4
    end = min(offset + length, len(text))
    cut = Cut(keep(), "characters", end if end < len(text) else None, len(text))
    return Page(well_formed(text[offset:end]), cut, f"[{cut.advice(offset, end)}]")


def table_page(
    table: Table,
    offset: int,
    most: int,
    room: Room,
    keep: Callable[[], str] | None,
    quote_big: bool = False,
) -> Page:
    """At most `most` whole rows from `offset`. Only a row too long for any page is shortened."""
    encoder = Encoder(quote_big=quote_big)
    stop = min(offset + most, table.available)
    data = table_json(table, _read(table, offset, stop, room, encoder))
    rows = data["rows"]
    whole = offset == 0 and len(data["columns"]) == table.width and not encoder.lossy
    if whole and (len(rows) == table.height or not table.width) and room.fits(text := dumps(data)):
        return Page(text, data=data)

    inner = Room(room.characters - 3 * NOTICE, room.bytes - 4 * NOTICE)
    shortened = _trim(data, inner)
    end = offset + len(data["rows"]) if table.width else table.available
    losses = []
    if len(data["columns"]) < table.width:
        losses.append(f"Only the first {len(data['columns']):,} of {table.width:,} columns fit.")
    if shortened or encoder.lossy:
        losses.append("Long cells were shortened.")
    more = keep is not None and end < table.available
    if not more and end < table.height:
        losses.append("The later rows were not kept.")
    cut = Cut(
        keep() if keep and more else None, "rows", end if more else None, table.height, bool(losses)
    )
    if losses:
        losses.append("What was left out needs a narrower call.")
    data["truncated"] = more or cut.lossy
    data["note"] = " ".join([cut.advice(offset, end), *losses])
    return Page(dumps(data), cut, data=data)


def _read(table: Table, start: int, stop: int, room: Room, encoder: Encoder) -> list[Column]:
    """The columns whose headings fit in half the room, with about as many rows as might fit."""
    characters = min(room.characters, room.bytes)
    spare, width = characters // 2, min(table.width, characters // 60 + 1)
    rows = min(stop - start, characters // (2 * width or 1) + 1)
    columns: list[Column] = []
    for heading, values in islice(table.read(start, start + min(rows, FIRST_ROWS)), width):
        if len(heading["name"]) > characters // 10:
            heading["name"], encoder.lossy = shorten(heading["name"], characters // 10), True
        spare -= sum(map(len, map(str, heading.values()))) + 12 * len(heading)
        if spare < 0 and columns:
            break
        columns.append((heading, _cells(values, characters, encoder)))
    if rows > FIRST_ROWS and columns:
        sample = len(to_json([values for _, values in columns]))
        if (rows := min(rows, FIRST_ROWS * characters // sample + 1)) > FIRST_ROWS:
            read = islice(table.read(start, start + rows), len(columns))
            return [(heading, _cells(values, characters, encoder)) for heading, values in read]
    return columns


def _cells(values: list[Any], characters: int, encoder: Encoder) -> list[Any]:
    encoder.budget = 1000 * characters
    return encoder.column(values)


def _trim(data: dict[str, Any], room: Room) -> bool:
    """Drop rows until `data` fits, then shorten the last one's cells. Tells whether it had to."""
    rows = data["rows"]
    while not room.fits(text := dumps(data)):
        if len(rows) <= 1:
            break
        del rows[max(1, min(len(rows) * 9 // 10, len(rows) * room.characters // len(text))) :]
    else:
        return False
    row, length = rows[0] if rows else [], room.characters
    texts = [cell if isinstance(cell, str) else dumps(cell) for cell in row]
    while not room.fits(dumps(data)) and data["columns"]:
        if (length := length // 2) < 20:
            del data["columns"][len(data["columns"]) * 3 // 4 :]
        row[:] = [
            shorten(text, length) if len(text) > length + 40 else cell
            for cell, text, _ in zip(row, texts, data["columns"], strict=False)
        ]
    return True


@dataclass(slots=True)
class _Kept:
    owner: str
    value: str | Table
    lossy: bool
    expires: float


class Shelf:
    """The values that have further pages, bounded in number, size and time. Any thread may use it.

    A cancel can strike between any two lines, so all the state is one dict, and nothing is tallied.
    """

    def __init__(self, prefix: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._prefix = prefix
        self._clock = clock
        self._lock = threading.Lock()
        self._kept: dict[str, _Kept] = {}  # the least recently used first

    def keep(self, owner: str, value: str | Table, lossy: bool = False) -> str:
        key = f"{self._prefix}-{os.urandom(6).hex()}"
        kept = _Kept(owner, value, lossy, self._clock() + KEPT_SECONDS)
        self.sweep()
        with self._lock:
            own = [other for other, entry in self._kept.items() if entry.owner == owner]
            if len(own) >= KEPT_PER_OWNER:
                del self._kept[own[0]]
            while len(self._kept) >= KEPT_IN_ALL or self._characters() > KEPT_CHARACTERS:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = kept
        return key

    def find(self, owner: str, key: str) -> tuple[str | Table, bool]:
        """The value and whether it is lossy. Another caller's id is as good as none."""
        self.sweep()
        with self._lock:
            kept = self._kept.get(key)
            if kept is None or kept.owner != owner:
                raise ToolError(
                    "That result is no longer kept. Call the tool again for a new one.", "EXPIRED"
                )
            kept.expires = self._clock() + KEPT_SECONDS
            self._kept[key] = self._kept.pop(key)
        return kept.value, kept.lossy

    def sweep(self) -> None:
        """Let go of what has expired."""
        now = self._clock()
        with self._lock:
            self._kept = {key: kept for key, kept in self._kept.items() if kept.expires > now}

    def _characters(self) -> int:
        return sum(len(kept.value) for kept in self._kept.values() if isinstance(kept.value, str))
