"""C++ rules about what is declared, and where."""

import itertools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from tree_sitter import Node

from gpusleuth.review.change import cpp
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import FileCheck, Spot

_VECTOR = re.compile(rb"(?:::)?std::vector\s*<.*>", re.DOTALL)
_VECTOR_PARAMETER = re.compile(rb"std::vector\s*<[^;(){}]{0,200}>\s*(?:&|,|\w+\s*[,)])")
_OWNS_MEMORY = re.compile(
    rb"(?:::)?std::(?:w?string|regex|(?:vector|deque|list|function|(?:unordered_)?(?:multi)?"
    rb"(?:map|set))\s*<.*>)|(?:llvm::)?(?:SmallVector|SmallString|DenseMap|DenseSet|StringMap"
    rb"|StringSet)\s*<.*>",
    re.DOTALL,
)
#: The standard exempts names that imitate the STL's, and pattern matchers have their own form.
_FUNCTION_NAME = rb"[a-z][A-Za-z0-9]*|\w*(?:begin|end|_back|_front|emplace|hash_)\w*|m_\w+"
_FROM_A_CALL = re.compile(rb"=\s*(?!std::vector)[\w:.>-]+\(.*\);", re.DOTALL)
_NOT_AN_OBJECT = {"pointer_declarator", "reference_declarator"}
_LLVM_HEADER = re.compile(rb'["<](?:mlir|llvm|clang|lld|triton)(?:-c)?/')


