"""What a test log says, whichever runner wrote it."""

from typing import Literal

from msgspec import field

from gpusleuth.records import Record

#: `unfinished`: the test started, and the log shows neither its end nor what stopped it.
TestOutcome = Literal["passed", "failed", "crashed", "timed-out", "skipped", "unfinished"]
GpuTrouble = Literal[
    "bad-address",
    "kernel-fault",
    "hang",
    "hardware",
    "no-driver",
    "no-device",
    "out-of-memory",
    "wrong-target",
]
JobEnd = Literal["failed", "timed-out", "cancelled"]

FAILING: frozenset[TestOutcome] = frozenset({"failed", "crashed", "timed-out"})


def full_name(name: str, entry: str | None) -> str:
    return name if entry in (None, name) else f"{name} (in {entry})"


class Seed(Record, frozen=True):
    """`option` is the runner's own flag for it, and None for a seed that the program printed."""

    value: str
    option: str | None = None


class TestResult(Record, frozen=True, gc=False):
    """One test. Where it ran several times, a failure in any of them counts."""

    name: str
    outcome: TestOutcome
    runner: str
    message: str = ""
    #: What `message` says about the GPU.
    gpu_trouble: GpuTrouble | None = None
    #: The seeds in force when it ran: the program's own first, then the runner's.
    seeds: tuple[Seed, ...] = ()
    #: The CTest entry that ran it.
    entry: str | None = None
    #: True for a CTest entry whose outcome the tests inside it, listed beside it, account for.
    is_wrapper: bool = False
    #: True for a CTest entry whose output was read, and shows no runner.
    has_no_runner: bool = False
    #: Whether another CTest entry ran a test of the same name.
    has_namesake: bool = False

    @property
    def full_name(self) -> str:
        return full_name(self.name, self.entry)

    @property
    def label(self) -> str:
        """The shortest name that tells it from the other tests of its log."""
        return self.full_name if self.has_namesake else self.name

    @property
    def is_failing(self) -> bool:
        return self.outcome in FAILING


class TestLog(Record, frozen=True):
    """A CTest entry that was not run, or whose runner ran nothing, is `skipped`."""

    #: Outermost first, such as `ctest` and then `gtest`.
    runners: tuple[str, ...] = ()
    #: In the order in which they first appear.
    tests: tuple[TestResult, ...] = ()
    #: Named and unnamed passes; a wrapper is not counted beside the tests inside it.
    passed_count: int = 0
    #: Results that a summary counts, but that no line names.
    unnamed_passes: int = 0
    unnamed_failures: int = 0
    unnamed_skips: int = 0
    #: The runner's totals do not tell a pass from a skip, as under `lit -q`.
    may_hide_skips: bool = False
    #: The runner repeated an earlier result, and did not run the test.
    has_cached_results: bool = False
    #: Failures that belong to no test, such as a global tear-down's or a sanitizer's report.
    stray_failures: tuple[str, ...] = ()
    #: Lines that look like a failure, and that no known runner accounts for.
    alarms: tuple[str, ...] = ()
    #: Tests that failed and were tried again, and the number of retries that name no test.
    retried: tuple[str, ...] = ()
    unnamed_retries: int = 0
    #: Those of the first failing test, or else the first that were printed.
    seeds: tuple[Seed, ...] = ()
    #: That of the first failing test to show one, or else the first anywhere in the output.
    #: A caught error can be printed in a run that passes, so this alone proves no failure.
    gpu_trouble: GpuTrouble | None = None
    #: A runner started, and its closing summary is missing.
    stops_early: bool = False
    #: The text has a mark such as `<...>` where lines were left out.
    is_cut: bool = False
    #: How the job around the tests ended, where that was badly, and the line that says so.
    job_end: JobEnd | None = None
    job_line: str = ""
    #: Versions, by name, of what apt or pip installed.
    packages: dict[str, str] = field(default_factory=dict)
    #: `kernel`, `GPU`, `driver`, `architecture` and `tested package`, as far as shown.
    machine: dict[str, str] = field(default_factory=dict)
    #: The command line that ran each CTest entry, and under "" the one that ran the tests.
    commands: dict[str, str] = field(default_factory=dict)

    @property
    def seed(self) -> str | None:
        return self.seeds[0].value if self.seeds else None

    @property
    def failing(self) -> list[TestResult]:
        return [test for test in self.tests if test.is_failing and not test.is_wrapper]

    @property
    def has_failed(self) -> bool:
        return bool(self.failing or self.unnamed_failures or self.stray_failures)

    @property
    def ran_any(self) -> bool:
        """Whether any test got under way. Skipped ones did not."""
        counted = self.passed_count or self.unnamed_failures
        return bool(counted) or any(test.outcome != "skipped" for test in self.tests)
