import json
import re
import shlex

import pytest

from jupyter_mcp.hosts import HOSTS
from jupyter_mcp.protocol.auth.tokens import Tokens
from support.cells import write_notebook
from support.command import jupyter_mcp
from support.docs import examples
from support.entries import start_entry
from support.homes import home_variables
from support.hosts import HttpHost, RpcError, error_of, text_of
from support.services import Service
from support.waiting import wait_for


def test_handing_one_tool_to_a_colleague_goes_as_the_page_says(
    home, start_jupyter, tmp_path, monkeypatch
):
    lines = "".join(examples("guests.md", "console")).splitlines()
    create, install, show, revoke = (shlex.split(line)[3:] for line in lines)
    notebook = start_jupyter().open("sales.ipynb")
    notebook.run(examples("guests.md")[0])
    mistyped = jupyter_mcp(home, *create[:-1], "payrol", status=1)
    assert "Did you mean payroll?" in mistyped.stderr
    created = jupyter_mcp(home, *create)
    assert "Warning" not in created.stderr
    url = shlex.split(re.search("jupyter mcp install .*", created.stderr)[0])[-1]

    theirs = tmp_path / "home of Ben"
    jupyter_mcp(theirs, *install[:-1], url, stdin=created.stdout)
    for name, value in home_variables(theirs).items():
        monkeypatch.setenv(name, value)
    config = HOSTS["claude-desktop"].file().read_text("utf-8")
    assert created.stdout.strip() not in config
    (entry,) = json.loads(config)["mcpServers"].values()

    with start_entry(theirs, entry) as host:
        assert host.tools().keys() & {"regional_revenue", "payroll"} == {"regional_revenue"}
        assert text_of(host.call("regional_revenue", region="north")) == "1200"
        assert error_of(host.call("payroll"))["code"] == "FORBIDDEN"
        assert "ben" in notebook.run("%mcp log").text
        assert "regional_*" in jupyter_mcp(home, *show).stdout
        jupyter_mcp(home, *revoke)
        with pytest.raises(RpcError, match="revoked"):
            host.call("regional_revenue", region="north")


def test_guests_follow_renames_in_jupyter_and_get_no_other_notebook(home, start_jupyter):
    jupyter, tokens = start_jupyter(), Tokens()
    notebook = jupyter.open("q3/Untitled.ipynb")
    notebook.run("def total(): return 7\n%mcp serve total")
    token = tokens.create("ana", notebooks=[home / "q3/Untitled.ipynb"])
    tokens.create("ben", notebooks=[write_notebook(home / "deleted.ipynb", a="1")])
    with HttpHost(f"{jupyter.url}mcp", token) as guest:
        for old, new in [("q3/Untitled.ipynb", "q3/sales.ipynb"), ("q3", "q4")]:
            jupyter.api.patch(f"api/contents/{old}", json={"path": new}).raise_for_status()
        path = (home / "q4/sales.ipynb").resolve()
        wait_for(lambda: tokens.identify(token).notebooks == [str(path)])
        wait_for(lambda: "total" in guest.tools())
        assert text_of(guest.call("total")) == "7"

        content = json.loads(write_notebook(home / "draft.ipynb", a="first = 1").read_text())
        model = {"type": "notebook", "content": content}
        jupyter.api.put("api/contents/q4/sales.ipynb", json=model).raise_for_status()
        wait_for(lambda: tokens.list()[0].fingerprints)
        path.rename(home / "moved.ipynb")
        write_notebook(path, other="secret = 1")
        with pytest.raises(RpcError, match="No notebook that you may reach"):
            guest.call("total")
        assert "replaced" in jupyter_mcp(home, "token", "list").stdout
    jupyter.api.delete("api/contents/deleted.ipynb").raise_for_status()
    wait_for(lambda: [guest.name for guest in tokens.list()] == ["ana"])


def test_a_token_for_a_service_comes_with_the_address_of_its_port(home):
    path = write_notebook(home / "sales.ipynb", a="def total(): return 7", b="%mcp serve total")
    with Service(home, path) as service:
        created = jupyter_mcp(home, "token", "create", "ana", "--notebook", path)
        [url] = re.findall(r"--url (\S+)", created.stderr)
        service.ready()
        with HttpHost(url, created.stdout.strip()) as guest:
            assert text_of(guest.call("total")) == "7"
    assert url not in jupyter_mcp(home, "token", "create", "ben", "--notebook", path).stderr
