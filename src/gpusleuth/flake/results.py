"""What `gpusleuth flake` returns."""

from typing import Literal

import msgspec

from gpusleuth.records import Record, Result

TestClass = Literal[
    "stable", "broken", "seed-dependent", "order-dependent", "nondeterministic", "undetermined"
]
#: The first that is true of some test: `flaky`, `broken`, `undetermined`; or else `stable`.
Status = Literal["stable", "flaky", "broken", "undetermined"]
#: A number, unless a log spelt it otherwise.
SeedValue = int | str


class Rate(Record, frozen=True):
    """Failures in the sweep alone, whose seeds are a fair sample, with a 95% Wilson interval."""

    runs: int
    failures: int
    rate: float
    low: float
    high: float


class TestVerdict(Record, frozen=True):
    name: str
    class_: TestClass = msgspec.field(name="class")
    #: The evidence for the class, in a sentence.
    reason: str
    #: Over the sweep and all experiments. A run in which the test was absent or skipped is none.
    runs: int
    failures: int
    failure_rate: Rate | None
    #: For a stable test: a flake this rare would have passed all its runs one time in twenty.
    could_hide: float | None
    failing_seeds: list[SeedValue]
    passing_seed: SeedValue | None
    #: The one test after which this one fails; `polluters` has them all where it takes several.
    polluter: str | None
    polluters: list[str]
    #: A shell line that gpusleuth has run, and under which it saw this test fail.
    reproduce: str | None
    message: str
    #: A letter for each of `sweep_seeds`: `P` passed, `F` failed, `C` crashed, `T` timed out,
    #: `S` skipped, `-` absent or not run.
    sweep: str


class PassingSeed(Record, frozen=True):
    """A seed under which no test failed, broken and nondeterministic ones aside."""

    seed: SeedValue
    command: str


class FlakeReport(Result, frozen=True, kw_only=True):
    status: Status
    command: str
    #: None for a command that was treated as one test.
    runner: str | None
    #: Those that need attention come first.
    tests: list[TestVerdict]
    #: Skipped in every run, so they have no class.
    skipped: list[str]
    #: The seed of each run of the sweep; None where nothing takes a seed.
    sweep_seeds: list[SeedValue | None]
    passing: PassingSeed | None
    #: How many command lines were run.
    runs: int
    seconds: float
    stopped_by: Literal["budget", "interrupt"] | None
    warnings: list[str]
    next_steps: list[str]
