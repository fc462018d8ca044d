"""The report of `gpusleuth bisect`."""

from pathlib import Path

from gpusleuth.bisect.result import BisectResult, Plan, Step
from gpusleuth.report import chain, diff
from gpusleuth.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Folded,
    Heading,
    Line,
    Listing,
    Paragraph,
    Span,
    Strong,
    Table,
    Tone,
    prose,
    section,
)
from gpusleuth.search.verdicts.metric import Shift
from gpusleuth.spaces.explanation import Culprit, Mention
from gpusleuth.testlog.read_outcome import edges_of
from gpusleuth.units import count, duration, plural_of, short_id, size

MACHINE_CODE = "Machine code, parent against culprit"

_TITLES = {
    "planned": "The plan",
    "good-fails": "Nothing to bisect: the good end fails too",
    "bad-passes": "Nothing to bisect: the bad end does not show the failure",
    "no-tests": "Could not tell: no test ran",
    "no-culprit": "No {noun} is to blame: both ends behave alike",
    "unbuildable": "Could not tell: an end does not build",
    "machine-unhealthy": "Stopped: the machine is unhealthy",
    "running": "Still running",
    "paused": "Paused",
}
_VERDICT_TONES: dict[str, Tone] = {"good": "good", "bad": "bad", "skip": "doubt"}
CHECK_TONES: dict[str, Tone] = {
    "passed": "good",
    "failed": "bad",
    "skipped": "doubt",
    "impossible": "doubt",
}
_HUNKS_SHOWN = 3
_CANDIDATES_SHOWN = 30
_LOGS_SHOWN = 40
_LOG_LINES = 30


def describe(result: BisectResult) -> Document:
    blocks: list[Block] = [Paragraph(text) for text in (result.reason, result.plan.note) if text]
    blocks += chain.blocks(result.chain)
    if result.culprit:
        blocks += _culprit(result, result.culprit)
        blocks += [*_proof(result), *_cause(result, result.culprit)]
    else:
        blocks.append(Facts([*plan_facts(result.plan, result.status), *findings(result)]))
        blocks += [*_candidates(result), *_proof(result)]
    if result.kernels:
        verdict = diff.headline(result.kernels)
        blocks += [Heading(MACHINE_CODE), Paragraph(verdict)]
        blocks += diff.brief_blocks(result.kernels)
    blocks += _steps(result)
    blocks += section("Warnings", [prose(warning) for warning in result.warnings])
    if result.reproduce:
        blocks += [Heading("To see it fail"), Listing(result.reproduce, "sh")]
    blocks += section("Next steps", [prose(step) for step in result.next_steps])
    blocks += _record(result)
    is_done = result.status in ("found", "planned")
    return Document(_title(result), "good" if is_done else "doubt", blocks)


def _title(result: BisectResult) -> str:
    if (culprit := result.culprit) and result.status == "found":
        kind = "fix" if result.find_fix else "culprit"
        has_failed = any(check.outcome == "failed" for check in result.proof)
        doubt = " (but a check failed)" if has_failed else ""
        return f"The {kind} is {short_id(culprit.sha)}: {culprit.subject}{doubt}"
    if result.chain and result.status == "found":
        return chain.headline(result.chain)
    if result.status == "ambiguous":
        return f"Could not tell which of {count(len(result.candidates), result.plan.noun)} it is"
    return _TITLES[result.status].format(noun=result.plan.noun)


def plan_facts(plan: Plan, status: str) -> list[tuple[str, Line]]:
    ends: list[Span] = [
        Code(short_id(plan.good)),
        " (good) to ",
        Code(short_id(plan.bad)),
        " (bad), ",
    ]
    facts: list[tuple[str, Line]] = [("Range", [*ends, count(plan.commits, plan.noun)])]
    if plan.noun == "mix":
        facts = [("Range", f"{count(plan.commits, 'difference')} between the two sides")]
    if status != "planned":
        return facts
    narrowed = (
        f" among {count(plan.suspects, 'candidate')}" if plan.suspects < plan.line_length else ""
    )
    facts.append(("Steps", f"about {plan.steps}{narrowed}, besides the ends and 3 for the proof"))
    for stage in plan.stages:
        how = f"rebuilt as the {plural_of(plan.noun)} change it" if stage.rebuilt else "built once"
        facts.append(("Stage", f"{stage.name}: {how}"))
    disk = size(plan.disk_bytes) + ("" if plan.measured else " of sources, and their builds")
    if plan.download_bytes:
        environments = f"about {size(plan.disk_bytes)}" if plan.disk_bytes else "an unknown size"
        disk = f"environments of {environments}, and up to {size(plan.download_bytes)} of downloads"
    time = f"about {duration(plan.seconds)}" if plan.seconds else "known once both ends are built"
    return [*facts, ("Disk", disk), ("Time", time)]


def findings(result: BisectResult) -> list[tuple[str, Line]]:
    facts: list[tuple[str, Line]] = [("Failure", result.signature)] if result.signature else []
    if result.shift:
        facts.append(("Effect", _shift(result.shift)))
    if result.kernels and (slowdown := diff.leading_slowdown(result.kernels)):
        facts.append(("Machine code", slowdown))
    if result.seed is not None:
        facts.append(("Seed", str(result.seed)))
    for other in result.other_culprits:
        facts.append(("Also to blame", _mention(other)))
    facts += [("Came in with", _mention(mention)) for mention in result.via]
    facts += [("Fine alone", _mention(side)) for side in result.sides]
    if result.confidence is not None:
        facts.append(("Confidence", f"{result.confidence:.2%}, which covers chance alone"))
    if result.builds:
        steps = f"{result.steps_taken} taken and {result.steps_skipped} of them skipped"
        facts.append(("Steps", f"{steps}; {count(result.builds, 'build')} in all"))
    return [*facts, ("Mode", result.mode)]


