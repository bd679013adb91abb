"""What the JupyterLab panel does on the main thread, or reads from a kernel that does not serve.

The browser evaluates these functions in the kernel. `labextension/src/kernel.ts` names them.
"""

from IPython.display import JSON

from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.api.serving import ensure_serving
from jupyter_mcp.errors import UsageError
from jupyter_mcp.tools.keeping import keeper_of
from jupyter_mcp.tools.panel import activity, call_details, data_changes


def stopped_state(most_calls: int) -> JSON:
    """Return the latest calls, the options and the changes to shared data."""
    runtime = the_runtime()
    return JSON(activity(runtime, most_calls) | {"changes": data_changes(runtime)})


def stopped_call(ref: str) -> JSON:
    """Return the arguments, result, output and traceback of one call in the log."""
    return JSON(call_details(the_runtime(), ref))


def serve_function(name: str) -> JSON:
    """Serve one more function as `%mcp add` would, and say whether a cell can use that magic."""
    runtime = the_runtime()
    ensure_serving(name)
    if not set(runtime.served.matching([name])) & set(runtime.served.every_offer()):
        raise UsageError(f"--only or --except leaves {name} out. Change them in %mcp serve.")
    return JSON({"hasMagics": "mcp" in runtime.notebook.shell.magics_manager.lazy_magics})


def keep(entry_id: str) -> None:
    """Insert one entry of the journal as a cell, for the panel's Keep."""
    keeper = keeper_of(the_runtime())
    keeper.insert(keeper.unkept([entry_id]))
