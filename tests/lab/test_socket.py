"""Who may open the extension's websocket."""

import json
from contextlib import closing

import pytest
from websocket import WebSocketBadStatusException

from support.cells import open_socket
from support.servers import JupyterServer

OWNER_TOKEN = "the-owners-mcp-token"
AUTHORIZER = """
from jupyter_server.auth import Authorizer

class ByHeader(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return action == "read" or handler.get_cookie("role") != "reader"

c.ServerApp.authorizer_class = ByHeader
"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "config.py").write_text(AUTHORIZER)
    server = JupyterServer(
        home,
        f"--config={home / 'config.py'}",
        "--ServerApp.local_hostnames=hub.example",
        env={"JUPYTER_MCP_OWNER_TOKEN": OWNER_TOKEN},
    )
    kernel = server.api.post("api/kernels").json()
    server.route = f"jupyter-mcp/tab/{kernel['id']}?path=analysis.ipynb"
    yield server
    server.close()


def ask(socket, method, **params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
    return json.loads(socket.recv())


@pytest.mark.parametrize(
    "login",
    [{"token": ""}, {"token": "wrong"}, {"token": OWNER_TOKEN}, {"cookie": "role=reader"}],
    ids=["nobody", "a wrong token", "an MCP token", "someone who may not run code"],
)
def test_it_takes_a_jupyter_login_that_may_run_code(jupyter, login):
    with pytest.raises(WebSocketBadStatusException) as refusal:
        open_socket(jupyter, jupyter.route, **login)
    assert refusal.value.status_code == 403


def test_a_cookie_works_only_from_jupyters_own_pages(jupyter):
    jupyter.api.get("api/me")
    cookie = "; ".join(f"{cookie.name}={cookie.value}" for cookie in jupyter.api.cookies.jar)
    open_socket(jupyter, jupyter.route, "", cookie=cookie).close()
    with pytest.raises(WebSocketBadStatusException) as refusal:
        open_socket(jupyter, jupyter.route, "", cookie=cookie, origin="https://elsewhere.example")
    assert refusal.value.status_code == 403


def test_a_tab_cannot_send_the_kernel_a_call_of_its_own_making(jupyter):
    with closing(open_socket(jupyter, jupyter.route)) as socket:
        assert ask(socket, "tools/call", name="run_python")["error"]["code"] == -32601


def test_a_remote_jupyter_gives_a_command_and_installs_nothing(jupyter):
    with closing(open_socket(jupyter, jupyter.route, host="hub.example")) as socket:
        listed = ask(socket, "hosts/list", origin="https://hub.example")["result"]
        assert "another machine" in ask(socket, "hosts/install", host="cursor")["error"]["message"]
    assert not listed["local"]
    command = "jupyter mcp install cursor --url https://hub.example/user/a%40b/mcp"
    assert command in [host["config"] for host in listed["hosts"]]
    assert not (jupyter.home / ".cursor").exists()