def inline_in_class(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for function in file.syntax.everywhere("function_definition"):
        for specifier in function.children:
            is_inline = specifier.type == "storage_class_specifier" and specifier.text == b"inline"
            if is_inline and _is_member(function):
                start, end = specifier.byte_range
                spaced = file.text[end : end + 1] == b" "
                yield Spot(start, file.line_with(start, end + 1, b"") if spaced else None)


def _is_member(function: Node) -> bool:
    wrappers = ("template_declaration", "friend_declaration")
    scope = next((p for p in cpp.ancestors(function) if p.type not in wrappers), None)
    if scope is None or scope.type != "field_declaration_list":
        return False
    # A class whose end the parser missed seems to hold the functions that follow it.
    return function.start_point.column > 0 or not scope.has_error


def small_vector(file: SourceFile, _: Rule) -> Iterator[Spot]:
    """One that comes from a call, or is handed on whole, may have its type set by an interface."""
    has_vector_interfaces = _VECTOR_PARAMETER.search(file.syntax.code)
    for declaration, name in _objects(file, _VECTOR, file.syntax.everywhere("declaration")):
        block = declaration.parent
        if block is None or block.type not in ("compound_statement", "case_statement"):
            continue
        if b"static" in _specifiers(declaration) or _FROM_A_CALL.search(
            file.syntax.text(declaration)
        ):
            continue
        uses = _uses(name, file.syntax.code, declaration.end_byte, block.end_byte)
        is_passed = has_vector_interfaces and re.search(rb"(?<!sort)[(\[,]\s*@\s*[,)\]]", uses)
        is_moved = re.search(rb"(?:move\(|swap\((?:\w+, *)?)@|@\.swap\(", uses)
        is_result = re.search(rb"return\s+@\s*;", uses) and _may_return_vector(file, block)
        if not (is_passed or is_moved or is_result):
            yield Spot(declaration.start_byte)


def _uses(name: bytes, code: bytes, start: int, end: int) -> bytes:
    """The code around each use of a variable, with `@` for its name."""
    word = re.compile(rb"%s(?<!\w%s)\b" % (re.escape(name), re.escape(name)))
    spans = (use.span() for use in word.finditer(code, start, end))
    return b";".join(code[max(a - 80, start) : a] + b"@" + code[b : b + 8] for a, b in spans)


def _may_return_vector(file: SourceFile, block: Node) -> bool:
    owners = ("function_definition", "lambda_expression")
    function = next((parent for parent in cpp.ancestors(block) if parent.type in owners), None)
    returned = file.syntax.text(function and function.child_by_field_name("type"))
    return b"std::vector" in returned or not returned


def static_constructor(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for declaration, _name in _objects(file, _OWNS_MEMORY, file.syntax.declared("declaration")):
        if _is_global(declaration) and not {b"extern", b"constexpr"} & _specifiers(declaration):
            yield Spot(declaration.start_byte)


def _objects(
    file: SourceFile, of_type: re.Pattern[bytes], declarations: list[Node]
) -> Iterator[tuple[Node, bytes]]:
    for declaration in declarations:
        kind = file.syntax.text(declaration.child_by_field_name("type"))
        if not of_type.fullmatch(kind) or declaration.has_error:
            continue
        name, wrappers = cpp.innermost_declarator(declaration)
        # In a block, `T v(n);` is an object, although it parses as a function.
        is_function = "function_declarator" in wrappers and not _is_local(declaration)
        if not is_function and not wrappers & _NOT_AN_OBJECT:
            yield declaration, file.syntax.text(name)


def _is_local(declaration: Node) -> bool:
    return cpp.parent_type(declaration) == "compound_statement"


def _is_global(declaration: Node) -> bool:
    scopes = ("translation_unit", "declaration_list", "namespace_definition")
    parents = list(cpp.ancestors(declaration))
    # A member or a local can fall out of a scope that the parser lost track of.
    is_placed = declaration.start_point.column == 0 or not parents[-1].has_error
    return is_placed and all(parent.type in scopes for parent in parents)


def _specifiers(declaration: Node) -> set[bytes | None]:
    kinds = ("storage_class_specifier", "type_qualifier")
    return {child.text for child in declaration.children if child.type in kinds}


def naming(file: SourceFile, rule: Rule) -> Iterator[Spot]:
    """`expects` is the form of a variable's name; projects differ only there."""
    for definition in file.syntax.declared("class_specifier", "struct_specifier"):
        name = definition.child_by_field_name("name")
        is_defined = definition.child_by_field_name("body") is not None
        if name and is_defined and _is_misnamed(file, name, rb"[A-Z][A-Za-z0-9]*|\w*iterator\w*"):
            yield Spot(name.start_byte)
    for function in file.syntax.declared("function_definition"):
        name, _ = cpp.innermost_declarator(function)
        is_typed = function.child_by_field_name("type") is not None
        if is_typed and name.type == "identifier" and _is_misnamed(file, name, _FUNCTION_NAME):
            yield Spot(name.start_byte)
    for declaration in filter(_is_local, file.syntax.declared("declaration")):
        name, _ = cpp.innermost_declarator(declaration)
        if name.type == "identifier" and _is_misnamed(file, name, rule.expects.encode() or rb"\w+"):
            yield Spot(name.start_byte)


def _is_misnamed(file: SourceFile, name: Node, form: bytes) -> bool:
    is_plain = name.type in ("identifier", "type_identifier")
    return is_plain and not name.is_missing and not re.fullmatch(form, file.syntax.text(name))


def include_order(file: SourceFile, _: Rule) -> Iterator[Spot]:
    """Compares neighbours only: a blank line or a condition may keep an order on purpose."""
    own = PurePosixPath(file.path).stem.encode() + b".h"
    for before, after in itertools.pairwise(file.syntax.directives):
        names = before.argument, after.argument
        if not before.name == after.name == b"include" or after.start != before.end + 1:
            continue
        is_special = any(name[:-1].endswith((own, b".inc", b".def")) for name in names)
        groups = [_include_group(name) for name in names]
        unsorted = names[0] > names[1] and names[0].lower() > names[1].lower()
        if not is_special and (groups[0] > groups[1] or (groups[0] == groups[1] and unsorted)):
            yield Spot(after.start, also_at=(before.start,))


def _include_group(name: bytes) -> int:
    if _LLVM_HEADER.match(name):
        return 2 if name[1:].startswith(b"llvm") else 1
    return 3 if name.startswith(b"<") or name[1:].startswith((b"gtest/", b"gmock/")) else 0


CHECKS: dict[str, FileCheck] = {
    "inline-in-class": inline_in_class,
    "small-vector": small_vector,
    "static-constructor": static_constructor,
    "naming": naming,
    "include-order": include_order,
}
