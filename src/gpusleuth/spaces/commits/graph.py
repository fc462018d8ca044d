"""The range of a run, as git has it."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.git import Repository
from gpusleuth.search.points import Point, Removal
from gpusleuth.search.space import Rewrite, Undoing
from gpusleuth.spaces.commits import subtrees
from gpusleuth.spaces.commits.lines import Bump, Graph, Span
from gpusleuth.spaces.commits.rewrites import only_adds, rewriters, taking_back_older
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace import reverting
from gpusleuth.workspace.reverting import Revert
from gpusleuth.workspace.submodules import Module, modules_of
from gpusleuth.workspace.worktree import Revision

_MOST_TRIED = 20


def revision_of(point: Point) -> Revision:
    return Revision(point.id, point.inside, tuple(map(_revert_of, point.reverted)))


def _revert_of(removal: Removal) -> Revert:
    return Revert(removal.culprit, removal.before, removal.path, removal.leaving)


class GitGraph:
    def __init__(self, settings: Settings) -> None:
        self.origin = Repository(Path(settings.repository))
        self._settings = settings

    def modules(self, point: Point) -> list[Module]:
        overrides, sparse = dict(point.inside), self._settings.recipe.sparse
        return modules_of(self.origin, point.id, overrides, sparse)

    def repository_of(self, point: Point) -> Repository:
        """The one that holds the commit under study."""
        if not point.inside:
            return self.origin
        return next(m.source for m in self.modules(point) if m.path == point.path)

    def commits_in(self, span: Span) -> list[str]:
        """Oldest first."""
        excluded = [f"^{point.inner_id}" for point in (span.after, span.beside) if point]
        arguments = ("rev-list", "--reverse", "--topo-order", span.up_to.inner_id, *excluded, "--")
        return self.repository_of(span.up_to).text(*arguments).split()

    def graph(self, tip: Point, excluded: str) -> Graph:
        arguments = ("rev-list", "--parents", "--topo-order", tip.inner_id, f"^{excluded}", "--")
        rows = map(str.split, self.repository_of(tip).text(*arguments).splitlines())
        return {sha: parents for sha, *parents in rows}

    def parents(self, point: Point) -> Sequence[str]:
        return self.repository_of(point).commit(point.inner_id).parents

    def is_cut_off(self, point: Point) -> bool:
        shallow = self.repository_of(point).git_path("shallow")
        return shallow.exists() and point.inner_id in shallow.read_text().split()

    def undoing(self, end: Point, removal: Removal) -> Undoing:
        revert = _revert_of(removal)
        module = next((m for m in self.modules(end) if m.path == revert.path), None)
        if module is None or not module.source.is_ancestor(revert.commit, module.commit):
            return Undoing(changes_something=False, conflicts=[revert.path])
        earlier = revision_of(end).reverts_in(revert.path)
        before = reverting.revert(module.source, module.commit, earlier)
        after = reverting.revert(module.source, module.commit, [*earlier, revert])
        changes_something = after.files != before.files
        changed = frozenset(p for p, file in after.files.items() if file != before.files.get(p, ()))
        if revert.path:
            return Undoing(changes_something, after.conflicts, files=changed)
        later = [r for r in rewriters(self.origin, revert, end.id) if r.sha != end.id]
        ranked = sorted(later, key=lambda r: (r.takes_back, -r.rewrites_of_line))[::-1]
        rewrites = [Rewrite(end.at(rewriter.sha), rewriter.takes_back) for rewriter in ranked]
        if only_adds(self.origin, revert, after.conflicts):
            # A new test or a new caller may only have shown an older fault, since fixed.
            fixes = taking_back_older(self.origin, self._settings.old, revert.commit, end.id)
            rewrites += [Rewrite(end.at(sha), takes_back=True) for sha in fixes]
        partial = []
        if changes_something and after.conflicts:
            if not changed.issubset(after.conflicts):
                leaving = replace(removal, leaving=tuple(after.conflicts))
                partial.append(end.at(revert.commit).reverting(leaving))
            if not changed.isdisjoint(after.conflicts):
                partial += self._first_with_same_conflicts(end, removal, after.conflicts)
        before_rewrite = None
        if later and after.conflicts:
            first = min(later, key=lambda rewriter: rewriter.rewrites_of_line)
            parent = self.origin.commit(first.sha).parents[0]
            there = reverting.revert(self.origin, parent, [revert])
            is_intact = first.path in there.files and first.path not in there.conflicts
            if parent != revert.commit and is_intact:
                before_rewrite = end.at(parent).reverting(removal)
        return Undoing(
            changes_something, after.conflicts, rewrites, partial, before_rewrite, changed
        )

    def _first_with_same_conflicts(
        self, end: Point, removal: Removal, conflicts: list[str]
    ) -> list[Point]:
        revert = _revert_of(removal)
        paths = [f":(literal){path}" for path in conflicts]
        span = ("--reverse", "--ancestry-path", f"{revert.commit}..{end.id}")
        for sha in self.origin.text("rev-list", *span, "--", *paths).split()[:_MOST_TRIED]:
            if reverting.revert(self.origin, sha, [revert]).conflicts == conflicts:
                return [end.at(sha).reverting(removal)]
        return []

    def bumps(self, previous: Point, point: Point) -> Sequence[Bump]:
        raw = self.repository_of(point).paths(
            "diff-tree", "-r", "-z", previous.inner_id, point.inner_id
        )
        changes = [(fields.split(), path) for fields, path in zip(raw[::2], raw[1::2], strict=True)]
        moved = [(path, f[2], f[3]) for f, path in changes if f[:2] == [":160000", "160000"]]
        sources = {module.path: module.source for module in self.modules(point)} if moved else {}
        bumps = []
        for link, old, new in moved:
            path = os.path.join(point.path, link)
            base = sources[path].merge_base(old, new) if path in sources else None
            if base is not None and base != new:
                bumps.append(Bump(path, base, new, len(changes) == 1 and base == old))
        return bumps

    def imports_subtree(self, previous: Point, merge: Point) -> bool:
        repository = self.repository_of(merge)
        commit = repository.commit(merge.inner_id)
        return subtrees.imported_by(repository, previous.inner_id, commit) is not None

    def touching(self, chain: Sequence[str], paths: Sequence[str]) -> set[str]:
        pairs = "".join(f"{commit} {previous}\n" for previous, commit in pairwise(chain))
        arguments = ("diff-tree", "--stdin", "-r", "-s", "--format=%H", "--", *paths)
        return set(self.origin.run(*arguments, stdin=pairs.encode()).text.split())
