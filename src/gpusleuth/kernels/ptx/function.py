"""Read the body of one PTX function."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpusleuth.kernels.listing import (
    LABEL,
    SYMBOL,
    Instruction,
    Listing,
    SourceLine,
    slot,
    split_registers,
)
from gpusleuth.kernels.malformed import MAX_NESTING, Malformed
from gpusleuth.kernels.ptx import variables
from gpusleuth.kernels.ptx.instructions import form_of
from gpusleuth.kernels.ptx.statements import NAME, Statement
from gpusleuth.kernels.symbols import Reference, Symbol

_NAMES = re.compile(rf'(?<![\w.:"$%])({NAME})')
_REGISTERS = re.compile(r"\.reg((?: ?\.\w+)+) (.*)")


class _Register(NamedTuple):
    """`scope` tells apart registers that nested blocks declare under one name."""

    kind: str
    scope: int


class _Label:
    def __init__(self, index: int) -> None:
        self.index = index


#: A string is the canonical spelling of a parameter. A list is a table of branch targets.
_Meaning = _Register | _Label | Symbol | str | list[str]
_Scope = ChainMap[str, _Meaning]


class BodyReader:
    def __init__(self, outer: Mapping[str, _Meaning], name: str) -> None:
        self._name = name
        self._scope: _Scope = ChainMap({}, outer)  # type: ignore[arg-type]
        self._pending: list[tuple[Statement, _Scope]] = []
        self._numbers: dict[tuple[str, int], int] = {}
        self._last_label = ""
        self._listing = Listing([], [])
        self.variables: list[Symbol] = []
        #: The file number and line of each instruction.
        self.lines: dict[int, SourceLine] = {}

    def read(self, statements: Iterator[Statement]) -> Listing:
        """Takes statements up to the brace that closes the function."""
        depth, line = 0, None
        for statement in statements:
            if statement.kind == "brace":
                depth += 1 if statement.text == "{" else -1
                if depth == 0:
                    return self._finish()
                if depth > MAX_NESTING:
                    raise Malformed(f"{self._name} has scopes more than {MAX_NESTING} deep")
                is_opening = statement.text == "{"
                self._scope = self._scope.new_child() if is_opening else self._scope.parents
            elif statement.kind == "label":
                self._scope[statement.text] = _Label(len(self._pending))
                self._listing.labels[len(self._pending)] = self._last_label = statement.text
            elif statement.kind == "line":
                line = _source_line(statement.text, line)
            elif statement.text and not self._declare(statement):
                self.lines |= {len(self._pending): line} if line else {}
                self._pending.append((statement, self._scope))
        raise Malformed(f"it is truncated ({self._name} has no end)")

    def _declare(self, statement: Statement) -> bool:
        """Whether the statement is a declaration and no more."""
        text = statement.text
        if not text.startswith("."):
            return False
        if found := _REGISTERS.fullmatch(text):
            # Compilers differ in whether they declare a float as .f32 or as .b32.
            kind = re.sub(r"\.[usf](\d)", r".b\1", found[1].replace(" ", ""))
            for name in found[2].split(", "):
                self._scope[re.sub(r"<\d+>", "<>", name)] = _Register(kind, statement.line)
        elif found := variables.DECLARATION.fullmatch(text):
            self.variables.append(symbol := variables.declare(found))
            variables.initialise(symbol, found, lambda name: Symbol(name, "external"))
            self._scope[symbol.name] = symbol
        elif text.startswith(".branchtargets"):
            self._scope[self._last_label] = _NAMES.findall(text)
        elif text.startswith((".callprototype", ".calltargets")):
            self._scope[self._last_label] = f"({text})"
        elif text.startswith(".param") and (names := _NAMES.findall(text)):
            # The argument of a call: a register, which its declaration is taken to write.
            self._scope[names[-1]] = _Register(".param", statement.line)
            return False
        else:
            return False
        return True

    def _finish(self) -> Listing:
        self._listing.addresses = [statement.line for statement, _ in self._pending]
        for statement, scope in self._pending:
            self._listing.instructions.append(self._instruction(statement.text, scope))
        return self._listing

    def _instruction(self, text: str, scope: _Scope) -> Instruction:
        index = len(self._listing.instructions)
        parts = _NAMES.split(text)
        shape, names, registers = list(parts), [], []
        opcode_at = 3 if text.startswith("@") else -1 if text.startswith(".") else 1
        for at in range(1, len(parts), 2):
            name = parts[at]
            meaning = scope.get(name) or scope.get(name.rstrip("0123456789") + "<>")
            if at == opcode_at or meaning is None:
                continue
            if isinstance(meaning, _Register):
                shape[at] = slot(meaning.kind)
                names.append(name)
                registers.append(
                    self._numbers.setdefault((name, meaning.scope), len(self._numbers))
                )
            else:
                shape[at] = parts[at] = self._link(index, meaning, scope)
        form = form_of("".join(shape))
        return Instruction(form, "".join(parts), names, *split_registers(form, registers))

    def _link(self, index: int, meaning: _Label | Symbol | str | list[str], scope: _Scope) -> str:
        if isinstance(meaning, str):
            return meaning
        if isinstance(meaning, Symbol):
            earlier = self._listing.references.get(index, ())
            self._listing.references[index] = (*earlier, Reference(meaning))
            return SYMBOL
        labels = [scope[name] for name in meaning] if isinstance(meaning, list) else [meaning]
        self._listing.targets[index] = tuple(x.index for x in labels if isinstance(x, _Label))
        return LABEL


def _source_line(directive: str, previous: SourceLine | None) -> SourceLine | None:
    found = re.match(r"\.loc\s+(\d+)\s+(\d+)", directive)
    return SourceLine(found[1], int(found[2])) if found and int(found[2]) else previous
