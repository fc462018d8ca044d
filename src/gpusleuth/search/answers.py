"""Where a search ends, and the checks that back that up."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.records import Record
from gpusleuth.search.points import Point, Removal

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
class Answer:
    """Where the behaviour changes: `new` behaves like the new end, and each of `old` does not."""

    new: Point
    old: tuple[Point, ...]
    #: The points of outer lines that brought `new` in, outermost first.
    via: tuple[Point, ...] = ()
    #: Empty when `new` is the culprit; otherwise, the culprit is one of these. Oldest first.
    candidates: tuple[Point, ...] = ()
    #: The points between `old` and `new` that gave no verdict.
    skipped: tuple[Point, ...] = ()
    #: Whether it is on a branch that joins next to points that gave no verdict.
    joins_among_skipped: bool = False

    def removal(self) -> Removal:
        return Removal(self.new.inner_id, self.old[0].inner_id, self.new.path)


class Proved(Record, frozen=True):
    """A point at which fresh builds have shown the behaviour to change."""

    answer: Answer
    confidence: float
    checks: tuple[Check, ...]


def skipped_on_request(name: CheckName) -> Check:
    return Check(name, "skipped", "--skip-check left it out.")
