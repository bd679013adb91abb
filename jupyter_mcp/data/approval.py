"""The one place where a person is asked to approve a change."""

from jupyter_mcp.context import Context
from jupyter_mcp.errors import Declined
from jupyter_mcp.kernel.server import Server


def approve(server: Server, ctx: Context, question: str) -> None:
    """Return if the change may go ahead. This blocks, so call it off the main thread.

    The person at the host is asked, or else one at the notebook. With neither, the flag that
    listed the tool is the approval.
    """
    if ctx.can_ask:
        answer = ctx.ask(question)
    else:
        answer = server.approver(question, ctx) if server.approver else None
    if answer is False:
        raise Declined("The change was not approved, so nothing has changed.")
