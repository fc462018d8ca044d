"""What a run was asked to do, as far as the search reads it."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Criterion

#: What decides a point: the test, a number that it prints, the build, the machine code, the user.
Goal = Literal["test", "metric", "build", "kernel", "manual"]

DEFAULT_CONFIDENCE = 0.99
DEFAULT_SLOTS = 4
DEFAULT_TRIAGE_SECONDS = 1800.0


@dataclass(frozen=True)
class SearchSettings:
    """`old` is the good end, unless a fix is sought."""

    old: Point
    new: Point
    goal: Goal = "test"
    find_fix: bool = False
    confidence: float = DEFAULT_CONFIDENCE
    triage_seconds: float = DEFAULT_TRIAGE_SECONDS
    timeout: float | None = None
    expect: str | None = None
    #: What the search before this one looked for. The bad end must fail like that.
    earlier: Criterion | None = None
    skipped_checks: tuple[str, ...] = ()
    has_build: bool = True
    has_seed: bool = False
    has_health_command: bool = False
    always_clean: bool = False
    in_place: bool = False
    interactive: bool = False
    slots: int = DEFAULT_SLOTS
    #: On this machine; workers take one probe each.
    jobs: int = 1
    is_remote: bool = False

    @property
    def good(self) -> Point:
        return self.new if self.find_fix else self.old

    @property
    def bad(self) -> Point:
        return self.old if self.find_fix else self.new

    @property
    def is_deterministic(self) -> bool:
        """Whether one look at a point settles it."""
        return self.goal in ("build", "kernel", "manual")
