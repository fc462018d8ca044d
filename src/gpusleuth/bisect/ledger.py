"""Replay a run's entries into what is known about each commit."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from gpusleuth.bisect import entries
from gpusleuth.bisect.actions import Probe
from gpusleuth.bisect.answers import Proved
from gpusleuth.bisect.entries import Built, Entry, Ran
from gpusleuth.bisect.evidence import EvidenceByCommit, Judged
from gpusleuth.bisect.health import Finding, Health, OpenCheck, Patience
from gpusleuth.bisect.judge import Criterion, Judgement, Verdict, judge, judge_build_failure
from gpusleuth.bisect.metric import values_of
from gpusleuth.bisect.planner import Costs
from gpusleuth.bisect.settings import Settings
from gpusleuth.bisect.timeouts import Timeouts
from gpusleuth.workspace.worktree import Revision

#: A run shorter than this is repeated without a second thought.
CHEAP_SECONDS = 30.0
#: Where a build is this quick, a bad spell of the machine is waited out with a few more.
_QUICK_BUILD_SECONDS = 10.0
_REBUILDS_IN_A_BAD_SPELL = 4
#: The chance that a flaky test fails all the controls on one build of a sound machine.
_FALSE_ALARMS = 1e-3
_MOST_CONTROLS = 40
_TRIALS = 4


class Ledger:
    """An entry's number is its index in `entries`."""

    def __init__(self, settings: Settings, recorded: Iterable[Entry] = ()) -> None:
        self.settings = settings
        self.entries: list[Entry] = []
        self.criterion: Criterion | None = None
        self.evidence = EvidenceByCommit()
        #: Since the last restart.
        self.run_count = 0
        self.timeouts = Timeouts(settings)
        self.may_pin_seed = settings.has_seed and settings.goal == "test"

        self.marks: dict[Revision, Verdict] = {}
        self.interactive = settings.interactive
        #: In interactive mode, the last observation of each step that the user has yet to see.
        self.unreviewed: dict[Revision, Built | Ran] = {}

        self.restarts = 0
        #: The commits of the latest proof, and the number of the entry that began it.
        self.under_proof: tuple[Revision, ...] = ()
        self.proof_began = 0
        #: Where the search went on after a culprit that did not explain the new end.
        self.start = Revision(settings.old)
        self.reverted: list[Proved] = []

        self.health = Health()
        #: The numbers of the runs that a fault of the machine or a short time limit has spoilt.
        self.void: set[int] = set()
        self.warm_ups: set[int] = set()
        #: The number of the entry that showed builds to share state, if one did.
        self.sharing_seen: int | None = None
        #: Whether the metric has moved at the good end, so that each run needs a control.
        self.has_drifted = False
        self.has_recovered = False
        #: The numbers of the runs that passed, controls too, and where the latest was made.
        self.passes: list[int] = []
        self.passing_worker: str | None = None
        self.passing_seed: int | None = None
        self.last_sound_control = -1

        #: With --in-place: whether the good end passes elsewhere too. None until that is tried.
        self.private_builds_work: bool | None = None
        self._failed_trials = 0

        self._counted: dict[int, Built | Ran] = {}
        self._observations: dict[Revision, list[Built | Ran]] = defaultdict(list)
        self._reviewed: set[Revision] = set()
        self._misleading_seed: int | None = None
        self._build_seconds: dict[bool, list[float]] = {True: [], False: []}
        self._run_seconds = 0.0
        self._is_cold: set[Revision] = set()
        self._has_passed: set[tuple[Revision, str]] = set()
        #: By worker: the last entry that showed it sound, and the commit that it built last.
        self._sound_at: dict[str, int] = {}
        self._built_last: dict[str, Revision] = {}
        self._oldest_trusted_build = 0
        self._latest_build = 0
        for entry in recorded:
            self.apply(entry)

    @property
    def is_restarted(self) -> bool:
        return self.restarts > 0

    @property
    def clean_only(self) -> bool:
        return self.is_restarted or self.settings.always_clean

    @property
    def one_at_a_time(self) -> bool:
        """Whether only the latest build may be tested."""
        return self.is_restarted or self.sharing_seen is not None

    @property
    def oldest_usable_build(self) -> int:
        if not self.one_at_a_time:
            return 0
        return max(self._oldest_trusted_build, self._latest_build)

    @property
    def last_counted(self) -> int:
        return max(self._counted, default=-1)

    def apply(self, entry: Entry) -> None:
        number = len(self.entries)
        self.entries.append(entry)
        match entry:
            case Built() | Ran() if entry.purpose == "trial":
                self._apply_trial(number, entry)
            case Built():
                self._apply_build(number, entry)
            case Ran() if entry.purpose in ("health", "control"):
                self._apply_check(number, entry)
            case Ran():
                self._apply_run(number, entry)
            case entries.Learned(criterion):
                criterion = self._with_baseline(criterion)
                if self.settings.goal == "metric":
                    self._sound_at = dict.fromkeys(self._built_last, number)
                self._judge_anew(criterion)
            case entries.Restarted():
                self._restart(number)
            case entries.Unpinned():
                self.may_pin_seed = False
                self._misleading_seed = self.criterion.seed if self.criterion else None
                self.under_proof = ()
                self._judge_anew(None)
            case entries.ProofBegan(revisions):
                self.under_proof, self.proof_began = revisions, number
                self._judge_anew(self.criterion)
            case entries.SharingSeen():
                self._note_sharing(number)
            case entries.SearchedOn(start, culprit, is_reverted):
                self.start, self.under_proof = start, ()
                self.reverted = self.reverted[: len(start.reverted)] + [culprit] * is_reverted
            case entries.Marked(revision, verdict):
                if revision not in self.unreviewed and not revision.reverted:
                    self._search_whole_range()
                self.marks[revision] = verdict
                self._review(revision)
            case entries.Reviewed(revision):
                self._review(revision)
            case entries.ModeSet(interactive):
                self.interactive = interactive
                self.unreviewed = self.unreviewed if interactive else {}
            case entries.Interrupted(worker):
                self.void.update(self.health.interrupt(worker))

    def runs_at(self, revision: Revision) -> list[Ran]:
        return [seen for seen in self._observations[revision] if isinstance(seen, Ran)]

    def failed_builds_at(self, revision: Revision) -> list[Built]:
        """Those since it last built."""
        failed: list[Built] = []
        for seen in self._observations[revision]:
            failed = [*failed, seen] if isinstance(seen, Built) and seen.failure else []
        return failed

    def as_counted(self, number: int, ran: Ran) -> Ran:
        """The run with its metric corrected for drift, where it was."""
        counted = self._counted.get(number)
        return counted if isinstance(counted, Ran) else ran

    def judgement_of(self, seen: Built | Ran) -> Judgement | None:
        """None for a build that worked, and for any run before triage is over."""
        if isinstance(seen, Built):
            return judge_build_failure(seen.failure) if seen.failure else None
        return judge(seen.outcome, self.criterion) if self.criterion else None

    def ends_batch(self, probe: Probe, ran: Ran) -> bool:
        """Whether the probe's remaining runs should wait for a new decision."""
        if ran.worker in self.health.checks or ran.outcome.not_run or ran.outcome.timed_out:
            return True
        if judgement := self.judgement_of(ran):
            return judgement.verdict == "skip" or (
                probe.until_failure and judgement.verdict == "bad"
            )
        return probe.until_failure and ran.outcome.failed

    def costs(self) -> Costs:
        return Costs(
            self.build_seconds(self.clean_only), self._run_seconds / max(self.run_count, 1)
        )

    def build_seconds(self, clean: bool) -> float:
        """Lately. Until a build of that kind has been made, the other kind stands in."""
        builds = self._build_seconds[clean] or self._build_seconds[not clean]
        return statistics.median(builds[-5:]) if builds else 0.0

    def is_cheap(self) -> bool:
        costs = self.costs()
        return not self.settings.is_exact and costs.run < max(CHEAP_SECONDS, costs.build / 10)

    def timeout_for(self, probe: Probe) -> float | None:
        """A step of the search may time out early, since no answer rests on that alone."""
        is_retry = bool(self.evidence.at(probe.revision).misses)
        if probe.purpose in ("search", "control", "health") and not is_retry:
            return self.timeouts.usual()
        return self.timeouts.longer(probe.revision)

    def patience(self, check: OpenCheck) -> Patience:
        """A control can fail by chance, where the test is flaky."""
        at_good = self.runs_at(self.settings.good)
        failures = sum(not self._passes(ran) for ran in at_good)
        if failures or self.evidence.has_mixed_verdicts() or self.settings.goal == "metric":
            rate = (failures + 2) / (len(at_good) + 4)
            controls = min(math.ceil(math.log(_FALSE_ALARMS, rate)), _MOST_CONTROLS)
        elif check.is_after_fault:
            controls = 2
        else:
            controls = 6 if self.is_cheap() else 3
        is_quick = self.build_seconds(True) + controls * self.costs().run < _QUICK_BUILD_SECONDS
        if is_quick and not check.is_after_fault and self.settings.goal != "metric":
            return Patience(controls, _REBUILDS_IN_A_BAD_SPELL)
        could_be_sharing = not (self.health.are_builds_separate or self.one_at_a_time)
        return Patience(controls, int(could_be_sharing or not check.is_after_fault))

    def _with_baseline(self, criterion: Criterion) -> Criterion:
        """Earlier releases did not store it."""
        if criterion.threshold is None or criterion.baseline is not None:
            return criterion
        values = values_of(self.runs_at(self.settings.good))
        return replace(criterion, baseline=statistics.median(values)) if values else criterion

    def _review(self, revision: Revision) -> None:
        self._reviewed.add(revision)
        self.unreviewed.pop(revision, None)

    def _search_whole_range(self) -> None:
        self.start, self.reverted = Revision(self.settings.old), []

    def _restart(self, number: int) -> None:
        self.restarts += 1
        self.run_count, self._run_seconds = 0, 0.0
        self._oldest_trusted_build = number
        self._has_passed = {
            (seen.revision, seen.worker)
            for seen in self._counted.values()
            if isinstance(seen, Ran) and seen.clean and seen.outcome.succeeded
        }
        self._counted, self.under_proof = {}, ()
        self._search_whole_range()
        self._judge_anew(None)

    def _note_sharing(self, number: int) -> None:
        """The proof's runs on any build but the latest may have tested another commit."""
        self.sharing_seen = number
        latest = self._built_last.values()
        self._make_void(
            at
            for at, seen in self._counted.items()
            if at > self._latest_build and seen.revision not in latest
        )

    def _apply_trial(self, number: int, seen: Built | Ran) -> None:
        if isinstance(seen, Built):
            self._latest_build, self._built_last[seen.worker] = number, seen.revision
            if seen.failure is None or self.settings.goal == "build":
                return
        elif self._passes(seen):
            self.private_builds_work = True
            return
        self._failed_trials += 1
        if isinstance(seen, Built) or self._failed_trials >= _TRIALS:
            self.private_builds_work, self.under_proof = False, ()
            self._make_void(at for at, counted in self._counted.items() if counted.clean)

    def _apply_build(self, number: int, built: Built) -> None:
        self._latest_build, self._built_last[built.worker] = number, built.revision
        if built.failure is None:
            self._build_seconds[built.clean].append(built.seconds)
            self._is_cold.add(built.revision)
        if built.purpose not in ("health", "control"):
            if self.settings.goal != "build":
                self._count(number, built)
            return
        self.health.after_build(built.worker)
        if built.failure:
            check = self.health.check_of(built.worker)
            patience = self.patience(check)
            check.failed_controls = patience.controls
            if check.rebuilds >= patience.rebuilds:
                self._close_check(number, built.worker, "unsound")

    def _apply_run(self, number: int, ran: Ran) -> None:
        self.run_count += 1
        self._run_seconds += ran.outcome.seconds
        if self.timeouts.note(ran):
            self._void_early_timeouts()
        if self._is_warm_up(number, ran):
            return
        if self._needs_check(ran):
            self.health.hold(number, ran)
        else:
            self._count(number, ran)

    def _is_warm_up(self, number: int, ran: Ran) -> bool:
        """The first run of a benchmark only fills the caches."""
        is_first = ran.revision in self._is_cold and ran.outcome.seconds < CHEAP_SECONDS
        self._is_cold.discard(ran.revision)
        if ran.outcome.measurement is not None and is_first:
            self.warm_ups.add(number)
        return number in self.warm_ups

    def _void_early_timeouts(self) -> None:
        limit = self.timeouts.usual() or 0
        self._make_void(
            number
            for number, seen in self._counted.items()
            if isinstance(seen, Ran) and seen.outcome.timed_out and seen.outcome.seconds < limit
        )

    def _needs_check(self, ran: Ran) -> bool:
        if self.settings.is_exact:
            return False
        has_control = any(revision == self.settings.good for revision, _ in self._has_passed)
        if ran.outcome.casts_doubt_on_machine:
            return has_control or self.settings.recipe.test.health is not None
        if self.has_drifted and self.criterion:
            return True
        has_passed_here = (ran.revision, ran.worker) in self._has_passed
        if not has_passed_here or ran.purpose in ("seed", "sweep"):
            return False
        judgement = self.judgement_of(ran)
        if judgement is None:
            return has_control and ran.outcome.failed
        if judgement.verdict == "skip":
            return has_control and judgement.key not in self.evidence.passing
        return has_control and judgement.verdict == "bad" and not self.evidence.has_mixed_verdicts()

    def _apply_check(self, number: int, ran: Ran) -> None:
        worker, outcome = ran.worker, ran.outcome
        check = self.health.check_of(worker)
        if ran.purpose == "health" and self.settings.recipe.test.health:
            finding = self.health.after_own_command(worker, passed=outcome.succeeded)
            if finding == "sound" and self.has_drifted:
                return
        elif self._is_warm_up(number, ran):
            return
        else:
            finding = self.health.after_control(
                worker,
                self.patience(check),
                passed=self._is_sound(ran),
                is_latest_build=self._built_last.get(worker) == ran.revision,
            )
        if finding == "sound" and check.failed_controls > 1:
            is_steady = self.settings.goal == "test" and not self.evidence.has_mixed_verdicts()
            finding = "recovered" if is_steady else finding
        if finding == "unsound" and outcome.measurement is not None and ran.purpose == "control":
            self.has_drifted, finding = True, "recovered"
            # The machine may have begun to change as early as in triage.
            self._sound_at[worker] = -1
        if finding:
            self._close_check(number, worker, finding, ran)

    def _is_sound(self, control: Ran) -> bool:
        criterion, value = self.criterion, control.outcome.measurement
        if self.settings.goal != "metric":
            return control.outcome.succeeded or self._passes(control)
        if value is None or criterion is None or self.has_drifted:
            return value is not None
        return criterion.is_near_baseline(value)

    def _passes(self, ran: Ran) -> bool:
        judgement = self.judgement_of(ran)
        return judgement.verdict == "good" if judgement else ran.outcome.succeeded

    def _close_check(
        self, number: int, worker: str, finding: Finding, control: Ran | None = None
    ) -> None:
        check = self.health.checks.pop(worker)
        self.has_recovered |= finding == "recovered"
        if finding == "sharing":
            self.sharing_seen = number
        # In triage the bad end was the latest build, so sharing did not touch its runs.
        if finding == "sound" or (finding == "sharing" and self.criterion is None):
            for at, ran in check.held.items():
                self._count(at, self._without_drift(ran, control))
        else:
            since = self._sound_at.get(worker, -1)
            doubtful = [at for at, s in self._counted.items() if at > since and s.worker == worker]
            self._make_void([*check.held, *filter(self._shows_trouble, doubtful)])
        if finding == "unsound":
            self.health.unhealthy = (worker, check)
            return
        self._sound_at[worker] = self.last_sound_control = number
        self.passes.append(number)

    def _shows_trouble(self, number: int) -> bool:
        seen = self._counted[number]
        return isinstance(seen, Ran) or seen.failure is not None

    def _without_drift(self, ran: Ran, control: Ran | None) -> Ran:
        baseline = self.criterion.baseline if self.criterion and self.has_drifted else None
        reference = control.outcome.metric if control else None
        if baseline is None or reference is None or ran.outcome.metric is None:
            return ran
        corrected = ran.outcome.metric - reference + baseline
        return replace(ran, outcome=replace(ran.outcome, metric=corrected))

    def _make_void(self, numbers: Iterable[int]) -> None:
        self.void.update(list(numbers))
        self._counted = {at: seen for at, seen in self._counted.items() if at not in self.void}
        self._judge_anew(self.criterion)

    def _count(self, number: int, seen: Built | Ran) -> None:
        self._counted[number] = seen
        self._observations[seen.revision].append(seen)
        if isinstance(seen, Ran) and self._passes(seen):
            self._note_pass(number, seen)
        is_step = isinstance(seen, Ran) or seen.failure or self.settings.goal == "manual"
        is_new = seen.purpose == "search" and seen.revision not in self._reviewed
        if self.interactive and is_step and is_new:
            self.unreviewed[seen.revision] = seen
        self._weigh(number, seen)

    def _note_pass(self, number: int, ran: Ran) -> None:
        self._has_passed.add((ran.revision, ran.worker))
        self.passes.append(number)
        self.passing_worker = ran.worker
        if ran.revision == self.settings.good:
            self.passing_seed = ran.seed
        # A machine that has become faster makes every commit measure well.
        if self.settings.goal != "metric" or self.has_drifted or self.criterion is None:
            self._sound_at[ran.worker] = max(number, self._sound_at.get(ran.worker, -1))

    def _judge_anew(self, criterion: Criterion | None) -> None:
        self.criterion = criterion
        self.evidence, self._observations = EvidenceByCommit(), defaultdict(list)
        for number, seen in self._counted.items():
            self._observations[seen.revision].append(seen)
            self._weigh(number, seen)

    def _weigh(self, number: int, seen: Built | Ran) -> None:
        if self.criterion is None or (judgement := self.judgement_of(seen)) is None:
            return
        if isinstance(seen, Ran) and not self._is_fair_sample(seen, self.criterion):
            return
        is_in_proof = bool(self.under_proof) and number > self.proof_began
        self.evidence.add(
            Judged(number, seen, judgement), is_confirming=is_in_proof and seen.purpose != "search"
        )

    def _is_fair_sample(self, ran: Ran, criterion: Criterion) -> bool:
        """Runs under a pinned seed and runs under fresh ones measure different things."""
        if criterion.seed is not None:
            return ran.seed == criterion.seed
        return ran.purpose != "seed" and (ran.seed is None or ran.seed != self._misleading_seed)
