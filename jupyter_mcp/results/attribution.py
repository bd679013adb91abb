"""Tells which call the running code belongs to, on whatever thread it is."""

import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from jupyter_mcp.results.capture import Capture

T = TypeVar("T")

running: ContextVar["Capture | None"] = ContextVar("jupyter_mcp_capture", default=None)
holders: list["Capture"] = []  # of the main thread; a tool that calls its own notebook nests


def current() -> "Capture | None":
    """The capture of the call that the running code belongs to."""
    capture = running.get()
    if capture is not None and capture.active:
        return capture
    # A thread that Python did not start, as those of polars and DuckDB, works for the main one.
    for holder in holders[-1:]:
        if isinstance(threading.current_thread(), threading._DummyThread):
            return holder
    return None


def run_for(capture: "Capture | None", work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run `work` as part of that call, or of none."""
    context = copy_context()
    context.run(running.set, capture)
    return context.run(work, *args, **kwargs)
