"""Turn one raw outcome into a verdict, or into the reason why it is none."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.records import Record
from gpusleuth.search.verdicts.signature import Signature, describe_failure
from gpusleuth.testlog.outcome import Outcome

Verdict = Literal["good", "bad", "skip"]


class Criterion(Record, frozen=True, omit_defaults=True):
    """What triage learned from the two ends. With `expect`, the pattern replaces the signature."""

    signature: Signature | None = None
    expect: str | None = None
    #: Whether a pass must come with a known runner's results, and which tests those must name.
    needs_results: bool = False
    watched: tuple[str, ...] = ()
    seed: int | None = None
    #: For a metric: the value that parts the two ends, and the side that the bad end is on.
    threshold: float | None = None
    higher_is_bad: bool = True
    #: What the good end measured then.
    baseline: float | None = None

    @property
    def change_between_ends(self) -> float:
        if self.baseline is None or self.threshold is None:
            return 0.0
        return 2 * (self.threshold - self.baseline)

    def is_near_baseline(self, value: float) -> bool:
        if self.baseline is None or self.threshold is None:
            return True
        return abs(value - self.baseline) < abs(self.threshold - self.baseline)

    def describe(self) -> str:
        if self.threshold is not None:
            return (
                f"the metric is {'above' if self.higher_is_bad else 'below'} {self.threshold:.6g}"
            )
        if self.expect is not None:
            return f"a failure whose output matches {self.expect!r}"
        return self.signature.describe() if self.signature else "what you mark as bad"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    #: Equal for points that are skipped for the same fault, where `reason` may not be.
    fault: str | None = None

    @property
    def key(self) -> str:
        return self.fault or self.reason


_PASSED = Judgement("good", "passed")
_REGRESSED = Judgement("bad", "shows the regression")


def judge(outcome: Outcome, criterion: Criterion) -> Judgement:
    if outcome.not_run:
        return Judgement("skip", outcome.not_run)
    if criterion.threshold is not None:
        return _judge_metric(outcome, criterion.threshold, criterion.higher_is_bad)
    if outcome.failed:
        return _judge_failure(outcome, criterion)
    if absent := _absent(outcome, criterion):
        return Judgement("skip", f"{absent} did not run")
    if criterion.needs_results and not outcome.recognised:
        return Judgement("skip", "no test result was printed")
    return _PASSED


def judge_build_failure(failure: Outcome) -> Judgement:
    if failure.not_run:
        return Judgement("skip", f"gives no build: {failure.not_run}")
    detail = (failure.diagnostic or f"exit status {failure.status}").strip()[:200]
    return Judgement("skip", f"does not build: {detail}", next(iter(failure.lines), None))


def _judge_failure(outcome: Outcome, criterion: Criterion) -> Judgement:
    signature = criterion.signature
    if outcome.expected if criterion.expect else signature and signature.matches(outcome):
        return _REGRESSED
    if criterion.watched and set(criterion.watched) <= set(outcome.passed):
        return Judgement("good", f"passed, beside another failure: {describe_failure(outcome)}")
    familiar = signature.familiar_lines if signature else ()
    return Judgement("skip", f"a different failure: {describe_failure(outcome, familiar)}")


def _absent(outcome: Outcome, criterion: Criterion) -> str | None:
    """A runner that only counts its passes may have run any test that it does not call skipped."""
    if outcome.unnamed_passes:
        return next((name for name in criterion.watched if name in outcome.skipped), None)
    passed = set(outcome.passed)
    return next((name for name in criterion.watched if name not in passed), None)


def _judge_metric(outcome: Outcome, threshold: float, higher_is_bad: bool) -> Judgement:
    if outcome.failed:
        return Judgement("skip", f"the benchmark failed: {describe_failure(outcome)}")
    if outcome.metric is None:
        return Judgement("skip", "the metric was not printed")
    if (outcome.metric > threshold) == higher_is_bad:
        return Judgement("bad", "measures like the bad end")
    return Judgement("good", "measures like the good end")
