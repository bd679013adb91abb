import errno
import os
import re
import time

import pytest

from jupyter_mcp.cli import main
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.auth.mistakes import find_doubts
from jupyter_mcp.protocol.auth.tokens import Tokens
from jupyter_mcp.protocol.catalog import Catalog, Entry


@pytest.fixture
def token(home, monkeypatch, capsys):
    """Runs `jupyter mcp token WORDS` beside a notebook, and gives what it printed."""
    monkeypatch.chdir(home)
    (home / "sales.ipynb").write_text("{}")

    def token(words="", status=0):
        assert main(["token", *words.split()]) == status
        return capsys.readouterr()

    return token


def test_the_owners_token_is_the_same_each_time(token):
    printed = token().out
    assert token().out == printed
    assert Tokens().identify(printed.strip()) == OWNER


def test_a_guests_token_is_alone_on_stdout_and_the_command_on_stderr(token, home):
    out, err = token(
        "create ben --notebook sales.ipynb --tool a* --tool b --scope s --tenant t --expires 2h "
        "--url https://jupyter.example/mcp"
    )
    caller = Tokens().identify(out.removesuffix("\n"))
    assert (caller.tools, caller.scopes, caller.tenant) == (["a*", "b"], ["s"], "t")
    assert caller.notebooks == [str((home / "sales.ipynb").resolve())]
    assert Tokens().list()[0].expires == pytest.approx(time.time() + 7200, abs=600)
    assert "jupyter mcp install claude-desktop --url https://jupyter.example/mcp" in err
    assert "replace claude-desktop with one of claude-code, cursor" in err
    assert out.strip() not in err + token("list").out


def test_the_list_shows_each_guests_rights_until_they_are_revoked(token):
    token("create ben --all-notebooks --expires never")
    assert token("list").out.split() == [
        "ben",
        "notebooks",
        "all",
        "tools",
        "all",
        "expires",
        "never",
    ]
    token("revoke ben")
    assert token("list").out == "There are no guests.\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("create ben --notebook sales", "no notebook at"),
        ("create ben --all-notebooks --expires 30", "30d"),
        ("create ben --all-notebooks --url nowhere", "takes a URL"),
        ("create ben --all-notebooks --scope dta", "Did you mean data?"),
        ("create ben --all-notebooks --scope EXEC", "Did you mean exec?"),
        ("revoke ben", "no guest"),
    ],
)
def test_a_mistake_is_one_line_and_makes_no_token(token, words, cause):
    out, err = token(words, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert not Tokens().list()


def test_a_name_that_is_not_served_yet_gets_a_token_and_a_warning(token):
    err = token("create ben --all-notebooks --tool later --scope reader --force").err
    assert "Warning: No tool that matches 'later'" in err
    assert "Warning: The scope 'reader'" in err
    assert "Warning" not in token("create cy --all-notebooks --tool none --scope metrics").err
    assert len(Tokens().list()) == 2


def test_a_tool_is_not_in_doubt_unless_the_token_lacks_its_scope():
    catalogs = [Catalog("id", "sales", tools=[Entry({"name": "payroll"}, scopes=("finance",))])]
    assert find_doubts(["pay*"], ["finance"], catalogs) == []
    [doubt] = find_doubts(["pay*"], [], catalogs)
    assert doubt == ("The guest cannot use payroll without the scope finance.", False)


def test_a_guest_gets_no_notebook_that_was_not_asked_for(token):
    with pytest.raises(SystemExit, match="2"):
        token("create ben")


def test_a_damaged_file_is_one_line_and_the_other_guests_are_listed(token):
    token("create ben --all-notebooks")
    (Tokens().folder / f"{'0' * 16}.json").write_bytes(b"\xff{")
    out, err = token("list")
    assert out.startswith("ben\n")
    assert (err.count("\n"), "damaged" in err) == (1, True)


@pytest.mark.parametrize("words", ["", "create ben --all-notebooks"])
def test_a_full_disk_is_one_line_and_leaves_no_file(token, monkeypatch, words):
    def fail(descriptor, mode):
        os.close(descriptor)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fdopen", fail)
    out, err = token(words, status=1)
    assert out == ""
    assert re.fullmatch(r"jupyter mcp: Cannot write .*json: No space left on device\.\n", err)
    assert not list(Tokens().folder.iterdir())
