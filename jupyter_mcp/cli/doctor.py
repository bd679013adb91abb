"""`jupyter mcp doctor`: start the commands that Jupyter and the hosts would, and report fixes."""

import json
import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import closing
from http import HTTPStatus
from importlib.util import find_spec
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.paths import jupyter_runtime_dir
from mcp.client.stdio import get_default_environment
from tornado.httpclient import HTTPClient, HTTPClientError

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.overview import when_nothing_serves
from jupyter_mcp.hosts import HOSTS, Host, ServerEntry
from jupyter_mcp.hosts.entries import entries_of
from jupyter_mcp.hosts.files import ConfigFile
from jupyter_mcp.hosts.known import Scope
from jupyter_mcp.hosts.obstacles import config_obstacles, entry_obstacles
from jupyter_mcp.hosts.ours import Target
from jupyter_mcp.hosts.remotes import OTHER_HOSTS, install_command
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.auth.ports import served_ports
from jupyter_mcp.redaction import scrub
from jupyter_mcp.system.installation import DISTRIBUTION, install_source
from jupyter_mcp.system.jupyter_servers import running_servers
from jupyter_mcp.version import __version__

_TIMEOUT_SECONDS = 60  # as long as a host waits
_KERNEL_PROBE = """
import os, jupyter_mcp
from IPython.core.application import ENV_CONFIG_DIRS, SYSTEM_CONFIG_DIRS
files = [folder + "/startup/jupyter-mcp.py" for folder in ENV_CONFIG_DIRS + SYSTEM_CONFIG_DIRS]
print(jupyter_mcp.__version__, any(map(os.path.exists, files)))
"""
_LIST_TOOLS_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "list_notebook_tools", "arguments": {}},
}


class _Finding(NamedTuple):
    """One line of the report. A finding that is `ok` may still have advice in `fix`."""

    fact: str
    fix: str | None = None
    ok: bool = False


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Changes nothing. Exits with status 1 if there is anything to fix."


def run(arguments: Namespace) -> int:
    print(f"jupyter_mcp {__version__}, in {sys.executable}")
    healthy = True
    for finding in chain(
        _check_kernels(),
        _check_extensions(),
        _check_running_servers(),
        _check_hosts(),
        _check_notebooks(),
    ):
        print(scrub(f"{'ok ' if finding.ok else 'FIX'} {finding.fact}"), flush=True)
        if finding.fix:
            print(f"    {finding.fix}")
        healthy &= finding.ok
    return 0 if healthy else 1


def _advise_command(*words: str) -> str:
    """Return the advice to run a command, quoted for this platform's shell."""
    # Windows' shells do not take single quotes, which shlex puts around any path with a backslash.
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"Run: {join(words)}"


def _advise_subcommand(*words: str) -> str:
    """Return the advice to run `jupyter mcp`, which after `pip install --user` may be off PATH."""
    is_on_path = shutil.which("jupyter-mcp")
    command = ("jupyter", "mcp") if is_on_path else (sys.executable, "-m", "jupyter_mcp")
    return _advise_command(*command, *words)


def _check_kernels() -> Iterator[_Finding]:
    """Check each installed kernelspec that starts ipykernel."""
    for name, found in sorted(KernelSpecManager().get_all_specs().items()):
        match found["spec"]["argv"]:
            case [python, *words] if "ipykernel_launcher" in words and "-m" in words:
                # Jupyter replaces a bare "python" with its own interpreter.
                major, minor = sys.version_info[:2]
                if python in ("python", f"python{major}", f"python{major}.{minor}"):
                    python = sys.executable
                # ipykernel adds this option for its debugger, and the advice is simpler without.
                options = [w for w in words[: words.index("-m")] if w != "-Xfrozen_modules=off"]
                yield _check_kernel(name, [python, *options])


def _check_kernel(name: str, python: list[str]) -> _Finding:
    """Check that the interpreter command `python` can import this version of jupyter_mcp."""
    if not shutil.which(python[0]):
        fact = f"The kernel {name} starts {python[0]}, which is gone."
        return _Finding(fact, _advise_command("jupyter", "kernelspec", "remove", name))
    try:
        version, loads_at_startup = _command_output([*python, "-c", _KERNEL_PROBE]).split()[-2:]
    except UsageError as error:
        return _Finding(
            f"The kernel {name} cannot use jupyter_mcp: {error}", _install_advice(python)
        )
    if version != __version__:
        fact = f"The kernel {name} has jupyter_mcp {version}, not {__version__}."
        return _Finding(fact, _install_advice(python))
    fact = f"The kernel {name} has jupyter_mcp."
    advice = "If a notebook does not find %mcp, first run: %load_ext jupyter_mcp"
    return _Finding(fact, None if loads_at_startup == "True" else advice, ok=True)


