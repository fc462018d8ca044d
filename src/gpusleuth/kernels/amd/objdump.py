"""Run llvm-objdump, and read what it prints."""

import functools
import re
import struct
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpusleuth import process, tools
from gpusleuth.errors import MissingProgram
from gpusleuth.kernels import elf
from gpusleuth.kernels.amd import linking
from gpusleuth.kernels.directives import SymbolTable
from gpusleuth.kernels.listing import LABEL, SYMBOL, Listing, Role, SourceLine
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.model import UNNAMED_ARCH, TextModule, digest
from gpusleuth.kernels.resources import Resources
from gpusleuth.kernels.symbols import AddressMap, Reference, Symbol

SIGNATURE = re.compile(
    r"file format elf64-amdgpu|^\s+[sv]_\w+[^/\n]*// [0-9A-F]{12}:", re.MULTILINE
)

# llvm-objdump lists its processors only when given a file. This is a bare header for gfx900.
_EMPTY_CODE_OBJECT = struct.pack(
    "<4s5B7xHHI24xIH10x",
    elf.MAGIC,
    2,
    1,
    1,
    64,
    2,
    elf.RELOCATABLE,
    elf.MACHINE_AMDGPU,
    1,
    0x2C,
    64,
)
_ROW = re.compile(r"\s+(\S.*?)\s*// ([0-9A-Fa-f]{12}):([ 0-9A-Fa-f]*)")
_HEADING = re.compile(r"(?:[0-9a-f]{16} )?<(.+)>:")
_RELOCATION = re.compile(r"\s+([0-9a-f]+):\s+R_AMDGPU_(\w+)\s+(\S+)")
_SOURCE_LINE = re.compile(r"; (.+):(\d+)")
_ADDS = re.compile(r"(s_(?:add|add_co|addc|add_co_ci)_u32) (s\d+), \2, (-?\w+|lit\(\w+\))")
_LAST_NUMBER = re.compile(r"(?<= )(-?\d\w*|lit\(\w+\))(?=[^,]*$)")
_BRANCH = re.compile(r"(s_c?branch\w*) (\S+)")


class Row(NamedTuple):
    address: int
    text: str
    encoding: str
    line: SourceLine | None


class Chunk(NamedTuple):
    """The rows under one symbol."""

    section: str
    name: str
    rows: list[Row]
    #: What --reloc prints: the type and the target, by address.
    relocations: dict[int, tuple[str, str]]


class ComputedAddress(NamedTuple):
    """The two additions that follow an s_getpc_b64, and the address that they arrive at."""

    low: int
    high: int
    address: int


def disassemble(code_object: memoryview, *options: str) -> process.Output:
    with tempfile.NamedTemporaryFile(prefix="gpusleuth-") as file:
        file.write(code_object)
        file.flush()
        argv: process.Argv = [tools.require("llvm-objdump"), "--disassemble", *options, file.name]
        return process.capture(argv, check=False)


@functools.cache
def _known_processors(program: Path) -> set[str]:
    listed = disassemble(memoryview(_EMPTY_CODE_OBJECT), "--mcpu=help").error_text
    return set(re.findall(r"^\s*(gfx\S+)", listed, re.MULTILINE))


def require_support(arch: str) -> None:
    processor = arch.partition(":")[0]
    if processor not in _known_processors(tools.require("llvm-objdump")):
        raise MissingProgram(
            f"{tools.require('llvm-objdump')} is too old for {processor}, or lacks AMDGPU support.",
            "Install the ROCm or LLVM that built the file, or choose others with --arch.",
        )


def chunks(text: str) -> list[Chunk]:
    found: list[Chunk] = []
    section, line = "", None
    for printed in text.split("\n"):
        if (row := _ROW.match(printed)) and found:
            found[-1].rows.append(Row(int(row[2], 16), " ".join(row[1].split()), row[3], line))
        elif heading := _HEADING.fullmatch(printed.strip()):
            # --symbolize-operands prints labels in the same way as symbols.
            if not re.fullmatch(r"L\d+", heading[1]) or not found:
                found.append(Chunk(section, heading[1], [], {}))
                line = None
        elif (relocation := _RELOCATION.match(printed)) and found:
            found[-1].relocations[int(relocation[1], 16)] = relocation[2], relocation[3]
        elif printed.startswith("Disassembly of section "):
            section = printed.split()[-1].removesuffix(":")
        elif source := _SOURCE_LINE.fullmatch(printed.rstrip()):
            line = SourceLine(source[1], int(source[2]))
        elif re.match(r"\s+[a-z]+_", printed):
            raise Malformed(f"it is truncated or damaged at {printed.strip()[:60]!r}")
    return found


