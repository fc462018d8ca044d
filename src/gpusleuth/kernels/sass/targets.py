"""The architecture that a cubin was built for."""

from gpusleuth.kernels.elf import Elf
from gpusleuth.kernels.sass import nvinfo

_ACCELERATOR_TARGET = 0x09


def cubin_arch(file: Elf) -> str:
    if file.abi_version < 8:
        number, is_specific = file.flags & 0xFF, bool(file.flags & 0x800)
    else:
        compatibility = dict(nvinfo.records(bytes(file.contents_of(".nv.compat"))))
        is_specific = any(compatibility.get(_ACCELERATOR_TARGET, b"")) or bool(file.flags & 8)
        number = file.flags >> 8 & 0xFF
    return f"sm_{number}{'a' if is_specific else ''}"
