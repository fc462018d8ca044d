"""`gpusleuth init`: write a recipe from the user's existing CMake build folders."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpusleuth import safekeeping
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener, Question
from gpusleuth.git import Repository
from gpusleuth.records import Result
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.adopt import stages_from
from gpusleuth.workspace.cmake_folder import CMakeFolder
from gpusleuth.workspace.recipe import Recipe, Stage, Test

_HEADING = """\
# How gpusleuth builds and tests this project. Commands run at the root of a private worktree,
# which is $GPUSLEUTH_SOURCE; $GPUSLEUTH_PREFIX is an install prefix of its own.
"""


class InitResult(Result, frozen=True):
    file: str
    recipe: Recipe
    text: str
    warnings: tuple[str, ...]
    next_steps: tuple[str, ...]


def init(
    build_dirs: Sequence[str | Path],
    *,
    repo: str | Path | None = None,
    recipe: str | Path | None = None,
    targets: Sequence[str] = (),
    test: str | None = None,
    sparse: bool = False,
    force: bool = False,
    listener: Listener = SILENT,
) -> InitResult:
    """Write `gpusleuth.toml`, or the file `recipe`, with a stage for each CMake build folder.

    Each of `targets` is built in the folders that have it; a folder with none builds everything.
    """
    folders = [CMakeFolder(path) for path in dict.fromkeys(Path(d).resolve() for d in build_dirs)]
    repository = _repository(repo, folders[0])
    file = Path(recipe).absolute() if recipe else repository.root / recipes.FILE_NAME
    if file.exists() and not force:
        raise InputError(f"{file} already exists.", "Add --force to replace it.")
    for target in targets:
        if not any(folder.has_target(target) for folder in folders):
            raise InputError(f"No build folder has a target {target!r}.", "Check its spelling.")
    chosen = {folder.path: _targets_for(folder, targets, listener) for folder in folders}
    stages = tuple(stages_from(repository, folders, chosen, listener))
    written = Recipe(
        sparse=_sparse_folders(repository, stages) if sparse else (), stages=stages, test=Test(test)
    )
    text = _HEADING + recipes.to_toml(written)
    notices = safekeeping.write(file, text)
    for notice in notices:
        listener.warn(notice)
    start = "gpusleuth bisect --good REV" + ("" if test else " --test CMD")
    next_steps = (f"Check the commands, then run `{start}`.",)
    warnings = (*notices, *_cautions(repository, stages))
    return InitResult(str(file), written, text, warnings, next_steps)


def _repository(chosen: str | Path | None, folder: CMakeFolder) -> Repository:
    """A build folder often lies outside the checkout, and is where the user stands."""
    try:
        return Repository.around(chosen)
    except InputError:
        if chosen or not folder.source.is_dir():
            raise
        return Repository.around(folder.source)


def _targets_for(folder: CMakeFolder, given: Sequence[str], listener: Listener) -> list[str]:
    if given:
        return [target for target in given if folder.has_target(target)]
    while True:
        answer = listener.ask(Question(f"Targets to build in {folder.path}", default="all"))
        targets = [] if answer in (None, "all") else re.findall(r"[^\s,]+", answer or "")
        if not (unknown := [target for target in targets if not folder.has_target(target)]):
            return targets
        listener.note(f"That folder has no target {unknown[0]!r}.")


def _sparse_folders(repository: Repository, stages: Sequence[Stage]) -> tuple[str, ...]:
    if not all(stage.paths for stage in stages):
        return ()
    paths = [Path(path) for stage in stages for path in stage.paths]
    folders = {str(p if (repository.root / p).is_dir() else p.parent) for p in paths} - {"."}
    return tuple(f for f in sorted(folders) if not any(f.startswith(f"{o}/") for o in folders))


def _cautions(repository: Repository, stages: Sequence[Stage]) -> Iterator[str]:
    for stage in stages:
        if f"{repository.root}/" in (stage.configure or ""):
            yield (
                f"The stage {stage.name} uses files in your checkout that are not committed. They "
                "stay as they are at every commit; if they are built, pass their build folder too."
            )
