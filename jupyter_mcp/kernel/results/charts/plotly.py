"""Describes a Plotly figure by its titles and by the values that its visible traces draw."""

import base64
import re
import sys
from collections.abc import Mapping
from typing import Any

from jupyter_mcp.kernel.results.charts.series import (
    Series,
    Spec,
    aggregated,
    format_description,
    is_number,
    percentages,
    shown_values,
    title_of,
    within_range,
    without_empty,
)

# For each type of trace that draws points, the attributes that hold the coordinates.
_POINTS = {
    **dict.fromkeys(("scatter", "scattergl", "bar", "funnel", "waterfall"), ("x", "y")),
    **dict.fromkeys(("scatterpolar", "scatterpolargl", "barpolar"), ("theta", "r")),
    **dict.fromkeys(("candlestick", "ohlc"), ("x", "open", "high", "low", "close")),
    "scatter3d": ("x", "y", "z"),
    "choropleth": ("locations", "z"),
}
_GRIDS = ("heatmap", "contour", "surface")
_TRACE_STYLE = ("type", "name", "mode", "orientation", "showlegend", "stackgroup", "fill", "hole")


def describe_figure(figure: Spec) -> str:
    """Describe a figure that is given as Plotly's JSON, with `data` and `layout`."""
    layout = figure.get("layout", {})
    traces = _visible_traces(figure)
    axes = {name: title_of(axis) for name, axis in layout.items() if re.match("[xy]axis", name)}
    notes = [note.get("text") for note in layout.get("annotations", ()) if note.get("visible", 1)]
    series = [
        {key: trace[key] for key in ("type", "name", "mode", "orientation") if trace.get(key)}
        | {"values": shown_values(_trace_values(trace, layout, traces))}
        for trace in traces
    ]
    facts = {"title": title_of(layout), "axes": without_empty(axes), "annotations": notes}
    return format_description("A Plotly chart", facts | {"series": series})


def drawn_figure(figure: Spec) -> dict[str, Any] | None:
    """Build a new figure from the titles and drawn values of `figure`, and from nothing else.

    Return None if the figure has subplots, or if some of its values cannot be read off it.
    """
    layout = figure.get("layout", {})
    traces = _visible_traces(figure)
    if any(re.fullmatch(r"[xy]axis\d+", name) for name in layout):
        return None
    drawn = []
    for trace in traces:
        values = _trace_values(trace, layout, traces)
        if not values or values.keys() != (_drawn_by(trace) or {}).keys():
            return None
        kept = {key: trace[key] for key in _TRACE_STYLE if key in trace}
        if "percent" in values:
            values = {"labels": values["labels"], "values": values["percent"]}
        elif "count" in values:  # a histogram of names, whose counts are drawn as bars
            is_upright = "x" in values
            kept |= {"type": "bar", "orientation": "v" if is_upright else "h"}
            values["y" if is_upright else "x"] = values.pop("count")
        elif trace.get("type") in ("table", "indicator") or "base" in trace or "measure" in trace:
            return None
        drawn.append(kept | values)
    axes = {
        name: without_empty({"title": {"text": title_of(axis)}, "type": axis.get("type")})
        for name in ("xaxis", "yaxis")
        if (axis := layout.get(name))
    }
    style = without_empty({"title": {"text": title_of(layout)}, "barmode": layout.get("barmode")})
    return {"data": drawn, "layout": style | axes}


def _visible_traces(figure: Spec) -> list[Spec]:
    return [trace for trace in figure.get("data", ()) if trace.get("visible", True) is True]


def _trace_values(trace: Spec, layout: Spec, traces: list[Spec]) -> Series | None:
    """Return the values that a viewer can read off a trace, or None if only a browser can tell.

    Points outside an axis's range are dropped, and so are the values of an axis without tick
    labels.
    """
    series = _drawn_by(trace)
    if series is None or trace.get("transforms") or _is_transparent(trace):
        return None
    if _is_normalized(trace, layout, traces):
        return None
    unlabelled = set()
    for name in ("x", "y"):
        axis = _axis(layout, trace.get(f"{name}axis", name))
        if (bounds := axis.get("range")) is not None:
            is_linear = axis.get("type") in (None, "linear") and trace.get("type") not in _GRIDS
            if not is_linear or (series := within_range(series, name, bounds)) is None:
                return None
        if "ticktext" in axis or False in (axis.get("visible"), axis.get("showticklabels")):
            unlabelled.add(name)
    return {name: values for name, values in series.items() if name not in unlabelled}


