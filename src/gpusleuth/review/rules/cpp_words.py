"""C++ rules that a few tokens decide, so that they hold in macros and in code that is broken."""

import re
from collections.abc import Iterator

from gpusleuth.review.change import cpp
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import FileCheck, Spot


def _word(word: bytes, rest: bytes = rb"\b") -> re.Pattern[bytes]:
    """Starting with the word itself, not with `\\b`, lets the search skip ahead."""
    return re.compile(rb"%s(?<![\w$]%s)%s" % (word, word, rest))


_THROW = _word(b"throw", rb"\b(?!\s*\(\s*\))")
_TRY_OR_CATCH = (_word(b"try"), _word(b"catch"))
_RTTI = (_word(b"dynamic_cast"), _word(b"typeid"))
_USING_STD = _word(b"using", rb"\s+namespace\s+(?:::\s*)?std\s*;")
# Placement new is how an arena hands out objects, which is what the checklist asks for.
_NEW = _word(b"new", rb"(?:\s*\(\s*(?:::)?(?:std::)?nothrow\s*\)|\s+(?=[\w:])|(?=::))")
_DELETE = _word(b"delete", rb"\b(?!\s*[;,)=])")
_MAIN = _word(b"int", rb"\s+main\s*\(")
_STD_SORT = _word(b"std", rb"\s*::\s*sort\b")
_ASSERT_FALSE = _word(
    b"assert", rb'\s*\(\s*(?:(?:false|0)\s*(?:\)|&&)|!\s*"|[\s"]+&&\s*(?:false|0)\s*\))'
)
_ASSERT = _word(b"assert", rb'\s*\((?!\s*(?:false|0)\s*\))[^;"]{0,1000}+;')
_LLVM_DEBUG = _word(b"LLVM_DEBUG", rb"\s*\(")
_STD_MAP = _word(b"std", rb"::(?:unordered_)?map\s*<")
_BORROWED = _word(b"const", rb"\s+std::(?:string|vector\s*<[^;(){}]{0,200}?>)\s*&\s*\w*\s*[,)]")
_AMD_TARGET_INFO = _word(b"AMD", rb"\s*::\s*TargetInfo\b")
_BARE_TARGET_INFO = _word(b"TargetInfo", rb"(?<!:TargetInfo)\b")
_IN_AMD_NAMESPACE = re.compile(rb"namespace\s+[\w:]*\bAMD\s*[;{]|using\s+[\w:]*AMD::TargetInfo\s*;")
_SPACED_CALL = re.compile(rb"\((?<=\w \()(?<!\bif \()(?<!\bfor \()(?![*&]|[\w:]+\*)")
_CALLEE = re.compile(rb"(?:(?:\.|->|= |return )|^\s+)([A-Za-z_][\w:]*) \Z")
_KEYWORDS = frozenset(
    b"if for while switch return co_return throw delete new else do case catch sizeof void".split()
)


def _offsets(file: SourceFile, *patterns: re.Pattern[bytes]) -> list[int]:
    return [found.start() for each in patterns for found in each.finditer(file.syntax.code)]


def _matching(*patterns: re.Pattern[bytes]) -> FileCheck:
    return lambda file, _: map(Spot, _offsets(file, *patterns))


def _follows(file: SourceFile, offset: int, *tokens: bytes) -> bool:
    return file.syntax.code[max(offset - 200, 0) : offset].rstrip().endswith(tokens)


def _includes(file: SourceFile, *headers: bytes) -> list[int]:
    included = (d for d in file.syntax.directives if d.name == b"include")
    return [directive.start for directive in included if directive.argument[1:-1] in headers]


def exceptions(file: SourceFile, _: Rule) -> Iterator[Spot]:
    yield from map(Spot, _offsets(file, _THROW))
    statements: list[list[int]] = []
    for offset in sorted(_offsets(file, *_TRY_OR_CATCH)):
        if file.text.startswith(b"try", offset) or not statements:
            statements.append([])
        statements[-1].append(offset)
    for first, *handlers in statements:
        yield Spot(first, also_at=tuple(handlers))


