"""Requests from a tool or a magic to the Jupyter Server that started this kernel."""

import asyncio
from concurrent.futures import CancelledError
from typing import Any

from jupyter_mcp.errors import ToolError
from jupyter_mcp.kernel.call import Call
from jupyter_mcp.kernel.context import NO_CALL, Context
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.link.peer import JsonRpcError, LinkClosed, Peer


def jupyter_peer(runtime: Runtime) -> Peer | None:
    """Return the link to Jupyter Server, or None, as under VS Code or in a terminal."""
    return next((link.peer for link in runtime.links.open if link.kind == "jupyter"), None)


def ask(
    peer: Peer, method: str, params: Message, ctx: Context = NO_CALL, timeout: float | None = None
) -> Any:
    """Send a request and block until its result, or raise `ToolError`.

    The request is cancelled after `timeout` seconds, or when the tool's call is cancelled.
    """
    answer = asyncio.run_coroutine_threadsafe(peer.ask(method, params), peer.loop)
    if isinstance(call := ctx.exchange, Call):
        call.when_stopped(answer.cancel)
    if ctx.cancelled:
        answer.cancel()
    try:
        return answer.result(timeout)
    except CancelledError:
        raise ToolError("The call was cancelled.", "CANCELLED") from None
    except JsonRpcError as refusal:
        raise ToolError(refusal.message, (refusal.data or {}).get("code", "TOOL_ERROR")) from None
    except LinkClosed:
        raise ToolError("Jupyter Server stopped before it answered.") from None
    except TimeoutError:
        raise ToolError("Jupyter did not answer.") from None
    finally:
        answer.cancel()
