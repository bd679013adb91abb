"""The side panel in JupyterLab, with the package installed from its wheel."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from support.browser import LEAST_CONTRAST, Tab, start_app
from support.cells import succeed, write_notebook
from support.command import jupyter_mcp
from support.hosts import HttpHost, error_of, text_of
from support.kernels import SERVER
from support.programs import ROOT
from support.waiting import wait_for
from support.wheel import wheel_python

MARKUP = "<img src=x onerror=window.ran=true>"
TOOLS = f"""\
import pathlib, time, typing
from jupyter_mcp import prompt, resource

def describe(code: str, n: int = 2, loud: bool = False, tags: list[str] | None = None,
             side: typing.Literal["left", "right"] = "left"):
    "Repeats its arguments."
    return repr((code, n, loud, tags, side))

def fail(password: str):
    print("about to fail")
    return {{}}["missing"]

def forever():
    while True: time.sleep(0.01)

@prompt(name="{MARKUP}")
def review():
    "{MARKUP}"
    return ""

@resource("notes://all")
def notes():
    return ""
"""
SERVE = "%mcp serve describe fail forever --allow-writes"
# 1 by 250 pixels.
TALL_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAD6AQAAAABIOxD+AAAADklEQVR42mNg"
    "GAUjDQAAAfQAAd8P/usAAAAASUVORK5CYII="
)
# As the Settings Editor saves them.
CHOOSE = """async text => {
    const plugins = jupyterapp.pluginRegistry;
    const isRegistry = token => token.name == '@jupyterlab/coreutils:ISettingRegistry';
    const token = [...plugins._services.keys()].find(isRegistry);
    const registry = await plugins.resolveRequiredService(token);
    await (await registry.load('jupyter-mcp-magics:plugin')).save(text);
}"""


@pytest.fixture(scope="module")
def jupyter(browser, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_notebook(home / "analysis.ipynb", empty="")
    server = start_app(home, python=wheel_python("notebook", "pandas"), env={"SSH_CONNECTION": ""})
    yield server
    server.close()


@pytest.fixture(scope="module")
def opened(browser, jupyter):
    tab = Tab(browser, jupyter)
    tab.kernel = jupyter.attach(tab.kernel_id)
    yield tab
    tab.close()


@pytest.fixture(scope="module")
def host(jupyter, opened):
    opened.run(tools=TOOLS, serve=SERVE)
    with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
        wait_for(lambda: "describe" in host.tools())
        yield host


@pytest.fixture
def tab(opened, host):
    opened.section("Served")
    return opened


def calls_made(tab):
    return tab.kernel.value(f"{SERVER}.log.total")


def slow_double_click(tab, button, between):
    """The second click lands on whatever has taken the button's place."""
    tab.press(button)
    between()
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)


def apply_unasked(tab, host, sql):
    tab.kernel.run("""
        from jupyter_mcp.api.composition import the_runtime
        approvals = the_runtime().served.providers["data"].approvals
        approver, approvals._ask_in_notebook = approvals._ask_in_notebook, lambda *_: True
    """)
    plan = json.loads(succeed(host, "workspace_preview", sql=sql))
    succeed(host, "workspace_apply", plan_id=plan["plan_id"])
    tab.kernel.run("approvals._ask_in_notebook = approver")


def logged(tab):
    return tab.panel.get_by_role("list", name="Calls").locator("> li")


def test_a_kernel_that_never_used_us_imports_nothing_of_ours_for_the_panel(opened):
    opened.section("Connected servers")
    expect(opened.panel).to_contain_text("Not serving")
    expect(opened.panel).to_contain_text("Connect to a server with")
    assert not opened.kernel.value("'jupyter_mcp' in __import__('sys').modules")
    opened.section("Connected servers", opened=False)


