import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from jupyter_mcp import connect
from jupyter_mcp.client import registry
from support.ports import free_port
from support.remotes import FOLDER, plain
from support.remotes.website import Website
from support.waiting import wait_for


@pytest.fixture(autouse=True)
def _disconnect_afterwards():
    before = set(registry.servers())
    yield
    for name, server in registry.servers().items():
        if name not in before:
            server.disconnect()


@pytest.fixture(autouse=True)
def _patient_probe(monkeypatch):
    """The SDK takes a server that is slow to start for one of the older era."""
    monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 60)


@pytest.fixture
def server():
    return connect("plain", command=plain())


@pytest.fixture
def website():
    site = Website()
    yield site
    site.close()


@pytest.fixture(scope="session")
def listening():
    """Runs a command until the end of a block, which begins when it listens on `port`."""

    @contextmanager
    def run(command, port, env=None):
        def is_up():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet) as process:
            try:
                wait_for(is_up)
                yield
            finally:
                process.kill()

    return run


@pytest.fixture(scope="module")
def sdk_url(listening):
    port = free_port()
    with listening([sys.executable, FOLDER / "on_sdk.py", str(port)], port):
        yield f"http://127.0.0.1:{port}/mcp"
