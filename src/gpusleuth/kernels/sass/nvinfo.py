"""The attribute records that a cubin keeps beside each function."""

import functools
import math
import re
import struct
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

from gpusleuth.kernels import occupancy
from gpusleuth.kernels.architectures import sm_number
from gpusleuth.kernels.model import Property
from gpusleuth.kernels.resources import Category, Resources

REGISTER_COUNT, FRAME_SIZE, STACK_SIZE = 0x2F, 0x11, 0x12
_MAX_THREADS, _REQUIRED_THREADS, _BRANCH_TARGETS = 0x05, 0x10, 0x34
_PARAMETERS = (0x17, 0x45)
_TOOLKIT_VERSION = 0x37
_SIZED = 4
_PARAMETER_BANK = re.compile(rb"(\x04\x0a\x08\x00)....", re.DOTALL)
_UNBOUNDED_STACK = 0xFFFFFFFF

_NAMED: dict[int, tuple[str, Category]] = {
    _MAX_THREADS: ("launch bounds (most threads)", "occupancy"),
    _REQUIRED_THREADS: ("required block size", "occupancy"),
    0x1B: ("register limit", "occupancy"),
    0x4C: ("barriers", "occupancy"),
    0x3D: ("cluster size", "occupancy"),
    0x3E: ("explicit clusters", "occupancy"),
    0x3F: ("largest cluster", "occupancy"),
    0x19: ("parameter bytes", "operand"),
}
# Lists of instruction offsets, symbol indices and register numbers, which restate the code.
_RESTATING = {0x0A, 0x0F, 0x1C, 0x1D, 0x25, 0x27, 0x28, 0x29, 0x2D, 0x2E, 0x31, 0x39, 0x3A, 0x40}
_RESTATING |= {0x44, 0x46, 0x47, 0x55, 0x57, 0x59, 0x5C, 0x65, _BRANCH_TARGETS, _TOOLKIT_VERSION}


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each attribute with its value."""
    position = 0
    while position < len(data):
        layout, attribute, size = struct.unpack_from("<BBH", data, position)
        position += 4
        if layout == _SIZED:
            yield attribute, data[position : position + size]
            position += size
        else:
            yield attribute, data[position - 2 : position]


@dataclass(frozen=True)
class Attributes:
    """What the records say of one function."""

    properties: dict[str, Property]
    block_size: int
    toolkit: bytes
    #: The offset of each indirect branch, and those of its targets.
    branch_targets: dict[int, tuple[int, ...]]


def function_attributes(data: bytes) -> Attributes:
    # Without the index of its own parameter bank, one instance of a template reads like the next.
    return _read_attributes(_PARAMETER_BANK.sub(rb"\1\0\0\0\0", data))


@functools.lru_cache(maxsize=4096)
def _read_attributes(data: bytes) -> Attributes:
    values = defaultdict(list)
    for attribute, value in records(data):
        values[attribute].append(value)
    properties = {}
    for attribute, listed in values.items():
        if attribute in _NAMED:
            name, category = _NAMED[attribute]
            numbers = _words(listed[0].ljust(4, b"\0"))
            properties[name] = Property(category, " x ".join(map(str, numbers)))
        elif attribute in _PARAMETERS:
            offsets = sorted(struct.unpack_from("<H", value, 6)[0] for value in listed)
            properties["parameter offsets"] = Property("operand", ", ".join(map(str, offsets)))
        elif attribute not in _RESTATING:
            properties[f"attribute {attribute:#x}"] = Property("data", b"".join(listed).hex(), True)
    bounds = values.get(_REQUIRED_THREADS) or values.get(_MAX_THREADS)
    return Attributes(
        properties,
        max(math.prod(_words(bounds[0])), 1) if bounds else occupancy.ASSUMED_BLOCK_SIZE,
        b"".join(values.get(_TOOLKIT_VERSION, ())),
        _branch_targets(_words(b"".join(values.get(_BRANCH_TARGETS, ())))),
    )


def compiler_constants(
    content: bytes, info: Attributes, table_addresses: Container[int]
) -> dict[str, Property]:
    """A function's own constant bank, without the addresses, which are compared where used."""
    for targets in sorted(info.branch_targets.values(), key=len, reverse=True):
        table = struct.pack(f"<{len(targets)}I", *targets)
        content = content.replace(table, b"\xff" * len(table), 1)
    words = [
        "address" if at in table_addresses else content[at : at + 4][::-1].hex()
        for at in range(0, len(content), 4)
    ]
    return {"constants in c[0x2]": Property("data", " ".join(words))} if words else {}


def per_symbol(data: bytes) -> dict[tuple[int, int], int]:
    """The module-wide figures, by attribute and symbol index."""
    figures = {}
    for attribute, value in records(data):
        if attribute in (REGISTER_COUNT, FRAME_SIZE, STACK_SIZE):
            symbol, figure = struct.unpack("<II", value)
            if figure != _UNBOUNDED_STACK:
                figures[attribute, symbol] = figure
    return figures


def local_memory(figures: dict[tuple[int, int], int], symbol: int) -> int:
    return max(figures.get((FRAME_SIZE, symbol), 0), figures.get((STACK_SIZE, symbol), 0))


@functools.lru_cache(maxsize=4096)
def resources(
    arch: str, registers: int, spills: int, local: int, shared: int, block_size: int | None
) -> Resources:
    """A block size of None is for a device function, which has no occupancy of its own."""
    figures = Resources(registers, None, spills, local, shared, block_size=block_size)
    return occupancy.at_launch(arch, figures, occupancy.Launch())


def declared_shared(arch: str, section_size: int, *, is_linked: bool) -> int:
    """From sm_90 on, a linked cubin counts the driver's kilobyte into a kernel's section."""
    counts_reserve = is_linked and sm_number(arch) >= 90
    return max(section_size - counts_reserve * occupancy.RESERVED_SHARED_BYTES, 0)


def _words(data: bytes) -> list[int]:
    return [word for (word,) in struct.iter_unpack("<I", data)]


def _branch_targets(words: list[int]) -> dict[int, tuple[int, ...]]:
    found = {}
    position = 0
    while position < len(words):
        offset, _, count = words[position : position + 3]
        found[offset] = tuple(words[position + 3 : position + 3 + count])
        position += 3 + count
    return found
