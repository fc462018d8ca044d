"""The commits of a dependency, each tested by moving the project's pin or subtree to it."""

import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.git import Repository
from gpusleuth.search.answers import Answer, Check
from gpusleuth.search.points import Line, Point
from gpusleuth.spaces.base import SearchEnd, Space
from gpusleuth.spaces.commits import hunks
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.descent import DependencyArguments, Descent
from gpusleuth.spaces.commits.explaining import explain_commits
from gpusleuth.spaces.commits.graph import GitGraph
from gpusleuth.spaces.commits.lines import Bump, CommitLines
from gpusleuth.spaces.commits.placement import PlacedSpace, Placement
from gpusleuth.spaces.explanation import Explanation
from gpusleuth.spaces.settings import Settings
from gpusleuth.units import short_id
from gpusleuth.workspace.setup import Setup

_NO_REVERT = Check(
    "revert", "impossible", "A revert would be a commit that the dependency does not have."
)


class _CloneGraph(GitGraph):
    def __init__(self, settings: Settings, clone: Repository) -> None:
        super().__init__(settings)
        self._clone = clone

    def repository_of(self, point: Point) -> Repository:
        return self._clone

    def bumps(self, previous: Point, point: Point) -> Sequence[Bump]:
        """Its submodules are checked out by the project's build, and not by us."""
        return ()


class DependencySpace(CommitLines, PlacedSpace):
    def __init__(self, settings: Settings) -> None:
        Space.__init__(self, settings)
        self._arguments = msgspec.convert(settings.arguments, DependencyArguments)
        self.placement = self._arguments.placement
        self._bump = self.placement.bumps[-1]
        self._clone = Repository(Path(self._bump.clone))
        self._git = _CloneGraph(settings, self._clone)
        self._setups: dict[Point, Sequence[Setup]] = {}
        ends = (
            self.placement.top.entering(self._bump.name, e) for e in (settings.old, settings.new)
        )
        CommitLines.__init__(self, self._git, *ends, paths=(), first_parent=settings.first_parent)

    def setup(self, point: Point) -> Setup:
        return self.setups(point)[0]

    def setups(self, point: Point) -> Sequence[Setup]:
        """With the caller as the bump left it, or else as it was before."""
        if point not in self._setups:
            placements = [self.placement]
            if self._adapts_caller and point != self.new:
                placements.append(self.placement.with_old_caller())
            self._setups[point] = [self.placed(point.inner_id, each) for each in placements]
        return self._setups[point]

    def undoing(self, culprit: Answer) -> None:
        return None

    def branches_into(self, before: Point, point: Point) -> list[Line]:
        """Only a revert could show that a branch is to blame for what follows skipped commits."""
        return []

    def parse(self, text: str, probed: Sequence[Point]) -> Point:
        sha = self._clone.find_commit(text)
        if sha not in (self.old.inner_id, *self.graph) or not self._is_only_its(text):
            raise InputError(f"{text} is no commit of {self._bump.name} in this run.", "Check it.")
        return self.new.at(sha or "")

    def explain(self, end: SearchEnd) -> Explanation:
        if end.conclusion.status != "found":
            return explain_commits(self.settings, self._git, end)
        bump, after = self._bump, short_id(end.answer.new.inner_id)
        if self._callers_differ(end):
            doubt = (
                f"In {bump.name}, the change comes with {after}. That is also the first commit "
                f"that needs the other changes of {short_id(bump.after)}, so either may be to "
                "blame."
            )
            return Explanation(warnings=(doubt,))
        explanation = explain_commits(self.settings, self._git, end)
        show = f"`git -C {shlex.quote(bump.clone)} show {after}`"
        advice = f"{show} shows the commit of {bump.name}."
        if not self.settings.find_fix:
            held = short_id(end.answer.old[0].inner_id)
            advice = f"Report it to {bump.name}, and hold that at {held} until then: {show}."
        explanation = dataclasses.replace(explanation, next_steps=(advice,), checks=(_NO_REVERT,))
        return self._descent(end).added_to(explanation)

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        if self._callers_differ(end):
            return self.searches_instead("ambiguous")
        return self._descent(end).searches()

    def searches_instead(self, status: str) -> Sequence[Settings]:
        if self._arguments.hunks is None or not self.settings.hunks:
            return ()
        return [replace(self.settings, kind=hunks.KIND, arguments=self._arguments.hunks)]

    def next_steps(self, status: str) -> Iterator[str]:
        bump = self._bump
        if status in ("good-fails", "bad-passes"):
            yield (
                f"Moving {bump.name} alone makes no difference. Look at the other changes of "
                f"{short_id(bump.after)}, and check that the build follows the pin."
            )
        elif status == "unbuildable" and bump.pins:
            yield (
                f"The build must be able to fetch any commit of {bump.name} by its id. A checksum "
                "of the download, or a shallow clone, prevents that; --patch can remove either."
            )

    def point_count(self) -> int:
        return len(self.graph)

    @cached_property
    def _adapts_caller(self) -> bool:
        bump = self._bump
        changed = Repository(Path(bump.caller)).changed_paths(bump.before, bump.after)
        if bump.subtree:
            return not all(path.startswith(f"{bump.subtree}/") for path in changed)
        innermost = Placement(self.placement.top, (bump,))
        drafted = [
            self.drafted(bump.old, each) for each in (innermost, innermost.with_old_caller())
        ]
        return bool(self.store.changed_paths(*drafted))

    def _callers_differ(self, end: SearchEnd) -> bool:
        return len({end.variant_of(point) for point in (end.answer.new, *end.answer.old)}) > 1

    def _descent(self, end: SearchEnd) -> Descent:
        culprit = CulpritCommit(self.settings, self._git, end, end.answer)
        is_old = end.variant_of(end.answer.new)
        return Descent(culprit, self.placement.with_old_caller() if is_old else self.placement, end)

    def _is_only_its(self, text: str) -> bool:
        """A name such as HEAD means the project's commit."""
        return self._bump.subtree is not None or self.origin.find_commit(text) is None
