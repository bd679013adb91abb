"""Write every figure to docs/performance.csv, and refresh the rows of docs/performance.md.

The page has the rows that matter most, and a picture of them. To put another row there, copy the
line that its benchmark prints into one of the page's tables.
"""

import csv
import re
from typing import NamedTuple

from benchmarks.harness import ROOT, Row

_ALL_ROWS = ROOT / "docs" / "performance.csv"
_PAGE = ROOT / "docs" / "performance.md"
_PICTURE = ROOT / "docs" / "images" / "performance.png"
_ROW_ON_PAGE = re.compile(r"^\| ([^|]+) \| \d[^|]* \| ([^|]+) \|.*$", re.MULTILINE)


class Published(NamedTuple):
    """A row as it is written down."""

    benchmark: str
    measure: str
    ours: str
    beside: str
    theirs: str
    ratio: str
    target: str
    missed: str

    @classmethod
    def of(cls, benchmark: str, row: Row) -> "Published":
        return cls(
            benchmark,
            row.measure,
            _figure(row.ours, row.unit),
            row.peer,
            _figure(row.theirs, row.unit),
            f"{row.ratio:.2f}" if row.ratio >= 0.095 else f"{row.ratio:.2g}",
            "" if row.target is None else f"{row.target:.3g}",
            "missed" if row.target and row.ratio > row.target else "",
        )

    def as_markdown(self) -> str:
        target = f"{self.target}, **missed**" if self.missed else self.target
        cells = (self.measure, self.ours, self.beside, self.theirs, self.ratio, target)
        return f"| {' | '.join(cells)} |"


def _figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def publish(benchmark: str, rows: list[Published]) -> None:
    """Replace one benchmark's rows in the file, on the page and in the picture."""
    others = [row for row in _read_all() if row.benchmark != benchmark]
    with _ALL_ROWS.open("w", encoding="utf-8", newline="") as file:
        ordered = sorted([*others, *rows], key=lambda row: row.benchmark)
        csv.writer(file, lineterminator="\n").writerows([Published._fields, *ordered])
    page, shown = refreshed_page()
    _PAGE.write_text(page, encoding="utf-8")
    _draw([row for row in shown if row.target and row.ours.endswith(" ms")])


def _read_all() -> list[Published]:
    with _ALL_ROWS.open(encoding="utf-8", newline="") as file:
        return [Published(**row) for row in csv.DictReader(file)]


def refreshed_page() -> tuple[str, list[Published]]:
    """Return the page with the file's figures in its tables, and the rows that it shows."""
    latest = {(row.measure, row.beside): row for row in _read_all()}
    page = _PAGE.read_text(encoding="utf-8")
    chosen = _ROW_ON_PAGE.findall(page)
    if gone := [key for key in chosen if key not in latest]:
        raise SystemExit(f"No benchmark measures these rows of {_PAGE.name} any more: {gone}")
    page = _ROW_ON_PAGE.sub(lambda found: latest[found[1], found[2]].as_markdown(), page)
    return page, [latest[key] for key in chosen]


def _draw(rows: list[Published]) -> None:
    """Draw each row's ratio beside its target."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.24 * len(rows) + 1), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    colours = ["#d95f02" if row.missed else "#1b78b4" for row in rows]
    targets = [float(row.target) for row in rows]
    axes.scatter(targets, places, marker="|", c="black", s=120, label="target")
    axes.scatter([float(row.ratio) for row in rows], places, c=colours, zorder=3, label="measured")
    axes.set_yticks(places, [f"{row.measure} / {row.beside}" for row in rows], fontsize=8)
    axes.set(xscale="log", xlabel="our time as a share of the other's (less is better)")
    axes.set_ylim(len(rows), -1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")
    figure.savefig(_PICTURE, dpi=110)
