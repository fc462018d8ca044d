"""Open the source that the caller named, with a profile that the pull request cannot have set."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gpusleuth.errors import InputError
from gpusleuth.git import Repository
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.profile import BUILT_IN, Profile, load_profile
from gpusleuth.review.sources.borrowed import borrow
from gpusleuth.review.sources.local import Range
from gpusleuth.review.sources.working_copy import WorkingCopy


class Source(Protocol):
    @property
    def repository(self) -> Repository: ...

    @property
    def head(self) -> str: ...

    def read_base(self, path: str) -> bytes | None: ...

    def load(self, profile: Profile) -> PullRequest: ...


@dataclass(frozen=True)
class Choice:
    repo: str | Path | None
    base: str | None
    head: str | None
    bundle: str | Path | None
    pr: int | None
    body_file: str | Path | None = None
    working_copy: bool = False
    untracked: bool = True

    @property
    def sources_named(self) -> int:
        is_local = self.base is not None or self.working_copy
        return is_local + (self.bundle is not None) + (self.pr is not None)

    @contextlib.contextmanager
    def open(self, profile_name: str | Path) -> Iterator[tuple[PullRequest, Profile]]:
        with contextlib.ExitStack() as stack:
            source = self._source(stack)
            trusted = functools.partial(_trusted_profile, source)
            # A working copy is the user's own, and so is its profile.
            profile = load_profile(
                str(profile_name), profile_on_disk if self.working_copy else trusted
            )
            pull = source.load(profile)
            if self.body_file is not None:
                description = Path(self.body_file).read_text("utf-8-sig", errors="replace")
                if "\0" in description:
                    raise InputError(f"{self.body_file} is not UTF-8 text.", "Save it as UTF-8.")
                pull = dataclasses.replace(pull, description=description)
            yield pull, profile

    def _source(self, stack: contextlib.ExitStack) -> Source:
        if self.sources_named != 1 or (
            self.head is not None and (self.base is None or self.working_copy)
        ):
            raise InputError(
                "Name exactly one pull request to review.",
                "Pass --base REV [--head REV], --working-copy [--base REV], --bundle DIR "
                "or --pr NUMBER.",
            )
        repository = Repository.around(self.repo)
        # Imported when chosen: start-up is most of a small review's time.
        if self.bundle is not None:
            from gpusleuth.review.sources.bundle import Bundle

            return Bundle(repository, Path(self.bundle))
        if self.pr is not None:
            from gpusleuth.review.sources.github import GitHubPull

            return GitHubPull(stack.enter_context(borrow(repository)), self.pr)
        if self.working_copy:
            borrowed = stack.enter_context(borrow(repository))
            return WorkingCopy(borrowed, self.base, untracked=self.untracked)
        base = repository.resolve(self.base or "")
        return Range(repository, base, repository.resolve(self.head or "HEAD"))


def profile_on_disk(name: str) -> bytes:
    if not Path(name).is_file():
        raise InputError(
            f"There is no profile {name}.", f"Pass a TOML file, or one of: {', '.join(BUILT_IN)}."
        )
    return Path(name).read_bytes()


def _trusted_profile(source: Source, name: str) -> bytes:
    """A profile kept in the repository is read from the base branch."""
    path = _path_in_checkout(source.repository.root, name)
    if path is None:
        return profile_on_disk(name)
    if (on_base := source.read_base(path)) is not None:
        return on_base
    linked = _path_in_checkout(source.repository.root, os.path.realpath(name)) or path
    if any(source.repository.read_file(source.head, each) is not None for each in {path, linked}):
        raise InputError(
            f"The profile {path} comes with the pull request, which may not set its own rules.",
            "Merge the profile first, or copy it out of the checkout to try it.",
        )
    return profile_on_disk(name)


def _path_in_checkout(root: Path, name: str) -> str | None:
    """Links below the root are not followed: the pull request may have put them there."""
    path = Path(os.path.abspath(name))
    for parent in reversed(path.parents):
        if parent.resolve() == root.resolve():
            return path.relative_to(parent).as_posix()
    return None
