"""Set two functions side by side, so that only their real differences stand out."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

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
#: A function with more instructions added and removed than this counts as rewritten.
_REWRITTEN = 24
#: Tracing the values of a longer one takes seconds, which an excerpt of a rewrite does not repay.
_LONGEST_REWRITE_TRACED = 5_000


#: An instruction before and one after, by index. Both are set only where they have one shape.
Step = tuple[int | None, int | None]


class Alignment:
    def __init__(self, before: Function, after: Function, judge: Judge) -> None:
        self.before, self.after = judge.body(before), judge.body(after)
        self._judge = judge
        self.steps = _align(self.before, self.after)
        #: The steps that both sides share, by their number.
        self._shared = {
            n: (old, new)
            for n, (old, new) in enumerate(self.steps)
            if old is not None and new is not None
        }
        #: The steps that differ. Those that add or remove an instruction have no category here.
        self.differences: dict[int, set[Category]] = {
            n: set() for n in range(len(self.steps)) if n not in self._shared
        }
        # Data flow is the costly part, and where much was rewritten it only finds side effects.
        is_rewritten = len(self.differences) > _REWRITTEN
        self._is_traced = not is_rewritten or len(after.listing) <= _LONGEST_REWRITE_TRACED
        if not is_rewritten:
            self.find_other_values(self._shared)
        self._mark(self._other_targets(), "control-flow")
        for number, category in self._other_references():
            self._mark([number], category)
        numbers = list(self._shared)
        hidden = [numbers[n] for n in hidden_differences(before, after, self._shared.values())]
        #: How many more instructions differ in their scheduling bits, as a side effect.
        self.rescheduled = len(hidden) if self.differences else 0
        self._mark([] if self.differences else hidden, "scheduling")
        # Where the registers themselves are what differs, none may be renamed for show.
        self._is_literal = not self.differences or not self._is_traced
        if not self.differences:
            self._mark(self._other_text(), "operand")

    def _mark(self, numbers: Iterable[int], category: Category) -> None:
        for number in numbers:
            self.differences.setdefault(number, set()).add(category)

    @functools.cached_property
    def _partners(self) -> dict[int, int]:
        """Each value before with the value after that most often stands in its place."""
        old, new = self.before.values.operands, self.after.values.operands
        instructions = self.before.listing.instructions
        votes = Counter(
            zip(
                chain.from_iterable([old[left] for left, _ in self._shared.values()]),
                chain.from_iterable([new[right] for _, right in self._shared.values()]),
                strict=True,
            )
        )
        # A write outvotes a single read, so that a wrong read is blamed and not its source.
        written = {
            (old[a][-1], new[b][-1]) for a, b in self._shared.values() if instructions[a].writes
        }
        ranked = sorted(votes, key=lambda pair: -votes[pair] - 1.5 * (pair in written))
        partners: dict[int, int] = {}
        taken = set()
        for left, right in ranked:
            if left not in partners and right not in taken:
                partners[left] = right
                taken.add(right)
        return partners

    def find_other_values(self, numbers: Iterable[int]) -> None:
        """Mark those of the steps whose operands hold other values than before."""
        if not self._is_traced:
            old_items, new_items = self.before.listing.instructions, self.after.listing.instructions
            shared = ((n, *self._shared[n]) for n in numbers if n in self._shared)
            renamed = [n for n, a, b in shared if old_items[a].names != new_items[b].names]
            self._mark(renamed, "operand")
            return
        old, new = self.before.values.operands, self.after.values.operands
        partner = self._partners.get
        for number in numbers:
            pair = self._shared.get(number)
            if pair and list(map(partner, old[pair[0]])) != new[pair[1]]:
                self._mark([number], "operand")

    def _other_targets(self) -> Iterator[int]:
        old, new = self._landings(side=0), self._landings(side=1)
        targets = self.before.listing.targets, self.after.listing.targets
        for number, (left, right) in self._shared.items():
            if left in targets[0] or right in targets[1]:
                these = [old.get(index) for index in _destinations(self.before, left)]
                if these != [new.get(index) for index in _destinations(self.after, right)]:
                    yield number

    def _landings(self, side: int) -> dict[int | None, int]:
        """For each instruction, the next step that both sides share."""
        found = {}
        shared = len(self.steps)
        for number in reversed(range(len(self.steps))):
            if number in self._shared:
                shared = number
            found[self.steps[number][side]] = shared
        return found

    def _other_references(self) -> Iterator[tuple[int, Category]]:
        old, new = self.before.listing.references, self.after.listing.references
        modules = self.before.function.module, self.after.function.module
        for number, (left, right) in self._shared.items():
            if left not in old and right not in new:
                continue
            these, those = old.get(left, ()), new.get(right, ())
            if not self._judge.same_references(these, those, *modules):
                yield number, "operand"
                is_call = self.after.listing.instructions[right].form.role is not Role.PLAIN
                if kinds := {r.symbol.kind for r in (*these, *those) if r.symbol}:
                    yield number, "control-flow" if is_call or "function" in kinds else "data"

    def _other_text(self) -> Iterator[int]:
        old, new = self.before.listing, self.after.listing
        for number, (left, right) in self._shared.items():
            if old.spell(left) != new.spell(right):
                yield number

    def shared_symbols(self) -> Iterator[tuple[Symbol, Symbol]]:
        """The symbols that both sides use, by their names or in the same place."""
        old, new = self.before.listing.references, self.after.listing.references
        yield from namesake_symbols(self.before.function, self.after.function)
        for number, (left, right) in self._shared.items():
            if left in old and number not in self.differences:
                pairs = zip(old[left], new[right], strict=True)
                yield from ((a.symbol, b.symbol) for a, b in pairs if a.symbol and b.symbol)

    def text_before(self, index: int) -> str:
        """The instruction, with its values under the names that they have after the change."""
        item = self.before.listing.instructions[index]
        if self._is_literal:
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


def namesake_symbols(before: Function, after: Function) -> Iterator[tuple[Symbol, Symbol]]:
    named = {stable_name(s.name): s for s in after.used_symbols if identifies(s.name)}
    for symbol in before.used_symbols:
        if partner := named.get(stable_name(symbol.name)):
            yield symbol, partner


def _destinations(body: Body, index: int) -> list[int]:
    return [body.graph.follow_jumps(step)[0] for step in body.graph.exits(index)]


def _align(before: Body, after: Body) -> list[Step]:
    """In the order of the listing, unless that of the graph leaves far fewer differences."""
    codes: dict[str, int] = defaultdict(count().__next__)
    shapes = [[codes[shape] for shape in body.shapes] for body in (before, after)]
    orders: list[Sequence[int]] = [range(len(side)) for side in shapes]
    graph_orders = [before.graph.canonical.order, after.graph.canonical.order]
    reordered = [[side[i] for i in order] for side, order in zip(shapes, graph_orders, strict=True)]
    # The order of the graph leaves jumps out, which must not count in its favour.
    jumps = abs(len(shapes[0]) - len(reordered[0]) - len(shapes[1]) + len(reordered[1]))
    is_shuffled = before.skeleton == after.skeleton and shapes[0] != shapes[1]
    if is_shuffled or 2 * Indel.distance(*reordered) < Indel.distance(*shapes) - jumps:
        orders, shapes = list(graph_orders), reordered
    metric = Indel if len(shapes[0]) * len(shapes[1]) <= _LARGEST_TABLE else Levenshtein
    steps: list[Step] = []
    for tag, start, end, other_start, other_end in metric.opcodes(*shapes).as_list():
        olds, news = orders[0][start:end], orders[1][other_start:other_end]
        if tag == "equal":
            steps += zip(olds, news, strict=True)
        else:
            steps += [*((old, None) for old in olds), *((None, new) for new in news)]
    return steps
