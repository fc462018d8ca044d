"""What became of one function."""

import math
from dataclasses import dataclass, field

from gpusleuth import units
from gpusleuth.diff import data, figures
from gpusleuth.diff.finding import Excerpt, Finding
from gpusleuth.diff.pairing import Pair
from gpusleuth.diff.result import KernelStatus, Row
from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.resources import Category, Noise

_PREVIEW_ROWS = 6
_FIGURE_EFFECT = 5


@dataclass
class Outcome:
    pair: Pair
    findings: list[Finding] = field(default_factory=list)
    noise: set[Noise] = field(default_factory=set)

    @property
    def status(self) -> KernelStatus:
        if self.pair.before is None or self.pair.after is None:
            return "added" if self.pair.after else "removed"
        return "changed" if self.findings else "noise" if self.noise else "identical"

    @property
    def categories(self) -> set[Category]:
        return {category for finding in self.findings for category in finding.categories}

    def add(self, finding: Finding) -> None:
        finding.name = self.pair.latest.name
        finding.before, finding.after = self.pair.before, self.pair.after
        self.findings.append(finding)


def judge_pair(pair: Pair, judge: Judge) -> Outcome:
    outcome = Outcome(pair)
    before, after = pair.before, pair.after
    if before is None or after is None:
        outcome.add(_presence(pair.latest, is_added=before is None))
        return outcome
    if before.name != after.name:
        outcome.noise.add("symbol-names")
    if not pair.same_bytes:
        _compare_code(outcome, before, after, judge)
    _compare_figures(outcome, before, after)
    for finding in outcome.findings:
        if pair.is_guess:
            partner = "its likeliest namesake" if before.name == after.name else before.name
            finding.summary.append(f"Paired by similarity, with {partner}")
        if before.module.lacks != after.module.lacks:
            finding.doubt = "the two sides were dumped in different ways, and one shows less"
    return outcome


def _presence(function: Function, *, is_added: bool) -> Finding:
    listing = function.listing
    texts = [listing.spell(index) for index in range(min(len(listing), _PREVIEW_ROWS))]
    rows = [Row("added", None, text) if is_added else Row("removed", text, None) for text in texts]
    if len(listing) > len(rows):
        note = f"... {units.count(len(listing) - len(rows), 'more line')} in the dumps"
        rows.append(Row("gap", note, note))
    kind = "kernel" if function.is_kernel else "device function"
    size = units.count(len(listing), "instruction")
    return Finding(
        {"kernel-added" if is_added else "kernel-removed"},
        [f"The {kind} {'is new' if is_added else 'is gone'} ({size})"],
        likeness=("presence", is_added),
        effect=math.log2(2 + len(listing)),
        excerpt=lambda: Excerpt(rows, *(((), (0,)) if is_added else ((0,), ()))),
    )


def _compare_code(outcome: Outcome, before: Function, after: Function, judge: Judge) -> None:
    verdict = judge.compare(before, after)
    outcome.noise |= verdict.noise
    symbols = list(verdict.symbols)
    if not verdict.equivalent:
        # Imported here, to keep rapidfuzz out of the start-up of a diff that finds nothing.
        from gpusleuth.diff.alignment import Alignment
        from gpusleuth.diff.hunks import code_findings

        alignment = Alignment(before, after, judge)
        findings = code_findings(alignment) or [_between_blocks()]
        lead = max(findings, key=lambda finding: finding.effect)
        lead.doubt = verdict.doubt
        if alignment.rescheduled:
            lead.categories.add("scheduling")
            others = units.count(alignment.rescheduled, "instruction")
            lead.summary.append(f"Scheduling bits also differ in {others} of the function")
        for finding in findings:
            outcome.add(finding)
        symbols = list(alignment.shared_symbols())
    for finding in data.used_data_findings(symbols, before.module, after.module, judge):
        outcome.add(finding)


def _between_blocks() -> Finding:
    """For a difference in the jumps alone, which an alignment by the graph leaves out."""
    note = "... the jumps between blocks differ; the dumps have them"
    return Finding(
        {"control-flow", "scheduling"},
        ["The blocks are the same, but the jumps between them or their scheduling bits differ"],
        likeness="jumps",
        effect=1,
        excerpt=lambda: Excerpt([Row("gap", note, note)]),
    )


def _compare_figures(outcome: Outcome, before: Function, after: Function) -> None:
    altered = list(figures.altered_figures(before, after))
    if not altered:
        return
    is_alone = not outcome.findings
    if is_alone:
        what = tuple(item.what for item in altered)
        outcome.add(Finding(set(), [], what, _FIGURE_EFFECT, lambda: Excerpt([])))
        outcome.findings[0].summary.append("The instructions are the same")
    lead = max(outcome.findings, key=lambda f: ("spills" in f.categories, f.effect))
    lead.categories |= {item.category for item in altered}
    lead.effect += figures.resource_effect(before, after)
    lead.side_rows = [item.row() for item in altered if is_alone or not item.is_brief]
    lead.summary += figures.summary(altered)
