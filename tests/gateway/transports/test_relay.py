import asyncio
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest
from mcp import Client, StdioServerParameters

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.transports import remote
from jupyter_mcp.hosts.ours import Target
from support.command import jupyter_mcp
from support.homes import environment
from support.hosts import ERAS, HANDSHAKE, MODERN, RpcError, StdioHost, text_of
from support.kernels import Kernel
from support.ports import free_port
from support.waiting import wait_for

TOKEN = "the-owners-token"
NOTEBOOK = """
import pathlib, time
from jupyter_mcp import Context, resource, serve, tool

def echo(text: str) -> str:
    return text

def confirm(ctx: Context = Context()) -> bool:
    ctx.progress(1, 2)
    return ctx.ask("Go on?")

def spin(mark: str):
    try:
        pathlib.Path(mark).touch()
        while True:
            time.sleep(0.01)
    finally:
        pathlib.Path(mark).unlink()

def detached(gate: str, ctx: Context = Context()):
    ctx.detach()
    ctx.progress(1, 2)
    while not pathlib.Path(gate).exists():
        time.sleep(0.01)
    return "resumed"

region = {"type": "string", "x-mcp-header": "Region"}

@tool(input_schema={"type": "object", "properties": {"region": region}})
def routed(region: str) -> str:
    return region

@resource("notes://café")
def notes() -> str:
    return "noted"

server = serve(echo, confirm, spin, detached, port=PORT)
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("served"), env={"JUPYTER_MCP_OWNER_TOKEN": TOKEN})
    kernel.run(f"PORT = {free_port()}\n{NOTEBOOK}")
    kernel.url = kernel.value("server.url")
    yield kernel
    kernel.close()


def relay(home, url, token=TOKEN, **options):
    nowhere = f"http://127.0.0.1:{free_port()}"  # a proxy, which loopback must not go through
    env = {"JUPYTER_MCP_TOKEN": token, "HTTP_PROXY": nowhere, "NO_PROXY": "", "no_proxy": ""}
    env["ALL_PROXY"] = nowhere.replace("http", "socks5")
    return StdioHost(home, "--url", url, env=env, **options)


@pytest.fixture(scope="module", params=ERAS)
def host(request, kernel, tmp_path_factory):
    def agree(method, params):
        (field,) = params["requestedSchema"]["properties"]
        return {"action": "accept", "content": {field: True}}

    home = tmp_path_factory.mktemp("host")
    with relay(home, kernel.url, version=request.param, answer=agree) as host:
        yield host


def test_text_passes_unchanged(host):
    text = "é\u2028\n" * 2_000
    assert text_of(host.call("echo", text=text)) == text


def test_progress_and_a_question_reach_the_host_during_a_call(host):
    result = host.request("tools/call", {"name": "confirm", "_meta": {"progressToken": "p"}})
    assert text_of(result) == "true"
    assert host.notifications("notifications/progress")[0]["progress"] == 1


def test_a_cancel_stops_the_function(host, tmp_path):
    mark = tmp_path / "running"
    call = host.begin("spin", mark=str(mark))
    wait_for(mark.exists)
    host.cancel(call)
    wait_for(lambda: not mark.exists())
    assert text_of(host.call("echo", text="next")) == "next"


def test_a_detached_call_gives_its_progress_and_result(home, kernel, tmp_path):
    gate = tmp_path / "gate"
    params = {"name": "detached", "arguments": {"gate": str(gate)}, "_meta": {"progressToken": 1}}
    with relay(home, kernel.url, version="2025-11-25") as host:
        call = host.message("tools/call", params)
        host._post(call)
        wait_for(lambda: host.notifications("notifications/progress"))
        gate.touch()
        assert text_of(host.finish(call["id"])) == "resumed"
        assert len(host.notifications("notifications/progress")) == 1


def test_what_must_be_repeated_in_headers_is(host):
    host.tools()
    assert text_of(host.call("routed", region="Zürich")) == "Zürich"
    (notes,) = host.request("resources/list")["resources"]
    assert host.request("resources/read", {"uri": notes["uri"]})["contents"][0]["text"] == "noted"


def test_the_servers_own_error_keeps_its_code(host):
    with pytest.raises(RpcError) as raised:
        host.request("no/such")
    assert raised.value.code == -32601


def test_the_host_hears_of_a_new_tool(host, kernel):
    if host.version == MODERN:
        host.send(
            host.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        )
        wait_for(lambda: host.notifications("notifications/subscriptions/acknowledged"))
    host.heard.clear()
    names = (f"new_{host.version[:4]}_{number}" for number in itertools.count())

    def hears_of_another():  # nothing says when the relay's stream of notifications has opened
        kernel.run("def {0}(): pass\n%mcp add {0}".format(name := next(names)))
        wait_for(lambda: name in host.tools())
        return host.notifications("notifications/tools/list_changed")

    wait_for(hears_of_another)


@pytest.mark.anyio
async def test_the_official_client_works_through_it(home, kernel):
    entry = Target(url=kernel.url).entry()
    entry["env"] = environment(home, JUPYTER_MCP_TOKEN=TOKEN)
    with anyio.fail_after(120):
        async with Client(StdioServerParameters(**entry)) as client:
            assert (await client.call_tool("echo", {"text": "hi"})).content[0].text == "hi"


def test_piped_lines_are_all_answered_before_it_exits(home, kernel):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "echo"}}
    call["params"]["arguments"] = {"text": "hi"}
    lines = [json.dumps(call | {"id": 1}), "{", json.dumps([call | {"id": 2}, call | {"id": 3}])]
    words = ("stdio", "--url", kernel.url)
    done = jupyter_mcp(home, *words, stdin="\n".join(lines), JUPYTER_MCP_TOKEN=TOKEN)
    replies = map(json.loads, done.stdout.splitlines())
    refusal, single, batch = sorted(replies, key=lambda r: (isinstance(r, list), "result" in r))
    assert refusal["error"]["code"] == -32700
    assert {r["id"]: text_of(r["result"]) for r in (single, *batch)} == {1: "hi", 2: "hi", 3: "hi"}


def test_the_same_host_goes_on_after_the_server_has_lost_its_session(home, kernel):
    with relay(home, kernel.url, version=HANDSHAKE) as host:
        (notes,) = host.request("resources/list")["resources"]
        host.request("resources/subscribe", {"uri": notes["uri"]})
        kernel.run("server.stop()")
        with pytest.raises(RpcError, match="Cannot reach"):
            host.call("echo", text="lost")
        kernel.run(NOTEBOOK)
        calls = [host.begin("echo", text=str(n)) for n in range(5)]
        assert [text_of(host.finish(call)) for call in calls] == list("01234")

        def hears_of_an_update():
            kernel.run(f"server.updated({notes['uri']!r})")
            return host.notifications("notifications/resources/updated")

        wait_for(hears_of_an_update)
        wait_for(lambda: host.notifications("notifications/tools/list_changed"))


class Faulty(BaseHTTPRequestHandler):
    """Answers each method in the wrong way that it names."""

    def do_POST(self):
        method = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["method"]
        self.server.seen.append(method)
        if method == "drop":
            return
        status, kind = {"silent": (200, "text/event-stream")}.get(method) or (int(method), "a/b")
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Location", "/login")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_each_fault_of_the_server_is_named_and_nothing_is_sent_twice(home):
    causes = {
        "drop": "may have run",
        "silent": "may have run",
        "302": "HTTP 302",
        "401": "refuses the token",
        "404": "ends in /mcp",
        "502": "HTTP 502",
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Faulty) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with relay(home, f"http://127.0.0.1:{server.server_port}/mcp", initialize=False) as host:
            for method, cause in causes.items():
                with pytest.raises(RpcError, match=cause) as raised:
                    host.request(method)
                assert TOKEN not in raised.value.message
        server.shutdown()
    assert server.seen == list(causes)


STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
RESUMABLE = STREAM + b"id: 7-0\nretry: 1\ndata: \n\n"
ANSWER = STREAM + b'id: 7-1\ndata: {"jsonrpc": "2.0", "id": 1, "result": {}}\n\n'
GONE = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize(
    ("script", "is_answered"),
    [
        ([b""], False),
        ([STREAM], False),
        ([RESUMABLE], False),
        ([RESUMABLE, GONE], False),
        ([RESUMABLE, b"", STREAM, ANSWER], True),
    ],
    ids=["at once", "in a stream", "for good", "and the session ends", "for a while"],
)
def test_a_network_that_goes_silent_gives_the_answer_or_an_error(monkeypatch, script, is_answered):
    monkeypatch.setattr(remote, "_SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(remote, "_RESUME_SECONDS", 60 if len(script) > 1 else 0.5)
    requests, answers, replies = [], [], iter(script)

    async def reply_and_fall_silent(reader, writer):
        try:
            requests.append((await reader.readuntil(b"\r\n\r\n")).lower())
            writer.write(next(replies, b""))
            await reader.read()
        finally:
            writer.close()

    async def ping():
        async with await asyncio.start_server(reply_and_fall_silent, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"
            endpoint = remote.Remote(url, None, answers.append)
            try:
                await endpoint.exchange({"id": 1, "method": "ping"}, answers.append)
            finally:
                await endpoint.close()

    if is_answered:
        asyncio.run(ping())
    else:
        with pytest.raises(UsageError, match="may have run"):
            asyncio.run(ping())
    assert len(answers) == is_answered
    assert all(b"last-event-id: 7-0" in request for request in requests[1:])
