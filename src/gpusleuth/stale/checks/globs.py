"""Globs that CMake ran while it configured, and will not run again."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gpusleuth.formats.paths import SOURCE, name_of
from gpusleuth.stale.cmake_project import UNKNOWN, Call, CMakeProject, Use
from gpusleuth.stale.commands.reads import Reads
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_OPTIONS_WITH_VALUE = ("RELATIVE", "LIST_DIRECTORIES")
_BUILDS_FROM = {"add_executable", "add_library", "target_sources", "add_custom_command"}
_BUILDS_NOTHING = {"install", "add_custom_target", "message", "source_group", "if", "file"}


@dataclass(frozen=True)
class Glob:
    call: Call
    variable: str
    patterns: list[str]

    def matches(self) -> list[str]:
        found = (path for p in self.patterns for path in glob.glob(p, recursive=True))
        return sorted(set(filter(os.path.isfile, found)))

    def may_match(self, path: str) -> bool:
        loose = (p.replace("**/", "*").replace(UNKNOWN, "*") for p in self.patterns)
        return any(fnmatchcase(path, pattern) for pattern in loose)


def unchecked_globs(project: CMakeProject) -> Iterator[Glob]:
    for call in project.calls("file"):
        is_glob = call.arguments[:1] in (["GLOB"], ["GLOB_RECURSE"]) and len(call.arguments) > 2
        if is_glob and "CONFIGURE_DEPENDS" not in call.arguments:
            yield from (Glob(call, call.arguments[1], _patterns(use)) for use in project.uses(call))
    for call in project.calls("aux_source_directory"):
        for use in project.uses(call) if len(call.arguments) == 2 else ():
            places = [use.path(place) for place in use.arguments[:1]]
            patterns = [f"{p}/*.{end}" for p in places for end in ("c", "cc", "cpp", "cxx", "cu")]
            yield Glob(call, call.arguments[1], patterns)


def _patterns(use: Use) -> list[str]:
    words = use.arguments[2:]
    patterns = [
        use.path(word)
        for before, word in zip(["", *words], words, strict=False)
        if before not in _OPTIONS_WITH_VALUE and word not in _OPTIONS_WITH_VALUE
    ]
    if use.arguments[0] == "GLOB":
        return patterns
    return [f"{os.path.dirname(pattern)}/**/{name_of(pattern)}" for pattern in patterns]


def find(folder: BuildFolder) -> Iterator[Fault]:
    if not folder.cmake:
        return
    globs = {(g.call, *g.patterns): g for g in unchecked_globs(folder.cmake)}.values()
    since = folder.configured
    faults = [fault for g in globs for fault in _judge_glob(folder, folder.cmake, g, since)]
    # A glob in a function is one latent fault, however often the function is called.
    yield from {(f.location, f.needs_rebuild and f.input): f for f in reversed(faults)}.values()


def computed(project: CMakeProject) -> Iterator[Glob]:
    """The globs that matter to the build, and whose patterns cannot be worked out."""
    for found in unchecked_globs(project):
        if UNKNOWN in "".join(found.patterns) and not _users(project, found) <= _BUILDS_NOTHING:
            yield found


def _judge_glob(
    folder: BuildFolder, project: CMakeProject, pattern: Glob, configured: int | None
) -> Iterator[Fault]:
    users = _users(project, pattern)
    if users <= _BUILDS_NOTHING or any(UNKNOWN in text for text in pattern.patterns):
        return
    consumers, location = folder.graph.consumers, pattern.call.location
    matches = pattern.matches()
    used = [path for path in matches if path in consumers]
    suffixes = {os.path.splitext(path)[1] for path in used}
    new = [
        path
        for path in matches
        if configured
        and path not in consumers
        and (os.path.splitext(path)[1] in suffixes or SOURCE.fullmatch(path))
        and min(folder.times.changed(p) for p in (path, os.path.dirname(path))) > configured
    ]
    step = _product(folder, used[0]) if used else None
    reads = folder.reads(step) if step and step.recipe else Reads("link")
    if step and reads.role == "generator" and len(step.discovered):
        # Its depfile will name a new file as soon as that matters.
        return
    # A generator may be given the files only to depend on them, and never read a new one.
    is_given = reads.role != "generator" or _takes_as_arguments(reads, used)
    what = f"The glob for `{pattern.variable}` is not checked again after configuring"
    for path in new:
        cause = f"{what}, so the build does not know of {folder.show(path)}."
        is_sure = is_given and bool(used) and users <= _BUILDS_FROM | _BUILDS_NOTHING
        yield Fault(
            "unchecked-glob", step, path, cause, is_given or None, is_sure, location=location
        )
    if step and not new:
        cause = f"{what}, so a file added beside {folder.show(used[0])} would be left out."
        place = os.path.dirname(used[0])
        yield Fault("unchecked-glob", step, place, cause, confirmed=True, location=location)


def _takes_as_arguments(reads: Reads, paths: list[str]) -> bool:
    has_includes = any(read.via == "include" for read in reads.files.values())
    return not has_includes and reads.files.keys() >= set(paths)


def _users(project: CMakeProject, pattern: Glob) -> set[str]:
    """The commands that are given the glob's result."""
    reference = "${" + pattern.variable + "}"
    nearby = project.calls_in(pattern.call.file)
    calls = [*nearby, *project.calls_with(reference)]
    return {
        call.name
        for call in calls
        if call is not pattern.call
        and any(reference in word or word == pattern.variable for word in call.arguments)
    }


def _product(folder: BuildFolder, path: str) -> Step:
    """A new source changes what is linked, not its neighbour's object."""
    consumers = folder.graph.consumers
    step = consumers[path][0]
    if step.recipe and folder.reads(step).role == "compile" and step.output in consumers:
        return consumers[step.output][0]
    return step
