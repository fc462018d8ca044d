"""Any things in order, a line each: image tags, toolchain folders, CI artifacts or dates."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.search.points import Line, Point
from gpusleuth.spaces.base import SearchEnd, Space
from gpusleuth.spaces.explanation import Explanation, Link
from gpusleuth.workspace.setup import ITEM, Setup

KIND = "list"
PLACEHOLDER = "{item}"


def read_items(file: Path) -> list[str]:
    """Blank lines and lines that start with `#` are left out."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
    lines = (line.strip() for line in text.splitlines())
    items = [line for line in lines if line and not line.startswith("#")]
    if len(items) < 2:
        raise InputError(
            f"{file} has fewer than two items.", "Write one on each line, the good one first."
        )
    item, times = Counter(items).most_common(1)[0]
    if times > 1:
        raise InputError(f"{file} has {item!r} {times} times.", "Give each item one place.")
    return items


class ItemSpace(Space):
    noun = "item"

    def line(self, *, whole: bool) -> Line:
        return self._line

    def setup(self, point: Point) -> Setup:
        return Setup(values={ITEM: point.id})

    def explain(self, end: SearchEnd) -> Explanation:
        if end.conclusion.status != "found":
            return Explanation()
        before, after = end.answer.old[0].id, end.answer.new.id
        return Explanation(chain=(Link("item", None, before, after, end.conclusion.confidence),))

    def next_steps(self, status: str) -> Iterator[str]:
        if status in ("good-fails", "bad-passes"):
            yield "The first line must be a good item and the last a bad one: check their order."
        if status == "unbuildable":
            yield "Read that step's log, then fix --build or take that item off the list."

    @cached_property
    def _line(self) -> Line:
        return Line([Point(item) for item in self.settings.arguments["items"]])
