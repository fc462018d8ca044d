"""Instructions in a form that is the same for every instruction set."""

import enum
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from gpusleuth.kernels.resources import Category
from gpusleuth.kernels.symbols import Reference

#: Stand in an instruction's text for a code address and for the address of a symbol.
LABEL = "<label>"
SYMBOL = "<symbol>"

_REGISTER_SLOT = re.compile("«[^»]*»")


def slot(register_class: str) -> str:
    """Stands in a shape for any register of that class."""
    return f"«{register_class}»"


class Role(enum.Enum):
    """What an instruction does to the flow of control, beyond going on to the next one."""

    PLAIN = enum.auto()
    #: An unconditional jump and nothing more, so that another block order may not need it.
    JUMP = enum.auto()
    #: May go to its targets, or end the thread if it has none.
    BRANCH = enum.auto()
    #: Calls its target, a subroutine inside the same listing.
    CALL = enum.auto()
    RETURN = enum.auto()
    #: Calls code outside the listing, which reads and writes registers by their numbers.
    EXTERNAL_CALL = enum.auto()
    #: Its register widths are unknown, so it may touch any register.
    UNKNOWN = enum.auto()
    #: Changes which lanes are active.
    LANE_MASK = enum.auto()


class Operand(NamedTuple):
    """`written` only when the old value is lost: a partial write counts as a read."""

    width: int
    written: bool


@dataclass(frozen=True, eq=False, slots=True)
class Form:
    """All that instructions share when they differ only in their registers."""

    shape: str
    opcode: str
    category: Category
    operands: tuple[Operand, ...]
    role: Role = Role.PLAIN
    falls_through: bool = True
    #: 1 or -1 when the first register is a predicate that must be true or false.
    guard: int = 0
    #: For a branch on a negated condition, the shape of the branch on the condition itself.
    negation_of: str | None = None
    #: Registers that the opcode implies and the text does not name.
    fixed_reads: tuple[int, ...] = ()
    fixed_writes: tuple[int, ...] = ()


class Instruction(msgspec.Struct, frozen=True, gc=False):
    """`reads` and `writes` are register numbers, one for each register of a wide operand."""

    form: Form
    text: str
    names: Sequence[str]
    reads: Sequence[int]
    writes: Sequence[int]
    #: The encoding without its scheduling bits, where it may say more than the text.
    word: bytes = b""
    #: The number that LABEL or SYMBOL replaced.
    literal: int | None = None

    def renamed(self, names: Sequence[str]) -> str:
        remaining = iter(names)
        return _REGISTER_SLOT.sub(lambda _: next(remaining), self.form.shape)

    def operand_positions(self) -> Iterator[int]:
        """Where each operand starts within `reads` followed by `writes`."""
        position = {False: 0, True: len(self.reads)}
        for width, written in self.form.operands:
            yield position[written]
            position[written] += width


def split_registers(form: Form, first_registers: Sequence[int]) -> tuple[list[int], list[int]]:
    """The registers read and written, given the first register of each operand."""
    reads: list[int] = []
    writes: list[int] = []
    for first, (width, written) in zip(first_registers, form.operands, strict=True):
        if width == 1:
            (writes if written else reads).append(first)
        else:
            (writes if written else reads).extend(range(first, first + width))
    return reads, writes


class SourceLine(NamedTuple):
    path: str
    line: int


@dataclass(eq=False)
class Listing:
    """One function. The dictionaries are keyed by the index of an instruction."""

    instructions: list[Instruction]
    #: Byte offsets in machine code; line numbers in assembly text.
    addresses: Sequence[int]
    targets: dict[int, tuple[int, ...]] = field(default_factory=dict)
    references: dict[int, tuple[Reference, ...]] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    lines: dict[int, SourceLine] = field(default_factory=dict)
    #: Scheduling bits, for an instruction set that keeps them out of the text.
    schedules: list[int] | None = None
    describe_schedule: Callable[[int], str] = hex
    #: Registers that hold a value when the function starts.
    fixed_at_entry: Container[int] = ()
    #: Registers that a callee, or the caller after a return, may read.
    passed_registers: Container[int] = ()
    #: Registers written only in active lanes, and the ways by which inactive lanes rejoin.
    lane_registers: Container[int] = ()
    find_lane_edges: Callable[["Listing"], list[tuple[int, int]]] | None = None
    #: Why the flow of control is not fully known.
    opaque: str | None = None
    #: Whether it reads constant memory at an address that is worked out as it runs.
    indexes_constants: bool = False
    padding: int = 0

    def __len__(self) -> int:
        return len(self.instructions)

    def place(self, index: int) -> str:
        if index >= len(self.instructions):
            return "end"
        return self.labels.get(index) or hex(self.addresses[index])

    def spell(self, index: int, text: str | None = None) -> str:
        """The instruction as a person reads it, with its labels and symbols filled in."""
        text = text or self.instructions[index].text
        if index in self.targets:
            places = ", ".join(map(self.place, self.targets[index]))
            text = text.replace(LABEL, places, 1) if LABEL in text else f"{text}  // {places}"
        for reference in self.references.get(index, ()):
            name = str(reference)
            text = text.replace(SYMBOL, name, 1) if SYMBOL in text else f"{text}  // {name}"
        return text

    def successors(self, index: int) -> list[int]:
        form = self.instructions[index].form
        found = [index + 1] if form.falls_through else []
        if form.role in (Role.JUMP, Role.BRANCH):
            found += self.targets.get(index, ())
        return [step for step in found if step < len(self.instructions)]
