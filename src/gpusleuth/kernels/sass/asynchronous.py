"""Register widths of what Hopper and Blackwell added: warpgroup MMA, TMA and tensor memory.

Here an address or a descriptor may stand for many registers, so each operand has a width.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

#: Variants whose widths have not been checked against nvdisasm.
_UNCHECKED = re.compile(r"SP|IM2COL.*|GATHER4|SCATTER4|W|W128|WS")
_NO_REGISTER_GROUPS = {"WARPGROUP", "ARRIVES", "UTMACMDFLUSH", "UVIRTCOUNT", "UTCBAR"}
#: Registers for each repeat of a shape of tensor memory.
_TENSOR_SHAPES = {"16dp128bit": 2, "16dp256bit": 4}


class Layout(NamedTuple):
    """Operands past the end of `widths` are one register wide."""

    widths: Sequence[int] = ()
    #: How many operands, from the left, are written.
    written: int = 0


def layout(base: str, modifiers: Sequence[str], operands: Sequence[str]) -> Layout | None:
    """None for any other instruction."""
    if any(map(_UNCHECKED.fullmatch, modifiers)):
        return None
    if base in _NO_REGISTER_GROUPS:
        return Layout()
    if base in ("HGMMA", "QGMMA", "IGMMA"):
        return _warpgroup_product(modifiers, operands)
    if re.fullmatch("UTC[HQIO]MMA|UTCCP", base):
        return Layout([_tensor_operand(n, text, modifiers) for n, text in enumerate(operands)])
    if base in ("LDTM", "STTM"):
        repeats = next((int(m[1:]) for m in modifiers if re.fullmatch(r"x\d+", m)), 1)
        data = repeats * next((_TENSOR_SHAPES[m] for m in modifiers if m in _TENSOR_SHAPES), 1)
        return Layout([data], 1) if base == "LDTM" else Layout([1, data])
    if base in ("FFMA2", "FADD2", "FMUL2"):
        return Layout([2, *(2 if "F32x2" in text else 1 for text in operands[1:])], 1)
    if base in ("UTMALDG", "UTMASTG", "UTMAREDG", "UTMAPF", "UTMACCTL", "UBLKCP", "STAS"):
        return _copy(base, modifiers, operands)
    return _synchronisation(base, modifiers)


def _warpgroup_product(modifiers: Sequence[str], operands: Sequence[str]) -> Layout | None:
    shape = re.fullmatch(r"64x(\d+)x\d+", modifiers[0]) if modifiers else None
    if shape is None:
        return None
    sums = int(shape[1]) // (4 if modifiers[1:2] == ["F16"] else 2)
    # A comes from registers, or shares the descriptor with B.
    inputs = [4] if "gdesc" in "".join(operands[1:2]) else [4, 4]
    return Layout([sums, *inputs, sums], 1)


def _tensor_operand(number: int, text: str, modifiers: Sequence[str]) -> int:
    if text.startswith("gdesc") or (text.startswith("tmem") and number > 4):
        return 2
    is_lane_mask = text == "«UR»"
    return (8 if "2CTA" in modifiers else 4) if is_lane_mask else 1


def _copy(base: str, modifiers: Sequence[str], operands: Sequence[str]) -> Layout | None:
    policy = [2 if text.startswith("desc") else 1 for text in operands[2:]]
    if base == "UTMACCTL":
        return Layout([2])
    if base == "STAS":
        return Layout([2, 4 if "128" in modifiers else 2 if "64" in modifiers else 1])
    if base == "UBLKCP":
        # A destination in shared memory comes with its barrier.
        return Layout([2, 2 if modifiers[1:2] == ["G"] else 1, *policy])
    dimensions = next((int(m[0]) for m in modifiers if re.fullmatch(r"\dD", m)), None)
    # The coordinates follow the address in shared memory, and a load's barrier.
    before = {"UTMALDG": 2, "UTMAPF": 0}.get(base, 1)
    return None if dimensions is None else Layout([before + dimensions, 2, *policy])


def _synchronisation(base: str, modifiers: Sequence[str]) -> Layout | None:
    match base, modifiers[0] if modifiers else "":
        case "SYNCS", "EXCH":
            return Layout([2, 1, 2], 1)
        case "SYNCS", "ARRIVE":
            return Layout([2], 1)
        case ("SYNCS", "PHASECHK") | ("USETMAXREG", "TRY_ALLOC") | ("UTCATOMSWS", "AND"):
            return Layout(written=1)
        case ("SYNCS", "CCTL") | ("USETMAXREG", "DEALLOC"):
            return Layout()
        case ("ELECT", _) | ("UTCATOMSWS", "FIND_AND_SET"):
            return Layout(written=2)
    return None
