"""One look at a build folder: its graph, its commands and the times of its files."""

import functools
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal, Protocol

from gpusleuth.errors import InputError
from gpusleuth.formats.cmake_cache import cache_values
from gpusleuth.formats.paths import SOURCE, is_under
from gpusleuth.stale.cmake_project import CMakeProject
from gpusleuth.stale.commands.reader import CommandReader
from gpusleuth.stale.gaps import DepfileGaps
from gpusleuth.stale.graph import Graph, Step
from gpusleuth.stale.readers.make import Make
from gpusleuth.stale.readers.make_plain import find_makefile
from gpusleuth.stale.readers.ninja import Ninja
from gpusleuth.stale.times import MISSING, FileTimes

_SYSTEM = re.compile(r"/(usr|bin|sbin|lib\w*|etc|opt|proc|sys|dev|run|nix|snap|var/(lib|cache))/")
_PACKAGES = re.compile(r"/((site|dist)-packages/|node_modules/|\.?venv/|lib/python\d|pyvenv.cfg)")
#: How long after its content an editor may give a file its name.
_SAVING_NS = 10**9
#: How long after its output a command may remove its scratch files.
_TICK_NS = 20 * 10**6


class BuildTool(Protocol):
    name: Literal["ninja", "make"]
    graph: Graph

    def invalidate(self, steps: Collection[Step]) -> None:
        """Have the next build run these steps, without deleting anything."""

    def build_file_of(self, goal: str) -> str:
        """Each configuration of a folder has a build file of its own."""

    def build_command(self, goals: Collection[str]) -> list[str]:
        """The command that builds `goals` of one build file, or else the default ones."""

    def changed_commands(self, steps: Collection[Step]) -> set[Step]:
        """Those of `steps` that will be rerun because their command is not what it was."""


def locate(build_dir: str | Path) -> str:
    """The folder as its own build files spell it. Raises `InputError` if it is no build folder."""
    root = os.path.abspath(build_dir)
    remedy = "Pass the folder in which you run ninja or make."
    if not os.path.isdir(root):
        raise InputError(f"{root} is not a folder.", remedy)
    if not os.path.isfile(f"{root}/build.ninja") and not find_makefile(root):
        raise InputError(f"{root} is no build folder: it has no build.ninja or Makefile.", remedy)
    recorded = cache_values(root).get("CMAKE_CACHEFILE_DIR")
    if recorded is None and os.path.isfile(f"{root}/CMakeFiles/CMakeDirectoryInformation.cmake"):
        raise InputError(f"{root} has no CMakeCache.txt.", "Pass the top of the build folder.")
    if recorded and os.path.realpath(recorded) != os.path.realpath(root):
        raise InputError(
            f"{root} was configured as {recorded}, and its commands still work there.",
            "Move it back, or configure a new build folder.",
        )
    return recorded or os.path.realpath(root)


