"""The files of one commit, read from git's objects: no link is followed and no filter runs."""

import functools
import io
from collections.abc import Iterable
from dataclasses import dataclass

from gpusleuth.formats.patches import path_text
from gpusleuth.git import Repository

MAX_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str


@dataclass(frozen=True)
class Snapshot:
    repository: Repository
    commit: str

    def read(self, path: str) -> bytes | None:
        return self.repository.read_file(self.commit, path)

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        return self._list("-r")

    def read_folder(self, folder: str, suffix: str) -> dict[str, bytes]:
        """The files directly in `folder` whose names end in `suffix`."""
        listed = self._list(paths=[f"{folder.rstrip('/')}/"] if folder else [])
        wanted = {path: entry.blob for path, entry in listed.items() if path.endswith(suffix)}
        blobs = read_objects(self.repository, wanted.values())
        return {path: blobs[blob] for path, blob in wanted.items() if blob in blobs}

    def grep(self, pattern: str, pathspecs: Iterable[str]) -> list[tuple[str, bytes]]:
        """Each line that matches an extended regular expression, after its file's path."""
        plain = ("--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
        search = ("grep", "-zIE", *plain, "-e", pattern, self.commit, "--", *pathspecs)
        output = self.repository.run(*search, check=False).stdout
        rows = (row.partition(b"\0") for row in output.split(b"\n")[:-1])
        return [(path_text(place.partition(b":")[2]), line) for place, _, line in rows]

    def _list(self, *options: str, paths: Iterable[str] = ()) -> dict[str, Entry]:
        command = ("--literal-pathspecs", "ls-tree", "-z", *options, self.commit, "--", *paths)
        entries = {}
        for row in self.repository.run(*command).stdout.split(b"\0")[:-1]:
            facts, _, name = row.partition(b"\t")
            mode, _, blob = facts.decode().split()
            entries[path_text(name)] = Entry(mode, blob)
        return entries


def read_objects(repository: Repository, ids: Iterable[str]) -> dict[str, bytes]:
    """By full id. Objects that are missing, or larger than `MAX_FILE_BYTES`, are left out."""
    listed = repository.run("cat-file", "--batch-check", stdin=_one_a_line(set(ids))).text
    rows = [row.split() for row in listed.splitlines()]
    sizes = {row[0]: int(row[2]) for row in rows if len(row) == 3}
    small = [name for name, size in sizes.items() if size <= MAX_FILE_BYTES]
    stream = io.BytesIO(repository.run("cat-file", "--batch", stdin=_one_a_line(small)).stdout)
    objects = {}
    for name in small:
        stream.readline()
        objects[name] = stream.read(sizes[name])
        stream.readline()
    return objects


def is_text(data: bytes) -> bool:
    """Git's own test."""
    return b"\0" not in data[:8000]


def _one_a_line(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
