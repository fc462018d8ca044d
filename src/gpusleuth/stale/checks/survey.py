"""Run every check that needs no command of the build."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpusleuth.stale.checks import clocks, configure, leftovers, ordering, shadows, undeclared
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_CHECKS = (undeclared, clocks, ordering, shadows, leftovers, configure)


@dataclass(frozen=True)
class Survey:
    faults: Sequence[Fault]
    #: The steps that may read more than is known, each with the reason.
    unchecked: dict[Step, str]
    warnings: Sequence[str] = ()
    #: Steps of which not even a rerun told whether they are stale.
    doubtful: Sequence[Step] = ()


def survey(folder: BuildFolder) -> Survey:
    faults = [fault for check in _CHECKS for fault in check.find(folder)]
    steps = [*folder.built, *_sub_builds(folder)]
    return Survey(faults, {step: why for step in steps if (why := _doubt(folder, step))})


def _sub_builds(folder: BuildFolder) -> list[Step]:
    """Recursive Make hides whole graphs behind steps that have no output."""
    return [
        step
        for step in folder.graph.commands
        if not folder.cmake
        and step not in folder.built
        and not any(word in step.goal for word in ("clean", "install"))
        and folder.reads(step).role == "sub-build"
    ]


def _doubt(folder: BuildFolder, step: Step) -> str:
    reads = folder.reads(step)
    if reads.unknown or reads.role != "generator":
        return reads.unknown
    conditional = {read.path for read in reads.files.values() if not read.certain}
    if conditional and (unlisted := conditional.difference(folder.known_inputs(step))):
        return f"it may include {folder.show(min(unlisted))}, depending on a condition"
    return ""
