"""The monitoring routes of `jupyter mcp run --port`: /health, /ready and /metrics."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.process_collector import ProcessCollector

from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.gateway.http.asgi import RouteHandler
from jupyter_mcp.gateway.http.replies import Reply, ResponseWriter
from jupyter_mcp.gateway.http.requests import HttpRequest, Rejected
from jupyter_mcp.headless.workers import Workers
from jupyter_mcp.protocol.auth.caller import OWNER

_SCOPE = "metrics"
_PROMETHEUS_TEXT = [("content-type", "text/plain; version=0.0.4; charset=utf-8")]
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 25, 60)  # seconds
# Tools choose their own error codes, and each code becomes a permanent time series.
_MAX_OUTCOME_LABELS = 100


def monitoring_routes(gateway: Gateway, workers: Workers) -> dict[str, RouteHandler]:
    """Return the route handlers by path.

    Probes send no token, so /health and /ready are public and reveal nothing about the notebook.
    """
    registry = _create_metrics(gateway, workers)

    async def health(request: HttpRequest, writer: ResponseWriter) -> None:
        await Reply(writer, "").finish(200, {"status": "ok"})

    async def ready(request: HttpRequest, writer: ResponseWriter) -> None:
        is_ready = bool(gateway.notebooks.links) and not gateway.closing.is_set()
        await Reply(writer, "").finish(200 if is_ready else 503, {"ready": is_ready})

    async def metrics(request: HttpRequest, writer: ResponseWriter) -> None:
        try:
            caller, _ = await request.log_in()
            if not (caller.owner or (_SCOPE in caller.scopes and caller.may_reach(path))):
                raise Rejected(403, f"This needs the owner's token, or one with --scope {_SCOPE}.")
        except Rejected as refusal:
            await Reply(writer, "").finish(refusal.status, refusal.reply)
        else:
            await writer.respond(200, _PROMETHEUS_TEXT, generate_latest(registry))

    path = str(workers.program.path)
    return {"/health": health, "/ready": ready, "/metrics": metrics}


def _create_metrics(gateway: Gateway, workers: Workers) -> CollectorRegistry:
    """Return a Prometheus registry that the gateway's audit events keep up to date."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    common: dict[str, Any] = {"namespace": "jupyter_mcp", "registry": registry}
    calls = Counter("calls", "Calls and refused requests.", ["tool", "outcome"], **common)
    seconds = Histogram(
        "call_seconds", "From a call's arrival to its answer.", ["tool"], buckets=_BUCKETS, **common
    )
    for name, help_text, read in (
        ("workers", "Kernels that should serve.", lambda: workers.count),
        ("workers_ready", "Kernels that serve now.", lambda: len(gateway.notebooks.links)),
        ("requests_in_flight", "Requests that are being answered.", lambda: gateway.in_flight),
        ("calls_waiting", "Calls that wait for a worker.", lambda: len(workers.turns.waiting)),
    ):
        Gauge(name, help_text, **common).set_function(read)
    restarts = Counter("worker_restarts", "Kernels started in the place of others.", **common)
    workers.on_restart = restarts.inc
    outcomes: set[str] = set()

    def observe(event: dict[str, Any]) -> None:
        # A caller may name any tool or URI at all, so only the listed ones become labels.
        tool, outcome = event["tool"], event["outcome"]
        routes = gateway.view_for(OWNER).routes
        if tool not in FIXED_TOOLS and not any(tool in names for names in routes.values()):
            tool = ""
        if len(outcomes) < _MAX_OUTCOME_LABELS:
            outcomes.add(outcome)
        calls.labels(tool, outcome if outcome in outcomes else "OTHER").inc()
        if event["method"]:
            seconds.labels(tool).observe(event["duration"])

    gateway.audit.observers.append(observe)
    return registry
