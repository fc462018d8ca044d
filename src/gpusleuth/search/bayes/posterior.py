"""The joint belief about where on a line the culprit lies and how often the test fails.

Positions run from 0, the old end, to `last`, the new end. The culprit is the first position that
behaves like the new end. Points between two probes share one row.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpusleuth.search.bayes.priors import Array, RateModel

#: Ten failures against ten passes. Strict, because many pairs are compared after every batch.
_SURELY_DIFFERENT_NATS = 13.0


class Tally(NamedTuple):
    runs: int = 0
    failures: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.runs + other.runs, self.failures + other.failures)

    def fails_surely_more_than(self, other: "Tally") -> bool:
        if self.failures * other.runs <= other.failures * self.runs:
            return False
        return self._fit() + other._fit() - self.plus(other)._fit() > _SURELY_DIFFERENT_NATS

    def _fit(self) -> float:
        """The log-likelihood at the rate that fits best."""
        counts = (self.failures, self.runs - self.failures)
        return sum(n * math.log(n / self.runs) for n in counts if n)


@dataclass(frozen=True)
class Observed:
    """All that is known about one line."""

    #: The prior of each position.
    weights: Array
    tallies: Mapping[int, Tally] = field(default_factory=dict)
    #: Points that give no verdict, each with a key that is equal for equal causes.
    skipped: Mapping[int, str] = field(default_factory=dict)
    #: The user's word: the culprit comes after the first, and no later than the second.
    marked: tuple[int | None, int | None] = (None, None)
    #: Runs off this line, on points known to be older or newer than the culprit.
    known_before: Tally = field(default_factory=Tally)
    known_after: Tally = field(default_factory=Tally)
    may_lack_culprit: bool = True

    @property
    def last(self) -> int:
        return len(self.weights) - 1

    @property
    def may_blame_first(self) -> bool:
        return bool(self.weights[0])


class Posterior:
    """Row j of `joint` puts the culprit in between probes j-1 and j; the last row, nowhere."""

    def __init__(self, observed: Observed, model: RateModel) -> None:
        self.observed = observed
        self.model = model
        marks = [position for position in observed.marked if position is not None]
        self.probed_positions = np.array(
            sorted({0, observed.last, *observed.tallies, *observed.skipped, *marks})
        )
        self._prior = np.cumsum(observed.weights)
        self._prior_to_probed = self._prior_up_to(self.probed_positions)
        log_joint = self._log_likelihood() + self._log_prior()
        joint = np.exp(log_joint - log_joint.max())
        self.joint: Array = joint / joint.sum()
        self.mass: Array = self.joint.sum(axis=1)

    @property
    def without_culprit(self) -> float:
        return float(self.mass[-1])

    def share_at_or_before(self, positions: Array) -> Array:
        """For each position and row, the share of the row's points at or before the position."""
        upper = self._prior_to_probed
        lower = np.concatenate([[0.0], upper[:-1]])
        share = (self._prior_up_to(positions)[:, None] - lower) / np.maximum(upper - lower, 1e-300)
        return np.hstack([np.clip(share, 0, 1), np.zeros((len(positions), 1))])

    def up_to(self, positions: Array) -> Array:
        """The chance that the culprit is at or before each position."""
        return self.share_at_or_before(positions) @ self.mass

    def between(self, after: int, up_to: int) -> float:
        low, high = self.up_to(np.array([after, up_to]))
        return float(high - low)

    def quantiles(self, shares: Array) -> Array:
        """Given that there is a culprit. Not rounded to whole positions."""
        cumulative = np.cumsum(self.mass[:-1])
        prior = np.interp(shares * cumulative[-1], cumulative, self._prior_to_probed)
        return np.asarray(np.interp(prior, self._prior, np.arange(len(self._prior), dtype=float)))

    def rate_weights(self) -> Array:
        """The chance of each pair of rates, given that there is a culprit."""
        weights = self.joint[:-1].sum(axis=0)
        return np.asarray(weights / max(weights.sum(), 1e-300))

    def is_flaky(self) -> bool:
        certain = abs(self.model.after.rates - self.model.before.rates) == 1
        return bool(self.joint[:, certain].sum() < 0.5)

    def _prior_up_to(self, positions: Array) -> Array:
        return np.where(positions < 0, 0.0, self._prior[positions.astype(int)])

    def _log_prior(self) -> Array:
        starts = np.concatenate([[0], self.probed_positions[:-1] + 1])
        weights = np.add.reduceat(self.observed.weights, starts)
        after, up_to = self.observed.marked
        if after is not None:
            weights[self.probed_positions <= after] = 0
        if up_to is not None:
            weights[self.probed_positions > up_to] = 0
        prior = np.outer(weights / weights.sum(), self.model.with_culprit)
        nowhere = self.model.without_culprit * self.observed.may_lack_culprit
        with np.errstate(divide="ignore"):
            return np.log(np.vstack([prior, nowhere]))

    def _log_likelihood(self) -> Array:
        observed, model = self.observed, self.model
        tallies = np.array(
            [observed.tallies.get(probed, (0, 0)) for probed in self.probed_positions.tolist()]
        )
        tallies[:, 0] -= tallies[:, 1]
        earlier = np.vstack([[0, 0], np.cumsum(tallies, axis=0)])
        on_line = earlier @ model.before.log_pass_fail
        on_line += (earlier[-1] - earlier) @ model.after.log_pass_fail
        known = model.before.log_likelihood(*observed.known_before)
        return np.asarray(on_line + known + model.after.log_likelihood(*observed.known_after))
