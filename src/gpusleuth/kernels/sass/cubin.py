"""Read a cubin: its functions, their data and what they cost, all without a disassembler."""

import re
from collections import defaultdict
from collections.abc import Mapping

from gpusleuth.kernels import elf
from gpusleuth.kernels.listing import Listing, SourceLine
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.model import Function, Module, Property, describe_symbols, digest
from gpusleuth.kernels.names import stable_name
from gpusleuth.kernels.sass import linking, nvdisasm, nvinfo
from gpusleuth.kernels.sass.instructions import INSTRUCTION_BYTES
from gpusleuth.kernels.symbols import MANAGED_SPACE, AddressMap, Reference, Symbol

_KERNEL, _MANAGED = 0x10, 0x04
_SHARED_DATA = re.compile(r"\.nv\.(constant(\d+)|global(\.init)?)")
_RELOCATION_PARTS = {0x38: "lo", 0x39: "hi", 0x3A: "", 0x4B: "", 2: "", 4: "generic"}
# The low twelve bits of STL and LDL, with and without a uniform register in the address.
_LOCAL_ACCESSES = {0x387, 0x987, 0x983, 0x383}


class Cubin(Module):
    isa = "sass"

    def __init__(self, data: memoryview, arch: str, origin: str, decoder: nvdisasm.Decoder) -> None:
        super().__init__(arch, origin)
        self._file = file = elf.Elf(data)
        if file.machine != elf.MACHINE_CUDA or not file.symbols:
            raise Malformed("a cubin in it is damaged")
        self._decoder = decoder
        self.is_linked = file.type != elf.RELOCATABLE
        self._relocations: dict[int, list[elf.Relocation]] = defaultdict(list)
        for table in file.sections:
            if table.type in (elf.REL, elf.RELA) and table.size and "debug" not in table.name:
                self._relocations[table.info] += file.relocations(table)
        self._by_index = {i: self._symbol(entry) for i, entry in enumerate(file.symbols)}
        self._banks: dict[int, AddressMap] = {}
        self._read_data()
        self._figures = nvinfo.per_symbol(bytes(file.contents_of(".nv.info")))
        self._details: dict[Function, tuple[int, memoryview, linking.Surroundings]] = {}
        self._lines: dict[Function, Mapping[int, SourceLine] | None] = {}
        self._read_functions()
        self.facets = {
            "symbol-names": digest(sorted(symbol.name for symbol in self.symbols)),
            "line-tables": digest(file.contents_of(".debug_line"), file.contents_of(".debug_info")),
            "build-notes": digest(file.contents_of(".note.nv.tkinfo")),
        }

    def request(self, function: Function) -> None:
        self._decoder.request(self._details[function][1])

    def decode(self, function: Function) -> Listing:
        _, code, around = self._details[function]
        return linking.link(*self._decoder.decode(code), around)

    def size_of(self, function: Function) -> int:
        return len(self._details[function][1]) // INSTRUCTION_BYTES

    def is_copy(self, function: Function, other: Function) -> bool:
        if not isinstance(other.module, Cubin) or self.size_of(function) != other.module.size_of(
            other
        ):
            return False
        copies = self._details[function], other.module._details[other]
        ours, theirs = (bytearray(code) for _, code, _ in copies)
        for offset in {offset for _, _, around in copies for offset in around.relocations}:
            # The first two bytes hold the opcode, which a linker leaves alone.
            operands = slice(offset + 2, offset + INSTRUCTION_BYTES)
            ours[operands] = theirs[operands] = b"\0" * (INSTRUCTION_BYTES - 2)
        return ours == theirs

    def request_lines(self, function: Function) -> None:
        self._lines.setdefault(function, None)

    def source_lines(self, function: Function) -> Mapping[int, SourceLine]:
        if not self._file.contents_of(".debug_line"):
            return {}
        if self._lines.setdefault(function, None) is None:
            wanted = [f for f, lines in self._lines.items() if lines is None]
            found = nvdisasm.source_lines(self._file.data, [self._details[f][0] for f in wanted])
            self._lines |= {f: found.get(f.name, {}) for f in wanted}
        return self._lines[function] or {}

    def _symbol(self, entry: elf.ElfSymbol) -> Symbol:
        if not 0 < entry.section < len(self._file.sections):
            return Symbol(entry.name, "external")
        section = self._file.sections[entry.section]
        if section.flags & elf.EXECUTABLE:
            return Symbol(entry.name.removeprefix(".text."), "function")
        if section.name.startswith((".nv.shared", ".nv_debug.shared")):
            if not self.is_linked and entry.size:
                # Until it is placed, a shared variable's value is its alignment.
                self.attributes[f"alignment of {stable_name(entry.name)}"] = str(entry.value)
            return Symbol(entry.name, "shared", "shared", entry.size)
        content = (
            b"" if entry.type == elf.SECTION else self._bytes(section, entry.value, entry.size)
        )
        space = MANAGED_SPACE if entry.other & _MANAGED else _space(section)
        return Symbol(entry.name, "data", space, entry.size, content)

    def _bytes(self, section: elf.Section, start: int, size: int) -> bytes:
        return bytes(self._file.contents(section)[start : start + size]).rstrip(b"\0")

    def _read_data(self) -> None:
        placed = defaultdict(list)
        for index, entry in enumerate(self._file.symbols):
            symbol = self._by_index[index]
            if entry.type != elf.SECTION and symbol.kind == "function":
                self.symbols.append(symbol)
            elif entry.type != elf.SECTION and entry.size:
                placed[entry.section].append((entry.value, symbol))
        layout = []
        for section in self._file.sections:
            if found := _SHARED_DATA.fullmatch(section.name):
                symbols = self._read_data_section(section, placed[section.number])
                layout += [(section.name, start) for start, _ in symbols.placed]
                self.attributes[f"alignment of {section.name}"] = str(section.alignment)
                if found[2]:
                    self._banks[int(found[2])] = symbols
                # The linker's table of addresses is no data: code is said to use its targets.
                is_table = found[2] == "4"
                self.symbols += [s for _, s in symbols.placed if s.name or not is_table]
        if 3 in self._banks and (first := self._banks[3].find(0)) and first.symbol:
            self.first_table = stable_name(first.symbol.name)
        tables = [symbol for bank in self._banks.values() for _, symbol in bank.placed]
        self.environment = digest(describe_symbols([*self.symbols, *tables]), layout)

    def _read_data_section(
        self, section: elf.Section, placed: list[tuple[int, Symbol]]
    ) -> AddressMap:
        relocations = self._relocations[section.number]
        for start, end in AddressMap(placed).gaps(0, section.size):
            content = self._bytes(section, start, end - start)
            if content or any(start <= relocation.offset < end for relocation in relocations):
                placed.append((start, Symbol("", "data", _space(section), end - start, content)))
        symbols = AddressMap(placed)
        for relocation in sorted(relocations):
            if (holder := symbols.find(relocation.offset)) and holder.symbol:
                holder.symbol.pointers[holder.offset] = self._reference(relocation)
        return symbols

    def _reference(self, relocation: elf.Relocation) -> Reference:
        how = _RELOCATION_PARTS.get(relocation.type, f"r{relocation.type}")
        return Reference(self._by_index[relocation.symbol], relocation.addend, how)

    def _read_functions(self) -> None:
        entries = {
            entry.section: index
            for index, entry in enumerate(self._file.symbols)
            if entry.type == elf.FUNCTION and entry.value == 0
        }
        for section in self._file.sections:
            if section.name.startswith(".text."):
                self._read_function(section, entries[section.number])

    def _read_function(self, section: elf.Section, index: int) -> None:
        file, name = self._file, section.name.removeprefix(".text.")
        code = file.contents(section)
        if not code or len(code) % INSTRUCTION_BYTES:
            raise Malformed(f"the code of {name} is not a whole number of instructions")
        info = nvinfo.function_attributes(bytes(file.contents_of(f".nv.info.{name}")))
        is_kernel = bool(file.symbols[index].other & _KERNEL)
        relocations = self._code_relocations(section)
        linked_to = [(at, _describe(place)) for at, place in sorted(relocations.items())]
        constants = bytes(file.contents_of(f".nv.constant2.{name}"))
        tables = linking.table_addresses(constants, self._banks)
        function = Function(self, name, is_kernel, digest(code, linked_to, constants))
        function.properties = info.properties | self._constant_relocations(name)
        function.properties |= nvinfo.compiler_constants(constants, info, tables)
        if barriers := section.flags >> 20 & 0x7F:
            function.properties["barriers"] = Property("occupancy", str(barriers))
        local = nvinfo.local_memory(self._figures, index)
        shared = file.section_named.get(f".nv.shared.{name}")
        if shared:
            alignment = Property("shared-memory", str(shared.alignment), toolchain_specific=True)
            function.properties["alignment of shared memory"] = alignment
        shared_size = shared.size if shared else 0
        function.resources = nvinfo.resources(
            self.arch,
            self._figures.get((nvinfo.REGISTER_COUNT, index), section.info >> 24),
            _count_local_accesses(bytes(code)) if local or not is_kernel else 0,
            local,
            nvinfo.declared_shared(self.arch, shared_size, is_linked=self.is_linked),
            info.block_size if is_kernel else None,
        )
        around = linking.Surroundings(
            is_kernel, self._banks, relocations, info.branch_targets, tables
        )
        self._details[function] = index, code, around
        self.functions.append(function)
        self.toolchain = info.toolkit

    def _code_relocations(self, section: elf.Section) -> dict[int, Reference | int]:
        found: dict[int, Reference | int] = {}
        for relocation in self._relocations.get(section.number, ()):
            target = self._file.symbols[relocation.symbol]
            offset = target.value + relocation.addend
            is_local = target.section == section.number and offset > 0
            found[relocation.offset] = offset if is_local else self._reference(relocation)
        return found

    def _constant_relocations(self, name: str) -> dict[str, Property]:
        section = self._file.section_named.get(f".nv.constant2.{name}")
        relocations = sorted(self._relocations.get(section.number, ())) if section else []
        return {
            f"c[0x2][{relocation.offset:#x}]": Property(
                "data", _describe(self._reference(relocation))
            )
            for relocation in relocations
        }


def _describe(place: Reference | int) -> str:
    if isinstance(place, int):
        return str(place)
    return f"{stable_name(str(place))}:{place.symbol and place.symbol.size}"


def _space(section: elf.Section) -> str:
    return "constant" if section.name.startswith(".nv.constant") else "global"


def _count_local_accesses(code: bytes) -> int:
    low, high = code[0::16], code[1::16]
    candidates = re.finditer(b"[\x83\x87]", low)
    return sum((high[at.start()] & 15) << 8 | at[0][0] in _LOCAL_ACCESSES for at in candidates)
