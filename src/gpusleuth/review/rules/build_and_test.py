"""Rules about lit tests and the CMake files that register things."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.change import lexing
from gpusleuth.review.rules.base import Breach, Context, PullCheck

_RUN = re.compile(rb"(?m)^[^\w\n]*RUN:(.*)")
_PREFIXES = re.compile(rb"-check-prefix(?:es)?[= ]\"?([\w,-]+)")
_EXPECTED_DIAGNOSTIC = re.compile(rb"\bexpected-(?:error|warning|remark|note)\b")
_LINKS_A_LIBRARY = re.compile(
    rb"LINK_LIBS|link_libraries|add_\w*library|^\s*(?:MLIR|LLVM|Triton)\w+\s*$"
)


def lit_run_line(context: Context) -> Iterator[Breach]:
    return map(Breach.on, context.newly_failing(lambda file: bool(_RUN.search(file.text))))


def lit_checks(context: Context) -> Iterator[Breach]:
    for file in context.sources():
        if file.text and file.added and _RUN.search(file.text):
            older = set(_lit_faults(file.old_text))
            yield from (Breach.on(file, f) for f in _lit_faults(file.text) if f not in older)


def _lit_faults(text: bytes) -> Iterator[str]:
    commands = b" ".join(_RUN.findall(text))
    if _EXPECTED_DIAGNOSTIC.search(text) and b"-verify" not in commands:
        yield "It expects diagnostics without `-verify-diagnostics`."
    if _has_prefix(text, b"CHECK") and b"FileCheck" not in commands:
        yield "It has `CHECK` lines and never runs FileCheck."
    named = [prefix for listed in _PREFIXES.findall(commands) for prefix in listed.split(b",")]
    for prefix in dict.fromkeys(named or ([b"CHECK"] if b"FileCheck" in commands else [])):
        if not _has_prefix(text, prefix):
            yield f"No line uses the prefix {quote(prefix.decode())}."


def _has_prefix(text: bytes, prefix: bytes) -> bool:
    return bool(re.search(rb"(?<![\w-])%s(?:-[A-Z]+(?:-\d+)?)?(?:\{\w+\})?:" % prefix, text))


def registered_in_companion(context: Context) -> Iterator[Breach]:
    arrivals = [file for file in context.sources() if file.patch.old_path != file.path]
    if not arrivals:
        return
    companion = context.rule.companion
    listing = lexing.lex(companion, context.pull.head.read(companion) or b"").uncommented
    for file in arrivals:
        stem = PurePosixPath(file.path).stem
        if not re.search(rb"(?<![\w-])%s(?![\w-])" % re.escape(stem.encode()), listing):
            yield Breach.on(file, f"{quote(stem)} is not in {quote(companion)}.")


def fat_library_deps(context: Context) -> Iterator[Breach]:
    if context.rule.companion in context.pull.files:
        return
    for file in context.sources():
        changed = (line for edit in file.edits for line in (*edit.added, *edit.removed))
        if any(map(_LINKS_A_LIBRARY.search, changed)):
            yield Breach.on(file)


CHECKS: dict[str, PullCheck] = {
    "lit-run-line": lit_run_line,
    "lit-checks": lit_checks,
    "e2e-toml-registered": registered_in_companion,
    "fat-library-deps": fat_library_deps,
}
