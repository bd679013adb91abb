"""A host works on a notebook that is open in a browser. The package comes from its wheel."""

import pytest
from playwright.sync_api import expect

from support.browser import Tab, start_app
from support.cells import change, saved_cells, succeed, versions, write_notebook
from support.hosts import HttpHost, error_of
from support.waiting import wait_for
from support.wheel import wheel_python

CELLS = {"a": "x = 1", "b": "x + 1", "c": "print(x)"}
SETUPS = {
    "lab": ("jupyterlab", []),
    "notebook": ("notebook", []),
    "collaboration": ("jupyterlab", ["jupyter-collaboration"]),
}


@pytest.fixture(scope="module", params=SETUPS)
def jupyter(request, browser, tmp_path_factory):
    app, more = SETUPS[request.param]
    home = tmp_path_factory.mktemp("home")
    write_notebook(home / "analysis.ipynb", saved="'in the file'")
    server = start_app(home, app, python=wheel_python("notebook", "pandas", *more))
    server.setup = request.param
    yield server
    server.close()


@pytest.fixture(scope="module")
def first(browser, jupyter):
    tab = Tab(browser, jupyter)
    tab.run(serve="%mcp serve --allow-edit --allow-exec")
    yield tab
    tab.close()


@pytest.fixture
def tab(first):
    first.fill(**CELLS)
    return first


@pytest.fixture(scope="module")
def host(jupyter, first):
    with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
        wait_for(lambda: "run_cells" in host.tools())
        yield host


def test_the_panel_is_there(tab, host):
    tab.section("Served")
    expect(tab.panel).to_contain_text("Serving as analysis")
    expect(tab.row("Built-in tools", "run_cells")).to_be_visible()


def test_an_edit_shows_at_once_and_undo_takes_back_just_that(tab, host):
    tab.editor(0).click()
    tab.page.keyboard.type("0  # 😀")
    change(host, "edit_cell", "a", old="😀", source="😁")
    assert tab.editor(0).inner_text() == "x = 10  # 😁"
    tab.page.keyboard.press("ControlOrMeta+z")
    expect(tab.editor(0)).to_have_text("x = 10  # 😀")


@pytest.mark.parametrize(
    ("tool", "arguments", "order"),
    [
        ("move_cell", {"before": "a"}, "bac"),
        ("move_cell", {}, "acb"),
        ("delete_cell", {}, "ac"),
        ("edit_cell", {"source": "words", "cell_type": "markdown"}, "abc"),
    ],
)
def test_undo_cell_operation_takes_back_a_change_of_structure(tab, host, tool, arguments, order):
    change(host, tool, "b", **arguments)
    assert "".join(dict(tab.sources)) == order
    assert tab.sources != list(CELLS.items())
    tab.command("notebook:undo-cell-action")
    assert tab.sources == list(CELLS.items())


def test_inserts_in_quick_succession_are_undone_one_at_a_time(tab, host):
    succeed(host, "insert_cell", source="first", before="b")
    succeed(host, "insert_cell", source="second")
    tab.command("notebook:undo-cell-action")
    assert list(dict(tab.sources).values()) == ["x = 1", "first", "x + 1", "print(x)"]


def test_a_cell_runs_in_the_tab_and_cleared_outputs_can_be_had_back(tab, host):
    assert succeed(host, "run_cells", cell_ids=["a", "b"]).endswith("--- output\n2")
    output = tab.cell(1).locator(".jp-OutputArea-output")
    expect(output).to_have_text("2")
    change(host, "clear_cell", "b")
    expect(output).to_have_count(0)
    tab.editor(1).click()
    tab.page.keyboard.press("ControlOrMeta+z")
    expect(output).to_have_text("2")


def test_a_failing_cell_stops_the_rest(tab, host):
    tab.fill(a="1 / 0", b="print('reached')")
    assert "b did not run" in succeed(host, "run_cells", cell_ids=["a", "b"])
    assert "--- output" not in succeed(host, "read_notebook", cell_ids=["b"])


def test_a_cell_that_the_user_locked_stays(tab, host):
    tab.page.evaluate("notebook.content.widgets[0].model.setMetadata('deletable', false)")
    result = host.call("delete_cell", cell_id="a", version=versions(host)["a"])
    assert error_of(result)["code"] == "FORBIDDEN"


def test_what_the_user_types_is_never_lost(tab, host):
    seen = versions(host)["b"]
    succeed(host, "read_notebook", cell_ids=["b"])  # so that only the tab can know of the change
    tab.editor(1).click()
    tab.page.keyboard.type("0")
    stale = host.call("edit_cell", cell_id="b", version=seen, source="lost")
    assert error_of(stale)["code"] == "STALE_CELL"
    taken = host.call("delete_cell", cell_id="b", version=versions(host)["b"])
    assert error_of(taken)["code"] == "BUSY"
    for work in (
        lambda: succeed(host, "insert_cell", source="first", before="a"),
        lambda: succeed(host, "insert_cell", source="just above", before="b"),
        lambda: succeed(host, "run_cells", cell_ids=["a", "b"]),
        lambda: change(host, "edit_cell", "b", old="x", source="(x)"),
        lambda: change(host, "move_cell", "c", before="a"),
        lambda: change(host, "move_cell", "a"),
        lambda: change(host, "delete_cell", "c"),
    ):
        work()
        tab.page.keyboard.type("0")
    assert dict(tab.sources)["b"] == "(x) + 1" + "0" * 8


def test_with_two_tabs_an_edit_is_made_and_a_cell_is_run_once(browser, jupyter, tab, host):
    other = Tab(browser, jupyter)
    other.editor(0).click()
    succeed(host, "insert_cell", source="runs = globals().get('runs', 0) + 1; runs")
    new = list(versions(host))[-1]
    assert succeed(host, "run_cells", cell_ids=[new]).endswith("--- output\n1")
    if jupyter.setup == "collaboration":
        expect(tab.cell(3).locator(".jp-OutputArea-output")).to_have_text("1")
        assert list(dict(tab.sources)) == list(dict(other.sources)) == [*CELLS, new]
    else:
        assert list(dict(other.sources)) == ["saved", new]
        assert list(dict(tab.sources)) == list(CELLS)
        tab.editor(0).click()
        wait_for(lambda: list(versions(host)) == list(CELLS))
    other.close()


def test_once_the_notebook_is_closed_edits_go_to_the_file(jupyter, tab, host):
    tab.page.evaluate("notebook.context.save()")
    wait_for(lambda: list(saved_cells(jupyter.home / "analysis.ipynb")) == list(CELLS))
    if jupyter.setup == "notebook":
        tab.page.goto("about:blank")
    else:
        tab.command("application:close")
    wait_for(lambda: not jupyter.api.get(f"api/kernels/{tab.kernel_id}").json()["connections"])
    change(host, "delete_cell", "b")
    assert list(saved_cells(jupyter.home / "analysis.ipynb")) == ["a", "c"]
