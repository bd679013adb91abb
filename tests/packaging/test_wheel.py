"""The wheel, alone in a new environment outside the checkout."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from jupyter_mcp.hosts import HOSTS
from jupyter_mcp.version import __version__
from support.entries import start_entry
from support.homes import environment
from support.hosts import HttpHost, text_of
from support.kernels import Kernel
from support.programs import ROOT
from support.servers import JupyterServer
from support.wheel import wheel, wheel_python

SERVE = """
stock = {"tent": 3}

def count(product: str) -> dict:
    print("looked")
    return {"left": stock[product]}

%mcp serve count --port 0
"""


@pytest.fixture
def python(home, monkeypatch):
    """Makes kernels start from the wheel's environment."""
    python = wheel_python("jupyter-server")
    monkeypatch.setattr(sys, "executable", str(python))
    return python


def jupyter(python, home, *words):
    command = [python.with_name("jupyter" + python.suffix), *words]
    env = environment(home, PYTHONUTF8="1")
    return subprocess.check_output(command, cwd=home, env=env, encoding="utf-8")


def test_it_holds_the_package_and_what_switches_it_on_and_nothing_else():
    names = zipfile.ZipFile(wheel()).namelist()
    assert all(name.startswith("jupyter_mcp") for name in names)
    for part in ("py.typed", "etc/ipython/startup/", "jupyter_server_config.d/", "remoteEntry"):
        assert any(part in name for name in names), part
    assert {"jupyter_mcp/static/view.html", "jupyter_mcp/static/vega.js"} <= set(names)


def test_the_extension_has_the_version_of_the_package():
    installed = f"jupyter_mcp_magics-{__version__}.data/data/share/jupyter/labextensions"
    package = zipfile.ZipFile(wheel()).read(f"{installed}/jupyter-mcp-magics/package.json")
    assert json.loads(package)["version"] == __version__


def test_a_kernel_that_never_uses_the_magics_imports_nothing_of_ours(home, python):
    kernel = Kernel(home)
    try:
        kernel.run("import sys\n%time 1 + 1")
        assert kernel.value("[m for m in sys.modules if m.startswith('jupyter_mcp')]") == []
        assert "serve" in kernel.run("%mcp help").text
    finally:
        kernel.close()


def test_it_does_the_main_job_with_no_library_for_data(home, python):
    jupyter(python, home, "mcp", "install", "claude-desktop")
    entry = json.loads(HOSTS["claude-desktop"].file().read_bytes())["mcpServers"]["jupyter-mcp"]
    assert entry["command"] == str(python)
    token = jupyter(python, home, "mcp", "token").strip()
    server = JupyterServer(home, python=python)
    try:
        notebook = server.open()
        notebook.run("import importlib.util, jupyter_mcp")
        assert notebook.value("jupyter_mcp.__file__").startswith(f"{python.parents[1]}{os.sep}")
        optional = ["pandas", "polars", "pyarrow", "numpy", "matplotlib"]
        assert not notebook.value(f"any(map(importlib.util.find_spec, {optional}))")

        port = re.search(r"http://127.0.0.1:\d+/mcp", notebook.run(SERVE).text)[0]
        hosts = start_entry(home, entry), HttpHost(f"{server.url}mcp", token), HttpHost(port, token)
        for host in hosts:
            with host:
                assert json.loads(text_of(host.call("count", product="tent"))) == {"left": 3}
        assert "left" in jupyter(python, home, "mcp", "call", "count", "product=tent")

        search = str(ROOT / "notebooks" / "search_server.py")
        notebook.run(f"%mcp connect search -- python '{search}'")
        assert "Torgersen" in notebook.run("%%mcp_call search query\nPalmer Station").text
        assert "left" in notebook.run("%mcp_call self count product=tent").text
    finally:
        server.close()
