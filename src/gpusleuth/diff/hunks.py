"""Turn an alignment into differences: stretches of changed code, each with a summary."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, zip_longest

from gpusleuth import units
from gpusleuth.diff.alignment import Alignment
from gpusleuth.diff.diagnosing.examination import Conclusion
from gpusleuth.diff.difference import Difference, Excerpt
from gpusleuth.diff.result import Row
from gpusleuth.kernels.body import Body
from gpusleuth.kernels.listing import Form, Listing
from gpusleuth.kernels.resources import Category

_CONTEXT = 2
#: Differences with no more than this many equal instructions between them are one difference.
_LARGEST_GAP = 8
_MOST_ROWS = 16
_MOST_OPCODES = 6
_LOOP_FACTOR = 4
_WEIGHTS: dict[Category, float] = {"spills": 8, "memory": 4, "control-flow": 3, "opcode": 2}
_HEADINGS: dict[Category, str] = {
    "spills": "Spill code",
    "memory": "Memory access (width, cache policy)",
    "control-flow": "Control flow",
    "opcode": "Opcodes",
    "scheduling": "Waits and hints",
}
_SAME_OPCODE: dict[Category, str] = {
    "operand": "Operands differ in {}",
    "control-flow": "A branch, call or its condition differs in {}",
    "scheduling": "Order, waits or scheduling bits differ in {}",
    "data": "Other data is used by {}",
}


def code_differences(alignment: Alignment, lead: Conclusion | None) -> list[Difference]:
    """`lead` is the function's weightiest diagnosis, which an excerpt should show."""
    places = sorted(alignment.differences)
    breaks = [n for n in range(1, len(places)) if places[n] - places[n - 1] > _LARGEST_GAP + 1]
    hunks = [places[a:b] for a, b in zip([0, *breaks], [*breaks, None], strict=True) if places]
    removed, added = _unmatched(alignment, places)
    moved = {form.shape for form in removed} & {form.shape for form in added}
    focus = _focus(alignment, places, lead)
    differences = [_difference(alignment, hunk, moved, focus) for hunk in hunks]
    for hunk, difference in zip(hunks, differences, strict=True):
        difference.rank = lead.rank if lead and focus in hunk else 0
    return differences


def difference_in_counts(before: Body, after: Body, excerpt: Callable[[], Excerpt]) -> Difference:
    """One difference for the whole function, made without aligning its two sides."""
    net: Counter[tuple[Category, str]] = Counter()
    for sign, body in ((-1, before), (1, after)):
        for form, count in body.form_counts.items():
            net[form.category, form.opcode] += sign * count
    changes = {key: count for key, count in sorted(net.items()) if count}
    weight = sum(_WEIGHTS.get(category, 1) * abs(n) for (category, _), n in changes.items())
    return Difference(
        {category for category, _ in changes} or {"operand"},
        list(_summary(changes, Counter())) or ["Operands differ"],
        likeness=_gist(changes),
        effect=math.log2(2 + weight),
        excerpt=excerpt,
    )


def whole_rows(alignment: Alignment) -> Iterator[tuple[int | None, Row]]:
    """Every row, with the index of its instruction after the change."""
    alignment.find_other_values(range(len(alignment.steps)))
    rights = (right for _, right in alignment.steps if right is not None)
    for row in _rows(alignment, range(len(alignment.steps))):
        yield (None if row.after is None else next(rights)), row


def _focus(alignment: Alignment, places: Sequence[int], lead: Conclusion | None) -> int | None:
    """The first differing step among the instructions that show the diagnosis."""
    for side, indices in ((1, lead.in_after), (0, lead.in_before)) if lead else ():
        wanted = set(indices)
        if found := [place for place in places if alignment.steps[place][side] in wanted]:
            return found[0]
    return None


def _unmatched(alignment: Alignment, places: Sequence[int]) -> tuple[list[Form], list[Form]]:
    old, new = alignment.before.listing.instructions, alignment.after.listing.instructions
    steps = [alignment.steps[place] for place in places]
    return (
        [old[left].form for left, right in steps if left is not None and right is None],
        [new[right].form for left, right in steps if right is not None and left is None],
    )


def _difference(
    alignment: Alignment, hunk: list[int], moved: set[str], focus: int | None
) -> Difference:
    removed, added = _unmatched(alignment, hunk)
    altered: Counter[Category] = Counter(c for place in hunk for c in alignment.differences[place])
    counts = alignment.before.shape_counts, alignment.after.shape_counts
    only_moved = {shape for shape in moved if counts[0][shape] == counts[1][shape]}
    altered["scheduling"] += len({f.shape for f in (*removed, *added) if f.shape in only_moved})
    removed, added = ([f for f in forms if f.shape not in only_moved] for forms in (removed, added))
    net = Counter((form.category, form.opcode) for form in added)
    net.subtract((form.category, form.opcode) for form in removed)
    for (category, _), count in (_opcodes(added) & _opcodes(removed)).items():
        altered[category if category == "scheduling" else "operand"] += count
        altered["control-flow"] += count * (category == "control-flow")
    changes = {key: count for key, count in sorted(net.items()) if count}
    categories = {category for category, _ in changes} | set(+altered)
    if _mnemonics(added) != _mnemonics(removed):
        categories.add("opcode")
    if "spills" in categories:
        categories.add("memory")
    in_loop = any(_is_in_loop(alignment, place) for place in hunk)
    weight = sum(_WEIGHTS.get(category, 1) * abs(n) for (category, _), n in changes.items())
    weight += altered.total() - altered["scheduling"] / 2
    return Difference(
        categories,
        list(_summary(changes, +altered)),
        likeness=_gist(changes) or (frozenset(+altered), _first_opcode(alignment, hunk)),
        effect=math.log2(2 + weight) * (_LOOP_FACTOR if in_loop else 1),
        excerpt=functools.partial(_excerpt, alignment, hunk, focus),
        in_loop=in_loop,
    )


