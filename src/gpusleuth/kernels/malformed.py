"""Damaged input, and the limits past which input is refused."""

import contextlib
import struct
from collections.abc import Iterator

from gpusleuth import units
from gpusleuth.errors import InputError

#: For one code object or bundle once it is decompressed, and for one text file.
MAX_IMAGE_BYTES = 2_000_000_000
#: Archives within archives, bundles within bundles, and scopes within PTX.
MAX_NESTING = 16


class Malformed(Exception):
    """Completes the sentence "Cannot read FILE: ..."."""


def take(data: memoryview, start: int, size: int, what: str) -> memoryview:
    if start < 0 or size < 0 or start + size > len(data):
        raise Malformed(f"it is truncated or damaged ({what} runs past the end)")
    return data[start : start + size]


def check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        limit = units.size(MAX_IMAGE_BYTES)
        raise Malformed(f"it holds {units.size(size)} in one piece, and the limit is {limit}")


@contextlib.contextmanager
def reading(label: str) -> Iterator[None]:
    """Offsets and indices come from the file, so a failed look-up means a damaged file."""
    remedy = "Build, dump or copy the file again."
    try:
        yield
    except Malformed as error:
        raise InputError(f"Cannot read {label}: {error}.", remedy) from None
    except (struct.error, LookupError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {label}: it is damaged ({error}).", remedy) from error
