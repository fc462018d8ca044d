"""Borrow the user's own checkout, for its warm build folders, and always give it back."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from filelock import Timeout

from gpusleuth import process, storage, tools
from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.safekeeping import Keeper
from gpusleuth.workspace import pinning
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.outdated import custody_of, invalidate_outputs
from gpusleuth.workspace.overlay import NO_OVERLAY, Overlay
from gpusleuth.workspace.pinning import Pins
from gpusleuth.workspace.recipe import Recipe
from gpusleuth.workspace.slot import lock_for
from gpusleuth.workspace.submodules import modules_of
from gpusleuth.workspace.worktree import Revision, Trees, changed_between

_WAIT_FOR_GIT_SECONDS = 30


class _Start(Record, frozen=True):
    """Where each module stood (a branch, or else a commit), and where it was last sent."""

    heads: dict[str, str]
    pinned: tuple[str, ...] = ()
    visited: tuple[str, ...] = ()
    pinned_from: str = ""
    #: The folder for uncommitted work that a pin replaces.
    kept_in: str = ""
    #: The folder for what was in the way of a checkout.
    cleared_to: str = ""
    #: The index tags of files whose edits git overlooks. A checkout may drop them.
    marks: dict[str, str] = {}


class UsersCheckout:
    """Never cleans, and keeps a copy of whatever is in the way: it may be the user's."""

    is_private = False

    def __init__(self, repository: Repository) -> None:
        self.root = repository.root
        self._repository = repository

    def check_out(self, revision: Revision, overlay: Overlay = NO_OVERLAY) -> Trees:
        start = _read_ticket(self._repository)
        _unpin(self._repository, start)
        visited = (*start.visited, revision.commit)
        now = msgspec.structs.replace(start, pinned=(), visited=visited)
        storage.write_whole(_ticket(self._repository), msgspec.json.encode(now))
        trees = {}
        for module in modules_of(self._repository, revision.commit, dict(revision.submodules)):
            if module.path in start.heads and (self.root / module.path / ".git").exists():
                repository = Repository(self.root / module.path)
                with _way_cleared(
                    self._repository, now, module.path, module.commit, all_edits=True
                ):
                    _switch(repository, "--detach", module.commit)
                if not module.path and overlay:
                    pins = pinning.pins_for(repository, overlay.within("", start.heads))
                    now = msgspec.structs.replace(now, pinned=pins.paths, pinned_from=pins.commit)
                    storage.write_whole(_ticket(self._repository), msgspec.json.encode(now))
                    _pin(repository, now)
                trees[module.path] = repository.text("write-tree")
        return trees


@contextlib.contextmanager
def borrowed(
    repository: Repository, tell: Callable[[str], None], build_dirs: Iterable[str] = ()
) -> Iterator[None]:
    """Hold the checkout. Where it stood is on disk, so it can be put back after a kill too.

    `tell` hears which of the user's files were changed, and where they are kept.
    """
    with _exclusive(repository):
        _give_back(repository, tell)
        refuse_modified(repository)
        heads = {
            module.path: _head(Repository(repository.root / module.path))
            for module in modules_of(repository, "HEAD")
            if (repository.root / module.path / ".git").exists()
        }
        start = _Start(
            heads,
            kept_in=str(Keeper(repository.root).folder),
            cleared_to=str(Keeper(repository.root).folder),
            marks=_marks(repository),
        )
        storage.write_whole(_ticket(repository), msgspec.json.encode(start))
        try:
            custody_of(repository.root).begin(repository.root / name for name in build_dirs)
            yield
        finally:
            _give_back(repository, tell, is_live=True)


def recover(repository: Repository, tell: Callable[[str], None]) -> None:
    """Put the checkout back if a killed run left it elsewhere."""
    if _ticket(repository).exists():
        with contextlib.suppress(_Busy), _exclusive(repository):
            _give_back(repository, tell)


def lent_from(repository: Repository) -> str | None:
    """The branch or commit that a run, live or killed, took the checkout from. Writes nothing."""
    try:
        start = _read_ticket(repository)
    except FileNotFoundError:
        return None
    return start.heads[""] if _head(repository) in start.visited else None


def as_before_lending(revision: str, head: str) -> str:
    """`HEAD~3` counts from where the user was, not from the commit that a run checked out."""
    return re.sub(r"^(HEAD|@)(?=$|[~^])", lambda _: head, revision)


def recipe_before_lending(repository: Repository, head: str, file: Path | None) -> Recipe:
    """A recipe that git tracks is read from `head`, since the checkout has another commit's."""
    place = file or repository.root / recipes.FILE_NAME
    committed = repository.read_file(head, os.path.relpath(place, repository.root))
    if committed is None:
        return recipes.find(repository.root, file)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, place.name)
        copy.write_bytes(committed)
        return recipes.load(copy)


def refuse_modified(repository: Repository) -> None:
    status = ("status", "--porcelain", "-z", "--untracked-files=no", "--ignore-submodules=none")
    for entry in repository.paths(*status):
        path = repository.root / entry[3:]
        if (path / ".git").exists():
            refuse_modified(Repository(path))
        elif not path.is_dir():
            raise InputError(
                f"--in-place needs a checkout with no modified tracked files; {path} is modified.",
                "Commit or stash your changes, or leave out --in-place.",
            )


class _Busy(InputError):
    pass


@contextlib.contextmanager
def _exclusive(repository: Repository) -> Iterator[None]:
    try:
        held = lock_for(_ticket(repository)).acquire(blocking=False)
    except Timeout:
        raise _Busy(
            "Another --in-place run is using this checkout.",
            "Wait for it, or leave out --in-place.",
        ) from None
    with held:
        yield


