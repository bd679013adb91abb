import asyncio
import logging
import stat
import sys

import pytest

from jupyter_mcp import connect
from jupyter_mcp.client.errors import CallFailed, LoginRefused, Unreachable
from jupyter_mcp.client.oauth import OAuth
from jupyter_mcp.errors import UsageError
from support import web
from support.ports import free_port
from support.waiting import wait_for


def test_an_sdk_server_gives_tools_resources_prompts_and_completions(sdk_url):
    server = connect("sdk", sdk_url)
    assert (server.protocol_version, server.instructions) == ("2026-07-28", "Be brief.")
    assert server.tools.add(2, b=3).data == {"result": 5}
    assert [resource.uri_template for resource in server.resources()] == ["towns://{town}"]
    assert server.read("towns://Oslo").text == "All about Oslo"
    assert [prompt.name for prompt in server.prompts()] == ["tour"]
    messages = server.prompt("tour", town="Rome", days=3).data
    assert messages == [{"role": "user", "content": "Plan 3 days in Rome."}]
    assert server.prompt("tour", town="Rome", days=None).text == "Plan 2 days in Rome."
    assert server.complete("tour", "town", "Os") == ["Oslo", "Osaka"]
    assert server.complete("towns://{town}", "town", "R") == ["Rome"]
    with pytest.raises(UsageError, match="'town' is a required"):
        server.prompt("tour")


def test_each_method_has_an_await_form(sdk_url):
    async def use(server):
        return [
            (await server.tools.add.acall(1, 1)).text,
            (await server.aread("towns://Oslo")).text,
            (await server.aprompt("tour", town="Rome")).text,
            len(await server.aresources()) + len(await server.aprompts()),
            await server.acomplete("tour", "town", "R"),
            list((await server.amap("add", [1, 2], b=10))["result"]),
        ]

    answers = asyncio.run(use(connect("sdk", sdk_url, lazy=True)))
    assert answers == ["2", "All about Oslo", "Plan 2 days in Rome.", 2, ["Rome"], [11, 12]]


def test_cancelling_reaches_the_server(sdk_url):
    server = connect("sdk", sdk_url)

    async def give_up():
        call = asyncio.create_task(server.acall("nap", seconds=100))
        while "started" not in (await server.acall("history")).text:
            pass
        call.cancel()

    asyncio.run(give_up())
    wait_for(lambda: "cancelled" in server.call("history").text)


def test_a_change_of_tools_is_heard_on_a_subscription(sdk_url):
    server = connect("sdk", sdk_url)
    before = len(server.tools)
    wait_for(lambda: server.call("grow") and len(server.tools) > before)


def test_twenty_megabytes_fit_in_one_event(sdk_url):
    assert len(connect("sdk", sdk_url).call("big", size=20_000_000).text) == 20_000_000


def test_a_question_of_the_new_era_is_answered_or_declined(sdk_url):
    server = connect("sdk", sdk_url, elicitation=lambda question: {"city": question.message})
    assert server.call("travel").text == "off to Where to?"
    with pytest.raises(CallFailed, match="decline"):
        connect("sdk", sdk_url).call("travel")


def test_loopback_bypasses_a_proxy(website, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    for name in ("NO_PROXY", "no_proxy", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert connect("site", website.url).call("echo", q="a").data == {"q": "a"}


@pytest.mark.parametrize("status", [404, 400])
def test_a_lost_session_is_replaced_and_the_call_runs_once(website, status):
    server = connect("site", website.url)
    website.sessions.clear()
    website.lost_status = status
    assert server.call("echo", q="a").data == {"q": "a"}
    assert website.mcp.seen.count("echo") == 1


def test_disconnecting_ends_the_session(website):
    connect("site", website.url).disconnect()
    assert website.sessions == set()


def test_a_dropped_call_is_not_sent_again_and_the_next_one_works(website):
    server = connect("site", website.url)
    website.outage = "drop"
    with pytest.raises(Unreachable, match="may have run"):
        server.call("echo", q="a")
    website.outage = None
    assert server.call("class", q="b").data == {"q": "b"}
    assert website.mcp.seen.count("echo") == 1


def test_a_refused_login_reads_differently_from_an_outage(website):
    website.tokens = {"right-token"}
    with pytest.raises(LoginRefused, match="HTTP 401"):
        connect("site", website.url, headers={"Authorization": "Bearer wrong-token"})
    server = connect("site", website.url, headers={"Authorization": "Bearer right-token"})
    website.outage = 503
    with pytest.raises(Unreachable, match="HTTP 503"):
        server.call("echo", q="a")
    website.outage, website.tokens = None, set()
    with pytest.raises(LoginRefused):
        server.call("echo", q="a")
    with pytest.raises(Unreachable, match="Could not connect"):
        connect("site", f"http://127.0.0.1:{free_port()}/mcp")
    with pytest.raises(Unreachable, match=r"HTTP 404\. Check the path"):
        connect("site", website.origin)
    website.outage = 500
    with pytest.raises(Unreachable, match="HTTP 500"):
        connect("site", website.url)


def test_tokens_in_headers_and_urls_are_in_no_output_error_or_log(website, caplog, monkeypatch):
    tokens = ["head3r-t0ken", "pa55word-here", "qu3ry-t0ken", "c2VjcmV0LXBhdGgtc3RlcA"]
    monkeypatch.setenv("FOR_THE_SITE", tokens[0])
    url = website.url.replace("//", f"//me:{tokens[1]}@") + f"?k={tokens[2]}"
    with caplog.at_level(logging.DEBUG):
        server = connect("site", url, headers={"X-Site": "${FOR_THE_SITE}"})
        with pytest.raises(Unreachable) as lost:
            connect("other", f"{website.origin}/s/{tokens[3]}/mcp")
        with pytest.raises(UsageError) as malformed:
            connect("other", url, headers={"X-Site": "unheard-of\nvalue"})
        echoed = server.call("echo", q=" ".join(tokens))
    shown = f"{server!r} {lost.value!r} {malformed.value!r} {echoed!r} {caplog.text}"
    assert [token for token in [*tokens, "unheard-of"] if token in shown] == []


def local_browser(link):
    web.get(link, follow_redirects=True).raise_for_status()
    return ""


def test_a_login_is_stored_privately_reused_and_refreshed(website, home):
    website.tokens = set()
    connect("site", website.url, oauth=OAuth(sign_in=local_browser))
    server = connect("site", website.url, oauth=True)
    assert website.grants == ["authorization_code"]
    website.tokens.clear()
    assert server.call("echo", q="a").data == {"q": "a"}
    assert website.grants == ["authorization_code", "refresh_token"]
    [store] = home.rglob("oauth.sqlite3")
    assert sys.platform == "win32" or stat.S_IMODE(store.stat().st_mode) == 0o600
    [token] = website.tokens
    assert token not in repr(server.call("echo", q=token))


def test_a_wrong_paste_is_asked_for_again_and_goes_nowhere(website, home):
    website.tokens = set()
    pastes = ["", "not an address", f"{website.origin}/token?state=other"]

    def remote_browser(link):
        return pastes.pop() if pastes else web.get(link).headers["location"]

    connect("site", website.url, oauth=OAuth(sign_in=remote_browser))
    assert (pastes, website.grants) == ([], ["authorization_code"])


def test_a_login_with_nobody_there_fails_at_once(website, home):
    website.tokens = set()
    with pytest.raises(LoginRefused, match="nobody is here"):
        connect("site", website.url, oauth=True)
