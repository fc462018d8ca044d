"""What a file must start with: the licence and, in a header, the guard."""

import re
from collections.abc import Iterator

from gpusleuth.review.profile import Licence
from gpusleuth.review.rules.base import Breach, Context, PullCheck
from gpusleuth.review.source_file import SourceFile

_COMMENT_SIGNS = re.compile(r"^\s*(?://+|#+|/\*+|\*+(?!/)|\|\*|\\\*)|\*/|\*\|\s*$", re.MULTILINE)
_SPDX = re.compile(r"SPDX-License-Identifier:(.*)")
_NOT_DEFINED = re.compile(rb"!\s*defined\s*\(?\s*(\w+)")


def licence_header(context: Context) -> Iterator[Breach]:
    for file in context.sources():
        if file.is_new and file.text and file.text.strip():
            comment = _leading_comment(SourceFile(file.path, file.text))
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
    directives = [d for d in file.syntax.directives if d.name != b"include"]
    if any((d.name, d.argument) == (b"pragma", b"once") for d in directives):
        return True
    if len(directives) < 3:
        return not file.lexed.code.strip()
    test, define, following = directives[:3]
    negated = _NOT_DEFINED.match(test.argument) if test.name == b"if" else None
    macro = test.argument if test.name == b"ifndef" else negated[1] if negated else None
    code = file.lexed.code
    # `#ifndef X`, `#define X 1`, `#endif` and then the code is a default value, not a guard.
    is_empty = following.name == b"endif" and not code[define.end : following.start].strip()
    guards_nothing = is_empty and code[following.end :].strip()
    return (
        define.name == b"define" and define.argument.split()[:1] == [macro] and not guards_nothing
    )


CHECKS: dict[str, PullCheck] = {"license-header": licence_header, "header-guard": header_guard}
