"""Borrow the user's own checkout, for its warm build folders, and always give it back."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import Timeout

from gpusleuth import process, storage, tools
from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.workspace.slot import lock_for
from gpusleuth.workspace.submodules import modules_of
from gpusleuth.workspace.worktree import NO_PINS, Pins, Revision, Trees, apply_pins

_WAIT_FOR_GIT_SECONDS = 30


class _Start(Record, frozen=True):
    """Where each module stood (a branch, or else a commit), and where it was last sent."""

    heads: dict[str, str]
    pinned: tuple[str, ...] = ()
    visited: tuple[str, ...] = ()


class UsersCheckout:
    """Never forces a checkout and never cleans: whatever is in the way is the user's."""

    is_private = False

    def __init__(self, repository: Repository) -> None:
        self.root = repository.root
        self._repository = repository

    def check_out(self, revision: Revision, pins: Pins = NO_PINS) -> Trees:
        ticket = _ticket(self._repository)
        start = msgspec.json.decode(ticket.read_bytes(), type=_Start)
        apply_pins(self._repository, Pins("HEAD", start.pinned))
        refuse_modified(self._repository)
        now = _Start(start.heads, pins.paths, (*start.visited, revision.commit))
        storage.write_whole(ticket, msgspec.json.encode(now))
        trees = {}
        for module in modules_of(self._repository, revision.commit, dict(revision.submodules)):
            if module.path in start.heads and (self.root / module.path / ".git").exists():
                repository = Repository(self.root / module.path)
                _switch(repository, "--detach", module.commit)
                apply_pins(repository, NO_PINS if module.path else pins)
                trees[module.path] = repository.text("write-tree")
        return trees


@contextlib.contextmanager
def borrowed(repository: Repository) -> Iterator[None]:
    """Hold the checkout. Where it stood is on disk, so it can be put back after a kill too."""
    with _exclusive(repository):
        _give_back(repository)
        refuse_modified(repository)
        heads = {
            module.path: _head(Repository(repository.root / module.path))
            for module in modules_of(repository, "HEAD")
            if (repository.root / module.path / ".git").exists()
        }
        storage.write_whole(_ticket(repository), msgspec.json.encode(_Start(heads)))
        try:
            yield
        finally:
            _give_back(repository)


def recover(repository: Repository) -> None:
    """Put the checkout back if a killed run left it elsewhere."""
    with contextlib.suppress(_Busy), _exclusive(repository):
        _give_back(repository)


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


def _give_back(repository: Repository) -> None:
    ticket = _ticket(repository)
    if not ticket.exists():
        return
    start = msgspec.json.decode(ticket.read_bytes(), type=_Start)
    _wait_for_git(repository)
    # Anywhere else, the user has moved on since the kill, and that is where they want to be.
    if _head(repository) in start.visited:
        apply_pins(repository, Pins("HEAD", start.pinned))
        for path, head in start.heads.items():
            if (repository.root / path / ".git").exists():
                _switch(Repository(repository.root / path), head)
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
