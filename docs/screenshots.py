"""Takes the pictures of the panel: `PYTHONPATH=tests python docs/screenshots.py`

The window is small, so that the text can be read when the README shows it 800 pixels wide.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect

from support.browser import Tab, chromium, start_app
from support.cells import succeed, write_notebook
from support.hosts import MODERN, HttpHost

IMAGES = Path(__file__).parent / "images"
CELLS = {
    "load": 'import pandas as pd\nsales = pd.read_csv("sales.csv")',
    "tool": '''def revenue(region: str) -> int:
    """A region's revenue."""
    return sales[sales.region == region].amount.sum()''',
}
SALES = "region,amount\nnorth,1200\nnorth,3450\nsouth,800\nsouth,2100\n"


def take(tab: Tab, name: str) -> None:
    tab.page.mouse.move(0, 0)
    tab.page.evaluate("document.activeElement.blur()")
    tab.page.screenshot(path=IMAGES / f"panel-{name}.png", animations="disabled")


with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    home = Path(folder)
    (home / "sales.csv").write_text(SALES)
    write_notebook(home / "sales.ipynb", **CELLS)
    with closing(start_app(home)) as jupyter:
        tab = Tab(browser, jupyter, "sales.ipynb", device_scale_factor=2)
        tab.page.set_viewport_size({"width": 940, "height": 500})
        tab.page.add_style_tag(content=".jp-cell-toolbar { display: none !important }")
        tab.command("application:toggle-left-area")
        tab.command("statusbar:toggle")
        tab.command("notebook:run-all-cells")
        tab.section("Served")
        expect(tab.row("Functions that you can serve", "revenue")).to_be_visible()
        take(tab, "serve")

        tab.press("Serve revenue")
        expect(tab.cell(2).locator(".jp-mcp-card")).to_be_visible()
        tab.row("Tools", "revenue").locator(".jp-mcp-label").click()
        with HttpHost(f"{jupyter.url}mcp", jupyter.token, version=MODERN) as host:
            host._info["name"] = "chat-app"
            succeed(host, "revenue", region="north")
        expect(tab.unfold("Calls", "revenue")).to_contain_text("4650")
        expect(tab.cell(2).locator(".jp-mcp-card")).to_contain_text("chat-app")
        tab.page.evaluate("notebook.context.save()")
        # As if the user had dragged the border between Served and Calls.
        tab.page.evaluate("""() => [...jupyterapp.shell.widgets('right')]
            .find(widget => widget.id == 'jupyter-mcp-panel').content.setRelativeSizes([7, 13])""")
        expect(tab.row("Calls", "revenue")).to_be_in_viewport(ratio=0.99)
        expect(tab.page.locator(".jp-mcp-changed")).to_have_count(0)
        take(tab, "light")

        tab.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(tab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(tab.page.locator("#jupyterlab-splash")).to_have_count(0)
        take(tab, "dark")
