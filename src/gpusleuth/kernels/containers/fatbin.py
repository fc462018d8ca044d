"""NVIDIA's fatbin: one compilation's cubins and PTX, for several architectures."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from gpusleuth.kernels.containers.image import Compression, Image, Kind
from gpusleuth.kernels.malformed import Malformed, take

MAGIC = b"\x50\xed\x55\xba"

# The magic, version 1 and a header of 16 bytes: too long to turn up by chance.
START = MAGIC + b"\x01\x00\x10\x00"
_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_KINDS: dict[int, Kind] = {1: "ptx", 2: "cubin", 8: "intermediate"}
_CONCATENATED = 0x100
_PART_TABLE = struct.Struct("<II")
_COMPRESSIONS: dict[int, Compression] = {0x8000: "zstd", 0x2000: "lz4"}
_ARCH_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_UNKNOWN_COMPRESSION = 0x1000 | 0x4000


def read_all(data: memoryview) -> Iterator[Image]:
    """For a file or section that holds fatbins and padding alone, so that the rest is damage."""
    position = 0
    while found := re.compile(rb"[^\0]").search(data, position):
        if data[found.start() :][: len(START)] != START:
            raise Malformed(f"it is damaged (no fatbin starts at offset {found.start():#x})")
        images, position = read_one(data, found.start())
        yield from images


def has_plausible_entry(data: memoryview, start: int) -> bool:
    if start + _HEADER.size + _ENTRY.size > len(data):
        return False
    kind, header_size = _ENTRY.unpack_from(data, start + _HEADER.size)[:2]
    return kind in range(1, 1024) and header_size in range(_ENTRY.size, 1 << 16)


def read_one(data: memoryview, start: int) -> tuple[list[Image], int]:
    """The images of one fatbin, and where it ends."""
    (size,) = _HEADER.unpack(take(data, start, _HEADER.size, "a fatbin's header"))
    images = list(_entries(take(data, start + _HEADER.size, size, "a fatbin")))
    alternatives = frozenset((image.kind, image.arch) for image in images)
    images = [replace(image, alternatives=alternatives) for image in images]
    return images, start + _HEADER.size + size


def _entries(body: memoryview) -> Iterator[Image]:
    position = 0
    while position < len(body):
        fields = _ENTRY.unpack(take(body, position, _ENTRY.size, "a fatbin entry"))
        kind, header_size, size, packed_size, number, flags, plain_size = fields
        if header_size < _ENTRY.size or flags & _UNKNOWN_COMPRESSION:
            raise Malformed("a fatbin entry is damaged, or stored in a way that is not known")
        header = take(body, position, header_size, "a fatbin entry")
        payload = take(body, position + header_size, size, "a fatbin entry")
        position += header_size + size
        method = next((name for bit, name in _COMPRESSIONS.items() if flags & bit), None)
        stored = payload[:packed_size] if method else payload
        image = Image(_KINDS.get(kind, "unknown"), _arch(number, flags), stored, method, plain_size)
        if kind == _CONCATENATED:
            yield from _parts(header, image)
        else:
            yield image


def _parts(header: memoryview, whole: Image) -> list[Image]:
    """`nvcc --concat` lists an entry for each part, with its offset in place of a header size."""
    count, size = _PART_TABLE.unpack(take(header, _ENTRY.size, _PART_TABLE.size, "a fatbin entry"))
    if size != _PART_TABLE.size + count * _ENTRY.size:
        return [whole]
    table = take(header, _ENTRY.size + _PART_TABLE.size, count * _ENTRY.size, "a fatbin entry")
    return [
        replace(
            whole,
            kind=_KINDS.get(kind, "unknown"),
            arch=_arch(number, flags),
            part=range(offset, offset + length),
        )
        for kind, offset, length, _, number, flags, _ in _ENTRY.iter_unpack(table)
    ]


def _arch(number: int, flags: int) -> str:
    suffix = "".join(letter for bit, letter in _ARCH_SUFFIXES.items() if flags & bit)
    return f"sm_{number}{suffix}" if number else ""
