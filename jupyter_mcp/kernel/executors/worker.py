"""The part of a call that runs in a worker process of a pool or a cluster.

This module is pickled by value, so the worker needs cloudpickle but not jupyter_mcp. From
this package it may import only `errors`, which is pickled with it.
"""

import asyncio
import copy
import inspect
import io
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NoReturn

import cloudpickle

from jupyter_mcp.errors import Declined

_ANSWER_SECONDS = 600  # a cell can hold the kernel's GIL for long, but the kernel may also be dead


@dataclass(frozen=True)
class DistantContext:
    """A tool's `Context` in another process, which knows the caller but cannot reach the host."""

    caller: str | None = "owner"
    tenant: str | None = None
    scopes: Sequence[str] = ()
    address: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    abilities = ()
    can_ask = cancelled = False

    def _drop(self, *args: Any, **kwargs: Any) -> None:
        pass

    def _decline(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Declined("A tool that runs in another process cannot reach the host.")

    progress = log = detach = _drop
    ask = aask = sample = asample = roots = aroots = request = arequest = _decline


def ask_by_socket(address: str | int, ticket: str) -> bool:
    """Ask the kernel, over a local socket, whether this worker may start the call."""
    family = socket.AF_INET
    if sys.platform != "win32" and isinstance(address, str):
        family = socket.AF_UNIX
    with socket.socket(family) as kernel:
        kernel.settimeout(_ANSWER_SECONDS)
        kernel.connect(("127.0.0.1", address) if isinstance(address, int) else f"\0{address}")
        kernel.sendall(f"{ticket}\n".encode())
        return kernel.recv(1) == b"y"


def ask_by_scheduler(topic: str, ticket: str) -> bool:
    """Ask the kernel, through Dask's scheduler, whether this worker may start the call."""
    from distributed import Queue, get_worker

    answers = Queue(ticket)
    try:
        get_worker().log_event(topic, ticket)
        return bool(answers.get(timeout=_ANSWER_SECONDS))
    finally:
        answers.close()


def already_decided(may_start: bool) -> bool:
    """Stand in for the start check where the kernel decided before it sent the call."""
    return may_start


def perform(
    may_start: Callable[[], bool], work: Callable[[], Any], most_items: int, classes: list[type]
) -> bytes | None:
    """Run `work` and return `(kind, content, printed)` pickled, or None if it may not start.

    Args:
        classes: The classes that came by value. They are sent back as indexes into this list,
            since unpickling a copy would overwrite the methods of the notebook's own class.
    """
    if not may_start():
        return None
    places = {id(cls): place for place, cls in enumerate(classes)}

    def dumps(*outcome: Any) -> bytes:
        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> int | None:
                return places.get(id(value))

        Pickler(buffer := io.BytesIO()).dump((*outcome, printed.getvalue()))
        return buffer.getvalue()

    printed = io.StringIO()
    with ExitStack() as streams:
        if threading.current_thread() is threading.main_thread():  # or others share the streams
            streams.enter_context(redirect_stdout(printed))
            streams.enter_context(redirect_stderr(printed))
        try:
            return dumps(*_resolve(work(), most_items))
        except BaseException as error:  # noqa: BLE001
            frames = [(frame.filename, frame.lineno, frame.name, None) for frame in _frames(error)]
            # Many exceptions cannot be rebuilt from their `args`, or hold what cannot be pickled.
            with suppress(Exception):
                if str(copy.copy(error)) == str(error):
                    return dumps("error", (error, frames))
            with suppress(Exception):
                return dumps("parts", (type(error), error.args, vars(error), frames))
            return dumps("parts", (type(error), (str(error),), {}, frames))


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    ours = perform.__code__.co_filename
    return [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != ours]


def _resolve(value: Any, most_items: int) -> tuple[str, Any]:
    """Await a coroutine or collect a generator's items, since neither can be pickled."""

    async def gather() -> list[Any]:
        items = []
        async for item in value:
            items.append(copy.copy(item))
            if len(items) == most_items:
                break
        return items

    if inspect.iscoroutine(value):
        return "value", asyncio.run(value)
    # Items are copied, since a generator may yield one list again and again.
    if inspect.isasyncgen(value):
        return "items", asyncio.run(gather())
    if inspect.isgenerator(value):
        return "items", list(map(copy.copy, islice(value, most_items)))
    return "value", value
