"""Make a live notebook an MCP server and an MCP client.

Each name is imported on first use, so that serving does not load the client, and the `jupyter mcp`
command does not load IPython.
"""

from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import Declined, ToolError
from jupyter_mcp.system.imports import import_quickly
from jupyter_mcp.version import __version__

if TYPE_CHECKING:
    from jupyter_mcp.api.connecting import connect
    from jupyter_mcp.api.decorators import prompt, resource, tool
    from jupyter_mcp.api.serving import serve
    from jupyter_mcp.api.sharing import share
    from jupyter_mcp.kernel.context import Context
    from jupyter_mcp.magics import load_ipython_extension

__all__ = [
    "Context",
    "Declined",
    "ToolError",
    "__version__",
    "connect",
    "load_ipython_extension",
    "prompt",
    "resource",
    "serve",
    "share",
    "tool",
]

_MODULE_OF = {
    "Context": "kernel.context",
    "connect": "api.connecting",
    "load_ipython_extension": "magics",
    "prompt": "api.decorators",
    "resource": "api.decorators",
    "serve": "api.serving",
    "share": "api.sharing",
    "tool": "api.decorators",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_quickly(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "jupyter_mcp.server_extension.loading"}]


def _jupyter_labextension_paths() -> list[dict[str, str]]:
    return [{"src": "labextension", "dest": "jupyter-mcp-magics"}]