def test_a_function_is_served_and_tried_from_the_panel_and_again_after_run_all(jupyter, opened):
    tab = opened
    cells = {"one": "def double(n: int): return 2 * n", "two": "def half(n): pass", "end": "1"}
    tab.fill(**cells)
    tab.section("Served")
    tab.press("Serve double")
    tab.dismiss("Run the cell that defines it first")
    assert dict(tab.sources) == cells

    tab.command("notebook:run-all-cells")
    tab.press("Serve double")
    expect(tab.row("Tools", "double").get_by_label("n *")).to_be_focused()
    expect(tab.cell(2).locator(".jp-mcp-card")).to_contain_text("double(n)")
    tab.page.keyboard.type("21\n")
    expect(tab.panel.get_by_role("status").locator("pre").first).to_have_text("42")
    tab.press("Serve half")
    expect(tab.editor(2)).to_have_text("%mcp serve double half")
    tab.press("Connect a host")
    expect(tab.panel.get_by_role("button", name="Install in Claude Desktop")).to_be_in_viewport()
    tab.section("Hosts", opened=False)

    tab.page.evaluate("notebook.sessionContext.restartKernel()")
    expect(tab.panel).to_contain_text("Not serving")
    tab.command("notebook:run-all-cells")
    expect(tab.page.locator(".jp-mcp-status")).to_have_text("MCP: 2 tools")
    tab.kernel = jupyter.attach(tab.kernel_id)
    tab.kernel.run("%mcp remove double half")


def test_the_shortcut_opens_the_panel(tab):
    tab.command("application:toggle-right-area")
    expect(tab.panel).to_be_hidden()
    tab.cell(0).locator(".jp-InputPrompt").click()
    tab.page.keyboard.press("Alt+Shift+M")
    expect(tab.panel).to_be_visible()


def test_what_is_served_is_listed_counted_and_marked(tab):
    expect(tab.row("Tools", "describe")).to_contain_text("Repeats its arguments.")
    expect(tab.row("Resources", "notes")).to_contain_text("notes://all")
    expect(tab.page.locator(".jp-mcp-status")).to_have_text("MCP: 3 tools")
    expect(tab.cell(0)).to_have_attribute("data-mcp", re.compile("describe, fail, forever"))
    assert tab.cell(1).get_attribute("data-mcp") is None


def test_a_switch_hides_a_tool_from_hosts_and_brings_it_back(tab, host):
    switch = tab.panel.get_by_role("switch", name="Serve fail")
    switch.click()
    expect(switch).not_to_be_checked()
    assert "fail" not in host.tools()
    switch.press("Space")
    expect(switch).to_be_checked()
    assert "fail" in host.tools()


def test_a_hosts_call_shows_in_the_log_with_its_traceback_and_no_secret(tab, host):
    host.call("fail", password="hunter2hunter2")
    row = tab.unfold("Calls", "fail")
    for text in ("test-host", "TOOL_ERROR", "[REDACTED]", "about to fail", '["missing"]'):
        expect(row).to_contain_text(text)
    assert "hunter2" not in row.inner_text()


def test_trying_a_tool_shows_exactly_what_a_host_gets(tab, host):
    row = tab.unfold("Tools", "describe")
    row.get_by_label("n", exact=True).fill("9007199254740993")
    row.get_by_label("loud").select_option("true")
    row.get_by_label("tags").fill('["a"]')
    row.get_by_label("side").select_option("right")
    row.get_by_label("code").fill("007")
    row.get_by_label("code").press("Enter")
    given = {"code": "007", "n": 2**53 + 1, "loud": True, "tags": ["a"], "side": "right"}
    expect(row.get_by_role("status").locator("pre")).to_have_text(
        succeed(host, "describe", **given)
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["DEF\n%mcp serve --allow-exec  # a"], ["DEF\n%mcp serve pick --allow-exec  # a"]),
        (["DEF", "%mcp add fail, forever"], ["DEF", "%mcp add fail, forever pick"]),
        (["%mcp serve\nDEF", "1"], ["%mcp serve\nDEF", "%mcp add pick", "1"]),
        (["DEF", "if 0:\n  %mcp serve"], ["DEF", "%mcp add pick", "if 0:\n  %mcp serve"]),
        (["DEF", "%mcp serve", "%mcp add pick"], ["DEF", "%mcp serve", "%mcp add pick"]),
    ],
)
def test_serve_names_a_function_below_its_definition_and_changes_no_option(tab, cells, expected):
    definition = "def pick(): pass"
    tab.kernel.run(definition)
    tab.fill(**{f"c{i}": cell.replace("DEF", definition) for i, cell in enumerate(cells)})
    tab.press("Serve pick")
    expect(tab.row("Tools", "pick")).to_be_visible()
    wait_for(lambda: [cell.replace(definition, "DEF") for _, cell in tab.sources] == expected)
    expect(tab.panel.locator(".jp-mcp-flags code")).to_have_text(["--allow-writes"])
    # An inserted cell must have run before its function is deleted.
    tab.page.evaluate("notebook.sessionContext.session.kernel.requestExecute({code: ''}).done")
    tab.kernel.run("del pick")
    expect(tab.row("Tools", "pick")).to_have_count(0)


