"""Barriers that only some threads of a block reach."""

import dataclasses
import re
from collections.abc import Iterator

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.divergence import Split
from gpusleuth.review.gpu.expressions import calls_in, names_in
from gpusleuth.review.gpu.outline import Statement, flatten

BLOCK_BARRIER = re.compile(
    r"\b(?:_*sync_?threads\w*|CTA_SYNC\w*|(?:\w*block|cta|this_thread_block\(\))\.sync"
    r"|__builtin_amdgcn_s_barrier|block_sync_lds) ?\(|\bsync\( ?(?:\w*block|cta) ?\)"
)
#: The block-wide algorithms of CUB and its like, which hold barriers.
_COLLECTIVE = re.compile(
    r"\bBlock(?:Reduce|Scan|RadixSort|Exchange)\w* ?(?:<.*>)? ?\(.*\) ?\.|\b(?:block_?[rR]educe\w*)"
    r" ?(?:<.*>)? ?\("
)


def waits_for_block(statement: Statement, side: Side) -> bool:
    if BLOCK_BARRIER.search(statement.text) or _COLLECTIVE.search(statement.text):
        return True
    if group := re.fullmatch(r"(\w+)\.sync\(\)|(?:\w+::)*sync\((\w+)\)", statement.text):
        variable = side.variable(group[1] or group[2], statement)
        return bool(variable and re.search(r"thread_block\b", variable.type + " " + variable.value))
    called = {name for name, _ in calls_in(statement.text)} - {side.function.name}
    return any(
        all(
            any(BLOCK_BARRIER.search(each.text) for each in function.body)
            for function in side.file.named[name]
        )
        for name in called & side.file.named.keys()
    )


def divergent_barrier(change: Change) -> Iterator[Bug]:
    for bug in change.introduced(_divergent_barriers):
        # Adding an exit above a barrier that was already there is evidence enough.
        yield dataclasses.replace(bug, doubtful=bug.doubtful and bug.places[-1] not in change.kept)


def _divergent_barriers(side: Side) -> Iterator[Bug]:
    reported = set()
    for barrier in (each for each in side.statements if waits_for_block(each, side)):
        for split in side.divergence.splits.get(barrier, ()):
            if split.branch not in reported and _strands_threads(split, side):
                reported.add(split.branch)
                yield _describe(barrier, split, side)
                break


def _strands_threads(split: Split, side: Side) -> bool:
    branch = split.branch
    if branch.kind == "if" and not split.exit:
        # Kernels that give their warps different jobs wait equally often in each branch.
        taken, other = (
            sum(waits_for_block(each, side) for each in flatten(arm))
            for arm in (branch.body, branch.otherwise)
        )
        return taken != other
    start = branch.text.partition(";")[0].partition("=")[2] if branch.kind == "loop" else ""
    own = {name for name in names_in(start) if side.divergence.differs(name, branch)}
    if own.intersection(names_in(branch.condition)):
        return False  # Each thread's range is shifted, and as long as the others'.
    # A named constant is as a rule a multiple of the block's size, and then no thread is left out.
    picks_threads = split.exit and re.search(r"[=!]=|[<>]=? ?[1-9]\d*$", branch.condition)
    return bool(picks_threads) or side.grows_with_input(branch.condition, branch)


def _describe(barrier: Statement, split: Split, side: Side) -> Bug:
    wait, condition = quote(barrier.text), quote(split.branch.condition.strip())
    effect = "That is undefined: the block can hang, or read shared memory that is not yet written."
    if split.exit:
        word = quote(re.split(r"\W", split.exit.text)[0])
        return Bug(
            (split.branch, split.exit, barrier),
            f"Some threads of a block {word} under {condition}, while the others wait for them "
            f"at {wait}. {effect}",
            "Keep every thread until the last barrier, and guard the loads and stores instead.",
            # Recent GPUs do not wait for threads that have ended, so such code often works.
            advisory=True,
            doubtful=not _parts_a_warp(split.branch, side) and word == "`return`",
        )
    if split.branch.kind == "loop":
        return Bug(
            (split.branch, barrier),
            f"{wait} is in a loop that the threads of a block leave at different times, since "
            f"{condition} depends on the thread. {effect}",
            "Loop over a bound that is the same for the whole block, and guard the work inside.",
            advisory=True,
        )
    return Bug(
        (barrier, split.branch),
        f"Only some threads of a block reach {wait}, since {condition} depends on the thread. "
        + effect,
        "Move the barrier out of the branch, so that every thread reaches it.",
        # What threads load from different places may still be equal.
        advisory=side.comes_from(r"\[|__shfl", split.branch.condition, split.branch)
        or side.is_reassigned(split.branch.condition),
    )


def _parts_a_warp(branch: Statement, side: Side) -> bool:
    """A block often has one row, and then `threadIdx.y` is the same for all of it."""
    return side.comes_from(r"[tT]hreadIdx[._]x|thread_|[lL]ane", branch.condition, branch)
