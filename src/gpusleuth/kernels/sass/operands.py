"""Which operands of a SASS opcode are written, and how many registers each one covers.

The text names only the first register of a group. An opcode that is not here is unknown, and no
renaming around it counts as noise.
"""

import re
from collections.abc import Callable, Sequence, Set

#: The widths of the operands that are not predicates or addresses, in order; the rest are 1.
Widths = Sequence[int]


def _opcodes(names: str) -> frozenset[str]:
    return frozenset(names.split())


_NO_RESULT = _opcodes("""
    ACQBULK BAR BPT BRA BREAK BRX BRXU BSYNC CALL CCTL CCTLL CGAERRBAR DEPBAR ENDCOLLECTIVE ERRBAR
    EXIT FENCE JMP JMX JMXU KILL LDGDEPBAR LDGSTS MEMBAR NANOSLEEP NOP PMTRIG PREEXIT R2P RED REDG
    RET ST STG STL STS STSM UCGABAR_ARV UCGABAR_WAIT WARPSYNC YIELD
""")
_TWO_PREDICATES = _opcodes("""
    DSETP FSETP HSETP2 ISETP PLOP3 PSETP UFSETP UISETP UPLOP3 UPSETP
""")
_ONE_WORD = _opcodes("""
    B2R BMSK BREV BSSY CREDUX F2FP F2IP FADD FCHK FFMA FLO FMNMX FMNMX3 FMUL FSEL FSET FSETP
    FSWZADD HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 I2FP I2I I2IP IABS IDP LEA LOP3 MOVM MUFU P2R
    PLOP3 POPC PRMT PSETP REDUX S2R S2UR SGXT SHF SHFL SHL SHR UBMSK UBREV UF2FP UFADD UFFMA UFLO
    UFMNMX UFMUL UFSEL UFSETP UI2FP UIABS ULEA ULOP3 UP2UR UPLOP3 UPOPC UPRMT UPSETP USGXT USHF
    UVIADD VABSDIFF VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX3 VOTE VOTEU
""")
# Every data operand has the width that the opcode's type gives.
_TYPED = _opcodes("""
    ATOM ATOMG ATOMS BMOV FRND IADD IADD3 IMNMX ISETP LD LDC LDCU LDG LDL LDS MOV R2UR RED REDG
    SEL ST STG STL STS UFRND UIADD3 UIMNMX UISETP ULDC UMOV USEL UVIMNMX VIMNMX
""")
_WIDE_ADDRESSES = _opcodes("""
    ATOM ATOMG CCTL LD LDG LDGSTS RED REDG ST STG
""")
_64_BITS = frozenset(("64", "U64", "S64", "F64"))
# By shape and input type: the registers of A and of B.
_MATRIX_INPUTS = {
    ("HMMA", "1688", False): (2, 1),
    ("HMMA", "16816", False): (4, 2),
    ("HMMA", "1684", True): (2, 1),
    ("HMMA", "1688", True): (4, 2),
    ("IMMA", "8816", False): (1, 1),
    ("IMMA", "16816", False): (2, 1),
    ("IMMA", "16832", False): (4, 2),
}
_DOUBLE_MATRIX_WIDTHS = {
    **dict.fromkeys(("884", "8x8x4"), (4, 2, 2, 4)),
    **{f"16x8x{depth}": (8, depth, depth // 2, 8) for depth in (4, 8, 16)},
}


def is_predicate(operand: str) -> bool:
    return operand.lstrip("!") in ("«P»", "«UP»", "PT", "UPT")


def written_count(base: str, operands: Sequence[str]) -> int:
    """How many operands, from the left, the instruction writes."""
    if base in _NO_RESULT or not operands:
        return 0
    if base in _TWO_PREDICATES:
        return 2
    if base in ("VOTE", "VOTEU"):
        return len(operands) - 1
    if base == "FCHK":
        return 1
    # Predicate results stand next to the register result, on either side of it.
    leading = _count_while(is_predicate, operands)
    trailing = _count_while(is_predicate, operands[leading + 1 :])
    return leading + 1 + (0 if leading else trailing)


def data_widths(base: str, modifiers: Sequence[str], count: int) -> Widths | None:
    """None for an opcode or a variant whose widths are not known."""
    present = set(modifiers)
    if base in ("DADD", "DFMA", "DMUL", "DMNMX", "DSETP"):
        return [2] * count
    if base in _TYPED:
        return None if "256" in present else [_typed_width(present)] * count
    if base in ("IMAD", "UIMAD"):
        return (2, 1, 1, 2) if "WIDE" in present else (1, 1, 1, 2) if "HI" in present else ()
    if base.removeprefix("U") in ("F2F", "F2I", "I2F"):
        return _conversion_widths(base.removeprefix("U"), modifiers)
    if base in ("CS2R", "CS2UR", "LEPC"):
        return (1,) if "32" in present else (2,)
    if base in ("BRX", "BRXU", "JMX", "JMXU", "CALL", "RET"):
        return (2,)
    if base in ("LDSM", "STSM"):
        return (4,) if "4" in present else (2,) if "2" in present else (1,)
    if base == "MATCH":
        return (1, 2) if "U64" in present else ()
    if base in ("HMMA", "IMMA", "DMMA"):
        return _matrix_widths(base, modifiers)
    if base in _ONE_WORD:
        is_wide = "64" in present or (base == "MUFU" and "F64" in present)
        return None if is_wide else ()
    return () if base in _NO_RESULT else None


def address_width(base: str, modifiers: Set[str], before: str, after: str, is_last: bool) -> int:
    """For a register inside brackets, given the text on either side of it."""
    if before.endswith("desc[") or after.startswith(".64"):
        return 2
    if after.startswith(".U32") or (base == "LDGSTS" and not is_last):
        return 1
    return 2 if base in _WIDE_ADDRESSES and "E" in modifiers else 1


def _typed_width(modifiers: Set[str]) -> int:
    if modifiers & {"128", "F32x4", "F16x8", "BF16x8"}:
        return 4
    return 2 if modifiers & (_64_BITS | {"F32x2", "F16x4", "BF16x4"}) else 1


def _conversion_widths(base: str, modifiers: Sequence[str]) -> Widths:
    if base == "F2F":
        return [2 if name == "F64" else 1 for name in modifiers if re.fullmatch(r"B?F\d+", name)]
    floating = 2 if "F64" in modifiers else 1
    integer = 2 if "U64" in modifiers or "S64" in modifiers else 1
    return (integer, floating) if base == "F2I" else (floating, integer)


def _matrix_widths(base: str, modifiers: Sequence[str]) -> Widths | None:
    shape = modifiers[0] if modifiers else ""
    if base == "DMMA":
        return _DOUBLE_MATRIX_WIDTHS.get(shape)
    inputs = _MATRIX_INPUTS.get((base, shape, "TF32" in modifiers))
    if inputs is None or {"SP", "S4", "U4"} & set(modifiers):
        return None
    result = 2 if shape == "8816" or modifiers[1:2] == ["F16"] else 4
    return (result, *inputs, result)


def _count_while(test: Callable[[str], bool], items: Sequence[str]) -> int:
    return next((index for index, item in enumerate(items) if not test(item)), len(items))
