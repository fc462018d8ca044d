"""Run the GPU rules over one changed file, and put each bug on a line that can take a comment."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from gpusleuth.review.change.pull_request import ChangedFile
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.checking import fingerprints
from gpusleuth.review.gpu import barriers, indexing, launches, races, streams, warps
from gpusleuth.review.gpu.comparison import Bug, Check, changes_in
from gpusleuth.review.gpu.surroundings import Surroundings
from gpusleuth.review.profile import Rule
from gpusleuth.review.result import Finding

CHECKS: dict[str, Check] = {
    "divergent-barrier": barriers.divergent_barrier,
    "missing-sync": races.missing_synchronisation,
    "index-overflow": indexing.index_overflow,
    "grid-limit": launches.grid_limit,
    "empty-launch": launches.empty_launch,
    "unchecked-launch": launches.unchecked_launch,
    "wrong-stream": streams.wrong_stream,
    "wrong-device": streams.wrong_device,
    "warp-size": warps.warp_size,
}
#: For each rule and file. Further cases are named in the summary.
_MOST_COMMENTS = 3
_GPU_CODE = re.compile(
    rb"(?i)cuda|\bhip|rocm|rocprim|cub::|thrust|__(?:global|device|restrict)__|_DEVICE\b"
)


def findings_in(
    file: ChangedFile, source: SourceFile, rules: Sequence[Rule], around: Surroundings
) -> Iterator[tuple[Finding, bool]]:
    """Each finding, and whether it is too doubtful for a comment."""
    if not file.path.endswith((".cu", ".cuh", ".hip")) and not (
        _GPU_CODE.search(source.text) or _GPU_CODE.search(file.old_text) or b"Idx." in source.text
    ):
        return
    comments = Counter[str]()
    for change in changes_in(file, source, around):
        for rule in rules:
            for bug in CHECKS[rule.id](change):
                line = _line_for(bug, file, source)
                tier = "Major" if bug.advisory and rule.tier == "Critical" else rule.tier
                mark = fingerprints.of_line(rule.id, source.lines, line)
                found = Finding(
                    rule.id, tier, file.path, line, bug.problem, bug.fix, rule.item, mark
                )
                comments[rule.id] += not bug.doubtful
                yield found, bug.doubtful or comments[rule.id] > _MOST_COMMENTS


def _line_for(bug: Bug, file: ChangedFile, source: SourceFile) -> int:
    lines = [
        line
        for place in bug.places
        for line in range(source.line_at(place.start), source.line_at(place.end) + 1)
    ]
    for usable in (file.added, set(file.anchors)):
        if changed := next((line for line in lines if line in usable), None):
            return changed
    return min(file.anchors, key=lambda anchor: abs(anchor - (lines or [0])[0]))
