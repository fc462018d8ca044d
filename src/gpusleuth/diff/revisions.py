"""Compare the device code that two revisions compile to."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.diff import dumps as dump_files
from gpusleuth.diff import gate
from gpusleuth.diff.building import architectures
from gpusleuth.diff.building.checkout import Side
from gpusleuth.diff.building.project import ProjectBuild
from gpusleuth.diff.building.source import SourceBuild
from gpusleuth.diff.files import diff_files
from gpusleuth.diff.launch import given_launch
from gpusleuth.diff.result import DiffResult, Unread
from gpusleuth.diff.run import with_unread
from gpusleuth.diff.sources import with_relative_sources
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.formats import build_folders
from gpusleuth.git import Repository
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.cmake_folder import CMakeFolder

_OUTDATED = "a generated file whose inputs may have changed; both sides were built with this copy"


def diff_revisions(
    base: str,
    *,
    head: str | None = None,
    target: str | None = None,
    source: str | Path | None = None,
    build_dir: str | Path | None = None,
    recipe: str | Path | None = None,
    repo: str | Path | None = None,
    arch: Sequence[str] = (),
    accept_detected: bool = False,
    kernel: Sequence[str] = (),
    ptx: bool = False,
    top: int = 5,
    dumps: str | Path | None = None,
    fail_on: Sequence[str] = (),
    block_size: int | None = None,
    dynamic_shared: int | None = None,
    listener: Listener = SILENT,
) -> DiffResult:
    """Build `base` and `head` with the same flags, and compare them as `diff_files` does.

    Without `head`, the side after is the working copy, with its uncommitted and untracked files.
    `source` compiles one file by its entry in compile_commands.json; otherwise the CMake `target`,
    or everything, is built through the recipe or with the options of `build_dir`. Without `arch`,
    the architectures in the build files are used if `accept_detected` is set, or if the listener
    confirms them. Raises `CouldNotTell` when neither build of `source` read a changed file.
    """
    # Before the builds, which may take long.
    gate.check_request(fail_on)
    given_launch(block_size, dynamic_shared)
    if any("=" in name for name in arch):
        raise InputError("--arch BEFORE=AFTER compares two files or folders, not two revisions.")
    repository = Repository.around(repo)
    sides = [
        Side("before", base, repository.resolve(base)),
        Side("after", head or "the working copy", repository.resolve(head or "HEAD"), head is None),
    ]
    build = _plan(repository, target, source, build_dir, recipe)
    detected = build.detect_architectures()
    names = architectures.choose(arch, detected, accept=accept_detected, listener=listener)
    folder = dump_files.create_folder(dumps)
    built = folder / "gpusleuth-builds"
    if os.path.lexists(built):
        built = Path(tempfile.mkdtemp(prefix=f"{built.name}-", dir=folder))
    _build(build, sides, names, built, listener)
    unread = []
    if isinstance(build, SourceBuild) and build.outdated:
        if cmake_target := build.cmake_target():
            options = CMakeFolder(build.folder)
            found_recipe = recipes.find(repository.root, recipe)
            build = ProjectBuild(repository, found_recipe, options, cmake_target)
            build.warnings.append(
                f"The inputs of a generated header may have changed, so CMake built {cmake_target}."
            )
            _build(build, sides, names, built, listener)
        else:
            unread = [Unread(str(path), _OUTDATED) for path in build.outdated]
    result = diff_files(
        *(built / side.name for side in sides),
        # A guess from the build files may name more than this target is compiled for.
        arch=names if arch or names != detected else (),
        kernel=kernel,
        ptx=ptx,
        top=top,
        dumps=folder,
        block_size=block_size,
        dynamic_shared=dynamic_shared,
        listener=listener,
    )
    before, after = (
        s.label if s.is_working_copy else f"{s.label} ({s.commit[:12]})" for s in sides
    )
    warnings = [*build.warnings, *result.warnings]
    result = with_unread(replace(result, before=before, after=after, warnings=warnings), unread)
    return gate.with_gate(with_relative_sources(result, build.roots), fail_on)


def _build(
    build: SourceBuild | ProjectBuild,
    sides: Sequence[Side],
    names: Sequence[str],
    out: Path,
    listener: Listener,
) -> None:
    for side in sides:
        storage.remove(out / side.name)
        (out / side.name).mkdir(parents=True)
    build.build(sides, names, out, listener)


def _plan(
    repository: Repository,
    target: str | None,
    source: str | Path | None,
    build_dir: str | Path | None,
    recipe_file: str | Path | None,
) -> SourceBuild | ProjectBuild:
    root = repository.root
    recipe = recipes.find(root, recipe_file)
    if build_dir is not None and not Path(build_dir).is_dir() and not (root / build_dir).is_dir():
        raise InputError(f"{build_dir} is not a folder.", "Pass --build-dir a configured build.")
    named = build_dir and (Path(build_dir) if Path(build_dir).is_dir() else root / build_dir)
    if source is not None:
        staged = [root / stage.build_dir for stage in recipe.stages if stage.build_dir]
        likely = [root, *staged, *build_folders.holding(root, "compile_commands.json")]
        return SourceBuild(
            repository, Path(source), [named.absolute()] if named else likely, target
        )
    if named or not recipe.stages:
        return ProjectBuild(
            repository, recipe, CMakeFolder(named or _only_build_folder(root)), target
        )
    return ProjectBuild(repository, recipe, None, target)


def _only_build_folder(root: Path) -> Path:
    folders = build_folders.holding(root, "CMakeCache.txt")
    if len(folders) == 1:
        return folders[0]
    if folders:
        listed = ", ".join(str(folder.relative_to(root)) for folder in folders)
        problem = f"There are several build folders: {listed}."
    else:
        problem = f"There is no {recipes.FILE_NAME} and no CMake build folder in {root}."
    raise InputError(problem, "Pass --build-dir the one whose options both sides should get.")
