"""A host with MCP Apps, in Chromium: the official bridge, under the default content policy."""

import subprocess

from jupyter_mcp.protocol.apps import EXTENSION, MIME_TYPE, VIEW_URI
from support.programs import ROOT

APPS = {"extensions": {EXTENSION: {"mimeTypes": [MIME_TYPE]}}}

_SHOW = """async ([page, result, theme]) => {
    const frame = document.body.appendChild(document.createElement('iframe'));
    frame.style = 'display: block; width: 100%; border: 0';
    window.bridge = await appHost.showInFrame(frame, { page, result, theme, call: callTool });
}"""


def _bundled_bridge():
    script = """process.stdout.write(require('esbuild').buildSync({
        entryPoints: ['src/app-host.ts'], bundle: true, write: false, globalName: 'appHost',
    }).outputFiles[0].text)"""
    command = ["node", "-e", script]
    return subprocess.check_output(command, cwd=ROOT / "labextension", encoding="utf-8")


class Conversation:
    """A page that shows the results of `host`, a `support.hosts.Host`, one below another.

    Attributes:
        problems: The errors in the browser's console, among them any breach of the policy.
    """

    def __init__(self, browser, host, **options):
        self.host = host
        self.problems = []
        self.page = browser.new_page(viewport={"width": 720, "height": 900}, **options)
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on("console", self._log)
        self.page.expose_function("callTool", lambda name, arguments: host.call(name, **arguments))
        self.page.set_content("<!doctype html>")
        self.page.add_script_tag(content=_bundled_bridge())
        self._view = host.request("resources/read", {"uri": VIEW_URI})["contents"][0]["text"]

    def _log(self, message):
        if message.type == "error":
            self.problems.append(message.text)

    def show(self, result, theme="light"):
        """Add the view of a tool's result, and return a locator for its contents."""
        self.page.evaluate(_SHOW, [self._view, result, theme])
        return self.page.locator("iframe").last.content_frame

    def clear(self):
        self.page.evaluate("document.body.replaceChildren()")
        self.problems.clear()
