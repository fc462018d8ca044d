"""The work of AMDGPU instructions."""

import functools
import re
from collections.abc import Sequence

from gpusleuth.kernels.listing import Form, Instruction
from gpusleuth.kernels.work import OTHER, Space, Terms, Vocabulary, Work, product, shifted

_ACCESS = re.compile(
    r"(global|flat|t?buffer|scratch|ds|s|s_buffer)_(load|read|store|write)(2|_2addr)?\w*?"
    r"_(?:dword(?:x(\d+))?|[bui](\d+)|[us]?(byte|short))"
)
_SPACES: dict[str, Space] = {
    "scratch": "local",
    "ds": "shared",
    "s": "scalar",
    "s_buffer": "scalar",
}
_DESCRIPTOR = re.compile(r"s\[\d+:\d+\]")
#: The first pattern that matches the start of an instruction decides.
_PATTERNS = {
    # The constant scales a reciprocal to 64 bits.
    r"v_mul\w*_f32.*0x5f7ffffc": Work("integer-division", amount=8),
    r"v_rcp_iflag": Work("integer-division", amount=4),
    r"v_div_fixup": Work("float-division"),
    r"v_rcp_f(16|32)": Work("reciprocal"),
    r"[sv]_mul_hi_u32": Work("high-product"),
    r"v_(mfma|smfmac|wmma|swmmac)": Work("matrix"),
    r"v_cvt_(f64_f32|f32_f64)": Work("fp64-conversion"),
    r"v_\w+_f64": Work("fp64"),
    r"v_pk_(add|mul|fma|min|max)\w*_b?f(16|32)|v_dual_\w+_f32.*_f32": Work("float", amount=2),
    r"v_(dual_)?(add|sub|mul|fma|ma[cdx]|min|exp|log|sqrt|rsq|sin|cos)\w*_f(16|32)": Work("float"),
    r"s_barrier(_wait)?\b": Work("barrier"),
    r"buffer_(wbl2|wbinvl1|gl1_inv)|global_wb": Work("fence"),
    r"[sv]_cmp[kx]?_\w+_[iu](32|64)": Work("comparison"),
    r"s_wait|s_nop": Work("wait"),
}
_REGISTER = re.compile(r"\b[sv]\d+")
_UPDATES_FIRST = re.compile(r"v_(?!cmp)|s_(addk|mulk|cmov|bitset)|\w+_(load|read|atomic)")
_READS_CONDITION = re.compile(r"cndmask|cselect|cmov|exec")
_SUM = re.compile(r"[sv]_(mov|add3?|addk|sub|subrev|lshl_add|mad)(?:_co|_nc|_lo)?_[biu](?:32|64)")


@functools.lru_cache(maxsize=1 << 16)
def _work(form: Form) -> Work:
    if found := _ACCESS.match(form.shape):
        unit, verb, is_pair, words, bits, part = found.groups()
        size = {"byte": 1, "short": 2}.get(part) or (
            int(bits) // 8 if bits else 4 * int(words or 1)
        )
        space = _SPACES.get(unit, "global")
        size *= 2 if is_pair else 1
        return Work("load" if verb in ("load", "read") else "store", space, size)
    return next((work for start, work in _PATTERNS.items() if re.match(start, form.shape)), OTHER)


def stack_buffer_accesses(instructions: Sequence[Instruction]) -> list[int]:
    """Before gfx940, the stack is a buffer. Its descriptor is that of the fixed accesses."""
    buffers = {
        index: found[0]
        for index, item in enumerate(instructions)
        if item.text.startswith("buffer_") and (found := _DESCRIPTOR.search(item.text))
    }
    stack = {name for at, name in buffers.items() if instructions[at].form.category == "spills"}
    return [index for index, name in buffers.items() if name in (stack or {"s[0:3]"})]


def _address(item: Instruction) -> str:
    operands = item.text.partition(" ")[2].split(", ")
    if _work(item.form).kind == "load" or "buffer_" in item.form.opcode:
        return " ".join(operands[1:])
    # A store has its data after the vector address.
    rest = " ".join(operands[2:]) if item.text.startswith(("global", "scratch")) else ""
    return " ".join([operands[0], rest or operands[-1].partition(" ")[2]])


def _is_stack_slot(item: Instruction) -> bool:
    """s32 and s33 are the stack and frame pointers."""
    return set(_REGISTER.findall(_address(item))) <= {"s32", "s33"}


def _terms(item: Instruction) -> Terms | None:
    found = _SUM.match(item.text)
    if found is None or " :: " in item.text:
        return None
    result, *operands = item.text.partition(" ")[2].split(", ")
    if re.match(r"v_\w+_co_|v_mad_[iu]64", item.text):
        del operands[0]
    match found[1], operands:
        case "mov" | "add" | "add3", _:
            return [(1, operand) for operand in operands]
        case "addk", [number]:
            return [(1, result), (1, number)]
        case ("sub", [first, second]) | ("subrev", [second, first]):
            return [(1, first), (-1, second)]
        case "lshl_add", [first, bits, second] if terms := shifted(first, bits):
            return [*terms, (1, second)]
        case "mad", [first, factor, second] if terms := product(first, factor):
            return [*terms, (1, second)]
    return None


def _changes(item: Instruction) -> Sequence[int]:
    if item.writes or not item.reads or not _UPDATES_FIRST.match(item.text):
        return item.writes
    return item.reads[: item.form.operands[0].width]


def _is_pure(item: Instruction) -> bool:
    return item.form.category == "opcode" and not _READS_CONDITION.search(item.text)


VOCABULARY = Vocabulary(_work, _address, _is_stack_slot, _terms, _changes, _is_pure)
