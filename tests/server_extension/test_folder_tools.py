"""The tools of `--folder` in a Jupyter Server that the user started, at `/mcp` and over stdio."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import websocket

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.folder import FOLDER_TOOLS
from jupyter_mcp.gateway.wait_reports import REPORT_SECONDS
from jupyter_mcp.protocol import folder as folder_module
from jupyter_mcp.protocol.auth.tokens import Tokens
from support.browser import Tab, chromium, start_app
from support.cells import change, open_socket, saved_cells, succeed, write_notebook
from support.docs import examples
from support.folders import FLAGS, analyse_sales
from support.homes import home_variables
from support.hosts import MODERN, HttpHost, RpcError, StdioHost, error_of, text_of
from support.waiting import wait_for

# A kernel that cannot import the package, as in another environment.
BARE_KERNEL = """import runpy, sys
sys.modules["jupyter_mcp"] = None
runpy.run_module("ipykernel_launcher", run_name="__main__")"""
DECLINE = {"action": "decline"}
SLOW_EXIT = """import atexit, pathlib, time
atexit.register(time.sleep, {seconds})
atexit.register(pathlib.Path("exiting").touch)"""
# While the file exists, Jupyter Server's new IOPub sockets are slow to find a restarted kernel.
SLOW_IOPUB = """
import os, zmq
def connect(socket, address, connect=zmq.Socket.connect):
    if socket.type == zmq.SUB and os.path.exists("slow-iopub"):
        socket.reconnect_ivl = 2000
    return connect(socket, address)
zmq.Socket.connect = connect"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    home = tmp_path_factory.mktemp("home").resolve()
    for name in ("analysis", ".jupyter", ".local/share/jupyter/kernels/bare"):
        (home / name).mkdir(parents=True)
    [settings] = examples("folder.md")
    settings += "c.MCPGateway.folder_max_kernels = 2"
    # However slow the machine, a host that declines has done so at once.
    settings += "\nfrom jupyter_mcp.kernel import forms\nforms._READING_SECONDS = 3600"
    (home / ".jupyter/jupyter_server_config.py").write_text(settings + SLOW_IOPUB)
    argv = [sys.executable, "-c", BARE_KERNEL, "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Bare", "language": "python"}
    (home / ".local/share/jupyter/kernels/bare/kernel.json").write_text(json.dumps(spec))
    with closing(start_app(home)) as server:
        yield server


@pytest.fixture(scope="module")
def folder(jupyter):
    return jupyter.home / "analysis"


@pytest.fixture(scope="module")
def host(jupyter):
    """The owner's host at the endpoint, with `work.ipynb` open."""
    with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
        succeed(host, "open_notebook", path="work.ipynb", create=True)
        yield host


@pytest.fixture(scope="module")
def open_tab(jupyter):
    """Show a notebook, in the one browser tab that the module's tests share."""
    tabs = []

    def open_tab(path):
        if not tabs:
            tabs.append(Tab(browser, jupyter, path))
            return tabs[0]
        tabs[0].command("application:close-all")
        with tabs[0].page.expect_websocket(lambda socket: "/jupyter-mcp/tab/" in socket.url):
            tabs[0].command("docmanager:open", path=path)
        return tabs[0]

    with chromium() as browser:
        yield open_tab


def refusal(host, tool, **arguments):
    error = error_of(host.call(tool, **arguments))
    return f"{error['code']}: {error['message']}"


def sessions(jupyter):
    return {session["path"]: session for session in jupyter.api.get("api/sessions").json()}


def test_the_rights_outlast_what_a_cell_does_and_any_restart(jupyter, host):
    def still_works():
        assert "42" in succeed(host, "run_python", code="6 * 7")
        assert "def mine" in succeed(host, "read_notebook")

    succeed(host, "run_cells", source="def mine(): return 1\n%mcp serve mine --only mine")
    assert "mine" in host.tools()
    still_works()
    source = "%mcp stop\nimport jupyter_mcp\njupyter_mcp.serve().stop()\n%reset -f\n%mcp status"
    said = succeed(host, "run_cells", source=source)
    assert ("keeps its rights" in said, "have its rights here" in said) == (True, True)
    assert "mine" not in host.tools()
    still_works()
    assert "KERNEL_DIED" in refusal(host, "run_python", code="import os; os._exit(1)")
    kernel_id = sessions(jupyter)["analysis/work.ipynb"]["kernel"]["id"]
    jupyter.api.post(f"api/kernels/{kernel_id}/restart").raise_for_status()
    still_works()


