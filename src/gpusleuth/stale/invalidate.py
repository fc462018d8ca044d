"""Make the next build redo steps, and CMake configure again. Sources are never deleted."""

import os
from collections.abc import Collection
from pathlib import Path

from gpusleuth import tools
from gpusleuth.formats.paths import absolute, is_under
from gpusleuth.git import Repository
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step


def deletable(folder: BuildFolder, paths: Collection[str]) -> list[str]:
    """Those of `paths` that are files, truly lie in the build folder, and are not in git."""
    root = os.path.realpath(folder.root)
    inside = [
        path
        for path in paths
        if os.path.isfile(path) and is_under(os.path.realpath(os.path.dirname(path)), root)
    ]
    if not inside or not tools.find("git"):
        return inside
    listing = Repository(Path(root)).run("ls-files", "-z", check=False).stdout
    tracked = {absolute(folder.root, name) for name in os.fsdecode(listing).split("\0")}
    return [path for path in inside if path not in tracked]


def invalidate(folder: BuildFolder, steps: Collection[Step], *, delete: bool) -> None:
    folder.tool.invalidate(steps)
    if delete:
        for path in deletable(folder, [output for step in steps for output in step.outputs]):
            os.unlink(path)


def request_configure(folder: BuildFolder) -> str:
    if not folder.cmake and folder.graph.configure:
        folder.tool.invalidate([folder.graph.configure])
        return folder.graph.configure.output
    # Both build tools run CMake first when its cache is newer than their files.
    cache = f"{folder.root}/CMakeCache.txt"
    os.utime(cache)
    return cache
