"""Work out which tests passed, for a GoogleTest program that names only its failures."""

from collections.abc import Sequence

from gpusleuth.testlog.model import TestLog, TestResult


def with_passes(log: TestLog, listed: Sequence[str]) -> list[TestResult]:
    """`listed` are the tests that were to run. Those without a word passed, if the totals agree."""
    listed = [name for name in listed if "DISABLED_" not in name]
    named = {test.name: test for test in log.tests}
    if len(listed) == 1 and (
        crash := next((t for t in log.failing if t.name.endswith(".*")), None)
    ):
        return [TestResult(listed[0], crash.outcome, "gtest", crash.message, crash.gpu_trouble)]
    silent = [name for name in listed if name not in named]
    if len(silent) == log.unnamed_skips:
        named |= {name: TestResult(name, "skipped", "gtest") for name in silent}
    elif len(silent) == log.unnamed_passes:
        named |= {name: TestResult(name, "passed", "gtest") for name in silent}
    in_order = [named.pop(name) for name in listed if name in named]
    return [*in_order, *named.values()]
