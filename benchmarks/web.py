"""Calls over HTTP: through Jupyter Server, and on `--port`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import (
    Row,
    Work,
    in_turns,
    medians,
    resident_megabytes,
    rows_beside,
    stopwatch,
)
from benchmarks.wires import Http
from jupyter_mcp.protocol.auth.tokens import Tokens, owner_token
from support.cells import open_socket
from support.hosts import HANDSHAKE, MODERN
from support.kernels import Cells
from support.oauth import access_token
from support.servers import JupyterServer

_EXECUTE = "execute_request"


def measure(home: Path, scale: int) -> Iterator[Row]:
    characters = 9_000 * scale
    source = f"{rivals.ADD}words = 'lorem ipsum ' * {characters // 12}\ndef text(): return words\n"
    with ExitStack() as stack:
        jupyter = stack.enter_context(closing(JupyterServer(home, base_url="/")))
        cells = jupyter.open()
        cells.run(f"{source}import os, jupyter_mcp\nserver = jupyter_mcp.serve(add, text, port=0)")
        url = cells.value("server.url")
        places = [(f"{jupyter.url}mcp", owner_token()), (url, owner_token())]
        for peer in rivals.PEERS:
            kernel = stack.enter_context(rivals.stock_kernel(home))
            places.append((rivals.serve_in_thread(kernel, peer, source, "(add, text)"), None))

        def callers(version: str, tool: str, expected: str, **arguments: int) -> list[Work]:
            wires = [stack.enter_context(Http(*place, version)) for place in places]
            return [wire.caller(tool, expected, **arguments) for wire in wires]

        calls = callers(HANDSHAKE, "text", "lorem")
        yield from _rows(f"a text of {characters // 1000} kB", calls, cells, "text()", None, None)
        if scale > 1:
            return
        for version in (MODERN, HANDSHAKE):
            calls = callers(version, "add", "5", a=2, b=3)
            yield from _rows(f"a small call, {version}", calls, cells, "add(2, 3)", 0.2, 0.6)
        login = stack.enter_context(Http(f"{jupyter.url}mcp", jupyter.token))
        add = login.caller("add", "5", a=2, b=3), lambda: _execute(cells, "add(2, 3)")
        ours, theirs = medians(*add, rounds=20)
        yield Row("Jupyter Server: a small call, Jupyter's token", ours, _EXECUTE, theirs, 0.2)
        ours, theirs = medians(*add, runs=10)  # in turns of one
        name = "Jupyter Server: a small call straight after a cell from another front end"
        yield Row(name, ours, _EXECUTE, theirs)
        yield _after_a_tabs_cell(jupyter, cells, add[0])
        yield from _sessions(places[1:], cells.value("os.getpid()"))
        yield _guards(stack, cells, url, home)
        yield _signed_in(stack, cells, home)


def _rows(
    name: str, calls: list[Work], cells: Cells, code: str, *targets: float | None
) -> Iterator[Row]:
    execute, jupyter, *on_ports = medians(lambda: _execute(cells, code), *calls, rounds=20)
    yield Row(f"Jupyter Server: {name}", jupyter, _EXECUTE, execute, targets[0])
    yield from rows_beside(rivals.IN_THREADS, f"--port: {name}", on_ports, targets[1])


def _execute(cells: Cells, code: str) -> None:
    """One request over ZMQ until the kernel is idle, with no client library in between."""
    client = cells.client
    request = client.execute(code, store_history=False)
    while True:
        _, message = client.session.recv(client.iopub_channel.socket, mode=0)
        is_idle = message["content"].get("execution_state") == "idle"
        if is_idle and message["parent_header"]["msg_id"] == request:
            client.session.recv(client.shell_channel.socket, mode=0)
            return


def _after_a_tabs_cell(jupyter: JupyterServer, cells: Cells, add: Work) -> Row:
    """A call straight after a cell that is announced as labextension/src/batches.ts does."""
    client = cells.client
    path = f"jupyter-mcp/tab/{cells.kernel_id}?path=analysis.ipynb"
    with closing(open_socket(jupyter, path)) as tab:

        def call_after_a_cell() -> float:
            request = client.execute("add(2, 3)")
            for number, last in enumerate((None, request), 1):
                params = {"session": client.session.session, "last": last}
                tab.send(json.dumps({"id": number, "method": "panel/sending", "params": params}))
            cells.finish(request)
            return stopwatch(add)()

        execute = stopwatch(lambda: _execute(cells, "add(2, 3)"))
        ours, theirs = in_turns(call_after_a_cell, execute, rounds=10, blocks=[10, 10])
    name = "Jupyter Server: a small call straight after JupyterLab's cell"
    return Row(name, ours, _EXECUTE, theirs, 1)


def _sessions(places: list[tuple[str, str | None]], pid: int) -> Iterator[Row]:
    def session(wire: Http) -> Work:
        listing, call = wire.prepare("tools/list", {}), wire.caller("add", "5", a=2, b=3)
        return lambda: (wire.handshake(), listing(), call())

    with Http(*places[0]) as ours:
        medians(session(ours), runs=1000)  # past the cap on sessions
        before = resident_megabytes(pid)
        with Http(*places[1]) as theirs:
            clocks = stopwatch(session(ours)), stopwatch(session(theirs))
            times = in_turns(*clocks, rounds=100, blocks=[100, 10])
    yield Row(
        "--port: each of 10,000 short sessions", times[0], rivals.IN_THREADS[0], times[1], 0.5
    )
    after = resident_megabytes(pid)
    yield Row("--port: memory after those sessions", after, "before them", before, 1.05, "MB")


def _guards(stack: ExitStack, cells: Cells, url: str, home: Path) -> Row:
    cells.run(
        "@jupyter_mcp.tool(scopes=['sums'], rate_limit='1000000/minute')\n"
        "def guarded(a: int, b: int) -> int: return a + b"
    )
    token = Tokens().create(
        "guest", notebooks=[home / "analysis.ipynb"], tools=["guard*"], scopes=["sums"], tenant="a"
    )
    guest, owner = (stack.enter_context(Http(url, each)) for each in (token, owner_token()))
    calls = guest.caller("guarded", "5", a=2, b=3), owner.caller("add", "5", a=2, b=3)
    guarded, plain = medians(*calls, runs=3000, rounds=60)
    return Row("--port: a guest's call with scopes and a rate", guarded, "the owner's", plain, 1.1)


def _signed_in(stack: ExitStack, cells: Cells, home: Path) -> Row:
    url = cells.value("jupyter_mcp.serve(add, port=0, oauth=True).url")
    token = Tokens().create("invited", notebooks=[home / "analysis.ipynb"])
    wires = [stack.enter_context(Http(url, each)) for each in (access_token(url, token), token)]
    calls = [wire.caller("add", "5", a=2, b=3) for wire in wires]
    signed_in, guest = medians(*calls, runs=3000, rounds=60)
    return Row("--port: a call with an OAuth access token", signed_in, "a guest's", guest, 1.05)
