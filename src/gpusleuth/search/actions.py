"""What the search can decide: to probe, to note something in the record, or to conclude."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from gpusleuth.search.answers import Answer, Check
from gpusleuth.search.entries import Decision, Purpose
from gpusleuth.search.points import Point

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
#: Which end a point behaves like. `neither`: it gave no verdict.
Behaviour = Literal["old", "new", "neither"]


@dataclass(frozen=True)
class Probe:
    """Have `point` built, and test it up to `runs` times."""

    point: Point
    purpose: Purpose
    runs: int = 1
    until_failure: bool = False
    #: A clean build starts from no output. A fresh one also has a new path, and no cache.
    clean: bool = False
    fresh: bool = False
    #: A build that the record has before this entry is too old to use.
    built_since: int = 0
    #: None draws a new seed for each run.
    seed: int | None = None
    worker: str | None = None
    wait_seconds: float = 0.0


@dataclass(frozen=True)
class Batch:
    """Probes that can go side by side."""

    probes: tuple[Probe, ...]
    #: Builds worth keeping, the most valuable first.
    keep: tuple[Point, ...] = ()
    #: Whether the probes are compared with each other, and so need the same machine.
    together: bool = False
    builds_left: int | None = None


@dataclass(frozen=True)
class Conclusion:
    status: Ending
    reason: str = ""
    answer: Answer | None = None
    confidence: float | None = None
    checks: tuple[Check, ...] = ()
    other_culprits: tuple[Answer, ...] = ()
    #: For each of the space's `points_to_compare`.
    compared: Mapping[Point, Behaviour] = field(default_factory=dict)
    #: Those of them that gave no verdict because they do not build.
    unbuilt: frozenset[Point] = frozenset()


@dataclass(frozen=True)
class Contradiction:
    """Fresh evidence says that what the search went by was not about the points."""

    reason: str


Action = Batch | Conclusion | Decision
