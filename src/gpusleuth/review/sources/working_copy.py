"""Uncommitted work, as a commit in a scratch folder. The user's index is left alone."""

import dataclasses
import shutil

from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.profile import Profile
from gpusleuth.review.sources.borrowed import Borrowed
from gpusleuth.review.sources.local import Range

_IDENTITY = {
    f"GIT_{role}_{part}": "gpusleuth"
    for role in ("AUTHOR", "COMMITTER")
    for part in ("NAME", "EMAIL")
}


class WorkingCopy:
    def __init__(self, repository: Borrowed, base: str | None, *, untracked: bool) -> None:
        self.repository = repository
        # Before the first commit, everything is new.
        self._parent = repository.find_commit("HEAD") or self._commit(repository.text("mktree"))
        self.head = self._commit(self._tree(untracked), "-p", self._parent)
        start = repository.resolve(base) if base else self._parent
        self._range = Range(repository, start, self.head)

    def read_base(self, path: str) -> bytes | None:
        return self._range.read_base(path)

    def load(self, profile: Profile) -> PullRequest:
        pull = self._range.load(profile)
        # The work has no subject yet for the rules about commits to judge.
        commits = [commit for commit in pull.commits if commit.sha != self.head]
        return dataclasses.replace(pull, commits=commits, checked_out=self._parent)

    def _tree(self, untracked: bool) -> str:
        index, copy = self.repository.git_path("index"), self.repository.scratch / "index"
        if index.exists():
            # With its time, by which git knows which files it must read again.
            shutil.copy2(index, copy)
        private = {"GIT_INDEX_FILE": str(copy)}
        settings = ("-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null")
        self.repository.run(*settings, "add", "--all" if untracked else "--update", env=private)
        return self.repository.run(*settings, "write-tree", env=private).text.strip()

    def _commit(self, tree: str, *parent: str) -> str:
        command = ("commit-tree", "--no-gpg-sign", "-m", "Uncommitted work", *parent, tree)
        return self.repository.run(*command, env=_IDENTITY).text.strip()
