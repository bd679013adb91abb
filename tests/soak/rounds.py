"""The soak, in rounds: hosts call and users work, a fault may strike, and then all is checked.

In a hurried round the notebooks have a short `--wait` and a short queue. Outside of those, and of
what a fault has struck, each call must have exactly the outcome that was planned for it.
"""

import itertools
import threading
import time
import traceback
from random import Random

from soak.authors import Author
from soak.books import Books, Finding
from soak.calls import BATCH, NOT_TOOLS, Errand, Plan, choose, run
from soak.changes import Changes
from soak.leaks import Leaks
from soak.lines import Closed
from soak.sign_ins import SignIns
from soak.viewers import Viewer
from soak.world import FAULTS, SEATS, World
from support.hosts import MODERN

_AFTER_A_DEATH = {"KERNEL_DIED", "NOT_SERVING", "EXPIRED for a page", "KERNEL_DIED for a page"}
_GREETING = Plan("greeting", "blocking", {"seconds": 0})


class Soak:
    """One run, in the empty folder `home`. What it finds is in `books`.

    Args:
        patience: Seconds after which something that must happen counts as lost.
        outside: An empty folder outside `home`, which makes this the long form. A host then has
            its own Jupyter Server started there, and the steps that start processes are repeated.
    """

    def __init__(self, home, seed, patience=120, outside=None):
        self.books = Books(home)
        self._seed, self._patience = seed, patience
        self._world = World(home.resolve(), self.books, patience, outside and outside.resolve())
        self.leaks = Leaks(self._world, self.books, patience)
        self._lines, self._lives = [None] * len(SEATS), [None] * len(SEATS)
        self._nonces = itertools.count()

    def run(self, rounds, calls):
        """Play `rounds`, each a pace and a fault, with `calls` in each, until the first finding."""
        with self._world as world:
            common = world, self.books, self._patience
            self._workflows = [Changes(*common), SignIns(*common), Viewer(*common, "steady")]
            self._workflows += [Author(*common, door) for door in world.folders]
            self._workflows += [Viewer(*common, "frail")] if world.is_long else []
            for number, (hurried, fault) in enumerate(rounds):
                self._play(f"{self._seed} {number}", calls, hurried, fault)
                if not self.books.findings:
                    self._join([self._start(each.check) for each in self._workflows])
                if not self.books.findings:
                    self.leaks.check()
                self.books.audit()
                if self.books.findings:
                    return
            self._set_pace(hurried=False)
            self._join([self._start(each.leave) for each in self._workflows])
            if self.books.findings:
                return
            for user in (world.steady, world.frail):
                user.cells.run("server.stop()")
            self.leaks.check_stopped()

    def _set_pace(self, hurried):
        world = self._world
        world.hurried = hurried
        self._join([self._start(user.serve, hurried) for user in (world.steady, world.frail)])
        self._join([self._start(self._greet, seat) for seat in range(len(SEATS))])

    def _play(self, seed, calls, hurried, fault):
        world, seats = self._world, range(len(SEATS))
        self.books.count(rounds="hurried" if hurried else "patient")
        self._set_pace(hurried)
        world.down = ()
        self._due, self._struck, self._over = (threading.Event() for _ in range(3))
        self._strike_at = self.books.calls + Random(seed).uniform(0.1, 0.5) * calls
        each = -(-calls // len(SEATS))
        hosts = [self._start(self._host, seat, Random(f"{seed} {seat}"), each) for seat in seats]
        users = [
            self._start(self._use, world.steady, Random(f"{seed} steady")),
            self._start(self._use_and_strike, Random(f"{seed} frail"), fault),
        ]
        for number, workflow in enumerate(self._workflows):
            users.append(self._start(self._use, workflow, Random(f"{seed} w{number}")))
        self._join(hosts)
        self._over.set()
        self._join(users)
        for line in filter(None, self._lines):
            line.rest()

    def _start(self, function, *arguments):
        def run():
            try:
                function(*arguments)
            except Finding as finding:
                self.books.findings.append(finding)
            except Exception:  # noqa: BLE001  (a thread's failure must fail the soak)
                self.books.findings.append(Finding("soak", traceback.format_exc()))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _join(self, threads):
        for thread in threads:
            thread.join()

    def _use(self, user, random, until=None):
        """Have a user or a workflow work, until the round is over or `until` is set.

        The first round waits for each step of a workflow, since it sets the usual for `Leaks`.
        """
        user.work(random)
        while not user.is_warm and not self.books.findings:
            user.work(random)
        until = until or self._over
        while not until.wait(random.uniform(0, user.PAUSE)) and not self._over.is_set():
            user.work(random)

    def _use_and_strike(self, random, fault):
        world = self._world
        try:
            if fault:
                self._use(world.frail, random, until=self._due)
                world.strike(fault, random)
        finally:
            self._struck.set()
        if fault:
            world.mend(fault)
        self._use(world.frail, random)

    def _greet(self, seat):
        """An answer from each notebook shows that the gateway has its catalog for this round."""
        give_up = time.monotonic() + self._patience
        for user in self._world.behind(SEATS[seat][0]):
            while self._call(seat, user, [_GREETING]) != ["ok"]:
                if time.monotonic() > give_up:
                    raise Finding("outcomes", f"{SEATS[seat][0]} does not reach {user.name}")

    def _host(self, seat, random, calls):
        world, door = self._world, SEATS[seat][0]
        for number in range(calls):
            if number == calls * 3 // 4:  # so that calls follow each fault, however late it is
                self._struck.wait()
            if self.books.findings:
                return
            user = random.choice(world.behind(door))
            line, _ = self._line(seat)
            size = BATCH if random.random() < 0.05 and line.version != MODERN else 1
            plans = [choose(random, world.hurried, line.is_guest) for _ in range(size)]
            plans = [plan for plan in plans if plan.cancel is None] or plans[:1]
            progress, retries = random.random() < 0.3, random.random() < 0.5
            # A retry that reaches a new kernel is a new call, and may rightly run.
            rejoin = retries and user is world.steady
            outcomes = self._call(seat, user, plans, progress=progress, rejoin=rejoin)
            for plan, outcome in zip(plans, outcomes, strict=True):
                if outcome not in self._allowed(plan, user):
                    raise Finding("outcomes", f"{plan} to {user.name} by {door} ended as {outcome}")
            if self.books.calls >= self._strike_at:
                self._due.set()

    def _allowed(self, plan, user):
        allowed = {*plan.outcomes, "closed"}
        if self._world.hurried:
            allowed |= {"BUSY", "TIMEOUT"} if plan.kind in NOT_TOOLS else {"BUSY"}
        if user.name in self._world.down:
            allowed |= _AFTER_A_DEATH
            if "FORBIDDEN" in allowed:  # what a guest may not use is not awaited for them
                allowed.add("unknown")
        return allowed

    def _line(self, seat):
        """The seat's line, and a way to ask whether its door has been killed since."""
        world, door = self._world, SEATS[seat][0]
        life = world.deaths[door]
        if self._lives[seat] != life:
            if self._lines[seat]:
                self._lines[seat].rest()
            if not world.whole.wait(self._patience):
                raise Finding("soak", "what was killed did not start again")
            self._lives[seat] = life = world.deaths[door]
            self._lines[seat] = world.connect(*SEATS[seat])
        return self._lines[seat], lambda: world.deaths[door] != life

    def _call(self, seat, user, plans, **manner):
        line, was_struck = self._line(seat)
        errands = [
            Errand(line, self.books, user, f"call-{next(self._nonces)}", plan, **manner)
            for plan in plans
        ]
        try:
            outcomes = run(errands)
        except Closed:
            if not was_struck():
                raise Finding("answers", f"{SEATS[seat][0]} hung up on {plans}") from None
            outcomes = ["closed"] * len(errands)
            for errand in errands:  # a call outlives its gateway
                (self._world.home / f"released-{errand.nonce}").touch()
        way, sent = f"{line.way} {line.version}", "in a batch" if plans[1:] else "alone"
        for errand, outcome in zip(errands, outcomes, strict=True):
            self.books.enter(errand.nonce, outcome)
            self.books.count(kinds=errand.plan.kind, outcomes=outcome, ways=way, sent=sent)
        return outcomes


def schedule(seed):
    """Rounds without end. Each fault and each pace come within the first five."""
    random = Random(seed)
    yield False, None
    while True:
        faults = random.sample([*FAULTS, None], 4)
        yield from zip(random.sample([True, True, False, False], 4), faults, strict=True)
