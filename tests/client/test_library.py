"""A server as a Python library: its functions, `map`, and the callbacks."""

import asyncio
import datetime
import inspect
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jupyter_mcp import connect
from jupyter_mcp.client.errors import BadArguments, CallFailed
from jupyter_mcp.client.progress import ProgressDisplay
from jupyter_mcp.errors import UsageError
from support.remotes import plain
from support.waiting import wait_for

FORM = {
    "type": "object",
    "properties": {"a": {"type": "string"}, "b": {"type": "integer", "default": 2}},
}
QUESTION = {"method": "elicitation/create", "params": {"message": "Well?", "requestedSchema": FORM}}


def test_a_tool_is_a_function_with_a_signature_and_a_docstring(server):
    echo = server.tools.echo
    expected = "(q: str, n: int = 1, kind: Literal['fast', 'far', 'slow'] = ..., flag: bool = ..., "
    assert str(inspect.signature(echo)).startswith(expected)
    assert echo.__doc__ == "The tool echo.\n\nArgs:\n    q: What to say."
    assert echo("hi", flag=None).data == {"q": "hi"}
    with pytest.raises(BadArguments, match="Too many"):
        echo("a", q="b")


def test_awkward_names_can_be_called(server):
    assert {"get_sum", "a_b", "class_"} <= set(dir(server.tools))
    expected = {"q": "a", "from": "b", "name": "c"}
    assert server.tools.get_sum("a", from_="b", name="c").data == expected
    assert server.tools["a.b"](**expected).data == expected
    assert server.call("class", **expected).data == expected
    with pytest.raises(AttributeError, match="Did you mean get_sum"):
        server.tools.getsum  # noqa: B018


def test_python_values_are_sent_as_json(server):
    frame = pd.DataFrame({"a": [1.5, None], "b": pd.to_datetime(["2024-01-02", None])})
    rows = [frame, frame["a"], np.arange(2), datetime.date(2024, 1, 2), {3}]
    sent = server.call("echo", q="", n=np.int8(1), path=Path("a"), rows=rows).data
    records = [{"a": 1.5, "b": "2024-01-02T00:00:00"}, {"a": None, "b": None}]
    assert sent.pop("rows") == [records, [1.5, None], [0, 1], "2024-01-02", [3]]
    assert sent == {"q": "", "n": 1, "path": "a"}


def test_a_value_that_json_lacks_never_becomes_another(server):
    for value in (float("inf"), [1, -np.inf]):
        with pytest.raises(BadArguments, match="no infinity"):
            server.call("echo", q="", rows=value)
    day = np.array(["2020-01-02"], dtype="datetime64[ns]")
    sent = server.call("echo", q="Infinity", n=np.nan, rows=day).data
    assert sent == {"q": "Infinity", "rows": ["2020-01-02T00:00:00"]}


def test_map_keeps_every_block_of_a_result(server):
    records = [{"type": "text", "text": f'{{"id": {n}}}'} for n in range(2)]
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    rows = [{"result": {"content": blocks}} for blocks in (records, [image])]
    listed, drawn = server.map("reply", rows).result
    assert listed == [{"id": 0}, {"id": 1}]
    assert drawn.content[0].data == "AAAA"


def test_a_callback_that_fails_tells_the_user_and_not_the_server(capsys):
    server = connect("faulty", command=plain(), elicitation=lambda _: {}["private"])
    assert "private" not in server.call("request", QUESTION).data["error"]["message"]
    assert "Your callback failed: KeyError: 'private'" in capsys.readouterr().err


def test_map_keeps_the_index_and_the_rows_that_worked(server):
    rows = pd.DataFrame({"x": [2, -1, None, 4], "note": "unused"}, index=list("abca"))
    frame = server.map("square", rows)
    assert (list(frame.index), list(frame.columns)) == (list("abca"), ["square", "error"])
    assert frame["square"].dropna().tolist() == [4, 16]
    assert frame["error"].isna().tolist() == [True, False, False, True]
    assert "-1 is negative" in frame["error"]["b"]
    assert "'x' is a required" in frame["error"]["c"]


