"""The built-in `run_python` tool.

The tool works with no shared data, so this module must not import the slow-loading data tools.
"""

import ast
import inspect
import itertools
import linecache
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from types import CodeType
from typing import Any

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.capture import attribution
from jupyter_mcp.kernel.context import NO_CALL, Context
from jupyter_mcp.kernel.failures import format_traceback
from jupyter_mcp.kernel.offers import Offer, builtin
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.values.encoding import safe_repr
from jupyter_mcp.redaction import scrub
from jupyter_mcp.tools.approval import caller_name
from jupyter_mcp.tools.keeping import keeper_of

_KEPT_SOURCES = 200
_MAX_ERROR_CHARACTERS = 8000


class PythonProvider:
    """Provides `run_python` while --allow-exec is set."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._numbers = itertools.count(1)

    def offers(self) -> list[Offer]:
        return [self.offer] if self._runtime.served.options.allow_exec else []

    def remove(self, name: str) -> bool:
        return False

    @cached_property
    def offer(self) -> Offer:
        return builtin(self.run_python, scope="exec", changes=True, open_world=True)

    def run_python(self, code: str, ctx: Context = NO_CALL) -> Any:
        """Run code in the notebook's namespace, as a cell would, with magics and top-level await.

        Returns the value of the last expression, and what was printed or drawn. There is no undo.
        """
        # Avoid `run_cell`, which would overwrite `_` and `Out`, and count as a cell.
        with self._reporting_errors():
            steps = self._compile(code)
            if any(step.co_flags & inspect.CO_COROUTINE for step in steps):
                return self._run_awaiting(steps, code, ctx)
            with self._recording(code, ctx):
                for step in steps:
                    value = eval(step, self._runtime.notebook.namespace)
        return _repr_if_lazy(value)

    async def _run_awaiting(self, steps: list[CodeType], code: str, ctx: Context) -> Any:
        with self._reporting_errors(), self._recording(code, ctx):
            for step in steps:
                value = eval(step, self._runtime.notebook.namespace)
                if step.co_flags & inspect.CO_COROUTINE:
                    value = await value
        return _repr_if_lazy(value)

    @contextmanager
    def _recording(self, code: str, ctx: Context) -> Iterator[None]:
        """Record changes to shared data in the history, and code that succeeds in the journal."""
        data_tools: Any = self._runtime.served.providers.get("data")
        with data_tools.watching(code, ctx) if data_tools else nullcontext():
            yield
        keeper_of(self._runtime).add_code(code, caller_name(ctx))

    def _compile(self, code: str) -> list[CodeType]:
        """Compile the statements and, separately, a final expression, whose value is the result.

        The source goes into `linecache`, so that tracebacks can show its lines.
        """
        shell = self._runtime.notebook.shell
        number = next(self._numbers)
        source = shell.transform_cell(code) if shell else code
        file = f"<run_python {number}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        linecache.cache.pop(f"<run_python {number - _KEPT_SOURCES}>", None)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        module: Any = compile(source, file, "exec", flags | ast.PyCF_ONLY_AST)
        last = []
        if module.body and isinstance(module.body[-1], ast.Expr) and source.rstrip()[-1] != ";":
            last = [compile(ast.Expression(module.body.pop().value), file, "eval", flags)]
        return [compile(module, file, "exec", flags), *last]

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Turn an exception into a `ToolError` with the traceback and the printed output.

        Other tools hide tracebacks, but a caller who may run code can already see everything.
        """
        try:
            yield
        except (Exception, SystemExit) as error:
            _skip_our_frames(error)
            current = attribution.current()
            printed = scrub(current.printed)[-_MAX_ERROR_CHARACTERS:] if current else ""
            details = {"output": printed} if printed else None
            raise ToolError(
                scrub(format_traceback(error))[-_MAX_ERROR_CHARACTERS:], details=details
            ) from error
        finally:
            self._runtime.served.follow()


def _skip_our_frames(error: BaseException) -> None:
    """Drop the traceback frames that come before the caller's code."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith("<run_python"):
        frames = frames.tb_next
    error.__traceback__ = frames


def _repr_if_lazy(value: Any) -> Any:
    """Replace an iterator or awaitable with its repr, so that it is not consumed or awaited."""
    lazy = isinstance(value, Iterator | AsyncIterator) or inspect.isawaitable(value)
    return safe_repr(value) if lazy else value
