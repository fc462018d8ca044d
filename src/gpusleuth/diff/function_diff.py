"""What became of one function."""

import math
from dataclasses import dataclass, field

from gpusleuth import units
from gpusleuth.diff import data, figures
from gpusleuth.diff.difference import Difference, Excerpt
from gpusleuth.diff.pairing import Pair
from gpusleuth.diff.result import KernelStatus, Row
from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.names import stable_name
from gpusleuth.kernels.resources import Category, Noise

_PREVIEW_ROWS = 6
_FIGURE_EFFECT = 5


@dataclass
class FunctionDiff:
    pair: Pair
    differences: list[Difference] = field(default_factory=list)
    noise: set[Noise] = field(default_factory=set)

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

    def add(self, difference: Difference) -> None:
        difference.name = self.pair.latest.name
        difference.before, difference.after = self.pair.before, self.pair.after
        self.differences.append(difference)


def judge_pair(pair: Pair, judge: Judge) -> FunctionDiff:
    function_diff = FunctionDiff(pair)
    before, after = pair.before, pair.after
    if before is None or after is None:
        function_diff.add(_presence(pair.latest, is_added=before is None))
        return function_diff
    if before.name != after.name:
        function_diff.noise.add("symbol-names")
    if not pair.same_bytes:
        _compare_code(function_diff, before, after, judge)
    _compare_figures(function_diff, before, after)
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
    function_diff: FunctionDiff, before: Function, after: Function, judge: Judge
) -> None:
    verdict = judge.compare(before, after)
    function_diff.noise |= verdict.noise
    symbols = list(verdict.symbols)
    if not verdict.equivalent:
        # Imported here, to keep rapidfuzz out of the start-up of a diff that finds nothing.
        from gpusleuth.diff.alignment import Alignment
        from gpusleuth.diff.hunks import code_differences

        alignment = Alignment(before, after, judge)
        differences = code_differences(alignment) or [_between_blocks()]
        lead = max(differences, key=lambda difference: difference.effect)
        lead.doubt = verdict.doubt
        if _indexes_a_moved_table(before, after):
            for difference in differences:
                difference.doubt = (
                    "a constant table moved to or from address zero, which alters code"
                )
        if alignment.rescheduled:
            lead.categories.add("scheduling")
            others = units.count(alignment.rescheduled, "instruction")
            lead.summary.append(f"Scheduling bits also differ in {others} of the function")
        for difference in differences:
            function_diff.add(difference)
        symbols = list(alignment.shared_symbols())
    for difference in data.used_data_differences(symbols, before.module, after.module, judge):
        function_diff.add(difference)


def _indexes_a_moved_table(before: Function, after: Function) -> bool:
    for this, that in ((before, after), (after, before)):
        table = this.module.first_table
        if table != that.module.first_table and this.listing.indexes_constants:
            used = (r.symbol for rs in that.listing.references.values() for r in rs if r.symbol)
            if any(stable_name(symbol.name) == table for symbol in used):
                return True
    return False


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
    lead = max(function_diff.differences, key=lambda f: ("spills" in f.categories, f.effect))
    lead.categories |= {item.category for item in altered}
    lead.effect += figures.resource_effect(before, after)
    lead.side_rows = [item.row() for item in altered if is_alone or not item.is_brief]
    lead.summary += figures.summary(altered)
