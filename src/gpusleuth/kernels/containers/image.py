"""A piece of device code that has been found, and not yet unpacked."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.kernels.malformed import Malformed, check_size, take

Kind = Literal["cubin", "ptx", "code-object", "intermediate", "unknown"]
Compression = Literal["zstd", "lz4", "zlib"]


@dataclass(frozen=True)
class Image:
    """`intermediate` is compiler IR that waits for the link step. `unknown` has no reader."""

    kind: Kind
    #: Empty where it is not known.
    arch: str
    stored: memoryview
    compression: Compression | None = None
    plain_size: int = 0
    #: Where it lies in what is stored, when several images were compressed together.
    part: range | None = None
    #: The kind and architecture of each image in its fatbin, of which a GPU runs one.
    alternatives: frozenset[tuple[Kind, str]] = frozenset()
    #: Found among a program's other data, so that it may only look like device code.
    is_loose: bool = False

    def unpack(self) -> memoryview:
        data = self.stored
        if self.compression:
            data = decompress(data, self.compression, self.plain_size)
        if self.part is None:
            return data
        # A copy, so that the other architectures' share is freed.
        return memoryview(bytes(take(data, self.part.start, len(self.part), "a fatbin entry")))


def decompress(data: memoryview, method: Compression, size: int) -> memoryview:
    """Never produces more than `size` bytes, whatever the stream says of itself."""
    check_size(size)
    plain = {"zstd": _unzstd, "lz4": _unlz4, "zlib": _unzlib}[method](data, size)
    if plain is None or len(plain) != size:
        raise Malformed(f"its {method} data is truncated or damaged")
    return memoryview(plain)


def _unzstd(data: memoryview, size: int) -> bytes | None:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(data).read(size)
    except zstandard.ZstdError:
        return None


def _unlz4(data: memoryview, size: int) -> bytes | None:
    import lz4.block

    try:
        return bytes(lz4.block.decompress(data, uncompressed_size=size))
    except lz4.block.LZ4BlockError:
        return None


def _unzlib(data: memoryview, size: int) -> bytes | None:
    import zlib

    try:
        return zlib.decompressobj().decompress(data, max(size, 1))
    except zlib.error:
        return None
