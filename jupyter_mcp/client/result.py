"""The result of a call, as Python data and as notebook output.

A served notebook truncates a long result and keeps the rest as pages. `Result` fetches those pages
when the full value is needed, and raises rather than pass off part of a table as all of it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import mcp_types as types
from pydantic_core import from_json, to_json

from jupyter_mcp.client import display
from jupyter_mcp.client.errors import ClientError
from jupyter_mcp.client.secrets import safe_text
from jupyter_mcp.client.tables import JsonTable, find_table, frame_library, to_frame
from jupyter_mcp.protocol.truncation import JSON_KEY, NOTICE_KEY, Truncation
from jupyter_mcp.redaction import REDACTED

_MOST_OUTPUTS = 30
_MOST_TEXT = 150_000  # characters in the saved notebook, for one result
_MOST_MEDIA = 8_000_000
_MOST_FOR_MODEL = 200_000  # characters


class Result:
    """A tool's result, a resource's contents, or a prompt.

    Attributes:
        content: The SDK's content blocks, as received.
        structured: The structured content, or None.
        meta: The result's `_meta`.
        page: For a truncated result of a served notebook, a function that fetches another page.
        problems: A function that lists how the structured content breaks the tool's output schema.
    """

    page: Callable[..., "Result"] | None = None
    problems: Callable[[], list[str]] = list

    def __init__(
        self,
        content: Sequence[types.ContentBlock],
        structured: Any = None,
        meta: dict[str, Any] | None = None,
    ) -> None:
        self.content = list(content)
        self.structured = structured
        self.meta = meta or {}

    @property
    def text(self) -> str:
        """The text of all content blocks, joined with newlines."""
        return "\n".join(self._texts)

    @cached_property
    def data(self) -> Any:
        """The result as Python data.

        This is the structured content if there is any, or else the first text parsed if it is a
        JSON object or array, or else the text. From a served notebook, a number arrives as a
        number, and the remaining pages of a truncated text are fetched.
        """
        truncation = Truncation.from_meta(self.meta)
        if truncation and truncation.unit == "characters" and self._texts:
            is_first_page = truncation.next_offset == len(self._texts[0])
            return self._paged_value(truncation) if is_first_page else self._received
        return self._received

    def to_frame(self) -> Any:
        """Return every row of the result's table, in pandas or else in polars."""
        library = frame_library()
        truncation = Truncation.from_meta(self.meta)
        table = (
            self._paged_table(truncation)
            if truncation and truncation.unit == "rows"
            else find_table(self.whole())
        )
        if table is None:
            raise ClientError(
                "This result holds no table, or several. Its .data has what it holds."
            )
        if not table.has_all_rows:
            raise ClientError(
                f"The server sent {len(table.rows):,} rows and says that there are more. Ask it "
                "for more at a time, or take this part from .data."
            )
        return to_frame(table, library)

    def whole(self) -> Any:
        """Return the complete result as one value, fetching any remaining pages.

        `server.map` puts this value in each row of its frame. A result that has media and no
        structured data is returned as the `Result` itself.
        """
        if truncation := Truncation.from_meta(self.meta):
            if truncation.unit == "characters":
                return self._paged_value(truncation)
            table = self._paged_table(truncation)
            return {"columns": table.headings, "rows": table.rows}
        has_media = len(self._texts) < len(self.content)
        return self if has_media and isinstance(self._unwrapped, str) else self._unwrapped

    def for_model(self) -> str:
        """Return the result as text for a model, with a line in place of each picture or sound.

        Later pages are not fetched. A truncated result keeps its notice, which tells the model
        how to ask for the next page.
        """
        blocks, parts = self.content, []
        if self.structured is not None and (not blocks or self._adds_data):
            blocks, parts = self._blocks_besides_data(), [to_json(self._unwrapped).decode()]
        text = "\n".join([*parts, *map(_text_for_model, blocks)]) or "(no content)"
        if len(text) > _MOST_FOR_MODEL:
            notice = f"[Only the first {_MOST_FOR_MODEL:,} of {len(text):,} characters follow.]"
            return f"{notice}\n{text[:_MOST_FOR_MODEL]}"
        return text

    @property
    def _has_data(self) -> bool:
        """Whether the result is a list or a dict, and not merely its own text inside a dict."""
        value = self._unwrapped
        if isinstance(value, dict):
            return not self._texts or list(value.values()) != self._texts[:1]
        return isinstance(value, list)

    @property
    def _adds_data(self) -> bool:
        """Whether the texts are only prose or items, where most servers repeat the data as JSON."""
        return self._has_data and not any(text[:1] in ("{", "[") for text in self._texts)

    @cached_property
    def _texts(self) -> list[str]:
        # A notebook puts its truncation notice first, for a model to see. Move the notice last.
        blocks = sorted(self.content, key=lambda block: NOTICE_KEY in (block.meta or {}))
        return [text for block in blocks if (text := _text_of(block)) is not None]

    @cached_property
    def _first_json(self) -> Any:
        return parse_json(self._texts[0]) if self._texts else None

    @cached_property
    def _received(self) -> Any:
        """The value of `data` as far as this response holds it, without fetching any page."""
        if self.structured is not None:
            return self.structured
        # "7" and "true" may be just text, unless the server says that they are JSON.
        if self.meta.get(JSON_KEY) and self._texts:
            with suppress(ValueError):
                return from_json(self._texts[0])
        return self.text if self._first_json is None else self._first_json

    @cached_property
    def _unwrapped(self) -> Any:
        """The received value, without the wrapping that SDKs give to a list.

        A list may arrive as one content block for each record, or under the key `result`.
        """
        if self.structured is None and len(self._texts) > 1 and type(self._first_json) is dict:
            records = list(map(parse_json, self._texts))
            is_grid = "rows" in self._first_json and "columns" in self._first_json
            if all(type(record) is dict for record in records) and not is_grid:
                return records
        # Older protocol versions require an object, so SDKs wrap any other value in `result`.
        is_wrapped = isinstance(self._received, dict) and self._received.keys() == {"result"}
        return self._received["result"] if is_wrapped else self._received

    def _paged_value(self, truncation: Truncation) -> Any:
        text = "".join(page._texts[0] for page in self._pages(truncation))
        return text if (value := parse_json(text)) is None else value

    def _paged_table(self, truncation: Truncation) -> JsonTable:
        tables = [
            table for page in self._pages(truncation) if (table := find_table(page._unwrapped))
        ]
        rows = [row for table in tables for row in table.rows]
        # A column of Python objects is typed page by page. If the pages disagree, use JSON.
        headings = [
            first if all(other == first for other in others) else first | {"type": "JSON"}
            for first, *others in zip(*(table.headings for table in tables), strict=False)
        ]
        return JsonTable(
            headings, rows, has_all_rows=len(rows) == truncation.total, is_whole_value=True
        )

    def _pages(self, first: Truncation) -> Iterator["Result"]:
        """Yield this result and each following page, or raise if a part was not kept."""
        page, offset = self, 0
        while (
            (truncation := Truncation.from_meta(page.meta)) and not truncation.lossy and page._texts
        ):
            yield page
            if truncation.next_offset is None:
                return
            if not self.page or truncation.next_offset <= offset:
                break
            offset = truncation.next_offset
            page = self.page(id=first.id, offset=offset)
        raise ClientError(
            "The notebook left out part of this result for good: a cell was too long, there were "
            "too many columns or rows, or a long frame was inside another value. Make a narrower "
            "call, or raise its --max-result."
        )

    def _outputs(self) -> Iterator[display.Bundle]:
        """Yield a MIME bundle for the structured data, and one for each other content block."""
        blocks = self.content
        if self._has_data:
            truncation = Truncation.from_meta(self.meta)
            yield _show_data(
                self._unwrapped,
                truncation.total if truncation and truncation.unit == "rows" else None,
            )
            blocks = self._blocks_besides_data()
        elif not blocks:
            yield display.text("(no content)" if self.structured is None else str(self._unwrapped))
        for block in blocks:
            yield _show_block(block)

    def _blocks_besides_data(self) -> list[types.ContentBlock]:
        """Return the content blocks, except texts that only repeat the data or its items."""
        value, texts = self._unwrapped, self._texts
        if isinstance(value, list) and len(value) == len(texts) > 1:
            copies = len(texts)
        else:
            copies = 1 if texts and texts[0].lstrip()[:1] in ("{", "[") else 0
        copied = set(map(id, texts[:copies]))
        return [block for block in self.content if id(_text_of(block)) not in copied]

    def _bundles(self) -> list[display.Bundle]:
        """Return the outputs that fit the limits, with a note if any are left out."""
        bundles: list[display.Bundle] = []
        text_left = _MOST_TEXT
        media_left = _MOST_MEDIA
        for bundle in self._outputs():
            size = len(str(bundle))
            is_media = len(bundle["text/plain"]) < 200 and size > 2000
            if is_media:
                media_left -= size
            else:
                text_left -= size
            if bundles and (len(bundles) == _MOST_OUTPUTS or min(text_left, media_left) < 0):
                note = f"(too much to show; .content has all {len(self.content):,} blocks)"
                return [*bundles, {"text/plain": note}]
            bundles.append(bundle)
        if any(REDACTED in bundle["text/plain"] for bundle in bundles):
            bundles.append(
                {"text/plain": "(What looks like a secret is hidden here; .data has everything.)"}
            )
        if problems := self.problems():
            note = f"(This does not match the tool's output schema: {'; '.join(problems)}.)"
            bundles.append({"text/plain": safe_text(note, 1000)})
        return bundles

    def __repr__(self) -> str:
        return "\n\n".join(bundle["text/plain"] for bundle in self._bundles())

    def _ipython_display_(self) -> None:
        for bundle in self._bundles():
            display.show(bundle)


