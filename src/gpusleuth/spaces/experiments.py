"""Experiments after the proof, where each may depend on how the earlier ones came out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from gpusleuth.search.actions import Behaviour, Conclusion
from gpusleuth.search.points import Point

#: `differs`: it built, and then neither passed nor showed the regression.
Seen = Literal["passes", "fails", "differs", "unbuilt"]
_SEEN: dict[Behaviour, Seen] = {"old": "passes", "new": "fails", "neither": "differs"}


class _Untested(Exception):
    pass


@dataclass(frozen=True)
class Experiments:
    """A plain function asks for outcomes. It is run again each time that one more is known."""

    compared: Mapping[Point, Behaviour]
    unbuilt: Collection[Point]

    @classmethod
    def of(cls, conclusion: Conclusion) -> "Experiments":
        return cls(conclusion.compared, conclusion.unbuilt)

    def outcome(self, point: Point) -> Seen:
        if point not in self.compared:
            raise _Untested(point)
        return "unbuilt" if point in self.unbuilt else _SEEN[self.compared[point]]

    def next_for(self, inquiry: Callable[["Experiments"], object]) -> Point | None:
        """The first point that `inquiry` asks for, and that is not tested yet."""
        try:
            inquiry(self)
        except _Untested as untested:
            point: Point = untested.args[0]
            return point
        return None
