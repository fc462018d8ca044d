"""Find where a commit moves a dependency that is pinned in a file."""

import re
from collections.abc import Iterator, Sequence

from gpusleuth.formats import patches
from gpusleuth.formats.file_kinds import is_document, is_test
from gpusleuth.records import Record

_WORD = re.compile(r"\w[\w.+-]*?(?=(?:\.tar\.\w+|\.tgz|\.zip)?(?:[^\w.+-]|$))")
_HASH = re.compile(r"[0-9a-f]{40}")
_SHORT_HASH = re.compile(r"(?=.*[a-f])[0-9a-f]{7,39}")
_CHECKSUM = re.compile(r"(?i)URL_HASH|sha-?(?:1|256|512)|md5|checksum|digest")
_PINNING_LINE = re.compile(r"(?i)GIT_TAG|git\+|_(?:tag|commit|revision)\b|\b(?:rev|revision) *=")
_PINNING_FILE = re.compile(r"(?i)(?<![a-z])(?:hash|pins?|commit|revision|sha)(?![a-z])")
_MOST_LINES_OF_AN_EDIT = 20
_LONGEST_LINE = 1000


class MovedPin(Record, frozen=True):
    """`old` and `new` are as the file spells them, at `old_line` before and `line` after."""

    path: str
    old_path: str
    line: int
    old_line: int
    old: str
    new: str
    #: Whether it looks like a pin by itself. Any other counts only if a clone knows both names.
    is_evident: bool


def moved_pins(files: Sequence[patches.FilePatch]) -> Iterator[MovedPin]:
    for file in files:
        if is_document(file.path) or file.mode == "160000" or file.old_path is None:
            continue
        growth = 0
        for edit in file.changes.edits:
            if max(len(edit.removed), len(edit.added)) <= _MOST_LINES_OF_AN_EDIT:
                yield from _in_edit(file, edit, edit.line - growth)
            growth += len(edit.added) - len(edit.removed)


def rewritten(content: bytes, line: int, name: str, commit: str) -> bytes:
    lines = patches.split_lines(content)
    whole_word = rb"(?<!\w)%b(?!\w)" % re.escape(name.encode())
    lines[line - 1] = re.sub(whole_word, commit.encode(), lines[line - 1])
    return b"".join(lines)


def _in_edit(file: patches.FilePatch, edit: patches.Edit, old_start: int) -> Iterator[MovedPin]:
    """A line replaces a removed one if it starts alike, up to a name with a digit in it."""
    removed = dict(enumerate(map(_words, edit.removed), old_start))
    for number, line in enumerate(edit.added, edit.line):
        text, words = line.decode(errors="replace"), _words(line)
        for old_number, old_words in removed.items():
            pairs = [pair for pair in zip(old_words, words, strict=False) if pair[0] != pair[1]]
            names = [pair for pair in pairs if all(re.search(r"\d", word) for word in pair)]
            if names and names[0] == pairs[0]:
                for old, new in names:
                    is_evident = _is_evident(file.path, text, old, new)
                    old_path = file.old_path or file.path
                    yield MovedPin(file.path, old_path, number, old_number, old, new, is_evident)
                del removed[old_number]
                break


def _words(line: bytes) -> list[str]:
    return _WORD.findall(line[:_LONGEST_LINE].decode(errors="replace"))


def _is_evident(path: str, line: str, old: str, new: str) -> bool:
    if is_test(path) or path.startswith(".github/") or _CHECKSUM.search(line.partition(new)[0]):
        return False
    if _HASH.fullmatch(old) or _HASH.fullmatch(new):
        return True
    is_name = _SHORT_HASH.fullmatch(new) or re.search(r"\d\.\d", new)
    is_alone = len(line.split()) == 1 and _PINNING_FILE.search(path)
    return bool(is_name and (_PINNING_LINE.search(line) or is_alone))
