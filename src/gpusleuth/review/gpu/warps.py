"""Code that takes a warp to have 32 lanes, where an AMD wavefront can have 64."""

import re
from collections.abc import Iterator

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.expressions import Width, without_casts
from gpusleuth.review.gpu.outline import Statement
from gpusleuth.review.gpu.surroundings import AMD_PATH

_WARP_SIZE = re.compile(r"(?i)\b\w*(?:warp|wave|wavefront)_?(?:size|threads)\w*(?:\(\))?")
_BUILT_FOR_AMD = re.compile(r"include ?[<\"](?:hip|rocprim)/|__HIP|USE_(?:ROCM|HIP)|hipLaunch")
#: PyTorch translates its extensions for AMD, and has these names for that purpose.
_TORCH_WARP_SIZE = re.compile(r"C10_WARP_SIZE|at::cuda::warp_size")
_CHOOSES_BY_TARGET = re.compile(r"(?i)#\s*(?:el)?if.*(?:hip|rocm|gfx|amd|wave|cuda|nv)")
_AMD_TARGET = re.compile(r"(?i)gfx\d|[cr]dna")
_ACROSS_LANES = re.compile(r"__(?:shfl|ballot|any|all)\w*\(")
_LANE_OF_32 = re.compile(r"(?:[tT]hreadIdx[._]x|\btid) ?(?:[%/] ?32|& ?(?:31|0x1[fF])|>> ?5)\b")
_HALF_OF_32 = re.compile(r"\w+ ?= ?16 ?;.*(?:>>= ?1|/= ?2)")
_WAVE_64 = "A wavefront has 64 lanes on AMD's data-centre GPUs"
_FIX = "Use `warpSize`, or a constant that is chosen for each target."


def warp_size(change: Change) -> Iterator[Bug]:
    yield from [*_hard_coded(change), *change.introduced(_assumes_32)][:1]


def _hard_coded(change: Change) -> Iterator[Bug]:
    if change.around.gain(_CHOOSES_BY_TARGET) > 0 or change.around.gain(_AMD_TARGET) > 0:
        return
    for gone in change.old.matching(_WARP_SIZE):
        is_for_amd = _is_built_for_amd(change.old) or change.around.is_for_amd
        for now in change.replacement(gone):
            if _spells_out(gone, now):
                yield Bug(
                    (now,),
                    f"{quote(now.text)} fixes the warp size, where the code asked for it. "
                    f"{_WAVE_64} and 32 elsewhere, so on one of them the lanes are miscounted.",
                    _FIX,
                    doubtful=not (is_for_amd or _TORCH_WARP_SIZE.search(gone.text)),
                )


def _spells_out(gone: Statement, now: Statement) -> bool:
    """Whether the statements are the same but for a number in the place of the warp size."""
    target, sign, value = gone.text.partition("=")
    marked = target + sign + _WARP_SIZE.sub("@", value) if sign else _WARP_SIZE.sub("@", target)
    marked = re.sub(r"[\w:.>-]*(?:\.|::|->)@", "@", marked)
    pattern = (
        re.escape(without_casts(marked)).replace("@/2", "(?:@/2|16)").replace(r"@\-1", "(?:@-1|31)")
    )
    is_same = re.fullmatch(pattern.replace("@", "(?:32|64)"), without_casts(now.text))
    return "@" in marked and bool(is_same)


def _is_built_for_amd(side: Side) -> bool:
    return bool(AMD_PATH.search(side.file.source.path)) or side.file.has(_BUILT_FOR_AMD)


def _assumes_32(side: Side) -> Iterator[Bug]:
    if not _is_built_for_amd(side) or side.file.has(_CHOOSES_BY_TARGET):
        return
    function = side.function
    defined = [(v.name, v.value, v.statement) for v in side.variables]
    defined += [(function.name, each.text, each) for each in function.body[:1] if not function.head]
    for name, value, statement in defined:
        if _WARP_SIZE.fullmatch(name) and without_casts(value) == "32":
            problem = f"{quote(name)} is fixed at 32 in code that is built for AMD. {_WAVE_64}"
            yield Bug((statement,), f"{problem}, so half of each is miscounted.", _FIX)
    for variable in side.variables:
        if re.match(r"__ballot\w*\(", variable.value) and side.width(variable) == Width.NARROW:
            problem = f"{quote(variable.name)} keeps 32 bits of a ballot. {_WAVE_64}"
            fix = "Keep it in 64 bits, and count with `__popcll`."
            yield Bug((variable.statement,), f"{problem}, so the upper half is lost.", fix)
    # A shuffle with a width of 32 makes warps of 32 on any hardware.
    if _ACROSS_LANES.search(function.text) and not re.search(r", ?32 ?\)", function.text):
        for statement in side.matching(_LANE_OF_32) + side.matching(_HALF_OF_32):
            problem = f"{quote(statement.text)} takes a warp to have 32 lanes. {_WAVE_64}"
            yield Bug((statement,), f"{problem}, and shuffles and votes span them all.", _FIX)
