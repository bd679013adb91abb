"""Builds this process's one runtime, and gives it its collaborators from the higher layers.

This is the only place where the kernel side meets the built-in tools and the panel. Each of them is
imported on first use, so that the first `%mcp serve` does not pay for DuckDB or the cell tools.
To add a group of built-in tools, add its provider to `the_runtime`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.link.announcement import default_folder

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path

    from jupyter_mcp.kernel.links import LinkMethod
    from jupyter_mcp.kernel.offers import Provider


@dataclass
class Deployment:
    """The settings that `jupyter mcp run` changes in a kernel, before the first cell runs.

    Attributes:
        folder: Where the notebook announces itself to gateways.
        overrule: Takes the options that the notebook gave to `serve()`, and returns those to use.
    """

    folder: Path = field(default_factory=default_folder)
    overrule: Callable[[dict[str, Any]], dict[str, Any]] | None = None


@cache
def the_deployment() -> Deployment:
    return Deployment()


@cache
def the_runtime() -> Runtime:
    """Return this process's runtime, whether it is serving or not."""
    return Runtime(
        tool_groups={"data": _data_tools, "python": _python_tools, "cells": _cell_tools},
        method_groups={"panel": _panel_methods},
    )


def _data_tools(runtime: Runtime) -> Provider:
    from jupyter_mcp.tools.data import DataTools

    return DataTools(runtime)


def _python_tools(runtime: Runtime) -> Provider:
    from jupyter_mcp.tools.python import PythonProvider

    return PythonProvider(runtime)


def _cell_tools(runtime: Runtime) -> Provider:
    from jupyter_mcp.tools.cells import CellTools

    return CellTools(runtime)


def _panel_methods(runtime: Runtime) -> Mapping[str, LinkMethod]:
    from jupyter_mcp.tools.panel import Panel

    panel = Panel(runtime)
    runtime.pulse.subscribe(panel.changed)
    return panel.link_methods()


def latest_offers() -> object:
    """Catch up with the namespace, and return an object that is replaced whenever offers change.

    Return None if this process is not serving.
    """
    runtime = the_runtime()
    if not runtime.is_serving:
        return None
    runtime.served.follow()
    return runtime.served.offers


def own_announcement() -> tuple[str, Path] | None:
    """Return this process's instance id and announcement folder, or None if it is not serving."""
    runtime = the_runtime()
    if not runtime.is_serving:
        return None
    return runtime.notebook.instance, the_deployment().folder
