"""The things that are tested, and the rows that they stand in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import replace

from gpusleuth.records import Record


class Removal(Record, frozen=True):
    """Take out the change from `before` to `culprit`, which lie at `path` inside a point."""

    culprit: str
    before: str
    path: str = ""
    #: Parts of the change to leave in.
    leaving: tuple[str, ...] = ()


class Point(Record, frozen=True):
    """Something that can be tested. The search only compares it; its space knows what it means."""

    id: str = msgspec.field(name="commit")
    #: For a point within a point, such as a submodule's: the path and id at each level.
    inside: tuple[tuple[str, str], ...] = msgspec.field(default=(), name="submodules")
    #: Earlier culprits that are taken out, oldest first.
    reverted: tuple[Removal, ...] = ()

    @property
    def path(self) -> str:
        """That of the innermost level; empty at the top."""
        return self.inside[-1][0] if self.inside else ""

    @property
    def inner_id(self) -> str:
        """The id at the innermost level, which is the one under study."""
        return self.inside[-1][1] if self.inside else self.id

    def at(self, inner_id: str) -> "Point":
        if not self.inside:
            return replace(self, id=inner_id)
        return replace(self, inside=(*self.inside[:-1], (self.path, inner_id)))

    def entering(self, path: str, inner_id: str) -> "Point":
        return replace(self, inside=(*self.inside, (path, inner_id)))

    def reverting(self, removal: Removal) -> "Point":
        return replace(self, reverted=(*self.reverted, removal))


@dataclass(frozen=True)
class Line:
    """Points in order, oldest first. An inner line holds what one point of another brought in."""

    points: Sequence[Point]
    #: On an inner line, the position that puts the blame on the outer point itself.
    itself: int | None = None
    #: Where the outer point joins two histories: the tip of the one that this line follows.
    side: Point | None = None
    #: The prior weight of position 0, and the extra weight of the last. Each other has 1.
    first_weight: float = 0.0
    last_weight: float = 0.0

    @property
    def is_inner(self) -> bool:
        return self.itself is not None

    @cached_property
    def positions(self) -> dict[Point, int]:
        return {point: position for position, point in enumerate(self.points)}


@dataclass(frozen=True)
class Place:
    """The culprit comes after one position of a line, and no later than another."""

    line: Line
    #: -1 where even the line's first point may be affected.
    after: int
    up_to: int
    #: Whether the next place is on a branch that joins here, next to points that gave no verdict.
    is_among_skipped: bool = False
