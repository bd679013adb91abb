"""Collects what one call prints, displays and draws, and keeps that output out of the notebook.

The patches in `kernel/patches.py` send output to the running call's `Capture`. The amount kept is
bounded, however much the tool prints or displays.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

from jupyter_mcp.kernel.capture.attribution import holders, run_for, running
from jupyter_mcp.kernel.capture.figures import Figures, ThreadFigures, can_swap_registry
from jupyter_mcp.kernel.capture.file_descriptors import Diversion, OutputFile, are_watched
from jupyter_mcp.kernel.capture.progress import BarReporter, Report
from jupyter_mcp.kernel.results.displays import Display
from jupyter_mcp.kernel.results.images import MOST_IMAGES, Picture
from jupyter_mcp.kernel.results.paging import Room, table_page
from jupyter_mcp.kernel.results.parts import Part, content_of, sources, without_pictures
from jupyter_mcp.kernel.results.rich import SCRIPT_ONLY, WIDGET, bundle_form
from jupyter_mcp.protocol.values.encoding import FIRST_ROWS, shorten, well_formed
from jupyter_mcp.protocol.values.tables import TableView
from jupyter_mcp.system.plain_text import terminal_text

T = TypeVar("T")

_KEPT_PRINT = 500_000  # characters from the start, and as many from the end
_KEPT_DISPLAYS = 50
_DISPLAY_CHARACTERS = 50_000

OBJECT = "application/vnd.jupyter-mcp.object"
"""The MIME bundle key that carries a displayed object from IPython's formatter to its publisher."""


class Patches(Protocol):
    """The patches that send a call's output to its capture, from `hold` until `release`."""

    def hold(self, capture: Any) -> None: ...

    def release(self, capture: Any) -> None: ...


