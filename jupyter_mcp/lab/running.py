"""Runs a cell as a front end would, for a notebook that no tab has open."""

from contextlib import suppress
from queue import Empty
from typing import Any

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionComplete
from nbformat import v4

from jupyter_mcp.cells.document import Cell
from jupyter_mcp.errors import ToolError

_MOST_OUTPUT = 20_000_000  # characters of one cell, so that an endless loop cannot fill the server
_CUT = "\n[The rest of the output is left out.]\n"


async def run_cell(kernel: KernelManager, cell: Cell) -> Cell:
    """A copy of the code cell with its new outputs and execution count."""
    # Not `kernel.client()`: that shares the manager's session, by which the kernel routes replies.
    client = AsyncKernelClient(context=zmq.asyncio.Context.instance())
    client.load_connection_info(kernel.get_connection_info())
    client.start_channels(hb=False, stdin=False)
    outputs = _Outputs(client)
    try:
        await _subscribed(client)
        reply = await client.execute_interactive(
            cell["source"], allow_stdin=False, stop_on_error=False, output_hook=outputs.take
        )
    finally:
        client.stop_channels()
    if reply["content"]["status"] not in ("ok", "error"):
        message = f"Cell {cell['id']} did not run: a cell queued before it failed."
        raise ToolError(message, "CANCELLED")
    count = reply["content"]["execution_count"]
    return cell | {"outputs": outputs.cell.outputs, "execution_count": count}


def with_results(ran: Cell, cells: list[Cell]) -> list[Cell]:
    """`cells`, with the outputs of `ran`. They came from the user's kernel, so they are trusted."""
    results = {key: ran[key] for key in ("outputs", "execution_count")}
    return [
        cell | results | {"metadata": cell["metadata"] | {"trusted": True}}
        if (cell["id"], cell["cell_type"]) == (ran["id"], "code")
        else cell
        for cell in cells
    ]


async def _subscribed(client: AsyncKernelClient) -> None:
    """Wait until outputs reach us. `wait_for_ready` would do, but always takes 0.2 s more."""
    while True:
        client.control_channel.send(client.session.msg("kernel_info_request"))
        with suppress(Empty):
            await client.get_iopub_msg(timeout=0.02)
            return


class _Outputs:
    """Lets nbclient turn messages into outputs: it knows clearing, updates and output widgets."""

    def __init__(self, client: AsyncKernelClient) -> None:
        self.cell = v4.new_code_cell()
        self._size = 0
        self._reader = NotebookClient(
            v4.new_notebook(cells=[self.cell]), kc=client, record_timing=False
        )
        self._reader.clear_before_next_output = False

    def take(self, message: dict[str, Any]) -> None:
        if message["msg_type"] == "clear_output":
            self._size = 0
        if self._size > _MOST_OUTPUT and message["msg_type"] != "error":
            return
        with suppress(CellExecutionComplete):
            output = self._reader.process_message(message, self.cell, 0)
            if output and output["output_type"] != "error":
                self._size += len(str(output))
                if self._size > _MOST_OUTPUT:
                    self.cell.outputs.append(v4.new_output("stream", text=_CUT))
