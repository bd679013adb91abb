"""Entries that reach Jupyter on another system, and bundles.

SSH is a real server on loopback. Docker and WSL are scripts that take the same arguments.
"""

import getpass
import json
import os
import shlex
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts import HOSTS, claude_desktop, install, uninstall
from jupyter_mcp.hosts.bridges import Bridge
from jupyter_mcp.hosts.bundle import write_bundle
from support.command import jupyter_mcp
from support.daemons import run_daemon
from support.entries import start_entry
from support.homes import home_variables
from support.hosts import text_of
from support.kernels import Kernel
from support.ports import free_port
from support.programs import require
from support.systems import needs

pytestmark = needs("Linux", "sshd and shell scripts")


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """The variables of another user's home, in which a kernel serves `double`."""
    folder = tmp_path_factory.mktemp("far") / "Zoë's $HOME"
    variables = home_variables(folder)
    with closing(Kernel(folder)) as kernel:
        kernel.run("def double(n: int): return 2 * n\n%mcp serve double")
        yield {
            name: variables[name] for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "PATH")
        }


@pytest.fixture
def script(home, write, monkeypatch):
    """Puts a shell script on PATH."""
    monkeypatch.setenv("PATH", f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return lambda name, body: write(home / "bin" / name, f"#!/bin/sh\n{body}\n").chmod(0o755)


@pytest.fixture
def sshd(tmp_path, far, script, write):
    """A server that `ssh lab` logs in to."""
    server, client, port = require("sshd"), require("ssh"), free_port()
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # which only the system's service would create
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    variables = " ".join(f'"{name}={value}"' for name, value in far.items())
    settings = (
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
        f"StrictModes no\nPasswordAuthentication no\nPidFile none\nSetEnv {variables}\n"
    )
    known = write(tmp_path / "known", f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}")
    config = write(
        tmp_path / "ssh_config",
        f"HostName 127.0.0.1\nPort {port}\nUserKnownHostsFile {known}\nIdentitiesOnly yes\n"
        f"User {getpass.getuser()}\nHost lab\nIdentityFile {key}\n"
        f"Host locked\nIdentityFile none\n",
    )
    script("ssh", f'exec {client} -F {config} "$@"')  # ssh finds ~/.ssh without looking at HOME

    command = [server, "-D", "-e", "-f", write(tmp_path / "sshd_config", settings)]
    with run_daemon(command, port):
        yield


def entries(path=None):
    return json.loads((path or HOSTS["claude-desktop"].file()).read_bytes())["mcpServers"]


def doubles(home, entry):
    with start_entry(home, entry) as host:
        return text_of(host.call("double", n=21)) == "42"


def test_one_command_reaches_a_notebook_over_ssh(home, sshd):
    jupyter_mcp(home, "install", "claude-desktop", "--ssh", "lab")
    install("claude-desktop")
    assert list(entries()) == ["jupyter-lab", "jupyter-mcp"]
    assert doubles(home, entries()["jupyter-lab"])
    with pytest.raises(UsageError, match=r"(?s)Permission denied.*cannot answer a prompt"):
        install("claude-desktop", bridge=Bridge("ssh", "locked"))
    with pytest.raises(UsageError, match="--python PATH"):
        install("claude-desktop", bridge=Bridge("ssh", "lab"), python="/gone/python")
    uninstall("claude-desktop", bridge=Bridge("ssh", "lab"))
    assert list(entries()) == ["jupyter-mcp"]


def test_a_container_is_entered_with_docker_exec(home, far, script):
    variables = shlex.join(f"{name}={value}" for name, value in far.items())
    check = '[ "$1 $2 $3" = "exec -i box" ] || { echo "No such container" >&2; exit 1; }'
    script("docker", f'{check}\nshift 3\nexec /usr/bin/env -i {variables} "$@"')
    install("claude-desktop", bridge=Bridge("docker", "box"), python=sys.executable)
    assert doubles(home, entries()["jupyter-box"])
    for place, cause in [("gone", "No such container"), ("--privileged", "takes a name")]:
        with pytest.raises(UsageError, match=cause):
            install("claude-desktop", bridge=Bridge("docker", place))


def test_inside_wsl_the_config_of_windows_gets_an_entry_that_comes_back(
    home, far, script, write, monkeypatch
):
    variables = "APPDATA=C:\\Roaming\r\nLOCALAPPDATA=C:\\Local\r\n".encode("utf-16-le")
    script("cmd.exe", f"cat '{write(home / 'set', variables)}'")
    script("wslpath", f'echo "{home}/c/${{2#???}}"')
    script("wsl.exe", '[ "$1 $2 $3" = "--distribution Ubuntu --exec" ] && shift 3 && exec "$@"')
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", far["JUPYTER_RUNTIME_DIR"])
    claude_desktop._windows_folders.cache_clear()
    install("claude-desktop")
    install("claude-desktop")
    (entry,) = entries(home / "c/Roaming/Claude/claude_desktop_config.json").values()
    assert doubles(home, entry | {"env": {"PATH": os.environ["PATH"]}})


def test_an_entry_that_the_user_wrote_for_docker_is_left_alone(write):
    by_hand = {"command": "docker", "args": ["run", "-i", "image", "jupyter", "mcp", "stdio"]}
    write(HOSTS["claude-desktop"].file(), json.dumps({"mcpServers": {"mine": by_hand}}))
    install("claude-desktop")
    assert entries()["mine"] == by_hand


def test_a_bundle_passes_the_official_check_and_its_command_serves(home, far):
    runtime = {"JUPYTER_RUNTIME_DIR": far["JUPYTER_RUNTIME_DIR"]}
    jupyter_mcp(home, "install", "claude-desktop", "--bundle", "jupyter.mcpb", **runtime)
    assert not HOSTS["claude-desktop"].file().exists()
    with zipfile.ZipFile(home / "jupyter.mcpb") as bundle:
        manifest = Path(bundle.extract("manifest.json", home / "unpacked"))
    subprocess.run([require("mcpb"), "validate", manifest], check=True)
    assert doubles(home, json.loads(manifest.read_bytes())["server"]["mcp_config"])


@pytest.mark.parametrize(
    ("host", "file", "cause"),
    [("cursor", "a.mcpb", "Only claude-desktop"), ("claude-desktop", "a.ipynb", "end in .mcpb")],
)
def test_a_bundle_that_no_host_would_open_is_refused(project, host, file, cause):
    with pytest.raises(UsageError, match=cause):
        write_bundle(host, file)
    assert not (project / file).exists()
