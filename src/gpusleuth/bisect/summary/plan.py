"""What a run would do, worked out without running any of the user's commands."""

import math
from pathlib import Path

from gpusleuth import storage
from gpusleuth.bisect.option_table import OWN_STAGE
from gpusleuth.bisect.result import Plan, StagePlan
from gpusleuth.bisect.running.timings import earlier_timings
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.spaces.base import Space
from gpusleuth.workspace.slot import slots_folder

#: Both ends, and then the culprit, its parent and the revert for the proof.
_CLEAN_BUILDS = 5
_RUNS_PER_STEP = 2


def plan_for(space: Space, state: SearchState | None = None) -> Plan:
    settings = space.settings
    candidates = len(space.line(whole=False).points) - 1
    line_length, points = len(space.line(whole=True).points) - 1, space.point_count()
    # The search enters merges, each of which stands for its share of the merged commits.
    merged = 1 if settings.first_parent else max(points / line_length, 1)
    steps = math.ceil(math.log2(candidates * merged))
    kept = sorted(slots_folder(Path(settings.repository), settings.recipe).glob("*[0-9]"))
    # An earlier search with these commands may have installed quite other packages.
    kept = [] if space.download_bytes() else kept
    slot_bytes = storage.bytes_under(kept[0]) if kept else space.bytes_per_slot()
    rebuilt = space.rebuilt_stages() if settings.stages is None else settings.stages
    stages = [stage.name for stage in settings.recipe.stages if stage.name != OWN_STAGE]
    seconds = None
    if timings := earlier_timings(settings):
        step = timings.clean_build if settings.always_clean else timings.build
        seconds = _CLEAN_BUILDS * timings.clean_build + steps * step
        seconds += (_CLEAN_BUILDS + steps) * _RUNS_PER_STEP * timings.run
    ends = settings.for_search(space)
    return Plan(
        good=ends.good.id,
        bad=ends.bad.id,
        commits=points,
        line_length=line_length,
        suspects=candidates,
        steps=steps,
        stages=tuple(StagePlan(name, name in rebuilt) for name in stages),
        disk_bytes=max(settings.slots, settings.jobs or 1) * slot_bytes,
        measured=bool(kept),
        seconds=seconds,
        noun=space.noun,
        download_bytes=space.download_bytes(),
        note=space.describe_ends(state or SearchState(ends, space)) or "",
    )
