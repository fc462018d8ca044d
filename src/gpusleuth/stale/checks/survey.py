"""Run every check that needs no command of the build."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpusleuth.stale.checks import (
    clocks,
    configure,
    contents,
    doubts,
    globs,
    leftovers,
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
    unchecked |= doubts.find(folder, trusts_caches=trusts_caches)
    if folder.graph.configure and folder.built and (why := configure.doubt(folder)):
        unchecked[folder.graph.configure] = why
    return Survey(faults + appeared, unchecked)
