"""The functions that every server is given, and the ways to serve them without us."""

import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any

from benchmarks.harness import PEERS_PYTHON
from jupyter_mcp.hosts.ours import LAUNCH
from support.kernels import Kernel
from support.ports import free_port

OURS = (sys.executable, *LAUNCH, "stdio")
PEERS = ("SDK", "FastMCP")
IN_THREADS = [f"{peer} in a kernel thread" for peer in PEERS]
_NEW_SERVER = {
    "SDK": """
from mcp.server.mcpserver import Context, Image, MCPServer
server = MCPServer("stock", log_level="ERROR")
on_stdio, on_http = {}, dict(transport="streamable-http", max_sessions=None)
""",
    "FastMCP": """
from fastmcp import Context, FastMCP
from fastmcp.utilities.types import Image
server = FastMCP("stock")
on_stdio = dict(show_banner=False)
on_http = dict(transport="http", show_banner=False, log_level="error")
""",
}
ADD = '''
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b
'''
TABLES = """
import numpy as np, pandas as pd

def make_frame(rows):
    random = np.random.default_rng(rows)
    regions = pd.Series(["north", "south", "east", "west"])
    return pd.DataFrame({
        "id": np.arange(rows),
        "region": regions.take(random.integers(0, 4, rows)).array,
        "units": random.integers(1, 500, rows),
        "price": random.random(rows).round(2),
        "revenue": random.random(rows) * 1000,
    })
"""


def many_tools(number: int, stem: str = "tool") -> str:
    """Source that defines `number` functions, and lists them in `many`."""
    body = '(region: str, n: int = 5, exact: bool = False):\n    "Looks something up."\n'
    names = [f"{stem}_{index}" for index in range(number)]
    return "".join(f"def {name}{body}" for name in names) + f"many = [{', '.join(names)}]\n"


def enter_all(stack: ExitStack, start: Callable[[Any], AbstractContextManager], each: Iterable):
    """Start several things at once, which `stack` will end."""
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda item: stack.enter_context(start(item)), each))


def stock_source(peer: str, source: str, functions: str) -> str:
    """Code that makes the peer's `server`, with the `functions` of `source` as its tools."""
    return f"{_NEW_SERVER[peer]}{source}\nfor function in {functions}: server.tool()(function)\n"


def stock_command(home: Path, peer: str, source: str, functions: str) -> list[object]:
    """Such a server on stdio, with no notebook behind it."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=home, delete=False) as script:
        script.write(stock_source(peer, source, functions) + "server.run(**on_stdio)")
    return [PEERS_PYTHON, script.name]


def stock_kernel(home: Path) -> closing[Kernel]:
    """A kernel that imports from the peers' environment."""
    [packages] = PEERS_PYTHON.parents[1].glob("lib/*/site-packages")
    return closing(Kernel(home, "stock.ipynb", {"PYTHONPATH": str(packages)}))


def serve_in_thread(
    kernel: Kernel, peer: str, source: str, functions: str, *, streams: bool = False
) -> str:
    """Start such a server on HTTP, with no auth, and give its URL. JSON is its faster mode."""
    port = free_port()
    kernel.run(f"""{stock_source(peer, source, functions)}
import socket, threading, time
options = dict(on_http, port={port}, json_response={not streams})
threading.Thread(target=server.run, kwargs=options, daemon=True).start()
while True:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", {port})) == 0: break
    time.sleep(0.001)
""")
    return f"http://127.0.0.1:{port}/mcp"


def proxy_command(url: str, token: str | None = None) -> list[object]:
    """FastMCP's proxy, which is how a stdio host reaches a URL without us.

    It is told to keep its session, since by default it opens one for each request.
    """
    source = f"""
from fastmcp.server.providers.proxy import FastMCPProxy, StatefulProxyClient
client = StatefulProxyClient({url!r}, auth={token!r})
FastMCPProxy(client_factory=client.new_stateful).run(show_banner=False)
"""
    return [PEERS_PYTHON, "-c", source]
