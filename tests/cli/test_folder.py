"""`stdio --folder` with no Jupyter running, and `jupyter mcp open`."""

import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
from jupyter_server.auth import passwd

from support import web
from support.cells import saved_cells, succeed, write_notebook
from support.folders import FLAGS, analyse_sales
from support.homes import environment
from support.hosts import StdioHost, error_of
from support.ports import free_port
from support.waiting import wait_for


def records(home):
    return list(home.glob("runtime/jpserver-*.json"))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def command(home, *words, **env):
    line = [sys.executable, "-m", "jupyter_mcp", *words]
    return subprocess.run(
        line, env=environment(home, **env), cwd=home, input="", capture_output=True, text=True
    )


def test_a_host_goes_from_one_csv_to_a_notebook_in_a_server_that_then_ends(home):
    folder = home / "my data"
    folder.mkdir()
    (home / ".jupyter").mkdir()
    (home / ".jupyter/jupyter_config.py").write_text(
        "c.MCPGateway.folder_idle_seconds = 2\nc.IdentityProvider.token = ''"
    )
    with StdioHost(home, "--folder", str(folder), *FLAGS) as host:
        assert "open_notebook" in host.tools()
        assert not records(home)
        said = analyse_sales(host, home, folder)
        [server] = (json.loads(record.read_bytes()) for record in records(home))
        process = psutil.Process(server["pid"])
        assert server["url"].startswith("http://127.0.0.1:")
        assert web.get(f"{server['url']}api/contents").status_code == 403

        succeed(host, "open_notebook", path="long.ipynb", create=True)
        said["env"] = succeed(host, "run_python", code="import os; str(os.environ)")
        shown = command(home, "open", BROWSER=f"{sys.executable} -c pass %s").stdout
        assert shown == f"Opened {server['url']}lab\n"
        assert server["token"] not in str([said, shown, process.cmdline()])
        [page] = home.glob("runtime/mcp-folders/*.html")
        login = re.search('url=(.*)"', page.read_text())[1]
        assert web.get(login).status_code == 200
        named = write_notebook(folder / "draft #1.ipynb")
        shown = command(home, "open", str(named), BROWSER=f"{sys.executable} -c pass %s").stdout
        assert f"{server['url']}lab/tree/draft%20%231.ipynb" in shown

        # This cell is still running well after the host has left, and the idle time has passed.
        source = "open('began', 'w').close(); import time; time.sleep(4); print('ended')"
        host.begin("run_cells", source=source)
        wait_for((folder / "began").exists)
    wait_for(lambda: not records(home))
    [cell] = saved_cells(folder / "long.ipynb").values()
    assert cell.outputs[0].text == "ended\n"


def test_a_running_jupyter_that_cannot_be_used_is_named_with_the_fix(home):
    """No second server is started, since it could overwrite what is open in the first."""
    password = f"--PasswordIdentityProvider.hashed_password={passwd('secret', 'sha256')}"
    cases = {
        "has not loaded": ["--ServerApp.jpserver_extensions=jupyter_mcp=False"],
        "has a password and no token": [password, "--IdentityProvider.token="],
    }

    def refusal(cause):
        folder = home / cause
        folder.mkdir()
        line = [sys.executable, "-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1"]
        line += [f"--port={(port := free_port())}", *cases[cause]]
        server = psutil.Popen(line, env=environment(folder), cwd=folder, stderr=subprocess.DEVNULL)
        try:
            with StdioHost(folder, "--folder", str(folder), *FLAGS) as host:
                wait_for(lambda: records(folder) and is_listening(port))
                message = error_of(host.call("list_notebooks"))["message"]
            assert (cause in message, f":{port}/" in message, len(records(folder))) == (
                True,
                True,
                1,
            )
        finally:
            server.kill()
            server.wait()

    with ThreadPoolExecutor() as pool:
        list(pool.map(refusal, cases))


def test_a_mistaken_command_line_is_refused_with_its_cause(home):
    for words, cause in [
        (["stdio", "--folder", "missing"], "is not a folder"),
        (["stdio", "--allow-exec"], "needs --folder"),
        (["open"], "Name the folder or notebook"),
        (["open", "missing.ipynb"], "does not exist"),
    ]:
        run = command(home, *words)
        assert (run.returncode, cause in run.stderr) == (1, True)
