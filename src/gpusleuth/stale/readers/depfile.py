"""Read the Makefile subset in which compilers list what they read."""

import re
from collections.abc import Iterator

_SEPARATOR = re.compile(r"(?<!\\):(?=\s|$)")
_WORD = re.compile(r"(?>(?:[^\s\\]++|\\.?)+)")
_ESCAPE = re.compile(r"\\([ #:])|\$(\$)")


def words(text: str) -> list[str]:
    if "\\" not in text and "$" not in text:
        return text.split()
    return [_ESCAPE.sub(r"\1\2", word) for word in _WORD.findall(text)]


def rules(text: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each rule's targets and prerequisites."""
    for line in text.replace("\\\n", " ").split("\n"):
        sides = _SEPARATOR.split(line, maxsplit=1)
        if len(sides) == 2 and not line.startswith("#"):
            yield words(sides[0]), words(sides[1])


def prerequisites(text: str) -> list[str]:
    return [name for _, names in rules(text) for name in names]
