"""Where a search ends, and the checks that back that up."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.records import Record
from gpusleuth.workspace.worktree import Revision

CheckName = Literal[
    "culprit-fails",
    "parent-passes",
    "culprit-fails-again",
    "revert",
    "separate-builds",
    "shared-files",
    "build-options",
]


class Check(Record, frozen=True):
    """One part of the proof. `why` says what was seen, or why nothing was."""

    check: str
    outcome: Literal["passed", "failed", "skipped", "impossible"]
    why: str


@dataclass(frozen=True)
class Span:
    """The commits that `up_to` has and neither `after` nor `beside` does."""

    after: Revision
    up_to: Revision
    beside: Revision | None = None


@dataclass(frozen=True)
class Answer:
    """Where the behaviour changes: `new` behaves like the new end, and each of `old` does not."""

    new: Revision
    old: tuple[Revision, ...]
    #: Empty when `new` is the culprit; otherwise, the culprit is somewhere in these.
    spans: tuple[Span, ...] = ()
    #: The merges and submodule bumps that brought `new` in, outermost first.
    via: tuple[Revision, ...] = ()
    #: The commits in the spans that were skipped.
    skipped: tuple[Revision, ...] = ()


class Proved(Record, frozen=True):
    """A commit at which fresh builds have shown the behaviour to change."""

    answer: Answer
    confidence: float
    checks: tuple[Check, ...]


def skipped_on_request(name: CheckName) -> Check:
    return Check(name, "skipped", "--skip-check left it out.")
