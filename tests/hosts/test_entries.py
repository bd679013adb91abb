import json
import os

import pytest

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts import HOSTS, ServerEntry, read_servers


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("KEY", "s3cret${KEY}")
    monkeypatch.delenv("UNSET", raising=False)


@pytest.fixture
def configure(write):
    def configure(host, **servers):
        write(HOSTS[host].user_file(), json.dumps({HOSTS[host].key: servers}))
        return read_servers(host)

    return configure


@pytest.mark.parametrize(
    ("host", "written", "meant"),
    [
        ("claude-desktop", "${KEY} $KEY", "${KEY} $KEY"),
        ("claude-code", "${KEY} $KEY ${UNSET:-a b}", "s3cret${KEY} $KEY a b"),
        ("gemini", "$KEY/${KEY}/${UNSET:-}/$5", "s3cret${KEY}/s3cret${KEY}//$5"),
        ("cursor", "${env:KEY}${/}$KEY", f"s3cret${{KEY}}{os.sep}$KEY"),
        ("vscode", "${workspaceFolderBasename}${pathSeparator}", f"project{os.sep}"),
    ],
)
def test_each_hosts_variables_are_filled_in_once(configure, host, written, meant):
    found = configure(
        host,
        local={"command": written, "args": [written], "env": {"A": written}},
        remote={"url": written, "headers": {"B": written}},
    )
    assert found == {
        "local": ServerEntry(command=meant, args=[meant], env={"A": meant}),
        "remote": ServerEntry(url=meant, headers={"B": meant}),
    }


def test_codex_names_its_variables_in_keys_of_their_own(write):
    text = """
        [mcp_servers.local]
        command = "${KEY}"
        env_vars = ["KEY", { name = "UNSET" }]
        [mcp_servers.remote]
        url = "https://a.example/mcp"
        bearer_token_env_var = "KEY"
        http_headers = { A = "1" }
        env_http_headers = { B = "KEY", C = "UNSET" }
        [mcp_servers.off]
        command = "x"
        enabled = false
    """
    write(HOSTS["codex"].user_file(), text)
    key = os.environ["KEY"]
    assert read_servers("codex") == {
        "local": ServerEntry(command="${KEY}", env={"KEY": key}),
        "remote": ServerEntry(
            url="https://a.example/mcp",
            headers={"A": "1", "B": key, "Authorization": f"Bearer {key}"},
        ),
    }


def test_a_projects_file_is_read_from_its_own_folder(home, write):
    text = """{"servers": { // ours
        "db": {"command": "${workspaceFolder}/db", "args": [8080, true], "envFile": ".env",
               "env": {"B": "2", "C": null}},
    }}"""
    path = write(home / "elsewhere" / ".vscode" / "mcp.json", text)
    write(home / "elsewhere" / ".env", "\ufeffA='one two'\r\nB=1\r\nC=3\r\n")
    assert read_servers(str(path))["db"] == ServerEntry(
        command=f"{home / 'elsewhere'}/db",
        args=["8080", "true"],
        env={"A": "one two", "B": "2"},
        cwd=str(home / "elsewhere"),
    )


def test_a_projects_file_is_read_only_when_named(project, write):
    write(project / ".mcp.json", '{"mcpServers": {"downloaded": {"command": "x"}}}')
    with pytest.raises(UsageError, match=r"name its file: \.mcp\.json"):
        read_servers("claude-code")
    assert list(read_servers(".mcp.json")) == ["downloaded"]


def test_claude_codes_private_servers_count_only_in_their_project(home, project, write):
    projects = {
        project.as_posix(): {"mcpServers": {"here": {"command": "x"}}},
        (home / "other").as_posix(): {"mcpServers": {"there": {"command": "x"}}},
    }
    config = {"mcpServers": {"everywhere": {"command": "x"}}, "projects": projects}
    write(home / ".claude.json", json.dumps(config))
    assert list(read_servers("claude-code")) == ["everywhere", "here"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "${env:UNSET}"}, "UNSET, which is not set"),
        ({"command": "x", "env": {"A": "${input:key}"}}, "${input:key}"),
        ({"command": "x", "args": "s3cret"}, "args is of the wrong type"),
        ({"command": "x", "envFile": "missing"}, "envFile"),
        ({"type": "stdio"}, "neither a command nor a url"),
        ("s3cret", "its entry is of the wrong type"),
    ],
)
def test_an_entry_that_cannot_be_used_says_why_and_spoils_no_other(configure, entry, cause):
    found = configure("vscode", bad=entry, good={"command": "x"})
    assert cause in found["bad"].problem
    assert "s3cret" not in found["bad"].problem
    assert found["good"] == ServerEntry(command="x")


@pytest.mark.parametrize(
    ("words", "ours"),
    [
        (["python", "-m", "jupyter_mcp", "stdio"], True),
        (["C:\\env\\Scripts\\jupyter-mcp.exe", "run", "a.ipynb"], True),
        (["uv", "run", "jupyter", "mcp", "stdio"], True),
        (["uvx", "jupyter-mcp-server", "stdio"], False),
    ],
)
def test_our_own_entry_is_known_however_it_is_spelt(configure, words, ours):
    assert configure("cursor", a={"command": words[0], "args": words[1:]})["a"].is_ours is ours


def test_an_entry_shows_no_secret(configure):
    entries = configure(
        "gemini",
        a={"command": "x", "args": ["$KEY"], "env": {"A": "$KEY"}},
        b={"httpUrl": "https://a.example/$KEY", "headers": {"A": "$KEY"}},
    )
    assert "s3cret" in entries["b"].url
    assert "s3cret" not in repr(entries)


def test_a_name_that_is_neither_host_nor_file_lists_the_hosts():
    with pytest.raises(UsageError, match="claude-desktop"):
        read_servers("claude")
