"""The experiments that put a failing test in its class.

Each class rests on runs that agree: a test that fails by chance, at any rate, passes for
seed-dependent or order-dependent less than once in 4**REPEATS times.
"""

import random
from dataclasses import dataclass, field, replace
from typing import Literal

from gpusleuth.flake.experiments import Experiment, Run, RunPlan, Seeds
from gpusleuth.flake.history import FailingRun, TestHistory
from gpusleuth.flake.polluters import PolluterSearch
from gpusleuth.flake.results import TestClass
from gpusleuth.flake.suite import Suite
from gpusleuth.units import count

REPEATS = 6
#: This many failures without a pass make a test broken; fewer do where each costs a time limit.
BROKEN_AFTER = 30
_BROKEN_AFTER_HANGS = 10
#: Finds a failure that comes one time in ten, but for one time in a thousand.
_HUNT_RUNS = 66
_LOOP_ATTEMPTS = 300
_LOOP_ATTEMPTS_WITH_OTHERS = 60
#: A known failure is tried after its nearest predecessors first, then this many times as many.
_LADDER_STEP = 8

Pattern = Literal["fails", "passes", "mixed", "absent"]


@dataclass
class Classification:
    """Filled in as the experiments go, so that it holds what is known when they are cut short."""

    kind: TestClass = "undetermined"
    reason: str = ""
    polluters: list[str] = field(default_factory=list)
    passing_seeds: Seeds | None = None
    reproduce: str | None = None
    is_complete: bool = False


