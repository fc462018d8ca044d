"""Carry out experiments side by side on a pool, within the budget."""

import math
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpusleuth.execute.pool import Pool
from gpusleuth.execute.scheduling import Gpu, Job, OutOfTime, Steps, run_jobs
from gpusleuth.flake.experiments import Experiment, Run, RunPlan, Seeds
from gpusleuth.flake.history import History
from gpusleuth.flake.running import RunReply, RunRequest, carry_out
from gpusleuth.flake.suite import Suite

#: Without --timeout, a run may take this many times the first run of the whole suite.
_TIMEOUT_FACTOR = 20
_SHORTEST_DEFAULT_TIMEOUT = 60.0
_GRACE_SECONDS = 5.0


@dataclass
class Executor:
    suite: Suite
    history: History
    pool: Pool
    folder: Path
    gpus: list[Gpu]
    timeout: float | None = None
    #: On the clock of `time.monotonic`.
    deadline: float | None = None
    seed_pattern: str | None = None
    line_format: str | None = None
    runs: int = 0
    last_reply: RunReply | None = None
    _listings: dict[RunPlan, list[str]] = field(default_factory=dict)

    def carry_out(
        self, experiments: Iterable[Experiment[None]], on_run: Callable[[], None]
    ) -> None:
        """The next experiment is taken only when the pool has room. Raises `OutOfTime`."""
        run_jobs(
            self.pool,
            (Job(self._steps(experiment)) for experiment in experiments),
            gpus=self.gpus,
            at_once=self.pool.capacity,
            # A worker can be slow to start a run, so the run's own time limit is not enough.
            deadline=None if self.deadline is None else self.deadline + _GRACE_SECONDS,
            on_reply=on_run,
        )

    def _steps(self, experiment: Experiment[None]) -> Steps:
        plan = next(experiment, None)
        while plan is not None:
            listed: list[str] = []
            if self.suite.is_terse and not plan.is_listing:
                listed = yield from self._list_tests(plan)
            request, is_limited_by_budget = self._request_for(plan)
            reply: RunReply = yield carry_out, request
            self.runs += 1
            self.last_reply = reply
            is_cut = is_limited_by_budget and reply.exit.timed_out
            if self.suite.settle(reply) and not is_cut:
                self._keep_early_failures(plan, reply)
                continue
            run = self.suite.interpret(plan, reply, request.command, self.timeout, listed)
            if is_cut:
                self.history.record(plan, _cut_short(run))
                raise OutOfTime
            self.history.record(plan, run)
            self._learn_timeout(plan, run, reply.exit.seconds)
            try:
                plan = experiment.send(run)
            except StopIteration:
                return

    def _list_tests(self, plan: RunPlan) -> Generator[tuple[Any, object], RunReply, list[str]]:
        """The seed may decide which tests exist."""
        seeds = Seeds(self.suite.effective(plan.seeds).data)
        listing = RunPlan(seeds, only=plan.only, without=plan.without, is_listing=True)
        if listing not in self._listings:
            reply = yield carry_out, self._request_for(listing)[0]
            self.runs += 1
            if reply.log.ran_any:
                self.suite.give_up_on_names()
            self._listings[listing] = reply.listed
        return self._listings[listing]

    def _request_for(self, plan: RunPlan) -> tuple[RunRequest, bool]:
        """Also return whether its time limit is the end of the budget."""
        left = math.inf if self.deadline is None else self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        limit = None
        if self.timeout:
            limit = self.timeout * plan.attempts
            if plan.hangs:
                limit += _GRACE_SECONDS
        is_limited_by_budget = left < (limit or math.inf)
        request = RunRequest(
            command=self.suite.line(plan, self.timeout),
            folder=str(self.folder),
            timeout=left if is_limited_by_budget else limit,
            seed_pattern=self.seed_pattern,
            line_format=self.line_format,
            listing=self.suite.adapter.runner if plan.is_listing else None,
        )
        return request, is_limited_by_budget

    def _learn_timeout(self, plan: RunPlan, run: Run, seconds: float) -> None:
        is_whole_suite = plan.only is None and plan.column is not None and not run.stoppers
        if self.timeout is None and is_whole_suite:
            self.timeout = round(max(_SHORTEST_DEFAULT_TIMEOUT, _TIMEOUT_FACTOR * seconds))

    def _keep_early_failures(self, plan: RunPlan, reply: RunReply) -> None:
        """The run is made again with other options, but some tests fail only the first time."""
        log = reply.log
        if log.failing and not log.unnamed_passes and self.suite.adapter.runner in log.runners:
            own_seed = next((seed.value for seed in log.seeds if seed.option), None)
            plan = replace(plan, seeds=Seeds(plan.seeds.data, own_seed), column=None)
            self.history.record(plan, self.suite.interpret(plan, reply, "", self.timeout))


def _cut_short(run: Run) -> Run:
    """The budget ended the run, which says nothing against the test that was running."""
    outcomes = dict(run.outcomes)
    for name, outcome in run.outcomes.items():
        if outcome == "timed-out":
            outcomes[name] = "unfinished"
    return replace(run, outcomes=outcomes)
