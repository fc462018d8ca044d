"""Group like differences into regions, and keep the ones most likely to matter."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal, get_args

from gpusleuth.diff.difference import Difference
from gpusleuth.diff.result import Region, Row, SourceLines
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.names import bare_name
from gpusleuth.kernels.resources import Category

_MOST_SIDE_ROWS = 8
#: Each further region of one kernel counts for this much less, to leave room for other kernels.
_REPEAT_DISCOUNT = 0.6


class Ranking:
    """Holds only the regions that can still be shown, so that the code itself can be freed."""

    def __init__(self, top: int, readable: Mapping[str, str]) -> None:
        self.count = 0
        self._top = top
        self._readable = readable
        self._kept: list[tuple[float, Region]] = []

    def add(self, arch: str, differences: Iterable[Difference]) -> None:
        alike = defaultdict(list)
        for difference in differences:
            alike[self._likeness(difference)].append(difference)
        self.count += len(alike)
        lines = _LineTables()
        for effect, example, members in sorted(_discounted(alike.values()), key=lambda e: -e[0]):
            place = bisect_right(self._kept, -effect, key=lambda kept: -kept[0])
            if place < self._top or example.doubt:
                self._kept.insert(place, (effect, self._region(arch, example, members, lines)))
        self._kept[self._top :] = [kept for kept in self._kept[self._top :] if kept[1].uncertain]

    def regions(self) -> list[Region]:
        return [region for _, region in self._kept]

    def _likeness(self, difference: Difference) -> Hashable:
        """The instances of one template are a family. Data and architectures concern everyone."""
        family = "" if difference.is_shared else bare_name(self._readable.get(difference.name, ""))
        return family, difference.likeness, difference.doubt

    def _region(
        self, arch: str, difference: Difference, members: Sequence[Difference], lines: "_LineTables"
    ) -> Region:
        side_rows, excerpt = difference.side_rows[:_MOST_SIDE_ROWS], difference.excerpt()
        source = lines.find(difference.after, excerpt.changed_after, "after")
        return Region(
            difference.name,
            self._readable.get(difference.name, difference.name),
            arch,
            ordered(category for member in members for category in member.categories),
            difference.summary,
            "\n".join([*_unified(side_rows), *_unified(excerpt.rows)]),
            [*side_rows, *excerpt.rows],
            source or lines.find(difference.before, excerpt.changed_before, "before"),
            difference.in_loop,
            _function_count(members),
            difference.doubt,
        )


def ordered(categories: Iterable[Category]) -> list[Category]:
    return sorted(set(categories), key=get_args(Category).index)


def _function_count(members: Sequence[Difference]) -> int:
    return len({member.after or member.before for member in members})


def _discounted(
    groups: Collection[list[Difference]],
) -> Iterator[tuple[float, Difference, list[Difference]]]:
    examples = [max(members, key=lambda difference: difference.effect) for members in groups]
    earlier: dict[str, int] = defaultdict(int)
    for example, members in sorted(zip(examples, groups, strict=True), key=lambda e: -e[0].effect):
        effect = example.effect + math.log2(_function_count(members))
        yield effect * _REPEAT_DISCOUNT ** earlier[example.name], example, members
        earlier[example.name] += 1


def _unified(rows: Sequence[Row]) -> Iterator[str]:
    for is_equal, run in groupby(rows, key=lambda row: row.kind in ("same", "gap")):
        listed = list(run)
        if is_equal:
            yield from (f"  {row.after}" for row in listed)
        else:
            yield from (f"- {row.before}" for row in listed if row.before is not None)
            yield from (f"+ {row.after}" for row in listed if row.after is not None)


class _LineTables:
    """Reading a line table may launch the disassembler, so each is read once."""

    def __init__(self) -> None:
        self._tables: dict[Function, Mapping[int, tuple[str, int]]] = {}

    def find(
        self, function: Function | None, indices: Sequence[int], side: Literal["before", "after"]
    ) -> list[SourceLines]:
        if function is None or not indices:
            return []
        if function not in self._tables:
            self._tables[function] = function.module.source_lines(function)
        by_path = defaultdict(set)
        for path, line in filter(None, map(self._tables[function].get, indices)):
            by_path[path].add(line)
        return [SourceLines(path, sorted(lines), side) for path, lines in by_path.items()]
