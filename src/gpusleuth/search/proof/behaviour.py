"""Find out which end one point behaves like, outside the search's own lines."""

from collections.abc import Iterable
from typing import Literal

from gpusleuth.search import controls
from gpusleuth.search.actions import Batch, Behaviour, Probe
from gpusleuth.search.entries import Ran
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.proof.fresh_runs import builds_to_keep
from gpusleuth.search.proof.sequential import MOST_RUNS_PER_POINT, SequentialTest, next_runs


class Comparison:
    def __init__(
        self, state: SearchState, test: SequentialTest, purpose: Literal["revert", "compare"]
    ) -> None:
        self._state = state
        self._settings = state.settings
        self._test = test
        self._purpose: Literal["revert", "compare"] = purpose

    def behaviour_of(self, point: Point, *, doubts_old: bool = False) -> Batch | Behaviour:
        """Or the runs that are still needed to tell. `doubts_old` doubles the evidence for it."""
        state, test = self._state, self._test
        like_old = "bad" if self._settings.find_fix else "good"
        if mark := state.marks.get(point):
            if mark == "skip":
                return "neither"
            return "old" if mark == like_old else "new"
        evidence = state.evidence.at(point)
        tally = evidence.total
        # The new end is probed only with culprits reverted, which should make it like the old.
        is_end = (point.id, point.inside) == (self._settings.new.id, ())
        needed_for_old = (test.enough if is_end else test.surprise) * (2 if doubts_old else 1)
        behaviour: Behaviour
        if evidence.skip_reason or tally.runs >= MOST_RUNS_PER_POINT:
            behaviour = "neither"
        elif test.support(tally, like_new=False) >= needed_for_old:
            behaviour = "old"
        elif test.support(tally, like_new=True) >= (test.surprise if is_end else test.enough):
            behaviour = "new"
        else:
            return self._probe(point, next_runs(tally), fresh=is_end)
        has_passed = behaviour == ("new" if self._settings.find_fix else "old")
        if has_passed or self._settings.goal != "test":
            return behaviour
        return self._rule_out_bad_spell(point, fresh=is_end) or behaviour

    def first_like_old(
        self, points: Iterable[Point], *, doubts_old: bool = False
    ) -> Batch | Point | None:
        """Or the runs that are still needed to tell. The points are tested one at a time."""
        for point in points:
            behaviour = self.behaviour_of(point, doubts_old=doubts_old)
            if isinstance(behaviour, Batch):
                return behaviour
            if behaviour == "old":
                return point
        return None

    def _rule_out_bad_spell(self, point: Point, *, fresh: bool) -> Batch | None:
        """A point that fails both before and after some test passed did not fail by a spell."""
        passes = self._state.health.passes
        failures = [
            judged.number
            for judged in self._state.evidence.at(point).judged
            if isinstance(judged.seen, Ran) and judged.judgement.verdict != "good"
        ]
        if not failures or any(failures[0] < passed < failures[-1] for passed in passes):
            return None
        if max(passes, default=-1) < failures[0]:
            return controls.control(self._state)
        return self._probe(point, 1, fresh=fresh)

    def _probe(self, point: Point, runs: int, *, fresh: bool) -> Batch:
        state = self._state
        is_rebuild = self._settings.is_deterministic or bool(state.failed_builds_at(point))
        probe = Probe(
            point,
            self._purpose,
            runs,
            fresh=fresh,
            built_since=len(state.entries) if is_rebuild else 0,
            worker=state.health.passing_worker,
        )
        return Batch((probe,), builds_to_keep(state), builds_left=1)
