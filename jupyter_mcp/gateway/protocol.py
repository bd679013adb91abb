"""MCP's methods, on the SDK's low-level server, which validates each request and each result."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.models import InitializationOptions
from mcp.server.runner import ServerRunner
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import (
    InboundLadderRejection,
    classify_inbound_request,
    validate_mcp_param_headers,
    x_mcp_header_map,
)
from mcp.shared.message import ServerMessageMetadata
from mcp_types.methods import validate_client_request
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.framing import error_reply
from jupyter_mcp.gateway.held import Held, detail_task
from jupyter_mcp.gateway.listeners import LISTS, Listener, Listeners
from jupyter_mcp.gateway.routing import USES, use
from jupyter_mcp.gateway.session import TASKS, Host, Request
from jupyter_mcp.link.peer import Refusal
from jupyter_mcp.link.wire import Message
from jupyter_mcp.version import __version__

_log = logging.getLogger(__name__)

_NAME = "jupyter-mcp"
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}  # any cell can change what is served
_LIST_METHODS = {
    "tools/list": ("tools", "tools"),
    "prompts/list": ("prompts", "prompts"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("templates", "resourceTemplates"),
}
_TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


class _CoreParams(BaseModel):
    """The runner has checked a core method's params against its version's schema already."""


class _TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict[str, Any] | None = None


class _Server(Server[None]):
    @property
    def server_info_stamp(self) -> dict[str, Any]:
        """What every result of 2026-07-28 carries, without the deep copy that the SDK makes."""
        return {"name": self.name, "version": self.version}


class _Dispatch:
    """As much of the SDK's `DispatchContext` as its runner reads. We send messages ourselves."""

    def __init__(self, request: Request) -> None:
        self.request_id = request.id
        self.message_metadata = ServerMessageMetadata(request_context=request)


def has_envelope(message: Message) -> bool:
    """Whether a request says of itself that it is of the 2026-07-28 era."""
    meta = (message.get("params") or {}).get("_meta")
    return type(meta) is dict and types.PROTOCOL_VERSION_META_KEY in meta


