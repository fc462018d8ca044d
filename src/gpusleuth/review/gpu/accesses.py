"""Which accesses to memory a function's barriers keep apart, and which they do not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.review.gpu.barriers import BLOCK_BARRIER
from gpusleuth.review.gpu.comparison import Side
from gpusleuth.review.gpu.expressions import calls_in, declared_by, names_in, root_of, without_casts
from gpusleuth.review.gpu.outline import Statement, bracket_pairs

_WARP_BARRIER = r"\b(?:__syncwarp|WARP_SYNC|wave_barrier|(?!\w*stream)\w+\.sync|cg::sync) ?\("
BARRIER = re.compile(f"{BLOCK_BARRIER.pattern}|{_WARP_BARRIER}")
_SHARED_NAME = re.compile(r"(?i)\b\w*(?:smem|shmem|shared|storage|sdata|\blds)\w*")
_NO_ACCESS = re.compile(r"(?i)\w*(?:assert|unused)|\(void\)|using |[\w ]*\b(?:struct|union)\b")
_STORE = re.compile(r" ?(?:\.\w+ ?)*([-+*/|&^]?)=(?!=)")
#: Calls that use no memory but what their arguments show.
_SELF_CONTAINED = re.compile(
    r"\w*(?:min|max|abs|sqrt|exp|log|tanh|fma)f?|\w+_(?:cast|t)|__(?:ldg|shfl\w*|\w+2\w+)"
    r"|atomic[A-Z]\w*|int|unsigned|float|double|sizeof"
)
_ANY_MEMORY = "*"


@dataclass(frozen=True)
class Access:
    """`index` is None where the memory is handed to a function, which may do anything with it."""

    statement: Statement
    name: str
    index: str | None
    writes: bool


Pair = tuple[Access, Access]


class Unordered:
    """The pairs of accesses to shared memory, one of them a write, with no barrier between."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._shared = self._names()
        self.pairs: dict[Pair, None] = {}
        self._walk_function()

    def _names(self) -> set[str]:
        return _shared_names(self._side)

    def _walk_function(self) -> None:
        if self._shared:
            self._walk(self._side.function.body, [], 0)

    def _walk(self, statements: list[Statement], since: list[Access], loops: int) -> list[Access]:
        for statement in statements:
            since = self._step(statement, since)
            if statement.kind == "if":
                taken = self._walk(statement.body, since, loops)
                other = self._walk(statement.otherwise, since, loops)
                # A barrier under a condition is taken to be there whenever it is needed.
                waits = not statement.otherwise and _holds_barrier(statement.body)
                since = taken if waits else list(dict.fromkeys(taken + other))
            elif statement.kind == "loop" and loops < 4:
                once = self._walk(statement.body, since, loops + 1)
                since = self._walk(statement.body, once, loops + 1)
            elif re.match(r"return\b", statement.text) or self._ends_in_barrier(statement):
                since = []
            else:
                since = self._walk(statement.body, since, loops)
        return since

    def _ends_in_barrier(self, statement: Statement) -> bool:
        called = {name for name, _ in calls_in(statement.text)} - {self._side.function.name}
        functions = (each for name in called for each in self._side.file.named.get(name, ()))
        return any(BLOCK_BARRIER.search(last.text) for f in functions for last in f.body[-1:])

    def _step(self, statement: Statement, since: list[Access]) -> list[Access]:
        if BARRIER.search(statement.text):
            return []
        accesses = list(self._accesses(statement))
        for later in accesses:
            self.pairs |= {(first, later): None for first in since if _conflict(first, later)}
        return list(dict.fromkeys(since + accesses))[-60:]

    def _accesses(self, statement: Statement) -> Iterator[Access]:
        text = statement.text
        if not (used := self._shared.intersection(re.findall(r"\w+", text))):
            return
        variables = list(declared_by(statement))
        if _NO_ACCESS.match(text) or (variables and not any(v.value for v in variables)):
            return
        declared = {variable.name for variable in variables}
        closing = bracket_pairs(text)
        for name in sorted(used - declared):
            for found in re.finditer(rf"(?<![\w.]){name}\b(?:(?:\.|->)\w+(?:\(\))?)*", text):
                end = found.end()
                while text.startswith("[", end) and end in closing:
                    end = closing[end] + 1
                index, store = text[found.end() : end], _STORE.match(text, end)
                is_address = text[: found.start()].endswith(("(&", " &", "(& "))
                if (index and not is_address) or store or self._is_scalar(name, statement):
                    yield Access(statement, found[0], without_casts(index), bool(store))
                elif not declared & self._shared:
                    yield Access(statement, found[0], None, writes=True)

    def _is_scalar(self, name: str, at: Statement) -> bool:
        variable = self._side.variable(name, at)
        is_plain = variable and not variable.is_array and "*" not in variable.type
        return bool(variable and is_plain and not re.search("(?i)storage|::", variable.type))


