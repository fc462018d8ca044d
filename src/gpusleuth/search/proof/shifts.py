"""How far a metric moves at the culprit, and whether that is a step or part of a drift."""

from gpusleuth.search.actions import Conclusion
from gpusleuth.search.answers import Answer
from gpusleuth.search.evidence.observations import values_of
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts import metric
from gpusleuth.search.verdicts.metric import Shift


def measured_shift(state: SearchState, answer: Answer) -> Shift | None:
    """From the runs that proved it, which were made in turns and played no part in choosing."""
    before, after = _values(state, answer.old[0]), _values(state, answer.new)
    criterion = state.criterion
    if not (before and after and criterion):
        return None
    whole = criterion.change_between_ends
    return metric.shift(before, after, -whole if state.settings.find_fix else whole)


def check_step(state: SearchState, answer: Answer) -> dict[Point, int] | Conclusion | None:
    """None for a step; otherwise the further runs that each side needs, or why it is none.

    A steady drift crosses the midpoint somewhere too, but no commit there is to blame.
    """
    pair = (answer.old[0], answer.new)
    if any(side in state.marks or state.evidence.at(side).skip_reason for side in pair):
        return None
    made = {side: len(_values(state, side)) for side in pair}
    runs = min(made.values())
    shift = measured_shift(state, answer)
    wanted = metric.RUNS_FOR_EFFECT if state.is_cheap() else metric.FEWEST_RUNS
    if runs >= wanted and (shift is None or metric.is_step(shift)):
        return None
    if shift and runs >= (metric.MOST_RUNS_FOR_EFFECT if state.is_cheap() else 2 * wanted):
        return Conclusion(
            "ambiguous",
            f"The metric drifts over the range: {state.space.label(answer.new)}, where it passes "
            f"halfway, accounts for only {max(shift.share, 0):.0%} of the change.",
        )
    # The side with fewer runs comes first, since only one may be probed at a time.
    return dict.fromkeys(sorted(pair, key=made.__getitem__), max(wanted - runs, runs // 2))


def _values(state: SearchState, point: Point) -> list[float]:
    return values_of(ran for ran in state.runs_at(point) if ran.purpose == "confirm")
