"""What is laid over every commit: patches, then pinned paths, then files of the working copy."""

import itertools
from collections.abc import Collection
from typing import Literal

from gpusleuth.formats import patches as diffs
from gpusleuth.formats.file_kinds import is_document
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.workspace.drafts import Draft, Files, draft_of, files_in
from gpusleuth.workspace.reverting import File

Fit = Literal["applied", "already there", "does not apply"]

#: From the most exact way to the least. Diffs that git did not write may have no `a/` and `b/`.
_WAYS_TO_APPLY = ((), ("-p0",), ("--3way",), ("-C1", "--ignore-whitespace"))


class Pin(Record, frozen=True):
    """A file or folder that keeps its content from `commit`."""

    commit: str
    path: str


class Copy(Record, frozen=True):
    """A file of the working copy, as it was when the run began."""

    path: str
    mode: str
    content: bytes


class Patch(Record, frozen=True):
    #: A file's path, or a commit's id.
    name: str
    diff: bytes


class Overlay(Record, frozen=True, omit_defaults=True):
    pins: tuple[Pin, ...] = ()
    copies: tuple[Copy, ...] = ()
    #: The files and folders that the copies were asked for by.
    copied: tuple[str, ...] = ()
    patches: tuple[Patch, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.pins or self.copies or self.patches)

    @property
    def paths(self) -> tuple[str, ...]:
        """Those that are the same at every commit."""
        return (*(pin.path for pin in self.pins), *self.copied)

    def within(self, module: str, modules: Collection[str]) -> "Overlay":
        """The part for one of a checkout's `modules`. Only copies reach into submodules."""

        def owner(copy: Copy) -> str:
            return max((m for m in modules if copy.path.startswith(f"{m}/")), key=len, default="")

        copies = [copy for copy in self.copies if owner(copy) == module]
        if not module:
            return Overlay(self.pins, tuple(copies), self.copied, self.patches)
        inside = (Copy(c.path.removeprefix(f"{module}/"), c.mode, c.content) for c in copies)
        return Overlay(copies=tuple(inside))


NO_OVERLAY = Overlay()


def tree_with(repository: Repository, tree: str, overlay: Overlay) -> str:
    with draft_of(repository, tree) as draft:
        for patch in overlay.patches:
            _apply(draft, patch)
        for pin in overlay.pins:
            draft.put(_pinned(draft, pin))
        if overlay.copies:
            draft.put({copy.path: File(copy.mode, copy.content) for copy in overlay.copies})
        return draft.tree()


def fit_of_patches(repository: Repository, commit: str, overlay: Overlay) -> list[Fit]:
    with draft_of(repository, commit) as draft:
        return [_apply(draft, patch) for patch in overlay.patches]


def _pinned(draft: Draft, pin: Pin) -> Files:
    gone = dict.fromkeys(files_in(draft.repository, draft.tree(), pin.path))
    return {**gone, **files_in(draft.repository, pin.commit, pin.path)}


def _apply(draft: Draft, patch: Patch) -> Fit:
    """All of it or none, except that a change log must not keep a fix from applying."""
    before = draft.tree()
    documents = [f"--exclude={f.path}" for f in diffs.parse(patch.diff) if is_document(f.path)]
    is_only_documents = len(documents) == len(diffs.parse(patch.diff))
    parts = [[], documents] if documents and not is_only_documents else [[]]

    def works(*options: str) -> bool:
        arguments = ("apply", "--cached", "--whitespace=nowarn", *options)
        return draft.git(*arguments, stdin=patch.diff, check=False).status == 0

    for way, part in itertools.product(_WAYS_TO_APPLY, parts):
        if "--3way" not in way and works("--reverse", "--check", *way, *part):
            return "already there"
        if works(*way, *part):
            return "applied" if draft.tree() != before else "already there"
        draft.reset(before)
    return "does not apply"