@dataclass
class Diagnosis:
    suite: Suite
    test: str
    history: TestHistory
    failing_run: FailingRun
    rng: random.Random
    #: Shared by all diagnoses: one polluter often has many victims.
    known_polluters: list[str]
    #: Shared too, since the whole suite may take long.
    runs_as_given: dict[RunPlan, Run] = field(default_factory=dict)
    classification: Classification = field(default_factory=Classification)

    def run(self) -> Experiment[None]:
        if self.history.has_passed_on_retry:
            self._conclude(
                "nondeterministic",
                "It failed, and passed when the runner tried it again in the same run.",
            )
        else:
            yield from self._experiment()
        self.classification.is_complete = True

    def _experiment(self) -> Experiment[None]:
        if self.suite.adapter.selection_changes_imports and not self.failing_run.is_own:
            yield from self._fails_as_given()
        alone = self._alone(self.failing_run.plan.seeds)
        is_plainly_broken = self.history.failures == self.history.runs >= self._broken_after
        pattern = yield from self._repeat(alone, 1 if is_plainly_broken else REPEATS)
        if is_plainly_broken and pattern == "passes":
            pattern = yield from self._repeat(alone, REPEATS)
        if pattern == "fails":
            yield from self._when_it_fails_alone(alone)
        elif pattern == "passes":
            yield from self._when_it_passes_alone(alone)
        elif pattern == "mixed":
            yield from self._conclude_chance(alone)
        else:
            self.classification.reason = (
                "It did not run when asked for by name: it is skipped, misspelt, or does not exist "
                "under that seed."
            )

    @property
    def _broken_after(self) -> int:
        return _BROKEN_AFTER_HANGS if self.history.has_timed_out else BROKEN_AFTER

    def _alone(self, seeds: Seeds) -> RunPlan:
        if self.test == self.suite.whole:
            return replace(self.failing_run.plan, seeds=seeds, is_shuffled=False, column=None)
        return RunPlan(seeds, only=(self.test,))

    def _repeat(self, plan: RunPlan, times: int) -> Experiment[Pattern]:
        seen = set()
        for _ in range(times):
            failed = (yield plan).failed(self.test)
            if failed is None:
                return "absent"
            seen.add(failed)
            if len(seen) > 1:
                return "mixed"
        return "fails" if True in seen else "passes"

    def _when_it_fails_alone(self, alone: RunPlan) -> Experiment[None]:
        yield from self._check_reproducer(alone)
        for _ in range(self._broken_after - self.history.failures):
            if self.history.passing is None:
                yield self._alone(Seeds.draw(self.rng))
        passing = self.history.passing
        if passing is None:
            seeds = len({self.suite.effective(seeds) for seeds in self.history.failing_seeds})
            under = f", under {count(seeds, 'seed')}" if self.suite.takes_seed else ""
            self._conclude("broken", f"It failed every time that it ran{under}, and alone too.")
            return
        pattern: Pattern = "fails"
        if self.suite.effective(passing.seeds) != self.suite.effective(alone.seeds):
            pattern = yield from self._repeat(self._alone(passing.seeds), REPEATS)
        # The last look at the failing seed rules out a machine that has merely recovered.
        if pattern == "passes" and (yield alone).failed(self.test):
            self.classification.passing_seeds = passing.seeds
            self._conclude(
                "seed-dependent",
                f"Run alone, it always fails at seed {self.suite.effective(alone.seeds).shown} "
                f"and always passes at seed {self.suite.effective(passing.seeds).shown}.",
            )
        elif pattern == "fails" and (yield from self._passes_with_others(passing, alone)):
            self._conclude(
                "order-dependent",
                "It always fails alone, and passes in some runs with other tests: it needs "
                "something that one of them sets up.",
            )
        elif pattern == "absent":
            self.classification.reason = (
                "It did not run alone under the seed at which it had passed."
            )
        else:
            yield from self._conclude_chance(alone)

    def _passes_with_others(self, passing: RunPlan, alone: RunPlan) -> Experiment[bool]:
        if replace(passing, seeds=alone.seeds, column=None, is_reproducer=False) == alone:
            return False
        pattern = yield from self._repeat(passing, REPEATS)
        is_steady = pattern == "passes" or (
            pattern == "mixed" and not self.suite.adapter.fixes_order
        )
        return is_steady and (yield from self._repeat(alone, REPEATS)) == "fails"

    def _when_it_passes_alone(self, alone: RunPlan) -> Experiment[None]:
        search = yield from self._polluter_search()
        if search is not None:
            others = yield from self._others_that_fail_it(search)
            if others and (yield from self._find_polluters(search, others, alone)):
                return
        if not self.failing_run.is_own and (yield from self._fails_as_given()):
            yield from self._when_it_passes_alone(alone)
            return
        for _ in range(_HUNT_RUNS):
            if (yield alone).failed(self.test):
                yield from self._conclude_chance(alone)
                return
        yield from self._when_it_never_fails_alone(search)

    def _fails_as_given(self) -> Experiment[bool]:
        """The user's whole command also imports the files of tests that come later."""
        plan = replace(self.failing_run.plan, only=None, column=None)
        if plan not in self.runs_as_given:
            self.runs_as_given[plan] = yield plan
        run = self.runs_as_given[plan]
        if run.failed(self.test):
            self.failing_run = FailingRun(plan, tuple(run.outcomes))
        return self.failing_run.is_own

    def _polluter_search(self) -> Experiment[PolluterSearch | None]:
        plan, order = self.failing_run.plan, self.failing_run.order
        if self.test == self.suite.whole:
            return None
        if order is None:
            # GoogleTest lists its tests unshuffled, so only a run tells their order.
            is_listed = not (plan.is_shuffled and self.suite.adapter.runner == "gtest")
            run = yield RunPlan(plan.seeds, plan.is_shuffled, is_listing=is_listed)
            order = tuple(run.outcomes)
        if self.test not in order:
            return None
        names = [name for name in order if name != self.suite.whole]
        return PolluterSearch(self.test, plan, names, fixes_order=self.suite.adapter.fixes_order)

    def _others_that_fail_it(self, search: PolluterSearch) -> Experiment[list[str] | None]:
        before = search.before
        tries = [[name] for name in self.known_polluters if name in before]
        if self.failing_run.is_own:
            tries.append(before)
            # Later tests can matter too: in parallel, or by what importing them does.
            if search.after:
                tries.append(before + search.after)
        else:
            size = _LADDER_STEP
            while size < len(before):
                tries.append(before[-size:])
                size *= _LADDER_STEP
            tries.append(before)
        for others in filter(None, tries):
            if (yield from search.fails_with(others)):
                return others
        return None

    def _find_polluters(
        self, search: PolluterSearch, others: list[str], alone: RunPlan
    ) -> Experiment[bool]:
        """Return whether the test has its class."""
        if not (yield from search.fails_with(others)):
            return False
        polluters = yield from search.narrow(others)
        assert search.failure is not None
        if len(polluters) > 1 and not (yield from search.fails_with(polluters)):
            return False
        plan, run = search.failure
        if (yield from self._repeat(plan, REPEATS)) != "fails" or (yield alone).failed(self.test):
            return False
        if run.outcomes[self.test] == "timed-out":
            without_it = yield replace(plan, only=tuple(polluters), last=None)
            if without_it.time_used > 0.5:
                self.classification.reason = (
                    "The time limit ran out during it, mostly on other tests."
                )
                return True
        ran = run.outcomes.keys() - {self.test, self.suite.whole}
        # A script may ignore the selection. CTest adds the fixtures that the chosen tests need.
        if ran <= set(polluters) or self.suite.adapter.runner == "ctest":
            self.classification.polluters = polluters
            self.known_polluters += [name for name in polluters if name not in self.known_polluters]
        after = " and ".join(self.classification.polluters[:3]) or "other tests"
        self._conclude("order-dependent", f"It passes alone, and always fails with {after}.")
        yield from self._check_reproducer(plan)
        return True

    def _when_it_never_fails_alone(self, search: PolluterSearch | None) -> Experiment[None]:
        passes = f"It passed {REPEATS + _HUNT_RUNS} times alone at the seed"
        if search and search.failure:
            plan = search.failure[0]
        elif self.failing_run.is_own:
            plan = self.failing_run.plan
        else:
            also = ", after its predecessors" if search and search.before else ""
            self.classification.reason = (
                f"The failure did not come back. {passes}{also}, and under the whole command: the "
                "build or machine may differ."
            )
            return
        plan = replace(plan, column=None) if self.suite.adapter.fixes_order else plan
        pattern = yield from self._repeat(plan, REPEATS)
        if pattern == "fails":
            self._conclude("order-dependent", f"{passes}, and always fails in one order of tests.")
            yield from self._check_reproducer(plan)
        elif pattern != "absent" and (self.suite.adapter.fixes_order or plan.only):
            self._conclude(
                "nondeterministic", f"The same seed and order gave both outcomes. {passes}."
            )
            yield from self._check_reproducer(replace(plan, attempts=_LOOP_ATTEMPTS_WITH_OTHERS))
        else:
            self.classification.reason = (
                f"{passes}, and the run in which it failed cannot be replayed."
            )

    def _conclude_chance(self, alone: RunPlan) -> Experiment[None]:
        self._conclude("nondeterministic", "Run alone at one seed, it both passes and fails.")
        yield from self._check_reproducer(replace(alone, attempts=_LOOP_ATTEMPTS))

    def _conclude(self, kind: TestClass, reason: str) -> None:
        self.classification.kind, self.classification.reason = kind, reason

    def _check_reproducer(self, plan: RunPlan) -> Experiment[None]:
        run = yield replace(plan, is_reproducer=True, hangs=self.history.has_timed_out)
        if run.failed(self.test):
            self.classification.reproduce = run.command
