"""A Ninja folder: its graph, and how to have Ninja run a step again."""

import functools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from gpusleuth import process, tools
from gpusleuth.errors import MissingProgram
from gpusleuth.formats.ninja_configurations import built_configurations
from gpusleuth.formats.ninja_manifest import Edge, Manifest
from gpusleuth.formats.paths import absolute, read_text_if_any
from gpusleuth.stale.graph import NO_IDS, Graph, HeaderTable, Step
from gpusleuth.stale.readers import depfile
from gpusleuth.stale.readers.ninja_logs import LOG_WRITERS, read_build_log, read_deps_log

#: How CMake names the output of a custom target, a file that never exists.
_CUSTOM_TARGET = re.compile(r"(?:.*/)?CMakeFiles/[^/]+")
_CMAKE_COMMANDS = ("CUSTOM_COMMAND", "VERIFY_GLOBS")
_CHANGED_COMMAND = re.compile(r"^ninja explain: command line changed for (.*)", re.M)


class Ninja:
    name: Literal["ninja", "make"] = "ninja"

    def __init__(self, root: str, cache: Mapping[str, str]) -> None:
        self._root = root
        self._configured_program = cache.get("CMAKE_MAKE_PROGRAM")
        self._absolute = functools.cache(functools.partial(absolute, root))
        manifests = list(built_configurations(root, cache).values()) or [Manifest(root)]
        self._latest_manifest = manifests[0].file
        #: The build file of each goal that only another configuration has.
        self._other_manifests: dict[str, str] = {}
        logs = absolute(root, manifests[0].scope.variables.get("builddir") or ".")
        self._log_path = f"{logs}/.ninja_log"
        self._log = read_build_log(self._log_path)
        self._times = {self._absolute(name): time for name, time in self._log.times.items()}
        self._ends = {
            self._absolute(name): time + self._log.durations[name]
            for name, time in self._log.times.items()
        }
        self._table = HeaderTable()
        self._deps = read_deps_log(f"{logs}/.ninja_deps", root, self._table)
        self.graph = self._graph(self._merged(manifests))

    def _merged(self, manifests: list[Manifest]) -> list[Edge]:
        """An output that several configurations make is that of the one built last."""
        edges = list(manifests[0].edges)
        for manifest in manifests[1:]:
            made = {edge.outputs[0]: edge for edge in edges}
            for edge in manifest.edges:
                first = made.setdefault(edge.outputs[0], edge)
                if first is edge:
                    edges.append(edge)
                    self._other_manifests[edge.outputs[0]] = manifest.file
                elif not first.rule:
                    first.inputs = list(dict.fromkeys(first.inputs + edge.inputs))
                    first.order_only = list(dict.fromkeys(first.order_only + edge.order_only))
        return edges

    def _graph(self, edges: list[Edge]) -> Graph:
        # A phony edge with no inputs only says that its file may be missing.
        steps = [self._step(e) for e in edges if e.rule or e.inputs or e.order_only]
        self._add_dynamic_edges(edges, steps)
        manifest = f"{self._root}/{self._latest_manifest}"
        configure = [step for step in steps if manifest in step.outputs]
        graph = Graph(self._root, steps, self._table.ids)
        for step in configure:
            graph.configure = replace(step) if step.recipe else None
            step.recipe, step.always = None, True
            graph.configure_inputs, step.inputs = step.inputs, ()
        graph.former_outputs = {p: end for p, end in self._ends.items() if p not in graph.producer}
        return graph

    def _add_dynamic_edges(self, edges: list[Edge], steps: list[Step]) -> None:
        """The inputs and outputs that `dyndep` files declare, as for Fortran and C++ modules."""
        files = {edge.value("dyndep") for edge in edges if edge.has("dyndep")}
        producer = {output: step for step in steps for output in step.outputs} if files else {}
        for file in filter(os.path.isfile, map(self._absolute, sorted(files))):
            for edge in Manifest(self._root, file).edges:
                if step := producer.get(self._absolute(edge.outputs[0])):
                    step.outputs = [*step.outputs, *map(self._absolute, edge.outputs[1:])]
                    step.inputs = [*step.inputs, *map(self._absolute, edge.inputs)]
                    step.restat |= edge.has("restat")

    def _step(self, edge: Edge) -> Step:
        locate = self._absolute
        outputs = list(dict.fromkeys(map(locate, edge.outputs)))
        inputs, order_only = list(map(locate, edge.inputs)), list(map(locate, edge.order_only))
        if not edge.rule:
            return Step(outputs, inputs, order_only)
        name = edge.outputs[0]
        discovered = self._deps.get(outputs[0], NO_IDS)
        if not edge.has("deps"):
            listing = read_text_if_any(locate(edge.value("depfile"))) if edge.has("depfile") else ""
            names = depfile.prerequisites(listing)
            discovered = self._table.add(map(locate, names)) if names else NO_IDS
        return Step(
            outputs,
            inputs,
            order_only,
            edge,
            discovered,
            shape=_shape(edge),
            logged=self._times.get(outputs[0], 0),
            ended=self._ends.get(outputs[0]),
            restat=edge.has("restat"),
            always=edge.rule_name in _CMAKE_COMMANDS and bool(_CUSTOM_TARGET.fullmatch(name)),
            goal=name,
        )

    def invalidate(self, steps: Collection[Step]) -> None:
        """Log a hash that no command has. The output stays, so write-if-changed still pays off."""
        if self._log.version is None:
            return
        with open(self._log_path, "ab") as log:
            for step in steps:
                log.write(os.fsencode(f"0\t0\t1\t{os.path.normpath(step.goal)}\t1\n"))

    def build_file_of(self, goal: str) -> str:
        return self._other_manifests.get(goal, self._latest_manifest)

    def build_command(self, goals: Collection[str]) -> list[str]:
        return [self._program, "-f", self.build_file_of(next(iter(goals), "")), "--", *goals]

    def changed_commands(self, steps: Collection[Step]) -> set[Step]:
        by_file: dict[str, list[Step]] = {}
        for step in steps:
            by_file.setdefault(self.build_file_of(step.goal), []).append(step)
        return {step for file, own in by_file.items() for step in self._changed_in(file, own)}

    def _changed_in(self, file: str, steps: Collection[Step]) -> set[Step]:
        with tempfile.TemporaryDirectory() as scratch:
            # Under another name the manifest is no target, so Ninja does not stop to remake it.
            wrapper = Path(scratch, "explain.ninja")
            goals = " ".join(re.sub(r"[$ :]", r"$\g<0>", step.goal) for step in steps)
            wrapper.write_bytes(os.fsencode(f"include {file}\nbuild .asked: phony {goals}\n"))
            argv = [self._program, "-f", str(wrapper), "-n", "-d", "explain", ".asked"]
            said = process.capture(argv, cwd=Path(self._root), check=False).error_text
        changed = set(map(self._absolute, _CHANGED_COMMAND.findall(said)))
        return {step for step in steps if not changed.isdisjoint(step.outputs)}

    @functools.cached_property
    def _program(self) -> str:
        """A Ninja of another log format would discard the log, and with it the whole build."""
        wanted = LOG_WRITERS.get(self._log.version or 0)
        on_path = [shutil.which("ninja", path=folder) for folder in os.get_exec_path()]
        for candidate in filter(None, [self._configured_program, *on_path, tools.find("ninja")]):
            if program := shutil.which(str(candidate)):
                version = process.capture([program, "--version"], check=False).text
                if not wanted or version.startswith(wanted):
                    return program
        raise MissingProgram(
            f"{self._root} needs Ninja {' or '.join(wanted or ['1.10 to 1.13'])}.",
            "Put that version on PATH: another would discard the folder's log.",
        )


def _shape(edge: Edge) -> Hashable:
    language = edge.inputs[0].rpartition(".")[2] if edge.inputs else ""
    bindings = edge.block.replace(edge.outputs[0], "")
    return id(edge.rule), id(edge.variables_then), bindings, language
