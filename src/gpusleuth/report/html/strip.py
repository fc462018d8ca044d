"""A bisect's range as a strip: each probed commit, its failure rate and the posterior."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpusleuth.bisect.result import Belief, BisectResult, Step
from gpusleuth.report.document import Heading
from gpusleuth.report.html.views import Part, View

#: A smaller chance that no commit is to blame is not worth a sentence.
_LEAST_DOUBT_TOLD = 0.005


class Probe(NamedTuple):
    """All visits to one commit. `verdict` is `mixed` where they differ, and empty with none."""

    position: int
    sha: str
    verdict: str
    runs: int
    failures: int
    metric: float | None
    #: `culprit`, `fix`, `brought it in`, `candidate` or nothing.
    role: str


class Stretch(NamedTuple):
    """The commits under one bar of the posterior, which spans `columns` probes."""

    columns: int
    commits: int
    probability: float
    chance: str


class Strip(NamedTuple):
    length: int
    has_merges: bool
    sought: str
    probes: Sequence[Probe]
    stretches: Sequence[Stretch]
    #: The chance that no commit of the range is to blame, where it is worth telling.
    nowhere: str
    #: How many were probed inside a merged branch or a submodule, or by a later search.
    off_line: int


def section(result: BisectResult) -> list[Part]:
    if not any(step.position is not None for step in result.steps):
        return []
    probes = _probes(result)
    rest = 1 - sum(belief.probability for belief in result.posterior)
    off_line = [step for step in result.steps if step.position is None and not step.reverted]
    strip = Strip(
        result.plan.line_length,
        result.plan.commits > result.plan.line_length,
        _sought(result),
        probes,
        list(_stretches(result.posterior, probes)),
        chance(rest) if result.posterior and rest >= _LEAST_DOUBT_TOLD else "",
        len({(step.submodule, step.sha) for step in off_line}),
    )
    return [Heading("The range"), View("strip", strip)]


def chance(probability: float) -> str:
    """Never 0% or 100%: a posterior is no certainty."""
    if probability < 0.001:
        return "<0.1%"
    if probability > 0.999:
        return ">99.9%"
    return f"{probability:.0%}" if 0.1 <= probability < 0.9 else f"{probability:.1%}"


def _sought(result: BisectResult) -> str:
    return "fix" if result.find_fix else "culprit"


def _probes(result: BisectResult) -> list[Probe]:
    visits: defaultdict[int, list[Step]] = defaultdict(list)
    for step in result.steps:
        if step.position is not None:
            visits[step.position].append(step)
    plan = result.plan
    older, newer = (plan.bad, plan.good) if result.find_fix else (plan.good, plan.bad)
    shas = {edge: "" for belief in result.posterior for edge in (belief.after, belief.up_to)}
    shas |= {0: older, plan.line_length: newer}
    shas |= {position: steps[0].sha for position, steps in visits.items()}
    roles = _roles(result)
    return [
        _probe(position, sha, visits[position], roles.get(sha, ""))
        for position, sha in sorted(shas.items())
    ]


def _roles(result: BisectResult) -> dict[str, str]:
    roles = dict.fromkeys(result.candidates, "candidate")
    roles |= {mention.sha: "brought it in" for mention in result.via}
    return roles | ({result.culprit.sha: _sought(result)} if result.culprit else {})


def _probe(position: int, sha: str, visits: Sequence[Step], role: str) -> Probe:
    measured = [step for step in visits if step.metric is not None]
    return Probe(
        position,
        sha,
        _verdict(visits),
        sum(step.runs for step in visits),
        sum(step.failures for step in visits),
        max(measured, key=lambda step: step.runs).metric if measured else None,
        role,
    )


def _verdict(visits: Sequence[Step]) -> str:
    if marks := [step.verdict for step in visits if step.phase == "mark"]:
        return marks[-1]
    verdicts = {step.verdict for step in visits} - {"skip"}
    if len(verdicts) > 1:
        return "mixed"
    return verdicts.pop() if verdicts else "skip" if visits else ""


def _stretches(posterior: Sequence[Belief], probes: Sequence[Probe]) -> Iterator[Stretch]:
    column_of = {probe.position: column for column, probe in enumerate(probes)}
    for belief in posterior:
        yield Stretch(
            column_of[belief.up_to] - column_of[belief.after],
            belief.up_to - belief.after,
            belief.probability,
            chance(belief.probability),
        )