class Protocol:
    """Answers requests of both eras, for one gateway."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.listeners = Listeners(gateway)
        self._server: Server[None] = _Server(_NAME, version=__version__)
        self._server.middleware[:] = [self._reuse_lists]
        handlers: dict[str, Callable[[Request], Awaitable[Message]]] = {
            **dict.fromkeys(USES, self._use),
            **dict.fromkeys(_LIST_METHODS, self._list),
            "server/discover": self._discover,
            "logging/setLevel": self._set_level,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._subscribe,
            "subscriptions/listen": self._listen,
            "tasks/get": self._get_task,
            "tasks/update": self._update_task,
            "tasks/cancel": self._cancel_task,
        }
        for method, handler in handlers.items():
            params = _TaskParams if method in _TASK_METHODS else _CoreParams
            self._server.add_request_handler(method, params, _adapt(handler))
        # Sessions are ours, so one connection for each version serves every host, with or
        # without a handshake.
        self._runners = {
            version: ServerRunner(self._server, Connection.from_envelope(version, None, None), None)
            for version in KNOWN_PROTOCOL_VERSIONS
        }

    def open_envelope(self, request: Request, headers: Mapping[str, str] | None = None) -> None:
        """Read what a request of the 2026-07-28 era says of its host, and check its headers."""
        route = classify_inbound_request(
            {"method": request.method, "params": request.params},
            headers=headers,
            name_param="taskId" if request.method in _TASK_METHODS else None,
        )
        if isinstance(route, InboundLadderRejection):
            raise Refusal(route.code, route.message, route.data)
        if type(route.client_capabilities) is not dict:
            raise Refusal(types.INVALID_PARAMS, "The client's capabilities must be an object.")
        request.host = Host(
            version=route.protocol_version,
            is_modern=True,
            name=_host_name(route.client_info),
            capabilities=route.client_capabilities,
            log_level=request.meta.get(types.LOG_LEVEL_META_KEY),
        )
        if headers is not None and request.method == "tools/call":
            self._check_param_headers(request, headers)

    async def answer(self, request: Request) -> Message | None:
        """The reply to `request`, or None if it was cancelled. Give it a task of its own."""
        running, task = request.session.running, asyncio.current_task()
        assert task
        running[request.id] = task
        self.gateway.in_flight += 1
        try:
            if request.method == "initialize" and not request.host.is_modern:
                result = await self._initialize(request)
            else:
                runner = self._runners[request.host.version]
                dispatch = cast("Any", _Dispatch(request))
                result = await runner.on_request(dispatch, request.method, request.params)
        except asyncio.CancelledError:
            task.uncancel()
            return None
        except (Refusal, MCPError) as error:
            return self.refuse(request, error)
        except ValidationError as error:
            first = error.errors()[0]
            fault = f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}"
            return self.refuse(request, Refusal(types.INVALID_PARAMS, f"Invalid request. {fault}"))
        except Exception:  # noqa: BLE001 (a fault of ours must not leave the host waiting)
            _log.exception("Could not answer %s", request.method)
            return error_reply(request.id, types.INTERNAL_ERROR, "Internal error in the gateway.")
        finally:
            self.gateway.in_flight -= 1
            if running.get(request.id) is task:
                del running[request.id]
        return {"jsonrpc": "2.0", "id": request.id, "result": result}

    def refuse(self, request: Request, error: Refusal | MCPError) -> Message:
        """The reply to a request that is turned down, which goes on the audit trail."""
        self.gateway.audit.call(request, "REFUSED")
        return error_reply(request.id, error.code, error.message, error.data)

    async def _initialize(self, request: Request) -> Message:
        # Requests that were sent without waiting for the reply need the host's abilities at once.
        params = types.InitializeRequestParams.model_validate(request.params, by_name=False)
        session, host = request.session, request.session.host
        host.capabilities = params.capabilities.model_dump(by_alias=True, exclude_none=True)
        host.name = _host_name(request.params["clientInfo"])
        session.initialized = True
        capabilities, instructions = await self._describe(request)
        options = InitializationOptions(
            server_name=_NAME,
            server_version=__version__,
            capabilities=types.ServerCapabilities.model_validate(capabilities),
            instructions=instructions,
        )
        connection = Connection.from_envelope(host.version, None, None)
        runner = ServerRunner(self._server, connection, None, init_options=options)
        dispatch = cast("Any", _Dispatch(request))
        result = await runner.on_request(dispatch, request.method, request.params)
        host.version = connection.protocol_version
        return result

    async def _discover(self, request: Request) -> Message:
        capabilities, instructions = await self._describe(request)
        return {
            "resultType": "complete",
            "supportedVersions": list(MODERN_PROTOCOL_VERSIONS),
            "capabilities": capabilities | {"extensions": {TASKS: {}}},
            "instructions": instructions,
            **_UNCACHED,
        }

    async def _describe(self, request: Request) -> tuple[Message, str | None]:
        source = self.gateway.source
        if not source.single:
            await self.gateway.refresh(request)
        view = self.gateway.view(request)
        # Any notebook may yet arrive, unless there is one only and it is here.
        is_open = not (view.labels and (source.single or request.session.notebook))
        entries = {
            kind: [r[0].entry for r in found.values()] for kind, found in view.routes.items()
        }
        capabilities: Message = {"tools": {"listChanged": True}, "logging": {}}
        if is_open or entries["resources"] or entries["templates"]:
            capabilities["resources"] = {"listChanged": True, "subscribe": True}
        if is_open or entries["prompts"]:
            capabilities["prompts"] = {"listChanged": True}
        if is_open or any(entry.completes for entry in entries["prompts"] + entries["templates"]):
            capabilities["completions"] = {}
        if source.starting:
            return capabilities, source.early_instructions(request.caller)
        return capabilities, view.instructions

    async def _use(self, request: Request) -> Message:
        result = await use(self.gateway, request)
        if not request.host.is_modern or "resultType" in result:
            return result
        more = _UNCACHED if request.method == "resources/read" else {}
        return {"resultType": "complete", **more, **result}

    def _check_param_headers(self, request: Request, headers: Mapping[str, str]) -> None:
        name, arguments = request.params.get("name"), request.params.get("arguments") or {}
        view = self.gateway.view(request)
        if type(name) is not str or type(arguments) is not dict or name not in view.routes["tools"]:
            return
        schema = view.routes["tools"][name][0].entry.definition["inputSchema"]
        if name not in view.memo:  # few tools repeat an argument in a header
            view.memo[name] = x_mcp_header_map(schema)
        if view.memo[name] and (fault := validate_mcp_param_headers(schema, arguments, headers)):
            raise Refusal(fault.code, fault.message)

    async def _reuse_lists(
        self, ctx: ServerRequestContext[None, Any], call_next: CallNext
    ) -> HandlerResult:
        """Validating a long list costs far more than sending it, so each page is validated once."""
        if ctx.method not in _LIST_METHODS:
            return await call_next(ctx)
        request = cast("Request", ctx.request)
        validate_client_request(request.method, request.host.version, request.params)
        await self.gateway.refresh(request)
        pages = self.gateway.view(request).memo
        key = request.method, request.host.version, request.params.get("cursor")
        if key not in pages:
            pages[key] = await call_next(ctx)
        return cast("Message", pages[key])

    async def _list(self, request: Request) -> Message:
        kind, member = _LIST_METHODS[request.method]
        entries, size = self.gateway.view(request).lists[kind], self.gateway.settings.page_size
        cursor = request.params.get("cursor")
        if cursor and cursor not in map(str, range(size, len(entries), size)):
            raise Refusal(types.INVALID_PARAMS, "That cursor is not valid. List from the start.")
        start = int(cursor or 0)
        page = {member: entries[start : start + size], "resultType": "complete", **_UNCACHED}
        return page | ({"nextCursor": str(start + size)} if start + size < len(entries) else {})

    async def _set_level(self, request: Request) -> Message:
        request.session.host.log_level = request.params["level"]
        return {}

    async def _subscribe(self, request: Request) -> Message:
        uris, limit = request.session.uris, self.gateway.settings.max_subscriptions
        if request.method == "resources/unsubscribe":
            uris.discard(request.params["uri"])
        elif len(uris) < limit:
            uris.add(request.params["uri"])
        else:
            raise Refusal(types.INTERNAL_ERROR, f"A session may subscribe to {limit} resources.")
        return {}

    async def _listen(self, request: Request) -> Message:
        if not request.send:
            raise Refusal(types.INVALID_REQUEST, "To listen, accept text/event-stream.")
        wanted = request.params["notifications"]
        if wanted.get("taskIds"):  # tasks are only polled, so the acknowledgement leaves these out
            request.require_tasks()
        lists = [name for name in LISTS if wanted.get(f"{name}ListChanged")]
        uris = wanted.get("resourceSubscriptions") or []
        stamp = {"_meta": {_SUBSCRIPTION_ID: request.id}}
        notebook = request.session.notebook
        listener = Listener(
            request.send, request.caller, request.identify, notebook, set(uris), lists, stamp
        )
        self.listeners.add(listener)
        try:
            honoured: Message = {f"{name}ListChanged": True for name in lists}
            honoured |= {"resourceSubscriptions": uris} if uris else {}
            acknowledgement = {"notifications": honoured, **stamp}
            request.notify("notifications/subscriptions/acknowledged", acknowledgement)
            await self.gateway.closing.wait()
        finally:
            self.listeners.remove(listener)
        return {"resultType": "complete", **stamp}

    def _task(self, request: Request) -> Held:
        if not request.host.is_modern:
            raise Refusal(types.METHOD_NOT_FOUND, "Method not found", request.method)
        request.require_tasks()
        if held := self.gateway.held.find(request.params["taskId"], request.caller):
            return held
        raise Refusal(types.INVALID_PARAMS, "No task of yours has that id, or it has expired.")

    async def _get_task(self, request: Request) -> Message:
        return detail_task(self._task(request), self.gateway.settings.keep_seconds)

    async def _update_task(self, request: Request) -> Message:
        self._task(request).call.take_answers(dict(request.params.get("inputResponses") or ()))
        return {}

    async def _cancel_task(self, request: Request) -> Message:
        self._task(request).call.cancel()
        return {}


def _adapt(handler: Callable[[Request], Awaitable[Message]]) -> Any:
    return lambda context, _: handler(context.request)


def _host_name(info: Any) -> str | None:
    name = info.get("name") if type(info) is dict else None
    return name[:100] if type(name) is str else None
