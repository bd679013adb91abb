"""Gathers what one call prints, displays and draws, and keeps it out of the notebook."""

import threading
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import IO, Any, Self

from jupyter_mcp.results.descriptors import Diversion, are_watched, new_file, read_and_close
from jupyter_mcp.results.encoding import FIRST_ROWS, shorten, well_formed
from jupyter_mcp.results.figures import Figures, ThreadFigures
from jupyter_mcp.results.images import Picture
from jupyter_mcp.results.markup import terminal_text
from jupyter_mcp.results.paging import Room, table_page
from jupyter_mcp.results.parts import Part, content_of, new_pictures
from jupyter_mcp.results.progress import Progress, Report
from jupyter_mcp.results.rich import SCRIPT_ONLY, WIDGET, from_bundle
from jupyter_mcp.results.routes import OBJECT, Routes
from jupyter_mcp.results.tables import Table

_KEPT_PRINT = 500_000  # characters from the start, and as many from the end
_KEPT_DISPLAYS = 50
_DISPLAY_CHARACTERS = 50_000

_context: ContextVar["Capture | None"] = ContextVar("jupyter_mcp_capture", default=None)
_holders: list["Capture"] = []  # of the main thread; a tool that calls its own notebook nests


def current() -> "Capture | None":
    """The capture of the call that the running code belongs to."""
    capture = _context.get()
    if capture is not None and capture.active:
        return capture
    # Threads inherit no context. One that appeared while a tool held the kernel is that tool's.
    for holder in _holders[-1:]:
        if threading.current_thread() not in holder.other_threads:
            return holder
    return None


_routes = Routes(current)


class Transcript:
    """Printed text, of which the start and the end are kept. Any thread may write."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may print in the middle of a write
        self._head = ""
        self._recent: deque[str] = deque()
        self._length = self._dropped = 0

    def write(self, text: str) -> None:
        with self._lock:
            self._recent.append(text)
            self._length += len(text) + 16  # short writes cost more than their characters
            if self._length > 6 * _KEPT_PRINT:
                self._compact()

    def _compact(self) -> None:
        pieces, self._recent = self._recent, deque()
        text = terminal_text("".join(pieces))
        spare = _KEPT_PRINT - len(self._head) if len(text) > _KEPT_PRINT else 0
        self._head, text = self._head + text[:spare], text[spare:]
        self._dropped += max(0, len(text) - _KEPT_PRINT)
        self._recent.appendleft(text[-_KEPT_PRINT:])
        self._length = len(self._recent[0])

    def text(self) -> str:
        with self._lock:
            self._compact()
            gap = f"\n<{self._dropped:,} characters left out>\n" if self._dropped else ""
            return well_formed(self._head + gap + "".join(self._recent))


class Capture:
    """A context manager around one call, entered on the thread or in the task that runs it.

    Args:
        shell: The IPython shell, or None in a script.
        on_progress: Gets the progress, total and description of the tool's tqdm bars.
        on_main: Whether the call holds the main thread. The threads that it starts are then
            captured too.

    Attributes:
        diverted: What went to descriptors 1 and 2.
    """

    def __init__(self, shell: Any, on_progress: Report, on_main: bool = True) -> None:
        self.active = False
        self.on_main = on_main
        self.figures = Figures() if on_main else ThreadFigures()
        self.displays: dict[Any, list[Part]] = {}
        self.diverted = ""
        self.other_threads: list[threading.Thread] = []
        self._shell = shell
        self._on_progress = on_progress
        self._diversion: Diversion | None = None

    @cached_property
    def transcript(self) -> Transcript:
        return Transcript()

    @cached_property
    def progress(self) -> Progress:
        return Progress(self._on_progress)

    @cached_property
    def subprocess_output(self) -> IO[bytes]:
        return new_file()

    @property
    def printed(self) -> str:
        """For the log: what went to stdout and stderr, then what went to their descriptors.

        The latter is no part of a result, since any thread of the notebook may have written it.
        """
        return self._written() + (self.diverted and terminal_text(self.diverted))

    def _written(self) -> str:
        return self.transcript.text() if "transcript" in self.__dict__ else ""

    def __enter__(self) -> Self:
        self._outer = _context.get()
        self.active = True
        _context.set(self)
        self.resume()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.resume()
            self.figures.gather()
            if "subprocess_output" in self.__dict__:
                self.diverted = read_and_close(self.subprocess_output)
        finally:
            self.active = False
            self.suspend()
            _context.set(self._outer)

    def resume(self) -> None:
        """The tool has the thread. An asynchronous one gets it back at each step."""
        if self in _holders:
            return
        _routes.install(self._shell)
        if isinstance(self.figures, Figures):
            self.other_threads = threading.enumerate()
            _holders.append(self)
            self.figures.swap_in()
            if are_watched():
                with suppress(OSError):  # a full disk must not fail every call
                    self._diversion = Diversion()

    def suspend(self) -> None:
        """The tool lets go of the thread, on which a cell may now run."""
        if self in _holders and isinstance(self.figures, Figures):
            if diversion := self._diversion:
                self._diversion = None
                self.diverted = (self.diverted + diversion.end())[:_KEPT_PRINT]
            self.figures.swap_out()
            _holders.remove(self)

    def display(self, bundle: dict[str, Any], display_id: str | None) -> None:
        """Take a display as it is now, since the tool may go on to change the object."""
        if display_id not in self.displays and len(self.displays) >= _KEPT_DISPLAYS:
            self.displays["more"] = ["[More displays were left out.]"]
            return
        if OBJECT in bundle:
            if hasattr(type(bundle[OBJECT]), "model_id"):  # a widget, which lives in a browser
                return
            parts = [_settled(part) for part in content_of(bundle[OBJECT]).parts]
        else:
            form = None if WIDGET in bundle else from_bundle(bundle)
            parts = [_settled(form)] if form else []
        if parts != [SCRIPT_ONLY]:  # chart libraries display their loaders
            self.displays[display_id or object()] = parts

    def parts(self, with_text: bool) -> list[Part]:
        """The printed text, the displays and the figures; or only the pictures among them."""
        drawn = self.figures.drawn
        if not drawn and not self.displays and "transcript" not in self.__dict__:
            return []
        shown = [part for parts in list(self.displays.values()) for part in parts]
        shown += new_pictures((p for figure in drawn for p in content_of(figure).parts), shown)
        if not with_text:
            return [part for part in shown if isinstance(part, Picture)]
        return [printed, *shown] if (printed := self._written().rstrip()) else shown


def _settled(part: Part) -> Part:
    if isinstance(part, Table):
        return table_page(part, 0, FIRST_ROWS, Room(_DISPLAY_CHARACTERS), None).text
    return shorten(part, _DISPLAY_CHARACTERS) if isinstance(part, str) else part
