"""Read unified diffs as bytes. Hunks are parsed on demand, as most of an import's never are."""

import codecs
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

_GIT_SECTION = re.compile(rb"^diff --git ", re.MULTILINE)
_GIT_OR_MERGE_SECTION = re.compile(rb"^diff --(?:git|cc) ", re.MULTILINE)
_PLAIN_SECTION = re.compile(rb"^--- .*\n\+\+\+ .*\n(?=@@ )", re.MULTILINE)
_HUNK = re.compile(
    rb"^(?P<marks>@@+)(?: -(?P<old_start>\d{1,9})(?:,(?P<old_length>\d{1,9}))?)+"
    rb" \+(?P<new_start>\d{1,9})(?:,(?P<new_length>\d{1,9}))? @@+ ?(?P<heading>.*)\n?",
    re.MULTILINE,
)
_HEADER = re.compile(
    rb"^(diff --git|---|\+\+\+|(?:rename|copy) (?:from|to)|index|(?:new|deleted) file mode"
    rb"|new mode|Binary files|GIT binary) (.*?)\r?$",
    re.MULTILINE,
)
_INDEX = re.compile(rb"([0-9a-f]+)\.\.([0-9a-f]+)(?: (\d+))?")
_QUOTED = re.compile(rb'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*)"')


@dataclass(frozen=True)
class Hunk:
    """As written. A merge's has a column of signs for each parent, and the last one's range."""

    old_start: int
    old_length: int
    new_start: int
    new_length: int
    heading: bytes
    sign_columns: int
    #: With their signs and endings.
    lines: list[bytes]


@dataclass
class Edit:
    """A run of changed lines, with their endings. `line` is where it starts in the new file."""

    line: int
    added: list[bytes] = field(default_factory=list)
    removed: list[bytes] = field(default_factory=list)


@dataclass
class Changes:
    edits: list[Edit] = field(default_factory=list)
    #: Added and context lines, by their number in the new file.
    new_lines: dict[int, bytes] = field(default_factory=dict)
    #: Whether each hunk had as many lines as its header says.
    complete: bool = True


@dataclass(frozen=True)
class FilePatch:
    """`old_path` is None for a new file. Blob ids may be abbreviated, or empty."""

    path: str
    old_path: str | None
    deleted: bool = False
    binary: bool = False
    mode: str = ""
    old_blob: str = ""
    new_blob: str = ""
    body: bytes = b""

    def hunks(self) -> Iterator[Hunk]:
        headers = list(_HUNK.finditer(self.body))
        for header, following in itertools.zip_longest(headers, headers[1:]):
            end = following.start() if following else len(self.body)
            yield Hunk(
                old_start=int(header["old_start"]),
                old_length=int(header["old_length"] or 1),
                new_start=int(header["new_start"]),
                new_length=int(header["new_length"] or 1),
                heading=header["heading"],
                sign_columns=len(header["marks"]) - 1,
                lines=split_lines(self.body[header.end() : end]),
            )

    @functools.cached_property
    def changes(self) -> Changes:
        changes = Changes()
        for hunk in self.hunks():
            if hunk.sign_columns == 1:
                _add_changes(hunk, changes)
        return changes


def parse(diff: bytes, *, with_merges: bool = False) -> list[FilePatch]:
    """Text before the first file, such as a mail header, is ignored."""
    section = _GIT_OR_MERGE_SECTION if with_merges else _GIT_SECTION
    if not section.search(diff):
        section = _PLAIN_SECTION
    starts = [found.start() for found in section.finditer(diff)]
    return [_file_patch(diff[a:b]) for a, b in itertools.pairwise([*starts, len(diff)])]


def split_lines(data: bytes) -> list[bytes]:
    """As git counts lines: a lone CR or a form feed does not end one."""
    return io.BytesIO(data).readlines()


def undo(lines: Sequence[bytes], edits: Iterable[Edit]) -> bytes:
    """The file as it was before the edits."""
    pieces: list[bytes] = []
    kept_from = 0
    for edit in edits:
        pieces += [*lines[kept_from : edit.line - 1], *edit.removed]
        kept_from = edit.line - 1 + len(edit.added)
    return b"".join([*pieces, *lines[kept_from:]])


def path_text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _file_patch(section: bytes) -> FilePatch:
    first_hunk = _HUNK.search(section)
    split = first_hunk.start() if first_hunk else len(section)
    # Reversed, so that the first of each kind wins over the next mail's preamble.
    header = dict(reversed(_HEADER.findall(section, 0, split)))
    old, new = _names(header)
    index = _INDEX.match(header.get(b"index", b""))
    old_blob, new_blob, mode = index.groups(b"") if index else (b"", b"", b"")
    is_new = b"new file mode" in header or b"copy to" in header
    return FilePatch(
        path=new or old or "",
        old_path=None if is_new else old,
        deleted=new is None or b"deleted file mode" in header,
        binary=b"Binary files" in header or b"GIT binary" in header,
        mode=path_text(header.get(b"new file mode") or header.get(b"new mode") or mode),
        old_blob=old_blob.decode(),
        new_blob=new_blob.decode(),
        body=section[split:],
    )


def _names(header: dict[bytes, bytes]) -> tuple[str | None, str | None]:
    for verb in (b"rename", b"copy"):
        if verb + b" from" in header and verb + b" to" in header:
            return _unquote(header[verb + b" from"]), _unquote(header[verb + b" to"])
    if b"---" in header and b"+++" in header:
        return _side(header[b"---"]), _side(header[b"+++"])
    # Both halves name the same file here, which tells the separating space from those in it.
    both = header.get(b"diff --git", b"")
    name = _side(both[: len(both) // 2])
    return name, name


def _side(label: bytes) -> str | None:
    name = _unquote(label.partition(b"\t")[0])
    if name == "/dev/null":
        return None
    return name[2:] if name.startswith(("a/", "b/")) else name


def _unquote(name: bytes) -> str:
    if quoted := _QUOTED.fullmatch(name):
        name = codecs.decode(quoted[1], "unicode_escape").encode("latin-1")
    return path_text(name)


def _add_changes(hunk: Hunk, changes: Changes) -> None:
    old_left, new_left = hunk.old_length, hunk.new_length
    # An empty range names the line before it.
    number = hunk.new_start + (new_left == 0)
    edit = None
    for sign, text in _signed(hunk.lines):
        if old_left <= 0 and new_left <= 0 and (sign == b" " or text.rstrip() == b"-"):
            break  # A mail's signature, or blank lines after the patch.
        if sign == b" ":
            edit = None
        else:
            if edit is None:
                changes.edits.append(edit := Edit(number))
            (edit.added if sign == b"+" else edit.removed).append(text)
        old_left -= sign != b"+"
        if sign != b"-":
            changes.new_lines[number] = text
            number += 1
            new_left -= 1
    changes.complete &= old_left == new_left == 0


def _signed(lines: list[bytes]) -> Iterable[tuple[bytes, bytes]]:
    for line, following in itertools.zip_longest(lines, lines[1:], fillvalue=b""):
        sign = line[:1]
        if sign in b"\r\n":
            yield b" ", line  # Editors strip the one space of a blank context line.
        elif sign in b" +-":
            yield sign, line[1:-1] if following.startswith(b"\\") else line[1:]
        elif sign != b"\\":
            return
