"""The part of `jupyter mcp run` that runs inside each kernel, before and after the cells.

The settings are kept in memory and not in environment variables, so that no process which the
notebook starts inherits them.
"""

import io
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from jupyter_mcp.api.composition import the_deployment, the_runtime
from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.kernel.call_log import CallRecord
from jupyter_mcp.kernel.failures import point_to_server_log
from jupyter_mcp.protocol.options import ServeOptions, flag_for

# The gateway opens the port, outside the kernels.
_PORT_OPTIONS = {"port", "host", "public_url", "certfile", "keyfile", "oauth"}
_PERMISSIONS = {"no_auth"} | {
    option.name for option in fields(ServeOptions) if option.name.startswith("allow_")
}


def prepare(folder: str, command_options: dict[str, Any]) -> None:
    """Announce the notebook only in `folder`, and let the command line's options win."""

    def overrule(given: dict[str, Any]) -> dict[str, Any]:
        reserved = _PORT_OPTIONS | _PERMISSIONS
        for name in sorted((given.keys() & reserved) - command_options.keys()):
            if given[name] != getattr(ServeOptions(), name):
                flag = flag_for(name)
                _log(f"Ignoring the notebook's {flag}, which counts only on this command line.")
        kept = {name: value for name, value in given.items() if name not in reserved}
        forced = {
            name: value for name, value in command_options.items() if name not in _PORT_OPTIONS
        }
        return kept | forced

    for stream in (sys.stdout, sys.stderr):
        # The log has the locale's encoding, and `print` must not fail on other characters.
        if isinstance(log := getattr(stream, "echo", None), io.TextIOWrapper):
            log.reconfigure(errors="backslashreplace")
    deployment = the_deployment()
    deployment.folder = Path(folder)
    deployment.overrule = overrule


def finish() -> None:
    """Check that something is served, and log tracebacks, since nobody can type `%mcp log`."""
    runtime = the_runtime()
    served = runtime.served
    if not runtime.is_serving or not served.offers:
        raise UsageError(f"{served.name} serves nothing. Add `%mcp serve FUNCTION` to a cell.")
    users_reporter = served.reporter

    def report(error: BaseException, record: CallRecord) -> None:
        if not isinstance(error, ToolError):
            _log(f"Call {record.ref} of {record.name} failed.\n{record.traceback.rstrip()}")
        if users_reporter:
            users_reporter(error, record)

    served.set_error_handling(served.redactor, report)
    point_to_server_log()


def _log(text: str) -> None:
    print(f"jupyter mcp: {text}\n", end="", file=sys.stderr, flush=True)
