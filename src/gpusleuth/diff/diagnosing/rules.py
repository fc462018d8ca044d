"""One rule for each kind of diagnosis in the code.

A rule looks only for what got worse. Run with the sides swapped, it finds what got better, so each
finding is worded for both directions.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from gpusleuth import units
from gpusleuth.diff.diagnosing.matching import Match
from gpusleuth.diff.diagnosing.stretches import ARITHMETIC, Stretch
from gpusleuth.diff.result import DiagnosisKind
from gpusleuth.kernels.work import Work

#: A smaller rise in a count may be the compiler's whim.
_CLEAR_RISE = Fraction(5, 4)
#: Accesses count as narrower when their mean width falls to this share.
_NARROWER = Fraction(2, 3)
_WIDEST_SCALAR = 8
_FEWEST_UNROLLED = 3
_CLEAR_UNROLLING = 3
_LONG_BODY = 120
_FEW_INNER_LOOPS = 4

Select = Callable[[Stretch], Sequence[int]]


class RuleFinding(NamedTuple):
    """`worse` and `better` say what the `place` does, going from `old` to `new` and back."""

    old: Stretch
    new: Stretch
    worse: str
    better: str
    #: The instructions that show it, on each side.
    in_old: Sequence[int] = ()
    in_new: Sequence[int] = ()
    is_clear: bool = True
    #: Whether the whole function's counts show it too, however its loops were paired.
    is_overall: bool = False


class Growth(NamedTuple):
    """Of some instructions in a stretch. `match` is None for a loop that is new."""

    old: Stretch
    new: Stretch
    in_old: Sequence[int]
    in_new: Sequence[int]
    match: Match | None
    is_overall: bool

    def finding(self, came: str, went: str, noun: str, *, is_clear: bool = True) -> RuleFinding:
        """`came` and `went` are for instructions that one side has none of."""
        old, new = len(self.in_old), len(self.in_new)
        per = ""
        before, after = Fraction(old), Fraction(new)
        if self.new.depth:
            copies = self.match.copies if self.match else None
            per = " per iteration" if copies else " per pass"
            before, after = (before / copies[0], after / copies[1]) if copies else (before, after)
        if old:
            worse = f"has more {noun}: {_number(before)} → {_number(after)}{per}"
            better = f"has fewer {noun}: {_number(after)} → {_number(before)}{per}"
        else:
            worse, better = (text.format(f"{_number(after)}{per}") for text in (came, went))
        return RuleFinding(
            self.old, self.new, worse, better, self.in_old, self.in_new, is_clear, self.is_overall
        )


def _marked(*marks: str) -> Select:
    return lambda stretch: [index for mark in marks for index in stretch.marked.get(mark, ())]


def _total(stretch: Stretch, select: Select) -> int:
    return sum(len(select(part)) for part in stretch.parts)


def _growths(root: Match, select: Select) -> Iterator[Growth]:
    """Where the selected instructions are new, or clearly more for the same source."""
    if not _total(root.new, select):
        return
    before, after = (
        sum(bool(select(loop)) for loop in side.parts if loop.depth)
        for side in (root.old, root.new)
    )
    is_new = not _total(root.old, select)
    is_overall = _total(root.new, select) >= _total(root.old, select) * _CLEAR_RISE
    for match in root.walk():
        old, new = select(match.old), select(match.new)
        if new and not _total(match.old, select):
            # Loops that were fused, split or paired wrongly only move it about.
            if after > before or not match.new.depth:
                yield Growth(match.old, match.new, old, new, match, is_overall)
        elif old and match.is_comparable and len(new) >= len(old) * match.scale * _CLEAR_RISE:
            is_moved = _total(match.new, select) <= _total(match.old, select) * match.scale
            yield from (
                [] if is_moved else [Growth(match.old, match.new, old, new, match, is_overall)]
            )
        for loop in (part for outer in match.only_new for part in outer.parts) if is_new else ():
            if select(loop):
                yield Growth(match.old, loop, (), select(loop), None, is_overall)


def spills(root: Match) -> Iterator[RuleFinding]:
    for growth in _growths(root, _marked("spill")):
        yield growth.finding(
            "now spills registers to local memory (loads and stores: {})",
            "no longer spills registers to local memory",
            "loads and stores of spilled registers",
            is_clear=len(growth.in_new) > len(growth.in_old) + 2
            or (growth.is_overall and not growth.in_old),
        )


def local_array(root: Match) -> Iterator[RuleFinding]:
    for growth in _growths(root, _marked("array")):
        if not growth.in_old:
            yield growth.finding(
                "now uses an array in local memory, as an index that is not constant forces",
                "no longer uses an array in local memory",
                "",
            )


def fp64(root: Match) -> Iterator[RuleFinding]:
    doubles = _marked("fp64", "fp64-conversion")
    for growth in _growths(root, doubles):
        # More of it is the kernel's own business, unless single precision is being widened.
        old, new = (len(side.marked.get("fp64-conversion", ())) for side in growth[:2])
        if not growth.in_old or new > old * (growth.match.scale if growth.match else 1):
            yield growth.finding(
                "now computes in FP64 (instructions: {})",
                "no longer computes in FP64",
                "FP64 instructions",
            )


def division(root: Match) -> Iterator[RuleFinding]:
    # A division holds reciprocals, so those are counted only where there is none.
    divisions = _marked("float-division")
    select, what = divisions, "floating-point division"
    if not any(_total(side, divisions) for side in _sides(root)):
        select, what = _marked("reciprocal"), "floating-point reciprocal"
    for growth in _growths(root, select):
        # One that was hoisted out of the loops runs once.
        is_clear = bool(growth.new.depth) or not root.new.inner
        yield growth.finding(
            f"now does a {what}", f"no longer does a {what}", f"{what}s", is_clear=is_clear
        )
    wider = list(_new_divisions(root, _wide_divisions, "a 64-bit integer division or remainder"))
    if wider and _total(root.old, _integer_divisions):
        yield from wider
    else:
        what = "an integer division or remainder by a variable"
        yield from _new_divisions(root, _integer_divisions, what)


def _new_divisions(root: Match, select: Select, what: str) -> Iterator[RuleFinding]:
    for growth in _growths(root, select):
        # Unrolling a loop with a variable stride divides once, to count its iterations.
        if not growth.in_old if growth.new.depth else not root.new.inner and not root.old.inner:
            yield growth.finding(f"now does {what}", f"no longer does {what}", "integer divisions")


def _wide_divisions(stretch: Stretch) -> Sequence[int]:
    """Those of 64 bits, with the narrow ones that run in their place when the operands fit."""
    found, works = stretch.marked.get("integer-division", ()), stretch.profile.works
    return found if any(works[index].amount == 8 for index in found) else ()


def _integer_divisions(stretch: Stretch) -> Sequence[int]:
    return _marked("integer-division", *["quotient"] * bool(stretch.depth))(stretch)


def unrolling(root: Match) -> Iterator[RuleFinding]:
    for match in root.walk():
        if match.copies and match.copies[1] < match.copies[0]:
            old, new = match.copies
            worse = f"is unrolled {new} times, down from {old}"
            better = f"is unrolled {old} times, up from {new}"
            if new == 1:
                worse = f"is no longer unrolled (it was unrolled {old} times)"
                better = f"is now unrolled {old} times"
            # Compilers halve the unrolling of a body that grows a little.
            is_clear = old >= _CLEAR_UNROLLING * new and new <= 2 and not _is_long(match.new)
            yield RuleFinding(match.old, match.new, worse, better, is_clear=is_clear)
        for loop in match.only_new if not match.only_old else ():
            if trips := _trips_unrolled(match, loop):
                yield RuleFinding(
                    match.old,
                    loop,
                    "is no longer fully unrolled",
                    "holds a loop that is now fully unrolled",
                    is_clear=(loop.copies or 1) < trips,
                )


def _is_long(loop: Stretch) -> bool:
    """So long that its counter and branch cost little, and its iterations hardly overlap."""
    has_barrier = "barrier" in loop.marked
    return bool(loop.inner) or len(loop.indices) > _LONG_BODY // (4 if has_barrier else 1)


def _trips_unrolled(around: Match, loop: Stretch) -> int:
    """How many iterations of a new loop the code around it used to hold."""
    if not loop.work:
        # Integer arithmetic cannot be told from addressing, so only the length is left to go by.
        trips = (len(around.old.indices) - len(around.new.indices)) // len(loop.indices)
        return trips if trips >= _FEWEST_UNROLLED and around.old.work == around.new.work else 0
    old, new = around.old.work, around.new.work
    shrunk = [kind for kind in loop.work if new[kind] < old[kind] * around.scale]
    if not shrunk or any(not old[kind] for kind in loop.work):
        return 0
    trips = min(old[kind] * (loop.copies or 1) // loop.work[kind] for kind in shrunk)
    return trips if trips >= _FEWEST_UNROLLED else 0


def access_width(root: Match) -> Iterator[RuleFinding]:
    for match in root.walk():
        if match.only_old or match.only_new:
            olds, news = match.old.parts, match.new.parts
        elif match.is_comparable:
            olds, news = [match.old], [match.new]
        else:
            continue
        if [part.streamed for part in olds] == [part.streamed for part in news]:
            continue
        for space in ("global", "shared"):
            for kind in ("load", "store"):
                for finding in _narrowed(olds, news, space, kind):
                    # Whether clang runs two iterations as one is a close call of its own.
                    yield finding._replace(is_clear=finding.is_clear and match.copies != (2, 1))


def _narrowed(
    olds: Sequence[Stretch], news: Sequence[Stretch], space: str, kind: str
) -> Iterator[RuleFinding]:
    def is_meant(work: Work) -> bool:
        return (work.space, work.kind) == (space, kind)

    old, new = (
        Counter([w.amount for part in side for w in part.streamed.elements() if is_meant(w)])
        for side in (olds, news)
    )
    if not old or not new or _mean_width(new) > _mean_width(old) * _NARROWER:
        return
    was, now = (max(side, key=lambda width: (width * side[width], width)) for side in (old, new))
    before, after = (sum(part.arithmetic for part in side) for side in (olds, news))
    # A narrower type of element needs no more accesses for the same arithmetic.
    is_split = new.total() * before >= old.total() * after * _CLEAR_RISE
    is_same_data = _bytes(old) == _bytes(new) and (after < 2 * before or not before)
    if now >= was or not (is_split or is_same_data):
        return
    # Less data, with the other traffic as it was, is no narrower way to move the same data.
    share = Fraction(_bytes(new), _bytes(old))
    others = olds[0].work.keys() - {*ARITHMETIC, f"{space} {kind}", "scalar load"}
    rest = [sum(side[0].work[key] for key in others) for side in (olds, news)]
    if len(olds) == len(news) == 1 and share < 1 and rest[1] > rest[0] * share:
        return
    verb = f"{kind}s {{}} at a time {'from' if kind == 'load' else 'to'} {space} memory"

    def accesses(side: Sequence[Stretch], width: int) -> tuple[Stretch, list[int]]:
        works = side[0].profile.works
        found = {
            part: [i for i in part.accesses if is_meant(works[i]) and works[i].amount == width]
            for part in side
        }
        return max(found.items(), key=lambda item: (bool(item[1]), item[0].depth))

    (old_part, in_old), (new_part, in_new) = accesses(olds, was), accesses(news, now)
    worse = f"{verb.format(units.count(now, 'byte'))}, down from {was}"
    better = f"{verb.format(units.count(was, 'byte'))}, up from {now}"
    # AMD's compiler pairs accesses to shared memory wherever two happen to be neighbours.
    is_chance = (space, was) == (
        "shared",
        2 * now,
    ) and new_part.profile.function.module.isa == "amdgcn"
    # What an outer loop reads to set up its inner ones is seldom where the bytes are.
    is_clear = not is_chance and len(new_part.parts) <= _FEW_INNER_LOOPS
    if not before and not after and was == 2 * now <= _WIDEST_SCALAR:
        # With no arithmetic to go by, these may be smaller elements, as from long to int.
        is_clear &= share >= 1 and old_part.step == new_part.step
    yield RuleFinding(old_part, new_part, worse, better, in_old, in_new, is_clear)


def _bytes(widths: Counter[int]) -> int:
    return sum(widths.elements())


def _mean_width(widths: Counter[int]) -> Fraction:
    """Of the access that moves an average byte."""
    return Fraction(sum(width * width for width in widths.elements()), _bytes(widths))


def memory_in_loop(root: Match) -> Iterator[RuleFinding]:
    hint = "; a lost __restrict__ or a new volatile does that"
    for growth in _growths(root, lambda stretch: stretch.fixed):
        if growth.match:
            verbs = _verbs(growth)
            yield growth.finding(
                f"now {verbs} the same address in every iteration{hint}",
                f"no longer {verbs} the same address in every iteration",
                "accesses to an address that does not change",
            )
    may_repeat = any(map(_moves_more, root.walk()))
    for growth in _growths(root, lambda stretch: stretch.repeated) if may_repeat else ():
        if growth.match and _moves_more(growth.match):
            verbs = _verbs(growth)
            yield growth.finding(
                f"now {verbs} one address again and again{hint}",
                f"no longer {verbs} one address again and again",
                "repeated accesses to one address",
            )
    for match in root.walk():
        yield from _more_loads(match)


def _verbs(growth: Growth) -> str:
    kinds = {growth.new.profile.works[index].kind for index in growth.in_new}
    return " and ".join(f"{kind}s" if kind == "load" else "stores to" for kind in sorted(kinds))


def _moves_more(match: Match) -> bool:
    old, new = (side.work["global load"] + side.work["global store"] for side in _sides(match))
    return new > old * match.scale


def _sides(match: Match) -> tuple[Stretch, Stretch]:
    return match.old, match.new


def _more_loads(match: Match) -> Iterator[RuleFinding]:
    """Values that stayed in registers or shared memory are fetched again."""
    if not (match.old.depth and match.copies and match.is_comparable and match.old.arithmetic):
        return
    old, new = (
        [i for i in side.accesses if side.profile.works[i][:2] == ("load", "global")]
        for side in _sides(match)
    )
    before, after = (
        Fraction(side.work["global load"], copies)
        for side, copies in zip(_sides(match), match.copies, strict=True)
    )
    is_same_arithmetic = _fused(match.new) == _fused(match.old) * match.scale and all(
        match.new.work[kind] == match.old.work[kind] * match.scale for kind in ARITHMETIC
    )
    if is_same_arithmetic and after >= 2 * before and len(new) > len(old) * match.scale:
        told = "loads {} bytes of global memory per iteration, {} from {}, for the same arithmetic"
        worse = told.format(_number(after), "up", _number(before))
        better = told.format(_number(before), "down", _number(after))
        yield RuleFinding(match.old, match.new, worse, better, old, new)


def _fused(stretch: Stretch) -> int:
    """A fused multiply-add is one instruction, but more arithmetic than either half."""
    profile = stretch.profile
    floats = stretch.marked.get("float", ())
    return sum(profile.works[i].amount for i in floats if "fma" in profile.forms[i].opcode.lower())


def matrix_units(root: Match) -> Iterator[RuleFinding]:
    for marks, what in (
        (("matrix", "warpgroup-matrix"), "the matrix units"),
        (("warpgroup-matrix",), "warpgroup matrix instructions"),
    ):
        for growth in _growths(root.reversed(), _marked(*marks)):
            if not growth.in_old:
                worse, better = f"no longer uses {what}", f"now uses {what}"
                yield RuleFinding(
                    growth.new,
                    growth.old,
                    worse,
                    better,
                    growth.in_new,
                    is_overall=growth.is_overall,
                )


def barriers(root: Match) -> Iterator[RuleFinding]:
    for mark, noun in (("barrier", "barrier"), ("fence", "memory fence")):
        for growth in _growths(root, _marked(mark)):
            yield growth.finding(
                f"now waits at a {noun} ({{}})",
                f"no longer waits at a {noun}",
                f"{noun}s",
                is_clear=not _stages_more(growth),
            )


def _stages_more(growth: Growth) -> bool:
    """Barriers that come with new stores to shared memory may be the price of a gain."""
    scale = growth.match.scale if growth.match else 1
    return growth.new.work["shared store"] > growth.old.work["shared store"] * scale


def _number(value: Fraction) -> str:
    return f"{float(value):.3g}" if value.denominator > 1 else f"{value.numerator:,}"


RULES: dict[DiagnosisKind, Callable[[Match], Iterator[RuleFinding]]] = {
    "spills": spills,
    "local-array": local_array,
    "fp64": fp64,
    "division": division,
    "unrolling": unrolling,
    "access-width": access_width,
    "memory-in-loop": memory_in_loop,
    "matrix-units": matrix_units,
    "barriers": barriers,
}
