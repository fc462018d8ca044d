"""Narrow the range down: along the main line, then inside what its culprit brought in."""

import dataclasses
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpusleuth.search.actions import Action, Batch, Conclusion, Contradiction, Probe
from gpusleuth.search.answers import Answer
from gpusleuth.search.bayes import planner
from gpusleuth.search.bayes.planner import Interval, PlannedProbe
from gpusleuth.search.bayes.posterior import Posterior
from gpusleuth.search.entries import has_shared_files
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Line, Place, Point
from gpusleuth.search.proof.branch_check import came_through
from gpusleuth.search.proof.revert_check import reason_never_to_revert
from gpusleuth.search.proof.sequential import SequentialTest
from gpusleuth.search.tallies import OuterRuns, posterior_for, runs_around

#: A run that gets this far ends with the range that it has narrowed down.
MOST_RUNS = 5000
#: No model of a real test deserves more belief than this.
_HIGHEST_CONFIDENCE = 0.9999
_WORTH_KEEPING = 0.001
_ODDS_OF_INNOCENT_BRANCH = 2.0


@dataclass(frozen=True)
class Level:
    line: Line
    known: OuterRuns
    posterior: Posterior
    interval: Interval
    #: The position of the point that the next level looks inside.
    entrance: int
    is_among_skipped: bool = False

    @property
    def place(self) -> Place:
        return Place(self.line, self.interval.after, self.entrance, self.is_among_skipped)


@dataclass(frozen=True)
class Narrowed:
    """An answer that is yet to be proved, and the lines that led to it, outermost first."""

    answer: Answer
    levels: tuple[Level, ...]


def is_exhausted(state: SearchState) -> bool:
    return state.durations.run_count >= MOST_RUNS


