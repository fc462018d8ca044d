"""Checks that a profile spells out as data: paths, a regular expression or a tree-sitter query."""

import functools
import re
from collections.abc import Iterator

from tree_sitter import Query, QueryCursor, QueryError

from gpusleuth.errors import InputError
from gpusleuth.review import globs
from gpusleuth.review.change import cpp
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import Breach, Context, Spot


def added_paths(context: Context) -> Iterator[Breach]:
    rule = context.rule
    for path, file in context.pull.files.items():
        if not globs.matches(path, rule.adds) or globs.matches(path, rule.exclude):
            continue
        was_there = globs.matches(file.patch.old_path or "", rule.adds) and not file.is_new
        if not was_there and context.profile.is_source(path):
            yield Breach.on(file)


def changed_paths(context: Context) -> Iterator[Breach]:
    rule = context.rule
    for path, file in context.pull.touched.items():
        is_excluded = globs.matches(path, rule.exclude) or not context.profile.covers(path)
        if globs.matches(path, rule.changes) and not is_excluded:
            yield Breach.on(file)


def pattern(file: SourceFile, rule: Rule) -> Iterator[Spot]:
    text = _searched_text(file, rule.pattern)
    return (Spot(found.start()) for found in re.finditer(rule.pattern.encode(), text, re.MULTILINE))


def _searched_text(file: SourceFile, pattern: str) -> bytes:
    """Comments and C++ literals are hidden, except from a pattern that spells out their signs."""
    if file.is_cpp and ("//" in pattern or r"/\*" in pattern):
        return file.text
    # In a script, a string is often a command.
    if not file.is_cpp or '"' in pattern:
        return file.lexed.uncommented
    code = bytearray(file.syntax.code)
    for directive in file.syntax.directives:
        view = file.lexed.uncommented if directive.name == b"include" else file.lexed.code
        code[directive.start : directive.end] = view[directive.start : directive.end]
    return bytes(code)


def query(file: SourceFile, rule: Rule) -> Iterator[Spot]:
    if not file.is_cpp:
        return
    for _, captures in QueryCursor(compile_query(rule)).matches(file.tree_as_written):
        nodes = captures.get("finding") or [node for each in captures.values() for node in each]
        if nodes:
            yield Spot(min(node.start_byte for node in nodes))


@functools.cache
def compile_query(rule: Rule) -> Query:
    try:
        compiled = Query(cpp.language(), rule.query)
    except QueryError as error:
        raise InputError(f"The query of the rule {rule.id} is not valid: {error}") from None
    if not compiled.capture_count:
        raise InputError(
            f"The query of the rule {rule.id} captures nothing.",
            "Put @finding after the node to report.",
        )
    return compiled
