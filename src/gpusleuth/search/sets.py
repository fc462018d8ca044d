"""Search a set: which of the things that differ between two sides must come from the bad one?

The main line takes the first k items from the bad side, which finds the last item that the
failure needs. The line inside that step keeps this item and searches those before it, for a
partner. That goes on until the items found fail alone.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from gpusleuth.search.answers import Answer
from gpusleuth.search.points import Line, Place, Point, Removal
from gpusleuth.search.space import SearchSpace, Undoing

#: Prior odds that an item needs no partner.
_FAILS_ALONE = 4
#: Up to this many first items are spelt out in a point's id.
_MOST_NAMED = 3


class SetLines(SearchSpace):
    """A point's id is `good`, `bad`, or what it takes from the bad side: `first 12 +numpy`."""

    @property
    @abstractmethod
    def items(self) -> Sequence[str]:
        """Distinct names, in an order that never changes."""

    def line(self, *, whole: bool) -> Line:
        return self._line

    def label(self, point: Point) -> str:
        return point.id

    def describe(self, point: Point) -> str:
        if (label := self.label(point)) != point.id:
            return label
        if label in ("good", "bad"):
            return f"the {label} side"
        chosen = self.chosen_at(point)
        if len(chosen) > _MOST_NAMED:
            return f"the good side with {len(chosen)} of the changes"
        return f"the good side with {' and '.join(chosen)} changed"

    def describe_change(self, answer: Answer) -> str:
        if answer.new.inside:
            return self.label(answer.new)
        return " and ".join(self.items_of(answer))

    def chosen_at(self, point: Point) -> list[str]:
        """The items that the point takes from the bad side."""
        return [self.items[index] for index in sorted(self._indices_at(point))]

    def items_of(self, answer: Answer) -> list[str]:
        return [self.items[index] for index in self._needed(answer.old[0], answer.new)]

    def lines_inside(self, before: Point, point: Point) -> Sequence[Line]:
        held = self._needed(before, point)
        earlier = sorted(self._indices_at(point).difference(held))
        if not earlier:
            return ()
        ids = [self._id_of([*earlier[:count], *held]) for count in range(len(earlier))]
        points = [*(replace(point, id=each) for each in ids), point]
        return [Line(points, itself=0, first_weight=_FAILS_ALONE * len(earlier))]

    def answer_among(self, places: Sequence[Place]) -> Answer:
        """Where skipped mixes hide only the partners, the items found so far still stand."""
        if len(places) == 1:
            return super().answer_among(places)
        line, position = places[-2].line, places[-2].up_to
        return Answer(line.points[position], (line.points[position - 1],))

    def to_prove(self, answer: Answer) -> Answer:
        """The good side with just these items fails, and passes with any one of them left out."""
        if answer.skipped:
            return answer
        needed = self._needed(answer.old[0], answer.new)
        without_each = (self._id_of(set(needed) - {index}) for index in needed)
        old = tuple(map(Point, without_each))
        return Answer(Point(self._id_of(needed)), old, via=answer.via or (answer.new,))

    def undoing(self, culprit: Answer) -> Undoing | None:
        return None if culprit.candidates else Undoing(changes_something=True)

    def rest(self, start: Point, reverted: Sequence[Answer]) -> SearchSpace:
        if not reverted and start == self.old:
            return self
        return _Rest(self, start, tuple(culprit.removal() for culprit in reverted))

    @cached_property
    def _line(self) -> Line:
        return Line([Point(self._id_of(range(count))) for count in range(len(self.items) + 1)])

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.items)}

    def _needed(self, before: Point, point: Point) -> list[int]:
        """The item that this step adds, and the later ones that were found before it."""
        indices = self._indices_at(point)
        added = min(indices - self._indices_at(before))
        return sorted(index for index in indices if index >= added)

    def _indices_at(self, point: Point) -> set[int]:
        first, *names = f" {point.id}".split(" +")
        counts = {"": 0, " good": 0, " bad": len(self.items)}
        count = counts[first] if first in counts else int(first.removeprefix(" first "))
        indices = {*range(count), *(self._index_of[name] for name in names)}
        for removal in point.reverted:
            indices.difference_update(self._needed(Point(removal.before), Point(removal.culprit)))
        return indices

    def _id_of(self, indices: Iterable[int]) -> str:
        chosen = sorted(indices)
        if len(chosen) == len(self.items):
            return "bad"
        first = sum(place == index for place, index in enumerate(chosen))
        words = []
        if first > _MOST_NAMED:
            words, chosen = [f"first {first}"], chosen[first:]
        return " ".join([*words, *(f"+{self.items[index]}" for index in chosen)]) or "good"


class _Rest(SetLines):
    """The main line from `start` on, with the culprits found so far kept on the good side."""

    def __init__(self, whole: SetLines, start: Point, removals: tuple[Removal, ...]) -> None:
        self._whole = whole
        self._start = start
        self._removals = removals
        self.noun = whole.noun

    @property
    def items(self) -> Sequence[str]:
        return self._whole.items

    @cached_property
    def _line(self) -> Line:
        line = self._whole.line(whole=True)
        points = [self._start]
        for later in line.points[line.positions[Point(self._start.id)] + 1 :]:
            point = replace(later, reverted=self._removals)
            if self._indices_at(point) - self._indices_at(points[-1]):
                points.append(point)
        points[-1] = replace(self._whole.new, reverted=self._removals)
        return Line(points)
