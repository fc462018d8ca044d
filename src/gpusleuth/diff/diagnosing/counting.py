"""The static counts of a function and of its hot loops, before and after."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpusleuth.diff.diagnosing.matching import Match
from gpusleuth.diff.diagnosing.stretches import Profile, Stretch
from gpusleuth.diff.result import Counts, WorkChange
from gpusleuth.kernels.sass.instructions import stall_cycles

_MOST_LOOPS = 3


def work_changes(root: Match, diagnosed: Sequence[Stretch]) -> Iterator[tuple[WorkChange, int]]:
    """Each with the instruction after the change that gives its source line, or -1."""
    old, new = (
        _counts(s.profile, range(len(s.profile.listing)), None) for s in (root.old, root.new)
    )
    yield WorkChange("function", "in all", old, new), -1
    loops: list[tuple[Stretch | None, Stretch | None, tuple[int, int] | None]] = []
    for match in root.walk():
        loops += [(match.old, match.new, match.copies)] if match.new.depth else []
        loops += [(part, None, None) for loop in match.only_old for part in loop.parts]
        loops += [(None, part, None) for loop in match.only_new for part in loop.parts]

    def heat(sides: tuple[Stretch | None, Stretch | None, object]) -> tuple[bool, int, int]:
        loop = sides[1] or sides[0]
        assert loop
        return loop in diagnosed, loop.depth, len(loop.indices)

    for before, after, copies in sorted(loops, key=heat, reverse=True)[:_MOST_LOOPS]:
        if not (before and after):
            alone = before or after
            copies = (alone.copies, alone.copies) if alone and alone.copies else None
        counts = [
            _counts(side.profile, side.indices, copies[number] if copies else None)
            if side
            else None
            for number, side in enumerate((before, after))
        ]
        change = WorkChange("loop", "per iteration" if copies else "per pass", counts[0], counts[1])
        yield change, after.anchor if after else -1


def _counts(profile: Profile, indices: Sequence[int], copies: int | None) -> Counts:
    def share(count: int) -> float:
        return round(count / copies, 2) if copies else count

    notable = indices if len(indices) < len(profile.works) else profile.notable
    marks = Counter(map(profile.marks.get, notable))
    works = Counter(map(profile.works.__getitem__, notable))
    loads, stores = (
        {
            f"{work.space} {work.amount}": share(count)
            for work, count in sorted(works.items())
            if work.kind == kind
        }
        for kind in ("load", "store")
    )
    stalls: float | None = None
    if profile.function.module.isa == "amdgcn":
        stalls = share(marks["wait"])
    elif "scheduling bits" not in profile.function.module.lacks and profile.listing.schedules:
        schedules = Counter(map(profile.listing.schedules.__getitem__, indices))
        stalls = share(sum(stall_cycles(bits) * count for bits, count in schedules.items()))
    return Counts(
        share(len(indices)),
        loads,
        stores,
        share(marks["spill"]),
        share(marks["fp64"] + marks["fp64-conversion"]),
        share(marks["matrix"] + marks["warpgroup-matrix"]),
        share(marks["barrier"]),
        stalls,
        copies,
    )
