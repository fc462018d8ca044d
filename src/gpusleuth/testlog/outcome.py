"""What one run of a test showed: raw facts, with no verdict on them."""

import re
from typing import Literal

from gpusleuth.records import Record
from gpusleuth.testlog.model import full_name

ERROR_WORDS = re.compile(
    r"error|fail|fatal|assert|mismatch|expect|fault|exception|abort|panic|wrong|incorrect|invalid"
    r"|illegal|differ|corrupt|exceed|overflow|refused|denied|unable|cannot|can't|could not|not ok"
    r"|not found|timed? ?out|unreachable|unavailable|\b(?:bad|lost|reset|missing|broken|nan)\b",
    re.IGNORECASE,
)
_CHILD_FAILED = re.compile(r"returned non-zero exit status|died with <Signals|returncode")


class FailedTest(Record, frozen=True, omit_defaults=True):
    """`lines` are the distinct lines of its message, masked. `message` is as it was printed."""

    name: str
    kind: Literal["failed", "crashed", "timed-out"]
    lines: tuple[str, ...] = ()
    #: The CTest entry that ran it, or that it is.
    entry: str | None = None
    signal: str | None = None
    #: The functions at the top of its stack, innermost first.
    frames: tuple[str, ...] = ()
    message: str = ""

    @property
    def full_name(self) -> str:
        return full_name(self.name, self.entry)

    @property
    def is_second_hand(self) -> bool:
        """Whether it says only that a program which it started has failed."""
        return any(map(_CHILD_FAILED.search, self.lines))


#: What can be seen of how far a build or a run kept to its own commit. With each, the detail:
#: `traced`: none. Its file accesses were watched.
#: `untraced`: why they could not be.
#: `shared-file`: a file outside the worktree that another commit wrote, and this one read.
#: `moved-aside`: a sentence on which such file was taken out of the way, and where it is kept.
#: `redirected`: what pointed into the user's checkout, and was pointed at the worktree.
#: `ignored-option`: the name of a `-D` option that CMake did not use.
#: `unused`: a sentence on how the commands missed the package or the item under test.
Topic = Literal[
    "traced", "untraced", "shared-file", "moved-aside", "redirected", "ignored-option", "unused"
]


class Note(Record, frozen=True):
    topic: Topic
    detail: str = ""


class Outcome(Record, frozen=True, omit_defaults=True):
    status: int
    seconds: float
    timed_out: bool = False
    signal: str | None = None
    #: Whether the output is that of a known test runner.
    recognised: bool = False
    failing: tuple[FailedTest, ...] = ()
    passed: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    unnamed_passes: int = 0
    unnamed_skips: int = 0
    named_skips: int = 0
    #: Failures that the runner counts without a name, or that belong to no test.
    other_failures: int = 0
    #: How many tests passed or failed.
    tests_run: int = 0
    #: CTest entries that passed, and whose pass must stand for that of the tests inside them.
    closed_entries: tuple[str, ...] = ()
    #: Distinct lines of the output, masked: the first that look like errors, and the last.
    lines: tuple[str, ...] = ()
    #: For a failure that names no test: each of `lines` as it was printed, the last line that
    #: says anything (masked), and the top of the stack.
    printed: tuple[str, ...] = ()
    last_line: str | None = None
    frames: tuple[str, ...] = ()
    #: A failed build's first diagnostic, as it was printed.
    diagnostic: str | None = None
    #: Why this run says nothing about the test.
    not_run: str | None = None
    command_missing: bool = False
    #: Whether the output matched `--expect`.
    expected: bool = False
    metric: float | None = None
    gpu_trouble: str | None = None
    printed_seed: str | None = None
    notes: tuple[Note, ...] = ()

    @property
    def failed(self) -> bool:
        """A runner's word counts even where a pipe or `|| true` hid its exit status."""
        signs = (self.status, self.timed_out, self.failing, self.other_failures)
        return not self.not_run and any(signs)

    @property
    def succeeded(self) -> bool:
        return not self.not_run and not self.failed

    @property
    def measurement(self) -> float | None:
        """A benchmark that failed measured nothing, whatever number it printed."""
        return self.metric if self.succeeded else None

    @property
    def casts_doubt_on_machine(self) -> bool:
        hung = self.timed_out or any(test.kind == "timed-out" for test in self.failing)
        return hung or (self.failed and self.gpu_trouble is not None)
