"""A pull request as the rules see it, whichever source it came from."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gpusleuth.formats import patches
from gpusleuth.formats.patches import Edit, FilePatch
from gpusleuth.records import Record
from gpusleuth.review.change.snapshot import Snapshot

#: Modes of a symbolic link and of a submodule.
NOT_A_FILE = ("120000", "160000")


@dataclass(frozen=True)
class ChangedFile:
    """`text` is None unless the file is text that rules may read: not vendored, gone or huge."""

    patch: FilePatch
    text: bytes | None = None
    #: Makes the hunks that `patch` came without.
    late_patch: Callable[[], FilePatch] | None = None

    @property
    def path(self) -> str:
        return self.patch.path

    @property
    def is_new(self) -> bool:
        return self.patch.old_path is None

    @functools.cached_property
    def full_patch(self) -> FilePatch:
        return self.late_patch() if self.late_patch else self.patch

    @property
    def edits(self) -> list[Edit]:
        return self.full_patch.changes.edits

    @functools.cached_property
    def added(self) -> dict[int, bytes]:
        """Added and changed lines, by their number in the head."""
        return {
            number: line for edit in self.edits for number, line in enumerate(edit.added, edit.line)
        }

    @functools.cached_property
    def anchors(self) -> list[int]:
        """Lines that can carry a comment, best first: changed ones, then those by a deletion."""
        if self.patch.deleted:
            return []
        shown = self.full_patch.changes.new_lines
        gaps = [edit.line for edit in self.edits if not edit.added]
        beside = [number for gap in gaps for number in (gap, gap - 1) if number in shown]
        written = sorted(self.added, key=lambda number: not self.added[number].strip())
        return [*written, *beside] or [1]

    @property
    def anchor(self) -> int | None:
        return self.anchors[0] if self.anchors else None

    @property
    def old_text(self) -> bytes:
        return patches.undo(patches.split_lines(self.text or b""), self.edits)


@dataclass(frozen=True)
class PullCommit:
    sha: str
    subject: str
    paths: Sequence[str]
    is_merge: bool
    diff: Callable[[], bytes]


class Check(Record, frozen=True):
    name: str
    bucket: str


class User(Record, frozen=True):
    login: str = ""


class Comment(Record, frozen=True):
    """An inline comment in GitHub's form. A deleted account's has no user."""

    id: int
    user: User | None = None
    body: str | None = None
    path: str = ""
    in_reply_to_id: int | None = None


@dataclass(frozen=True)
class PullRequest:
    """`description` is None when none was supplied, which is not the same as an empty one."""

    head: Snapshot
    files: Mapping[str, ChangedFile]
    commits: Sequence[PullCommit]
    read_base: Callable[[str], bytes | None]
    title: str = ""
    description: str | None = None
    checks: Sequence[Check] = ()
    comments: Sequence[Comment] = ()
    #: For a working copy, whose `head` lasts only as long as the review: the commit it is on.
    checked_out: str | None = None

    @functools.cached_property
    def touched(self) -> dict[str, ChangedFile]:
        """Like `files`, with a renamed file under both of its paths."""
        old = {file.patch.old_path: file for file in self.files.values() if file.patch.old_path}
        return {**old, **self.files}
