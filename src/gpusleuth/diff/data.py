"""Differences in constant, global and shared data, which no listing of the code shows."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from gpusleuth import units
from gpusleuth.diff.difference import Difference, Excerpt
from gpusleuth.diff.figures import Altered
from gpusleuth.diff.result import Row
from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.model import Function, Module
from gpusleuth.kernels.names import identifies, stable_name
from gpusleuth.kernels.symbols import Symbol

_EFFECT = 8
_ROW_BYTES = 16
_MOST_ROWS = 6


class UnusedData(NamedTuple):
    difference: Difference
    before: Symbol | None
    after: Symbol | None
    #: Of the latest of the two.
    module: Module


def used_data_differences(
    symbols: Iterable[tuple[Symbol, Symbol]], old: Module, new: Module, judge: Judge
) -> Iterator[Difference]:
    """For the data that two functions use in the same places, and the data that it points to."""
    seen = dict.fromkeys(symbols)
    pending = list(seen)
    for this, that in pending:
        if this.kind not in ("data", "shared"):
            continue
        redirected = []
        for offset in sorted(this.pointers.keys() | that.pointers.keys()):
            left, right = this.pointers.get(offset), that.pointers.get(offset)
            if not (left and right and judge.same_references([left], [right], old, new)):
                redirected.append(offset)
            elif left.symbol and right.symbol and (left.symbol, right.symbol) not in seen:
                seen[left.symbol, right.symbol] = None
                pending.append((left.symbol, right.symbol))
        if redirected or _contents(this) != _contents(that):
            yield _difference(this, that, redirected)


def unused_data_differences(
    before: Sequence[Module], after: Sequence[Module], decoded: Iterable[Function]
) -> Iterator[UnusedData]:
    """For data that differs and that none of the functions which were compared is seen to use."""
    names = [{stable_name(s.name) for m in side for s in m.symbols} for side in (before, after)]
    shared_names = {name for name in names[0] & names[1] if identifies(name)}
    olds, news = _in_changed_modules(before, after), _in_changed_modules(after, before)

    def identity(symbol: Symbol | None) -> str:
        name = stable_name(symbol.name) if symbol else ""
        return name if name in shared_names else ""

    def whole(symbol: Symbol) -> Hashable:
        pointers = [(at, identity(to.symbol), to.offset) for at, to in symbol.pointers.items()]
        return identity(symbol), _contents(symbol), tuple(pointers)

    surplus = Counter(map(whole, news))
    surplus.subtract(map(whole, olds))
    used = used_by(decoded)
    groups: dict[str, tuple[list[Symbol], list[Symbol]]] = defaultdict(lambda: ([], []))
    for side, sign, symbols in ((0, -1, olds), (1, 1, news)):
        for symbol in symbols:
            if symbol in used or _is_tag_object(symbol):
                continue
            if surplus[key := whole(symbol)] * sign > 0:
                surplus[key] -= sign
                groups[identity(symbol)][side].append(symbol)
    for these, those in groups.values():
        for this, that in zip_longest(these, those):
            offsets = sorted({*(this.pointers if this else ()), *(that.pointers if that else ())})
            module = (olds | news)[that or this]
            yield UnusedData(_difference(this, that, offsets), this, that, module)


def attribute_differences(
    before: Sequence[Module], after: Sequence[Module]
) -> Iterator[Difference]:
    """An attribute that only one side has belongs to something that came or went."""
    old, new = (
        Counter(item for module in side for item in module.attributes.items())
        for side in (before, after)
    )
    gone, come = dict(iter(old - new)), dict(iter(new - old))
    for name in sorted(gone.keys() & come.keys()):
        rows = [Altered(name, "data", gone[name], come[name]).row()]
        yield Difference(
            {"data"},
            [f"Data: the {name} changed"],
            likeness=("attribute", name),
            effect=_EFFECT,
            excerpt=functools.partial(Excerpt, rows),
            is_shared=True,
            name=name,
        )


def _is_tag_object(symbol: Symbol) -> bool:
    """An empty constexpr object from a header, which nvcc keeps in each file that includes it."""
    return symbol.size == 1 and not symbol.content and "_INTERNAL_" in symbol.name


def _in_changed_modules(side: Sequence[Module], other: Sequence[Module]) -> dict[Symbol, Module]:
    unmatched = Counter(module.environment for module in other)
    found: dict[Symbol, Module] = {}
    for module in side:
        unmatched[module.environment] -= 1
        if unmatched[module.environment] < 0:
            found |= {s: module for s in module.all_symbols() if s.kind in ("data", "shared")}
    return found


def used_by(functions: Iterable[Function]) -> set[Symbol]:
    pending = [symbol for function in functions for symbol in function.used_symbols]
    found = set()
    for symbol in pending:
        if symbol not in found:
            found.add(symbol)
            pending += filter(None, (pointer.symbol for pointer in symbol.pointers.values()))
    return found


def _contents(symbol: Symbol) -> Hashable:
    return symbol.space, symbol.size, symbol.content


def _difference(this: Symbol | None, that: Symbol | None, redirected: Sequence[int]) -> Difference:
    symbol = that or this
    assert symbol is not None
    name = symbol.name or "an unnamed object"
    event = "changed" if this and that else "was added" if that else "was removed"
    return Difference(
        {"shared-memory" if symbol.kind == "shared" else "data"},
        [f"Data: {name} in {symbol.space.partition(' ')[0]} memory {event}"],
        likeness=("data", stable_name(symbol.name), symbol.content),
        effect=_EFFECT,
        excerpt=lambda: Excerpt(list(islice(_rows(this, that, redirected), _MOST_ROWS))),
        is_shared=True,
        name=name,
    )


def _rows(this: Symbol | None, that: Symbol | None, redirected: Sequence[int]) -> Iterator[Row]:
    old, new = (
        f"{s.name}: {units.count(s.size, 'byte')}, {s.space}" if s else None for s in (this, that)
    )
    yield Row(
        "same" if old == new else "changed" if old and new else "added" if new else "removed",
        old,
        new,
    )
    if not this or not that:
        return
    for offset in range(0, max(len(this.content), len(that.content)), _ROW_BYTES):
        old, new = (f"+{offset:#x}: {_words(symbol, offset)}" for symbol in (this, that))
        if old != new:
            yield Row("changed", old, new)
    for offset in redirected:
        old, new = (
            f"+{offset:#x}: address of {s.pointers.get(offset, 'nothing')}" for s in (this, that)
        )
        yield Row("changed" if old != new else "same", old, new)


def _words(symbol: Symbol, offset: int) -> str:
    size = max(min(_ROW_BYTES, max(symbol.size, len(symbol.content)) - offset), 0)
    chunk = symbol.content[offset : offset + size].ljust(size, b"\0")
    return " ".join(chunk[at : at + 4][::-1].hex() for at in range(0, size, 4))
