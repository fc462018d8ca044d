"""Read one SASS instruction."""

import functools
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import TypeVar

from gpusleuth.kernels.listing import (
    LABEL,
    SYMBOL,
    Form,
    Instruction,
    Operand,
    Role,
    slot,
    split_registers,
)
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.resources import Category
from gpusleuth.kernels.sass import asynchronous, operands

INSTRUCTION_BYTES = 16

_Item = TypeVar("_Item")

_FILES = {"R": 0, "UR": 512, "P": 1024, "UP": 1056, "B": 1088}
_COUNTS = {"R": 256, "UR": 256, "P": 8, "UP": 8, "B": 16}
_NUMBERS = {f"{file}{n}": _FILES[file] + n for file in _FILES for n in range(_COUNTS[file])}
_SLOTS = {name: slot(name.rstrip("0123456789")) for name in _NUMBERS}
ALL_REGISTERS = range(2048)
#: The stack pointer, then arguments, results and what a callee must preserve.
PASSED_REGISTERS = frozenset([1, *range(4, 256), *range(_FILES["UR"] + 36, _FILES["P"])]) | set(
    range(_FILES["B"], _FILES["B"] + 16)
)

_REGISTER = re.compile(r"(?<![\w.])((?:U?[RP]|B)\d+)\b")
_SLOT = re.compile("«(\\w+)»")
_PARTS = re.compile(r"(?:@(!?)(\S+) )?(\S+) ?(.*)")
_CODE_ADDRESS = re.compile(
    r"((?:@\S+ )?(BRA|BSSY|CALL\.REL|RET\.REL|LEPC|WARPSYNC\.COLLECTIVE|BRXU?)\b.*?)(-?0x\w+)"
)
_DATA_ADDRESS = re.compile(r"(c\[0x(?!0\]|2\])\w+\]\s?\[)(?:(U?R\w+)\+?)?(-?0x\w+)?\]")
_MEMORY = re.compile(r"(LD|ST)(?!C)|ATOM|RED(?!UX)|MEMBAR|CCTL|FENCE|TEX|TLD|SU[LSAR]|UTMA|UBLK")
_CONTROL = {"BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "EXIT", "KILL", "CALL", "RET"}
_CONVERGENCE = {"BSSY", "BSYNC", "BREAK", "WARPSYNC", "BAR", "BPT"}
# Where sm_80 to sm_89 encode the memory descriptor that their listings leave out.
_DESCRIPTOR_BYTE = {"LDG": 4, "LD": 4} | dict.fromkeys(("STG", "ST", "RED", "ATOMG", "ATOM"), 8)
_DESCRIPTOR_BYTE["LDGSTS"] = 8
_WIDE_ADDRESS = re.compile(r"(?<!\])\[R\w+\.64")


def parse(text: str, word: bytes = b"", address: int = 0) -> Instruction:
    """`text` has single spaces and no `;`. `literal` of a code address is relative to `address`."""
    text = text.replace(".reuse", "")
    literal = None
    if found := _CODE_ADDRESS.fullmatch(text):
        is_relative = found[2].startswith("BRX")
        literal = int(found[3], 16) + (INSTRUCTION_BYTES if is_relative else -address)
        text, word = found[1] + LABEL, b""
    elif "c[0x" in text and (found := _DATA_ADDRESS.search(text)):
        literal = int(found[3] or "0", 16)
        index = f"{found[2]}+" if found[2] and not found[2].endswith("Z") else ""
        text, word = f"{text[: found.start()]}{found[1]}{index}{SYMBOL}]{text[found.end() :]}", b""
    elif word and ".64" in text and "desc[" not in text:
        text = _with_descriptor(text, word)
    elif word and "NAN" in text:
        text = re.sub("[QS]NAN", rf"\g<0>(0x{word[7:3:-1].hex()})", text)
    parts = _REGISTER.split(text)
    names = parts[1::2]
    try:
        parts[1::2] = [_SLOTS[name] for name in names]
    except KeyError as error:
        raise Malformed(f"there is no register {error.args[0]}") from None
    form = _form("".join(parts))
    reads, writes = split_registers(form, [_NUMBERS[name] for name in names])
    shared_names = _shared(tuple(map(sys.intern, names)))
    return Instruction(
        form, text, shared_names, _shared(tuple(reads)), _shared(tuple(writes)), word, literal
    )


@functools.lru_cache(maxsize=1 << 16)
def _shared(items: tuple[_Item, ...]) -> tuple[_Item, ...]:
    """A large library has a million distinct instructions, but far fewer lists of registers."""
    return items


def takes_code_address(text: str) -> bool:
    return bool(_CODE_ADDRESS.fullmatch(text))


def _with_descriptor(text: str, word: bytes) -> str:
    parts = _PARTS.match(text)
    position = _DESCRIPTOR_BYTE.get(parts[3].partition(".")[0]) if parts else None
    has_descriptor = word[11] & 0x08 and (word[9] & 0x10 or position == 8)
    if position is None or not has_descriptor or "+UR" in text:
        return text
    return _WIDE_ADDRESS.sub(rf"desc[UR{word[position] & 63}]\g<0>", text)


@functools.lru_cache(maxsize=1 << 16)
def _form(shape: str) -> Form:
    parts = _PARTS.fullmatch(shape)
    if parts is None or "«" in parts[3]:
        raise Malformed(f"{shape!r} is not an instruction")
    negated, predicate, opcode, rest = parts.groups()
    base, *modifiers = opcode.split(".")
    listed = rest.split(", ") if rest else []
    has_guard = predicate is not None and "«" in predicate
    never_runs = predicate is not None and not has_guard
    known = _known_layout(base, modifiers, listed, never_runs=never_runs)
    layout = [Operand(1, False)] * (predicate or "").count("«")
    layout += _operand_layout(base, modifiers, listed, (), 0) if known is None else known
    role, falls_through = _role(base, modifiers, listed, is_guarded=predicate is not None)
    fixed = _masked_predicates(listed)
    return Form(
        shape,
        opcode,
        _category(base),
        tuple(layout),
        Role.UNKNOWN if known is None else role,
        falls_through,
        guard=(-1 if negated else 1) if has_guard else 0,
        negation_of=shape.replace("!", "") if _is_negated_branch(shape) else None,
        fixed_reads=() if base == "R2P" else fixed,
        fixed_writes=fixed if base == "R2P" else (),
    )


def _known_layout(
    base: str, modifiers: Sequence[str], listed: Sequence[str], *, never_runs: bool
) -> list[Operand] | None:
    if special := asynchronous.layout(base, modifiers, listed):
        spans = zip(listed, chain(special.widths, repeat(1)), strict=False)
        return [
            Operand(width if file.endswith("R") else 1, number < special.written and not never_runs)
            for number, (item, width) in enumerate(spans)
            for file in _SLOT.findall(item)
        ]
    data = [item for item in listed if not operands.is_predicate(item) and item[:1] != "["]
    widths = operands.data_widths(base, modifiers, len(data))
    if widths is None:
        return None
    written = 0 if never_runs else operands.written_count(base, listed)
    return list(_operand_layout(base, modifiers, listed, widths, written))


def _operand_layout(
    base: str, modifiers: Sequence[str], listed: Sequence[str], widths: Sequence[int], written: int
) -> Iterator[Operand]:
    remaining = chain(widths, [1] * len(listed))
    last_address = max((i for i, item in enumerate(listed) if "[" in item), default=-1)
    for number, item in enumerate(listed):
        is_address = item.startswith(("[", "desc["))
        width = 1 if is_address or operands.is_predicate(item) else next(remaining)
        for found in _SLOT.finditer(item):
            before, after = item[: found.start()], item[found.end() :]
            if before.endswith("cx["):
                yield Operand(2, False)
            elif "[" in before:
                is_last = number == last_address
                span = operands.address_width(base, set(modifiers), before, after, is_last)
                yield Operand(span, False)
            else:
                yield Operand(width if found[1].endswith("R") else 1, number < written)


def _role(
    base: str, modifiers: Sequence[str], listed: Sequence[str], *, is_guarded: bool
) -> tuple[Role, bool]:
    if base not in _CONTROL:
        return Role.PLAIN, True
    if base == "CALL":
        return (Role.CALL if listed[-1:] == [LABEL] else Role.EXTERNAL_CALL), True
    has_condition = len(listed) > (0 if base in ("EXIT", "KILL") else 1)
    is_conditional = is_guarded or has_condition or bool({"DIV", "CONV"} & set(modifiers))
    if base == "BRA" and not is_conditional and not modifiers:
        return Role.JUMP, False
    return (Role.RETURN if base == "RET" else Role.BRANCH), is_conditional


def _is_negated_branch(shape: str) -> bool:
    return shape in (f"@!«P» BRA {LABEL}", f"@!«UP» BRA {LABEL}", f"BRA.U !«UP», {LABEL}")


def _masked_predicates(listed: Sequence[str]) -> tuple[int, ...]:
    """P2R and R2P move the predicates that their last operand selects."""
    file = next((name[:-1] for name in ("PR", "UPR") if name in listed), None)
    if file is None:
        return ()
    mask = int(listed[-1], 16) if re.fullmatch("0x[0-9a-f]+", listed[-1]) else 0xFF
    return tuple(_FILES[file] + bit for bit in range(7) if mask >> bit & 1)


def _category(base: str) -> Category:
    if base in ("STL", "LDL"):
        return "spills"
    if base in _CONTROL or base in _CONVERGENCE:
        return "control-flow"
    if base in ("NOP", "DEPBAR", "YIELD"):
        return "scheduling"
    return "memory" if _MEMORY.match(base) else "opcode"


def reuse_flags(text: str) -> int:
    """The only scheduling bits that a listing without encodings shows."""
    return sum((".reuse" in operand) << bit for bit, operand in enumerate(text.split(",")))


def waits(schedule: int) -> int:
    """The scoreboards that an instruction waits for."""
    return schedule >> 12 & 63


def stall_cycles(schedule: int) -> int:
    return schedule >> 1 & 15


def describe_schedule(schedule: int) -> str:
    """`schedule` is the last three bytes of an encoding."""
    write, read, reuse = schedule >> 6 & 7, schedule >> 9 & 7, schedule >> 18 & 15
    other = schedule & 0xC00001
    waited = ",".join(str(bit) for bit in range(6) if waits(schedule) >> bit & 1)
    fields = [
        f"stall={stall_cycles(schedule)}",
        "" if schedule & 32 else "yield",
        f"write={write}" if write != 7 else "",
        f"read={read}" if read != 7 else "",
        f"wait={waited}" if waited else "",
        f"reuse={reuse:#x}" if reuse else "",
        f"bits={other:#x}" if other else "",
    ]
    return " ".join(filter(None, fields))
