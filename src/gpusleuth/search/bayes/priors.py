"""What is believed about a test's failure rates before any run, and the trials that can be made."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Most tests never fail on good code, and many always fail on bad code.
_HEALTHY = {0.0: 70, 0.01: 5, 0.03: 6, 0.07: 6, 0.15: 5, 0.3: 4, 0.5: 3, 0.7: 1}
_BROKEN = {1.0: 48.0} | dict.fromkeys((0.02, 0.04, 0.07, 0.93), 2.0)
_BROKEN |= dict.fromkeys((0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.65, 0.8), 5.5)
_ALIKE = (0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_SHARE_WITHOUT_CULPRIT = 0.15
#: A smaller change in the odds of failing counts as none: finding it would take 1000s of runs.
SMALLEST_ODDS_RATIO = 2.2
#: Keeps a contradiction from making every hypothesis impossible.
_NEVER = 1e-9


@dataclass(frozen=True)
class RunPattern:
    """A batch of runs on one point."""

    runs: int
    until_failure: bool


_PATTERNS = (
    *(RunPattern(runs, False) for runs in (1, 2, 4, 8, 16, 32)),
    *(RunPattern(runs, True) for runs in (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)),
)


class FailureRates:
    """The failure rate on one side of the culprit, under each hypothesis."""

    def __init__(self, rates: Array, patterns: tuple[RunPattern, ...]) -> None:
        self.rates = rates
        chance = np.clip(rates, _NEVER, 1 - _NEVER)
        self.log_pass_fail = np.log(np.stack([1 - chance, chance]))
        per_pattern = [_outcome_chances(pattern, chance) for pattern in patterns]
        #: The chance of each outcome of each design, and which design an outcome belongs to.
        self.outcomes = np.hstack(per_pattern)
        self.pattern_of = np.repeat(
            np.eye(len(patterns)), [c.shape[1] for c in per_pattern], axis=0
        )
        self.expected_runs = np.stack([_expected_runs(d, chance) for d in patterns], axis=1)

    def log_likelihood(self, runs: int, failures: int) -> Array:
        return np.asarray(np.array([runs - failures, failures]) @ self.log_pass_fail)


@dataclass(frozen=True)
class RateModel:
    """A grid of hypotheses. In those with no culprit, both sides have the same rate."""

    before: FailureRates
    after: FailureRates
    with_culprit: Array
    without_culprit: Array
    patterns: tuple[RunPattern, ...]


@functools.cache
def rate_model(*, exact: bool, find_fix: bool) -> RateModel:
    """`exact` is for questions with one true answer per point, such as whether it builds."""
    shifts = {(0.0, 1.0): 1.0} if exact else _plausible_shifts()
    alike = () if exact else _ALIKE
    pairs = np.array([*shifts, *zip(alike, alike, strict=True)])
    patterns = _PATTERNS[:1] if exact else _PATTERNS
    healthy, broken = FailureRates(pairs[:, 0], patterns), FailureRates(pairs[:, 1], patterns)
    weights = np.array([*shifts.values(), *[0] * len(alike)])
    with_culprit = weights / weights.sum() * (1 - _SHARE_WITHOUT_CULPRIT)
    without_culprit = (weights == 0) * _SHARE_WITHOUT_CULPRIT / len(_ALIKE)
    before, after = (broken, healthy) if find_fix else (healthy, broken)
    return RateModel(before, after, with_culprit, without_culprit, patterns)


def _plausible_shifts() -> dict[tuple[float, float], float]:
    return {
        (healthy, broken): healthy_weight * broken_weight
        for healthy, healthy_weight in _HEALTHY.items()
        for broken, broken_weight in _BROKEN.items()
        if broken * (1 - healthy) >= SMALLEST_ODDS_RATIO * healthy * (1 - broken)
    }


def _outcome_chances(pattern: RunPattern, chance: Array) -> Array:
    if pattern.until_failure:
        # When the first failure came, to within a factor of two; or that none did.
        edges = sorted({0, pattern.runs, *(2**n for n in range(pattern.runs.bit_length()))})
        survival = (1 - chance[:, None]) ** np.array(edges)
        return np.hstack([-np.diff(survival), survival[:, -1:]])
    failures = np.arange(pattern.runs + 1)
    ways = np.cumprod([1.0, *((pattern.runs - k) / (k + 1) for k in range(pattern.runs))])
    rate = chance[:, None]
    return np.asarray(ways * rate**failures * (1 - rate) ** (pattern.runs - failures))


def _expected_runs(pattern: RunPattern, chance: Array) -> Array:
    if pattern.until_failure:
        return np.asarray(-np.expm1(pattern.runs * np.log1p(-chance)) / chance)
    return np.full_like(chance, pattern.runs)
