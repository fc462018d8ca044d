"""Races: shared memory used with no barrier between, and synchronisation that a change removes."""

import re
from collections.abc import Iterator

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.accesses import (
    BARRIER,
    Access,
    Pair,
    Unordered,
    is_as_ordered,
    is_own_element,
    spelling,
)
from gpusleuth.review.gpu.barriers import BLOCK_BARRIER, waits_for_block
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.expressions import calls_in, names_in, root_of, without_casts
from gpusleuth.review.gpu.outline import Statement, flatten

_MAY_WAIT = r"sync|barrier|wait|fence"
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


def missing_synchronisation(change: Change) -> Iterator[Bug]:
    if change.new.function.is_device:
        lost = [*_lost_barrier(change), *_weakened_barrier(change)][:1]
        yield from lost or change.introduced(_reads_before_barrier)
        yield from _lost_ordering(change)
        yield from _lost_atomic(change)
    else:
        yield from _lost_host_wait(change)


def _lost_barrier(change: Change) -> Iterator[Bug]:
    """Two statements that a barrier kept apart, and no longer does."""
    kept = set(change.kept.values())
    gone = [each for each in change.old.matching(BARRIER) if each not in kept]
    is_reordered = any(each not in change.kept for each in change.new.statements)
    if not change.old.matching(BARRIER) or not (gone or is_reordered) or change.is_rewrite:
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
            doubtful=_separates_buffers(change),
        )
    elif (dropped := change.dropped(BARRIER)) and not is_as_ordered(change.old, change.new):
        yield from _unexplained_removal(change, dropped[0])


def _weakened_barrier(change: Change) -> Iterator[Bug]:
    """A function that works warp by warp says so, and then a warp's barrier may be enough."""
    for gone in change.dropped(BLOCK_BARRIER):
        for now in (each for each in change.replacement(gone) if each.text == "__syncwarp()"):
            text = change.new.function.head + change.new.function.text.replace(now.text, "")
            yield Bug(
                (now,),
                f"{quote(now.text)} waits for one warp, where {quote(gone.text)} waited for the "
                "block. Other warps can now run ahead and use memory that this one still needs.",
                "Keep the block's barrier, unless only threads of one warp share the data.",
                doubtful=bool(re.search(r"(?i)warp|wave|lane|\b3[12]\b", text)),
            )


def _separates_buffers(change: Change) -> bool:
    """Uses that had one piece of shared memory, and now have one each, need no barrier."""
    was, now = (side.function.text.count("union") for side in (change.old, change.new))
    return now < was and "struct" in change.new.function.text


def _newly_unordered(change: Change) -> list[Pair]:
    before = {spelling(pair) for pair in Unordered(change.old).pairs}
    old = {statement.spelling for statement in change.old.statements}
    pairs = []
    for first, later in Unordered(change.new).pairs:
        both = spelling((first, later))
        if not old.issuperset(both) or is_own_element(first, later, change.new):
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
    if any(waits_for_block(each, change.new) or BARRIER.search(each.text) for each in places):
        return
    is_alone = all(each in change.kept for each in places) and change.stood_alone(barrier)
    yield Bug(
        places,
        f"This removes {quote(barrier.text)}, and nothing takes its place. Threads can now run "
        "ahead and use memory that others are still reading or writing.",
        "Keep the barrier, or say in a comment why no thread depends on another here.",
        doubtful=not is_alone or _separates_buffers(change) or change.around.means_to_wait_less,
    )


