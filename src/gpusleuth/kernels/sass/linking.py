"""Turn the addresses in a function's instructions into labels and symbols."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from gpusleuth.kernels.listing import LABEL, SYMBOL, Instruction, Listing, Role
from gpusleuth.kernels.sass import instructions as sass
from gpusleuth.kernels.sass.instructions import INSTRUCTION_BYTES
from gpusleuth.kernels.symbols import AddressMap, Reference

#: How many instructions back to look for the one that puts an address into a register.
_LOOKBACK = 256
_CONSTANT_MOVE = re.compile(r"(?:@\S+ )?(?:U?MOV U?R\d+|IMAD\.MOV\.U32 R\d+, RZ, RZ), (0x\w+)")
_BANK = re.compile(r"c\[0x(\w+)\]\s?\[(U?R\d+\+)?" + SYMBOL)
_OWN_CONSTANT = re.compile(r"c\[0x2\]\[(0x\w+)\]")
_MAY_BE_TABLE = "number"
_INDEX_ARITHMETIC = re.compile(r"U?(?:LEA|IMAD|IADD3?|VIADD|MOV|R2UR|SEL)(?:\.(?:U32|MOV|IADD))*")


@dataclass
class Surroundings:
    """What the rest of a cubin says about one function. Keys are byte offsets in its code."""

    is_kernel: bool = True
    banks: Mapping[int, AddressMap] = field(default_factory=dict)
    #: Relocations, which give either a symbol or an offset in this function.
    relocations: Mapping[int, Reference | int] = field(default_factory=dict)
    branch_targets: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    #: By their offset in the function's own constant bank.
    table_addresses: Mapping[int, int] = field(default_factory=dict)


def table_addresses(own_bank: bytes, banks: Mapping[int, AddressMap]) -> dict[int, int]:
    """Before sm_90, the address of a constant table is itself kept as a constant."""
    starts = {start for start, _ in banks[3].placed if start} if own_bank and 3 in banks else ()
    slots = (
        (at, int.from_bytes(own_bank[at : at + 8], "little")) for at in range(0, len(own_bank), 8)
    )
    return {at: address for at, address in slots if address in starts}


def link(
    instructions: list[Instruction], schedules: list[int] | None, around: Surroundings
) -> Listing:
    size = _size_without_padding(instructions)
    listing = Listing(
        instructions[:size],
        range(0, size * INSTRUCTION_BYTES, INSTRUCTION_BYTES),
        schedules=schedules and schedules[:size],
        describe_schedule=sass.describe_schedule,
        fixed_at_entry=() if around.is_kernel else sass.ALL_REGISTERS,
        passed_registers=sass.PASSED_REGISTERS,
        padding=len(instructions) - size,
    )
    for offset, place in around.relocations.items():
        _relocate(listing, offset // INSTRUCTION_BYTES, place)
    for index, item in enumerate(listing.instructions if around.table_addresses else ()):
        found = _OWN_CONSTANT.search(item.text)
        if found and (address := around.table_addresses.get(int(found[1], 16))):
            listing.references[index] = (Reference(None, address, _MAY_BE_TABLE, address),)
    for index in [i for i, item in enumerate(listing.instructions) if item.literal is not None]:
        if SYMBOL in listing.instructions[index].text:
            _link_data(listing, index, around.banks)
        elif index not in listing.references:
            _link_code(listing, index, around)
    for index in [i for i, x in enumerate(listing.instructions) if x.form.role is not Role.PLAIN]:
        _link_control(listing, index)
    return listing


def _size_without_padding(instructions: list[Instruction]) -> int:
    size = len(instructions)
    while size > 1 and instructions[size - 1].text == "NOP":
        size -= 1
    return size


def _relocate(listing: Listing, index: int, place: Reference | int) -> None:
    if index >= len(listing.instructions):
        return
    if isinstance(place, int):
        listing.targets[index] = (min(place // INSTRUCTION_BYTES, len(listing.instructions)),)
    else:
        listing.references[index] = (place,)
        if listing.instructions[index].form.role is Role.CALL:
            _change_role(listing, index, Role.EXTERNAL_CALL)


def _link_code(listing: Listing, index: int, around: Surroundings) -> None:
    item = listing.instructions[index]
    address = index * INSTRUCTION_BYTES
    target = address + (item.literal or 0)
    if item.text.endswith(f", {LABEL}") or item.text.endswith(f"{item.form.opcode} {LABEL}"):
        offsets: tuple[int, ...] = (target,)
    else:
        # An indirect branch, call or return: its number is the base that a register is added to.
        listing.instructions[index] = sass.parse(item.text.replace(LABEL, f"base{target:+#x}"))
        offsets = around.branch_targets.get(address, ())
    end = len(listing.instructions) * INSTRUCTION_BYTES
    if any(offset % INSTRUCTION_BYTES or not 0 <= offset <= end for offset in offsets):
        listing.references[index] = tuple(Reference(None, at, literal=at) for at in offsets)
        listing.opaque = "a branch leaves the function"
    elif offsets:
        listing.targets[index] = tuple(offset // INSTRUCTION_BYTES for offset in offsets)


def _link_control(listing: Listing, index: int) -> None:
    form = listing.instructions[index].form
    if form.role is Role.JUMP and listing.schedules and sass.waits(listing.schedules[index]):
        _change_role(listing, index, Role.BRANCH)
    elif form.role in (Role.CALL, Role.EXTERNAL_CALL):
        _link_return_address(listing, index)
    is_indirect = form.opcode.startswith(("BRX", "JM", "CALL.REL"))
    if is_indirect and index not in listing.targets and index not in listing.references:
        listing.opaque = f"the targets of an indirect branch ({form.opcode}) are not known"


def _link_return_address(listing: Listing, call: int) -> None:
    """The caller loads the return address as a plain number; sm_80 also loads that of a LEPC."""
    wanted = {(call + 1) * INSTRUCTION_BYTES}
    nearby = range(call - 1, max(call - _LOOKBACK, -1), -1)
    anchors = (i for i in nearby[:12] if listing.instructions[i].form.shape == "LEPC «R»")
    wanted.update(index * INSTRUCTION_BYTES for index in anchors)
    for index in nearby:
        item = listing.instructions[index]
        if not wanted or (item.form.opcode == "LEPC" and index in listing.targets):
            return
        if (found := _CONSTANT_MOVE.fullmatch(item.text)) and int(found[1], 16) in wanted:
            wanted.remove(int(found[1], 16))
            listing.instructions[index] = sass.parse(item.text[: found.start(1)] + LABEL)
            listing.targets[index] = (int(found[1], 16) // INSTRUCTION_BYTES,)


def _link_data(listing: Listing, index: int, banks: Mapping[int, AddressMap]) -> None:
    item = listing.instructions[index]
    found = _BANK.search(item.text)
    if found is None or index in listing.references:
        return
    offset = item.literal or 0
    bank = banks.get(int(found[1], 16))
    if found[2]:
        listing.indexes_constants = True
        if bank and _link_table_base(listing, index, bank):
            listing.references[index] = (Reference(None, offset, literal=offset),)
            return
    listing.references[index] = (_resolve(bank, offset),)


def _resolve(bank: AddressMap | None, offset: int) -> Reference:
    found = bank.find(offset) if bank else None
    if found is None or found.symbol is None:
        return Reference(None, offset, literal=offset)
    slot = found.offset & ~7
    if not found.symbol.name and (pointer := found.symbol.pointers.get(slot)):
        half = found.offset - slot
        return pointer._replace(how="hi" if half == 4 else str(half or ""), literal=offset)
    return found


def _link_table_base(listing: Listing, load: int, bank: AddressMap) -> bool:
    """An indexed load may get its table's address from the arithmetic that makes its index."""
    is_choice = is_linked = False
    for index in _index_arithmetic(listing, load, listing.instructions[load].reads[-1], depth=3):
        # Code that chooses between tables holds the address of each.
        is_choice |= listing.instructions[index].form.opcode.endswith("SEL")
        is_linked |= _link_table(listing, index, bank)
        if is_linked and not is_choice:
            break
    return is_linked


