"""Import the parts of the MCP SDK that a gateway on stdio needs, in much less than the usual time.

A host waits for this import whenever the host starts. The shortcuts affect the whole process, so
they are only for a process of our own, and never for a kernel or Jupyter Server.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any


def import_sdk() -> None:
    """Import the SDK's message schemas, and its rules for requests of 2026-07-28."""
    with _schemas_deferred():
        import_module("mcp_types.methods")
    _import_without_packages("mcp.shared.inbound")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection while modules load, and exempt their objects from it afterwards."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _schemas_deferred() -> Iterator[None]:
    """Have pydantic's models and adapters from this block build their validators on first use.

    The SDK defines about 500 models, and one host's session uses a few of them.
    """
    from pydantic import BaseModel, TypeAdapter

    rebuild = vars(BaseModel)["model_rebuild"].__func__

    def rebuild_when_used(model: type[BaseModel], /, **options: Any) -> Any:
        # The SDK passes no options, and only wants forward references resolved. First use does so.
        return rebuild(model, **options) if options else None

    with (
        _replaced(BaseModel, "model_config", {"defer_build": True}),
        _replaced(BaseModel, "model_rebuild", classmethod(rebuild_when_used)),
        _replaced(TypeAdapter, "_defer_build", True),  # adapters have no public default
    ):
        yield


@contextmanager
def _replaced(holder: type, name: str, value: object) -> Iterator[None]:
    """Replace a class's attribute inside the block."""
    original = vars(holder).get(name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, original)


def _import_without_packages(name: str) -> None:
    """Import one module without running the `__init__.py` of the packages that contain it.

    `mcp/__init__.py` imports the SDK's whole client and server. After this function,
    `from name import ...` finds the module and leaves those packages alone too.
    """
    spec = _find_spec(name)
    if name not in sys.modules and spec and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _find_spec(name: str) -> ModuleSpec | None:
    """Find a module on `sys.path`. Unlike `importlib.util.find_spec`, import no package."""
    package_name = name.rpartition(".")[0]
    if not package_name:
        return PathFinder.find_spec(name)
    package = _find_spec(package_name)
    return package and PathFinder.find_spec(name, package.submodule_search_locations)
