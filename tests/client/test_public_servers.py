"""Servers that other people wrote."""

import subprocess

import pytest

from jupyter_mcp import connect
from support.node import on_loopback
from support.ports import free_port
from support.programs import require


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, listening):
    """Where server-everything is, as keywords for `connect`."""
    command, port = [require("mcp-server-everything"), request.param], free_port()
    if request.param == "stdio":
        yield {"command": command}
        return
    with listening(command, port, on_loopback(PORT=str(port))):
        yield {"url": f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"}


def test_server_everything(everything):
    def answer(question):
        fields = question.requested_schema["properties"]
        needed = question.requested_schema.get("required", [])
        return {name: fields[name].get("oneOf", [{}])[0].get("const", "Ana") for name in needed}

    server = connect("everything", **everything, elicitation=answer, sampling=lambda _: "a haiku")
    assert server.tools.get_sum(a=2, b=3).text == "The sum of 2 and 3 is 5."
    assert "image" in [block.type for block in server.call("get-tiny-image").content]
    assert "temperature" in server.call("get-structured-content", location="Chicago").data
    assert "demo://" in repr(server.call("get-resource-links", count=2))
    assert "Ana" in server.call("trigger-elicitation-request").text
    assert "a haiku" in server.call("trigger-sampling-request", prompt="Write").text
    assert "completed" in server.call("trigger-long-running-operation", duration=0.1, steps=2).text
    assert server.read(server.resources()[0].uri).text
    assert "Oslo" in server.prompt("args-prompt", city="Oslo").text
    assert server.complete("completable-prompt", "department", "E") == ["Engineering"]
    if "command" in everything:  # it takes seconds, and needs nothing of the transport
        assert "penguins" in server.call("simulate-research-query", topic="penguins").text


def test_server_filesystem(tmp_path):
    server = connect("files", command=[require("mcp-server-filesystem"), tmp_path])
    server.tools.write_file(tmp_path / "é.txt", "no\n007")
    assert (tmp_path / "é.txt").read_text() == "no\n007"
    assert repr(server.tools.read_text_file(tmp_path / "é.txt")) == "no\n007"


def test_server_memory(tmp_path):
    env = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    server = connect("memory", command=[require("mcp-server-memory")], env=env)
    people = [{"name": name, "entityType": "penguin", "observations": []} for name in "AB"]
    server.tools.create_entities(people)
    assert server.tools.read_graph().to_frame().to_dict("records") == people


def test_mcp_server_time():
    server = connect("time", command=[require("mcp-server-time"), "--local-timezone", "UTC"])
    moved = server.tools.convert_time("UTC", "12:00", "Asia/Tokyo")
    assert moved.data["target"]["datetime"].endswith("T21:00:00+09:00")


def test_mcp_server_git(tmp_path):
    subprocess.run([require("git"), "init", "-q", tmp_path], check=True)
    (tmp_path / "notes.txt").write_text("a")
    server = connect("git", command=[require("mcp-server-git")])
    assert "notes.txt" in server.tools.git_status(tmp_path).text
