"""Which values differ between the threads of a block, and which statements only some reach.

A value differs if it is computed from the thread's index. What a function of unknown effect
returns is taken to be the same for all, so that each finding has positive evidence.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.review.gpu.expressions import calls_in, declared_by, names_in, root_of
from gpusleuth.review.gpu.outline import Statement, bracket_pairs
from gpusleuth.review.gpu.values import ASSIGNMENT, Values

_THREAD_INDEX = re.compile(
    r"\bthreadIdx\b|hipThreadIdx_|\b\w*(?:thread_(?:id|rank)|lane_?id|LaneId|warp_id|RowMajorTid)"
    r" ?(?:<[^()]*>)?\("
)
#: Calls whose result differs between threads if an argument does.
_PASSES_ON = re.compile(
    r"(?i)\w*(?:min|max|abs|ceil\w*|div\w*|_cast|_t)f?|__(?:ldg|shfl\w*)"
    r"|int|unsigned|long|float|bool|isnan|isinf"
)
_OPAQUE_CALL = re.compile(r"(\w+) ?(?:<[^;(){}]*>)? ?\(")
_EXIT = re.compile(r"(return|break|continue)\b")


@dataclass(frozen=True)
class Split:
    """A condition that parts the threads, and the statement by which some then leave, if any."""

    branch: Statement
    exit: Statement | None = None


class Divergence:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._differing = set(values.thread_parameters)
        self._exits: list[tuple[str, Split]] = []
        #: For each statement that only some threads reach, why.
        self.splits: dict[Statement, list[Split]] = {}
        self._differing_at: dict[Statement, frozenset[str]] = {}
        self._walk(values.function.body, [])

    def differs(self, text: str, at: Statement) -> bool:
        return _differs(text, self._differing_at.get(at, frozenset()))

    def _walk(self, statements: list[Statement], around: list[Split]) -> None:
        for statement in statements:
            self._assign(statement, is_conditional=bool(around))
            self._differing_at[statement] = frozenset(self._differing)
            self.splits[statement] = [*around, *(split for _, split in self._exits)]
            if statement.kind == "plain":
                self._plain(statement, around)
            else:
                self._compound(statement, around)

    def _plain(self, statement: Statement, around: list[Split]) -> None:
        if around and (leaves := _EXIT.match(statement.text)):
            self._exits.append((leaves[1], Split(around[-1].branch, statement)))
        # A lambda's `return` leaves only the lambda.
        exits = list(self._exits)
        self._walk(statement.body, around)
        self._exits = exits

    def _compound(self, statement: Statement, around: list[Split]) -> None:
        parts = self.differs(statement.condition, statement)
        inside = [*around, Split(statement)] if parts else around
        before = list(self._exits)
        self._walk(statement.body, inside)
        gained, self._exits = self._exits[len(before) :], list(before)
        self._walk(statement.otherwise, inside)
        ending_here = {"loop": ("break", "continue"), "switch": ("break",)}.get(statement.kind, ())
        self._exits += [(word, split) for word, split in gained if word not in ending_here]
        if statement.kind == "loop":
            # In the next round, those that left are missing from the start of the body too.
            left = [split for word, split in gained if word != "continue"]
            for inner in _within(statement.body):
                self.splits[inner] += [s for s in left if s not in self.splits[inner]]

    def _assign(self, statement: Statement, *, is_conditional: bool) -> None:
        if "KERNEL_LOOP" in statement.keyword:
            self._set(statement.text.partition(",")[0].strip(), differs=True)
        declared = list(declared_by(statement))
        for each in declared:
            self._set(each.name, _differs(each.value, self._differing))
        if declared or not (assigned := ASSIGNMENT.match(statement.text.partition(";")[0])):
            return
        name, operator, value = assigned.groups()
        variable = self._values.variable(name, statement)
        if variable and "shared" not in variable.type.lower():
            is_kept = name in self._differing and bool(operator or is_conditional)
            self._set(name, is_kept or _differs(value, self._differing))

    def _set(self, name: str, differs: bool) -> None:
        (self._differing.add if differs else self._differing.discard)(name)


def _within(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from _within(statement.body + statement.otherwise)


def _differs(text: str, differing: set[str] | frozenset[str]) -> bool:
    if any(not _PASSES_ON.fullmatch(name) for name, _ in calls_in(text)):
        text = _without_opaque_calls(text)
    is_direct = _THREAD_INDEX.search(text)
    return bool(is_direct) or any(root_of(name) in differing for name in names_in(text))


def _without_opaque_calls(text: str) -> str:
    closing = bracket_pairs(text)
    for call in _OPAQUE_CALL.finditer(text):
        if not _PASSES_ON.fullmatch(call[1]):
            end = closing.get(call.end() - 1, len(text))
            text = text[: call.end()].ljust(end) + text[end:]
    return text
