"""Turns a tool's return value and captured output into a `CallToolResult`.

Every value yields a valid result within the size limit. A truncated result says so, in its text and
in `_meta`.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Literal, Protocol

from jupyter_mcp.errors import ToolError, error_result
from jupyter_mcp.kernel.results import generators, views
from jupyter_mcp.kernel.results.displays import Display
from jupyter_mcp.kernel.results.images import MOST_IMAGES
from jupyter_mcp.kernel.results.layout import Layout, page_blocks
from jupyter_mcp.kernel.results.page_store import PageStore
from jupyter_mcp.kernel.results.paging import (
    MOST_BYTES,
    PAGE_ROWS,
    Page,
    Room,
    cell_text,
    table_page,
    text_page,
)
from jupyter_mcp.kernel.results.parts import Content, Keep, Part, content_of
from jupyter_mcp.protocol.apps import VIEW_KEY
from jupyter_mcp.protocol.content_blocks import from_sdk, text_block
from jupyter_mcp.protocol.schemas import Violation, checker
from jupyter_mcp.protocol.truncation import JSON_KEY, Truncation
from jupyter_mcp.protocol.values.encoding import FIRST_ROWS, byte_length, dumps, jsonable
from jupyter_mcp.protocol.values.tables import TableView

ToolResult = dict[str, Any]
Viewer = Literal["owner", "guest"]

_ALWAYS_FITS = MOST_BYTES // 6


class CapturedOutput(Protocol):
    """The output of a call, as `jupyter_mcp.kernel.capture` collects it."""

    @property
    def is_empty(self) -> bool: ...

    def parts(self, besides: list[Part], with_text: bool) -> list[Part]: ...


class Renderer:
    """Renders results, and serves the later pages of truncated results. Thread-safe.

    Args:
        prefix: The start of each result's id, by which a gateway finds the kernel that has the
            pages.
    """

    def __init__(self, prefix: str) -> None:
        self.page_store = PageStore(prefix)

    def render(
        self,
        value: Any,
        captured: CapturedOutput | None = None,
        *,
        owner: str,
        limit: int,
        show_output: bool = True,
        output_schema: dict[str, Any] | None = None,
        viewer: Viewer | None = None,
    ) -> ToolResult:
        """Return a valid `CallToolResult` for any value, with at most about `limit` bytes of text.

        Args:
            captured: The output that the call printed and displayed.
            owner: The caller, who alone may fetch the later pages.
            show_output: Include printed and displayed text. Pictures are always included.
            output_schema: The tool's output schema. A value that violates it yields an error
                result.
            viewer: Who sees the result in the MCP App, if the result has a view.
        """
        has_schema = output_schema is not None
        if captured and captured.is_empty:
            captured = None
        keep = partial(self.page_store.keep, owner)
        content, members = _content(value, has_schema, keep, limit)
        output = captured.parts(content.parts, show_output) if captured else []
        value_parts = [] if value is None and output and not has_schema else content.parts
        parts = _with_charts_drawn(value_parts + output)
        # A host may show only the structured content, so send it only if it is the whole result.
        whole = type(content.data) is dict and len(parts) == 1 and not content.has_big
        # Structured content repeats the text, so each gets half of the bytes.
        room = Room(limit, MOST_BYTES // 2 if has_schema or whole or members else MOST_BYTES)
        keep_part = partial(keep, lossy=content.lossy)
        picture_bytes = views.VIEW_BYTES if viewer else None
        layout = Layout(parts, room, keep_part, has_schema, content.notice, picture_bytes)
        page = layout.first or Page("")
        result: ToolResult = {"content": _with_text(layout.blocks), **members}
        meta = _meta(page, lossy=content.lossy, is_scalar=content.is_scalar and bool(value_parts))
        if viewer and (
            shown := views.view_parts(
                layout,
                content.data,
                is_owner=viewer == "owner",
                keep=keep,
                prefix=self.page_store.prefix,
            )
        ):
            meta[VIEW_KEY] = shown
        if meta:
            result["_meta"] = meta

        if output_schema is not None and "isError" not in members:
            if page.truncation and page.notice:
                return _too_large(page.truncation)
            return _with_structure(result, page.data or content.data, output_schema)
        if whole and not page.truncation and not members:
            result["structuredContent"] = content.data
        return result

    def page(self, id: str, offset: int, *, owner: str, limit: int) -> ToolResult:  # noqa: A002
        """Return the page of a truncated result that starts at `offset`.

        An id of the form `ID.ROW.COLUMN` selects the text of one cell of a table. An id that
        ends in `views.ADDRESS` selects a page for the MCP App, whose size does not follow `limit`.

        Raises:
            ToolError: `EXPIRED`, or `INVALID_ARGUMENTS` for an offset outside the result.
        """
        key, _, address = id.partition(".")
        rows = PAGE_ROWS
        if wanted := views.ADDRESS.fullmatch(address):
            value, lossy = self._for_view(owner, key, wanted), False
            rows, limit = FIRST_ROWS, views.VIEW_BYTES
        else:
            value, lossy = self.page_store.find(owner, key)
            if address and not isinstance(value, str):
                value = cell_text(value, address)
        size = len(value) if isinstance(value, str) else value.available
        if not 0 <= offset <= size:
            raise ToolError(f"offset: should be from 0 to {size}", "INVALID_ARGUMENTS")
        if isinstance(value, str):
            page = text_page(value, offset, Room(limit), lambda: id)
        else:
            page = table_page(value, offset, rows, Room(limit), lambda: id)
        truncation = page.truncation or Truncation(
            id, "rows" if page.data else "characters", None, size
        )
        truncation = replace(truncation, id=id, lossy=truncation.lossy or lossy)
        return {"content": page_blocks(page), "_meta": truncation.to_meta()}

    def _for_view(self, owner: str, key: str, address: re.Match[str]) -> str | TableView:
        """Return a chart library, or a stored value. A table is sorted as `address` says."""
        if library := views.chart_library(key.removeprefix(f"{self.page_store.prefix}-")):
            return library
        value, _ = self.page_store.find(owner, key)
        if isinstance(value, str) or not address["column"]:
            return value
        descending = address["direction"] == "down"
        sort = partial(views.row_order, value, int(address["column"]), descending)
        return views.reordered(value, self.page_store.order(key, address[0], sort))


def _with_charts_drawn(parts: list[Part]) -> list[Part]:
    """Give the charts among `parts` their pictures, as far as a result has room for pictures."""
    charts = [at for at, part in enumerate(parts) if type(part) is Display and part.is_chart]
    drawn = set(charts[:MOST_IMAGES])
    return [
        part.drawn() if at in drawn and isinstance(part, Display) else part
        for at, part in enumerate(parts)
    ]


def simple_result(value: Any, limit: int) -> ToolResult | None:
    """Return the result for a number, a bool or a short ASCII text, or None for other values.

    `Renderer.render` gives the same result for such a value, if there is neither output nor an
    output schema. This shortcut needs no layout and runs no code of the user's.
    """
    if type(value) in (int, float, bool) and abs(value) < 2**53:  # false for NaN too
        return {"content": [text_block(dumps(value))], "_meta": {JSON_KEY: True}}
    if type(value) is str and 0 < len(value) <= min(limit, _ALWAYS_FITS) and value.isascii():
        return {"content": [text_block(value)]}
    return None


def _meta(first: Page, *, lossy: bool, is_scalar: bool) -> ToolResult:
    """Return the result's `_meta`, which marks a truncated value and a scalar sent as JSON text."""
    truncation = first.truncation
    if lossy:
        truncation = replace(
            truncation or Truncation(None, "characters", None, len(first.text)), lossy=True
        )
    meta = truncation.to_meta() if truncation else {}
    if is_scalar:
        meta[JSON_KEY] = True
    return meta