def _is_transparent(trace: Spec) -> bool:
    opacities = (trace.get("opacity"), trace.get("marker", {}).get("opacity"))
    return any(is_number(opacity) and opacity == 0 for opacity in opacities)


def _is_normalized(trace: Spec, layout: Spec, traces: list[Spec]) -> bool:
    """Return True if the trace is drawn as shares of its stack, which hides its own values.

    A `groupnorm` on one trace applies to every trace of the stack.
    """
    if trace.get("type") in ("bar", "histogram"):
        return bool(layout.get("barnorm"))
    stack = trace.get("stackgroup")
    return bool(stack) and any(
        other.get("groupnorm") for other in traces if other.get("stackgroup") == stack
    )


def _axis(layout: Spec, reference: str) -> Spec:
    """Return the layout of the axis that a reference such as "x2" names.

    A facet's axis shares the labels of the axis that it `matches`, so that axis is returned
    instead.
    """

    def find(name: str) -> Spec:
        return dict(layout.get(f"{name[0]}axis{name[1:]}", {}))

    axis = find(reference)
    return find(axis["matches"]) if axis.get("matches") else axis


def _drawn_by(trace: Spec) -> Series | None:
    """Return the series that a trace draws, or None if they cannot be worked out for its type."""

    def arrays(*names: str) -> Series:
        found = {name: _array(trace.get(name)) for name in names}
        return {name: values for name, values in found.items() if isinstance(values, list)}

    kind = trace.get("type", "scatter")
    if kind in _POINTS:
        has_labels = kind == "bar" or "text" in trace.get("mode", "")
        has_labels &= trace.get("textposition") != "none" and "texttemplate" not in trace
        series = arrays(*_POINTS[kind], "text") if has_labels else arrays(*_POINTS[kind])
        count = min((len(values) for name, values in series.items() if name != "text"), default=0)
        return {name: values[:count] for name, values in series.items() if len(values) >= count}
    if kind in _GRIDS:
        return arrays("x", "y", "z")
    if kind == "table":
        return {part: _array(trace.get(part, {}).get("values", [])) for part in ("header", "cells")}
    if kind == "indicator" and "number" in trace.get("mode", "number"):
        return {"value": [trace.get("value")]}
    if kind == "pie" and "labels" in (series := arrays("labels", "values")):
        return _slices(series)
    if kind == "histogram" and len(series := arrays("x", "y")) == 1:
        [values] = series.values()
        # Plotly puts numbers and dates into bins, also when they are written as text.
        are_names = all(isinstance(value, str) and value[:1].isalpha() for value in values)
        if are_names and not trace.get("histnorm") and not trace.get("cumulative"):
            return aggregated(series | {"count": values}, {"count": "count"})
    return None


def _slices(pie: Series) -> Series | None:
    """Return each label's share of the total. A pie does not show the rows behind a slice."""
    sums = aggregated({"values": [1] * len(pie["labels"])} | pie, {"values": "sum"})
    if sums is None or (percents := percentages(sums["values"])) is None:
        return None
    return {"labels": sums["labels"], "percent": percents}


def _array(values: Any) -> Any:
    """Convert a trace's data array (a tuple, a NumPy array or Plotly's base64 form) to a list."""
    if isinstance(values, Mapping) and "bdata" in values:
        # Plotly packs numbers as base64; only NumPy arrays are packed, so NumPy is loaded.
        flat = sys.modules["numpy"].frombuffer(base64.b64decode(values["bdata"]), values["dtype"])
        values = flat.reshape([int(length) for length in values.get("shape", "-1").split(",")])
    if getattr(values, "ndim", 0):
        return list(values) if values.dtype.kind in "mM" else values.tolist()
    return list(values) if isinstance(values, tuple) else values
