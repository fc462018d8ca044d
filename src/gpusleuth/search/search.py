"""Decide a run's next action from its ledger. Pure: the same record gives the same decision."""

import dataclasses
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpusleuth.search import controls
from gpusleuth.search.actions import Action, Batch, Behaviour, Conclusion, Contradiction, Probe
from gpusleuth.search.answers import Answer, Proved
from gpusleuth.search.bayes import planner
from gpusleuth.search.bayes.planner import Interval, PlannedProbe
from gpusleuth.search.bayes.posterior import Posterior
from gpusleuth.search.entries import Built, RestartedClean, has_shared_files
from gpusleuth.search.evidence import workers
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Line, Place, Point
from gpusleuth.search.proof.behaviour import Comparison
from gpusleuth.search.proof.fresh_runs import prove
from gpusleuth.search.proof.isolation_checks import details
from gpusleuth.search.proof.revert_check import RevertCheck
from gpusleuth.search.proof.sequential import SequentialTest
from gpusleuth.search.space import SearchSpace
from gpusleuth.search.tallies import OuterRuns, posterior_for, runs_around
from gpusleuth.search.triage import triage
from gpusleuth.search.verdicts import renames

#: A run that gets this far ends with the range that it has narrowed down.
MOST_RUNS = 5000
#: No model of a real test deserves more belief than this.
_HIGHEST_CONFIDENCE = 0.9999
_WORTH_KEEPING = 0.001
_MOST_RESTARTS = 3
_ODDS_OF_INNOCENT_BRANCH = 2.0


@dataclass(frozen=True)
class _Level:
    line: Line
    known: OuterRuns
    posterior: Posterior
    interval: Interval
    #: The position of the point that the next level looks inside.
    entrance: int

    @property
    def place(self) -> Place:
        return Place(self.line, self.interval.after, self.entrance)


