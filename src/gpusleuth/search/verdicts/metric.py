"""A number in place of a failure. Rank statistics throughout, since timings have outliers.

Once the ends are seen to differ, each run counts as failed when it falls on the bad end's side of
their midpoint. Noise then looks like a flaky test, which the search already handles.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from gpusleuth.records import Record
from gpusleuth.search.verdicts.judge import Criterion
from gpusleuth.stats import mann_whitney_spread
from gpusleuth.units import count

FEWEST_RUNS = 4
MOST_RUNS = 150
#: For the size of the effect, at the culprit and at its parent.
RUNS_FOR_EFFECT = 10
MOST_RUNS_FOR_EFFECT = 80
#: A point that accounts for less of the whole shift than this is one step of a drift.
SMALLEST_SHARE = 0.3
#: A shift counts as undone when no more than this share of it is left.
_NEGLIGIBLE_SHARE = 0.1

#: Strict, because the ends are compared again after every few runs.
_SURE_Z = 3.3
_Z_95 = 1.96


class Shift(Record, frozen=True):
    """How `--metric` moved at the culprit: both medians, and the change with a 95% interval."""

    before: float
    after: float
    change: float
    interval: tuple[float, float]
    relative: float | None
    #: Of the change between the two ends.
    share: float
    runs: tuple[int, int]


@dataclass(frozen=True)
class Recovery:
    """What a later point measures. Being back past the midpoint does not make it as good."""

    value: float
    runs: int
    shift: Shift

    @property
    def is_whole(self) -> bool:
        left, change = self.value - self.shift.before, self.shift.change
        return left * math.copysign(1, change) <= _NEGLIGIBLE_SHARE * abs(change)

    def describe(self, subject: str) -> str:
        return (
            f"{subject} measures {self.value:.4g} in {count(self.runs, 'run')}, "
            f"against {self.shift.before:.4g} before the change and {self.shift.after:.4g} after."
        )


def are_constant(good: Sequence[float], bad: Sequence[float]) -> bool:
    return len({*good, *bad}) == 1 and min(len(good), len(bad)) >= 2 * FEWEST_RUNS


def criterion_for(
    good: Sequence[float], bad: Sequence[float], *, is_final: bool
) -> Criterion | None:
    """None unless the ends differ. With no time for more runs, not overlapping is enough."""
    turns = min(len(good), len(bad))
    if turns < FEWEST_RUNS:
        return None
    # Runs of one turn are close in time, so a machine that drifts drops out of their difference.
    differences = np.subtract(bad[:turns], good[:turns])
    change = float(np.median(differences))
    lead = float(np.sign(np.subtract.outer(bad, good)).sum()) / 2
    differ_overall = abs(lead) >= _SURE_Z * mann_whitney_spread(len(good), len(bad))
    differ_in_each_turn = abs(np.sign(differences).sum()) >= _SURE_Z * math.sqrt(turns)
    do_not_overlap = abs(lead) == len(good) * len(bad) / 2
    if not change or not (differ_overall or differ_in_each_turn or (is_final and do_not_overlap)):
        return None
    baseline = median(good)
    return Criterion(threshold=baseline + change / 2, higher_is_bad=change > 0, baseline=baseline)


def shift(before: Sequence[float], after: Sequence[float], whole: float) -> Shift:
    """The Hodges-Lehmann estimate and its 95% interval. `whole` is the shift between the ends."""
    differences = np.sort(np.subtract.outer(after, before), axis=None)
    margin = _Z_95 * mann_whitney_spread(len(before), len(after))
    outside = max(0, math.floor(len(differences) / 2 - margin) - 1)
    change, base = float(np.median(differences)), median(before)
    return Shift(
        before=base,
        after=median(after),
        change=change,
        interval=(float(differences[outside]), float(differences[-1 - outside])),
        relative=change / abs(base) if base else None,
        share=change / whole if whole else 0.0,
        runs=(len(before), len(after)),
    )


def is_step(measured: Shift) -> bool:
    low, high = measured.interval
    return low * high > 0 and measured.share >= SMALLEST_SHARE


def describe_alike(good: Sequence[float], bad: Sequence[float]) -> str:
    low, high = shift(good, bad, 0).interval
    return (
        f"The ends measure alike: medians {median(good):.6g} and {median(bad):.6g} over "
        f"{len(good)} and {len(bad)} runs. The difference is between {low:.3g} and {high:.3g} "
        "(95%)."
    )
