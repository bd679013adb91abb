"""The protocol, on each transport and in each version, with test hosts and third-party clients."""

import functools
import json
import subprocess
from pathlib import Path

import httpx2
import mcp_types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY

from jupyter_mcp.gateway.calls import ForwardedCall
from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.gateway.http.replies import Reply
from jupyter_mcp.gateway.session import Request
from jupyter_mcp.gateway.transports.memory import notebook_transport
from jupyter_mcp.kernel.call import Call
from jupyter_mcp.kernel.capture.output import Capture
from support.homes import home_variables
from support.hosts import ERAS, HANDSHAKE, MODERN, RpcError, error_of, text_of
from support.programs import require
from support.sites import HTTP_WAYS, WAYS, Site
from support.waiting import wait_for

NOTEBOOK = '''
from jupyter_mcp import Context, Declined, prompt, resource, serve

asked = []

def add(a: int, b: int = 1):
    """Add two numbers."""
    return a + b

def interview(ctx: Context):
    asked.append(1)
    return [ctx.ask("Your age?", int), ctx.sample("A colour?"), ctx.roots()]

def impatient(ctx: Context):
    return ctx.ask("Quick!", timeout=0.05)

def chatty(ctx: Context):
    ctx.progress(1, 2, "half")
    ctx.log("detail", "debug")
    ctx.log("trouble", "error")

def long_text():
    return "".join(f"{n:09} " for n in range(15_000))

@resource("sales://{region}", complete={"region": ["north", "south"]})
def sales(region: str):
    return f"sales of {region}"

@prompt
def review(region: str):
    return f"Review {region}."

server = serve(add, interview, impatient, chatty, long_text, port=0, instructions="Be brief.")
'''
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"value": 41}},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "teal"},
    },
    "roots/list": {"roots": [{"uri": "file:///work"}]},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("home"), NOTEBOOK, page_size=7) as site:
        site.shared = functools.cache(
            lambda transport, version: site.host(
                transport, version=version, answer=lambda method, _: ANSWERS[method]
            )
        )
        yield site


@pytest.fixture(
    params=[(transport, version) for transport in WAYS for version in ERAS], ids=" ".join
)
def host(site, request):
    host = site.shared(*request.param)
    host.heard.clear()
    return host


def test_a_tool_is_called_directly_and_through_the_fixed_tools(host):
    assert text_of(host.call("add", a=2, b=3)) == "5"
    assert text_of(host.call("call_notebook_tool", name="add", arguments='{"a": 2}')) == "3"
    served = json.loads(text_of(host.call("list_notebook_tools")))
    assert [notebook["name"] for notebook in served["notebooks"]] == ["analysis"]
    assert served["tools"][0]["inputSchema"]["required"] == ["a"]


@pytest.mark.parametrize("version", [HANDSHAKE, MODERN])
def test_a_finished_call_is_freed_without_the_garbage_collector(site, version):
    host = site.shared("port", version)
    host.call("add", a=1)
    site.notebook.run("import gc; gc.collect(); gc.set_debug(gc.DEBUG_SAVEALL)")
    host.call("add", a=2)
    site.notebook.run("""
        gc.collect()
        in_cycles = {type(item).__name__ for item in gc.garbage}
        gc.set_debug(0); gc.garbage.clear()
    """)
    parts_of_a_call = {kind.__name__ for kind in (Reply, Request, ForwardedCall, Call, Capture)}
    assert not parts_of_a_call.intersection(site.notebook.value("list(in_cycles)"))


def test_an_unknown_tool_is_a_protocol_error_that_suggests_the_near_name(host):
    with pytest.raises(RpcError, match="Did you mean add") as caught:
        host.call("addd")
    assert caught.value.code == -32602


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("call_notebook_tool", {}, "INVALID_ARGUMENTS"),
        ("call_notebook_tool", {"name": "add", "args": {"a": 1}}, "INVALID_ARGUMENTS"),
        ("call_notebook_tool", {"name": "add", "arguments": [1]}, "INVALID_ARGUMENTS"),
        ("change_notebook", {"name": "add", "arguments": {"a": 1}}, "FORBIDDEN"),
        ("get_notebook_result", {"id": "x", "offset": 2.5}, "INVALID_ARGUMENTS"),
        ("get_notebook_result", {"id": "x"}, "EXPIRED"),
    ],
)
def test_the_fixed_tools_name_a_mistake(site, tool, arguments, code):
    assert error_of(site.shared("port", MODERN).call(tool, **arguments))["code"] == code


