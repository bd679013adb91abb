"""How the card, the panel and the log name a call that this package's own client has made."""

from jupyter_mcp.protocol import reentry

NOTEBOOK_CLIENT = "jupyter-mcp"
"""The client's name in `clientInfo` when it runs in a kernel."""
SCRIPT_CLIENT = "jupyter-mcp script"
"""The client's name in any other process."""

THIS_NOTEBOOK = "this notebook"


def host_label(claimed: str | None, waiter_key: str | None) -> str | None:
    """Return the name to show for the host that calls itself `claimed`.

    Only a key that this kernel has issued proves that a call is from this notebook.
    """
    if reentry.waiter(waiter_key):
        return THIS_NOTEBOOK
    if claimed == NOTEBOOK_CLIENT:
        return "another notebook"
    return f'"{claimed}"' if claimed == THIS_NOTEBOOK else claimed
