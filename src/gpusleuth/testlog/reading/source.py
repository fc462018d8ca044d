"""A log's bytes, in chunks: from a file, standard input or an address, compressed or not."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from gpusleuth.errors import InputError
from gpusleuth.units import size

CHUNK_BYTES = 1 << 19
MAX_BYTES = 64 * 10**9
#: Real logs shrink 10 to 100 times, and one line repeated about 1,000 times under gzip.
MAX_EXPANSION = 2000
_EXPANSION_CHECKED_FROM = 2 * 10**9
#: So small a piece unpacks to 32 MiB at most.
_ZSTANDARD_PIECE_BYTES = 1024
_NETWORK_TIMEOUT_SECONDS = 60


def chunks(source: str | Path) -> Iterator[bytes]:
    """`-` is standard input. Compression is known by the first bytes, not by the name."""
    with _open(source) as file:
        raw = _Counted(file)
        plain, damage = _decompressed(raw)
        total = 0
        try:
            for chunk in plain:
                total += len(chunk)
                _check_size(source, total, raw.count)
                yield chunk
        except damage as error:
            raise InputError(
                f"{source} is damaged or cut short: {error}", "Download or save it again."
            ) from None


@contextlib.contextmanager
def _open(source: str | Path) -> Iterator[IO[bytes]]:
    if source == "-":
        yield sys.stdin.buffer
    elif isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        with _download(source) as response:
            yield response
    elif not os.path.exists(source) or os.path.isdir(source):
        raise InputError(
            f"{source} is {'a folder' if os.path.isdir(source) else 'not found'}.",
            "Give a log file, an http(s) address, or - for standard input.",
        )
    else:
        with open(source, "rb") as file:
            yield file


@contextlib.contextmanager
def _download(address: str) -> Iterator[IO[bytes]]:
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(address, timeout=_NETWORK_TIMEOUT_SECONDS) as response:
            yield response
            # read(n) takes a connection that closes early for the end of the body.
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)
    except (OSError, http.client.HTTPException, http.client.InvalidURL, UnicodeError) as error:
        raise InputError(
            f"Cannot download {address}: {error}",
            "Check the address, or download the log yourself and give the file.",
        ) from None


class _Counted:
    """A stream whose first bytes can be looked at before they are read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.head = file.read(6)
        self.count = 0

    def read(self, limit: int) -> bytes:
        data = self.head[self.count : self.count + limit]
        data += self._file.read(limit - len(data))
        self.count += len(data)
        return data


def _decompressed(raw: Any) -> tuple[Iterator[bytes], tuple[type[Exception], ...]]:
    """The plain chunks, and the errors that stand for damage."""
    if raw.head.startswith(b"\x1f\x8b"):
        import gzip
        import zlib

        return _read_all(gzip.GzipFile(fileobj=raw)), (EOFError, zlib.error, gzip.BadGzipFile)
    if raw.head.startswith(b"\xfd7zXZ"):
        import lzma

        return _read_all(lzma.LZMAFile(raw)), (EOFError, lzma.LZMAError)
    if raw.head.startswith(b"\x28\xb5\x2f\xfd"):
        import zstandard

        return _zstandard_chunks(raw), (EOFError, zstandard.ZstdError)
    return _read_all(raw), ()


def _read_all(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK_BYTES), b"")


def _zstandard_chunks(raw: _Counted) -> Iterator[bytes]:
    """The library's stream reader takes a file that is cut short for a whole one."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame, plain = None, bytearray()
    while piece := raw.read(_ZSTANDARD_PIECE_BYTES):
        while piece:
            frame = frame or decompressor.decompressobj()
            plain += frame.decompress(piece)
            frame, piece = (None, frame.unused_data) if frame.eof else (frame, b"")
        while len(plain) >= CHUNK_BYTES:
            yield bytes(plain[:CHUNK_BYTES])
            del plain[:CHUNK_BYTES]
    if frame:
        raise EOFError("it ends inside a frame")
    yield bytes(plain)


def _check_size(source: str | Path, plain: int, stored: int) -> None:
    remedy = "Cut out the part with the tests, and give that."
    if plain > MAX_BYTES:
        raise InputError(f"{source} holds more than {size(MAX_BYTES)} of text.", remedy)
    if plain > max(_EXPANSION_CHECKED_FROM, MAX_EXPANSION * stored):
        raise InputError(f"{source} expands more than {MAX_EXPANSION:,} times.", remedy)
