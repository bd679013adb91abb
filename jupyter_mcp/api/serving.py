"""`serve()`, and the handle that it returns.

Every argument is checked before anything changes, so that a mistake leaves the server as it was.
"""

from __future__ import annotations

import glob
import re
from dataclasses import fields
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Any

from jupyter_mcp.api.composition import the_deployment, the_runtime
from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.kernel.members import public_functions
from jupyter_mcp.protocol.options import ServeOptions
from jupyter_mcp.redaction import redact
from jupyter_mcp.system.wording import did_you_mean

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from jupyter_mcp.kernel.call_log import CallLog, Redactor, Reporter
    from jupyter_mcp.kernel.offers import Offer
    from jupyter_mcp.kernel.registry import Binding, Registry
    from jupyter_mcp.kernel.runtime import OpenPort, Runtime

_KEPT_AFTER_STOP = ("name", "instructions", "only", "exclude", "max_result", "max_queue", "wait")


class Server:
    """The handle that `serve()` returns. It stays valid after `stop()` and the next `serve()`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @property
    def url(self) -> str | None:
        """The URL at which hosts reach this notebook, if `port=` was given."""
        return self._runtime.url

    @property
    def log(self) -> CallLog:
        """The records of the latest calls, oldest first."""
        return self._runtime.log

    def remove(self, name: str) -> None:
        """Withdraw a tool, resource, prompt or shared variable."""
        self._runtime.served.remove(name)

    def updated(self, uri: str) -> None:
        """Tell the hosts that have subscribed to the resource at `uri` that it has changed."""
        self._runtime.links.broadcast("notifications/resources/updated", {"uri": uri})

    def stop(self) -> None:
        """Stop serving. Functions stay registered, for the next `serve()`."""
        self._runtime.stop_all_but_granted()

    def wait(self) -> None:
        """In a script, run calls until `stop()` or Ctrl-C. In a kernel, return at once."""
        self._runtime.wait()

    def __repr__(self) -> str:
        served = self._runtime.served
        state = (
            f"serving {len(served.offers)} offers" if self._runtime.is_serving else "not serving"
        )
        address = f" at {self.url}" if self.url else ""
        return f"<jupyter_mcp server {served.name}: {state}{address}>"


@cache
def _the_server() -> Server:
    return Server(the_runtime())


def serve(
    *functions: Callable[..., Any] | str,
    redactor: Redactor = redact,
    reporter: Reporter | None = None,
    **options: Any,
) -> Server:
    """Offer `functions`, and those registered before, to MCP hosts.

    Args:
        functions: The functions, or the names of variables that hold them. `NAME.*` stands for
            the public functions of a module, or the public methods of an object.
        redactor: Takes text or JSON data that is about to be logged or sent in an error, and
            returns it without secrets.
        reporter: Gets each exception that a tool raises, with its call's record, on a thread.
        options: Those of `%mcp serve`, with underscores, and `exclude` for `--except`. An option
            that is left out returns to its default. A function that `only` or `exclude` hid stays
            hidden until it is passed to `serve` again.
    """
    runtime = the_runtime()
    served = runtime.served
    _check_options(options)
    if overrule := the_deployment().overrule:
        options = overrule(options)
    chosen = ServeOptions(**options)
    if runtime.notebook.is_forked:
        return _the_server()
    bindings = _prepare(runtime, functions)
    served.registry.follow()
    refuse_scopes(chosen, [*bindings, *served.registry.bindings.values()])
    # Binding the port is the last step that can be refused, so a mistake changes nothing.
    port = _bind_port(runtime, chosen)
    served.set_error_handling(redactor, reporter)
    served.set_options(chosen)
    _start(runtime, functions, bindings)
    if port is not runtime.port:
        runtime.replace_port(port)
    return _the_server()


def _check_options(options: dict[str, Any]) -> None:
    """Refuse unknown options and wrong types, or `allow_exec="false"` would count as true."""
    known = {option.name: option for option in fields(ServeOptions)}
    for name, value in options.items():
        if name not in known:
            advice = did_you_mean(name, known) or "%mcp help serve lists them."
            raise UsageError(f"serve() has no option {name}. {advice}")
        default, is_number = known[name].default, "type" in known[name].metadata
        if default is False and value not in (True, False, None):
            raise UsageError(f"serve(): {name} must be True or False, not {value!r}.")
        if is_number and value is not default and not isinstance(value, Real):
            raise UsageError(f"serve(): {name} must be a number, not {value!r}.")


def ensure_serving(*functions: Callable[..., Any] | str) -> None:
    """Register `functions`, and start serving if necessary, without changing any option."""
    runtime = the_runtime()
    served = runtime.served
    if not runtime.is_serving:
        # `stop` took back the permissions and the port, and only `serve` may grant them again.
        kept = {name: getattr(served.options, name) for name in _KEPT_AFTER_STOP}
        serve(*functions, redactor=served.redactor, reporter=served.reporter, **kept)
    elif functions:
        _start(runtime, functions, _prepare(runtime, functions))


def resume() -> None:
    """Serve again with all the options that the kernel last had, for the panel's Start button."""
    served = the_runtime().served
    serve(redactor=served.redactor, reporter=served.reporter, **vars(served.options))


