"""Replaces attributes of other libraries' objects while calls run, and restores the originals.

`patches.py` lists the attributes. A replacement forwards to the original whenever it is used
from outside a call, so it is harmless if a cell overlaps a call, or if someone keeps a
reference to it.
"""

import functools
import pkgutil
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import MethodType, ModuleType
from typing import Any, NamedTuple

from jupyter_mcp.kernel.capture.attribution import current

_INHERITED = object()


class Patch(NamedTuple):
    """One attribute to replace. If `holder` is None or lacks the attribute, nothing is done.

    Attributes:
        handle: Takes the call's `Capture`, the original, and then the original's arguments.
        outside_calls: Whether `handle` also gets the uses that belong to no call, with None.
    """

    holder: Any
    name: str
    handle: Callable[..., Any]
    outside_calls: bool = False


class _Replacement:
    """The callable that is put in place of a patched attribute."""

    def __init__(self, patch: Patch, original: Any) -> None:
        functools.update_wrapper(self, original)
        self._patch = patch
        self._original = original
        own = getattr(patch.holder, "__dict__", None)
        self._stored = original if own is None else own.get(patch.name, _INHERITED)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        capture = current()
        if capture is None and not self._patch.outside_calls:
            return self._original(*args, **kwargs)
        return self._patch.handle(capture, self._original, *args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        is_method = instance is not None and isinstance(self._patch.holder, type)
        return MethodType(self, instance) if is_method else self

    def __reduce__(self) -> Any:
        """Pickle as the original, so that `Pool.map(os.system, commands)` still works."""
        holder, name = self._patch.holder, self._patch.name
        if isinstance(holder, ModuleType):
            return pkgutil.resolve_name, (f"{holder.__name__}:{name}",)
        return getattr, (holder, name)

    def take_off(self, holder: Any, name: str) -> None:
        """Restore the original on `holder`, which may be a stream to which IPython copied this."""
        if holder is not self._patch.holder:
            setattr(holder, name, self._original)
        elif self._stored is _INHERITED:
            delattr(holder, name)
        else:
            setattr(holder, name, self._stored)


class Patcher:
    """Keeps the patches on while any call needs them. Any thread may use it.

    Args:
        table: Returns the patches for the process as it is now.
        state: Returns a value that changes when a patch may be missing. It runs for every call.

    Attributes:
        lingers: Whether patches stay on after a call until `remove`, which makes a run of calls
            pay for them only once.
        users: The captures that need the patches now.
        serves_threads: Whether a user's tool on a thread has used them since they went on.
    """

    def __init__(self, table: Callable[[], Iterable[Patch]], state: Callable[[], object]) -> None:
        self.lingers = False
        self.serves_threads = False
        self.users: set[Any] = set()
        self.lock = threading.RLock()
        self._table = table
        self._state = state
        self._checked: object = None
        self._placed: dict[tuple[int, str], Patch] = {}

    @property
    def may_be_on(self) -> bool:
        return bool(self._placed)

    def hold(self, capture: Any) -> None:
        """Keep the patches on for `capture`, and renew any that IPython dropped after a cell."""
        with self.lock:
            self.users.add(capture)
            if capture.may_draw_on_thread and not self.serves_threads:
                self.serves_threads = True
                self._checked = None
            if self._checked != self._state():
                self.refresh()

    def refresh(self) -> None:
        """Apply each patch that is missing, if any call needs the patches."""
        with self.lock:
            for patch in self._table() if self.users else ():
                original = getattr(patch.holder, patch.name, None)
                if original is not None and not isinstance(original, _Replacement):
                    with suppress(AttributeError, TypeError):  # it cannot be changed
                        setattr(patch.holder, patch.name, _Replacement(patch, original))
                        self._placed[id(patch.holder), patch.name] = patch
            self._checked = self._state() if self.users else None

    def release(self, capture: Any) -> None:
        """Undo `hold`. While serving, the patches stay on for the next call."""
        self.users.discard(capture)
        if not self.lingers:
            self.remove()

    def remove(self, *, in_cell: bool = False) -> None:
        """Put the originals back, unless a call needs the patches.

        Args:
            in_cell: Whether a cell is running. When a cell ends, ipykernel restores the `input`
                from the cell's start, which may be ours. So `remove` is then needed once more.
        """
        with self.lock:
            if self.users or not self._placed:
                return
            self.serves_threads = False
            self._checked = None
            for holder, name, *_ in (*self._placed.values(), *self._table()):
                if isinstance(found := getattr(holder, name, None), _Replacement):
                    with suppress(AttributeError):  # inherited, so restored on the base class
                        found.take_off(holder, name)
            if not in_cell:
                self._placed.clear()
