"""A host with MCP Apps, which gets the view's page, charts, and the library that draws them.

The view's pages of a table are in the mix of `calls.py`.
"""

import json
from contextlib import suppress

from jupyter_mcp.protocol.apps import VIEW_KEY, VIEW_URI, built_file
from soak.books import Finding
from soak.calls import CUT
from soak.workflow import Interrupted, Workflow
from support.hosts import text_of

_SPEC = {"mark": "bar", "encoding": {"x": {"field": "nonce"}, "y": {"field": "n"}}}


class Viewer(Workflow):
    STEPS = {"page": 1, "chart": 1, "cancel_chart": 1}  # noqa: RUF012
    COSTLY = ("chart", "cancel_chart")  # a cancel ends the process that draws
    PAUSE = 1  # a chart holds the kernel's main thread

    def __init__(self, world, books, patience, notebook):
        super().__init__(world, books, patience, f"{notebook} stdio", notebook)
        self._notebook = notebook

    def recover(self):
        self.insist("list_tables", notebook=self._notebook)

    def page(self, random):
        [contents] = self.request("resources/read", {"uri": VIEW_URI})["contents"]
        if contents["text"] != built_file("view.html"):
            raise Finding("belonging", f"the view's page is {contents['text'][:200]}")

    def chart(self, random, cancel=None):
        """The rows are too many for the result itself, so the view has to fetch them."""
        nonce = self.nonce()
        sql = f"SELECT '{nonce}' AS nonce, range AS n FROM range(600)"
        result = self.call("chart", sql=sql, spec=_SPEC, notebook=self._notebook, cancel=cancel)
        if not any(block["type"] == "image" for block in result["content"]):
            raise Finding("belonging", f"the chart of {nonce} has no picture")
        [part] = (part for part in result["_meta"][VIEW_KEY] if part["kind"] == "vega-lite")
        rows = json.loads(self._fetch(part["id"]))["data"]["values"]
        if rows != [{"nonce": nonce, "n": n} for n in range(600)]:
            raise Finding("belonging", f"the chart of {nonce} has {str(rows)[:200]}")
        if self._fetch(part["library"]) != built_file("vega.js"):
            raise Finding("belonging", "the pages of vega.js do not add up to it")

    def cancel_chart(self, random):
        with suppress(Interrupted):
            self.chart(random, cancel=random.uniform(0, 0.05))

    def _fetch(self, key):
        """Other hosts' results may push a stored text out, which is no fault."""
        pages, offset = [], 0
        while offset is not None:
            arguments = {"id": f"{key}.view", "offset": offset}
            result = self.call("get_notebook_result", tolerated=["EXPIRED"], **arguments)
            pages.append(text_of(result))
            offset = result["_meta"][CUT]["next_offset"]
        return "".join(pages)
