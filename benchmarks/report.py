"""Figures as a table and a plot."""

import re

from benchmarks.harness import ROOT, Row

_PAGE = ROOT / "docs" / "performance.md"
_HEADINGS = {
    "stdio": "Over stdio",
    "web": "Over HTTP",
    "kernel": "The cost to the kernel",
    "client": "Calling other servers",
    "data": "Shared data",
    "lab": "Cell tools and the panel",
    "deploy": "As a service",
}


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _misses(row: Row, scale: int) -> bool:
    return scale == 1 and row.target is not None and row.ratio > row.target


def line(row: Row, scale: int) -> str:
    """A row of a Markdown table. Targets are set for the usual size."""
    target = f"{row.target:.3g}" if row.target is not None and scale == 1 else ""
    cells = [
        row.measure,
        f"{_figure(row.ours)} {row.unit}",
        row.peer,
        f"{_figure(row.theirs)} {row.unit}",
        f"{row.ratio:.2f}" if row.ratio >= 0.095 else f"{row.ratio:.2g}",
        f"{target}, **missed**" if _misses(row, scale) else target,
    ]
    return f"| {' | '.join(cells)} |"


def publish(rows: list[tuple[str, int, Row]]) -> None:
    """Put the figures between the marks in the page, and draw its plot."""
    text = ""
    for group, heading in _HEADINGS.items():
        text += f"\n### {heading}\n\n| measure | ours | beside | theirs | ratio | target |\n"
        text += "|---|--:|---|--:|--:|--:|\n"
        text += "".join(f"{line(row, scale)}\n" for name, scale, row in rows if name == group)
    before, _, after = re.split("<!-- figures -->", _PAGE.read_text(encoding="utf-8"))
    _PAGE.write_text(f"{before}<!-- figures -->\n{text}\n<!-- figures -->{after}", encoding="utf-8")
    _plot([row for _, scale, row in rows if scale == 1 and row.target and row.unit == "ms"])


def _plot(rows: list[Row]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.26 * len(rows) + 1), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    colours = ["#d95f02" if _misses(row, 1) else "#1b78b4" for row in rows]
    axes.scatter([row.ratio for row in rows], places, c=colours, zorder=3, label="measured")
    axes.scatter([row.target for row in rows], places, marker="|", c="black", s=120, label="target")
    axes.set_yticks(places, [f"{row.measure} / {row.peer}" for row in rows], fontsize=8)
    axes.set(xscale="log", xlabel="our time as a share of the other's (less is better)")
    axes.set_ylim(len(rows), -1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(ROOT / "docs" / "images" / "performance.png", dpi=110)
