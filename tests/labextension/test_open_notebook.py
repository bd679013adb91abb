"""A host works on a notebook that is open in a browser. The package comes from its wheel."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from support.browser import Tab, start_app
from support.cells import HELD, change, open_socket, saved_cells, succeed, versions, write_notebook
from support.hosts import HttpHost, StdioHost, error_of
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
    tab.run(serve="%mcp serve --allow-edit --allow-exec --allow-writes")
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


def test_the_panel_fits_the_window_and_tries_a_tool(tab, host):
    tab.run(add="def double(n: int): return 2 * n\n%mcp add double")
    tab.section("Served")
    expect(tab.panel).to_contain_text("Serving as analysis")
    expect(tab.row("Built-in tools", "run_cells")).to_be_visible()
    expect(tab.panel).to_be_in_viewport(ratio=0.99)
    expect(tab.cell(0)).to_have_attribute("data-mcp", "double")
    row = tab.unfold("Tools", "double")
    row.get_by_role("textbox").fill("21")
    row.get_by_role("textbox").press("Enter")
    expect(row.get_by_role("status")).to_contain_text("42")
    expect(tab.row("Calls", "double")).to_be_visible()
    tab.section("Calls", opened=False)  # or each call of the later tests would be drawn


def test_an_approved_change_becomes_one_cell_and_its_undo_removes_the_cell(tab, host):
    tab.run(share="import pandas\nsales = pandas.DataFrame({'n': [1, 2]})\n%mcp share sales")
    wait_for(lambda: "workspace_apply" in host.tools())
    plan = json.loads(succeed(host, "workspace_preview", sql="DELETE FROM sales WHERE n = 1"))
    with ThreadPoolExecutor() as pool:
        applied = pool.submit(succeed, host, "workspace_apply", plan_id=plan["plan_id"])
        tab.press("Approve")
        change_id = json.loads(applied.result())["change_id"]
    assert list(dict(tab.sources)) == ["share", change_id]
    expect(tab.editor(1)).to_contain_text(re.compile("^%%mcp_sql.*DELETE FROM sales WHERE n = 1$"))
    assert "Its cell is gone" in succeed(host, "run_cells", source="%mcp undo")
    assert change_id not in dict(tab.sources)


def test_an_edit_off_screen_stays_marked_and_a_button_leads_to_it(tab, host):
    tab.fill(a="1", tall="\n" * 120, b="2", c="3")
    button = tab.page.get_by_role("button", name="changed by a host")
    tab.editor(0).click()
    for cell_id in "bca":
        change(host, "edit_cell", cell_id, source=f"edited_{cell_id}")
    expect(button).to_have_text("Show 2 cells changed by a host")
    change(host, "delete_cell", "c")
    expect(button).to_have_text("Show 1 cell changed by a host")
    expect(tab.cell(0)).not_to_have_class(re.compile("jp-mcp-changed"))  # it has been seen
    tab.page.evaluate(
        """() => new IntersectionObserver(([{ target, isIntersecting }]) => {
            window.arrivedMarked ||= isIntersecting && target.matches('.jp-mcp-changed');
        }).observe(notebook.content.widgets[2].node)"""
    )
    button.click()
    tab.page.wait_for_function("window.arrivedMarked")
    expect(button).to_be_hidden()
    assert tab.page.evaluate("notebook.content.activeCell.model.id") == "a"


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


@pytest.mark.parametrize(
    ("tool", "arguments", "taken_back"),
    [
        ("move_cell", {}, False),
        ("move_cell", {}, True),
        ("delete_cell", {}, True),
        ("edit_cell", {"source": "words", "cell_type": "markdown"}, True),
    ],
)
def test_a_cell_keeps_its_own_undo_through_a_change_of_structure(
    tab, host, tool, arguments, taken_back
):
    tab.editor(0).click()
    tab.page.keyboard.type("0")
    tab.editor(1).click()
    change(host, "edit_cell", "a", source="6 * 7")
    succeed(host, "run_cells", cell_ids=["a"])
    change(host, "clear_cell", "a")
    change(host, tool, "a", **arguments)
    if taken_back:
        tab.command("notebook:undo-cell-action")
    index = 0 if taken_back else 2
    output = tab.cell(index).locator(".jp-OutputArea-output")
    expect(tab.editor(index)).to_have_text("6 * 7")
    expect(output).to_have_count(0)
    tab.editor(index).click()
    for source in ("6 * 7", "x = 10", "x = 1", "x = 1"):
        tab.page.keyboard.press("ControlOrMeta+z")
        expect(output).to_have_text("42")
        expect(tab.editor(index)).to_have_text(source)
    assert dict(tab.sources) == CELLS


def test_a_moved_cell_is_as_it_was_and_not_marked_as_changed_since_its_run(tab, host):
    change(host, "edit_cell", "a", source="print('😀'); 5")
    succeed(host, "run_cells", cell_ids=["a"])
    look = "n => (model => [model.toJSON(), model.isDirty])(notebook.model.cells.get(n))"
    before = tab.page.evaluate(look, 0)
    change(host, "move_cell", "a")
    assert tab.page.evaluate(look, 2) == before == [before[0], False]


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
    assert "code[]" in succeed(host, "read_notebook", cell_ids=["b"])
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


def test_the_cursor_and_the_selection_stay_between_two_edited_lines(tab, host):
    tab.fill(a="one = '😀'\ntwo = 2\nthree = 3")
    tab.editor(0).locator(".cm-line").nth(1).click()
    tab.page.keyboard.press("End")
    change(host, "edit_cell", "a", source="zero = 0\none = '😁!'\ntwo = 2\nnew\nthree = 33")
    tab.page.keyboard.type("05")
    tab.page.keyboard.press("Shift+ArrowLeft")
    change(host, "edit_cell", "a", source="one = 1\ntwo = 205\nthree")
    tab.page.keyboard.type("7")
    assert tab.sources == [("a", "one = 1\ntwo = 207\nthree")]


def test_a_change_of_type_keeps_a_pasted_picture(tab, host):
    cell = {"id": "m", "cell_type": "markdown", "source": "![](attachment:p.png)"}
    cell |= {"metadata": {"tags": ["t"]}, "attachments": {"p.png": {"image/png": "AAAA"}}}
    tab.page.evaluate("cell => void notebook.model.sharedModel.insertCell(3, cell)", cell)
    for kind in ("raw", "markdown"):
        change(host, "edit_cell", "m", source=cell["source"], cell_type=kind)
    seen = {"cell_id": "m", "version": versions(host)["m"]}
    refused = host.call("edit_cell", **seen, source="1", cell_type="code")
    assert "attachments" in error_of(refused)["message"]
    assert tab.page.evaluate("notebook.model.toJSON().cells[3]") == cell


def test_a_prompt_neither_takes_the_users_keys_nor_blocks_their_cells_once_interrupted(tab, host):
    tab.fill(a="input()", b="1")
    tab.editor(1).click()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(succeed, host, "run_cells", cell_ids=["a"])
        try:
            expect(tab.page.locator(".jp-Stdin-input")).to_be_visible()
            tab.page.keyboard.type("23")
        finally:
            succeed(host, "interrupt_cell")
        assert "KeyboardInterrupt" in running.result()
    tab.page.wait_for_function("!notebook.sessionContext.pendingInput")
    tab.page.keyboard.press("ControlOrMeta+Enter")
    expect(tab.cell(1).locator(".jp-OutputArea-output")).to_have_text("123")


def test_a_prompt_that_the_user_is_answering_stays(tab, host):
    tab.fill(a="input()")
    tab.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    tab.page.locator(".jp-Stdin-input").fill("half")
    seen = {"cell_id": "a", "version": versions(host)["a"]}
    assert error_of(host.call("clear_cell", **seen))["code"] == "BUSY"
    assert error_of(host.call("delete_cell", **seen))["code"] == "BUSY"
    assert error_of(host.call("run_cells", cell_ids=["a"]))["code"] == "BUSY"
    tab.page.keyboard.press("Enter")
    expect(tab.cell(0).locator(".jp-OutputArea-executeResult")).to_contain_text("'half'")


def test_a_cell_with_windows_line_ends_shows_what_it_holds_after_a_patch(tab, host):
    tab.fill(a="a = 1\r\nb = 2\r\nc = 3\r\nc")
    succeed(host, "run_cells", cell_ids=["a"])
    change(host, "edit_cell", "a", old="2\r\nc", source="22\nc")
    assert tab.sources == [("a", "a = 1\nb = 22\nc = 3\nc")]
    expect(tab.editor(0).locator(".cm-line")).to_have_text(["a = 1", "b = 22", "c = 3", "c"])
    expect(tab.cell(0).locator(".jp-OutputArea-output")).to_have_text("3")


def test_deleting_the_only_cell_can_be_undone(tab, host):
    tab.fill(a="not saved")
    change(host, "delete_cell", "a")
    expect(tab.editor(0)).to_have_text("")
    tab.command("notebook:undo-cell-action")
    assert tab.sources == [("a", "not saved")]


def test_the_selected_cell_stays_selected_when_it_is_moved(tab, host):
    tab.editor(1).click()
    tab.page.keyboard.press("Escape")
    expect(tab.cell(1)).to_be_focused()
    change(host, "move_cell", "b")
    expect(tab.cell(2)).to_be_focused()
    assert tab.page.evaluate("notebook.content.activeCell.model.id") == "b"


def test_a_running_cell_cannot_be_moved_and_a_cancel_stops_the_cells_after_it(jupyter, tab, host):
    tab.fill(a=HELD, b="print('reached')", c="'later'")
    with StdioHost(jupyter.home) as stdio:
        call = stdio.begin("run_cells", cell_ids=["a", "b"])
        wait_for((jupyter.home / "began").exists)
        tab.page.wait_for_function("notebook.sessionContext.kernelDisplayStatus == 'busy'")
        stdio.cancel(call)
        moved = stdio.call("move_cell", cell_id="a", version=versions(stdio)["a"])
        (jupyter.home / "gate").touch()
    assert error_of(moved)["code"] == "BUSY"
    expect(tab.cell(0).locator(".jp-OutputArea-output")).to_have_text("ended")
    succeed(host, "run_cells", cell_ids=["c"])
    assert "--- output" not in succeed(host, "read_notebook", cell_ids=["b"])


def test_a_run_gives_the_outputs_of_a_cell_that_was_deleted_before_the_end(jupyter, tab, host):
    tab.fill(a="6 * 7", b=HELD)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(succeed, host, "run_cells", cell_ids=["a", "b"])
        wait_for((jupyter.home / "began").exists)
        tab.page.evaluate("notebook.model.sharedModel.deleteCell(0)")
        (jupyter.home / "gate").touch()
        assert "--- output\n42" in running.result()


def test_with_two_tabs_an_edit_is_made_and_a_cell_is_run_once(browser, jupyter, tab, host):
    other = Tab(browser, jupyter)
    if jupyter.setup == "collaboration":
        wait_for(lambda: other.sources == tab.sources)
    other.editor(0).click()
    # The list comes over the tab's socket, so by then the server has heard of the click.
    other.section("Hosts")
    expect(other.panel.get_by_text("Cursor", exact=True)).to_be_visible()
    succeed(host, "insert_cell", source="runs = globals().get('runs', 0) + 1; runs")
    new = list(versions(host))[-1]
    assert succeed(host, "run_cells", cell_ids=[new]).endswith("--- output\n1")
    if jupyter.setup == "collaboration":
        expect(tab.cell(3).locator(".jp-OutputArea-output")).to_have_text("1")
        assert list(dict(tab.sources)) == list(dict(other.sources)) == [*CELLS, new]
        succeed(host, "insert_cell", source="%mcp status")
        succeed(host, "run_cells", cell_ids=[list(versions(host))[-1]])
        for missing in ("nowhere", "neither"):  # were both tabs to update the card, it would double
            if missing == "neither":
                other.reload()
            host.call("run_cells", cell_ids=[missing])
            for each in (tab, other):
                expect(each.cell(4).locator(".jp-mcp-card")).to_have_text([re.compile(missing)])
    else:
        assert list(dict(other.sources)) == ["saved", new]
        assert list(dict(tab.sources)) == list(CELLS)
        tab.editor(0).click()
        wait_for(lambda: list(versions(host)) == list(CELLS))
    other.close()


def test_a_closed_notebook_shows_that_it_serves_and_keeps_every_edit(jupyter, tab, host):
    """This test closes the notebook, so only tests that open another one may follow it."""
    path = jupyter.home / "analysis.ipynb"
    tab.run(**CELLS, card="%mcp status")
    tab.page.evaluate("notebook.context.save()")
    wait_for(lambda: list(saved_cells(path)) == [*CELLS, "card"])
    expected = CELLS | {"card": "%mcp status"}
    if jupyter.setup == "collaboration":  # autosave is off, so only the room has this text
        expected["c"] = "typed last"
        tab.page.evaluate("notebook.model.sharedModel.cells[2].setSource('typed last')")
    tab.leave_notebook()
    wait_for(lambda: not jupyter.api.get(f"api/kernels/{tab.kernel_id}").json()["connections"])
    wait_for(lambda: jupyter.api.get("jupyter-mcp/closed-notebooks").json()["paths"])
    wait_for(lambda: expected["c"] in succeed(host, "read_notebook"))
    change(host, "delete_cell", "b")
    del expected["b"]
    assert {name: cell.source for name, cell in saved_cells(path).items()} == expected
    change(host, "edit_cell", "a", source="6 * 7")
    expected["a"] = "6 * 7"
    succeed(host, "run_cells", cell_ids=["a"])
    assert {name: cell.source for name, cell in saved_cells(path).items()} == expected
    checkpoint = saved_cells(jupyter.home / ".ipynb_checkpoints/analysis-checkpoint.ipynb")
    assert [cell.source for cell in checkpoint.values()] == [*CELLS.values(), "%mcp status"]

    tab.press("MCP: analysis.ipynb is closed and still serves")
    item = tab.page.get_by_role("menuitem", name="Open analysis.ipynb")
    if jupyter.setup == "notebook":
        with tab.page.context.expect_page() as opened:
            item.click()
        tab.page.close()
        tab.page = opened.value
    else:
        item.click()
    tab.find_notebook()
    assert dict(tab.sources) == expected
    expect(tab.cell(0).locator(".jp-OutputArea-output")).to_have_text("42")
    host.call("run_cells", cell_ids=["reopened"])
    expect(tab.cell(2).locator(".jp-mcp-card")).to_contain_text("reopened")
    expect(tab.page.locator(".jp-mcp-closed")).to_be_hidden()


@pytest.mark.parametrize("tab_is", ["connected", "loading"])
def test_a_notebook_that_is_opened_during_a_run_gets_the_outputs(jupyter, first, tab_is):
    name = f"{tab_is}.ipynb"
    write_notebook(jupyter.home / name, a="6 * 7", b=HELD, c="print('last')")
    kernel = jupyter.open(name)
    kernel.run("%mcp serve --allow-edit --allow-exec")
    # A tab's first connection to a busy kernel waits for the cell, unless it has had one before.
    awaited = kernel.kernel_id
    if tab_is == "connected":
        open_socket(jupyter, f"api/kernels/{kernel.kernel_id}/channels").close()
        wait_for(lambda: not jupyter.api.get(f"api/kernels/{awaited}").json()["connections"])
        awaited = f"jupyter-mcp/tab/{kernel.kernel_id}"
    with (
        HttpHost(f"{jupyter.url}mcp/{tab_is}", jupyter.token) as host,
        ThreadPoolExecutor() as pool,
    ):
        wait_for(lambda: "run_cells" in host.tools())
        pool.submit(host.call, "run_cells", cell_ids=["a", "b", "c"])  # may outlast its deadline
        wait_for((jupyter.home / "began").exists)
        try:
            with first.page.expect_websocket(lambda socket: awaited in socket.url, timeout=90_000):
                first.open_notebook(name)
        finally:
            (jupyter.home / "gate").touch()
    outputs = first.page.locator(".jp-Notebook:visible .jp-OutputArea-output")
    expect(outputs).to_have_text(["42", "ended", "last"])
    jupyter.api.delete(f"api/sessions/{kernel.session_id}")