def test_serve_says_when_a_filter_leaves_the_function_out(tab):
    tab.run(cell=f"def pick(): pass\n{SERVE} --except pick")
    before = tab.sources
    tab.press("Serve pick")
    tab.dismiss("--except leaves pick out")
    assert tab.sources == before
    tab.kernel.run(f"del pick\n{SERVE}")


def test_serve_loads_the_extension_in_a_kernel_that_lacks_the_magics(tab):
    tab.kernel.run("del get_ipython().magics_manager.lazy_magics['mcp']")
    tab.run(definition="def pick(): pass")
    tab.press("Serve pick")
    expect(tab.cell(1).locator(".jp-mcp-card")).to_contain_text("pick()")
    assert tab.sources[1][1] == "%load_ext jupyter_mcp\n%mcp add pick"
    tab.kernel.run("del pick\nget_ipython().magics_manager.register_lazy('mcp', 'jupyter_mcp')")
    tab.run(tools=TOOLS, serve=SERVE)


def test_the_form_explains_its_fields_rounds_no_number_and_drops_an_outdated_result(tab):
    echo = "def echo(value, days: list[datetime.date] = [], day: datetime.date | None = None):"
    tab.kernel.run(f"import datetime\n{echo} return repr(value)\n%mcp add echo")
    row = tab.unfold("Tools", "echo")
    for name, hint in {"days": 'JSON list, such as ["2024-01-31"]', "day": "ISO date"}.items():
        field = row.get_by_label(name, exact=True)
        expect(field).to_have_accessible_description(re.compile(re.escape(hint)))
    for text in ("0.30000000000000004", "[9007199254740993, 1.0]"):
        row.get_by_label("value").fill(text)
        row.get_by_role("button", name="Call", exact=True).click()
        expect(row.get_by_role("status").locator("pre")).to_have_text(text)
    tab.kernel.run(f"{echo} return 0")
    expect(row).to_contain_text("echo has been redefined")
    expect(row.get_by_role("status")).to_have_count(0)
    tab.kernel.run("del echo")


def test_the_form_shows_progress_outwaits_still_running_and_scrolls_to_a_picture(jupyter, tab):
    tab.kernel.run(
        """
        from jupyter_mcp import Context
        def draw(ctx: Context, top=0, left=0, width=1, height=1):
            import IPython.display, base64
            ctx.progress(1, 4, "drawing")
            while not pathlib.Path("drawn").exists(): time.sleep(0.01)
            return IPython.display.Image(base64.b64decode(TALL_PNG))
        %mcp serve draw --allow-writes --wait 1
    """.replace("TALL_PNG", repr(TALL_PNG))
    )
    row = tab.unfold("Tools", "draw")
    with tab.page.expect_request(lambda sent: "get_notebook_result" in (sent.post_data or "")):
        row.get_by_role("button", name="Call", exact=True).click()
        progress = row.get_by_text("25% drawing")
        expect(progress).to_be_in_viewport(ratio=0.9)
    tab.section("Hosts")  # which takes height from Served
    expect(tab.panel.get_by_role("button", name="Install in Codex")).to_be_visible()
    expect(progress).to_be_in_viewport(ratio=0.9)
    tab.section("Hosts", opened=False)
    (jupyter.home / "drawn").touch()
    picture = row.get_by_role("img")
    expect(picture).to_have_js_property("naturalHeight", 250)
    expect(picture).to_be_in_viewport(ratio=0.99)
    tab.kernel.run(f"del draw\n{SERVE}")
    expect(row).to_have_count(0)


def test_markup_in_a_name_a_description_or_a_result_stays_text(tab):
    expect(tab.row("Prompts", MARKUP)).to_have_text(MARKUP * 2)
    row = tab.unfold("Tools", "describe")
    row.get_by_label("code").fill(MARKUP)
    row.get_by_role("button", name="Call", exact=True).click()
    expect(row.get_by_role("status")).to_contain_text(MARKUP)
    expect(logged(tab)).to_have_count(calls_made(tab))
    expect(tab.unfold("Calls", "describe")).to_contain_text(MARKUP)
    assert tab.page.locator("img[src=x]").count() == 0
    assert tab.page.evaluate("window.ran") is None


