"""The things that code refers to: data, shared memory and other functions."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

SymbolKind = Literal["data", "shared", "function", "external"]
MANAGED_SPACE = "global .managed"


@dataclass(eq=False)
class Symbol:
    """`content` has no trailing zeros, so that zero-filled and absent initialisers agree."""

    name: str
    kind: SymbolKind
    space: str = ""
    size: int = 0
    content: bytes = field(default=b"", repr=False)
    pointers: dict[int, "Reference"] = field(default_factory=dict, repr=False)


class Reference(NamedTuple):
    """`how` is the part of the address that is taken. `literal` is the number in the code."""

    symbol: Symbol | None
    offset: int = 0
    how: str = ""
    literal: int | None = None

    def __str__(self) -> str:
        if self.symbol is None:
            return hex(self.literal or 0)
        name = self.symbol.name or "unnamed"
        place = f"{name}{self.offset:+#x}" if self.offset else name
        return f"{place}@{self.how}" if self.how else place


class AddressMap:
    """Finds the symbol that covers an address."""

    def __init__(self, placed: Iterable[tuple[int, Symbol]]) -> None:
        self.placed = sorted(placed, key=lambda pair: (pair[0], pair[1].size))
        self._starts = [start for start, _ in self.placed]

    def at_or_before(self, address: int) -> Reference | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        start, symbol = self.placed[index]
        return Reference(symbol, address - start, literal=address)

    def find(self, address: int) -> Reference | None:
        found = self.at_or_before(address)
        return found if found and found.symbol and found.offset < found.symbol.size else None

    def gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        """The stretches between two addresses that no symbol covers."""
        found = []
        for place, symbol in self.placed:
            if start <= place < end:
                found.append((start, place))
            if place < end:
                start = max(start, place + symbol.size)
        return [(low, high) for low, high in [*found, (start, end)] if low < high]
