"""Declared inputs whose changes the build tool cannot see, because of their times."""

import os
import time
from collections.abc import Iterator

from gpusleuth import units
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

#: File servers' clocks differ a little from ours.
_CLOCK_SKEW_NS = 60 * 10**9
#: Ninja's log and the file system do not read quite the same clock.
_LOG_SLACK_NS = 10**8
#: An upgraded toolchain changes hundreds of headers at once; a few of them make the point.
_INPUTS_PER_OUTPUT = 3


def find(folder: BuildFolder) -> Iterator[Fault]:
    graph, changed = folder.graph, folder.times.changed
    discovered = graph.highest_discovered([changed(path) for path in graph.headers])
    future = time.time_ns() + _CLOCK_SKEW_NS
    for step, built in folder.built.items():
        if step in folder.pending:
            continue
        if built > future and folder.threshold(step) > future:
            yield _from_the_future(folder, step)
        elif max([discovered.get(step, 0), *map(changed, graph.declared(step))]) > built:
            yield from _moved_backwards(folder, step)


def was_rewritten(folder: BuildFolder, step: Step) -> bool:
    """Whether something outside the build wrote the output after the step's last run."""
    # With `restat`, the log has an input's time once any one of the outputs was left alone.
    if step.ended is None or (step.restat and len(step.outputs) > 1):
        return False
    written, graph = folder.times.mtime(step.output), folder.graph
    if written <= step.ended + _LOG_SLACK_NS or not folder.is_settled(step):
        return False
    # A later step may work on it in place, as `strip` does.
    later = [*graph.consumers.get(step.output, ()), *graph.always_run]
    return os.path.isfile(step.output) and not (
        os.path.islink(step.output) or any(_may_have_run_at(other, written) for other in later)
    )


def _may_have_run_at(step: Step, moment: int) -> bool:
    if step.ended is None:
        return False
    # Ninja 1.11 logs no time for a step that makes no file.
    return not step.logged or step.logged <= moment <= step.ended + _LOG_SLACK_NS


def is_only_stamped(folder: BuildFolder, fault: Fault) -> bool:
    """Whether the fault rests on nothing but the ctime of a toolchain's file.

    `chmod` and a new hard link change that too. An upgrade also changes the file's folder.
    """
    step, path = fault.step, fault.input
    if not (step and path and fault.passing and fault.stale is None and folder.is_installed(path)):
        return False
    return step in folder.built and folder.times.replaced(path) <= folder.built[step]


def _moved_backwards(folder: BuildFolder, step: Step) -> Iterator[Fault]:
    inputs = dict.fromkeys(folder.known_inputs(step))
    moved = [path for path in inputs if folder.changed_since_built(step, path)]
    for path in sorted(moved, key=folder.is_installed)[:_INPUTS_PER_OUTPUT]:
        cause = (
            f"{folder.show(path)} was replaced or altered after {folder.show(step.output)} was"
            f" made, but bears an older time, so {folder.tool.name} sees no change."
        )
        yield Fault("mtime-backwards", step, path, cause, stale=None, passing=True)


def _from_the_future(folder: BuildFolder, step: Step) -> Fault:
    ahead = units.duration((folder.built[step] - time.time_ns()) / 1e9)
    cause = f"{folder.show(step.output)} is dated {ahead} ahead, so no edit until then rebuilds it."
    inputs = folder.graph.declared(step)
    latest = max(inputs, key=folder.times.changed, default=None)
    return Fault("future-time", step, latest, cause, stale=None)
