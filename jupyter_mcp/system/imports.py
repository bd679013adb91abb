"""Imports a large module in the user's process more quickly."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """Import a module with garbage collection paused.

    The SDK makes so many lasting objects that collections take a fifth of the time of its import,
    and more in a kernel that holds much data.
    """
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        if not gc.get_freeze_count():  # or else `unfreeze` would undo the user's own `freeze`
            # Move every object to the oldest generation, or the next collections would visit all.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