def test_a_running_call_can_be_cancelled(tab, host):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(host.call, "forever")
        expect(tab.page.locator(".jp-mcp-status")).to_have_text("MCP: running forever")
        tab.press("Cancel forever")
        assert error_of(call.result())["code"] == "CANCELLED"


def test_the_panel_stays_live_while_a_cell_runs(jupyter, tab, host):
    hold = "pathlib.Path('began').touch()\nwhile not pathlib.Path('go').exists(): time.sleep(0.01)"
    cell = tab.kernel.submit(hold)
    wait_for((jupyter.home / "began").exists)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(host.call, "describe", code="late")
        expect(tab.row("Calls", "describe")).to_contain_text("waiting")
        tab.press("Cancel describe")
        assert error_of(call.result())["code"] == "CANCELLED"
    (jupyter.home / "go").touch()
    assert tab.kernel.finish(cell).error is None


def test_the_log_stays_short_after_many_calls(tab, host):
    for _ in range(60):
        host.call("describe", code="")
    expect(tab.panel).to_contain_text(f"The latest 50 of {calls_made(tab)} calls.")
    expect(logged(tab)).to_have_count(50)


def test_a_changed_setting_holds_at_once(tab, host):
    def choose(**values):
        tab.page.evaluate(CHOOSE, json.dumps(values))

    for _ in range(3):
        host.call("describe", code="")
    marked = tab.page.locator("[data-mcp]")
    expect(marked).to_have_count(1)
    choose(markCells=False, logLength=2)
    expect(marked).to_have_count(0)
    expect(logged(tab)).to_have_count(2)
    choose()
    expect(marked).to_have_count(1)
    expect(logged(tab)).to_have_count(min(50, calls_made(tab)))


def test_a_change_is_approved_in_the_tab_listed_and_undone(tab, host):
    tab.kernel.run("import pandas\nsales = pandas.DataFrame({'n': [1, 2]})\n%mcp share sales")
    expect(tab.row("Shared variables", "sales")).to_contain_text("2 rows")
    plan = json.loads(succeed(host, "workspace_preview", sql="DELETE FROM sales WHERE n = 1"))
    dialog = tab.page.get_by_role("dialog", name="Approve a change")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(host.call, "workspace_apply", plan_id=plan["plan_id"])
        expect(dialog).to_contain_text("DELETE FROM sales")
        tab.press("Decline")
        assert error_of(call.result())["code"] == "DECLINED"
        call = pool.submit(host.call, "workspace_apply", plan_id=plan["plan_id"])
        tab.press("Approve")
        assert "change_id" in text_of(call.result())
    assert tab.kernel.value("len(sales)") == 1
    tab.section("Changes")
    expect(tab.unfold("Changes", "sales")).to_contain_text("DELETE FROM sales")
    tab.press("Undo sales")
    expect(tab.row("Changes", "sales")).to_contain_text("undone")
    assert tab.kernel.value("len(sales)") == 2

    tab.panel.get_by_role("switch", name="Serve sales").click()
    wait_for(lambda: "sales" not in succeed(host, "list_variables"))


def test_one_click_installs_a_host_and_says_on_which_machine(jupyter, tab, host):
    succeed(host, "describe", code="seen")
    machine = socket.gethostname()
    group = f"Connect a host on {machine}"
    tab.section("Hosts")
    expect(tab.row("Seen lately", "test-host (owner)")).to_be_visible()
    expect(tab.unfold(group, "On another machine")).to_contain_text(f"--url {jupyter.url}mcp")
    shown = json.loads(tab.unfold(group, "Cursor").locator("pre").inner_text())
    tab.press(f"Install in Cursor on {machine}")
    expect(tab.page.locator(".jp-Dialog p").last).to_have_text("Start Cursor again.")
    tab.dismiss(f"Installed in Cursor on {machine}")
    expect(tab.panel.get_by_role("button", name=f"Install in Cursor on {machine}")).to_be_focused()
    assert json.loads((jupyter.home / ".cursor" / "mcp.json").read_text()) == shown