def _install_advice(python: list[str]) -> str:
    """Return the commands that install jupyter_mcp for an interpreter, which may lack pip."""
    with_pip = _advise_command(*python, "-m", "pip", "install", install_source())
    try:
        _command_output([*python, "-c", "import pip"])
    except UsageError:  # as in an environment that uv made
        if shutil.which("uv") and len(python) == 1:
            return _advise_command("uv", "pip", "install", "--python", *python, install_source())
        return f"{_advise_command(*python, '-m', 'ensurepip')}\n    {with_pip}"
    return with_pip


def _check_extensions() -> Iterator[_Finding]:
    """Check that this environment's config enables the server and JupyterLab extensions."""
    elsewhere = f"If you run it from another environment, run there: pip install {install_source()}"
    if not find_spec("jupyter_server"):
        yield _Finding(f"Jupyter Server is not installed in {sys.prefix}.", elsewhere, ok=True)
        return
    from jupyter_server.serverapp import ServerApp
    from jupyter_server.services.config.manager import ConfigManager

    server = ServerApp()
    server.load_config_file()
    server.find_server_extensions()
    if server.jpserver_extensions.get("jupyter_mcp"):
        fact = f"A Jupyter that is started from {sys.prefix} loads the server extension."
        advice = None
        if not find_spec("jupyterlab"):  # which Notebook 7 needs too
            fact = f"JupyterLab is not installed in {sys.prefix}."
            advice = elsewhere
        yield _Finding(fact, advice, ok=True)
    else:
        fix = "Run: jupyter server extension enable --user jupyter_mcp"
        yield _Finding("The Jupyter Server extension is disabled.", fix)
    page = ConfigManager(config_dir_name="labconfig").get("page_config")
    if page.get("disabledExtensions", {}).get(DISTRIBUTION):
        fix = f"Run: jupyter labextension enable {DISTRIBUTION}"
        yield _Finding("The JupyterLab extension is disabled.", fix)


def _check_running_servers() -> Iterator[_Finding]:
    """Ask each running Jupyter Server for the extension, as its environment may not be this one."""
    for server in running_servers():
        subject = f"The Jupyter at {server['url']}"
        match _tab_route_status(server["url"], server["token"]):
            case HTTPStatus.METHOD_NOT_ALLOWED:
                yield _Finding(f"{subject} has the server extension.", ok=True)
            case HTTPStatus.NOT_FOUND:
                yield _Finding(
                    f"{subject} lacks the server extension, so it has no panel, no /mcp and no "
                    "cell tools.",
                    "Restart it. If that does not help, install the package and restart it again.\n"
                    f"    In the environment that runs it: pip install {install_source()}",
                )
            case _:
                yield _Finding(f"{subject} did not say whether it has the extension.", ok=True)


def _tab_route_status(url: str, token: str) -> int | None:
    """Return the HTTP status of a HEAD request to the tab route, or None if there is no reply.

    The route allows only a websocket, so the status is 405 with the extension and 404 without.
    """
    route = f"{url}jupyter-mcp/tab/{UUID(int=0)}"
    headers = {"Authorization": f"token {token}"} if token else {}
    try:
        with closing(HTTPClient()) as client:
            return client.fetch(route, method="HEAD", headers=headers, follow_redirects=False).code
    except HTTPClientError as error:
        return error.code
    except (OSError, ValueError):  # such as a self-signed certificate, or a Unix socket
        return None


def _check_hosts() -> Iterator[_Finding]:
    has_findings = False
    for host in HOSTS.values():
        for scope in host.scopes:
            for finding in _check_config(host, scope):
                has_findings = True
                yield finding
    if not has_findings:
        fix = f"{_advise_subcommand('install', 'claude-desktop')}\n    ({OTHER_HOSTS})"
        yield _Finding("No host has an entry for your notebooks.", fix)


