"""JupyterLab and Notebook 7 in a real Chromium."""

import json
import os
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.programs import require
from support.servers import JupyterServer

expect.set_options(timeout=60_000)

_DOUBLE_CLICK = 0.55  # seconds; SETTLING_MS in labextension/src/guard.ts is a little less
_APPS = {"jupyterlab": ("LabApp", "lab/tree"), "notebook": ("JupyterNotebookApp", "notebooks")}
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}

# The least WCAG contrast of any text in an element, against the notebook's background.
LEAST_CONTRAST = """root => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const paint = (colour, alpha) => {
        Object.assign(pen, { fillStyle: colour, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
        const [r, g, b] = Array.from(pen.getImageData(0, 0, 1, 1).data, part => part / 255)
            .map(part => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const opacity = node => node ? getComputedStyle(node).opacity * opacity(node.parentElement) : 1;
    const hasWords = node => [...node.childNodes].some(child => /\\w/.test(child.nodeValue ?? ''));
    return Math.min(...[...root.querySelectorAll('*')].filter(hasWords).map(node => {
        const back = paint(getComputedStyle(root).getPropertyValue('--jp-layout-color0'), 1);
        const text = paint(getComputedStyle(node).color, opacity(node));
        return Math.max(text / back, back / text);
    }));
}"""


@contextmanager
def chromium():
    program = require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, env=dict(os.environ))
        yield browser
        browser.close()


def start_app(home, app="jupyterlab", **options):
    """A Jupyter Server with that front end, which asks nothing of the network."""
    for name, values in _SETTINGS.items():
        path = home / f".jupyter/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    name, route = _APPS[app]
    arguments = (f"--{name}.expose_app_in_browser=True", "--LabApp.extension_manager=readonly")
    jupyter = JupyterServer(home, *arguments, app=app, **options)
    jupyter.route = route
    return jupyter


class Tab:
    """A notebook, open in a browser tab. `panel` locates our side panel, if `ours` is installed."""

    def __init__(self, browser, jupyter, path="analysis.ipynb", ours=True, **options):
        self._pressed_at = {}
        context = browser.new_context(viewport={"width": 1280, "height": 860}, **options)
        context.set_default_timeout(90_000)
        self.page = context.new_page()
        self._jupyter, self._in_lab = jupyter, jupyter.route.startswith("lab")
        self.panel = self.page.locator("#jupyter-mcp-panel")
        route = "/jupyter-mcp/tab/" if ours else "/api/kernels/"
        with self.page.expect_websocket(lambda socket: route in socket.url):
            self.page.goto(f"{jupyter.url}{jupyter.route}/{path}?token={jupyter.token}")
        self.find_notebook()

    def reload(self, meanwhile=lambda: None):
        """Leave the page without saving, and come back."""
        url = self.page.url
        self.page.goto("about:blank")
        meanwhile()
        self.page.goto(url)
        self.find_notebook()

    def find_notebook(self):
        """Wait for the page's current notebook, and call it `notebook` in scripts."""
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        self.page.evaluate("void (window.notebook = jupyterapp.shell.currentWidget)")
        self.kernel_id = self.page.evaluate("notebook.sessionContext.session.kernel.id")

    def leave_notebook(self):
        """Close the notebook without saving. Notebook 7 goes to its list of files."""
        if self._in_lab:
            self.page.evaluate("jupyterapp.shell.currentWidget.dispose()")
        else:
            self.page.goto(f"{self._jupyter.url}tree")

    def open_notebook(self, path):
        """Begin to open a notebook in this page, which in JupyterLab saves loading a page."""
        if self._in_lab:
            self.command("docmanager:open", path=path)
        else:
            self.page.goto(f"{self._jupyter.url}{self._jupyter.route}/{path}")

    def command(self, name, **arguments):
        script = "async ([name, args]) => void await jupyterapp.commands.execute(name, args)"
        self.page.evaluate(script, [name, arguments])

    def fill(self, **sources):
        """Make these the cells, each with its keyword as id, and forget what could be undone."""
        self.page.evaluate(
            """cells => {
                const shared = notebook.model.sharedModel;
                notebook.content.mode = 'command';
                shared.deleteCellRange(0, shared.cells.length);
                const code = ([id, source]) => ({ id, source, cell_type: 'code' });
                shared.insertCells(0, cells.map(code));
                shared.clearUndoHistory();
                notebook.content.activeCellIndex = 0;
            }""",
            list(map(list, sources.items())),
        )

    def run(self, **sources):
        self.fill(**sources)
        self.command("notebook:run-all-cells")

    @property
    def sources(self):
        """`(id, source)` for each cell of the tab's model."""
        script = "notebook.model.sharedModel.cells.map(cell => [cell.id, cell.source])"
        return list(map(tuple, self.page.evaluate(script)))

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def editor(self, index):
        return self.cell(index).locator(".cm-content")

    def section(self, title, opened=True):
        """Open a section of the panel, or close it."""
        self.command("jupyter-mcp:show-panel")
        heading = self.panel.locator(".lm-AccordionPanel-title", has_text=title)
        if ("lm-mod-expanded" in heading.get_attribute("class")) != opened:
            heading.click()

    def row(self, group, name):
        rows = self.panel.get_by_role("list", name=group, exact=True).locator("> li")
        return rows.filter(has=self.page.get_by_text(name, exact=True)).first

    def unfold(self, group, name):
        row = self.row(group, name)
        label = row.locator(".jp-mcp-label").first
        while label.get_attribute("aria-expanded") == "false":  # a click misses a row that moves
            label.click()
        return row

    def press(self, button):
        """Click a button, late enough after its last click not to count as a double click."""
        time.sleep(max(0, self._pressed_at.get(button, 0) + _DOUBLE_CLICK - time.monotonic()))
        self.page.get_by_role("button", name=button, exact=True).click()
        self._pressed_at[button] = time.monotonic()

    def dismiss(self, text):
        """Press Enter in the dialog that shows `text`, once the dialog has the keyboard."""
        dialog = self.page.locator(".jp-Dialog")
        expect(dialog).to_contain_text(text)
        expect(dialog.locator("button:focus")).to_be_visible()
        self.page.keyboard.press("Enter")
        expect(dialog).to_have_count(0)

    def close(self):
        self.page.context.close()
