"""`@tool`, `@resource` and `@prompt`, which register a function and return it unchanged."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.api.serving import check_name, refuse_scopes
from jupyter_mcp.errors import UsageError
from jupyter_mcp.kernel.offers import Declaration, annotations_for

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from concurrent.futures import Executor

    from jupyter_mcp.kernel.call_log import Redactor
    from jupyter_mcp.kernel.offers import Choices

F = TypeVar("F", bound="Callable[..., Any]")


def _decorator(
    function: F | None, scopes: Sequence[str], rate_limit: str | None, **given: Any
) -> Any:
    """Check the options that all decorators share. Register `function`, or return a decorator."""
    executor = given.get("executor")
    if executor not in (None, "thread") and not hasattr(executor, "submit"):
        raise UsageError(f'executor must be "thread" or an Executor, not {executor!r}.')
    timeout = given.get("timeout")
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise UsageError("timeout must be a number of seconds above 0.")
    if rate_limit is not None:
        from jupyter_mcp.protocol.auth.rates import RateLimit

        given["rate_limit"] = RateLimit(rate_limit)
    declared = Declaration(scopes=(scopes,) if isinstance(scopes, str) else tuple(scopes), **given)

    def register(function: F) -> F:
        runtime = the_runtime()
        binding = check_name(runtime.served.registry.prepare(function, declared))
        if runtime.is_serving:
            refuse_scopes(runtime.served.options, [binding])
        runtime.register(binding)
        return function

    if isinstance(function, str):
        raise UsageError(f'Give the name by keyword: name="{function}".')
    return register if function is None else register(function)


@overload
def tool(function: F, /, **options: Any) -> F: ...
@overload
def tool(**options: Any) -> Callable[[F], F]: ...
def tool(  # type: ignore[misc]
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    read_only: bool | None = None,
    destructive: bool | None = None,
    idempotent: bool | None = None,
    open_world: bool | None = None,
    scopes: Sequence[str] = (),
    rate_limit: str | None = None,
    timeout: float | None = None,
    executor: Literal["thread"] | Executor | None = None,
    input_schema: dict[str, Any] | None = None,
    output_schema: dict[str, Any] | bool = False,
    show_output: bool = False,
    view: bool | None = None,
    task: Literal["optional", "required"] | None = None,
    redactor: Redactor | None = None,
) -> Any:
    """Register a function as a tool, and return it unchanged. `serve()` starts serving.

    Args:
        name: The tool's name. The default is the function's name.
        description: The text that the model reads. The default is the docstring.
        read_only: A hint for hosts, as are `destructive`, `idempotent` and `open_world`.
        scopes: The scopes that a guest's token must have.
        rate_limit: The most calls from each caller, such as "30/minute".
        timeout: Seconds after which a running call is stopped.
        executor: "thread" or an `Executor`. The default is the main thread, between cells.
        input_schema: A JSON Schema to list and enforce in place of the one from the signature.
        output_schema: A schema for the result, or True for that of the return annotation.
        show_output: Whether guests get the tool's printed output. The owner always does.
        view: Whether a host with MCP Apps shows the result to its user. By default it does if the
            function is annotated to return a frame or a figure, or if the model asks.
        task: "optional" runs each call as an MCP task if the host can; "required" insists on it.
        redactor: Replaces the redactor of `serve()`, for this tool.
    """
    if task not in (None, "optional", "required"):
        raise UsageError(f'task must be "optional" or "required", not {task!r}.')
    if not isinstance(view, bool | None):
        raise UsageError(f"view must be True or False, not {view!r}.")
    if isinstance(output_schema, dict):
        from jupyter_mcp.protocol.schemas import checker

        checker(output_schema, "output_schema")
    return _decorator(
        function,
        scopes,
        rate_limit,
        name=name,
        title=title,
        description=description,
        hints=annotations_for(read_only, destructive, idempotent, open_world),
        timeout=timeout,
        executor=executor,
        input_schema=input_schema,
        output_schema=output_schema,
        show_output=show_output,
        view=view,
        task=task,
        redactor=redactor,
    )


def resource(
    uri: str,
    *,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    mime_type: str | None = None,
    scopes: Sequence[str] = (),
    rate_limit: str | None = None,
    timeout: float | None = None,
    complete: Mapping[str, Choices] | None = None,
) -> Callable[[F], F]:
    """Register a function as the resource at `uri`, and return it unchanged.

    `{name}` in the URI fills that parameter with one segment, and `{+name}` with several.
    `complete` gives a parameter's suggestions: a list, or a function of what has been typed.
    """
    if not isinstance(uri, str):
        raise UsageError('A resource needs a URI: @resource("sales://summary").')
    register: Callable[[F], F] = _decorator(
        None,
        scopes,
        rate_limit,
        kind="templates" if "{" in uri else "resources",
        uri=uri,
        name=name,
        title=title,
        description=description,
        mime_type=mime_type,
        timeout=timeout,
        complete=complete or {},
    )
    return register


@overload
def prompt(function: F, /, **options: Any) -> F: ...
@overload
def prompt(**options: Any) -> Callable[[F], F]: ...
def prompt(  # type: ignore[misc]
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    scopes: Sequence[str] = (),
    rate_limit: str | None = None,
    timeout: float | None = None,
    complete: Mapping[str, Choices] | None = None,
) -> Any:
    """Register a function that returns a prompt's text or messages, and return it unchanged."""
    return _decorator(
        function,
        scopes,
        rate_limit,
        kind="prompts",
        name=name,
        title=title,
        description=description,
        timeout=timeout,
        complete=complete or {},
    )
