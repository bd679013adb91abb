import json
import re
import shlex

import pytest

from jupyter_mcp.access.tokens import Tokens
from jupyter_mcp.hosts import HOSTS
from support.command import jupyter_mcp
from support.docs import examples
from support.entries import start_entry
from support.homes import home_variables
from support.hosts import RpcError, error_of, text_of
from support.waiting import wait_for


def test_handing_one_tool_to_a_colleague_goes_as_the_page_says(
    home, start_jupyter, tmp_path, monkeypatch
):
    lines = "".join(examples("sharing.md", "console")).splitlines()
    create, install, show, revoke = (shlex.split(line)[3:] for line in lines)
    notebook = start_jupyter().open("sales.ipynb")
    notebook.run(examples("sharing.md")[0])
    created = jupyter_mcp(home, *create)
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


def test_the_next_notebook_at_a_shared_path_is_not_shared(home, start_jupyter):
    jupyter, tokens = start_jupyter(), Tokens()
    for name in ("renamed", "deleted", "kept"):
        (path := home / f"{name}.ipynb").write_text("{}")
        tokens.create(name, notebooks=[path])
    jupyter.api.patch("api/contents/renamed.ipynb", json={"path": "new.ipynb"}).raise_for_status()
    jupyter.api.delete("api/contents/deleted.ipynb").raise_for_status()
    wait_for(lambda: [guest.name for guest in tokens.list()] == ["kept"])
