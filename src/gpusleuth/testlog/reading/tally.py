"""Collects results as a log is read."""

from collections import Counter

from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.testlog.model import FAILING, Seed, TestLog, TestOutcome, TestResult
from gpusleuth.testlog.reading import gpu

MAX_TESTS = 5_000_000
MAX_MESSAGE_CHARACTERS = 2000
_MOST_STRAYS = 20

#: When a test appears twice, the first outcome of the highest rank stands.
_RANK = {"unfinished": 0, "skipped": 1, "passed": 2, "failed": 3, "crashed": 3, "timed-out": 3}


class Tally:
    def __init__(self) -> None:
        self.runners: dict[str, None] = {}
        #: By full name.
        self.tests: dict[str, TestResult] = {}
        self.unnamed: Counter[TestOutcome] = Counter()
        self.stops_early = self.may_hide_skips = self.has_cached_results = False
        self.strays: list[str] = []
        self.alarms: list[str] = []
        self.retried: dict[str, None] = {}
        self.unnamed_retries = 0
        self._has_entries = False
        self.seeds: tuple[Seed, ...] = ()
        self.first_seeds: tuple[Seed, ...] = ()

    def record(self, name: str, outcome: TestOutcome, runner: str, message: str = "") -> None:
        trouble = gpu.trouble_in(message) if outcome in FAILING else None
        message = message[:MAX_MESSAGE_CHARACTERS]
        self.runners[runner] = None
        self.add(TestResult(name, outcome, runner, message, trouble, self.seeds))

    def add(self, test: TestResult) -> None:
        key = test.name if test.entry is None else test.full_name
        known = self.tests.get(key)
        if known is None and len(self.tests) >= MAX_TESTS:
            raise InputError(f"The log names more than {MAX_TESTS:,} tests.", "Split it.")
        if known is None or _RANK[test.outcome] > _RANK[known.outcome]:
            self.tests[key] = test

    def note_stray(self, message: str) -> None:
        _note(self.strays, message)

    def note_alarm(self, line: str) -> None:
        _note(self.alarms, line.strip())

    def use_seed(self, seed: Seed) -> None:
        """It replaces the one of its kind, for the tests that follow."""
        self.seeds = _with_seed(self.seeds, seed)
        if all(known.option != seed.option for known in self.first_seeds):
            self.first_seeds = _with_seed(self.first_seeds, seed)

    def absorb(self, inner: "Tally", entry: str | None) -> None:
        """Take over what a runner inside a CTest entry reported."""
        self.runners.update(inner.runners)
        self.unnamed += inner.unnamed
        self.first_seeds = self.first_seeds or inner.first_seeds
        self.may_hide_skips |= inner.may_hide_skips
        self.retried |= inner.retried
        self.unnamed_retries += inner.unnamed_retries
        self._has_entries = True
        for test in inner.tests.values():
            self.add(replace(test, entry=entry, seeds=test.seeds or inner.first_seeds))

    def to_log(self) -> TestLog:
        tests = tuple(self.tests.values())
        if self._has_entries:
            uses = Counter(test.name for test in tests)
            tests = tuple(replace(t, has_namesake=True) if uses[t.name] > 1 else t for t in tests)
        failing = [test for test in tests if test.is_failing]
        named_passes = sum(test.outcome == "passed" and not test.is_wrapper for test in tests)
        return TestLog(
            runners=tuple(self.runners),
            tests=tests,
            passed_count=named_passes + self.unnamed["passed"],
            unnamed_passes=self.unnamed["passed"],
            unnamed_failures=self.unnamed["failed"],
            unnamed_skips=self.unnamed["skipped"],
            may_hide_skips=self.may_hide_skips,
            has_cached_results=self.has_cached_results,
            stray_failures=tuple(self.strays),
            alarms=tuple(self.alarms),
            retried=tuple(self.retried),
            unnamed_retries=self.unnamed_retries,
            seeds=next((test.seeds for test in failing if test.seeds), self.first_seeds),
            gpu_trouble=next((test.gpu_trouble for test in failing if test.gpu_trouble), None),
            stops_early=self.stops_early,
        )


def _note(notes: list[str], text: str) -> None:
    text = text[:MAX_MESSAGE_CHARACTERS]
    if len(notes) < _MOST_STRAYS and text not in notes:
        notes.append(text)


def _with_seed(seeds: tuple[Seed, ...], seed: Seed) -> tuple[Seed, ...]:
    others = tuple(known for known in seeds if known.option != seed.option)
    return (*others, seed) if seed.option else (seed, *others)