class PrintedText:
    """A call's printed text. Only the start and the end are kept. Any thread may write."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may print in the middle of a write
        self._head = ""
        self._recent: deque[str] = deque()
        self._length = self._dropped = self.lines = 0

    def write(self, text: str) -> None:
        with self._lock:
            self._recent.append(text)
            self.lines += text.count("\n")
            self._length += len(text) + 16  # plus an allowance for each string's overhead
            if self._length > 6 * _KEPT_PRINT:
                self._compact()

    def _compact(self) -> None:
        """Apply terminal control codes, and drop the middle of the text if it is too long."""
        pieces, self._recent = self._recent, deque()
        text = terminal_text("".join(pieces))
        spare = _KEPT_PRINT - len(self._head) if len(text) > _KEPT_PRINT else 0
        self._head += text[:spare]
        text = text[spare:]
        self._dropped += max(0, len(text) - _KEPT_PRINT)
        self._recent.appendleft(text[-_KEPT_PRINT:])
        self._length = len(self._recent[0])

    def text(self) -> str:
        with self._lock:
            self._compact()
            gap = f"\n<{self._dropped:,} characters left out>\n" if self._dropped else ""
            return well_formed(self._head + gap + "".join(self._recent))


class Capture:
    """Collects one call's output. Enter it on the thread, or in the task, that runs the call.

    Args:
        on_progress: Gets the progress, total and description of the tool's tqdm bars.
        on_main: Whether the call runs on the main thread.
        is_builtin: Whether the call is of a built-in tool. Those on threads never use pyplot.

    Attributes:
        may_draw_on_thread: Whether the call may use pyplot off the main thread.
        diverted: Text for the log only, such as the text written to file descriptors 1 and 2.
        swallowed: An exception that an output widget swallowed, to be raised when the call ends.
    """

    def __init__(
        self, patches: Patches, on_progress: Report, on_main: bool = True, is_builtin: bool = False
    ) -> None:
        self.active = False
        self.on_main = on_main
        self.may_draw_on_thread = not (on_main or is_builtin)
        self.figures = Figures() if on_main and can_swap_registry() else ThreadFigures()
        self.displays: dict[Any, list[Part]] = {}
        self.diverted = ""
        self._lines_before: dict[Any, int] = {}  # how many lines were printed before each display
        self._left_open: list[Any] = []
        self.swallowed: BaseException | None = None
        self._patches = patches
        self._file: OutputFile | None = None
        self._on_progress = on_progress
        self._diversion: Diversion | None = None

    @cached_property
    def transcript(self) -> PrintedText:
        return PrintedText()

    @cached_property
    def progress(self) -> BarReporter:
        return BarReporter(self._on_progress)

    def output_file(self) -> OutputFile | None:
        """Return the file for the call's subprocesses and C code, or None if creating it fails."""
        if self._file is None:
            try:
                self._file = OutputFile.take()
            except OSError:  # a full disk must not fail every call
                return None
        return self._file

    @property
    def printed(self) -> str:
        """The text for the log: `sys.stdout` and `sys.stderr`, then the file descriptors.

        File descriptor output is never part of a result, because any thread of the notebook may
        have written it.
        """
        if not self.diverted:
            return self._written()
        return self._written() + terminal_text(self.diverted)

    def _written(self) -> str:
        return self.transcript.text() if "transcript" in self.__dict__ else ""

    def __enter__(self) -> Self:
        self._outer = running.get()
        self.active = True
        running.set(weakref.ref(self))
        self.resume()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self.resume()
            self._left_open = self.figures.gather()
        finally:
            self.active = False
            self.suspend()
            running.set(self._outer)
            if self._file:
                self.diverted += self._file.read()
            self._patches.release(self)
        if self.swallowed and not failure:
            raise self.swallowed

    def finishing(self, work: Callable[[], T]) -> T:
        """Run `work` with this capture active again, after the tool has returned.

        Building the result can produce output: drawing a figure may warn, and a repr may print.
        """
        try:
            self._patches.hold(self)
            self.active = True
            return run_for(weakref.ref(self), work)
        finally:
            self.active = False
            self._patches.release(self)

    def resume(self) -> None:
        """Start capturing, because the tool is about to run. An async tool resumes at each step."""
        if self in holders:
            return
        self._patches.hold(self)
        if self.on_main:
            holders.append(self)
            self.figures.swap_in()
            if are_watched() and (file := self.output_file()):
                try:
                    self._diversion = Diversion(file)
                except OSError:  # the process is out of file descriptors
                    self._diversion = None

    def suspend(self) -> None:
        """Restore the figures and file descriptors, because a cell may run before the next step."""
        if self in holders:
            if self._diversion:
                self._diversion.end()
            self.figures.swap_out()
            holders.remove(self)

    def close(self) -> None:
        """Release the call's output file. A second `close` does nothing."""
        file, self._file, self._diversion = self._file, None, None
        if file:
            with suppress(OSError):
                file.release()

    def display(self, bundle: dict[str, Any], display_id: str | None) -> None:
        """Record a display, converting it at once because the tool may change the object later."""
        if display_id not in self.displays and len(self.displays) >= _KEPT_DISPLAYS:
            self._add("more", ["[More displays were left out.]"])
            return
        if OBJECT in bundle:
            if hasattr(type(bundle[OBJECT]), "model_id"):  # a widget, which needs a browser
                return
            parts = [_snapshot(part) for part in content_of(bundle[OBJECT]).parts]
        else:
            form = None if WIDGET in bundle else bundle_form(bundle)
            parts = [_snapshot(form)] if form else []
        if parts != [SCRIPT_ONLY]:  # chart libraries display scripts that only load JavaScript
            self._add(display_id or object(), parts)

    def _add(self, key: Any, parts: list[Part]) -> None:
        if key not in self.displays:
            self._lines_before[key] = self.transcript.lines
        self.displays[key] = parts

    def clear_displays(self) -> None:
        self.displays.clear()
        self._lines_before.clear()

    def show_figures(self) -> None:
        """Display the open figures that are not among the displays yet, and close them."""
        shown = self._shown_ids()
        for figure in self.figures.gather():
            if id(figure) not in shown:
                self.display({OBJECT: figure}, None)

    def _shown_ids(self) -> set[int]:
        return sources(part for parts in list(self.displays.values()) for part in parts)

    @property
    def is_empty(self) -> bool:
        return not self._left_open and not self.displays and "transcript" not in self.__dict__

    def parts(self, besides: list[Part], with_text: bool) -> list[Part]:
        """Return the output that a cell would show, without the images that are in `besides`.

        `besides` holds the parts of the return value. Unless `with_text` is set, return only
        images.
        """
        returned = sources(besides)
        shown = returned | self._shown_ids()
        figures = [figure for figure in self._left_open if id(figure) not in shown]
        drawn = [part for figure in figures[:MOST_IMAGES] for part in content_of(figure).parts]
        drawn += [Picture(b"", "") for _ in figures[MOST_IMAGES:]]  # placeholders, to be counted
        parts = without_pictures(self._in_order(), returned) + drawn
        return parts if with_text else [part for part in parts if isinstance(part, Picture)]

    def _in_order(self) -> list[Part]:
        """Interleave the displays with the printed lines, in the order in which they occurred.

        Long printed text is not split, so that it can be sent in pages.
        """
        printed = self._written()
        lines = printed.split("\n") if len(printed) <= _DISPLAY_CHARACTERS else [printed]
        parts: list[Part] = []
        start = 0
        for key, displayed in list(self.displays.items()):
            end = self._lines_before.get(key, start)
            parts += ["\n".join(lines[start:end]).rstrip(), *displayed]
            start = end
        return [part for part in (*parts, "\n".join(lines[start:]).rstrip()) if part]


def _snapshot(part: Part) -> Part:
    """Limit the size of a displayed part, and turn a table into text that cannot change."""
    if isinstance(part, TableView):
        page = table_page(part, 0, FIRST_ROWS, Room(_DISPLAY_CHARACTERS), None)
        return Display("table", page.text)
    if isinstance(part, Display):
        return replace(part, text=shorten(part.text, _DISPLAY_CHARACTERS))
    return shorten(part, _DISPLAY_CHARACTERS) if isinstance(part, str) else part
