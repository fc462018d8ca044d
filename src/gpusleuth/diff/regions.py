"""Group like differences into regions, and keep the ones most likely to matter."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, get_args

from gpusleuth.diff.difference import Difference
from gpusleuth.diff.result import Region, Row, SourceLines
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.names import bare_name
from gpusleuth.kernels.resources import Category

_MOST_SIDE_ROWS = 8


class _Weight(NamedTuple):
    """Compared in this order, so that each kernel has a region before any has two."""

    is_first_of_kernel: bool
    diagnosis: float
    effect: float


class _Kept(NamedTuple):
    weight: _Weight
    region: Region


class Ranking:
    """Holds only the regions that can still be shown, so that the code itself can be freed."""

    def __init__(self, top: int, readable: Mapping[str, str]) -> None:
        self.count = 0
        self._top = top
        self._readable = readable
        self._kept: list[_Kept] = []

    def add(self, arch: str, differences: Iterable[Difference]) -> list[Difference]:
        """Return those that are now among the top ones."""
        alike = defaultdict(list)
        for difference in differences:
            alike[self._likeness(difference)].append(difference)
        self.count += len(alike)
        ranked = sorted(_weighed(alike.values()), key=lambda entry: entry[0], reverse=True)
        weights = sorted([*(kept.weight for kept in self._kept), *(e[0] for e in ranked)])
        least = weights[max(len(weights) - self._top, 0) :][:1]
        leading = [entry for entry in ranked[: self._top] if entry[0] >= least[0]]
        uncertain = [entry for entry in ranked[len(leading) :] if entry[1].doubt]
        for _, example, _ in (*leading, *uncertain):
            for function in filter(None, (example.before, example.after)):
                function.module.request_lines(function)
        for weight, example, members in (*leading, *uncertain):
            self._kept.append(_Kept(weight, self._region(arch, example, members)))
        self._kept.sort(key=lambda kept: kept.weight, reverse=True)
        self._kept[self._top :] = [k for k in self._kept[self._top :] if k.region.uncertain]
        return [example for _, example, _ in leading]

    def regions(self) -> list[Region]:
        return [region for _, region in self._kept]

    def _likeness(self, difference: Difference) -> Hashable:
        """The instances of one template are a family. Data and architectures concern everyone."""
        family = "" if difference.is_shared else bare_name(self._readable.get(difference.name, ""))
        return family, difference.likeness, difference.doubt, bool(difference.rank)

    def _region(self, arch: str, difference: Difference, members: Sequence[Difference]) -> Region:
        side_rows, excerpt = difference.side_rows[:_MOST_SIDE_ROWS], difference.excerpt()
        source = _source_lines(difference.after, excerpt.changed_after, "after")
        return Region(
            difference.name,
            self._readable.get(difference.name, difference.name),
            arch,
            ordered(category for member in members for category in member.categories),
            difference.summary,
            "\n".join([*_unified(side_rows), *_unified(excerpt.rows)]),
            [*side_rows, *excerpt.rows],
            source or _source_lines(difference.before, excerpt.changed_before, "before"),
            difference.in_loop,
            _function_count(members),
            difference.doubt,
        )


def ordered(categories: Iterable[Category]) -> list[Category]:
    return sorted(set(categories), key=get_args(Category).index)


def _function_count(members: Sequence[Difference]) -> int:
    return len({member.after or member.before for member in members})


def _weighed(
    groups: Collection[list[Difference]],
) -> Iterator[tuple[_Weight, Difference, list[Difference]]]:
    def gravity(difference: Difference) -> tuple[float, float]:
        return difference.rank, difference.effect

    examples = [(max(members, key=gravity), members) for members in groups]
    seen = set()
    for example, members in sorted(examples, key=lambda pair: gravity(pair[0]), reverse=True):
        effect = example.effect + math.log2(_function_count(members))
        yield _Weight(example.name not in seen, example.rank, effect), example, members
        seen.add(example.name)


def _unified(rows: Sequence[Row]) -> Iterator[str]:
    for is_equal, run in groupby(rows, key=lambda row: row.kind in ("same", "gap")):
        listed = list(run)
        if is_equal:
            yield from (f"  {row.after}" for row in listed)
        else:
            yield from (f"- {row.before}" for row in listed if row.before is not None)
            yield from (f"+ {row.after}" for row in listed if row.after is not None)


def _source_lines(
    function: Function | None, indices: Sequence[int], side: Literal["before", "after"]
) -> list[SourceLines]:
    if function is None or not indices:
        return []
    by_path = defaultdict(set)
    for path, line in filter(None, map(function.module.source_lines(function).get, indices)):
        by_path[path].add(line)
    return [SourceLines(path, sorted(lines), side) for path, lines in by_path.items()]
