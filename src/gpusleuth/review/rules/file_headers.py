"""What a file must start with: the licence and, in a header, the guard."""

import heapq
import posixpath
import re
from collections.abc import Iterator

from gpusleuth.review.change.cpp import Directive
from gpusleuth.review.change.snapshot import read_objects
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Licence
from gpusleuth.review.rules.base import Breach, Context, PullCheck

_COMMENT_SIGNS = re.compile(r"^\s*(?://+|#+|/\*+|\*+(?!/)|\|\*|\\\*)|\*/|\*\|\s*$", re.MULTILINE)
_LONGEST_HEADER = 8192
_NEIGHBOURS = 10
_SPDX = re.compile(r"SPDX-License-Identifier:(.*)")
_NOT_DEFINED = re.compile(rb"!\s*defined\s*\(?\s*(\w+)")


def licence_header(context: Context) -> Iterator[Breach]:
    for file in context.sources():
        if file.is_new and file.text and file.text.strip():
            faults = _faults_of(file.path, file.text, context.profile.licence)
            if faults and not _has_another_licence(file.path, context):
                detail = f"Its leading comment {' and '.join(faults)}."
                yield Breach(file.path, 1, detail, file.path)


def _faults_of(path: str, text: bytes, licence: Licence) -> list[str]:
    return list(
        _licence_faults(_leading_comment(SourceFile(path, text[:_LONGEST_HEADER])), licence)
    )


def _has_another_licence(path: str, context: Context) -> bool:
    """Many projects keep LLVM's style under a header of their own, as the nearest files show."""
    if context.profile.name != "llvm":
        return False
    head, suffix = context.pull.head, posixpath.splitext(path)[1]
    new = {file.path for file in context.pull.files.values() if file.is_new}
    older = (each for each in head.entries if each.endswith(suffix) and each not in new)
    nearest = heapq.nlargest(
        _NEIGHBOURS, older, key=lambda each: len(posixpath.commonprefix([each, path]))
    )
    texts = read_objects(head.repository, [head.entries[each].blob for each in nearest]).values()
    differing = [_faults_of(path, text, context.profile.licence) for text in texts if text.strip()]
    return sum(map(bool, differing)) > 1


def _leading_comment(file: SourceFile) -> str:
    code = file.lexed.uncommented
    leading = file.text[: len(code) - len(code.lstrip())]
    return _COMMENT_SIGNS.sub("", leading.decode("utf-8-sig", errors="replace"))


def _licence_faults(comment: str, licence: Licence) -> Iterator[str]:
    if " ".join(licence.attribution.split()) not in " ".join(comment.split()):
        yield f"lacks `{licence.attribution}`"
    if licence.spdx and licence.spdx not in map(str.strip, _SPDX.findall(comment)):
        yield f"lacks `SPDX-License-Identifier: {licence.spdx}`"
    if licence.forbidden and re.search(licence.forbidden, comment):
        yield "has a copyright line, which this project leaves out"


def header_guard(context: Context) -> Iterator[Breach]:
    return map(Breach.on, context.newly_failing(_is_guarded))


def _is_guarded(file: SourceFile) -> bool:
    directives, code = file.syntax.directives, file.lexed.code
    if not code.strip() or any((d.name, d.argument) == (b"pragma", b"once") for d in directives):
        return True
    others = [directive for directive in directives if directive.name != b"include"]
    for test, define, following in zip(others, others[1:], others[2:], strict=False):
        if define.name == b"define" and define.argument.split()[:1] == [_tested_macro(test)]:
            # `#ifndef X`, `#define X 1` and `#endif` beside the code set a default value.
            encloses = following.name != b"endif" or code[define.end : following.start].strip()
            if encloses or not (code[: test.start] + code[following.end :]).strip():
                return True
    return False


def _tested_macro(test: Directive) -> bytes | None:
    if test.name == b"if" and (negated := _NOT_DEFINED.match(test.argument)):
        return negated[1]
    return test.argument if test.name == b"ifndef" else None


CHECKS: dict[str, PullCheck] = {"license-header": licence_header, "header-guard": header_guard}
