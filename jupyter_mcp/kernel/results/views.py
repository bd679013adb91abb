"""Tells the MCP App how to show a result, and serves the pages that the app then asks for.

The app shows the result's own content blocks, so a view adds only a short list to `_meta`. For more
rows, a long chart or a chart library, the app calls `get_notebook_result` as a model would, with
`.view` after the id. Such a call therefore passes the same checks as any other.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from operator import index
from typing import Any

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.results.displays import Display
from jupyter_mcp.kernel.results.layout import Layout, Placed
from jupyter_mcp.protocol.apps import built_file
from jupyter_mcp.protocol.values.columns import Column
from jupyter_mcp.protocol.values.encoding import byte_length, dumps
from jupyter_mcp.protocol.values.tables import TableView

# A result of more than about 150,000 characters may never reach the view.
VIEW_BYTES = 110_000
ADDRESS = re.compile(r"view(?:\.(?P<column>\d{1,9})\.(?P<direction>up|down))?")
"""The end of an id that the app asks for. It may name a column to sort a table by."""

_LONGEST_SPEC = 10_000_000  # characters, which the app reads in about a hundred calls
_INLINE_SPEC_BYTES = 15_000  # a specification in the result itself outlasts the page store


def view_parts(
    layout: Layout, data: Any, *, is_owner: bool, keep: Callable[[str], str], prefix: str
) -> list[dict[str, Any]]:
    """Return a description of each part for the app, or [] if the result is only plain text.

    Args:
        data: The tool's return value as JSON data, if it has that form.
        is_owner: Whether the caller may have the data behind a chart.
        keep: Stores a text for the caller, and returns its id.
        prefix: The start of this kernel's ids.
    """
    positions = {id(block): position for position, block in enumerate(layout.blocks)}
    parts = []
    inline_bytes = _INLINE_SPEC_BYTES
    for placed in layout.placed:
        part = {"kind": _kind(placed), "block": positions[id(placed.block)]}
        if placed.page and placed.page.truncation:
            part["id"] = placed.page.truncation.id
        if isinstance(chart := placed.part, Display) and (spec := _spec(chart, is_owner)):
            part = {"kind": chart.kind, "block": part["block"], "library": f"{prefix}-{chart.kind}"}
            size = byte_length(spec)
            if size <= inline_bytes:
                inline_bytes -= size
                part["spec"] = spec
            else:
                part["id"] = keep(spec)
        parts.append(part)
    if parts and _is_table_json(data):
        parts[0]["kind"] = "table"
    return parts if any(part["kind"] != "text" for part in parts) else []


def _kind(placed: Placed) -> str:
    """Return how the app shows a part's content block."""
    if placed.block["type"] == "image":
        return "image"
    if isinstance(placed.part, TableView):
        return "table"
    if isinstance(placed.part, Display) and not placed.part.is_chart:
        return placed.part.kind
    return "text"


def _spec(chart: Display, is_owner: bool) -> str | None:
    """Return the JSON of the specification that the caller may have, or None if there is none."""
    spec = chart.whole_spec() if is_owner else chart.drawn_spec()
    text = dumps(spec) if spec else None
    return text if text and len(text) <= _LONGEST_SPEC else None


def _is_table_json(data: Any) -> bool:
    """Return True for a table in the JSON form of `query`."""
    return type(data) is dict and data.keys() >= {"columns", "rows", "truncated"}


def chart_library(name: str) -> str | None:
    """Return the script that draws one kind of chart, or None if `name` is no such kind."""
    if name == "vega-lite":
        return built_file("vega.js")
    return _plotly_js() if name == "plotly" and "plotly" in sys.modules else None


@cache
def _plotly_js() -> str:
    """Return the user's own plotly.js, which matches the figures that their Plotly makes."""
    from importlib.resources import files

    return files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")


def row_order(table: TableView, column: int, descending: bool) -> Sequence[int]:
    """Return the positions of a table's rows when sorted by a column, with missing values last."""
    if column >= table.width:
        raise ToolError("id: names a column that the table lacks", "INVALID_ARGUMENTS")
    try:
        return table.order(column, descending)
    except Exception:  # noqa: BLE001 - each library has its own errors for cells with no order
        raise ToolError("The values in that column have no order.", "INVALID_ARGUMENTS") from None


def reordered(table: TableView, order: Sequence[int]) -> TableView:
    """Return a view of `table` whose rows are in `order`. Only the rows that are read are moved."""

    def read(start: int, stop: int) -> Iterator[Column]:
        page = order[start:stop]
        # The scalars of an older pyarrow cannot serve as integers.
        numbers = page.to_pylist() if hasattr(page, "to_pylist") else map(index, page)
        rows = [list(table.read(row, row + 1)) for row in numbers]
        for position, (heading, _) in enumerate(table.read(0, 1)):
            yield heading, [row[position][1][0] for row in rows]

    return replace(table, read=read)
