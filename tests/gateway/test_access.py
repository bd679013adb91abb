"""Every kind of caller, on every transport, with every kind of tool.

Each built-in tool needs a row in `TOOLS`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx
import pytest

from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.gateway.folder import FOLDER_TOOLS
from jupyter_mcp.protocol.link.announcement import discover
from support import web
from support.hosts import HttpHost, RpcError, error_of, text_of
from support.oauth import access_token
from support.servers import JupyterServer
from support.sites import HTTP_WAYS, WAYS, Site

NOTEBOOK = """
import sqlite3
import pandas as pd
from jupyter_mcp import Context, prompt, resource, serve, share, tool

sales = pd.DataFrame({"amount": [1, 2]})
db = sqlite3.connect(":memory:")

@tool
def plain(ctx: Context):
    return [ctx.caller, ctx.tenant, ctx.scopes]

@tool(scopes=["sales:read"])
def scoped(): return "scoped"

@tool
def withheld(): return "withheld"

@resource("sales://total", name="total", scopes=["sales:read"])
def total(): return "3"

@prompt(scopes=["sales:read"], complete={"region": ["north"]})
def review(region: str = ""): return "Review."

flags = dict.fromkeys(["allow_writes", "allow_exec", "allow_read", "allow_edit"], True)
server = serve(port=0, oauth=True, exclude=["withheld"], **flags)
share("sales", "db")
"""
LOGINS = '''
from jupyter_server.auth import Authorizer, PasswordIdentityProvider, User

class Logins(PasswordIdentityProvider):
    """Gives some users a token of their own, as a hub does."""

    async def get_user_token(self, handler):
        names = {f"token-of-{name}": name for name in ("reader", "outsider", "owner")}
        name = names.get(self.get_token(handler))
        return User(name) if name else await super().get_user_token(handler)

class Rights(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        if user.username in ("reader", "owner"):
            return resource == "mcp"
        return user.username != "outsider"
'''


class Tool(NamedTuple):
    scopes: set[str]
    arguments: dict = {}  # noqa: RUF012
    through: str = "call_notebook_tool"


CELL = {"cell_id": "none", "version": "none"}
TOOLS = {
    "plain": Tool(set()),
    "scoped": Tool({"sales:read"}),
    "list_variables": Tool({"data"}),
    "list_tables": Tool({"data"}),
    "describe_table": Tool({"data"}, {"table": "sales"}),
    "workspace_inspect": Tool({"data"}),
    "workspace_export": Tool({"data"}, {"table": "sales"}),
    "workspace_plan": Tool({"data"}, {"plan_id": "none"}),
    "workspace_history": Tool({"data"}),
    "workspace_diff": Tool({"data"}, {"change_id": "none"}),
    "query": Tool({"data"}, {"sql": "select * from sales"}),
    "chart": Tool({"data"}, {"sql": "select * from sales", "spec": {}}),
    "workspace_preview": Tool({"data"}, {"sql": "delete from sales"}),
    "workspace_apply": Tool({"write"}, {"plan_id": "none"}, "change_notebook"),
    "workspace_undo": Tool({"write"}, {"change_id": "none"}, "change_notebook"),
    "workspace_import": Tool(
        {"write"}, {"table": "sales", "format": "csv", "content": "x"}, "change_notebook"
    ),
    "execute": Tool({"exec"}, {"database": "db", "sql": "select 1"}, "change_notebook"),
    "checkpoint": Tool({"exec"}, {"database": "db"}, "change_notebook"),
    "run_python": Tool({"exec"}, {"code": "1"}, "change_notebook"),
    "read_notebook": Tool({"read"}),
    "insert_cell": Tool({"edit"}, {"source": "1", "before": "none"}, "change_notebook"),
    "edit_cell": Tool({"edit"}, CELL | {"source": "1"}, "change_notebook"),
    "move_cell": Tool({"edit"}, CELL, "change_notebook"),
    "delete_cell": Tool({"edit"}, CELL, "change_notebook"),
    "clear_cell": Tool({"edit"}, CELL, "change_notebook"),
    "run_cells": Tool({"exec"}, {"cell_ids": ["none"]}, "change_notebook"),
    "interrupt_cell": Tool({"exec"}, {}, "change_notebook"),
}
FOLDER_CALLS = {
    "list_notebooks": Tool(set()),
    "open_notebook": Tool(set(), {"path": "none.ipynb"}, "change_notebook"),
    "restart_notebook": Tool(set(), {}, "change_notebook"),
    "close_notebook": Tool(set(), {}, "change_notebook"),
}
OWNERS = ("owner", "jupyter's token", "jupyter's cookie")
ALL_SCOPES = ["sales:read", "data", "write", "exec", "read", "edit"]
GUESTS = {
    "plain guest": {},
    "analyst": {"scopes": ["sales:read", "data"], "tenant": "acme"},
    "trusted guest": {"scopes": ALL_SCOPES},
    "guest of one tool": {"scopes": ALL_SCOPES, "tools": ["pla*"]},
    "guest of another notebook": {"scopes": ALL_SCOPES, "notebooks": ["other.ipynb"]},
}
CALLERS = [
    *((caller, transport) for caller in ("owner", *GUESTS) for transport in WAYS),
    ("jupyter's token", "jupyter"),
    ("jupyter's cookie", "jupyter"),
    ("reader", "jupyter"),
    *((guest, "port, signed in") for guest in GUESTS),
]


def may(caller, name, scopes):
    if caller in OWNERS:
        return True
    if caller == "guest of one tool":
        return name == "plain"
    granted = set(GUESTS.get(caller, {}).get("scopes", ()))
    return caller != "guest of another notebook" and scopes <= granted


@pytest.fixture(scope="module")
def site():
    # Other users may enter this home, so that our own files are all that keeps them out.
    home = Path(tempfile.mkdtemp())
    home.chmod(0o755)
    (home / "logins.py").write_text(LOGINS)
    (home / "other.ipynb").write_text("{}")
    arguments = [
        "--ServerApp.identity_provider_class=logins.Logins",
        "--ServerApp.authorizer_class=logins.Rights",
        *(f"--MCPGateway.folder{given}" for given in ("=.", "_allow=edit", "_allow=exec")),
    ]
    with Site(home, NOTEBOOK, *arguments, env={"PYTHONPATH": str(home)}) as site:
        site.logins = {"owner": None, "jupyter's token": site.jupyter.token}
        site.logins["reader"] = "token-of-reader"
        for caller, rights in GUESTS.items():
            paths = [home / name for name in rights.get("notebooks", ["analysis.ipynb"])]
            name = caller.replace(" ", "-")
            site.logins[caller] = site.tokens.create(name, **rights | {"notebooks": paths})
        yield site
    shutil.rmtree(home)


def browser_headers(site):
    login = site.jupyter.api.get("api/me")
    cookies = "; ".join(f"{name}={value}" for name, value in site.jupyter.api.cookies.items())
    assert login.is_success
    return {"Cookie": f"{cookies}; _xsrf=abcd", "X-XSRFToken": "abcd"}


def connect(site, caller, transport):
    if caller == "jupyter's cookie":
        return HttpHost(site.urls[transport], headers=browser_headers(site))
    if transport == "port, signed in":
        return site.host("port", access_token(site.urls["port"], site.logins[caller]))
    return site.host(transport, site.logins[caller])


def gets_through(attempt, *arguments, **keywords):
    try:
        result = attempt(*arguments, **keywords)
    except RpcError as error:
        assert error.code in (-32602, -32002) or error.data["code"] == "FORBIDDEN"  # noqa: PT017
        return False
    return not result.get("isError") or error_of(result)["code"] != "FORBIDDEN"


@pytest.mark.parametrize(("caller", "transport"), CALLERS)
def test_a_caller_sees_and_reaches_exactly_what_is_theirs(site, caller, transport):
    host = connect(site, caller, transport)
    listed = host.tools()
    overview = [
        tool["name"] for tool in json.loads(text_of(host.call("list_notebook_tools")))["tools"]
    ]
    for name, tool in TOOLS.items():
        found = [
            name in listed,
            name in overview,
            gets_through(host.call, name, **tool.arguments),
            gets_through(host.call, tool.through, name=name, arguments=tool.arguments),
        ]
        assert found == [may(caller, name, tool.scopes)] * 4, name
    for name, tool in FOLDER_CALLS.items():
        found = [
            name in listed,
            gets_through(host.call, name, **tool.arguments),
            gets_through(host.call, tool.through, name=name, arguments=tool.arguments),
        ]
        assert found == [transport == "jupyter" and caller in OWNERS] * 3, name
    typed = {"argument": {"name": "region", "value": ""}}
    ref = {"ref": {"type": "ref/prompt", "name": "review"}}
    found = [
        "sales://total" in str(host.request("resources/list")),
        "review" in str(host.request("prompts/list")),
        gets_through(host.request, "resources/read", {"uri": "sales://total"}),
        gets_through(host.request, "prompts/get", {"name": "review"}),
        gets_through(host.request, "completion/complete", typed | ref),
    ]
    assert found == [may(caller, "review", {"sales:read"})] * 5
    schema = gets_through(host.request, "resources/read", {"uri": "notebook://analysis/schema"})
    assert schema == may(caller, "schema", {"data"})
    assert listed.keys() <= TOOLS.keys() | FIXED_TOOLS.keys() | FOLDER_TOOLS.keys()
    assert not gets_through(host.call, "withheld")
    host.close()


@pytest.mark.parametrize("transport", WAYS)
def test_identity_comes_from_the_token_alone_and_ends_with_it(site, transport):
    token = site.tokens.create(f"ana-{transport}", notebooks=None, scopes=["a"], tenant="acme")
    host = site.host(transport, token)
    claims = {"caller": {"id": "owner", "owner": True}, "builtin": True}
    result = host.request("tools/call", {"name": "plain", "_meta": claims, **claims})
    assert json.loads(text_of(result)) == [f"ana-{transport}", "acme", ["a"]]
    site.tokens.revoke(f"ana-{transport}")
    with pytest.raises((RpcError, httpx.HTTPStatusError), match=r"revoked|401"):
        host.call("plain")


def test_a_guest_adds_a_cell_with_run_cells_only_with_the_scope_to_edit(site):
    token = site.tokens.create("runner", notebooks=None, scopes=["exec"])
    with site.host("jupyter", token) as host:
        assert not gets_through(host.call, "run_cells", source="1")


def test_stdio_with_an_invalid_token_never_falls_back_to_the_owner(site):
    for token in ("jmcp_wrong", ""):
        env = site.environment | {"JUPYTER_MCP_TOKEN": token}
        run = subprocess.run(site.command, env=env, input=b"", capture_output=True, check=False)
        assert (run.returncode, run.stdout) == (1, b"")
        assert b"not a valid token" in run.stderr


def status(url, method="POST", **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    with web.client(verify=False) as http:
        return http.request(method, url, json=body, headers=headers).status_code


def test_jupyters_authorizer_and_xsrf_check_are_heeded(site):
    url = site.urls["jupyter"]
    assert status(url, Authorization="token token-of-outsider") == 403
    assert status(url, Cookie=browser_headers(site)["Cookie"]) == 403


RENAMED = """
import inspect
from jupyter_server.base import handlers