def test_outputs_are_out_of_date_after_an_edit_or_a_later_run_of_what_they_use(folder, host):
    def outdated():
        lines = succeed(host, "read_notebook").splitlines()
        return "".join(line[0] for line in lines if ", out of date" in line)

    write_notebook(folder / "work.ipynb", a="x = 1", b="y = x + 1", c="z = 5", d="y * 2")
    assert "Ran 4 code cells" in succeed(host, "run_cells", all=True)
    assert outdated() == ""
    change(host, "edit_cell", "a", source="x = 2")
    assert outdated() == "abd"
    assert "out of date" in succeed(host, "read_notebook", cell_ids=["a"])
    succeed(host, "run_cells", cell_ids=["a"])
    assert outdated() == "bd"
    variables = json.loads(succeed(host, "list_variables"))["variables"]
    assert [variable["name"] for variable in variables] == ["x", "y", "z"]
    change(host, "edit_cell", "b", source="del z")
    said = succeed(host, "restart_notebook", run_all=True)
    assert ("Code cell 2 of 4 failed" in said, "NameError" in said) == (True, True)
    assert outdated() == "cd"
    assert "exactly one" in refusal(host, "run_cells", source="1", all=True)


def test_the_traceback_of_a_hosts_cell_has_only_the_cells_own_frames(host):
    said = succeed(host, "run_cells", source="import not_installed")
    assert "No module named 'not_installed'" in said
    assert "jupyter_mcp" not in said


def test_nothing_outside_the_folder_is_opened_and_no_file_is_replaced(jupyter, folder, host):
    home = jupyter.home
    outside = write_notebook(home / "outside.ipynb", a="1")
    (folder / "link.ipynb").symlink_to(outside)
    (folder / "dangling.ipynb").symlink_to(home / "new.ipynb")
    (folder / "up").symlink_to(home)
    (folder / "sub").mkdir()
    (folder / "sub/.ipynb_checkpoints").symlink_to(home)
    leaving = ["../outside", str(home / "outside"), "link", "dangling", "up/new", "sub/a", ".a/b"]
    (folder / "loop").symlink_to("loop")
    for path in [*leaving, "loop/../link"]:
        for create in (False, True):
            assert "FORBIDDEN" in refusal(
                host, "open_notebook", path=f"{path}.ipynb", create=create
            )
    for subfolder in ("up", "loop/../up"):
        assert "FORBIDDEN" in refusal(host, "list_notebooks", subfolder=subfolder)
    listed = json.loads(succeed(host, "list_notebooks"))
    assert not {"link.ipynb", "up/outside.ipynb"} & set(listed["notebooks"])
    assert {"path": "work.ipynb", "started_by": "host", "open": True} in listed["running"]
    assert listed["kernels"]["bare"] == "Bare"

    (folder / "broken.ipynb").write_text("mine")
    assert "exists" in refusal(host, "open_notebook", path="broken.ipynb", create=True)
    for chosen in ({}, {"kernel": "python3"}):
        assert "not a valid" in refusal(host, "open_notebook", path="broken.ipynb", **chosen)
    assert (folder / "broken.ipynb").read_text() == "mine"
    for path in ("a.py", "a\0.ipynb", "a" * 300 + ".ipynb", "broken.ipynb/a.ipynb"):
        refusal(host, "open_notebook", path=path, create=True)
    assert "python3" in refusal(host, "open_notebook", path="a.ipynb", create=True, kernel="r")
    assert list(sessions(jupyter)) == ["analysis/work.ipynb"]


def test_a_notebook_opened_in_another_kernel_then_names_that_kernel(folder, host):
    path = write_notebook(folder / "moved.ipynb", a="1")
    notebook = json.loads(path.read_bytes())
    notebook["metadata"]["kernelspec"] = {"name": "gone", "display_name": "Gone"}
    path.write_text(json.dumps(notebook))
    assert "no Python kernel gone" in refusal(host, "open_notebook", path="moved.ipynb")
    said = succeed(host, "open_notebook", path="moved.ipynb", kernel="python3")
    assert "Opened moved.ipynb in the kernel python3." in said
    succeed(host, "close_notebook", notebook="moved.ipynb")
    assert json.loads(path.read_bytes())["metadata"]["kernelspec"]["name"] == "python3"


