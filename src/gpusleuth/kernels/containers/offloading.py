"""LLVM's offload binary, which clang's new driver and OpenMP keep in `.llvm.offloading`."""

import struct

from gpusleuth.kernels.malformed import Malformed, take

MAGIC = b"\x10\xff\x10\xad"

_HEADER = struct.Struct("<4xIQQ8x")
_ENTRY = struct.Struct("<8xQQQQ")
_STRING_PAIR = struct.Struct("<QQ")
_WHAT = "an offload binary"


def first(data: memoryview) -> tuple[str, memoryview, int]:
    """The architecture and image of the offload binary that `data` starts with, and its size."""
    version, size, entry = _HEADER.unpack(take(data, 0, _HEADER.size, _WHAT))
    if version != 1:
        raise Malformed(f"{_WHAT} has the unknown version {version}")
    data = take(data, 0, size, _WHAT)
    strings, count, offset, length = _ENTRY.unpack(take(data, entry, _ENTRY.size, _WHAT))
    pairs = _STRING_PAIR.iter_unpack(take(data, strings, count * _STRING_PAIR.size, _WHAT))
    named = {_string(data, key): _string(data, value) for key, value in pairs}
    return named.get("arch", ""), take(data, offset, length, _WHAT), size


def _string(data: memoryview, start: int) -> str:
    return bytes(data[start : start + 256]).partition(b"\0")[0].decode(errors="replace")
