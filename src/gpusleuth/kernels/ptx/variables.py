"""Read the declaration of a PTX variable."""

import math
import re
import struct
from collections.abc import Callable

from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.ptx.statements import NAME
from gpusleuth.kernels.symbols import Reference, Symbol

DECLARATION = re.compile(
    r"(?:\.(?:visible|weak|extern|common) )*\.(global|const|shared|local|tex)\b"
    rf"((?: ?\.\w+(?:\([^)]*\))?(?: \d+)?)*) ({NAME}) ?((?:\[\d*\])*)(?: ?= ?(.*))?"
)

_POINTER = re.compile(rf"(0[xX]\w+\()?(generic\()?({NAME})\)?([+-]+\d+)?\)?")
_FLOATS = {4: "<f", 8: "<d"}


def declare(found: re.Match[str]) -> Symbol:
    """The qualifiers but the element type count as part of the space: alignment, `.managed`."""
    space, qualifiers, name, dimensions, _ = found.groups()
    count = math.prod(int(size or 0) for size in re.findall(r"\[(\d*)\]", dimensions))
    described = space + re.sub(r" ?\.[busf]\d+\b", "", qualifiers)
    size = _element_size(qualifiers) * count
    if found[0].startswith(".extern") and space != "shared":
        return Symbol(name, "external")
    return Symbol(name, "shared" if space == "shared" else "data", described, size)


def initialise(symbol: Symbol, found: re.Match[str], look_up: Callable[[str], Symbol]) -> None:
    size = _element_size(found[2])
    content = bytearray()
    for value in filter(None, re.split(r"[{}, ]+", found[5] or "")):
        if pointer := _POINTER.fullmatch(value):
            offset = int((pointer[4] or "0").removeprefix("+"))
            how = (pointer[1] or "") + (pointer[2] or "")
            symbol.pointers[len(content)] = Reference(look_up(pointer[3]), offset, how.strip("("))
            content += bytes(size)
        else:
            content += _encode(value, size)
    symbol.content = bytes(content).rstrip(b"\0")


def _element_size(qualifiers: str) -> int:
    element = re.search(r"\.[busf](\d{1,3})\b", qualifiers)
    vector = re.search(r"\.v(\d)\b", qualifiers)
    return (int(element[1]) // 8 if element else 8) * (int(vector[1]) if vector else 1)


def _encode(value: str, size: int) -> bytes:
    if re.fullmatch("0[fFdD][0-9a-fA-F]+", value):
        number = int(value[2:], 16)
    elif re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|\d+)U?", value):
        number = int(value.removesuffix("U"), 16 if "x" in value.lower() else 10)
    elif size in _FLOATS:
        return struct.pack(_FLOATS[size], float(value))
    else:
        raise Malformed(f"{value!r} is not a number")
    return (number % (1 << 8 * size)).to_bytes(size, "little")
