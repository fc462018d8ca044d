"""Run every check that needs no command of the build."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from gpusleuth.stale.checks import (
    clocks,
    configure,
    contents,
    doubts,
    globs,
    leftovers,
    mentions,
    ordering,
    probes,
    shadows,
    undeclared,
)
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_CHECKS = (undeclared, clocks, ordering, shadows, leftovers, contents, globs, configure)


@dataclass(frozen=True)
class Survey:
    faults: Sequence[Fault]
    #: The steps that may be stale with no finding, each with the reason.
    unchecked: dict[Step, str]
    warnings: Sequence[str] = ()
    #: Steps of which not even a rerun told whether they are stale.
    doubtful: Sequence[Step] = ()


def survey(folder: BuildFolder, *, trusts_caches: bool = False) -> Survey:
    faults = [fault for check in _CHECKS for fault in check.find(folder)]
    appeared, unchecked = probes.examine(folder)
    stamped = {fault for fault in faults if clocks.is_only_stamped(folder, fault)}
    faults = [fault for fault in faults if fault not in stamped]
    for fault in sorted(stamped, key=lambda fault: fault.cause):
        # Package managers link one file into many environments, and never write it in place.
        if fault.step and fault.input and os.stat(fault.input).st_nlink == 1:
            unchecked[fault.step] = f"the ctime of {fault.input} has changed, but not its mtime"
    unchecked |= doubts.find(folder, trusts_caches=trusts_caches)
    if folder.graph.configure and folder.built and (why := configure.doubt(folder)):
        unchecked[folder.graph.configure] = why
    faults += [*appeared, *mentions.find(folder, unchecked)]
    return Survey(faults, unchecked)