def test_the_next_call_waits_for_a_cancelled_restart_or_close_to_end(jupyter, folder, host):
    def cancel_while_the_kernel_exits(tool, seconds):
        code = SLOW_EXIT.format(seconds=seconds)
        succeed(hasty, "run_python", code=code, notebook="slow")
        number = hasty.begin(tool, notebook="slow")
        wait_for((folder / "exiting").exists)
        (folder / "exiting").unlink()
        hasty.cancel(number)

    with StdioHost(jupyter.home, "--folder", str(folder), *FLAGS) as hasty:
        succeed(hasty, "open_notebook", path="slow.ipynb", create=True)
        cancel_while_the_kernel_exits("close_notebook", 0.3)
        succeed(hasty, "open_notebook", path="slow.ipynb")
        # This wait is so long that the gateway asks what holds the call up, to report progress.
        cancel_while_the_kernel_exits("restart_notebook", REPORT_SECONDS + 0.2)
        call = {"name": "close_notebook", "arguments": {"notebook": "slow"}}
        closed = hasty.request("tools/call", call | {"_meta": {"progressToken": 1}})
        assert text_of(closed) == "Closed slow.ipynb."
    assert list(sessions(jupyter)) == ["analysis/work.ipynb"]


def test_a_kernel_without_the_package_gets_its_command_and_leaves_nothing(jupyter, folder, host):
    said = refusal(host, "open_notebook", path="bare.ipynb", create=True, kernel="bare")
    assert f'"{sys.executable}" -m pip install' in said
    assert not (folder / "bare.ipynb").exists()
    assert "analysis/bare.ipynb" not in sessions(jupyter)


def test_only_the_owner_gets_the_tools_and_only_those_of_the_flags(
    jupyter, folder, host, monkeypatch
):
    for name, value in home_variables(jupyter.home).items():
        monkeypatch.setenv(name, value)
    token = Tokens().create("guest", notebooks=None, scopes=["read", "edit", "exec", "data"])
    theirs = {*FOLDER_TOOLS, "run_python", "read_notebook", "query"}
    assert host.tools().keys() >= theirs
    with HttpHost(f"{jupyter.url}mcp", token) as guest:
        assert not guest.tools().keys() & theirs
        for name in theirs:
            assert "FORBIDDEN" in refusal(guest, "change_notebook", name=name)
    for login in (token, Tokens().owner(), ""):
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            open_socket(jupyter, f"jupyter-mcp/folder?folder={folder}", login)
    with StdioHost(jupyter.home, "--folder", str(folder), "--allow-read") as reader:
        assert "--allow-edit" in refusal(reader, "open_notebook", path="a.ipynb", create=True)
        with pytest.raises(RpcError):
            reader.call("restart_notebook")
        assert "FORBIDDEN" in refusal(reader, "call_notebook_tool", name="close_notebook")


def test_a_host_gets_no_rights_from_another_host_that_opened_the_notebook(jupyter, folder, host):
    def granted(*arguments):
        with StdioHost(jupyter.home, *arguments) as other:
            if "--allow-exec" not in arguments:
                with pytest.raises(RpcError, match="Unknown tool"):
                    other.call("change_notebook", name="run_python", arguments={"code": "1"})
            if "--allow-read" in arguments:
                assert "run_python" not in succeed(other, "open_notebook", path="work.ipynb")
            return other.tools().keys() & tools

    tools = {"read_notebook", "edit_cell", "run_cells", "run_python", "query"}
    (elsewhere := jupyter.home / "elsewhere").mkdir()
    assert host.tools().keys() >= tools
    assert granted() == set()
    assert granted("--folder", str(elsewhere), *FLAGS) == set()
    assert granted("--folder", str(folder), "--allow-read") == {"read_notebook"}
    assert granted("--folder", str(folder), "--allow-exec") == {"run_python", "query"}


def test_a_kernel_of_the_users_is_ended_only_with_approval(jupyter, folder, host):
    users = jupyter.open("analysis/users.ipynb")
    users.run("import jupyter_mcp\nkept = 1\n@jupyter_mcp.tool\ndef unserved(): pass")
    succeed(host, "open_notebook", path="users.ipynb")
    assert "unserved" not in host.tools()
    with closing(open_socket(jupyter, f"jupyter-mcp/tab/{users.kernel_id}?path=x")) as panel:
        panel.send(json.dumps({"id": 1, "method": "panel/stop", "params": {}}))
        wait_for(lambda: '"open":false' in succeed(host, "list_notebooks"))
    assert "one of work" in refusal(host, "run_python", code="1", notebook="users")
    succeed(host, "open_notebook", path="users.ipynb")
    assert "AMBIGUOUS" in refusal(host, "close_notebook")
    assert "nobody can be asked" in refusal(host, "restart_notebook", notebook="users")
    answers = [{"action": "accept"}, {"action": "accept", "content": {"value": False}}, DECLINE]
    url = f"{jupyter.url}mcp"
    with HttpHost(url, jupyter.token, version=MODERN, answer=lambda *_: answers.pop()) as asked:
        for cause in ("nobody can be asked", "not approved"):
            assert cause in refusal(asked, "restart_notebook", notebook="users.ipynb")
        assert users.value("kept") == 1
        succeed(asked, "close_notebook", notebook="users.ipynb")
    assert "analysis/users.ipynb" not in sessions(jupyter)


