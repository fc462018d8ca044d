"""How a pull request changed a vendored tree: by importing upstream, or by commits of its own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpusleuth.review.change.pull_request import ChangedFile, PullCommit, PullRequest
from gpusleuth.review.profile import VendoredTree
from gpusleuth.review.rules.base import Breach, Context

_SUBTREE_MERGE = re.compile(r"Merge commit '[0-9a-f]+'|Add '.*' from commit")


@dataclass(frozen=True)
class TreeHistory:
    pull: PullRequest
    tree: VendoredTree
    files: list[ChangedFile]
    downstream: list[PullCommit]
    is_imported: bool
    #: Changed by no ordinary commit, and not explained by an import.
    merged_in: list[ChangedFile]

    def files_of(self, commit: PullCommit) -> list[ChangedFile]:
        """Those of its vendored files that still differ from the base."""
        paths = (path for path in commit.paths if path.startswith(self.tree.prefix))
        return [self.pull.touched[path] for path in paths if path in self.pull.touched]

    def breach(self, commit: PullCommit, detail: str) -> Breach:
        path, line = best_anchor(self.files_of(commit))
        return Breach(path, line, detail, subject=f"{self.tree.path} {commit.subject}")


def histories(context: Context) -> Iterator[TreeHistory]:
    return (_history(context.pull, tree) for tree in context.profile.vendored)


def best_anchor(files: Iterable[ChangedFile]) -> tuple[str, int | None]:
    """An edited file is best: one that seems new may show as a rename, without lines."""
    file = min(files, key=lambda file: (file.patch.deleted, file.patch.binary, file.is_new))
    return file.path, file.anchor


def _history(pull: PullRequest, tree: VendoredTree) -> TreeHistory:
    files = [file for path, file in pull.files.items() if path.startswith(tree.prefix)]
    touching = []
    committed: set[str] = set()
    for commit in pull.commits:
        if not commit.is_merge and any(path.startswith(tree.prefix) for path in commit.paths):
            touching.append(commit)
            committed.update(commit.paths)
    downstream = [commit for commit in touching if not _is_import(commit, tree)]
    by_merge = [file for file in files if file.path not in committed]
    is_pulled = False
    for commit in pull.commits:
        if _is_squash(commit, tree):
            is_pulled = True
        elif by_merge and commit.is_merge:
            is_pulled |= bool(_is_import(commit, tree) or _SUBTREE_MERGE.match(commit.subject))
    is_imported = bool(files) and (is_pulled or len(downstream) < len(touching))
    return TreeHistory(pull, tree, files, downstream, is_imported, [] if is_pulled else by_merge)


def _is_import(commit: PullCommit, tree: VendoredTree) -> bool:
    return bool(re.search(tree.import_subject, commit.subject))


def _is_squash(commit: PullCommit, tree: VendoredTree) -> bool:
    return commit.subject.startswith(f"Squashed '{tree.prefix}'")