def _ticket(repository: Repository) -> Path:
    return storage.space_for(repository.root) / "borrowed.json"


def _head(repository: Repository) -> str:
    branch = repository.run("symbolic-ref", "-q", "HEAD", check=False).text.strip()
    return branch.removeprefix("refs/heads/") or repository.resolve("HEAD")


def _read_ticket(repository: Repository) -> _Start:
    return msgspec.json.decode(_ticket(repository).read_bytes(), type=_Start)


def _pin(repository: Repository, start: _Start) -> None:
    pins = Pins(start.pinned_from, start.pinned)
    with _changing_pinned(repository, pins):
        pinning.pin(repository, pins, _keeper(repository, start))


def _unpin(repository: Repository, start: _Start) -> None:
    pins = Pins(start.pinned_from, start.pinned)
    with _changing_pinned(repository, pins):
        pinning.unpin(repository, pins, _keeper(repository, start))


def _changing_pinned(
    repository: Repository, pins: Pins
) -> contextlib.AbstractContextManager[object]:
    return custody_of(repository.root).altering(pinning.files_under(repository, pins))


def _keeper(repository: Repository, start: _Start) -> Keeper:
    return Keeper(repository.root, Path(start.kept_in))


def _way_cleared(
    repository: Repository, start: _Start, module: str, target: str, *, all_edits: bool
) -> contextlib.AbstractContextManager[None]:
    root = repository.root
    keeper = Keeper(root, Path(start.cleared_to))
    inner = Repository(root / module)
    return pinning.way_cleared(inner, target, keeper, custody_of(root), all_edits=all_edits)


def _marks(repository: Repository) -> dict[str, str]:
    marks = {}
    for name, tag in pinning.index_tags(repository).items():
        if tag != "H" and os.path.lexists(repository.root / name):
            # JSON cannot hold a name that is not UTF-8.
            marks[os.fsencode(name).hex()] = tag
    return marks


def _mark_again(repository: Repository, marks: dict[str, str]) -> None:
    for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        names = b"".join(bytes.fromhex(n) + b"\0" for n, tag in marks.items() if tag in tags)
        if names:
            repository.run("update-index", option, "-z", "--stdin", stdin=names, check=False)


def staged_trees(repository: Repository) -> Trees:
    """What the checkout and its submodules hold now, with any pins."""
    trees = {}
    for module in modules_of(repository, "HEAD"):
        if (repository.root / module.path / ".git").exists():
            trees[module.path] = Repository(repository.root / module.path).text("write-tree")
    return trees


def _go_home(repository: Repository, start: _Start, *, is_live: bool) -> list[str]:
    """Returns the files that this changed."""
    before = staged_trees(repository)
    _unpin(repository, start)
    for path, head in start.heads.items():
        if (repository.root / path / ".git").exists():
            # After a kill, edits are more likely the user's than a build's.
            with _way_cleared(repository, start, path, head, all_edits=is_live):
                _switch(Repository(repository.root / path), head)
    _mark_again(repository, start.marks)
    return changed_between(repository.root, before, staged_trees(repository))


def _give_back(
    repository: Repository, tell: Callable[[str], None], *, is_live: bool = False
) -> None:
    ticket = _ticket(repository)
    if not ticket.exists():
        return
    start = _read_ticket(repository)
    if not start.kept_in:
        start = msgspec.structs.replace(start, kept_in=str(Keeper(repository.root).folder))
    if not start.cleared_to:
        start = msgspec.structs.replace(start, cleared_to=str(Keeper(repository.root).folder))
    _wait_for_git(repository)
    # Anywhere else, the user has moved on since the kill, and that is where they want to be.
    is_where_we_left_it = _head(repository) in start.visited
    try:
        if is_where_we_left_it and (changed := _go_home(repository, start, is_live=is_live)):
            # Or the user's next build would keep what was built from another commit.
            for note in invalidate_outputs(UsersCheckout(repository), None, (), changed):
                tell(note)
    finally:
        cleared = Keeper(repository.root, Path(start.cleared_to)).with_earlier()
        for notice in cleared.notices("Changed files were replaced to check out a commit"):
            tell(notice)
        for notice in _keeper(repository, start).with_earlier().notices(pinning.KEPT_NOTICE):
            tell(notice)
    happened = "Files that git does not hold changed during the --in-place run"
    for notice in custody_of(repository.root).end(happened, put_back=is_where_we_left_it):
        tell(notice)
    ticket.unlink()


def _wait_for_git(repository: Repository) -> None:
    deadline = time.monotonic() + _WAIT_FOR_GIT_SECONDS
    while repository.git_path("index.lock").exists() and time.monotonic() < deadline:
        time.sleep(0.05)


def _switch(repository: Repository, *target: str) -> None:
    """Runs detached: a checkout that died with us would leave the user's files half changed."""
    log = storage.space_for(repository.root) / "checkout.log"
    storage.write_whole(log, b"")
    options = ("-q", "--no-overwrite-ignore", "--no-recurse-submodules")
    git = [str(tools.require("git")), "-c", "core.hooksPath=/dev/null"]
    checkout = [*git, "checkout", *options, *target, "--"]
    if process.start_detached(checkout, log=log, cwd=repository.root).wait():
        raise CommandFailed(
            f"Cannot check out {target[-1]} in {repository.root}: "
            f"{' '.join(log.read_text(errors='replace').split())}",
            "Move those files out of the way, then run `gpusleuth bisect resume` or `reset`.",
        )