class Search:
    def __init__(self, state: SearchState, width: int = 1) -> None:
        self._state = state
        self._settings = state.settings
        self._most_at_once = width

    @property
    def _space(self) -> SearchSpace:
        return self._state.space_left()

    @property
    def _width(self) -> int:
        return 1 if self._state.health.one_at_a_time else self._most_at_once

    def decide(self, built: Collection[Point]) -> Action:
        """`built` holds the points that can be tested now, with builds that count."""
        action = controls.settle_open_check(self._state) or self._next_step(built)
        if isinstance(action, Contradiction):
            return self._start_over(action.reason)
        if isinstance(action, Conclusion) and action.status in ("no-culprit", "bad-passes"):
            return self._unless_untested(action)
        if not isinstance(action, Batch):
            return action
        probes = action.probes[:1] if self._state.health.one_at_a_time else action.probes
        return dataclasses.replace(action, probes=tuple(map(self._completed, probes)))

    def _unless_untested(self, alike: Conclusion) -> Conclusion:
        if not (reasons := details(self._state.entries, "unused")):
            return alike
        return Conclusion(
            "no-tests", f"The ends behave alike, but that shows nothing. {reasons[0]}"
        )

    def _completed(self, probe: Probe) -> Probe:
        """With what the state of the run asks of every probe."""
        state = self._state
        if probe.purpose == "health":
            return probe
        seed, worker = probe.seed, probe.worker
        if state.criterion and probe.purpose in ("search", "confirm", "revert", "compare"):
            seed = state.criterion.seed
        if state.health.one_at_a_time:
            worker = worker or state.health.passing_worker
        fresh = probe.fresh or state.is_restarted
        clean = probe.clean or fresh or self._settings.always_clean
        if state.private_builds_work is False:
            fresh = clean = False
        return dataclasses.replace(
            probe,
            clean=clean,
            fresh=fresh,
            built_since=max(probe.built_since, state.oldest_usable_build),
            seed=seed,
            worker=worker,
        )

    def _start_over(self, reason: str) -> Action:
        """A stale build, a cache or shared state may have misled, unless the machine did."""
        state = self._state
        if not self._settings.is_deterministic and state.health.last_sound_control < max(
            state.counted, default=-1
        ):
            control = controls.control(state)
            return dataclasses.replace(control, probes=(self._completed(control.probes[0]),))
        if state.restarts >= _MOST_RESTARTS or state.private_builds_work is False:
            return self._whole_range(f"{reason} Searching again did not help.")
        return RestartedClean(
            f"{reason} The search was repeated, with each {state.space.noun} built from clean at a "
            "new path and with no cache."
        )

    def _next_step(self, built: Collection[Point]) -> Action | Contradiction:
        if self._state.criterion is None:
            action = triage(self._state)
            return self._with_early_builds(action) if isinstance(action, Batch) else action
        if disagreement := workers.describe_disagreement(self._state):
            return self._whole_range(disagreement)
        if trial := controls.try_private_build(self._state):
            return trial
        if retries := self._retries():
            return Batch(retries[: self._width], keep=(self._settings.good, *built))
        return self._answer(built, with_confirmation=False)

    def _answer(
        self, built: Collection[Point], *, with_confirmation: bool
    ) -> Action | Contradiction:
        state = self._state
        found = self._descend(state.main_line(), OuterRuns(), (), built, with_confirmation)
        if not isinstance(found, tuple):
            assert found is not None
            return found
        answer, levels = found
        if self._is_exhausted():
            reason = f"It was not settled in {MOST_RUNS:,} runs."
            if state.is_restarted or state.reverted:
                # The runs have contradicted each other, so the narrower range is no surer.
                return self._whole_range(reason)
            return Conclusion("ambiguous", reason, answer)
        if doubt := self._doubt_about_rename(answer):
            return self._whole_range(doubt)
        if not answer.candidates:
            answer = self._space.to_prove(answer)
        test = SequentialTest(levels[0].posterior, self._settings.confidence)
        checks = prove(state, answer, test)
        if isinstance(checks, Conclusion):
            if state.reverted:
                return RevertCheck(state, test).without_further_culprit(answer)
            return self._whole_range(checks.reason)
        if not isinstance(checks, tuple):
            return checks
        confidence = self._confidence(levels)
        if answer.candidates and state.reverted:
            return RevertCheck(state, test).without_further_culprit(answer)
        if answer.candidates:
            return RevertCheck(state, test).for_candidates(Proved(answer, confidence, checks))
        if confidence < self._settings.confidence and not with_confirmation:
            # The proof's runs agreed on the whole, but raised a doubt about a neighbour.
            return self._answer(built, with_confirmation=True)
        action = RevertCheck(state, test).decide(Proved(answer, confidence, checks))
        return self._with_comparisons(action, test) if isinstance(action, Conclusion) else action

    def _with_comparisons(self, conclusion: Conclusion, test: SequentialTest) -> Action:
        assert conclusion.answer is not None
        comparison, space = Comparison(self._state, test, "compare"), self._state.space
        compared: dict[Point, Behaviour] = {}
        unbuilt: set[Point] = set()
        while point := space.next_to_compare(conclusion.answer, compared, unbuilt):
            behaviour = comparison.behaviour_of(point)
            if isinstance(behaviour, Batch):
                return behaviour
            compared[point] = behaviour
            if behaviour == "neither" and self._state.failed_builds_at(point):
                unbuilt.add(point)
        if reason := space.refutation(conclusion.answer, compared):
            conclusion = Conclusion("ambiguous", reason, conclusion.answer)
        return dataclasses.replace(conclusion, compared=compared, unbuilt=frozenset(unbuilt))

    def _doubt_about_rename(self, answer: Answer) -> str | None:
        state = self._state
        if not (state.criterion and state.criterion.former_names):
            return None
        old, new = ([ran.outcome for ran in state.runs_at(p)] for p in (answer.old[0], answer.new))
        passing, failing = (new, old) if self._settings.find_fix else (old, new)
        former = state.criterion.former_names
        return renames.doubt(former, passing, failing, is_next=not answer.candidates)

    def _is_exhausted(self) -> bool:
        return self._state.durations.run_count >= MOST_RUNS

    def _whole_range(self, reason: str) -> Conclusion:
        line = self._state.space.line(whole=True)
        everything = Place(line, 0, len(line.points) - 1)
        return Conclusion("ambiguous", reason, self._state.space.answer_among([everything]))

    def _with_early_builds(self, batch: Batch) -> Batch:
        """While the good end builds, idle workers build the bad end and some points between."""
        ends, line = (
            (self._settings.good, self._settings.bad),
            self._state.main_line(),
        )
        if self._width == 1 or any(isinstance(entry, Built) for entry in self._state.entries):
            return dataclasses.replace(batch, keep=(*ends, *self._early_builds()))
        cuts = np.linspace(0, len(line.points) - 1, self._width).round().astype(int).tolist()
        others = dict.fromkeys([ends[1], *(line.points[cut] for cut in cuts[1:-1])])
        others.pop(ends[0], None)
        return Batch((*batch.probes, *(Probe(point, "triage", runs=0) for point in others)))

    def _early_builds(self) -> list[Point]:
        first = self._state.entries[: 2 * self._width] if self._width > 1 else []
        return [entry.point for entry in first if isinstance(entry, Built)]

    def _retries(self) -> tuple[Probe, ...]:
        """A build may have failed because of what an earlier one left, so it starts afresh."""
        probes = []
        for point, evidence in self._state.evidence.items():
            if not evidence.skipped_tries or evidence.skip_reason or point in self._state.marks:
                continue
            miss = evidence.skipped_tries[-1].seen
            # The proof and the revert check make their own retries.
            if miss.purpose not in ("confirm", "revert", "compare"):
                rebuild = isinstance(miss, Built) or self._settings.goal == "build"
                probes.append(Probe(point, "search", clean=rebuild))
        return tuple(probes)

    def _descend(
        self,
        line: Line,
        known: OuterRuns,
        outer: tuple[_Level, ...],
        built: Collection[Point],
        with_confirmation: bool,
    ) -> Action | Contradiction | tuple[Answer, tuple[_Level, ...]] | None:
        """None when the culprit is not among the points that this line brought in."""
        posterior = posterior_for(self._state, line, known, with_confirmation=with_confirmation)
        # The levels share the chance of a wrong answer that the user allows.
        confidence = 1 - (1 - self._settings.confidence) / 2 ** (len(outer) + 1)
        at_hand = {line.positions[point] for point in built if point in line.positions}
        costs = self._state.durations.costs()
        step = planner.plan(
            posterior, at_hand, costs, confidence, self._width, is_final=with_confirmation
        )
        if isinstance(step, planner.NoCulprit) or self._gives_up_on_culprit(posterior):
            return self._no_culprit(posterior)
        if isinstance(step, list) and not self._is_exhausted():
            return self._batch(line, posterior, step, at_hand)
        interval = (
            planner.credible_interval(posterior, confidence) if isinstance(step, list) else step
        )
        levels = (*outer, _Level(line, known, posterior, interval, interval.up_to))
        is_single = interval.up_to - interval.after == 1
        if is_single and interval.up_to == line.itself:
            return None
        if interval.up_to == 0 or self._is_exhausted():
            return self._ambiguous_answer(levels), levels
        if is_single:
            return self._enter(levels, built, with_confirmation)
        return self._enter_among_skipped(levels, built, with_confirmation)

    def _enter(
        self, levels: tuple[_Level, ...], built: Collection[Point], with_confirmation: bool
    ) -> Action | Contradiction | tuple[Answer, tuple[_Level, ...]]:
        level = levels[-1]
        culprit = level.line.points[level.interval.up_to]
        sides = [self._space.before(level.line, level.interval.up_to)]
        for branch in self._space.lines_inside(sides[0], culprit):
            known = runs_around(level.posterior, level.line, level.interval, branch)
            inside = self._descend(branch, known, levels, built, with_confirmation)
            if inside is not None:
                return inside
            if branch.side:
                sides.append(branch.side)
        return Answer(culprit, tuple(sides), via=_via(levels)), levels

    def _enter_among_skipped(
        self, levels: tuple[_Level, ...], built: Collection[Point], with_confirmation: bool
    ) -> Action | Contradiction | tuple[Answer, tuple[_Level, ...]]:
        """A branch may be testable although the line that it joins is not."""
        level = levels[-1]
        for entrance, branch in self._branches_among_skipped(level):
            entered = (*levels[:-1], dataclasses.replace(level, entrance=entrance))
            known = runs_around(level.posterior, level.line, level.interval, branch)
            inside = self._descend(branch, known, entered, built, with_confirmation)
            if isinstance(inside, tuple):
                _, inner_levels = inside
                interval = inner_levels[len(levels)].interval
                # A change at either end of the branch could be that of any skipped point.
                if interval.after < 0 or interval.up_to == branch.itself:
                    continue
            if inside is not None:
                return inside
        return self._ambiguous_answer(levels), levels

    def _branches_among_skipped(self, level: _Level) -> Iterator[tuple[int, Line]]:
        """Each with the position at which it joins the line, newest first."""
        line, up_to = level.line, level.interval.up_to
        skipped = level.posterior.observed.skipped
        between = range(max(level.interval.after, 0) + 1, up_to)
        if up_to - 1 not in skipped:
            return
        is_tried_in_full = all(position in skipped for position in between)
        for position in (up_to, *reversed(between)) if is_tried_in_full else (up_to,):
            if position == line.itself:
                continue
            before = self._space.before(line, position)
            for branch in self._space.lines_inside(before, line.points[position]):
                # One that starts and ends in the stretch has most likely inherited its fault.
                is_doomed = position in skipped and self._state.is_skipped(branch.points[0])
                if branch.side and not is_doomed:
                    # Most such branches are innocent, which one build of the tip shows.
                    weight = _ODDS_OF_INNOCENT_BRANCH * len(branch.points)
                    yield position, dataclasses.replace(branch, last_weight=weight)

    def _ambiguous_answer(self, levels: Sequence[_Level]) -> Answer:
        places = [level.place for level in levels]
        between = places[-1].line.points[places[-1].after + 1 : places[-1].up_to]
        skipped = [point for point in between if self._state.evidence.at(point).skip_reason]
        answer = self._space.answer_among(places)
        return dataclasses.replace(answer, via=_via(levels), skipped=tuple(skipped))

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
        return self._is_exhausted() or (fails_at_good and is_over_budget)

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

    def _confidence(self, levels: Sequence[_Level]) -> float:
        chances = [
            posterior_for(self._state, level.line, level.known, with_confirmation=True).between(
                level.interval.after, level.interval.up_to
            )
            for level in levels
        ]
        return min(math.prod(chances), max(_HIGHEST_CONFIDENCE, self._settings.confidence))


def _via(levels: Sequence[_Level]) -> tuple[Point, ...]:
    return tuple(level.line.points[level.entrance] for level in levels[:-1])