def test_a_long_list_comes_in_pages(host):
    first = host.request("tools/list")
    second = host.request("tools/list", {"cursor": first["nextCursor"]})
    names = [tool["name"] for tool in first["tools"] + second["tools"]]
    assert names == [*FIXED_TOOLS, "add", "interview", "impatient", "chatty", "long_text"]
    assert "nextCursor" not in second
    with pytest.raises(RpcError, match="cursor"):
        host.request("tools/list", {"cursor": "3"})


def test_a_cut_result_is_paged_to_its_end(host):
    truncation = host.call("long_text")["_meta"]["jupyter-mcp/cut"]
    rest = host.call("get_notebook_result", id=truncation["id"], offset="149990")
    assert text_of(rest).startswith("000014999")


def test_a_function_that_asks_three_times_runs_once(site, host):
    before = site.notebook.value("len(asked)")
    assert json.loads(text_of(host.call("interview"))) == [41, "teal", ["file:///work"]]
    assert site.notebook.value("len(asked)") == before + 1


def test_a_question_that_nobody_answers_frees_the_kernel(site):
    host = site.host("port", capabilities={"elicitation": {}})
    while not host.heard:  # on a slow machine, the elicitation can expire before it is sent
        assert error_of(host.call("impatient"))["code"] == "DECLINED"
    [elicitation, cancellation] = host.heard
    assert cancellation["params"] == {"requestId": elicitation["id"]}


def test_a_host_that_cannot_ask_is_told_in_its_eras_way(site):
    assert error_of(site.host("port").call("interview"))["code"] == "DECLINED"
    with pytest.raises(RpcError) as caught:
        site.host("port", version=MODERN).call("interview")
    assert caught.value.data == {"requiredCapabilities": {"elicitation": {}}}


def test_a_suspended_call_is_resumed_only_by_its_own_caller_and_request(site):
    options = {"version": MODERN, "capabilities": {"elicitation": {}}}
    owner = site.host("port", **options)
    guest = site.host("port", site.tokens.create("ana", notebooks=None), **options)
    asking = owner.call("interview")
    answers = {key: {"action": "decline"} for key in asking["inputRequests"]}
    retry = {"name": "interview", "requestState": asking["requestState"], "inputResponses": answers}
    for host, params in ((guest, retry), (owner, retry | {"name": "add"})):
        with pytest.raises(RpcError, match="requestState"):
            host.request("tools/call", params)
    assert error_of(owner.request("tools/call", retry))["code"] == "DECLINED"


def test_progress_and_the_wanted_log_lines_come_before_the_result(host):
    meta = {"progressToken": "p"}
    if host.version == MODERN:
        meta["io.modelcontextprotocol/logLevel"] = "warning"
    else:
        host.request("logging/setLevel", {"level": "warning"})
    host.request("tools/call", {"name": "chatty", "_meta": meta})
    progress = {"progressToken": "p", "progress": 1, "total": 2, "message": "half"}
    assert host.notifications("notifications/progress") == [progress]
    assert host.notifications("notifications/message") == [{"level": "error", "data": "trouble"}]


def test_resources_prompts_and_completion(host):
    [contents] = host.request("resources/read", {"uri": "sales://north"})["contents"]
    assert contents["text"] == "sales of north"
    prompt = host.request("prompts/get", {"name": "review", "arguments": {"region": "west"}})
    assert prompt["messages"][0]["content"]["text"] == "Review west."
    ref = {"type": "ref/resource", "uri": "sales://{region}"}
    typed = {"ref": ref, "argument": {"name": "region", "value": "s"}}
    assert host.request("completion/complete", typed)["completion"]["values"] == ["south"]
    with pytest.raises(RpcError) as caught:
        host.request("resources/read", {"uri": "costs://north"})
    assert caught.value.code == (-32602 if host.version == MODERN else -32002)