exec(inspect.getsource(handlers).replace("_jupyter_current_user", "_renamed"), vars(handlers))
"""


def test_the_xsrf_check_holds_when_jupyter_renames_its_private_attribute(home):
    (home / "renamed.py").write_text(RENAMED)
    jupyter = JupyterServer(home, f"--config={home / 'renamed.py'}")
    try:
        headers, url = browser_headers(SimpleNamespace(jupyter=jupyter)), jupyter.url + "mcp"
        assert status(url, **headers) == 200
        for method in ("POST", "GET", "DELETE"):
            assert status(url, method, Cookie=headers["Cookie"]) == 403
        assert status(url) == 401
    finally:
        jupyter.close()


def test_a_guest_cannot_tell_a_hidden_tool_from_one_that_does_not_exist(site):
    guest = connect(site, "guest of one tool", "port")
    assert "query" in connect(site, "owner", "port").tools()
    hidden, unknown = (text_of(guest.call(name)).replace(name, "") for name in ("query", "qqqqq"))
    assert hidden == unknown


def test_a_login_that_is_only_called_owner_does_not_pass_for_the_owner(site):
    caller, _, _ = json.loads(text_of(site.host("jupyter", "token-of-owner").call("plain")))
    assert caller == "jupyter:owner"


def test_each_kind_of_token_opens_only_its_own_doors(site):
    ours = f"Bearer {site.owner_token}"
    assert status(site.jupyter.url + "api/kernels", "GET", Authorization=ours) == 403
    assert status(site.urls["port"], Authorization=f"Bearer {site.jupyter.token}") == 401
    signed_in = f"Bearer {access_token(site.urls['port'], site.logins['analyst'])}"
    assert [status(site.urls[way], Authorization=signed_in) for way in HTTP_WAYS] == [401, 200]
    assert [status(site.urls[transport]) for transport in HTTP_WAYS] == [401, 401]


STRANGER = """
import asyncio, json, os, sys
import jupyter_core.paths
from jupyter_mcp.protocol.auth.tokens import Tokens
from jupyter_mcp.cli.listing import list_served
from jupyter_mcp.protocol.link.announcement import Announcement
from jupyter_mcp.protocol.link.sockets import dial

