"""Runs an admitted call: arguments in, the user's function, content out.

Whatever the function does, be it `sys.exit()` or endless recursion, ends here as an answer.
"""

from __future__ import annotations

import asyncio
import inspect
import types
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_mcp.context import Context
from jupyter_mcp.kernel import interrupts
from jupyter_mcp.kernel.admission import COMPLETE, readmit
from jupyter_mcp.kernel.failures import explain, format_traceback
from jupyter_mcp.results import Capture, prompt_messages, resource_contents

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Generator

    from jupyter_mcp.kernel.call import Call
    from jupyter_mcp.link.wire import Message

_MOST_COMPLETIONS = 100  # the protocol's limit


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
                _continue(call, value)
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


def present(call: Call, value: Any, capture: Capture | None) -> Message:
    """The result that carries the function's `value`."""
    if call.stopped:
        raise interrupts.Cancelled
    offer, server = call.offer, call.link.server
    if call.method == "tools/call":
        return server.renderer.render(
            value,
            capture,
            owner=call.caller.id,
            limit=server.options.max_result,
            show_output=call.caller.owner or offer.declared.show_output,
            output_schema=offer.entry.definition.get("outputSchema"),
        )
    if call.method == "resources/read":
        return {"contents": resource_contents(call.params["uri"], value, offer.declared.mime_type)}
    if call.method == COMPLETE:
        more = len(value) > _MOST_COMPLETIONS
        values = value[:_MOST_COMPLETIONS]
        return {"completion": {"values": values, "total": len(value), "hasMore": more}}
    return {"messages": prompt_messages(value)}


def report(call: Call, error: BaseException, printed: str = "") -> None:
    """Answer `call` with what its caller may know of `error`, and log the rest."""
    server = call.link.server
    owner, show_errors = call.caller.owner, server.options.show_errors
    told = call.stopped or explain(error, call.record, owner=owner, show_errors=show_errors)
    call.fail(told, printed, format_traceback(error))
    if server.reporter and not call.stopped:
        server.workers.submit(server.reporter, error, call.record)


def _continue(call: Call, pending: Any) -> None:
    server = call.link.server
    scheduler, loop = server.scheduler, server.scheduler.main.loop
    if not interrupts.on_main_thread():
        asyncio.run(_finish(call, pending))
    elif loop is None or (call.waiter and (scheduler.in_job or asyncio.current_task(loop))):
        # Either there is no lasting loop, or the cell that waits for this call is blocking it.
        server.workers.submit(scheduler.context.copy().run, asyncio.run, _finish(call, pending))
    else:
        task = loop.create_task(_finish(call, pending), context=scheduler.context.copy())
        server.hold(task)


async def _finish(call: Call, pending: Any) -> None:
    server, on_main = call.link.server, interrupts.on_main_thread()
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def cancel() -> None:
        with suppress(RuntimeError):  # its loop has ended, and the task with it
            loop.call_soon_threadsafe(task.cancel)

    async def complete() -> Any:
        if inspect.isasyncgen(pending):
            return await server.renderer.acollect(pending, server.options.max_result)
        return await pending

    call.on_stop, call.is_async = cancel, True
    capture = Capture(server.shell, call.progress, figures=on_main)
    try:
        if on_main and not call.waiter:
            await server.scheduler.turn()
        if call.stopped:
            raise interrupts.Cancelled
        with capture:
            value = await (_stepwise(call, complete(), capture) if on_main else complete())
        result = present(call, value, capture)
    except BaseException as error:  # noqa: BLE001
        if inspect.iscoroutine(pending):
            pending.close()  # if it never began, Python would warn of that in the user's next cell
        report(call, error, capture.printed)
    else:
        call.succeed(result, capture.printed)


@types.coroutine
def _stepwise(
    call: Call, coroutine: Coroutine[Any, Any, Any], capture: Capture
) -> Generator[Any, Any, Any]:
    """Await `coroutine`, so that a stop also reaches the stretches between its awaits."""
    step: Callable[[], Any] = partial(coroutine.send, None)
    while True:
        try:
            # Once stopped it gets its task's cancel instead, and may await while it cleans up.
            waiting_for = step() if call.stopped else call.on_main(step)
        except StopIteration as end:
            return end.value
        capture.suspend()
        try:
            step = partial(coroutine.send, (yield waiting_for))
        except BaseException as error:  # noqa: BLE001  (it is the function's to handle)
            step = partial(coroutine.throw, error)
        capture.resume()
