"""Replay a run's entries into what is known about each point."""

import re
import statistics
from collections.abc import Iterable

from msgspec.structs import replace

from gpusleuth.search import entries
from gpusleuth.search.actions import Probe
from gpusleuth.search.answers import Proved
from gpusleuth.search.entries import Built, Entry, Ran
from gpusleuth.search.evidence.durations import CHEAP_SECONDS, Durations
from gpusleuth.search.evidence.health import Health
from gpusleuth.search.evidence.inputs import Inputs
from gpusleuth.search.evidence.observations import Observations, values_of
from gpusleuth.search.points import Line, Point
from gpusleuth.search.settings import SearchSettings
from gpusleuth.search.space import Clues, SearchSpace
from gpusleuth.search.timeouts import Timeouts
from gpusleuth.search.verdicts.judge import Criterion, Verdict

_MOST_FAILED_TRIALS = 4
_FILE_NAME = re.compile(r"\w[\w.+-]{0,80}\.[A-Za-z]\w*")


class SearchState(Observations):
    def __init__(
        self, settings: SearchSettings, space: SearchSpace, recorded: Iterable[Entry] = ()
    ) -> None:
        super().__init__()
        self.space = space
        self.settings = settings
        self.entries: list[Entry] = []
        self.durations = Durations(clean_only=settings.always_clean)
        self.timeouts = Timeouts(settings)
        self.health = Health(settings, self, self.durations)
        self.inputs = Inputs()
        #: Set when triage ends.
        self.clues: Clues | None = None
        self.may_pin_seed = settings.has_seed and settings.goal == "test"
        self.restarts = 0
        #: Where the search went on after a culprit that did not explain the new end.
        self.start = settings.old
        self.reverted: list[Proved] = []
        #: With --in-place: whether the good end passes elsewhere too. None until that is tried.
        self.private_builds_work: bool | None = None
        self._failed_trials = 0
        #: The first run of a benchmark on each build only fills the caches.
        self.warm_ups: set[int] = set()
        self._is_cold: set[Point] = set()
        self.marks: dict[Point, Verdict] = {}
        self.interactive = settings.interactive
        #: In interactive mode, the last observation of each step that the user has yet to see.
        self.unreviewed: dict[Point, Built | Ran] = {}
        self._reviewed: set[Point] = set()
        for entry in recorded:
            self.apply(entry)

    @property
    def is_restarted(self) -> bool:
        return self.restarts > 0

    @property
    def oldest_usable_build(self) -> int:
        return self.health.latest_build if self.health.one_at_a_time else 0

    @property
    def may_compare_builds(self) -> bool:
        """Whether equal builds can stand for each other. Only a full proof would catch a slip."""
        settings, digests = self.settings, self.inputs.digests
        is_proved = not {"culprit-fails", "parent-passes"}.intersection(settings.skipped_checks)
        if self.clues is None or self.interactive or not is_proved:
            return False
        if self.health.one_at_a_time or not self.inputs.traced >= {settings.old, settings.new}:
            return False
        # If the ends look equal, what tells them apart is something that the trace did not show.
        return digests.get(settings.old, "old") != digests.get(settings.new, "new")

    def tested_equal_of(self, point: Point) -> Point | None:
        """Another point with a verdict, whose build the test cannot tell from this one's."""
        ends = {self.settings.old, self.settings.new}
        if not self.may_compare_builds or not self.inputs.digests.keys() >= ends:
            return None
        equal = self.inputs.equal_to(point)
        tallies = [self.evidence.at(each).searching for each in (point, *equal)]
        if {0, 1} <= {failures / runs for runs, failures in tallies if runs}:
            # One always fails and another never does, so something unseen tells them apart.
            return None
        return next((other for other in equal if self.evidence.at(other).total.runs), None)

    def is_skipped(self, point: Point) -> bool:
        if point in self.marks:
            return self.marks[point] == "skip"
        return bool(self.evidence.at(point).skip_reason)

    def space_left(self) -> SearchSpace:
        """All of it, until a culprit turns out not to explain the new end."""
        return self.space.rest(self.start, [culprit.answer for culprit in self.reverted])

    def main_line(self) -> Line:
        """A mark or a contradiction can fall between the likely points, so it brings back all."""
        space = self.space_left()
        likely = space.line(whole=False).positions
        is_marked_between = any(point not in likely for point in self.marks)
        return space.line(whole=self.is_restarted or is_marked_between)

    def apply(self, entry: Entry) -> None:
        number = len(self.entries)
        self.entries.append(entry)
        match entry:
            case Built():
                self._apply_build(number, entry)
            case Ran() if entry.purpose == "trial":
                self._apply_trial(has_passed=self.has_passed(entry))
            case Ran():
                self.inputs.note_run(entry)
                self._apply_run(number, entry)
            case entries.Fingerprinted():
                self.inputs.note_fingerprint(entry)
            case entries.TriageDone(criterion):
                self._learn(number, criterion)
            case entries.RestartedClean():
                self._restart(number)
            case entries.SeedDropped():
                self.may_pin_seed, self.under_proof = False, ()
                self.misleading_seed = self.criterion.seed if self.criterion else None
                self.judge_anew(None)
            case entries.ProofBegan(points):
                self.under_proof, self.proof_began = points, number
                self.judge_anew(self.criterion)
            case entries.SharingSeen():
                self.health.note_sharing()
            case entries.SearchedOn(start, culprit, is_reverted):
                self.start, self.under_proof = start, ()
                if is_reverted:
                    self.reverted.append(culprit)
                else:
                    del self.reverted[len(start.reverted) :]
            case entries.Marked(point, verdict):
                if point not in self.unreviewed and not point.reverted:
                    self._search_whole_range()
                self.marks[point] = verdict
                self._review(point)
            case entries.Reviewed(point):
                self._review(point)
            case entries.ModeSet(interactive):
                self.interactive = interactive
                if not interactive:
                    self.unreviewed.clear()
            case entries.Interrupted(worker):
                self.health.interrupt(worker)

    def ends_batch(self, probe: Probe, ran: Ran) -> bool:
        """Whether the probe's remaining runs should wait for a new decision."""
        if ran.worker in self.health.checks or ran.outcome.not_run or ran.outcome.timed_out:
            return True
        judgement = self.judgement_of(ran)
        if judgement is None:
            return probe.until_failure and ran.outcome.failed
        return judgement.verdict == "skip" or (probe.until_failure and judgement.verdict == "bad")

    def is_cheap(self) -> bool:
        return not self.settings.is_deterministic and self.durations.are_runs_cheap()

    def timeout_for(self, probe: Probe) -> float | None:
        """A step of the search may time out early, since no answer rests on that alone."""
        is_retry = bool(self.evidence.at(probe.point).skipped_tries)
        if probe.purpose in ("search", "control", "health") and not is_retry:
            return self.timeouts.usual()
        return self.timeouts.longer(probe.point)

    def _learn(self, number: int, criterion: Criterion) -> None:
        if criterion.threshold is not None:
            self.health.note_baseline(number)
            values = values_of(self.runs_at(self.settings.good))
            # Earlier releases did not store the baseline.
            if criterion.baseline is None and values:
                criterion = replace(criterion, baseline=statistics.median(values))
        self.judge_anew(criterion)
        self.clues = None if self.is_restarted else self._clues()

    def _clues(self) -> Clues:
        lines: list[str] = []
        if failure := self.last_failure(self.settings.bad):
            tests = failure.outcome.failing
            lines = [line for test in tests for line in test.lines] or [*failure.outcome.lines]
        named = frozenset(_FILE_NAME.findall("\n".join(lines)))
        return Clues(frozenset(self.inputs.sources), frozenset(self.inputs.configuration), named)

    def _review(self, point: Point) -> None:
        self._reviewed.add(point)
        self.unreviewed.pop(point, None)

    def _search_whole_range(self) -> None:
        self.start, self.reverted = self.settings.old, []

    def _restart(self, number: int) -> None:
        self.restarts += 1
        self.clues = None
        self.durations.restart()
        self.health.restart(number)
        self.counted, self.under_proof = {}, ()
        self._search_whole_range()
        self.judge_anew(None)

    def _apply_build(self, number: int, built: Built) -> None:
        if built.failure is None:
            self.durations.note_build(built)
            self._is_cold.add(built.point)
        self.health.note_build(number, built)
        # Where the build is what is tested, a run is recorded for it.
        if self.settings.goal == "build" or built.purpose in ("health", "control"):
            return
        if built.purpose != "trial":
            self._take(number, built)
        elif built.failure:
            self._apply_trial(has_passed=False)

    def _apply_trial(self, *, has_passed: bool) -> None:
        if has_passed:
            self.private_builds_work = True
            return
        self._failed_trials += 1
        if self._failed_trials >= _MOST_FAILED_TRIALS:
            self.private_builds_work, self.under_proof = False, ()
            self.make_void(number for number, seen in self.counted.items() if seen.clean)

    def _apply_run(self, number: int, ran: Ran) -> None:
        if ran.purpose not in ("health", "control"):
            self.durations.note_run(ran)
            if self.timeouts.note(ran):
                self._void_early_timeouts()
        is_first = ran.point in self._is_cold and ran.outcome.seconds < CHEAP_SECONDS
        self._is_cold.discard(ran.point)
        if is_first and ran.outcome.measurement is not None and ran.purpose != "health":
            self.warm_ups.add(number)
            return
        for at, counting in self.health.take_run(number, ran).items():
            self._take(at, counting)

    def _void_early_timeouts(self) -> None:
        limit = self.timeouts.usual() or 0
        self.make_void(
            number
            for number, seen in self.counted.items()
            if isinstance(seen, Ran) and seen.outcome.timed_out and seen.outcome.seconds < limit
        )

    def _take(self, number: int, seen: Built | Ran) -> None:
        self.count(number, seen)
        if isinstance(seen, Ran) and self.has_passed(seen):
            self.health.note_pass(number, seen)
        is_step = isinstance(seen, Ran) or seen.failure or self.settings.goal == "manual"
        is_new = seen.purpose == "search" and seen.point not in self._reviewed
        if self.interactive and is_step and is_new:
            self.unreviewed[seen.point] = seen
