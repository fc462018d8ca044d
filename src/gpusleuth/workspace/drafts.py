"""Make trees and commits that no history has, without touching a checkout or its index."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from gpusleuth import process, storage
from gpusleuth.git import Repository
from gpusleuth.workspace.reverting import File

#: By path. None deletes the file.
Files = Mapping[str, File | None]

# With these fixed, the same files always give the same commit.
_SIGNATURE = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "gpusleuth"), ("EMAIL", ""), ("DATE", "@1000000000 +0000"))
}


class Draft:
    """A tree that is being edited, in an index of its own."""

    def __init__(self, repository: Repository, scratch: Path, start: str) -> None:
        self.repository = repository
        self._scratch = scratch
        self.reset(start)

    def git(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> process.Output:
        env = {"GIT_INDEX_FILE": str(self._scratch / "index"), "GIT_LITERAL_PATHSPECS": "1"}
        settings = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
        return self.repository.run(*settings, *arguments, stdin=stdin, check=check, env=env)

    def reset(self, tree: str) -> None:
        self.git("read-tree", tree)
        self._id_length = len(tree)

    def put(self, files: Files) -> None:
        contents = [f.blob for f in files.values() if f and isinstance(f.blob, bytes)]
        blobs = dict(zip(contents, self._stored(contents), strict=True))
        rows = [f"0 {'0' * self._id_length}\t{path}\0" for path, f in files.items() if f is None]
        for path, file in files.items():
            if file:
                blob = blobs[file.blob] if isinstance(file.blob, bytes) else file.blob
                rows.append(f"{file.mode} {blob}\t{path}\0")
        self.git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)))

    def tree(self) -> str:
        # A partial clone fetches what is missing when the tree is checked out.
        return self.git("write-tree", "--missing-ok").text.strip()

    def _stored(self, contents: list[bytes]) -> list[str]:
        if not contents:
            return []
        names = [self._scratch / str(number) for number in range(len(contents))]
        for name, content in zip(names, contents, strict=True):
            name.write_bytes(content)
        listing = b"\n".join(map(os.fsencode, names))
        written = self.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing)
        return written.text.split()


@contextlib.contextmanager
def draft_of(repository: Repository, start: str) -> Iterator[Draft]:
    """`start` is the full id of a commit or a tree. New objects go into `repository`."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Draft(repository, Path(scratch), start)


def files_in(repository: Repository, tree: str, *paths: str) -> dict[str, File]:
    rows = repository.paths("--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", *paths)
    split = (row.partition("\t") for row in rows)
    return {path: File(*facts.split()[::2]) for facts, _, path in split}


def store_of(origin: Repository) -> Repository:
    """Where the commits that were made for a checkout are kept. It may not exist."""
    return Repository(storage.space_for(origin.root) / "made.git")


def open_store(origin: Repository, *lenders: Repository) -> Repository:
    """The same, able to read the objects of `origin` and the `lenders`."""
    store = store_of(origin)
    store.root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{store.root}.lock"):
        object_format = origin.text("rev-parse", "--show-object-format")
        store.run("init", "-q", "--bare", "--template=", f"--object-format={object_format}")
        for lender in (origin, *lenders):
            borrow_objects(store.root, lender)
    return store


def commit_with(store: Repository, parent: str, files: Files) -> str:
    with draft_of(store, parent) as draft:
        draft.put(files)
        arguments = ("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Made for a bisect")
        return store.run(*arguments, draft.tree(), env=_SIGNATURE).text.strip()


def borrow_objects(git_dir: Path, source: Repository) -> None:
    alternates = git_dir / "objects" / "info" / "alternates"
    known = alternates.read_bytes().splitlines() if alternates.exists() else []
    if (objects := os.fsencode(source.git_path("objects").resolve())) not in known:
        still_there = [folder for folder in known if os.path.isdir(folder)]
        alternates.write_bytes(b"\n".join([*still_there, objects, b""]))
