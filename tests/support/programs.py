"""Outside programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_FOLDERS = [
    ROOT / ".tools" / "bin",
    ROOT / ".tools" / "node" / "bin",
    ROOT / ".tools" / "servers" / "bin",
    ROOT / "tests" / "node_modules" / ".bin",
]
os.environ["PATH"] = os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"], "/usr/sbin"])


def require(program):
    """The path of `program`. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(program):
        return path
    reason = f"{program} is not on PATH; .ci/run shows how to install it"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
