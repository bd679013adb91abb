"""The Python interface for serving."""

from jupyter_mcp.serving.decorators import prompt, resource, tool
from jupyter_mcp.serving.start import ensure_serving, serve

__all__ = ["ensure_serving", "prompt", "resource", "serve", "tool"]
