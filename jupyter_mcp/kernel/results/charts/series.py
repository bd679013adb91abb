"""Operations on a chart's series, and the text of a description, for every chart library."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from jupyter_mcp.protocol.values.encoding import Encoder, dumps

Spec = Mapping[str, Any]
"""A chart's JSON specification, or a part of one."""
Series = dict[str, list[Any]]
"""The drawn values, by the channel or axis that shows them."""

_SHOWN_VALUES = 50
_SAMPLED_POINTS = 24
_MOST_GROUPS = 12
_LEFT_OUT = "<left out, since only a browser can tell which are drawn>"


def format_description(kind: str, facts: Spec) -> str:
    """Return the text that a model reads: the kind of chart, then `facts` as bounded JSON."""
    summary = dumps(Encoder(20_000).convert(without_empty(facts)))
    return f"{kind}: {summary}"


def without_empty(facts: Spec) -> dict[str, Any]:
    return {
        name: fact
        for name, fact in facts.items()
        if fact is not None and (not isinstance(fact, str | list | dict) or fact)
    }


def title_of(spec: Spec) -> Any:
    """Return the title of a chart or an axis, which is either a string or an object with `text`."""
    title = spec.get("title")
    return title.get("text") if isinstance(title, Mapping) else title


def shown_values(series: Series | None) -> Any:
    """Return short series whole, a summary of long ones, or a notice if they are unknown."""
    if series is None:
        return _LEFT_OUT
    if all(_size(values) <= _SHOWN_VALUES for values in series.values()):
        return series
    groups = _groups(series)
    if len(groups) > 1:
        points = max(2, _SAMPLED_POINTS // len(groups))
        return {"by color": {name: _summary(group, points) for name, group in groups.items()}}
    return _summary(series, _SAMPLED_POINTS)


def _cells(values: list[Any]) -> list[Any]:
    """Return the values of a series, or the cells of a grid such as a heatmap's."""
    if values and isinstance(values[0], list | tuple):
        return [cell for row in values for cell in row]
    return values


def _size(values: list[Any]) -> int:
    return len(_cells(values))


def _groups(series: Series) -> dict[str, Series]:
    """Split the points by their colour, if they have a few named colours."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, color in enumerate(series.get("color", ())):
        rows[str(color)].append(row)
    if len(rows) > _MOST_GROUPS:
        return {}
    others = {name: values for name, values in series.items() if name != "color"}
    return {
        color: {name: [values[row] for row in group] for name, values in others.items()}
        for color, group in rows.items()
    }


def _summary(series: Series, sampled_points: int) -> dict[str, Any]:
    """Describe all of a set of points: each channel's range, and points from first to last."""
    count = max(map(len, series.values()), default=0)
    are_points = all(len(values) == _size(values) == count for values in series.values())
    ranges = {
        name: _range(_cells(values), series if are_points else {}, name)
        for name, values in series.items()
    }
    if not are_points:
        return ranges
    steps = sampled_points - 1
    rows = sorted({round(step * (count - 1) / steps) for step in range(sampled_points)})
    sample = {name: [values[row] for row in rows] for name, values in series.items()}
    return {"points": count, **ranges, "evenly spaced points": sample}


def _range(values: list[Any], points: Series, name: str) -> dict[str, Any]:
    """Describe the channel `name`, with the other values of `points` at its extremes."""
    rows = [row for row, value in enumerate(values) if _is_present(value)]
    present = [values[row] for row in rows]
    facts: dict[str, Any] = {"missing": len(values) - len(rows) or None}
    if present and all(map(is_number, present)):
        for extreme, find in (("min", min), ("max", max)):
            row = find(rows, key=values.__getitem__)
            facts[extreme] = values[row]
            facts[f"{extreme} at"] = {key: points[key][row] for key in points if key != name}
        facts["mean"] = float(f"{sum(present) / len(present):.6g}")
    elif present:
        facts |= {"min": min(present, key=str), "max": max(present, key=str)}
        facts["distinct"] = len(set(map(str, present)))
    return without_empty(facts) if points else {"count": len(values)} | without_empty(facts)


def _is_present(value: Any) -> bool:
    """Return False for None, NaN and pandas's NA, which have no place on an axis."""
    if type(value).__name__ == "NAType":
        return False
    return value is not None and bool(value == value) and value != "NaN"


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def within_range(series: Series, name: str, bounds: Any) -> Series | None:
    """Keep the points whose value in the series `name` lies within an axis's `bounds`.

    Return None unless the bounds and the values are numbers, because the visible points are then
    unknown.
    """
    if not (isinstance(bounds, list | tuple) and len(bounds) == 2 and all(map(is_number, bounds))):
        return None
    if name not in series or not all(value is None or is_number(value) for value in series[name]):
        return None
    low, high = sorted(bounds)
    kept = [
        index
        for index, value in enumerate(series[name])
        if value is not None and low <= value <= high
    ]
    return {key: [values[index] for index in kept] for key, values in series.items()}


def _without_missing(values: list[Any]) -> list[Any]:
    """Drop the missing values, which aggregates ignore."""
    return list(filter(_is_present, values))


_AGGREGATES: dict[str, Callable[[list[Any]], Any]] = {
    "count": len,
    "distinct": lambda values: len(set(values)),
    "sum": lambda values: sum(_without_missing(values)),
    "mean": lambda values: statistics.fmean(_without_missing(values)),
    "average": lambda values: statistics.fmean(_without_missing(values)),
    "median": lambda values: statistics.median(_without_missing(values)),
    "min": lambda values: min(_without_missing(values)),
    "max": lambda values: max(_without_missing(values)),
}


def aggregated(series: Series, operations: Mapping[str, str]) -> Series | None:
    """Aggregate the series named in `operations`, grouped by all other series, like GROUP BY.

    Return None if an operation is unknown or does not apply to the values.
    """
    keys = [name for name in series if name not in operations]
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    try:
        for row in range(min(map(len, series.values()))):
            groups[tuple(series[name][row] for name in keys)].append(row)
        result = {name: [group[index] for group in groups] for index, name in enumerate(keys)}
        for name, operation in operations.items():
            aggregate, values = _AGGREGATES[operation], series[name]
            result[name] = [aggregate([values[row] for row in rows]) for rows in groups.values()]
    except (KeyError, TypeError, ValueError):
        return None
    return result


def percentages(parts: list[Any]) -> list[float] | None:
    """Return each part's share of the total, or None if the parts cannot be slices of a pie."""
    if not all(is_number(part) and part >= 0 for part in parts):
        return None
    total = sum(parts)
    if not total:
        return None
    return [round(100 * part / total, 1) for part in parts]
