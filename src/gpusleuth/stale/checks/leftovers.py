"""Headers in the build folder that are read, although no rule makes them."""

import filecmp
import os
from collections.abc import Iterator

from gpusleuth.formats.paths import is_under, name_of
from gpusleuth.stale.cmake_project import UNKNOWN, CMakeProject, may_name
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_FILE_WRITERS = {"WRITE", "APPEND", "TOUCH", "GENERATE", "CONFIGURE", "COPY_FILE", "RENAME"}
_FOLDER_WRITERS = {"COPY", "INSTALL", "DOWNLOAD", "ARCHIVE_EXTRACT", "CREATE_LINK"}
_OPAQUE_WRITERS = ("execute_process", "fetchcontent_declare", "externalproject_add")
_ONLY_NAME_FILES = {
    *("add_executable", "add_library", "target_sources", "add_custom_command"),
    *("add_custom_target", "message", "install", "set_source_files_properties"),
}
_CLOCK_TICKS_NS = 50 * 10**6


def find(folder: BuildFolder) -> Iterator[Fault]:
    orphans = unowned_headers(folder)
    writers = _named_writers(folder, set(orphans)) if orphans else {}
    configured = _Configured(folder.cmake) if folder.cmake and orphans else None
    for header in orphans:
        writer = writers.get(header)
        if not writer and not _may_be_leftover(folder, header, configured):
            continue
        readers = [step for step in folder.graph.readers_of([header]) if step in folder.built]
        for step in readers:
            if fault := _judge(folder, step, header, writer, configured):
                yield fault


def unowned_headers(folder: BuildFolder) -> list[str]:
    graph = folder.graph
    return [
        path
        for path in graph.headers
        if (path in graph.former_outputs or folder.is_build_file(path))
        and path not in graph.producer
        and not any(part in path for part in ("/CMakeFiles/", "/_deps/"))
        and os.path.isfile(path)
    ]


def _named_writers(folder: BuildFolder, orphans: set[str]) -> dict[str, Step]:
    return {
        path: step
        for step in folder.graph.commands
        for path in folder.reads(step).written & orphans
    }


def _may_be_leftover(folder: BuildFolder, header: str, configured: "_Configured | None") -> bool:
    was_output = header in folder.graph.former_outputs
    return not configured.names(header, plainly=was_output) if configured else was_output


def _judge(
    folder: BuildFolder,
    step: Step,
    header: str,
    writer: Step | None,
    configured: "_Configured | None",
) -> Fault | None:
    if writer:
        return side_output(folder, writer, header, step)
    was_output = header in folder.graph.former_outputs and not _was_rewritten(folder, header)
    hidden = hidden_by(folder, step, header)
    if not was_output and not (configured and (hidden or _has_no_other_origin(folder, configured))):
        return None
    origin = "a rule that no longer exists made" if was_output else "no rule makes"
    effect = f"It hides {hidden}." if hidden else "A clean build may not have it."
    cause = f"{folder.show(step.output)} reads {header}, which {origin}. {effect}"
    is_proven = was_output or bool(hidden)
    return Fault("leftover-header", step, header, cause, True if is_proven else None)


def side_output(folder: BuildFolder, writer: Step, path: str, reader: Step) -> Fault | None:
    # CMake's Makefiles start a new `make` for the reader, which then sees the file's new time.
    is_ordered = writer.output in folder.graph.upstream(reader, ordering=True)
    if folder.cmake and folder.tool.name == "make" and is_ordered:
        return None
    cause = (
        f"The command for {folder.show(writer.output)} also writes {folder.show(path)} without"
        f" declaring it, so {folder.show(reader.output)} can miss a change to it, or run first."
    )
    return Fault("undeclared-output", reader, path, cause, confirmed=True, maker=writer)


def _was_rewritten(folder: BuildFolder, header: str) -> bool:
    return folder.times.mtime(header) > folder.graph.former_outputs[header] + _CLOCK_TICKS_NS


def _has_no_other_origin(folder: BuildFolder, configured: "_Configured") -> bool:
    if configured.is_opaque:
        return False
    # Under Make an undeclared output does no harm, and any script may have written one.
    steps = folder.graph.commands if folder.tool.name == "make" else []
    return not any(folder.reads(step).unknown for step in steps)


def hidden_by(folder: BuildFolder, step: Step, header: str) -> str | None:
    """The source file with other content that the step would read in its place."""
    search = folder.reads(step).search
    places = search.folders if search else ()
    names = [os.path.relpath(header, place) for place in places if is_under(header, place)]
    rivals = (f"{place}/{name}" for name in names for place in places)
    for rival in filter(os.path.isfile, rivals):
        if not folder.is_build_file(rival) and not filecmp.cmp(rival, header, shallow=False):
            return rival
    return None


class _Configured:
    """What the project's CMake code may write while it configures."""

    def __init__(self, project: CMakeProject) -> None:
        self._project = project
        files = [call for call in project.calls("file") if call.arguments]
        writes = [call for call in files if call.arguments[0] in _FILE_WRITERS]
        copies = [call for call in files if call.arguments[0] in _FOLDER_WRITERS]
        self._patterns = [
            argument
            for call in (*writes, *project.calls("configure_file"))
            for use in project.uses(call)
            for argument in use.arguments[: 2 if call.arguments[0] in ("WRITE", "APPEND") else 3]
        ]
        if project.calls("generate_export_header"):
            self._patterns.append(f"{UNKNOWN}_export.h")
        self.is_opaque = bool(copies) or any(map(project.calls, _OPAQUE_WRITERS))

    def names(self, path: str, *, plainly: bool) -> bool:
        """Unless `plainly`, a name that could not be worked out at all counts too."""
        name = name_of(path)
        patterns = [p for p in self._patterns if not plainly or name_of(p).strip(UNKNOWN)]
        return any(may_name(pattern, path) for pattern in patterns) or any(
            call.name not in _ONLY_NAME_FILES and name in map(name_of, call.arguments)
            for call in self._project.calls_with(name)
        )
