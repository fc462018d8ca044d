"""Assemble the data directives in a listing from nvdisasm or clang back into bytes and symbols."""

import ast
import re
import struct
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpusleuth.kernels.malformed import Malformed, check_size
from gpusleuth.kernels.symbols import AddressMap, Reference, Symbol

_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".word": 4, ".int": 4, ".quad": 8, ".dword": 8}
_NUMBER = re.compile(r"-?(0x[0-9a-fA-F]+|0|[1-9]\d*)")
_PLACE = re.compile(r'\(*"?([^\s()+"@]+)"?(?:@\w+)*(?:\s*([+-])\s*(0x\w+|\d+))?\)*')
_WRAPPER = re.compile(r"(\w+@\w+)\((.*)\)")


@dataclass
class DataSection:
    """Zeros at the end are counted in `size` and not stored."""

    name: str
    content: bytearray = field(default_factory=bytearray)
    size: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    #: The values that are not plain numbers, by offset, each with its size.
    expressions: dict[int, tuple[str, int]] = field(default_factory=dict)

    def take(self, line: str) -> None:
        """`line` is a label or a directive, without comments."""
        directive, operands = [*line.split(None, 1), ""][:2]
        if line.endswith(":") and not operands:
            self.labels[line[:-1].strip('"')] = self.size
        elif directive in _SIZES:
            for value in operands.split(","):
                self._add_value(value.strip(), _SIZES[directive])
        elif directive in (".ascii", ".asciz", ".string"):
            self._add(_string(operands) + b"\0" * (directive != ".ascii"))
        elif directive in (".zero", ".space"):
            count, fill = [*(int(number, 0) for number in operands.split(",")), 0][:2]
            self._add_repeated(count, bytes([fill & 0xFF]))
        elif directive == ".fill":
            count, size, fill = [*(int(number, 0) for number in operands.split(",")), 1, 0][:3]
            self._add_repeated(count, _little_endian(fill, min(size, 8)))
        elif directive in (".align", ".p2align"):
            amount = int(operands.partition(",")[0], 0)
            self.size += -self.size % max(amount if directive == ".align" else 1 << amount % 32, 1)

    def resolved(self, values: Mapping[str, int]) -> bytes:
        """With differences of labels worked out, and the expressions in `values` filled in."""
        content = bytearray(self.content.ljust(self.size, b"\0"))
        for offset, (expression, size) in self.expressions.items():
            end, minus, start = expression.strip("()").partition(" - ")
            number = self.labels[end] - self.labels[start] if minus else values.get(expression, 0)
            content[offset : offset + size] = _little_endian(number, size)
        return bytes(content)

    def _add_value(self, value: str, size: int) -> None:
        if _NUMBER.fullmatch(value):
            self._add(_little_endian(int(value, 0), size))
        else:
            self.expressions[self.size] = value, size
            self.size += size

    def _add_repeated(self, count: int, unit: bytes) -> None:
        if any(unit):
            check_size(count * len(unit))
            self._add(unit * count)
        else:
            self.size += max(count, 0) * len(unit)

    def _add(self, data: bytes) -> None:
        check_size(self.size)
        self.content += bytes(self.size - len(self.content)) + data
        self.size += len(data)


class SymbolTable:
    """A name that no section defines is external."""

    def __init__(self) -> None:
        self.named: dict[str, Symbol] = {}

    def reference(self, expression: str, how: str = "") -> Reference:
        if wrapped := _WRAPPER.fullmatch(expression):
            how, expression = wrapped[1].rpartition("@")[2], wrapped[2]
        found = _PLACE.fullmatch(expression)
        name = found[1] if found else expression
        offset = int(found[2] + found[3], 0) if found and found[2] else 0
        return Reference(self.named.setdefault(name, Symbol(name, "external")), offset, how)

    def define(self, sections: Iterable[tuple[DataSection, str]]) -> dict[str, AddressMap]:
        """Each label starts a symbol in the given space, which ends at the next label."""
        sections = list(sections)
        maps = {section.name: self._define(section, space) for section, space in sections}
        for section, _ in sections:
            for offset, (expression, _) in section.expressions.items():
                if (holder := maps[section.name].find(offset)) and holder.symbol:
                    holder.symbol.pointers[holder.offset] = self.reference(expression)
        return maps

    def _define(self, section: DataSection, space: str) -> AddressMap:
        name_at = {0: ""} | {start: name for name, start in section.labels.items()}
        placed = []
        starts = sorted(name_at)
        for start, end in zip(starts, [*starts[1:], section.size], strict=True):
            name = name_at[start]
            is_marker = name in ("", section.name) or re.fullmatch(r"\.L_?\d+", name)
            content = bytes(section.content[start:end]).rstrip(b"\0")
            if not is_marker or content or any(start <= at < end for at in section.expressions):
                symbol = Symbol("" if is_marker else name, "data", space, end - start, content)
                placed.append((start, symbol))
                self.named[name] = symbol
        return AddressMap(placed)


def _little_endian(number: int, size: int) -> bytes:
    return struct.pack("<Q", number & (1 << 64) - 1)[:size]


def _string(quoted: str) -> bytes:
    """The assembler's escapes are a subset of those of a Python bytes literal."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return bytes(ast.literal_eval(f"b{quoted}"))
    except (SyntaxError, TypeError):
        raise Malformed(f"{quoted[:40]} is not a string") from None
