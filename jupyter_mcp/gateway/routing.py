"""Routing: take a host's request to the one notebook that should answer it.

Every call on every transport passes through `route_request`, even a fixed tool's call. A name that
several notebooks serve is refused, never guessed. Kernels check the caller's rights again, so
access control does not depend on what a list hides.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from jupyter_mcp.errors import ToolError, error_result, read_error
from jupyter_mcp.gateway.calls import ForwardedCall, WaitOutcome
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS, PROXY_TOOLS, read_arguments
from jupyter_mcp.gateway.folder import FOLDER_TOOLS, Folder
from jupyter_mcp.gateway.host_habits import without_host_arguments
from jupyter_mcp.gateway.overview import overview, overview_page, when_nothing_serves
from jupyter_mcp.gateway.session import Request, missing_capability
from jupyter_mcp.gateway.tasks import describe_task
from jupyter_mcp.gateway.view import Route, View, notebooks_named
from jupyter_mcp.protocol.catalog import Entry
from jupyter_mcp.protocol.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    NO_RESOURCE,
    Message,
    encode,
)
from jupyter_mcp.protocol.link.peer import JsonRpcError
from jupyter_mcp.protocol.uri_templates import match_template, normalize_uri
from jupyter_mcp.system.wording import counted, did_you_mean


async def route_request(gateway: Gateway, request: Request) -> Message:
    """Answer a request that runs something in a notebook, and audit the outcome.

    A `ToolError` becomes an error result for `tools/call`, and a JSON-RPC error for other methods.
    """
    outcome = "CANCELLED"
    request.session.calls += 1
    try:
        if request.host.is_modern and request.params.get("requestState") is not None:
            task = gateway.tasks.find_by_request_state(request)
            result = await _await_call(gateway, request, task.call, task.original_retry)
        else:
            _admit(gateway, request)
            if gateway.source.has_news():  # a new notebook may serve the same name
                await gateway.refresh(request)
            result = await ROUTED_METHODS[request.method](gateway, request)
        outcome = result.get("resultType", "OK").upper()
        if failure := read_error(result):
            outcome = failure.code
            if request.host.is_modern:
                _raise_if_capability_missing(failure)
        return result
    except ToolError as error:
        outcome = error.code
        if request.method == "tools/call":
            return error_result(error.code, error.message, error.details)
        raise JsonRpcError(INTERNAL_ERROR, error.message, {"code": error.code}) from None
    except JsonRpcError as refusal:
        outcome = refusal.data.get("code", "") if isinstance(refusal.data, dict) else ""
        outcome = str(outcome or "REFUSED")
        if refusal.code == NO_RESOURCE and request.host.is_modern:
            raise JsonRpcError(INVALID_PARAMS, refusal.message, refusal.data) from None
        raise
    finally:
        request.session.calls -= 1
        gateway.audit.call(request, outcome)


def _admit(gateway: Gateway, request: Request) -> None:
    """Raise `ToolError` if the server is shutting down, or the caller is over a limit."""
    session = request.session
    if gateway.closing.is_set():
        raise ToolError("The server is shutting down. The call did not run.", "BUSY")
    if session.max_calls and session.calls > session.max_calls:
        raise ToolError(
            f"This connection has {counted(session.max_calls, 'call')} in flight already. "
            "This one did not run; send it again when one of them has ended.",
            "BUSY",
        )
    if gateway.rate:
        gateway.rate.admit(request.caller, request.address, "This endpoint")


def _raise_if_capability_missing(error: ToolError) -> None:
    """Turn a tool's "the host cannot be asked" into MCP's missing-capability error."""
    match error.code, error.details:
        case "DECLINED", {"requiredCapabilities": lacking}:
            raise missing_capability(error.message, lacking)


async def _call_tool(gateway: Gateway, request: Request) -> Message:
    name, arguments = request.params["name"], request.params.get("arguments") or {}
    return await _call_named(gateway, request, name, arguments, through=None)


async def _call_named(
    gateway: Gateway, request: Request, name: str, arguments: Message, through: str | None
) -> Message:
    """Call the tool `name`. `through` is the proxy tool that the host called, if any."""
    if name in FIXED_TOOLS and not (through and name in PROXY_TOOLS):
        return await _call_fixed(gateway, request, name, read_arguments(name, arguments))
    folder = gateway.folder_for(request.caller, request.session.notebook)
    if folder and (folder_tool := folder.names(gateway.view(request)).get(name)):
        _check_proxy(name, through, changes=folder_tool != "list_notebooks")
        return await _call_folder(gateway, request, folder, folder_tool, arguments)
    routes = await _find_routes(gateway, request, "tools", name)
    view = gateway.view(request)
    if routes[0].entry.builtin:
        arguments = dict(arguments)
        routes = _routes_in_notebook(view, routes, arguments.pop("notebook", None))
    route = _single_route(view, name, routes)
    notebook = route.notebook
    entry = await _await_entry(gateway, request, "tools", route)
    _check_proxy(name, through, entry.changes)
    if entry.task == "required":
        request.require_tasks()
    arguments = without_host_arguments(arguments, entry.definition)
    params = {"name": entry.name, "arguments": arguments, "builtin": entry.builtin}
    retry = {"caller": request.caller.id, "notebook": id(notebook), **params}
    if task := gateway.tasks.joinable(retry):
        return await _await_call(gateway, request, task.call, retry)
    as_task = entry.task is not None and request.has_tasks
    deadline = None if as_task else gateway.deadline(request, notebook.catalog)
    call = await gateway.source.send_call(request, notebook, entry, params, deadline)
    if as_task:
        call.detached = True
    return await _await_call(gateway, request, call, retry)


def _check_proxy(name: str, through: str | None, changes: bool) -> None:
    needed = "change_notebook" if changes else "call_notebook_tool"
    if through and through != needed:
        raise ToolError(f"Call {name} through {needed}, not {through}.", "FORBIDDEN")


async def _call_folder(
    gateway: Gateway, request: Request, folder: Folder, name: str, arguments: Message
) -> Message:
    params = {"name": name, "arguments": read_arguments(name, arguments, FOLDER_TOOLS)}
    channel = await folder.channel(gateway.deadline(request))
    call = channel.send_call(request, "tools/call", params, deadline=None)
    return await _await_call(gateway, request, call)


async def _call_fixed(gateway: Gateway, request: Request, name: str, arguments: Message) -> Message:
    if name in PROXY_TOOLS:
        return await _call_named(
            gateway, request, arguments["name"], arguments.get("arguments", {}), name
        )
    if name == "get_notebook_result":
        return await _get_result(gateway, request, arguments["id"], arguments.get("offset", 0))
    await gateway.refresh(request)
    page = overview_page(
        overview(gateway, gateway.view(request)), max(arguments.get("offset", 0), 0)
    )
    text = encode(page).decode()
    return {"content": [{"type": "text", "text": text}]}


async def _get_result(gateway: Gateway, request: Request, result_id: str, offset: int) -> Message:
    """Answer `get_notebook_result`: wait for a stored call, or page through a truncated result."""
    task = gateway.tasks.find(result_id, request.caller)
    if offset < 0 or (task and offset):
        raise ToolError(
            "offset: should be 0 or more, and goes with the id that a truncated result gives.",
            "INVALID_ARGUMENTS",
        )
    if task:
        return await _await_call(gateway, request, task.call)
    for notebook in gateway.view(request).labels:
        for link in notebook.links:
            if result_id.startswith(f"{link.catalog.instance}-"):
                params = {"id": result_id, "offset": offset}
                deadline = gateway.deadline(request, link.catalog)
                call = link.send_call(request, "results/page", params, deadline)
                return await _await_call(gateway, request, call)
    raise ToolError("No result of yours is kept under that id. Call the tool again.", "EXPIRED")


async def _get_prompt(gateway: Gateway, request: Request) -> Message:
    name = request.params["name"]
    routes = await _find_routes(gateway, request, "prompts", name)
    route = _single_route(gateway.view(request), name, routes)
    params = {"name": route.key, "arguments": request.params.get("arguments") or {}}
    return await _forward(gateway, request, "prompts", route, params)


async def _read_resource(gateway: Gateway, request: Request) -> Message:
    uri = request.params["uri"]
    if not resource_routes(gateway.view(request), uri)[1]:
        await gateway.refresh(request)
    view = gateway.view(request)
    kind, routes = resource_routes(view, uri)
    if not routes:
        raise JsonRpcError(NO_RESOURCE, f"No resource is served at {uri}.", {"uri": uri})
    return await _forward(gateway, request, kind, _single_route(view, uri, routes), {"uri": uri})


async def _complete(gateway: Gateway, request: Request) -> Message:
    params = {key: value for key, value in request.params.items() if key in ("argument", "context")}
    ref = request.params["ref"]
    if ref["type"] == "ref/prompt":
        kind, field = "prompts", "name"
    else:
        kind, field = "templates", "uri"
    fixed = gateway.view(request).routes["resources"]
    if kind == "templates" and normalize_uri(ref["uri"]) in fixed:
        return {"completion": {"values": []}}
    routes = await _find_routes(gateway, request, kind, ref[field])
    route = _single_route(gateway.view(request), ref[field], routes)
    return await _forward(gateway, request, kind, route, params | {"ref": ref | {field: route.key}})


ROUTED_METHODS: dict[str, Callable[[Gateway, Request], Awaitable[Message]]] = {
    "tools/call": _call_tool,
    "prompts/get": _get_prompt,
    "resources/read": _read_resource,
    "completion/complete": _complete,
}


def resource_routes(view: View, uri: str) -> tuple[str, list[Route]]:
    """Return the kind and the routes of the resources at `uri`, or else of matching templates."""
    if routes := view.routes["resources"].get(normalize_uri(uri)):
        return "resources", routes
    templates = view.routes["templates"]
    fitting = (template for template in templates if match_template(template, uri) is not None)
    return "templates", [route for template in fitting for route in templates[template]]


async def _forward(
    gateway: Gateway, request: Request, kind: str, route: Route, params: Message
) -> Message:
    """Send a prompt, resource or completion request along `route`, and wait for the result."""
    entry = await _await_entry(gateway, request, kind, route)
    deadline = gateway.deadline(request, route.notebook.catalog)
    call = await gateway.source.send_call(request, route.notebook, entry, params, deadline)
    return await _await_call(gateway, request, call)


async def _await_call(
    gateway: Gateway, request: Request, call: ForwardedCall, retry: Message | None = None
) -> Message:
    """Wait for `call`, and return its result or else tell the host how to come back for it.

    Args:
        retry: The caller, notebook, tool and arguments, by which an identical call joins `call`.
    """
    outcome = await call.wait(request, gateway.deadline(request, call.link.catalog))
    if outcome is WaitOutcome.FINISHED:
        gateway.tasks.mark_delivered(call)
        return call.result()
    if outcome is WaitOutcome.OVERDUE and request.method != "tools/call":
        call.cancel()
        raise ToolError(f"{call.link.catalog.name} did not finish this in time.", "TIMEOUT")
    task = gateway.tasks.store(call, request.caller)
    if outcome is WaitOutcome.TASK:
        return describe_task(task, gateway.settings.keep_seconds) | {"resultType": "task"}
    if outcome is WaitOutcome.INPUT_REQUIRED:
        return {
            "resultType": "input_required",
            "inputRequests": call.pending_input_requests,
            "requestState": task.issue_request_state(request, retry),
        }
    if retry:
        gateway.tasks.await_retry(task, retry)
    raise ToolError(
        f'The call is still running. Call get_notebook_result with id "{task.id}" to wait for it.',
        "STILL_RUNNING",
        {"id": task.id},
    )


async def _find_routes(gateway: Gateway, request: Request, kind: str, name: str) -> list[Route]:
    """Return the routes for a public name, or raise an error that says what to do instead."""
    if routes := gateway.view(request).routes[kind].get(name):
        return routes
    await gateway.refresh(request, thorough=True)  # a kernel may have just begun to serve
    view = gateway.view(request)
    if routes := view.routes[kind].get(name) or view.by_past_name(kind, name):
        return routes
    if gateway.source.starting:
        message = "The notebook is still running its cells. The call did not run. Try again later."
        raise ToolError(message, "NOT_SERVING")
    advice = ["Call list_notebook_tools to see what is served."] if kind == "tools" else []
    if near := did_you_mean(name, view.routes[kind]):
        advice = [near]
    served = (entry for notebook in view.labels for entry in notebook.served[kind].values())
    if not all(map(request.caller.may_use, served)):
        # A hidden name and an unknown one get the same answer, so that guessing reveals nothing.
        refusal = f"Your token does not allow {name[:200]}, or nothing has that name."
        raise ToolError(" ".join([refusal, *advice]), "FORBIDDEN")
    if not view.labels:
        advice = [when_nothing_serves(request.caller, bool(gateway.folder))]
    if request.caller.owner:
        advice += gateway.source.problems()
    message = " ".join([f"Unknown {kind.removesuffix('s')}: {name[:200]}.", *advice])
    raise JsonRpcError(INVALID_PARAMS, message)


async def _await_entry(gateway: Gateway, request: Request, kind: str, route: Route) -> Entry:
    """Return the route's current catalog entry, waiting for a restarted kernel if need be."""
    notebook = route.notebook
    if entry := notebook.served[kind].get(route.key):
        return entry
    with suppress(TimeoutError):
        async with asyncio.timeout(gateway.deadline(request, notebook.catalog) - time.monotonic()):
            while route.key in notebook.awaited[kind]:
                await gateway.notebooks.changed()
    if entry := notebook.served[kind].get(route.key):
        return entry
    catalog = notebook.catalog
    label = gateway.view(request).labels.get(notebook, catalog.name)
    details = {"notebook": label}
    advice = "Ask its owner to run it."
    if notebook.pool:
        advice = "It is being started again."
    elif request.caller.owner:
        details["cell"] = catalog.serve_cell
        advice = f"Ask the user to run its cells, up to `{catalog.serve_cell}`."
    raise ToolError(
        f"The kernel of {label} has restarted or ended, and does not serve "
        f"{route.entry.name} again yet. The call did not run. {advice}",
        "NOT_SERVING",
        details,
    )


