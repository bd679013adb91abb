"""Read what a request of 2026-07-28 says about its host, in `_meta` and in HTTP headers."""

from collections.abc import Mapping

from mcp.shared.inbound import (
    InboundLadderRejection,
    classify_inbound_request,
    validate_mcp_param_headers,
    x_mcp_header_map,
)
from mcp_types import LOG_LEVEL_META_KEY

from jupyter_mcp.gateway.session import HostInfo, Request, host_name
from jupyter_mcp.gateway.versions import TASK_METHODS
from jupyter_mcp.gateway.view import View
from jupyter_mcp.protocol.jsonrpc import INVALID_PARAMS
from jupyter_mcp.protocol.link.peer import JsonRpcError


def read_host_info(request: Request, headers: Mapping[str, str] | None = None) -> None:
    """Set `request.host` from the request's `_meta`.

    Raises:
        JsonRpcError: `_meta` is invalid, or disagrees with the HTTP `headers`.
    """
    classified = classify_inbound_request(
        {"method": request.method, "params": request.params},
        headers=headers,
        name_param="taskId" if request.method in TASK_METHODS else None,
    )
    if isinstance(classified, InboundLadderRejection):
        raise JsonRpcError(classified.code, classified.message, classified.data)
    if type(classified.client_capabilities) is not dict:
        raise JsonRpcError(INVALID_PARAMS, "The client's capabilities must be an object.")
    request.host = HostInfo(
        version=classified.protocol_version,
        is_modern=True,
        name=host_name(classified.client_info),
        capabilities=classified.client_capabilities,
        log_level=request.meta.get(LOG_LEVEL_META_KEY),
    )


def check_argument_headers(request: Request, view: View, headers: Mapping[str, str]) -> None:
    """Refuse a call whose `Mcp-Param-*` headers differ from its arguments."""
    name, arguments = request.params.get("name"), request.params.get("arguments") or {}
    if type(name) is not str or type(arguments) is not dict or name not in view.routes["tools"]:
        return
    schema = view.routes["tools"][name][0].entry.definition["inputSchema"]
    if name not in view.memo:  # few tools repeat an argument in a header
        view.memo[name] = x_mcp_header_map(schema)
    if view.memo[name] and (fault := validate_mcp_param_headers(schema, arguments, headers)):
        raise JsonRpcError(fault.code, fault.message)
