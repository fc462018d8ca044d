"""Check the search's answer on clean builds before anyone is blamed."""

import math
from statistics import median

import numpy as np

from gpusleuth.bisect import metric, seeds
from gpusleuth.bisect.actions import Action, Batch, Conclusion, Probe, Suspects
from gpusleuth.bisect.entries import Ran, Restarted
from gpusleuth.bisect.ledger import Evidence, Ledger
from gpusleuth.bisect.posterior import Posterior, Tally
from gpusleuth.bisect.rates import Side
from gpusleuth.bisect.result import Shift
from gpusleuth.workspace.worktree import Revision

_MOST_RUNS_PER_COMMIT = 1000


def confirm(ledger: Ledger, suspects: Suspects, posterior: Posterior) -> Action | None:
    """None once each side has shown, by a sequential test, the failure rate expected of it."""
    settings, model = ledger.settings, posterior.model
    if settings.goal == "manual":
        return None
    sides = {suspects.new: (model.after, model.before)}
    sides |= dict.fromkeys(suspects.old, (model.before, model.after))
    needed = -math.log(1 - settings.confidence)
    swapped = _swapped_workers(ledger, suspects)
    probes = []
    for revision, (expected, other) in sides.items():
        evidence = ledger.evidence.get(revision, Evidence())
        if revision in ledger.marks:
            continue
        # Across workers, a difference between machines could pass for one between commits.
        tally = evidence.confirming if settings.scheduler else evidence.clean
        support = _log_bayes_factor(tally, expected, other, posterior)
        if support >= needed:
            continue
        is_hopeless = evidence.set_aside is not None or tally.runs >= _MOST_RUNS_PER_COMMIT
        if not ledger.is_restarted and (is_hopeless or support <= -needed):
            return Restarted(_describe_disagreement(revision, evidence))
        if is_hopeless:
            return Conclusion("ambiguous", f"{revision.sha[:12]} could not be confirmed.")
        probes.append(_probe(ledger, revision, max(1, tally.runs // 4), swapped.get(revision)))
    if probes:
        keep = _keep(ledger, suspects)
        return Batch(tuple(probes), keep, together=not swapped, builds_left=len(probes))
    if suspects.spans:
        return _check_set_aside(ledger, suspects)
    if settings.goal == "metric":
        return _check_step(ledger, suspects)
    assert ledger.criterion is not None
    action = seeds.check_pin(
        ledger, ledger.criterion, suspects.new if settings.find_fix else suspects.old[0]
    )
    return Batch(action.probes, _keep(ledger, suspects)) if isinstance(action, Batch) else action


def measured_shift(ledger: Ledger, suspects: Suspects) -> Shift | None:
    """From the runs that confirmed it, which were made in turns and played no part in choosing."""
    before, after = (
        metric.values_of(ran for ran in ledger.runs_at(revision) if ran.purpose == "confirm")
        for revision in (suspects.old[0], suspects.new)
    )
    if not before or not after:
        return None
    old, new = (
        median(metric.values_of(ledger.runs_at(Revision(end))))
        for end in (ledger.settings.old, ledger.settings.new)
    )
    return metric.shift(before, after, new - old)


def _swapped_workers(ledger: Ledger, suspects: Suspects) -> dict[Revision, str]:
    """Where two workers each tested one side, each confirms the other side, and both at once.

    That rules out a difference between the machines as well as one worker doing both would.
    """
    if ledger.is_restarted or ledger.settings.goal == "metric" or len(suspects.old) > 1:
        return {}
    pair = (suspects.new, suspects.old[0])
    new, old = (
        {ran.worker for ran in ledger.runs_at(side) if ran.purpose in ("triage", "search")}
        for side in pair
    )
    if len(new) == len(old) == 1 and new != old:
        return dict(zip(pair, (*old, *new), strict=True))
    return {}


def _probe(ledger: Ledger, revision: Revision, runs: int, worker: str | None = None) -> Probe:
    if ledger.settings.scheduler and worker is None:
        runs_made = (entry for entry in reversed(ledger.entries) if isinstance(entry, Ran))
        worker = next((ran.worker for ran in runs_made if ran.purpose == "confirm"), None)
    return Probe(revision, "confirm", runs, clean=True, worker=worker)


def _keep(ledger: Ledger, suspects: Suspects) -> tuple[Revision, ...]:
    for_health = [ledger.settings.good] if ledger.health.was_needed else []
    return (suspects.new, *suspects.old, *for_health)


def _log_bayes_factor(tally: Tally, expected: Side, other: Side, posterior: Posterior) -> float:
    log_weights = np.log(np.maximum(posterior.rate_weights(), 1e-300))
    supporting, opposing = (
        np.logaddexp.reduce(log_weights + side.log_likelihood(*tally)) for side in (expected, other)
    )
    return float(supporting - opposing)


def _describe_disagreement(revision: Revision, evidence: Evidence) -> str:
    if evidence.set_aside:
        found = f"gave no verdict ({evidence.set_aside})"
    else:
        found = f"failed {evidence.clean.failures} of {evidence.clean.runs} runs"
    return (
        f"Built from clean, {revision.sha[:12]} {found}, which the search did not expect. "
        "It was repeated over all commits, with clean builds."
    )


def _check_set_aside(ledger: Ledger, suspects: Suspects) -> Action | None:
    """A stale build can make commits look untestable, so one of each kind is tried from clean."""
    set_aside = {revision: ledger.evidence[revision] for revision in suspects.set_aside}
    lasting = {
        evidence.set_aside
        for evidence in ledger.evidence.values()
        if any(miss.clean for miss in evidence.misses)
    }
    for revision, evidence in set_aside.items():
        if evidence.set_aside not in lasting and revision not in ledger.marks:
            return Batch((Probe(revision, "search", clean=True),), _keep(ledger, suspects))
    return None


def _check_step(ledger: Ledger, suspects: Suspects) -> Action | None:
    """A steady drift crosses the midpoint somewhere too, but no commit there is to blame."""
    pair = (suspects.old[0], suspects.new)
    if any(revision in ledger.marks or ledger.evidence[revision].set_aside for revision in pair):
        return None
    shift = measured_shift(ledger, suspects)
    runs = min(shift.runs) if shift else 0
    wanted = metric.RUNS_FOR_EFFECT if ledger.is_cheap() else metric.FEWEST_RUNS
    if shift and runs >= wanted and metric.is_step(shift):
        return None
    if shift and runs >= (metric.MOST_RUNS_FOR_EFFECT if ledger.is_cheap() else 2 * wanted):
        return Conclusion(
            "ambiguous",
            f"The metric drifts over the range: {suspects.new.sha[:12]}, where it passes halfway, "
            f"accounts for only {max(shift.share, 0):.0%} of the change.",
        )
    probes = tuple(_probe(ledger, revision, max(wanted - runs, runs // 2)) for revision in pair)
    return Batch(probes, _keep(ledger, suspects), together=True)