def _content(value: Any, quote_big: bool, keep: Keep, limit: int) -> tuple[Content, ToolResult]:
    """Return the value's content, and any `isError` or `structuredContent` that the tool set."""
    if type(value) in (map, filter, zip, enumerate):
        value = generators.collect(value, MOST_BYTES)
    if isinstance(value, generators.Yielded):
        content = content_of(value.items, quote_big)
        content.lossy |= value.lossy
        if value.stopped:
            content.notice = (
                f"The generator was stopped after {len(value.items):,} items, at the limit of "
                "a result. The rest needs a narrower call."
            )
        return content, {}
    if type(value).__name__ == "CallToolResult" and type(given := from_sdk(value)) is dict:
        content = content_of(given["content"])
        members: ToolResult = {"isError": True} if given.get("isError") else {}
        data = jsonable(given.get("structuredContent"))
        if isinstance(data, dict):
            if byte_length(text := dumps(data)) <= min(limit, MOST_BYTES // 2):
                members["structuredContent"] = data
            else:  # hosts would show the data in place of the text, and only text can be paged
                content.parts.insert(0, text)
        content.data = members.get("structuredContent")
        return content, members
    return content_of(value, quote_big, keep), {}


def _with_text(blocks: list[ToolResult]) -> list[ToolResult]:
    """Add a text block that names the attachments, if the result has no text block."""
    if blocks[0]["type"] == "text" or any(block["type"] == "text" for block in blocks):
        return blocks
    kinds = ", ".join(dict.fromkeys(block["type"].replace("_", " ") for block in blocks))
    return [*blocks, text_block(f"Attached: {kinds}.")]


@lru_cache(maxsize=256)
def _checker(schema: str) -> Callable[[Any], list[Violation]]:
    return checker(json.loads(schema), "output_schema")


def _with_structure(result: ToolResult, data: Any, schema: dict[str, Any]) -> ToolResult:
    """Add `structuredContent` to `result`, wrapped as `{"result": ...}` if the schema asks for it.

    Clients reject a result that violates the output schema, so return an error result in that case.
    """
    violations = _checker(json.dumps(schema))
    if not isinstance(data, dict):
        forms = [{"result": data}]
    elif list(schema.get("properties", ())) == ["result"]:
        forms = [data, {"result": data}]
    else:
        forms = [data]
    for form in forms:
        if not (problems := violations(form)):
            return result | {"structuredContent": form}
    location, advice = problems[0]
    where = ".".join(map(str, location))[:100] or "the result"
    message = f"The tool ran, but its result breaks its output schema: {where}: {advice[:300]}"
    return error_result("TOOL_ERROR", message)


def _too_large(truncation: Truncation) -> ToolResult:
    message = (
        "The tool ran, but its result is too large to send whole, as its output schema demands. "
        f'Read it in pages with get_notebook_result(id="{truncation.id}"), or make a narrower call.'
    )
    return error_result("TOOL_ERROR", message, {"id": truncation.id, "total": truncation.total})
