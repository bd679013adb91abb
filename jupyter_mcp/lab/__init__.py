"""Jupyter Server's side of the cell tools and of the JupyterLab extension.

kernel ── link ──▶ Notebooks ──▶ the tab that was used last, or else the file
tab ── websocket ──▶ TabSocket ──▶ the kernel's panel methods, or hosts and tokens
"""

from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join

from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.lab.notebooks import Notebooks
from jupyter_mcp.lab.socket import TabSocket


def load(serverapp: ServerApp, gateway: Gateway) -> None:
    route = url_path_join(serverapp.base_url, r"jupyter-mcp/tab/([\w-]+)")
    notebooks = Notebooks(serverapp, gateway)
    serverapp.web_app.add_handlers(".*$", [(route, TabSocket, {"notebooks": notebooks})])
