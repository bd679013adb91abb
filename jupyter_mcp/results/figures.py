"""Gives a tool a pyplot of its own.

While the tool runs, the user's open figures are taken out of pyplot's registry, so that
`plt.plot`, `plt.show` and `plt.close("all")` cannot reach them.
"""

import sys
from collections import OrderedDict
from typing import Any

from jupyter_mcp.results.images import MOST_IMAGES

_REGISTRY = "matplotlib._pylab_helpers"
_INLINE = "matplotlib_inline.backend_inline"


class Figures:
    """The figures of one call. Only the main thread may use it.

    Attributes:
        drawn: The figures that the tool showed or left open, closed by now.
    """

    def __init__(self) -> None:
        self.drawn: list[Any] = []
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

    def gather(self) -> None:
        """Take the tool's open figures, as showing them in a notebook would."""
        registry = sys.modules.get(_REGISTRY)
        if not registry or self._users is None or not registry.Gcf.figs:
            return
        for manager in list(registry.Gcf.figs.values()):
            figure = manager.canvas.figure
            if len(figure.get_children()) > 1 and len(self.drawn) <= MOST_IMAGES:
                self.drawn.append(figure)  # one too many, so that the result says there are more
            if manager in self._users.values():  # the tool asked for it, with `plt.sca` or the like
                del registry.Gcf.figs[manager.num]
            else:
                registry.Gcf.destroy(manager)
