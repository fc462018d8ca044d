"""Why a step with no finding may be stale all the same."""

import os

from gpusleuth.formats.paths import name_of, read_text_if_any
from gpusleuth.stale.checks import clocks, environment
from gpusleuth.stale.commands.shell import CACHES
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step


def find(folder: BuildFolder, *, trusts_caches: bool) -> dict[Step, str]:
    found = _shorter_lists(folder) | environment.doubts(folder)
    for step in [*folder.built, *_sub_builds(folder)]:
        if why := unknown_reads(folder, step) or _other_doubt(folder, step):
            found[step] = why
        elif (cache := folder.reads(step).launcher) and not trusts_caches:
            found[step] = f"it may be a false hit of {cache}"
    return found


def unknown_reads(folder: BuildFolder, step: Step) -> str:
    reads = folder.reads(step)
    if reads.unknown or reads.role != "generator":
        return reads.unknown or folder.gaps.of(step).unknown
    conditional = {read.path for read in reads.files.values() if not read.certain}
    if conditional and (unlisted := conditional.difference(folder.known_inputs(step))):
        return f"it may include {folder.show(min(unlisted))}, depending on a condition"
    return ""


def _other_doubt(folder: BuildFolder, step: Step) -> str:
    reads = folder.reads(step)
    if reads.launcher and reads.launcher not in CACHES:
        return f"its compiler runs through {reads.launcher}"
    if reads.wrapper and folder.is_in_project(reads.wrapper):
        return f"its compiler runs through {name_of(reads.wrapper)}"
    for read in folder.gaps.of(step).reads:
        if not read.certain:
            return f"it may read {folder.show(read.path)}, which its depfile does not list"
    if clocks.was_rewritten(folder, step):
        return "its output was written again after its command ended"
    return step.varies


def _sub_builds(folder: BuildFolder) -> list[Step]:
    """Recursive Make and superbuilds hide whole graphs behind steps that have no output."""
    return [
        step
        for step in folder.graph.commands
        if step.logged != 0
        and step not in folder.built
        and not any(word in step.goal for word in ("clean", "install"))
        and folder.reads(step).role == "sub-build"
    ]


def _shorter_lists(folder: BuildFolder) -> dict[Step, str]:
    """Make does not notice that a `$(wildcard)` has lost a file."""
    graph, found = folder.graph, {}
    if not any("wildcard " in read_text_if_any(path) for path in graph.unwatched_rules):
        return {}
    for step, built in folder.built.items():
        if folder.reads(step).role == "compile" or step in folder.pending:
            continue
        sources = graph.upstream(step, ordering=False) - graph.producer.keys()
        for place in filter(folder.is_in_project, sorted(set(map(os.path.dirname, sources)))):
            if folder.last_removal(place) > built:
                found[step] = f"a `$(wildcard)` may have lost a file of {folder.show(place)}"
    return found
