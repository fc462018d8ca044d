"""What was read while the folder was configured, and will not be looked at again."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.formats.cmake_cache import CACHE_FILE
from gpusleuth.formats.paths import absolute, is_under, name_of, read_text_if_any
from gpusleuth.stale.checks import globs
from gpusleuth.stale.cmake_project import UNKNOWN, Call, CMakeProject, Use
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder

_READERS = {"READ", "STRINGS", "COPY", "COPY_FILE", "SIZE", "TIMESTAMP", "MD5", "SHA1", "SHA256"}
_VARIABLE = re.compile(r"(?:\$|DEFINED )ENV\{(\w+)")
_MESON_RUNS = re.compile(
    r"\brun_command\s*\(|\bconfigure_file\s*\((?:[^()]|\([^()]*\))*command\s*:"
)


@dataclass(frozen=True)
class Taken:
    """A file or folder that a CMake command reads, or hands to a program."""

    call: Call
    path: str
    #: The command's other paths, among which may be what it writes.
    others: tuple[str, ...] = ()


def taken(project: CMakeProject) -> Iterator[Taken]:
    for call in project.calls("file"):
        for use in project.uses(call) if call.arguments and call.arguments[0] in _READERS else ():
            words = list(use.arguments)
            end = words.index("DESTINATION") if "DESTINATION" in words else 2
            yield from (Taken(call, use.path(word)) for word in words[1:end])
    for call in project.calls("execute_process"):
        for use in project.uses(call):
            paths = _paths_on_command_line(use)
            yield from (Taken(call, path, paths) for path in paths)


def _paths_on_command_line(use: Use) -> tuple[str, ...]:
    words = list(use.arguments)
    cwd = use.source_dir
    if "WORKING_DIRECTORY" in words[:-1]:
        cwd = use.path(words.pop(words.index("WORKING_DIRECTORY") + 1))
    values = (word.rpartition("=")[2] for word in words)
    return tuple(v if v.startswith(UNKNOWN) else absolute(cwd, v) for v in values if v)


def find(folder: BuildFolder) -> Iterator[Fault]:
    configured = folder.configured
    if configured is None:
        return
    watched = set(folder.graph.configure_inputs)
    for path in sorted(watched):
        if is_source(folder, path) and folder.times.changed(path) > configured:
            cause = (
                f"{folder.show(path)} was replaced after the folder was configured, but bears an"
                f" older time, so {folder.tool.name} sees no change."
            )
            yield Fault("mtime-backwards", None, path, cause, None, passing=True)
    for read in dict.fromkeys(taken(folder.cmake)) if folder.cmake else ():
        made = next((path for path in read.others if _is_product(folder, path)), None)
        for path in _files_of(folder, read):
            if path not in watched and folder.times.changed(path) > configured:
                yield changed_input(folder, path, made, read.call.location)


def changed_input(folder: BuildFolder, path: str, made: str | None, location: str | None) -> Fault:
    product = f" for {folder.show(made)}" if made else ""
    cause = f"Configuring read {folder.show(path)}{product}, and it has changed since."
    return Fault("configure-input", None, path, cause, None, location=location, output=made)


def is_source(folder: BuildFolder, path: str) -> bool:
    is_made = folder.is_build_file(path) or path in folder.graph.producer
    is_cmakes = "/CMakeFiles/" in path or name_of(path) == CACHE_FILE
    return folder.is_in_project(path) and not is_made and not is_cmakes


def _is_product(folder: BuildFolder, path: str) -> bool:
    return folder.is_build_file(path) and folder.graph.is_read(path)


def _files_of(folder: BuildFolder, read: Taken) -> list[str]:
    if UNKNOWN in read.path or not is_source(folder, read.path):
        return []
    # What a program does with a folder is not known, but file(COPY) takes all of it.
    if read.call.name == "file" and os.path.isdir(read.path):
        files = (f"{place}/{name}" for place, _, names in os.walk(read.path) for name in names)
        return [path for path in files if is_source(folder, path)]
    return [read.path] if os.path.isfile(read.path) else []


def doubt(folder: BuildFolder) -> str:
    """Why configuring again may give other files, although no finding says so."""
    if folder.cmake:
        own = (
            (call, what) for call, what in _unread_calls(folder, folder.cmake)
            if not folder.is_installed(call.file)
        )  # fmt: skip
        said = (f"while configuring, {folder.show(call.location)} {what}" for call, what in own)
        return next(said, "")
    scripts = [path for path in folder.graph.configure_inputs if name_of(path) == "meson.build"]
    for path in scripts:
        if _MESON_RUNS.search(read_text_if_any(path)):
            return f"while configuring, {folder.show(path)} runs a program whose reads are unknown"
    return "" if scripts else "what the program that writes it reads is unknown"


def _unread_calls(folder: BuildFolder, project: CMakeProject) -> Iterator[tuple[Call, str]]:
    for call in project.calls("execute_process"):
        yield call, "runs a program whose reads are unknown"
    for read in taken(project):
        if UNKNOWN in read.path and not is_under(read.path, folder.root):
            yield read.call, "reads a file whose name is computed"
    for call in project.calls_with("ENV{"):
        if call.name != "message" and (name := _VARIABLE.search(" ".join(call.arguments))):
            yield call, f"reads the environment variable {name[1]}"
    for found in globs.computed(project):
        yield found.call, "has a glob whose pattern is computed"
    for call, path in _looked_for(project) if folder.configured else ():
        if UNKNOWN not in path and is_source(folder, path):
            is_there = folder.times.exists(path)
            moved = folder.arrival(path) if is_there else folder.last_removal(os.path.dirname(path))
            if moved > (folder.configured or 0):
                yield call, f"looks for {folder.show(path)}, which may have come or gone since"


def _looked_for(project: CMakeProject) -> Iterator[tuple[Call, str]]:
    for call in project.calls_with("exists"):
        for use in project.uses(call) if "EXISTS" in call.arguments else ():
            pairs = zip(use.arguments, use.arguments[1:], strict=False)
            yield from ((call, use.path(word)) for before, word in pairs if before == "EXISTS")
    for call in project.calls("include"):
        for use in project.uses(call) if "OPTIONAL" in call.arguments[1:] else ():
            yield call, use.path(use.arguments[0])
