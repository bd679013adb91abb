"""The functions that every server is given, and the ways to serve them without us."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.harness import PEERS_PYTHON
from support.kernels import Kernel
from support.servers import free_port

OURS = (sys.executable, "-m", "jupyter_mcp", "stdio")
SERVERS = {
    "SDK": ("from mcp.server.mcpserver import MCPServer as Server", "server.run()"),
    "FastMCP": ("from fastmcp import FastMCP as Server", "server.run(show_banner=False)"),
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
    return pd.DataFrame({
        "order": np.arange(rows),
        "region": random.choice(["north", "south", "east", "west"], rows),
        "units": random.integers(1, 500, rows),
        "price": random.random(rows).round(2),
        "revenue": random.random(rows) * 1000,
    })
"""


def many_tools(number: int) -> str:
    """Source that defines `number` functions, and lists them in `many`."""
    body = '(region: str, n: int = 5, exact: bool = False):\n    "Looks something up."\n'
    names = [f"tool_{index}" for index in range(number)]
    return "".join(f"def {name}{body}" for name in names) + f"many = [{', '.join(names)}]\n"


def stock_command(home: Path, peer: str, source: str, functions: str) -> list[object]:
    """A stdio server with no notebook behind it, of the `functions` that `source` defines."""
    imports, run = SERVERS[peer]
    script = home / f"stock_{peer}_{len(list(home.glob('stock_*')))}.py"
    script.write_text(
        f"{imports}\n{source}\nserver = Server('stock')\n"
        f"for function in {functions}: server.tool()(function)\n{run}\n"
    )
    return [PEERS_PYTHON, script]


def sdk_in_a_thread(port: int, functions: str) -> str:
    """A cell that starts the stock SDK server in the kernel, and waits until it listens."""
    return f"""
import socket, threading, time
from mcp.server.mcpserver import MCPServer
server = MCPServer("stock", log_level="ERROR")
for function in {functions}: server.tool()(function)
options = dict(transport="streamable-http", port={port}, json_response=True, max_sessions=None)
threading.Thread(target=server.run, kwargs=options, daemon=True).start()
while True:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", {port})) == 0: break
    time.sleep(0.001)
"""


@contextmanager
def sdk_kernel(home: Path, source: str, functions: str) -> Iterator[str]:
    """The URL of the stock SDK server in a thread of a kernel, in JSON mode, with no auth."""
    with closing(Kernel(home, "stock.ipynb")) as kernel:
        port = free_port()
        kernel.run(source + sdk_in_a_thread(port, functions))
        yield f"http://127.0.0.1:{port}/mcp"


def proxy_command(url: str) -> list[object]:
    """FastMCP's proxy, which is how a stdio host reaches such a kernel."""
    source = (
        f"from fastmcp.server import create_proxy; create_proxy({url!r}).run(show_banner=False)"
    )
    return [PEERS_PYTHON, "-c", source]