def _routes_in_notebook(view: View, routes: list[Route], choice: object) -> list[Route]:
    """Keep only the routes to the notebook that a built-in tool's `notebook` argument names."""
    if not choice:
        return routes
    meant = notebooks_named(view.labels, str(choice))
    if chosen := [route for route in routes if route.notebook in meant]:
        return chosen
    choices = ", ".join(view.labels[route.notebook] for route in routes)
    raise ToolError(f"notebook: should be one of {choices}", "INVALID_ARGUMENTS")


def _single_route(view: View, name: str, routes: list[Route]) -> Route:
    """Return the route to take, or raise `AMBIGUOUS` if the routes lead to several notebooks."""
    if len(routes) == 1 or len({route.notebook for route in routes}) == 1:
        return routes[0]
    choices = sorted({view.labels[route.notebook] for route in routes})
    if routes[0].entry.definition.keys() & {"uri", "uriTemplate"}:
        advice = "Connect to only one of"
    elif routes[0].entry.builtin:
        advice = "Give `notebook` as one of"
    else:
        advice = "Use one of"
        choices = [route.name for route in routes]
    raise ToolError(
        f"Several notebooks serve {name}, so nothing ran. {advice}: {', '.join(choices)}.",
        "AMBIGUOUS",
        {"choices": choices},
    )
