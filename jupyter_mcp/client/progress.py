"""Shows the progress and log messages of a request, in a cell or on a terminal."""

import shutil
import sys
import threading
from html import escape
from typing import Any

from jupyter_mcp.client.display import Bundle, inert
from jupyter_mcp.client.person import in_kernel
from jupyter_mcp.client.secrets import safe_text

_MOST_LOG_LINES = 20
_BAR_WIDTH = 20

_Bar = tuple[float, float | None, str | None]  # progress so far, total, message


class ProgressDisplay:
    """The progress bar and log lines of a waiting cell, as one output that is updated in place.

    The background loop only records the latest state, and the waiting thread draws it ten times a
    second. So a server that reports a million times still costs the notebook one small output.
    """

    def __init__(self) -> None:
        self._bar: _Bar | None = None
        self._lines: tuple[str, ...] = ()
        self._drawn: tuple[_Bar | None, tuple[str, ...]] = (None, ())
        self._handle: Any = None
        self._is_counting = False
        self._drawing = threading.RLock()
        self.is_finished = False

    def report(self, done: float, total: float | None, message: str | None) -> None:
        """Record a progress notification, unless the bar is counting the calls of a `map`."""
        if not self._is_counting:
            self._bar = (done, total, message)

    def count(self, done: int, total: int, message: str) -> None:
        """Record how many calls of a `map` have ended. From now on `report` is ignored."""
        self._bar = (done, total, message)
        self._is_counting = True

    def log(self, line: str) -> None:
        self._lines = (*self._lines[1 - _MOST_LOG_LINES :], line)

    def draw(self) -> None:
        """Update the output if the state has changed. Skip this if another thread is drawing."""
        if self._drawing.acquire(blocking=False):
            try:
                if not self.is_finished:
                    self._draw()
            finally:
                self._drawing.release()

    def _draw(self) -> None:
        state = (self._bar, self._lines)
        bar, lines = state
        if state == self._drawn:
            return
        lines_before = self._drawn[1]
        self._drawn = state
        if self._handle:
            self._handle.update(_progress_bundle(bar, lines), raw=True)
        elif in_kernel():
            from IPython.display import display

            self._handle = display(_progress_bundle(bar, lines), raw=True, display_id=True)
        else:
            seen = set(map(id, lines_before))
            _write_progress(bar, [line for line in lines if id(line) not in seen])

    def finish(self) -> None:
        """Draw the final state. A bar stays only if it was drawn before, and counts something."""
        with self._drawing:
            self.is_finished = True
            if self._drawn[0] is None or (self._bar and not _count(*self._bar[:2])):
                self._bar = None
            self._draw()
        if self._bar and not self._handle and sys.stderr.isatty():
            print(file=sys.stderr)


def _count(done: float, total: float | None) -> str:
    """Return the numbers of a report. The tiny steps of a call that is still waiting are hidden."""
    if total:
        return f"{done:,.10g}/{total:,.10g}"
    return f"{done:,.10g}" if round(done, 2) else ""


def _progress_caption(done: float, total: float | None, message: str | None) -> str:
    return f"{_count(done, total)} {safe_text(message or '', 200)}".strip()


def _text_bar(done: float, total: float | None, message: str | None) -> str:
    if not _count(done, total):
        return _progress_caption(done, total, message)
    fraction = done / total if total else 0
    filled = round(_BAR_WIDTH * min(fraction, 1)) if fraction > 0 else 0
    return f"[{'#' * filled:<{_BAR_WIDTH}}] {_progress_caption(done, total, message)}"


def _progress_bundle(bar: _Bar | None, lines: tuple[str, ...]) -> Bundle:
    plain = [safe_text(line, 500) for line in lines]
    html = f"<pre>{escape(chr(10).join(plain))}</pre>" if plain else ""
    if bar:
        amount = f' value="{bar[0]}" max="{bar[1]}"' if bar[1] else ""
        html += f"<progress{amount}></progress> {escape(_progress_caption(*bar))}"
        plain.append(_text_bar(*bar))
    return {"text/plain": "\n".join(plain), "text/html": inert(html)}


def _write_progress(bar: _Bar | None, lines: list[str]) -> None:
    """Write new log lines to stderr, and redraw the bar if stderr is a terminal."""
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    for line in lines:
        print(erase + safe_text(line, 500), file=sys.stderr)
    if erase:
        # A line that wraps could not be erased.
        text = _text_bar(*bar)[: shutil.get_terminal_size().columns - 1] if bar else ""
        print(erase + text, end="", file=sys.stderr, flush=True)