class Prompt(Result):
    """A filled-in prompt. Its `data` is a list of messages, each with a `role` and a `content`."""

    def __init__(self, messages: Sequence[types.PromptMessage]) -> None:
        plain = [
            {"role": message.role, "content": _message_content(message.content)}
            for message in messages
        ]
        super().__init__([message.content for message in messages], plain)

    def _outputs(self) -> Iterator[display.Bundle]:
        for message, block in zip(self.data, self.content, strict=True):
            if isinstance(block, types.TextContent):
                yield display.text(f"{message['role']}: {block.text}")
            else:
                yield _show_block(block)


def parse_json(text: str) -> Any:
    """Return the JSON object or array in `text`, or None if the text is anything else."""
    try:
        return from_json(text) if text[:100].lstrip().startswith(("{", "[")) else None
    except ValueError:
        return None


def _text_of(block: types.ContentBlock) -> str | None:
    holder = block.resource if isinstance(block, types.EmbeddedResource) else block
    return (
        holder.text if isinstance(holder, types.TextContent | types.TextResourceContents) else None
    )


def _text_for_model(block: types.ContentBlock) -> str:
    if (text := _text_of(block)) is not None:
        return text
    if isinstance(block, types.ResourceLink):
        return f"[A link to {block.name}: {block.uri}]"
    holder: Any = block.resource if isinstance(block, types.EmbeddedResource) else block
    return f"[Content of type {holder.mime_type or 'unknown'}, which cannot be given as text]"


