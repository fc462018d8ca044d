"""Find a seed that always fails at the bad end and passes at the good end, and keep it honest."""

import hashlib
import math
from collections.abc import Sequence

from gpusleuth.search.actions import Batch, Probe
from gpusleuth.search.entries import Ran, SeedDropped
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Criterion, judge

#: GoogleTest folds larger seeds into this range.
_LARGEST = 99_999
#: A test that fails every other run, whatever the seed, fails this often in a row 0.4% of the time.
_REPEATS_WHEN_CHEAP = 9
_REPEATS_WHEN_SLOW = 3
_MOST_UNREPEATABLE = 3
_MOST_CANDIDATES = 8
_MOST_SWEEP_RUNS = 30


def draw(run_name: str, log_name: str) -> int:
    digest = hashlib.sha256(f"{run_name}/{log_name}".encode()).digest()
    return int.from_bytes(digest[:8]) % _LARGEST + 1


def choose(state: SearchState, failures: Sequence[Ran]) -> int | Batch | None:
    """The seed to pin, the runs that would settle the next candidate, or None."""
    settings = state.settings
    repeats, passes = (_REPEATS_WHEN_CHEAP, 2) if state.is_cheap() else (_REPEATS_WHEN_SLOW, 1)
    for seed in _candidates(failures):
        at_bad, at_good = (
            _with_seed(state, settings.bad, seed),
            _with_seed(state, settings.good, seed),
        )
        if not all(ran.outcome.failed for ran in at_bad):
            continue
        if len(at_bad) < repeats:
            return Batch((Probe(settings.bad, "seed", seed=seed),))
        if not all(ran.outcome.succeeded for ran in at_good):
            continue
        if len(at_good) < passes:
            return Batch((Probe(settings.good, "seed", seed=seed),))
        return seed
    return None


def wants_another(state: SearchState, failures: Sequence[Ran]) -> bool:
    tried = _candidates(failures)
    bad = state.settings.bad
    unrepeatable = [
        s for s in tried if not all(r.outcome.failed for r in _with_seed(state, bad, s))
    ]
    return len(unrepeatable) < _MOST_UNREPEATABLE and len(tried) < _MOST_CANDIDATES


def failing_at_both_ends(state: SearchState) -> list[int]:
    settings = state.settings
    repeated = {
        r.seed for r in state.runs_at(settings.good) if r.purpose == "seed" and r.outcome.failed
    }
    return sorted(seed for seed in repeated if seed is not None)


def check_pin(
    state: SearchState, criterion: Criterion, passing: Point
) -> Batch | SeedDropped | None:
    """A point that only changes what a seed draws can make it hit an older fault.

    So the side that passes under the pinned seed must pass under others too.
    """
    settings = state.settings
    if criterion.seed is None or passing == settings.good or passing in state.marks:
        return None
    swept = [ran for ran in state.runs_at(passing) if ran.purpose == "sweep"]
    for ran in swept:
        if judge(ran.outcome, criterion).verdict != "bad":
            continue
        at_good = _with_seed(state, settings.good, ran.seed)
        if not at_good:
            return Batch((Probe(settings.good, "seed", seed=ran.seed),), keep=(passing,))
        if at_good[0].outcome.succeeded:
            return SeedDropped(
                f"{state.space.label(passing)} passes with seed {criterion.seed} but fails with "
                f"seed {ran.seed}, so the search was repeated with a new seed for each run."
            )
    left = _sweep_size(state) - len(swept)
    if left > 0 and sum(ran.outcome.seconds for ran in swept) < settings.triage_seconds:
        return Batch((Probe(passing, "sweep", min(left, 4), until_failure=True, fresh=True),))
    return None


def _sweep_size(state: SearchState) -> int:
    """About three failures' worth, at the rate that fresh seeds showed at the bad end."""
    fresh = [ran for ran in state.runs_at(state.settings.bad) if ran.purpose == "triage"]
    rate = (sum(ran.outcome.failed for ran in fresh) + 0.5) / (len(fresh) + 4)
    return min(_MOST_SWEEP_RUNS, math.ceil(4 / rate))


def _candidates(failures: Sequence[Ran]) -> list[int]:
    return list(dict.fromkeys(ran.seed for ran in failures if ran.seed))[:_MOST_CANDIDATES]


def _with_seed(state: SearchState, point: Point, seed: int | None) -> list[Ran]:
    return [ran for ran in state.runs_at(point) if ran.seed == seed]
