"""Calls wait for the whole of a browser's Run All, and no longer."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.browser import Tab, start_app
from support.cells import write_notebook
from support.hosts import HttpHost, text_of

SERVE = """
from jupyter_mcp.kernel import expected_cells
expected_cells._TAB_SECONDS = 1000  # so that a slow machine cannot exceed the limit
step = 0
def f(): return step
%mcp serve f --wait 30
"""
# Freezes the page before it sends the second cell, as clearing a large output does.
FREEZE = """notebook.content.widgets[1].model.stateChanged.connect((_, { newValue }) => {
    for (const end = Date.now() + 700; newValue === 'running' && Date.now() < end; );
})"""


@pytest.fixture(scope="module")
def tab_and_host(browser, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_notebook(home / "analysis.ipynb", empty="")
    with closing(start_app(home)) as jupyter, closing(Tab(browser, jupyter)) as tab:
        tab.run(serve=SERVE)
        expect(tab.page.locator(".jp-StatusBar-Left")).to_contain_text("MCP")
        with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
            yield tab, host


def test_a_stream_of_calls_never_sees_the_middle_of_a_run_all(tab_and_host):
    tab, host = tab_and_host
    tab.run(a="step = 0; expected_cells._SETTLE = 0.3")
    tab.fill(a="step = 1", b="step = 2", blank="", c="step = 3", d="step = 'end'")
    tab.page.evaluate(FREEZE)
    seen, is_calling = [], threading.Event()

    def call_until_the_end():
        while "end" not in seen[-1:]:
            seen.append(text_of(host.call("f")))
            is_calling.set()

    with ThreadPoolExecutor() as pool:
        calls = pool.submit(call_until_the_end)
        assert is_calling.wait(60)
        tab.command("notebook:run-all-cells")
        calls.result()
    assert set(seen) == {"0", "end"}


def test_a_call_does_not_wait_for_more_cells_after_the_last(tab_and_host):
    tab, host = tab_and_host
    tab.run(a="expected_cells._SETTLE = 1000", b="step = 'all'", blank="")
    assert text_of(host.call("f")) == "all"
    tab.run(a="step = 'one'")
    assert text_of(host.call("f")) == "one"
