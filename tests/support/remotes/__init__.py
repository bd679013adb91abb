"""Servers for the client's tests to call."""

import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def plain(*options):
    """The command of a server that starts at once and misbehaves on request."""
    return [sys.executable, "-IS", str(FOLDER / "by_hand.py"), *options]


def plain_line(*options):
    return " ".join(f'"{word}"' for word in plain(*options))
