"""A run's record as the steps that a person would list: a build, and the runs made on it."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gpusleuth.bisect.result import Step
from gpusleuth.search.entries import Built, Marked, Purpose, Ran
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.verdicts import metric
from gpusleuth.search.verdicts.judge import Judgement, Verdict, judge_build_failure
from gpusleuth.search.verdicts.signature import describe_failure
from gpusleuth.workspace.worktree import Revision

_PHASES: dict[Purpose, Literal["triage", "search", "confirm"]] = {
    "triage": "triage",
    "seed": "triage",
    "search": "search",
    "confirm": "confirm",
    "sweep": "confirm",
    "revert": "confirm",
}


@dataclass
class _Visit:
    built: Built
    #: By their number in the record.
    runs: dict[int, Ran] = field(default_factory=dict)


def steps_of(
    state: SearchState,
    folder: Path,
    positions: Mapping[Revision, int] | None = None,
    since: int = 0,
) -> list[Step]:
    visits: list[_Visit | Marked] = []
    current: dict[tuple[Revision, str], _Visit] = {}
    for number, entry in enumerate(state.entries[since:], since):
        if isinstance(entry, Marked):
            visits.append(entry)
        elif isinstance(entry, Built):
            current[entry.revision, entry.worker] = _Visit(entry)
            visits.append(current[entry.revision, entry.worker])
        elif isinstance(entry, Ran) and entry.purpose in _PHASES:
            visit = current.get((entry.revision, entry.worker))
            if visit is not None and number not in state.warm_ups:
                # As it counts, its metric may have been corrected for drift.
                counted = state.counted.get(number)
                visit.runs[number] = counted if isinstance(counted, Ran) else entry
    steps = (_step(state, visit, folder, positions or {}) for visit in visits)
    return [step for step in steps if step]


def _step(
    state: SearchState, visit: _Visit | Marked, folder: Path, positions: Mapping[Revision, int]
) -> Step | None:
    if isinstance(visit, Marked):
        where = visit.revision
        return Step(
            where.sha,
            visit.verdict,
            "your mark",
            0,
            0,
            None,
            "mark",
            where.path or None,
            position=positions.get(where),
        )
    built, runs = visit.built, list(visit.runs.values())
    if not runs and not built.failure:
        return None
    judged: list[tuple[Built | Ran, Judgement]] = [
        (ran, _judgement(state, number, ran)) for number, ran in visit.runs.items()
    ]
    if not runs and built.failure:
        judged = [(built, judge_build_failure(built.failure))]
    counted = [judgement.verdict for _, judgement in judged if judgement.verdict != "skip"]
    failures = counted.count("bad")
    verdict: Verdict = "skip" if not counted else "bad" if failures else "good"
    if 0 < failures < len(counted) and _is_baseline(state, built.revision, failures / len(counted)):
        verdict = "good"
    telling, judgement = next(pair for pair in reversed(judged) if pair[1].verdict == verdict)
    reason = judgement.reason
    if 0 < failures < len(counted):
        reason = f"shows the regression in {failures} of {len(counted)} runs"
    if verdict != "skip" and (
        skipped_tries := [j.reason for _, j in judged if j.verdict == "skip"]
    ):
        reason += f" (retried after {skipped_tries[-1]})"
    if state.marks.get(built.revision, verdict) != verdict:
        verdict, reason = state.marks[built.revision], f"your mark overrules this: {reason}"
    reverted = tuple(revert.commit for revert in built.revision.reverted)
    if reverted:
        reason = f"with {' and '.join(sha[:12] for sha in reverted)} reverted: {reason}"
    values = metric.values_of(runs)
    return Step(
        sha=built.revision.sha,
        verdict=verdict,
        reason=reason,
        runs=len(counted),
        failures=failures,
        log=str(folder / (telling.log or built.log)),
        phase=_PHASES.get(judged[0][0].purpose, "search"),
        submodule=built.revision.path or None,
        clean=built.clean,
        seconds=round(built.seconds + sum(ran.outcome.seconds for ran in runs), 3),
        build_log=str(folder / built.log),
        metric=statistics.median(values) if values else None,
        position=positions.get(built.revision),
        reverted=reverted,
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


def _is_baseline(state: SearchState, revision: Revision, rate: float) -> bool:
    """Whether some failures are no more than the good end's, as far as the ends tell."""
    ends = [state.evidence.get(end) for end in (state.settings.good, state.settings.bad)]
    good, bad = (e.total.failures / e.total.runs if e and e.total.runs else 0.0 for e in ends)
    return revision == state.settings.good or (good > 0 and rate < (good + bad) / 2)
