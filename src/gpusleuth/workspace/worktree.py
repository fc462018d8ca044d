"""A private checkout that borrows the user's git objects and writes nothing to their repository.

`git worktree` would register itself there, run their hooks and, when sparse, edit their
configuration. It also leaves submodules to be cloned anew.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from gpusleuth import storage
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.workspace import reverting
from gpusleuth.workspace.drafts import borrow_objects, store_of
from gpusleuth.workspace.overlay import NO_OVERLAY, Overlay, tree_with
from gpusleuth.workspace.reverting import Revert
from gpusleuth.workspace.submodules import Module, modules_of

_READY = "gpusleuth-ready"
_INHERITED_SETTINGS = r"^(remote\.|filter\.|lfs\.|core\.(autocrlf|eol|symlinks|sparsecheckout))"


class Revision(Record, frozen=True):
    """What to check out: a commit, perhaps with other submodule commits than it records."""

    commit: str
    submodules: tuple[tuple[str, str], ...] = ()
    #: Earlier commits to revert there, oldest first.
    reverted: tuple[Revert, ...] = ()
    #: By module: a commit of `drafts.store_of` whose files take the place of the module's own.
    drafted: tuple[tuple[str, str], ...] = ()

    def reverts_in(self, path: str) -> list[Revert]:
        return [revert for revert in self.reverted if revert.path == path]


#: The id of the tree that is checked out in each module, by the module's path.
Trees = dict[str, str]


class Checkout(Protocol):
    root: Path
    is_private: bool

    def check_out(self, revision: Revision, overlay: Overlay = NO_OVERLAY) -> Trees: ...


class PlainFolder:
    """Where nothing is checked out, commands run in a folder of the user's."""

    is_private = False

    def __init__(self, root: Path) -> None:
        self.root = root

    def check_out(self, revision: Revision, overlay: Overlay = NO_OVERLAY) -> Trees:
        return {}


class Worktree:
    """Only one process may use `root` at a time."""

    is_private = True

    def __init__(self, root: Path, origin: Repository, sparse: Sequence[str] = ()) -> None:
        self.root = root
        self._origin = origin
        self._sparse = sparse

    def check_out(self, revision: Revision, overlay: Overlay = NO_OVERLAY) -> Trees:
        """Untracked files stay, unless they are in the way."""
        modules = modules_of(self._origin, revision.commit, dict(revision.submodules), self._sparse)
        paths, drafted = {module.path for module in modules}, dict(revision.drafted)
        self._drop_submodules_other_than(paths)
        trees = {}
        for module in modules:
            repository = self._repository_for(module)
            repository.run(
                "checkout", "-q", "-f", "--no-recurse-submodules", "--detach", module.commit
            )
            reverts = revision.reverts_in(module.path)
            reverting.apply(repository, reverting.revert(repository, module.commit, reverts))
            if module.path in drafted:
                # A worker has been sent the commit instead.
                if (store := store_of(self._origin)).root.exists():
                    borrow_objects(repository.root / ".git", store)
                repository.run("read-tree", "--reset", "-u", drafted[module.path])
            tree = repository.text("write-tree")
            if part := overlay.within(module.path, paths):
                tree = tree_with(repository, tree, part)
                repository.run("read-tree", "--reset", "-u", tree)
            trees[module.path] = tree
        (self.root / ".git" / _READY).write_text("\0".join(trees))
        return trees

    def clean(self) -> None:
        """Remove all build output."""
        for path in self._module_paths():
            if (self.root / path / ".git" / _READY).exists():
                cleaned = Repository(self.root / path).run("clean", "-qffdx", check=False)
                if cleaned.status:
                    storage.remove(self.root)

    def _module_paths(self) -> list[str]:
        ready = self.root / ".git" / _READY
        return ready.read_text().split("\0") if ready.exists() else []

    def _drop_submodules_other_than(self, wanted: set[str]) -> None:
        for path in set(self._module_paths()) - wanted:
            storage.remove(self.root / path)

    def _repository_for(self, module: Module) -> Repository:
        repository = Repository(self.root / module.path)
        git_dir = repository.root / ".git"
        if not (git_dir / _READY).exists():
            storage.remove(repository.root)
            repository.root.mkdir(parents=True)
            self._initialise(repository, module)
            (git_dir / _READY).touch()
        # Left by a git that was killed; nobody else works here.
        for lock in git_dir.glob("*.lock"):
            lock.unlink()
        borrow_objects(git_dir, module.source)
        return repository

    def _initialise(self, repository: Repository, module: Module) -> None:
        source, git_dir = module.source, repository.root / ".git"
        object_format = source.text("rev-parse", "--show-object-format")
        repository.run("init", "-q", "--template=", f"--object-format={object_format}")
        borrow_objects(git_dir, source)
        settings = {"core.hooksPath": os.devnull, "gc.auto": "0", "core.fsmonitor": "false"}
        settings["lfs.storage"] = str(source.git_path("lfs"))
        # With the remotes, a partial clone still fetches what it lacks.
        listed = source.run("config", "-z", "--get-regexp", _INHERITED_SETTINGS, check=False).text
        settings.update(item.partition("\n")[::2] for item in listed.split("\0") if item)
        for key, value in settings.items():
            repository.run("config", key, value)
        (git_dir / "info").mkdir(exist_ok=True)
        for name in ("shallow", "info/sparse-checkout", "info/attributes"):
            if (theirs := source.git_path(name)).exists():
                shutil.copyfile(theirs, git_dir / name)
        # Builds often stamp `git describe` into a version header.
        tags = source.run("for-each-ref", "--format=update %(refname) %(objectname)", "refs/tags")
        repository.run("update-ref", "--stdin", stdin=tags.stdout, check=False)
        if self._sparse and not module.path:
            repository.run("sparse-checkout", "set", "--cone", "--", *self._sparse)


def changed_between(root: Path, before: Trees, after: Trees) -> list[str]:
    """The files that differ between two checkouts at `root`, those in submodules too."""
    changed = [path for path in before if path not in after]
    for path, tree in after.items():
        repository = Repository(root / path)
        if path not in before:
            inside = repository.paths("ls-tree", "-r", "-z", "--name-only", tree)
        elif before[path] != tree:
            inside = repository.changed_paths(before[path], tree)
        else:
            continue
        changed += [os.path.join(path, name) for name in inside]
    return changed
