"""Counts what a process holds, from inside it. Every gateway loads this with Jupyter's config.

It knows no table by name. It measures each collection in each of our modules and objects, and
counts the closed links that no kept result accounts for.
"""

import asyncio
import gc
import json
import logging
import os
import re
import socket
import sys
import threading
from collections import Counter, deque
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

from jupyter_mcp.gateway.tasks import Task
from jupyter_mcp.protocol.link.peer import Peer

_TABLES = (dict, list, set, tuple, deque, bytearray, WeakKeyDictionary, WeakSet)


@cache
def start(home):
    errors = logging.FileHandler(Path(home, "errors"), encoding="utf-8")
    errors.setLevel(logging.ERROR)
    for name in ("asyncio", "jupyter_mcp", "tornado.application"):
        logging.getLogger(name).addHandler(errors)
    listener = socket.create_server(("127.0.0.1", 0))
    Path(home, f"probe-{os.getpid()}").write_text(str(listener.getsockname()[1]))
    threading.Thread(target=_answer, args=[listener], name="probe", daemon=True).start()


def _answer(listener):
    while True:
        with listener.accept()[0] as connection:
            gc.collect()
            reading = sys.getallocatedblocks(), len(sys.modules), _census()
            connection.sendall(json.dumps(reading).encode())


def _census():
    objects = gc.get_objects()
    ours = {kind for kind in set(map(type, objects)) if _is_ours(kind.__module__)}
    holders = [
        (name, vars(module)) for name, module in sys.modules.copy().items() if _is_ours(name)
    ]
    holders += [(type(o).__name__, _attributes(o)) for o in objects if type(o) in ours]
    sizes, users = Counter(), vars(sys.modules["__main__"])  # IPython adds to it for each cell
    for holder, attributes in holders:
        for name, value in attributes.copy().items():
            if _can_grow(value) and not name.startswith("__") and value is not users:
                sizes[f"table {holder}.{name}"] = max(sizes[f"table {holder}.{name}"], len(value))
    peers = {o for o in objects if Peer in type(o).__mro__}
    peers -= {o.call.link.peer for o in objects if type(o) is Task}
    sizes["links"] = sum(not peer.is_open for peer in peers)
    sizes["tasks"] = sum(type(o) is asyncio.Task and not o.done() for o in objects)
    for thread in threading.enumerate():
        pool = re.fullmatch(r"(.+)_\d+", thread.name)
        sizes[f"threads {pool[1]}" if pool else "threads"] += 1
    return sizes


def _can_grow(value):
    return isinstance(value, _TABLES) and getattr(value, "maxlen", None) is None


def _is_ours(module):
    return str(module).partition(".")[0] == "jupyter_mcp"


def _attributes(holder):
    slots = [name for kind in type(holder).__mro__ for name in getattr(kind, "__slots__", ())]
    return getattr(holder, "__dict__", {}) | {name: getattr(holder, name, None) for name in slots}
