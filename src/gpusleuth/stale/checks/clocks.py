"""Declared inputs whose changes the build tool cannot see, because of their times."""

import time
from collections.abc import Iterator

from gpusleuth import units
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

#: File servers' clocks differ a little from ours.
_CLOCK_SKEW_NS = 60 * 10**9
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
