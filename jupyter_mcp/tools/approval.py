"""The one place where a person is asked to approve a change."""

from time import monotonic

from jupyter_mcp.errors import Declined
from jupyter_mcp.kernel.call import Call
from jupyter_mcp.kernel.context import Context
from jupyter_mcp.kernel.forms import was_shown
from jupyter_mcp.kernel.runtime import Runtime
from jupyter_mcp.system.wording import one_line
from jupyter_mcp.tools.jupyter_requests import ask, jupyter_peer

_LONGEST_HOST_NAME = 60


class NobodyAsked(Declined):
    """A change was refused because no person could be asked to approve it."""


class Approvals:
    """Asks for approval by elicitation at the host, or else in the notebook's tab.

    The tab is also asked when the host declines without showing the question.

    If nobody can be asked, the flag that enabled the tool (such as --allow-writes) counts as
    approval, but only until one request is declined or left unanswered. Otherwise a host could
    avoid a refusal by waiting for the tab to close. One refusal affects every later change and
    caller, since different SQL can have the same effect.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._flag_approves = True

    def require(self, ctx: Context, action: str, details: str, by_hand: str | None = None) -> None:
        """Raise `Declined` unless the change is approved. This blocks: avoid the main thread.

        Args:
            action: What the host asks to do, as in "apply a change to sales".
            by_hand: The magic with which the user can make the same change.
        """
        heading = (
            f"{_asker(ctx)} asks to {action}, in the notebook {self._runtime.served.name}. Approve?"
        )
        try:
            answer = self._ask(ctx, f"{one_line(heading)}\n\n{details}")
        except BaseException:  # declined at the host, timed out or cancelled
            self._flag_approves = False
            raise
        if answer is False:
            self._flag_approves = False
            raise Declined("The change was not approved, so nothing has changed.")
        if answer is None and not self._flag_approves:
            cause = (
                "The host declined at once, so it seems to have asked nobody."
                if ctx.can_ask
                else "An earlier change was not approved, so each change now needs a person's "
                "approval, and there is nobody to ask."
            )
            alternative = f" Or the user can run this in a cell: {by_hand}" if by_hand else ""
            raise NobodyAsked(
                f"{cause} Nothing has changed. Ask the user to open the notebook in JupyterLab, "
                f"and then try again.{alternative}"
            )

    def _ask(self, ctx: Context, message: str) -> bool | None:
        """Return whether a person approved, or None if there is nobody to ask."""
        if ctx.can_ask:
            asked_at = monotonic()
            try:
                return bool(ctx.ask(message))
            except Declined:
                if was_shown(monotonic() - asked_at) or ctx.cancelled:
                    raise
            self._flag_approves = False  # first, since the refusal may have been a person's
        return self._ask_in_notebook(message, ctx)

    def _ask_in_notebook(self, message: str, ctx: Context) -> bool | None:
        """Ask for approval in the notebook's JupyterLab tab. Return None if no tab is open."""
        if not (peer := jupyter_peer(self._runtime)):
            return None
        params = {"message": message, "caller": ctx.caller or "anonymous"}
        answer: bool | None = ask(peer, "tab/approve", params, ctx)
        return answer


def caller_name(ctx: Context) -> str:
    """Return the name under which the caller appears in approvals and in the history."""
    return ctx.caller or ctx.address or "anonymous"


def _asker(ctx: Context) -> str:
    """Name the host and also the caller, since a host can claim any name for itself."""
    host = ctx.exchange.record.host if isinstance(ctx.exchange, Call) else None
    return f"{(host or 'A host')[:_LONGEST_HOST_NAME]} ({caller_name(ctx)})"