def _link_table(listing: Listing, index: int, bank: AddressMap) -> bool:
    item = listing.instructions[index]
    if index in listing.references and item.literal is None:
        if (place := listing.references[index][0]).how == _MAY_BE_TABLE:
            listing.references[index] = (_resolve(bank, place.offset),)
        return True
    if (found := _added_constant(item)) is None:
        return False
    table = bank.find(int(found[1], 16))
    if not table or not table.symbol or (table.offset and table.symbol.name):
        return False
    text = item.text[: found.start(1)] + SYMBOL + item.text[found.end(1) :]
    listing.instructions[index] = sass.parse(text)
    listing.references[index] = (_resolve(bank, int(found[1], 16)),)
    return True


def _added_constant(item: Instruction) -> re.Match[str] | None:
    if item.form.opcode.endswith("SEL"):
        return re.search(r", (0x\w+), !?U?P\d$", item.text)
    if "LEA" in item.form.opcode:
        return re.search(r", (0x\w+), 0x\w+$", item.text)
    return re.search(r", (0x\w+)(?:, U?RZ)?$" if "IADD3" in item.text else r", (0x\w+)$", item.text)


def _index_arithmetic(listing: Listing, start: int, register: int, depth: int) -> Iterator[int]:
    """The instructions that add up `register`, nearest first, leaving out factors."""
    for index in range(start - 1, max(start - _LOOKBACK, -1), -1):
        item = listing.instructions[index]
        if register not in item.writes:
            continue
        if depth and _INDEX_ARITHMETIC.fullmatch(item.form.opcode):
            yield index
            is_product = "LEA" in item.form.opcode or "IMAD" in item.form.opcode
            for source in item.reads[-1:] if is_product else item.reads:
                yield from _index_arithmetic(listing, index, source, depth - 1)
        return


def _change_role(listing: Listing, index: int, role: Role) -> None:
    item = listing.instructions[index]
    listing.instructions[index] = msgspec.structs.replace(item, form=replace(item.form, role=role))
