"""Several notebooks, and notebooks that come, go and change their names."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.protocol.link.announcement import discover
from support.hosts import HttpHost, RpcError, StdioHost, error_of, text_of
from support.kernels import Kernel
from support.sites import GATED, Gate
from support.waiting import wait_for


def serving(word, options=""):
    return f"def who(): return {word!r}\n%mcp serve who {options}".rstrip()


def overview(host):
    return json.loads(text_of(host.call("list_notebook_tools")))


def own_tools(host):
    return sorted(host.tools().keys() - FIXED_TOOLS.keys())


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """A host that started before any kernel, and two kernels."""
    home = tmp_path_factory.mktemp("home")
    with StdioHost(home) as host:
        assert list(host.tools()) == list(FIXED_TOOLS)
        kernels = [Kernel(home, "north.ipynb"), Kernel(home, "south.ipynb")]
        yield host, *kernels
        for kernel in kernels:
            kernel.close()


@pytest.fixture
def host(rig):
    host, *kernels = rig
    yield host
    for kernel in kernels:
        kernel.run("%mcp serve\n%mcp stop\n%reset -f")
    wait_for(lambda: not overview(host)["notebooks"])


@pytest.fixture
def north(rig):
    return rig[1]


@pytest.fixture
def south(rig):
    return rig[2]


def test_with_no_notebook_the_host_is_told_how_to_start_one(host):
    assert "%mcp serve" in overview(host)["notes"][0]
    with pytest.raises(RpcError, match="%mcp serve"):
        host.call("who")


def test_a_stop_while_the_gateway_connects_is_never_taken_for_a_restart(host, north):
    north.run("import time, jupyter_mcp\ndef who(): pass")
    with ThreadPoolExecutor(1) as pool:
        for step in range(150):
            code = f"server = jupyter_mcp.serve(who); time.sleep({step % 30 / 1e4}); server.stop()"
            cell = pool.submit(north.run, code)
            while not cell.done():
                overview(host)  # which connects to any new kernel
            cell.result()
            wait_for(lambda: not overview(host)["notebooks"])


def test_a_host_hears_of_a_new_notebook_without_asking(host, north):
    host.heard.clear()
    # A name of its own, or this list could pass for the one that the last test withdrew.
    north.run(f"def newcomer(): pass\n{serving('north')}\n%mcp add newcomer")
    wait_for(lambda: host.notifications("notifications/tools/list_changed"))
    north.run("del newcomer")
    assert not host.notifications("notifications/prompts/list_changed")
    assert text_of(host.call("who")) == "north"


def test_a_name_that_two_notebooks_serve_runs_nothing_and_lists_the_choices(host, north, south):
    north.run(serving("north"))
    assert own_tools(host) == ["who"]
    south.run(serving("south"))
    error = error_of(host.call("who"))
    assert (error["code"], error["details"]["choices"]) == ("AMBIGUOUS", own_tools(host))
    assert [text_of(host.call(name)) for name in ("north_who", "south_who")] == ["north", "south"]
    south.run("%mcp stop")
    assert wait_for(lambda: own_tools(host) == ["who"])
    assert text_of(host.call("north_who")) == "north"


@pytest.mark.parametrize("names", [("Año 1", "売上"), ("x" * 60, "x" * 61), ("same", "same")])
def test_any_two_notebook_names_give_valid_and_distinct_tool_names(host, north, south, names):
    north.run(serving("north", f"--name '{names[0]}'"))
    south.run(serving("south", f"--name '{names[1]}'"))
    tools = own_tools(host)
    assert all(re.fullmatch("[a-z0-9_-]{1,40}", name) for name in tools)
    assert sorted(text_of(host.call(name)) for name in tools) == ["north", "south"]


def test_a_prompt_or_resource_of_two_notebooks_is_never_taken_from_just_one(host, north, south):
    for kernel, word in ((north, "north"), (south, "south")):
        host.request("prompts/list")  # so that the gateway knows of the first alone
        kernel.run(f"""
            from jupyter_mcp import prompt, resource, serve
            @prompt
            def hint(): return {word!r}
            @resource("page://{{n}}")
            def page(n): return {word!r}
            serve()
        """)
    for method, params in (
        ("prompts/get", {"name": "hint"}),
        ("resources/read", {"uri": "page://1"}),
    ):
        with pytest.raises(RpcError, match=r"Several notebooks .* north.*, south"):
            host.request(method, params)
    assert "south" in str(host.request("prompts/get", {"name": "south_hint"})["messages"])


def test_a_notebook_that_has_died_holds_no_name_against_a_later_one(host, north, south):
    north.run(serving("north"))
    assert own_tools(host) == ["who"]
    north.restart()
    wait_for(lambda: not own_tools(host))
    south.run(serving("south"))
    assert own_tools(host) == ["who"]
    assert text_of(host.call("who")) == "south"


def test_a_built_in_is_listed_once_and_takes_a_notebook(host, north, south):
    north.run("place = 'north'\n%mcp serve --allow-exec")
    assert "north" in text_of(host.call("run_python", code="place"))
    south.run("place = 'south'\n%mcp serve --allow-exec")
    assert "notebook" in host.tools()["run_python"]["inputSchema"]["properties"]
    assert error_of(host.call("run_python", code="1"))["details"]["choices"] == ["north", "south"]
    call = {"name": "run_python", "arguments": {"code": "place", "notebook": "south.ipynb"}}
    assert "south" in text_of(host.call("change_notebook", **call))
    assert error_of(host.call("call_notebook_tool", **call))["code"] == "FORBIDDEN"
    assert (
        error_of(host.call("run_python", code="1", notebook="west"))["code"] == "INVALID_ARGUMENTS"
    )


def test_a_built_in_gives_way_to_a_users_tool_of_its_name(host, north):
    north.run("def run_python(): return 'mine'\n%mcp serve run_python --allow-exec")
    assert text_of(host.call("run_python")) == "mine"
    assert "42" in text_of(host.call("notebook_run_python", code="6 * 7"))


def test_a_call_waits_out_a_restart_and_never_goes_to_the_other_notebook(host, north, south):
    north.run(serving("before"))
    south.run(serving("south"))
    assert text_of(host.call("north_who")) == "before"
    north.restart()
    waiting = host.begin("north_who")
    assert error_of(host.call("who"))["code"] == "AMBIGUOUS"
    assert own_tools(host) == ["south_who"]
    north.run("%mcp serve")
    north.run(serving("after"))
    assert text_of(host.finish(waiting)) == "after"


def test_a_killed_kernel_fails_its_call_at_once_and_later_ones_name_the_cell(host, north, tmp_path):
    gate = Gate(tmp_path)
    north.run(f"{GATED}\n%mcp serve gated")
    with StdioHost(north.path.parent, "--wait", "0.2") as hasty:
        wait_for(lambda: own_tools(hasty))
        call = host.begin("gated", gate=gate.name)
        gate.wait_until("started")
        north.kill()
        assert error_of(host.finish(call))["code"] == "KERNEL_DIED"
        wait_for(lambda: not own_tools(hasty))
        error = error_of(hasty.call("gated", gate=gate.name))
    assert error["code"] == "NOT_SERVING"
    assert error["details"] == {"notebook": "north", "cell": "%mcp serve gated"}
    wait_for(lambda: not discover(north.path.parent / "runtime" / "mcp"))
    north.restart()
    north.run("%mcp serve")
    assert overview(host)["notebooks"][0]["serving"]


def test_a_kernel_of_another_link_version_is_named_with_both_versions(host, north):
    north.run(serving("north"))
    folder = north.path.parent / "runtime" / "mcp"
    [real] = discover(folder)
    other = replace(real, instance="other", version=99, package_version="9.9")
    other.publish(folder)
    [note] = overview(host)["notes"]
    other.withdraw(folder)
    assert "9.9 (link version 99" in note
    assert f"(link version {real.version}" in note


def test_only_this_machines_stale_announcements_are_removed(host, north):
    north.run(serving("north"))
    folder = north.path.parent / "runtime" / "mcp"
    [real] = discover(folder)
    stale = replace(real, instance="stale", secret="that of a kernel that has ended")
    foreign = replace(stale, instance="foreign", machine="elsewhere")
    stale.publish(folder)
    foreign.publish(folder)
    assert own_tools(host) == ["who"]
    assert set(discover(folder)) == {real, foreign}
    foreign.withdraw(folder)


def test_jupyter_serves_its_own_notebooks_through_renames_and_restarts(start_jupyter, home, kernel):
    kernel.run(serving("not of this server"))
    jupyter = start_jupyter()
    first, second = jupyter.open("a/sales.ipynb"), jupyter.open("b/sales.ipynb")
    first.run(serving("a"))
    second.run(serving("b"))
    with (
        HttpHost(jupyter.url + "mcp", jupyter.token) as everything,
        HttpHost(jupyter.url + "mcp/a_sales", jupyter.token) as one,
        StdioHost(home, "--notebook", "b_sales") as stdio,
    ):
        assert own_tools(everything) == ["a_sales_who", "b_sales_who"]
        assert [text_of(host.call("who")) for host in (one, stdio)] == ["a", "b"]

        moved = {"path": "b/costs.ipynb"}
        jupyter.api.patch("api/contents/b/sales.ipynb", json=moved).raise_for_status()
        jupyter.api.patch(f"api/sessions/{second.session_id}", json=moved).raise_for_status()
        wait_for(lambda: own_tools(everything) == ["costs_who", "sales_who"])
        assert [text_of(host.call("who")) for host in (one, stdio)] == ["a", "b"]
        assert text_of(everything.call("b_sales_who")) == "b"

        jupyter.api.post(f"api/kernels/{second.kernel_id}/restart").raise_for_status()
        jupyter.attach(second.kernel_id).run(serving("b again"))
        wait_for(lambda: own_tools(everything) == ["costs_who", "sales_who"])
        assert text_of(stdio.call("who")) == "b again"

        jupyter.api.delete(f"api/sessions/{second.session_id}").raise_for_status()
        wait_for(lambda: own_tools(everything) == ["who"])


def test_a_long_list_of_tools_comes_in_pages_that_every_host_keeps(served):
    served.kernel.run(
        "import jupyter_mcp\n"
        "for n in range(100):\n"
        "    jupyter_mcp.tool(name=f'tool{n}', description='é' * 300)(lambda: 1)\n"
        "jupyter_mcp.serve()"
    )
    names, offset = [], 0
    while offset is not None:
        text = text_of(served.host.call("list_notebook_tools", offset=offset))
        page = json.loads(text)
        names += [tool["name"] for tool in page["tools"]]
        offset = page.get("next_offset")
        assert len(text.encode()) <= 24_000
        assert text.startswith('{"notice"') == (offset is not None)
    assert sorted(names) == sorted(f"tool{n}" for n in range(100))
