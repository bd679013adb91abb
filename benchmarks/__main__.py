"""`python -m benchmarks [NAME ...] [--scale N] [--publish]`"""

import argparse
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from benchmarks.report import Published, publish
from support.homes import home_variables

NAMES = (
    "stdio",
    "web",
    "features",
    "kernel",
    "client",
    "data",
    "lazy_tables",
    "lab",
    "folder",
    "views",
    "deploy",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--scale", type=int, choices=(1, 10), help="only this size of input")
    parser.add_argument("--publish", action="store_true", help="write the figures to docs/")
    arguments = parser.parse_args()
    if arguments.publish and arguments.scale:
        parser.error("--publish needs both sizes")
    path = os.environ["PATH"]
    for name in arguments.names or NAMES:
        rows, start = [], time.monotonic()
        for scale in [arguments.scale] if arguments.scale else (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["PATH"] = path
                os.environ.update(home_variables(Path(folder)))
                for row in import_module(f"benchmarks.{name}").measure(Path(folder), scale):
                    rows.append(Published.of(name, row))
                    print(rows[-1].as_markdown(), flush=True)
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
        if arguments.publish:
            publish(name, rows)


main()
