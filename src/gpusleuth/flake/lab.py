"""Carry out experiments side by side on a pool, within the budget."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path

from gpusleuth.execute.pool import Pool
from gpusleuth.flake.history import History
from gpusleuth.flake.running import RunReply, RunRequest, carry_out
from gpusleuth.flake.suite import Suite
from gpusleuth.flake.trials import Experiment, Run, Seeds, Trial

_DEVICE_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
#: Without --timeout, a run may take this many times the first run of the whole suite.
_TIMEOUT_FACTOR = 20
_SHORTEST_DEFAULT_TIMEOUT = 60.0
_GRACE_SECONDS = 5.0


def one_slot_per_device() -> list[dict[str, str]]:
    """An environment for each GPU that ours lists; none where it lists none."""
    lists = {
        name: os.environ.get(name, "").replace(" ", "").split(",") for name in _DEVICE_VARIABLES
    }
    lists = {name: devices for name, devices in lists.items() if devices[0] not in ("", "-1")}
    if len(lists) > 1:
        # The other two count within the devices that this one leaves.
        lists.pop("ROCR_VISIBLE_DEVICES", None)
    return [
        dict(zip(lists, devices, strict=True)) for devices in zip(*lists.values(), strict=False)
    ]


class OutOfBudget(Exception):
    pass


@dataclass(frozen=True)
class _InFlight:
    experiment: Experiment[None]
    trial: Trial
    request: RunRequest
    is_limited_by_budget: bool


@dataclass
class Lab:
    suite: Suite
    history: History
    pool: Pool
    folder: Path
    #: The environments in which runs may be under way at one time.
    slots: list[dict[str, str]]
    timeout: float | None = None
    #: On the clock of `time.monotonic`.
    deadline: float | None = None
    seed_pattern: str | None = None
    runs: int = 0
    last_reply: RunReply | None = None

    def carry_out(
        self, experiments: Iterable[Experiment[None]], on_run: Callable[[], None]
    ) -> None:
        """The next experiment is taken only when a slot is free. Raises `OutOfBudget`."""
        waiting = iter(experiments)
        flights: dict[Future[RunReply], _InFlight] = {}
        while True:
            while self.slots and (experiment := next(waiting, None)):
                self._advance(experiment, None, flights)
            if not flights:
                return
            # A worker can be slow to start a run, so the run's own time limit is not enough.
            patience = None if self.deadline is None else self._seconds_left() + _GRACE_SECONDS
            finished = wait(flights, patience, FIRST_COMPLETED).done
            if not finished:
                raise OutOfBudget
            for future in finished:
                self._land(flights.pop(future), future.result(), flights)
                on_run()

    def _seconds_left(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - time.monotonic()

    def _advance(
        self,
        experiment: Experiment[None],
        run: Run | None,
        flights: dict[Future[RunReply], _InFlight],
    ) -> None:
        try:
            trial = next(experiment) if run is None else experiment.send(run)
        except StopIteration:
            return
        self._submit(experiment, trial, flights)

    def _submit(
        self, experiment: Experiment[None], trial: Trial, flights: dict[Future[RunReply], _InFlight]
    ) -> None:
        limit = self.timeout and self.timeout * trial.attempts + _GRACE_SECONDS * trial.hangs
        left = self._seconds_left()
        if left <= 0:
            raise OutOfBudget
        is_limited = left < (limit or float("inf"))
        request = RunRequest(
            command=self.suite.line(trial, self.timeout),
            folder=str(self.folder),
            env=self.slots.pop(0),
            timeout=left if is_limited else limit,
            seed_pattern=self.seed_pattern,
            listing=self.suite.steering.runner if trial.is_listing else None,
        )
        flights[self.pool.submit(carry_out, request)] = _InFlight(
            experiment, trial, request, is_limited
        )

    def _land(
        self, flight: _InFlight, reply: RunReply, flights: dict[Future[RunReply], _InFlight]
    ) -> None:
        self.slots.append(flight.request.env)
        self.runs += 1
        self.last_reply = reply
        trial, is_cut = flight.trial, flight.is_limited_by_budget and reply.exit.timed_out
        if self.suite.settle(reply) and not is_cut:
            self._keep_unsteered(trial, reply)
            self._submit(flight.experiment, trial, flights)
            return
        run = self.suite.interpret(trial, reply, flight.request.command, self.timeout)
        if is_cut:
            # The budget ended the run, which says nothing against the test that was running.
            outcomes = {n: "unfinished" if o == "timed-out" else o for n, o in run.outcomes.items()}
            self.history.record(trial, replace(run, outcomes=outcomes))
            raise OutOfBudget
        self.history.record(trial, run)
        if (
            self.timeout is None
            and trial.only is None
            and trial.column is not None
            and not run.stoppers
        ):
            self.timeout = round(
                max(_SHORTEST_DEFAULT_TIMEOUT, _TIMEOUT_FACTOR * reply.exit.seconds)
            )
        self._advance(flight.experiment, run, flights)

    def _keep_unsteered(self, trial: Trial, reply: RunReply) -> None:
        """The run is made again, but some tests fail only the first time."""
        log = reply.log
        if log.failing and not log.unnamed_passes and self.suite.steering.runner in log.runners:
            own_seed = next((seed.value for seed in log.seeds if seed.option), None)
            trial = replace(trial, seeds=Seeds(trial.seeds.data, own_seed), column=None)
            self.history.record(trial, self.suite.interpret(trial, reply, "", self.timeout))
