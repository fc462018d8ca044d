"""What the checks found, and what a model added."""

from dataclasses import dataclass, field

from gpusleuth.review.checking.silencing import Silence
from gpusleuth.review.profile import Rule
from gpusleuth.review.result import Finding


@dataclass
class CheckResults:
    ran: list[Rule]
    findings: list[Finding] = field(default_factory=list)
    #: What heuristic rules noticed. These do not affect the verdict.
    candidates: list[Finding] = field(default_factory=list)
    pre_existing: list[Finding] = field(default_factory=list)
    silences: dict[str, list[Silence]] = field(default_factory=dict)
    #: Source files that are too large, too deeply nested, not text, or in a relative of C++.
    unread: list[str] = field(default_factory=list)

    def is_silenced(self, finding: Finding) -> bool:
        return any(
            s.covers(finding.rule, finding.line) for s in self.silences.get(finding.path, ())
        )

    def keep(self, finding: Finding, among: list[Finding]) -> None:
        if not self.is_silenced(finding):
            among.append(finding)


@dataclass
class Judgement:
    rules: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: What the change does and why the verdict follows, for each part of the diff.
    summaries: list[str] = field(default_factory=list)
    #: What it was asked to do and did not, a sentence each.
    gaps: list[str] = field(default_factory=list)
    #: The model found that correctness or security is materially affected.
    is_material: bool = False
    #: Files that it did not see, or on which a finding of its was dropped.
    doubtful_paths: set[str] = field(default_factory=set)