def test_a_subscriber_hears_of_its_own_resources_only(site):
    old, new = site.shared("stdio", HANDSHAKE), site.shared("stdio", MODERN)
    old.request("resources/subscribe", {"uri": "sales://north"})
    wanted = {"notifications": {"resourceSubscriptions": ["sales://north"]}}
    new.send(new.message("subscriptions/listen", wanted))
    wait_for(lambda: new.notifications("notifications/subscriptions/acknowledged"))
    site.notebook.run("server.updated('sales://south'); server.updated('sales://north')")
    for host in (old, new):
        heard = wait_for(functools.partial(host.notifications, "notifications/resources/updated"))
        assert [params["uri"] for params in heard] == ["sales://north"]


@pytest.mark.parametrize("transport", WAYS)
def test_each_handshake_version_is_spoken(site, transport):
    host = site.shared(transport, HANDSHAKE) if transport == "stdio" else site.host(transport)
    hello = {"capabilities": host.capabilities, "clientInfo": {"name": "old", "version": "1"}}
    for version in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"):
        reply = host.request("initialize", hello | {"protocolVersion": version})
        assert (reply["protocolVersion"], reply["instructions"]) == (version, "Be brief.")
        assert text_of(host.call("add", a=1)) == "2"


def test_an_unknown_version_is_answered_with_the_newest_that_has_a_handshake(site):
    hello = {"capabilities": {}, "clientInfo": {"name": "new", "version": "1"}}
    reply = site.host("port").request("initialize", hello | {"protocolVersion": "2999-01-01"})
    assert reply["protocolVersion"] == HANDSHAKE


@pytest.mark.parametrize(
    ("version", "method"),
    [(MODERN, "ping"), (HANDSHAKE, "server/discover"), (HANDSHAKE, "tasks/get"), (MODERN, "other")],
)
def test_a_method_that_the_hosts_version_lacks_is_not_found(site, version, method):
    with pytest.raises(RpcError) as caught:
        site.shared("stdio", version).request(method, {"taskId": "1"})
    assert caught.value.code == -32601


def batch_of(host):
    call = host.message("tools/call", {"name": "add", "arguments": {"a": 1}})
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    return [call, notice, host.message("ping"), 7]


@pytest.mark.parametrize("transport", WAYS)
def test_a_batch_is_answered_as_one(site, transport):
    host = site.shared(transport, HANDSHAKE)
    if transport == "stdio":
        host.send(batch_of(host))
        call, ping, junk = host.strays.get(timeout=120)
    else:
        call, ping, junk = host.http.post(host.url, json=batch_of(host)).json()
    assert (text_of(call["result"]), ping["result"], junk["error"]["code"]) == ("2", {}, -32600)


BARE = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"} | {
    "params": {"name": "add", "arguments": {"a": 20, "b": 22}}
}


def test_a_bare_call_from_a_file_to_a_file_gets_its_answer(site, tmp_path):
    (tmp_path / "in").write_text(json.dumps(BARE))
    with (tmp_path / "in").open() as stdin, (tmp_path / "out").open("w") as stdout:
        subprocess.run(site.command, stdin=stdin, stdout=stdout, env=site.environment, check=True)
    assert text_of(json.loads((tmp_path / "out").read_text())["result"]) == "42"


