"""Points that cannot be tested come in stretches: whatever breaks a build stays until fixed."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from gpusleuth.search.bayes.posterior import Posterior
from gpusleuth.search.bayes.priors import Array

#: Every point of a stretch up to this long is tried before the answer is `ambiguous`.
LONGEST_TRIED_IN_FULL = 16
#: A longer one is sampled until no untried gap exceeds this share of it.
_LARGEST_GAP = 0.3
_TESTABLE_INSIDE = 0.05
_SHARES_OF_GAP = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9])


@dataclass(frozen=True)
class Gap:
    """The untried points between two neighbouring probes, at least one of them skipped."""

    low: int
    high: int
    #: How long the stretch that ends at each side is known to be; 0 at a testable point.
    low_stretch: int
    high_stretch: int
    is_inside: bool
    #: The line's prior, summed up to each position. It is the measure of distance, since a point
    #: that is likely to change the test is also likely to break or fix its build.
    prior: Array

    @property
    def middle(self) -> int:
        return (self.low + self.high) // 2

    @property
    def is_sampled(self) -> bool:
        return self.is_inside and self.low_stretch > LONGEST_TRIED_IN_FULL

    @property
    def is_given_up(self) -> bool:
        return self.is_sampled and self.high - self.low <= _LARGEST_GAP * self.low_stretch

    def positions_to_try(self) -> list[int]:
        start, end = self.prior[self.low], self.prior[self.high]
        cuts = start + _SHARES_OF_GAP * (end - start)
        by_prior = np.rint(np.interp(cuts, self.prior, np.arange(len(self.prior))))
        return [self.middle, *by_prior.astype(int).tolist()]

    def chance_testable(self, position: int) -> float:
        if self.is_sampled and (self.is_given_up or position != self.middle):
            # Samples drawn towards a likely culprit would leave the rest of the gap as wide.
            return 0.0
        if self.is_inside:
            return _TESTABLE_INSIDE
        start, here, end = self.prior[[self.low, position, self.high]].tolist()
        past_low = _ended_within(here - start, self.low_stretch, end - start)
        return past_low * _ended_within(end - here, self.high_stretch, end - start)


def _ended_within(distance: float, known_length: int, width: float) -> float:
    """Takes every order of magnitude to be as likely for the length of a stretch."""
    if not known_length:
        return 1.0
    return math.log1p(distance / known_length) / math.log1p(width / known_length)


def gaps_of(posterior: Posterior) -> list[Gap]:
    causes = posterior.observed.skipped
    if not causes:
        return []
    probed_positions = posterior.probed_positions.tolist()
    length: dict[int, int] = {}
    for cause, group in itertools.groupby(probed_positions, key=causes.get):
        members = list(group)
        length |= dict.fromkeys(members, 0 if cause is None else members[-1] - members[0] + 1)
    prior = np.cumsum(posterior.observed.weights)
    return [
        Gap(low, high, length[low], length[high], causes.get(low) == causes.get(high), prior)
        for low, high in itertools.pairwise(probed_positions)
        if high - low > 1 and (low in causes or high in causes)
    ]


def intervals_of(posterior: Posterior) -> list[tuple[int, int]]:
    """Each (after, up_to) that no probe can split: one point, or a stretch and the next."""
    observed = posterior.observed
    given_up = {gap.low for gap in gaps_of(posterior) if gap.is_given_up}
    intervals = []
    start: int | None = -1
    previous = -1
    for probed in posterior.probed_positions.tolist():
        if probed - previous > 1 and previous not in given_up:
            start = None
        is_end = probed == observed.last or (probed == 0 and not observed.may_blame_first)
        if is_end or probed not in observed.skipped:
            if start is not None:
                intervals.append((start, probed))
            start = probed
        previous = probed
    return intervals
