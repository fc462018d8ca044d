"""A build that is tested: how many passes run, and what else is changed."""

import shlex
import textwrap
from typing import NamedTuple

from gpusleuth.search.points import Point

_ALL = "all"
_THROUGH = "through"
_WIDEST_FLAGS = 50


class Variant(NamedTuple):
    """Its point reads `40`, `all -fno-vectorize` or `40 through clang-16 -O0`."""

    #: None: all passes run, and no flag limits them.
    position: int | None
    flags: tuple[str, ...] = ()
    #: Another compiler's command, which makes the objects from the IR, or with no position
    #: from the source.
    back_end: tuple[str, ...] = ()

    @classmethod
    def at(cls, point: Point) -> "Variant":
        first, *words = shlex.split(point.id)
        position = None if first == _ALL else int(first)
        if words[:1] == [_THROUGH]:
            return cls(position, back_end=tuple(words[1:]))
        return cls(position, tuple(words))

    @property
    def point(self) -> Point:
        first = _ALL if self.position is None else str(self.position)
        words = (_THROUGH, *self.back_end) if self.back_end else self.flags
        return Point(shlex.join([first, *words]))

    def describe(self) -> str:
        passes = "all passes" if self.position is None else f"limit {self.position}"
        if not (words := self.back_end or self.flags):
            return passes
        shown = textwrap.shorten(
            shlex.join(words), _WIDEST_FLAGS, placeholder=" ...", break_on_hyphens=False
        )
        return f"{passes} {_THROUGH if self.back_end else 'with'} {shown}"