@pytest.mark.parametrize("version", [HANDSHAKE, MODERN])
def test_a_host_does_not_wait_for_the_whole_sdk_to_load(site, version):
    envelope = {PROTOCOL_VERSION_META_KEY: MODERN, CLIENT_CAPABILITIES_META_KEY: {}}
    params = BARE["params"] | ({"_meta": envelope} if version == MODERN else {})
    env = site.environment | {"PYTHONPROFILEIMPORTTIME": "1"}
    call = json.dumps(BARE | {"params": params})
    run = subprocess.run(site.command, env=env, input=call, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert text_of(json.loads(run.stdout)["result"]) == "42"
    assert loaded & {"mcp", "mcp_types.jsonrpc"} == {"mcp_types.jsonrpc"}


@pytest.mark.parametrize("transport", HTTP_WAYS)
def test_a_bare_call_from_curl_gets_its_answer(site, transport):
    headers = ["-H", "Content-Type: application/json", "-H", f"X-Api-Key: {site.owner_token}"]
    command = [require("curl"), "-sS", "--noproxy", "*", *headers, "-d", json.dumps(BARE)]
    output = subprocess.check_output([*command, site.urls[transport]])
    assert text_of(json.loads(output)["result"]) == "42"


@pytest.mark.anyio
@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize("transport", [*WAYS, "memory"])
async def test_the_python_sdk_lists_calls_and_is_asked(site, transport, version, monkeypatch):
    async def decline(context, params):
        return mcp_types.ElicitResult(action="decline")

    token = site.jupyter.token if transport == "jupyter" else site.owner_token
    login = {"Authorization": f"token {token}"}
    async with httpx2.AsyncClient(headers=login, trust_env=False, timeout=120) as http:
        if transport == "stdio":
            program, *arguments = site.command
            server = StdioServerParameters(command=program, args=arguments, env=site.environment)
        elif transport == "memory":
            for name, value in home_variables(site.home).items():
                monkeypatch.setenv(name, value)
            server = notebook_transport(name="analysis")
        else:
            server = streamable_http_client(site.urls[transport], http_client=http)
        mode = MODERN if version == MODERN else "legacy"
        async with Client(server, mode=mode, elicitation_callback=decline) as client:
            assert client.protocol_version == version
            assert "add" in [tool.name for tool in (await client.list_tools()).tools]
            assert (await client.call_tool("add", {"a": 2, "b": 3})).content[0].text == "5"
            assert "person" in (await client.call_tool("interview")).content[0].text


@pytest.mark.parametrize("client", ["1.x", "2.x", "2.x modern"])
def test_the_typescript_clients_list_and_call_on_each_way_in(site, client):
    require("mcp-inspector")  # it is installed together with the clients
    targets = [{"url": url, "token": site.owner_token} for url in site.urls.values()]
    targets.append({"command": site.command[0], "args": site.command[1:]})
    script = Path(__file__).with_name("call_with_typescript.mjs")
    command = [require("node"), script, client, json.dumps(targets)]
    output = subprocess.check_output(command, env=site.environment)
    assert json.loads(output) == [{"listed": True, "text": "5"}] * 3


def test_the_inspector_calls_a_tool_over_stdio(site):
    runtime = f"JUPYTER_RUNTIME_DIR={site.environment['JUPYTER_RUNTIME_DIR']}"
    call = ["--method", "tools/call", "--tool-name", "add", "--tool-arg", "a=4"]
    command = [require("mcp-inspector"), "--cli", "jupyter-mcp", "stdio", "-e", runtime, *call]
    assert text_of(json.loads(subprocess.check_output(command, env=site.environment))) == "5"


def shell(site, *words):
    command = [*site.command[:-1], *words]
    return subprocess.run(
        command, env=site.environment, capture_output=True, text=True, check=False
    )


def test_the_shell_lists_what_is_served(site):
    assert "  add(a, [b])  Add two numbers.\n" in shell(site, "list").stdout
    assert json.loads(shell(site, "list", "--json").stdout)["tools"][0]["name"] == "add"


def test_the_shell_calls_a_tool_and_fails_when_it_does(site):
    assert shell(site, "call", "add", "a=2", "b=40").stdout == "42\n"
    failed, unknown = shell(site, "call", "interview"), shell(site, "call", "addd", "a=1")
    assert (failed.returncode, json.loads(failed.stderr)["code"]) == (1, "DECLINED")
    assert unknown.returncode == 1
    assert unknown.stderr == "jupyter mcp: Unknown tool: addd. Did you mean add?\n"
