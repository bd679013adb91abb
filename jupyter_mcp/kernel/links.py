"""The kernel's end of its links. Each message from a gateway starts here, on the I/O thread."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.call import COMPLETE
from jupyter_mcp.kernel.obstacles import Obstacles
from jupyter_mcp.kernel.staleness import ChangeWatch
from jupyter_mcp.protocol.auth.caller import Caller
from jupyter_mcp.protocol.jsonrpc import METHOD_NOT_FOUND
from jupyter_mcp.protocol.link.peer import JsonRpcError, Peer

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Mapping

    from jupyter_mcp.kernel.admission import Admission
    from jupyter_mcp.kernel.answers import Answers
    from jupyter_mcp.kernel.pending import PendingCalls
    from jupyter_mcp.kernel.pulse import Pulse
    from jupyter_mcp.kernel.served import Served
    from jupyter_mcp.kernel.threads import KernelThreads
    from jupyter_mcp.protocol.jsonrpc import Message

    # Takes the link and the request's params, and returns the result or an awaitable of it.
    LinkMethod = Callable[["GatewayLink", Message], Any]

_CALL_METHODS = frozenset({"tools/call", "resources/read", "prompts/get", COMPLETE})


def dismiss(peer: Peer) -> None:
    """Close a link, and say that it is on purpose, so that nobody waits for a restart."""
    peer.notify("stopping", {})
    peer.loop.call_soon(peer.close)  # after the notification is written


class GatewayLink:
    """The link to one gateway. Its `Peer` calls `received` and `closed`.

    Attributes:
        kind: What the gateway said it is in its `hello`, such as "stdio" or "jupyter".
        changes: Tells this gateway when the results of its calls may be out of date.
    """

    def __init__(self, links: GatewayLinks, peer: Peer, changes: ChangeWatch) -> None:
        self.peer = peer
        self.kind = "unknown"
        self.changes = changes
        self._links = links

    def received(self, message: Message) -> None:
        self._links.handle(self, message)

    def closed(self) -> None:
        self._links.detach(self)


class GatewayLinks:
    """The open links, and the methods that gateways can call over them.

    Args:
        method_groups: For a prefix such as "panel", a function that makes the methods whose names
            start with that prefix. It is called when the first such request arrives.

    Attributes:
        open: The open links. The tuple is replaced and never changed, so any thread may read it.
    """

    def __init__(
        self,
        served: Served,
        threads: KernelThreads,
        pending: PendingCalls,
        pulse: Pulse,
        admission: Admission,
        answers: Answers,
        method_groups: Mapping[str, Callable[[], Mapping[str, LinkMethod]]],
    ) -> None:
        self.open: tuple[GatewayLink, ...] = ()
        self._served = served
        self._threads = threads
        self._pending = pending
        self._pulse = pulse
        self._admission = admission
        self._answers = answers
        self._obstacles = Obstacles(served, threads, pending)
        self._unloaded_groups = dict(method_groups)
        self._methods: dict[str, LinkMethod] = {
            "hello": self._hello,
            "notifications/cancelled": self._cancel,
            "calls/withdraw": self._withdraw,
            "calls/obstacle": self._obstacle,
            "panel/sending": self._tab_is_sending,
            "notebook/moved": self._moved,
            "results/page": self._page,
        }

    def attach(self, peer: Peer) -> GatewayLink:
        """Accept a gateway that has just connected, and send it the catalog."""
        link = GatewayLink(self, peer, ChangeWatch(peer, self._served.notebook, self._pending))
        with self._served.lock:
            self.open += (link,)
            peer.notify("catalog", self._served.catalog())
        return link

    def detach(self, link: GatewayLink) -> None:
        """Forget a closed link. Its running calls go on, since nobody asked to stop them."""
        for call in self._pending.from_peer(link.peer):
            call.withdraw(ToolError("The host left.", "CANCELLED"))
        link.changes.close()
        with self._served.lock:
            self.open = tuple(other for other in self.open if other is not link)

    def close_all(self) -> None:
        for link in self.open:
            dismiss(link.peer)

    def broadcast(self, method: str, params: Message) -> None:
        """From any thread, send a notification to every gateway."""
        if not self._served.notebook.is_forked:
            for link in self.open:
                link.peer.notify(method, params)

    def send_catalog(self) -> None:
        if self.open:
            self.broadcast("catalog", self._served.catalog())

    def handle(self, link: GatewayLink, message: Message) -> None:
        """Start a call, which sends its own answer later, or run a method and send its result."""
        method = message["method"]
        request_id = message.get("id")
        try:
            if method in _CALL_METHODS:
                if call := self._admission.admit(link.peer, message):
                    link.changes.latest_request_id = call.request_id
                    self._admission.dispatch(call)
                self._pulse.beat()
                return
            result = self._find_method(method)(link, message["params"])
        except JsonRpcError as refusal:
            if request_id is not None:
                link.peer.refuse(request_id, refusal)
        else:
            if inspect.isawaitable(result):
                self._threads.tasks.spawn(link.peer.reply_later(request_id, result))
            elif request_id is not None:
                link.peer.reply(request_id, result)

    def _find_method(self, name: str) -> LinkMethod:
        prefix = name.partition("/")[0]
        if prefix in self._unloaded_groups:
            self._methods.update(self._unloaded_groups[prefix]())
            del self._unloaded_groups[prefix]
        if name not in self._methods:
            raise JsonRpcError(METHOD_NOT_FOUND, f"Method not found: {name}")
        return self._methods[name]

    def _hello(self, link: GatewayLink, params: Message) -> None:
        link.kind = params["kind"]

    def _cancel(self, link: GatewayLink, params: Message) -> None:
        if call := self._pending.find(link.peer, params["requestId"]):
            call.stop(ToolError("The host cancelled the call.", "CANCELLED"))

    def _withdraw(self, link: GatewayLink, params: Message) -> bool:
        call = self._pending.find(link.peer, params["requestId"])
        if call is None or call.record.started:
            return False
        message = (
            f"At the deadline, the call was still waiting for {self._obstacles.describe(call)}. "
            "The call did not run and never will. Try again later."
        )
        return call.withdraw(ToolError(message, "BUSY"))

    def _obstacle(self, link: GatewayLink, params: Message) -> str | None:
        call = self._pending.find(link.peer, params["requestId"])
        return self._obstacles.describe(call) if call and not call.record.started else None

    def _tab_is_sending(self, link: GatewayLink, params: Message) -> None:
        self._threads.scheduler.tab_is_sending(params["session"], params["last"])

    def _moved(self, link: GatewayLink, params: Message) -> None:
        self._served.move(params["path"])

    def _page(self, link: GatewayLink, params: Message) -> Awaitable[Message]:
        caller = Caller(**params["caller"])
        self._pulse.beat()
        # Use the loop's own executor, because tools may have taken all the worker threads.
        return self._threads.io_loop.run_in_executor(
            None, self._answers.page, caller, params["id"], params.get("offset", 0)
        )