def attempt(function):
    try:
        return function()
    except Exception as error:
        return type(error).__name__

def try_everything():
    guess = Announcement("guess", json.loads(sys.argv[1]), "not the secret", "python")
    return [
        attempt(lambda: bool(asyncio.run(list_served())["tools"])),
        attempt(lambda: bool(Tokens().owner())),
        attempt(lambda: asyncio.run(dial(guess, None))),
    ]

# Jupyter looks for settings in the environment, which may be in a folder that only root can enter.
sys.prefix = sys.base_prefix = os.getcwd()
jupyter_core.paths.ENV_CONFIG_PATH.clear()
before = try_everything()  # this also imports all that is needed, while it can still be read
os.setuid(65534)
print(json.dumps([before, try_everything()]))
"""


@pytest.mark.skipif(getattr(os, "geteuid", lambda: 1)() != 0, reason="only root can change user")
def test_another_os_user_finds_no_notebook_no_token_and_no_way_to_link(site):
    for folder in ("runtime", ".local", ".local/share", ".local/share/jupyter"):
        (site.home / folder).chmod(0o755)
    [announced] = discover(site.home / "runtime" / "mcp")
    command = [sys.executable, "-c", STRANGER, json.dumps(announced.address)]
    output = subprocess.check_output(command, env=site.environment, cwd=site.home)
    as_owner, as_stranger = json.loads(output)
    assert as_owner == [True, True, "ConnectionRefusedError"]
    assert as_stranger == [False, "PermissionError", "ConnectionRefusedError"]