class _PossiblyUnordered(Unordered):
    """Takes in global memory too, and whatever a callee or the caller might use."""

    def _names(self) -> set[str]:
        text = self._side.function.text
        used = re.findall(r"(\w+)(?:\.\w+)*(?:\[|->)|(?:^|[^\w\s)\]]) ?\* ?\(?(\w+)", text)
        scalars = {name for name in self._side.file.outer if name in names_in(text)}
        return super()._names() | scalars | {name for found in used for name in found if name}

    def _walk_function(self) -> None:
        caller = Statement("plain", 0, 0, "" if self._side.function.is_kernel else "caller()")
        self._walk([caller, *self._side.function.body, caller], [], 0)

    def _step(self, statement: Statement, since: list[Access]) -> list[Access]:
        if re.match(r"return\b", statement.text) and not self._side.function.is_kernel:
            statement = Statement("plain", statement.start, statement.end, "caller()")
        return super()._step(statement, since)

    def _accesses(self, statement: Statement) -> Iterator[Access]:
        yield from super()._accesses(statement)
        is_opaque = any(not _SELF_CONTAINED.fullmatch(f) for f, _ in calls_in(statement.text))
        if is_opaque or statement.text.startswith("asm"):
            yield Access(statement, _ANY_MEMORY, None, writes=True)


def is_as_ordered(old: Side, new: Side) -> bool:
    """Whether every two accesses that could collide are kept apart as they were before."""
    before = {spelling(pair) for pair in _PossiblyUnordered(old).pairs}
    return not any(
        spelling(pair) not in before and _may_collide(*pair, new)
        for pair in _PossiblyUnordered(new).pairs
    )


def spelling(pair: Pair) -> tuple[str, str]:
    return pair[0].statement.spelling, pair[1].statement.spelling


def _may_collide(first: Access, later: Access, side: Side) -> bool:
    if _ANY_MEMORY in (first.name, later.name):
        return True
    # Pointers into the same memory have a source in common.
    one, other = (
        {root_of(name) for text in side.sources(a.name, a.statement) for name in names_in(text)}
        for a in (first, later)
    )
    is_same_index = side.sources(first.index or "", first.statement) == side.sources(
        later.index or "", later.statement
    )
    is_own = is_same_index and is_own_element(first, later, side)
    return bool(one & other) and not (is_own and not side.is_reassigned(first.index or ""))


def _holds_barrier(statements: list[Statement]) -> bool:
    return any(BARRIER.search(each.text) or _holds_barrier(each.body) for each in statements)


def _shared_names(side: Side) -> set[str]:
    roots = {root_of(name) for name in names_in(side.function.text)}
    names = {name for name in roots if _SHARED_NAME.fullmatch(name) and not name[0].isupper()}
    for variable in side.variables:
        is_pointer = bool(re.search(r"[*&]|auto", variable.type)) or variable.is_array
        points_into = any(root_of(name) in names for name in names_in(variable.value))
        is_given = side.is_parameter(variable) and not side.function.is_kernel
        is_alias = re.search("[*&]", variable.type) and points_into
        may_be_shared = is_given and "*" in variable.type and "const" not in variable.type
        if "shared" in variable.type.lower() or is_alias or may_be_shared:
            names.add(variable.name)
        elif not is_pointer and "storage" not in variable.type.lower():
            names.discard(variable.name)
    return names - {"__shared__"}


def _conflict(first: Access, later: Access) -> bool:
    return first.writes or later.writes


def is_own_element(first: Access, later: Access, side: Side) -> bool:
    is_same = first.index is not None and (first.name, first.index) == (later.name, later.index)
    return is_same and side.divergence.differs(first.index or "", first.statement)
