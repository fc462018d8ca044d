"""What a kernel's metadata and descriptor say of it."""

import struct
from collections.abc import Mapping

from gpusleuth.kernels import occupancy
from gpusleuth.kernels.model import Property
from gpusleuth.kernels.resources import Category, Resources

DESCRIPTOR_BYTES = 64

# Names, and the figures that the resource table shows.
_NOT_PROPERTIES = {".name", ".symbol", ".type_name", ".language", ".language_version"}
_NOT_PROPERTIES |= {".vgpr_count", ".sgpr_count", ".group_segment_fixed_size"}
_CATEGORY_BY_WORD: dict[str, Category] = {
    "spill": "spills",
    "gpr_count": "registers",
    "next_free": "registers",
    "accum_offset": "registers",
    "granules": "registers",
    "group_segment": "shared-memory",
    "private_segment": "memory",
    "workgroup_size": "occupancy",
    "wavefront": "occupancy",
    "arg": "operand",
}
# The byte offset, first bit and bit count of each field. Bytes 16 to 23 locate the code.
_DESCRIPTOR_FIELDS = {
    "group_segment_fixed_size": (0, 0, 32),
    "private_segment_fixed_size": (4, 0, 32),
    "kernarg_size": (8, 0, 32),
    "accum_offset or shared VGPRs": (44, 0, 6),
    "compute_pgm_rsrc3": (44, 6, 26),
    "vgpr_granules": (48, 0, 6),
    "sgpr_granules": (48, 6, 4),
    "priority": (48, 10, 2),
    "float_round_mode_32": (48, 12, 2),
    "float_round_mode_16_64": (48, 14, 2),
    "float_denorm_mode_32": (48, 16, 2),
    "float_denorm_mode_16_64": (48, 18, 2),
    "compute_pgm_rsrc1 (clamp, IEEE and WGP modes)": (48, 20, 12),
    "compute_pgm_rsrc2 (inputs and exceptions)": (52, 0, 32),
    "kernel_code_properties": (56, 0, 16),
    "kernarg_preload": (56, 16, 16),
}


def property_for(name: str, value: object) -> Property:
    matching = (category for word, category in _CATEGORY_BY_WORD.items() if word in name)
    return Property(next(matching, "data"), str(value))


def descriptor_properties(descriptor: bytes) -> dict[str, Property]:
    found = {}
    for name, (offset, first_bit, bits) in _DESCRIPTOR_FIELDS.items():
        (word,) = struct.unpack_from("<I", descriptor, offset)
        found[f"descriptor {name}"] = property_for(name, word >> first_bit & (1 << bits) - 1)
    return found


def metadata_properties(entry: Mapping[str, object]) -> dict[str, Property]:
    found = {}
    for key, value in entry.items():
        if key == ".args" and isinstance(value, list):
            for number, argument in enumerate(value):
                fields = sorted(dict(argument).items())
                text = " ".join(f"{k[1:]}={v}" for k, v in fields if k not in _NOT_PROPERTIES)
                found[f"argument {number}"] = Property("operand", text.lower())
        elif key not in _NOT_PROPERTIES:
            found[key.lstrip(".")] = property_for(key, str(value).lower())
    return found


def resources(arch: str, entry: Mapping[str, object]) -> Resources:
    def figure(name: str) -> int:
        return int(str(entry.get(f".{name}", 0)), 0)

    figures = Resources(
        figure("vgpr_count"),
        figure("sgpr_count"),
        figure("vgpr_spill_count") + figure("sgpr_spill_count"),
        figure("private_segment_fixed_size"),
        figure("group_segment_fixed_size"),
        block_size=figure("max_flat_workgroup_size") or occupancy.LARGEST_BLOCK,
        wave_size=figure("wavefront_size"),
    )
    return occupancy.at_launch(arch, figures, occupancy.Launch())
