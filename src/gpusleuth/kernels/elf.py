"""The little of 64-bit little-endian ELF that device code needs, read without copying."""

import functools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpusleuth.kernels.malformed import Malformed, take

MAGIC = b"\x7fELF"
MACHINE_CUDA = 190
MACHINE_AMDGPU = 224

SYMTAB, RELA, NOTE, NOBITS, REL, DYNSYM = 2, 4, 7, 8, 9, 11
WRITABLE, ALLOCATED, EXECUTABLE = 1, 2, 4
OBJECT, FUNCTION, SECTION = 1, 2, 3
RELOCATABLE = 1

_HEADER = struct.Struct("<4sBBBBB7xHH12xQQI2xHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQ8x")
_SYMBOL = struct.Struct("<IBBHQQ")
_EXTENDED_INDEX = 0xFFFF
# A relocatable cubin has types of its own for uninitialised global, local and shared memory.
_CUDA_NOBITS = (0x70000007, 0x70000009, 0x7000000A, 0x70000015)


class Section(NamedTuple):
    number: int
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class ElfSymbol(NamedTuple):
    name: str
    type: int
    other: int
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int = 0


class Elf:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        header = _HEADER.unpack(take(data, 0, _HEADER.size, "the ELF header"))
        magic, word_size, byte_order, _, _, self.abi_version, self.type, self.machine = header[:8]
        segments, table, self.flags, segment_size, segment_count, _, count, names = header[8:]
        if (magic, word_size, byte_order) != (MAGIC, 2, 1):
            raise Malformed("it is not a 64-bit little-endian ELF file")
        take(data, segments, segment_size * segment_count, "the segment table")
        self._segments_end = segments + segment_size * segment_count
        self._section_table: int = table
        self.sections = self._read_sections(table, count, names) if table else []
        self.section_named = {section.name: section for section in self.sections}

    @property
    def size(self) -> int:
        """Where the file ends, when other data follows it."""
        table_end = self._section_table + len(self.sections) * _SECTION.size
        ends = [s.offset + s.size for s in self.sections if self.is_stored(s)]
        return max(_HEADER.size, int(self._segments_end), table_end, *ends)

    def is_stored(self, section: Section) -> bool:
        if self.machine == MACHINE_CUDA and section.type in _CUDA_NOBITS:
            return False
        return section.type != NOBITS

    def contents(self, section: Section) -> memoryview:
        if not self.is_stored(section):
            return self.data[:0]
        return take(self.data, section.offset, section.size, f"section {section.name}")

    def contents_of(self, name: str) -> memoryview:
        section = self.section_named.get(name)
        return self.contents(section) if section else self.data[:0]

    @functools.cached_property
    def symbols(self) -> list[ElfSymbol]:
        """The full table, or the dynamic one of a stripped file."""
        tables = [s for kind in (SYMTAB, DYNSYM) for s in self.sections if s.type == kind]
        return self.symbols_in(tables[0]) if tables else []

    def symbols_in(self, table: Section) -> list[ElfSymbol]:
        names = bytes(self.contents(self.sections[table.link]))
        return [
            ElfSymbol(_string(names, name), info & 15, other, section, value, size)
            for name, info, other, section, value, size in _SYMBOL.iter_unpack(self.contents(table))
        ]

    def relocations(self, table: Section) -> list[Relocation]:
        if table.type == REL:
            return [Relocation(*row) for row in struct.iter_unpack("<QII", self.contents(table))]
        return [Relocation(*row) for row in struct.iter_unpack("<QIIq", self.contents(table))]

    def notes(self) -> Iterator[tuple[int, memoryview]]:
        """The type and contents of each note."""
        for section in self.sections:
            data, position = self.contents(section) if section.type == NOTE else b"", 0
            while position + 12 <= len(data):
                name_size, size, kind = struct.unpack_from("<III", data, position)
                position += 12 + name_size + -name_size % 4
                yield kind, take(memoryview(data), position, size, "a note")
                position += size + -size % 4

    def _read_sections(self, table: int, count: int, names_index: int) -> list[Section]:
        first = _SECTION.unpack(take(self.data, table, _SECTION.size, "the section table"))
        count = count or first[5]
        names_index = first[6] if names_index == _EXTENDED_INDEX else names_index
        entries = take(self.data, table, count * _SECTION.size, "the section table")
        rows = list(_SECTION.iter_unpack(entries))
        offset, size = rows[names_index][4:6]
        names = bytes(take(self.data, offset, size, "the section names"))
        return [Section(i, _string(names, row[0]), *row[1:]) for i, row in enumerate(rows)]


def _string(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode(errors="replace")
