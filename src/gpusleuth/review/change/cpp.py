"""C++ syntax trees that survive the preprocessor and parse errors.

tree-sitter sees no macro definitions and gives up on whole regions after an error. So the file is
parsed without its directives, and macro bodies and the blocks inside broken regions are parsed
again on their own. Every view keeps the file's byte offsets.
"""

import bisect
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from gpusleuth.review.change.lexing import Lexed, blanked

#: Clang's default limit too. Asking a node for its parent takes time in proportion to its depth.
MAX_NESTING = 256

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
_DIRECTIVE = re.compile(rb"#[ \t]*(\w*)((?>(?:[^\n\\]++|\\ *\r?\n|\\)*))")
_MACRO_NAME = re.compile(rb"\s*\w+(?:\([^)]*\))?")
_CONTINUATION = re.compile(rb"\\(?= *\r?\n)")
#: Each starts with a literal, which makes the search fast. The group is what gets blanked.
_ATTRIBUTE_MACROS = (
    re.compile(rb"(LLVM_(?:ATTRIBUTE_\w+|ABI\w*|GSL_\w+|READONLY|READNONE|DUMP_METHOD))\b(?!\()"),
    re.compile(rb"(MLIR_\w+_EXPORT(?:ED)?)\b"),
    re.compile(rb"(__(?:host|device|global|forceinline|shared|constant)__)"),
    re.compile(rb"class\s+([A-Z][A-Z0-9]*_[A-Z0-9_]*)\s+(?!final)\w"),
    re.compile(rb"struct\s+([A-Z][A-Z0-9]*_[A-Z0-9_]*)\s+(?!final)\w"),
)
_WHOLE_HEAD = re.compile(rb"\s*\w[^=()]*\([^=()]*\)[\w\s]*")
_BRACE = re.compile(rb"[{}]")
_ENDS_A_STATEMENT = re.compile(rb"[;{}]")
#: What comes before a block's brace. The group is the part that is parsed with the block.
_FUNCTION_HEAD = re.compile(rb"\)[\w\s]{0,40}()\Z")
_CLASS_HEAD = re.compile(rb"\b((?:class|struct)\s+\w+\s*(?:final\s*)?(?::[^;(){}]*)?)\Z")


@dataclass(frozen=True)
class Directive:
    start: int
    argument_start: int
    end: int
    name: bytes
    argument: bytes


