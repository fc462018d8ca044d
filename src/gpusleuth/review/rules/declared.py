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
        if globs.matches(path, rule.changes) and not globs.matches(path, rule.exclude):
            yield Breach.on(file)


def pattern(file: SourceFile, rule: Rule) -> Iterator[Spot]:
    """In a script, a string is often a command; in C++ it never is code."""
    text = file.syntax.code if file.is_cpp else file.lexed.uncommented
    return (Spot(found.start()) for found in re.finditer(rule.pattern.encode(), text, re.MULTILINE))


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
