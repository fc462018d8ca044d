"""One text file as the checks read it. Each view is made when a check first asks for it."""

import bisect
import functools
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpusleuth.formats.patches import split_lines
from gpusleuth.review.change import cpp, lexing

if TYPE_CHECKING:
    from tree_sitter import Node


#: Parsing is most of a review's time, so in a longer file untouched functions are passed over.
_PARSED_WHOLE_BYTES = 8192
_LONGEST_SUGGESTION = 8000


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: bytes
    changed_lines: Collection[int] | None = None

    @functools.cached_property
    def is_cpp(self) -> bool:
        return lexing.is_cpp(self.path, self.text)

    @property
    def is_header(self) -> bool:
        return self.is_cpp and not self.path.removesuffix(".in").endswith(lexing.CPP_UNITS)

    @functools.cached_property
    def lines(self) -> list[bytes]:
        return split_lines(self.text)

    @functools.cached_property
    def lexed(self) -> lexing.Lexed:
        return lexing.lex(self.path, self.text)

    @functools.cached_property
    def syntax(self) -> cpp.Syntax:
        if self.changed_lines is None or len(self.text) <= _PARSED_WHOLE_BYTES:
            return cpp.Syntax(self.lexed)
        starts = [*self.line_starts, len(self.text)]
        return cpp.Syntax(
            self.lexed, [(starts[n - 1], starts[n]) for n in sorted(self.changed_lines)]
        )

    @functools.cached_property
    def tree_as_written(self) -> "Node":
        """With comments, literals and directives, as the author of a query expects it."""
        return cpp.parse(self.text)

    @functools.cached_property
    def line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.lines))][:-1] or [0]

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self.line_starts, offset)

    def line_with(self, start: int, end: int, replacement: bytes) -> bytes | None:
        """The line around `start:end` with that part replaced; None if it spans lines."""
        number = self.line_at(start)
        if len(self.lines[number - 1]) > _LONGEST_SUGGESTION:
            return None
        line, offset = self.lines[number - 1].rstrip(b"\r\n"), self.line_starts[number - 1]
        if end - offset > len(line):
            return None
        return line[: start - offset] + replacement + line[end - offset :]