def test_a_guests_token_works_until_it_is_revoked(tab):
    tab.section("Hosts")
    form = tab.unfold("Guests of this notebook", "New guest")
    form.get_by_label(re.compile("^Name")).fill("ana")
    form.get_by_label("Tools").fill("descibe")
    tab.press("Create token")
    expect(tab.page.locator(".jp-Dialog")).to_contain_text("Did you mean describe?")
    tab.press("Go back")
    form.get_by_label("Tools").fill("desc*")
    tab.press("Create token")
    expect(form.locator("pre").first).to_be_in_viewport(ratio=0.99)
    tab.press("Copy the token")
    expect(form).to_contain_text("Copied")
    form.get_by_label("Their host").select_option("Cursor")
    token, command = (form.locator("pre").nth(index).inner_text() for index in (0, 1))
    assert command.startswith("jupyter mcp install cursor --url ")
    with HttpHost(command.split()[-1], token) as guest:
        assert guest.tools().keys() & {"describe", "fail"} == {"describe"}
        tab.press("Revoke ana")
        expect(form.get_by_role("status")).to_have_count(0)
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            guest.tools()


def test_an_open_section_keeps_its_height_after_a_reload(jupyter, tab):
    def is_saved():
        layout = jupyter.api.get("lab/api/workspaces/default").json()["data"]
        states = layout["layout-restorer:data"]["right"]["widgetStates"]
        return states["jupyter-mcp-panel"]["expansionStates"][3]

    tab.section("Hosts")
    wait_for(is_saved)
    tab.reload()
    expect(tab.panel.get_by_role("button", name="Install in Codex")).to_be_in_viewport()


def test_a_double_click_revokes_one_guest_and_a_shells_revocation_shows(jupyter, tab):
    def token(*words):
        jupyter_mcp(jupyter.home, "token", *words)

    tab.section("Hosts")
    for name in ("bo", "cy"):
        token("create", name, "--notebook", "analysis.ipynb")
    bo, cy = (tab.row("Guests of this notebook", name) for name in ("bo", "cy"))
    expect(cy).to_be_visible()
    slow_double_click(tab, "Revoke bo", lambda: expect(bo).to_have_count(0))
    assert "cy" in jupyter_mcp(jupyter.home, "token", "list").stdout
    token("revoke", "cy")
    expect(cy).to_have_count(0)
    tab.section("Hosts", opened=False)


def test_the_form_shows_a_table_as_the_person_sees_it_and_as_the_model_reads_it(tab):
    tab.kernel.run("""
        import pandas
        def numbers() -> pandas.DataFrame: return pandas.DataFrame({"n": range(250)})
        %mcp add numbers
    """)
    row = tab.unfold("Tools", "numbers")
    row.get_by_role("button", name="Call", exact=True).click()
    expect(row.get_by_role("status")).to_contain_text("Showing 100 of 250 rows")
    view = row.locator("iframe").content_frame
    view.get_by_role("button", name="Last").click()
    expect(view.locator("td").last).to_have_text("249")
    tab.kernel.run("%mcp remove numbers")


def test_enter_twice_in_the_form_makes_one_call(tab):
    row, before = tab.unfold("Tools", "describe"), calls_made(tab)
    row.get_by_label("code").fill("twice")
    row.get_by_label("code").evaluate(
        """field => [1, 2].forEach(() => field.dispatchEvent(
            new KeyboardEvent('keydown', { key: 'Enter', bubbles: true })))"""
    )
    expect(row.get_by_role("status")).to_contain_text("twice")
    assert calls_made(tab) == before + 1


def test_after_stop_calls_and_undo_stay_and_start_has_the_kernels_options(tab, host):
    tab.kernel.run("stock = pandas.DataFrame({'n': [1, 2]})\n%mcp share stock")
    tab.kernel.run("from jupyter_mcp import serve\nserve(allow_writes=True, exclude=['fa*'])")
    apply_unasked(tab, host, "DELETE FROM stock")
    tab.fill(never_run="%mcp serve fail --allow-exec")
    stopped = tab.panel.get_by_text("Not serving")
    slow_double_click(tab, "Stop serving", expect(stopped).to_be_visible)
    expect(tab.page.locator("[data-mcp]")).to_have_count(0)
    tab.reload()
    tab.section("Changes")
    expect(tab.unfold("Calls", "workspace_preview")).to_contain_text("DELETE FROM stock")
    assert "describe" not in host.tools()
    tab.press("Undo stock")
    expect(tab.row("Changes", "stock")).to_contain_text("undone")
    assert tab.kernel.value("len(stock)") == 2

    flags = tab.panel.locator(".jp-mcp-flags code")
    expect(flags).to_have_text(["--except fa*", "--allow-writes"])
    tab.command("jupyter-mcp:start")
    expect(tab.panel).to_contain_text("Serving as")
    expect(flags).to_have_text(["--except fa*", "--allow-writes"])
    assert host.tools().keys() & {"describe", "fail", "run_python"} == {"describe"}


