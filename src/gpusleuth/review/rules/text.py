"""Rules about the lines of any text file."""

import re
from collections.abc import Iterator

from gpusleuth.review.answering.sanitiser import ISSUED_SECRET
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import FileCheck, Spot

# Looking back from each newline is many times faster than looking ahead from each blank.
_AFTER_A_BLANK = re.compile(rb"\n(?:(?<=[ \t]\n)|(?<=[ \t]\r\n))")
_TODO = re.compile(rb"\bTODO\b")
_SECRET = re.compile(ISSUED_SECRET.encode())
_PLACEHOLDER = re.compile(rb"(?i)example|dummy|(.)\1{9}")


def trailing_whitespace(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for newline in _AFTER_A_BLANK.finditer(file.text + b"\n"):
        number = file.line_at(newline.start())
        line = file.lines[number - 1].rstrip(b"\r\n")
        kept = line.rstrip(b" \t")
        if not (file.path.endswith(".md") and kept and line == kept + b"  "):
            end = file.line_starts[number - 1] + len(kept)
            # After a backslash, or in a literal, taking the blanks away changes the meaning.
            in_literal = file.lexed.code[end - 1 : end] != file.lexed.uncommented[end - 1 : end]
            yield Spot(end, None if in_literal or kept.endswith(b"\\") else kept)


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
