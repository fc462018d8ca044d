"""Read what `--pin`, `--copy` and `--patch` name. A run keeps it as it was at the start."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.git import PLAIN_DIFF, Repository
from gpusleuth.units import size
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.overlay import Copy, Patch, Pin

_MOST_COPIED_BYTES = 20 << 20


def from_root(repository: Repository, typed: str, flag: str) -> str:
    """A path may be typed from the current folder, as with git, or from the root."""
    here = Path(os.path.abspath(typed))
    here = here.parent.resolve() / here.name
    if here.is_relative_to(repository.root) and (here.exists() or os.path.isabs(typed)):
        return str(here.relative_to(repository.root))
    return recipes.inside_checkout(typed, flag)


def pin_for(repository: Repository, typed: str, ends: Sequence[str], *, is_flag: bool) -> Pin:
    """With no `REV:`, from the first of the `ends` that has the path."""

    def has(commit: str, path: str) -> bool:
        return bool(repository.text("ls-tree", "--name-only", commit, "--", path))

    def plain(path: str) -> str:
        is_typed_here = is_flag and path
        return from_root(repository, path, "--pin") if is_typed_here else path or "."

    revision, colon, rest = typed.partition(":")
    if colon and revision and not any(has(end, plain(typed)) for end in ends):
        pin = Pin(repository.resolve(revision), plain(rest))
        if has(pin.commit, pin.path):
            return pin
        raise InputError(
            f"--pin {typed}: {revision} has no such file or folder.",
            f"`git ls-tree -r --name-only {revision}` lists what it has.",
        )
    path = plain(typed)
    for end in ends:
        if has(end, path):
            return Pin(end, path)
    which = "the bad end has no" if len(ends) == 1 else "neither end has"
    raise InputError(
        f"--pin {path}: {which} such file or folder.",
        "Name a committed path of the top repository. --pin REV:PATH takes it from another "
        "commit, and --copy PATH from your working copy.",
    )


def copies_of(repository: Repository, paths: Sequence[str]) -> tuple[Copy, ...]:
    copies, total = {}, 0
    for name in (name for path in paths for name in _files_under(repository, path)):
        file = repository.root / name
        total += file.lstat().st_size
        if total > _MOST_COPIED_BYTES:
            raise InputError(
                f"--copy names more than {size(_MOST_COPIED_BYTES)} of files.",
                "Copy only the sources, and have the test read large data by its absolute path.",
            )
        if file.is_symlink():
            copies[name] = Copy(name, "120000", os.fsencode(os.readlink(file)))
        else:
            mode = "100755" if file.stat().st_mode & 0o100 else "100644"
            copies[name] = Copy(name, mode, file.read_bytes())
    return tuple(copies.values())


def _files_under(repository: Repository, path: str) -> Iterator[str]:
    """In a folder, what git ignores is build output, unless the folder holds nothing else."""
    place = repository.root / path
    if place.is_file() or place.is_symlink():
        yield path
        return
    found = []
    if place.is_dir() and ".git" not in Path(path).parts:
        listing = ("ls-files", "-z", "--cached", "--others")
        inside = Repository(place)
        names = inside.paths(*listing, "--exclude-standard") or inside.paths(*listing)
        found = [name for name in names if (place / name).is_file() or (place / name).is_symlink()]
    if not found:
        raise InputError(
            f"--copy {path}: your working copy has no file there.",
            "Name a file or a folder inside the checkout.",
        )
    yield from (os.path.normpath(os.path.join(path, name)) for name in found)


def patch_for(repository: Repository, typed: str) -> Patch:
    file = next((f for f in (Path(typed), repository.root / typed) if f.is_file()), None)
    if file:
        patch = Patch(str(file.resolve()), _as_git_wrote_it(file.read_bytes()))
    elif sha := repository.find_commit(typed):
        shown = ("log", "-1", "--format=", "--patch", "--first-parent", "--binary", "--full-index")
        patch = Patch(sha, repository.run(*shown, "--unified=3", *PLAIN_DIFF, sha, "--").stdout)
    else:
        raise InputError(
            f"--patch {typed}: there is no such file or commit.",
            "Give a file that `git diff` wrote, or the commit that has the fix.",
        )
    read = repository.run("apply", "--numstat", stdin=patch.diff, check=False)
    if read.status:
        why = read.error_text.removeprefix("error: ").partition("\n")[0]
        raise InputError(
            f"--patch {typed} holds no patch that git can read: {why}.",
            "Write it with `git diff` or `git format-patch`.",
        )
    return patch


def _as_git_wrote_it(diff: bytes) -> bytes:
    """An editor may have changed its line endings, which shows in the headers."""
    diff = diff.removeprefix(codecs.BOM_UTF8)
    if re.search(rb"(?m)^\+\+\+ .*\r\n@@ ", diff):
        diff = diff.replace(b"\r\n", b"\n")
    return diff if diff.endswith(b"\n") else diff + b"\n"
