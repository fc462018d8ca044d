"""Read one PTX instruction, whose registers its function has already picked out."""

import functools
import re

from gpusleuth.kernels.listing import LABEL, Form, Operand, Role
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.resources import Category

_PARTS = re.compile(r"(?:@(!?)(\S+) )?(\S+) ?(.*)")
_FIRST_OPERAND = re.compile(r"\{[^}]*\}(\|«[^»]*»)?|\([^)]*\)|[^,]*")
# Every other opcode replaces its first operand, unless that is an address.
_NO_RESULT = re.compile(
    r"bar(rier)?(?!\S*\.red)|br[ax]|call|nanosleep|stackrestore|setmaxnreg|pmevent|wgmma"
    r"|tcgen05\.(?!ld)|v(add|sub|absdiff|min|max|shl|shr|set|avrg)|\.pragma"
)
_MEMORY = re.compile(
    r"(ld|ldu|st|atom|red|prefetchu?|membar|fence|cp|tex|tld4|su(ld|st|red)|(ld|st)matrix|multimem)\b"
)
_ENDINGS = ("ret", "exit", "trap")


@functools.lru_cache(maxsize=1 << 16)
def form_of(shape: str) -> Form:
    parts = _PARTS.fullmatch(shape)
    if parts is None:
        raise Malformed(f"{shape!r} is not an instruction")
    negated, predicate, opcode, rest = parts.groups()
    base = opcode.partition(".")[0]
    first = (_FIRST_OPERAND.match(rest) or [""])[0]
    has_guard = predicate is not None and "«" in predicate
    keeps_value = first.startswith("[") or _NO_RESULT.match(opcode) or re.search(r"»\.", first)
    written = 0 if keeps_value or (predicate and not has_guard) else first.count("«")
    read_first = shape[: parts.start(4)].count("«")
    flags = [False] * read_first + [True] * written + [False] * (rest.count("«") - written)
    is_branch = base in ("bra", "brx", *_ENDINGS)
    is_jump = base == "bra" and predicate is None and rest == LABEL
    return Form(
        shape,
        opcode,
        _category(base, opcode),
        tuple(Operand(1, flag) for flag in flags),
        Role.JUMP if is_jump else Role.BRANCH if is_branch else Role.PLAIN,
        falls_through=not is_branch or predicate is not None,
        guard=(-1 if negated else 1) if has_guard else 0,
        negation_of=shape.replace("!", "") if negated and base == "bra" else None,
    )


def _category(base: str, opcode: str) -> Category:
    if base in ("bra", "brx", "call", "bar", "barrier", *_ENDINGS):
        return "control-flow"
    return "memory" if _MEMORY.match(opcode) else "opcode"
