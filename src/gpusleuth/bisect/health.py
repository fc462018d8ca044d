"""A fault of the machine must not read as a regression: a doubtful run counts once it is well.

The machine is well if the test passes at the good end. Such a run is called a control.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpusleuth.bisect.entries import Ran

#: `recovered`: the controls failed for a while. `sharing`: they failed until the good end was
#: built again, so another build had replaced something of it.
Finding = Literal["sound", "recovered", "sharing", "unsound"]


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
    has_passed_own_command: bool = False
    #: Since the last rebuild.
    failed_controls: int = 0
    rebuilds: int = 0
    #: Whether a control failed on a build that another build had followed.
    may_be_sharing: bool = False


class Health:
    def __init__(self) -> None:
        #: By worker.
        self.checks: dict[str, OpenCheck] = {}
        self.has_seen_fault = False
        #: Whether the good end has passed while another commit's build was the latest.
        self.are_builds_separate = False
        #: The worker whose check failed, with that check. The run stops until it is resumed.
        self.unhealthy: tuple[str, OpenCheck] | None = None

    def due(self) -> str | None:
        """A worker that must be checked before anything else."""
        return next(iter(self.checks), None)

    def check_of(self, worker: str) -> OpenCheck:
        return self.checks.setdefault(worker, OpenCheck())

    def is_held(self, number: int) -> bool:
        return any(number in check.held for check in self.checks.values())

    def hold(self, number: int, ran: Ran) -> None:
        check = self.check_of(ran.worker)
        check.held[number] = ran
        if ran.outcome.casts_doubt_on_machine:
            check.is_after_fault = self.has_seen_fault = True

    def after_own_command(self, worker: str, *, passed: bool) -> Finding | None:
        """None while the check stays open."""
        check = self.check_of(worker)
        check.has_passed_own_command = passed
        if not passed:
            return "unsound"
        return None if check.failed_controls else "sound"

    def after_control(
        self, worker: str, patience: Patience, *, passed: bool, is_latest_build: bool
    ) -> Finding | None:
        """None while the check stays open."""
        check = self.check_of(worker)
        if not passed:
            check.failed_controls += 1
            check.may_be_sharing |= not is_latest_build and not self.are_builds_separate
            is_hopeless = check.rebuilds >= patience.rebuilds
            return "unsound" if is_hopeless and check.failed_controls >= patience.controls else None
        if check.rebuilds == 1 and check.may_be_sharing:
            return "sharing"
        if check.rebuilds:
            return "recovered"
        self.are_builds_separate |= not is_latest_build
        return "sound"

    def after_build(self, worker: str) -> None:
        check = self.checks.get(worker)
        if check and check.failed_controls:
            check.rebuilds += 1
            check.failed_controls = 0

    def interrupt(self, lost_worker: str | None) -> list[int]:
        """A later check would say nothing about the machine as it was. Returns the runs to void."""
        void: list[int] = []
        for worker in [lost_worker] if lost_worker else list(self.checks):
            void += self.checks.pop(worker, OpenCheck()).held
        if self.unhealthy and not lost_worker:
            worker, failed = self.unhealthy
            self.checks[worker] = OpenCheck(is_after_fault=failed.is_after_fault)
            self.unhealthy = None
        return void
