"""Finds the serving kernels of this Jupyter Server, and tells them when a notebook is renamed."""

from pathlib import Path, PurePosixPath
from weakref import WeakKeyDictionary

from jupyter_server.serverapp import ServerApp

from jupyter_mcp.gateway.notebooks import KernelLink
from jupyter_mcp.gateway.sources import AnnouncedKernels
from jupyter_mcp.server_extension.sessions import notebook_paths, real_path


class ServerKernels(AnnouncedKernels):
    """The gateway's source of kernels, limited to those that this Jupyter Server manages."""

    def __init__(self, serverapp: ServerApp) -> None:
        super().__init__(lambda announcement: self._has_kernel(announcement.kernel_id))
        self._serverapp = serverapp
        self._reported_paths: WeakKeyDictionary[KernelLink, str] = WeakKeyDictionary()

    async def check_kernels(self) -> None:
        await super().check_kernels()
        for notebook in list(self.notebooks.all):
            if not notebook.links and not self._has_kernel(notebook.catalog.kernel_id):
                self.notebooks.stop_awaiting(notebook)
        if not self.notebooks.links:
            return
        paths = await notebook_paths(self._serverapp)
        for link in self.notebooks.links:
            # A kernel that several notebooks share keeps the path that it has.
            if len(found := paths.get(link.catalog.kernel_id, [])) == 1:
                self._report_path(link, found[0])

    async def follow(self, source: str, target: str) -> None:
        """Update the sessions of serving notebooks after a file or folder was renamed.

        JupyterLab updates a session only if the notebook is open in a tab.
        """
        sessions = self._serverapp.session_manager
        serving = {link.catalog.kernel_id for link in self.notebooks.links}
        for session in await sessions.list_sessions():
            path = PurePosixPath(session["path"].strip("/"))
            if (session["kernel"] or {}).get("id") in serving and path.is_relative_to(source):
                moved = target / path.relative_to(source)
                await sessions.update_session(session["id"], path=str(moved), name=moved.name)
        await self.check_kernels()

    def _has_kernel(self, kernel_id: str | None) -> bool:
        return kernel_id is not None and kernel_id in self._serverapp.kernel_manager

    def _report_path(self, link: KernelLink, session_path: str) -> None:
        """Tell a kernel its notebook's path, if that has changed."""
        if self._reported_paths.get(link) == session_path:
            return
        path = real_path(self._serverapp, session_path)
        if Path(path).is_file():  # VS Code makes up paths for its remote sessions
            self._reported_paths[link] = session_path
            if path != link.catalog.path:
                link.peer.notify("notebook/moved", {"path": path})
