"""Check that a proved culprit explains the new end, by reverting it there.

If it does not, it was fixed since or there is a second culprit, and the search goes on.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from gpusleuth.search.actions import Action, Batch, Behaviour, Conclusion
from gpusleuth.search.answers import Answer, Check, Proved, skipped_on_request
from gpusleuth.search.entries import SearchedOn
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.proof.behaviour import Comparison
from gpusleuth.search.proof.sequential import SequentialTest
from gpusleuth.search.space import Undoing

MOST_CULPRITS = 3
_MOST_REWRITES_TRIED = 3
_FILES_NAMED = 3


class RevertCheck:
    def __init__(self, state: SearchState, test: SequentialTest) -> None:
        self._state = state
        self._settings = state.settings
        self._space = state.space_left()
        self._comparison = Comparison(state, test, "revert")
        self._end = self._space.new
        if state.settings.find_fix:
            self._is_undone, self._is_not_undone = "the newer end fails", "the newer end passes"
        elif state.settings.goal == "metric":
            self._is_undone = "the bad end's metric goes more than half of the way back"
            self._is_not_undone = "the bad end's metric goes less than half of the way back"
        else:
            self._is_undone, self._is_not_undone = "the bad end passes", "the bad end still fails"

    def decide(self, proved: Proved) -> Action:
        answer = proved.answer
        undoing = self._space.undoing(answer)
        if undoing is None:
            return Conclusion("found", "", answer, proved.confidence, proved.checks)
        if check := self._reason_to_leave_out(answer):
            return self._conclude([*self._state.reverted, proved], check)
        if answer.new == self._end and not self._state.reverted:
            why = f"It is the last {self._space.noun}, so reverting it gives its parent."
            return self._conclude([proved], Check("revert", "passed", why))
        if action := self._look_for_adaptation(answer):
            return action
        behaviour = self._try_revert(proved, undoing)
        if not isinstance(behaviour, str):
            return behaviour
        if behaviour == "old":
            return self._conclude_with_those_needed(proved, undoing)
        obstacle = self._obstacle(self._end.reverting(answer.removal()), behaviour, undoing)
        if isinstance(obstacle, Batch):
            return obstacle
        culprits = [*self._state.reverted, proved]
        if obstacle and self._state.reverted:
            # It may only be the point from which the first revert no longer applies.
            earlier = self._state.reverted
            obstacle = (
                f"{self._with(earlier)}, {self._is_not_undone}, and the change comes back at "
                f"{self._space.label(answer.new)}. That may be a second culprit. {obstacle}"
            )
            return self._conclude(earlier, Check("revert", "failed", obstacle))
        if obstacle:
            return self._conclude(culprits, Check("revert", "impossible", obstacle))
        if len(culprits) >= MOST_CULPRITS:
            why = f"{self._with(culprits)}, {self._is_not_undone}. No more were sought."
            return self._conclude(culprits, Check("revert", "failed", why))
        entrance = (*answer.via, answer.new)[0]
        line = self._space.line(whole=True)
        earlier_points = reversed(line.points[: line.positions[entrance]])
        start = next((p for p in earlier_points if not self._state.is_skipped(p)), line.points[0])
        return SearchedOn(start, proved, is_reverted=True)

    def for_candidates(self, proved: Proved) -> Action:
        """The fault that came in among them may have been fixed since, like any other."""
        answer, checks = proved.answer, proved.checks
        if earlier := self._state.reverted:
            if all(self._is_gone(culprit.answer) for culprit in earlier):
                return Conclusion("ambiguous", "", answer, proved.confidence, checks)
            return self.without_further_culprit(answer)
        undoing = None if answer.new == self._end else self._space.undoing(answer)
        if undoing and not self._reason_to_leave_out(answer):
            behaviour = self._try_revert(proved, undoing)
            if not isinstance(behaviour, str):
                return behaviour
            checks += (self._check_of_candidates(behaviour, undoing),)
        return Conclusion("ambiguous", "", answer, proved.confidence, checks)

    def _is_gone(self, culprit: Answer) -> bool:
        """Whether nothing is left of it at the new end, as when a skipped point took it back."""
        undoing = self._state.space.undoing(culprit)
        return undoing is not None and not undoing.changes_something and not undoing.conflicts

    def _try_revert(self, proved: Proved, undoing: Undoing) -> Action | Behaviour:
        """How the new end behaves without the answer, or what has to be done first."""
        without = self._end.reverting(proved.answer.removal())
        behaviour = self._comparison.behaviour_of(without) if undoing.changes_something else "new"
        if isinstance(behaviour, Batch):
            return behaviour
        return self._look_for_fix(proved, undoing, is_explained=behaviour == "old") or behaviour

    def _check_of_candidates(self, behaviour: Behaviour, undoing: Undoing) -> Check:
        if behaviour == "old":
            return Check("revert", "passed", f"With all candidates reverted, {self._is_undone}.")
        if behaviour == "neither" or undoing.conflicts:
            return Check(
                "revert", "impossible", "The candidates do not revert, or give no verdict."
            )
        why = f"With all candidates reverted, {self._is_not_undone}. There is another culprit."
        return Check("revert", "failed", why)

    def without_further_culprit(self, hidden: Answer) -> Action:
        """The search after a revert ended among `hidden`. Did the first culprit last that long?"""
        state, last_passing = self._state, hidden.old[0]
        is_past_start = self._space.line(whole=True).positions.get(last_passing, 0) > 0
        if is_past_start and (action := self._go_on_if_fixed_by(last_passing)):
            return action
        why = (
            f"{self._with(state.reverted)}, {self._is_not_undone}. Another culprit lies after "
            f"{self._space.label(last_passing)}, up to {self._space.label(hidden.new)}, "
            "and could not be singled out."
        )
        return self._conclude(state.reverted, Check("revert", "failed", why))

    def _reason_to_leave_out(self, answer: Answer) -> Check | None:
        if check := reason_never_to_revert(self._state):
            return check
        if any(side in self._state.marks for side in (answer.new, *answer.old)):
            return Check("revert", "skipped", "Your mark decides the answer.")
        return None

    def _look_for_adaptation(self, answer: Answer) -> Action | None:
        """A point that adapts other code to the culprit fixes it, and fails without it."""
        if not self._state.reverted or answer.new.inside or answer.new == self._end:
            return None
        return self._go_on_if_fixed_by(answer.new)

    def _go_on_if_fixed_by(self, point: Point) -> Action | None:
        as_committed = replace(point, reverted=())
        behaviour = self._comparison.behaviour_of(as_committed)
        if isinstance(behaviour, Batch):
            return behaviour
        if behaviour == "old":
            return SearchedOn(as_committed, self._state.reverted[0], is_reverted=False)
        return None

    def _look_for_fix(
        self, proved: Proved, undoing: Undoing, *, is_explained: bool
    ) -> Action | None:
        """A change that was taken back and made again reverts as cleanly as one that stayed."""
        rewrites = [r for r in undoing.rewrites if r.takes_back or not is_explained]
        tried = rewrites[: 1 if is_explained else _MOST_REWRITES_TRIED]
        fix = self._comparison.first_like_old(rewrite.point for rewrite in tried)
        if isinstance(fix, Point):
            return SearchedOn(fix, proved, is_reverted=False)
        return fix

    def _obstacle(
        self, without: Point, behaviour: Behaviour, undoing: Undoing
    ) -> Batch | str | None:
        """Why the revert that did not help says nothing. None where it shows a second culprit."""
        if behaviour == "neither":
            reason = self._state.evidence.at(without).skip_reason or "its runs are inconclusive"
            return f"With it reverted, the end of the range gives no verdict: {reason}."
        if not undoing.conflicts:
            return None
        # What is left of the culprit may not matter, as with a change log that all points edit.
        # A lucky pass here would blame the commit that only rewrote the lines.
        like_old = self._comparison.first_like_old(undoing.partial_reverts, doubts_old=True)
        if isinstance(like_old, Batch):
            return like_old
        if like_old is not None:
            return None
        # A second fault may have come before the first was fixed.
        if undoing.before_rewrite:
            still_reverted = self._comparison.behaviour_of(undoing.before_rewrite)
            if isinstance(still_reverted, Batch):
                return still_reverted
            if still_reverted == "new":
                return None
        why = f"It does not revert: later commits changed the same lines of {_files(undoing)}."
        rewrites = undoing.rewrites[:_MOST_REWRITES_TRIED]
        unchanged = [r.point for r in rewrites if self._comparison.behaviour_of(r.point) == "new"]
        if unchanged:
            labels = ", ".join(map(self._space.label, unchanged))
            why += f" Of those commits, these were tested and still behave like it: {labels}."
        return why

    def _conclude_with_those_needed(self, last: Proved, undoing: Undoing) -> Action:
        """An earlier culprit may have been worked around since."""
        needed = [*self._state.reverted, last]
        earlier = needed[:-1]
        for left_in in [earlier, *([one] for one in earlier)] if earlier else []:
            rest = [culprit for culprit in needed if culprit not in left_in]
            reverts = tuple(culprit.answer.removal() for culprit in rest)
            behaviour = self._comparison.behaviour_of(replace(self._end, reverted=reverts))
            if isinstance(behaviour, Batch):
                return behaviour
            if behaviour == "old":
                needed = rest
        why = f"{self._with(needed)}, {self._is_undone}."
        if undoing.conflicts:
            why += f" Lines of {_files(undoing)} that later commits changed were left as they are."
        return self._conclude(needed, Check("revert", "passed", why))

    def _conclude(self, culprits: Sequence[Proved], check: Check) -> Conclusion:
        first, others = culprits[0], tuple(other.answer for other in culprits[1:])
        checks = (*first.checks, check)
        return Conclusion("found", "", first.answer, first.confidence, checks, others)

    def _with(self, culprits: Sequence[Proved]) -> str:
        labels = [self._space.describe_change(culprit.answer) for culprit in culprits]
        return f"With {' and '.join(labels)} reverted"


def reason_never_to_revert(state: SearchState) -> Check | None:
    if "revert" in state.settings.skipped_checks:
        return skipped_on_request("revert")
    if state.private_builds_work is False:
        return Check("revert", "impossible", "A revert is never made in your checkout.")
    if state.settings.goal == "manual":
        return Check("revert", "impossible", "There is no test, so your marks decide.")
    return None


def _files(undoing: Undoing) -> str:
    more = " and more" if len(undoing.conflicts) > _FILES_NAMED else ""
    return ", ".join(undoing.conflicts[:_FILES_NAMED]) + more
