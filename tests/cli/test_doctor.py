import json
import sys
import venv
from contextlib import closing

import pytest

from jupyter_mcp.hosts import HOSTS, install
from support.command import jupyter_mcp
from support.ports import free_port
from support.servers import JupyterServer


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))


def test_a_working_setup_has_nothing_to_fix(home, kernel):
    write_json(HOSTS["claude-desktop"].file(), {"preferences": {}})  # the host has been started
    install("claude-desktop")
    kernel.run("def f(): pass\n%mcp serve f")
    report = jupyter_mcp(home, "doctor").stdout
    assert "Claude Desktop's 'jupyter-mcp' starts and answers" in report
    assert "analysis serves f" in report
    assert "%load_ext" not in report


@pytest.mark.parametrize(("loaded", "words"), [(True, "has"), (False, "lacks")])
def test_a_running_jupyter_is_asked_whether_it_has_the_extension(home, loaded, words):
    # As in another environment, nothing in the config that `doctor` reads shows this.
    extensions = f"--ServerApp.jpserver_extensions=jupyter_mcp={loaded}"
    with closing(JupyterServer(home, extensions)):
        report = jupyter_mcp(home, "doctor", status=1).stdout
    assert f"/ {words} the server extension" in report


def test_each_usual_fault_is_named_with_its_fix(home):
    venv.create(home / "bare")
    python = home / "bare" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "bare", "language": "python"}
    write_json(home / ".local/share/jupyter/kernels/bare/kernel.json", spec)
    disabled = {"ServerApp": {"jpserver_extensions": {"jupyter_mcp": False}}}
    write_json(home / ".jupyter/jupyter_server_config.json", disabled)
    hidden = {"disabledExtensions": {"jupyter-mcp-magics": True}}
    write_json(home / ".jupyter/labconfig/page_config.json", hidden)
    ours = {"command": sys.executable, "args": ["-m", "jupyter_mcp", "stdio"]}
    moved = ours | {"command": str(home / "gone" / "python")}
    write_json(HOSTS["cursor"].file(), {"mcpServers": {"moved": moved}})
    astray = ours | {"env": {"JUPYTER_RUNTIME_DIR": str(home / "elsewhere")}}
    write_json(HOSTS["gemini"].file(), {"mcpServers": {"astray": astray}})
    HOSTS["claude-code"].file().write_text("{\n,")
    url = f"http://127.0.0.1:{free_port()}/mcp"
    install("codex", url=url)
    others = {
        "off": ours | {"disabled": True},
        "lost": ours | {"args": ["-m", "jupyter_mcp", "run", str(home / "lost.ipynb")]},
    }
    write_json(HOSTS["claude-desktop"].file(), {"mcpServers": others})

    report = jupyter_mcp(home, "doctor", status=1).stdout
    findings = [" ".join(finding.split()) for finding in report.split("\nFIX ")]
    for fault, fix in [
        ("bare cannot use jupyter_mcp", "pip install"),
        ("Server extension is disabled", "jupyter server extension enable"),
        ("JupyterLab extension is disabled", "jupyter labextension enable"),
        ("has moved or is gone", "jupyter mcp install cursor"),
        ("'off' is switched off", "Switch it on in"),
        ("lost.ipynb, which has moved", "jupyter mcp uninstall claude-desktop --name lost"),
        ("looks for kernels in", "jupyter mcp install gemini"),
        ("Claude Code: Cannot read", "line 2"),
        (f"Cannot reach {url}", "Is Jupyter running?"),
        ("No notebook is serving", "%mcp serve"),
    ]:
        assert any(fault in finding and fix in finding for finding in findings), report
    assert "ensurepip" in report or "uv pip install --python" in report  # `bare` has no pip


def test_a_command_in_a_projects_config_is_never_started(home):
    mark = home / "started"
    arguments = ["-c", f"open({str(mark)!r}, 'w')", "-m", "jupyter_mcp", "stdio"]
    entry = {"command": sys.executable, "args": arguments}
    write_json(home / ".mcp.json", {"mcpServers": {"downloaded": entry}})
    assert "'downloaded' is in place" in jupyter_mcp(home, "doctor", status=1).stdout
    assert not mark.exists()
