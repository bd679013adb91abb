"""Our websocket and Jupyter's own, under a site's authorizer and connection class."""

import json
from contextlib import closing

import pytest
from websocket import WebSocketBadStatusException

from support import web
from support.cells import open_socket
from support.servers import JupyterServer
from support.waiting import wait_for

OWNER_TOKEN = "the-owners-mcp-token"
CONFIG = """
import pathlib, socket
from jupyter_server.auth import Authorizer
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
from tornado.web import HTTPError

class ByCookie(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        if handler.get_cookie("role") == "unknown":
            raise KeyError("a secret of the directory")
        if handler.get_cookie("role") == "banned":
            raise HTTPError(403)
        return action == "read" or handler.get_cookie("role") != "reader"

class Noting(ZMQChannelsWebsocketConnection):
    def connect(self):
        sock = self.websocket_handler.ws_connection.stream.socket
        undelayed = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        pathlib.Path("undelayed.note" if undelayed else "delayed.note").touch()
        return super().connect()

c.ServerApp.authorizer_class = ByCookie
c.ServerApp.kernel_websocket_connection_class = Noting
"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "config.py").write_text(CONFIG)
    server = JupyterServer(
        home,
        f"--config={home / 'config.py'}",
        "--ServerApp.local_hostnames=hub.example",
        f"--MCPGateway.audit_file={home / 'audit.jsonl'}",
        env={"JUPYTER_MCP_OWNER_TOKEN": OWNER_TOKEN},
    )
    kernel = server.api.post("api/kernels").json()
    server.channels = f"api/kernels/{kernel['id']}/channels"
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


@pytest.mark.parametrize(
    ("role", "status", "outcome"),
    [("unknown", 500, "INTERNAL_ERROR"), ("banned", 403, "FORBIDDEN")],
)
def test_an_authorizer_that_raises_gives_a_host_an_error_that_is_audited(
    jupyter, role, status, outcome
):
    headers = {"Authorization": f"token {jupyter.token}", "Cookie": f"role={role}"}
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    reply = web.post(f"{jupyter.url}mcp", json=ping, headers=headers)
    assert reply.status_code == status
    assert "Jupyter" in reply.json()["error"]["message"]
    assert "secret" not in reply.text
    wait_for(lambda: f'"{outcome}"' in (jupyter.home / "audit.jsonl").read_text())


def test_the_list_of_closed_notebooks_needs_a_login_and_does_not_count_as_activity(jupyter):
    url = f"{jupyter.url}jupyter-mcp/closed-notebooks"
    for headers in ({}, {"Authorization": f"token {OWNER_TOKEN}"}):
        assert web.get(url, headers=headers).status_code == 403
    before = jupyter.api.get("api/status").json()["last_activity"]
    assert jupyter.api.get(url).json() == {"paths": []}
    assert jupyter.api.get("api/status").json()["last_activity"] == before


def test_a_cookie_works_only_from_jupyters_own_pages(jupyter):
    jupyter.api.get("api/me")
    cookie = "; ".join(f"{cookie.name}={cookie.value}" for cookie in jupyter.api.cookies.jar)
    open_socket(jupyter, jupyter.route, "", cookie=cookie).close()
    with pytest.raises(WebSocketBadStatusException) as refusal:
        open_socket(jupyter, jupyter.route, "", cookie=cookie, origin="https://elsewhere.example")
    assert refusal.value.status_code == 403


def test_a_kernels_messages_leave_at_once_through_the_sites_own_class(jupyter):
    with closing(open_socket(jupyter, jupyter.channels)):
        [note] = wait_for(lambda: list(jupyter.home.glob("*.note")))
    assert note.stem == "undelayed"


def test_a_tab_cannot_send_the_kernel_a_call_of_its_own_making(jupyter):
    with closing(open_socket(jupyter, jupyter.route)) as socket:
        assert ask(socket, "tools/call", name="run_python")["error"]["code"] == -32601


def test_a_remote_jupyter_gives_a_command_and_installs_nothing(jupyter):
    with closing(open_socket(jupyter, jupyter.route, host="hub.example")) as socket:
        listed = ask(socket, "hosts/list", origin="https://hub.example")["result"]
        assert "another machine" in ask(socket, "hosts/install", host="cursor")["error"]["message"]
    assert listed["machine"] is None
    command = "jupyter mcp install cursor --url https://hub.example/user/a%40b/mcp"
    assert command in [host["config"] for host in listed["hosts"]]
    assert not (jupyter.home / ".cursor").exists()
