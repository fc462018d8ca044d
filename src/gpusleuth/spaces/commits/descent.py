"""Where to go on from a culprit: into the dependencies that it moves, or into its hunks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits import hunks
from gpusleuth.spaces.commits.bumps import Bumps
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.placement import Placement
from gpusleuth.spaces.explanation import Explanation, Link
from gpusleuth.spaces.settings import Settings

DEPENDENCY = "dependency"


class DependencyArguments(Record, frozen=True):
    placement: Placement
    #: Those of the search of the bump's own hunks, for when the dependency is not to blame.
    hunks: dict[str, Any] | None = None


class Descent:
    def __init__(self, culprit: CulpritCommit, placement: Placement, end: SearchEnd) -> None:
        self._culprit = culprit
        self._placement = placement
        self._end = end
        self._bumps = Bumps(culprit)

    def searches(self) -> Sequence[Settings]:
        if self._placement.top.reverted:
            return ()
        if searches := list(self._into_dependencies()):
            return searches
        into_hunks = self._into_hunks() if self._culprit.settings.hunks else None
        return [into_hunks] if into_hunks else []

    def added_to(self, explanation: Explanation) -> Explanation:
        culprit, chain = self._culprit, explanation.chain
        if culprit.settings.hunks and len(culprit.change.hunks) == 1 and not self._bumps.searchable:
            (only,) = explanation.likely_cause
            chain += (Link("hunk", f"{only.path}:{only.line}", None, None, chain[0].confidence),)
        advice = (*self._bumps.next_steps(self._command()), *explanation.next_steps)
        return Explanation(**{**vars(explanation), "chain": chain, "next_steps": advice})

    def _command(self) -> list[str]:
        settings, placement = self._culprit.settings, self._placement
        top = placement.top.id[:12]
        good, bad = (top, f"{top}^") if settings.find_fix else (f"{top}^", top)
        ends = ["--repo", settings.repository, "--good", good, "--bad", bad]
        return ["gpusleuth", "bisect", *ends, *self._end.option_words]

    def _into_dependencies(self) -> Iterator[Settings]:
        bumps = self._bumps.searchable
        if self._culprit.settings.first_parent:
            bumps = [bump for bump in bumps if not bump.subtree]
        for bump in bumps:
            placement = replace(self._placement, bumps=(*self._placement.bumps, bump))
            instead = self._into_hunks() if bump == bumps[-1] else None
            arguments = DependencyArguments(placement, instead.arguments if instead else None)
            start = Repository(Path(bump.clone)).merge_base(bump.old, bump.new) or bump.old
            yield self._settings(DEPENDENCY, arguments, start, bump.new)

    def _into_hunks(self) -> Settings | None:
        culprit = self._culprit
        if len(culprit.change.hunks) < 2:
            return None
        arguments = hunks.arguments_for(culprit, self._placement, self._end)
        return self._settings(hunks.KIND, arguments, "", "")

    def _settings(self, kind: str, arguments: Record, old: str, new: str) -> Settings:
        settings = self._culprit.settings
        return replace(
            settings,
            kind=kind,
            arguments=msgspec.to_builtins(arguments),
            old=old,
            new=new,
            laid_over=settings.overlay,
            asked=None,
            paths=(),
            chosen_paths=(),
            in_place=False,
        )
