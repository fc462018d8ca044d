"""Choose the next probes on a line by expected information per second, or give the answer.

There is no I/O here, so a search can be simulated thousands of times.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gpusleuth.search.bayes.posterior import Posterior
from gpusleuth.search.bayes.priors import Array
from gpusleuth.search.bayes.untestable import Gap, gaps_of, intervals_of

_QUANTILES = np.array([0.1, 0.2, 0.3, 0.37, 0.44, 0.5, 0.56, 0.63, 0.7, 0.8, 0.9])
_NEGLIGIBLE_NATS = 1e-9
#: Claiming that there is no culprit blames nobody, so it needs no more than this.
_SURE_OF_NO_CULPRIT = 0.98
#: With a steady test, a doubt this small is not worth a rebuild: the confirmation brings one.
_LEFT_TO_CONFIRMATION = 0.9
#: Looking one batch ahead leaves a built point too soon, since coming back costs another build.
#: So a build counts for this much more than it takes. The value was tuned in simulation.
_BUILD_COST_FACTOR = 1.7
#: What one more batch costs, so that a rare failure is not hunted one run at a time.
_BATCH_SECONDS = 0.02
_BATCH_IN_RUNS = 0.1


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    build: float
    run: float


@dataclass(frozen=True)
class PlannedProbe:
    position: int
    runs: int
    until_failure: bool


@dataclass(frozen=True)
class Interval:
    """The culprit comes after `after`, and no later than `up_to`."""

    after: int
    up_to: int


@dataclass(frozen=True)
class NoCulprit:
    pass


def plan(
    posterior: Posterior,
    built: Collection[int],
    costs: Costs,
    confidence: float,
    width: int = 1,
    *,
    is_final: bool = False,
) -> list[PlannedProbe] | Interval | NoCulprit:
    """Up to `width` trials to make at once, or the answer. `is_final`: no confirmation follows."""
    if posterior.without_culprit >= min(confidence, _SURE_OF_NO_CULPRIT):
        return NoCulprit()
    if interval := _settled(posterior, confidence):
        return interval
    gaps = gaps_of(posterior)
    positions = _candidates(posterior, gaps, built)
    scores = _Scores(posterior, gaps, positions, built, costs) if positions else None
    if scores is None or scores.information.max() < _NEGLIGIBLE_NATS:
        return credible_interval(posterior, confidence)
    ranked = np.argsort(-scores.worth, kind="stable").tolist()
    if positions[ranked[0]] in built:
        first_build = next((n for n, i in enumerate(ranked) if positions[i] not in built), width)
        return [scores.trial(i) for i in ranked[: min(width, first_build)]]
    best = scores.trial(ranked[0])
    is_rebuild = best.position in posterior.observed.tallies and not posterior.is_flaky()
    if is_rebuild and not is_final and (interval := _settled(posterior, _LEFT_TO_CONFIRMATION)):
        return interval
    if width == 1:
        # Once it is built, the first few runs will say whether the rest are worth making.
        return [PlannedProbe(best.position, max(1, best.runs // 4), best.until_failure)]
    return _spread(posterior, gaps, best, width)


def credible_interval(posterior: Posterior, confidence: float) -> Interval:
    """The narrowest range between probed points that leaves little chance on either side."""
    cumulative = np.cumsum(posterior.mass[:-1])
    tail = (1 - confidence) / 2 * cumulative[-1]
    first, last = np.searchsorted(cumulative, [tail, cumulative[-1] - tail])
    probed_positions, skipped = posterior.probed_positions.tolist(), posterior.observed.skipped
    after = next(
        (probed for probed in reversed(probed_positions[:first]) if probed not in skipped), -1
    )
    up_to = next(
        (probed for probed in probed_positions[last:] if probed not in skipped),
        probed_positions[-1],
    )
    return Interval(after if posterior.observed.may_blame_first else max(after, 0), up_to)


def _settled(posterior: Posterior, confidence: float) -> Interval | None:
    intervals = intervals_of(posterior)
    bounds = posterior.up_to(np.array(intervals, dtype=float).ravel())
    for (after, up_to), mass in zip(intervals, bounds[1::2] - bounds[::2], strict=True):
        if mass >= confidence:
            return Interval(after, up_to)
    return None


def _candidates(posterior: Posterior, gaps: Sequence[Gap], built: Collection[int]) -> list[int]:
    observed = posterior.observed
    quantiles = posterior.quantiles(_QUANTILES)
    wanted = {*np.floor(quantiles).astype(int).tolist(), *np.ceil(quantiles).astype(int).tolist()}
    wanted |= {0, observed.last - 1, observed.last, *built}
    # The neighbours of a likely point hold little mass, but only they can confirm it.
    likeliest = int(np.argmax(posterior.mass[:-1]))
    for probed in posterior.probed_positions[max(likeliest - 1, 0) : likeliest + 1].tolist():
        wanted |= {probed - 1, probed, probed + 1}
    for gap in gaps:
        wanted.update(gap.positions_to_try())
    if gaps:
        wanted |= set(posterior.probed_positions.tolist())
    return sorted(position for position in wanted if _is_open(posterior, gaps, position))


def _is_open(posterior: Posterior, gaps: Sequence[Gap], position: int) -> bool:
    observed = posterior.observed
    after, up_to = observed.marked
    low = 0 if after is None else after + 1
    high = observed.last if up_to is None else up_to - 1
    is_tried_in_vain = position in observed.skipped or not _chance_testable(gaps, position)
    return low <= position <= high and not is_tried_in_vain


def _chance_testable(gaps: Sequence[Gap], position: int) -> float:
    return next((gap.chance_testable(position) for gap in gaps if gap.low < position < gap.high), 1)


class _Scores:
    """The mutual information between the culprit and each batch of runs, and what that costs."""

    def __init__(
        self,
        posterior: Posterior,
        gaps: Sequence[Gap],
        positions: list[int],
        built: Collection[int],
        costs: Costs,
    ) -> None:
        self._positions = positions
        self._patterns = posterior.model.patterns
        reached = posterior.share_at_or_before(np.array(positions, dtype=float))
        sides = ((posterior.model.after, reached), (posterior.model.before, 1 - reached))
        pattern_of = posterior.model.after.pattern_of
        outcomes = noise = runs = np.zeros(1)
        for side, share in sides:
            by_row = posterior.joint @ side.outcomes
            row_noise = _entropy(by_row) @ pattern_of - _entropy(posterior.mass)[:, None]
            outcomes = outcomes + share @ by_row
            noise = noise + share @ row_noise
            runs = runs + share @ (posterior.joint @ side.expected_runs)
        testable = np.array([_chance_testable(gaps, position) for position in positions])
        self.information = (_entropy(outcomes) @ pattern_of - noise) * testable[:, None]
        needs_build = np.array([position not in built for position in positions])
        build = costs.build * _BUILD_COST_FACTOR * needs_build[:, None]
        self._ratio = self.information / (
            build + _BATCH_SECONDS + costs.run * (runs + _BATCH_IN_RUNS)
        )
        self.worth = self._ratio.max(axis=1)

    def trial(self, index: int) -> PlannedProbe:
        pattern = self._patterns[int(self._ratio[index].argmax())]
        return PlannedProbe(self._positions[index], pattern.runs, pattern.until_failure)


def _entropy(chances: Array) -> Array:
    return np.asarray(-chances * np.log(np.maximum(chances, 1e-300)))


def _spread(
    posterior: Posterior, gaps: Sequence[Gap], best: PlannedProbe, width: int
) -> list[PlannedProbe]:
    """Builds side by side: cut the belief into equal parts."""
    cuts = posterior.quantiles(np.arange(1, width + 1) / (width + 1))
    positions = [p for p in np.rint(cuts).astype(int).tolist() if _chance_testable(gaps, p) > 0.5]
    if len(positions) < width:
        positions = [best.position, *positions]
        for gap in gaps:
            if not gap.is_inside and posterior.between(gap.low, gap.high) > 1e-3:
                positions.append(gap.middle)
    tried = posterior.observed.tallies
    untried = [p for p in positions if p not in tried and _is_open(posterior, gaps, p)]
    chosen = list(dict.fromkeys(untried))[:width] or [best.position]
    return [PlannedProbe(position, best.runs, best.until_failure) for position in chosen]