def iostream(file: SourceFile, _: Rule) -> Iterator[Spot]:
    """The ban is for libraries, whose users would all pay for it."""
    if not _offsets(file, _MAIN):
        yield from map(Spot, _includes(file, b"iostream"))


def using_namespace_std(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for offset in _offsets(file, _USING_STD):
        if file.is_header or not _is_in_function(file, offset):
            yield Spot(offset)


def _is_in_function(file: SourceFile, offset: int) -> bool:
    node = file.syntax.root.descendant_for_byte_range(offset, offset + 1)
    # After a missing brace, all the rest of the file looks like one function; its layout does not.
    is_indented = offset > file.line_starts[file.line_at(offset) - 1]
    if node is None or (file.syntax.root.has_error and not is_indented):
        return False
    was_passed_over = node.start_byte != offset or node.child_count > 0
    return was_passed_over or any(
        parent.type == "compound_statement" for parent in cpp.ancestors(node)
    )


def raw_new_delete(file: SourceFile, _: Rule) -> Iterator[Spot]:
    """A C API hands out and takes back its objects through `wrap` and `unwrap`."""
    for offset in _offsets(file, _NEW):
        if not _follows(file, offset, b"operator", b" wrap("):
            yield Spot(offset)
    for offset in _offsets(file, _DELETE):
        is_handle = file.syntax.code.startswith(b"delete unwrap(", offset)
        if not is_handle and not _follows(file, offset, b"operator", b"="):
            yield Spot(offset)


def std_sort(file: SourceFile, _: Rule) -> Iterator[Spot]:
    code = file.syntax.code
    is_drop_in = _includes(file, b"llvm/ADT/STLExtras.h") and b"execution::" not in code
    for call in _STD_SORT.finditer(code):
        is_certain = is_drop_in and code.startswith(b"(", call.end())
        yield Spot(
            call.start(), file.line_with(*call.span(), b"llvm::sort") if is_certain else None
        )


def debug_type(file: SourceFile, rule: Rule) -> Iterator[Spot]:
    uses = _offsets(file, _LLVM_DEBUG)
    macros = [d for d in file.syntax.directives if d.name == b"define"]
    named = [d for d in macros if d.argument.split()[:1] == [b"DEBUG_TYPE"]]
    values = [directive.argument.removeprefix(b"DEBUG_TYPE").strip() for directive in named]
    if uses and not any(re.match(rule.expects.encode(), value) for value in values):
        yield Spot(uses[0], also_at=(*uses[1:], *(directive.start for directive in named)))


def target_info(file: SourceFile, _: Rule) -> Iterator[Spot]:
    yield from map(Spot, _offsets(file, _AMD_TARGET_INFO))
    bare = _offsets(file, _BARE_TARGET_INFO)
    if bare and _IN_AMD_NAMESPACE.search(file.syntax.code):
        yield from map(Spot, bare)


def call_space(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for offset in _offsets(file, _SPACED_CALL):
        line_start = file.line_starts[file.line_at(offset) - 1]
        callee = _CALLEE.search(file.syntax.code[max(line_start, offset - 100) : offset])
        if callee and callee[1] not in _KEYWORDS:
            yield Spot(offset)


CHECKS: dict[str, FileCheck] = {
    "no-exceptions": exceptions,
    "no-rtti": _matching(*_RTTI),
    "no-iostream": iostream,
    "using-namespace-std": using_namespace_std,
    "raw-new-delete": raw_new_delete,
    "std-sort": std_sort,
    "assert-false": _matching(_ASSERT_FALSE),
    "debug-type": debug_type,
    "target-info": target_info,
    "assert-message": _matching(_ASSERT),
    "dense-map": _matching(_STD_MAP),
    "non-owning-param": _matching(_BORROWED),
    "call-space": call_space,
}
