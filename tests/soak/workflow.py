"""The base of the hosts whose calls depend on their earlier calls, and what they must remember."""

import itertools
import time
from collections import Counter

from soak.books import Finding
from soak.calls import Follower
from soak.lines import Closed
from support.hosts import error_of

_numbers = itertools.count()


class Interrupted(Exception):
    """A cancel or a fault has left the outcome of a step unknown."""


class Workflow:
    """One host that takes steps beside the mix of calls. One thread at a time uses it.

    A step is a method that takes a `Random`. The first pass takes each step to its end once.

    Attributes:
        STEPS: How often each step comes in one pass.
        COSTLY: The steps that start a process, which only the long form repeats.
        PAUSE: The most seconds between two steps.
    """

    STEPS = {}  # noqa: RUF012
    COSTLY = ()
    PAUSE = 0.03

    def __init__(self, world, books, patience, door, *exposed):
        """`exposed` names what else, beside its `door`, a fault can take from the host."""
        self.world, self.books, self.patience, self.door = world, books, patience, door
        self._exposed = (door, *exposed)
        self._deaths = None
        self._steps = []
        self._passes = 0

    def recover(self):
        """Begin, or go on after a fault."""

    def check(self):
        """Check what must hold while nothing else happens."""

    def leave(self):
        """Give up what the host holds, at the end of the soak."""

    def work(self, random):
        self.catch_up()
        if not self._steps:
            repeated = self.world.is_long or not self._passes
            steps = Counter(self.STEPS).elements()
            self._steps = [step for step in steps if repeated or step not in self.COSTLY]
            random.shuffle(self._steps)
            self._passes += 1
        try:
            getattr(self, self._steps[-1])(random)
        except Interrupted:
            self.books.count(interrupted=self._steps[-1])
        else:
            self.books.count(steps=self._steps.pop())

    @property
    def is_warm(self):
        """Whether each step has been taken, so that the processes have opened all they need."""
        return self._passes > 1 or (self._passes == 1 and not self._steps)

    @property
    def is_struck(self):
        """Whether a fault has struck since the host last recovered."""
        return self._deaths != [self.world.deaths[name] for name in self._exposed]

    def catch_up(self):
        while self.is_struck:
            deaths = [self.world.deaths[name] for name in self._exposed]
            if not self.world.whole.wait(self.patience):
                raise Finding("soak", "what was killed did not start again")
            self._deaths = deaths
            try:
                self.recover()
            except Interrupted:
                assert self.is_struck

    def nonce(self):
        return f"step-{next(_numbers)}"

    def call(self, tool, *, cancel=None, tolerated=(), **arguments):
        """The result of a call that succeeded. A `tolerated` code only interrupts the step."""
        params = {"name": tool, "arguments": arguments}
        result = self.request("tools/call", params, cancel)
        if not result.get("isError"):
            return result
        error = error_of(result)
        if self.is_struck or error["code"] in tolerated:
            raise Interrupted
        if error["code"] == "BUSY" and self.world.hurried:
            raise Interrupted
        raise Finding("outcomes", f"{type(self).__name__}: {params} ended as {error}")

    def request(self, method, params, cancel=None):
        line = self.world.connect(self.door, {})
        follower = Follower(line, self.books, str(params), {"progressToken": self.nonce()})
        try:
            result = follower.ask(method, params, cancel)
        except (Closed, Finding) as error:
            if self.is_struck and not str(error).startswith("answers"):
                raise Interrupted from None
            raise Finding("outcomes", f"{type(self).__name__}: {params}: {error!r}") from None
        if result is None:
            raise Interrupted
        return result

    def insist(self, tool, **arguments):
        """Call until it works, since a gateway hears of a notebook's new tools a moment late."""
        give_up = time.monotonic() + self.patience
        while True:
            try:
                return self.call(tool, **arguments)
            except (Finding, Interrupted):
                if self.is_struck or time.monotonic() > give_up:
                    raise
                time.sleep(0.02)


class Record:
    """What a host was told about the things that it added and removed, each known by a nonce.

    Something is in doubt from its request until it is acknowledged, or is seen to have happened.
    """

    def __init__(self):
        self._states = {}

    def adding(self, nonce):
        self._states[nonce] = "adding"

    def added(self, nonce):
        self._states[nonce] = "added"

    def removing(self, nonce):
        self._states[nonce] = "removing"

    def removed(self, nonce):
        self._states.pop(nonce, None)

    def check(self, found, where):
        """Raise unless `found` has all that was added, once, and nothing that was removed."""
        counts = Counter(found)
        for nonce, times in counts.items():
            if times > 1:
                raise Finding("doubled", f"{where} has {nonce} {times} times")
            if nonce not in self._states:
                raise Finding("returned", f"{where} has {nonce}, which was removed")
        for nonce, state in list(self._states.items()):
            if state == "added" and nonce not in counts:
                raise Finding("lost", f"{where} lacks {nonce}")
            if state == "adding" and nonce in counts:
                self.added(nonce)
            if state == "removing" and nonce not in counts:
                self.removed(nonce)
