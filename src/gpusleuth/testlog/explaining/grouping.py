"""Group failures by what they say."""

from collections.abc import Sequence

from gpusleuth.testlog.masking import mask
from gpusleuth.testlog.model import TestLog, TestResult
from gpusleuth.testlog.reading.gpu import SPOILING
from gpusleuth.testlog.results import FailureGroup

_WITHOUT_MESSAGE = {"failed": "failed", "crashed": "crashed", "timed-out": "timed out"}
#: These runners run all their tests in one process.
_SHARE_A_PROCESS = ("gtest", "catch2", "doctest", "pytest", "unittest")


def group_failures(log: TestLog, failing: Sequence[TestResult]) -> list[FailureGroup]:
    spoilers = _spoilers(log)
    signatures: dict[str, str] = {}
    members: dict[tuple[str, str], list[TestResult]] = {}
    for test in failing:
        if test.message not in signatures:
            signatures[test.message] = mask(test.message)
        signature = signatures[test.message] or _WITHOUT_MESSAGE[test.outcome]
        members.setdefault((signature, test.outcome), []).append(test)
    return [
        FailureGroup(
            signature=signature,
            message=tests[0].message,
            outcome=tests[0].outcome,
            gpu_trouble=tests[0].gpu_trouble,
            tests=[test.label for test in tests],
            follows=spoilers.get(tests[0].label),
        )
        for (signature, _), tests in members.items()
    ]


def _spoilers(log: TestLog) -> dict[str, str]:
    """For each failure after a GPU fault in the same process, the test that had it."""
    first_faults: dict[str | None, str] = {}
    spoilers = {}
    for test in log.failing:
        if test.entry in first_faults:
            spoilers[test.label] = first_faults[test.entry]
        elif (
            test.gpu_trouble in SPOILING
            and test.outcome == "failed"
            and test.runner in _SHARE_A_PROCESS
        ):
            first_faults[test.entry] = test.label
    return spoilers
