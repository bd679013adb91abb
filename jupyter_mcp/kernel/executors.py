"""Calls on an executor that the user gave: a pool of threads or processes, or a cluster."""

from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import cloudpickle

from jupyter_mcp.context import Context
from jupyter_mcp.kernel.admission import readmit
from jupyter_mcp.kernel.call import Call
from jupyter_mcp.kernel.execution import present, report


def submit(call: Call, executor: Executor, job: Callable[[], None]) -> None:
    """From the I/O thread, run `call` on `executor`. `job` does all of it, within this process."""
    if not isinstance(executor, ThreadPoolExecutor):
        call.link.server.workers.submit(_run_elsewhere, call, executor)
        return
    try:
        executor.submit(job)
    except RuntimeError as error:  # the user has shut it down
        report(call, error)


def _run_elsewhere(call: Call, executor: Executor) -> None:
    if not call.start():
        return
    try:
        readmit(call)
        function = call.offer.function
        # The call's own context cannot leave this process, so the function gets a bare one.
        args, kwargs = call.offer.signature.bind(call.arguments, Context)
        if isinstance(executor, ProcessPoolExecutor):
            # Plain pickle sends only a name, which a worker lacks or has an old definition of.
            future = executor.submit(_unpack, cloudpickle.dumps((function, args, kwargs)))
        else:
            future = executor.submit(function, *args, **kwargs)
        call.on_stop = future.cancel
        if call.stopped:
            future.cancel()
        result = present(call, future.result(), None)
    except BaseException as error:  # noqa: BLE001
        report(call, error)
    else:
        call.succeed(result)


def _unpack(packed: bytes) -> Any:
    function, args, kwargs = cloudpickle.loads(packed)
    return function(*args, **kwargs)