class Syntax:
    """With `focus`, sorted spans, functions that meet none of them are not parsed."""

    def __init__(self, lexed: Lexed, focus: Sequence[tuple[int, int]] | None = None) -> None:
        self._lexed = lexed
        self._focus = focus
        found = [self._directive(match) for match in _DIRECTIVE.finditer(lexed.code)]
        self._switched_off = list(_switched_off(found, len(lexed.code)))
        self.directives = [d for d in found if not self._is_switched_off(d.start)]

    @functools.cached_property
    def code(self) -> bytes:
        """What a compiler may see: no comments, literals or directives, but macro bodies."""
        code = bytearray(self.outside_macros)
        for _, start, end in self._macros:
            code[start:end] = _CONTINUATION.sub(b" ", self._lexed.code[start:end])
        return bytes(code)

    @property
    def is_too_deep(self) -> bool:
        steps = (1 if brace == b"{" else -1 for brace in _BRACE.findall(self.outside_macros))
        return max(itertools.accumulate(steps), default=0) > MAX_NESTING

    @functools.cached_property
    def root(self) -> Node:
        return parse(self._parseable)

    def declared(self, *types: str) -> list[Node]:
        """Nodes whose surroundings can be trusted, for rules that ask about scope."""
        return [node for kind in types for node in self._nodes.get(kind, [])]

    def everywhere(self, *types: str) -> list[Node]:
        """Also those in macros and broken regions. One construct may come twice."""
        loose = [node for nodes in self._loose_nodes for t in types for node in nodes.get(t, [])]
        return self.declared(*types) + loose

    def text(self, node: Node | None) -> bytes:
        return self.code[node.start_byte : node.end_byte] if node else b""

    @property
    def macro_bodies(self) -> list[tuple[str, int, int]]:
        """Each macro's name, and where its body starts and ends."""
        return [
            (re.findall(rb"\w+", self._lexed.code[definition:start])[1].decode(), start, end)
            for definition, start, end in self._macros
        ]

    def _directive(self, match: re.Match[bytes]) -> Directive:
        argument = self._lexed.uncommented[match.start(2) : match.end()].strip()
        line_start = self._lexed.code.rfind(b"\n", 0, match.start()) + 1
        is_first = self._lexed.code[line_start : match.start()].isspace()
        start = line_start if is_first else match.start()
        return Directive(start, match.start(2), match.end(), match[1], argument)

    def _is_switched_off(self, offset: int) -> bool:
        begun = bisect.bisect_left(self._switched_off, (offset, 0))
        return begun > 0 and offset < self._switched_off[begun - 1][1]

    @functools.cached_property
    def outside_macros(self) -> bytes:
        directives = [(directive.start, directive.end) for directive in self.directives]
        return _without(self._lexed.code, directives + self._switched_off)

    @functools.cached_property
    def _parseable(self) -> bytes:
        code = self.outside_macros
        macros = (found.span(1) for macro in _ATTRIBUTE_MACROS for found in macro.finditer(code))
        return _without(code, [*macros, *self._out_of_focus()])

    def _out_of_focus(self) -> Iterator[tuple[int, int]]:
        code = self.outside_macros
        for start, end in _blocks(code, _FUNCTION_HEAD) if self._focus is not None else ():
            head = max(code.rfind(sign, max(start - 400, 0), start) for sign in b";{}") + 1
            if _WHOLE_HEAD.fullmatch(code, head, start) and not self._is_in_focus(head, end):
                yield head, end
            elif not self._is_in_focus(start, end):
                yield start + 1, end - 1

    def _is_in_focus(self, start: int, end: int) -> bool:
        focus = self._focus or ()
        starting_before = bisect.bisect_left(focus, (end, 0))
        return starting_before > 0 and focus[starting_before - 1][1] > start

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
        views = (self._macro_blocks(), *self._broken_blocks())
        return [_collect(parse(view)) for view in views if view]

    def _macro_blocks(self) -> bytes:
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

    def _broken_blocks(self) -> Iterator[bytes]:
        """Function bodies, then classes, if an error took in more than part of a statement."""
        code = self._parseable
        if any(_ENDS_A_STATEMENT.search(code, *e.byte_range) for e in self._nodes.get("ERROR", [])):
            for head in (_FUNCTION_HEAD, _CLASS_HEAD):
                view = bytearray(blanked(code))
                for start, end in _blocks(code, head):
                    view[start:end] = code[start:end]
                yield bytes(view)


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


def _without(code: bytes, spans: list[tuple[int, int]]) -> bytes:
    view = bytearray(code)
    for start, end in spans:
        view[start:end] = blanked(code[start:end])
    return bytes(view)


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


def _blocks(code: bytes, head: re.Pattern[bytes]) -> list[tuple[int, int]]:
    """The outermost balanced blocks that follow such a head."""
    opened: list[int | None] = []
    blocks: list[tuple[int, int]] = []
    after_brace = 0
    for brace in _BRACE.finditer(code):
        if brace[0] == b"{":
            found = head.search(code, max(brace.start() - 200, after_brace), brace.start())
            opened.append(found.start(1) if found else None)
        elif opened and (start := opened.pop()) is not None:
            while blocks and blocks[-1][0] > start:
                blocks.pop()
            ends_class = head is _CLASS_HEAD and code.startswith(b";", brace.end())
            blocks.append((start, brace.end() + ends_class))
        after_brace = brace.end()
    return blocks