def computed_addresses(rows: Sequence[Row]) -> Iterator[ComputedAddress]:
    for index, row in enumerate(rows):
        if not row.text.startswith("s_getpc_b64"):
            continue
        following = enumerate(rows[index + 1 : index + 8], index + 1)
        adds = [(at, found) for at, later in following if (found := _ADDS.fullmatch(later.text))]
        if len(adds) >= 2 and f"[{adds[0][1][2][1:]}:{adds[1][1][2][1:]}]" in row.text:
            low, high = (int(found[3].strip("lit()"), 0) & 0xFFFFFFFF for _, found in adds[:2])
            address = (row.address + 4 + (high << 32 | low)) % (1 << 64)
            yield ComputedAddress(adds[0][0], adds[1][0], address)


def to_listing(
    rows: Sequence[Row],
    locate: Callable[[int], Reference],
    relocations: Mapping[int, Reference],
) -> Listing:
    """`relocations` are by the address of the bytes that they fill in."""
    addresses = [row.address for row in rows]
    index_at = {address: index for index, address in enumerate(addresses)}
    texts = [row.text for row in rows]
    targets: dict[int, tuple[int, ...]] = {}
    references = {bisect_right(addresses, at) - 1: place for at, place in relocations.items()}
    for low, high, address in computed_addresses(rows):
        if low not in references and index_at.get(address):
            targets[low] = targets[high] = (index_at[address],)
        elif low not in references:
            references[low] = locate(address)._replace(how="lo")
            references[high] = references[low]._replace(how="hi")
    for index in [*targets, *references]:
        texts[index] = _LAST_NUMBER.sub(LABEL if index in targets else SYMBOL, texts[index], 1)
    for index, row in enumerate(rows):
        if row.text.startswith(("s_branch", "s_cbranch")) and (
            found := _BRANCH.fullmatch(row.text)
        ):
            distance = int(found[2]) if found[2].isdigit() else int(row.encoding.split()[0], 16)
            address = row.address + 4 + 4 * ((distance & 0xFFFF ^ 0x8000) - 0x8000)
            if address in index_at or address == end_of(rows):
                texts[index] = f"{found[1]} {LABEL}"
                targets[index] = (bisect_left(addresses, address),)
    listing = linking.link(texts, [at - addresses[0] for at in addresses], targets, references)
    listing.lines = {index: row.line for index, row in enumerate(rows) if row.line}
    return listing


def end_of(rows: Sequence[Row]) -> int:
    return rows[-1].address + max(len(rows[-1].encoding.replace(" ", "")) // 2, 4)


def read(text: str, origin: str) -> Iterator[TextModule]:
    for part in re.split("file format elf64-amdgpu", text):
        if found := [chunk for chunk in chunks(part) if chunk.rows]:
            yield _read_module(origin, found)


def _read_module(origin: str, found: list[Chunk]) -> TextModule:
    module = TextModule("amdgcn", UNNAMED_ARCH["amdgcn"], origin)
    module.lacks = {"data", "relocations", "kernel descriptors", "shared memory sizes"}
    functions = AddressMap(
        (rows[0].address, Symbol(name, "function", size=end_of(rows) - rows[0].address))
        for _, name, rows, _ in found
    )
    module.symbols = [symbol for _, symbol in functions.placed]
    end = end_of(found[-1].rows)

    def locate(address: int) -> Reference:
        # Writable data follows the code, and moves when the code grows.
        past_code = address - end if address >= end else address
        return functions.find(address) or Reference(None, past_code, literal=address)

    table = SymbolTable()
    table.named = {symbol.name: symbol for symbol in module.symbols}
    for _, name, rows, relocations in found:
        places = {at: table.reference(target, how) for at, (how, target) in relocations.items()}
        listing = to_listing(rows, locate, places)
        function = module.add(name, listing, is_kernel=linking.is_kernel(listing))
        spills = sum(item.form.category == "spills" for item in listing.instructions)
        function.resources = Resources(spills=spills)
    last = module.functions[-1].listing.instructions[-1].form
    if last.falls_through and last.role is not Role.EXTERNAL_CALL:
        raise Malformed(f"it is truncated ({found[-1].name} has no end)")
    module.finish()
    module.facets["addresses"] = digest([start for start, _ in functions.placed])
    return module
