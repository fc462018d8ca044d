"""How far a metric moves at the culprit, and whether that is a step or part of a drift."""

from gpusleuth.bisect.result import Shift
from gpusleuth.search.actions import Conclusion
from gpusleuth.search.answers import Suspects
from gpusleuth.search.evidence.state import Ledger
from gpusleuth.search.verdicts import metric
from gpusleuth.workspace.worktree import Revision


def measured_shift(ledger: Ledger, suspects: Suspects) -> Shift | None:
    """From the runs that proved it, which were made in turns and played no part in choosing."""
    before, after = _values(ledger, suspects.old[0]), _values(ledger, suspects.new)
    criterion = ledger.criterion
    if not (before and after and criterion):
        return None
    whole = criterion.change_between_ends
    return metric.shift(before, after, -whole if ledger.settings.find_fix else whole)


def check_step(ledger: Ledger, suspects: Suspects) -> dict[Revision, int] | Conclusion | None:
    """None for a step; otherwise the further runs that each side needs, or why it is none.

    A steady drift crosses the midpoint somewhere too, but no commit there is to blame.
    """
    pair = (suspects.old[0], suspects.new)
    if any(side in ledger.marks or ledger.evidence.at(side).set_aside for side in pair):
        return None
    made = {side: len(_values(ledger, side)) for side in pair}
    runs = min(made.values())
    shift = measured_shift(ledger, suspects)
    wanted = metric.RUNS_FOR_EFFECT if ledger.is_cheap() else metric.FEWEST_RUNS
    if runs >= wanted and (shift is None or metric.is_step(shift)):
        return None
    if shift and runs >= (metric.MOST_RUNS_FOR_EFFECT if ledger.is_cheap() else 2 * wanted):
        return Conclusion(
            "ambiguous",
            f"The metric drifts over the range: {suspects.new.sha[:12]}, where it passes halfway, "
            f"accounts for only {max(shift.share, 0):.0%} of the change.",
        )
    # The side with fewer runs comes first, since only one may be probed at a time.
    return dict.fromkeys(sorted(pair, key=made.__getitem__), max(wanted - runs, runs // 2))


def _values(ledger: Ledger, revision: Revision) -> list[float]:
    return metric.values_of(ran for ran in ledger.runs_at(revision) if ran.purpose == "confirm")
