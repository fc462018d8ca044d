"""Turn one raw outcome into a verdict, or into the reason why it is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from gpusleuth.records import Record
from gpusleuth.search.verdicts import renames
from gpusleuth.search.verdicts.signature import Signature, describe_failure, narrowed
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
    #: What the good end calls the watched tests that have been renamed since.
    former_names: dict[str, str] = msgspec.field(default_factory=dict)
    #: Of the two ends: the fewest skips that had no name, and the most tests that ran.
    usual_skips: int = 0
    usual_tests_run: int = 0
    #: The most skips that the good end named.
    usual_named_skips: int | None = None

    @property
    def names_of_interest(self) -> tuple[str, ...]:
        """Those whose passes and skips an outcome must keep."""
        entries = filter(None, (self.entry_of(name) for name in self.watched))
        return (*self.watched, *self.former_names.values(), *entries)

    def entry_of(self, name: str) -> str | None:
        tests = self.signature.tests if self.signature else ()
        return next((test.entry for test in tests if test.full_name == name), None)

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


def criterion_for(
    learned: Signature,
    failures: Sequence[Outcome],
    passes: Sequence[Outcome],
    expect: str | None,
    seed: int | None,
) -> Criterion:
    """`failures` are the bad end's and `passes` the good end's."""
    # A file that does not import, or a suite whose set-up fails, has no result when all is well.
    names = [test.full_name for test in learned.tests if not test.name.endswith((".py", ".*"))]
    names = list(dict.fromkeys(names))
    passed = {name for outcome in passes for name in outcome.passed}
    # Tests that the good end lacks cannot have regressed since.
    watched = [name for name in names if name in passed]
    former = {} if watched else renames.former_names(names, passes, failures)
    watched = watched or list(former) or names
    tests = tuple(test for test in learned.tests if test.full_name in watched or not watched)
    if expect and len(watched) > 1:
        watched, former = [], {}
    ends = [*passes, *(failure for failure in failures if failure.tests_run)]
    return Criterion(
        narrowed(learned, tests),
        expect,
        needs_results=all(outcome.recognised for outcome in passes),
        watched=tuple(watched),
        seed=seed,
        former_names=former,
        usual_skips=min((outcome.unnamed_skips for outcome in ends), default=0),
        usual_tests_run=max((outcome.tests_run for outcome in ends), default=0),
        usual_named_skips=max((outcome.named_skips for outcome in passes), default=None),
    )


def judge(outcome: Outcome, criterion: Criterion) -> Judgement:
    if outcome.not_run:
        return Judgement("skip", outcome.not_run)
    if criterion.threshold is not None:
        return _judge_metric(outcome, criterion.threshold, criterion.higher_is_bad)
    if outcome.failed:
        return _judge_failure(outcome, criterion)
    if doubt := _why_not_run(outcome, criterion):
        return Judgement("skip", doubt)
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
    is_match = signature is not None and signature.matches(outcome, criterion.former_names)
    if outcome.expected if criterion.expect else is_match:
        return _REGRESSED
    if criterion.watched and all(_passed(name, outcome, criterion) for name in criterion.watched):
        return Judgement("good", f"passed, beside another failure: {describe_failure(outcome)}")
    familiar = signature.familiar_lines if signature else ()
    is_close = signature is not None and signature.is_close(outcome)
    lead = "a different failure" + ", though close to the regression" * is_close
    return Judgement(
        "skip",
        f"{lead}: {describe_failure(outcome, familiar)}",
        f"{lead}: {describe_failure(outcome, familiar, masked=True)}",
    )


def _passed(name: str, outcome: Outcome, criterion: Criterion) -> bool:
    if name in outcome.passed or criterion.entry_of(name) in outcome.closed_entries:
        return True
    is_there = name in outcome.skipped or any(t.full_name == name for t in outcome.failing)
    return not is_there and criterion.former_names.get(name) in outcome.passed


def _why_not_run(outcome: Outcome, criterion: Criterion) -> str | None:
    """A runner that only counts its passes and skips shows a test's absence in those counts."""
    unseen = [name for name in criterion.watched if not _passed(name, outcome, criterion)]
    for name in unseen:
        entry = criterion.entry_of(name)
        is_skipped = name in outcome.skipped or entry in outcome.skipped
        if is_skipped or not outcome.unnamed_passes:
            return f"{name} did not run"
    # A program that dies without a word, alone or as a CTest entry, does not say in which test.
    tests = criterion.signature.tests if criterion.signature else None
    names_no_test = tests is not None and all(
        test.entry == test.name and test.name not in outcome.closed_entries for test in tests
    )
    skips_more = outcome.unnamed_skips > criterion.usual_skips
    runs_fewer = outcome.tests_run < criterion.usual_tests_run
    usual = criterion.usual_named_skips
    if tests == () and runs_fewer and usual is not None and outcome.named_skips > usual:
        return "the failure names no test, and its test may be among those that were skipped"
    if (unseen or names_no_test) and skips_more and runs_fewer:
        test = unseen[0] if unseen else "the failing test"
        return f"{test} may be among the skipped tests, which the runner does not name"
    return None


def _judge_metric(outcome: Outcome, threshold: float, higher_is_bad: bool) -> Judgement:
    if outcome.failed:
        return Judgement("skip", f"the benchmark failed: {describe_failure(outcome)}")
    if outcome.metric is None:
        return Judgement("skip", "the metric was not printed")
    if (outcome.metric > threshold) == higher_is_bad:
        return Judgement("bad", "measures nearer the bad end")
    return Judgement("good", "measures nearer the good end")
