"""The lines that are searched: one through the range, then those that a commit brought in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

from gpusleuth.workspace.worktree import Revision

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


class Source(Protocol):
    def graph(self, tip: Revision, excluded: str) -> Graph:
        """The commits that `tip` has and `excluded` lacks."""

    def parents(self, revision: Revision) -> Sequence[str]: ...

    def bumps(self, previous: Revision, revision: Revision) -> Sequence[Bump]: ...

    def touching(self, chain: Sequence[str], paths: Sequence[str]) -> set[str]:
        """The commits of a chain that differ, in those paths, from the one before."""


@dataclass(frozen=True)
class Line:
    """A merge's line ends with the merge itself; a submodule's starts with the bump undone."""

    points: Sequence[Revision]
    kind: Literal["main", "merge", "submodule"]
    first_weight: float = 0.0
    last_weight: float = 0.0

    @cached_property
    def positions(self) -> dict[Revision, int]:
        return {revision: position for position, revision in enumerate(self.points)}


class History:
    def __init__(
        self, source: Source, old: str, new: str, *, paths: Sequence[str], first_parent: bool
    ) -> None:
        self._source = source
        self._paths = paths
        self._first_parent = first_parent
        self._branches: dict[tuple[Revision, Revision], list[Line]] = {}
        graph = source.graph(Revision(new), old)
        self.commit_count = len(graph)
        self.whole = Line([Revision(sha) for sha in _chain_between(graph, old, new)], "main")

    @cached_property
    def touching(self) -> list[Revision]:
        chain = self.whole.points
        if not self._paths:
            return list(chain[1:])
        touching = self._source.touching([revision.commit for revision in chain], self._paths)
        return [revision for revision in chain[1:] if revision.commit in touching]

    @cached_property
    def narrowed(self) -> Line:
        """The suspects, between the two ends."""
        if not self._paths:
            return self.whole
        old, new = self.whole.points[0], self.whole.points[-1]
        return Line(list(dict.fromkeys([old, *self.touching, new])), "main")

    def previous(self, line: Line, position: int) -> Revision:
        """The commit right before, even if it is no suspect."""
        if line.kind == "main":
            return self.whole.points[self.whole.positions[line.points[position]] - 1]
        return line.points[position - 1]

    def brought_in(self, previous: Revision, revision: Revision) -> list[Line]:
        if (previous, revision) not in self._branches:
            self._branches[previous, revision] = self._lines_into(previous, revision)
        return self._branches[previous, revision]

    def _lines_into(self, previous: Revision, revision: Revision) -> list[Line]:
        parents = self._source.parents(revision)
        if len(parents) <= 1:
            return [self._bump_line(revision, b) for b in self._source.bumps(previous, revision)]
        if self._first_parent:
            return []
        lines = (
            self._merge_line(previous, revision, tip) for tip in parents if tip != previous.sha
        )
        return [line for line in lines if len(line.points) > 2]

    def _merge_line(self, previous: Revision, merge: Revision, tip: str) -> Line:
        graph = self._source.graph(merge.at(tip), previous.sha)
        chain = [merge.sha, tip]
        while chain[-1] in graph:
            # A history of its own starts from nothing, so the merge's other side stands in.
            chain.append(graph[chain[-1]][0] if graph[chain[-1]] else previous.sha)
        commits = len(chain) - 2
        points = [merge.at(sha) for sha in reversed(chain)]
        return Line(points, "merge", _UNLIKELY * commits, max(0, _MERGE_ITSELF * commits - 1))

    def _bump_line(self, revision: Revision, bump: Bump) -> Line:
        tip = revision.entering(bump.path, bump.new)
        chain = _chain_between(self._source.graph(tip, bump.old), bump.old, bump.new)
        odds = _UNLIKELY if bump.is_whole_change else _BESIDE_THE_BUMP
        return Line([tip.at(sha) for sha in chain], "submodule", odds * (len(chain) - 1))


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
