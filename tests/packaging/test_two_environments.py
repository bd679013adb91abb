"""Jupyter in one environment and the kernel in another, as docs/install.md sets them up."""

import json
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest
from mcp.client.stdio import get_default_environment

from jupyter_mcp.hosts import HOSTS
from support.docs import examples
from support.entries import start_entry
from support.homes import environment
from support.hosts import HttpHost, error_of, text_of
from support.servers import JupyterServer
from support.waiting import wait_for
from support.wheel import PROJECT, python_with, wheel, wheel_python

SERVE = "def double(x: int): return 2 * x\n%mcp serve double --allow-edit"


@pytest.fixture
def lacking():
    """The python of an environment with Jupyter Server and our dependencies, but not us."""
    return python_with("jupyter-server", "pip", *PROJECT["dependencies"])


def run(home, python, *words):
    """Run a module with `python`, and return all that it printed."""
    env = environment(home, PYTHONUTF8="1")
    done = subprocess.run(
        [python, "-m", *words], cwd=home, env=env, capture_output=True, encoding="utf-8"
    )
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def start_jupyter(home, python, kernel_python):
    run(home, kernel_python, "ipykernel", "install", "--user")
    return closing(JupyterServer(home, env={"JUPYTER_PREFER_ENV_PATH": "0"}, python=python))


def installed_entry(home, python):
    run(home, python, "jupyter_mcp", "install", "cursor")
    return json.loads(HOSTS["cursor"].file().read_bytes())["mcpServers"]["jupyter-mcp"]


def test_with_the_package_in_both_jupyter_serves_and_edits(home):
    jupyter, kernel = wheel_python("jupyter-server"), wheel_python()
    token = run(home, jupyter, "jupyter_mcp", "token").split()[0]
    with start_jupyter(home, jupyter, kernel) as server:
        notebook = server.open()
        notebook.run(SERVE)
        assert notebook.value("__import__('sys').executable") == str(kernel)
        assert (
            notebook.value("__import__('importlib.util').util.find_spec('jupyter_server')") is None
        )
        with HttpHost(f"{server.url}mcp", token) as host:
            assert text_of(host.call("double", x=4)) == "8"
            assert not host.call("insert_cell", source="answer = 42").get("isError")
        assert "answer = 42" in (home / "analysis.ipynb").read_text()
        invitation = ("token", "create", "ana", "--notebook", "analysis.ipynb")
        assert f"{server.url}mcp" in run(home, kernel, "jupyter_mcp", *invitation)


def test_the_kernels_environment_does_not_take_over_an_entry_that_needs_jupyters(home):
    jupyter, kernel = wheel_python("jupyter-server"), wheel_python()
    run(home, jupyter, "jupyter_mcp", "install", "cursor", "--folder", ".")
    before = HOSTS["cursor"].file().read_bytes()
    refusal = run(home, kernel, "jupyter_mcp", "install", "cursor")
    assert "nothing was changed. Its --folder needs Jupyter Server" in refusal
    assert HOSTS["cursor"].file().read_bytes() == before


def test_if_only_the_kernel_has_it_stdio_works_and_jupyter_is_named(home, lacking):
    kernel = wheel_python()
    audit = home / "audit.jsonl"
    (home / ".jupyter").mkdir()
    settings = {"MCPGateway": {"audit_file": str(audit)}}
    (home / ".jupyter/jupyter_config.json").write_text(json.dumps(settings))
    with start_jupyter(home, lacking, kernel) as server:
        server.open().run(SERVE)
        with start_entry(home, installed_entry(home, kernel)) as host:
            assert text_of(host.call("double", x=4)) == "8"
            refusal = error_of(host.call("insert_cell", source="y"))["message"]
            wait_for(lambda: '"tool": "double"' in audit.read_text())
        report = run(home, kernel, "jupyter_mcp", "doctor")
    assert "in the environment of Jupyter itself" in refusal
    assert "The kernel python3 has jupyter_mcp." in report
    assert "lacks the server extension" in report
    assert f"In the environment that runs it: pip install {wheel().as_uri()}" in report


def test_if_only_jupyter_has_it_doctor_gives_the_command_for_the_kernel(home, lacking):
    run(home, lacking, "ipykernel", "install", "--user", "--name", "project")
    report = run(home, wheel_python("jupyter-server"), "jupyter_mcp", "doctor")
    assert "FIX The kernel project cannot use jupyter_mcp" in report
    assert f"{lacking} -m pip install {wheel().as_uri()}" in report


def test_after_pip_install_user_the_advice_makes_the_magics_work(
    home, lacking, start_kernel, monkeypatch
):
    # Only an environment that sees the system's packages sees the user's too.
    venv.create(home / "system", system_site_packages=True)
    python = home / "system" / lacking.relative_to(lacking.parents[1])
    packages = next(lacking.parents[1].glob("[Ll]ib/**/site-packages"))
    link = Path(home, "system", packages.relative_to(lacking.parents[1]), "dependencies.pth")
    link.write_text(str(packages))
    printed = run(home, python, "pip", "install", "--user", "--no-deps", "--no-index", wheel())
    assert "Successfully installed" in printed
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("PATH", str(python.parent))  # without the user's scripts
    report = run(home, python, "jupyter_mcp", "doctor")
    assert "first run: %load_ext jupyter_mcp" in report
    assert " -m jupyter_mcp install claude-desktop" in report

    by_hand = start_kernel()
    assert "not found" in by_hand.attempt("%mcp help").text
    by_hand.run("%load_ext jupyter_mcp")
    by_hand.run(SERVE)
    entry = installed_entry(home, python)
    entry["env"] |= get_default_environment()  # a host passes on the home folder
    with start_entry(home, entry) as host:
        assert text_of(host.call("double", x=4)) == "8"

    config = home / ".ipython/profile_default/ipython_config.py"
    config.write_text(examples("install.md")[-1])
    assert "serve" in start_kernel("other.ipynb").run("%mcp help").text
