"""The worker kernels of `jupyter mcp run`, which a gateway sees as one notebook.

If a kernel fails at its first start, the notebook itself is at fault, and the service ends. A later
failure may be temporary, so the kernel is restarted indefinitely, with growing pauses.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.calls import ForwardedCall
from jupyter_mcp.gateway.notebooks import KernelLink, Notebook, Notebooks, entry_key
from jupyter_mcp.gateway.session import Request
from jupyter_mcp.gateway.sources import KernelSource
from jupyter_mcp.headless.copies import SharedKernel
from jupyter_mcp.headless.instructions import handshake_instructions
from jupyter_mcp.headless.kernel import running_kernel
from jupyter_mcp.headless.program import Program, ProgramCell
from jupyter_mcp.headless.turns import WorkerQueue
from jupyter_mcp.protocol.auth.caller import Caller
from jupyter_mcp.protocol.auth.rates import RateLimit
from jupyter_mcp.protocol.catalog import Entry
from jupyter_mcp.protocol.jsonrpc import INTERNAL_ERROR, Message
from jupyter_mcp.protocol.link.peer import JsonRpcError, Peer
from jupyter_mcp.protocol.link.sockets import dial
from jupyter_mcp.protocol.options import ServeOptions

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.25  # seconds before a kernel is restarted; doubles with each failure
_LONGEST_PAUSE = 30.0
_STEADY_SECONDS = 10  # a kernel that has served this long resets the pause


class _WorkerLink(KernelLink):
    """A link to a worker, which sets `lost` when it closes."""

    def __init__(self, notebooks: Notebooks, peer: Peer) -> None:
        super().__init__(notebooks, peer, pool="workers")
        self.lost = asyncio.Event()

    def closed(self) -> None:
        super().closed()
        self.lost.set()


class Workers(KernelSource):
    """A source of `count` kernels that each run `program`, and are linked after its last cell.

    Args:
        command_options: The options of `serve` that were given on the command line.
        key: Other processes with the same key share these kernels (see `copies`).

    Attributes:
        wanted: The cells run only once this event is set. A request that needs them sets it.
        started: Set once every kernel has served.
        on_restart: Called when a kernel is started to replace another.
    """

    def __init__(
        self,
        program: Program,
        count: int,
        command_options: Mapping[str, Any],
        key: str | None = None,
    ) -> None:
        self.program = program
        self.count = count
        self.turns = WorkerQueue(
            lambda: self._notebooks.links, ServeOptions(**command_options).max_queue
        )
        self.wanted = asyncio.Event()
        self.started = asyncio.Event()
        self.on_restart: Callable[[], object] = lambda: None
        self.starting = True
        self._command_options = command_options
        self._key = key
        self._settled = asyncio.Event()  # set once a kernel has served, or none ever will
        self._served: set[int] = set()
        self._states: dict[int, str] = {}
        self._rate_limit = cache(lambda method, key, notation: RateLimit(notation))

    def open(self, notebooks: Notebooks) -> None:
        self._notebooks = notebooks

    def has_news(self) -> bool:
        return self.starting

    async def refresh(self, thorough: bool) -> None:
        self.wanted.set()
        await self._settled.wait()
        if self.starting:
            raise JsonRpcError(
                INTERNAL_ERROR, f"{self.program.path.name} did not start. See the log."
            )

    def problems(self) -> list[str]:
        return sorted(set(self._states.values()))

    def early_instructions(self, caller: Caller) -> str | None:
        if not caller.may_reach(str(self.program.path)):
            return None
        instructions: str | None = self._command_options.get("instructions")
        return instructions or handshake_instructions(self.program)

    async def send_call(
        self,
        request: Request,
        notebook: Notebook,
        entry: Entry,
        params: Message,
        deadline: float | None,
    ) -> ForwardedCall:
        def send(link: KernelLink) -> ForwardedCall:
            return link.send_call(request, request.method, params, deadline)

        if self.count == 1:
            return send(notebook.links[0])
        if entry.rate_limit and request.method != "completion/complete":
            # Each kernel counts only its own share of the calls.
            limit = self._rate_limit(request.method, entry_key(entry), entry.rate_limit)
            limit.admit(request.caller, request.address, entry.name)
        return await self.turns.take(entry, deadline, send)

    async def run(self) -> None:
        """Run the kernels until cancelled, or raise the `UsageError` of a first start."""
        try:
            async with asyncio.TaskGroup() as group:
                for number in range(1, self.count + 1):
                    group.create_task(self._supervise(number))
        except* UsageError as failures:
            raise failures.exceptions[0] from None
        finally:
            self._settled.set()

    async def _supervise(self, number: int) -> None:
        """Run the worker with this number, and restart its kernel whenever the kernel ends."""
        name = "The kernel" if self.count == 1 else f"Worker {number}"
        pause = _FIRST_PAUSE
        while True:
            try:
                if await self._serve(number) > _STEADY_SECONDS:
                    pause = _FIRST_PAUSE
                reason = f"{name} ended."
            except UsageError as error:
                if number not in self._served:
                    raise
                reason = f"{name} did not come back. {error}\n"
            self._states[number] = reason.partition("\n")[0]
            log.warning("%s Starting it again in %g s.", reason, pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            self.on_restart()

    async def _serve(self, number: int) -> float:
        """Run one kernel until it stops serving, and return for how many seconds it served."""

        def record_running_cell(cell: ProgramCell) -> None:
            self._states[number] = f"{cell.label} is running."

        def attach(peer: Peer) -> _WorkerLink:
            return _WorkerLink(self._notebooks, peer)

        shared = SharedKernel(self._key and f"{self._key}-{number}")
        self._states.setdefault(number, f"{self.program.path.name} is starting.")
        async with shared.join(attach) as peer:
            if peer:
                log.info("Using the kernel of another copy of this command.")
                return await self._serve_through(peer, number)
            async with running_kernel(self.program) as kernel:
                await self.wanted.wait()
                announcement = await kernel.run(self._command_options, record_running_cell)
                try:
                    peer = await dial(announcement, attach)
                except OSError:
                    raise UsageError("The kernel died after the last cell.") from None
                with shared.offering(announcement):
                    return await self._serve_through(peer, number)

    async def _serve_through(self, peer: Peer, number: int) -> float:
        """Serve until the link to a worker closes, and return for how many seconds."""
        link = peer.receiver
        assert isinstance(link, _WorkerLink)
        await link.ready.wait()
        since = time.monotonic()
        self._mark_serving(number)
        await link.lost.wait()
        return time.monotonic() - since

    def _mark_serving(self, number: int) -> None:
        self._states.pop(number, None)
        self._served.add(number)
        self.starting = False
        self._settled.set()
        if len(self._served) == self.count:
            self.started.set()
        self.turns.advance()
