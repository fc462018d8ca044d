"""Rules about the lines of any text file."""

import re
from collections.abc import Iterator

from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import FileCheck, Spot
from gpusleuth.review.sanitiser import ISSUED_SECRET
from gpusleuth.review.source_file import SourceFile

_LAST_BLANK = re.compile(rb"[ \t](?=\r?\n|\r?\Z)")
_TODO = re.compile(rb"\bTODO\b")
_SECRET = re.compile(ISSUED_SECRET.encode())
_PLACEHOLDER = re.compile(rb"(?i)example|dummy|(.)\1{9}")


def trailing_whitespace(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for blank in _LAST_BLANK.finditer(file.text):
        line = file.lines[file.line_at(blank.start()) - 1].rstrip(b"\r\n")
        kept = line.rstrip(b" \t")
        is_line_break = file.path.endswith(".md") and kept and line == kept + b"  "
        if not is_line_break:
            # After a backslash, or in a literal, taking the blanks away changes the meaning.
            is_safe = not kept.endswith(b"\\") and not _ends_in_literal(file, blank.end(), kept)
            yield Spot(blank.start(), kept if is_safe else None)


def _ends_in_literal(file: SourceFile, line_end: int, kept: bytes) -> bool:
    start = file.line_starts[file.line_at(line_end - 1) - 1]
    last = slice(start + len(kept) - 1, start + len(kept))
    return file.lexed.code[last] != file.lexed.uncommented[last]


def final_newline(file: SourceFile, _: Rule) -> Iterator[Spot]:
    if file.text and not file.text.endswith(b"\n"):
        yield Spot(len(file.text) - 1)


def todo_issue(file: SourceFile, rule: Rule) -> Iterator[Spot]:
    wanted = re.compile(rule.expects.encode())
    for start, comment in file.lexed.comments if b"TODO" in file.text else ():
        for todo in _TODO.finditer(comment):
            if not wanted.match(comment, todo.start()):
                yield Spot(start + todo.start())


def secrets(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for secret in _SECRET.finditer(file.text):
        is_key_header = secret[0].startswith(b"-----")
        has_key = re.match(rb"(?:\s|\\n)*[\w+/]{20}", file.text[secret.end() : secret.end() + 80])
        if has_key if is_key_header else not _PLACEHOLDER.search(secret[0]):
            yield Spot(secret.start())


CHECKS: dict[str, FileCheck] = {
    "trailing-whitespace": trailing_whitespace,
    "final-newline": final_newline,
    "todo-issue": todo_issue,
    "stray-content": secrets,
}
