"""The commits of a repository as a space."""

import contextlib
import os
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.execute import shipping
from gpusleuth.execute.scheduling import Steps
from gpusleuth.search.actions import Probe
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Line, Point
from gpusleuth.search.space import Clues
from gpusleuth.spaces.base import Notify, SearchEnd, Space
from gpusleuth.spaces.commits import next_steps, relevance
from gpusleuth.spaces.commits.culprit import CulpritCommit, copied_texts
from gpusleuth.spaces.commits.descent import Descent
from gpusleuth.spaces.commits.explaining import explain_commits
from gpusleuth.spaces.commits.graph import GitGraph, revision_of
from gpusleuth.spaces.commits.lines import CommitLines
from gpusleuth.spaces.commits.moving_ends import MovingEnds
from gpusleuth.spaces.commits.placement import Placement
from gpusleuth.spaces.explanation import Explanation
from gpusleuth.spaces.settings import COMMITS, Settings
from gpusleuth.workspace import in_place
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.submodules import Module


class CommitSpace(CommitLines, Space):
    has_checkout = True

    def __init__(self, settings: Settings) -> None:
        Space.__init__(self, settings)
        self._git = GitGraph(settings)
        self._origin = self._git.origin
        self._weights: dict[tuple[Point, Point, int, Clues], Sequence[float] | None] = {}
        ends = Point(settings.old), Point(settings.new)
        CommitLines.__init__(
            self, self._git, *ends, paths=settings.paths, first_parent=settings.first_parent
        )

    def setup(self, point: Point) -> Setup:
        return Setup(revision_of(point))

    def weights(self, line: Line, clues: Clues) -> Sequence[float] | None:
        last = line.points[-1]
        key = line.points[0], last, len(line.points), clues
        if key not in self._weights:
            chain, repository = [p.inner_id for p in line.points], self._git.repository_of(last)
            # What the merge at the end of its own line brings in is known to pass.
            chain = chain[:-1] if line.side else chain
            weights = relevance.weights_of(repository, chain, last.path, clues, self._test_text)
            if weights and line.side:
                weights.append(statistics.fmean(weights))
            self._weights[key] = weights
        return self._weights[key]

    @property
    def _test_text(self) -> str:
        """The test's command, and the reproducers that were copied in."""
        return "\n".join([self.settings.recipe.test.command or "", *copied_texts(self.settings)])

    def parse(self, text: str, probed: Sequence[Point]) -> Point:
        origin, old = self._origin, self.settings.old
        if sha := origin.find_commit(text):
            is_before = sha != old and origin.is_ancestor(sha, old)
            if is_before or not origin.is_ancestor(sha, self.settings.new):
                raise InputError(f"{text} is outside the range of this run.", "Check the revision.")
            return Point(sha)
        for point in reversed(probed):
            if point.inside and (sha := self._git.repository_of(point).find_commit(text)):
                return point.at(sha)
        raise origin.unknown_revision(text)

    def other_ends(self, state: SearchState, *, is_stuck: bool) -> Settings | Probe | None:
        if (asked := self.settings.asked) is None:
            return None
        ends = MovingEnds(self._origin, self.settings, asked, state.entries)
        return ends.choose(is_stuck=is_stuck)

    def describe_ends(self, state: SearchState) -> str | None:
        if (asked := self.settings.asked) is None:
            return None
        return MovingEnds(self._origin, self.settings, asked, state.entries).describe()

    def explain(self, end: SearchEnd) -> Explanation:
        explanation = explain_commits(self.settings, self._git, end)
        descent = self._descent(end)
        return descent.added_to(explanation) if descent else explanation

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        descent = self._descent(end)
        return descent.searches() if descent else ()

    def next_steps(self, status: str) -> Iterable[str]:
        return next_steps.for_status(status, self.settings)

    def warnings(self) -> Iterator[str]:
        checkout = self.settings.repository
        names_checkout = re.compile(rf"{re.escape(checkout)}(?![\w.-])")
        stages = self.settings.recipe.stages
        commands = [step or "" for s in stages for step in (s.configure, s.build, s.install)]
        if not self.settings.in_place and any(map(names_checkout.search, commands)):
            yield (
                f"A build command names your checkout, {checkout}, which does not move with "
                "the commit under test. Paths relative to the root do."
            )

    def point_count(self) -> int:
        return len(self.graph)

    def rebuilt_stages(self) -> Sequence[str]:
        """A stage may use what an earlier one made, so all after a touched one are rebuilt."""
        chain = [point.id for point in self.line(whole=True).points]
        stages = self.settings.recipe.stages
        for index, stage in enumerate(stages):
            if not stage.paths or self._git.touching(chain, stage.paths):
                return [later.name for later in stages[index:]]
        return []

    def bytes_per_slot(self) -> int:
        """From the user's files: asking git for sizes would make a partial clone fetch them all."""
        total = 0
        for path in self._origin.paths("ls-files", "-z", "--", *self.settings.recipe.sparse):
            with contextlib.suppress(OSError):
                total += os.lstat(Path(self.settings.repository, path)).st_size
        return total

    def mirror(self) -> str:
        return shipping.mirror_name(self._origin)

    def ship(self, point: Point) -> Steps:
        # The newer end brings the whole range with it.
        tips = [self.settings.new, point.id, *(pin.commit for pin in self.settings.overlay.pins)]
        modules = [Module("", self._origin, tip) for tip in tips]
        yield from shipping.send(self._origin, [*modules, *self._git.modules(point)[1:]])

    def in_use(self, notify: Notify) -> contextlib.AbstractContextManager[object]:
        if not self.settings.in_place:
            return contextlib.nullcontext()
        build_dirs = [s.build_dir for s in self.settings.recipe.stages if s.build_dir]
        return in_place.borrowed(self._origin, notify, build_dirs)

    def recover(self, notify: Notify) -> None:
        in_place.recover(self._origin, notify)

    def _descent(self, end: SearchEnd) -> Descent | None:
        """A package that is built from source has a setup that the further searches lack."""
        if end.conclusion.status != "found" or self.settings.kind != COMMITS:
            return None
        culprit = CulpritCommit(self.settings, self._git, end, end.answer)
        return Descent(culprit, Placement(end.answer.new), end)
