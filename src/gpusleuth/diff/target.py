"""Compare all the functions and data of one architecture."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpusleuth import units
from gpusleuth.diff import data, selection
from gpusleuth.diff.difference import Difference, Excerpt
from gpusleuth.diff.function_diff import FunctionDiff, judge_pair
from gpusleuth.diff.pairing import Pair, pair_functions
from gpusleuth.diff.result import Row
from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.listing import Role
from gpusleuth.kernels.model import Function, Module
from gpusleuth.kernels.resources import Category, Noise

#: Above that of any diagnosis.
_MISSING_RANK = 1000
#: With more code than this to compare, each function is summed up and then freed.
_MOST_INSTRUCTIONS_IN_DETAIL = 1_500_000
_INSTRUCTIONS_PER_PROGRESS = 100_000


@dataclass
class Comparison:
    function_diffs: list[FunctionDiff]
    #: Those that belong to no one function.
    general_differences: list[Difference] = field(default_factory=list)
    noise: set[Noise] = field(default_factory=set)
    decoded: list[Pair] = field(default_factory=list)
    is_brief: bool = False


def compare_modules(
    before: Sequence[Module],
    after: Sequence[Module],
    patterns: Sequence[str],
    readable: Mapping[str, str],
    show_progress: Callable[[int, int], None],
) -> Comparison:
    olds, news = ([f for module in side for f in module.functions] for side in (before, after))
    if not before or not after:
        return _one_sided(selection.matching(olds or news, patterns, readable), is_added=not before)
    judge = Judge()
    reaches = []
    if patterns:
        reaches = [
            selection.Reach(selection.matching(functions, patterns, readable), modules)
            for functions, modules in ((olds, before), (news, after))
        ]
        reached = [function for reach in reaches for function in reach.functions]
        pairs = _pair_chosen(olds, news, reached, judge, readable)
    else:
        pairs = pair_functions(olds, news, judge, readable)
    comparison = _judge_pairs(pairs, judge, show_progress)
    if before[0].lacks == after[0].lacks:
        _compare_unused_data(comparison, before, after, reaches)
    if patterns:
        before = list(dict.fromkeys(pair.before.module for pair in pairs if pair.before))
        after = list(dict.fromkeys(pair.after.module for pair in pairs if pair.after))
    comparison.general_differences += data.attribute_differences(before, after)
    if not patterns:
        comparison.noise = _module_noise(before, after)
        if [pair.before for pair in pairs if pair.before] != olds:
            comparison.noise.add("symbol-order")
    return comparison


def _judge_pairs(
    pairs: Sequence[Pair], judge: Judge, show_progress: Callable[[int, int], None]
) -> Comparison:
    comparison = Comparison([], decoded=[pair for pair in pairs if not pair.same_bytes])
    sizes = {pair: pair.latest.module.size_of(pair.latest) for pair in comparison.decoded}
    total, done = sum(sizes.values()), 0
    comparison.is_brief = total > _MOST_INSTRUCTIONS_IN_DETAIL
    namesakes: dict[str, list[FunctionDiff]] = defaultdict(list)
    for pair in pairs:
        if total > _INSTRUCTIONS_PER_PROGRESS and pair in sizes:
            show_progress(done, total)
            done += sizes[pair]
        earlier = namesakes[pair.latest.name]
        function_diff = judge_pair(pair, judge, earlier, is_brief=comparison.is_brief)
        comparison.function_diffs.append(function_diff)
        if function_diff.examination:
            earlier.append(function_diff)
        for function in filter(None, (pair.before, pair.after) if comparison.is_brief else ()):
            judge.release(function)
    return comparison


def other_architecture(before: str, after: str) -> Difference:
    return Difference(
        {"data"},
        [f"The code is now built for {after}, and no longer for {before}"],
        likeness="architecture",
        effect=0,
        excerpt=lambda: Excerpt([Row("changed", f"// {before}", f"// {after}")]),
        name="all functions",
    )


def _one_sided(functions: Sequence[Function], *, is_added: bool) -> Comparison:
    if not functions:
        return Comparison([])
    category: Category = "kernel-added" if is_added else "kernel-removed"
    text = f"// {units.count(len(functions), 'function')} for {functions[0].module.arch}"
    rows = [Row("added", None, text) if is_added else Row("removed", text, None)]
    summary = [f"Only the side {'after' if is_added else 'before'} has this architecture"]
    difference = Difference(
        {category},
        summary,
        ("architecture",),
        0,
        lambda: Excerpt(rows),
        is_shared=True,
        rank=_MISSING_RANK,
    )
    function_diffs = [FunctionDiff(Pair(None, f) if is_added else Pair(f, None)) for f in functions]
    for function_diff in function_diffs:
        function_diff.add(replace(difference))
    return Comparison(function_diffs)


def _pair_chosen(
    olds: Sequence[Function],
    news: Sequence[Function],
    reached: Sequence[Function],
    judge: Judge,
    readable: Mapping[str, str],
) -> list[Pair]:
    """A chosen kernel that was renamed has to find its partner among those not chosen."""
    chosen = {function.stable_name for function in reached}
    one_sided = {f.stable_name for f in olds} ^ {f.stable_name for f in news}
    wanted = chosen | one_sided if chosen & one_sided else chosen
    olds, news = ([f for f in side if f.stable_name in wanted] for side in (olds, news))
    pairs = pair_functions(olds, news, judge, readable)
    return [p for p in pairs if any(f and f.stable_name in chosen for f in (p.before, p.after))]


def _compare_unused_data(
    comparison: Comparison,
    before: Sequence[Module],
    after: Sequence[Module],
    reaches: Sequence[selection.Reach],
) -> None:
    """`reaches` is empty unless --kernel narrows the comparison."""
    decoded = [f for pair in comparison.decoded for f in (pair.before, pair.after) if f]
    for unused in data.unused_data_differences(before, after, decoded):
        difference = unused.difference
        readers = [f for f in comparison.function_diffs if _may_read(f.pair, unused)]
        for reader in readers:
            doubt = f"the kernel may read {difference.name} through an index or a pointer"
            reader.add(replace(difference, doubt=doubt, summary=list(difference.summary)))
        if readers:
            continue
        if not reaches or any({unused.before, unused.after} & reach.data for reach in reaches):
            comparison.general_differences.append(difference)
        elif _belongs_to_no_kernel(unused, comparison):
            doubt = "no function is seen to use it, so a chosen kernel may, through a pointer"
            comparison.general_differences.append(replace(difference, doubt=doubt))


def _may_read(pair: Pair, unused: data.UnusedData) -> bool:
    """The address of constant data is a plain number in the code, which names no symbol."""
    if not unused.before or not unused.after or unused.after.space != "constant":
        return False
    if not pair.before or not pair.after or pair.same_bytes:
        return False
    if pair.after.module is not unused.module:
        return False
    forms = (item.form for item in pair.after.listing.instructions)
    return pair.after.listing.indexes_constants or (
        unused.module.isa == "sass"
        and any(f.opcode.startswith("LD.") or f.role is Role.EXTERNAL_CALL for f in forms)
    )


def _belongs_to_no_kernel(unused: data.UnusedData, comparison: Comparison) -> bool:
    module = unused.module
    is_near = any(f.pair.latest.module is module for f in comparison.function_diffs)
    if not (unused.before and unused.after and is_near):
        return False
    for function in module.functions:
        module.request(function)
    return unused.after not in data.used_by(module.functions)


def _module_noise(before: Sequence[Module], after: Sequence[Module]) -> set[Noise]:
    old, new = (
        Counter(item for m in side for item in m.facets.items()) for side in (before, after)
    )
    return {kind for kind, _ in (old - new) + (new - old)}
