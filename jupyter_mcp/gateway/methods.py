"""The handlers for MCP's methods, in every protocol version and on every transport.

Methods that run something in a notebook go on to `routing.py`. The rest are answered here.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from jupyter_mcp.gateway.apps import asks_for_view, view_page, with_view
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.framing import error_reply
from jupyter_mcp.gateway.host_habits import DEFAULT_INSTRUCTIONS, TOOL_ADAPTERS
from jupyter_mcp.gateway.routing import ROUTED_METHODS, route_request
from jupyter_mcp.gateway.session import TASKS, Request, host_name
from jupyter_mcp.gateway.subscriptions import LISTS, Subscription, Subscriptions
from jupyter_mcp.gateway.tasks import Task, detail_task
from jupyter_mcp.gateway.versions import SERVER_INFO, conform, negotiate, validate
from jupyter_mcp.protocol import apps
from jupyter_mcp.protocol.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Message
from jupyter_mcp.protocol.link.peer import JsonRpcError
from jupyter_mcp.protocol.uri_templates import normalize_uri

_log = logging.getLogger(__name__)

# For each list method: the kind of catalog entry, and the result's member that holds the page.
_LIST_METHODS = {
    "tools/list": ("tools", "tools"),
    "prompts/list": ("prompts", "prompts"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("templates", "resourceTemplates"),
}
_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


class RequestHandler:
    """Answers the requests of one gateway's hosts."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.subscriptions = Subscriptions(gateway)
        self._handlers: dict[str, Callable[[Request], Awaitable[Message]]] = {
            **dict.fromkeys(ROUTED_METHODS, partial(route_request, gateway)),
            "initialize": self._initialize,
            "server/discover": self._discover,
            "ping": self._ping,
            "logging/setLevel": self._set_level,
            "resources/read": self._read_resource,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._subscribe,
            "subscriptions/listen": self._listen,
            "tasks/get": self._get_task,
            "tasks/update": self._update_task,
            "tasks/cancel": self._cancel_task,
        }

    async def answer(self, request: Request) -> Message | None:
        """Return the JSON-RPC response to `request`, or None if the request was cancelled.

        Run this in an asyncio task of its own, because `notifications/cancelled` cancels that task.
        """
        running = request.session.running
        task = asyncio.current_task()
        assert task
        running[request.id] = task
        self.gateway.in_flight += 1
        try:
            validate(request)
            if request.method in _LIST_METHODS:
                result = await self._list(request)
            else:
                result = conform(request, await self._handlers[request.method](request))
        except asyncio.CancelledError:
            task.uncancel()
            return None
        except JsonRpcError as refusal:
            return self.refuse(request, refusal)
        except Exception:  # noqa: BLE001 (a bug here must not leave the host waiting)
            _log.exception("Could not answer %s", request.method)
            return error_reply(request.id, INTERNAL_ERROR, "Internal error in the gateway.")
        finally:
            self.gateway.in_flight -= 1
            if running.get(request.id) is task:
                del running[request.id]
        return {"jsonrpc": "2.0", "id": request.id, "result": result}

    def refuse(self, request: Request, refusal: JsonRpcError) -> Message:
        """Return the error response to a refused request, and record the refusal for the audit."""
        self.gateway.audit.call(request, "REFUSED")
        return error_reply(request.id, refusal.code, refusal.message, refusal.data)

    async def _initialize(self, request: Request) -> Message:
        # Record the host before any `await`: it may have sent more requests without waiting.
        params = request.params
        host = request.host
        host.version = negotiate(params["protocolVersion"])
        host.capabilities = params["capabilities"]
        host.name = host_name(params["clientInfo"])
        request.session.initialized = True
        described = await self._describe(request)
        return {"protocolVersion": host.version, "serverInfo": SERVER_INFO, **described}

    async def _discover(self, request: Request) -> Message:
        described = await self._describe(request)
        described["capabilities"]["extensions"] = {TASKS: {}}
        if request.has_apps:
            described["capabilities"]["extensions"][apps.EXTENSION] = {}
        return {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS), **described}

    async def _describe(self, request: Request) -> Message:
        """Return the capabilities and instructions for `initialize` or `server/discover`."""
        source = self.gateway.source
        if not source.single:
            await self.gateway.refresh(request)
        view = self.gateway.view(request)
        # Capabilities are declared only once, so declare all of them if a notebook may yet arrive.
        may_serve_more = not (view.labels and (source.single or request.session.notebook))
        entries = {
            kind: [routes[0].entry for routes in found.values()]
            for kind, found in view.routes.items()
        }
        capabilities: Message = {"tools": {"listChanged": True}, "logging": {}}
        if may_serve_more or request.has_apps or entries["resources"] or entries["templates"]:
            capabilities["resources"] = {"listChanged": True, "subscribe": True}
        if may_serve_more or entries["prompts"]:
            capabilities["prompts"] = {"listChanged": True}
        if may_serve_more or any(
            entry.completes for entry in entries["prompts"] + entries["templates"]
        ):
            capabilities["completions"] = {}
        instructions = (
            source.early_instructions(request.caller) if source.starting else view.instructions
        )
        return {"capabilities": capabilities, "instructions": instructions or DEFAULT_INSTRUCTIONS}

    async def _list(self, request: Request) -> Message:
        await self.gateway.refresh(request)
        view = self.gateway.view(request)
        cursor = request.params.get("cursor")
        adapt = TOOL_ADAPTERS.get(request.host.name) if request.method == "tools/list" else None
        key = request.method, request.host.version, request.has_apps, cursor, adapt
        if key not in view.memo:  # validating a long page costs far more than sending it
            kind, member = _LIST_METHODS[request.method]
            entries = view.lists[kind]
            size = self.gateway.settings.page_size
            if cursor and cursor not in map(str, range(size, len(entries), size)):
                raise JsonRpcError(INVALID_PARAMS, "That cursor is not valid. List from the start.")
            start = int(cursor or 0)
            more = str(start + size) if start + size < len(entries) else None
            page = entries[start : start + size]
            if adapt:
                page = list(map(adapt, page))
            if kind == "tools" and request.has_apps:
                page = [with_view(definition, view) for definition in page]
            view.memo[key] = conform(request, {member: page, "nextCursor": more})
        return dict(view.memo[key])

    async def _read_resource(self, request: Request) -> Message:
        return view_page() if asks_for_view(request) else await route_request(self.gateway, request)

    async def _ping(self, request: Request) -> Message:
        return {}

    async def _set_level(self, request: Request) -> Message:
        request.session.host.log_level = request.params["level"]
        return {}

    async def _subscribe(self, request: Request) -> Message:
        """Answer both `resources/subscribe` and `resources/unsubscribe`."""
        uris = request.session.uris
        limit = self.gateway.settings.max_subscriptions
        uri = request.params["uri"]
        if request.method == "resources/unsubscribe":
            uris.pop(normalize_uri(uri), None)
        elif len(uris) < limit:
            uris[normalize_uri(uri)] = uri
        else:
            raise JsonRpcError(INTERNAL_ERROR, f"A session may subscribe to {limit} resources.")
        return {}

    async def _listen(self, request: Request) -> Message:
        """Answer `subscriptions/listen`, which stays open until a cancellation or shutdown."""
        if not request.send:
            raise JsonRpcError(INVALID_REQUEST, "To listen, accept text/event-stream.")
        wanted = request.params["notifications"]
        if wanted.get("taskIds"):  # tasks are only polled, so the acknowledgement leaves these out
            request.require_tasks()
        lists = [name for name in LISTS if wanted.get(f"{name}ListChanged")]
        uris = wanted.get("resourceSubscriptions") or []
        meta = {"_meta": {_SUBSCRIPTION_ID: request.id}}
        notebook = request.session.notebook
        spellings = {normalize_uri(uri): uri for uri in uris}
        subscription = Subscription(
            request.send, request.caller, request.identify, notebook, spellings, lists, meta
        )
        self.subscriptions.add(subscription)
        try:
            honoured: Message = {f"{name}ListChanged": True for name in lists}
            honoured |= {"resourceSubscriptions": uris} if uris else {}
            acknowledgement = {"notifications": honoured, **meta}
            request.notify("notifications/subscriptions/acknowledged", acknowledgement)
            await self.gateway.closing.wait()
        finally:
            self.subscriptions.remove(subscription)
        return meta

    def _task(self, request: Request) -> Task:
        request.require_tasks()
        if task := self.gateway.tasks.find(request.params["taskId"], request.caller):
            return task
        raise JsonRpcError(INVALID_PARAMS, "No task of yours has that id, or it has expired.")

    async def _get_task(self, request: Request) -> Message:
        return detail_task(self._task(request), self.gateway.settings.keep_seconds)

    async def _update_task(self, request: Request) -> Message:
        self._task(request).call.take_answers(dict(request.params.get("inputResponses") or ()))
        return {}

    async def _cancel_task(self, request: Request) -> Message:
        self._task(request).call.cancel()
        return {}
