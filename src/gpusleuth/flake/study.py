"""The plan of the whole: sweep, diagnose the failures, sweep on, and find a seed for CI."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Progress
from gpusleuth.flake.adapters import LineFormatAdapter
from gpusleuth.flake.diagnosis import BROKEN_AFTER, Classification, Diagnosis
from gpusleuth.flake.executor import Executor
from gpusleuth.flake.experiments import Experiment, Run, RunPlan, Seeds
from gpusleuth.flake.history import FailingRun
from gpusleuth.flake.sweep import run_each_test
from gpusleuth.units import count

_PASSING_SEED_TRIES = 3
_FEWEST_SPOILED = 3
#: Once tests have failed, the sweep may take this part of the budget before they are diagnosed.
_SWEEP_SHARE = 0.25


@dataclass
class Study:
    executor: Executor
    #: Draws the sweep's seeds and nothing else, so that they do not depend on what fails.
    rng: random.Random
    listener: Listener
    sweep_runs: int
    #: The first run's seeds.
    seeds: Seeds
    only: Sequence[str] = ()
    known: dict[str, FailingRun] = field(default_factory=dict)
    classifications: dict[str, Classification] = field(default_factory=dict)
    passing: tuple[Seeds, str] | None = None
    _polluters: list[str] = field(default_factory=list)
    _diagnosed_from: dict[str, FailingRun] = field(default_factory=dict)
    _runs_as_given: dict[RunPlan, Run] = field(default_factory=dict)
    _columns: int = 0
    _chosen: set[str] | None = None

    def run(self) -> None:
        self._first_run()
        if self.known:
            self._diagnose()
        # Failures are diagnosed early, so that an interrupted study has something to show.
        for goal in (min(BROKEN_AFTER, self.sweep_runs), self.sweep_runs):
            while self._columns < goal and self._swept_tests() != () and not self._is_hopeless():
                self._sweep(goal)
                self._require_a_test()
                self._diagnose()
        self._require_a_test()
        self.executor.carry_out([self._run_with_the_others()], lambda: None)
        self._diagnose()
        self.executor.carry_out([self._find_passing_seed()], lambda: None)

    def is_judged(self, name: str) -> bool:
        """A test that ran only as a possible polluter of a chosen one gets no class."""
        return (
            self._chosen is None
            or name in self._chosen
            or bool(self.executor.history.tests[name].sweep)
        )

    def _rng_for(self, test: str) -> random.Random:
        return random.Random(f"{self.seeds} {self._columns} {test}")

    def _first_run(self) -> None:
        """It is in the user's own order, and shows which runner the command is."""
        self.listener.progress(Progress("Running the tests for the first time"))
        suite, history = self.executor.suite, self.executor.history
        plan = RunPlan(self.seeds, only=tuple(self.only) or None, column=None if self.known else 0)
        self._columns = 0 if self.known else 1
        self.executor.carry_out([run_each_test(suite, history, plan)], lambda: None)
        if self.only and suite.adapter.runner is None:
            self._require_the_chosen_tests()
            suite.warn("The command is one test to gpusleuth, so none can be chosen.")
            self.known = {suite.whole: next(iter(self.known.values()))} if self.known else {}
            self.only = ()
        ran = [name for name, test in history.tests.items() if test.runs]
        self._chosen = {*ran, *self.known} if self.only else None
        # A name may stand for several tests, as a file or a function with parameters does.
        known = {}
        for name, failing_run in self.known.items():
            is_group = any(test.startswith((f"{name}::", f"{name}[")) for test in ran)
            if name in ran or not is_group:
                known[name] = failing_run
        self.known = known
        # Under another seed, or asked for one by one, tests may yet turn up.
        if len(self.known) == 1 or not (self.known or suite.has_data_seed):
            self._require_a_test()

    def _require_the_chosen_tests(self) -> None:
        """A pass of the whole command says nothing of a test that it does not run."""
        reply = self.executor.last_reply
        if not reply or not reply.log.tests or reply.log.unnamed_passes or not reply.exit.ok:
            return
        for name in self.only:
            meant = [t for t in reply.log.tests if name in t.name or fnmatchcase(t.name, name)]
            # Bazel names its targets, and not the tests inside them.
            is_hidden = not meant and "bazel" in reply.log.runners
            if not is_hidden and all(test.outcome == "skipped" for test in meant):
                raise InputError(f"{name} did not run.", "It is skipped, or its name is misspelt.")

    def _run_with_the_others(self) -> Experiment[None]:
        """pytest imports only the files of the chosen tests, and another file may break them."""
        suite, tests = self.executor.suite, self.executor.history.tests
        clean = [name for name in self._chosen or () if not tests[name].failures]
        if self.known or not set(clean) - {suite.whole}:
            return
        if suite.adapter.runner == "pytest":
            yield RunPlan(self.seeds)
        elif not isinstance(suite.adapter, LineFormatAdapter):
            suite.warn("Only the chosen tests ran, so a failure that others cause could not show.")

    def _is_hopeless(self) -> bool:
        """More runs on a machine that has spoiled every one so far would tell nothing."""
        tests = self.executor.history.tests
        has_run = any(
            test.runs for name, test in tests.items() if name != self.executor.suite.whole
        )
        spoiled = any(
            len(test.troubles) >= _FEWEST_SPOILED and not test.runs for test in tests.values()
        )
        return spoiled and not has_run

    def _require_a_test(self) -> None:
        suite, reply = self.executor.suite, self.executor.last_reply
        tests = self.executor.history.tests
        if any(test.troubles for test in tests.values()):
            return
        ran = {name for name, test in tests.items() if test.runs}
        has_died = reply is not None and bool(reply.exit.timed_out or reply.exit.signal_name)
        if ran - {suite.whole} or (ran and (has_died or suite.adapter.runner is None)):
            return
        chosen = f" of those chosen ({', '.join(self.only[:3])})" if self.only else ""
        raise InputError(
            f"No test ran{chosen}. {reply.last_line if reply else ''}".strip(),
            "Check the command and the tests' names. A seed can decide which tests exist.",
        )

    def _swept_tests(self) -> tuple[str, ...] | None:
        """Without its polluter, the runs of a known victim would tell nothing."""
        if not self.only:
            return None
        victims = set()
        for name, classification in self.classifications.items():
            if name in self.known and classification.polluters:
                victims.add(name)
        return tuple(name for name in self.only if name not in victims)

    def _sweep(self, goal: int) -> None:
        executor, started, first = self.executor, time.monotonic(), self._columns
        share = None if executor.deadline is None else _SWEEP_SHARE * (executor.deadline - started)

        def runs() -> Iterator[Experiment[None]]:
            while self._columns < goal:
                is_late = share is not None and time.monotonic() - started > share
                if is_late and self._columns > first and self._unexplained():
                    return
                plan = RunPlan(
                    Seeds.draw(self.rng), True, self._swept_tests(), column=self._columns
                )
                self._columns += 1
                yield run_each_test(executor.suite, executor.history, plan)

        def show() -> None:
            done = len(executor.history.columns)
            pace = (time.monotonic() - started) / max(1, done - first)
            failing = sum(test.failures > 0 for test in executor.history.tests.values())
            activity = f"Sweeping: {count(failing, 'test')} failed so far"
            self.listener.progress(
                Progress(activity, done, self.sweep_runs, pace * (self.sweep_runs - done))
            )

        executor.carry_out(runs(), show)

    def _unexplained(self) -> dict[str, FailingRun]:
        """Tests with a failure that no classification explains, or with a pass that refutes one."""
        unexplained = {
            name: known for name, known in self.known.items() if name not in self.classifications
        }
        for name, test in self.executor.history.tests.items():
            classification = self.classifications.get(name)
            if test.failure is None or name in unexplained or not self.is_judged(name):
                continue
            if (
                classification is None
                or (classification.kind == "broken" and test.passing is not None)
                or (classification.kind == "undetermined" and not self._diagnosed_from[name].is_own)
            ):
                unexplained[name] = test.failure
        return unexplained

    def _diagnose(self) -> None:
        unexplained = self._unexplained()

        def diagnoses() -> Iterator[Experiment[None]]:
            for name, failing_run in unexplained.items():
                history = self.executor.history.tests[name]
                diagnosis = Diagnosis(
                    self.executor.suite,
                    name,
                    history,
                    failing_run,
                    self._rng_for(name),
                    self._polluters,
                    self._runs_as_given,
                )
                self.classifications[name], self._diagnosed_from[name] = (
                    diagnosis.classification,
                    failing_run,
                )
                yield diagnosis.run()

        def show() -> None:
            begun = [name for name in unexplained if name in self.classifications]
            under_way = [name for name in begun if not self.classifications[name].is_complete]
            if under_way:
                done = len(begun) - len(under_way)
                self.listener.progress(
                    Progress(f"Rerunning {under_way[0]}", done, len(unexplained))
                )

        self.executor.carry_out(diagnoses(), show)

    def _find_passing_seed(self) -> Experiment[None]:
        """CI runs the tests in their own order, so a seed from a shuffled run is tried in that."""
        history, kinds = self.executor.history, ("seed-dependent", "order-dependent")
        curable = [
            name
            for name, classification in self.classifications.items()
            if classification.kind in kinds
        ]
        if not curable or not self.executor.suite.takes_seed:
            return
        clean = history.plans_without_failure(curable)
        plans = [replace(plan, is_shuffled=False) for plan in clean[:_PASSING_SEED_TRIES]]
        if clean and self.executor.suite.adapter.fixes_order:
            # As a last resort, a shuffled order that can be replayed.
            plans.append(clean[0])
        for plan in plans:
            plan = replace(plan, column=None, without=())
            run = yield plan
            outcomes = [run.failed(name) for name in curable]
            if False in outcomes and True not in outcomes:
                self.passing = (
                    plan.seeds,
                    self.executor.suite.line(replace(plan, is_reproducer=True), None),
                )
                return
