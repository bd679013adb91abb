"""The base of the websockets that only those who may run code in kernels can open."""

from jupyter_core.utils import ensure_async
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado.web import HTTPError
from tornado.websocket import WebSocketHandler

_MAX_MESSAGE_BYTES = 64 << 20  # a tab's own limit, at three bytes for each character


class OwnerSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """A subclass calls `require_owner` in its `get`. A jupyter_mcp token is not accepted."""

    auth_resource = "kernels"
    max_message_size = _MAX_MESSAGE_BYTES

    def set_default_headers(self) -> None:
        """Set no headers: Jupyter's defaults are meant for pages, not a websocket handshake."""

    async def require_owner(self) -> None:
        allowed = self.authorizer.is_authorized(self, self.current_user, "execute", "kernels")
        if not await ensure_async(allowed):
            raise HTTPError(403)