def _shift(shift: Shift) -> str:
    relative = f", {shift.relative:+.1%}" if shift.relative is not None else ""
    low, high = shift.interval
    return (
        f"median {shift.before:.6g} before and {shift.after:.6g} after: "
        f"{shift.change:+.4g}{relative} "
        f"(95% interval {low:+.4g} to {high:+.4g}; {shift.runs[0]} and {shift.runs[1]} runs)"
    )


def _mention(mention: Mention | Culprit) -> Line:
    inside = f" (in {mention.submodule})" if mention.submodule else ""
    return [Code(short_id(mention.sha)), f" {mention.subject}{inside}"]


def _culprit(result: BisectResult, culprit: Culprit) -> list[Block]:
    facts: list[tuple[str, Line]] = [("Commit", Code(culprit.sha))]
    if culprit.submodule:
        facts.append(("Submodule", Code(culprit.submodule)))
    facts += [("Author", f"{culprit.author} <{culprit.email}>"), ("Date", culprit.date)]
    blocks: list[Block] = [
        Facts([*facts, *plan_facts(result.plan, result.status), *findings(result)])
    ]
    if result.sides:
        blocks.append(Paragraph("This is a merge whose sides pass alone and fail only together."))
    return [*blocks, Listing(f"{culprit.message}\n\n{culprit.stat}")]


def _proof(result: BisectResult) -> list[Block]:
    if not result.proof:
        return []
    rows: list[list[Line]] = [
        [check.check, Strong(check.outcome, CHECK_TONES[check.outcome]), check.why]
        for check in result.proof
    ]
    return [Heading("Proof"), Table(["Check", "Outcome", "Why"], rows)]


def _cause(result: BisectResult, culprit: Culprit) -> list[Block]:
    blocks: list[Block] = [Heading("Likely cause")] if result.likely_cause else []
    with_code = sum(bool(cause.hunk) for cause in result.likely_cause[:_HUNKS_SHOWN])
    shown = with_code if culprit.diff is None else 0
    places = [(c, [Code(f"{c.path}:{c.line}"), ": ", *prose(c.why)]) for c in result.likely_cause]
    for cause, line in places[:shown]:
        blocks += [Paragraph(line), *([Listing(cause.hunk, "diff")] if cause.hunk else [])]
    if places[shown:]:
        blocks.append(Bullets([line for _, line in places[shown:]]))
    return [*blocks, Listing(culprit.diff, "diff")] if culprit.diff else blocks


def _candidates(result: BisectResult) -> list[Block]:
    lines: list[Line] = [Code(sha) for sha in result.candidates]
    if len(lines) > _CANDIDATES_SHOWN:
        half = _CANDIDATES_SHOWN // 2
        lines[half:-half] = [f"{len(lines) - 2 * half:,} more, which --json lists"]
    return section("Candidates, oldest first", lines)


def _steps(result: BisectResult) -> list[Block]:
    if not result.steps:
        return []
    has_metric = any(step.metric is not None for step in result.steps)
    columns = [
        result.plan.noun.capitalize(),
        "Phase",
        "Verdict",
        "Failed",
        *["Median"] * has_metric,
        "Why",
        "Log",
    ]
    table = Table(columns, [_step_row(step, has_metric) for step in result.steps])
    logs = [
        Folded(
            f"{short_id(step.sha)}, {step.verdict}: {Path(step.log).name}",
            [Listing(_tail(step.log))],
        )
        for step in result.steps[-_LOGS_SHOWN:]
        if step.log and step.verdict != "good" and Path(step.log).exists()
    ]
    return [Heading("Steps"), table, *([Folded("The ends of the logs", logs)] if logs else [])]


def _step_row(step: Step, has_metric: bool) -> list[Line]:
    median = ["" if step.metric is None else f"{step.metric:.6g}"] if has_metric else []
    return [
        Code(short_id(step.sha)),
        step.phase,
        Strong(step.verdict, _VERDICT_TONES[step.verdict]),
        f"{step.failures}/{step.runs}" if step.runs else "",
        *median,
        step.reason if len(step.reason) <= 110 else f"{step.reason[:107]}...",
        Path(step.log).name.partition("-")[0] if step.log else "",
    ]


def _tail(log: str) -> str:
    return "\n".join(line[:200] for line in edges_of(Path(log)).splitlines()[-_LOG_LINES:])


def _record(result: BisectResult) -> list[Block]:
    if result.folder is None:
        return []
    facts: list[tuple[str, Line]] = [
        ("Started as", Code(result.command)),
        (
            "Logs",
            [Code(f"{result.folder}/logs"), f" ({size(result.folder_bytes)} with the record)"],
        ),
    ]
    for kept in result.kept:
        where = f"on {kept.worker}" if kept.bytes is None else size(kept.bytes)
        facts.append((f"Build of {short_id(kept.sha)}", [Code(kept.path), f" ({where})"]))
    facts.append(("To delete these", Code(f"gpusleuth bisect reset {result.run}")))
    return [Heading(f"Run {result.run}"), Facts(facts)]
