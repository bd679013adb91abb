"""Runs an admitted call: arguments in, the user's function, content out.

Whatever the function does, be it `sys.exit()` or endless recursion, ends here as an answer.
"""

from __future__ import annotations

import inspect
import types
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_mcp.context import Context
from jupyter_mcp.kernel import interrupts
from jupyter_mcp.kernel.admission import COMPLETE, readmit
from jupyter_mcp.kernel.answers import present, report
from jupyter_mcp.kernel.awaiting import await_call
from jupyter_mcp.results import Capture

if TYPE_CHECKING:
    from collections.abc import Generator

    from jupyter_mcp.kernel.call import Call


def launch(call: Call) -> None:
    """From the I/O thread, send `call` to where it is to run."""
    executor = call.offer.declared.executor
    if executor is None:
        call.queue(partial(run, call))
        return
    server = call.link.server
    job = partial(server.scheduler.context.copy().run, run, call)
    if executor == "thread":
        server.workers.submit(job)
    else:
        from jupyter_mcp.kernel.executors import submit

        submit(call, executor, job)


def run(call: Call) -> None:
    """Run `call` on this thread, and answer it. An `async` function goes on in a task."""
    if not call.start():
        return
    on_main = interrupts.on_main_thread()
    capture = Capture(call.link.server.shell, call.progress, figures=on_main)
    try:
        with capture:
            invoke = partial(_invoke, call)
            value = call.on_main(invoke) if on_main else invoke()
            if inspect.isawaitable(value) or inspect.isasyncgen(value):
                await_call(call, value)
                return
        finish = partial(present, call, value, capture)
        result = call.on_main(finish) if on_main else finish()
    except BaseException as error:  # noqa: BLE001
        report(call, error, capture.printed)
    else:
        call.succeed(result, capture.printed)


def _invoke(call: Call) -> Any:
    readmit(call)
    offer, server = call.offer, call.link.server
    if call.method == COMPLETE:
        return offer.choices(call.arguments["name"], call.arguments["value"])
    args, kwargs = offer.signature.bind(call.arguments, partial(Context, call))
    value = offer.function(*args, **kwargs)
    # Only a generator that this call made is ours to use up: one from a variable is the user's.
    if isinstance(value, types.GeneratorType) and _is_new(value):
        return server.renderer.collect(value, server.options.max_result)
    return value


def _is_new(generator: Generator[Any, Any, Any]) -> bool:
    return inspect.getgeneratorstate(generator) == inspect.GEN_CREATED
