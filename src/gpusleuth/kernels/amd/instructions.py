"""Read one AMDGPU instruction.

Operands state their own widths. Counting a write as a read can only keep a renaming from being
noise, so an operand is a write only where the opcode is known to replace the whole of it.
"""

import functools
import re
from collections.abc import Iterator

from gpusleuth.kernels.listing import (
    LABEL,
    Form,
    Instruction,
    Operand,
    Role,
    slot,
    split_registers,
)
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.resources import Category

_FILES = {"s": 0, "v": 1024, "a": 2048}
ALL_REGISTERS = range(3072)
VECTOR_REGISTERS = range(_FILES["v"], 3072)
#: The launch may fill the user and system SGPRs, and three work-item ids.
KERNEL_INPUTS = frozenset([*range(21), *range(_FILES["v"], _FILES["v"] + 3)])
#: All but the scratch registers v32 to v39 carry arguments, or have to be preserved.
PASSED_REGISTERS = frozenset(ALL_REGISTERS) - set(range(_FILES["v"] + 32, _FILES["v"] + 40))

_REGISTER = re.compile(r"(?<![\w.$])([sva](?:\d+|\[\d+(?::\d+)?\]))(?![\w$@])")
_SLOT = re.compile(r"«[sva](\d+)»")
_INSTRUCTION = re.compile(r"(s|v|ds|flat|global|scratch|t?buffer|image|exp|export|lds)(_\w+)?")
_WRITES_FIRST = re.compile(
    r"v_|(flat|global|scratch|t?buffer)_load|ds_(read|load|b?permute|swizzle|\w+_rtn)"
    r"|s_(mov|movk|add|addc|sub|subb|mul|n?and|n?or|xn?or|andn[12]|orn[12]|not|lshl\d?|lshr|ashr"
    r"|bfe|bfm|min|max|abs|absdiff|cselect|load|buffer_load|getpc|swappc|getreg|ff[01]|flbit|ctz|clz"
    r"|bcnt[01]|brev|sext|pack|wqm|cvt)_|s_mem(real)?time"
)
_KEEPS_OLD_BITS = re.compile(
    r"mac[_f]|_dot\d(ac)?c|_lds|writelane|_swap|permlane|_dpp|d16|mix(lo|hi)|pkaccum|_[fb]f?[468]_f32|interp"
    r"|PRESERVE|^v_cmpx\S+ [^,]+,[^,]+$| lds\b| tfe\b|dst_sel:(?!DWORD)|row_|quad_perm|dpp8|»\.[lh]"
    r"|^v_(?!pk_|cmp|cvt_(f32|pk)|wmma|mfma|dot|pack|ma\w_[iu]32)\S*_b?[fiub]16"
)
_WRITES_CARRY = re.compile(r"v_((add|sub|subrev)_co|addc|subb|subbrev|div_scale|mad(_co)?_[iu]64)_")
_INDEXES_REGISTERS = re.compile(r"[sv]_(movrel|swaprel)|s_set_gpr_idx|s_set_vgpr_msb")
_NEGATIONS = {"scc0": "scc1", "vccz": "vccnz", "execz": "execnz"}
_CACHE_POLICY = re.compile(r"(?<= )(glc|slc|dlc|scc|nt|nv|sc[01]|th:\w+|scope:\w+)(?= |$)")
_SCHEDULING = ("s_wait", "s_nop", "s_delay", "s_clause", "s_sleep", "s_setprio", "s_inst_prefetch")
_CONTROL = ("s_branch", "s_cbranch", "s_setpc", "s_swappc", "s_call", "s_endpgm", "s_barrier")


@functools.lru_cache(maxsize=1 << 17)
def parse(text: str) -> Instruction:
    """`text` has single spaces and no comment."""
    parts = _REGISTER.split(text)
    names = parts[1::2]
    spans = [register_span(name) for name in names]
    parts[1::2] = [slot(f"{name[0]}{len(span)}") for name, span in zip(names, spans, strict=True)]
    form = _form("".join(parts))
    reads, writes = split_registers(form, [span.start for span in spans])
    return Instruction(form, text, names, reads, writes)


@functools.cache
def register_span(name: str) -> range:
    numbers = [int(number) for number in re.findall(r"\d+", name)]
    if not numbers[0] <= numbers[-1] < 1024:
        raise Malformed(f"there is no register {name}")
    return range(_FILES[name[0]] + numbers[0], _FILES[name[0]] + numbers[-1] + 1)


@functools.lru_cache(maxsize=1 << 16)
def _form(shape: str) -> Form:
    mnemonic = shape.partition(" ")[0]
    role, falls_through = _role(mnemonic, shape)
    opposite = _NEGATIONS.get(mnemonic.removeprefix("s_cbranch_"))
    return Form(
        shape,
        " ".join([mnemonic, *_CACHE_POLICY.findall(shape)]),
        _category(mnemonic, shape),
        tuple(operand for half in shape.split(" :: ") for operand in _operands(half)),
        role,
        falls_through,
        negation_of=f"s_cbranch_{opposite} {LABEL}" if opposite else None,
    )


def _operands(shape: str) -> Iterator[Operand]:
    written = 0
    if _WRITES_FIRST.match(shape) and not _KEEPS_OLD_BITS.search(shape):
        # Before gfx9 the carry is vcc, which is never renamed.
        written = 2 if _WRITES_CARRY.match(shape) else 1
    for number, operand in enumerate(shape.split(",")):
        for width in _SLOT.findall(operand):
            yield Operand(int(width), number < written)


def _role(mnemonic: str, shape: str) -> tuple[Role, bool]:
    if mnemonic == "s_branch":
        return Role.JUMP, False
    if mnemonic.startswith("s_cbranch"):
        return Role.BRANCH, True
    if mnemonic.startswith(("s_endpgm", "s_code_end")):
        return Role.BRANCH, False
    if mnemonic.startswith(("s_setpc", "s_set_pc")):
        return Role.RETURN, False
    if mnemonic.startswith(("s_swappc", "s_swap_pc", "s_call", "s_trap")):
        return Role.EXTERNAL_CALL, True
    if not _INSTRUCTION.fullmatch(mnemonic) or _INDEXES_REGISTERS.match(mnemonic):
        return Role.UNKNOWN, True
    writes_mask = re.match(r"v_cmpx|\w+(save|wr)exec|s_(?!cmp|bitcmp)\w+ exec", shape)
    return (Role.LANE_MASK if writes_mask else Role.PLAIN), True


def _category(mnemonic: str, shape: str) -> Category:
    if mnemonic.startswith("scratch_") or re.match(r"buffer_\w+ \S+ off, «s4», ", shape):
        return "spills"
    if mnemonic.startswith(_SCHEDULING):
        return "scheduling"
    if mnemonic.startswith(_CONTROL) or "saveexec" in mnemonic:
        return "control-flow"
    is_memory = re.match(
        r"(ds|flat|global|t?buffer|image)_|s_(buffer_|load|store|dcache)", mnemonic
    )
    return "memory" if is_memory else "opcode"
