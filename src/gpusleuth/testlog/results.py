"""What `gpusleuth logs` and `gpusleuth tests` return."""

from typing import Literal

from gpusleuth.records import Record, Result
from gpusleuth.testlog.model import GpuTrouble, TestOutcome

#: `failing`: something (newly) fails. `doubtful`: nothing does, but the log is no all-clear.
Status = Literal["passing", "failing", "doubtful"]
Suspect = Literal["seed", "dependency", "environment", "unknown", "none"]


class FailureGroup(Record, frozen=True):
    """Tests whose messages are the same once addresses, numbers and paths are masked."""

    signature: str
    #: The first test's message, as printed.
    message: str
    outcome: TestOutcome
    gpu_trouble: GpuTrouble | None
    tests: list[str]
    #: The earlier test whose GPU fault may have spoiled the process for these.
    follows: str | None


class Change(Record, frozen=True):
    name: str
    before: str
    after: str


class LogFindings(Result, frozen=True, kw_only=True):
    status: Status
    runners: list[str]
    #: In the order of the run, so that the first of a cascade is on top.
    groups: list[FailureGroup]
    #: Tests that started, where the log shows neither their end nor a crash or a time limit.
    unfinished: list[str]
    #: Failures that belong to no test, such as a global tear-down's or a sanitizer's report.
    other_failures: list[str]
    #: A shell line that reruns the failing tests with the failing seed.
    reproduce: str | None
    #: Why a log without a (new) failure is still no all-clear.
    doubts: list[str]
    #: What the logs cannot show.
    caveats: list[str]
    next_steps: list[str]


class LogSummary(LogFindings, frozen=True, kw_only=True):
    failing: list[str]
    passed: int
    skipped: int
    seed: str | None
    machine: dict[str, str]


class LogComparison(LogFindings, frozen=True, kw_only=True):
    newly_failing: list[str]
    newly_passing: list[str]
    newly_skipped: list[str]
    absent: list[str]
    still_failing: list[str]
    seed_before: str | None
    seed_after: str | None
    changed_packages: list[Change]
    #: Kernel, GPU, driver, architecture and the package under test.
    changed_machine: list[Change]
    suspect: Suspect
    why: str


class Candidate(Record, frozen=True):
    name: str
    runner: str
    #: Relative to the checkout; None for a test that only CTest knows.
    path: str | None
    line: int | None
    #: Where the keyword is: in the test's `name` (or tags), its file's `path`, or its `body`.
    matched: Literal["name", "path", "body"]
    #: To be run at the root of the checkout.
    command: str
    #: What the command still needs, if anything.
    note: str | None = None


class FoundTests(Result, frozen=True, kw_only=True):
    keyword: str
    tests: list[Candidate]
    build_dirs: list[str]
    warnings: list[str]
