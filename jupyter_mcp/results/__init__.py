"""Turns any Python value, and what a tool printed or drew on the way, into MCP content."""

from jupyter_mcp.results.capture import Capture
from jupyter_mcp.results.encoding import jsonable
from jupyter_mcp.results.generators import acollect, collect
from jupyter_mcp.results.renderer import Renderer
from jupyter_mcp.results.resources import prompt_messages, resource_contents

__all__ = [
    "Capture",
    "Renderer",
    "acollect",
    "collect",
    "jsonable",
    "prompt_messages",
    "resource_contents",
]
