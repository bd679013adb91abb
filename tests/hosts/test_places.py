"""`install` writes the file that the host reads, and says when the host will not use it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from jupyter_mcp.cli.doctor import _check_config
from jupyter_mcp.hosts import HOSTS, claude_desktop, install, read_servers, uninstall
from support.systems import needs

OTHER = '{"mcpServers": {"files": {"command": "npx"}}}'
NAME = "claude_desktop_config.json"
PRIVATE = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude"
ENTERPRISE = "AppData/Local/Packages/AnthropicPBC.Claude_fnn82j28hfe8t/LocalCache/Roaming/Claude"
MOVED = "AppData/Local/Claude-Data/claude_pzs8sxrjxfjjc"


def doctor_faults(host="claude-desktop"):
    findings = _check_config(HOSTS[host], HOSTS[host].scope)
    return " ".join(finding.fact for finding in findings if not finding.ok)


@pytest.fixture(autouse=True)
def no_real_host(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("jupyter_mcp.cli.doctor._try_entry", lambda *_: "is not started here")


@pytest.mark.parametrize(
    ("files", "folders", "expected"),
    [
        ([PRIVATE, MOVED], [], MOVED),
        ([], [PRIVATE, MOVED], MOVED),
        ([PRIVATE], [], PRIVATE),
        ([ENTERPRISE], [PRIVATE], ENTERPRISE),
        ([], [PRIVATE], None),
    ],
)
def test_claude_desktop_gets_the_file_that_it_reads(home, write, files, folders, expected):
    classic = write(HOSTS["claude-desktop"].file(), OTHER)
    for folder in folders:
        (home / folder).mkdir(parents=True)
    for folder in files:
        write(home / folder / NAME, OTHER)
    install("claude-desktop")
    changed = [path for path in home.rglob(NAME) if "jupyter-mcp" in path.read_text("utf-8")]
    assert changed == [home / expected / NAME if expected else classic]


@pytest.mark.parametrize("host", ["claude-desktop", "cursor", "vscode", "codex", "gemini"])
def test_a_host_that_is_not_here_is_named_until_it_has_been_started(write, host):
    for _ in range(2):  # the file from the first time is no sign of the host
        assert "was not found on this system" in install(host)
    assert "was not found" in doctor_faults(host)
    write(HOSTS[host].user_file().with_name("state"), "")
    assert "Warning" not in install(host)
    assert not doctor_faults(host)


@needs("Linux", "a copy of a program that runs anywhere")
def test_a_running_claude_desktop_is_warned_of(home, monkeypatch):
    program = home / "stand-in"  # under its real name, tests in other processes would see it too
    monkeypatch.setattr(claude_desktop, "_PROGRAM", re.compile(re.escape(str(program))))
    shutil.copy("/bin/sh", program)
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        assert "erases a new entry" in install("claude-desktop")
        assert "erases a new entry" in doctor_faults()
        os.utime(HOSTS["claude-desktop"].file(), (0, 0))  # as if it had started after the change
        assert not doctor_faults()
    assert "erases" not in install("claude-desktop")


@pytest.mark.parametrize(
    ("program", "is_desktop"),
    [
        (r"C:\Program Files\WindowsApps\Claude_4.29.0.0_x64__pzs8sxrjxfjjc\app\claude.exe", True),
        (r"C:\Users\ana\AppData\Local\AnthropicClaude\app-3.6556.2\claude.exe", True),
        (r"C:\Users\ana\.local\bin\claude.exe", False),
        ("/Applications/Claude.app/Contents/MacOS/Claude", True),
        ("/Users/ana/.local/bin/claude", False),
    ],
)
def test_claude_code_is_not_taken_for_claude_desktop(program, is_desktop):
    assert bool(claude_desktop._PROGRAM.search(program)) == is_desktop


def test_a_folder_that_macos_guards_is_warned_of(home, write, monkeypatch):
    monkeypatch.setattr(claude_desktop, "running_since", lambda: None)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "macOS" not in install("claude-desktop")
    notebook = write(home / "Desktop" / "a.ipynb", "{}")
    assert "in ~/Desktop" in install("claude-desktop", run=notebook)
    monkeypatch.setattr(sys, "executable", str(home / "Documents/env/bin/python"))
    assert "in ~/Documents" in install("claude-desktop")
    assert "in ~/Documents" in doctor_faults()
    assert "macOS" not in install("claude-code")


def test_jupyter_ai_gets_lists_and_keeps_its_other_servers(home, project, write, monkeypatch):
    other = {"type": "http", "name": "wiki", "url": "https://wiki.example/mcp"}
    other["headers"] = [{"name": "X-Team", "value": "año"}]
    path = write(project / ".jupyter/mcp_settings.json", json.dumps({"mcp_servers": [other]}))
    (project / "below").mkdir()
    monkeypatch.chdir(project / "below")  # where a new file would hide the one above
    install("jupyter-ai")
    install("jupyter-ai")
    kept, ours = json.loads(path.read_bytes().decode("ascii"))["mcp_servers"]
    assert (kept, ours["name"], ours["command"]) == (other, "jupyter-mcp", sys.executable)
    assert {"name": "JUPYTER_RUNTIME_DIR", "value": str(home / "runtime")} in ours["env"]
    assert read_servers(str(path))["wiki"].headers == {"X-Team": "año"}
    uninstall("jupyter-ai")
    assert json.loads(path.read_bytes()) == {"mcp_servers": [other]}


def test_jupyter_ai_gets_no_file_above_the_root_of_jupyter(home, project, write):
    write(home / ".jupyter/mcp_settings.json", '{"mcp_servers": []}')
    server = {"pid": os.getpid(), "root_dir": str(project)}
    write(home / "runtime/jpserver-1.json", json.dumps(server))
    assert str(project / ".jupyter") in install("jupyter-ai")


def test_an_entry_that_vs_code_has_moved_is_followed_and_not_doubled(project, write):
    install("vscode")
    old = project / ".vscode/mcp.json"
    moved = {"mcpServers": json.loads(old.read_bytes())["servers"]}
    new = write(project / ".mcp.json", json.dumps(moved))
    write(old, '{"servers": {}}')
    assert str(new) in install("vscode")
    uninstall("vscode")
    assert "jupyter-mcp" not in old.read_text("utf-8") + new.read_text("utf-8")


def test_a_server_that_claude_code_has_disabled_is_skipped(project, write):
    servers = {name: {"command": "npx"} for name in ("on", "off")}
    config = {"mcpServers": servers, "projects": {str(project): {"disabledMcpServers": ["off"]}}}
    write(HOSTS["claude-code"].file(), json.dumps(config))
    assert list(read_servers("claude-code")) == ["on"]


def test_new_options_replace_the_old_and_kept_ones_are_mentioned(project):
    def arguments():
        return read_servers("cursor")["jupyter-mcp"].args[3:]

    install("cursor", folder=".", rights=["allow_exec"])
    assert "keeps the arguments" in install("cursor")
    assert arguments() == ["stdio", "--folder", str(project), "--allow-exec"]
    install("cursor", folder=".", rights=["allow_read"])
    assert arguments() == ["stdio", "--folder", str(project), "--allow-read"]