class BuildFolder:
    def __init__(self, build_dir: str | Path, *, may_preprocess: bool = True) -> None:
        self.root = root = locate(build_dir)
        self.cache = cache = cache_values(root)
        is_make = "Makefiles" in cache.get("CMAKE_GENERATOR", "")
        is_ninja = os.path.isfile(f"{root}/build.ninja") and not is_make
        self.tool: BuildTool = Ninja(root, cache) if is_ninja else Make(root, cache)
        self.graph = self.tool.graph
        self.cmake = CMakeProject(cache, self.graph.configure_inputs) if cache else None
        self.times = FileTimes(root, self._trusts_ctime)
        compilers = {value for name, value in cache.items() if name.endswith("_COMPILER")}
        self._reader = CommandReader(root, compilers)
        self.scanner = self._reader.scanner
        self.reads, self.compiler_calls = self._reader.reads, self._reader.compiler_calls
        self.is_in_project = functools.cache(self._is_in_project)
        self.is_installed = functools.cache(self._is_installed)
        self.resolved = functools.cache(os.path.realpath)
        has_changed = self._has_changed if may_preprocess else None
        self.gaps = DepfileGaps(self.graph, self._reader, self.is_installed, has_changed)

    @property
    def forgets_commands(self) -> bool:
        """Whether a changed command rebuilds nothing, as under a hand-written Makefile."""
        return self.tool.name == "make" and not self.cmake

    @functools.cached_property
    def holds_sources(self) -> bool:
        """Whether the build is in-source."""
        if self.cmake:
            return is_under(self.cmake.source_dir, self.root)
        return not self._sources or any(is_under(path, self.root) for path in self._sources)

    @functools.cached_property
    def source_dir(self) -> str:
        if self.cmake:
            return self.cmake.source_dir
        common = self.root if self.holds_sources else os.path.commonpath(self._sources)
        return self.root if common == "/" else common

    @functools.cached_property
    def _sources(self) -> list[str]:
        """The folders of the inputs that no step makes; of those that are code, if any are."""
        given = [path for path in self.graph.consumers if path not in self.graph.producer]
        others = (path for path in given if not _SYSTEM.match(path) and not _PACKAGES.search(path))
        return list(set(map(os.path.dirname, list(filter(SOURCE.fullmatch, given)) or others)))

    def is_build_file(self, path: str) -> bool:
        """Whether the build or its configuration, and no person, is taken to have written it."""
        return path.startswith(f"{self.root}/") and not self.holds_sources

    def _is_in_project(self, path: str) -> bool:
        inside = [top for top in (self.root, self.source_dir) if is_under(path, top)]
        return bool(inside) and not _PACKAGES.search(path, len(inside[0]))

    def _is_installed(self, path: str) -> bool:
        """Nobody declares the files of the system or of a toolchain, and nobody is blamed."""
        if self.is_in_project(path):
            return False
        if _SYSTEM.match(path) or _PACKAGES.search(path) or "/." in path:
            return True
        above = (str(parent) for parent in Path(path).parents)
        prefixes = [
            p for p in above if not is_under(self.root, p) and not is_under(self.source_dir, p)
        ]
        return any(self.times.exists(f"{prefix}/bin") for prefix in prefixes)

    def _trusts_ctime(self, path: str) -> bool:
        # An audit puts back a build file's content and mtime, but cannot put back its ctime.
        if path in self.graph.producer:
            return False
        return not self.is_build_file(path) or "/_deps/" in path

    @functools.cached_property
    def configured(self) -> int | None:
        """When the build files were written. None if the next build will write them anew."""
        if not self.graph.configure:
            return None
        written = self.times.mtime(self.graph.configure.output)
        sources = (p for p in self.graph.configure_inputs if not self.is_build_file(p))
        return None if any(written < self.times.mtime(p) < MISSING for p in sources) else written

    @functools.cached_property
    def built(self) -> dict[Step, int]:
        """When each step last ran. One that lacks a file will run anyway, and is left out."""
        found = {}
        mtime = self.times.mtime
        for step in self.graph.commands:
            newest = MISSING if step.always else max(map(mtime, step.outputs))
            if newest != MISSING and not self._is_forced(step):
                found[step] = step.logged or newest
        return found

    def _is_forced(self, step: Step) -> bool:
        """An input that never exists, often called FORCE, has a step run in every build."""
        if MISSING not in map(self.times.mtime, step.inputs):
            return False
        return not all(self.times.exists(p) or self.graph.is_alias(p) for p in step.inputs)

    @functools.cached_property
    def pending(self) -> set[Step]:
        """The built steps that the build tool itself would run again."""
        mtime, graph = self.times.mtime, self.graph
        discovered = graph.highest_discovered([mtime(path) for path in graph.headers])
        found = set()
        for step in self.built:
            newest = discovered.get(step, 0)
            for path in graph.declared(step):
                if mtime(path) > newest and (mtime(path) != MISSING or not graph.is_alias(path)):
                    newest = mtime(path)
            if step.logged == 0 or newest > self.threshold(step):
                found.add(step)
        return found

    def threshold(self, step: Step) -> int:
        """The build tool reruns the step for any input with a later mtime."""
        if step.logged is None:
            return self.times.mtime(step.output)
        if step.restat:
            return step.logged
        return min(step.logged, *map(self.times.mtime, step.outputs))

    def is_settled(self, step: Step) -> bool:
        """Whether the step is built, and the build tool sees no reason to run it."""
        return step in self.built and step not in self.pending

    def changed_since_built(self, step: Step, path: str) -> bool:
        built, times = self.built[step], self.times
        if times.changed(path) <= built:
            return False
        if times.mtime(path) > built or self.reads(step).role != "generator":
            return True
        # `cp -p`, and write-if-changed under Ninja 1.11, date a step by one of its inputs.
        sources = [p for p in self.known_inputs(step) if p not in self.graph.producer]
        lenders = [times.changed(source) for source in sources if times.mtime(source) == built]
        return not lenders or times.changed(path) > max(lenders) + _SAVING_NS

    def _has_changed(self, step: Step, path: str) -> bool:
        return step in self.built and self.changed_since_built(step, path)

    def arrival(self, path: str) -> int:
        """The last moment at which the file may have appeared; 0 if it is missing."""
        if not self.times.exists(path):
            return 0
        return min(self.times.changed(path), os.stat(os.path.dirname(path)).st_ctime_ns)

    def last_removal(self, place: str) -> int:
        """The last moment at which a file may have left the folder `place`."""
        changed = self.times.mtime(place)
        is_by_the_build = changed <= self._newest_outputs.get(place, 0) + _TICK_NS
        return 0 if changed == MISSING or is_by_the_build else changed

    @functools.cached_property
    def _newest_outputs(self) -> dict[str, int]:
        outputs = (output for step in self.built for output in step.outputs)
        in_order = sorted(outputs, key=self.times.mtime)
        return {os.path.dirname(path): self.times.mtime(path) for path in in_order}

    def known_inputs(self, step: Step) -> list[str]:
        return [*self.graph.declared(step), *self.graph.discovered(step)]

    def spelled(self, path: str) -> str:
        """A path that the kernel or git resolved, as the graph has it."""
        for top, real in self._real_tops:
            if is_under(path, real):
                return top + path[len(real) :]
        return path

    @functools.cached_property
    def _real_tops(self) -> list[tuple[str, str]]:
        return [(top, os.path.realpath(top)) for top in (self.root, self.source_dir)]

    def show(self, path: str) -> str:
        """A path as short as it can be without ambiguity for the folder's owner."""
        for top in (self.root, self.source_dir):
            if path.startswith(f"{top}/"):
                return path[len(top) + 1 :]
        return path
