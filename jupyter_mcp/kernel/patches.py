"""Everything that serving changes in the user's process, and how each change is undone.

`_table` lists the patches. They go on when a call starts. They come off when a cell starts or the
calls pause, unless a call is still running. `install` lists the hooks, which stay until
`uninstall`; `staleness.py` adds IPython callbacks for as long as a link is open.
docs/architecture.md lists the little that remains after that.

Swapping `sys.stdout` in place of patching `write` would miss the streams that logging handlers
hold, and would take the output of whatever runs beside the tool.
"""

from __future__ import annotations

import asyncio
import builtins
import getpass
import inspect
import os
import subprocess
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel import interrupts, lending
from jupyter_mcp.kernel.capture import file_descriptors, progress
from jupyter_mcp.kernel.capture.attribution import current, holders, run_for
from jupyter_mcp.kernel.capture.figures import PYPLOT_FUNCTIONS, ThreadFigures
from jupyter_mcp.kernel.capture.output import OBJECT, Capture
from jupyter_mcp.kernel.patching import Patch, Patcher

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from jupyter_mcp.kernel.scheduler import Scheduler

_shell: Any = None  # these two are set by `install`
_scheduler: Scheduler | None = None
_events: dict[str, list[Callable[..., None]]] = {}  # the IPython callbacks that are registered


def _table() -> Iterator[Patch]:
    """Yield every patch: the object, the attribute, and the handler that replaces it."""
    shell = _shell
    kernel = getattr(shell, "kernel", None)
    pyplot = sys.modules.get("matplotlib.pyplot")

    # What a tool prints, displays and draws goes to its call.
    for stream in _streams():
        yield Patch(_saved_write(stream), "cell_contents", _write)
        yield Patch(stream, "write", _write)
    if shell:
        yield Patch(shell.display_formatter, "format", _format)
        yield Patch(shell.display_pub, "publish", _publish)
        yield Patch(shell.display_pub, "clear_output", _clear)
        yield Patch(shell, "showtraceback", _show_traceback)
    yield Patch(pyplot, "show", _show_figures)
    for name in PYPLOT_FUNCTIONS:
        yield Patch(pyplot, name, partial(_draw, name))
    if pyplot is None and patcher.serves_threads:
        yield Patch(builtins, "__import__", _import, outside_calls=True)
    yield Patch(progress.bar_class(), "__new__", progress.new_bar)

    # So does the output of its threads and children, and of nobody else's.
    yield Patch(threading.Thread, "start", _start_thread)
    yield Patch(ThreadPoolExecutor, "submit", _submit)
    if os.name == "posix":
        yield Patch(os, "system", _system, outside_calls=True)
    if file_descriptors.are_watched():
        yield Patch(subprocess.Popen, "__init__", _spawn, outside_calls=True)

    # A tool cannot wait for the keyboard, end the kernel, or have a cell run inside it.
    yield Patch(builtins, "input", _refuse_input)
    yield Patch(getpass, "getpass", _refuse_input)
    yield Patch(kernel, "_input_request", _refuse_input)  # for `from getpass import getpass`
    yield Patch(shell, "ask_exit", _exit)
    yield Patch(_scheduler.main.loop if _scheduler else None, "create_task", _create_task)
    if handlers := getattr(kernel, "shell_handlers", None):
        yield Patch(_Items(handlers), "execute_request", _execute, outside_calls=True)


def _state() -> object:
    """Return a cheap summary of the process, which changes when the patches need renewing."""
    return (
        getattr(sys.stdout, "write", None),
        getattr(sys.stderr, "write", None),
        builtins.input,
        len(sys.modules),
        _shell.display_pub if _shell else None,
    )


patcher = Patcher(_table, _state)


def install(shell: Any, scheduler: Scheduler, after_code: Callable[[], None]) -> None:
    """Add the hooks that serving needs, from the main thread. Calling this again does no harm.

    Args:
        after_code: Called on the main thread after each cell or widget callback.
    """
    global _shell, _scheduler
    _shell = shell
    _scheduler = scheduler
    interrupts.install()  # the handler of the signal that stops a call
    lending.install()  # the handler of the signal that runs a worker thread's call
    scheduler.main.adapt()  # under %gui, `flush` of the kernel's shell stream
    if patcher.lingers:
        return
    patcher.lingers = True
    scheduler.count_cells()
    if _shell and not _events:
        # Not `pre_execute`: a widget's callback that raises gets no `post_execute` to match.
        _events["pre_run_cell"] = [scheduler.cell_started, remove]
        _events["post_run_cell"] = [scheduler.cell_ended]
        _events["post_execute"] = [partial(_code_ran, scheduler, after_code)]
        for event, callbacks in _events.items():
            for callback in callbacks:
                _shell.events.register(event, callback)


