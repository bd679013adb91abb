"""Two stateless replicas behind nginx, as docs/deploy.md sets them up."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from support.docs import examples
from support.homes import home_variables
from support.hosts import ERAS, MODERN, HttpHost, error_of, text_of
from support.nginx import run_nginx
from support.ports import free_port
from support.programs import require
from support.served import PRELUDE
from support.services import TOKEN, Service, is_gone, write_cells
from support.systems import needs
from support.waiting import wait_for

pytestmark = needs("POSIX", "nginx and the parents of processes")

PARAMETERS, SALES, _, STATELESS = examples("deploy.md")
TOOLS = """
import os

@tool
def replica():
    return os.getppid()

@tool
def hold():
    with open("held.txt", "a") as file:
        print(os.getppid(), file=file)
    mark("began.flag")
    until("never.flag")

@tool
def long_text():
    return "word " * 30_000
"""


@contextmanager
def nginx(folder, replicas, more=""):
    """The page's nginx in front of `replicas`, with `more` in its upstream; gives its URL."""
    (site,), port = examples("deploy.md", "nginx"), free_port()
    ports = {"8800": port} | {f"880{n}": r.web.base_url.port for n, r in enumerate(replicas, 1)}
    site = re.sub(r"880\d", lambda found: str(ports[found[0]]), site)
    with run_nginx(folder, site.replace("notebook {", "notebook {" + more), port):
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    require("nginx")
    home = tmp_path_factory.mktemp("home")
    home_variables(home)
    (home / ".jupyter").mkdir()
    (home / ".jupyter" / "jupyter_config.py").write_text(STATELESS)
    write_cells(home / "sales.ipynb", (PARAMETERS, "parameters"), PRELUDE, TOOLS, SALES)
    (block,) = [block for block in examples("deploy.md", "console") if "8802" in block]
    with ExitStack() as stack:
        # The last --port counts, and that is the test's own.
        commands = [shlex.split(line)[4:] for line in block.splitlines()]
        started = [stack.enter_context(Service(home, *words)) for words in commands]
        yield home, [replica.ready() for replica in started]


@pytest.fixture
def url(replicas, tmp_path):
    with nginx(tmp_path, replicas[1]) as url:
        yield url


def first_page_id(host):
    return re.search(r'id=\\"([^\\]+)', json.dumps(host.call("long_text")))[1]


@pytest.mark.parametrize("era", ERAS)
def test_one_client_is_served_by_both(replicas, url, era):
    with HttpHost(url, TOKEN, {"Host": "mcp.example"}, version=era) as host:
        assert text_of(host.call("regional_revenue", region="north")) == "1200"
        served_by = {int(text_of(host.call("replica"))) for _ in range(4)}
    assert served_by == {replica.process.pid for replica in replicas[1]}


def test_a_page_needs_stickiness_which_the_hash_gives(replicas, url, tmp_path_factory):
    with HttpHost(url, TOKEN) as host:
        page = host.call("get_notebook_result", id=first_page_id(host), offset=120_000)
        assert error_of(page)["code"] == "EXPIRED"
    sticky = "hash $http_authorization consistent;"
    with (
        nginx(tmp_path_factory.mktemp("n"), replicas[1], sticky) as url,
        HttpHost(url, TOKEN) as host,
    ):
        page = host.call("get_notebook_result", id=first_page_id(host), offset=120_000)
        assert "word word" in text_of(page)


def test_killing_a_replica_fails_only_its_call_in_flight(replicas, url):
    home, _ = replicas
    with HttpHost(url, TOKEN, version=MODERN) as host, ThreadPoolExecutor() as threads:
        message = host.message("tools/call", {"name": "hold"})
        held = threads.submit(host.http.post, url, json=message, headers=host.headers_for(message))
        wait_for((home / "began.flag").exists)
        victim = psutil.Process(int((home / "held.txt").read_text()))
        (kernel,) = victim.children()
        victim.kill()
        victim.wait(60)  # until then its port may still take a connection
        assert held.result().status_code == 502
        served_by = {int(text_of(host.call("replica"))) for _ in range(6)}
    assert len(served_by - {victim.pid}) == 1
    assert (home / "held.txt").read_text().split() == [str(victim.pid)]
    wait_for(lambda: is_gone(kernel))
