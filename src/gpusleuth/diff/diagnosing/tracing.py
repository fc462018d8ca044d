"""Follow registers through a stretch of code: what stays fixed, what counts, and what repeats.

Each pass takes the instructions in the order of the listing, as if every branch fell through.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import compress
from operator import not_
from typing import NamedTuple

from msgspec.structs import replace

from gpusleuth.kernels.listing import Form, Instruction, Role
from gpusleuth.kernels.work import Terms, Vocabulary, Work, integer

#: Stands for the number 1 in a sum.
_ONE = ""
_COMPARISONS_TRIED = 4
#: Stands for the result of a comparison that is tried.
_OUTCOME = -1
_NAME = re.compile(r"\bR\d+")
#: Factors by register, as it was when the pass began, or by the name of another value.
_Sum = dict[str | int, int]


class Code(NamedTuple):
    instructions: Sequence[Instruction]
    works: Sequence[Work]
    vocabulary: Vocabulary
    #: The registers that each instruction may change, in whole or in part.
    changes: Sequence[Sequence[int]]


class Step(NamedTuple):
    """What a loop's counter gains in a pass: `size` itself, or `size` times a variable."""

    size: int
    is_number: bool


def fixed_accesses(
    code: Code, blocks: Sequence[range], accesses: Set[int], written: Set[int]
) -> Iterator[int]:
    """The `accesses` whose address is the same in every pass of a loop that writes `written`."""
    instructions, works, vocabulary, changes = code
    varying = set(written)
    #: Written in the loop, but just now holding what does not vary.
    settled: set[int] = set()
    call = Role.CALL
    for number, block in enumerate(blocks):
        in_head = settled.copy()
        for index in block:
            item = instructions[index]
            is_fixed = varying.isdisjoint(item.reads)
            if index in accesses and varying.isdisjoint(_address_registers(code, item)):
                # A store that sets a flag, always or on a condition, was never hoisted.
                is_flag = works[index].kind == "store" and (is_fixed or item.form.guard)
                yield from () if is_flag else (index,)
            if is_fixed and vocabulary.is_pure(item):
                varying.difference_update(item.writes)
                settled.update(item.writes)
            elif settled:
                varying.update(written if item.form.role is call else changes[index])
        if number and settled:
            # Only the head runs in every pass.
            varying |= settled - in_head
            settled = in_head


def repeated_accesses(code: Code, block: Sequence[int]) -> Iterator[int]:
    """The global loads and stores among those of one block that repeat an earlier one."""
    keys = {
        index: (work.kind, code.vocabulary.address(code.instructions[index]))
        for index in block
        if (work := code.works[index]).space == "global" and not code.instructions[index].form.guard
    }
    latest: dict[tuple[str, str], int] = {}
    for index, key in keys.items():
        if key in latest:
            used = set(_address_registers(code, code.instructions[index]))
            if all(map(used.isdisjoint, code.changes[latest[key] : index])):
                yield index
        latest[key] = index


def division_steps(code: Code) -> Iterator[int]:
    """The instructions that use an integer divisor's reciprocal, which may have been hoisted."""
    derived: set[int] = set()
    for index, (item, work) in enumerate(zip(code.instructions, code.works, strict=True)):
        if work.kind == "integer-division" or (
            derived and not work.space and not derived.isdisjoint(item.reads)
        ):
            yield index
            if work.kind != "comparison":
                derived.update(item.writes)
        elif derived:
            derived.difference_update(item.writes)


def counter_step(
    code: Code, indices: Sequence[int], comparisons: Sequence[int], written: Set[int]
) -> Step | None:
    """Of the counter that the loop compares last."""
    sums: dict[int, _Sum] = {}
    compared: list[str | int] = []
    for index, terms in _counting_instructions(code, indices, comparisons):
        item = code.instructions[index]
        if code.works[index].kind == "comparison":
            compared += [term for r in item.reads for term in sums.get(r, (r,))]
        elif changed := code.changes[index]:
            unknown: _Sum = {f"value {index}": 1}
            total = _add_up(item, terms, sums) if terms else unknown
            sums.update(dict.fromkeys(changed, unknown))
            sums[changed[0]] = total
    for register in reversed(compared):
        if isinstance(register, int) and sums.get(register, {}).get(register) == 1:
            gain = {term: n for term, n in sums[register].items() if n and term != register}
            if len(gain) == 1 and written.isdisjoint(gain):
                ((term, size),) = gain.items()
                return Step(abs(size), term == _ONE)
    return None


def _counting_instructions(
    code: Code, indices: Sequence[int], comparisons: Sequence[int]
) -> list[tuple[int, Terms | None]]:
    """The last comparisons and the sums that feed them, in this pass and from the one before."""
    last = comparisons[-_COMPARISONS_TRIED:]
    if not last:
        return []
    found: dict[int, Terms | None] = dict.fromkeys(last)
    backwards = list(reversed(indices))
    changes = list(map(code.changes.__getitem__, backwards))
    with_outcomes = changes.copy()
    for index in last:
        with_outcomes[backwards.index(index)] = (_OUTCOME,)
    needed = {_OUTCOME}
    for changed in (with_outcomes, changes):
        # The filter is lazy, so it sees `needed` as it is at each instruction.
        for index in compress(backwards, map(not_, map(needed.isdisjoint, changed))):
            item = code.instructions[index]
            if changed is with_outcomes and index in last:
                needed.update(item.reads)
                continue
            if index not in found:
                found[index] = code.vocabulary.terms(item)
            needed.difference_update(item.writes)
            needed.update(item.reads if found[index] else ())
    return [(index, found[index]) for index in filter(found.__contains__, indices)]


def _add_up(item: Instruction, terms: Iterable[tuple[int, str]], sums: dict[int, _Sum]) -> _Sum:
    numbers = _first_registers(item)
    total: Counter[str | int] = Counter()
    for factor, operand in terms:
        name = operand.removeprefix("-").partition(".")[0]
        sign = -1 if operand.startswith("-") else 1
        if (number := integer(operand)) is not None:
            total[_ONE] += factor * number
        elif name in numbers and numbers[name] in sums:
            total.update({term: sign * factor * n for term, n in sums[numbers[name]].items()})
        else:
            total[numbers.get(name, name)] += sign * factor
    return total


def _first_registers(item: Instruction) -> dict[str, int]:
    registers = [*item.reads, *item.writes]
    return dict(zip(item.names, map(registers.__getitem__, item.operand_positions()), strict=True))


def _address_registers(code: Code, item: Instruction) -> Iterator[int]:
    return map(item.reads.__getitem__, _address_places(item.form, code.vocabulary.address))


@functools.lru_cache(maxsize=1 << 16)
def _address_places(form: Form, address_of: Callable[[Instruction], str]) -> list[int]:
    """Where an access's address lies among its reads."""
    # Registers are numbered apart, since one may be both the address and the data.
    names = [f"R{number}" for number in range(len(form.operands))]
    item = Instruction(form, "", names, (), ())
    in_address = _NAME.findall(address_of(replace(item, text=item.renamed(names))))
    operands = zip(names, item.operand_positions(), form.operands, strict=True)
    return [
        place
        for name, start, operand in operands
        if not operand.written and name in in_address
        for place in range(start, start + operand.width)
    ]