def _gist(changes: dict[tuple[Category, str], int]) -> frozenset[tuple[str, bool]]:
    """The opcodes that come or go most. The rest varies between the instances of a template."""
    most = max(map(abs, changes.values()), default=0)
    return frozenset((opcode, n > 0) for (_, opcode), n in changes.items() if 2 * abs(n) >= most)


def _opcodes(forms: Sequence[Form]) -> Counter[tuple[Category, str]]:
    return Counter((form.category, form.opcode) for form in forms)


def _mnemonics(forms: Sequence[Form]) -> Counter[str]:
    return Counter(form.opcode.replace(" ", ".").partition(".")[0] for form in forms)


def _form_at(alignment: Alignment, place: int) -> Form:
    left, right = alignment.steps[place]
    if right is not None:
        return alignment.after.listing.instructions[right].form
    return alignment.before.listing.instructions[left or 0].form


def _first_opcode(alignment: Alignment, hunk: list[int]) -> str:
    return _form_at(alignment, hunk[0]).opcode


def _is_in_loop(alignment: Alignment, place: int) -> bool:
    left, right = alignment.steps[place]
    if right is not None:
        return alignment.after.graph.in_loop[right]
    return alignment.before.graph.in_loop[left or 0]


def _summary(changes: dict[tuple[Category, str], int], altered: Counter[Category]) -> Iterator[str]:
    for category, heading in _HEADINGS.items():
        counted = [(n, opcode) for (kind, opcode), n in changes.items() if kind == category]
        largest = sorted(sorted(counted, key=lambda pair: -abs(pair[0]))[:_MOST_OPCODES])
        rest = f" and {len(counted) - len(largest)} more" if len(counted) > len(largest) else ""
        if counted:
            yield f"{heading}: {', '.join(f'{n:+} {opcode}' for n, opcode in largest)}{rest}"
    for category, sentence in _SAME_OPCODE.items():
        if altered[category]:
            yield sentence.format(units.count(altered[category], "instruction"))


def _excerpt(alignment: Alignment, hunk: list[int], focus: int | None) -> Excerpt:
    start, end = max(hunk[0] - _CONTEXT, 0), min(hunk[-1] + _CONTEXT + 1, len(alignment.steps))
    alignment.find_other_values(range(start, end))
    rows = list(_rows(alignment, range(start, end)))
    if len(rows) > _MOST_ROWS:

        def weight(at: int) -> tuple[bool, bool, float]:
            category = _form_at(alignment, at).category
            return at == focus, _is_in_loop(alignment, at), _WEIGHTS.get(category, 1)

        weightiest = max(hunk, key=weight)
        start = max(start, min(weightiest - _CONTEXT, end - _MOST_ROWS))
        shown = list(_rows(alignment, range(start, end)))[:_MOST_ROWS]
        note = f"... {units.count(len(rows) - len(shown), 'more line')} in the dumps"
        rows = [*shown, Row("gap", note, note)]
    steps = [alignment.steps[place] for place in hunk]
    return Excerpt(
        rows,
        [left for left, _ in steps if left is not None],
        [right for _, right in steps if right is not None],
    )


def _rows(alignment: Alignment, places: range) -> Iterator[Row]:
    listing = alignment.after.listing
    for is_unmatched, run in groupby(places, key=lambda place: None in alignment.steps[place]):
        if not is_unmatched:
            yield from (_matched_row(alignment, place) for place in run)
            continue
        steps = [alignment.steps[place] for place in run]
        olds = [alignment.text_before(left) for left, _ in steps if left is not None]
        news = [listing.spell(right) for _, right in steps if right is not None]
        for old, new in zip_longest(olds, news):
            yield Row("changed" if old and new else "removed" if old else "added", old, new)


def _matched_row(alignment: Alignment, place: int) -> Row:
    left, right = alignment.steps[place]
    assert left is not None and right is not None
    new = alignment.after.listing.spell(right)
    if place not in alignment.differences:
        return Row("same", new, new)
    old = alignment.text_before(left)
    if "scheduling" in alignment.differences[place]:
        old, new = (
            old + _bits(alignment.before.listing, left),
            new + _bits(alignment.after.listing, right),
        )
        if old == new:
            old += f" encoding={alignment.before.listing.instructions[left].word[::-1].hex()}"
            new += f" encoding={alignment.after.listing.instructions[right].word[::-1].hex()}"
    elif old == new:
        is_branch = "control-flow" in alignment.differences[place]
        new += "  // goes elsewhere" if is_branch else "  // the register holds another value"
    return Row("changed", old, new)


def _bits(listing: Listing, index: int) -> str:
    return (
        f"  // {listing.describe_schedule(listing.schedules[index])}" if listing.schedules else ""
    )
