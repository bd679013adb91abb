"""What every benchmark shares.

A benchmark is a module of this package with `measure(home: Path, scale: int) -> Iterator[Row]`.
`home` is an empty folder that is already this process's home and Jupyter's, and `scale` is 1 for
the usual size of input or 10 for ten times it. The tests' `support` package starts the kernels.
"""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from support.kernels import Cells

ROOT = Path(__file__).parents[1]
PEERS_PYTHON = ROOT / ".tools" / "peers" / "bin" / "python"
_BLOCK_MS = 25

Work = Callable[[], object]
Clock = Callable[[], float]
"""Does some work, and gives the milliseconds that it took."""


@dataclass(frozen=True)
class Row:
    """Our figure beside a peer's. Less is better, and `target` is the highest ratio wanted."""

    measure: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    unit: str = "ms"

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def rows_beside(
    peers: Iterable[str], name: str, times: list[float], target: float | None = None
) -> Iterator[Row]:
    """A row for each peer. Our time is the first, and the target is against the first peer."""
    ours, *theirs = times
    for peer, figure in zip(peers, theirs, strict=True):
        yield Row(name, ours, peer, figure, target)
        target = None


def row_beside_fastest(peers: Iterable[str], name: str, times: list[float]) -> Row:
    return min(rows_beside(peers, name, times), key=lambda row: row.theirs)


def resident_megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def stopwatch(work: Work) -> Clock:
    def clock() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1000

    return clock


def in_turns(*clocks: Clock, rounds: int, blocks: list[int] | None = None) -> list[float]:
    """Each clock's median. They take turns, so that a drift in the machine's speed hits all."""
    times: list[list[float]] = [[] for _ in clocks]
    for _ in range(rounds):
        for clock, block, samples in zip(clocks, blocks or [1] * len(clocks), times, strict=True):
            samples += [clock() for _ in range(block)]
    return list(map(statistics.median, times))


def medians(*contenders: Work, runs: int | None = None, rounds: int = 10) -> list[float]:
    """Each contender's median time in milliseconds, over `rounds` turns after one to warm up.

    With no `runs`, a turn is as many runs as took 25 ms in the warm-up.
    """
    clocks = list(map(stopwatch, contenders))
    if runs is None:
        return in_turns(*clocks, rounds=rounds, blocks=list(map(_warm_up, clocks)))
    blocks = [max(1, runs // rounds)] * len(clocks)
    in_turns(*clocks, rounds=1, blocks=blocks)
    return in_turns(*clocks, rounds=min(rounds, runs), blocks=blocks)


def _warm_up(clock: Clock) -> int:
    clock()
    times = [clock()]
    while sum(times) < _BLOCK_MS:
        times.append(clock())
    return len(times)


def cell_clock(cells: Cells, statement: str, runs: int = 1) -> Clock:
    """The median time of `statement`, which may `await`, as the kernel itself sees it."""

    def clock() -> float:
        cells.run(f"""
            import statistics, time
            laps = []
            for _ in range({runs}):
                began = time.perf_counter()
                {statement}
                laps.append(time.perf_counter() - began)
        """)
        return cells.value("statistics.median(laps) * 1000")

    return clock
