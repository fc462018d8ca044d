"""Ops and passes that a pull request defines in TableGen."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.change import lexing
from gpusleuth.review.change.pull_request import ChangedFile, PullRequest
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.rules.base import Breach, Context, PullCheck

_CODE_BLOCK = re.compile(rb"\[\{.*?(?:\}\]|\Z)", re.DOTALL)
_RECORD = re.compile(
    rb"\b(def|class)\s+(\w+)([^;{]{0,4000}+)(?:;|\{((?>(?:[^{}]++|\{[^{}]*\})*))\})"
)
_ARGUMENTS = re.compile(rb"<[^<>]*>")
_VERIFIER = re.compile(rb"\bhas(?:Region)?Verifier\s*=\s*(\w+)")
_LET_OR_BRACE = re.compile(rb"\blet\b[^;{}]{0,500}?\bin\b\s*\{?|[{};]")


@dataclass(frozen=True)
class _Record:
    name: bytes
    offset: int
    parents: list[bytes]
    body: bytes


@dataclass(frozen=True)
class _NewRecord:
    file: ChangedFile
    line: int
    record: _Record
    #: Text of the `let ... in` statements around it.
    lets: bytes
    classes: dict[bytes, _Record]

    def lineage(self) -> list[_Record]:
        found = [self.record]
        for record in found:
            parents = (self.classes.get(name) for name in record.parents)
            found += [parent for parent in parents if parent and parent not in found]
        return found

    def derives_from(self, kind: bytes) -> bool:
        return any(name.endswith(kind) for record in self.lineage() for name in record.parents[:1])

    def breach(self, detail: str) -> Breach:
        name = self.record.name.decode()
        return Breach(self.file.path, self.line, f"{quote(name)} {detail}.", subject=name)


def op_verifier(context: Context) -> Iterator[Breach]:
    for new in _new_records(context):
        if not new.derives_from(b"Op"):
            continue
        own, *inherited = (record.body for record in new.lineage())
        declared = _VERIFIER.search(b" ".join([own, new.lets, *inherited]))
        cpp_name = new.record.name.split(b"_", 1)[-1]
        if not declared or declared[1] not in (b"1", b"true"):
            yield new.breach("does not set `hasVerifier = 1`")
        elif not _implements_verify(context.pull, cpp_name):
            yield new.breach(f"has no {quote(f'{cpp_name.decode()}::verify()')} in this change")


def _implements_verify(pull: PullRequest, cpp_name: bytes) -> bool:
    definition = re.compile(rb"(?:\b%s|\$cppClass)\s*::\s*verify(?:Regions)?\s*\(" % cpp_name)
    # A macro that stamps out verifiers takes the op's name as its argument.
    stamped = re.compile(rb"(?m)^[A-Z_]*VERIF[A-Z_]*\(\s*%s\b" % cpp_name)
    sources = (SourceFile(f.path, f.text) for f in pull.files.values() if f.text)
    return any(
        definition.search(source.lexed.code) or stamped.search(source.lexed.code)
        for source in sources
        if source.path.endswith((*lexing.CPP, ".td")) and cpp_name in source.text
    )


def new_pass_tests(context: Context) -> Iterator[Breach]:
    tests = [f for path, f in context.pull.files.items() if "/test/" in f"/{path}" and f.text]
    written = b"".join(line for test in tests for line in test.added.values())
    present = {
        "a FileCheck test": re.search(rb"CHECK|FileCheck", written),
        "a negative test": re.search(rb"expected-error|-NOT:|RUN: *not ", written),
        "an end-to-end test": any(re.search(context.rule.expects, test.path) for test in tests),
    }
    if missing := [what for what, found in present.items() if not found]:
        for new in _new_records(context):
            if new.derives_from(b"Op") or new.derives_from(b"Pass"):
                yield new.breach(f"comes without {' or '.join(missing)}")


def _new_records(context: Context) -> Iterator[_NewRecord]:
    """A record that moved, or whose first line was edited, is not new."""
    pull = context.pull
    changed = [
        f for p, f in pull.files.items() if p.endswith(".td") and context.profile.is_source(p)
    ]
    old = {record.name for file in changed for record in _records(_code(file.old_text), b"def")}
    for file in context.sources():
        if not (file.path.endswith(".td") and file.text):
            continue
        source, code = SourceFile(file.path, file.text), _code(file.text)
        new = [record for record in _records(code, b"def") if record.name not in old]
        classes = _classes_near(pull, file.path) if new else {}
        for record in new:
            if (line := source.line_at(record.offset)) in file.added:
                yield _NewRecord(file, line, record, _lets_around(code, record.offset), classes)


def _classes_near(pull: PullRequest, path: str) -> dict[bytes, _Record]:
    siblings = pull.head.read_folder(posixpath.dirname(path), ".td").values()
    return {record.name: record for text in siblings for record in _records(_code(text), b"class")}


def _code(text: bytes) -> bytes:
    """Descriptions go first: their prose has stray quotes and slashes."""
    return lexing.lex("a.td", _CODE_BLOCK.sub(lambda block: lexing.blanked(block[0]), text)).code


def _records(code: bytes, keyword: bytes) -> Iterator[_Record]:
    for found in _RECORD.finditer(code):
        if found[1] == keyword:
            heading, nested = found[3], 1
            while nested:
                heading, nested = _ARGUMENTS.subn(b"", heading)
            yield _Record(found[2], found.start(), re.findall(rb"\w+", heading), found[4] or b"")


def _lets_around(code: bytes, offset: int) -> bytes:
    scopes: list[bytes] = []
    unbraced = b""
    for token in _LET_OR_BRACE.findall(code, 0, offset):
        if token.endswith(b"{"):
            scopes.append(token)
        elif token == b"}":
            del scopes[-1:]
        unbraced = b"" if token[-1:] in b"{};" else token
    return b" ".join([unbraced, *reversed(scopes)])


CHECKS: dict[str, PullCheck] = {"op-verifier": op_verifier, "new-pass-tests": new_pass_tests}
