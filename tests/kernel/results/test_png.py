"""The process that draws charts."""

import signal
import threading
from types import SimpleNamespace

import psutil
import pytest

from jupyter_mcp.kernel.interrupts import Cancelled, run_armed
from jupyter_mcp.kernel.results.charts import png

SPEC = {"data": {"values": [{"x": 1}]}, "mark": "point"}


def test_a_cancel_while_the_process_starts_leaves_no_process_behind(monkeypatch):
    start = threading.Thread.start

    def start_and_cancel(thread):
        start(thread)
        signal.raise_signal(signal.SIGINT)

    before = set(psutil.Process().children())
    monkeypatch.setattr(png, "_idle_workers", [])
    monkeypatch.setattr(threading.Thread, "start", start_and_cancel)
    with pytest.raises(Cancelled):
        run_armed(SimpleNamespace(stopped=None), lambda: png.draw_png(SPEC, 120, 2**30))
    assert set(psutil.Process().children()) <= before