def _reads_before_barrier(side: Side) -> Iterator[Bug]:
    """A thread reads an element that another has only just written, or is about to write."""
    for first, later in Unordered(side).pairs:
        variable = side.variable(first.name, first.statement)
        is_declared = variable and "__shared__" in variable.type and first.name == later.name
        if not is_declared or first.writes == later.writes or _may_wait_between(first, later, side):
            continue
        if later.writes and _overwrites_in_next_round(first, later, side):
            yield Bug(
                (first.statement, later.statement),
                f"In the loop's next round, {quote(later.statement.text)} overwrites shared memory "
                f"that slower threads still read in {quote(first.statement.text)}: a data race.",
                "Call `__syncthreads()` at the end of each round.",
            )
            return
        if first.writes and _is_foreign(first, later, side):
            yield Bug(
                (later.statement, first.statement),
                f"{quote(later.statement.text)} reads shared memory that another thread writes in "
                f"{quote(first.statement.text)}, with no barrier between them. It can read the "
                "old value: a data race.",
                "Call `__syncthreads()` after the write, where every thread reaches it.",
            )
            return


def _is_foreign(write: Access, read: Access, side: Side) -> bool:
    if write.index is None or read.index is None:
        return False
    splits = side.divergence.splits
    writers, readers = ({s for s in splits[a.statement] if not s.exit} for a in (write, read))
    if not side.divergence.differs(read.index, read.statement):
        if side.divergence.differs(write.index, write.statement):
            return not readers or bool(names_in(read.index))
        return bool(writers) and not readers
    own, other = (_subscripts(access) for access in (write, read))
    is_transposed = own != other and sorted(own) == sorted(other)
    neighbour = rf"{re.escape(own[-1])}[-+^]\w+|[\w.-]+-{re.escape(own[-1])}(?:-1)?" if own else ""
    counter = side.variable(own[-1], write.statement) if own else None
    if (
        counter
        and counter.statement.kind == "loop"
        and re.search(r"\+\+|--", counter.statement.text)
    ):
        return is_transposed  # The thread walks a range of its own.
    return is_transposed or bool(other and re.fullmatch(neighbour, other[-1]))


def _subscripts(access: Access) -> list[str]:
    return re.findall(r"\[([^\[\]]*)\]", access.index or "")


def _overwrites_in_next_round(read: Access, write: Access, side: Side) -> bool:
    """Each thread fills its own element of a tile, and then all of them go through the tile."""
    differs, own = side.divergence.differs, _subscripts(write)
    is_fixed = side.inputs(" ".join(own), write.statement) <= {f"threadIdx.{a}" for a in "xyz"}
    if write.statement.start >= read.statement.start or not is_fixed:
        return False
    # With two buffers that take turns, one barrier in each round is enough.
    if any(_is_counter(name, write.statement, side) for name in names_in(" ".join(own))):
        return False
    return all(differs(index, write.statement) for index in own) and any(
        _is_counter(index, read.statement, side) and not differs(index, read.statement)
        for index in _subscripts(read)
    )


def _is_counter(name: str, at: Statement, side: Side) -> bool:
    variable = side.variable(name, at)
    return bool(variable and variable.statement.kind == "loop")


def _may_wait_between(first: Access, later: Access, side: Side) -> bool:
    start, end = first.statement.start, later.statement.start
    between = [each for each in side.statements if start < each.start < end]
    if end <= start:
        bodies = (list(flatten(each.body)) for each in side.statements if each.kind == "loop")
        around = [body for body in bodies if first.statement in body and later.statement in body]
        innermost = around[-1] if around else side.statements
        between = [each for each in innermost if not end < each.start < start]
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
            if not change.may_stand_in(gone, f"{_MAY_WAIT}|atomic|acquire|release"):
                yield Bug(
                    change.place_of(gone),
                    f"This removes {quote(gone.text)}. {effect}",
                    "Keep it, or order the accesses in another way.",
                    doubtful=not change.stood_alone(gone) or change.around.means_to_wait_less,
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
        queued = [each for each in before if _STILL_RUNNING.search(each.text)]
        has_work = gone in queued or (queued and change.new.matching(_STILL_RUNNING))
        yield Bug(
            change.place_of(gone),
            f"This removes {quote(gone.text)}. The work queued before it may now still be "
            "running when its buffers are read, reused or freed.",
            "Keep the wait, or order the later use with an event on the same stream.",
            doubtful=not (has_work and change.stood_alone(gone))
            or change.around.means_to_wait_less,
        )
