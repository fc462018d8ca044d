"""What an instruction does, in the terms in which a kernel's speed is discussed."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from gpusleuth.kernels.listing import Form, Instruction

Kind = Literal[
    "load",
    "store",
    "float",
    "fp64",
    "fp64-conversion",
    "matrix",
    "warpgroup-matrix",
    "barrier",
    "fence",
    # A division takes many instructions. These are the one that each division has.
    "float-division",
    "integer-division",
    "reciprocal",
    "high-product",
    "comparison",
    "wait",
    "other",
]
#: `scalar` is global memory read once for a whole AMD wave.
Space = Literal["", "global", "scalar", "shared", "local"]


class Work(NamedTuple):
    """`amount` is the bytes of an access or of an integer divisor, or else the values computed."""

    kind: Kind
    space: Space = ""
    amount: int = 1


OTHER = Work("other")

#: A sum of operands as they are spelt, each with its factor.
Terms = Sequence[tuple[int, str]]


class Vocabulary(NamedTuple):
    """How to read the work of one instruction set."""

    work: Callable[[Form], Work]
    #: The text of the operands that make an access's address.
    address: Callable[[Instruction], str]
    #: Whether an access to local memory goes to a place that was known when compiling.
    is_stack_slot: Callable[[Instruction], bool]
    #: The result of an integer addition, move or shift. None for any other instruction.
    terms: Callable[[Instruction], Terms | None]
    #: The registers that it may change, in whole or in part.
    changes: Callable[[Instruction], Sequence[int]]
    #: Whether its result follows from the registers that it names.
    is_pure: Callable[[Instruction], bool]


def integer(operand: str) -> int | None:
    """An operand's value, if it is a number. Numbers have 32 bits and a sign."""
    try:
        return (int(operand, 0) + (1 << 31)) % (1 << 32) - (1 << 31)
    except ValueError:
        return None


def shifted(operand: str, bits: str) -> Terms | None:
    count = integer(bits)
    return [(1 << count, operand)] if count is not None and 0 <= count < 32 else None


def product(first: str, second: str) -> Terms | None:
    for number, operand in ((second, first), (first, second)):
        if (factor := integer(number)) is not None:
            return [(factor, operand)]
    return None
