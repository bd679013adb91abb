"""Lets a cell call its own notebook.

Calls wait for the running cell, so a cell that waits for such a call would wait for ever. The
client therefore marks each request with a one-time key, in `_meta`, which gateways pass on. When
the kernel finds that a key is one of its own, the waiting cell runs that one call itself.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

META_KEY = "jupyter-mcp/waiter"

Post = Callable[[Callable[[], None]], object]
"""Hands a job to a waiting thread. Any thread may call it."""

_waiters: dict[str, Post] = {}


@contextmanager
def waiting(post: Post) -> Iterator[str]:
    """Offer, from the main thread, to run the call that carries the yielded key."""
    key = os.urandom(12).hex()
    _waiters[key] = post
    try:
        yield key
    finally:
        del _waiters[key]


def waiter(key: str | None) -> Post | None:
    """The way to reach the cell that waits under `key`, if that cell is in this process."""
    return _waiters.get(key) if key else None
