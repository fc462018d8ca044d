"""How many of a processor's warps or waves a kernel can keep resident, and what limits that."""

import functools
import re
from typing import NamedTuple

from msgspec.structs import replace

from gpusleuth.kernels.architectures import sm_number
from gpusleuth.kernels.resources import Limit, Resources

#: Threads in a block when the kernel states no bound of its own.
ASSUMED_BLOCK_SIZE = 256
LARGEST_BLOCK = 1024


class Launch(NamedTuple):
    """What is chosen when a kernel is launched. None stands for "not known"."""

    block_size: int | None = None
    dynamic_shared: int | None = None


class _Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


_MULTIPROCESSORS = {
    70: _Multiprocessor(64, 32, 96),
    75: _Multiprocessor(32, 16, 64),
    80: _Multiprocessor(64, 32, 164),
    **dict.fromkeys((86, 88), _Multiprocessor(48, 16, 100)),
    87: _Multiprocessor(48, 16, 164),
    89: _Multiprocessor(48, 24, 100),
    **dict.fromkeys((90, 100, 103), _Multiprocessor(64, 32, 228)),
    107: _Multiprocessor(32, 16, 228),
    110: _Multiprocessor(48, 24, 228),
    **dict.fromkeys((120, 121), _Multiprocessor(48, 24, 100)),
}
_PARTITIONS = 4
_REGISTERS_PER_PARTITION = 16384
RESERVED_SHARED_BYTES = 1024


class _ComputeUnit(NamedTuple):
    """`registers` and `granule` are those of one SIMD at its native wave size."""

    wave_size: int
    registers: int
    granule: int
    waves: int
    lds_kib: int
    barriers: int


_COMPUTE_UNITS = {
    "gfx80[0-9]|gfx810|gfx90[024689c]|gfx9-generic": _ComputeUnit(64, 256, 4, 10, 64, 16),
    "gfx90a|gfx94[012]|gfx9-4-generic": _ComputeUnit(64, 512, 8, 8, 64, 16),
    "gfx950": _ComputeUnit(64, 512, 8, 8, 160, 16),
    "gfx101[0-3]|gfx10-1-generic": _ComputeUnit(32, 1024, 8, 20, 128, 32),
    "gfx103[0-6]|gfx110[23]|gfx115[023]|gfx(10-3|11)-generic": _ComputeUnit(
        32, 1024, 16, 16, 128, 32
    ),
    "gfx110[01]|gfx1151|gfx120[01]|gfx12-generic": _ComputeUnit(32, 1536, 24, 16, 128, 32),
    "gfx1250": _ComputeUnit(32, 1024, 16, 16, 320, 32),
}
_SIMDS = 4
_WAVES_ABOVE_SGPRS = ((100, 7), (88, 8), (80, 9))


@functools.lru_cache(maxsize=4096)
def at_launch(arch: str, resources: Resources, launch: Launch) -> Resources:
    """The same figures with the occupancy of that launch. A device function has none."""
    if resources.block_size is None:
        return resources
    resources = replace(
        resources,
        block_size=launch.block_size or resources.block_size,
        dynamic_shared=(
            resources.dynamic_shared if launch.dynamic_shared is None else launch.dynamic_shared
        ),
    )
    allowed = (_nvidia if sm_number(arch) else _amd)(arch, resources)
    if not allowed:
        return resources
    limit = min(allowed, key=allowed.__getitem__)
    percent = min(round(100 * allowed[limit], 1), 100.0)
    return replace(resources, occupancy=percent, limited_by=limit if percent < 100 else None)


def _nvidia(arch: str, kernel: Resources) -> dict[Limit, float]:
    """The share of the warps that each limit allows."""
    number = sm_number(arch)
    if (processor := _MULTIPROCESSORS.get(number)) is None:
        return {}
    warps = _divide_up(kernel.block_size or 1, 32)
    per_warp = _round_up((kernel.registers or 1) * 32, 256)
    shared = _shared_bytes(kernel) + (RESERVED_SHARED_BYTES if number >= 80 else 0)
    per_block = _round_up(max(shared, 1), 128 if number >= 80 else 256)
    blocks: dict[Limit, int] = {
        "block size": min(processor.blocks, processor.warps // warps),
        "registers": _REGISTERS_PER_PARTITION // per_warp * _PARTITIONS // warps,
        "shared memory": processor.shared_kib * 1024 // per_block,
    }
    return {limit: count * warps / processor.warps for limit, count in blocks.items()}


def _amd(arch: str, kernel: Resources) -> dict[Limit, float]:
    """The share of a SIMD's waves that each limit allows, counted as LLVM counts them."""
    processor = arch.partition(":")[0]
    unit = next((u for names, u in _COMPUTE_UNITS.items() if re.fullmatch(names, processor)), None)
    if unit is None or kernel.wave_size not in (32, 64):
        return {}
    scale = max(kernel.wave_size // unit.wave_size, 1)
    per_group = _divide_up(kernel.block_size or 1, kernel.wave_size)
    groups = unit.waves * _SIMDS // per_group
    # A group of one wave needs no barrier.
    groups = min(groups, unit.barriers) if per_group > 1 else groups
    groups_in_lds = unit.lds_kib * 1024 // max(_shared_bytes(kernel), 1)
    per_wave = _round_up(kernel.registers or 1, unit.granule // scale)
    waves: dict[Limit, int] = {
        "block size": min(_divide_up(groups * per_group, _SIMDS), unit.waves),
        "registers": unit.registers // scale // per_wave,
        "shared memory": _divide_up(groups_in_lds * per_group, _SIMDS),
    }
    if unit.wave_size == 64:
        sgprs = kernel.scalar_registers or 0
        caps = (most for above, most in _WAVES_ABOVE_SGPRS if sgprs > above)
        waves["scalar registers"] = next(caps, unit.waves)
    return {limit: count / unit.waves for limit, count in waves.items()}


def _shared_bytes(kernel: Resources) -> int:
    return (kernel.shared_memory or 0) + (kernel.dynamic_shared or 0)


def _divide_up(number: int, unit: int) -> int:
    return -(-number // unit)


def _round_up(number: int, unit: int) -> int:
    return _divide_up(number, unit) * unit
