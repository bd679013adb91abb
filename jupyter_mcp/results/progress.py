"""Turns the tqdm bars that a tool makes into progress reports, with nothing drawn."""

import inspect
import io
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jupyter_mcp.results.capture import Capture

Report = Callable[[float, float | None, str | None], None]

# These draw with widgets or windows from their constructors, so a plain bar takes their place.
_DRAWN = {"tqdm.notebook", "tqdm.auto", "tqdm.rich", "tqdm.gui", "tqdm.tk"}


class Progress:
    """One rising count for a call: bars in a row add up, and a bar inside another is silent."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._leader: int | None = None
        self._finished = 0.0
        self._reported = -1.0

    def show(self, bar: Any) -> None:
        if self._leader is None:
            self._leader = id(bar)
        if self._leader == id(bar) and (done := self._finished + bar.n) > self._reported:
            self._reported = float(done)
            total = float(self._finished + bar.total) if bar.total else None
            self._report(self._reported, total, str(bar.desc).removesuffix(": ") or None)

    def finish(self, bar: Any) -> None:
        self.show(bar)
        if self._leader == id(bar):
            self._leader = None
            self._finished += bar.n


class _Nowhere(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


class _Reporting:
    """Mixed into a bar's class."""

    monitor_interval = 0  # tqdm would start a thread that outlives the call
    fp = property(lambda _: _Nowhere(), lambda _, file: None)  # whichever file the bar was given
    disable: bool
    capture: "Capture"

    def display(self, *_: Any, **__: Any) -> None:
        if self.capture.active and not self.disable:
            self.capture.progress.show(self)

    def close(self) -> None:
        if not getattr(self, "disable", True) and self.capture.active:
            self.capture.progress.finish(self)
        super().close()  # type: ignore[misc]


@cache
def install(current: Callable[[], "Capture | None"]) -> None:
    """Route the making of bars. tqdm loads now, or a tool that imports it would slip past."""
    try:
        from tqdm.asyncio import tqdm_asyncio
        from tqdm.std import tqdm
    except ImportError:
        return
    original = tqdm.__new__
    options = inspect.signature(tqdm.__init__).parameters.keys() - {"gui"}

    @cache
    def reporting(cls: Any) -> Any:
        drawn = cls.__module__ in _DRAWN
        base = tqdm_asyncio if drawn else cls

        def initialize(bar: Any, *args: Any, **kwargs: Any) -> None:
            if drawn:
                kwargs = {name: value for name, value in kwargs.items() if name in options}
            if "disable" in kwargs and kwargs["disable"] is None:  # "unless on a terminal"
                kwargs["disable"] = False
            base.__init__(bar, *args, **kwargs)

        return type(cls.__name__, (_Reporting, base), {"__init__": initialize})

    def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if (capture := current()) is None:
            return original(cls, *args, **kwargs)
        bar = original(cls if issubclass(cls, _Reporting) else reporting(cls))
        bar.capture = capture
        if not isinstance(bar, cls):  # then Python does not initialize it
            bar.__init__(*args, **kwargs)
        return bar

    tqdm.__new__ = staticmethod(new)
