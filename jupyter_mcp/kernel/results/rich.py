"""Picks the form of a rich display that is most useful to a model: a picture or a text."""

import base64
import re
import sys
from collections.abc import Mapping
from typing import Any

from jupyter_mcp.kernel.results.charts.detection import chart_in_bundle, chart_of, charts_in_html
from jupyter_mcp.kernel.results.displays import Display
from jupyter_mcp.kernel.results.images import Picture
from jupyter_mcp.protocol.values.encoding import dumps, hides_data, jsonable, safe_repr
from jupyter_mcp.protocol.values.libraries import library_of
from jupyter_mcp.redaction import scrub
from jupyter_mcp.system.plain_text import html_text, terminal_text

Form = str | Picture | Display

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


def from_bundle(bundle: Mapping[str, Any]) -> str | Picture | None:
    """Like `bundle_form`, for a place where only a model reads the form."""
    form = bundle_form(bundle)
    return form.text if isinstance(form, Display) else form


def object_form(value: Any) -> Form | None:
    """Return the best form that `value` offers through IPython's display protocol, or None."""
    cls = type(value)
    if chart := chart_of(value):
        return chart
    if hides_data(value):
        return None
    if (polars := library_of(value, "polars")) and isinstance(value, polars.LazyFrame):
        return f"A polars LazyFrame, which has not been collected: {value.collect_schema()}"
    if hasattr(cls, "_repr_mimebundle_"):
        bundle = _without_metadata(value._repr_mimebundle_(include=None, exclude=None))
        if bundle and (form := bundle_form(bundle)):
            return form
    for mime_type, method in _METHODS.items():
        if (
            hasattr(cls, method)
            and (data := _without_metadata(getattr(value, method)())) is not None
        ):
            # Include the repr, because a custom repr is clearer to a model than markup.
            return bundle_form({mime_type: data, "text/plain": safe_repr(value)})
    if hasattr(cls, "_repr_pretty_") and (pretty := sys.modules.get("IPython.lib.pretty")):
        return scrub(pretty.pretty(value))
    return None


def _without_metadata(returned: Any) -> Any:
    return returned[0] if isinstance(returned, tuple) else returned  # the second item is metadata


def bundle_form(bundle: Mapping[str, Any]) -> Form | None:
    """Return the best form in a MIME bundle: an image, a chart, Markdown, JSON, or else text."""
    for mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        if data := bundle.get(mime_type):
            return Picture(data if isinstance(data, bytes) else base64.b64decode(data), "An image.")
    if chart := chart_in_bundle(bundle):
        return chart
    if text := bundle.get("text/markdown"):
        return Display("markdown", str(text))
    if "application/json" in bundle:
        return dumps(jsonable(bundle["application/json"]))
    return _bundle_text(bundle)


def _bundle_text(bundle: Mapping[str, Any]) -> str | Display | None:
    """Return a bundle's plain text, or the text of its markup if plain text is a placeholder."""
    plain = terminal_text(bundle.get("text/plain", ""))
    if plain and not _PLACEHOLDER.fullmatch(plain):
        return plain
    if text := bundle.get("text/latex"):
        return str(text)
    if "image/svg+xml" in bundle:
        labels = html_text(bundle["image/svg+xml"]) or "none"
        return f"An SVG drawing, which hosts cannot show. Its labels:\n{labels}"
    if "text/html" in bundle or "application/javascript" in bundle:
        html = bundle.get("text/html", "")
        words = html_text(html)
        charts = list(charts_in_html(html))
        if len(charts) == 1 and not words.strip():
            return charts[0]
        return "\n".join([words, *(chart.text for chart in charts)]).strip() or SCRIPT_ONLY
    return plain or None
