"""What `gpusleuth diff` returns."""

from typing import Literal

from gpusleuth.kernels.resources import Category, Isa, Noise, Resources
from gpusleuth.records import Record, Result

KernelStatus = Literal["identical", "noise", "changed", "added", "removed"]
DiagnosisKind = Literal[
    "spills",
    "local-array",
    "occupancy",
    "fp64",
    "division",
    "unrolling",
    "access-width",
    "memory-in-loop",
    "matrix-units",
    "barriers",
]
Effect = Literal["worse", "better", "unclear"]


class Diagnosis(Record, frozen=True):
    """A change that bears on speed. `path` and `line` are of the side after, if it has lines."""

    kernel: str
    arch: str
    kind: DiagnosisKind
    effect: Effect
    path: str | None
    line: int | None
    why: str


class Counts(Record, frozen=True):
    """Static counts of instructions.

    `loads` and `stores` are keyed by memory and bytes, such as "global 16". `stalls` are the stall
    cycles in SASS's scheduling bits, or AMD's wait instructions. `unrolled` is the number of
    iterations in a pass of the loop, by which the other figures have been divided.
    """

    instructions: float
    loads: dict[str, float]
    stores: dict[str, float]
    spills: float
    fp64: float
    matrix: float
    barriers: float
    stalls: float | None
    unrolled: int | None


class WorkChange(Record, frozen=True):
    """A loop's counts leave out the loops inside it. A side is None where it has no such loop."""

    part: Literal["function", "loop"]
    unit: Literal["in all", "per iteration", "per pass"]
    before: Counts | None
    after: Counts | None
    path: str | None = None
    line: int | None = None


class Gate(Record, frozen=True):
    """What `fail_on` made of the diagnoses."""

    fail_on: list[str]
    outcome: Literal["passed", "failed", "undecided"]
    why: str


class ResourceChange(Record, frozen=True):
    """A side is None where the function does not exist."""

    before: Resources | None
    after: Resources | None


class Kernel(Record, frozen=True):
    """One function on one architecture. `file` is its place in a folder or archive, if any."""

    name: str
    demangled: str
    arch: str
    status: KernelStatus
    categories: list[Category]
    resources: ResourceChange
    noise: list[Noise] = []
    renamed_from: str | None = None
    file: str = ""
    isa: Isa | None = None
    work: list[WorkChange] = []


class Row(Record, frozen=True):
    """One line of side-by-side code. `before` uses the register names of `after` where it can."""

    kind: Literal["same", "changed", "removed", "added", "gap"]
    before: str | None
    after: str | None


class SourceLines(Record, frozen=True):
    """`path` is as the line table spells it; `side` says whose line numbers these are."""

    path: str
    lines: list[int]
    side: Literal["before", "after"]


class Region(Record, frozen=True):
    """One change, shown in `kernel` and found in `count` kernels. `diff` is `rows` as text."""

    kernel: str
    demangled: str
    arch: str
    categories: list[Category]
    summary: list[str]
    diff: str
    rows: list[Row]
    source: list[SourceLines]
    in_loop: bool
    count: int
    uncertain: str | None


class Unread(Record, frozen=True):
    """Device content that was not compared, and is not known to be the same on both sides."""

    path: str
    what: str


class DiffResult(Result, frozen=True):
    """`regions` holds the top ones and every uncertain one, of `region_count` in all.

    `incomplete` means that no change was found, and that `unread` may hold one. The weightiest of
    the `diagnoses` comes first.
    """

    status: Literal["identical", "noise", "changed", "incomplete"]
    before: str
    after: str
    categories: list[Category]
    noise: list[Noise]
    kernels: list[Kernel]
    regions: list[Region]
    region_count: int
    dumps: str
    warnings: list[str]
    unread: list[Unread] = []
    diagnoses: list[Diagnosis] = []
    gate: Gate | None = None


class KernelResources(Record, frozen=True):
    name: str
    demangled: str
    arch: str
    resources: Resources
