"""What a model can use of an object that is made for display: its content, or a summary."""

import base64
import re
import sys
from collections.abc import Mapping
from typing import Any

from jupyter_mcp.redaction import scrub
from jupyter_mcp.results.encoding import Encoder, dumps, jsonable, safe_repr
from jupyter_mcp.results.images import Picture
from jupyter_mcp.results.libraries import library_of
from jupyter_mcp.results.markup import html_text, terminal_text
from jupyter_mcp.results.tables import as_table

SCRIPT_ONLY = "Content that only a browser can show."
WIDGET = "application/vnd.jupyter.widget-view+json"

_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "text/html": "_repr_html_",
    "image/svg+xml": "_repr_svg_",
    "application/javascript": "_repr_javascript_",
}
_PLACEHOLDER = re.compile(r"<[^\n]*>")
_CHART_VALUES = 50


def from_object(value: Any) -> str | Picture | None:
    """The best form of `value` that IPython's display protocol offers, if there is one."""
    cls = type(value)
    if library_of(value, "plotly") and hasattr(cls, "to_plotly_json") and hasattr(value, "layout"):
        traces = [trace.to_plotly_json() for trace in value.data]
        return _plotly({"data": traces, "layout": value.layout.to_plotly_json()})
    if library_of(value, "altair") and hasattr(cls, "_repr_mimebundle_"):
        return _altair(value)
    if (polars := library_of(value, "polars")) and isinstance(value, polars.LazyFrame):
        return f"A polars LazyFrame, which has not been collected: {value.collect_schema()}"
    if hasattr(cls, "_repr_mimebundle_"):
        bundle = _data(value._repr_mimebundle_(include=None, exclude=None))
        if bundle and (form := from_bundle(bundle)):
            return form
    for mime_type, method in _METHODS.items():
        if hasattr(cls, method) and (data := _data(getattr(value, method)())) is not None:
            # Where an object has written a repr of its own, that says it better than its markup.
            return from_bundle({mime_type: data, "text/plain": safe_repr(value)})
    if hasattr(cls, "_repr_pretty_") and (pretty := sys.modules.get("IPython.lib.pretty")):
        return scrub(pretty.pretty(value))
    return None


def _data(answer: Any) -> Any:
    return answer[0] if isinstance(answer, tuple) else answer  # the second item is metadata


def from_bundle(bundle: Mapping[str, Any]) -> str | Picture | None:
    """The best form in a MIME bundle."""
    for mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        if data := bundle.get(mime_type):
            return Picture(data if isinstance(data, bytes) else base64.b64decode(data), "An image.")
    for mime_type, data in bundle.items():
        if mime_type.startswith("application/vnd.plotly"):
            return _plotly(data)
        if mime_type.startswith("application/vnd.vega"):
            return _chart("A Vega chart", data)
    if text := bundle.get("text/markdown"):
        return str(text)
    if "application/json" in bundle:
        return dumps(jsonable(bundle["application/json"]))
    return _words(bundle)


def _words(bundle: Mapping[str, Any]) -> str | None:
    plain = terminal_text(bundle.get("text/plain", ""))
    if plain and not _PLACEHOLDER.fullmatch(plain):
        return plain
    if text := bundle.get("text/latex"):
        return str(text)
    if "image/svg+xml" in bundle:
        labels = html_text(bundle["image/svg+xml"]) or "none"
        return f"An SVG drawing, which hosts cannot show. Its labels:\n{labels}"
    if "text/html" in bundle or "application/javascript" in bundle:
        return html_text(bundle.get("text/html", "")) or SCRIPT_ONLY
    return plain or None


def _plotly(figure: Mapping[str, Any]) -> str:
    layout = {key: part for key, part in figure.get("layout", {}).items() if key != "template"}
    traces = [
        {key: part for key, part in trace.items() if key != "hovertemplate"}
        for trace in figure.get("data", ())
    ]
    return _chart("A Plotly chart", {"layout": layout, "data": traces})


def _altair(chart: Any) -> str:
    # Altair refuses to spell out more than 5,000 rows, and a summary needs only the first.
    transformers = sys.modules["altair"].data_transformers

    def head(data: Any) -> dict[str, Any]:
        if (table := as_table(data)) is None:
            return {"values": jsonable(data, 5000)}
        columns = {h["name"]: cells for h, cells in table.read(0, _CHART_VALUES - 1)}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {"values": _with_count(jsonable(rows), table.height)}

    transformers.register("jupyter_mcp", head)
    try:
        with transformers.enable("jupyter_mcp"):
            return _chart("An Altair chart", chart.to_dict(validate=False))
    finally:
        transformers.register("jupyter_mcp", None)


def _chart(kind: str, specification: Mapping[str, Any]) -> str:
    kept = {key: part for key, part in specification.items() if key not in ("$schema", "config")}
    summary = dumps(Encoder(20_000).convert(_abridged(kept)))
    return f"{kind}, with at most {_CHART_VALUES} values of each series: {summary}"


def _abridged(part: Any) -> Any:
    if isinstance(part, Mapping):
        if "bdata" not in part:
            return {key: _abridged(child) for key, child in part.items()}
        # Plotly packs numbers as base64; only NumPy arrays are packed, so NumPy is there.
        array = sys.modules["numpy"].frombuffer(base64.b64decode(part["bdata"]), part["dtype"])
        part = array.reshape([int(length) for length in part.get("shape", "-1").split(",")])
    if not isinstance(part, list | tuple) and not getattr(part, "ndim", 0):
        return part
    return _with_count([_abridged(child) for child in part[:_CHART_VALUES]], len(part))


def _with_count(head: list[Any], total: int) -> list[Any]:
    return [*head, f"<{total - len(head):,} more left out>"] if total > len(head) else head
