"""HTTP's own rules, which are the same on Jupyter Server and on a port."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from websocket import create_connection

from jupyter_mcp.gateway.audit import SCHEMA_ID
from support import web
from support.hosts import MODERN, TASKS, RpcError, error_of, events, text_of
from support.sites import GATED, HTTP_WAYS, WAYS, Gate, Site
from support.waiting import wait_for

NOTEBOOK = f"""{GATED}
from jupyter_mcp import Context, serve, tool

def seen(ctx: Context):
    return {{"address": ctx.address, "headers": dict(ctx.headers)}}

@tool(executor="thread")
def beside(gate: str):
    return gated(gate)

def detached(gate: str, ctx: Context):
    ctx.detach()
    return gated(gate)

server = serve(gated, seen, detached, port=0)
"""
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
APP = "https://app.example"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    settings = {
        "allowed_origins": [APP],
        "forward_headers": ["X-Team", "Authorization", "Cookie"],
        "max_message_bytes": 100_000,
        "audit_file": str(home / "audit.jsonl"),
    }
    with Site(home, NOTEBOOK, **settings) as site:
        yield site


@pytest.fixture(params=HTTP_WAYS)
def transport(request):
    return request.param


@pytest.fixture
def host(site, transport):
    return site.host(transport)


def post(host, body=PING, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return host.http.post(host.url, json=body, headers=named)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Content_Type": "application/json; charset=utf-8"}, 200),
        ({"Content_Type": "text/plain"}, 415),
        ({"Accept": "text/html"}, 406),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "elsewhere.example", "Origin": "http://elsewhere.example"}, 403),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Mcp_Session_Id": "unknown"}, 404),
        ({"MCP_Protocol_Version": "1999-01-01"}, 400),
    ],
)
def test_each_fault_has_its_status_and_a_message(host, headers, status):
    response = post(host, **headers)
    assert response.status_code == status
    assert ("error" in response.json()) == (status != 200)
    assert ("www-authenticate" in response.headers) == (status == 401)


def test_a_token_is_taken_in_three_forms(site, transport):
    token = site.owner_token
    forms = [("Authorization", f"Bearer {token}"), ("Authorization", f"token {token}")]
    with web.client(verify=False) as http:
        for form in [*forms, ("X-Api-Key", token)]:
            assert http.post(site.urls[transport], json=PING, headers=[form]).status_code == 200


def test_a_notification_gets_202_and_no_body(host):
    response = post(host, {"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (response.status_code, response.content) == (202, b"")


def test_the_reply_is_json_or_a_stream_whichever_is_accepted(host):
    assert post(host).json()["result"] == {}
    assert post(host, Accept="application/json").json()["result"] == {}
    assert [event["result"] for event in events(post(host, Accept="text/event-stream"))] == [{}]


def test_nothing_redirects(host):
    assert host.http.post(host.url + "/", json=PING).status_code == 200
    assert host.http.get(host.url, headers={"Authorization": ""}).status_code == 401


def test_an_allowed_origin_gets_a_preflight_answer_and_may_read_the_session_id(host):
    asking = {"Authorization": "", "Access-Control-Request-Headers": "authorization"}
    preflight = host.http.options(host.url, headers=asking | {"Origin": APP})
    assert preflight.status_code == 204
    assert preflight.headers["access-control-allow-origin"] == APP
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    assert "mcp-session-id" in post(host, Origin=APP).headers["access-control-expose-headers"]
    foreign = host.http.options(host.url, headers=asking | {"Origin": "https://other.example"})
    assert foreign.status_code == 403
    assert "access-control-allow-origin" not in foreign.headers


def test_the_connection_works_after_a_message_that_is_too_large(host):
    response = post(host, PING | {"params": {"filler": "x" * 3_000_000}})
    assert (response.status_code, response.json()["id"]) == (413, 1)
    assert post(host).status_code == 200


def test_a_session_is_its_callers_alone_until_it_is_deleted(site, transport, host):
    guest = site.tokens.create(f"ana-{transport}", notebooks=None)
    assert post(host, Authorization=f"Bearer {guest}").status_code == 404
    assert host.http.delete(host.url).status_code == 204
    assert post(host).status_code == 404


def test_a_session_of_jupyters_token_outlasts_its_made_up_user_names(site):
    host = site.host("jupyter", site.jupyter.token)
    host.http.cookies.clear()
    assert post(host).status_code == 200


def test_a_tool_sees_the_allowed_headers_and_never_credentials(site, transport):
    sent = {"X-Team": "blue", "X-Other": "no", "Cookie": "a=b", "User-Agent": "tester"}
    seen = json.loads(text_of(site.host(transport, headers=sent).call("seen")))
    assert seen == {"address": "127.0.0.1", "headers": {"x-team": "blue", "user-agent": "tester"}}


def test_a_cancel_reaches_only_its_own_sessions_call(site, transport, host, tmp_path):
    gate, other = Gate(tmp_path), site.host(transport)
    call = host.message("tools/call", {"name": "gated", "arguments": {"gate": gate.name}})
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(host.exchange, call)
        gate.wait_until("started")
        other.notify("notifications/cancelled", {"requestId": call["id"]})
        gate.open()
        assert text_of(answer.result()["result"]) == "through"

        gate = Gate(tmp_path)
        call = host.message("tools/call", {"name": "gated", "arguments": {"gate": gate.name}})
        answer = pool.submit(host.exchange, call)
        gate.wait_until("started")
        host.notify("notifications/cancelled", {"requestId": call["id"]})
        gate.wait_until("ended")
        assert answer.result() is None


def hang_up_on(host, gate, tool="gated"):
    call = host.message("tools/call", {"name": tool, "arguments": {"gate": gate.name}})
    url = httpx.URL(host.url)
    headers = {**host.http.headers, **host.headers_for(call), "Content-Type": "application/json"}
    with closing(HTTPConnection(url.host, url.port)) as connection:
        connection.request("POST", url.raw_path.decode(), json.dumps(call), headers)
        gate.wait_until("started")


def test_a_disconnect_cancels_from_2026_on_and_not_before(site, transport, host, tmp_path):
    hang_up_on(host, gate := Gate(tmp_path), "beside")
    hang_up_on(site.host(transport, version=MODERN), other := Gate(tmp_path))
    other.wait_until("ended")
    gate.open()
    gate.wait_until("ended")
    outcomes = "[record.outcome for record in server.log][-2:]"
    wait_for(lambda: site.notebook.value(outcomes) == ["ok", "CANCELLED"])


@pytest.mark.parametrize("ends_first", [True, False])
def test_a_host_comes_back_for_the_answer_of_a_detached_call(site, host, tmp_path, ends_first):
    gate = Gate(tmp_path)
    call = host.message("tools/call", {"name": "detached", "arguments": {"gate": gate.name}})
    [event_id] = re.findall("^id: (.*)$", post(host, call).text, re.MULTILINE)
    if ends_first:
        gate.open()
        host.call("seen")
    with host.http.stream("GET", host.url, headers={"Last-Event-ID": event_id}) as stream:
        gate.open()
        assert [text_of(event["result"]) for event in events(stream)] == ["through"]
    assert host.http.get(host.url, headers={"Last-Event-ID": event_id}).status_code == 400


def test_a_sessions_stream_says_that_the_tools_have_changed(site, transport, host):
    with host.http.stream("GET", host.url) as stream:
        site.notebook.run(f"def on_{transport}(): pass\n%mcp add on_{transport}")
        assert next(events(stream))["method"] == "notifications/tools/list_changed"


def test_only_an_endpoint_of_one_notebook_leaves_out_what_has_nothing_behind_it(site):
    assert set(site.host("port").hello["capabilities"]) == {"tools", "logging"}
    assert {"resources", "prompts"} <= set(site.host("jupyter").hello["capabilities"])
    site.urls["one"] = site.urls["jupyter"] + "/analysis"
    assert set(site.host("one").hello["capabilities"]) == {"tools", "logging"}


def test_calls_and_refusals_go_to_the_audit_trail_without_arguments(site, transport):
    guest = site.host(
        transport, site.tokens.create(f"bo-{transport}", notebooks=None, tools=["seen"])
    )
    guest.call("call_notebook_tool", name="seen")
    guest.call("gated", gate="confidential")
    post(guest, Authorization="Bearer wrong")

    def trail():
        lines = (site.home / "audit.jsonl").read_text().splitlines()
        found = [event for event in map(json.loads, lines) if event["way"] == transport][-3:]
        return found[-1]["caller"] is None and found[-2]["tool"] == "gated" and found

    found = wait_for(trail)
    assert [(event["caller"], event["tool"], event["outcome"]) for event in found] == [
        (f"bo-{transport}", "seen", "OK"),
        (f"bo-{transport}", "gated", "FORBIDDEN"),
        (None, None, "UNAUTHORIZED"),
    ]
    assert found[0]["duration"] > 0
    assert "confidential" not in str(found)


@pytest.mark.parametrize("transport", WAYS)
def test_a_request_that_reaches_no_tool_is_audited_once(site, transport):
    name = f"cy-{transport}"
    token = site.tokens.create(name, notebooks=None)
    guest = site.host(transport, token)
    modern = site.host(transport, token, version=MODERN, capabilities=TASKS)
    guest.exchange(guest.message("tools/call", {"name": "call_notebook_tool", "arguments": [1]}))
    guest.exchange(guest.message("tools/call", {"name": "missing"}))
    modern.exchange(modern.message("tasks/get", {"taskId": "another's"}))
    future = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2999-01-01"}}
    modern.exchange(modern.message("tools/call", {"name": "seen"} | future))
    guest.write(b"[5]\n") if transport == "stdio" else post(guest, [5])

    def trail():
        events = map(json.loads, (site.home / "audit.jsonl").read_text().splitlines())
        found = [(e["method"], e["tool"], e["outcome"]) for e in events if e["caller"] == name]
        return len(found) >= 5 and found

    assert Counter(wait_for(trail)) == {
        ("tools/call", "call_notebook_tool", "REFUSED"): 1,
        ("tools/call", "missing", "REFUSED"): 1,
        ("tasks/get", None, "REFUSED"): 1,
        ("tools/call", "seen", "REFUSED"): 1,
        (None, None, "MALFORMED"): 1,
    }


def test_a_guest_who_reaches_no_notebook_is_sent_to_its_owner(site):
    guest = site.host("jupyter", site.tokens.create("di", notebooks=[site.home / "old.ipynb"]))
    assert "Ask its owner" in text_of(guest.call("list_notebook_tools"))
    with pytest.raises(RpcError, match="moved or renamed"):
        guest.call("seen")


def test_what_tornado_refuses_leaves_no_traceback_in_jupyters_log(site):
    host = site.host("jupyter")
    assert host.http.post(f"{host.url}/%ff", json=PING).status_code == 400
    wait_for(lambda: "400 POST" in (log := site.jupyter.log.read_text()) and "%ff" in log)
    assert "get_current_user" not in site.jupyter.log.read_text()


def test_jupyter_server_emits_the_audit_trail_as_its_own_events(site):
    url = site.jupyter.url.replace("http", "ws", 1) + "api/events/subscribe"
    login = {"Authorization": f"token {site.jupyter.token}"}
    host = site.host("jupyter")
    with closing(create_connection(url, 120, header=login, http_no_proxy=["*"])) as socket:
        host.call("seen")
        while (event := json.loads(socket.recv()))["schema_id"] != SCHEMA_ID:
            pass
    assert (event["caller"], event["tool"], event["outcome"]) == ("owner", "seen", "OK")


def test_the_path_statelessness_and_the_rate_limit_are_settings(tmp_path):
    settings = {"path": "tools/v1", "stateless": True, "rate_limit": "2/hour"}
    with Site(tmp_path, NOTEBOOK, **settings) as site:
        for transport in HTTP_WAYS:
            host = site.host(transport)
            assert host.url.endswith("/tools/v1")
            assert "Mcp-Session-Id" not in host.http.headers
            for method in ("GET", "DELETE"):
                response = host.http.request(method, host.url, headers={"Mcp-Session-Id": "1"})
                assert response.status_code == 405
            for _ in range(2):
                assert "seen" in host.tools()
                assert not host.call("call_notebook_tool", name="seen").get("isError")
            assert error_of(host.call("seen"))["code"] == "RATE_LIMITED"
            guest = site.host(transport, site.tokens.create(transport, notebooks=None))
            assert not guest.call("seen").get("isError")
