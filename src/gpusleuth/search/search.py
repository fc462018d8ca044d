"""Decide a run's next action from its ledger. Pure: the same record gives the same decision."""

import dataclasses
from collections.abc import Collection

import numpy as np

from gpusleuth.search import controls
from gpusleuth.search.actions import Action, Batch, Behaviour, Conclusion, Contradiction, Probe
from gpusleuth.search.answers import Answer, Proved
from gpusleuth.search.entries import Built, RestartedClean
from gpusleuth.search.evidence import workers
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.narrowing import MOST_RUNS, Narrowed, Narrowing, is_exhausted
from gpusleuth.search.points import Place, Point
from gpusleuth.search.proof.behaviour import Comparison
from gpusleuth.search.proof.fresh_runs import prove
from gpusleuth.search.proof.isolation_checks import details
from gpusleuth.search.proof.revert_check import RevertCheck
from gpusleuth.search.proof.sequential import SequentialTest
from gpusleuth.search.space import SearchSpace
from gpusleuth.search.triage import triage
from gpusleuth.search.verdicts import renames

_MOST_RESTARTS = 3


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
        narrowing = Narrowing(state, self._width, built, with_confirmation=with_confirmation)
        found = narrowing.decide()
        if not isinstance(found, Narrowed):
            return found
        answer, levels = found.answer, found.levels
        if is_exhausted(state):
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
        confidence = narrowing.confidence(levels)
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
