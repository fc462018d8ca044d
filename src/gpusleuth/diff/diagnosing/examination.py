"""Apply the rules to one function, and weigh what they find."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import msgspec

from gpusleuth.diff.diagnosing import counting
from gpusleuth.diff.diagnosing.matching import Match, match_stretches
from gpusleuth.diff.diagnosing.occupancy import occupancy_change
from gpusleuth.diff.diagnosing.rules import RULES, RuleFinding
from gpusleuth.diff.diagnosing.stretches import VOCABULARIES, Profile, Stretch
from gpusleuth.diff.result import Diagnosis, DiagnosisKind, Effect, WorkChange
from gpusleuth.kernels.body import Body
from gpusleuth.kernels.listing import SourceLine
from gpusleuth.kernels.model import Function

#: How much each kind usually costs, for ranking alone.
_WEIGHTS: dict[DiagnosisKind, float] = {
    "matrix-units": 10,
    "fp64": 7,
    "local-array": 6,
    "spills": 6,
    "memory-in-loop": 5,
    "occupancy": 14,
    "division": 4,
    "access-width": 4,
    "unrolling": 3,
    "barriers": 3,
}
_EFFECT_RANKS: dict[Effect, float] = {"worse": 200, "better": 100, "unclear": 100}
#: Gains that take registers, so that occupancy may have been given up for them.
_BOUGHT_WITH_REGISTERS = ("unrolling", "access-width", "matrix-units", "memory-in-loop")
_AMPLE_OCCUPANCY = 50
_TOOLCHAIN_HEADER = re.compile(r"/include/hip/|/lib/clang/")


@dataclass(frozen=True)
class Conclusion:
    """A diagnosis without its source line. It holds no code, so that the code can be freed."""

    kind: DiagnosisKind
    effect: Effect
    rank: float
    #: Such as "the inner loop"; empty where `told` is the whole sentence.
    subject: str
    told: str
    #: The instructions that show it, on each side, and one after that stands for the place.
    in_before: Sequence[int] = ()
    in_after: Sequence[int] = ()
    anchor: int = 0

    def diagnosis(
        self, function: Function, arch: str, lines: Mapping[int, SourceLine]
    ) -> Diagnosis:
        shown_by = () if self.kind == "unrolling" else self.in_after
        known = Counter(filter(_is_users, filter(None, map(lines.get, shown_by))))
        nearby = _line_near(lines, shown_by[0] if shown_by else self.anchor) if not known else None
        place = max(known, key=known.__getitem__, default=nearby)
        at = f" at {PurePosixPath(place.path).name}:{place.line}" if place else ""
        why = f"{self.subject}{at} {self.told}" if self.subject else self.told
        path, line = place or (None, None)
        return Diagnosis(function.name, arch, self.kind, self.effect, path, line, why)


@dataclass
class Examination:
    #: The weightiest comes first.
    conclusions: list[Conclusion] = field(default_factory=list)
    _work: list[tuple[WorkChange, int]] = field(default_factory=list)

    def work(self, lines: Mapping[int, SourceLine]) -> list[WorkChange]:
        return [
            msgspec.structs.replace(change, path=place.path, line=place.line)
            if anchor >= 0 and (place := _line_near(lines, anchor))
            else change
            for change, anchor in self._work
        ]


def examine(before: Body, after: Body, *, is_code_same: bool) -> Examination:
    found = Examination()
    if not is_code_same and after.function.module.isa in VOCABULARIES:
        root = match_stretches(Profile(before).root, Profile(after).root)
        placed = list(_apply_rules(root))
        found.conclusions = [conclusion for conclusion, _ in placed]
        found._work = list(counting.work_changes(root, [stretch for _, stretch in placed]))
    if change := occupancy_change(before.function, after.function):
        effect, why = change.effect, change.why
        if effect == "worse" and (gain := _gain_bought(found.conclusions, after.function)):
            effect, why = "unclear", f"{why}, which may be the price of the gain in {gain}"
        rank = _EFFECT_RANKS[effect] + _WEIGHTS["occupancy"] * change.size
        found.conclusions.append(Conclusion("occupancy", effect, rank, "", why))
    found.conclusions.sort(key=lambda conclusion: -conclusion.rank)
    return found


def _apply_rules(root: Match) -> Iterator[tuple[Conclusion, Stretch]]:
    """One conclusion of each kind at most: that of the deepest loop."""
    backwards, is_doubtful = root.reversed(), root.may_be_mispaired

    def weightiest(findings: Iterator[RuleFinding]) -> RuleFinding | None:
        if is_doubtful:
            findings = (f._replace(is_clear=f.is_clear and f.is_overall) for f in findings)
        return max(findings, key=_weight, default=None)

    for kind, rule in RULES.items():
        loss, gain = weightiest(rule(root)), weightiest(rule(backwards))
        if loss and (not gain or _weight(loss)[:2] >= _weight(gain)[:2]):
            conclusion = _conclusion(kind, loss, "worse")
            if gain and _weight(loss)[:2] == _weight(gain)[:2]:
                told = f"{loss.worse}, while {_subject(gain.old)} {gain.better}"
                conclusion = replace(_conclusion(kind, loss, "unclear"), told=told)
            yield conclusion, loss.new
        elif gain:
            turned = RuleFinding(
                gain.new, gain.old, gain.better, "", gain.in_new, gain.in_old, gain.is_clear
            )
            yield _conclusion(kind, turned, "better"), turned.new


def _weight(finding: RuleFinding) -> tuple[bool, int, int]:
    depth = max(finding.old.depth, finding.new.depth)
    return finding.is_clear, depth, len(finding.in_new) + len(finding.in_old)


def _conclusion(kind: DiagnosisKind, finding: RuleFinding, effect: Effect) -> Conclusion:
    effect = effect if finding.is_clear else "unclear"
    _, depth, _ = _weight(finding)
    amount = abs(len(finding.in_new) - len(finding.in_old))
    # A spill or two outside any loop costs next to nothing.
    size = min(math.log2(2 + amount) / 4, 1) if kind == "spills" else 1
    rank = _EFFECT_RANKS[effect] + _WEIGHTS[kind] * size * (1 + min(depth, 2) / 2)
    in_before, in_after = finding.in_old, finding.in_new
    if kind == "unrolling":
        in_before, in_after = (side.indices if side.depth else () for side in finding[:2])
    subject = _subject(finding.new)
    return Conclusion(
        kind, effect, rank, subject, finding.worse, in_before, in_after, finding.new.anchor
    )


def _subject(stretch: Stretch) -> str:
    if not stretch.depth:
        return "the code"
    return (
        "the outer loop" if stretch.inner else "the inner loop" if stretch.depth > 1 else "the loop"
    )


def _gain_bought(conclusions: Sequence[Conclusion], after: Function) -> str | None:
    if "registers" not in (after.resources.limited_by or "registers"):
        return None
    is_ample = (after.resources.occupancy or 0) >= _AMPLE_OCCUPANCY
    kinds = ("spills", "local-array", *(_BOUGHT_WITH_REGISTERS if is_ample else ()))
    return next((c.kind for c in conclusions if c.effect == "better" and c.kind in kinds), None)


def _is_users(place: SourceLine) -> bool:
    """AMD's line tables name the header of an inlined function, and not its caller."""
    return not _TOOLCHAIN_HEADER.search(place.path)


def _line_near(lines: Mapping[int, SourceLine], index: int) -> SourceLine | None:
    if index in lines and _is_users(lines[index]):
        return lines[index]
    usable = [at for at, place in lines.items() if _is_users(place)] or lines
    return lines[min(usable, key=lambda at: abs(at - index))] if usable else None
