"""Launches that fail: a grid past its limit, a grid of no blocks, and an unseen failure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.expressions import calls_in, names_in, without_casts
from gpusleuth.review.gpu.outline import Statement, flatten, split_at_commas

_CHEVRONS = re.compile(r"(\w+)\)? ?(?:<[^;]*?> ?)?\)? ?<<<(.*)>>>")
_STARTS_WORK = re.compile(r"<<<|(?i:\w*(?:launch|kernel)\w*) ?[<(]|\bdim3\b|\b(?:hip)?cub::Device")
_GRID_LIMIT = re.compile(
    r"(?i)\b6553[56]\w*|\w*max_?grid\w*|\w*grid\w*_(?:max|limit)\w*|\w*max_?(?:[yz]_?grid|blocks?_[yz])\w*"
)
_GRID_CAP = re.compile(r"(?i)cap_?grid|\bmin ?(?:<[\w: ]*>)?\([^;]*max_?(?:num_?|thread_?)?blocks")
_BLOCK_LIMIT = re.compile(
    r"(?i)\bmin ?(?:<[\w: ]*>)?\([^;]*(?:\b1024|max_?threads|max_?block_?(?:size|dim))"
)
_CLAMP = r"(?i)\b\w*(?:min|clamp|cap_\w+) ?(?:<[\w: ]*>)?\)?\("
_AT_LEAST_ONE = re.compile(
    r"\bmax ?(?:<[\w: ]*>)?\((?:[\w:]*[({]?1\w*[)}]?,|.*, ?[\w:]*[({]?1\w*[)}]?\))"
)
_IS_EMPTY = re.compile(r"(?:==|<=) ?0\w?\b(?!\.)|\b0 ?==|< ?1\b|empty\(\)|(?:^|\()!\w+(?:\)|$)")
_HAS_ITEMS = re.compile(r"(?:>|!=) ?0\w?\b(?!\.)|! ?[\w.>-]*empty\(\)")
_SIZE = re.compile(
    r"(?i)num|size|count|len|empty|rows|cols|columns|batch|total|nnz|elem|\b[mnkb]\b"
)
_LAUNCH_CHECK = re.compile(
    r"\b\w*(?:GetLastError|PeekAtLastError|LAUNCH_CHECK|CHECK_LAUNCH|CHECK_LAST)\w*"
    r"|CHECK_CUDA(?=\(\w*stream)"
)
#: What a size's name says of it: a model has few of these, and an input has very many of those.
_FEW = re.compile(r"(?i)head|expert|split|layer")
_MANY = re.compile(
    r"(?:\w+ ?\* ?)*(?:(?:num|total)_(?:tokens|items|elements)|[\w.]*numel(?:\(\))?|nnz)"
)
_FAILS = "the launch fails with an invalid configuration"


@dataclass(frozen=True)
class Launch:
    statement: Statement
    kernel: str
    #: The grid, the block, and if given the shared memory and the stream.
    settings: list[str]


def launches_in(side: Side) -> Iterator[Launch]:
    for statement in side.statements:
        if "<<<" in statement.text and (found := _CHEVRONS.search(statement.text)):
            settings = [piece.strip() for piece in split_at_commas(found[2])]
            yield Launch(statement, found[1], settings)
        elif "hipLaunchKernelGGL" in statement.text:
            for name, given in calls_in(statement.text):
                if name == "hipLaunchKernelGGL" and len(given) > 4 and "<" not in given[0][-9:]:
                    kernel = re.findall(r"\w+", given[0].replace("HIP_KERNEL_NAME", ""))
                    yield Launch(statement, "".join(kernel[:1]), given[1:5])


@dataclass(frozen=True)
class _Grid:
    statement: Statement
    name: str
    sizes: list[str]


def _grids(side: Side) -> list[_Grid]:
    launches = list(launches_in(side))
    launched = {launch.settings[0] for launch in launches}
    written = [(launch.statement, launch.kernel, launch.settings[0]) for launch in launches]
    written = [entry for entry in written if entry[2].startswith(("dim3", "{"))]
    for variable in side.variables:
        is_named = re.search(r"(?i)grid|blocks|block_?num", variable.name)
        is_dim3 = "dim3" in variable.type + variable.value
        if (is_dim3 and is_named) or variable.name in launched:
            written.append((variable.statement, variable.name, variable.value))
    for statement in side.matching(re.compile("= ?dim3")):
        if assigned := re.fullmatch(r"(\w*(?i:grid|blocks)\w*) ?= ?(dim3.*)", statement.text):
            written.append((statement, assigned[1], assigned[2]))
    return [
        _Grid(at, name, [size.strip() for size in split_at_commas(_unwrapped(sizes))])
        for at, name, sizes in written
    ]


def _unwrapped(sizes: str) -> str:
    return re.sub(r"^(?:dim3 ?[({]|\{)(.*)[)}]$", r"\1", sizes)


def grid_limit(change: Change) -> Iterator[Bug]:
    checks = (_resized_grids, _resized_blocks, _lost_caps, _lost_grid_stride)
    found = [bug for check in checks for bug in check(change)]
    found = found or list(change.introduced(_unbounded_grids))
    yield from sorted(found, key=lambda bug: bug.doubtful)[:1]


def _is_capped(size: str, at: Statement, side: Side) -> bool:
    return not side.inputs(size, at, skip=_CLAMP) or bool(side.matching(_GRID_LIMIT))


def _resized_grids(change: Change) -> Iterator[Bug]:
    old, new = change.old, change.new
    before, after = _grids(old), _grids(new)
    for grid in sorted(after, key=lambda each: each.statement not in change.kept):
        namesakes = [each for each in before if each.name == grid.name or len(after) == 1]
        namesakes.sort(key=lambda e: (e.name != grid.name, e.sizes != grid.sizes))
        if not namesakes:
            continue
        earlier = namesakes[0]
        before.remove(earlier)
        was_small = {
            name
            for size in earlier.sizes[1:]
            for name in old.extents(size, earlier.statement, skip=_CLAMP)
        }
        was_in_x = old.extents(earlier.sizes[0], earlier.statement)
        was_capped = old.extents(", ".join(earlier.sizes[1:]), earlier.statement)
        for axis, size in zip("yz", grid.sizes[1:], strict=False):
            fresh = new.extents(size, grid.statement, skip=_CLAMP) - was_small
            if _is_capped(size, grid.statement, new) or not fresh & (was_in_x | was_capped):
                continue
            how = "is no longer capped" if fresh & was_capped else "was in x before"
            yield Bug(
                (grid.statement, *_definitions(size, grid.statement, new)),
                f"The grid's {axis} size, {quote(size)}, grows with the input and {how}. "
                f"Past 65,535 blocks in y or z, {_FAILS}.",
                "Put the large size in x, or cap it and loop over the rest in the kernel.",
                doubtful=change.around.is_restructuring
                or all(map(_FEW.search, re.findall(r"[a-zA-Z]\w*", size))),
            )


def _resized_blocks(change: Change) -> Iterator[Bug]:
    old, new = change.old, change.new
    was_bounded: dict[str, bool] = {}
    for launch in launches_in(old):
        is_bounded = not old.inputs("".join(launch.settings[1:2]), launch.statement, skip=_CLAMP)
        was_bounded[launch.kernel] = was_bounded.get(launch.kernel, True) and is_bounded
    for launch in (each for each in launches_in(new) if was_bounded.get(each.kernel)):
        block, at = "".join(launch.settings[1:2]), launch.statement
        # A function or a test may keep it small.
        inputs = sorted(new.inputs(block, at, skip=r"\?|\b(?!dim3)\w+ ?[<(]"))
        tests = (each for each in new.statements if re.search(r"[<>]=? ", each.text))
        if (
            inputs
            and not new.is_reassigned(block)
            and all(set(inputs).isdisjoint(names_in(t.text)) for t in tests)
        ):
            yield Bug(
                (*_definitions(block, at, new), at),
                f"The block's size now follows {quote(inputs[0])} with no cap. Past 1,024 threads, "
                f"{_FAILS}.",
                "Keep the block's size bounded, and cover the rest with more blocks or a loop.",
                doubtful=any(re.search("(?i)block|thread|warp", name) for name in inputs),
            )


def _definitions(text: str, at: Statement, side: Side) -> list[Statement]:
    return [v.statement for name in names_in(text) if (v := side.variable(name, at))]


def _lost_caps(change: Change) -> Iterator[Bug]:
    if change.new.function.is_scope or change.new.function.is_device:
        return
    limits = {
        _GRID_LIMIT: "the grid within its limit. Past 65,535 blocks in y or z",
        _GRID_CAP: "the grid bounded. Past 2^31 blocks in x, or on AMD 2^32 threads",
        _BLOCK_LIMIT: "the block within its limit. Past 1,024 threads",
    }
    if not change.new.matching(_STARTS_WORK) and "grid" not in change.new.function.text.lower():
        return
    for pattern, kept in limits.items():
        for gone in change.dropped(pattern) or _weakened(change, pattern):
            if not change.may_stand_in(gone, "grid|block|min|clamp|config"):
                yield Bug(
                    change.place_of(gone),
                    f"This drops the limit in {quote(gone.text)}, which kept {kept}, {_FAILS}.",
                    "Keep the limit, and let the kernel loop over what is left.",
                )


def _weakened(change: Change, pattern: re.Pattern[str]) -> list[Statement]:
    """Conditions that still test a limit, but for fewer sizes."""
    return [
        gone
        for gone in change.old.matching(pattern)
        for now in change.replacement(gone)
        if gone.kind == now.kind == "if"
        and 0 < len(pattern.findall(now.text)) < len(pattern.findall(gone.text))
        and change.around.gain(pattern) < 0
    ]


def _lost_grid_stride(change: Change) -> Iterator[Bug]:
    for axis in "yz":
        stride = re.compile(rf"\+= ?[^;]*(?:gridDim\.{axis}|GRID\w*_{axis.upper()})\b")
        if f"blockIdx.{axis}" not in change.new.function.text or change.new.matching(stride):
            continue
        loops = [each for each in change.old.matching(stride) if each.kind == "loop"]
        for loop in loops[:1] if change.around.gain(stride) < 0 else ():
            yield Bug(
                change.place_of(loop),
                f"This removes the loop {quote(loop.text)}, so the kernel needs a block in {axis} "
                f"for each item. Past 65,535 of them, {_FAILS} or the rest is left out.",
                f"Keep the loop, and cap the grid's {axis} size.",
            )


def _unbounded_grids(side: Side) -> Iterator[Bug]:
    """Heads and batches seldom reach the limit, and only a name says which sizes do."""
    for grid in _grids(side):
        for axis, size in zip("yz", grid.sizes[1:], strict=False):
            if not _is_capped(size, grid.statement, side):
                is_tested = re.search(rf"{re.escape(size)} ?(?:<|>=? ?[^0 ])", side.function.text)
                yield Bug(
                    (grid.statement,),
                    f"The grid's {axis} size, {quote(size)}, has no cap. Past 65,535, {_FAILS}.",
                    "If it can be that large, put it in x or loop over it in the kernel.",
                    doubtful=bool(is_tested or not _MANY.fullmatch(size)),
                )


def empty_launch(change: Change) -> Iterator[Bug]:
    new = change.new
    if new.function.is_device or change.is_rewrite or not new.matching(_STARTS_WORK):
        return
    fixed = [e.statement for e in launches_in(new) if re.fullmatch(r"[1-9]\d*", e.settings[0])]
    if new.matching(_STARTS_WORK) == fixed:
        return
    lost = [*change.dropped(_IS_EMPTY), *change.dropped(_HAS_ITEMS)]
    guards = [gone for gone in lost if _guards_launch(gone, change.old)]
    floors = [
        gone
        for gone in change.dropped(_AT_LEAST_ONE)
        if re.search(r"(?i)block|grid|tiles", gone.text.partition("=")[0])
        and any(
            without_casts(now.text.partition("=")[2] or "@") in without_casts(gone.text)
            for now in change.replacement(gone)
        )
    ]
    for gone in [each for each in guards + floors if not _is_still_tested(each, change)][:1]:
        yield Bug(
            change.place_of(gone),
            f"Without {quote(gone.text)}, an empty input reaches the launch. With a grid of no "
            f"blocks, {_FAILS}.",
            "Return before the launch when there is nothing to do.",
        )


def _guards_launch(guard: Statement, side: Side) -> bool:
    if guard.kind != "if" or not _SIZE.search(guard.text) or "%" in guard.text:
        return False
    inside = list(flatten(guard.body))
    if _HAS_ITEMS.search(guard.text):
        return not guard.otherwise and any(_STARTS_WORK.search(each.text) for each in inside)
    leaves = inside and re.match(r"return\b|break$|continue$", inside[-1].text)
    return bool(leaves) and any(each.start > guard.start for each in side.matching(_STARTS_WORK))


def _is_still_tested(guard: Statement, change: Change) -> bool:
    names = set(names_in(guard.text))
    return any(
        each.kind == "if"
        and each not in change.kept
        and names <= set(names_in(each.text))
        and not without_casts(guard.text).startswith(without_casts(each.text) + "||")
        for each in change.new.statements
    )


def unchecked_launch(change: Change) -> Iterator[Bug]:
    for gone in change.dropped(_LAUNCH_CHECK):
        before = [each for each in change.old.statements if each.start < gone.start][-1:]
        still_there = [new for new, old in change.kept.items() if old in before]
        is_launch = any(re.search(r"<<<|(?i:launch|stream)", each.text) for each in still_there)
        if is_launch and not change.may_stand_in(gone, "check|error|launch"):
            yield Bug(
                change.place_of(gone),
                f"This removes {quote(gone.text)} after a launch. If the launch fails, its output "
                "is left unwritten and the error surfaces in some later call.",
                "Check the launch's error right after it.",
            )
            return
