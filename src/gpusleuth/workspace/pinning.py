"""Write commits' files into the user's own checkout, keeping whatever no commit holds."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.custody import Custody
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.safekeeping import Keeper
from gpusleuth.workspace.overlay import Copy, Overlay, tree_with
from gpusleuth.workspace.recipe import is_under

KEPT_NOTICE = "--pin replaced uncommitted work"

_SUBMODULE_MODE = "160000"

#: Pairs of a path and the id of a blob.
_Versions = set[tuple[str, str]]


class Pins(Record, frozen=True):
    """Paths to take from `commit`, which may also be a tree."""

    commit: str = ""
    paths: tuple[str, ...] = ()


def pins_for(repository: Repository, overlay: Overlay) -> Pins:
    """What lays the overlay over the commit that is checked out."""

    def is_there(copy: Copy) -> bool:
        file = repository.root / copy.path
        if file.is_symlink():
            return os.fsencode(os.readlink(file)) == copy.content
        return file.is_file() and file.read_bytes() == copy.content

    # The user's own file stays as it is, or unpinning would take it away.
    copies = tuple(copy for copy in overlay.copies if not is_there(copy))
    overlay = Overlay(overlay.pins, copies, patches=overlay.patches)
    if not overlay:
        return Pins()
    head, pinned = repository.resolve("HEAD"), overlay.paths
    tree = tree_with(repository, head, overlay)
    changed = [path for path in repository.changed_paths(head, tree) if not is_under(path, pinned)]
    return Pins(tree, (*pinned, *changed))


def pin(repository: Repository, pins: Pins, keeper: Keeper) -> None:
    _keep_uncommitted(repository, pins, keeper)
    _restore(repository, pins)


def unpin(repository: Repository, pins: Pins, keeper: Keeper) -> None:
    _keep_uncommitted(repository, pins, keeper)
    _restore(repository, Pins("HEAD", pins.paths))


def _restore(repository: Repository, pins: Pins) -> None:
    for path in pins.paths:
        # Restoring from HEAD has nothing to do where neither side has the path.
        source = f"--source={pins.commit}"
        repository.run("restore", source, "-SW", "--", path, check=pins.commit != "HEAD")


def files_under(repository: Repository, pins: Pins) -> list[str]:
    """The absolute paths that pinning writes."""
    return [str(repository.root / name) for name, _ in _committed(repository, pins.commit, pins)]


@contextlib.contextmanager
def way_cleared(
    repository: Repository, target: str, keeper: Keeper, custody: Custody, *, all_edits: bool
) -> Iterator[None]:
    """Around a checkout of `target`. `all_edits` also undoes the edits that it could carry over."""
    root = repository.root.resolve()
    diff = ("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=all")
    moving = set(repository.paths(*diff, "HEAD", target, "--"))
    staged = set(repository.paths(*diff, "--cached"))
    edited = staged.union(repository.paths(*diff))
    if not all_edits:
        edited &= moving
    tags = index_tags(repository)
    edited.update(n for n in moving if tags.get(n, "H") != "H" and _is_file_or_link(root / n))
    obstacles = {name for name in edited if _is_file_or_link(root / name)}
    for name in moving - tags.keys():
        found = set(_in_the_way(root, name)) - tags.keys()
        obstacles.update(path for path in found if not _is_in_other_repository(root, path))
    for name, blob in sorted(_staged(repository, Pins("HEAD", tuple(staged & edited)))):
        keeper.copy_bytes(root / name, repository.run("cat-file", "blob", blob).stdout)
    with custody.altering([str(root / name) for name in moving | obstacles]) as held:
        for name in sorted(obstacles):
            if str(root / name) not in held:
                keeper.copy(root / name)
            (root / name).unlink()
        if edited:
            restore = ("restore", "--source=HEAD", "-SW", "--ignore-skip-worktree-bits")
            from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
            names = b"\0".join(map(os.fsencode, edited))
            repository.run(*restore, *from_stdin, stdin=names, env={"GIT_LITERAL_PATHSPECS": "1"})
        yield


def index_tags(repository: Repository) -> dict[str, str]:
    """`H` is an ordinary file, `S` is skip-worktree, and lower case is assume-unchanged."""
    return {entry[2:]: entry[0] for entry in repository.paths("ls-files", "-z", "-v")}


def _is_in_other_repository(root: Path, name: str) -> bool:
    return any((root / folder / ".git").exists() for folder in Path(name).parents[:-1])


def _keep_uncommitted(repository: Repository, pins: Pins, keeper: Keeper) -> None:
    committed = _committed(repository, "HEAD", pins) | _committed(repository, pins.commit, pins)
    staged = _staged(repository, pins)
    for name, blob in sorted(staged - committed):
        content = repository.run("cat-file", "blob", blob).stdout
        keeper.copy_bytes(repository.root / name, content)
    names = {name for name, _ in committed | staged}
    in_the_way = {found for name in names for found in _in_the_way(repository.root, name)}
    # By content, as `git status` overlooks ignored files and those assumed to be unchanged.
    for version in sorted(_on_disk(repository, in_the_way) - committed - staged):
        keeper.copy(repository.root / version[0])


def _committed(repository: Repository, commit: str, pins: Pins) -> _Versions:
    if not pins.paths or not commit:
        return set()
    found = set()
    for entry in repository.paths("ls-tree", "-r", "-z", commit, "--", *pins.paths):
        facts, _, name = entry.partition("\t")
        mode, _, blob = facts.split()
        if mode != _SUBMODULE_MODE:
            found.add((name, blob))
    return found


def _staged(repository: Repository, pins: Pins) -> _Versions:
    if not pins.paths:
        return set()
    found = set()
    for entry in repository.paths("ls-files", "--stage", "-z", "--", *pins.paths):
        facts, _, name = entry.partition("\t")
        mode, blob, _ = facts.split()
        if mode != _SUBMODULE_MODE:
            found.add((name, blob))
    return found


def _in_the_way(root: Path, name: str) -> list[str]:
    """What git removes to write a file: that file, a file above it, or a folder in its place."""
    for part in (*reversed(Path(name).parents[:-1]), Path(name)):
        if _is_file_or_link(root / part):
            return [str(part)]
    inside = filter(_is_file_or_link, (root / name).rglob("*"))
    return [str(path.relative_to(root)) for path in inside]


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _on_disk(repository: Repository, names: set[str]) -> _Versions:
    links = {name for name in names if (repository.root / name).is_symlink()}
    found = set()
    for name in links:
        target = os.fsencode(os.readlink(repository.root / name))
        found.add((name, repository.run("hash-object", "--stdin", stdin=target).text.strip()))
    if files := sorted(names - links):
        listing = b"".join(_quoted(name) + b"\n" for name in files)
        blobs = repository.run("hash-object", "--stdin-paths", stdin=listing).text.split()
        found.update(zip(files, blobs, strict=True))
    return found


def _quoted(name: str) -> bytes:
    """As git reads a name that may hold a line break."""
    return b'"%b"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(name))
