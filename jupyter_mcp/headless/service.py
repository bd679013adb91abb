"""Runs the service: opens its transport, handles signals, and lets calls finish at shutdown."""

import asyncio
import logging
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.settings import DEFAULT_WAIT, load_settings
from jupyter_mcp.gateway.transports.port import PortServer
from jupyter_mcp.gateway.transports.stdio import serve_stdio
from jupyter_mcp.headless.copies import command_key
from jupyter_mcp.headless.monitoring import monitoring_routes
from jupyter_mcp.headless.program import Program
from jupyter_mcp.headless.workers import Workers
from jupyter_mcp.protocol.auth.caller import OWNER, Caller
from jupyter_mcp.protocol.auth.ports import PortRecord
from jupyter_mcp.protocol.options import ServeOptions

log = logging.getLogger(__name__)

# Seconds. Some hosts start a server twice, and end the first copy after its handshake, so kernels
# are not started at once.
_KERNEL_START_DELAY = 1


class Service:
    """A gateway and its workers, on stdio or a port. Create it on the loop that will run it.

    Args:
        command_options: The options of `serve` that were given on the command line.
        stdout: The file descriptor on which to write to a stdio host.
    """

    def __init__(
        self, program: Program, count: int, command_options: Mapping[str, Any], stdout: int
    ) -> None:
        self._options = ServeOptions(**command_options)
        self._stdout = stdout
        settings = load_settings()
        settings.wait = self._options.wait or settings.wait
        key = command_key(program) if self._options.port is None else None
        self._workers = Workers(program, count, command_options, key)
        self._gateway = Gateway("run", self._workers, settings)
        self._stop = asyncio.Event()
        self._signal_count = 0
        self._address = "stdio"

    async def run(self) -> None:
        """Serve until a signal arrives or stdin ends. Raise `UsageError` if the notebook fails."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._on_signal))
        async with self._gateway:
            self._workers_task = asyncio.create_task(self._workers.run())
            self._workers_task.add_done_callback(lambda _: self._stop.set())
            self._log_task = asyncio.create_task(self._log_when_serving())
            self._workers_task.add_done_callback(lambda _: self._log_task.cancel())
            try:
                await (
                    self._serve_on_stdio() if self._options.port is None else self._serve_on_port()
                )
            finally:
                self._stop_workers()
                with suppress(asyncio.CancelledError):
                    await self._workers_task

    def _on_signal(self) -> None:
        """Begin a graceful shutdown. Stop at once on a second signal, or during start-up."""
        self._signal_count += 1
        self._stop.set()
        if self._signal_count > 1 or self._workers.starting:
            self._stop_workers()
            self._gateway.close()

    def _stop_workers(self) -> None:
        if not self._workers_task.cancelling():  # a second cancel would abort their shutdown
            self._workers_task.cancel()

    async def _log_when_serving(self) -> None:
        await self._workers.started.wait()
        workers = f", with {self._workers.count} workers" if self._workers.count > 1 else ""
        log.info("Serving %s%s, on %s", self._workers.program.path.name, workers, self._address)

    async def _serve_on_stdio(self) -> None:
        has_host = False

        def identify() -> Caller:
            nonlocal has_host
            has_host = True
            return OWNER

        asyncio.get_running_loop().call_later(_KERNEL_START_DELAY, self._workers.wanted.set)
        await serve_stdio(self._gateway, self._stdout, identify, stop=self._stop)
        # No host wrote to stdin. Run the notebook anyway, so that the user sees whether it works.
        if not has_host and not self._signal_count:
            self._workers.wanted.set()
            await asyncio.wait([self._log_task])
        await self._drain_calls()

    async def _serve_on_port(self) -> None:
        server = PortServer(self._gateway, self._options)
        server.application.routes |= monitoring_routes(self._gateway, self._workers)
        self._address = server.url
        self._workers.wanted.set()
        await server.start()
        record = PortRecord()
        record.publish(server.url, str(self._workers.program.path))
        log.info("Listening on %s", server.local_url)
        await self._stop.wait()
        record.withdraw()
        # Refuse new connections, so that a proxy sends those calls to another replica.
        self._gateway.closing.set()
        await asyncio.gather(server.stop(self._grace_seconds + 1), self._drain_calls())

    @property
    def _grace_seconds(self) -> float:
        """How long shutdown waits for calls: the `--wait` time within which each is answered."""
        waits = [notebook.catalog.wait for notebook in self._gateway.notebooks.all]
        return self._gateway.settings.wait or max(filter(None, waits), default=DEFAULT_WAIT)

    async def _drain_calls(self) -> None:
        """Wait for running calls to finish, up to the grace period.

        That includes tasks and overdue calls: no request waits for them, but they may be half done.
        """
        deadline = time.monotonic() + self._grace_seconds
        while time.monotonic() < deadline:
            calls = [call for link in self._gateway.notebooks.links for call in link.calls.values()]
            if not calls and not self._gateway.in_flight:
                return
            for call in calls:
                if call.pending_input_requests:  # the host can no longer answer
                    call.cancel()
            await asyncio.sleep(0.02)
