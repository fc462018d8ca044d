"""Set two functions side by side, so that only their real differences stand out."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from gpusleuth.kernels.body import Body
from gpusleuth.kernels.equivalence import Judge, hidden_differences
from gpusleuth.kernels.listing import Role
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.names import identifies, stable_name
from gpusleuth.kernels.resources import Category
from gpusleuth.kernels.symbols import Symbol

#: The table that Indel fills takes a bit for each pair of instructions; Levenshtein needs none.
_LARGEST_TABLE = 400_000_000


class Step(NamedTuple):
    """Indices of instructions. Both are set only where the two have the same shape."""

    before: int | None
    after: int | None


class Alignment:
    def __init__(self, before: Function, after: Function, judge: Judge) -> None:
        self.before, self.after = judge.body(before), judge.body(after)
        self._judge = judge
        self.steps = self._align()
        self._places = [n for n, (old, new) in enumerate(self.steps) if None not in (old, new)]
        self._pairs: list[tuple[int, int]] = [self.steps[n] for n in self._places]  # type: ignore[misc]
        #: The steps that differ. Those that add or remove an instruction have no category here.
        self.differences: dict[int, set[Category]] = {
            n: set() for n, step in enumerate(self.steps) if None in step
        }
        self._mark(self._other_values(), "operand")
        self._mark(self._other_targets(), "control-flow")
        for place, category in self._other_references():
            self._mark([place], category)
        hidden = list(hidden_differences(before, after, self._pairs))
        #: How many more instructions differ in their scheduling bits, as a side effect.
        self.rescheduled = len(hidden) if self.differences else 0
        self._mark([] if self.differences else hidden, "scheduling")
        #: Whether the registers themselves are what differs, so that none may be renamed for show.
        self.is_literal = not self.differences or bool(self.before.listing.opaque)
        if not self.differences:
            self._mark(self._other_text(), "operand")

    def _mark(self, places: Iterator[int] | Sequence[int], category: Category) -> None:
        for place in places:
            self.differences.setdefault(self._places[place], set()).add(category)

    def _align(self) -> list[Step]:
        """In the order of the listing, unless that of the graph leaves fewer differences."""
        bodies = self.before, self.after
        orders: list[Sequence[int]] = [range(len(body.listing)) for body in bodies]
        shapes = [body.shapes for body in bodies]
        if shapes[0] != shapes[1]:
            graph_orders = [body.graph.canonical.order for body in bodies]
            reordered = [
                [b.shapes[i] for i in o] for b, o in zip(bodies, graph_orders, strict=True)
            ]
            distance = Indel.distance(*reordered)
            if (distance and 2 * distance < Indel.distance(*shapes) - self._jump_surplus()) or (not distance and self.before.skeleton == self.after.skeleton):
                orders, shapes = list(graph_orders), reordered
        metric = Indel if len(shapes[0]) * len(shapes[1]) <= _LARGEST_TABLE else Levenshtein
        steps: list[Step] = []
        for tag, start, end, other_start, other_end in metric.opcodes(*shapes).as_list():
            olds, news = orders[0][start:end], orders[1][other_start:other_end]
            if tag == "equal":
                steps += map(Step, olds, news)
            else:
                steps += [*(Step(old, None) for old in olds), *(Step(None, new) for new in news)]
        return steps

    def _jump_surplus(self) -> int:
        """The order of the graph leaves jumps out, which must not count in its favour."""
        old, new = (
            len(b.listing) - len(b.graph.canonical.order) for b in (self.before, self.after)
        )
        return abs(old - new)

    @functools.cached_property
    def _partners(self) -> dict[int, int]:
        """Each value before with the value after that most often stands in its place."""
        old, new = self.before.values.operands, self.after.values.operands
        instructions = self.before.listing.instructions
        votes = Counter(
            zip(
                chain.from_iterable([old[left] for left, _ in self._pairs]),
                chain.from_iterable([new[right] for _, right in self._pairs]),
                strict=True,
            )
        )
        # A write outvotes a single read, so that a wrong read is blamed and not its source.
        written = {(old[a][-1], new[b][-1]) for a, b in self._pairs if instructions[a].writes}
        ranked = sorted(votes, key=lambda pair: -votes[pair] - 1.5 * (pair in written))
        partners: dict[int, int] = {}
        taken = set()
        for left, right in ranked:
            if left not in partners and right not in taken:
                partners[left] = right
                taken.add(right)
        return partners

    def _other_values(self) -> Iterator[int]:
        old, new = self.before.values.operands, self.after.values.operands
        partner = self._partners.get
        for place, (left, right) in enumerate(self._pairs):
            if list(map(partner, old[left])) != new[right]:
                yield place

    def _other_targets(self) -> Iterator[int]:
        old, new = self._landings(self.before, side=0), self._landings(self.after, side=1)
        for place, (left, right) in enumerate(self._pairs):
            if left in self.before.listing.targets or right in self.after.listing.targets:
                these = [
                    old.get(self._landing(self.before, i)) for i in self.before.graph.exits(left)
                ]
                those = [
                    new.get(self._landing(self.after, i)) for i in self.after.graph.exits(right)
                ]
                if these != those:
                    yield place

    def _landing(self, body: Body, index: int) -> int:
        return body.graph.follow_jumps(index)[0]

    def _landings(self, body: Body, side: int) -> dict[int | None, int]:
        """For each instruction, the next step that both sides share."""
        found = {}
        shared = len(self.steps)
        for number in reversed(range(len(self.steps))):
            step = self.steps[number]
            if None not in step:
                shared = number
            found[step[side]] = shared
        return found

    def _other_references(self) -> Iterator[tuple[int, Category]]:
        old, new = self.before.listing.references, self.after.listing.references
        modules = self.before.function.module, self.after.function.module
        for place, (left, right) in enumerate(self._pairs if old or new else ()):
            these, those = old.get(left, ()), new.get(right, ())
            if (these or those) and not self._judge.same_references(these, those, *modules):
                yield place, "operand"
                is_call = self.after.listing.instructions[right].form.role is not Role.PLAIN
                kinds = {r.symbol.kind for r in (*these, *those) if r.symbol}
                if kinds:
                    yield place, "control-flow" if is_call or "function" in kinds else "data"

    def _other_text(self) -> Iterator[int]:
        old, new = self.before.listing, self.after.listing
        for place, (left, right) in enumerate(self._pairs):
            if old.instructions[left].text != new.instructions[right].text:
                yield place

    def shared_symbols(self) -> Iterator[tuple[Symbol, Symbol]]:
        """The symbols that both sides use, by their names or in the same place."""
        old, new = self.before.listing.references, self.after.listing.references
        used = [{r.symbol for rs in side.values() for r in rs if r.symbol} for side in (old, new)]
        named = {stable_name(s.name): s for s in used[1] if identifies(s.name)}
        for symbol in sorted(used[0], key=lambda symbol: symbol.name):
            if partner := named.get(stable_name(symbol.name)):
                yield symbol, partner
        for number, (left, right) in zip(self._places, self._pairs, strict=True):
            if left in old and number not in self.differences:
                pairs = zip(old[left], new[right], strict=True)
                yield from ((a.symbol, b.symbol) for a, b in pairs if a.symbol and b.symbol)

    def text_before(self, index: int) -> str:
        """The instruction, with its values under the names that they have after the change."""
        item = self.before.listing.instructions[index]
        if self.is_literal:
            return self.before.listing.spell(index)
        values = self.before.values.operands[index]
        operands = zip(item.names, item.operand_positions(), item.form.operands, strict=True)
        names = [
            self._names_after.get((self._partners.get(values[at], -1), operand.width), name)
            for name, at, operand in operands
        ]
        return self.before.listing.spell(index, item.renamed(names))

    @functools.cached_property
    def _names_after(self) -> dict[tuple[int, int], str]:
        return {
            (values[at], operand.width): name
            for item, values in zip(
                self.after.listing.instructions, self.after.values.operands, strict=True
            )
            for name, at, operand in zip(
                item.names, item.operand_positions(), item.form.operands, strict=True
            )
        }
