"""The long form of the soak in tests/soak: `python -m benchmarks.soak --calls 100000 --seed 1`."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from soak.rounds import Soak, schedule


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="stop after this many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--round", type=int, default=4000, help="calls between two checks")
    parser.add_argument("--minutes", type=float, default=60, help="start no round after this long")
    parser.add_argument("--patience", type=float, default=120, help="seconds until a call is lost")
    arguments = parser.parse_args()
    started = time.monotonic()

    def rounds() -> Iterator[tuple[bool, str | None]]:
        for hurried, fault in schedule(arguments.seed):
            calls, seconds = soak.books.calls, time.monotonic() - started
            if calls >= arguments.calls or seconds > 60 * arguments.minutes:
                return
            print(f"{calls:,} calls in {seconds:.0f} s; next fault: {fault}", file=sys.stderr)
            yield hurried, fault

    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as outside:
        soak = Soak(Path(home), arguments.seed, arguments.patience, Path(outside))
        soak.run(rounds(), min(arguments.round, arguments.calls))
    print(
        f"{soak.books.calls:,} calls in {time.monotonic() - started:.0f} s, seed {arguments.seed}"
    )
    report(soak)
    if soak.books.calls < arguments.calls and not soak.books.findings:
        print(f"Time ran out before {arguments.calls:,} calls. Give it more --minutes.")
        return 1
    return 1 if soak.books.findings else 0


def report(soak: Soak) -> None:
    for topic, counts in soak.books.tallies.items():
        print(f"{topic}:", ", ".join(f"{name} {count:,}" for name, count in counts.most_common()))
    print("growth in each role's longest life:")
    lives = sorted(soak.leaks.lives.items(), key=lambda life: life[1][1].calls - life[1][0].calls)
    for role, (first, last) in sorted({role: ends for (role, _), ends in lives}.items()):
        print(
            f"  {role}, over {last.calls - first.calls:,} of the soak's calls: "
            f"{last.blocks - first.blocks:+,} blocks, "
            f"{(last.resident - first.resident) / 1e6:+.1f} MB, "
            f"{last.sizes['descriptors'] - first.sizes['descriptors']:+} descriptors"
        )
    print(f"findings: {len(soak.books.findings)}", *soak.books.findings[:30], sep="\n  ")


if __name__ == "__main__":
    sys.exit(main())
