"""C++ rules about statements."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gpusleuth.review.change import cpp
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import FileCheck, Spot

_SIMPLE_OPERAND = re.compile(rb"\w+(?:(?:\.|->)\w+)*")
_CALLS_END = re.compile(rb"!=\s*[\w.>-]+(?:\.|->)end\(\)")
_ONE_LINERS = ("expression_statement", "return_statement", "break_statement", "continue_statement")


def post_increment(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for update in file.syntax.everywhere("update_expression"):
        operand, operator = update.children[0], update.children[-1]
        # The parser reads `*p++`, whose value is used, as `(*p)++`.
        is_postfix = operator.type in ("++", "--") and operand.type != "pointer_expression"
        if is_postfix and not update.has_error and _is_discarded(file, update):
            name = file.syntax.text(operand)
            fixed = file.line_with(*update.byte_range, operator.type.encode() + name)
            yield Spot(operator.start_byte, fixed if _SIMPLE_OPERAND.fullmatch(name) else None)


def _is_discarded(file: SourceFile, value: Node) -> bool:
    while (parent := value.parent) is not None and parent.type == "comma_expression":
        if parent.child_by_field_name("left") == value:
            return True
        value = parent
    if parent is None:
        return False
    if parent.type == "for_statement":
        return parent.child_by_field_name("update") == value
    # A macro's last expression has no semicolon of its own, and its user may want the value.
    ends_here = file.syntax.text(parent).endswith(b";")
    return parent.type == "expression_statement" and ends_here and not _follows_error(parent)


def _follows_error(statement: Node) -> bool:
    """The tail of a statement that could not be parsed looks like a whole one."""
    before = statement.prev_sibling
    if before is None or before.end_point.row < statement.start_point.row:
        return False
    return before.has_error


def else_after_return(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for first in file.syntax.everywhere("if_statement"):
        # Elsewhere, as in an unbraced body or after a branch that goes on, `else` is needed.
        if cpp.parent_type(first) in ("compound_statement", "case_statement", "ERROR"):
            yield from _needless_elses(file, first)


def _needless_elses(file: SourceFile, statement: Node) -> Iterator[Spot]:
    while statement.type == "if_statement":
        otherwise = statement.child_by_field_name("alternative")
        branch = statement.child_by_field_name("consequence")
        if not (otherwise and branch and _returns(branch)) or _needs_else(file, statement):
            return
        yield Spot(otherwise.start_byte)
        statement = otherwise.children[-1]


def _returns(branch: Node) -> bool:
    while branch.type == "compound_statement" and branch.named_children:
        branch = branch.named_children[-1]
    return branch.type == "return_statement"


def _needs_else(file: SourceFile, statement: Node) -> bool:
    """`if constexpr` discards the other branch, and a condition's variable lives on in it."""
    condition = statement.child_by_field_name("condition")
    if condition is None or statement.children[1].type == "constexpr":
        return True
    declared = re.findall(
        rb"[\w>*&\]][\s*&\[,]+(\w+)\s*(?=[,\]]|=[^=])", file.syntax.text(condition)
    )
    declares = any(c.type in ("declaration", "init_statement") for c in condition.named_children)
    used = re.findall(rb"\w+", file.syntax.text(statement.child_by_field_name("alternative")))
    return declares and not set(declared).isdisjoint(used)


def loop_end(file: SourceFile, _: Rule) -> Iterator[Spot]:
    for loop in file.syntax.everywhere("for_statement"):
        condition = loop.child_by_field_name("condition")
        changes = re.search(rb"erase|insert|push_|emplace", file.syntax.text(loop))
        if condition and _CALLS_END.search(file.syntax.text(condition)) and not changes:
            yield Spot(condition.start_byte)


def braces(file: SourceFile, _: Rule) -> Iterator[Spot]:
    """Only the plainest case: a one-line head, one one-line statement, no comment, no `else`."""
    kinds = ("if_statement", "for_statement", "for_range_loop", "while_statement")
    for head in file.syntax.declared(*kinds):
        body = head.child_by_field_name("consequence") or head.child_by_field_name("body")
        in_chain = head.child_by_field_name("alternative") or cpp.parent_type(head) == "else_clause"
        if not body or body.type != "compound_statement" or in_chain:
            continue
        is_short = body.end_point.row - head.start_point.row <= 2
        has_comment = re.search(rb"/[/*]", file.text[body.start_byte : body.end_byte])
        statements = [statement.type in _ONE_LINERS for statement in body.named_children]
        if is_short and not has_comment and statements == [True]:
            yield Spot(body.start_byte)


CHECKS: dict[str, FileCheck] = {
    "post-increment": post_increment,
    "else-after-return": else_after_return,
    "loop-end": loop_end,
    "braces": braces,
}
