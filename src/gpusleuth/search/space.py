"""What the search needs to know of the thing that it searches."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gpusleuth.search.actions import Behaviour
from gpusleuth.search.answers import Answer
from gpusleuth.search.points import Line, Place, Point
from gpusleuth.units import short_id


@dataclass(frozen=True)
class Rewrite:
    """A later point that changed the culprit's lines."""

    point: Point
    #: Whether it looks like a revert, by hand or not.
    takes_back: bool


@dataclass(frozen=True)
class Undoing:
    """What reverting a culprit at a later point, usually the new end, would do."""

    changes_something: bool
    #: The files in which some of it cannot be reverted.
    conflicts: Sequence[str] = ()
    #: The likeliest fix first.
    rewrites: Sequence[Rewrite] = ()
    #: Earlier points with no more of it reverted than at the end. If one passes, that is enough.
    partial_reverts: Sequence[Point] = ()
    #: The last point at which its lines are intact, with it reverted.
    before_rewrite: Point | None = None
    #: The files that it would change, in a space that has files.
    files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Clues:
    """What the ends showed about the files that can matter."""

    #: What the test is made from, and what configures the build. Empty where that is unknown.
    sources: frozenset[str]
    configuration: frozenset[str]
    #: The file names in the failure's message.
    named: frozenset[str]


class SearchSpace(ABC):
    """The defaults are those of one plain row, so `line` is all that such a space needs."""

    #: What a point is called in messages.
    noun = "step"
    #: Added to the remedy for a command that is not found.
    where_commands_run = ""

    @abstractmethod
    def line(self, *, whole: bool) -> Line:
        """From the old end to the new. Unless `whole`, it may leave out unlikely points."""

    @property
    def old(self) -> Point:
        return self.line(whole=True).points[0]

    @property
    def new(self) -> Point:
        return self.line(whole=True).points[-1]

    def label(self, point: Point) -> str:
        return short_id(point.inner_id)

    def describe(self, point: Point) -> str:
        """As the subject of a sentence."""
        return self.label(point)

    def describe_change(self, answer: Answer) -> str:
        """What is undone when the answer is reverted."""
        return self.label(answer.new)

    def weights(self, line: Line, clues: Clues) -> Sequence[float] | None:
        """The prior of each point after the first, all above 0. None where they are alike."""
        return None

    def before(self, line: Line, position: int) -> Point:
        """The point right before, even if the line leaves it out."""
        if line.is_inner:
            return line.points[position - 1]
        whole = self.line(whole=True)
        return whole.points[whole.positions[line.points[position]] - 1]

    def lines_inside(self, before: Point, point: Point) -> Sequence[Line]:
        """What the step from `before` to `point` brought in, where that can be searched too."""
        return ()

    def branches_into(self, before: Point, point: Point) -> Sequence[Line]:
        """Those of `lines_inside` that can be tested even if `point` cannot."""
        return ()

    def answer_among(self, places: Sequence[Place]) -> Answer:
        """Where no single point can be named. `places` go from the outermost line inward."""
        place, whole = places[-1], self.line(whole=True)
        old, new = place.line.points[max(place.after, 0)], place.line.points[place.up_to]
        candidates = whole.points[whole.positions[old] + 1 : whole.positions[new] + 1]
        return Answer(new, (old,), candidates=tuple(candidates))

    def to_prove(self, answer: Answer) -> Answer:
        """The points that show the answer best, if not those that the search ended at."""
        return answer

    def points_to_compare(self, answer: Answer) -> Sequence[Point]:
        """Further points to test once the answer is proved, such as the latest release."""
        return ()

    def next_to_compare(
        self, answer: Answer, compared: Mapping[Point, Behaviour], unbuilt: Collection[Point]
    ) -> Point | None:
        """A space whose next point depends on how the earlier ones behaved overrides this."""
        return next((p for p in self.points_to_compare(answer) if p not in compared), None)

    def refutation(self, answer: Answer, compared: Mapping[Point, Behaviour]) -> str | None:
        """Why the comparisons show a proved answer to be an accident of how points are made."""
        return None

    def undoing(self, culprit: Answer) -> Undoing | None:
        """None for a kind of point that cannot be taken out of a later one."""
        return None

    def undoing_at(self, culprit: Answer, point: Point) -> Undoing:
        """As `undoing`, at a point before the new end. It goes with `branches_into`."""
        return Undoing(changes_something=False)

    def rest(self, start: Point, reverted: Sequence[Answer]) -> "SearchSpace":
        """What is left from `start` on, with those culprits taken out. It goes with `undoing`."""
        return self
