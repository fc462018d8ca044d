"""Keep an incremental build right while a worktree moves from commit to commit."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from gpusleuth.stale.checks import configure
from gpusleuth.stale.checks.leftovers import unowned_headers
from gpusleuth.stale.checks.survey import survey
from gpusleuth.stale.checks.undeclared import Edges, possible_reads
from gpusleuth.stale.cmake_project import UNKNOWN, may_name
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.invalidate import deletable, invalidate, request_configure
from gpusleuth.stale.paths import is_under, name_of
from gpusleuth.stale.readers.make_plain import MAKEFILE_NAMES

MAX_SEARCH_DEPTH = 3

_BUILT_SUFFIXES = (".o", ".a", ".so", ".d", ".cubin", ".hsaco")


def find_build_folders(root: Path) -> list[Path]:
    """The Ninja and Make folders at or under `root`, down to `MAX_SEARCH_DEPTH` levels.

    A hand-written Makefile leaves no record of having run. One at `root` always counts, and one
    further down counts when objects or programs lie beside it, or in a folder beside it.
    """
    return list(_search(root, 0))


def _search(folder: Path, depth: int) -> Iterator[Path]:
    entries = _entries(folder)
    names = {entry.name for entry in entries}
    has_makefile = not names.isdisjoint(MAKEFILE_NAMES)
    subfolders = [Path(e) for e in entries if e.is_dir(follow_symlinks=False) and e.name != ".git"]
    is_cmake = "CMakeCache.txt" in names or "cmake_install.cmake" in names
    if "build.ninja" in names:
        if not is_cmake or ".ninja_log" in names:
            yield folder
    elif has_makefile and is_cmake:
        if (folder / "CMakeFiles" / "Makefile.cmake").exists():
            yield folder
    elif has_makefile and (depth == 0 or any(map(_holds_products, [folder, *subfolders]))):
        yield folder
    if depth < MAX_SEARCH_DEPTH:
        for subfolder in sorted(subfolders):
            yield from _search(subfolder, depth + 1)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    return list(os.scandir(folder)) if os.access(folder, os.R_OK) else []


def _holds_products(folder: Path) -> bool:
    return any(
        entry.name.endswith(_BUILT_SUFFIXES)
        or ("." not in entry.name and entry.is_file() and os.access(entry, os.X_OK))
        for entry in _entries(folder)
    )


def refresh(build_dir: Path, changed: Collection[Path]) -> list[str]:
    """Have the next ordinary build redo what it would wrongly keep, now that `changed` changed.

    It builds nothing, and returns the paths that it invalidated or removed.
    """
    folder = BuildFolder(build_dir)
    paths = {p for path in changed for p in (str(path), folder.spelled(os.path.realpath(path)))}
    found = survey(folder)
    faults = [fault for fault in found.faults if fault.needs_rebuild]
    steps = {fault.step for fault in faults if fault.step and fault.kind != "leftover-header"}
    if paths:
        steps.update(step for step in found.unchecked if step in folder.built)
        steps |= _unsafe_steps(folder, paths, steps)
    hiding = _outputs_that_hide(folder, paths)
    steps.update(folder.graph.producer[path] for path in hiding if path in folder.graph.producer)
    # Under Ninja the outputs can stay, so that a generator which changes nothing rebuilds nothing.
    invalidate(folder, steps, delete=folder.tool.name == "make")
    for path in deletable(folder, hiding):
        os.unlink(path)
    touched = {step.output for step in steps}.union(hiding)
    if folder.cmake and (hiding or _must_configure(folder, paths)):
        touched.add(request_configure(folder))
    return sorted(touched)


def _unsafe_steps(folder: BuildFolder, changed: set[str], known: set[Step]) -> set[Step]:
    """The steps that read, or may read, something that changed or that the build will change."""
    graph = folder.graph
    unsafe: set[Step] = set()
    if graph.unwatched_rules:
        # Make does not notice when a list of objects gets shorter, or takes in an old one.
        is_listed = (path in graph.consumers or path in graph.header_ids for path in changed)
        if not all(is_listed):
            unsafe.update(step for step in folder.built if folder.reads(step).role != "compile")
    hidden = {step: paths for step in folder.built if (paths := _undeclared(folder, step))}
    while True:
        redone = unsafe | known
        changing = changed.union(*(step.outputs for step in redone))
        changing.update(*(step.outputs for step in graph.downstream(changing) | folder.pending))
        affected = {step for step, paths in hidden.items() if not paths.isdisjoint(changing)}
        if affected <= redone:
            return unsafe
        unsafe |= affected


def _undeclared(folder: BuildFolder, step: Step) -> set[str]:
    paths = [read.path for read in possible_reads(folder, step)]
    candidates = [path for path in paths if not folder.is_installed(path)]
    edges = Edges(folder, step) if candidates else None
    return folder.reads(step).absent.union(p for p in candidates if edges and not edges.covers(p))


def _outputs_that_hide(folder: BuildFolder, changed: set[str]) -> list[str]:
    """A generated header that became a source file would be left behind, and found first."""
    names = {name_of(path) for path in changed if os.path.exists(path)}
    generated = [path for path in folder.graph.headers if path in folder.graph.producer]
    remade = [*generated, *(unowned_headers(folder) if folder.cmake else ())]
    return [path for path in remade if name_of(path) in names and path not in changed]


def _must_configure(folder: BuildFolder, changed: set[str]) -> bool:
    assert folder.cmake
    known = folder.graph.consumers
    moved = [path for path in changed if (path in known) != os.path.exists(path)]
    if any(g.may_match(path) for g in configure.unchecked_globs(folder.cmake) for path in moved):
        return True
    read = [path for _, path in configure.unwatched_reads(folder.cmake)]
    for call in folder.cmake.calls("execute_process"):
        for use in folder.cmake.uses(call):
            read += [word for word in use.arguments if name_of(word).strip(UNKNOWN)]
    return any(is_under(path, word) or may_name(word, path) for word in read for path in changed)
