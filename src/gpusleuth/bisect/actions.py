"""What the search can decide: to probe, to note something in the record, or to conclude."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.bisect.entries import Learned, Purpose, Restarted, Unpinned
from gpusleuth.workspace.worktree import Revision

Ending = Literal[
    "found",
    "ambiguous",
    "good-fails",
    "bad-passes",
    "no-tests",
    "no-culprit",
    "unbuildable",
    "machine-unhealthy",
]


@dataclass(frozen=True)
class Probe:
    """Have `revision` built, from clean if asked, and test it up to `runs` times."""

    revision: Revision
    purpose: Purpose
    runs: int = 1
    until_failure: bool = False
    clean: bool = False
    #: None draws a new seed for each run.
    seed: int | None = None
    worker: str | None = None


@dataclass(frozen=True)
class Batch:
    """Probes that can go side by side."""

    probes: tuple[Probe, ...]
    #: Builds worth keeping, the most valuable first.
    keep: tuple[Revision, ...] = ()
    #: Whether the probes are compared with each other, and so need the same machine.
    together: bool = False
    builds_left: int | None = None


@dataclass(frozen=True)
class Span:
    """The commits that `up_to` has and neither `after` nor `beside` does."""

    after: Revision
    up_to: Revision
    beside: Revision | None = None


@dataclass(frozen=True)
class Suspects:
    """Where the behaviour changes: `new` behaves like the new end, and each of `old` does not."""

    new: Revision
    old: tuple[Revision, ...]
    #: Empty when `new` is the culprit; otherwise, the culprit is somewhere in these.
    spans: tuple[Span, ...] = ()
    #: The merges and submodule bumps that brought `new` in, outermost first.
    via: tuple[Revision, ...] = ()
    #: The commits in the spans that were set aside.
    set_aside: tuple[Revision, ...] = ()


@dataclass(frozen=True)
class Conclusion:
    status: Ending
    reason: str = ""
    suspects: Suspects | None = None
    confidence: float | None = None


Action = Batch | Conclusion | Learned | Restarted | Unpinned
