"""Draws a Vega-Lite chart as a PNG, if `vl-convert-python` is installed.

A specification is a small program, which can ask for any amount of time and memory, and vl-convert
cannot be interrupted. So a child process draws, and is killed at a limit or when the call is
cancelled. The child is reused, because it takes most of a second to start.
"""

import base64
import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from jupyter_mcp.protocol.values.encoding import dumps

_CHECK_SECONDS = 0.02
_STARTING_BYTES = 300 * 2**20  # allowed for vl-convert itself, on top of a chart's memory limit
_DEFAULT_SIZE = {"view": {"continuousWidth": 480, "continuousHeight": 280}}


class DrawingError(Exception):
    """The chart could not be drawn. The message is Vega's."""


class _Worker:
    """One process that runs `png_worker.py`."""

    def __init__(self) -> None:
        """Start the process, and do no more: until this returns, a cancel cannot kill it."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("png_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Jupyter's Interrupt signals the kernel's whole process group
        )

    def start_reading(self) -> None:
        import psutil

        self._usage = psutil.Process(self._process.pid)
        self._replies: SimpleQueue[dict[str, str]] = SimpleQueue()
        threading.Thread(target=self._read, name="jupyter_mcp charts", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def _read(self) -> None:
        assert self._process.stdout
        logged_error = None
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith(b"ERROR "):  # Vega only logs these, and draws an empty chart
                    logged_error = {"error": line.decode(errors="replace").removeprefix("ERROR ")}
                elif line.startswith((b'{"png"', b'{"error"')):
                    self._replies.put(logged_error or json.loads(line))
                    logged_error = None
        self._replies.put({"error": "The process that draws charts has ended."})

    def _family(self) -> list[Any]:
        """Return the process and its children. On Windows, a venv's Python is only a launcher."""
        return [self._usage, *(self._usage.children() if sys.platform == "win32" else ())]

    def ask(self, spec: dict[str, Any], seconds: float, most_bytes: float) -> dict[str, str]:
        """Return the reply to a specification, or raise `TimeoutError` or `MemoryError`."""
        import psutil

        assert self._process.stdin
        deadline = time.monotonic() + seconds
        with suppress(OSError):  # if the process has ended, its reader says so
            self._process.stdin.write(dumps({"spec": spec, "seconds": seconds}).encode() + b"\n")
            self._process.stdin.flush()
        while time.monotonic() < deadline:
            with suppress(Empty):
                return self._replies.get(timeout=_CHECK_SECONDS)
            with suppress(psutil.Error):
                used = sum(process.memory_info().rss for process in self._family())
                if used > _STARTING_BYTES + most_bytes:
                    raise MemoryError
        raise TimeoutError

    def kill(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()


_idle_workers: list[_Worker] = []  # at most one; a thread takes the worker out while it draws


def can_draw() -> bool:
    return find_spec("vl_convert") is not None


def draw_png(spec: dict[str, Any], seconds: float, most_bytes: float) -> bytes:
    """Return the PNG of a Vega-Lite specification that holds its own data.

    Raises:
        DrawingError: Vega rejected the specification.
        TimeoutError: Drawing took more than `seconds`.
        MemoryError: Drawing took more than `most_bytes`.
    """
    config = _DEFAULT_SIZE | spec.get("config", {})
    worker = None
    with suppress(IndexError):
        worker = _idle_workers.pop()
    try:
        if worker is None or not worker.is_alive:
            worker = _Worker()
            worker.start_reading()
        reply = worker.ask(spec | {"config": config}, seconds, most_bytes)
        if not _idle_workers:
            _idle_workers.append(worker)
            worker = None
    finally:
        if worker:
            worker.kill()
    if "error" in reply:
        raise DrawingError(reply["error"])
    return base64.b64decode(reply["png"])
