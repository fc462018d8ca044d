"""Differences in what a function costs, and in the facts that lie outside its instructions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpusleuth.diff.result import Row
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.resources import Category

_FIGURES: dict[str, tuple[str, Category]] = {
    "spills": ("spills", "spills"),
    "occupancy": ("occupancy (%)", "occupancy"),
    "registers": ("registers", "registers"),
    "scalar_registers": ("scalar registers", "registers"),
    "local_memory": ("local memory (bytes)", "memory"),
    "shared_memory": ("shared memory (bytes)", "shared-memory"),
    "dynamic_shared": ("dynamic shared memory (bytes)", "shared-memory"),
}
_LONGEST_VALUE = 72
_MOST_TOLD = 6


class Altered(NamedTuple):
    what: str
    category: Category
    before: str
    after: str

    @property
    def is_brief(self) -> bool:
        """Whether a summary has room for both values."""
        return len(self.before + self.after) < 30

    def row(self) -> Row:
        old, new = _around_first_difference(self.before, self.after)
        return Row("changed", f"// {self.what}: {old}", f"// {self.what}: {new}")


def altered_figures(before: Function, after: Function) -> Iterator[Altered]:
    for field, (what, category) in _FIGURES.items():
        old, new = getattr(before.resources, field), getattr(after.resources, field)
        if None not in (old, new) and old != new:
            yield Altered(what, category, f"{old:.10g}", f"{new:.10g}")
    if before.is_kernel != after.is_kernel:
        kinds = ["kernel" if f.is_kernel else "device function" for f in (before, after)]
        yield Altered("kind", "control-flow", *kinds)
    yield from _altered_properties(before, after)


def _altered_properties(before: Function, after: Function) -> Iterator[Altered]:
    same_compiler = before.module.toolchain == after.module.toolchain
    same_view = (before.module.lacks, type(before.module)) == (
        after.module.lacks,
        type(after.module),
    )
    for name, either in (before.properties | after.properties).items():
        old, new = before.properties.get(name), after.properties.get(name)
        if old == new or (either.toolchain_specific and not same_compiler):
            continue
        if same_view or (old and new):
            yield Altered(name, either.category, *(p.value if p else "none" for p in (old, new)))


def summary(altered: Sequence[Altered]) -> list[str]:
    told = [
        f"{item.what} {item.before} → {item.after}" if item.is_brief else item.what
        for item in altered[:_MOST_TOLD]
    ]
    rest = f" and {len(altered) - len(told)} more" if len(altered) > len(told) else ""
    return [f"Resources and attributes: {', '.join(told)}{rest}"]


def _around_first_difference(old: str, new: str) -> tuple[str, str]:
    if max(len(old), len(new)) <= _LONGEST_VALUE:
        return old, new
    first = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b),
        min(len(old), len(new)),
    )
    start = old.rfind(" ", 0, max(first - 9, 0)) + 1
    lead = "... " if start else ""
    return f"{lead}{old[start:][:_LONGEST_VALUE]} ...", f"{lead}{new[start:][:_LONGEST_VALUE]} ..."
