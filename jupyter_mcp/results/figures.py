"""Gives a tool a pyplot of its own, so that `plt.plot` and `plt.close` cannot reach the user's.

On the main thread, the user's open figures are taken out of pyplot's registry while the tool runs.
On another thread a cell may need them meanwhile, so there the tool's figures stay out of it.
"""

import sys
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

_REGISTRY = "matplotlib._pylab_helpers"
_INLINE = "matplotlib_inline.backend_inline"
PYPLOT_FUNCTIONS = ("figure", "gcf", "get_fignums", "close")
"""Those through which the rest of pyplot reaches its registry."""


class Figures:
    """The figures of a call on the main thread."""

    def __init__(self) -> None:
        self._own: OrderedDict[Any, Any] = OrderedDict()
        self._users: OrderedDict[Any, Any] | None = None
        self._pending: tuple[list[Any], bool] = ([], False)

    def swap_in(self) -> None:
        registry = sys.modules.get(_REGISTRY)
        self._users = registry.Gcf.figs if registry else OrderedDict()
        if registry:
            registry.Gcf.figs = self._own
        if inline := sys.modules.get(_INLINE):
            # What the inline backend will show when the user's next cell ends.
            self._pending = inline.show._to_draw, inline.show._draw_called
            inline.show._to_draw = []

    def swap_out(self) -> None:
        if self._users is None:
            return
        if registry := sys.modules.get(_REGISTRY):  # the tool may have been the first to import it
            self._own, registry.Gcf.figs = registry.Gcf.figs, self._users
        if inline := sys.modules.get(_INLINE):
            inline.show._to_draw, inline.show._draw_called = self._pending
        self._users = None

    def gather(self) -> list[Any]:
        """Take the tool's open figures, and close them, as showing them in a notebook would."""
        registry = sys.modules.get(_REGISTRY)
        if not registry or self._users is None or not registry.Gcf.figs:
            return []
        figures = _not_blank(manager.canvas.figure for manager in registry.Gcf.figs.values())
        for manager in list(registry.Gcf.figs.values()):
            if manager in self._users.values():  # the tool asked for it, with `plt.sca` or the like
                del registry.Gcf.figs[manager.num]
            else:
                registry.Gcf.destroy(manager)
        return figures


class ThreadFigures:
    """The figures of a call on another thread, with its own `PYPLOT_FUNCTIONS`."""

    def __init__(self) -> None:
        self._open: dict[Any, Any] = {}  # by number or name, with the current one last

    def figure(self, num: Any = None, *args: Any, clear: bool = False, **options: Any) -> Any:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure, FigureBase

        key = self._key_of(num)
        if (figure := self._open.pop(key, None)) is None and isinstance(num, FigureBase):
            figure = num.figure
        elif figure is None:
            figure = options.pop("FigureClass", Figure)(*args, **options)
            FigureCanvasAgg(figure)
        if clear:
            figure.clear()
        self._open[key] = figure
        return figure

    def _key_of(self, num: Any) -> Any:
        if isinstance(num, int | str):
            return num
        known = (key for key, figure in self._open.items() if num and figure is num.figure)
        return next(known, max(self.get_fignums(), default=0) + 1)

    def gcf(self) -> Any:
        return next(reversed(self._open.values()), None) or self.figure()

    def get_fignums(self) -> list[int]:
        return sorted(key for key in self._open if isinstance(key, int))

    def close(self, fig: Any = None) -> None:
        if fig == "all":
            self._open.clear()
        elif self._open:
            self._open.pop(self._key_of(self.gcf() if fig is None else fig), None)

    def gather(self) -> list[Any]:
        figures, self._open = self._open, {}
        return _not_blank(figures.values())


def _not_blank(figures: Iterable[Any]) -> list[Any]:
    return [figure for figure in figures if len(figure.get_children()) > 1]
