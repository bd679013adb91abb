"""Lists the notebooks that still serve although no tab has them open, for the status bar."""

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado.web import authenticated

from jupyter_mcp.server_extension.kernel_requests import KernelRequests
from jupyter_mcp.server_extension.sessions import notebook_paths


class ClosedNotebooksHandler(APIHandler):
    """Answers with contents paths, and so needs the same right as Jupyter's list of sessions."""

    auth_resource = "sessions"
    _track_activity = False  # pages poll this route, which must not keep an idle server alive

    def initialize(self, requests: KernelRequests) -> None:
        self._requests = requests

    @authenticated
    @authorized
    async def get(self) -> None:
        requests = self._requests
        serving = {link.catalog.kernel_id for link in requests.gateway.notebooks.links}
        closed = serving - {tab.kernel_id for tab in requests.tabs}
        paths = await notebook_paths(requests.serverapp) if closed else {}
        found = (path for kernel_id in closed for path in paths.get(kernel_id, ()))
        await self.finish({"paths": sorted(found)})
