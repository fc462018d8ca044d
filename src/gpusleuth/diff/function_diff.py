"""What became of one function."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpusleuth import units
from gpusleuth.diff import data, figures
from gpusleuth.diff.difference import Difference, Excerpt
from gpusleuth.diff.pairing import Pair
from gpusleuth.diff.result import KernelStatus, Row
from gpusleuth.kernels.body import Body
from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.names import stable_name
from gpusleuth.kernels.resources import Category, Noise

# Diagnoses and alignment are imported where they are used: a diff that finds nothing needs neither.
if TYPE_CHECKING:
    from gpusleuth.diff.diagnosing.examination import Conclusion, Examination

_PREVIEW_ROWS = 6
_FIGURE_EFFECT = 5
_MOVED_TABLE = "a constant table moved to or from address zero, which alters the code"


@dataclass
class FunctionDiff:
    pair: Pair
    differences: list[Difference] = field(default_factory=list)
    noise: set[Noise] = field(default_factory=set)
    examination: "Examination | None" = None

    @property
    def status(self) -> KernelStatus:
        if self.pair.after is None:
            return "removed"
        if self.pair.before is None:
            return "added"
        if self.differences:
            return "changed"
        return "noise" if self.noise else "identical"

    @property
    def categories(self) -> set[Category]:
        return {category for difference in self.differences for category in difference.categories}

    @property
    def lead(self) -> "Conclusion | None":
        return next(iter(self.examination.conclusions), None) if self.examination else None

    def add(self, difference: Difference) -> None:
        difference.name = self.pair.latest.name
        difference.before, difference.after = self.pair.before, self.pair.after
        self.differences.append(difference)


def judge_pair(
    pair: Pair, judge: Judge, namesakes: Sequence[FunctionDiff] = (), *, is_brief: bool = False
) -> FunctionDiff:
    """`is_brief` sums up code that plainly differs by its opcodes, which is much quicker.

    A library may hold a function twice: in its object, and linked with the others. One of the
    `namesakes` then has the diagnoses already.
    """
    function_diff = FunctionDiff(pair)
    before, after = pair.before, pair.after
    if before is None or after is None:
        function_diff.add(_presence(pair.latest, is_added=before is None))
        return function_diff
    if before.name != after.name:
        function_diff.noise.add("symbol-names")
    if not pair.same_bytes:
        _compare_code(function_diff, before, after, judge, namesakes, is_brief=is_brief)
    _compare_figures(function_diff, before, after)
    if function_diff.differences and not function_diff.examination:
        _examine(function_diff, judge.body(before), judge.body(after), is_code_same=True)
    _rank_by_diagnosis(function_diff)
    for difference in function_diff.differences:
        if pair.is_guess:
            partner = "its likeliest namesake" if before.name == after.name else before.name
            difference.summary.append(f"Paired by similarity, with {partner}")
        if before.module.lacks != after.module.lacks:
            difference.doubt = "the two sides were dumped in different ways, and one shows less"
    return function_diff


def _presence(function: Function, *, is_added: bool) -> Difference:
    listing = function.listing
    texts = [listing.spell(index) for index in range(min(len(listing), _PREVIEW_ROWS))]
    rows = [Row("added", None, text) if is_added else Row("removed", text, None) for text in texts]
    if len(listing) > len(rows):
        note = f"... {units.count(len(listing) - len(rows), 'more line')} in the dumps"
        rows.append(Row("gap", note, note))
    kind = "kernel" if function.is_kernel else "device function"
    size = units.count(len(listing), "instruction")
    return Difference(
        {"kernel-added" if is_added else "kernel-removed"},
        [f"The {kind} {'is new' if is_added else 'is gone'} ({size})"],
        likeness=("presence", is_added),
        effect=math.log2(2 + len(listing)),
        excerpt=lambda: Excerpt(rows, *(((), (0,)) if is_added else ((0,), ()))),
    )


def _compare_code(
    function_diff: FunctionDiff,
    before: Function,
    after: Function,
    judge: Judge,
    namesakes: Sequence[FunctionDiff],
    *,
    is_brief: bool,
) -> None:
    verdict = judge.compare(before, after)
    function_diff.noise |= verdict.noise
    symbols = list(verdict.symbols)
    if not verdict.equivalent:
        from gpusleuth.diff import hunks
        from gpusleuth.diff.alignment import Alignment, namesake_symbols

        old, new = judge.body(before), judge.body(after)
        copies = (other for other in namesakes if _is_copy(function_diff.pair, other.pair))
        function_diff.examination = next((copy.examination for copy in copies), None)
        if not function_diff.examination:
            _examine(function_diff, old, new, is_code_same=False)
        if is_brief:
            excerpt = functools.partial(_leading_excerpt, before, after, function_diff.lead)
            differences = [hunks.difference_in_counts(old, new, excerpt)]
            symbols = list(namesake_symbols(before, after))
            rescheduled = 0
        else:
            alignment = Alignment(before, after, judge)
            differences = hunks.code_differences(alignment, function_diff.lead)
            symbols, rescheduled = list(alignment.shared_symbols()), alignment.rescheduled
        differences = differences or [_between_blocks()]
        lead = max(differences, key=lambda difference: (difference.rank, difference.effect))
        lead.doubt = verdict.doubt
        if rescheduled:
            lead.categories.add("scheduling")
            others = units.count(rescheduled, "instruction")
            lead.summary.append(f"Scheduling bits also differ in {others} of the function")
        is_moved = _indexes_a_moved_table(before, after)
        for difference in differences:
            difference.doubt = _MOVED_TABLE if is_moved else difference.doubt
            function_diff.add(difference)
    for difference in data.used_data_differences(symbols, before.module, after.module, judge):
        function_diff.add(difference)


def _examine(function_diff: FunctionDiff, before: Body, after: Body, *, is_code_same: bool) -> None:
    from gpusleuth.diff.diagnosing.examination import examine

    function_diff.examination = examine(before, after, is_code_same=is_code_same)


def _is_copy(pair: Pair, other: Pair) -> bool:
    return all(
        this and that and this.resources == that.resources and this.module.is_copy(this, that)
        for this, that in ((pair.before, other.before), (pair.after, other.after))
    )


def _rank_by_diagnosis(function_diff: FunctionDiff) -> None:
    if lead := function_diff.lead:
        max(function_diff.differences, key=lambda d: (d.rank, d.effect)).rank = lead.rank


def _leading_excerpt(before: Function, after: Function, lead: "Conclusion | None") -> Excerpt:
    from gpusleuth.diff.alignment import Alignment
    from gpusleuth.diff.hunks import code_differences

    differences = code_differences(Alignment(before, after, Judge()), lead) or [_between_blocks()]
    return max(differences, key=lambda d: (d.rank, d.effect)).excerpt()


def _indexes_a_moved_table(before: Function, after: Function) -> bool:
    return before.module.first_table != after.module.first_table and any(
        this.listing.indexes_constants
        and any(stable_name(s.name) == this.module.first_table for s in that.used_symbols)
        for this, that in ((before, after), (after, before))
    )


def _between_blocks() -> Difference:
    """For a difference in the jumps alone, which an alignment by the graph leaves out."""
    note = "... the jumps between blocks differ; the dumps have them"
    return Difference(
        {"control-flow", "scheduling"},
        ["The blocks are the same, but the jumps between them or their scheduling bits differ"],
        likeness="jumps",
        effect=1,
        excerpt=lambda: Excerpt([Row("gap", note, note)]),
    )


def _compare_figures(function_diff: FunctionDiff, before: Function, after: Function) -> None:
    altered = list(figures.altered_figures(before, after))
    if not altered:
        return
    is_alone = not function_diff.differences
    if is_alone:
        what = tuple(item.what for item in altered)
        function_diff.add(Difference(set(), [], what, _FIGURE_EFFECT, lambda: Excerpt([])))
        function_diff.differences[0].summary.append("The instructions are the same")
    lead = max(
        function_diff.differences, key=lambda d: (d.rank, "spills" in d.categories, d.effect)
    )
    lead.categories |= {item.category for item in altered}
    lead.effect += before.resources != after.resources
    lead.side_rows = [item.row() for item in altered if is_alone or not item.is_brief]
    lead.summary += figures.summary(altered)
