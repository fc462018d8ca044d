"""What a kernel costs, and the names for the ways in which it can differ."""

from typing import Literal

from gpusleuth.records import Record

Isa = Literal["sass", "ptx", "amdgcn"]

Category = Literal[
    "opcode",
    "operand",
    "memory",
    "control-flow",
    "registers",
    "spills",
    "shared-memory",
    "occupancy",
    "scheduling",
    "data",
    "kernel-added",
    "kernel-removed",
]

Noise = Literal[
    "register-names",
    "label-numbers",
    "block-order",
    "symbol-order",
    "symbol-names",
    "addresses",
    "padding",
    "formatting",
    "line-tables",
    "build-notes",
    "packaging",
]

Limit = Literal["registers", "scalar registers", "shared memory", "block size"]


class Resources(Record, frozen=True):
    """A figure is None where the input does not hold it.

    `registers` are per thread (VGPRs on AMD). `spills` counts local loads and stores on NVIDIA and
    spilled registers on AMD. Memory is in bytes: local per thread, static shared per block.
    `occupancy` is in percent, at `block_size` threads and `dynamic_shared` bytes. `limited_by` says
    what keeps it below 100.
    """

    registers: int | None = None
    scalar_registers: int | None = None
    spills: int | None = None
    local_memory: int | None = None
    shared_memory: int | None = None
    occupancy: float | None = None
    block_size: int | None = None
    dynamic_shared: int | None = None
    limited_by: Limit | None = None
    wave_size: int | None = None