def _prepare(runtime: Runtime, functions: Sequence[Callable[..., Any] | str]) -> list[Binding]:
    """Check the functions and return their bindings, without registering them yet."""
    registry = runtime.served.registry
    bindings = []
    for function in functions:
        if not isinstance(function, str):
            bindings.append(check_name(registry.prepare(function)))
        elif function.endswith(".*"):
            names = public_functions(function.removesuffix(".*"), registry.namespace)
            bindings += _prepare_members(registry, names)
        elif not _offers_named(runtime, function):
            bindings.append(check_name(registry.prepare_name(function)))
    return bindings


def _prepare_members(registry: Registry, names: list[str]) -> list[Binding]:
    """Return the bindings of the functions that can be served, and print why others cannot."""
    bindings, problems = [], []
    for name in names:
        try:
            bindings.append(check_name(registry.prepare_name(name)))
        except UsageError as error:
            problems.append(f"Left out {name}: {error}")
    if not bindings:
        raise UsageError("\n".join(problems))
    for problem in problems:
        print(problem)
    return bindings


def _offers_named(runtime: Runtime, name: object) -> list[Offer]:
    """Return the offers called `name`, such as a built-in tool, unless `name` is a variable."""
    if not isinstance(name, str) or name.partition(".")[0] in runtime.notebook.namespace:
        return []
    return runtime.served.matching([glob.escape(name)])


def _start(runtime: Runtime, named: Sequence[object], bindings: list[Binding]) -> None:
    """Register the bindings, load the built-in tools that the options allow, and serve."""
    served = runtime.served
    for binding in bindings:
        served.registry.add(binding)
    served.reveal(binding.offer for binding in bindings)
    served.reveal(offer for name in named for offer in _offers_named(runtime, name))
    if served.options.allow_exec:
        served.load_provider("python")
    if served.options.allow_read or served.options.allow_edit:
        served.load_provider("cells")
    runtime.start(the_deployment().folder)


def _bind_port(runtime: Runtime, options: ServeOptions) -> OpenPort | None:
    """Return the port that `options` ask for: the open one, or a new one that has yet to start."""
    old = runtime.port
    if old and _endpoint(old.options) == _endpoint(options):
        old.options = options
        return old
    if old and old.options.port == options.port != 0:
        runtime.replace_port(None)  # the new socket needs the old one's port number
    if options.port is None:
        return None
    from jupyter_mcp.gateway.transports.port import Port

    return Port(runtime.links.attach, options)


def _endpoint(options: ServeOptions) -> tuple[object, ...]:
    return options.host, options.port, options.certfile, options.keyfile


def refuse_scopes(options: ServeOptions, bindings: list[Binding]) -> None:
    """Refuse a function that needs scopes under `--no-auth`, where no caller could ever use it."""
    for binding in bindings if options.no_auth else ():
        if binding.offer.declared.scopes:
            raise UsageError(
                f"{binding.python_name} needs scopes, which nobody can have under --no-auth. "
                "Drop --no-auth, and give its callers tokens (jupyter mcp token create)."
            )


def check_name(binding: Binding) -> Binding:
    """Return `binding`, or raise if its tool name is reserved or is not allowed by MCP."""
    declared, name = binding.offer.declared, binding.offer.entry.name
    if declared.kind == "tools" and name in FIXED_TOOLS:
        raise UsageError(f'{name} is the name of one of our fixed tools. Use @tool(name="...").')
    if declared.kind == "tools" and not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", name):
        raise UsageError(f"{name!r} cannot name a tool. Use up to 128 of A-Z, a-z, 0-9, _ - and .")
    return binding
