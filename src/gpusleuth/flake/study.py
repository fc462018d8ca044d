"""The plan of the whole: sweep, diagnose the suspects, sweep on, and find a seed for CI."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Progress
from gpusleuth.flake.diagnosis import BROKEN_AFTER, Diagnosis, Finding
from gpusleuth.flake.history import Sighting
from gpusleuth.flake.lab import Lab
from gpusleuth.flake.sweep import run_each_test
from gpusleuth.flake.trials import Experiment, Seeds, Trial
from gpusleuth.units import count

_PASSING_SEED_TRIES = 3
#: Once there are suspects, the sweep may take this part of the budget before they have their turn.
_SWEEP_SHARE = 0.25


@dataclass
class Study:
    lab: Lab
    rng: random.Random
    listener: Listener
    sweep_runs: int
    #: The first run's seeds.
    seeds: Seeds
    only: Sequence[str] = ()
    known: dict[str, Sighting] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    passing: tuple[Seeds, str] | None = None
    _polluters: list[str] = field(default_factory=list)
    _diagnosed_from: dict[str, Sighting] = field(default_factory=dict)
    _columns: int = 0
    _chosen: set[str] | None = None

    def run(self) -> None:
        self._first_run()
        if self.known:
            self._diagnose()
        # Suspects have their turn early, so that an interrupted study has something to show.
        for goal in (min(BROKEN_AFTER, self.sweep_runs), self.sweep_runs):
            while self._columns < goal and self._swept_tests() != ():
                self._sweep(goal)
                self._require_a_test()
                self._diagnose()
        self._require_a_test()
        self._diagnose()
        self.lab.carry_out([self._find_passing_seed()], lambda: None)

    def is_judged(self, name: str) -> bool:
        """A test that ran only as company for a chosen one gets no class."""
        return (
            self._chosen is None or name in self._chosen or bool(self.lab.history.tests[name].sweep)
        )

    def _first_run(self) -> None:
        """It is in the user's own order, and shows which runner the command is."""
        self.listener.progress(Progress("Running the tests for the first time"))
        suite, history = self.lab.suite, self.lab.history
        trial = Trial(self.seeds, only=tuple(self.only) or None, column=None if self.known else 0)
        self._columns = 0 if self.known else 1
        self.lab.carry_out([run_each_test(suite, history, trial)], lambda: None)
        if self.only and suite.steering.runner is None:
            suite.warn("The command is one test to gpusleuth, so none can be chosen.")
            self.known = {suite.whole: next(iter(self.known.values()))} if self.known else {}
            self.only = ()
        ran = [name for name, test in history.tests.items() if test.runs]
        self._chosen = {*ran, *self.known} if self.only else None
        # A name may stand for several tests, as a file or a function with parameters does.
        self.known = {
            name: sighting
            for name, sighting in self.known.items()
            if name in ran or not any(test.startswith((f"{name}::", f"{name}[")) for test in ran)
        }
        # Under another seed, or asked for one by one, tests may yet turn up.
        if len(self.known) == 1 or not (self.known or suite.has_data_seed):
            self._require_a_test()

    def _require_a_test(self) -> None:
        suite, reply = self.lab.suite, self.lab.last_reply
        ran = {name for name, test in self.lab.history.tests.items() if test.runs}
        has_died = reply is not None and bool(reply.exit.timed_out or reply.exit.signal_name)
        if ran - {suite.whole} or (ran and (has_died or suite.steering.runner is None)):
            return
        chosen = f" of those chosen ({', '.join(self.only[:3])})" if self.only else ""
        raise InputError(
            f"No test ran{chosen}. {reply.last_line if reply else ''}".strip(),
            "Check the command and the tests' names. A seed can decide which tests exist.",
        )

    def _swept_tests(self) -> tuple[str, ...] | None:
        """Without its polluter, the runs of a known victim would tell nothing."""
        victims = {n for n in self.known if n in self.findings and self.findings[n].polluters}
        return tuple(name for name in self.only if name not in victims) if self.only else None

    def _sweep(self, goal: int) -> None:
        lab, started, first = self.lab, time.monotonic(), self._columns
        share = None if lab.deadline is None else _SWEEP_SHARE * (lab.deadline - started)

        def runs() -> Iterator[Experiment[None]]:
            while self._columns < goal:
                is_late = share is not None and time.monotonic() - started > share
                if is_late and self._columns > first and self._suspects():
                    return
                trial = Trial(Seeds.draw(self.rng), True, self._swept_tests(), column=self._columns)
                self._columns += 1
                yield run_each_test(lab.suite, lab.history, trial)

        def show() -> None:
            done = len(lab.history.columns)
            pace = (time.monotonic() - started) / max(1, done - first)
            failing = sum(test.failures > 0 for test in lab.history.tests.values())
            activity = f"Sweeping: {count(failing, 'test')} failed so far"
            self.listener.progress(
                Progress(activity, done, self.sweep_runs, pace * (self.sweep_runs - done))
            )

        lab.carry_out(runs(), show)

    def _suspects(self) -> dict[str, Sighting]:
        """Tests with a failure that no finding explains, or with a pass that refutes one."""
        suspects = {name: known for name, known in self.known.items() if name not in self.findings}
        for name, test in self.lab.history.tests.items():
            finding = self.findings.get(name)
            if test.failure is None or name in suspects or not self.is_judged(name):
                continue
            if (
                finding is None
                or (finding.kind == "broken" and test.passing is not None)
                or (finding.kind == "undetermined" and not self._diagnosed_from[name].is_own)
            ):
                suspects[name] = test.failure
        return suspects

    def _diagnose(self) -> None:
        suspects = self._suspects()

        def diagnoses() -> Iterator[Experiment[None]]:
            for name, sighting in suspects.items():
                history = self.lab.history.tests[name]
                diagnosis = Diagnosis(
                    self.lab.suite, name, history, sighting, self.rng, self._polluters
                )
                self.findings[name], self._diagnosed_from[name] = diagnosis.finding, sighting
                yield diagnosis.run()

        def show() -> None:
            begun = [name for name in suspects if name in self.findings]
            under_way = [name for name in begun if not self.findings[name].is_complete]
            if under_way:
                done = len(begun) - len(under_way)
                self.listener.progress(Progress(f"Rerunning {under_way[0]}", done, len(suspects)))

        self.lab.carry_out(diagnoses(), show)

    def _find_passing_seed(self) -> Experiment[None]:
        """CI runs the tests in their own order, so a seed from a shuffled run is tried in that."""
        history, kinds = self.lab.history, ("seed-dependent", "order-dependent")
        curable = [name for name, finding in self.findings.items() if finding.kind in kinds]
        if not curable or not self.lab.suite.takes_seed:
            return
        columns = sorted(history.columns)
        rows = [history.tests[name].letters(columns) for name in curable]
        clean = [
            history.columns[column]
            for position, column in enumerate(columns)
            if not any(row[position] in "FCT" for row in rows)
        ]
        trials = [replace(trial, is_shuffled=False) for trial in clean[:_PASSING_SEED_TRIES]]
        for trial in trials + clean[:1] * self.lab.suite.steering.fixes_order:
            trial = replace(trial, column=None, without=())
            run = yield trial
            outcomes = [run.failed(name) for name in curable]
            if False in outcomes and True not in outcomes:
                self.passing = (
                    trial.seeds,
                    self.lab.suite.line(replace(trial, is_reproducer=True), None),
                )
                return
