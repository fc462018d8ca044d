"""Read the listings that cuobjdump -sass and nvdisasm print."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gpusleuth.kernels.directives import DataSection, SymbolTable
from gpusleuth.kernels.listing import Instruction, Listing, Role
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.model import UNNAMED_ARCH, Function, TextModule, digest
from gpusleuth.kernels.resources import Resources
from gpusleuth.kernels.sass import instructions as sass
from gpusleuth.kernels.sass import linking, nvdisasm, nvinfo
from gpusleuth.kernels.sass.instructions import INSTRUCTION_BYTES
from gpusleuth.kernels.symbols import AddressMap, Reference, Symbol

SIGNATURE = re.compile(r"^[ \t]*/\*[0-9a-f]{4,}\*/[ \t]+(@\S+[ \t]+)?[A-Z][^;\n]*;", re.MULTILINE)

_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s*([^;]*?)\s*;\s*(?:/\*\s*0x(\w{16})\s*\*/)?")
_SECOND_WORD = re.compile(r"/\*\s*0x([0-9a-f]{16})\s*\*/")
_OFFSET = re.compile(r"/\*[0-9a-f]{4,}\*/\s*")
_MODULE_START = re.compile(r"^[ \t]*code for (?=sm_)", re.MULTILINE)
_ARCH = re.compile(r"(?:\A|\.target\s+)(sm_\d+[af]?)|EF_CUDA_SM(\d+)")
_ANNOTATION = re.compile(r'\s*\(\*"(.*?)"\*\)')
_EXPRESSION = re.compile(r"(?:`|\d+@(lo|hi))\(((?:[^()]|\([^()]*\))*)\)")
_LOCAL_LABEL = re.compile(r"\.L_\w+")
_DATA_SECTION = re.compile(r"\.nv\.(?:(constant)(\d+)|(global)(?:\.init)?)")


@dataclass
class _Body:
    name: str
    rows: list[tuple[str, list[str]]] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


def read(text: str, origin: str) -> Iterator[TextModule]:
    """cuobjdump prints one cubin after another."""
    for part in _MODULE_START.split(text):
        bodies, sections = _split(part)
        if bodies:
            yield _Reader(part, origin, bodies, sections).module


def _split(text: str) -> tuple[list[_Body], dict[str, DataSection]]:
    bodies: list[_Body] = []
    sections: dict[str, DataSection] = {}
    current: _Body | DataSection | None = None
    for line in map(str.strip, text.split("\n")):
        if found := re.match(r"Function\s*:\s*(\S+)|\.section\s+\.text\.([^,\s]+)", line):
            bodies.append(current := _Body(found[1] or found[2]))
        elif line.startswith((".....", "Fatbin ")):
            current = None
        elif found := re.match(r"\.section\s+([^,\s]+)", line):
            is_wanted = found[1].startswith((".nv.info", ".nv.const", ".nv.global", ".nv.shared"))
            current = sections.setdefault(found[1], DataSection(found[1])) if is_wanted else None
        elif isinstance(current, _Body):
            _take_code(current, line)
        elif current is not None and (
            directive := _OFFSET.sub("", line.partition("//")[0]).strip()
        ):
            current.take(directive)
        elif current is None and SIGNATURE.match(line):
            raise Malformed("it has instructions outside any function")
    return bodies, sections


def _take_code(body: _Body, line: str) -> None:
    body.lines.append(line)
    if found := _INSTRUCTION.match(line):
        if int(found[1], 16) != len(body.rows) * INSTRUCTION_BYTES:
            raise Malformed(f"{body.name} lacks the instruction before {found[1]}")
        body.rows.append((" ".join(found[2].split()), [found[3]] if found[3] else []))
    elif (found := _SECOND_WORD.match(line)) and body.rows:
        body.rows[-1][1].append(found[1])
    elif found := re.match(r"(\S+):(\s|$)", line):
        body.labels[found[1]] = len(body.rows) * INSTRUCTION_BYTES
    elif line and not line.startswith((".", "//", "#")):
        raise Malformed(f"it is truncated or damaged at {line[:60]!r}")


class _Reader:
    def __init__(
        self, text: str, origin: str, bodies: list[_Body], sections: dict[str, DataSection]
    ) -> None:
        found = _ARCH.search(text)
        arch = (found[1] or f"sm_{found[2]}") if found else UNNAMED_ARCH["sass"]
        has_words = any(words for body in bodies for _, words in body.rows)
        self.module = TextModule("sass", arch, origin)
        self.module.lacks = {
            *([] if has_words else ["scheduling bits"]),
            *([] if bodies[0].labels else ["relocations"]),
            *([] if ".nv.info" in sections else ["data", "launch bounds", "shared memory sizes"]),
        }
        self._sections = sections
        self._is_linked = "ET_REL" not in text
        self._table = SymbolTable()
        self._table.named = {body.name: Symbol(body.name, "function") for body in bodies}
        self._banks = self._read_data()
        self._indices = {f"index@({body.name})": i + 1 for i, body in enumerate(bodies)}
        self._figures = nvinfo.per_symbol(self._records(".nv.info", self._indices))
        for body in bodies:
            self._read_function(body)
        self.module.finish()
        layout = [(n, [at for at, _ in bank.placed]) for n, bank in self._banks.items()]
        self.module.environment = digest(self.module.environment, layout)

    def _read_data(self) -> dict[int, AddressMap]:
        matches = {name: m for name in self._sections if (m := _DATA_SECTION.fullmatch(name))}
        maps = self._table.define(
            (self._sections[name], m[1] or m[3]) for name, m in matches.items()
        )
        self.module.symbols = [s for s in self._table.named.values() if s.kind == "function"]
        for name, symbols in maps.items():
            is_table = matches[name][2] == "4"
            self.module.symbols += [s for _, s in symbols.placed if s.name or not is_table]
        return {int(found[2]): maps[name] for name, found in matches.items() if found[2]}

    def _records(self, name: str, values: Mapping[str, int]) -> bytes:
        return self._sections.get(name, DataSection(name)).resolved(values)

    def _read_function(self, body: _Body) -> None:
        places = {f"{label}@srel": offset for label, offset in body.labels.items()}
        info = nvinfo.function_attributes(self._records(f".nv.info.{body.name}", places))
        own_bank = self._sections.get(f".nv.constant2.{body.name}", DataSection(""))
        constants = own_bank.resolved(places)
        tables = linking.table_addresses(constants, self._banks)
        listing = self._listing(body, tables)
        function = self.module.add(body.name, listing, is_kernel=not listing.fixed_at_entry)
        function.code = function.code, constants
        function.properties = info.properties | nvinfo.compiler_constants(constants, info, tables)
        function.resources = self._resources(body, function, info.block_size)
        self.module.toolchain = info.toolkit

    def _listing(self, body: _Body, tables: Mapping[int, int]) -> Listing:
        relocations: dict[int, Reference | int] = {}
        branch_targets = {}
        instructions = []
        words = [bytes.fromhex("".join(reversed(halves)))[::-1] for _, halves in body.rows]
        if {len(word) for word in words} not in ({0}, {INSTRUCTION_BYTES}):
            raise Malformed(f"{body.name} is truncated, or older than sm_70")
        keys = nvdisasm.operation_keys(b"".join(words)) or [b""] * len(words)
        for index, ((text, _), key) in enumerate(zip(body.rows, keys, strict=True)):
            address = index * INSTRUCTION_BYTES
            if "BRANCH_TARGETS" in text:
                branch_targets[address] = tuple(body.labels[n] for n in _LOCAL_LABEL.findall(text))
            if "(" in text:
                text, place = self._without_names(_ANNOTATION.sub("", text), body)
                relocations |= {} if place is None else {address: place}
            instructions.append(sass.parse(text, key, address))
        schedules = nvdisasm.schedules(b"".join(words)) or None
        is_kernel = _is_kernel(body, instructions)
        around = linking.Surroundings(is_kernel, self._banks, relocations, branch_targets, tables)
        listing = linking.link(instructions, schedules, around)
        if schedules is None:
            listing.schedules = [sass.reuse_flags(text) for text, _ in body.rows][: len(listing)]
            listing.describe_schedule = "reuse={:#x}".format
        if not instructions or listing.instructions[-1].form.falls_through:
            raise Malformed(f"it is truncated ({body.name} has no end)")
        listing.lines = nvdisasm.lines_in(body.lines)
        return listing

    def _without_names(self, text: str, body: _Body) -> tuple[str, Reference | int | None]:
        """The text as cuobjdump would print it, and the relocation that nvdisasm named."""
        found = _EXPRESSION.search(text)
        if found is None:
            return text, None
        inner = found[2]
        start, end = text[: found.start()], text[found.end() :]
        if inner in body.labels and sass.takes_code_address(f"{start}0x0{end}"):
            return f"{start}{body.labels[inner]:#x}{end}", None
        if (label := _LOCAL_LABEL.search(inner)) and label[0] in body.labels:
            return f"{start}0x0{end}", body.labels[label[0]]
        return f"{start}0x0{end}", self._table.reference(inner, found[1] or "")

    def _resources(self, body: _Body, function: Function, block_size: int) -> Resources:
        spills = sum(item.form.category == "spills" for item in function.listing.instructions)
        index = self._indices[f"index@({body.name})"]
        if (nvinfo.REGISTER_COUNT, index) not in self._figures:
            stated = re.search(r"SHI_REGISTERS=(\d+)", "\n".join(body.lines[:8]))
            return Resources(registers=int(stated[1]) if stated else None, spills=spills)
        shared = self._sections.get(f".nv.shared.{body.name}", DataSection("")).size
        return nvinfo.resources(
            self.module.arch,
            self._figures[nvinfo.REGISTER_COUNT, index],
            spills,
            nvinfo.local_memory(self._figures, index),
            nvinfo.declared_shared(self.module.arch, shared, is_linked=self._is_linked),
            block_size if function.is_kernel else None,
        )


def _is_kernel(body: _Body, instructions: list[Instruction]) -> bool:
    """cuobjdump does not say, but only a kernel starts by loading its stack pointer."""
    if body.labels:
        return any("STO_CUDA_ENTRY" in line for line in body.lines)
    returns = any(item.form.role is Role.RETURN for item in instructions)
    return not returns or any(re.search(r" R1, .*c\[0x0\]", item.text) for item in instructions[:4])
