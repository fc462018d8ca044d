"""A function's loops, and how they nest."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field

from gpusleuth.kernels.flow import FlowGraph
from gpusleuth.kernels.listing import Role


@dataclass(eq=False)
class Loop:
    """The root stands for the whole function, and has a depth of 0."""

    head: int
    #: With those of the loops inside it.
    blocks: set[int]
    depth: int = 0
    inner: list["Loop"] = field(default_factory=list)

    @functools.cached_property
    def own_blocks(self) -> list[int]:
        """From the head on, since a compiler may lay out the end of the body before it."""
        own = self.blocks.difference(*(loop.blocks for loop in self.inner))
        return sorted(own, key=lambda block: (block < self.head, block))


def loop_tree(graph: FlowGraph) -> Loop:
    """A loop is the blocks that lead to a branch back to its head. Subroutines have loops too."""
    entries = [0, *graph.calls.values()]
    order = _reverse_postorder(graph, entries)
    root = Loop(0, set(order))
    predecessors = defaultdict(list)
    for block in order:
        for step in graph.successors[block]:
            predecessors[step].append(block)
    innermost = dict.fromkeys(order, root)
    for head, position in order.items():
        latches = [block for block in predecessors[head] if order[block] >= position]
        if not latches or (latches == [head] and graph.role(head) is Role.JUMP):
            continue
        outer = innermost[head]
        blocks, pending = {head}, latches
        while pending:
            block = pending.pop()
            if block not in blocks and order[block] > position and innermost[block] is outer:
                blocks.add(block)
                pending += predecessors[block]
        loop = Loop(head, blocks, outer.depth + 1)
        outer.inner.append(loop)
        innermost.update(dict.fromkeys(blocks, loop))
    return root


def _reverse_postorder(graph: FlowGraph, entries: list[int]) -> dict[int, int]:
    finished: list[int] = []
    seen: set[int] = set()
    pending = [(block, False) for block in entries if block in graph.end_of]
    while pending:
        block, is_done = pending.pop()
        if is_done:
            finished.append(block)
        elif block not in seen:
            seen.add(block)
            pending += [(block, True), *((step, False) for step in graph.successors[block])]
    return {block: position for position, block in enumerate(reversed(finished))}
