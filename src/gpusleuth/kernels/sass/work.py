"""The work of SASS instructions."""

import functools
import re
from collections.abc import Sequence

from gpusleuth.kernels.listing import Form, Instruction, Role
from gpusleuth.kernels.work import OTHER, Kind, Space, Terms, Vocabulary, Work, product, shifted

_ACCESSES: dict[str, tuple[Kind, Space]] = {
    **dict.fromkeys(("LDG", "LD", "LDGSTS"), ("load", "global")),
    **dict.fromkeys(("STG", "ST"), ("store", "global")),
    **dict.fromkeys(("LDS", "LDSM"), ("load", "shared")),
    **dict.fromkeys(("STS", "STSM"), ("store", "shared")),
    "LDL": ("load", "local"),
    "STL": ("store", "local"),
}
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_MATRIX_BYTES = {"2": 8, "4": 16}
#: The first pattern that matches the start of an opcode decides.
_PATTERNS = {
    r"U?I2F\S*\.[US]64\.RP": Work("integer-division", amount=8),
    r"U?I2F\S*\.RP": Work("integer-division", amount=4),
    r"FCHK|MUFU\.RCP64H": Work("float-division"),
    r"MUFU\.RCP": Work("reciprocal"),
    r"U?IMAD\.HI": Work("high-product"),
    r"[HIQB]GMMA|UTC\w*MMA": Work("warpgroup-matrix"),
    r"[HIDQOB]MMA": Work("matrix"),
    r"F2F\S*\.F64": Work("fp64-conversion"),
    r"D(ADD|MUL|FMA|MNMX|SETP)|(I2F|F2I|FRND)\S*\.F64": Work("fp64"),
    r"F(ADD|MUL|FMA)2|H(ADD|MUL|FMA)2(?!\.F32)": Work("float", amount=2),
    r"F(ADD|MUL|FMA|MNMX)|MUFU": Work("float"),
    r"BAR\.(SYNC|RED)|UCGABAR_WAIT": Work("barrier"),
    r"MEMBAR": Work("fence"),
    r"U?ISETP": Work("comparison"),
}
_ADDRESS = re.compile(r"\[[^\[]*\](?!.*\[)")
_STACK_SLOT = re.compile(r"\[R1(\+-?0x\w+)?\]")
_PREDICATE = re.compile(r"!?U?P[\dT]")


def _work(form: Form) -> Work:
    if form.shape.startswith("@!PT") or "-RZ, RZ" in form.shape:
        # One that never runs, and the way in which ptxas moves a number on the FP16 unit.
        return OTHER
    return _work_of_opcode(form.opcode)


@functools.cache
def _work_of_opcode(opcode: str) -> Work:
    base, *modifiers = opcode.split(".")
    if base in _ACCESSES:
        sizes = _MATRIX_BYTES if base.endswith("SM") else _BYTES
        return Work(*_ACCESSES[base], next((sizes[m] for m in modifiers if m in sizes), 4))
    return next((work for start, work in _PATTERNS.items() if re.match(start, opcode)), OTHER)


def _address(item: Instruction) -> str:
    found = _ADDRESS.search(item.text)
    return found[0] if found else ""


def _is_stack_slot(item: Instruction) -> bool:
    return bool(_STACK_SLOT.search(item.text))


def _terms(item: Instruction) -> Terms | None:
    base, *modifiers = item.form.opcode.removeprefix("U").split(".")
    if item.form.guard or "X" in modifiers or "HI" in modifiers:
        return None
    operands = [
        "0" if text.endswith("RZ") else text
        for text in item.text.split(", ")[1:]
        if not _PREDICATE.fullmatch(text)
    ]
    if base in ("MOV", "IADD", "IADD3", "VIADD", "R2UR"):
        return [(1, operand) for operand in operands[: 1 if base == "MOV" else None]]
    if base == "IMAD" and len(operands) == 3 and (terms := product(*operands[:2])):
        return [*terms, (1, operands[2])]
    if base == "LEA" and len(operands) == 3 and (terms := shifted(operands[0], operands[2])):
        return [*terms, (1, operands[1])]
    return None


def _changes(item: Instruction) -> Sequence[int]:
    return item.reads if item.form.role is Role.UNKNOWN else item.writes


def _is_pure(item: Instruction) -> bool:
    form = item.form
    return not form.guard and form.category == "opcode" and form.role is Role.PLAIN


VOCABULARY = Vocabulary(_work, _address, _is_stack_slot, _terms, _changes, _is_pure)
