"""A commit's change as hunks, each of which can be read, and taken back, by itself."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpusleuth.formats import patches
from gpusleuth.git import PLAIN_DIFF, Repository
from gpusleuth.review.change.lexing import is_cpp
from gpusleuth.spaces.commits.source_text import SourceText, read_blobs
from gpusleuth.workspace.drafts import Files, files_in
from gpusleuth.workspace.reverting import File

SUBMODULE_MODE = "160000"

_LINES_SHOWN = 40
_CONDITION = re.compile(r"\s*#\s*(if|el)")
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S""")


@dataclass(frozen=True, eq=False)
class Hunk:
    """With no `written`, the file's name, mode or whole content changes."""

    file: patches.FilePatch
    written: patches.Hunk | None
    before: SourceText
    after: SourceText

    @property
    def path(self) -> str:
        return self.file.path

    @cached_property
    def lines(self) -> list[int]:
        """In the commit's numbering, code first. For a deletion, the line that now stands there."""
        changed = sorted((not code.strip(), number) for _, number, code in self._changed)
        return [number for _, number in changed] or [1]

    @cached_property
    def removed(self) -> list[str]:
        return [code for sign, _, code in self._changed if sign == "-" and code.strip()]

    @cached_property
    def added(self) -> list[str]:
        return [code for sign, _, code in self._changed if sign == "+" and code.strip()]

    @cached_property
    def guarded(self) -> list[str]:
        """The lines that depend on a preprocessor condition which it changes."""
        conditions = (
            n for sign, n, code in self._changed if sign == "+" and _CONDITION.match(code)
        )
        return [line for number in conditions for line in _up_to_endif(self.after.code[number:])]

    @cached_property
    def changes_code(self) -> bool:
        """Its context counts too, since a comment that is opened or closed changes that."""
        if self.written is None:
            return True
        old = self.before.code[self.old_span]
        new = self.after.code[self.new_span]
        if is_cpp(self.path, self.after.content):
            return _TOKEN.findall("\n".join(old)) != _TOKEN.findall("\n".join(new))
        return list(filter(None, old)) != list(filter(None, new))

    @cached_property
    def functions(self) -> list[str]:
        owners = self.after.owners if self.written else []
        named = (owners[number - 1] for number in self.lines if number <= len(owners))
        return list(dict.fromkeys(filter(None, named)))

    @property
    def text(self) -> str:
        if (hunk := self.written) is None:
            return ""
        ranges = f"@@ -{hunk.old_start},{hunk.old_length} +{hunk.new_start},{hunk.new_length} @@"
        header = f"{ranges} {hunk.heading.decode(errors='replace')}".rstrip()
        body = b"".join(hunk.lines[: _LINES_SHOWN - 1]).decode(errors="replace")
        return f"{header}\n{body}"

    @property
    def old_span(self) -> slice:
        assert self.written is not None
        return _span(self.written.old_start, self.written.old_length)

    @property
    def new_span(self) -> slice:
        assert self.written is not None
        return _span(self.written.new_start, self.written.new_length)

    @cached_property
    def _changed(self) -> list[tuple[str, int, str]]:
        """Each line's sign, its number after the commit, and its code."""
        if self.written is None:
            return []
        changed, old, new = [], self.old_span.start, self.new_span.start
        for sign in (chr(line[0]) for line in self.written.lines):
            if sign == "-":
                changed.append((sign, new + 1, "".join(self.before.code[old : old + 1])))
            elif sign == "+":
                changed.append((sign, new + 1, "".join(self.after.code[new : new + 1])))
            old += sign in "- "
            new += sign in "+ "
        return changed


class Change:
    def __init__(self, repository: Repository, before: str, after: str) -> None:
        self.repository = repository
        self.before, self.after = before, after

    @cached_property
    def files(self) -> list[patches.FilePatch]:
        options = ("--find-renames", "--full-index", "--unified=3", "--inter-hunk-context=0")
        settings = ("-c", "diff.suppressBlankEmpty=false")
        arguments = (*settings, "diff", *PLAIN_DIFF, *options, self.before, self.after, "--")
        return patches.parse(self.repository.run(*arguments).stdout)

    @cached_property
    def hunks(self) -> list[Hunk]:
        texts = [file for file in self.files if file.body and file.mode != SUBMODULE_MODE]
        blobs = (blob for file in texts for blob in (file.old_blob, file.new_blob))
        contents = read_blobs(self.repository, (blob for blob in blobs if blob.strip("0")))
        return [hunk for file in self.files for hunk in self._hunks_of(file, contents)]

    def taking_back(self, unwanted: Collection[Hunk]) -> Files:
        """What turns the commit into one without those hunks."""
        by_file: dict[patches.FilePatch, list[Hunk]] = defaultdict(list)
        for hunk in self.hunks:
            if hunk in unwanted:
                by_file[hunk.file].append(hunk)
        gone: dict[str, File | None] = {}
        back: dict[str, File | None] = {}
        for file, hunks in by_file.items():
            old, new = self._old_files.get(file.old_path or ""), self._new_files.get(file.path)
            path, edited = file.path, [hunk for hunk in hunks if hunk.written]
            if old is None or new is None or file.deleted or not _has_text(file):
                gone[path] = None
                back |= {file.old_path or "": old} if old else {}
                continue
            mode, blob = new
            if len(edited) < len(hunks):
                gone[path] = None
                path, mode = file.old_path or path, old.mode
            back[path] = File(mode, _without(edited) if edited else blob)
        return gone | back

    def _hunks_of(self, file: patches.FilePatch, contents: dict[str, bytes]) -> Iterator[Hunk]:
        before = SourceText(file.path, contents.get(file.old_blob, b""))
        after = SourceText(file.path, contents.get(file.new_blob, b""))
        is_edited = _has_text(file) and file.old_path is not None and not file.deleted
        old = self._old_files.get(file.old_path or "")
        is_moved = file.old_path != file.path or (old is not None and old.mode != file.mode)
        if not _has_text(file) or (is_edited and is_moved):
            yield Hunk(file, None, before, after)
        if _has_text(file):
            yield from (Hunk(file, written, before, after) for written in file.hunks())

    @cached_property
    def _old_files(self) -> dict[str, File]:
        return files_in(self.repository, self.before)

    @cached_property
    def _new_files(self) -> dict[str, File]:
        return files_in(self.repository, self.after)


def _up_to_endif(lines: Sequence[str]) -> Iterator[str]:
    depth = 0
    for line in lines:
        if directive := re.match(r"\s*#\s*(if|endif)", line):
            depth += 1 if directive[1] == "if" else -1
        if depth < 0:
            return
        yield line


def _has_text(file: patches.FilePatch) -> bool:
    return bool(file.body) and file.mode != SUBMODULE_MODE


def _span(start: int, length: int) -> slice:
    """An empty range names the line before it."""
    first = start - 1 if length else start
    return slice(first, first + length)


def _without(hunks: Sequence[Hunk]) -> bytes:
    old = patches.split_lines(hunks[0].before.content)
    lines = patches.split_lines(hunks[0].after.content)
    for hunk in reversed(hunks):
        lines[hunk.new_span] = old[hunk.old_span]
    return b"".join(lines)