def uninstall(scheduler: Scheduler) -> None:
    """From any thread, undo `install` and the patches. A running call keeps its patches."""
    patcher.lingers = False
    if interrupts.on_main_thread() and not interrupts.is_armed():
        _remove_hooks(scheduler)

    def after_the_cell() -> None:
        if not patcher.lingers:  # or else the cell went on to serve again
            scheduler.cell_ended()
            _remove_hooks(scheduler)

    scheduler.main.wake(after_the_cell)


def _remove_hooks(scheduler: Scheduler) -> None:
    while _shell and _events:
        event, callbacks = _events.popitem()
        for callback in callbacks:
            with suppress(ValueError):  # the user has cleared the callbacks
                _shell.events.unregister(event, callback)
    scheduler.main.restore()
    interrupts.uninstall()
    lending.uninstall()
    remove()


def remove(_info: object = None) -> None:
    """Take the patches off, unless a call is running."""
    with patcher.lock:
        patcher.remove(in_cell=bool(_scheduler and _scheduler.cells))
        if not patcher.users:
            file_descriptors.delete_spare_files()


def _code_ran(scheduler: Scheduler, after_code: Callable[[], None]) -> None:
    """Restore the hooks that the user's code may have replaced, and publish its changes."""
    file_descriptors.show_output_of_children()
    if interrupts.on_main_thread():
        interrupts.install()  # in case the code has taken the signal
        scheduler.main.adapt()
        after_code()
        if patcher.may_be_on:
            scheduler.main.wake(remove)


def _before_fork() -> None:
    """Open the call's output file now, so that the child process inherits it."""
    if capture := current():
        capture.output_file()


def _after_fork_in_child() -> None:
    """Detach the child from every call, since it may live on as a worker for the user's cells."""
    capture = current()
    file = capture and capture.output_file()
    for user in patcher.users:
        user.active = False
    holders.clear()
    patcher.users.clear()
    patcher.lock = threading.RLock()  # its holder may be a thread that the child lacks
    patcher.remove()
    interrupts.reset_in_child()
    file_descriptors.reset_in_child(file)
    for stream in _streams() if file else ():
        with suppress(AttributeError):
            stream.write = file.write


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


class _Items:
    """Exposes a dict's items as attributes, so that a `Patch` can replace one of them."""

    def __init__(self, items: dict[str, Any]) -> None:
        self.__dict__ = items


def _streams() -> Iterator[Any]:
    """Yield the stdout and stderr objects whose `write` should be patched."""
    # At the prompt of terminal IPython, a proxy stands in for the streams that handlers hold.
    own = (sys.__stdout__, sys.__stderr__)
    for stream in filter(None, (sys.stdout, sys.stderr, *own)):
        with suppress(AttributeError, ValueError):  # it may be closed
            # Leave alone a stream that the user has redirected to a file or a buffer.
            if stream in own or stream.isatty() or not stream.seekable():
                yield stream


def _saved_write(stream: Any) -> CellType | None:
    """Return the closure cell where IPython 9 saves `stream.write` while a cell runs.

    IPython restores that `write` when the cell ends. Unless it is patched too, a tool whose
    thread outlasts the cell prints into the notebook. The closure cell is found by its
    contents, since its name is private.
    """
    write = getattr(stream, "write", None)
    if isinstance(write, FunctionType) and str(write.__module__).startswith("IPython."):
        for variable in write.__closure__ or ():
            with suppress(ValueError):  # it has no value yet
                if getattr(variable.cell_contents, "__name__", None) == "write":
                    return variable
    return None


# The handlers. Each takes the call's capture, the original function, and that function's arguments.


def _write(capture: Capture, write: Any, /, text: str) -> Any:
    if not isinstance(text, str):
        return write(text)  # the stream has the right error for that
    capture.transcript.write(text)
    return len(text)


