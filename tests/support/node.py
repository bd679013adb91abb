"""Running Node's servers in tests."""

import json
import os
from pathlib import Path


def on_loopback(**more):
    """An environment in which Node listens on 127.0.0.1, whatever a program asks for."""
    preload = json.dumps(str(Path(__file__).with_name("loopback.cjs")), ensure_ascii=False)
    return os.environ | {"NODE_OPTIONS": f"--require {preload}"} | more
