"""A diff's diagnoses, and the counts of instructions behind them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from gpusleuth import units
from gpusleuth.diff.result import Counts, Diagnosis, DiffResult, Kernel, WorkChange
from gpusleuth.kernels.names import bare_name
from gpusleuth.report.document import (
    Block,
    Bullets,
    Code,
    Heading,
    Line,
    Paragraph,
    Span,
    Strong,
    Table,
    Tone,
)

_MOST_TABLES = 5
_TONES: dict[str, Tone] = {"worse": "bad", "better": "good", "unclear": "doubt"}
_FIGURES = {"spills": "Spills", "fp64": "FP64", "matrix": "Matrix", "barriers": "Barriers"}
_STATIC = "These are static counts of instructions, not timings."


def listed(result: DiffResult, names: Mapping[str, str], most: int) -> Iterator[Block]:
    """One line stands for all the instances of a template, and for all architectures."""
    families = {kernel.name: bare_name(kernel.demangled) for kernel in result.kernels}
    groups = defaultdict(list)
    for diagnosis in result.diagnoses:
        gist = re.sub(r"(?<!:)\b[\d,.]+", "", diagnosis.why)
        groups[families.get(diagnosis.kernel), diagnosis.effect, gist].append(diagnosis)
    if not groups:
        return
    # Each kernel has its say before any has a second.
    earlier: dict[object, int] = defaultdict(int)
    turns = {}
    for key in groups:
        turns[key] = key[1] != "worse", earlier[key[0]]
        earlier[key[0]] += 1
    has_several = len({kernel.arch for kernel in result.kernels}) > 1
    shown = sorted(groups, key=turns.__getitem__)[:most]
    lines = [_line(groups[key], names, with_arch=has_several) for key in shown]
    if left := len(result.diagnoses) - sum(len(groups[key]) for key in shown):
        lines.append(f"--json lists the other {left:,}.")
    yield Bullets(lines)


def _line(alike: Sequence[Diagnosis], names: Mapping[str, str], *, with_arch: bool) -> Line:
    first = alike[0]
    spans: list[Span] = [Strong(first.effect.capitalize(), _TONES[first.effect])]
    spans += [f" ({first.kind}) ", Code(names.get(first.kernel, first.kernel))]
    spans += [f" on {first.arch}"] if with_arch else []
    others = f" (likewise in {units.count(len(alike) - 1, 'other')})" if len(alike) > 1 else ""
    return [*spans, f": {first.why}{others}"]


def work_tables(result: DiffResult, names: Mapping[str, str]) -> Iterator[Block]:
    """For the kernels that lead the diagnoses, or else the regions."""
    kernels = {(kernel.name, kernel.arch): kernel for kernel in result.kernels if kernel.work}
    leading = [(d.kernel, d.arch) for d in result.diagnoses]
    leading += [(region.kernel, region.arch) for region in result.regions]
    by_family: dict[str, Kernel] = {}
    for kernel in filter(None, map(kernels.get, leading)):
        if any(change.before != change.after for change in kernel.work):
            by_family.setdefault(bare_name(kernel.demangled), kernel)
    shown = list(by_family.values())[:_MOST_TABLES]
    if not shown:
        return
    sides = [side for k in shown for change in k.work for side in _sides(change) if side]
    figures = [field for field in _FIGURES if any(getattr(side, field) for side in sides)]
    headings = ["Unrolled", "Instructions", "Loads", "Stores", *map(_FIGURES.__getitem__, figures)]
    rows: list[Sequence[Line]] = []
    for kernel in shown:
        for change in kernel.work:
            old, new = (_cells(side, figures) for side in _sides(change))
            cells = [
                a if a == b else f"{a or '-'} → {b or '-'}" for a, b in zip(old, new, strict=True)
            ]
            rows.append([_part(kernel, change, names), *cells])
    yield Heading("Work, before and after")
    yield Table(["Code", *headings, "Stalls"], rows)
    yield Paragraph(
        f"{_STATIC} Accesses are count x bytes, in global memory unless named. Stalls are "
        "scheduled cycles on NVIDIA and wait instructions on AMD."
    )


def _sides(change: WorkChange) -> tuple[Counts | None, Counts | None]:
    return change.before, change.after


def _part(kernel: Kernel, change: WorkChange, names: Mapping[str, str]) -> Line:
    if change.part == "function":
        return [Code(names[kernel.name]), f" on {kernel.arch}"]
    place = f" at {PurePosixPath(change.path).name}:{change.line}" if change.path else ""
    return f"  loop{place}, {change.unit}"


def _cells(counts: Counts | None, figures: Sequence[str]) -> list[str]:
    if counts is None:
        return [""] * (len(figures) + 5)
    return [
        str(counts.unrolled or ""),
        f"{counts.instructions:,.10g}",
        _accesses(counts.loads),
        _accesses(counts.stores),
        *(f"{getattr(counts, field):,.10g}" for field in figures),
        "" if counts.stalls is None else f"{counts.stalls:,.10g}",
    ]


def _accesses(counts: Mapping[str, float]) -> str:
    told = []
    for key, count in counts.items():
        space, width = key.split()
        told.append(f"{count:,.10g}x{width}" + ("" if space == "global" else f" {space}"))
    return ", ".join(told) or "0"
