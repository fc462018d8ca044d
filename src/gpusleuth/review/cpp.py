"""C++ syntax trees that survive the preprocessor and parse errors.

tree-sitter sees no macro definitions and gives up on whole regions after an error. So the file is
parsed without its directives, and macro bodies and the blocks inside broken regions are parsed
again on their own. Every view keeps the file's byte offsets.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from gpusleuth.review.lexing import Lexed, blanked

_NODE_TYPES = (
    "ERROR",
    "cast_expression",
    "class_specifier",
    "declaration",
    "for_range_loop",
    "for_statement",
    "function_definition",
    "if_statement",
    "struct_specifier",
    "update_expression",
    "while_statement",
)
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w*)((?:[^\n\\]++|\\ *\r?\n|\\)*+)", re.MULTILINE)
_MACRO_NAME = re.compile(rb"\s*\w+(?:\([^)]*\))?")
_CONTINUATION = re.compile(rb"\\(?= *\r?\n)")
_ATTRIBUTE_MACRO = re.compile(
    rb"LLVM_(?:ATTRIBUTE_\w+|ABI\w*|GSL_\w+|\w+_VISIBILITY|READ(?:ONLY|NONE)|DUMP_METHOD)\b(?!\()"
    rb"|MLIR_\w+_EXPORT(?:ED)?\b|__(?:host|device|global|forceinline|shared|constant)__"
)
_CLASS_MACRO = re.compile(rb"((?:class|struct)\s+)([A-Z][A-Z0-9]*_[A-Z0-9_]*)(?=\s+(?!final)\w)")
_BRACE = re.compile(rb"(\)[\w\s]{0,40})?\{|\}")


@dataclass(frozen=True)
class Directive:
    start: int
    argument_start: int
    end: int
    name: bytes
    argument: bytes


class Syntax:
    def __init__(self, lexed: Lexed) -> None:
        self._lexed = lexed
        found = [self._directive(match) for match in _DIRECTIVE.finditer(lexed.code)]
        self._switched_off = list(_switched_off(found, len(lexed.code)))
        self.directives = [d for d in found if not self._is_switched_off(d.start)]

    @functools.cached_property
    def code(self) -> bytes:
        """What a compiler may see: no comments, literals or directives, but macro bodies."""
        code = bytearray(self._outside_macros)
        for _, start, end in self._macros:
            code[start:end] = _CONTINUATION.sub(b" ", self._lexed.code[start:end])
        return bytes(code)

    @functools.cached_property
    def root(self) -> Node:
        code = _ATTRIBUTE_MACRO.sub(lambda macro: blanked(macro[0]), self._outside_macros)
        return parse(_CLASS_MACRO.sub(lambda macro: macro[1] + blanked(macro[2]), code))

    def declared(self, *types: str) -> list[Node]:
        """Nodes whose surroundings can be trusted, for rules that ask about scope."""
        return [node for kind in types for node in self._nodes.get(kind, [])]

    def everywhere(self, *types: str) -> list[Node]:
        """Also those in macros and broken regions. One construct may come twice."""
        loose = [node for nodes in self._loose_nodes for t in types for node in nodes.get(t, [])]
        return self.declared(*types) + loose

    def text(self, node: Node | None) -> bytes:
        return self.code[node.start_byte : node.end_byte] if node else b""

    def _directive(self, match: re.Match[bytes]) -> Directive:
        argument = self._lexed.uncommented[match.start(2) : match.end()].strip()
        return Directive(match.start(), match.start(2), match.end(), match[1], argument)

    def _is_switched_off(self, offset: int) -> bool:
        return any(start < offset < end for start, end in self._switched_off)

    @functools.cached_property
    def _outside_macros(self) -> bytes:
        code = bytearray(self._lexed.code)
        for start, end in [*((d.start, d.end) for d in self.directives), *self._switched_off]:
            code[start:end] = blanked(self._lexed.code[start:end])
        return bytes(code)

    @functools.cached_property
    def _macros(self) -> list[tuple[int, int, int]]:
        """Where each definition starts, and where its body starts and ends."""
        return [
            (directive.start, name.end(), directive.end)
            for directive in self.directives
            if directive.name == b"define"
            and (
                name := _MACRO_NAME.match(self._lexed.code, directive.argument_start, directive.end)
            )
        ]

    @functools.cached_property
    def _nodes(self) -> dict[str, list[Node]]:
        return _collect(self.root)

    @functools.cached_property
    def _loose_nodes(self) -> list[dict[str, list[Node]]]:
        views = (self._macro_bodies(), self._broken_blocks())
        return [_collect(parse(view)) for view in views if view]

    def _macro_bodies(self) -> bytes:
        """Each body as a block, whose braces take the place of `#define`."""
        bodies = [
            macro for macro in self._macros if re.search(rb"[(+-]", self.code[macro[1] : macro[2]])
        ]
        if not bodies:
            return b""
        view = bytearray(blanked(self.code))
        for definition, start, end in bodies:
            view[definition : definition + 3] = b"  {" if start == bodies[0][1] else b";}{"
            view[start:end] = self.code[start:end]
        return bytes(view) + b";}"

    def _broken_blocks(self) -> bytes:
        errors = self._nodes.get("ERROR", [])
        if not any(self._outside_macros.find(b";", e.start_byte, e.end_byte) >= 0 for e in errors):
            return b""
        view = bytearray(blanked(self.code))
        for start, end in _function_bodies(self._outside_macros):
            view[start:end] = self._outside_macros[start:end]
        return bytes(view)


@functools.cache
def language() -> Language:
    return Language(tree_sitter_cpp.language())


def parse(text: bytes) -> Node:
    return Parser(language()).parse(text).root_node


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        yield (node := node.parent)


def parent_type(node: Node) -> str:
    return node.parent.type if node.parent else ""


def innermost_declarator(node: Node) -> tuple[Node, set[str]]:
    """The name that a declaration declares, and the kinds of declarator wrapped around it."""
    wrappers = set()
    while inner := node.child_by_field_name("declarator") or _referent(node):
        wrappers.add(node.type)
        node = inner
    return node, wrappers


def _referent(node: Node) -> Node | None:
    is_wrapper = node.type in ("reference_declarator", "parenthesized_declarator")
    return node.named_children[-1] if is_wrapper and node.named_children else None


@functools.cache
def _query() -> Query:
    return Query(language(), " ".join(f"({kind}) @{kind}" for kind in _NODE_TYPES))


def _collect(root: Node) -> dict[str, list[Node]]:
    return QueryCursor(_query()).captures(root)


def _switched_off(directives: list[Directive], end_of_file: int) -> Iterator[tuple[int, int]]:
    """The `#if 0` regions, which are comments in all but name."""
    start, depth = 0, 0
    for directive in directives:
        if not depth:
            if (directive.name, directive.argument) == (b"if", b"0"):
                start, depth = directive.end, 1
        elif directive.name.startswith(b"if"):
            depth += 1
        elif directive.name == b"endif" or (depth == 1 and directive.name.startswith(b"el")):
            depth -= 1
            if not depth:
                yield start, directive.start
    if depth:
        yield start, end_of_file


def _function_bodies(code: bytes) -> list[tuple[int, int]]:
    """The outermost balanced blocks that follow a closing parenthesis."""
    opened: list[int | None] = []
    bodies: list[tuple[int, int]] = []
    for brace in _BRACE.finditer(code):
        if brace[0] != b"}":
            opened.append(brace.end() - 1 if brace[1] else None)
        elif opened and (start := opened.pop()) is not None:
            while bodies and bodies[-1][0] > start:
                bodies.pop()
            bodies.append((start, brace.end()))
    return bodies
