"""Runs an `async` function's call: on the kernel's own loop, wherever that can be done."""

from __future__ import annotations

import asyncio
import inspect
import types
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from jupyter_mcp.kernel import interrupts
from jupyter_mcp.kernel.answers import present, report
from jupyter_mcp.results import Capture

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Generator

    from jupyter_mcp.kernel.call import Call

_in_call = ContextVar("jupyter_mcp_in_call", default=False)


def await_call(call: Call, pending: Any) -> None:
    """Go on with a call whose function gave an awaitable or an async generator."""
    server = call.link.server
    scheduler, loop = server.scheduler, server.scheduler.main.loop
    if not interrupts.on_main_thread():
        asyncio.run(_finish(call, pending))
    elif loop is None or (call.waiter and (scheduler.in_job or asyncio.current_task(loop))):
        # Either there is no lasting loop, or the cell that waits for this call is blocking it.
        server.workers.submit(scheduler.context.copy().run, asyncio.run, _finish(call, pending))
    else:
        _contain_exits(loop)
        task = loop.create_task(_finish(call, pending), context=scheduler.context.copy())
        server.hold(task)


async def _finish(call: Call, pending: Any) -> None:
    server, on_main = call.link.server, interrupts.on_main_thread()

    async def complete() -> Any:
        if inspect.isasyncgen(pending):
            return await server.renderer.acollect(pending, server.options.max_result)
        return await pending

    call.on_stop, call.is_async = _canceller(call), True
    _in_call.set(True)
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


def _canceller(call: Call) -> Callable[[], None]:
    """A function with which any thread can cancel the present task."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def cancel() -> None:
        with suppress(RuntimeError):  # its loop has ended, and the task with it
            loop.call_soon_threadsafe(insist)

    def insist() -> None:
        # The function gets a second to clean up after each stop, be that a signal or a cancel.
        if not call.signalled:
            task.cancel()
        call.signalled = False
        if not task.done():
            loop.call_later(1, insist)

    return cancel


@types.coroutine
def _stepwise(
    call: Call, coroutine: Coroutine[Any, Any, Any], capture: Capture
) -> Generator[Any, Any, Any]:
    """Await `coroutine`, so that a stop also reaches the stretches between its awaits."""
    step: Callable[[], Any] = partial(coroutine.send, None)
    while True:
        was_stopped = call.stopped
        try:
            # Once stopped it gets its task's cancel instead, and may await while it cleans up.
            waiting_for = step() if was_stopped else call.on_main(step)
        except StopIteration as end:
            return end.value
        except interrupts.Cancelled as stop:
            if inspect.getcoroutinestate(coroutine) != inspect.CORO_SUSPENDED:
                raise
            step = partial(coroutine.throw, stop)  # it struck between two steps
            call.signalled = True
            continue
        call.signalled |= bool(call.stopped and not was_stopped)
        capture.suspend()
        try:
            step = partial(coroutine.send, (yield waiting_for))
        except BaseException as error:  # noqa: BLE001  (it is the function's to handle)
            step = partial(coroutine.throw, error)
        capture.resume()


@cache
def _contain_exits(loop: asyncio.AbstractEventLoop) -> None:
    """asyncio lets `sys.exit()` in any task end its loop, which here is the kernel's."""
    previous: Any = loop.get_task_factory()

    async def contained(coroutine: Any) -> Any:
        try:
            return await coroutine
        except SystemExit as error:
            raise RuntimeError("a task of the tool called exit()") from error

    def create(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        runs = contained(coroutine) if _in_call.get() else coroutine
        task = (
            previous(loop, runs, **options)
            if previous
            else asyncio.Task(runs, loop=loop, **options)
        )
        if runs is not coroutine:
            task.add_done_callback(lambda _: coroutine.close())  # in case it never began
        return task

    loop.set_task_factory(create)
