"""The tests that a source file declares."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.testlog.commands import selecting

CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".cu", ".hip", ".c", ".h", ".hpp", ".hh", ".cuh", ".inl")

_STRING = r'"(?:\\.|[^"\\\n])*"'
_NOT_CODE = re.compile(
    rf"(?P<text>R\"(\w*)\((?s:.*?)(?:\)\2\"|\Z)|{_STRING}|'(?:\\.|[^'\\\n])')"
    r"|//.*|/\*(?s:.*?)(?:\*/|\Z)|^[ \t]*#[ \t]*define(?:.*\\\r?\n)*.*",
    re.MULTILINE,
)
_GTEST_FILTERS = {
    "TEST": "{0}.{1}",
    "GTEST_TEST": "{0}.{1}",
    "TEST_F": "{0}.{1}",
    "TEST_P": "*/{0}.{1}/*:{0}.{1}/*",
    "TYPED_TEST": "{0}/*.{1}",
    "TYPED_TEST_P": "*/{0}/*.{1}:{0}/*.{1}",
}
_DECLARATION = re.compile(
    rf"\b(?P<gtest>{'|'.join(_GTEST_FILTERS)})\s*\(\s*(?P<suite>\w+)\s*,\s*(?P<test>\w+)\s*\)"
    r"|\b(?P<catch2>(?:[A-Z]+_)*(?:TEST_CASE|SCENARIO)(?:_METHOD)?(?:_SIG)?)\s*\("
    rf'(?:[^"(){{}};]*,)?\s*(?P<name>(?:{_STRING}\s*)+)(?:,\s*(?P<tags>{_STRING}))?'
)


@dataclass(frozen=True)
class Declared:
    name: str
    runner: str
    line: int
    body: str
    #: What tells the runner to run it.
    arguments: list[str]
    tags: str = ""


def in_cpp(source: str) -> Iterator[Declared]:
    code = _NOT_CODE.sub(_blanked, source)
    found = list(_DECLARATION.finditer(code))
    line, counted = 1, 0
    for declaration, end in zip(found, [*(m.start() for m in found[1:]), len(code)], strict=False):
        line += code.count("\n", counted, declaration.start())
        counted = declaration.start()
        # A brace in the first column closes the body, in any usual layout.
        body = code[declaration.end() : end].partition("\n}")[0]
        if declaration["gtest"]:
            yield _gtest(declaration, line, body)
        elif "doctest" not in source:  # Its macros are Catch2's, its options are not.
            yield _catch2(declaration, line, body)


def in_python(source: bytes, path: str) -> Iterator[Declared]:
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    yield from _in_scope(module, path, source.decode(errors="replace").split("\n"))


def _blanked(match: re.Match[str]) -> str:
    is_plain_literal = match["text"] and not match["text"].startswith("R")
    return match[0] if is_plain_literal else "\n" * match[0].count("\n")


def _gtest(declaration: re.Match[str], line: int, body: str) -> Declared:
    suite, test = declaration["suite"], declaration["test"]
    pattern = _GTEST_FILTERS[declaration["gtest"]].format(suite, test)
    arguments = selecting.arguments("gtest", [pattern])
    if suite.startswith("DISABLED_") or test.startswith("DISABLED_"):
        arguments.append("--gtest_also_run_disabled_tests")
    return Declared(f"{suite}.{test}", "gtest", line, body, arguments)


def _catch2(declaration: re.Match[str], line: int, body: str) -> Declared:
    pieces = (piece[1:-1] for piece in re.findall(_STRING, declaration["name"]))
    name = re.sub(r"\\(.)", r"\1", "".join(pieces))
    if "SCENARIO" in declaration["catch2"]:
        name = f"Scenario: {name}"
    each_type = " - *" if "TEMPLATE" in declaration["catch2"] else ""
    arguments = selecting.arguments("catch2", [name + each_type])
    return Declared(name, "catch2", line, body, arguments, declaration["tags"] or "")


def _in_scope(
    scope: ast.Module | ast.ClassDef, prefix: str, lines: list[str]
) -> Iterator[Declared]:
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            if node.name.startswith("Test") or any("Test" in ast.unparse(b) for b in node.bases):
                yield from _in_scope(node, f"{prefix}::{node.name}", lines)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name[:4] == "test":
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            name, body = f"{prefix}::{node.name}", "\n".join(lines[first - 1 : node.end_lineno])
            yield Declared(name, "pytest", node.lineno, body, [name])
