"""Fatbins written by hand, for the layouts and the damage that nvcc does not make."""

import struct
import zlib

import lz4.block
import pytest
import zstandard

from gpusleuth.kernels.containers import fatbin
from gpusleuth.kernels.containers.image import decompress
from gpusleuth.kernels.malformed import Malformed

PTX, CUBIN, CONCATENATED = 1, 2, 0x100


def header(kind, header_size, size, *, arch=0, flags=0, packed=0, plain=0):
    fields = kind, 0x101, header_size, size, packed, 0, 0, arch, 0, 0, flags, 0, plain
    return struct.pack("<HHIQIIIIIIQQQ", *fields)


def images(body, after=b""):
    data = fatbin.START + struct.pack("<Q", len(body)) + body + after
    return [(i.kind, i.arch, bytes(i.unpack())) for i in fatbin.read_all(memoryview(data))]


def test_images_that_were_compressed_together_are_told_apart():
    def concatenated(count):
        parts = header(CUBIN, 0, 3, arch=90, flags=0x100000) + header(PTX, 3, 5, arch=80)
        table = struct.pack("<II", count, 8 + len(parts)) + parts
        packed = zstandard.compress(b"ELF.text")
        sizes = 64 + len(table), len(packed)
        own = header(CONCATENATED, *sizes, flags=0x8000, packed=len(packed), plain=8)
        return own + table + packed

    assert images(concatenated(2)) == [("cubin", "sm_90a", b"ELF"), ("ptx", "sm_80", b".text")]
    assert images(concatenated(3)) == [("unknown", "", b"ELF.text")]


def test_damage_is_never_read_as_fewer_images():
    entry = header(CUBIN, 64, 3, arch=90) + b"ELF"
    assert images(entry, bytes(5)) == [("cubin", "sm_90", b"ELF")]
    unknown_compression = header(CUBIN, 64, 0, flags=0x1000)
    for body, after in [(entry, b"\0junk"), (entry + bytes(64), b""), (unknown_compression, b"")]:
        with pytest.raises(Malformed, match="damaged"):
            images(body, after)


@pytest.mark.parametrize(
    ("method", "compress"),
    [
        ("zstd", zstandard.compress),
        ("lz4", lambda plain: lz4.block.compress(plain, store_size=False)),
        ("zlib", zlib.compress),
    ],
)
def test_compressed_data_is_whole_or_refused(method, compress):
    plain = bytes(range(256)) * 4
    packed = compress(plain)
    assert decompress(memoryview(packed), method, len(plain)) == plain
    for damaged in (packed[: len(packed) // 2], b"\xff" * 40):
        with pytest.raises(Malformed, match=f"{method} data is truncated or damaged"):
            decompress(memoryview(damaged), method, len(plain))
