"""The control-flow graph, and an order of instructions that does not depend on the layout."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from gpusleuth.kernels.listing import Listing, Role


@dataclass(frozen=True)
class CanonicalOrder:
    """Positions count along `order`, which leaves out the jumps that only the layout needs."""

    order: list[int]
    #: Where each position leads, unless that is just the next one. -1 is the end.
    edges: dict[int, tuple[int, ...]]
    #: The jumps that were left out, by the position and the number of the edge they lay on.
    jumps: dict[tuple[int, int], list[int]]


class FlowGraph:
    """A block is named by the index of its first instruction."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.size = len(listing.instructions)
        starts = {0, self.size}
        plain = Role.PLAIN
        for index in [i for i, x in enumerate(listing.instructions) if x.form.role is not plain]:
            starts.add(index + 1)
            if self.role(index) is Role.JUMP:
                starts.add(index)
        for index, targets in listing.targets.items():
            starts.update(targets, [index + 1])
        #: The index after each block's last instruction.
        self.end_of = dict(pairwise(sorted(starts)))
        self.successors = {start: listing.successors(end - 1) for start, end in self.end_of.items()}

    def role(self, index: int) -> Role:
        return self.listing.instructions[index].form.role

    def callee(self, block: int) -> int | None:
        last = self.end_of[block] - 1
        entry = self.listing.targets.get(last, (self.size,))[0]
        return entry if self.role(last) is Role.CALL and entry < self.size else None

    @functools.cached_property
    def calls(self) -> dict[int, int]:
        """The entry of the subroutine that each block ends by calling."""
        start_of = {end - 1: block for block, end in self.end_of.items()}
        callers = (start_of[i] for i in self.listing.targets if self.role(i) is Role.CALL)
        return {block: entry for block in callers if (entry := self.callee(block)) is not None}

    def reach(self, entry: int, *, into_callees: bool = False) -> set[int]:
        seen, pending = {entry}, [entry]
        while pending:
            block = pending.pop()
            steps = self.successors[block]
            if into_callees and (callee := self.callee(block)) is not None:
                steps = [*steps, callee]
            pending += [step for step in steps if step not in seen]
            seen.update(steps)
        return seen

    def follow_jumps(self, index: int) -> tuple[int, list[int]]:
        """Where control first does something, and the jumps on the way there."""
        passed: dict[int, None] = {}
        while index < self.size and self.role(index) is Role.JUMP and index not in passed:
            if index not in self.listing.targets:
                break
            passed[index] = None
            index = self.listing.targets[index][0]
        return index, list(passed)

    def exits(self, index: int) -> list[int]:
        """The next instruction and the targets, as if a branch's condition were not negated."""
        form = self.listing.instructions[index].form
        found = [index + 1] if form.falls_through else []
        found += self.listing.targets.get(index, ())
        return found[::-1] if form.negation_of else found

    @functools.cached_property
    def canonical(self) -> CanonicalOrder:
        order: list[int] = []
        position_of: dict[int, int] = {}
        entry, first_jumps = self.follow_jumps(0)
        jumps = {(-1, 0): first_jumps} if first_jumps else {}
        passed = set(first_jumps)
        leads_to: dict[int, list[int]] = {}
        for root in self._roots(entry, passed):
            pending = [root]
            while pending:
                block = pending.pop()
                if block in position_of or block >= self.size:
                    continue
                position_of[block] = len(order)
                order += range(block, self.end_of[block])
                steps = leads_to[len(order) - 1] = []
                for number, step in enumerate(self.exits(order[-1])):
                    landing, on_the_way = self.follow_jumps(step)
                    steps.append(landing)
                    if on_the_way:
                        jumps[len(order) - 1, number] = on_the_way
                        passed.update(on_the_way)
                pending += reversed(steps)
        edges = {at: tuple(position_of.get(s, -1) for s in steps) for at, steps in leads_to.items()}
        return CanonicalOrder(order, {at: to for at, to in edges.items() if to != (at + 1,)}, jumps)

    def _roots(self, entry: int, passed: set[int]) -> Iterable[int]:
        """Code that nothing reaches still counts, unless it is filler or a lone jump."""
        yield entry
        for block, end in self.end_of.items():
            if block not in passed and not self._is_filler(block, end):
                yield block

    def _is_filler(self, block: int, end: int) -> bool:
        if self.role(block) is Role.JUMP:
            return block in self.listing.targets
        body = self.listing.instructions[block:end]
        return all(item.text in ("NOP", "s_nop 0", "s_code_end") for item in body)

    @functools.cached_property
    def in_loop(self) -> list[bool]:
        """For each instruction, whether it lies on a cycle."""
        flags = [False] * self.size
        for block in self._blocks_on_cycles():
            flags[block : self.end_of[block]] = [True] * (self.end_of[block] - block)
        return flags

    def _blocks_on_cycles(self) -> Iterable[int]:
        """Kosaraju's algorithm for strongly connected components."""
        predecessors = defaultdict(list)
        for block, steps in self.successors.items():
            for step in steps:
                predecessors[step].append(block)
        assigned: set[int] = set()
        for root in reversed(self._postorder()):
            if root in assigned:
                continue
            assigned.add(root)
            component = [root]
            for block in component:
                fresh = set(predecessors[block]) - assigned
                assigned |= fresh
                component += fresh
            if len(component) > 1 or root in self.successors[root]:
                yield from component

    def _postorder(self) -> list[int]:
        finished: list[int] = []
        seen: set[int] = set()
        pending = [(block, False) for block in reversed(self.end_of)]
        while pending:
            block, is_done = pending.pop()
            if is_done:
                finished.append(block)
            elif block not in seen:
                seen.add(block)
                pending += [(block, True), *((step, False) for step in self.successors[block])]
        return finished
