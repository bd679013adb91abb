"""Decides how long calls wait after a cell, in case the next cell of a Run All is on its way.

The kernel cannot see a cell that is still in transit, so the wait depends on what the sender says:

- Most front ends say nothing. VS Code and nbclient send a cell only when the previous one has
  ended, and get a short time to do so.
- JupyterLab sends all its cells at once, but a quick cell can end before the next has arrived. So
  our extension says when it starts sending, and then which request was the last
  (labextension/src/batches.ts). Calls wait for that request, and not at all after it.
- A host's `run_cells` is a call in this kernel, so the kernel knows when that run is in progress.

Every wait has a limit, since an announced cell may never come.
"""

import time
from collections import deque

_SETTLE = 0.05  # seconds for a front end that says nothing to send its next cell
_TAB_SECONDS = 1.0  # for a cell that a tab has announced
_RUN_SECONDS = 5.0  # for the next cell of `run_cells`, which may first save a large notebook
_HOST = "run_cells"  # stands in for a session id


class ExpectedCells:
    """The senders from which a cell may be about to arrive. Only the main thread uses this.

    A sender is identified by the session id in the headers of its requests.

    Attributes:
        deadlines: For each sender, the time on the monotonic clock at which calls stop waiting.
    """

    def __init__(self) -> None:
        self.deadlines: dict[str, float] = {}
        self._last_requests: dict[str, str | None] = {}  # by session; None while a tab is sending
        self._ended_requests: deque[str] = deque(maxlen=32)
        self._runs = 0

    def seconds_left(self) -> float:
        """Return how long calls must still wait. Once that is 0, expect no more cells."""
        seconds = max(self.deadlines.values(), default=0) - time.monotonic()
        if seconds > 0:
            return seconds
        self.deadlines.clear()
        self._last_requests.clear()
        return 0

    def tab_is_sending(self, session: str, last_request: str | None) -> None:
        """Expect a tab's cells up to `last_request`, which is None until the tab has sent all."""
        if last_request not in self._ended_requests:
            self._last_requests[session] = last_request
            self._expect(session, _TAB_SECONDS)
            return
        self._forget(session)  # the cells were quicker than this message
        if last_request != self._ended_requests[-1]:  # a later cell may begin another Run All
            self._expect(session, _SETTLE)

    def run_started(self) -> None:
        self._runs += 1

    def run_ended(self) -> None:
        self._runs -= 1
        if not self._runs:
            self._forget(_HOST)

    def cell_ended(self, session: str, request: str, succeeded: bool) -> None:
        self._ended_requests.append(request)
        if self._runs:
            self._expect(_HOST, _RUN_SECONDS)
        if self._last_requests.get(session) == request:
            self._forget(session)
        elif session in self._last_requests and succeeded:  # a failure aborts the queued cells
            self._expect(session, _TAB_SECONDS)
        else:
            self._expect(session, _SETTLE)

    def _expect(self, session: str, seconds: float) -> None:
        self.deadlines[session] = time.monotonic() + seconds

    def _forget(self, session: str) -> None:
        self.deadlines.pop(session, None)
        self._last_requests.pop(session, None)
