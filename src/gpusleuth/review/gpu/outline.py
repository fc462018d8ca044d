"""A file's functions, each as a tree of statements.

It goes by brackets and a few keywords. A full C++ parser loses whole kernels to the macros that
GPU libraries wrap them in, and the checks need only the control flow.
"""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from gpusleuth.review.change.source_file import SourceFile

_BRACKET = re.compile(r"[(){}\[\]]")
_OPENERS = {")": "(", "}": "{", "]": "["}
_STOP = re.compile(r"[;({\[]")
_LABELS = re.compile(
    r"(?>(?:\s+|(?:case\b(?>(?:[^:;]|::)*)|default\s*|public|private|protected):(?!:)|\[\[\w+\]\]"
    r"|_Pragma\s*\([^)]*\)|\w*(?:UNROLL|PRAGMA)\w*(?:\([^()]*\))?(?=\s+(?:for|while|do)\b))*)"
)
_CONTROL = re.compile(r"(if|for|while|switch|\w+_LOOP\w*)\b\s*(constexpr|[A-Z_]+)?\s*(?=\()")
_OPENS_BLOCK = re.compile(r"(?:(?:try|catch\s*\([^()]*\))\s*)?(?=\{)")
_ELSE = re.compile(r"\s*else\b")
_DO = re.compile(r"do\b")
_CALLED = re.compile(r"(operator\s*(?:\(\s*\)|[^\w\s(]+)|\w+)\s*(?:<[\w\s,:]*>\s*)?\(")
_NOT_A_NAME = re.compile(r"__\w+__|[A-Z_\d]+|decltype|noexcept|sizeof|align\w+|requires")
_AFTER_PARAMETERS = re.compile(r"\s*(?:\Z|->|:(?!:)|const|noexcept|override|requires|[A-Z_]{2})")
_SCOPE_NAME = re.compile(r"\b(?:struct|class|union)\s+(\w+)\s*(?:<[^{]*>\s*)?(?::[^{]*)?\Z")
_TYPE_BODY = re.compile(r"^[\w ]*\b(?:struct|union)\b[\w ]*\{")
_DEVICE = re.compile(r"__(?:global|device)__|_(?:DEVICE|KERNEL|GLOBAL)(?:_\w+)?\b")
_HOST = re.compile(r"__host__|HOST")

Kind = Literal["plain", "if", "loop", "switch", "block"]


@dataclass(eq=False)
class Statement:
    """`text` is a plain statement without its lambdas' bodies, or what is in a head's brackets."""

    kind: Kind
    start: int
    end: int
    text: str
    body: list["Statement"] = field(default_factory=list)
    otherwise: list["Statement"] = field(default_factory=list)
    #: What stands before a head's brackets, such as `for` or `CUDA_KERNEL_LOOP`.
    keyword: str = ""

    @functools.cached_property
    def spelling(self) -> str:
        return self.kind + self.text.replace(" ", "")

    @property
    def condition(self) -> str:
        return self.text.split(";")[1] if self.text.count(";") == 2 else self.text


@dataclass(eq=False)
class Function:
    """A macro counts as one, and so do the declarations of a class or of the file."""

    name: str
    head: str = ""
    parameters: list[Statement] = field(default_factory=list)
    #: Most functions of a file are unchanged, which their source shows without reading them.
    source: str = ""
    read_body: Callable[[], list[Statement]] = list
    is_scope: bool = False

    @functools.cached_property
    def body(self) -> list[Statement]:
        return self.read_body()

    @functools.cached_property
    def statements(self) -> list[Statement]:
        return [*self.parameters, *flatten(self.body)]

    @functools.cached_property
    def text(self) -> str:
        return "; ".join(statement.text for statement in self.statements)

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.head or "KERNEL" in self.head

    @functools.cached_property
    def is_device(self) -> bool:
        is_marked = _DEVICE.search(self.head) and not _HOST.search(self.head)
        return bool(is_marked or re.search(r"threadIdx|blockIdx|__sync", self.text))