def test_map_takes_columns_dicts_and_values(server):
    series = pd.Series([1, 2], index=[10, 20], name="any name")
    assert server.map("square", series)["square"].to_dict() == {10: 1, 20: 4}
    assert server.map("square", ({"x": x} for x in (1, 2)))["square"].tolist() == [1, 4]
    assert server.map("big", range(1, 3))["result"].tolist() == ["x", "xx"]
    assert server.map("square", pl.DataFrame({"x": [3]})).rows() == [(9, None)]
    assert server.map("square", []).shape == (0, 2)
    with pytest.raises(BadArguments, match="needs x, and no column"):
        server.map("square", pd.DataFrame({"y": [1]}))


def test_map_keeps_that_many_calls_in_flight(server):
    assert server.map("meet", range(12), concurrency=6, party=6)["error"].isna().all()


def test_a_cancelled_amap_leaves_its_finished_rows(server):
    async def give_up():
        rows = [{"x": 2}, {"x": 3, "wait": 100}, {"x": 4}]
        work = asyncio.create_task(server.amap("square", rows, concurrency=1))
        while (await server.acall("state")).data["seen"].count("square") < 2:
            pass
        work.cancel()
        with pytest.raises(asyncio.CancelledError):
            await work

    asyncio.run(give_up())
    assert server.cut_short["square"][0] == 4
    assert server.cut_short["error"].tolist()[1:] == [
        "Interrupted. It may have run.",
        "Interrupted before it was called.",
    ]


def test_with_nobody_there_a_question_is_declined(server):
    assert server.call("request", QUESTION).data["result"] == {"action": "decline"}


def deadlines(server):
    return [clock.when() for clock in server.calls.connection.pending._cells]


def test_a_callback_answers_on_the_waiting_thread_and_off_the_clock():
    def answer(question):
        return {"a": f"{threading.current_thread().name} {deadlines(server)}"}

    server = connect("asking", command=plain(), elicitation=answer)
    expected = {"action": "accept", "content": {"a": "MainThread [None]", "b": 2}}
    assert server.call("request", QUESTION).data["result"] == expected


def test_progress_restarts_the_clock(server, monkeypatch):
    seen = []
    monkeypatch.setattr(ProgressDisplay, "report", lambda *_: seen.extend(deadlines(server)))
    server.call("steps", count=50, pause=0.001)
    assert seen[-1] > seen[0]


def test_sampling_and_roots_are_offered_only_with_their_callbacks(server, tmp_path):
    async def model(request):
        return request.messages[0].content.text.upper()

    willing = connect("willing", command=plain(), sampling=model, roots=lambda: [tmp_path])
    messages = [{"role": "user", "content": {"type": "text", "text": "hi"}}]
    sampling = {
        "method": "sampling/createMessage",
        "params": {"messages": messages, "maxTokens": 9},
    }
    assert willing.call("request", sampling).data["result"]["content"]["text"] == "HI"
    [root] = willing.call("request", method="roots/list").data["result"]["roots"]
    assert root["uri"] == tmp_path.resolve().as_uri()
    assert {"sampling", "roots"}.isdisjoint(server.call("state").data["abilities"])
    assert "error" in server.call("request", sampling).data


def test_one_folder_is_one_root(tmp_path):
    server = connect("rooted", command=plain(), roots=str(tmp_path))
    [root] = server.call("request", method="roots/list").data["result"]["roots"]
    assert root["uri"] == tmp_path.resolve().as_uri()


def test_a_variable_that_is_none_is_not_sent_as_a_word():
    with pytest.raises(UsageError, match="KEY is None"):
        connect("unset", command=plain(), env={"KEY": None})


def test_a_task_is_followed_through_its_question_to_its_end():
    command = plain("--version", "2026-07-28")
    server = connect("tasks", command=command, elicitation=lambda _: {"city": "Oslo"})
    assert server.call("task").data["k"]["content"] == {"city": "Oslo"}
    with pytest.raises(CallFailed, match="it broke"):
        server.call("task", ending="failure")


def test_giving_up_on_a_task_cancels_it():
    server = connect("tasks", command=plain("--version", "2026-07-28"))

    async def give_up():
        call = asyncio.create_task(server.acall("task", ending="never"))
        while "tasks/get" not in (await server.acall("state")).data["seen"]:
            pass
        call.cancel()

    asyncio.run(give_up())
    wait_for(lambda: "tasks/cancel" in server.call("state").data["seen"])
