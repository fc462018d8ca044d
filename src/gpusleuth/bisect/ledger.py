"""Replay a run's entries into what is known about each commit."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpusleuth.bisect import entries
from gpusleuth.bisect.actions import Probe
from gpusleuth.bisect.entries import Built, Entry, Ran
from gpusleuth.bisect.health import Health
from gpusleuth.bisect.judge import Criterion, Judgement, Verdict, judge, judge_build_failure
from gpusleuth.bisect.planner import Costs
from gpusleuth.bisect.posterior import Tally
from gpusleuth.bisect.settings import Settings
from gpusleuth.workspace.worktree import Revision

#: A run shorter than this is repeated without a second thought.
CHEAP_SECONDS = 30.0
_SHORTEST_TIMEOUT_SECONDS = 10.0
_TIMEOUT_FACTOR = {"test": 10, "metric": 100}


@dataclass
class Evidence:
    """The verdicts on one commit."""

    total: Tally = field(default_factory=Tally)
    #: After a restart, only the runs since: those that caused it may have been a freak.
    clean: Tally = field(default_factory=Tally)
    confirming: Tally = field(default_factory=Tally)
    clean_by_worker: dict[str, Tally] = field(default_factory=dict)
    #: The outcomes since its last verdict, none of which gave one.
    misses: list[Built | Ran] = field(default_factory=list)
    #: Why it is tried no more.
    set_aside: str | None = None

    @property
    def searching(self) -> Tally:
        return Tally(*(a - b for a, b in zip(self.total, self.confirming, strict=True)))


class Ledger:
    def __init__(self, settings: Settings, recorded: Iterable[Entry] = ()) -> None:
        self.settings = settings
        self.entries: list[Entry] = []
        self.criterion: Criterion | None = None
        self.health = Health()
        self.marks: dict[Revision, Verdict] = {}
        #: In interactive mode, the last observation of each step that the user has yet to see.
        self.unreviewed: dict[Revision, Built | Ran] = {}
        self._reviewed: set[Revision] = set()
        self.interactive = settings.interactive
        self.is_restarted = False
        self.may_pin_seed = settings.has_seed and settings.goal == "test"
        self.evidence: dict[Revision, Evidence] = {}
        self.run_count = 0
        self._observations: dict[Revision, list[Built | Ran]] = defaultdict(list)
        self._counted: list[Built | Ran] = []
        self._counted_before_restart = 0
        self._misleading_seed: int | None = None
        self._lasting: set[str] = set()
        self._passing: set[str] = set()
        self._build_seconds: dict[bool, list[float]] = {True: [], False: []}
        self._run_seconds = 0.0
        self._is_cold: set[Revision] = set()
        for entry in recorded:
            self.apply(entry)

    @property
    def clean_only(self) -> bool:
        return self.is_restarted or self.settings.always_clean

    def apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry:
            case Built():
                self._apply_build(entry)
            case Ran():
                self._apply_run(entry)
            case entries.Learned(criterion):
                self._judge_anew(criterion)
            case entries.Restarted():
                self.is_restarted = True
                self._counted_before_restart = len(self._counted)
                self._judge_anew(None)
            case entries.Unpinned():
                self.may_pin_seed = False
                self._misleading_seed = self.criterion.seed if self.criterion else None
                self._judge_anew(None)
            case entries.Marked(revision, verdict):
                self.marks[revision] = verdict
                self._review(revision)
            case entries.Reviewed(revision):
                self._review(revision)
            case entries.ModeSet(interactive):
                self.interactive = interactive
                self.unreviewed = self.unreviewed if interactive else {}
            case entries.Interrupted(worker):
                self.health.interrupt(worker)

    def runs_at(self, revision: Revision) -> list[Ran]:
        return [seen for seen in self._trusted_at(revision) if isinstance(seen, Ran)]

    def failed_builds_at(self, revision: Revision) -> list[Built]:
        """Those since it last built."""
        failed: list[Built] = []
        for seen in self._trusted_at(revision):
            failed = [*failed, seen] if isinstance(seen, Built) and seen.failure else []
        return failed

    def judgement_of(self, seen: Built | Ran) -> Judgement | None:
        """None for a build that worked, and for any run before triage is over."""
        if isinstance(seen, Built):
            return judge_build_failure(seen.failure) if seen.failure else None
        return judge(seen.outcome, self.criterion) if self.criterion else None

    def ends_batch(self, probe: Probe, ran: Ran) -> bool:
        """Whether the probe's remaining runs should wait for a new decision."""
        if ran.outcome.casts_doubt_on_machine or ran.outcome.not_run:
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

    def timeout(self) -> float | None:
        """The user's, or else a multiple of the longest pass at the good end."""
        if self.settings.recipe.test.timeout or self.settings.is_exact:
            return self.settings.recipe.test.timeout
        seen = self._observations[self.settings.good]
        took = [s.outcome.seconds for s in seen if isinstance(s, Ran) and not s.outcome.timed_out]
        factor = _TIMEOUT_FACTOR[self.settings.goal]
        return max(_SHORTEST_TIMEOUT_SECONDS, factor * max(took)) if took else None

    def has_mixed_verdicts(self) -> bool:
        return any(0 < seen.total.failures < seen.total.runs for seen in self.evidence.values())

    def _review(self, revision: Revision) -> None:
        self._reviewed.add(revision)
        self.unreviewed.pop(revision, None)

    def _trusted_at(self, revision: Revision) -> list[Built | Ran]:
        return [seen for seen in self._observations[revision] if seen.clean or not self.clean_only]

    def _apply_build(self, built: Built) -> None:
        if built.failure is None:
            self._build_seconds[built.clean].append(built.seconds)
            self._is_cold.add(built.revision)
        if built.purpose == "health":
            if built.failure:
                self.health.record(built.worker, is_healthy=False, attempts=1)
        elif self.settings.goal != "build":
            self._count(built)

    def _apply_run(self, ran: Ran) -> None:
        outcome = ran.outcome
        if ran.purpose == "health":
            is_healthy = outcome.succeeded or self._is_working_benchmark(ran)
            for vouched in self.health.record(ran.worker, is_healthy, self._health_attempts()):
                self._count(vouched)
            return
        self.run_count += 1
        self._run_seconds += outcome.seconds
        is_first = ran.revision in self._is_cold
        self._is_cold.discard(ran.revision)
        if outcome.casts_doubt_on_machine and self._can_check_health():
            self.health.hold(ran)
        elif not (is_first and self._is_working_benchmark(ran) and outcome.seconds < CHEAP_SECONDS):
            # The first run of a benchmark only warms the caches.
            self._count(ran)

    def _is_working_benchmark(self, ran: Ran) -> bool:
        return self.settings.goal == "metric" and ran.outcome.metric is not None

    def _can_check_health(self) -> bool:
        has_passed = any(ran.outcome.succeeded for ran in self.runs_at(self.settings.good))
        return has_passed or self.settings.recipe.test.health is not None

    def _health_attempts(self) -> int:
        """The test on the good build can fail by chance, where the test is flaky."""
        if self.settings.recipe.test.health:
            return 1
        return 8 if self.has_mixed_verdicts() else 2

    def _count(self, seen: Built | Ran) -> None:
        self._observations[seen.revision].append(seen)
        self._counted.append(seen)
        is_step = isinstance(seen, Ran) or seen.failure or self.settings.goal == "manual"
        is_new = seen.purpose == "search" and seen.revision not in self._reviewed
        if self.interactive and is_step and is_new:
            self.unreviewed[seen.revision] = seen
        if self.criterion:
            self._weigh(seen, self.criterion)

    def _judge_anew(self, criterion: Criterion | None) -> None:
        self.criterion = criterion
        self.evidence, self._lasting, self._passing = {}, set(), set()
        if criterion:
            for index, seen in enumerate(self._counted):
                self._weigh(seen, criterion, is_fresh=index >= self._counted_before_restart)

    def _weigh(self, seen: Built | Ran, criterion: Criterion, *, is_fresh: bool = True) -> None:
        judgement = self.judgement_of(seen)
        if judgement is None or (self.clean_only and not seen.clean):
            return
        if isinstance(seen, Ran) and not self._is_fair_sample(seen, criterion):
            return
        evidence = self.evidence.setdefault(seen.revision, Evidence())
        if judgement.verdict == "skip":
            self._weigh_miss(evidence, seen, judgement.key)
            return
        self._passing.update(j.key for j in map(self.judgement_of, evidence.misses) if j)
        evidence.misses, evidence.set_aside = [], None
        one = Tally(1, judgement.verdict == "bad")
        evidence.total = evidence.total.plus(one)
        if seen.clean:
            by_worker = evidence.clean_by_worker
            by_worker[seen.worker] = by_worker.get(seen.worker, Tally()).plus(one)
        if seen.clean and is_fresh:
            evidence.clean = evidence.clean.plus(one)
        if seen.purpose == "confirm" and is_fresh:
            evidence.confirming = evidence.confirming.plus(one)

    def _weigh_miss(self, evidence: Evidence, seen: Built | Ran, reason: str) -> None:
        """Retry once if the error is new, and more where it has been seen to pass by itself."""
        evidence.misses.append(seen)
        tries = 1 if reason in self._lasting else 2
        if isinstance(seen, Ran) and (evidence.total.runs or reason in self._passing):
            tries = 4
        elif reason in self._passing:
            tries = 2
        if len(evidence.misses) >= tries:
            evidence.set_aside = reason
            self._lasting.add(reason)

    def _is_fair_sample(self, ran: Ran, criterion: Criterion) -> bool:
        """Runs under a pinned seed and runs under fresh ones measure different things."""
        if criterion.seed is not None:
            return ran.seed == criterion.seed
        return ran.purpose != "seed" and (ran.seed is None or ran.seed != self._misleading_seed)
