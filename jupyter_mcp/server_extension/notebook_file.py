"""A notebook that no tab has open, read and written through Jupyter's contents manager."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.serverapp import ServerApp

from jupyter_mcp.errors import ToolError
from jupyter_mcp.protocol.cells import CellJson, NotebookJson, with_ids
from jupyter_mcp.server_extension.rooms import CollaborationRoom


class NotebookFile:
    """Reads and changes one notebook file, which is cached until the file changes on disk.

    While jupyter-collaboration has a room for the notebook, the room stands in for the file.

    Attributes:
        modified: When the file was last written, as of the latest reading or change.
    """

    modified: datetime

    def __init__(self, serverapp: ServerApp, path: str) -> None:
        self.path = path
        self._serverapp = serverapp
        self._contents = serverapp.contents_manager
        self._lock = asyncio.Lock()
        self._notebook: NotebookJson = {}
        self._stamp: object = None
        self._last_write_was_by_host = False

    async def cells(self) -> list[CellJson]:
        async with self._lock:
            await self._refresh(await CollaborationRoom.find(self._serverapp, self.path))
            cells: list[CellJson] = self._notebook["cells"]
            return cells

    async def change(self, rewrite: Callable[[NotebookJson], NotebookJson]) -> None:
        """Save `rewrite(notebook)`, after making a checkpoint of the user's last saved version."""
        async with self._lock:
            room = await CollaborationRoom.find(self._serverapp, self.path)
            if not (await self._refresh(room))["writable"]:
                raise ToolError("This notebook is read-only.", "FORBIDDEN")
            notebook = rewrite(self._notebook)  # a refused edit makes no checkpoint
            if not self._last_write_was_by_host:
                # Jupyter keeps one checkpoint. One for each edit would push out the user's version.
                await ensure_async(self._contents.create_checkpoint(self.path))
            self._stamp = None  # in case the save fails half-way
            if room:
                notebook, saved = await room.change(rewrite)  # someone may have typed meanwhile
            else:
                model = {"type": "notebook", "format": "json", "content": notebook}
                saved = await ensure_async(self._contents.save(model, self.path))
            self._notebook, self._stamp = notebook, _stamp(saved)
            self._last_write_was_by_host = True
            self.modified = saved["last_modified"]

    async def _refresh(self, room: CollaborationRoom | None) -> dict[str, Any]:
        """Reload the notebook if it has changed, and return the contents manager's model."""
        model: dict[str, Any] = await ensure_async(self._contents.get(self.path, content=False))
        if room:
            if (notebook := await room.read()) != self._notebook:
                # The file may lack this content, so read the file again once the room has gone.
                self._notebook, self._stamp, self._last_write_was_by_host = notebook, None, False
        elif _stamp(model) != self._stamp:
            model = await ensure_async(self._contents.get(self.path, type="notebook"))
            self._notebook = with_ids(model["content"])
            self._stamp, self._last_write_was_by_host = _stamp(model), False
        self.modified = model["last_modified"]
        return model


def _stamp(model: dict[str, Any]) -> object:
    return model["last_modified"], model.get("size")
