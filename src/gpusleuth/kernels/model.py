"""Functions, and the modules that hold them."""

import functools
import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpusleuth.kernels.listing import Listing, SourceLine
from gpusleuth.kernels.names import stable_name
from gpusleuth.kernels.resources import Category, Isa, Noise, Resources
from gpusleuth.kernels.symbols import Symbol

#: The architecture of a listing that does not name its own.
UNNAMED_ARCH: dict[Isa, str] = {"amdgcn": "amdgcn", "sass": "sass"}


class Property(NamedTuple):
    """A fact about a function that lies outside its instructions."""

    category: Category
    value: str
    #: A record whose meaning is unknown, so that it compares only within one compiler version.
    toolchain_specific: bool = False


@dataclass(eq=False)
class Function:
    """Two functions with equal `code`, in modules with equal environments, do the same."""

    module: "Module"
    name: str
    is_kernel: bool
    code: Hashable = field(repr=False)
    resources: Resources = field(default_factory=Resources)
    properties: dict[str, Property] = field(default_factory=dict)
    #: Whether the block size in `resources` is that of a real launch.
    is_launch_known: bool = False

    @functools.cached_property
    def listing(self) -> Listing:
        return self.module.decode(self)

    @functools.cached_property
    def used_symbols(self) -> list[Symbol]:
        used = (r.symbol for listed in self.listing.references.values() for r in listed)
        return list(dict.fromkeys(filter(None, used)))

    def release(self) -> None:
        """Free the listing, if it can be decoded again. What it uses stays known."""
        if "listing" in vars(self) and not isinstance(self.module, TextModule):
            _ = self.used_symbols
            del self.listing

    @functools.cached_property
    def stable_name(self) -> str:
        return stable_name(self.name)


class Module:
    """One cubin, code object or PTX file: functions that share their data."""

    isa: Isa

    def __init__(self, arch: str, origin: str) -> None:
        self.arch = arch
        #: The file's place in a folder or archive.
        self.origin = origin
        self.functions: list[Function] = []
        self.symbols: list[Symbol] = []
        #: Stands for the data and layout on which the meaning of the code depends.
        self.environment: Hashable = None
        #: Stands for each thing that is noise when it differs.
        self.facets: dict[Noise, Hashable] = {}
        self.toolchain: Hashable = None
        #: What a listing leaves out that its binary would hold.
        self.lacks: set[str] = set()
        #: Facts about the whole that belong to no function or symbol, such as alignments.
        self.attributes: dict[str, str] = {}
        #: The constant table at address zero, which code can index without adding an address.
        self.first_table: str | None = None
        #: Whether it is known to use nothing from another module.
        self.is_linked = False

    def request(self, function: Function) -> None:
        """Say that a listing will be needed, so that one launch can decode many."""

    def decode(self, function: Function) -> Listing:
        raise NotImplementedError

    def size_of(self, function: Function) -> int:
        """About how many instructions it has, without decoding it."""
        return len(function.listing)

    def is_copy(self, function: Function, other: Function) -> bool:
        """Whether the two are one piece of code, but for the addresses that a linker fills in."""
        return False

    def all_symbols(self) -> list[Symbol]:
        """With the unnamed data that only a reading of the code can delimit."""
        return self.symbols

    def request_lines(self, function: Function) -> None:
        """As `request`, for `source_lines`."""

    def source_lines(self, function: Function) -> Mapping[int, SourceLine]:
        """By the index of an instruction."""
        return function.listing.lines

    @functools.cached_property
    def function_named(self) -> dict[str, Function]:
        return {function.name: function for function in self.functions}


class TextModule(Module):
    """Its listings are made as it is read."""

    def __init__(self, isa: Isa, arch: str, origin: str) -> None:
        super().__init__(arch, origin)
        self.isa = isa

    def add(self, name: str, listing: Listing, *, is_kernel: bool) -> Function:
        code = digest(
            [(listing.spell(i), item.word) for i, item in enumerate(listing.instructions)],
            listing.targets,
            listing.schedules,
            listing.padding,
        )
        function = Function(self, name, is_kernel, code)
        function.listing = listing
        self.functions.append(function)
        return function

    def finish(self) -> None:
        self.environment = describe_symbols(self.symbols)
        self.facets["line-tables"] = digest([f.listing.lines for f in self.functions])


def digest(*parts: object) -> bytes:
    summed = hashlib.sha1(usedforsecurity=False)
    for part in parts:
        data = part if isinstance(part, bytes | memoryview) else ascii(part).encode()
        summed.update(len(data).to_bytes(8))
        summed.update(data)
    return summed.digest()


def describe_symbols(symbols: list[Symbol]) -> bytes:
    """A digest of everything about the data but its addresses."""
    parts: list[object] = []
    for symbol in symbols:
        if symbol.kind in ("data", "shared"):
            pointers = [(at, stable_name(str(to))) for at, to in symbol.pointers.items()]
            parts += [(stable_name(symbol.name), symbol.space, symbol.size, pointers)]
            parts += [symbol.content]
    return digest(*parts)