def _message_content(block: types.ContentBlock) -> Any:
    if isinstance(block, types.TextContent):
        return block.text
    return block.model_dump(mode="json", by_alias=True, exclude_none=True)


def _show_block(block: types.ContentBlock) -> display.Bundle:
    if isinstance(block, types.TextContent):
        return _show_text(block.text, None)
    if isinstance(block, types.ResourceLink):
        return display.link(block.uri, block.title or block.name)
    if not isinstance(block, types.EmbeddedResource):
        return display.media(block.data, block.mime_type)
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return _show_text(resource.text, resource.mime_type)
    return display.media(resource.blob, resource.mime_type or "application/octet-stream")


def _show_text(text: str, mime_type: str | None) -> display.Bundle:
    return display.text(text, mime_type) if (data := parse_json(text)) is None else _show_data(data)


def _show_data(data: Any, total: int | None = None) -> display.Bundle:
    """Return a table's bundle if the data is nothing but a table, and a JSON tree's otherwise."""
    table = find_table(data)
    if table and table.is_whole_value and table.has_all_rows and not (table.headings or table.rows):
        return {"text/plain": "(no rows)"}
    if not (table and table.is_whole_value and table.headings):
        return display.tree(data)
    rows = table.head(display.MOST_ROWS, display.MOST_COLUMNS)
    total = total or (len(table.rows) if table.has_all_rows else None)
    width = 50 if len(table.headings) > 10 else 100
    return display.table(table.names, rows, total, width)