class Narrowing:
    def __init__(
        self, state: SearchState, width: int, built: Collection[Point], *, with_confirmation: bool
    ) -> None:
        self._state = state
        self._settings = state.settings
        self._space = state.space_left()
        self._width = width
        self._built = built
        self._with_confirmation = with_confirmation

    def decide(self) -> Action | Contradiction | Narrowed:
        found = self._descend(self._state.main_line(), OuterRuns(), ())
        assert found is not None
        return found

    def confidence(self, levels: Sequence[Level]) -> float:
        chances = [
            posterior_for(self._state, level.line, level.known, with_confirmation=True).between(
                level.interval.after, level.interval.up_to
            )
            for level in levels
        ]
        return min(math.prod(chances), max(_HIGHEST_CONFIDENCE, self._settings.confidence))

    def _descend(
        self, line: Line, known: OuterRuns, outer: tuple[Level, ...]
    ) -> Action | Contradiction | Narrowed | None:
        """None when the culprit is not among the points that this line brought in."""
        posterior = posterior_for(
            self._state, line, known, with_confirmation=self._with_confirmation
        )
        # The levels share the chance of a wrong answer that the user allows.
        confidence = 1 - (1 - self._settings.confidence) / 2 ** (len(outer) + 1)
        at_hand = {line.positions[point] for point in self._built if point in line.positions}
        costs = self._state.durations.costs()
        step = planner.plan(
            posterior, at_hand, costs, confidence, self._width, is_final=self._with_confirmation
        )
        if isinstance(step, planner.NoCulprit) or self._gives_up_on_culprit(posterior):
            return self._no_culprit(posterior)
        if isinstance(step, list) and not is_exhausted(self._state):
            return self._batch(line, posterior, step, at_hand)
        interval = (
            planner.credible_interval(posterior, confidence) if isinstance(step, list) else step
        )
        levels = (*outer, Level(line, known, posterior, interval, interval.up_to))
        is_single = interval.up_to - interval.after == 1
        if is_single and interval.up_to == line.itself:
            return None
        if interval.up_to == 0 or is_exhausted(self._state):
            return Narrowed(self._ambiguous_answer(levels), levels)
        if is_single:
            return self._enter(levels)
        return self._enter_among_skipped(levels)

    def _enter(self, levels: tuple[Level, ...]) -> Action | Contradiction | Narrowed:
        level = levels[-1]
        culprit = level.line.points[level.interval.up_to]
        sides = [self._space.before(level.line, level.interval.up_to)]
        for branch in self._space.lines_inside(sides[0], culprit):
            known = runs_around(level.posterior, level.line, level.interval, branch)
            inside = self._descend(branch, known, levels)
            if inside is not None:
                return inside
            if branch.side:
                sides.append(branch.side)
        return Narrowed(_reached_through(levels, Answer(culprit, tuple(sides))), levels)

    def _enter_among_skipped(self, levels: tuple[Level, ...]) -> Action | Contradiction | Narrowed:
        """A branch may be testable although the line that it joins is not."""
        level = levels[-1]
        for entrance, branch in self._branches_among_skipped(level):
            entered = dataclasses.replace(level, entrance=entrance, is_among_skipped=True)
            known = runs_around(level.posterior, level.line, level.interval, branch)
            inside = self._descend(branch, known, (*levels[:-1], entered))
            if isinstance(inside, Narrowed):
                is_cause = self._is_cause_of_change(inside, len(levels))
                if isinstance(is_cause, Batch):
                    return is_cause
                if not is_cause:
                    continue
            if inside is not None:
                return inside
        return Narrowed(self._ambiguous_answer(levels), levels)

    def _is_cause_of_change(self, found: Narrowed, depth: int) -> Batch | bool:
        """Whether what was found on the branch at that depth changed the line around it."""
        outer, branch = found.levels[depth - 1], found.levels[depth]
        is_at_an_end = branch.interval.after < 0 or branch.interval.up_to == branch.line.itself
        if is_at_an_end and branch is found.levels[-1]:
            # A change at either end of the branch could be that of any skipped point.
            return False
        entrance = outer.line.points[outer.entrance]
        failing = outer.line.points[outer.interval.up_to]
        if failing == outer.line.points[-1] and self._state.is_skipped(failing):
            # That line joins among skipped points too, and the revert is tested after those.
            return any(level.is_among_skipped for level in found.levels[: depth - 1])
        test = SequentialTest(found.levels[0].posterior, self._settings.confidence)
        return came_through(self._state, test, found.answer, entrance, failing)

    def _branches_among_skipped(self, level: Level) -> Iterator[tuple[int, Line]]:
        """Each with the position at which it joins the line, newest first."""
        line, up_to = level.line, level.interval.up_to
        skipped = level.posterior.observed.skipped
        if up_to - 1 not in skipped or reason_never_to_revert(self._state):
            return
        between = range(max(level.interval.after, 0) + 1, up_to)
        for position in (up_to, *reversed(between)):
            if position == line.itself:
                continue
            before = self._space.before(line, position)
            ends_inside = position in between or position in skipped
            for branch in self._space.branches_into(before, line.points[position]):
                fork = branch.points[0]
                forks_between = line.positions.get(fork, -1) in between
                # One that starts and ends in the stretch has most likely inherited its fault.
                if ends_inside and (forks_between or self._state.is_skipped(fork)):
                    continue
                # Most such branches are innocent, which one build of the tip shows.
                weight = _ODDS_OF_INNOCENT_BRANCH * len(branch.points)
                yield position, dataclasses.replace(branch, last_weight=weight)

    def _ambiguous_answer(self, levels: Sequence[Level]) -> Answer:
        places = [level.place for level in levels]
        between = places[-1].line.points[places[-1].after + 1 : places[-1].up_to]
        skipped = [point for point in between if self._state.evidence.at(point).skip_reason]
        answer = self._space.answer_among(places)
        return _reached_through(levels, dataclasses.replace(answer, skipped=tuple(skipped)))

    def _batch(
        self,
        line: Line,
        posterior: Posterior,
        planned: Sequence[PlannedProbe],
        at_hand: Collection[int],
    ) -> Batch:
        probes = [
            Probe(line.points[t.position], "search", t.runs, t.until_failure) for t in planned
        ]
        keep = [self._settings.good] if self._needs_good_build(posterior) else []
        if at_hand and posterior.is_flaky():
            reached = posterior.up_to(np.array(list(at_hand), dtype=float))
            doubt = dict(zip(at_hand, np.minimum(reached, 1 - reached).tolist(), strict=True))
            ranked = sorted(at_hand, key=doubt.__getitem__, reverse=True)
            keep += [line.points[p] for p in ranked if doubt[p] > _WORTH_KEEPING]
        low, high = posterior.quantiles(np.array([0.05, 0.95]))
        builds_left = math.ceil(math.log2(max(high - low, 1))) + 3
        return Batch(tuple(probes), tuple(keep), builds_left=builds_left)

    def _needs_good_build(self, posterior: Posterior) -> bool:
        """It serves the health check. A flaky search that never needed one has better uses."""
        if not posterior.is_flaky() or posterior.without_culprit > 0.05:
            return True
        if self._state.health.has_drifted:
            return True
        return self._state.health.has_seen_fault and not self._settings.has_health_command

    def _gives_up_on_culprit(self, posterior: Posterior) -> bool:
        if posterior.without_culprit < 0.5:
            return False
        spent = self._state.durations.run_count * self._state.durations.costs().run
        fails_at_good = self._state.evidence.at(self._settings.good).total.failures > 0
        is_over_budget = (
            spent > 4 * self._settings.triage_seconds and self._state.durations.run_count >= 40
        )
        return is_exhausted(self._state) or (fails_at_good and is_over_budget)

    def _no_culprit(self, posterior: Posterior) -> Action | Contradiction:
        good, bad = (self._state.evidence.at(e) for e in (self._settings.good, self._settings.bad))
        reason = (
            f"Both ends fail alike: the good end in {good.total.failures} of {good.total.runs} "
            f"runs, the bad end in {bad.total.failures} of {bad.total.runs}."
        )
        if self._settings.goal == "metric":
            return Contradiction("The ends measured differently at first, and alike later.")
        # Builds that share a cache or an install behave alike too.
        may_share = self._settings.has_build or has_shared_files(self._state.entries)
        if not self._state.is_restarted and (may_share or not self._are_ends_clean()):
            return Contradiction(reason)
        return Conclusion("no-culprit", reason, confidence=posterior.without_culprit)

    def _are_ends_clean(self) -> bool:
        ends = (self._settings.good, self._settings.bad)
        return all(self._state.evidence.at(end).clean_by_worker for end in ends)


def _reached_through(levels: Sequence[Level], answer: Answer) -> Answer:
    via = tuple(level.line.points[level.entrance] for level in levels[:-1])
    is_among_skipped = any(level.is_among_skipped for level in levels)
    return dataclasses.replace(answer, via=via, joins_among_skipped=is_among_skipped)
