"""After a checkout has moved, have its next build redo what it would wrongly keep."""

import re
from collections.abc import Collection
from pathlib import Path

from gpusleuth.custody import Custody
from gpusleuth.errors import GpusleuthError
from gpusleuth.formats import build_folders
from gpusleuth.git import Repository
from gpusleuth.stale.refresh import caches_nvcc, refresh
from gpusleuth.workspace.recipe import Recipe, is_under
from gpusleuth.workspace.worktree import Checkout

CMAKE_FILES = ("*CMakeLists.txt", "*.cmake", "*.cmake.in", "*CMakePresets.json")


def invalidate_outputs(
    checkout: Checkout,
    recipe: Recipe | None,
    current_stages: Collection[str],
    changed: list[str],
    custody: Custody | None = None,
) -> list[str]:
    """Returns notes for the build's log. Without a recipe, no Makefile's output is removed."""
    root = checkout.root
    stages = recipe.stages if recipe else ()
    current = [
        root / stage.build_dir
        for stage in stages
        if stage.build_dir and stage.name in current_stages
    ]

    def outdated(folders: list[Path]) -> list[Path]:
        return [f for f in folders if not any(f.is_relative_to(other) for other in current)]

    notes = []
    for folder in outdated(build_folders.built_in(root)):
        paths = [root / path for path in changed]
        try:
            if checkout.is_private:
                refresh(folder, paths)
            else:
                may_delete = recipe is not None and _is_named_by(recipe, folder.relative_to(root))
                refresh(folder, paths, custody or custody_of(root), may_delete=may_delete)
        except GpusleuthError as error:
            notes.append(f"could not check {folder} for stale files: {error.message}")
    if recipe and checkout.is_private and any(is_under(path, CMAKE_FILES) for path in changed):
        for folder in outdated(_cmake_folders(root)):
            _drop_cmake_cache(root, folder, recipe)
    return notes


def may_cache_nvcc(root: Path) -> bool:
    """ccache sees one of nvcc's preprocessor passes, and may answer with another commit's code."""
    if not (root / ".git").exists() or not Repository(root).paths("ls-files", "-z", "*.cu"):
        return False
    folders = {*build_folders.built_in(root), *build_folders.holding(root, "build.ninja")}
    try:
        # Where no folder can be read yet, the build may do anything.
        return not folders or any(map(caches_nvcc, folders))
    except GpusleuthError:
        return True


def custody_of(root: Path) -> Custody:
    """Of the files in a checkout that `--in-place` has borrowed."""
    return Custody(root, "in-place")


def _is_named_by(recipe: Recipe, folder: Path) -> bool:
    """Nothing may ever make another folder's files again, and the test may need them."""
    commands = [recipe.test.command]
    for stage in recipe.stages:
        if stage.build_dir and folder.is_relative_to(stage.build_dir):
            return True
        commands += [stage.configure, stage.build, stage.install]
    text = " ".join(filter(None, commands))
    if not re.search(r"\b(g?make|ninja|cmake)\b", text):
        return False
    name = re.escape(str(folder))
    return folder == Path() or bool(re.search(rf"(\bcd|-C|-B|--build)\s*\W*{name}(?![\w.-])", text))


def _cmake_folders(root: Path) -> list[Path]:
    """Not those inside another, which are that one's to configure."""
    caches = Repository(root).paths("ls-files", "-z", "--others", "*CMakeCache.txt")
    return build_folders.outermost((root / cache).parent for cache in caches)


def _drop_cmake_cache(root: Path, folder: Path, recipe: Recipe) -> None:
    """An old cache would keep the old default of an `option()`."""
    if folder == root or all(stage.configure for stage in recipe.stages):
        (folder / "CMakeCache.txt").unlink(missing_ok=True)
    else:
        # The build command does its own configuring, perhaps only when the folder is missing.
        Repository(root).run("clean", "-qffdx", "--", folder)
