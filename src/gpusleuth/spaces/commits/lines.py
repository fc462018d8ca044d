"""The lines that are searched: one through the range, then those that a commit brought in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from gpusleuth.search.answers import Answer
from gpusleuth.search.points import Line, Place, Point, Removal
from gpusleuth.search.space import SearchSpace, Undoing

#: The parents of each commit, newest commit first and never before one of its children.
Graph = Mapping[str, Sequence[str]]

# Prior odds, against the culprit being one of the commits that were brought in.
_MERGE_ITSELF = 0.2
_UNLIKELY = 0.02
_BESIDE_THE_BUMP = 0.7


@dataclass(frozen=True)
class Bump:
    """A submodule moves to `new`. `old` is where it was, or where the two histories part."""

    path: str
    old: str
    new: str
    is_whole_change: bool


@dataclass(frozen=True)
class Span:
    """The commits that `up_to` has and neither `after` nor `beside` does."""

    after: Point
    up_to: Point
    beside: Point | None = None


class Source(Protocol):
    def graph(self, tip: Point, excluded: str) -> Graph:
        """The commits that `tip` has and `excluded` lacks."""

    def parents(self, point: Point) -> Sequence[str]: ...

    def is_cut_off(self, point: Point) -> bool:
        """Whether it has parents that a shallow clone lacks."""

    def undoing(self, end: Point, removal: Removal) -> Undoing: ...

    def commits_in(self, span: Span) -> Sequence[str]:
        """Oldest first."""

    def bumps(self, previous: Point, point: Point) -> Sequence[Bump]: ...

    def imports_subtree(self, previous: Point, merge: Point) -> bool: ...

    def touching(self, chain: Sequence[str], paths: Sequence[str]) -> set[str]:
        """The commits of a chain that differ, in those paths, from the one before."""


class CommitLines(SearchSpace):
    """The commits after `start`, up to `end`. Each has the commits reverted that `end` has.

    A merge's line ends with the merge itself, and a submodule's starts with the bump undone.
    """

    noun = "commit"
    where_commands_run = (
        "Commands run in a private worktree, so give a script that is not committed with --copy, "
        "or by its absolute path."
    )

    def __init__(
        self, source: Source, start: Point, end: Point, *, paths: Sequence[str], first_parent: bool
    ) -> None:
        self._source = source
        self._start, self._end = start, end
        self._paths = paths
        self._first_parent = first_parent
        self._inner_lines: dict[tuple[Point, Point], list[Line]] = {}
        self._rests: dict[tuple[Point, Point], CommitLines] = {(start, end): self}
        self._undoings: dict[tuple[Point, Removal], Undoing] = {}
        self._spans: dict[Span, Sequence[str]] = {}

    @property
    def old(self) -> Point:
        return self._start

    @property
    def new(self) -> Point:
        return self._end

    @cached_property
    def graph(self) -> Graph:
        return self._source.graph(self._end, self._start.inner_id)

    @cached_property
    def touching_paths(self) -> list[Point]:
        chain = self._whole.points
        if not self._paths:
            return list(chain[1:])
        touching = self._source.touching([point.id for point in chain], self._paths)
        return [point for point in chain[1:] if point.id in touching]

    def line(self, *, whole: bool) -> Line:
        return self._whole if whole or not self._paths else self._narrowed

    def lines_inside(self, before: Point, point: Point) -> list[Line]:
        if (before, point) not in self._inner_lines:
            self._inner_lines[before, point] = self._lines_into(before, point)
        return self._inner_lines[before, point]

    def branches_into(self, before: Point, point: Point) -> list[Line]:
        parents = self.graph.get(point.inner_id) or self._source.parents(point)
        return self.lines_inside(before, point) if len(parents) > 1 else []

    def answer_among(self, places: Sequence[Place]) -> Answer:
        place, line = places[-1], places[-1].line
        if self._first_parent and not line.is_inner:
            return super().answer_among(places)
        old, new = line.points[max(place.after, 0)], line.points[place.up_to]
        spans = [Span(old, new)]
        if line.is_inner:
            outer = places[-2]
            entrance = outer.line.points[outer.up_to]
            beside = self.before(outer.line, outer.up_to)
            if place.after < 0:
                # Even the line's start may be affected, which leaves all that came in with it.
                spans = [] if line.side else spans
                spans.append(Span(beside, entrance))
                old, new = beside, entrance
            elif line.side and new == entrance:
                spans = [Span(old, line.side, beside), Span(beside, entrance, line.side)]
            elif line.side and not outer.is_among_skipped:
                spans = [Span(old, new, beside)]
            elif line.side and outer.after >= 0:
                # The branch may have merged the skipped commits beside it, so those stay in.
                spans = [Span(old, new, outer.line.points[outer.after])]
        candidates = [span.up_to.at(sha) for span in spans for sha in self._commits_in(span)]
        return Answer(new, (old,), candidates=tuple(dict.fromkeys(candidates or [new])))

    def undoing(self, culprit: Answer) -> Undoing | None:
        return self.undoing_at(culprit, self._end)

    def undoing_at(self, culprit: Answer, point: Point) -> Undoing:
        removal = culprit.removal()
        if (point, removal) not in self._undoings:
            self._undoings[point, removal] = self._source.undoing(point, removal)
        return self._undoings[point, removal]

    def rest(self, start: Point, reverted: Sequence[Answer]) -> "CommitLines":
        end = replace(self._end, reverted=tuple(culprit.removal() for culprit in reverted))
        if (start, end) not in self._rests:
            self._rests[start, end] = CommitLines(
                self._source, start, end, paths=self._paths, first_parent=self._first_parent
            )
        return self._rests[start, end]

    @cached_property
    def _whole(self) -> Line:
        chain = _chain_between(self.graph, self._start.inner_id, self._end.inner_id)
        return Line([self._start, *map(self._end.at, chain[1:])])

    @cached_property
    def _narrowed(self) -> Line:
        return Line(list(dict.fromkeys([self._start, *self.touching_paths, self._end])))

    def _commits_in(self, span: Span) -> Sequence[str]:
        if span not in self._spans:
            self._spans[span] = self._source.commits_in(span)
        return self._spans[span]

    def _lines_into(self, previous: Point, point: Point) -> list[Line]:
        parents = self._source.parents(point)
        if len(parents) <= 1:
            return [self._bump_line(point, b) for b in self._source.bumps(previous, point)]
        # Another repository's commits cannot be checked out here. They get a search of their own.
        if self._first_parent or self._source.imports_subtree(previous, point):
            return []
        tips = (tip for tip in parents if tip != previous.inner_id)
        return list(filter(None, (self._merge_line(previous, point, tip) for tip in tips)))

    def _merge_line(self, previous: Point, merge: Point, tip: str) -> Line | None:
        graph = self._source.graph(merge.at(tip), previous.inner_id)
        if not graph:
            return None
        chain = [merge.inner_id, tip]
        while graph.get(chain[-1]):
            chain.append(graph[chain[-1]][0])
        commits = sum(sha in graph for sha in chain)
        first_weight = _UNLIKELY * commits
        if chain[-1] in graph and self._source.is_cut_off(merge.at(chain[-1])):
            # It stands for all that came before it, so it is never named.
            first_weight = commits
        elif chain[-1] in graph:
            # A history of its own starts from nothing, so the merge's other side stands in.
            chain.append(previous.inner_id)
        points = [merge.at(sha) for sha in reversed(chain)]
        last_weight = max(0, _MERGE_ITSELF * commits - 1)
        return Line(points, len(points) - 1, points[-2], first_weight, last_weight)

    def _bump_line(self, point: Point, bump: Bump) -> Line:
        tip = point.entering(bump.path, bump.new)
        chain = _chain_between(self._source.graph(tip, bump.old), bump.old, bump.new)
        odds = _UNLIKELY if bump.is_whole_change else _BESIDE_THE_BUMP
        points = [tip.at(sha) for sha in chain]
        return Line(points, itself=0, first_weight=odds * (len(chain) - 1))


def _chain_between(graph: Graph, old: str, new: str) -> list[str]:
    """Oldest first. Follows first parents, except where `old` lies down another."""
    descendants = {old}
    for sha in reversed(list(graph)):
        if not descendants.isdisjoint(graph[sha]):
            descendants.add(sha)
    chain = [new]
    while chain[-1] != old:
        chain.append(next(parent for parent in graph[chain[-1]] if parent in descendants))
    return chain[::-1]
