"""A piece of device code that has been found, and not yet unpacked."""

from dataclasses import dataclass
from typing import Literal

from gpusleuth.kernels.malformed import Malformed, check_size

Kind = Literal["cubin", "ptx", "code-object", "intermediate"]
Compression = Literal["zstd", "lz4", "zlib"]


@dataclass(frozen=True)
class Image:
    """`intermediate` is compiler IR that waits for the link step, and holds no machine code."""

    kind: Kind
    arch: str
    stored: memoryview
    compression: Compression | None = None
    plain_size: int = 0
    #: PTX that a fatbin carries next to machine code, and the architectures of that code.
    beside: frozenset[str] = frozenset()

    def unpack(self) -> memoryview:
        if self.compression is None:
            return self.stored
        return decompress(self.stored, self.compression, self.plain_size)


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
