"""Races: shared memory used with no barrier between, and synchronisation that a change removes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.barriers import BLOCK_BARRIER, waits_for_block
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.expressions import calls_in, declared_by, names_in, root_of, without_casts
from gpusleuth.review.gpu.outline import Statement, bracket_pairs

_WARP_BARRIER = r"\b(?:__syncwarp|WARP_SYNC|wave_barrier|(?!\w*stream)\w+\.sync|cg::sync) ?\("
_BARRIER = re.compile(f"{BLOCK_BARRIER.pattern}|{_WARP_BARRIER}")
_MAY_WAIT = r"sync|barrier|wait|fence"
_SHARED_NAME = re.compile(r"(?i)\b\w*(?:smem|shmem|shared|storage|sdata|\blds)\w*")
_NO_ACCESS = re.compile(r"(?i)\w*(?:assert|unused)|\(void\)|using |[\w ]*\b(?:struct|union)\b")
_STORE = re.compile(r" ?(?:\.\w+ ?)*([-+*/|&^]?)=(?!=)")
_ATOMIC = re.compile(r"\b\w*[aA]tomic_?(?:[aA]dd|Sub|Max|Min|Or|And|Inc)\w* ?\(")
_FENCE = re.compile(r"\b(?:__threadfence\w*|memory_fence\w*) ?\(")
_DEVICE_WAIT = re.compile(
    r"\b(?:\w*(?:cp_async_wait|pipeline_wait|pdl_sync|GRID_DEPENDENCY_SYNC)\w*"
    r"|cudaGridDependencySynchronize|\w+_wait|grid\.sync) ?(?:<[^;]*>)? ?\("
)
_HOST_WAIT = re.compile(
    r"\b(?:\w*(?:Stream|Device|Event)Synchronize|\w*StreamWaitEvent|synchronize\w*|sync_stream"
    r"|SyncStream|stream\w*(?:\(\))?\.(?:sync|wait)|record_?[sS]tream) ?\("
)
_STILL_RUNNING = re.compile(r"(?i)memcpy|memset|copy\w*async|WaitEvent|record_?stream")


@dataclass(frozen=True)
class _Access:
    """`index` is None where the memory is handed to a function, which may do anything with it."""

    statement: Statement
    name: str
    index: str | None
    writes: bool


_Pair = tuple[_Access, _Access]


class _Unordered:
    """The pairs of accesses to shared memory, one of them a write, with no barrier between."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._shared = _shared_names(side)
        self.pairs: dict[_Pair, None] = {}
        if self._shared:
            self._walk(side.function.body, [], 0)

    def _walk(self, statements: list[Statement], since: list[_Access], loops: int) -> list[_Access]:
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
            elif re.match(r"return\b", statement.text):
                since = []
            else:
                since = self._walk(statement.body, since, loops)
        return since

    def _step(self, statement: Statement, since: list[_Access]) -> list[_Access]:
        if _BARRIER.search(statement.text):
            return []
        accesses = list(self._accesses(statement))
        for later in accesses:
            self.pairs |= {(first, later): None for first in since if _conflict(first, later)}
        return list(dict.fromkeys(since + accesses))[-60:]

    def _accesses(self, statement: Statement) -> Iterator[_Access]:
        text = statement.text
        if not (used := self._shared.intersection(re.findall(r"\w+", text))):
            return
        variables = list(declared_by(statement))
        if _NO_ACCESS.match(text) or (variables and not any(v.value for v in variables)):
            return
        declared = {variable.name for variable in variables}
        closing = bracket_pairs(text)
        for name in sorted(used - declared):
            for found in re.finditer(rf"(?<!\w){name}\b(?:(?:\.|->)\w+(?:\(\))?)*", text):
                end = found.end()
                while text.startswith("[", end) and end in closing:
                    end = closing[end] + 1
                index, store = text[found.end() : end], _STORE.match(text, end)
                is_address = text[: found.start()].endswith(("(&", " &", "(& "))
                if (index and not is_address) or store or self._is_scalar(name, statement):
                    yield _Access(statement, found[0], without_casts(index), bool(store))
                elif not declared & self._shared:
                    yield _Access(statement, found[0], None, writes=True)

    def _is_scalar(self, name: str, at: Statement) -> bool:
        variable = self._side.variable(name, at)
        is_plain = variable and not variable.is_array and "*" not in variable.type
        return bool(variable and is_plain and not re.search("(?i)storage|::", variable.type))


