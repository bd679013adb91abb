"""What every benchmark shares.

A benchmark is a module of this package with `measure(home: Path, scale: int) -> Iterator[Row]`.
`home` is an empty folder that is already this process's home and Jupyter's, and `scale` is 1 for
the usual size of input or 10 for ten times it. The tests' `support` package starts the kernels.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
PEERS_PYTHON = ROOT / ".tools" / "peers" / "bin" / "python"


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


def resident_megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def medians(*contenders: Callable[[], object], runs: int = 1000, rounds: int = 10) -> list[float]:
    """Each contender's median time in milliseconds, after a warm-up.

    They take turns, in `rounds` blocks, so that a drift in the machine's speed hits them alike.
    """
    block = max(1, runs // rounds)
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(min(rounds, runs) + 1):
        for contender, samples in zip(contenders, times, strict=True):
            for _ in range(block):
                start = time.perf_counter()
                contender()
                samples.append(time.perf_counter() - start)
    return [statistics.median(samples[block:]) * 1000 for samples in times]
