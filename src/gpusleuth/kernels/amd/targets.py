"""The architecture that an AMD code object was built for."""

import msgspec

from gpusleuth.kernels.elf import Elf
from gpusleuth.kernels.malformed import Malformed

_METADATA_NOTE = 32
_PROCESSORS = {
    0x28: "801",
    0x29: "802",
    0x2A: "803",
    0x2B: "810",
    0x2C: "900",
    0x2D: "902",
    0x2E: "904",
    0x2F: "906",
    0x30: "908",
    0x31: "909",
    0x32: "90c",
    0x3F: "90a",
    0x40: "940",
    0x4B: "941",
    0x4C: "942",
    0x4F: "950",
    0x33: "1010",
    0x34: "1011",
    0x35: "1012",
    0x42: "1013",
    0x36: "1030",
    0x37: "1031",
    0x38: "1032",
    0x39: "1033",
    0x3E: "1034",
    0x3D: "1035",
    0x45: "1036",
    0x41: "1100",
    0x46: "1101",
    0x47: "1102",
    0x44: "1103",
    0x43: "1150",
    0x4A: "1151",
    0x55: "1152",
    0x58: "1153",
    0x48: "1200",
    0x4E: "1201",
    0x49: "1250",
}
# From code object version 4 on, two bits for each feature say whether it is off or on.
_FEATURES = {"sramecc": 10, "xnack": 8}
_SETTINGS = {2: "-", 3: "+"}


def code_object_arch(file: Elf) -> str:
    """With its features, since `gfx90a:xnack+` and `gfx90a:xnack-` hold different code."""
    machine = file.flags & 0xFF
    if machine in _PROCESSORS:
        processor = f"gfx{_PROCESSORS[machine]}"
    else:
        processor = from_triple(str(metadata(file).get("amdhsa.target", ""))).partition(":")[0]
        if not processor or processor.removeprefix("gfx") in _PROCESSORS.values():
            processor = f"gfx-unknown-{machine:#x}"
    settings = {name: _SETTINGS.get(file.flags >> bit & 3) for name, bit in _FEATURES.items()}
    features = [name + on for name, on in settings.items() if on and file.abi_version >= 2]
    return ":".join([processor, *features])


def from_triple(target: str) -> str:
    return target.rpartition("--")[2]


def metadata(file: Elf) -> dict[str, object]:
    merged: dict[str, object] = {}
    for kind, note in file.notes():
        if kind == _METADATA_NOTE:
            try:
                merged |= msgspec.msgpack.decode(note, type=dict[str, object])
            except (msgspec.DecodeError, TypeError) as error:
                raise Malformed(f"its metadata is damaged ({error})") from None
    return merged
