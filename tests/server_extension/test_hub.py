"""A real JupyterHub with two users, who need no accounts on this machine."""

import json
import subprocess
import sys
import uuid

import httpx
import pytest
from jupyter_client import BlockingKernelClient

from support import web
from support.command import jupyter_mcp
from support.homes import environment, home_variables
from support.hosts import ERAS, HttpHost, StdioHost, text_of
from support.kernels import Cells
from support.ports import free_port
from support.programs import require
from support.services import write_cells
from support.systems import needs
from support.waiting import wait_for

pytestmark = needs("POSIX", "JupyterHub")

USERS = ("ana", "ben@lab")
ADMIN = uuid.uuid4().hex


def hub_settings(folder):
    return {
        "JupyterHub": {
            "bind_url": f"http://127.0.0.1:{free_port()}",
            "hub_bind_url": f"http://127.0.0.1:{free_port()}",
            "authenticator_class": "null",
            "spawner_class": "simple",
            "services": [{"name": "tests", "api_token": ADMIN}],
            "load_roles": [{"name": "admin", "services": ["tests"]}],
        },
        "ConfigurableHTTPProxy": {
            "command": [require("configurable-http-proxy")],
            "api_url": f"http://127.0.0.1:{free_port()}",
        },
        "SimpleLocalProcessSpawner": {"home_dir_template": str(folder / "{username}")},
        "Spawner": {
            "args": ["--allow-root"],
            "http_timeout": 150,
            "environment": {"JUPYTERHUB_SINGLEUSER_APP": "jupyter_server"},
        },
    }


class User:
    """Someone whose server is running, with a notebook that serves `whose`."""

    def __init__(self, hub, name, home):
        self.name, self.home = name, home
        model = wait_for(lambda: (m := hub.get(f"users/{name}").json())["server"] and m, 150)
        base = hub.base_url.join(model["server"])
        self.url = f"{base}mcp"
        self.hub_token = hub.post(f"users/{name}/tokens").raise_for_status().json()["token"]
        write_cells(home / "mine.ipynb")
        session = {"path": "mine.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
        login = {"Authorization": f"token {self.hub_token}"}
        opened = hub.post(f"{base}api/sessions", json=session, headers=login).raise_for_status()
        client = BlockingKernelClient()
        client.load_connection_file(next(home.rglob(f"kernel-{opened.json()['kernel']['id']}.*")))
        Cells(client).run(
            "from jupyter_mcp import Context\n"
            f"def whose(ctx: Context): return [{name!r}, ctx.caller]\n%mcp serve whose"
        )
        client.stop_channels()
        words = "token", "create", "guest", "--notebook", "mine.ipynb"
        self.mcp_token = jupyter_mcp(home, *words).stdout.strip()


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    settings = hub_settings(folder)
    data = {name: home_variables(folder / name)["JUPYTER_DATA_DIR"] for name in USERS}
    (folder / "jupyterhub_config.py").write_text(
        f"from traitlets.config import Config\nc.merge(Config({settings!r}))\n"
        f"c.Spawner.environment['JUPYTER_DATA_DIR'] = lambda spawner: {data!r}[spawner.user.name]"
    )
    url, log = settings["JupyterHub"]["bind_url"], folder / "hub.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "jupyterhub"],
            cwd=folder,
            env=environment(folder),
            stdout=output,
            stderr=output,
        )
    login = {"Authorization": f"token {ADMIN}"}
    try:
        wait_for(lambda: process.poll() or "is now running" in log.read_text(), 150)
        assert process.poll() is None, log.read_text()
        with web.client(base_url=f"{url}/hub/api/", headers=login) as hub:
            for name in USERS:
                hub.post(f"users/{name}").raise_for_status()
                hub.post(f"users/{name}/server").raise_for_status()
            yield [User(hub, name, folder / name) for name in USERS]
    finally:
        process.terminate()
        process.wait(120)


def whose(host):
    with host:
        return json.loads(text_of(host.call("whose")))


@pytest.mark.parametrize("era", ERAS)
def test_each_user_reaches_their_own_notebook_with_either_token(users, era):
    for user in users:
        assert whose(HttpHost(user.url, user.hub_token, version=era)) == [user.name, user.name]
        assert whose(HttpHost(user.url, user.mcp_token, version=era)) == [user.name, "guest"]


def test_neither_reaches_the_others(users):
    for user, other in (users, users[::-1]):
        for token in (other.hub_token, other.mcp_token, None):
            with HttpHost(user.url, token, initialize=False) as host:
                with pytest.raises(httpx.HTTPStatusError) as refusal:
                    host.call("whose")
                assert refusal.value.response.status_code in (401, 403)


def test_an_mcp_token_opens_nothing_else(users):
    ana = users[0]
    login = {"Authorization": f"token {ana.mcp_token}"}
    for path in ("api/contents", "/hub/api/user"):
        url = httpx.URL(ana.url).join(path)
        assert web.get(url, headers=login).status_code == 403


def test_a_desktop_host_reaches_the_hub_through_stdio(users, home):
    ben = users[1]
    relay = StdioHost(home, "--url", ben.url, env={"JUPYTER_MCP_TOKEN": ben.hub_token})
    assert whose(relay) == [ben.name, ben.name]
