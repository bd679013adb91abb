"""Runs cells as a front end would, for a notebook that no tab has open."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from queue import Empty
from typing import Any

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionComplete
from nbformat import v4

from jupyter_mcp.errors import ToolError
from jupyter_mcp.protocol.cells import CellJson, NotebookJson
from jupyter_mcp.server_extension.widgets import (
    STATE,
    DeferredOutputWidget,
    Models,
    with_captured_outputs,
    with_widgets,
)

_MAX_OUTPUT_CHARACTERS = 20_000_000  # for one cell, so that an endless loop cannot fill memory
_TRUNCATION_NOTICE = "\n[The rest of the output is left out.]\n"
_OUTPUT_MESSAGES = ("stream", "display_data", "execute_result")
_LINGER_MS = 5000  # how long a closed socket keeps sending queued messages
# Connecting takes longer than a short cell, but an idle connection queues all the kernel's output.
_REUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Results:
    """The changes that running one cell has made to the notebook.

    Attributes:
        cell: The cell, with its new outputs and execution count.
        updated: Earlier cells, whose displays it has updated.
    """

    cell: CellJson
    updated: list[CellJson]
    widgets: Models

    @property
    def failed(self) -> bool:
        return any(output["output_type"] == "error" for output in self.cell["outputs"])

    def for_host(self) -> CellJson:
        """Return the cell as a host should read it, with the contents of its Output widgets."""
        return with_captured_outputs(self.cell, self.widgets)

    def put_into(self, notebook: NotebookJson) -> NotebookJson:
        """Return a copy of `notebook` with the new outputs and widget state."""
        return with_widgets(
            notebook | {"cells": list(map(self._with_results, notebook["cells"]))}, self.widgets
        )

    def _with_results(self, cell: CellJson) -> CellJson:
        if (cell["id"], cell["cell_type"]) == (self.cell["id"], "code"):
            results = {key: self.cell[key] for key in ("outputs", "execution_count")}
            # The outputs came from the user's kernel, so they are trusted.
            return cell | results | {"metadata": cell["metadata"] | {"trusted": True}}
        for earlier in self.updated:  # skip a cell that was cleared or run again since
            if all(cell.get(key) == earlier[key] for key in ("id", "execution_count")):
                return cell | {"outputs": earlier["outputs"]}
        return cell


class Runner:
    """Runs cells in one kernel, and lets nbclient turn the kernel's messages into outputs.

    A runner is kept between runs, because a cell can update an earlier cell's display or widget.
    """

    def __init__(self, kernel: KernelManager) -> None:
        self._kernel = kernel
        self._lock = asyncio.Lock()
        self._client: AsyncKernelClient | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._nbclient: Any = NotebookClient(v4.new_notebook(), record_timing=False)
        self._nbclient.widget_registry = {
            "@jupyter-widgets/output": {"OutputModel": DeferredOutputWidget}
        }
        self._indexes: dict[str, int] = {}  # by cell id, the index in nbclient's notebook
        self._displays: dict[str, set[str]] = {}  # by display id, the ids of cells that show it

    async def run(self, cell: CellJson) -> Results:
        async with self._lock:
            self._begin_cell(cell["id"])
            reply = await self._execute(cell["source"])
            if reply["status"] not in ("ok", "error"):
                message = f"Cell {cell['id']} did not run: a cell queued before it failed."
                raise ToolError(message, "CANCELLED")
            self._cell.execution_count = reply["execution_count"]
            self._nbclient.set_widgets_metadata()
            widgets = self._nbclient.nb.metadata.get("widgets", {}).get(STATE, {}).get("state", {})
            return Results(
                cell | self._results(cell["id"]),
                [self._results(cell_id) for cell_id in self._updated - {cell["id"]}],
                deepcopy(widgets),
            )

    def _begin_cell(self, cell_id: str) -> None:
        """Put an empty cell into nbclient's notebook, to collect the outputs of this run."""
        cells = self._nbclient.nb.cells
        index = self._indexes.setdefault(cell_id, len(cells))
        self._cell = v4.new_code_cell(id="running")
        cells[index : index + 1] = [self._cell]
        self._nbclient.clear_display_id_mapping(index)
        self._nbclient.clear_before_next_output = False
        self._cell_id = cell_id
        self._size = 0
        self._updated: set[str] = set()

    async def _execute(self, source: str) -> dict[str, Any]:
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            client = self._client or await self._connect()
            reply = await self._send_and_follow(client, source)
            for widget in self._nbclient.comm_objects.values():
                widget.send_outputs(client)
        except BaseException:
            self._disconnect(linger_ms=0)
            raise
        self._idle_timer = asyncio.get_running_loop().call_later(_REUSE_SECONDS, self._disconnect)
        content: dict[str, Any] = reply["content"]
        return content

    async def _send_and_follow(self, client: AsyncKernelClient, source: str) -> dict[str, Any]:
        """Run `source`, collect its outputs, and return the kernel's reply.

        In older versions of jupyter-client, `execute_interactive` blocks the server's event loop.
        """
        request = client.execute(source, allow_stdin=False, stop_on_error=False)
        while True:
            message = await _next_answer(client.get_iopub_msg, request)
            self._on_iopub_message(message)
            if message["content"].get("execution_state") == "idle":
                return await _next_answer(client.get_shell_msg, request)

    async def _connect(self) -> AsyncKernelClient:
        # Not `kernel.client()`: that shares the manager's session, by which replies are routed.
        client = self._client = AsyncKernelClient(context=zmq.asyncio.Context.instance())
        client.load_connection_info(self._kernel.get_connection_info())
        client.start_channels(hb=False, stdin=False)
        await _wait_for_iopub(client)
        return client

    def _disconnect(self, linger_ms: int = _LINGER_MS) -> None:
        if client := self._client:
            self._client = None
            client.shell_channel.socket.close(linger_ms)
            client.stop_channels()

    def _on_iopub_message(self, message: dict[str, Any]) -> None:
        """Pass a message to nbclient, unless the cell has reached its output limit."""
        kind, content = message["msg_type"], message["content"]
        if kind == "clear_output":
            self._size = 0
        if kind in _OUTPUT_MESSAGES and self._size > _MAX_OUTPUT_CHARACTERS:
            return
        if display_id := (content.get("transient") or {}).get("display_id"):
            showing = self._displays.setdefault(display_id, set())
            self._updated |= showing
            if kind in _OUTPUT_MESSAGES:
                showing.add(self._cell_id)
        with suppress(CellExecutionComplete):
            self._nbclient.process_message(message, self._cell, self._indexes[self._cell_id])
        if kind in _OUTPUT_MESSAGES:
            self._size += len(str(content))
            if self._size > _MAX_OUTPUT_CHARACTERS:
                self._cell.outputs.append(v4.new_output("stream", text=_TRUNCATION_NOTICE))

    def _results(self, cell_id: str) -> CellJson:
        cell = self._nbclient.nb.cells[self._indexes[cell_id]]
        outputs = _merged_streams(cell.outputs)
        return {"id": cell_id, "outputs": outputs, "execution_count": cell.execution_count}


def _merged_streams(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Copy `outputs`, joining consecutive pieces of one stream as JupyterLab does."""
    merged = []
    for name, group in groupby(outputs, lambda output: output.get("name")):
        if name:
            text = "".join(output["text"] for output in group)
            merged.append(v4.new_output("stream", name=name, text=text))
        else:
            merged += map(deepcopy, group)
    return merged


async def _next_answer(
    receive: Callable[[], Awaitable[dict[str, Any]]], request: str
) -> dict[str, Any]:
    """Return the next message on a channel that belongs to the request with this id."""
    while True:
        message = await receive()
        if message["parent_header"].get("msg_id") == request:
            return message


async def _wait_for_iopub(client: AsyncKernelClient) -> None:
    """Wait until the IOPub subscription is active. `wait_for_ready` always takes 0.2 s longer."""
    while True:
        client.control_channel.send(client.session.msg("kernel_info_request"))
        with suppress(Empty):
            await client.get_iopub_msg(timeout=0.02)
            return
