"""The kernels that hosts have opened with `--folder`, and the rights that were granted in each.

The rights are kept here, outside the kernel, and are granted again after every restart, whoever
caused it. They end with the kernel, or when the user presses Stop in the panel.
"""

import asyncio
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from jupyter_core.utils import ensure_async

from jupyter_mcp.errors import ToolError
from jupyter_mcp.gateway.notebooks import KernelLink
from jupyter_mcp.server_extension.kernel_requests import KernelRequests

SETTINGS_KEY = "jupyter_mcp_folder_kernels"


@dataclass
class _Grant:
    """The rights in one kernel, and the latest attempt to give them to the kernel's process."""

    rights: frozenset[str]
    attempt: asyncio.Task[KernelLink]


class FolderKernels:
    """Starts, restarts and ends kernels for all the hosts of one Jupyter Server.

    Attributes:
        changing: Held while a kernel is found or started, restarted or ended. Each of these
            outlasts a cancel, and the host's next call must not meet one half-way. Calls at the
            same time also cannot start two kernels for a notebook, or pass the limit together.
    """

    def __init__(self, requests: KernelRequests) -> None:
        self.requests = requests
        self.serverapp = requests.serverapp
        self.changing = asyncio.Lock()
        self._gateway = requests.gateway
        self._kernels: Any = self.serverapp.kernel_manager  # with methods that may be async
        self._grants: dict[str, _Grant] = {}
        self._gateway.notebooks.watchers.append(self._grant_after_restarts)

    def is_open(self, kernel_id: str) -> bool:
        return kernel_id in self._grants

    def was_started_by_host(self, kernel_id: str) -> bool:
        return kernel_id in self.requests.started_by_hosts

    async def start(self, path: str, kernel_name: str) -> dict[str, Any]:
        """Start a kernel for the notebook at a contents path, and return its session."""
        started = self.requests.started_by_hosts
        started &= set(self._kernels.list_kernel_ids())
        if len(started) >= (limit := self._gateway.settings.folder_max_kernels):
            raise ToolError(
                f"Hosts may have {limit} kernels running (MCPGateway.folder_max_kernels), so this "
                "notebook was not opened. Call close_notebook on another one first.",
                "BUSY",
            )
        session: dict[str, Any] = await self.serverapp.session_manager.create_session(
            path=path, name=PurePosixPath(path).name, type="notebook", kernel_name=kernel_name
        )
        started.add(session["kernel"]["id"])
        return session

    async def grant(self, kernel_id: str, rights: frozenset[str]) -> KernelLink:
        """Add `rights` to those in a kernel, and return the kernel's link once it serves them."""
        known = self._grants.get(kernel_id)
        if known is None or not rights <= known.rights:
            known = self._attempt(kernel_id, rights | known.rights if known else rights)
        return await asyncio.shield(known.attempt)

    async def restart(self, kernel_id: str) -> KernelLink:
        async with self.changing:
            if not (known := self._grants.get(kernel_id)):
                raise ToolError("The notebook was closed meanwhile.", "NOT_SERVING")
            old_link = self.requests.link(kernel_id)
            first_reply = await ensure_async(self._kernels.restart_kernel(kernel_id))
            if asyncio.isfuture(first_reply):
                # `grant` waits instead. If this kernel ended first, the future would log an error.
                first_reply.cancel()
            if old_link:
                old_link.peer.close()  # a child of the old kernel may be holding the socket open
        return await self.grant(kernel_id, known.rights)

    async def release(self, kernel_id: str) -> None:
        """Take back all the rights in a kernel, and leave the kernel running."""
        emptied = self._attempt(kernel_id, frozenset())
        await emptied.attempt
        if self._grants.get(kernel_id) is emptied:
            del self._grants[kernel_id]

    async def close(self, session: dict[str, Any]) -> None:
        """End a session and its kernel, unless an earlier call has."""
        async with self.changing:
            self._grants.pop(session["kernel"]["id"], None)
            if session["kernel"]["id"] in self._kernels:
                await self.serverapp.session_manager.delete_session(session["id"])

    def _grant_after_restarts(self) -> None:
        for kernel_id, known in list(self._grants.items()):
            if not known.attempt.done() or known.attempt.cancelled() or known.attempt.exception():
                continue
            link = known.attempt.result()
            if link.peer.is_open:
                continue
            if link.stopping:
                del self._grants[kernel_id]
            else:
                self._attempt(kernel_id, known.rights)

    def _attempt(self, kernel_id: str, rights: frozenset[str]) -> _Grant:
        new = _Grant(rights, asyncio.create_task(self._grant_and_link(kernel_id, rights)))
        self._grants[kernel_id] = new

        def forget_if_failed(attempt: asyncio.Task[KernelLink]) -> None:
            failed = attempt.cancelled() or attempt.exception()
            if failed and self._grants.get(kernel_id) is new:
                del self._grants[kernel_id]
            self._grant_after_restarts()  # the link may have closed before the attempt ended

        new.attempt.add_done_callback(forget_if_failed)
        return new

    async def _grant_and_link(self, kernel_id: str, rights: frozenset[str]) -> KernelLink:
        from jupyter_mcp.server_extension.granting import grant  # not for the server's start-up

        kernel = self._kernels.get_kernel(kernel_id)
        while True:
            await grant(kernel, rights, lambda: kernel_id in self._kernels)
            launch = kernel.ready
            await self._gateway.source.refresh(thorough=True)
            if link := self.requests.link(kernel_id):
                return link
            if kernel.ready is launch and launch.done():  # or else it is being restarted again
                problems = self._gateway.source.problems() or ["It may run on another machine."]
                message = " ".join(["Jupyter Server cannot link to the kernel.", *problems])
                raise ToolError(message, "NOT_SERVING")
