"""Follow registers through a stretch of code: what stays fixed, what counts, and what repeats.

Each pass takes the instructions in the order of the listing, as if every branch fell through.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from gpusleuth.kernels.listing import Instruction, Role
from gpusleuth.kernels.work import Vocabulary, Work, integer

#: Stands for the number 1 in a sum.
_ONE = ""
_NAME = re.compile(r"\b(?:U?R\d+|[sv](?:\d+|\[[\d:]+\]))")
#: Factors by register, as it was when the pass began, or by the name of another value.
_Sum = dict[str | int, int]


class Code(NamedTuple):
    instructions: Sequence[Instruction]
    works: Sequence[Work]
    vocabulary: Vocabulary


class Step(NamedTuple):
    """What a loop's counter gains in a pass: `size` itself, or `size` times a variable."""

    size: int
    is_number: bool


def fixed_accesses(code: Code, blocks: Sequence[range], written: Set[int]) -> Iterator[int]:
    """The accesses whose address is the same in every pass of a loop that writes `written`."""
    varying = set(written)
    for number, block in enumerate(blocks):
        settled: set[int] = set()
        for index in block:
            item, work = code.instructions[index], code.works[index]
            is_fixed = varying.isdisjoint(item.reads)
            # A store of a fixed value, such as an error flag, was never a matter of hoisting.
            is_candidate = work.space and not (work.kind == "store" and is_fixed)
            if is_candidate and varying.isdisjoint(_address_registers(code, item)):
                yield index
            changed = code.vocabulary.changes(item)
            if is_fixed and code.vocabulary.is_pure(item):
                varying.difference_update(changed)
                settled.update(changed)
            else:
                varying.update(written if item.form.role is Role.CALL else changed)
        # Only the head runs in every pass.
        varying.update(settled if number else ())


def repeated_accesses(code: Code, block: range) -> Iterator[int]:
    """The global loads and stores that repeat an earlier one of the block."""
    keys = {
        index: (work.kind, code.vocabulary.address(code.instructions[index]))
        for index in block
        if (work := code.works[index]).space == "global" and not code.instructions[index].form.guard
    }
    latest: dict[tuple[str, str], int] = {}
    for index, key in keys.items():
        if key in latest:
            used = _address_registers(code, code.instructions[index])
            between = code.instructions[latest[key] : index]
            if all(map(used.isdisjoint, map(code.vocabulary.changes, between))):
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


def counter_step(code: Code, indices: Sequence[int], written: Set[int]) -> Step | None:
    """Of the counter that the loop compares last."""
    sums: dict[int, _Sum] = {}
    compared: list[str | int] = []
    for index in indices:
        item = code.instructions[index]
        if code.works[index].kind == "comparison":
            compared += [term for r in item.reads for term in sums.get(r, (r,))]
        elif changed := code.vocabulary.changes(item):
            terms = code.vocabulary.terms(item)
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


def _address_registers(code: Code, item: Instruction) -> set[int]:
    names = _NAME.findall(code.vocabulary.address(item))
    places = zip(item.names, item.operand_positions(), item.form.operands, strict=True)
    return {
        register
        for name, start, operand in places
        if name in names and not operand.written
        for register in item.reads[start : start + operand.width]
    }
