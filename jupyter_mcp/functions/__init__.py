"""Turns a Python function into a schema for hosts, and their JSON into its arguments."""

from jupyter_mcp.functions.names import tool_name
from jupyter_mcp.functions.reading import describe
from jupyter_mcp.functions.signature import Signature

__all__ = ["Signature", "describe", "tool_name"]
