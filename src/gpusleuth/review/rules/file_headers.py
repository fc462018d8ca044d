"""What a file must start with: the licence and, in a header, the guard."""

import re
from collections.abc import Iterator

from gpusleuth.review.change.cpp import Directive
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Licence
from gpusleuth.review.rules.base import Breach, Context, PullCheck

_COMMENT_SIGNS = re.compile(r"^\s*(?://+|#+|/\*+|\*+(?!/)|\|\*|\\\*)|\*/|\*\|\s*$", re.MULTILINE)
_LONGEST_HEADER = 8192
_SPDX = re.compile(r"SPDX-License-Identifier:(.*)")
_NOT_DEFINED = re.compile(rb"!\s*defined\s*\(?\s*(\w+)")


def licence_header(context: Context) -> Iterator[Breach]:
    for file in context.sources():
        if file.is_new and file.text and file.text.strip():
            comment = _leading_comment(SourceFile(file.path, file.text[:_LONGEST_HEADER]))
            if faults := list(_licence_faults(comment, context.profile.licence)):
                yield Breach(
                    file.path, 1, f"Its leading comment {' and '.join(faults)}.", file.path
                )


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
