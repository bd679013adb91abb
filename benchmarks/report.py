"""Figures as the tables and the plot of docs/performance.md."""

import re

from benchmarks.harness import ROOT, Row

_PAGE = ROOT / "docs" / "performance.md"
_HEAD = "| measure | ours | beside | theirs | ratio | target |\n|---|--:|---|--:|--:|--:|\n"


def _figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def line(row: Row) -> str:
    """A row of a Markdown table."""
    target = "" if row.target is None else f"{row.target:.3g}"
    cells = [
        row.measure,
        _figure(row.ours, row.unit),
        row.peer,
        _figure(row.theirs, row.unit),
        f"{row.ratio:.2f}" if row.ratio >= 0.095 else f"{row.ratio:.2g}",
        f"{target}, **missed**" if row.target and row.ratio > row.target else target,
    ]
    return f"| {' | '.join(cells)} |"


def publish(name: str, rows: list[Row]) -> None:
    """Replace the table that follows `<!-- name -->` in the page, and draw the plot again."""
    table = _HEAD + "".join(f"{line(row)}\n" for row in rows)
    page = _PAGE.read_text(encoding="utf-8")
    page = re.sub(rf"(<!-- {name} -->\n)(?:\|.*\n)*", lambda found: found[1] + table, page)
    _PAGE.write_text(page, encoding="utf-8")
    _plot(re.findall(r"^\| (.+) \| .+ m?s \| (.+) \| .+ \| (.+) \| ([\d.]+).* \|$", page, re.M))


def _plot(rows: list[tuple[str, str, str, str]]) -> None:
    """The times that have a target."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.2 * len(rows) + 1), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    ratios, targets = ([float(row[column]) for row in rows] for column in (2, 3))
    colours = ["#d95f02" if r > t else "#1b78b4" for r, t in zip(ratios, targets, strict=True)]
    axes.scatter(targets, places, marker="|", c="black", s=120, label="target")
    axes.scatter(ratios, places, c=colours, zorder=3, label="measured")
    axes.set_yticks(places, [f"{measure} / {peer}" for measure, peer, *_ in rows], fontsize=7.5)
    axes.set(xscale="log", xlabel="our time as a share of the other's (less is better)")
    axes.set_ylim(len(rows), -1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")
    figure.savefig(ROOT / "docs" / "images" / "performance.png", dpi=110)
