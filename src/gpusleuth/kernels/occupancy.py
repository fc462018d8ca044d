"""How many of a processor's warps or waves a kernel can keep resident."""

import re
from typing import NamedTuple

from gpusleuth.kernels.architectures import sm_number

#: Threads in a block when the kernel states no bound of its own.
ASSUMED_BLOCK_SIZE = 256


class _Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


_MULTIPROCESSORS = {
    70: _Multiprocessor(64, 32, 96),
    75: _Multiprocessor(32, 16, 64),
    80: _Multiprocessor(64, 32, 164),
    86: _Multiprocessor(48, 16, 100),
    87: _Multiprocessor(48, 16, 164),
    89: _Multiprocessor(48, 24, 100),
    **dict.fromkeys((90, 100, 103), _Multiprocessor(64, 32, 228)),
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


_COMPUTE_UNITS = {
    "gfx80[0-9]|gfx810|gfx90[024689c]": _ComputeUnit(64, 256, 4, 10, 64),
    "gfx90a|gfx94[012]": _ComputeUnit(64, 512, 8, 8, 64),
    "gfx950": _ComputeUnit(64, 512, 8, 8, 160),
    "gfx101[0-3]": _ComputeUnit(32, 1024, 8, 20, 128),
    "gfx103[0-6]|gfx110[23]|gfx115[02]": _ComputeUnit(32, 1024, 16, 16, 128),
    "gfx110[01]|gfx1151|gfx120[01]": _ComputeUnit(32, 1536, 24, 16, 128),
}
_SIMDS = 4
_WAVES_ABOVE_SGPRS = ((100, 7), (88, 8), (80, 9))


def nvidia_occupancy(arch: str, registers: int, shared: int, block_size: int) -> float | None:
    """In percent. `shared` is the declared size, without what the driver reserves."""
    number = sm_number(arch)
    if (processor := _MULTIPROCESSORS.get(number)) is None:
        return None
    warps = _round_up(block_size, 32) // 32
    per_warp = _round_up(max(registers, 1) * 32, 256)
    shared += RESERVED_SHARED_BYTES if number >= 80 else 0
    per_block = _round_up(max(shared, 1), 128 if number >= 80 else 256)
    blocks = min(
        processor.blocks,
        processor.warps // warps,
        _REGISTERS_PER_PARTITION // per_warp * _PARTITIONS // warps,
        processor.shared_kib * 1024 // per_block,
    )
    return round(100 * blocks * warps / processor.warps, 1)


def amd_occupancy(
    arch: str, vgprs: int, sgprs: int, lds: int, block_size: int, wave_size: int
) -> float | None:
    """In percent of the waves that a SIMD can hold."""
    processor = arch.partition(":")[0]
    unit = next((u for names, u in _COMPUTE_UNITS.items() if re.fullmatch(names, processor)), None)
    if unit is None or wave_size not in (32, 64):
        return None
    scale = max(wave_size // unit.wave_size, 1)
    per_wave = _round_up(max(vgprs, 1), unit.granule // scale)
    limits: list[float] = [unit.waves, unit.registers // scale // per_wave]
    if unit.wave_size == 64:
        limits += [waves for above, waves in _WAVES_ABOVE_SGPRS if sgprs > above]
    if lds:
        waves_per_group = _round_up(block_size, wave_size) // wave_size
        limits.append(unit.lds_kib * 1024 // lds * waves_per_group / _SIMDS)
    return round(100 * min(limits) / unit.waves, 1)


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
