"""A bisect in about one screen: the answer, the proof, the cause and the next step."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from gpusleuth.bisect.result import BisectResult
from gpusleuth.report import bisect, chain
from gpusleuth.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Heading,
    Line,
    Listing,
    Paragraph,
    Span,
    Strong,
    prose,
    section,
)
from gpusleuth.units import short_id

_CAUSES_SHOWN = 3
_HUNK_LINES_SHOWN = 9
_CANDIDATES_SHOWN = 8
_SKIPS_SHOWN = 3
_WARNINGS_SHOWN = 4
_NEXT_STEPS_SHOWN = 3


def describe(result: BisectResult, whole: Document, page: Path) -> Document:
    """`page` holds the `whole` report."""
    blocks: list[Block] = [Paragraph(text) for text in (result.reason, result.plan.note) if text]
    blocks += chain.blocks(result.chain)
    blocks.append(Facts(_facts(result)))
    blocks += _cause(result)
    blocks += _machine_code(whole.blocks)
    candidates: list[Line] = [Code(short_id(sha)) for sha in result.candidates]
    blocks += section("Candidates, oldest first", _first(candidates, _CANDIDATES_SHOWN))
    blocks += section("Skipped", _skips(result) if result.status != "found" else [])
    blocks += section("Warnings", _first([*map(prose, result.warnings)], _WARNINGS_SHOWN))
    blocks += section("Next steps", [*map(prose, result.next_steps[:_NEXT_STEPS_SHOWN])])
    blocks.append(Facts(_places(result, page)))
    return Document(whole.title, whole.tone, blocks)


def _facts(result: BisectResult) -> list[tuple[str, Line]]:
    facts: list[tuple[str, Line]] = []
    if culprit := result.culprit:
        inside = f" in {culprit.submodule}" if culprit.submodule else ""
        by = f"{inside}, by {culprit.author} on {culprit.date[:10]}"
        facts.append(("Commit", [Code(culprit.sha), by]))
    facts += bisect.plan_facts(result.plan, result.status)
    facts += [fact for fact in bisect.findings(result) if fact[0] != "Mode"]
    for outcome in ("passed", "failed", "impossible", "skipped"):
        otherwise = {check.check for check in result.proof if check.outcome != outcome}
        names = dict.fromkeys(
            check.check + " (at some levels)" * (check.check in otherwise)
            for check in result.proof
            if check.outcome == outcome
        )
        if names:
            spans: list[Span] = [Strong(outcome, bisect.CHECK_TONES[outcome])]
            label = "" if any(name == "Proof" for name, _ in facts) else "Proof"
            facts.append((label, [*spans, f": {', '.join(names)}"]))
    return facts


def _cause(result: BisectResult) -> list[Block]:
    if not result.likely_cause:
        return []
    first, *others = result.likely_cause
    # A model's reading comes last, and was asked for.
    shown = [first, *(c for n, c in enumerate(others, 2) if n <= _CAUSES_SHOWN or c.by)]
    lines: list[Line] = [[Code(f"{c.path}:{c.line}"), ": ", *prose(c.why)] for c in shown]
    blocks: list[Block] = [Heading("Likely cause"), Bullets(lines)]
    hunk = first.hunk.splitlines()
    start = next((n for n, line in enumerate(hunk) if line.startswith(("+", "-"))), 1)
    excerpt = [line for line in hunk[max(start - 1, 0) :] if line.strip()][:_HUNK_LINES_SHOWN]
    return [*blocks, Listing("\n".join(excerpt), "diff")] if excerpt else blocks


def _machine_code(blocks: Sequence[Block]) -> list[Block]:
    heading = Heading(bisect.MACHINE_CODE)
    if heading not in blocks:
        return []
    after = blocks[blocks.index(heading) + 1 :]
    return [heading, *itertools.takewhile(lambda block: not isinstance(block, Heading), after)]


def _skips(result: BisectResult) -> list[Line]:
    """One for each reason."""
    by_reason = {step.reason: step for step in result.steps if step.verdict == "skip"}
    lines: list[Line] = [
        [Code(short_id(step.sha)), f" {reason[:160]}"] for reason, step in by_reason.items()
    ]
    return _first(lines, _SKIPS_SHOWN)


def _places(result: BisectResult, page: Path) -> list[tuple[str, Line]]:
    places: list[tuple[str, Line]] = []
    if result.reproduce:
        places.append(("To see it fail", Code(result.reproduce)))
    logs = [step.log for step in result.steps if step.log and step.verdict != "good"]
    if logs and result.status != "found":
        places.append(("Last failing log", Code(logs[-1])))
    return [*places, ("Full report", Code(str(page)))]


def _first(lines: list[Line], most: int) -> list[Line]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"and {len(lines) - most:,} more, in the full report"]
