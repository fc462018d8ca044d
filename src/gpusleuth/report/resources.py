"""The resources of a diff's functions, before and after, as a table for any format."""

from collections.abc import Sequence
from typing import NamedTuple

from gpusleuth.diff.result import Diagnosis, Kernel
from gpusleuth.report.document import Tone


class Column(NamedTuple):
    heading: str
    field: str
    #: The sign of a change for the worse; 0 where neither direction is.
    worse: int


_COLUMNS = (
    Column("Registers", "registers", 1),
    Column("SGPRs", "scalar_registers", 1),
    Column("Spills", "spills", 1),
    Column("Local bytes", "local_memory", 1),
    Column("Shared bytes", "shared_memory", 1),
    Column("Dynamic shared", "dynamic_shared", 1),
    Column("Occupancy %", "occupancy", -1),
    Column("Limited by", "limited_by", 0),
    Column("Block size", "block_size", 0),
)
OCCUPANCY_NOTE = (
    "Occupancy is for the block size shown. --block-size and --dynamic-shared give the real launch."
)
_STATUS_ORDER = ("changed", "added", "removed", "noise", "identical")


class Figure(NamedTuple):
    text: str
    #: The newest value, and how far it moved; None where the input does not tell.
    value: float | None
    change: float | None
    tone: Tone | None


class KernelRow(NamedTuple):
    kernel: Kernel
    status_rank: int
    figures: Sequence[Figure]


class ResourceTable(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[KernelRow]


def table_of(
    kernels: Sequence[Kernel], diagnoses: Sequence[Diagnosis] = (), most: int | None = None
) -> ResourceTable:
    """The worst changes come first. A column that no row has a figure for is left out."""
    diagnosed = dict.fromkeys((d.kernel, d.arch) for d in diagnoses if d.effect == "worse")
    places = {key: place for place, key in enumerate(diagnosed)}
    shown = sorted(
        kernels, key=lambda k: (places.get((k.name, k.arch), len(places)), _worst_first(k))
    )
    shown = shown[:most]
    columns = [c for c in _COLUMNS if any(v is not None for k in shown for v in _values(k, c))]
    rows = [
        KernelRow(k, _STATUS_ORDER.index(k.status), [_figure(k, column) for column in columns])
        for k in shown
    ]
    return ResourceTable(columns, rows)


def _worst_first(kernel: Kernel) -> tuple[float, ...]:
    by_field = {column.field: column for column in _COLUMNS}
    weighty = (by_field[field] for field in ("spills", "occupancy", "registers"))
    harm = (column.worse * (_change(_values(kernel, column)) or 0) for column in weighty)
    is_unmoved = kernel.resources.before == kernel.resources.after
    return _STATUS_ORDER.index(kernel.status), *(-max(amount, 0) for amount in harm), is_unmoved


def _values(kernel: Kernel, column: Column) -> list[float | None]:
    """One for each side on which the function exists."""
    sides = (kernel.resources.before, kernel.resources.after)
    return [getattr(side, column.field) for side in sides if side]


def _change(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return known[1] - known[0] if len(known) == 2 else None


def _figure(kernel: Kernel, column: Column) -> Figure:
    values = _values(kernel, column)
    if column.field == "limited_by":
        return Figure(
            " → ".join(str(v or "nothing") for v in dict.fromkeys(values)), None, None, None
        )
    spelt = ("?" if value is None else f"{value:,.10g}" for value in dict.fromkeys(values))
    change = _change(values)
    tone: Tone | None = None
    if change:
        tone = "plain" if not column.worse else "bad" if change * column.worse > 0 else "good"
    return Figure(" → ".join(spelt), values[-1] if values else None, change, tone)
