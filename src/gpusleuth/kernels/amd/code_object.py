"""Read an AMD code object, linked or relocatable."""

import functools
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.kernels import elf
from gpusleuth.kernels.amd import metadata, objdump, targets
from gpusleuth.kernels.listing import Listing
from gpusleuth.kernels.malformed import Malformed, take
from gpusleuth.kernels.model import Function, Module, describe_symbols, digest
from gpusleuth.kernels.symbols import AddressMap, Reference, Symbol

_PROGRAM_BITS = 1
_USUAL_INSTRUCTION_BYTES = 6
_PADDING_WORDS = (b"\0\0\x80\xbf", b"\0\0\x9f\xbf", bytes(4))
_RELATIVE64 = 13
# Each with the distance from the program counter to the bytes it fills, which is in its addend.
_PC_RELATIVE = {8: ("got-lo", 4), 9: ("got-hi", 12), 10: ("lo", 4), 11: ("hi", 12)}
_Entries = list[dict[str, object]]


class CodeObject(Module):
    isa = "amdgcn"

    def __init__(self, data: memoryview, arch: str, origin: str) -> None:
        super().__init__(arch, origin)
        self._file = file = elf.Elf(data)
        self._spans: dict[Function, range] = {}
        self._descriptors = {s.name[:-3]: s for s in file.symbols if s.name.endswith(".kd")}
        self._named = AddressMap(self._named_symbols())
        self.symbols = [s for _, s in self._named.placed if not s.name.endswith(".kd")]
        self._read_functions()
        self.is_linked = file.type != elf.RELOCATABLE
        self.attributes["printf formats"] = str(targets.metadata(file).get("amdhsa.printf", "none"))
        for section in self._loaded:
            if not section.flags & elf.EXECUTABLE:
                self.attributes[f"alignment of {section.name}"] = str(section.alignment)
        unnamed = [self._bytes(start, end - start) for start, end in self._gaps(in_code=False)]
        layout = [(start, symbol.size) for start, symbol in self._named.placed]
        relocations = [(at, r.type, r.addend, s.name) for at, r, s in self._relocations]
        self.environment = digest(describe_symbols(self.symbols), layout, relocations, *unnamed)
        self.facets = {
            "symbol-names": digest(sorted(symbol.name for symbol in self.symbols)),
            "addresses": digest(layout),
            "line-tables": digest(file.contents_of(".debug_line"), file.contents_of(".debug_info")),
            "build-notes": digest(file.contents_of(".comment")),
        }

    def decode(self, function: Function) -> Listing:
        span = self._spans[function]
        relocations = {at: to for at, to in self._code_relocations.items() if at in span}
        return objdump.to_listing(_within(self._rows, span), self._locate, relocations)

    def size_of(self, function: Function) -> int:
        return len(self._spans[function]) // _USUAL_INSTRUCTION_BYTES

    def all_symbols(self) -> list[Symbol]:
        unnamed = [s for _, s in self._symbols.placed if not s.name and s.space != "table"]
        return self.symbols + [symbol for symbol in unnamed if symbol.content or symbol.pointers]

    def _base(self, section: elf.Section) -> int:
        """The sections of a relocatable file all start at zero, so they are spread out here."""
        return section.number << 40 if self._file.type == elf.RELOCATABLE else section.address

    def _address(self, entry: elf.ElfSymbol) -> int:
        section = self._file.sections[entry.section]
        return self._base(section) + entry.value - section.address

    @functools.cached_property
    def _loaded(self) -> list[elf.Section]:
        kinds = (_PROGRAM_BITS, elf.NOBITS)
        wanted = [s for s in self._file.sections if s.flags & elf.ALLOCATED and s.type in kinds]
        return [s for s in wanted if s.size and not s.name.startswith((".eh_frame", ".relro_pad"))]

    def _section_at(self, address: int) -> elf.Section:
        for section in self._loaded:
            if 0 <= address - self._base(section) < section.size:
                return section
        raise Malformed(f"a symbol at {address:#x} lies in no section")

    def _bytes(self, address: int, size: int) -> bytes:
        section = self._section_at(address)
        if section.type == elf.NOBITS:
            return b""
        return bytes(
            take(self._file.contents(section), address - self._base(section), size, "data")
        )

    def _data(self, name: str, address: int, size: int) -> Symbol:
        section = self._section_at(address)
        space = "global" if section.flags & elf.WRITABLE else "constant"
        space = "table" if section.name == ".got" else space
        content = self._bytes(address, size).rstrip(b"\0")
        return Symbol(name, "data", space, size if name else len(content), content)

    def _named_symbols(self) -> Iterator[tuple[int, Symbol]]:
        for entry in self._file.symbols:
            if entry.size and 0 < entry.section < len(self._file.sections):
                address = self._address(entry)
                if entry.type == elf.FUNCTION:
                    yield address, Symbol(entry.name, "function", size=entry.size)
                elif entry.type == elf.OBJECT:
                    yield address, self._data(entry.name, address, entry.size)

    def _gaps(self, *, in_code: bool) -> Iterator[tuple[int, int]]:
        for section in self._loaded:
            if bool(section.flags & elf.EXECUTABLE) == in_code:
                yield from self._named.gaps(self._base(section), self._base(section) + section.size)

    def _read_functions(self) -> None:
        try:
            listed = msgspec.convert(
                targets.metadata(self._file).get("amdhsa.kernels", []), _Entries
            )
        except msgspec.ValidationError as error:
            raise Malformed(f"its metadata is damaged ({error})") from None
        entries = {str(entry.get(".symbol")).removesuffix(".kd"): entry for entry in listed}
        placed = [(at, s) for at, s in self._named.placed if s.kind == "function"]
        for start, symbol in [*placed, *self._unnamed_code()]:
            code = digest(self._bytes(start, symbol.size)), start
            function = Function(self, symbol.name, symbol.name in self._descriptors, code)
            if descriptor := self._descriptors.get(symbol.name):
                stored = self._bytes(self._address(descriptor), metadata.DESCRIPTOR_BYTES)
                function.properties = metadata.descriptor_properties(stored)
            if entry := entries.get(symbol.name):
                function.properties |= metadata.metadata_properties(entry)
                function.resources = metadata.resources(self.arch, entry)
            self._spans[function] = range(start, start + symbol.size)
            self.functions.append(function)

    def _unnamed_code(self) -> list[tuple[int, Symbol]]:
        """A stripped file has no symbols for its device functions."""
        found: list[tuple[int, Symbol]] = []
        for start, end in self._gaps(in_code=True):
            code = self._bytes(start, end - start)
            used = [at for at in range(0, len(code), 4) if code[at : at + 4] not in _PADDING_WORDS]
            if used:
                name = f"unnamed code {len(found) + 1}"
                found.append(
                    (start + used[0], Symbol(name, "function", size=used[-1] + 4 - used[0]))
                )
        self.symbols += [symbol for _, symbol in found]
        self._named = AddressMap([*self._named.placed, *found])
        return found

    @functools.cached_property
    def _relocations(self) -> list[tuple[int, elf.Relocation, elf.ElfSymbol]]:
        """Each with the address that it fills in, and its symbol."""
        file, found = self._file, []
        for table in file.sections:
            if table.type != elf.RELA or (
                table.info and file.sections[table.info] not in self._loaded
            ):
                continue
            base = self._base(file.sections[table.info]) if file.type == elf.RELOCATABLE else 0
            symbols = file.symbols_in(file.sections[table.link])
            found += [(base + r.offset, r, symbols[r.symbol]) for r in file.relocations(table)]
        return found

    def _target(self, relocation: elf.Relocation, entry: elf.ElfSymbol) -> int | Reference:
        offset = relocation.addend - _PC_RELATIVE.get(relocation.type, ("", 0))[1]
        if relocation.type == _RELATIVE64:
            return offset
        if 0 < entry.section < len(self._file.sections):
            return self._address(entry) + offset
        return Reference(Symbol(entry.name, "external"), offset)

    @functools.cached_property
    def _symbols(self) -> AddressMap:
        """Strings and tables have no symbols. Each is taken to start where something points."""
        pointed_at = {found.address for found in objdump.computed_addresses(self._rows)}
        places = (self._target(r, entry) for _, r, entry in self._relocations)
        pointed_at.update(place for place in places if isinstance(place, int))
        starts = sorted(pointed_at)
        placed = list(self._named.placed)
        for start, end in self._gaps(in_code=False):
            cuts = [start, *starts[bisect_left(starts, start + 1) : bisect_left(starts, end)], end]
            placed += [(low, self._data("", low, high - low)) for low, high in pairwise(cuts)]
        symbols = AddressMap(placed)
        for address, relocation, entry in self._relocations:
            holder = symbols.at_or_before(address)
            if holder and holder.symbol and holder.symbol.kind == "data":
                holder.symbol.pointers[holder.offset] = self._reference(symbols, relocation, entry)
        return symbols

    def _reference(
        self, symbols: AddressMap, relocation: elf.Relocation, entry: elf.ElfSymbol
    ) -> Reference:
        place = self._target(relocation, entry)
        if isinstance(place, int):
            place = symbols.at_or_before(place) or Reference(None, place, literal=place)
        return place._replace(how=_PC_RELATIVE.get(relocation.type, ("", 0))[0])

    @functools.cached_property
    def _code_relocations(self) -> dict[int, Reference]:
        return {
            address: self._reference(self._symbols, relocation, entry)
            for address, relocation, entry in self._relocations
            if self._section_at(address).flags & elf.EXECUTABLE
        }

    def _locate(self, address: int) -> Reference:
        found = self._symbols.at_or_before(address) or Reference(None, address, literal=address)
        if found.symbol and found.symbol.space == "table":
            return found.symbol.pointers.get(found.offset, found)
        return found

    @functools.cached_property
    def _rows(self) -> list[objdump.Row]:
        return self._disassemble("--disassemble-zeroes", "--line-numbers")

    def _disassemble(self, *options: str) -> list[objdump.Row]:
        output = objdump.disassemble(self._file.data, *options)
        if output.status:
            raise InputError(
                f"llvm-objdump cannot decode the {self.arch} code: {output.error_text[:200]}",
                "The file is damaged, or newer than llvm-objdump: build it again or upgrade LLVM.",
            )
        rows = []
        for chunk in objdump.chunks(output.text):
            section = self._file.section_named[chunk.section]
            shift = self._base(section) - section.address
            rows += (
                [r._replace(address=r.address + shift) for r in chunk.rows] if shift else chunk.rows
            )
        return sorted(rows, key=lambda row: row.address)


def _within(rows: list[objdump.Row], span: range) -> list[objdump.Row]:
    start, stop = (
        bisect_left(rows, at, key=lambda row: row.address) for at in (span.start, span.stop)
    )
    return rows[start:stop]
