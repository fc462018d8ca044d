"""Collects results as a log is read."""

from collections import Counter

from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.testlog.model import FAILING, Seed, TestLog, TestOutcome, TestResult
from gpusleuth.testlog.reading import gpu

MAX_TESTS = 5_000_000
MAX_MESSAGE_CHARACTERS = 2000

#: When a test appears twice, the first outcome of the highest rank stands.
_RANK = {"unfinished": 0, "skipped": 1, "passed": 2, "failed": 3, "crashed": 3, "timed-out": 3}


class Tally:
    def __init__(self) -> None:
        self.runners: dict[str, None] = {}
        self.tests: dict[str, TestResult] = {}
        self.unnamed: Counter[TestOutcome] = Counter()
        self.stops_early = False
        self.seeds: tuple[Seed, ...] = ()
        self.first_seeds: tuple[Seed, ...] = ()

    @property
    def size(self) -> int:
        return len(self.tests) + self.unnamed.total()

    def record(self, name: str, outcome: TestOutcome, runner: str, message: str = "") -> None:
        trouble = gpu.trouble_in(message) if outcome in FAILING else None
        message = message[:MAX_MESSAGE_CHARACTERS]
        self.runners[runner] = None
        self.add(TestResult(name, outcome, runner, message, trouble, self.seeds))

    def add(self, test: TestResult) -> None:
        known = self.tests.get(test.name)
        if known is None and len(self.tests) >= MAX_TESTS:
            raise InputError(f"The log names more than {MAX_TESTS:,} tests.", "Split it.")
        if known is None or _RANK[test.outcome] > _RANK[known.outcome]:
            self.tests[test.name] = test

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
        for test in inner.tests.values():
            self.add(replace(test, entry=entry, seeds=test.seeds or inner.first_seeds))

    def to_log(self) -> TestLog:
        tests = tuple(self.tests.values())
        failing = [test for test in tests if test.is_failing]
        named_passes = sum(test.outcome == "passed" and not test.is_wrapper for test in tests)
        return TestLog(
            runners=tuple(self.runners),
            tests=tests,
            passed_count=named_passes + self.unnamed["passed"],
            unnamed_passes=self.unnamed["passed"],
            unnamed_failures=self.unnamed["failed"],
            unnamed_skips=self.unnamed["skipped"],
            seeds=next((test.seeds for test in failing if test.seeds), self.first_seeds),
            gpu_trouble=next((test.gpu_trouble for test in failing if test.gpu_trouble), None),
            stops_early=self.stops_early,
        )


def _with_seed(seeds: tuple[Seed, ...], seed: Seed) -> tuple[Seed, ...]:
    others = tuple(known for known in seeds if known.option != seed.option)
    return (*others, seed) if seed.option else (seed, *others)
