"""Collects the items that a tool's generator yields.

A generator may be endless, so it is stopped and closed once its items fill a result.
"""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from jupyter_mcp.kernel.results.displays import Display
from jupyter_mcp.kernel.results.images import MOST_IMAGES, Picture, source_of
from jupyter_mcp.kernel.results.paging import NOTICE_LENGTH
from jupyter_mcp.kernel.results.rich import object_form
from jupyter_mcp.protocol.content_blocks import as_block
from jupyter_mcp.protocol.values.encoding import Encoder, dumps

_LEAST_GATHERED = 100_000  # characters; what does not fit in one result is paged


@dataclass
class Yielded:
    """The items collected from a generator.

    Attributes:
        room: The number of characters left for more items.
        stopped: The generator had more items than fit, and was stopped.
        lossy: Items, or parts of items, were left out, and no later page will bring them.
    """

    room: int
    items: list[Any] = field(default_factory=list)
    stopped: bool = False
    lossy: bool = False

    def add(self, item: Any) -> bool:
        """Append `item`. Return False, without appending, if the earlier items used up the room."""
        if self.room < 0:
            # Drop the item that crossed the limit, so that the result needs no second page.
            del self.items[max(1, len(self.items) - 1) :]
            self.stopped = self.lossy = True
            return False
        drawn: list[Any] = []
        encoder = Encoder(special=lambda inner: _text_or_picture(inner, drawn))
        data = as_block(item) or encoder.convert(item)
        self.lossy |= encoder.lossy
        if drawn:
            self.room -= self.room // MOST_IMAGES + NOTICE_LENGTH
            self.items.append(item)
        else:
            self.room -= len(dumps(data)) + 1
            # Store the converted copy, since a generator may change one list and yield it again.
            self.items.append(data)
        return True


def _text_or_picture(value: Any, drawn: list[Any]) -> Any:
    """Return the text of a display object, or append the object to `drawn` if it is a picture.

    Pictures are drawn later, when the result is rendered.
    """
    if source_of(value) is None:
        form = object_form(value)
        if not isinstance(form, Picture):
            return form.text if isinstance(form, Display) else form or None
    drawn.append(value)
    return ""


def collect(generator: Iterator[Any], limit: int) -> Yielded:
    """Run `generator` until it ends or has filled a result of size `limit`, and then close it."""
    yielded = Yielded(max(limit, _LEAST_GATHERED) - NOTICE_LENGTH)
    try:
        for item in generator:
            if not yielded.add(item):
                break
    finally:
        if hasattr(generator, "close"):
            generator.close()
    return yielded


async def acollect(generator: AsyncIterator[Any], limit: int) -> Yielded:
    """Do the same as `collect` for an asynchronous generator."""
    yielded = Yielded(max(limit, _LEAST_GATHERED) - NOTICE_LENGTH)
    try:
        async for item in generator:
            if not yielded.add(item):
                break
    finally:
        if hasattr(generator, "aclose"):
            await generator.aclose()
    return yielded
