"""A run's record as the steps that a person would list: a build, and the runs made on it."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gpusleuth.bisect.result import Step
from gpusleuth.search.entries import Built, Marked, Purpose, Ran
from gpusleuth.search.evidence.observations import values_of
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Judgement, Verdict, judge_build_failure
from gpusleuth.search.verdicts.signature import describe_failure
from gpusleuth.units import short_id

WARM_UP_ONLY = " (in a warm-up run, which does not count)"

_PHASES: dict[Purpose, Literal["triage", "search", "confirm"]] = {
    "triage": "triage",
    "seed": "triage",
    "search": "search",
    "confirm": "confirm",
    "sweep": "confirm",
    "revert": "confirm",
    "compare": "confirm",
}


@dataclass
class _Visit:
    built: Built
    #: By their number in the record.
    runs: dict[int, Ran] = field(default_factory=dict)
    warm_ups: dict[int, Ran] = field(default_factory=dict)


def steps_of(
    state: SearchState,
    folder: Path,
    positions: Mapping[Point, int] | None = None,
    since: int = 0,
) -> list[Step]:
    visits: list[_Visit | Marked] = []
    current: dict[tuple[Point, str], _Visit] = {}
    for number, entry in enumerate(state.entries[since:], since):
        if isinstance(entry, Marked):
            visits.append(entry)
        elif isinstance(entry, Built):
            current[entry.point, entry.worker] = _Visit(entry)
            visits.append(current[entry.point, entry.worker])
        elif isinstance(entry, Ran) and entry.purpose in _PHASES:
            visit = current.get((entry.point, entry.worker))
            if visit is not None and number in state.warm_ups:
                visit.warm_ups[number] = entry
            elif visit is not None:
                # As it counts, its metric may have been corrected for drift.
                counted = state.counted.get(number)
                visit.runs[number] = counted if isinstance(counted, Ran) else entry
    steps = (_step(state, visit, folder, positions or {}) for visit in visits)
    return [step for step in steps if step]


def count_steps(state: SearchState) -> tuple[int, int]:
    """How many points the search has tested, and how many of those it skipped."""
    probed = {
        entry.point
        for entry in state.entries
        if isinstance(entry, Built | Ran) and entry.purpose == "search"
    } - {state.settings.old, state.settings.new}
    skipped = [
        point
        for point in probed
        if state.marks.get(point, "skip" if state.evidence.at(point).skip_reason else "") == "skip"
    ]
    return len(probed), len(skipped)


def _step(
    state: SearchState, visit: _Visit | Marked, folder: Path, positions: Mapping[Point, int]
) -> Step | None:
    if isinstance(visit, Marked):
        where = visit.point
        return Step(
            where.inner_id,
            visit.verdict,
            "your mark",
            0,
            0,
            None,
            "mark",
            where.path or None,
            position=positions.get(where),
        )
    shown = visit.runs or visit.warm_ups
    built, runs = visit.built, list(shown.values())
    if not runs and not built.failure:
        return _untested_step(state, built, folder, positions)
    judged: list[tuple[Built | Ran, Judgement]] = [
        (ran, _judgement(state, number, ran)) for number, ran in shown.items()
    ]
    if not runs and built.failure:
        judged = [(built, judge_build_failure(built.failure))]
    counted = [judgement.verdict for _, judgement in judged if judgement.verdict != "skip"]
    failures = counted.count("bad")
    verdict: Verdict = "skip" if not counted else "bad" if failures else "good"
    if 0 < failures < len(counted) and _is_baseline(state, built.point, failures / len(counted)):
        verdict = "good"
    telling, judgement = next(pair for pair in reversed(judged) if pair[1].verdict == verdict)
    reason = judgement.reason
    if 0 < failures < len(counted):
        reason = f"shows the regression in {failures} of {len(counted)} runs"
    retried = [judgement.reason for _, judgement in judged if judgement.verdict == "skip"]
    if verdict != "skip" and retried:
        reason += f" (retried after {retried[-1]})"
    if visit.warm_ups and not visit.runs:
        reason += WARM_UP_ONLY
    if state.marks.get(built.point, verdict) != verdict:
        verdict, reason = state.marks[built.point], f"your mark overrules this: {reason}"
    reverted = tuple(removal.culprit for removal in built.point.reverted)
    if reverted:
        reason = f"with {' and '.join(map(short_id, reverted))} reverted: {reason}"
    values = values_of(runs)
    return Step(
        sha=built.point.inner_id,
        verdict=verdict,
        reason=reason,
        runs=len(counted),
        failures=failures,
        log=str(folder / (telling.log or built.log)),
        phase=_PHASES.get(judged[0][0].purpose, "search"),
        submodule=built.point.path or None,
        clean=built.clean,
        seconds=round(built.seconds + sum(ran.outcome.seconds for ran in runs), 3),
        build_log=str(folder / built.log),
        metric=statistics.median(values) if values else None,
        position=positions.get(built.point),
        reverted=reverted,
    )


def _untested_step(
    state: SearchState, built: Built, folder: Path, positions: Mapping[Point, int]
) -> Step | None:
    equal = state.tested_equal_of(built.point) if built.purpose == "search" else None
    if equal is None:
        return None
    runs, failures = state.evidence.at(equal).total
    is_bad = failures > 0 and not _is_baseline(state, equal, failures / runs)
    return Step(
        sha=built.point.inner_id,
        verdict="bad" if is_bad else "good",
        reason=f"all that the test reads is the same as at {state.space.label(equal)}",
        runs=0,
        failures=0,
        log=str(folder / built.log),
        submodule=built.point.path or None,
        clean=built.clean,
        seconds=round(built.seconds, 3),
        build_log=str(folder / built.log),
        position=positions.get(built.point),
    )


def _judgement(state: SearchState, number: int, seen: Ran) -> Judgement:
    if number in state.void or state.health.is_held(number):
        return Judgement("skip", "void: the machine, a shared file or our time limit may be why")
    if judgement := state.judgement_of(seen):
        return judgement
    if seen.outcome.not_run:
        return Judgement("skip", seen.outcome.not_run)
    if seen.outcome.failed:
        return Judgement("bad", describe_failure(seen.outcome))
    return Judgement("good", "passed")


def _is_baseline(state: SearchState, point: Point, rate: float) -> bool:
    """Whether some failures are no more than the good end's, as far as the ends tell."""
    ends = [state.evidence.get(end) for end in (state.settings.good, state.settings.bad)]
    good, bad = (e.total.failures / e.total.runs if e and e.total.runs else 0.0 for e in ends)
    return point == state.settings.good or (good > 0 and rate < (good + bad) / 2)