def _format(_: Capture, original: Any, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Give `display` the object itself, so that it is rendered like a returned value."""
    if sys._getframe(2).f_globals.get("__name__") != "IPython.core.display_functions":
        return original(value, *args, **kwargs)
    return {OBJECT: value}, {}


def _publish(
    capture: Capture, _: Any, /, data: dict[str, Any], *__: Any, transient: Any = None, **___: Any
) -> None:
    capture.display(data, (transient or {}).get("display_id"))


def _clear(capture: Capture, /, *_: Any, **__: Any) -> None:
    capture.clear_displays()


def _show_traceback(
    capture: Capture, _: Any, /, exc_tuple: Any = None, *__: Any, **___: Any
) -> None:
    """Remember an exception that `with ipywidgets.Output():` swallows, so that the call fails."""
    error = (exc_tuple or sys.exc_info())[1]
    if sys._getframe(2).f_code.co_name == "__exit__":
        capture.swallowed = capture.swallowed or error
    elif error:
        capture.diverted += "".join(traceback.format_exception(error))


def _show_figures(capture: Capture, /, *_: Any, **__: Any) -> None:
    capture.show_figures()


def _draw(name: str, capture: Capture, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a pyplot function, on the call's own figures if the call is not on the main thread."""
    if isinstance(capture.figures, ThreadFigures):
        function = getattr(capture.figures, name)
    return function(*args, **kwargs)


def _import(capture: Capture | None, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Patch pyplot as soon as it loads, or a tool on a thread would draw on the user's figures."""
    was_loaded = "matplotlib.pyplot" in sys.modules
    module = original(*args, **kwargs)
    if not was_loaded and "matplotlib.pyplot" in sys.modules:
        patcher.refresh()
    return module


def _start_thread(capture: Capture, start: Any, thread: Any, /) -> Any:
    """Attribute a new thread's output to the call, since threads inherit no context variables."""
    call, run, has_own_run = weakref.ref(capture), thread.run, "run" in vars(thread)

    def run_in_call() -> None:
        del thread.run
        if has_own_run:
            thread.run = run
        run_for(call, run)

    thread.run = run_in_call
    return start(thread)


def _submit(capture: Capture, submit: Any, pool: Any, /, *job: Any, **kwargs: Any) -> Any:
    """Attribute the job to the call, but not the pool's thread, whose next job may be a cell's."""
    if not job or type(pool).__name__ == "InterpreterPoolExecutor":  # which pickles its jobs
        return submit(pool, *job, **kwargs)
    return run_for(None, submit, pool, run_for, weakref.ref(capture), *job, **kwargs)


def _system(capture: Capture | None, system: Any, /, command: Any) -> Any:
    """Replace `os.system` with a subprocess, which a stop can end and `_spawn` can redirect."""
    if capture is None and not file_descriptors.diversions:
        return system(command)
    code = subprocess.call(command, shell=True, close_fds=False)
    return code << 8 if code >= 0 else -code  # a wait status


def _spawn(capture: Capture | None, start: Any, popen: Any, /, *args: Any, **options: Any) -> Any:
    """Send a call's subprocess's output to the call, and the user's to the notebook."""
    outermost = file_descriptors.diversions[:1]  # this reference keeps its saved files open
    targets: dict[int, int] = {}
    if capture is None and outermost:
        targets = outermost[0].saved
    elif capture and not capture.on_main and (file := capture.output_file()):
        targets = {1: file.writer, 2: file.writer}
    if targets and len(args) <= 4:  # the fifth would be stdout
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            if options.get(name) is None:
                options[name] = targets[descriptor]
    return start(popen, *args, **options)


def _refuse_input(*_: Any, **__: Any) -> NoReturn:
    raise ToolError(
        "The tool asked for keyboard input, which a host cannot give. "
        "Take the value as a parameter, or use ctx.ask()."
    )


def _exit(*_: Any) -> NoReturn:
    raise SystemExit


def _create_task(_: Capture, create: Any, /, coro: Any, **options: Any) -> Any:
    """Keep `sys.exit()` in a tool's task from ending the kernel's event loop."""

    async def contained() -> Any:
        try:
            return await coro
        except SystemExit as error:
            raise RuntimeError("a task of the tool called exit()") from error

    if not inspect.iscoroutine(coro):
        return create(coro, **options)
    task = create(contained(), **options)
    task.add_done_callback(lambda _: coro.close())  # in case it never began
    return task


def _execute(_: Capture | None, execute: Any, /, *request: Any) -> Any:
    """Make a cell wait for the running call.

    Under nest_asyncio, a tool's `asyncio.run` runs the kernel's own event loop, which would
    start a cell in the middle of the call.
    """
    if not (interrupts.on_main_thread() and interrupts.is_armed()):
        return execute(*request)
    kernel = _shell.kernel

    async def after_the_call() -> Any:
        kernel.post_handler_hook()  # gives the Interrupt button back to the call
        while interrupts.is_armed():
            ended = asyncio.Event()
            interrupts.when_disarmed.append(ended.set)
            await ended.wait()
        kernel.pre_handler_hook()
        reply = execute(*request)
        return await reply if inspect.isawaitable(reply) else reply

    return after_the_call()
