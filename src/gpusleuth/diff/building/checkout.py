"""One private checkout for both sides, so that `__FILE__` and path hashes agree."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpusleuth import storage
from gpusleuth.formats.build_folders import GENERATED_MARKS
from gpusleuth.git import Repository
from gpusleuth.workspace.overlay import NO_OVERLAY, Overlay
from gpusleuth.workspace.worktree import Revision, Trees, Worktree

_HEADER_SUFFIXES = {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def"}


@dataclass(frozen=True)
class Side:
    name: str
    label: str
    commit: str
    #: Whether the uncommitted changes and untracked files go on top of the commit.
    is_working_copy: bool = False


class SideCheckout(Worktree):
    """Checks out `side`, which the caller sets before each build."""

    def __init__(self, root: Path, origin: Repository, sparse: Sequence[str] = ()) -> None:
        super().__init__(root, origin, sparse)
        self._theirs = origin.root
        self.side: Side | None = None

    def check_out(self, revision: Revision, overlay: Overlay = NO_OVERLAY) -> Trees:
        trees = super().check_out(revision, overlay)
        for module in trees:
            ours, theirs = Repository(self.root / module), Repository(self._theirs / module)
            if not (theirs.root / ".git").exists():
                continue
            for path in _ignored_headers(theirs):
                if not _has_room(ours.root, path):
                    continue
                if not (ours.root / path).exists() or not ours.paths("ls-files", "-z", "--", path):
                    _copy(theirs.root / path, ours.root / path)
            if self.side and self.side.is_working_copy:
                inner = {os.path.relpath(path or ".", module or ".") for path in trees}
                trees[module] = _overlay(ours, theirs, leave=inner)
        return trees


def foreign_folders(repository: Repository) -> list[Path]:
    """What lies in the checkout and is no source: ignored folders, and build folders."""
    listed = ("ls-files", "-z", "--others", "--exclude-standard")
    ignored = [p for p in repository.paths(*listed, "--ignored", "--directory") if p.endswith("/")]
    marks = [Path(p) for p in repository.paths(*listed) if Path(p).name in GENERATED_MARKS]
    built = [str(mark.parent) for mark in marks if mark.parent != Path()]
    return [repository.root / path for path in (*ignored, *built)]


def _ignored_headers(repository: Repository) -> Iterator[str]:
    """Such as a config.h that a script wrote beside the sources. Both sides get the same one."""
    listed = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    folders = foreign_folders(repository)
    for path in repository.paths(*listed):
        is_header = Path(path).suffix in _HEADER_SUFFIXES and not path.endswith("/")
        if is_header and not any(map((repository.root / path).is_relative_to, folders)):
            yield path


def _has_room(root: Path, path: str) -> bool:
    """Not where the commit has a file for one of its folders, or a link that may lead outside."""
    above = (root / folder for folder in Path(path).parents[:-1])
    return not any(folder.is_symlink() or folder.is_file() for folder in above)


def _overlay(ours: Repository, theirs: Repository, leave: set[str]) -> str:
    """Copy in what differs from the commit, and return the tree that results."""
    commit = ours.text("rev-parse", "HEAD")
    changed = theirs.paths("diff-index", "-z", "--name-only", "--ignore-submodules=dirty", commit)
    untracked = theirs.paths("ls-files", "-z", "--others", "--exclude-standard")
    # An in-source build leaves files that point back at the user's checkout.
    folders = foreign_folders(theirs)
    untracked = [
        path
        for path in untracked
        if not any(map((theirs.root / path).is_relative_to, folders))
        and not {"CMakeFiles", *GENERATED_MARKS} & set(Path(path).parts)
    ]
    paths = [path.rstrip("/") for path in (*changed, *untracked) if path.rstrip("/") not in leave]
    # Whatever took a folder's place is copied whole. It may be a link to the user's own files.
    whole = set(map(Path, paths))
    paths = [path for path in paths if whole.isdisjoint(Path(path).parents)]
    for path in paths:
        _copy(theirs.root / path, ours.root / path)
    # In the index, the next checkout removes them again.
    files = [file for path in paths for file in _files_at(ours.root, path)]
    listed = b"".join(os.fsencode(file) + b"\0" for file in files)
    ours.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listed)
    return ours.text("write-tree")


def _files_at(root: Path, path: str) -> list[Path]:
    if (root / path).is_symlink() or not (root / path).is_dir():
        return [Path(path)]
    inside = (file for file in (root / path).rglob("*") if file.is_symlink() or file.is_file())
    return [file.relative_to(root) for file in inside]


def _copy(source: Path, copy: Path) -> None:
    """With a new modification time, so that the build notices."""
    storage.remove(copy)
    if not os.path.lexists(source):
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        without_git = shutil.ignore_patterns(".git")
        shutil.copytree(source, copy, True, without_git, copy_function=shutil.copy)
    else:
        shutil.copy(source, copy, follow_symlinks=False)
