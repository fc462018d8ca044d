"""Which tests fare differently in two logs."""

import functools
from dataclasses import dataclass

from gpusleuth.testlog.model import TestLog, TestResult


@dataclass(frozen=True)
class TestChanges:
    before: TestLog
    after: TestLog

    @functools.cached_property
    def _earlier(self) -> "_Index":
        return _Index(self.before)

    @functools.cached_property
    def _gone(self) -> list[TestResult]:
        """Tests that ran before, and that the later log does not name."""
        later = _Index(self.after)
        return [
            test
            for test in self.before.tests
            if later.find(test) is None and test.outcome not in ("skipped", "unfinished")
            # Without -V, CTest shows the tests inside an entry only when it fails.
            if not _is_opaque(later.entry_of(test))
        ]

    def earlier(self, test: TestResult) -> TestResult | None:
        return self._earlier.find(test)

    def failed_before(self, test: TestResult) -> bool:
        if earlier := self.earlier(test):
            return earlier.is_failing
        entry = self._earlier.entry_of(test)
        return entry is not None and entry.is_failing and not entry.is_wrapper

    @functools.cached_property
    def newly_failing(self) -> list[TestResult]:
        return [test for test in self.after.failing if not self.failed_before(test)]

    @property
    def still_failing(self) -> list[str]:
        return [test.label for test in self.after.failing if self.failed_before(test)]

    @property
    def presumed_passing(self) -> list[str]:
        """Failures that are gone from a whole run which counts its passes without naming them."""
        after = self.after
        if not after.unnamed_passes or after.stops_early or after.is_cut or after.unnamed_failures:
            return []
        return [test.label for test in self._gone if test.is_failing and not test.is_wrapper]

    @property
    def newly_passing(self) -> list[str]:
        passing = [test for test in self.after.tests if test.outcome == "passed"]
        named = [test.label for test in passing if self.failed_before(test) and not test.is_wrapper]
        return named + self.presumed_passing

    @property
    def newly_skipped(self) -> list[str]:
        return [
            test.label
            for test in self.after.tests
            if test.outcome == "skipped" and self._ran_before(test)
        ]

    @property
    def absent(self) -> list[str]:
        return [] if self.after.unnamed_passes else [test.label for test in self._gone]

    def _ran_before(self, test: TestResult) -> bool:
        if earlier := self.earlier(test):
            return earlier.outcome not in ("skipped", "unfinished")
        return self.before.unnamed_passes > 0 and not self.before.unnamed_skips


class _Index:
    def __init__(self, log: TestLog) -> None:
        self._by_full_name = {test.full_name: test for test in log.tests}
        self._by_name = {test.name: test for test in log.tests if not test.has_namesake}

    def find(self, test: TestResult) -> TestResult | None:
        """The bare name is enough where this log lacks the entry, and only one test has it."""
        found = self._by_full_name.get(test.full_name)
        if found or test.has_namesake or self.entry_of(test):
            return found
        return self._by_name.get(test.name)

    def entry_of(self, test: TestResult) -> TestResult | None:
        return self._by_full_name.get(test.entry or "")


def _is_opaque(entry: TestResult | None) -> bool:
    return entry is not None and not entry.is_wrapper
