"""A function's code in a form that no register name, label or block order shows through."""

import functools
from collections import Counter
from collections.abc import Hashable
from itertools import chain

from gpusleuth.kernels.flow import FlowGraph
from gpusleuth.kernels.listing import Form, Listing, Role
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.values import ENTRY, Pin, Values, trace_values


class Body:
    """Each analysis runs when it is first needed."""

    def __init__(self, function: Function) -> None:
        self.function = function

    @functools.cached_property
    def listing(self) -> Listing:
        return self.function.listing

    @functools.cached_property
    def graph(self) -> FlowGraph:
        return FlowGraph(self.listing)

    @functools.cached_property
    def values(self) -> Values:
        return trace_values(self.graph)

    @functools.cached_property
    def shapes(self) -> list[str]:
        """In layout order, with no branch condition negated."""
        return [item.form.negation_of or item.form.shape for item in self.listing.instructions]

    @functools.cached_property
    def forms(self) -> list[Form]:
        return [item.form for item in self.listing.instructions]

    @functools.cached_property
    def form_counts(self) -> Counter[Form]:
        return Counter(self.forms)

    @functools.cached_property
    def shape_counts(self) -> Counter[str]:
        """What stays the same under any renaming and any order of blocks."""
        counts: Counter[str] = Counter()
        for form, count in self.form_counts.items():
            if form.role is not Role.JUMP:
                counts[form.negation_of or form.shape] += count
        return counts

    @functools.cached_property
    def skeleton(self) -> Hashable:
        canonical = self.graph.canonical
        return tuple(self.shapes[i] for i in canonical.order), tuple(canonical.edges.items())

    @functools.cached_property
    def data_flow(self) -> tuple[tuple[int, ...], frozenset[Pin]]:
        """Values numbered as they first appear, and pins placed by canonical position."""
        order = self.graph.canonical.order
        named = list(chain.from_iterable(map(self.values.operands.__getitem__, order)))
        number = {value: n for n, value in enumerate(dict.fromkeys(named))}
        position = {ENTRY: ENTRY} | {index: n for n, index in enumerate(order)}
        pins = frozenset(
            Pin(position[place], register, number[value])
            for place, register, value in self.values.pins
            if place in position and value in number
        )
        return tuple(map(number.__getitem__, named)), pins
