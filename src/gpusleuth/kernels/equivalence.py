"""Decide whether two functions differ by noise alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpusleuth.kernels.body import Body
from gpusleuth.kernels.listing import Listing, Role
from gpusleuth.kernels.model import Function, Module
from gpusleuth.kernels.names import identifies, stable_name
from gpusleuth.kernels.resources import Noise
from gpusleuth.kernels.symbols import Reference, Symbol
from gpusleuth.kernels.values import ENTRY

IndexPairs = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Verdict:
    """`doubt` says why code that is not shown to be equivalent might be all the same."""

    equivalent: bool
    noise: frozenset[Noise] = frozenset()
    doubt: str | None = None
    #: The symbols that the two functions use in the same places.
    symbols: Sequence[tuple[Symbol, Symbol]] = ()


class Judge:
    """Compares functions of one architecture, and remembers which symbol was renamed to which."""

    def __init__(self) -> None:
        self._bodies: dict[Function, Body] = {}
        self._names: dict[Module, set[str]] = {}
        # Both ways, since two symbols must not merge into one nor one split in two.
        self._partner: dict[tuple[Symbol, Module], Symbol] = {}

    def body(self, function: Function) -> Body:
        if function not in self._bodies:
            self._bodies[function] = Body(function)
        return self._bodies[function]

    def release(self, function: Function) -> None:
        self._bodies.pop(function, None)
        function.release()

    def compare(self, before: Function, after: Function) -> Verdict:
        known = len(self._partner)
        verdict = self._compare(self.body(before), self.body(after))
        while not verdict.equivalent and len(self._partner) > known:
            self._partner.popitem()
        return verdict

    def _compare(self, before: Body, after: Body) -> Verdict:
        old, new = before.listing, after.listing
        if _same_text(old, new):
            pairs = [(index, index) for index in range(len(old))]
        elif before.shape_counts != after.shape_counts:
            return Verdict(False)
        elif old.opaque or new.opaque:
            return Verdict(False, doubt=old.opaque or new.opaque)
        elif before.skeleton != after.skeleton:
            return Verdict(False)
        elif before.data_flow != after.data_flow:
            return Verdict(False, doubt=_doubt_about_registers(before, after))
        else:
            orders = before.graph.canonical.order, after.graph.canonical.order
            pairs = [*zip(*orders, strict=True), *_shared_jumps(before, after)]
        if list(hidden_differences(before.function, after.function, pairs)):
            return Verdict(False)
        return self._compare_references(before.function, after.function, pairs)

    def _compare_references(self, before: Function, after: Function, pairs: IndexPairs) -> Verdict:
        old, new = before.listing, after.listing
        noise = _layout_noise(old, new, pairs)
        symbols = []
        for left, right in pairs:
            if left not in old.references and right not in new.references:
                continue
            these, those = old.references.get(left, ()), new.references.get(right, ())
            if not self.same_references(these, those, before.module, after.module):
                is_guess = before.module.lacks and any(r.symbol is None for r in (*these, *those))
                doubt = "an address differs, and the listing does not say what lies there"
                return Verdict(False, doubt=doubt if is_guess else None)
            for this, that in zip(these, those, strict=True):
                noise |= {"addresses"} if this.literal != that.literal else set()
                if this.symbol and that.symbol:
                    noise |= {"symbol-names"} if this.symbol.name != that.symbol.name else set()
                    symbols.append((this.symbol, that.symbol))
        return Verdict(True, frozenset(noise), symbols=symbols)

    def same_references(
        self, these: Sequence[Reference], those: Sequence[Reference], old: Module, new: Module
    ) -> bool:
        """Whether they reach the same things, whatever those things now contain."""
        return len(these) == len(those) and all(
            self._same_reference(this, that, old, new)
            for this, that in zip(these, those, strict=True)
        )

    def _same_reference(self, this: Reference, that: Reference, old: Module, new: Module) -> bool:
        if this.symbol is None or that.symbol is None:
            both_unplaced = this.symbol is that.symbol
            return this.literal == that.literal or (both_unplaced and this.offset == that.offset)
        if (this.offset, this.how, this.symbol.kind) != (that.offset, that.how, that.symbol.kind):
            return False
        return self._same_symbol(this.symbol, that.symbol, old, new)

    def _same_symbol(self, this: Symbol, that: Symbol, old: Module, new: Module) -> bool:
        if not identifies(this.name) and not identifies(that.name):
            return True
        old_name, new_name = stable_name(this.name), stable_name(that.name)
        if old_name == new_name or this.kind == "external":
            return old_name == new_name
        if old_name in self._names_in(new) or new_name in self._names_in(old):
            return False
        if (this, new) in self._partner or (that, old) in self._partner:
            return self._partner.get((this, new)) is that
        self._partner[this, new], self._partner[that, old] = that, this
        callees = old.function_named.get(this.name), new.function_named.get(that.name)
        if callees[0] and callees[1] and not self.compare(callees[0], callees[1]).equivalent:
            del self._partner[this, new], self._partner[that, old]
            return False
        return True

    def _names_in(self, module: Module) -> set[str]:
        if module not in self._names:
            self._names[module] = {stable_name(symbol.name) for symbol in module.symbols}
        return self._names[module]


def hidden_differences(
    before: Function, after: Function, pairs: Iterable[tuple[int, int]]
) -> Iterator[int]:
    """The places in `pairs` whose encodings differ in bits that the text does not show."""
    old, new = before.listing, after.listing
    shown = "scheduling bits" in before.module.lacks, "scheduling bits" in after.module.lacks
    if old.schedules is None or new.schedules is None or shown[0] != shown[1]:
        return
    for place, (left, right) in enumerate(pairs):
        this, that = old.instructions[left], new.instructions[right]
        if old.schedules[left] != new.schedules[right] or (
            this.word != that.word and this.text == that.text
        ):
            yield place


def _same_text(old: Listing, new: Listing) -> bool:
    """PTX may give a register another type, or another scope, under the same name."""
    return (
        len(old) == len(new)
        and old.targets == new.targets
        and all(
            this is that
            or (this.text, this.form.shape, this.reads) == (that.text, that.form.shape, that.reads)
            for this, that in zip(old.instructions, new.instructions, strict=True)
        )
    )


def _shared_jumps(before: Body, after: Body) -> Iterable[tuple[int, int]]:
    """A jump that both layouts need has scheduling bits like any other instruction."""
    old, new = before.graph.canonical.jumps, after.graph.canonical.jumps
    for edge in old.keys() & new.keys():
        if len(old[edge]) == len(new[edge]):
            yield from zip(old[edge], new[edge], strict=True)


def _doubt_about_registers(before: Body, after: Body) -> str | None:
    for body in (before, after):
        for item in body.listing.instructions:
            if item.form.role is Role.UNKNOWN:
                return f"the register widths of {item.form.opcode} are not known"
    (old_values, old_pins), (new_values, new_pins) = before.data_flow, after.data_flow
    order = before.graph.canonical.order
    places = {pin.place for pin in old_pins ^ new_pins}
    if old_values != new_values or ENTRY in places:
        return None
    if all(before.graph.role(order[place]) is not Role.PLAIN for place in places):
        return "registers are renamed around a call or return, and the other side may read them"
    return None


def _layout_noise(old: Listing, new: Listing, pairs: IndexPairs) -> set[Noise]:
    differs: dict[Noise, bool] = {
        "register-names": any(
            old.instructions[left].names != new.instructions[right].names for left, right in pairs
        ),
        "block-order": old.targets != new.targets or any(left != right for left, right in pairs),
        "label-numbers": set(old.labels.values()) != set(new.labels.values()),
        "padding": old.padding != new.padding,
    }
    return {kind for kind, is_different in differs.items() if is_different}
