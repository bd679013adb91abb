"""Builds the parts of a serving kernel, connects them, and starts and stops serving.

The runtime is private: users get `jupyter_mcp.api.serving.Server`. Each part is given the parts
that it needs, and none imports this file. Collaborators from higher layers, such as the built-in
tools, are passed in by `jupyter_mcp.api.composition`.
"""

from __future__ import annotations

import atexit
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Protocol

from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.kernel import interrupts, patches
from jupyter_mcp.kernel.admission import Admission
from jupyter_mcp.kernel.answers import Answers
from jupyter_mcp.kernel.call_log import CallLog
from jupyter_mcp.kernel.identity import NotebookIdentity
from jupyter_mcp.kernel.links import GatewayLinks
from jupyter_mcp.kernel.listener import LinkListener
from jupyter_mcp.kernel.pending import PendingCalls
from jupyter_mcp.kernel.pulse import Pulse
from jupyter_mcp.kernel.results.renderer import Renderer
from jupyter_mcp.kernel.served import Served
from jupyter_mcp.kernel.threads import KernelThreads

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path

    from jupyter_mcp.kernel.links import LinkMethod
    from jupyter_mcp.kernel.offers import Offer, Provider
    from jupyter_mcp.kernel.registry import Binding
    from jupyter_mcp.protocol.options import ServeOptions

# With this many offers, a series of decorators publishes one catalog at its end, not one each.
_LARGE_CATALOG = 50


class OpenPort(Protocol):
    """The HTTP server of `--port`, which runs on the I/O thread."""

    options: ServeOptions

    @property
    def url(self) -> str: ...

    async def start(self) -> None: ...

    async def stop(self) -> None: ...


class Runtime:
    """The parts of this process's server, whether it is serving or not.

    Args:
        tool_groups: For each group of built-in tools, a function that makes the group's provider.
        method_groups: For a prefix such as "panel", a function that makes the link methods whose
            names start with that prefix and a slash. Both kinds of function run on first use.
    """

    def __init__(
        self,
        tool_groups: Mapping[str, Callable[[Runtime], Provider]],
        method_groups: Mapping[str, Callable[[Runtime], Mapping[str, LinkMethod]]],
    ) -> None:
        self.notebook = NotebookIdentity()
        self.threads = KernelThreads(self.notebook.shell)
        self.served = Served(self.notebook, lambda group: tool_groups[group](self), self._publish)
        self.log = CallLog(self.notebook.instance[:3])
        self.pending = PendingCalls()
        renderer = Renderer(self.notebook.instance)
        answers = Answers(self.served, self.threads, renderer)
        self.pulse = Pulse(self.served, self.threads, self.pending, renderer)
        self.links = GatewayLinks(
            self.served,
            self.threads,
            self.pending,
            self.pulse,
            Admission(self.served, self.threads, self.pending, self.log, answers),
            answers,
            {prefix: partial(make, self) for prefix, make in method_groups.items()},
        )
        self.port: OpenPort | None = None
        self._listener: LinkListener | None = None
        self._stopped: Future[None] = Future()
        atexit.register(self._close_listener)

    @property
    def is_serving(self) -> bool:
        """Whether the user is serving. Tools that `--folder` has granted do not count."""
        return self._is_listening and not self.served.only_granted

    @property
    def _is_listening(self) -> bool:
        return self._listener is not None and not self.notebook.is_forked

    @property
    def url(self) -> str | None:
        """The URL of `--port`, if that option was given."""
        return self.port.url if self.port else None

    @property
    def announcement_problem(self) -> str | None:
        """The reason why new hosts cannot find this notebook, or None if they can."""
        listener = self._listener
        return listener.problem if listener else None

    def start(self, folder: Path) -> None:
        """Serve, and announce the notebook in `folder`. If already serving, publish any changes."""
        if self.notebook.is_forked:
            return
        if not interrupts.on_main_thread():
            raise UsageError("Start serving from a cell or the main thread, where calls will run.")
        self.served.only_granted = False
        self._listen(folder)

    def grant(self, offers: list[Offer], folder: Path) -> None:
        """Serve the owner's tools of `--folder`, without starting to serve anything else."""
        self.served.only_granted = not self.is_serving
        self.served.granted = offers
        self._listen(folder)

    def _listen(self, folder: Path) -> None:
        patches.install(self.notebook.shell, self.threads.scheduler, self.served.follow)
        self.served.registry.follow()
        if self._listener is None:
            self.served.refresh()  # before a gateway can connect
            self._listener = LinkListener(
                self.threads.io_loop,
                self.links.attach,
                folder,
                self.notebook.instance,
                self.notebook.kernel_id,
                self.pulse.beat,
            )
            self._stopped = Future()
        else:
            self._listener.renew()
        self.served.refresh()

    def stop(self) -> None:
        """Stop serving, and end the rights of `--folder`. Functions stay registered."""
        if self._is_listening:
            self.served.granted = []
            self.threads.run_on_io_loop(self._disconnect())
            patches.uninstall(self.threads.scheduler)

    def stop_all_but_granted(self) -> None:
        """Stop serving, but leave a host that opened the notebook with `--folder` its tools."""
        if not self.served.granted:
            self.stop()
        elif self.is_serving:
            self.served.only_granted = True
            self.served.refresh()
            self.threads.run_on_io_loop(self._end_own_calls())

    def wait(self) -> None:
        """In a script, run calls until `stop()` or Ctrl-C. In a kernel, return at once."""
        if not self.is_serving or not self.threads.scheduler.main.waits:
            return
        self.served.follow()
        try:
            self.threads.scheduler.wait(self._stopped)
        except KeyboardInterrupt:
            self.stop()

    def register(self, binding: Binding) -> None:
        """Add a decorated function, and publish it now or, in a large catalog, shortly."""
        self.served.register(binding)
        if not self.is_serving:
            return
        if len(self.served.offers) < _LARGE_CATALOG:
            self.served.refresh()
        elif not self.served.is_outdated:
            self.served.is_outdated = True
            self.threads.io_loop.call_soon_threadsafe(self.pulse.beat)

    def replace_port(self, port: OpenPort | None) -> None:
        """Stop the HTTP server of `--port`, if there is one, and start `port` in its place."""
        replaced = self.port
        self.port = port
        if replaced:
            self.threads.run_on_io_loop(replaced.stop())
        if port:
            self.threads.run_on_io_loop(port.start())

    def _publish(self) -> None:
        self.links.send_catalog()
        if self.pulse.has_subscribers:
            self.threads.io_loop.call_soon_threadsafe(self.pulse.beat)

    def _close_listener(self) -> None:
        if self._listener and not self.notebook.is_forked:
            self._listener.close()
            self._listener = None

    async def _disconnect(self) -> None:
        self._close_listener()
        self._stop_calls()
        self.links.close_all()
        await self._close_port()
        self._stopped.set_result(None)

    async def _end_own_calls(self) -> None:
        self._stop_calls()
        await self._close_port()

    def _stop_calls(self) -> None:
        granted = {offer.key for offer in self.served.granted}
        for call in self.pending.calls:
            if not (call.caller.owner and call.offer.key in granted):
                call.stop(ToolError("The notebook stopped serving.", "NOT_SERVING"))

    async def _close_port(self) -> None:
        port = self.port
        self.port = None
        if port:
            await port.stop()
        self.pulse.beat()
