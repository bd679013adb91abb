"""A notebook that jupyter-collaboration holds in memory, in what it calls a room.

A room stays for a minute after its last tab has closed, and a tab that opens meanwhile gets the
room's notebook. The room may have changes that the file lacks, and it drops them when somebody else
writes the file. So while a room exists, we read and change the room, and save through the room.
"""

from collections.abc import Callable
from typing import Any, Self

from jupyter_server.serverapp import ServerApp
from tornado.web import HTTPError

from jupyter_mcp.protocol.cells import NotebookJson, with_ids

_EXTENSION = "jupyter_server_ydoc"


class CollaborationRoom:
    """One notebook's shared document, and the loader that connects the document to its file."""

    def __init__(self, room: Any, document: Any, loader: Any) -> None:
        # The room holds this lock while it loads the file, and does not autosave under the lock.
        self._lock = room._update_lock
        self._document = document
        self._loader = loader

    @classmethod
    async def find(cls, serverapp: ServerApp, path: str) -> Self | None:
        """Return the notebook's room, up to date with the file, or None if there is no room."""
        for extension in serverapp.extension_manager.extension_apps.get(_EXTENSION, ()):
            file_id = serverapp.web_app.settings["file_id_manager"].get_id(path)
            room_id = f"json:notebook:{file_id}"
            document = await extension.get_document(room_id=room_id, copy=False)
            room = extension.ywebsocket_server.rooms.get(room_id)
            if document is not None and room is not None and room.ready:
                loader = extension.file_loaders[file_id]
                await loader.maybe_notify()  # the room itself looks only once a second
                return cls(room, document, loader)
        return None

    async def read(self) -> NotebookJson:
        async with self._lock:
            return with_ids(self._document.get())

    async def change(
        self, rewrite: Callable[[NotebookJson], NotebookJson]
    ) -> tuple[NotebookJson, dict[str, Any]]:
        """Apply `rewrite` as one step and save. Return the notebook, and the file's new model."""
        from jupyter_server_ydoc.utils import OutOfBandChanges  # type: ignore[import-not-found]

        async with self._lock:
            self._document.set(rewrite(with_ids(self._document.get())))
            notebook = self._document.get()
        model = {"type": "notebook", "format": "json", "content": notebook}
        try:
            saved: dict[str, Any] | None = await self._loader.maybe_save_content(model)
        except OutOfBandChanges:
            await self._reload()
            saved = None
        if saved is None:
            raise HTTPError(409, "The file was changed or locked while it was being edited.")
        async with self._lock:
            self._document.hash = saved["hash"]
            self._document.dirty = False
        return notebook, saved

    async def _reload(self) -> None:
        """Take the file's content, or the room's next save would overwrite that content."""
        model = await self._loader.load_content("json", "notebook")
        async with self._lock:
            self._document.set(model["content"])
