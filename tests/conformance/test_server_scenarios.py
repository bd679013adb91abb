"""The official conformance suite's server scenarios, against `server.ipynb`."""

import json
import subprocess
from pathlib import Path

import pytest

from support.kernels import Kernel
from support.programs import require

NOTEBOOK = Path(__file__).with_name("server.ipynb")
TASK_SCENARIOS = [
    "lifecycle",
    "capability-negotiation",
    "wire-fields",
    "request-state-removal",
    "mrtr-input",
    "request-headers",
    "dispatch-and-envelope",
    "required-task-error",
    "mrtr-composition",
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    require("conformance")
    kernel = Kernel(tmp_path_factory.mktemp("home"))
    try:
        kernel.run(f'%run "{NOTEBOOK}"')
        yield kernel.value("server.url")
    finally:
        kernel.close()


def passed(url, folder, *arguments):
    """How many checks passed. None may fail or warn."""
    command = [require("conformance"), "server", "--url", url, "-o", folder, *arguments]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=folder, check=False)
    checks = [c for file in folder.rglob("checks.json") for c in json.loads(file.read_bytes())]
    faults = [c for c in checks if c["status"] in ("FAILURE", "WARNING")]
    assert [(check["id"], check.get("errorMessage")) for check in faults] == []
    assert run.returncode == 0, run.stdout + run.stderr
    return sum(check["status"] == "SUCCESS" for check in checks)


@pytest.mark.parametrize(("version", "checks"), [("2025-11-25", 84), ("2026-07-28", 152)])
def test_every_check_of_a_version_passes(url, tmp_path, version, checks):
    assert passed(url, tmp_path, "--suite", "all", "--spec-version", version) >= checks


@pytest.mark.parametrize("scenario", TASK_SCENARIOS)
def test_every_check_of_the_tasks_extension_passes(url, tmp_path, scenario):
    assert passed(url, tmp_path, "--scenario", f"tasks-{scenario}") > 0
