import pytest

from soak.authors import Author
from soak.changes import Changes
from soak.rounds import Soak
from soak.sign_ins import SignIns
from soak.viewers import Viewer
from support.systems import needs

ROUNDS = [(False, None), (True, "gateway"), (False, "kernel"), (True, "jupyter")]


@needs("POSIX", "counts of descriptors")
@pytest.mark.timeout(900)
def test_calls_among_cells_and_kills_are_answered_once_run_once_and_leave_nothing_behind(home):
    soak = Soak(home, seed=1)
    soak.run(ROUNDS, calls=300)
    assert not soak.books.findings, "\n".join(map(str, soak.books.findings))

    tallies = soak.books.tallies
    assert soak.books.calls >= 300 * len(ROUNDS)
    assert tallies["faults"].keys() == {"gateway", "kernel", "jupyter"}
    assert len(tallies["ways"]) == 8  # four ways in, and two eras
    assert tallies["sent"].keys() == {"alone", "in a batch"}
    assert tallies["outcomes"].keys() >= {"ok", "cancelled", "BUSY", "TIMEOUT", "FORBIDDEN"}
    assert tallies["steps"].keys() == {*Author.STEPS, *Changes.STEPS, *SignIns.STEPS, *Viewer.STEPS}
    assert tallies["replays"].total() == 2