def _holds_barrier(statements: list[Statement]) -> bool:
    return any(_BARRIER.search(each.text) or _holds_barrier(each.body) for each in statements)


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


def _conflict(first: _Access, later: _Access) -> bool:
    return first.writes or later.writes


def _is_own_element(first: _Access, later: _Access, side: Side) -> bool:
    is_same = first.index is not None and (first.name, first.index) == (later.name, later.index)
    return is_same and side.divergence.differs(first.index or "", first.statement)


def missing_synchronisation(change: Change) -> Iterator[Bug]:
    if change.new.function.is_device:
        lost = list(_lost_barrier(change))
        yield from lost or change.introduced(_reads_before_barrier)
        yield from _lost_ordering(change)
        yield from _lost_atomic(change)
    else:
        yield from _lost_host_wait(change)


def _lost_barrier(change: Change) -> Iterator[Bug]:
    """Two statements that a barrier kept apart, and no longer does."""
    kept = set(change.kept.values())
    gone = [each for each in change.old.matching(_BARRIER) if each not in kept]
    is_reordered = any(each not in change.kept for each in change.new.statements)
    if not change.old.matching(_BARRIER) or not (gone or is_reordered) or change.is_rewrite:
        return
    if gone and change.may_stand_in(gone[0], _MAY_WAIT):
        return
    if pairs := _newly_unordered(change):
        first, later = min(pairs, key=lambda pair: pair[0].name != pair[1].name)
        between = [b for b in gone if b.start > change.kept.get(first.statement, b).start]
        places = change.place_of((between or gone)[0]) if gone else ()
        yield Bug(
            (*places, later.statement, first.statement),
            f"No barrier now separates {quote(first.statement.text)} from "
            f"{quote(later.statement.text)}. Both use memory that threads share, so a fast thread "
            "can run the second while a slow one is still at the first: a data race.",
            "Put the barrier back between them.",
        )
    elif dropped := change.dropped(_BARRIER):
        yield from _unexplained_removal(change, dropped[0])


def _newly_unordered(change: Change) -> list[_Pair]:
    before = {(a.statement.spelling, b.statement.spelling) for a, b in _Unordered(change.old).pairs}
    old = {statement.spelling for statement in change.old.statements}
    pairs = []
    for first, later in _Unordered(change.new).pairs:
        both = (first.statement.spelling, later.statement.spelling)
        if not old.issuperset(both) or _is_own_element(first, later, change.new):
            continue
        may_overlap = root_of(first.name) == root_of(later.name) or None in (
            first.index,
            later.index,
        )
        if may_overlap and both not in before:
            pairs.append((first, later))
    return pairs


def _unexplained_removal(change: Change, barrier: Statement) -> Iterator[Bug]:
    """What it ordered may be in a caller or a callee, out of sight."""
    places = change.place_of(barrier)
    if any(waits_for_block(each, change.new) or _BARRIER.search(each.text) for each in places):
        return
    is_alone = all(each in change.kept for each in places) and change.stood_alone(barrier)
    yield Bug(
        places,
        f"This removes {quote(barrier.text)}, and nothing takes its place. Threads can now run "
        "ahead and use memory that others are still reading or writing.",
        "Keep the barrier, or say in a comment why no thread depends on another here.",
        doubtful=not is_alone,
    )


