"""What a run would do, worked out without running any of the user's commands."""

import contextlib
import math
import os

from gpusleuth import storage
from gpusleuth.bisect.result import Plan, StagePlan
from gpusleuth.bisect.running.timings import earlier_timings
from gpusleuth.search.space import History
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.slot import slots_folder

#: Both ends, and then the culprit, its parent and the revert for the proof.
_CLEAN_BUILDS = 5
_RUNS_PER_STEP = 2


def plan_for(settings: Settings, source: GitSource, history: History) -> Plan:
    suspects = len(history.narrowed.points) - 1
    steps = math.ceil(math.log2(suspects))
    folder = slots_folder(source.origin, settings.recipe)
    kept = [storage.bytes_under(slot) for slot in sorted(folder.glob("*[0-9]"))[:1]]
    seconds = None
    if timings := earlier_timings(settings):
        step = timings.clean_build if settings.always_clean else timings.build
        seconds = _CLEAN_BUILDS * timings.clean_build + steps * step
        seconds += (_CLEAN_BUILDS + steps) * _RUNS_PER_STEP * timings.run
    return Plan(
        good=settings.good.commit,
        bad=settings.bad.commit,
        commits=history.commit_count,
        line_length=len(history.whole.points) - 1,
        suspects=suspects,
        steps=steps,
        stages=_stages(settings, source, history),
        disk_bytes=max(settings.slots, settings.jobs or 1)
        * (kept[0] if kept else _source_bytes(settings, source)),
        measured=bool(kept),
        seconds=seconds,
    )


def _stages(settings: Settings, source: GitSource, history: History) -> tuple[StagePlan, ...]:
    stages = settings.recipe.stages
    if settings.stages is not None:
        return tuple(StagePlan(stage.name, stage.name in settings.stages) for stage in stages)
    chain = [revision.commit for revision in history.whole.points]
    planned, rebuilt = [], False
    for stage in stages:
        rebuilt = rebuilt or not stage.paths or bool(source.touching(chain, stage.paths))
        planned.append(StagePlan(stage.name, rebuilt))
    return tuple(planned)


def _source_bytes(settings: Settings, source: GitSource) -> int:
    """From the user's files: asking git for sizes would make a partial clone fetch them all."""
    total = 0
    for path in source.origin.paths("ls-files", "-z", "--", *settings.recipe.sparse):
        with contextlib.suppress(OSError):
            total += os.lstat(os.path.join(settings.repository, path)).st_size
    return total