def _check_config(host: Host, scope: Scope) -> Iterator[_Finding]:
    """Check each jupyter_mcp entry in one config file of a host."""
    try:
        config = ConfigFile(host, host.file(scope))
    except UsageError as error:
        yield _Finding(f"{host.title}: {error}")
        return
    entries = entries_of(config)
    # Several hosts read `.mcp.json`, so an entry there does not mean that this host is expected.
    if scope in ("user", host.scope) and config.has_our_entry:
        yield from starmap(_Finding, config_obstacles(config))
    for name, raw_entry in config.servers.items():
        if not (target := Target.of(raw_entry)):
            continue
        subject = f"{host.title}'s {name!r}"
        entry = entries.get(name)
        options = [host.name, *(["--scope", scope] if scope != host.scope else [])]
        yield from starmap(_Finding, entry_obstacles(host, raw_entry))
        notebook_here = None if target.bridge else target.notebook
        if not entry:
            yield _Finding(f"{subject} is switched off.", f"Switch it on in {config.path}")
        elif notebook_here and not Path(entry.cwd or "", notebook_here).exists():
            fix = _advise_subcommand("uninstall", *options, "--name", name)
            fact = f"{subject} runs {target.notebook}, which has moved or is gone."
            yield _Finding(fact, f"{fix}\n    Then install it from its new place.")
        else:
            options += ["--url", target.url] if target.url else []
            options += ["--run", target.notebook] if target.notebook else []
            options += [f"--{target.bridge.program}", target.bridge.place] if target.bridge else []
            try:
                yield _Finding(f"{subject} {_try_entry(entry, target, scope)}.", ok=True)
            except UsageError as error:
                fix = _advise_subcommand("install", *options)
                yield _Finding(f"{subject} fails: {error}", fix)


def _try_entry(entry: ServerEntry, target: Target, scope: Scope) -> str:
    """Return a phrase that says how far the entry was tested, or raise `UsageError` if it fails."""
    if entry.problem or not entry.command:
        raise UsageError(entry.problem)
    if not shutil.which(entry.command):
        raise UsageError(f"it starts {entry.command}, which has moved or is gone.")
    runtime = entry.env.get("JUPYTER_RUNTIME_DIR", jupyter_runtime_dir())
    if target == Target() and Path(runtime).resolve() != Path(jupyter_runtime_dir()).resolve():
        raise UsageError(f"it looks for kernels in {runtime}, not {jupyter_runtime_dir()}.")
    if scope == "project" or target.notebook:
        # A check must not run a notebook, or a command from a downloaded project's config.
        return "is in place"
    _round_trip([entry.command, *entry.args], entry.env)
    return "starts and answers"


def _check_notebooks() -> Iterator[_Finding]:
    """List the serving notebooks and their tools, as a host would see them."""
    entry = Target().entry()
    try:
        served = _round_trip([entry["command"], *entry["args"]], entry["env"])
    except UsageError as error:
        yield _Finding(f"`jupyter mcp stdio` fails: {error}")
        return
    for notebook in served["notebooks"]:
        tools = [tool["name"] for tool in served["tools"] if notebook["name"] in tool["notebooks"]]
        yield _Finding(f"{notebook['name']} serves {', '.join(tools) or 'no tools'}.", ok=True)
    live = {notebook.get("path") for notebook in served["notebooks"]}
    headless = [(url, path) for url, path in served_ports() if path and path not in live]
    for url, path in headless:
        yield _Finding(
            f"{Path(path).name} is served only at {url}, so a host needs an entry for that URL.",
            f"Run ({OTHER_HOSTS}): {install_command(url)}",
            ok=True,
        )
    for note in served.get("notes", ()):
        if not (headless and note == when_nothing_serves(OWNER)):
            yield _Finding(note)


def _round_trip(command: list[str], env: Mapping[str, str]) -> Any:
    """Start `command` in a host's minimal environment, and return `list_notebook_tools`' result."""
    output = _command_output(
        command, f"{json.dumps(_LIST_TOOLS_CALL)}\n", get_default_environment() | dict(env)
    )
    try:
        reply = json.loads(output)
        if "error" in reply:
            raise UsageError(reply["error"]["message"])
        return json.loads(reply["result"]["content"][0]["text"])
    except ValueError:
        raise UsageError(f"it prints {output[:200]!r}, which is not MCP.") from None


def _command_output(
    command: list[str], stdin: str = "", env: Mapping[str, str] | None = None
) -> str:
    """Run `command` and return its stdout. Raise `UsageError` with the reason if it fails."""
    try:
        process = subprocess.run(
            command,
            input=stdin,
            env=env,
            cwd=Path.cwd().anchor,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        last = error.stderr.strip().rpartition("\n")[2]
        raise UsageError(last or f"it exits with {error.returncode}.") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"it gives no answer in {_TIMEOUT_SECONDS} s.") from None
    except OSError as error:
        raise UsageError(f"it cannot be started: {error.strerror}.") from None
    return process.stdout
