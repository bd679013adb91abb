"""The wheel, built from the files that git would commit, and new environments that hold it.

Both lie outside the checkout, and are kept for as long as the sources stay the same. A lock makes
all of a run's workers share one build.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from support.programs import ROOT, require

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

# Taken before any test moves the home folder, so that uv and npm find their caches.
_ENVIRONMENT = {"UV_CONFIG_FILE": str(ROOT / "tests/support/uv.toml"), **os.environ}
_STORE = user_cache_path("jupyter-mcp-tests", appauthor=False)
_NOT_IN_THE_WHEEL = (":!tests", ":!docs", ":!benchmarks", ":!notebooks", ":!binder")
_BUILDS_KEPT = 6


@cache
def wheel():
    """The path of the wheel. `make dist` names its own wheel in RELEASE_WHEEL."""
    if release := os.environ.get("RELEASE_WHEEL"):
        folder = _STORE / _digest(Path(release).read_bytes())
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(release, folder))  # the environments are made beside the wheel
    listed = _run("git", "ls-files", "-z", "-co", "--exclude-standard", "--", *_NOT_IN_THE_WHEEL)
    names = sorted(name for name in listed.split("\0") if (ROOT / name).is_file())
    sources = {name: (ROOT / name).read_bytes() for name in names}
    folder = _STORE / _digest(sources)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not any(folder.glob("*.whl")):
            _build(sources, folder)
    return next(folder.glob("*.whl"))


def wheel_python(*requirements):
    """The python of an environment with only the wheel and `requirements`."""
    return python_with(str(wheel()), *requirements)


@cache
def python_with(*requirements):
    """The python of an environment with only `requirements`, at locked versions."""
    folder = wheel().parent / _digest((sys.executable, sorted(requirements)))
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            uv = require("uv")
            _run(uv, "venv", "--clear", "--python", sys.executable, folder)
            pins = folder / "pins.txt"
            export = ("--frozen", "--all-groups", "--no-hashes", "--no-emit-project")
            _run(uv, "export", *export, "--output-file", pins)
            install = ("--python", python, "--constraints", pins.as_uri())
            _run(uv, "pip", "install", *install, *requirements)
            (folder / "ready").touch()
    return python


def resolved(requirements, *options):
    """The `name==version` lines that an install of `requirements` would choose today."""
    plain = ("--no-header", "--no-annotate", "--python", sys.executable)
    lines = "\n".join(requirements)
    return set(_run(require("uv"), "pip", "compile", "-", *plain, *options, stdin=lines).split())


def _build(sources, folder):
    builds = sorted((path for path in _STORE.iterdir() if path.is_dir()), key=os.path.getmtime)
    for old in builds[:-_BUILDS_KEPT]:
        shutil.rmtree(old)
    copy = folder / "source"
    for name, data in sources.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(data)
    _run(require("uv"), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, copy)
    shutil.rmtree(copy)


def _digest(data):
    return hashlib.sha256(repr(data).encode()).hexdigest()[:16]


def _run(*command, stdin=None):
    done = subprocess.run(
        command,
        input=stdin,
        cwd=ROOT,
        env=_ENVIRONMENT,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


if __name__ == "__main__":
    print(wheel())