def test_a_tab_watches_a_host_that_uses_the_running_server(jupyter, folder, host, open_tab):
    class Watched(StdioHost):
        def call(self, name, /, **arguments):
            if name not in ("list_notebooks", "open_notebook"):  # `work.ipynb` is open too
                arguments["notebook"] = "sales"
            if name == "restart_notebook":
                tabs[0].cell(1).click()
                assert "selected by the user | # Sales" in succeed(self, "read_notebook")
                assert "read_csv" in (folder / "sales.ipynb").read_text()
            return super().call(name, **arguments)

    def watch():
        tabs.append(open_tab("analysis/sales.ipynb"))
        assert "close_notebook" in refusal(host, "open_notebook", path="third.ipynb", create=True)

    tabs = []
    with Watched(jupyter.home, "--folder", str(folder), *FLAGS) as watched:
        analyse_sales(watched, jupyter.home, folder, watch)
        assert "460" in tabs[0].cell(3).inner_text()
        assert "should be one of work" in refusal(watched, "run_python", code="1")
        succeed(watched, "open_notebook", path="sales.ipynb")
        succeed(watched, "run_cells", source="len(sales)")
        assert tabs[0].sources[-1][1] == "len(sales)"
        tabs[0].command("jupyter-mcp:show-panel")
        flags = tabs[0].panel.locator(".jp-mcp-flags code")
        wait_for(lambda: flags.all_inner_texts() == ["--folder: read, edit, exec"])
    jupyter.api.delete(f"api/sessions/{sessions(jupyter)['analysis/sales.ipynb']['id']}")
    assert len(list(jupyter.home.glob("runtime/jpserver-*.json"))) == 1


def test_the_tab_is_asked_before_a_kernel_of_the_users_restarts(jupyter, folder, host, open_tab):
    path = write_notebook(folder / "mine.ipynb", a="1")
    tab = open_tab("analysis/mine.ipynb")
    succeed(host, "open_notebook", path="mine.ipynb")
    succeed(host, "run_python", code="unsaved = 7", notebook="mine")
    dialog = tab.page.get_by_role("dialog").filter(has_text="restart the kernel of mine.ipynb")
    declining = HttpHost(f"{jupyter.url}mcp", jupyter.token, answer=lambda *_: DECLINE)
    cases = (host, "Decline", "not approved"), (declining, "Approve", "Ran 1 code cell")
    with declining, ThreadPoolExecutor() as pool:
        for caller, answer, expected in cases:
            assert "7" in succeed(host, "run_python", code="unsaved", notebook="mine")
            call = pool.submit(caller.call, "restart_notebook", run_all=True, notebook="mine")
            dialog.get_by_role("button", name=answer).click()
            assert expected in text_of(call.result())
    assert "NameError" in refusal(host, "run_python", code="unsaved", notebook="mine")
    assert saved_cells(path)["a"].execution_count == 1
    jupyter.api.delete(f"api/sessions/{sessions(jupyter)['analysis/mine.ipynb']['id']}")


def test_a_tab_runs_no_cell_until_it_hears_the_restarted_kernel(jupyter, folder, host, open_tab):
    write_notebook(folder / "late.ipynb", a="print(6 * 7)")
    succeed(host, "open_notebook", path="late.ipynb")
    (jupyter.home / "slow-iopub").touch()
    open_tab("analysis/late.ipynb")
    wait_for(lambda: "selected" in succeed(host, "read_notebook", notebook="late"))  # by the tab
    succeed(host, "run_cells", all=True, notebook="late")
    (jupyter.home / "slow-iopub").unlink()
    assert "Ran 1 code cell" in succeed(host, "restart_notebook", run_all=True, notebook="late")
    assert saved_cells(folder / "late.ipynb")["a"].outputs[0].text == "42\n"
    jupyter.api.delete(f"api/sessions/{sessions(jupyter)['analysis/late.ipynb']['id']}")


def test_without_jupyter_server_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyter_server", None)
    with pytest.raises(UsageError, match=r"environment that has Jupyter.*pip install jupyterlab"):
        folder_module.FolderAccess.checked(Path.cwd())
