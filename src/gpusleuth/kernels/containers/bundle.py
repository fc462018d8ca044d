"""Clang's offload bundle: one compilation's AMD code objects, for several architectures."""

import re
import struct
from collections.abc import Iterator

from gpusleuth.kernels.containers.image import Compression, decompress
from gpusleuth.kernels.malformed import Malformed, take

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"

_START = re.compile(MAGIC + b"|" + COMPRESSED_MAGIC)
_METHODS: dict[int, Compression] = {0: "zlib", 1: "zstd"}
# The total size, which version 1 lacks, and the plain size; then a hash.
_SIZES = {1: struct.Struct("<I8x"), 2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}


def entries(data: memoryview) -> Iterator[tuple[str, memoryview]]:
    """The target and contents of each device entry, in bundles that lie back to back."""
    position = 0
    while found := re.compile(rb"[^\0]").search(data, position):
        listed, size = first(data[found.start() :])
        position = found.start() + size
        yield from listed


def first(data: memoryview) -> tuple[list[tuple[str, memoryview]], int]:
    """The device entries of the bundle that `data` starts with, and its size."""
    if data[:4] == COMPRESSED_MAGIC:
        plain, size = _decompress(data)
        listed, _ = _read_one(plain)
    else:
        listed, size = _read_one(data)
    return [(target, body) for target, body in listed if not target.startswith("host-")], size


def _read_one(data: memoryview) -> tuple[list[tuple[str, memoryview]], int]:
    if data[: len(MAGIC)] != MAGIC:
        raise Malformed("an offload bundle is truncated or damaged")
    (count,) = struct.unpack("<Q", take(data, len(MAGIC), 8, "an offload bundle"))
    position = end = len(MAGIC) + 8
    found = []
    for _ in range(count):
        offset, size, id_size = struct.unpack("<QQQ", take(data, position, 24, "an offload bundle"))
        target = bytes(take(data, position + 24, id_size, "an offload bundle")).decode()
        position += 24 + id_size
        found.append((target, take(data, offset, size, f"the entry for {target}")))
        end = max(end, position, offset + size)
    return found, end


def _decompress(data: memoryview) -> tuple[memoryview, int]:
    version, method = struct.unpack("<4xHH", take(data, 0, 8, "a compressed bundle"))
    if version not in _SIZES or method not in _METHODS:
        raise Malformed(f"a compressed bundle has an unknown version {version} or method {method}")
    layout = _SIZES[version]
    *stated_total, plain_size = layout.unpack(take(data, 8, layout.size, "a compressed bundle"))
    start = 8 + layout.size
    total = stated_total[0] if stated_total else _next_start(data, start)
    packed = take(data, start, total - start, "a compressed bundle")
    return decompress(packed, _METHODS[method], plain_size), total


def _next_start(data: memoryview, position: int) -> int:
    """The linker aligns each bundle to a page, which tells a magic from compressed bytes."""
    starts = (found.start() for found in _START.finditer(data, position))
    return next((start for start in starts if start % 4096 == 0), len(data))
