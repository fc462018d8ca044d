"""Split PTX into statements."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpusleuth.kernels.malformed import Malformed

NAME = r"[A-Za-z_$%][\w$]*"

_STRING_OR_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TOKEN = re.compile(
    rf"""\s*+(?:
      (?P<line>\.(?:version|target|address_size|file|loc)\b[^\n]*)
    | (?P<skipped>\.section\b[^{{]*+\{{[^}}]*+\}})
    | (?P<brace>[{{}}])
    | (?P<label>{NAME})\s*:(?!:)
    | (?P<header>(?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\b
        (?>(?:[^{{;]++|(?<=");)*))(?=\{{)
    | (?P<statement>[^;]*+);
    )""",
    re.VERBOSE,
)


class Statement(NamedTuple):
    #: The name of the group in _TOKEN that matched.
    kind: str
    text: str
    line: int


def statements(text: str) -> Iterator[Statement]:
    """Spacing is made uniform: none around punctuation, and one space after a comma."""
    text = _STRING_OR_COMMENT.sub(lambda m: m[1] or " " + "\n" * m[0].count("\n"), text).rstrip()
    position, line = 0, 1
    while position < len(text):
        found = _TOKEN.match(text, position)
        if found is None or found.lastgroup is None:
            rest = text[position : position + 80].strip()
            raise Malformed(f"it is truncated or damaged at {rest[:40]!r}")
        start = found.start(found.lastgroup)
        line += text.count("\n", position, start)
        body = found[found.lastgroup]
        yield Statement(found.lastgroup, body if found.lastgroup == "line" else _tidy(body), line)
        line += text.count("\n", start, found.end())
        position = found.end()


def _tidy(text: str) -> str:
    text = " ".join(text.replace(",", ", ").split())
    return re.sub(r"(?<=[\[({+|]) | (?=[\])},+|])", "", text)
