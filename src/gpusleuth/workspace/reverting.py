"""Work out what reverting commits changes at a later commit. Nothing is written to a repository."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from gpusleuth.git import Repository
from gpusleuth.records import Record

_PLAIN_FILE_MODES = ("100644", "100755")
_SUBMODULE_MODE = "160000"
#: `git merge-file` exits with the number of conflicts, up to this; more means an error.
_MOST_CONFLICTS = 127


class Revert(Record, frozen=True):
    """Take back the change from `parent` to `commit`, in the submodule at `path` or at the top."""

    commit: str
    parent: str
    path: str = ""
    #: Files to leave as they are.
    leaving: tuple[str, ...] = ()


class File(NamedTuple):
    """`blob` is the id of its content, or the content itself where no commit has it."""

    mode: str
    blob: str | bytes


@dataclass
class Reverted:
    #: The files that differ from the commit's; None for one that is deleted.
    files: dict[str, File | None] = field(default_factory=dict)
    #: The files in which later changes stood in the way. Those changes are kept.
    conflicts: list[str] = field(default_factory=list)


class FileChange(NamedTuple):
    before: File | None
    after: File | None
    new_path: str


def revert(repository: Repository, commit: str, reverts: Sequence[Revert]) -> Reverted:
    """`reverts` come oldest first. One that `commit` does not descend from is left out."""
    result = Reverted()
    for one in reversed(reverts):
        if repository.is_ancestor(one.commit, commit):
            _revert_one(repository, commit, one, result)
    return result


def apply(repository: Repository, reverted: Reverted) -> None:
    """To the index and the files of a checkout that is ours."""
    if not reverted.files:
        return
    committed = repository.text("write-tree")
    rows = []
    for path, file in reverted.files.items():
        if file is None:
            rows.append(f"0 {'0' * len(committed)}\t{path}\0")
            continue
        blob = file.blob
        if isinstance(blob, bytes):
            blob = repository.run("hash-object", "-w", "--stdin", stdin=blob).text.strip()
        rows.append(f"{file.mode} {blob}\t{path}\0")
    repository.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)))
    wanted = repository.text("write-tree")
    # From the commit's own index, git also deletes the files that the revert takes away.
    repository.run("read-tree", "--reset", committed)
    repository.run("read-tree", "--reset", "-u", wanted)


def _revert_one(repository: Repository, commit: str, one: Revert, result: Reverted) -> None:
    later = changes_between(repository, one.commit, commit, "--find-renames")
    for path, change in changes_between(repository, one.parent, one.commit, "--no-renames").items():
        since = later.get(path, FileChange(change.after, change.after, path))
        now = result.files.get(since.new_path, since.after)
        if now == change.before or path in one.leaving:
            continue
        versions = (now, change.after, change.before)
        if any(file and file.mode == _SUBMODULE_MODE for file in versions):
            result.conflicts.append(path)
        elif now == change.after:
            result.files[since.new_path] = change.before
        else:
            merged, is_whole = merge(repository, *versions)
            if merged != now:
                result.files[since.new_path] = merged
            if not is_whole:
                result.conflicts.append(since.new_path)


def changes_between(
    repository: Repository, before: str, after: str, renames: str
) -> dict[str, FileChange]:
    """By each file's path in `before`."""
    words = iter(repository.paths("diff-tree", "-r", "-z", renames, before, after))
    changes = {}
    for header in words:
        old_mode, new_mode, old_blob, new_blob, status = header.removeprefix(":").split()
        path = next(words)
        changes[path] = FileChange(
            None if status == "A" else File(old_mode, old_blob),
            None if status == "D" else File(new_mode, new_blob),
            next(words) if status.startswith("R") else path,
        )
    return changes


def merge(
    repository: Repository, now: File | None, base: File | None, wanted: File | None
) -> tuple[File | None, bool]:
    """Make the change from `base` to `wanted` in `now`. Also returns whether all of it applied."""
    if now is None or base is None or wanted is None:
        return now, False
    if any(file.mode not in _PLAIN_FILE_MODES for file in (now, base, wanted)):
        return now, False
    contents = [_content(repository, file) for file in (now, base, wanted)]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, str(number)) for number in range(3)]
        for copy, content in zip(copies, contents, strict=True):
            copy.write_bytes(content)
        merged = repository.run("merge-file", "-p", *copies, check=False)
        conflicts = merged.status
        if conflicts > _MOST_CONFLICTS:
            return now, False
        content, is_whole = merged.stdout, True
        if conflicts:
            partly = repository.run("merge-file", "-p", "--ours", *copies).stdout
            content, is_whole = _merge_single_lines(partly, *contents[1:])
    mode = wanted.mode if now.mode == base.mode else now.mode
    return File(mode, now.blob if content == contents[0] else content), is_whole


def _merge_single_lines(partly: bytes, base: bytes, wanted: bytes) -> tuple[bytes, bool]:
    """To git, changes of neighbouring lines conflict. Change back each line that is still there."""
    lines, old, new = (text.splitlines(keepends=True) for text in (partly, base, wanted))
    is_whole = True
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            continue
        if end - start != new_end - new_start:
            is_whole = False
            continue
        for line, replacement in zip(old[start:end], new[new_start:new_end], strict=True):
            if lines.count(line) == old.count(line) == 1:
                lines[lines.index(line)] = replacement
            else:
                is_whole = False
    return b"".join(lines), is_whole


def _content(repository: Repository, file: File) -> bytes:
    if isinstance(file.blob, bytes):
        return file.blob
    return repository.run("cat-file", "blob", file.blob).stdout