def test_undo_goes_away_when_the_user_edits_the_table(tab, host):
    apply_unasked(tab, host, "DELETE FROM stock WHERE n = 1")
    undo = tab.panel.get_by_role("button", name="Undo stock")
    expect(undo).to_be_visible()
    tab.run(edit="stock['n'] = 7")
    expect(undo).to_have_count(0)


def test_a_saved_card_shows_the_present_state_and_saves_no_callers_data(jupyter, tab, host):
    tab.run(first="%mcp status")
    card = tab.cell(0).locator(".jp-mcp-card")
    host.call("describe", code="", side="Okapi")
    for text in ("test-host", "Last errordescribe: "):
        expect(card).to_contain_text(text)
    wait_for(lambda: card.evaluate(LEAST_CONTRAST) >= 4.5)  # an update may replace the card
    tab.page.evaluate("notebook.context.save()")
    assert not re.search("test-host|Okapi", (jupyter.home / "analysis.ipynb").read_text())
    serve_again = "from jupyter_mcp import serve; serve(allow_exec=True)"
    tab.reload(meanwhile=lambda: tab.kernel.run(serve_again))
    expect(card).to_contain_text("--allow-exec")
    expect(card).not_to_contain_text("as of")


def test_a_connected_servers_tool_becomes_a_highlighted_cell_that_runs(tab):
    tab.section("Connected servers")
    python = tab.kernel.value("__import__('sys').executable")
    tab.run(connect=f"%mcp connect search -- '{python}' '{ROOT}/notebooks/search_server.py'")
    tab.unfold("Connected servers", "search")
    expect(tab.unfold("Tools of search", "query")).to_contain_text("limit int, default 3")
    tab.press("Insert a call to query")
    expect(tab.editor(1)).to_contain_text("%%mcp_call search query")
    expect(tab.editor(1)).to_be_focused()
    tab.page.keyboard.type("penguins for all")
    # As Python, `for` would be a token of its own.
    expect(tab.editor(1).locator("span", has_text="for")).to_have_text("penguins for all")
    tab.page.keyboard.press("ControlOrMeta+Enter")
    expect(tab.cell(1).locator(".jp-OutputArea")).to_contain_text("score")


def test_the_panel_and_the_card_follow_a_restart(jupyter, tab):
    tab.run(first="%mcp status")
    tab.section("Connected servers")
    expect(tab.row("Connected servers", "search")).to_be_visible()
    card = tab.cell(0).locator(".jp-mcp-card > div")
    expect(card).to_contain_text("Serving")
    tab.page.evaluate("notebook.sessionContext.restartKernel()")
    expect(tab.panel).to_contain_text("Not serving")
    expect(card).to_have_css("border-style", "dashed")
    expect(card).to_contain_text("as of")
    for theme in ("JupyterLab Dark", "JupyterLab Light"):
        tab.command("apputils:change-theme", theme=theme)
        expect(tab.page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
        card.evaluate("node => node.getAnimations().forEach(animation => animation.finish())")
        assert 4.5 <= card.evaluate(LEAST_CONTRAST) < 10  # readable by WCAG AA, and yet dimmed
    for text in ("No calls yet", "Connect to a server with"):
        expect(tab.panel).to_contain_text(text)

    # As after a reload, Jupyter does not know the display id that the new kernel updates.
    jupyter.attach(tab.kernel_id).run("def anew(): pass\n%mcp serve anew")
    expect(tab.row("Tools", "anew")).to_be_visible()
    expect(card).to_contain_text("anew()")
    expect(card).to_have_css("border-style", "solid")
    with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
        host.call("anew")
    expect(card).to_contain_text("test-host")


def test_the_panel_says_when_jupyter_has_stopped(jupyter, tab):
    jupyter.api.post("api/shutdown")
    expect(tab.panel).to_contain_text("Jupyter Server cannot be reached")
    expect(tab.cell(0).locator(".jp-mcp-card > div")).to_have_css("border-style", "dashed")
