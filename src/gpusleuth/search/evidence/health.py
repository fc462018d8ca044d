"""A fault of the machine must not read as a regression: a doubtful run counts once it is well.

The machine is well if the test passes at the good end. Such a run is called a control.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gpusleuth.search.entries import Built, Ran
from gpusleuth.search.evidence.durations import Durations
from gpusleuth.search.evidence.observations import Observations
from gpusleuth.search.points import Point
from gpusleuth.search.settings import SearchSettings

#: Where a build is this quick, a bad spell of the machine is waited out with a few more.
_QUICK_BUILD_SECONDS = 10.0
_REBUILDS_IN_A_BAD_SPELL = 4
#: The chance that a flaky test fails all the controls on one build of a sound machine.
_FALSE_ALARMS = 1e-3
_MOST_CONTROLS = 40

#: `recovered`: the controls failed for a while. `sharing`: they failed until the good end was
#: built again, so another build had replaced something of it.
_Diagnosis = Literal["sound", "recovered", "sharing", "unsound"]


class Patience(NamedTuple):
    """How many controls may fail on one build, and how often the good end is then built again."""

    controls: int
    rebuilds: int


@dataclass
class OpenCheck:
    #: The runs that await it, by their number in the record.
    held: dict[int, Ran] = field(default_factory=dict)
    #: Whether a hang or a GPU fault opened it.
    is_after_fault: bool = False
    #: Each control may then take a whole time-out, so few are tried.
    is_after_hang: bool = False
    has_passed_own_command: bool = False
    #: Since the last rebuild.
    failed_controls: int = 0
    rebuilds: int = 0
    #: Whether a control failed on a build that another build had followed.
    may_be_sharing: bool = False


class Health:
    """The methods that take in an entry return the runs that count from now on."""

    def __init__(self, settings: SearchSettings, seen: Observations, durations: Durations) -> None:
        self._settings = settings
        self._seen = seen
        self._durations = durations
        #: By worker.
        self.checks: dict[str, OpenCheck] = {}
        #: The worker whose check failed, with that check. The run stops until it is resumed.
        self.unhealthy: tuple[str, OpenCheck] | None = None
        self.has_seen_fault = False
        self.has_recovered = False
        #: Whether the metric has moved at the good end, so that each run needs a control.
        self.has_drifted = False
        #: Whether the good end has passed while another point's build was the latest.
        self.are_builds_separate = False
        self.has_seen_sharing = False
        #: Whether only the latest build may be tested.
        self.one_at_a_time = False
        self.latest_build = 0
        #: The numbers of the runs that passed, controls too, and where the latest was made.
        self.passes: list[int] = []
        self.passing_worker: str | None = None
        self.passing_seed: int | None = None
        self.last_sound_control = -1
        self._has_passed: set[tuple[Point, str]] = set()
        #: By worker: the last entry that showed it sound, and the point that it built last.
        self._sound_at: dict[str, int] = {}
        self._built_last: dict[str, Point] = {}

    def is_held(self, number: int) -> bool:
        return any(number in check.held for check in self.checks.values())

    def patience(self, check: OpenCheck) -> Patience:
        controls = self._most_failed_controls(check)
        one_round = self._durations.build_seconds(True) + controls * self._durations.costs().run
        can_wait = not check.is_after_hang and self._settings.goal != "metric"
        if can_wait and one_round < _QUICK_BUILD_SECONDS:
            return Patience(controls, _REBUILDS_IN_A_BAD_SPELL)
        could_be_sharing = not (self.are_builds_separate or self.one_at_a_time)
        return Patience(controls, int(could_be_sharing or not check.is_after_fault))

    def note_build(self, number: int, built: Built) -> None:
        self.latest_build, self._built_last[built.worker] = number, built.point
        if built.purpose not in ("health", "control"):
            return
        check = self._check_of(built.worker)
        if check.failed_controls:
            check.rebuilds += 1
            check.failed_controls = 0
        if built.failure:
            patience = self.patience(check)
            check.failed_controls = patience.controls
            if check.rebuilds >= patience.rebuilds:
                self._close(number, built.worker, "unsound")

    def take_run(self, number: int, ran: Ran) -> dict[int, Ran]:
        if ran.purpose == "health" and self._settings.has_health_command:
            return self._take_own_command(number, ran)
        if ran.purpose in ("health", "control"):
            return self._take_control(number, ran)
        if not self._is_doubtful(ran):
            return {number: ran}
        check = self._check_of(ran.worker)
        check.held[number] = ran
        if ran.outcome.casts_doubt_on_machine:
            check.is_after_fault = self.has_seen_fault = True
            check.is_after_hang |= ran.outcome.gpu_trouble is None or ran.outcome.timed_out
        return {}

    def note_pass(self, number: int, ran: Ran) -> None:
        self._has_passed.add((ran.point, ran.worker))
        self.passes.append(number)
        self.passing_worker = ran.worker
        if ran.point == self._settings.good:
            self.passing_seed = ran.seed
        # A machine that has become faster makes every point measure well.
        if self._settings.goal != "metric" or self.has_drifted or self._seen.criterion is None:
            self._sound_at[ran.worker] = max(number, self._sound_at.get(ran.worker, -1))

    def note_baseline(self, number: int) -> None:
        self._sound_at = dict.fromkeys(self._built_last, number)

    def note_sharing(self) -> None:
        """Runs on any build but the latest may have tested another point."""
        self.has_seen_sharing = self.one_at_a_time = True
        latest = self._built_last.values()
        self._seen.make_void(
            number
            for number, seen in self._seen.counted.items()
            if number > self.latest_build and seen.point not in latest
        )

    def restart(self, number: int) -> None:
        """Only what passed on a clean build is still known to pass."""
        self.one_at_a_time, self.latest_build = True, number
        self._has_passed = {
            (seen.point, seen.worker)
            for seen in self._seen.counted.values()
            if isinstance(seen, Ran) and seen.clean and seen.outcome.succeeded
        }

    def interrupt(self, lost_worker: str | None) -> None:
        """A later check would say nothing about the machine as it was."""
        for worker in [lost_worker] if lost_worker else list(self.checks):
            self._seen.void.update(self.checks.pop(worker, OpenCheck()).held)
        if self.unhealthy and not lost_worker:
            worker, failed = self.unhealthy
            self.checks[worker] = OpenCheck(
                is_after_fault=failed.is_after_fault, is_after_hang=failed.is_after_hang
            )
            self.unhealthy = None

    def _check_of(self, worker: str) -> OpenCheck:
        return self.checks.setdefault(worker, OpenCheck())

    def _most_failed_controls(self, check: OpenCheck) -> int:
        """A control can fail by chance, where the test is flaky."""
        at_good = self._seen.runs_at(self._settings.good)
        failures = sum(not self._seen.has_passed(ran) for ran in at_good)
        if failures or not self._is_steady():
            rate = (failures + 2) / (len(at_good) + 4)
            return min(math.ceil(math.log(_FALSE_ALARMS, rate)), _MOST_CONTROLS)
        if check.is_after_hang:
            return 2
        return 6 if self._durations.are_runs_cheap() else 3

    def _is_steady(self) -> bool:
        return self._settings.goal == "test" and not self._seen.evidence.has_mixed_verdicts()

    def _is_doubtful(self, ran: Ran) -> bool:
        settings, evidence = self._settings, self._seen.evidence
        if settings.is_deterministic:
            return False
        has_control = any(point == settings.good for point, _ in self._has_passed)
        if ran.outcome.casts_doubt_on_machine:
            return has_control or settings.has_health_command
        if self.has_drifted and self._seen.criterion:
            return True
        has_passed_here = (ran.point, ran.worker) in self._has_passed
        if not has_control or not has_passed_here or ran.purpose in ("seed", "sweep"):
            return False
        judgement = self._seen.judgement_of(ran)
        if judgement is None:
            return ran.outcome.failed
        if judgement.verdict == "skip":
            return judgement.key not in evidence.transient_errors
        return judgement.verdict == "bad" and not evidence.has_mixed_verdicts()

    def _take_own_command(self, number: int, ran: Ran) -> dict[int, Ran]:
        check = self._check_of(ran.worker)
        check.has_passed_own_command = ran.outcome.succeeded
        if not ran.outcome.succeeded:
            return self._close(number, ran.worker, "unsound")
        if check.failed_controls or self.has_drifted:
            return {}
        return self._close(number, ran.worker, "sound")

    def _take_control(self, number: int, control: Ran) -> dict[int, Ran]:
        worker = control.worker
        check = self._check_of(worker)
        is_latest_build = self._built_last.get(worker) == control.point
        if self._shows_sound_machine(control):
            return self._close(number, worker, self._diagnose(check, is_latest_build), control)
        patience = self.patience(check)
        check.failed_controls += 1
        check.may_be_sharing |= not is_latest_build and not self.are_builds_separate
        if check.failed_controls < patience.controls or check.rebuilds < patience.rebuilds:
            return {}
        if control.outcome.measurement is None:
            return self._close(number, worker, "unsound")
        self.has_drifted = True
        # The machine may have begun to change as early as in triage.
        self._sound_at[worker] = -1
        return self._close(number, worker, "recovered")

    def _shows_sound_machine(self, control: Ran) -> bool:
        criterion, value = self._seen.criterion, control.outcome.measurement
        if self._settings.goal != "metric":
            return control.outcome.succeeded or self._seen.has_passed(control)
        if value is None or criterion is None or self.has_drifted:
            return value is not None
        return criterion.is_near_baseline(value)

    def _diagnose(self, check: OpenCheck, is_latest_build: bool) -> _Diagnosis:
        """After a control that passed."""
        if check.rebuilds == 1 and check.may_be_sharing:
            return "sharing"
        if check.rebuilds:
            return "recovered"
        self.are_builds_separate |= not is_latest_build
        return "recovered" if check.failed_controls > 1 and self._is_steady() else "sound"

    def _close(
        self, number: int, worker: str, diagnosis: _Diagnosis, control: Ran | None = None
    ) -> dict[int, Ran]:
        check = self.checks.pop(worker)
        self.has_recovered |= diagnosis == "recovered"
        if diagnosis == "sharing":
            self.has_seen_sharing = self.one_at_a_time = True
        vouched = {}
        # In triage the bad end was the latest build, so sharing did not touch its runs.
        if diagnosis == "sound" or (diagnosis == "sharing" and self._seen.criterion is None):
            vouched = {at: self._without_drift(ran, control) for at, ran in check.held.items()}
        else:
            self._seen.make_void([*check.held, *self._since_last_sound(worker)])
        if diagnosis == "unsound":
            self.unhealthy = (worker, check)
        else:
            self._sound_at[worker] = self.last_sound_control = number
            self.passes.append(number)
        return vouched

    def _since_last_sound(self, worker: str) -> list[int]:
        """Its runs and its failed builds."""
        since = self._sound_at.get(worker, -1)
        return [
            number
            for number, seen in self._seen.counted.items()
            if number > since and seen.worker == worker and (isinstance(seen, Ran) or seen.failure)
        ]

    def _without_drift(self, ran: Ran, control: Ran | None) -> Ran:
        criterion = self._seen.criterion
        if not (self.has_drifted and criterion and control):
            return ran
        value, reference, baseline = ran.outcome.metric, control.outcome.metric, criterion.baseline
        if value is None or reference is None or baseline is None:
            return ran
        return replace(ran, outcome=replace(ran.outcome, metric=value - reference + baseline))
