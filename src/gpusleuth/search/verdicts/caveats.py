"""What a user should know about how the runs were judged."""

from collections.abc import Iterator, Sequence

from gpusleuth.search.verdicts.judge import Criterion, judge
from gpusleuth.search.verdicts.signature import describe_failure
from gpusleuth.testlog.outcome import Outcome


def caveats(criterion: Criterion, outcomes: Sequence[Outcome]) -> Iterator[str]:
    signature = criterion.signature
    if signature is None:
        return
    for name, former in criterion.former_names.items():
        yield f"The good end has no test {name}, so {former} was taken for its former name."
    if criterion.expect is None and not signature.holds_cause:
        yield (
            f"The failure ({signature.describe()}) says nothing of its cause, so other failures "
            "that look alike cannot be told apart from it. If the test can print why it fails, "
            "make it do so."
        )
    failures = (outcome for outcome in outcomes if outcome.failed and criterion.expect is None)
    close = (o for o in failures if signature.is_close(o) and judge(o, criterion).verdict == "skip")
    if outcome := next(close, None):
        yield (
            "A failure was close to the regression but not equal to it, and gave no verdict. "
            f"The regression: {signature.describe()}. The other: "
            f"{describe_failure(outcome, signature.familiar_lines)}. If they are the same fault, "
            "give --expect a pattern that matches both."
        )
