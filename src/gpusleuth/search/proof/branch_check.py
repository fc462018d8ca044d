"""Check a culprit on a branch that joins among skipped points.

Its failure may never have come through them, while one of them causes a failure that looks alike.
"""

from gpusleuth.search.actions import Batch
from gpusleuth.search.answers import Answer
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.proof.behaviour import Comparison
from gpusleuth.search.proof.sequential import SequentialTest


def came_through(
    state: SearchState, test: SequentialTest, answer: Answer, merge: Point, failing: Point
) -> Batch | bool:
    """Whether the answer explains `failing`, the first tested point after the skipped ones."""
    space = state.space_left()
    undoing = space.undoing_at(answer, failing)
    # A merge can drop a change, as `-s ours` does, and a later commit can make it anew.
    if not undoing.changes_something or undoing.files - space.undoing_at(answer, merge).files:
        return False
    comparison = Comparison(state, test, "revert")
    behaviour = comparison.behaviour_of(failing.reverting(answer.removal()))
    if isinstance(behaviour, Batch):
        return behaviour
    if behaviour != "old" or not undoing.conflicts:
        return behaviour == "old"
    # Some of its lines were rewritten since, so the part that is left must be the faulty one.
    like_old = comparison.first_like_old(undoing.partial_reverts)
    if isinstance(like_old, Batch):
        return like_old
    return like_old is not None
