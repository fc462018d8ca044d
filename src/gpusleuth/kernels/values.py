"""Data flow: which writes each read can see.

Writes that reach a common read form one value. Two functions are the same but for register names
exactly when their operands name the same values, and the values that something reaches by register
number (a callee, the launch, an implicit operand) sit in the same registers.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from gpusleuth.kernels.flow import FlowGraph
from gpusleuth.kernels.listing import Instruction, Role

#: The place of a pin on a register that holds its value when the function starts.
ENTRY = -1


class Pin(NamedTuple):
    """At the instruction `place`, `value` has to be in `register`."""

    place: int
    register: int
    value: int


@dataclass(frozen=True)
class Values:
    #: For each instruction, the values of its `reads` and then of its `writes`.
    operands: list[list[int]]
    pins: set[Pin]


class _Edge(NamedTuple):
    """From the end of `block`. `carries` selects the registers that flow along it."""

    block: int
    carries: Callable[[int], bool] | None = None


def trace_values(graph: FlowGraph) -> Values:
    return _Tracer(graph).run()


class _Tracer:
    """Follows each block forward, then chases the reads left open back along the edges."""

    def __init__(self, graph: FlowGraph) -> None:
        self._graph = graph
        self._listing = graph.listing
        self._parent: list[int] = []
        self._pins: list[tuple[int, int, int]] = []
        self._open_reads: list[tuple[int, int, int]] = []
        self._latest: dict[int, dict[int, int]] = {block: {} for block in graph.end_of}
        # Predicated writes on top of `_latest`, oldest first, each with its condition.
        self._guarded: dict[int, dict[int, list[tuple[int, int]]]] = {b: {} for b in graph.end_of}

    def run(self) -> Values:
        operands: list[list[int]] = []
        for block in self._graph.end_of:
            operands += self._follow_block(block)
        self._chase_open_reads()
        root = [self._find(node) for node in range(len(self._parent))]
        operands = [[root[node] for node in nodes] for nodes in operands]
        named = set(chain.from_iterable(operands)) if self._pins else set()
        pins = {Pin(at, register, root[n]) for at, register, n in self._pins if root[n] in named}
        return Values(operands, pins)

    def _follow_block(self, block: int) -> Iterator[list[int]]:
        latest, guarded, parent = self._latest[block], self._guarded[block], self._parent
        end = self._graph.end_of[block]
        for index, item in enumerate(self._listing.instructions[block:end], block):
            form = item.form
            if form.guard or form.fixed_reads or form.fixed_writes or form.role is not Role.PLAIN:
                yield self._follow_special(block, index, item)
                continue
            nodes = [
                latest[r] if r in latest and r not in guarded else self._read(block, r)
                for r in item.reads
            ]
            for register in item.writes:
                latest[register] = node = len(parent)
                parent.append(node)
                nodes.append(node)
                if register in guarded:
                    del guarded[register]
            yield nodes

    def _follow_special(self, block: int, index: int, item: Instruction) -> list[int]:
        form = item.form
        condition = form.guard and form.guard * (self._read(block, item.reads[0]) + 1)
        nodes = [self._read(block, register, condition) for register in item.reads]
        for register in self._fixed_reads(block, item):
            self._pins.append((index, register, self._read(block, register, condition)))
        nodes += [self._write(block, register, condition) for register in item.writes]
        for register in form.fixed_writes:
            self._pins.append((index, register, self._write(block, register, condition)))
        return nodes

    def _fixed_reads(self, block: int, item: Instruction) -> Sequence[int]:
        role = item.form.role
        if role is Role.UNKNOWN:
            return self._named_registers
        if role is Role.EXTERNAL_CALL or (role is Role.RETURN and block in self._outermost_blocks):
            return [r for r in self._named_registers if r in self._listing.passed_registers]
        return item.form.fixed_reads

    @functools.cached_property
    def _named_registers(self) -> list[int]:
        return sorted(_registers_in(self._listing.instructions))

    @functools.cached_property
    def _outermost_blocks(self) -> set[int]:
        return self._graph.reach(0)

    def _read(self, block: int, register: int, condition: int = 0) -> int:
        """Return the newest write that the read sees, having joined it with the others."""
        latest, guarded = self._latest[block], self._guarded[block]
        writes = guarded.get(register, [])
        conditions = set()
        for written_if, node in reversed(writes):
            self._join(node, writes[-1][1])
            if written_if == condition or -written_if in conditions:
                return writes[-1][1]
            conditions.add(written_if)
        if register not in latest:
            latest[register] = self._new_node()
            self._open_reads.append((block, register, latest[register]))
        if writes:
            self._join(latest[register], writes[-1][1])
            latest[register] = guarded.pop(register)[-1][1]
        return latest[register]

    def _write(self, block: int, register: int, condition: int) -> int:
        node = self._new_node()
        if condition:
            self._guarded[block].setdefault(register, []).append((condition, node))
        else:
            self._guarded[block].pop(register, None)
            self._latest[block][register] = node
        return node

    def _chase_open_reads(self) -> None:
        edges = self._incoming_edges()
        last_of = {block: end - 1 for block, end in self._graph.end_of.items()}
        barriers = {
            block
            for block, last in last_of.items()
            if self._graph.role(last) in (Role.EXTERNAL_CALL, Role.UNKNOWN)
        }
        while self._open_reads:
            block, register, node = self._open_reads.pop()
            if block == 0 and register in self._listing.fixed_at_entry:
                self._pins.append((ENTRY, register, node))
            for source, carries in edges[block]:
                if carries is None or carries(register):
                    self._join(node, self._read(source, register))
                    if source in barriers:
                        self._pins.append((last_of[source], register, node))

    def _incoming_edges(self) -> dict[int, list[_Edge]]:
        graph = self._graph
        edges: dict[int, list[_Edge]] = defaultdict(list)
        for block, steps in graph.successors.items():
            if (callee := graph.callee(block)) is not None:
                self._add_call_edges(edges, block, callee)
            else:
                for step in steps:
                    edges[step].append(_Edge(block))
        if self._listing.find_lane_edges:
            block_ending_at = {end - 1: block for block, end in graph.end_of.items()}
            per_lane = self._listing.lane_registers.__contains__
            for leaves, rejoins in self._listing.find_lane_edges(self._listing):
                edges[rejoins + 1].append(_Edge(block_ending_at[leaves], per_lane))
        return edges

    def _add_call_edges(self, edges: dict[int, list[_Edge]], block: int, callee: int) -> None:
        """Registers that a subroutine leaves alone go around it, to keep call sites apart."""
        touched, returns = self._subroutines[callee]
        after_call = self._graph.end_of[block]
        may_skip = self._listing.instructions[after_call - 1].form.guard
        edges[callee].append(_Edge(block, touched.__contains__))
        edges[after_call].append(_Edge(block, None if may_skip else lambda r: r not in touched))
        edges[after_call] += [_Edge(source, touched.__contains__) for source in returns]

    @functools.cached_property
    def _subroutines(self) -> dict[int, tuple[Container[int], list[int]]]:
        """The registers that each may touch, and the blocks from which it returns."""
        graph, found = self._graph, {}
        for entry in {graph.callee(block) for block in graph.end_of}:
            if entry is None:
                continue
            blocks = graph.reach(entry, into_callees=True)
            body = [x for b in blocks for x in self._listing.instructions[b : graph.end_of[b]]]
            is_open = any(x.form.role in (Role.EXTERNAL_CALL, Role.UNKNOWN) for x in body)
            touched: Container[int] = set(self._named_registers) if is_open else _registers_in(body)
            ends = [b for b in graph.reach(entry) if graph.role(graph.end_of[b] - 1) is Role.RETURN]
            found[entry] = touched, ends
        return found

    def _new_node(self) -> int:
        self._parent.append(len(self._parent))
        return len(self._parent) - 1

    def _find(self, node: int) -> int:
        parent = self._parent
        while parent[node] != node:
            parent[node] = node = parent[parent[node]]
        return node

    def _join(self, first: int, second: int) -> None:
        self._parent[self._find(first)] = self._find(second)


def _registers_in(instructions: Sequence[Instruction]) -> set[int]:
    found: set[int] = set()
    for item in instructions:
        found.update(item.reads, item.writes, item.form.fixed_reads, item.form.fixed_writes)
    return found
