"""Count the verdicts on each point, and decide when one that gives none is tried no more."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpusleuth.search.bayes.posterior import Tally
from gpusleuth.search.entries import Built, Ran
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Judgement


class Judged(NamedTuple):
    #: Its place in the record.
    number: int
    seen: Built | Ran
    judgement: Judgement


@dataclass
class Evidence:
    """The verdicts on one point."""

    judged: list[Judged] = field(default_factory=list)
    total: Tally = field(default_factory=Tally)
    #: The runs of the proof that is under way.
    confirming: Tally = field(default_factory=Tally)
    clean_by_worker: dict[str, Tally] = field(default_factory=dict)
    #: The outcomes since its last verdict, none of which gave one.
    skipped_tries: list[Judged] = field(default_factory=list)
    #: Why it is tried no more.
    skip_reason: str | None = None

    @property
    def searching(self) -> Tally:
        return Tally(*(a - b for a, b in zip(self.total, self.confirming, strict=True)))


class EvidenceByPoint(dict[Point, Evidence]):
    def __init__(self) -> None:
        super().__init__()
        #: The errors that had a point skipped, and those that went away by themselves.
        self._permanent_errors: set[str] = set()
        self.transient_errors: set[str] = set()

    def at(self, point: Point) -> Evidence:
        return self.get(point) or Evidence()

    def has_mixed_verdicts(self) -> bool:
        return any(0 < seen.total.failures < seen.total.runs for seen in self.values())

    def add(self, judged: Judged, *, is_confirming: bool) -> None:
        seen, verdict = judged.seen, judged.judgement.verdict
        evidence = self.setdefault(seen.point, Evidence())
        evidence.judged.append(judged)
        if verdict == "skip":
            self._add_skipped_try(evidence, judged)
            return
        self.transient_errors.update(miss.judgement.key for miss in evidence.skipped_tries)
        evidence.skipped_tries, evidence.skip_reason = [], None
        one = Tally(1, verdict == "bad")
        evidence.total = evidence.total.plus(one)
        if seen.clean:
            by_worker = evidence.clean_by_worker
            by_worker[seen.worker] = by_worker.get(seen.worker, Tally()).plus(one)
        if is_confirming:
            evidence.confirming = evidence.confirming.plus(one)

    def _add_skipped_try(self, evidence: Evidence, miss: Judged) -> None:
        """Retry once if the error is new, and more where it has been seen to pass by itself."""
        evidence.skipped_tries.append(miss)
        reason, seen = miss.judgement.key, miss.seen
        tries = 1 if reason in self._permanent_errors else 2
        if isinstance(seen, Ran) and (evidence.total.runs or reason in self.transient_errors):
            tries = 4
        elif reason in self.transient_errors or (isinstance(seen, Ran) and seen.outcome.timed_out):
            tries = 2
        elif isinstance(seen, Built) and seen.purpose in ("revert", "compare"):
            # Later points often need what was reverted.
            tries = 1
        if len(evidence.skipped_tries) >= tries:
            evidence.skip_reason = reason
            self._permanent_errors.add(reason)
