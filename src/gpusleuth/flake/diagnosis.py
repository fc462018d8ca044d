"""The experiments that put a failing test in its class.

Each class rests on runs that agree: a test that fails by chance, at any rate, passes for
seed-dependent or order-dependent less than once in 4**REPEATS times.
"""

import random
from dataclasses import dataclass, field, replace
from typing import Literal

from gpusleuth.flake.company import Company
from gpusleuth.flake.history import Sighting, TestHistory
from gpusleuth.flake.results import TestClass
from gpusleuth.flake.suite import Suite
from gpusleuth.flake.trials import Experiment, Seeds, Trial
from gpusleuth.units import count

REPEATS = 6
#: This many failures without a pass make a test broken; fewer do where each costs a time limit.
BROKEN_AFTER = 30
_BROKEN_AFTER_HANGS = 10
#: Finds a failure that comes one time in ten, but for one time in a thousand.
_HUNT_RUNS = 66
_LOOP_ATTEMPTS = 300
_LOOP_ATTEMPTS_IN_COMPANY = 60
#: A known failure is tried after its nearest predecessors first, then this many times as many.
_LADDER_STEP = 8

Pattern = Literal["fails", "passes", "mixed", "absent"]


@dataclass
class Finding:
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
    sighting: Sighting
    rng: random.Random
    #: Shared by all diagnoses: one polluter often has many victims.
    known_polluters: list[str]
    finding: Finding = field(default_factory=Finding)

    def run(self) -> Experiment[None]:
        alone = self._alone(self.sighting.trial.seeds)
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
            self.finding.reason = (
                "It did not run when asked for by name: it is skipped, misspelt, or does not exist "
                "under that seed."
            )
        self.finding.is_complete = True

    @property
    def _broken_after(self) -> int:
        return _BROKEN_AFTER_HANGS if self.history.has_timed_out else BROKEN_AFTER

    def _alone(self, seeds: Seeds) -> Trial:
        if self.test == self.suite.whole:
            return replace(self.sighting.trial, seeds=seeds, is_shuffled=False, column=None)
        return Trial(seeds, only=(self.test,))

    def _repeat(self, trial: Trial, times: int) -> Experiment[Pattern]:
        seen = set()
        for _ in range(times):
            failed = (yield trial).failed(self.test)
            if failed is None:
                return "absent"
            seen.add(failed)
            if len(seen) > 1:
                return "mixed"
        return "fails" if True in seen else "passes"

    def _when_it_fails_alone(self, alone: Trial) -> Experiment[None]:
        yield from self._check_reproducer(alone)
        for _ in range(self._broken_after - self.history.failures):
            if self.history.passing is None:
                yield self._alone(Seeds.draw(self.rng))
        passing = self.history.passing
        if passing is None:
            seeds = len({self.suite.effective(seeds) for seeds in self.history.failing_seeds})
            under = f", under {count(seeds, 'seed')}" * self.suite.takes_seed
            self._conclude("broken", f"It failed every time that it ran{under}, and alone too.")
            return
        is_same = self.suite.effective(passing.seeds) == self.suite.effective(alone.seeds)
        pattern = (
            "fails" if is_same else (yield from self._repeat(self._alone(passing.seeds), REPEATS))
        )
        # The last look at the failing seed rules out a machine that has merely recovered.
        if pattern == "passes" and (yield alone).failed(self.test):
            self.finding.passing_seeds = passing.seeds
            self._conclude(
                "seed-dependent",
                f"Run alone, it always fails at seed {self.suite.effective(alone.seeds).shown} "
                f"and always passes at seed {self.suite.effective(passing.seeds).shown}.",
            )
        elif pattern == "fails" and (yield from self._passes_in_company(passing, alone)):
            self._conclude(
                "order-dependent",
                "It always fails alone, and passes in some runs with other tests: it needs "
                "something that one of them sets up.",
            )
        elif pattern == "absent":
            self.finding.reason = "It did not run alone under the seed at which it had passed."
        else:
            yield from self._conclude_chance(alone)

    def _passes_in_company(self, passing: Trial, alone: Trial) -> Experiment[bool]:
        if replace(passing, seeds=alone.seeds, column=None, is_reproducer=False) == alone:
            return False
        pattern = yield from self._repeat(passing, REPEATS)
        is_steady = pattern == "passes" or (
            pattern == "mixed" and not self.suite.steering.fixes_order
        )
        return is_steady and (yield from self._repeat(alone, REPEATS)) == "fails"

    def _when_it_passes_alone(self, alone: Trial) -> Experiment[None]:
        company = yield from self._company()
        others = (yield from self._failing_company(company)) if company else None
        if company and others and (yield from self._find_polluters(company, others, alone)):
            return
        for _ in range(_HUNT_RUNS):
            if (yield alone).failed(self.test):
                yield from self._conclude_chance(alone)
                return
        yield from self._when_it_never_fails_alone(company)

    def _company(self) -> Experiment[Company | None]:
        trial, order = self.sighting.trial, self.sighting.order
        if self.test == self.suite.whole:
            return None
        if order is None:
            # GoogleTest lists its tests unshuffled, so only a run tells their order.
            is_listed = not (trial.is_shuffled and self.suite.steering.runner == "gtest")
            order = tuple(
                (yield Trial(trial.seeds, trial.is_shuffled, is_listing=is_listed)).outcomes
            )
        if self.test not in order:
            return None
        names = [name for name in order if name != self.suite.whole]
        return Company(self.test, trial, names, fixes_order=self.suite.steering.fixes_order)

    def _failing_company(self, company: Company) -> Experiment[list[str] | None]:
        before = company.before
        tries = [[name] for name in self.known_polluters if name in before]
        if self.sighting.is_own:
            # Later tests can matter too: in parallel, or by what importing them does.
            tries += [before, before + company.after] if company.after else [before]
        else:
            sizes = [_LADDER_STEP**power for power in range(1, 8)]
            tries += [*(before[-size:] for size in sizes if size < len(before)), before]
        for others in filter(None, tries):
            if (yield from company.fails_with(others)):
                return others
        return None

    def _find_polluters(
        self, company: Company, others: list[str], alone: Trial
    ) -> Experiment[bool]:
        """Return whether the test has its class."""
        if not (yield from company.fails_with(others)):
            return False
        polluters = yield from company.narrow(others)
        assert company.failure is not None
        if len(polluters) > 1 and not (yield from company.fails_with(polluters)):
            return False
        trial, run = company.failure
        if (yield from self._repeat(trial, REPEATS)) != "fails" or (yield alone).failed(self.test):
            return False
        if run.outcomes[self.test] == "timed-out":
            without_it = yield replace(trial, only=tuple(polluters), last=None)
            if without_it.time_used > 0.5:
                self.finding.reason = "The time limit ran out during it, mostly on other tests."
                return True
        ran = run.outcomes.keys() - {self.test, self.suite.whole}
        # A script may ignore the selection. CTest adds the fixtures that the chosen tests need.
        if ran <= set(polluters) or self.suite.steering.runner == "ctest":
            self.finding.polluters = polluters
            self.known_polluters += [name for name in polluters if name not in self.known_polluters]
        after = " and ".join(self.finding.polluters[:3]) or "other tests"
        self._conclude("order-dependent", f"It passes alone, and always fails with {after}.")
        yield from self._check_reproducer(trial)
        return True

    def _when_it_never_fails_alone(self, company: Company | None) -> Experiment[None]:
        passes = f"It passed {REPEATS + _HUNT_RUNS} times alone at the seed"
        if company and company.failure:
            trial = company.failure[0]
        elif self.sighting.is_own:
            trial = self.sighting.trial
        else:
            also = ", and after its predecessors" if company and company.before else ""
            self.finding.reason = (
                f"The failure did not come back. {passes}{also}: the build or machine may differ."
            )
            return
        trial = replace(trial, column=None) if self.suite.steering.fixes_order else trial
        pattern = yield from self._repeat(trial, REPEATS)
        if pattern == "fails":
            self._conclude("order-dependent", f"{passes}, and always fails in one order of tests.")
            yield from self._check_reproducer(trial)
        elif pattern != "absent" and (self.suite.steering.fixes_order or trial.only):
            self._conclude(
                "nondeterministic", f"The same seed and order gave both outcomes. {passes}."
            )
            yield from self._check_reproducer(replace(trial, attempts=_LOOP_ATTEMPTS_IN_COMPANY))
        else:
            self.finding.reason = f"{passes}, and the run in which it failed cannot be replayed."

    def _conclude_chance(self, alone: Trial) -> Experiment[None]:
        self._conclude("nondeterministic", "Run alone at one seed, it both passes and fails.")
        yield from self._check_reproducer(replace(alone, attempts=_LOOP_ATTEMPTS))

    def _conclude(self, kind: TestClass, reason: str) -> None:
        self.finding.kind, self.finding.reason = kind, reason

    def _check_reproducer(self, trial: Trial) -> Experiment[None]:
        run = yield replace(trial, is_reproducer=True, hangs=self.history.has_timed_out)
        if run.failed(self.test):
            self.finding.reproduce = run.command
