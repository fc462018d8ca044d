"""Inline functions and templates are in many objects, and the linker keeps the first copy."""

import os
import re
import struct
from collections.abc import Collection, Iterable, Iterator

from gpusleuth.formats.paths import read_bytes, read_text_if_any
from gpusleuth.kernels import elf, names
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.spaces.objects.plan import Object, Plan

_GROUP, _GLOBAL, _WEAK = 17, 1, 2
_SYMBOL_BYTES, _INFO_OFFSET = 24, 4


def shared_by(each: Object, plan: Plan) -> list[str]:
    """The bad object's weak functions of which some other good object has a copy."""
    own = [symbol.name for _, symbol in _weak_functions(read_bytes(f"{plan.bad}/{each.path}"))]
    linked = {c.path_of(word) for c in plan.links for word in c.words if word.endswith(".o")}
    shared: set[str] = set()
    for other in filter(os.path.isfile, linked - {f"{plan.good}/{each.path}"} if own else ()):
        shared.update(symbol.name for _, symbol in _weak_functions(read_bytes(other)))
    return [name for name in own if name in shared]


def yielding(data: bytes, functions: Collection[str]) -> bytes:
    """The object, made to call another object's copies of these functions."""
    changed, file = bytearray(data), elf.Elf(memoryview(data))
    sections = set()
    for offset, symbol in _weak_functions(data):
        if symbol.name in functions:
            sections.add(symbol.section)
            undefined = (_GLOBAL << 4, symbol.other, 0, 0, 0)
            struct.pack_into("<BBHQQ", changed, offset + _INFO_OFFSET, *undefined)
    # A group that stayed COMDAT would still have the linker discard the other copies.
    for group in (section for section in file.sections if section.type == _GROUP):
        members = {number for (number,) in struct.iter_unpack("<I", file.contents(group)[4:])}
        if members & sections:
            struct.pack_into("<I", changed, group.offset, 0)
    return bytes(changed)


def header_with(function: str, headers: Iterable[str]) -> str | None:
    """The first header that seems to define this demangled function."""
    signature = function
    while (plainer := re.sub(r"<[^<>]*>", "", signature)) != signature:
        signature = plainer
    *scopes, name = names.bare_name(signature).split("::")
    definition = re.compile(rf"(?<![\w.>]){re.escape(name)}\s*\([^;{{}}]*\)[^;(){{}}]*\{{")
    for header in headers:
        text = read_text_if_any(header)
        if definition.search(text) and all(scope in text for scope in scopes[-1:]):
            return header
    return None


def _weak_functions(data: bytes) -> Iterator[tuple[int, elf.ElfSymbol]]:
    """Each with the place of its entry. Nothing for an object that is not ELF, as with LTO."""
    try:
        file = elf.Elf(memoryview(data))
    except Malformed:
        return
    for table in (section for section in file.sections if section.type == elf.SYMTAB):
        for index, symbol in enumerate(file.symbols_in(table)):
            offset = table.offset + index * _SYMBOL_BYTES
            if symbol.section and data[offset + _INFO_OFFSET] == _WEAK << 4 | elf.FUNCTION:
                yield offset, symbol
