"""Takes the pictures of the panel: `PYTHONPATH=tests python docs/screenshots.py`"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect

from support.browser import Tab, chromium, start_app
from support.cells import succeed, write_notebook
from support.hosts import HttpHost

IMAGES = Path(__file__).parent / "images"
CELLS = {
    "load": 'import pandas as pd\n\nsales = pd.read_csv("sales.csv")',
    "tools": '''def top_products(region: str, n: int = 3) -> pd.DataFrame:
    """The best-selling products of a region."""
    here = sales[sales.region == region]
    return here.groupby("product").revenue.sum().nlargest(n)

def price_of(product: str) -> float:
    """A product's list price."""
    return {"tea": 3.5, "coffee": 4.0, "cocoa": 4.5}[product]''',
    "serve": "%mcp serve top_products price_of --allow-read",
    "call": "%%mcp_call self top_products\nregion: north\nn: 2",
}
SALES = "region,product,revenue\n" + "".join(
    f"{region},{product},{len(region + product) * 137 + ord(product[2]) * 7}\n"
    for region in ("north", "south")
    for product in ("tea", "coffee", "cocoa")
)
FONT = {"overrides": dict.fromkeys(("ui-font-family", "content-font-family"), "Arial, sans-serif")}


def light(tab: Tab, host: HttpHost) -> None:
    tab.section("Served")
    row = tab.unfold("Tools", "top_products")
    row.get_by_label("region").fill("south")
    tab.press("Call")
    expect(row.get_by_role("status")).to_be_visible()
    expect(tab.row("Calls", "top_products")).to_contain_text("MCP panel")
    tab.panel.locator(".jp-mcp-section").first.evaluate("section => section.scrollTo(0, 0)")


def dark(tab: Tab, host: HttpHost) -> None:
    host.call("price_of", product="milk")
    tab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(tab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(tab.page.locator("#jupyterlab-splash")).to_have_count(0)
    tab.section("Served", opened=False)
    tab.section("Hosts")
    expect(tab.unfold("Calls", "price_of")).to_contain_text("Traceback")


with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    home = Path(folder)
    (home / "sales.csv").write_text(SALES)
    write_notebook(home / "sales.ipynb", **CELLS)
    themes = home / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
    themes.mkdir(parents=True)
    (themes / "themes.jupyterlab-settings").write_text(json.dumps(FONT))
    with closing(start_app(home)) as jupyter:
        tab = Tab(browser, jupyter, "sales.ipynb", device_scale_factor=1.5)
        tab.command("application:toggle-left-area")
        tab.command("notebook:run-all-cells")
        with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
            succeed(host, "read_notebook")
            succeed(host, "top_products", region="north")
            succeed(host, "price_of", product="tea")
            for arrange in (light, dark):
                arrange(tab, host)
                tab.page.mouse.move(0, 0)
                path = IMAGES / f"panel-{arrange.__name__}.png"
                tab.page.screenshot(path=path, animations="disabled")
