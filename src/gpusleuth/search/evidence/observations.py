"""The builds and runs that count, and the verdicts on them."""

from collections import defaultdict
from collections.abc import Iterable

from gpusleuth.search.entries import Built, Ran
from gpusleuth.search.evidence.counts import EvidenceByPoint, Judged
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Criterion, Judgement, judge, judge_build_failure


def values_of(runs: Iterable[Ran]) -> list[float]:
    values = (ran.outcome.measurement for ran in runs)
    return [value for value in values if value is not None]


class Observations:
    """Each is known by its number, which is its index in the record."""

    def __init__(self) -> None:
        self.counted: dict[int, Built | Ran] = {}
        #: The runs that a fault of the machine or a short time limit has spoilt.
        self.void: set[int] = set()
        self.criterion: Criterion | None = None
        self.evidence = EvidenceByPoint()
        #: The points of the latest proof, and the number of the entry that began it.
        self.under_proof: tuple[Point, ...] = ()
        self.proof_began = 0
        #: A seed that was pinned and then given up. Its runs are no fair sample.
        self.misleading_seed: int | None = None
        self._at: dict[Point, list[Built | Ran]] = defaultdict(list)

    def runs_at(self, point: Point) -> list[Ran]:
        return [seen for seen in self._at[point] if isinstance(seen, Ran)]

    def failed_builds_at(self, point: Point) -> list[Built]:
        """Those since it last built."""
        failed: list[Built] = []
        for seen in self._at[point]:
            if isinstance(seen, Built) and seen.failure:
                failed.append(seen)
            else:
                failed = []
        return failed

    def judgement_of(self, seen: Built | Ran) -> Judgement | None:
        """None for a build that worked, and for any run before triage is over."""
        if isinstance(seen, Built):
            return judge_build_failure(seen.failure) if seen.failure else None
        return judge(seen.outcome, self.criterion) if self.criterion else None

    def last_failure(self, point: Point) -> Ran | None:
        """The latest run there that showed the regression."""
        for judged in reversed(self.evidence.at(point).judged):
            if isinstance(judged.seen, Ran) and judged.judgement.verdict == "bad":
                return judged.seen
        return None

    def has_passed(self, ran: Ran) -> bool:
        judgement = self.judgement_of(ran)
        return judgement.verdict == "good" if judgement else ran.outcome.succeeded

    def count(self, number: int, seen: Built | Ran) -> None:
        self.counted[number] = seen
        self._weigh(number, seen)

    def make_void(self, numbers: Iterable[int]) -> None:
        self.void.update(list(numbers))
        self.counted = {at: seen for at, seen in self.counted.items() if at not in self.void}
        self.judge_anew(self.criterion)

    def judge_anew(self, criterion: Criterion | None) -> None:
        self.criterion = criterion
        self.evidence, self._at = EvidenceByPoint(), defaultdict(list)
        for number, seen in self.counted.items():
            self._weigh(number, seen)

    def _weigh(self, number: int, seen: Built | Ran) -> None:
        self._at[seen.point].append(seen)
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
        return ran.purpose != "seed" and (ran.seed is None or ran.seed != self.misleading_seed)
