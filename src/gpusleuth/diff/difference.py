"""One difference in one function, before the differences are grouped and ranked."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from gpusleuth.diff.result import Row
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.resources import Category


@dataclass(frozen=True)
class Excerpt:
    """`changed` has the indices of the instructions that differ, for looking up source lines."""

    rows: list[Row]
    changed_before: Sequence[int] = ()
    changed_after: Sequence[int] = ()


@dataclass
class Difference:
    """Differences with one `likeness` are the same change. Few are shown, so excerpts are lazy."""

    categories: set[Category]
    summary: list[str]
    likeness: Hashable
    effect: float
    excerpt: Callable[[], Excerpt]
    in_loop: bool = False
    doubt: str | None = None
    #: Whether it is one change even in functions that are not instances of one template.
    is_shared: bool = False
    #: What else changed in the function, told once, with its weightiest difference.
    side_rows: list[Row] = field(default_factory=list)
    #: The rank of the diagnosis that it shows.
    rank: float = 0
    name: str = ""
    before: Function | None = None
    after: Function | None = None
