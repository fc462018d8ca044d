"""A number in place of a failure. Rank statistics throughout, since timings have outliers.

Once the ends are seen to differ, each run counts as failed when it falls on the bad end's side of
their midpoint. Noise then looks like a flaky test, which the search already handles.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np

from gpusleuth.bisect.entries import Ran
from gpusleuth.bisect.judge import Criterion
from gpusleuth.bisect.result import Shift

FEWEST_RUNS = 4
MOST_RUNS = 150
#: For the size of the effect, at the culprit and at its parent.
RUNS_FOR_EFFECT = 10
MOST_RUNS_FOR_EFFECT = 80
#: A commit that accounts for less of the whole shift than this is one step of a drift.
SMALLEST_SHARE = 0.3

#: Strict, because the ends are compared again after every few runs.
_SURE_Z = 3.3
_Z_95 = 1.96


def values_of(runs: Iterable[Ran]) -> list[float]:
    return [
        r.outcome.metric for r in runs if r.outcome.metric is not None and not r.outcome.not_run
    ]


def are_constant(good: Sequence[float], bad: Sequence[float]) -> bool:
    return len({*good, *bad}) == 1 and min(len(good), len(bad)) >= 2 * FEWEST_RUNS


def criterion_for(
    good: Sequence[float], bad: Sequence[float], *, is_final: bool
) -> Criterion | None:
    """None unless the ends differ. With no time for more runs, not overlapping is enough."""
    if min(len(good), len(bad)) < FEWEST_RUNS or median(good) == median(bad):
        return None
    pairs = len(good) * len(bad)
    lead = float(np.sign(np.subtract.outer(bad, good)).sum()) / 2
    if abs(lead) < _SURE_Z * _spread_of_lead(good, bad) and not (
        is_final and abs(lead) == pairs / 2
    ):
        return None
    return Criterion(
        threshold=(median(good) + median(bad)) / 2, higher_is_bad=median(bad) > median(good)
    )


def shift(before: Sequence[float], after: Sequence[float], whole: float) -> Shift:
    """The Hodges-Lehmann estimate and its 95% interval. `whole` is the shift between the ends."""
    differences = np.sort(np.subtract.outer(after, before), axis=None)
    outside = max(0, math.floor(len(differences) / 2 - _Z_95 * _spread_of_lead(before, after)) - 1)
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


def _spread_of_lead(one: Sequence[float], other: Sequence[float]) -> float:
    """The standard deviation of the Mann-Whitney statistic when nothing differs."""
    return math.sqrt(len(one) * len(other) * (len(one) + len(other) + 1) / 12)
