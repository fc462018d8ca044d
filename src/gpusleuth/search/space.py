"""The lines that are searched: one through the range, then those that a commit brought in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

from gpusleuth.search.answers import Answer
from gpusleuth.workspace.reverting import Revert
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


@dataclass(frozen=True)
class Rewrite:
    """A later commit that changed the culprit's lines."""

    revision: Revision
    #: Whether it looks like a revert, by hand or not.
    takes_back: bool


@dataclass(frozen=True)
class Undoing:
    """What reverting a culprit at the new end would do."""

    changes_something: bool
    #: The files in which some of it cannot be reverted.
    conflicts: Sequence[str] = ()
    #: The likeliest fix first.
    rewrites: Sequence[Rewrite] = ()
    #: Earlier commits with no more of it reverted than at the end. If one passes, that is enough.
    partial_reverts: Sequence[Revision] = ()
    #: The last commit at which its lines are intact, with it reverted.
    before_rewrite: Revision | None = None


class Source(Protocol):
    def graph(self, tip: Revision, excluded: str) -> Graph:
        """The commits that `tip` has and `excluded` lacks."""

    def parents(self, revision: Revision) -> Sequence[str]: ...

    def is_cut_off(self, revision: Revision) -> bool:
        """Whether it has parents that a shallow clone lacks."""

    def undoing(self, end: Revision, revert: Revert) -> Undoing: ...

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
    """The commits after `start`, up to `end`. Each has the commits reverted that `end` has."""

    def __init__(
        self,
        source: Source,
        start: Revision,
        end: Revision,
        *,
        paths: Sequence[str],
        first_parent: bool,
    ) -> None:
        self._source = source
        self._paths = paths
        self._first_parent = first_parent
        self._branches: dict[tuple[Revision, Revision], list[Line]] = {}
        self._parts: dict[tuple[Revision, Revision], History] = {(start, end): self}
        self._undoings: dict[Revert, Undoing] = {}
        graph = source.graph(end, start.commit)
        self.commit_count = len(graph)
        chain = _chain_between(graph, start.commit, end.commit)
        self.whole = Line([start, *map(end.at, chain[1:])], "main")

    def after(self, start: Revision, culprits: Sequence[Answer]) -> "History":
        """What is left to search from `start` on, with these culprits reverted."""
        end = Revision(self.whole.points[-1].commit, reverted=tuple(map(revert_of, culprits)))
        if (start, end) not in self._parts:
            self._parts[start, end] = History(
                self._source, start, end, paths=self._paths, first_parent=self._first_parent
            )
        return self._parts[start, end]

    def undoing(self, culprit: Answer) -> Undoing:
        revert = revert_of(culprit)
        if revert not in self._undoings:
            self._undoings[revert] = self._source.undoing(self.whole.points[-1], revert)
        return self._undoings[revert]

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
        tips = (tip for tip in parents if tip != previous.sha)
        return list(filter(None, (self._merge_line(previous, revision, tip) for tip in tips)))

    def _merge_line(self, previous: Revision, merge: Revision, tip: str) -> Line | None:
        graph = self._source.graph(merge.at(tip), previous.sha)
        if not graph:
            return None
        chain = [merge.sha, tip]
        while graph.get(chain[-1]):
            chain.append(graph[chain[-1]][0])
        commits = sum(sha in graph for sha in chain)
        first_weight = _UNLIKELY * commits
        if chain[-1] in graph and self._source.is_cut_off(merge.at(chain[-1])):
            # It stands for all that came before it, so it is never named.
            first_weight = commits
        elif chain[-1] in graph:
            # A history of its own starts from nothing, so the merge's other side stands in.
            chain.append(previous.sha)
        points = [merge.at(sha) for sha in reversed(chain)]
        return Line(points, "merge", first_weight, max(0, _MERGE_ITSELF * commits - 1))

    def _bump_line(self, revision: Revision, bump: Bump) -> Line:
        tip = revision.entering(bump.path, bump.new)
        chain = _chain_between(self._source.graph(tip, bump.old), bump.old, bump.new)
        odds = _UNLIKELY if bump.is_whole_change else _BESIDE_THE_BUMP
        return Line([tip.at(sha) for sha in chain], "submodule", odds * (len(chain) - 1))


def revert_of(culprit: Answer) -> Revert:
    return Revert(culprit.new.sha, culprit.old[0].sha, culprit.new.path)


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