def _reads_before_barrier(side: Side) -> Iterator[Bug]:
    """A thread reads an element that another thread has only just written."""
    for first, later in _Unordered(side).pairs:
        variable = side.variable(first.name, first.statement)
        is_declared = variable and "__shared__" in variable.type and first.name == later.name
        if is_declared and first.writes and not later.writes and _is_foreign(first, later, side):
            yield Bug(
                (later.statement, first.statement),
                f"{quote(later.statement.text)} reads shared memory that another thread writes in "
                f"{quote(first.statement.text)}, with no barrier between them. It can read the "
                "old value: a data race.",
                "Call `__syncthreads()` after the write, where every thread reaches it.",
            )
            return


def _is_foreign(write: _Access, read: _Access, side: Side) -> bool:
    if write.index is None or read.index is None or _may_wait_between(write, read, side):
        return False
    splits = side.divergence.splits
    writers, readers = ({s for s in splits[a.statement] if not s.exit} for a in (write, read))
    if not side.divergence.differs(read.index, read.statement):
        if side.divergence.differs(write.index, write.statement):
            return not readers or bool(names_in(read.index))
        return bool(writers) and not readers
    own, other = (re.findall(r"\[([^\[\]]*)\]", access.index or "") for access in (write, read))
    is_transposed = own != other and sorted(own) == sorted(other)
    neighbour = rf"{re.escape(own[-1])}[-+^]\w+|[\w.-]+-{re.escape(own[-1])}(?:-1)?" if own else ""
    return is_transposed or bool(other and re.fullmatch(neighbour, other[-1]))


def _may_wait_between(write: _Access, read: _Access, side: Side) -> bool:
    first, last = sorted((write.statement.start, read.statement.start))
    in_next_round = read.statement.start <= write.statement.start
    between = (s for s in side.statements if in_next_round or first < s.start < last)
    return any(
        re.search(f"(?i){_MAY_WAIT}|^asm", each.text) or waits_for_block(each, side)
        for each in between
    )


def _lost_ordering(change: Change) -> Iterator[Bug]:
    effects = {
        _FENCE: "Other threads can now see the later writes before the earlier ones.",
        _DEVICE_WAIT: "What follows can now use data that has not yet arrived.",
    }
    for pattern, effect in effects.items():
        for gone in change.dropped(pattern)[:1]:
            if not change.may_stand_in(gone, _MAY_WAIT):
                yield Bug(
                    change.place_of(gone),
                    f"This removes {quote(gone.text)}. {effect}",
                    "Keep it, or order the accesses in another way.",
                    doubtful=not change.stood_alone(gone),
                )


def _lost_atomic(change: Change) -> Iterator[Bug]:
    for gone in change.dropped(_ATOMIC):
        targets = [given[0] for name, given in calls_in(gone.text) if "tomic" in name and given]
        for plain in change.replacement(gone) if targets else ():
            target = without_casts(targets[0]).lstrip("&")
            if re.match(rf"\*?{re.escape(target)}(?:[-+|&]=|\+\+)", without_casts(plain.text)):
                yield Bug(
                    (plain,),
                    f"{quote(plain.text)} was an atomic update. Threads that update the same "
                    "element at once now lose each other's results.",
                    "Keep the atomic, unless no two threads can have the same address.",
                )


def _lost_host_wait(change: Change) -> Iterator[Bug]:
    for gone in change.dropped(_HOST_WAIT):
        if change.may_stand_in(gone, f"{_MAY_WAIT}|event"):
            continue
        before = [each for each in change.old.statements if each.start <= gone.start][-4:]
        has_work = any(_STILL_RUNNING.search(each.text) for each in before)
        yield Bug(
            change.place_of(gone),
            f"This removes {quote(gone.text)}. The work queued before it may now still be "
            "running when its buffers are read, reused or freed.",
            "Keep the wait, or order the later use with an event on the same stream.",
            doubtful=not (has_work and change.stood_alone(gone)),
        )
