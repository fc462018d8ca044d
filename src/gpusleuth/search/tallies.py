"""Lay the ledger's evidence along a line."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gpusleuth.errors import InputError
from gpusleuth.search.bayes.planner import Interval
from gpusleuth.search.bayes.posterior import Observed, Posterior, Tally
from gpusleuth.search.bayes.priors import Array, rate_model
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Line

#: What is left of a point's weight, where the builds before and after it are equal.
_BETWEEN_EQUAL_BUILDS = 1e-6


@dataclass(frozen=True)
class OuterRuns:
    """Runs on outer lines, which tell an inner one what the failure rates are."""

    before: Tally = field(default_factory=Tally)
    after: Tally = field(default_factory=Tally)


def posterior_for(
    state: SearchState, line: Line, known: OuterRuns, *, with_confirmation: bool
) -> Posterior:
    """Runs made to confirm an answer are kept apart until they have done so.

    From then on, the belief rests on runs alone: a wrong clue may cost time, never the answer.
    """
    settings, last = state.settings, len(line.points) - 1
    after, up_to = marked_bounds(state, line)
    tallies, skipped = {}, {}
    for point, evidence in state.evidence.items():
        if (position := line.positions.get(point)) is None or point in state.marks:
            continue
        is_overruled = position < (after or 0) or (up_to is not None and position > up_to)
        if not is_overruled or position in (0, last):
            tallies[position] = evidence.total if with_confirmation else evidence.searching
            if evidence.skip_reason:
                skipped[position] = evidence.skip_reason
    if recovery := last_recovery(tallies, find_fix=settings.find_fix):
        tallies = {at: tally for at, tally in tallies.items() if not 0 < at < recovery[1]}
    for point, verdict in state.marks.items():
        if verdict == "skip" and point in line.positions:
            skipped[line.positions[point]] = point.inner_id
    may_lack_culprit = not line.is_inner and (after, up_to) == (None, None)
    may_lack_culprit &= line.points[0] == settings.old and not state.reverted
    if settings.is_deterministic:
        # The ends of a line are settled, and a second look at either would show nothing new.
        up_to = last if up_to is None else up_to
        after = 0 if after is None and not line.is_inner else after
    weights = _weights(state, line, use_clues=not with_confirmation)
    if not with_confirmation:
        for low, high in _equal_builds(state, line):
            weights[low + 1 : high + 1] *= _BETWEEN_EQUAL_BUILDS
            tallies = {low: Tally(), high: Tally()} | tallies
    observed = Observed(
        weights,
        tallies,
        skipped,
        (after, up_to),
        known.before,
        known.after,
        may_lack_culprit,
    )
    return Posterior(
        observed, rate_model(exact=settings.is_deterministic, find_fix=settings.find_fix)
    )


def _weights(state: SearchState, line: Line, *, use_clues: bool) -> Array:
    weights = np.ones(len(line.points))
    if use_clues and state.clues and (likely := state.space.weights(line, state.clues)):
        weights[1:] = np.array(likely) / np.mean(likely)
    weights[0] = line.first_weight
    weights[-1] += line.last_weight
    return weights


def _equal_builds(state: SearchState, line: Line) -> set[tuple[int, int]]:
    """Pairs of positions. With no culprit between them, the runs at either count for both."""
    pairs = set()
    for point in state.inputs.digests.keys() - state.marks.keys():
        equal = state.tested_equal_of(point)
        if equal and equal in line.positions and point in line.positions:
            low, high = sorted((line.positions[point], line.positions[equal]))
            pairs.add((low, high))
    return pairs


def last_recovery(tallies: Mapping[int, Tally], *, find_fix: bool) -> tuple[int, int] | None:
    """A position with the new behaviour, and the last later one that surely has the old again.

    A change that was reverted and landed anew does that. No single culprit explains both.
    """
    ordered = sorted(tallies.items())
    for index, (later, then) in reversed(list(enumerate(ordered))):
        for earlier, first in ordered[1:index]:
            if (
                then.fails_surely_more_than(first)
                if find_fix
                else first.fails_surely_more_than(then)
            ):
                return earlier, later
    return None


def marked_bounds(state: SearchState, line: Line) -> tuple[int | None, int | None]:
    """The newest point marked as old behaviour, and the oldest marked as new."""
    like_old = "bad" if state.settings.find_fix else "good"
    marks = {
        line.positions[point]: verdict
        for point, verdict in state.marks.items()
        if verdict != "skip" and point in line.positions
    }
    after = max((position for position, v in marks.items() if v == like_old), default=None)
    up_to = min((position for position, v in marks.items() if v != like_old), default=None)
    low = after if after is not None else -1 if line.is_inner else 0
    high = len(line.points) - 1 if up_to is None else up_to
    if low >= high:
        older, newer = state.space.label(line.points[high]), state.space.label(line.points[low])
        raise InputError(
            f"The verdicts on {older} and {newer} contradict each other or the ends of the range.",
            "Mark one of them again, or start a new bisect with other ends.",
        )
    return after, up_to


def runs_around(posterior: Posterior, line: Line, interval: Interval, inner: Line) -> OuterRuns:
    before, after = posterior.observed.known_before, posterior.observed.known_after
    for position, tally in posterior.observed.tallies.items():
        if line.points[position] in inner.positions:
            continue
        if position <= interval.after:
            before = before.plus(tally)
        else:
            after = after.plus(tally)
    return OuterRuns(before, after)
