"""The folder that a CI job prepares beside a checkout of the pull request's head."""

import functools
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.formats import patches
from gpusleuth.formats.patches import FilePatch
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.review import globs
from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.change.pull_request import (
    NOT_A_FILE,
    ChangedFile,
    Check,
    Comment,
    PullCommit,
    PullRequest,
)
from gpusleuth.review.change.snapshot import Snapshot, is_text, read_objects
from gpusleuth.review.profile import Profile

MAX_PART_BYTES = 1 << 30

_REMEDY = "Check out the pull request's head and make the bundle again."
_MERGE_SUBJECT = re.compile(r"Merge (commit|branch|remote-tracking|pull request|tag) ")

T = TypeVar("T")
ObjectId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{7,64}\Z")]


class _Listed(Record, frozen=True):
    path: str


class _Meta(Record, frozen=True, rename="camel"):
    head_ref_oid: ObjectId
    files: list[_Listed]
    title: str = ""
    body: str | msgspec.UnsetType | None = msgspec.UNSET
    base_ref_name: str = ""


class _Commit(Record, frozen=True, rename="camel"):
    sha: ObjectId
    subject: str
    paths: list[str]
    diff_path: str


class Bundle:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self.repository = repository
        self._folder = folder.resolve()
        self._meta = self._json("meta.json", _Meta)
        head = repository.find_commit(self._meta.head_ref_oid)
        if head is None:
            raise _disagrees(f"its head {self._meta.head_ref_oid[:12]} is not in the repository")
        self.head = head
        self._snapshot = Snapshot(repository, head)
        self._patches = {p.path: p for p in patches.parse(self._part("diff.patch").read_bytes())}
        self._verify_file_list()

    def read_base(self, path: str) -> bytes | None:
        """From the base branch if it was fetched, or else by undoing the diff."""
        branch = self._meta.base_ref_name
        for ref in (f"refs/remotes/origin/{branch}", f"refs/heads/{branch}"):
            if (base := self.repository.find_commit(ref)) and base != self.head:
                return self.repository.read_file(base, path)
        for patch in self._patches.values():
            if patch.old_path == path:
                return ChangedFile(patch, self._snapshot.read(patch.path)).old_text
        return None if path in self._patches else self._snapshot.read(path)

    def load(self, profile: Profile) -> PullRequest:
        self._verify_checkout(profile.perimeter)
        body = self._meta.body
        return PullRequest(
            head=self._snapshot,
            files=self._files(profile),
            commits=self._commits(),
            read_base=functools.partial(self._read_trusted, profile.perimeter),
            title=self._meta.title,
            description=None if body is msgspec.UNSET else body or "",
            checks=self._json("checks.json", list[Check]),
            comments=self._json("prev_comments.json", list[Comment]),
        )

    def _read_trusted(self, perimeter: tuple[str, ...], path: str) -> bytes | None:
        """CI puts the default branch's copy of a perimeter file into the checkout."""
        copy = self.repository.root / path
        # A link, or the head's own text, is the pull request's doing and not CI's.
        if globs.matches(path, perimeter) and _inside(self.repository.root, path) == copy:
            data = copy.read_bytes()
            if data.splitlines() != (self._snapshot.read(path) or b"").splitlines():
                return data
        return self.read_base(path)

    def _part(self, name: str) -> Path:
        part = _inside(self._folder, name)
        if part is None:
            raise InputError(f"The bundle {self._folder} has no file {quote(name)}.", _REMEDY)
        if part.stat().st_size > MAX_PART_BYTES:
            raise InputError(f"{part} is over the limit of 1 GiB.", "Review it with --base.")
        return part

    def _json(self, name: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self._part(name).read_text("utf-8-sig"), type=shape)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The bundle's {name} cannot be read: {error}", _REMEDY) from None

    def _verify_file_list(self) -> None:
        listed = {file.path for file in self._meta.files}
        in_diff = {*self._patches, *(p.old_path for p in self._patches.values() if p.old_path)}
        if outside := [p for p in listed | in_diff if {"", "..", ".git"} & set(p.split("/"))]:
            raise InputError(
                f"The bundle names {quote(min(outside))}, outside the checkout.", _REMEDY
            )
        # JSON cannot spell a name that is not UTF-8, so such names cannot be compared.
        unpaired = (listed - in_diff) | (self._patches.keys() - listed)
        if odd := [path for path in unpaired if "\\x" not in path and "\ufffd" not in path]:
            what = f"only one of meta.json and diff.patch has {quote(min(odd))}"
            raise InputError(f"The bundle is incomplete: {what}.", _REMEDY)

    def _verify_checkout(self, perimeter: tuple[str, ...]) -> None:
        # `--numstat` compares contents; `--name-only` would trust stale times in the index.
        command = ("diff-index", "--numstat", "-z", "--ignore-submodules=dirty", self.head, "--")
        for row in self.repository.paths(*command):
            if not globs.matches(path := row.split("\t", 2)[2], perimeter):
                raise _disagrees(f"{quote(path)} is not as it is at {self.head[:12]}")

    def _files(self, profile: Profile) -> dict[str, ChangedFile]:
        entries = self._snapshot.entries
        for path, patch in self._patches.items():
            entry = entries.get(path)
            if patch.deleted != (entry is None) or (
                entry and not entry.blob.startswith(patch.new_blob)
            ):
                raise _disagrees(f"diff.patch describes another version of {quote(path)}")
        readable = {
            path: entries[path].blob
            for path in self._patches.keys() & entries.keys()
            if entries[path].mode not in NOT_A_FILE and not profile.is_vendored(path)
        }
        blobs = read_objects(self.repository, readable.values())
        texts = {path: blobs[blob] for path, blob in readable.items() if blob in blobs}
        for path in texts:
            if globs.matches(path, profile.perimeter):
                self._verify_pr_source(path, texts[path])
        return {path: self._file(patch, texts.get(path)) for path, patch in self._patches.items()}

    def _verify_pr_source(self, path: str, at_head: bytes) -> None:
        places = (self._folder / "pr-source", self._folder.parent / "pr-source")
        copy = next(filter(None, (_inside(place, path) for place in places)), None)
        if copy is None:
            raise InputError(f"The bundle is incomplete: pr-source lacks {quote(path)}.", _REMEDY)
        if copy.read_bytes().splitlines() != at_head.splitlines():
            raise _disagrees(f"pr-source has another version of {quote(path)}")

    def _file(self, patch: FilePatch, data: bytes | None) -> ChangedFile:
        if data is None or patch.binary or not is_text(data):
            return ChangedFile(patch)
        file = ChangedFile(patch, data)
        lines = dict(enumerate(patches.split_lines(data), 1))
        for number, line in patch.changes.new_lines.items():
            if lines.get(number, b"\0").rstrip(b"\r\n") != line.rstrip(b"\r\n"):
                raise _disagrees(f"line {number} of {quote(patch.path)} differs in diff.patch")
        if not patch.changes.complete or not self._undoes_to_old_blob(file):
            what = f"diff.patch is cut short in {quote(patch.path)}"
            raise InputError(f"The bundle is incomplete: {what}.", _REMEDY)
        return file

    def _undoes_to_old_blob(self, file: ChangedFile) -> bool:
        """A diff that lost whole hunks is well formed, but no longer leads back to its base."""
        old = file.old_text
        if not file.patch.old_blob.strip("0"):
            return not (file.is_new and file.patch.old_blob and old)
        algorithm = "sha1" if len(self.head) == 40 else "sha256"
        blob = hashlib.new(algorithm, b"blob %d\0%s" % (len(old), old)).hexdigest()
        return blob.startswith(file.patch.old_blob) or b"\r" in old + file.patch.body

    def _commits(self) -> list[PullCommit]:
        listed = self._json("commits.json", list[_Commit])
        if self._patches and not listed:
            raise InputError("The bundle is incomplete: commits.json lists no commit.", _REMEDY)
        merges = self._merges(listed)
        return [
            PullCommit(
                c.sha, c.subject, c.paths, c.sha in merges, self._part(c.diff_path).read_bytes
            )
            for c in listed
        ]

    def _merges(self, commits: Iterable[_Commit]) -> set[str]:
        """A shallow checkout lacks most commits, and then only the subject can tell."""
        objects = read_objects(self.repository, (commit.sha for commit in commits))
        return {
            commit.sha
            for commit in commits
            if (
                objects[commit.sha].partition(b"\n\n")[0].count(b"\nparent ") > 1
                if commit.sha in objects
                else _MERGE_SUBJECT.match(commit.subject)
            )
        }


def _inside(folder: Path, name: str) -> Path | None:
    """The regular file of that name, unless `..` or a link leads out of the folder."""
    if "\0" in name:
        return None
    path = Path(os.path.realpath(folder / name))
    return path if path.is_relative_to(folder.resolve()) and path.is_file() else None


def _disagrees(detail: str) -> InputError:
    return InputError(f"The bundle disagrees with the checkout: {detail}.", _REMEDY)
