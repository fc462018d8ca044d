"""Path patterns: `*` and `?` stay within one folder, `**` crosses folders, `{a,b}` is either."""

import functools
import re

_SPECIAL = re.compile(r"(\*\*/|\*\*|\*|\?|\{[^{}]*\})")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and _compile(patterns).fullmatch(path) is not None


@functools.cache
def _compile(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(_translate, patterns)), re.DOTALL)


def _translate(pattern: str) -> str:
    whole = f"{pattern}**" if pattern.endswith("/") else pattern
    return "".join(map(_translate_piece, _SPECIAL.split(whole)))


def _translate_piece(piece: str) -> str:
    if piece.startswith("{") and _SPECIAL.fullmatch(piece):
        return f"(?:{'|'.join(map(_translate, piece[1:-1].split(',')))})"
    return _WILDCARDS.get(piece) or re.escape(piece)
