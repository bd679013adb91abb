"""Runs the function of an admitted call, and captures what it prints, displays and draws.

Whatever the function does, even `sys.exit()` or endless recursion, becomes an outcome that is
passed to `Answers.conclude`. Nothing escapes into the kernel.
"""

from __future__ import annotations

import asyncio
import inspect
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_mcp.kernel import interrupts
from jupyter_mcp.kernel.answers import Answers, FunctionOutcome
from jupyter_mcp.kernel.awaiting import TaskStopper, await_stepwise
from jupyter_mcp.kernel.call import COMPLETE, Call
from jupyter_mcp.kernel.capture.output import Capture
from jupyter_mcp.kernel.context import Context
from jupyter_mcp.kernel.patches import patcher
from jupyter_mcp.kernel.results.generators import acollect, collect

if TYPE_CHECKING:
    from jupyter_mcp.kernel.served import Served
    from jupyter_mcp.kernel.threads import KernelThreads


def new_outcome(call: Call) -> FunctionOutcome:
    """Return an empty outcome, with a capture for output on the present thread."""
    on_main, is_builtin = interrupts.on_main_thread(), call.offer.declared.builtin
    return FunctionOutcome(Capture(patcher, call.progress, on_main, is_builtin))


class CallRunner:
    """Runs calls inside this process, on whichever thread it is asked to."""

    def __init__(self, served: Served, threads: KernelThreads, answers: Answers) -> None:
        self.served = served
        self.threads = threads
        self.answers = answers

    def run(self, call: Call) -> None:
        """Run `call` on this thread, and answer it. An `async` function continues in a task."""
        if not call.start():
            return
        outcome = new_outcome(call)
        continues_in_task = False
        try:
            with outcome.capture:
                outcome.value = call.run(partial(self._invoke, call))
                if inspect.isawaitable(outcome.value) or inspect.isasyncgen(outcome.value):
                    self._start_task(call, outcome.value)
                    continues_in_task = True
        except BaseException as error:  # noqa: BLE001
            outcome.error = error
        if continues_in_task and outcome.error is None:
            outcome.capture.close()
        else:
            self.answers.conclude(call, outcome)

    def _invoke(self, call: Call) -> Any:
        offer = call.offer = self.served.latest_version(call.offer, call.caller)
        if call.method == COMPLETE:
            return offer.choices(call.arguments["name"], call.arguments["value"])
        args, kwargs = offer.signature.bind(call.arguments, partial(Context, call))
        value = offer.function(*args, **kwargs)
        # A generator that has already started is one of the user's variables: do not exhaust it.
        if inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
            return collect(value, self.served.options.max_result)
        return value

    def _start_task(self, call: Call, awaitable: Any) -> None:
        """Await a coroutine or async generator, on the kernel's own event loop where possible."""
        scheduler = self.threads.scheduler
        loop = scheduler.main.loop
        coroutine = self._run_async(call, awaitable)
        if not interrupts.on_main_thread():
            asyncio.run(coroutine)
        elif loop is None or call.waiter:
            # There is no lasting loop, or the cell that waits for this call may be blocking it.
            self.threads.run_on_worker(asyncio.run, coroutine)
        else:
            task = asyncio.Task(coroutine, loop=loop, context=scheduler.context.copy())
            self.threads.tasks.keep(task)

    async def _run_async(self, call: Call, awaitable: Any) -> None:
        async def await_value() -> Any:
            if inspect.isasyncgen(awaitable):
                return await acollect(awaitable, self.served.options.max_result)
            return await awaitable

        stopper = TaskStopper(call)
        outcome = new_outcome(call)
        try:
            if interrupts.on_main_thread():
                await self.threads.scheduler.turn()
            if call.stopped:
                raise interrupts.Cancelled
            with outcome.capture:
                try:
                    outcome.value = await await_stepwise(await_value(), stopper, outcome.capture)
                finally:
                    if stopper.has_given_up:
                        # Python warns as it frees an abandoned coroutine. Capture that warning.
                        awaitable = None
        except BaseException as error:  # noqa: BLE001
            if inspect.iscoroutine(awaitable):
                awaitable.close()  # or "never awaited" could appear in the user's next cell
            outcome.error = error
        self.answers.conclude(call, outcome)
