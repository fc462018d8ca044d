"""An experiment is a generator: it yields the plans that it wants, and is sent their runs.

That keeps its logic free of processes, so that several can share a pool, and any can be simulated.
"""

import random
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from gpusleuth.testlog.model import FAILING, GpuTrouble, TestOutcome


@dataclass(frozen=True)
class Seeds:
    #: Stands for `{seed}`.
    data: str | None = None
    #: The runner's own, which orders a shuffle and may seed data too.
    runner: str | None = None

    @property
    def shown(self) -> str | None:
        return self.data or self.runner

    @classmethod
    def draw(cls, rng: random.Random) -> "Seeds":
        # Below 2**31, because many programs read their seed into an int.
        seed = str(rng.randrange(1, 2**31))
        return cls(seed, seed)


@dataclass(frozen=True)
class RunPlan:
    seeds: Seeds
    is_shuffled: bool = False
    #: In the order wanted. None is all that the user's command runs.
    only: tuple[str, ...] | None = None
    without: tuple[str, ...] = ()
    #: A test to run after the rest of `only`, in a second call, for runners that fix no order.
    last: str | None = None
    #: The run of the sweep that this belongs to.
    column: int | None = None
    #: List the tests and run none.
    is_listing: bool = False
    #: A line for the user: it has no options that only serve to read its output.
    is_reproducer: bool = False
    #: Repeat until one attempt fails.
    attempts: int = 1
    #: The test is known to hang, so the line must end by itself.
    hangs: bool = False


@dataclass(frozen=True)
class Run:
    #: In the order of the run; a listed test is `skipped`.
    outcomes: Mapping[str, TestOutcome]
    command: str = ""
    messages: dict[str, str] = field(default_factory=dict)
    #: Tests that took the runner down with them, so that later ones did not run.
    stoppers: tuple[str, ...] = ()
    #: The part of its time limit that the run used.
    time_used: float = 0.0
    printed_seed: str | None = None
    #: Tests that failed, and passed when the runner itself tried again.
    retried: frozenset[str] = frozenset()
    #: Tests that failed for want of a driver, a GPU or memory. Their outcome is `unfinished`.
    troubles: dict[str, GpuTrouble] = field(default_factory=dict)

    def failed(self, test: str) -> bool | None:
        """None when the test was absent or skipped."""
        outcome = self.outcomes.get(test)
        if outcome in FAILING:
            return True
        if outcome == "passed":
            return False
        return None


Found = TypeVar("Found")
Experiment = Generator[RunPlan, Run, Found]