def flatten(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        if statement.kind != "block":
            yield statement
        yield from flatten(statement.body)
        yield from flatten(statement.otherwise)


def functions_in(file: SourceFile) -> list[Function]:
    # In Latin-1, offsets stay those of the bytes.
    found = _Reader(_balanced_code(file).decode("latin-1")).functions()
    for name, start, end in file.syntax.macro_bodies:
        source = file.syntax.code[start:end].decode("latin-1")
        found.append(Function(name, source=source, read_body=_Reader(source, start).statements))
    return found


def _balanced_code(file: SourceFile) -> bytes:
    """Where each branch of an `#if` opens the same bracket, only the first branch is kept."""
    code = bytearray(file.syntax.outside_macros)
    previous = None
    for directive in file.syntax.directives:
        if not directive.name.startswith((b"if", b"el", b"endif")):
            continue
        if previous and previous.name.startswith(b"el") and not directive.name.startswith(b"if"):
            branch = code[previous.end : directive.start]
            if any(branch.count(a) != branch.count(b) for a, b in (b"{}", b"()")):
                code[previous.end : directive.start] = b" " * len(branch)
        previous = directive
    return bytes(code)


def split_at_commas(text: str, *, in_declaration: bool = False) -> list[str]:
    """The pieces keep their blanks. Only in a declaration is `<` sure to be a bracket."""
    opening, closing = ("([{<", ")]}>") if in_declaration else ("([{", ")]}")
    pieces, depth, start = [], 0, 0
    for sign in re.finditer(r"->|[(){}\[\]<>,]", text):
        if sign[0] == "," and depth <= 0:
            pieces.append(text[start : sign.start()])
            start = sign.end()
        depth += (sign[0] in opening) - (sign[0] in closing)
    return [*pieces, text[start:]]


def bracket_pairs(code: str) -> dict[int, int]:
    """Where each bracket closes. One that a macro leaves open is passed over."""
    pairs, opened = {}, list[int]()
    for bracket in _BRACKET.finditer(code):
        if bracket[0] not in _OPENERS:
            opened.append(bracket.start())
            continue
        while bracket[0] == "}" and opened and code[opened[-1]] != "{":
            opened.pop()
        if opened and code[opened[-1]] == _OPENERS[bracket[0]]:
            pairs[opened.pop()] = bracket.start()
    return pairs


class _Reader:
    def __init__(self, code: str, offset: int = 0) -> None:
        self._code = code
        self._offset = offset
        self._closing = bracket_pairs(code)

    def functions(self) -> list[Function]:
        whole_file = Function("", is_scope=True)
        return [whole_file, *self._functions(0, len(self._code), whole_file)]

    def statements(self) -> list[Statement]:
        return self._statements(0, len(self._code))

    def _functions(self, start: int, end: int, scope: Function) -> Iterator[Function]:
        while (stop := self._next_stop(start, end)) < end:
            close = self._closing.get(stop, stop)
            named = _SCOPE_NAME.search(self._code, max(start, stop - 1000), stop)
            if self._code[stop] == ";":
                scope.body.append(self._make("plain", self._after_labels(start, stop), stop))
            elif function := self._function(start, stop, close):
                yield function
            elif named:
                members = Function(named[1], is_scope=True)
                yield members
                yield from self._functions(stop + 1, close, members)
            else:
                yield from self._functions(stop + 1, close, scope)
            start = close + 1

    def _function(self, start: int, brace: int, close: int) -> Function | None:
        calls = [
            call
            for call in _CALLED.finditer(self._code, start, brace)
            if _AFTER_PARAMETERS.match(self._code, self._closing.get(call.end() - 1, 0) + 1, brace)
        ]
        named = [call for call in calls if not _NOT_A_NAME.fullmatch(call[1])]
        if not named and (
            not calls or re.search(r"namespace|struct|class", self._code[start:brace])
        ):
            return None
        call = named[0] if named else calls[-1]
        at, parameters = call.end(), []
        listed = self._code[at : self._closing.get(at - 1, at)]
        for piece in split_at_commas(listed, in_declaration=True):
            parameters.append(self._make("plain", at, at + len(piece)))
            at += len(piece) + 1
        head = " ".join(self._code[start : call.start()].split())
        read_body = functools.partial(self._statements, brace + 1, close)
        return Function(call[1], head, parameters, self._code[call.end() : close], read_body)

    def _next_stop(self, start: int, end: int) -> int:
        """The next semicolon or opening brace outside brackets."""
        while found := _STOP.search(self._code, start, end):
            if found[0] in ";{":
                return found.start()
            start = self._closing.get(found.start(), found.start()) + 1
        return end

    def _statements(self, start: int, end: int) -> list[Statement]:
        statements = []
        while (start := self._after_labels(start, end)) < end:
            statement, start = self._statement(start, end)
            statements.append(statement)
        return statements

    def _after_labels(self, start: int, end: int) -> int:
        labels = _LABELS.match(self._code, start, end)
        return labels.end() if labels else start

    def _statement(self, start: int, end: int) -> tuple[Statement, int]:
        start = self._after_labels(start, end)
        if block := _OPENS_BLOCK.match(self._code, start, end):
            close = self._closing.get(block.end(), end)
            body = self._statements(block.end() + 1, close)
            return Statement("block", start, start, "", body), close + 1
        if do := _DO.match(self._code, start, end):
            inner, after = self._statement(do.end(), end)
            loop, after = self._statement(after, end)
            loop.body = [inner]
            return loop, after
        if control := _CONTROL.match(self._code, start, end):
            return self._control(control, end)
        return self._plain(start, end)

    def _control(self, control: re.Match[str], end: int) -> tuple[Statement, int]:
        kinds: dict[str, Kind] = {"if": "if", "switch": "switch"}
        close = self._closing.get(control.end(), control.end())
        statement = self._make(kinds.get(control[1], "loop"), control.end() + 1, close)
        statement.keyword = control[1]
        inner, after = self._statement(close + 1, end)
        statement.body = [inner]
        if statement.kind == "if" and (otherwise := _ELSE.match(self._code, after, end)):
            inner, after = self._statement(otherwise.end(), end)
            statement.otherwise = [inner]
        return statement, after

    def _plain(self, start: int, end: int) -> tuple[Statement, int]:
        stop = self._next_stop(start, end)
        while stop < end and self._code[stop] == "{":
            stop = self._next_stop(self._closing.get(stop, stop) + 1, end)
        statement, outside, at = self._make("plain", start, stop), [], start
        for brace in re.compile(r"\{").finditer(self._code, start, stop):
            close = self._closing.get(brace.start(), 0)
            has_statements = self._code.find(";", brace.end(), close) >= 0
            if brace.start() >= at and has_statements and not _TYPE_BODY.search(statement.text):
                statement.body += self._statements(brace.end(), close)
                statement.end = min(statement.end, brace.end() + self._offset)
                outside.append(self._code[at : brace.end()])
                at = close
        statement.text = " ".join("".join([*outside, self._code[at:stop]]).split())
        return statement, stop + 1

    def _make(self, kind: Kind, start: int, end: int) -> Statement:
        text = self._code[start:end]
        start += len(text) - len(text.lstrip())
        end = start + len(text.strip())
        return Statement(kind, start + self._offset, end + self._offset, " ".join(text.split()))
