"""Hosts that behave as Claude Code, Codex, Gemini CLI and VS Code do."""

import json
from itertools import count
from types import SimpleNamespace

import pytest

from jupyter_mcp.errors import Declined
from jupyter_mcp.tools import approval
from support.hosts import HANDSHAKE, StdioHost, error_of, text_of

SETUP = """
import pandas as pd
from typing import Literal
sales = pd.DataFrame({"amount": [15, 20]})

@tool
def pick(size: Literal[1, 2], options: dict[str, int] = {}): return size
@tool
def own(wait_for_previous: bool): return wait_for_previous
@tool
def long(letter: str): return letter * 200_000

%mcp serve --allow-writes
%mcp share sales
"""


@pytest.fixture(scope="module")
def served(_served):
    _served.kernel.run(SETUP)
    return _served


@pytest.fixture(scope="module")
def host(served):
    """Declines every form, as Codex does with its approvals off. `named` gives it another name."""
    with StdioHost(
        served.home, version="2026-07-28", answer=lambda *_: {"action": "decline"}
    ) as host:
        yield host


def named(host, name):
    host._info = {"name": name, "version": "1"}
    return host


def test_a_host_that_starts_first_is_told_what_the_tools_are_for(home):
    with StdioHost(home, version=HANDSHAKE) as early:
        assert "Jupyter notebooks" in early.hello["instructions"]
        assert "list_notebook_tools" in early.hello["instructions"]


def test_claude_code_is_told_not_to_hide_a_result_that_is_paged_already(host):
    for tool in named(host, "claude-code").tools().values():
        assert tool["_meta"]["anthropic/maxResultSizeChars"] > 50_000
    assert "anthropic" not in json.dumps(named(host, "other").tools())


@pytest.mark.parametrize("letter", ["a", "語", '"'])
def test_no_host_cuts_a_page_and_the_way_to_the_next_comes_first(host, letter):
    text = "".join(block["text"] for block in host.call("long", letter=letter)["content"])
    assert len(text.encode()) <= 25_000  # tokens in Claude Code, which has the lowest limit
    assert "get_notebook_result" in text[:500]  # VS Code shows only the start, and saves the rest


def test_gemini_may_add_its_own_argument_to_any_call(host):
    extra = {"wait_for_previous": True}
    assert text_of(host.call("pick", size=2, **extra)) == "2"
    assert (
        text_of(host.call("call_notebook_tool", name="pick", arguments={"size": 1}, **extra)) == "1"
    )
    assert not host.call("query", sql="FROM sales", **extra).get("isError")
    assert text_of(host.call("own", **extra)) == "true"


def test_gemini_gets_numbered_choices_in_words_and_they_are_still_checked(host):
    def size(name):
        return named(host, name).tools()["pick"]["inputSchema"]["properties"]["size"]

    assert size("other")["enum"] == [1, 2]
    assert size("gemini-cli-mcp-client") == {"type": "integer", "description": "One of [1,2]."}
    assert error_of(host.call("pick", size=3))["code"] == "INVALID_ARGUMENTS"


def test_every_open_object_says_so_or_a_provider_would_send_it_empty(host):
    fields = [
        field
        for tool in host.tools().values()
        for field in tool["inputSchema"].get("properties", {}).values()
        if field.get("type") == "object" and "properties" not in field
    ]
    assert len(fields) >= 3
    assert all(field.get("additionalProperties") for field in fields)


def test_the_user_applies_a_plan_that_codex_declined(served, host):
    sql = "UPDATE sales SET amount = amount + 1"
    plan_id, stale = (
        served.json("workspace_preview", sql=sql + end)["plan_id"] for end in ("", "0")
    )
    assert error_of(host.call("workspace_apply", plan_id=plan_id))["code"] == "DECLINED"
    refusal = error_of(served.host.call("workspace_apply", plan_id=plan_id))
    assert refusal["message"].endswith(f"%mcp apply {plan_id}")
    assert served.kernel.value("[*sales.amount]") == [15, 20]
    for _ in range(2):
        assert "sales: 2 rows updated" in served.kernel.run(f"%mcp apply {plan_id}").text
    assert "change_id" in text_of(host.call("workspace_apply", plan_id=plan_id))
    assert "Preview it again" in served.kernel.attempt(f"%mcp apply {stale}").text
    assert served.kernel.value("[*sales.amount]") == [16, 21]

    refusal = error_of(
        served.host.call("workspace_import", table="t", format="csv", content="x\n1")
    )
    served.kernel.run(refusal["message"][refusal["message"].index("%mcp apply") :])
    assert served.kernel.value("[*t.x]") == [1]


@pytest.mark.parametrize(
    ("seconds", "in_tab", "refusal"),
    [
        (0, True, None),
        (0, False, "not approved"),
        (0, None, "%mcp apply p"),
        (5, True, "by a person"),
    ],
)
def test_the_tab_is_asked_only_if_the_host_asked_nobody(monkeypatch, seconds, in_tab, refusal):
    def decline(message):
        raise Declined("by a person")

    monkeypatch.setattr(approval, "monotonic", count(0, seconds).__next__)
    runtime = SimpleNamespace(served=SimpleNamespace(name="sales"))
    ctx = SimpleNamespace(can_ask=True, ask=decline, cancelled=False, exchange=None, caller="owner")
    approvals = approval.Approvals(runtime)
    monkeypatch.setattr(approvals, "_ask_in_notebook", lambda *_: in_tab)
    if refusal is None:
        approvals.require(ctx, "change sales", "", "%mcp apply p")
    else:
        with pytest.raises(Declined, match=refusal):
            approvals.require(ctx, "change sales", "", "%mcp apply p")
