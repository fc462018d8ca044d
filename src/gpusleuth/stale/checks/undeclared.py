"""Files that a step reads, and that the build tool does not know it reads."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property

from gpusleuth.formats.paths import is_under
from gpusleuth.stale.commands.reads import Read, Via
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.result import Kind

_KINDS: dict[Via, Kind] = {
    "include": "undeclared-include",
    "program": "undeclared-tool",
    "linker-script": "undeclared-linker-script",
    "depfile": "wrong-depfile",
}
_VERBS: dict[Via, str] = {
    "include": "includes",
    "program": "runs",
    "linker-script": "links with",
    "argument": "is given",
    "rules": "comes from",
}


def find(folder: BuildFolder) -> Iterator[Fault]:
    blamed_tools = set()
    for step in folder.built:
        for fault in judge(folder, step, possible_reads(folder, step)):
            # A compiler that nothing declares is one latent fault, not one for each object.
            is_repeat = fault.kind == "undeclared-tool" and fault.input in blamed_tools
            if fault.needs_rebuild or not is_repeat or folder.reads(step).role == "generator":
                yield fault
            blamed_tools.add(fault.input)


def possible_reads(folder: BuildFolder, step: Step) -> list[Read]:
    reads = folder.reads(step)
    found = [*reads.files.values(), *(Read(p, "rules") for p in folder.graph.unwatched_rules)]
    if reads.role == "generator" and len(step.discovered):
        found += _misplaced_by_depfile(folder, step)
    if reads.role == "compile":
        found += folder.gaps.of(step).reads
    return found


def _misplaced_by_depfile(folder: BuildFolder, step: Step) -> Iterator[Read]:
    """A relative path in a depfile is taken from the build folder, wherever its writer ran."""
    elsewhere = {cwd for cwd in folder.reads(step).folders if not is_under(cwd, folder.root)}
    bases = {folder.root, os.path.dirname(step.output)}
    for listed in folder.graph.discovered(step) if elsewhere else ():
        if is_under(listed, folder.root) and listed not in folder.graph.producer:
            relative = {os.path.relpath(listed, base) for base in bases}
            meant = {os.path.normpath(f"{cwd}/{name}") for cwd in elsewhere for name in relative}
            yield from (Read(path, "depfile", False) for path in meant if os.path.isfile(path))


def judge(folder: BuildFolder, step: Step, reads: Iterable[Read]) -> Iterator[Fault]:
    edges = None
    for read in reads:
        if read.via in ("include", "trace") and awaits_depfile(folder, step):
            continue
        changed = folder.is_settled(step) and folder.changed_since_built(step, read.path)
        is_tolerated = _is_tolerated(folder, step, read)
        if is_tolerated and not changed:
            continue
        edges = edges or Edges(folder, step)
        if edges.covers(read.path) or _may_be_written(folder, read):
            continue
        indirect = read.path in edges.upstream
        if not indirect or (changed and not edges.awaits_a_rebuild):
            yield _fault(folder, edges, read, changed, indirect or is_tolerated)


def awaits_depfile(folder: BuildFolder, step: Step) -> bool:
    """Its depfile tells of the sources as they were, and the next build will write it anew."""
    return step in folder.pending and len(step.discovered) > 0


def _is_tolerated(folder: BuildFolder, step: Step, read: Read) -> bool:
    """Whether leaving it out is usual, or not shown: it then counts only once the file changes."""
    if read.path in folder.graph.producer and read.via != "rules":
        return not read.certain and read.via == "include"
    if read.via == "program" and folder.reads(step).role != "generator":
        return not folder.is_in_project(read.path)
    if read.via == "rules" or (read.via == "include" and not read.certain):
        return True
    return folder.is_installed(read.path)


def _may_be_written(folder: BuildFolder, read: Read) -> bool:
    """A file of the build folder on an unknown program's command line may be one that it writes."""
    if read.path in folder.graph.producer or not folder.is_build_file(read.path):
        return False
    return "/CMakeFiles/" in read.path or (read.via == "argument" and not read.certain)


class Edges:
    """What the graph says of one step."""

    def __init__(self, folder: BuildFolder, step: Step) -> None:
        self._folder, self.step = folder, step
        self._direct = {*step.outputs, *folder.known_inputs(step)}

    def covers(self, path: str) -> bool:
        return path in self._direct or self._folder.resolved(path) in self._resolved

    @cached_property
    def _resolved(self) -> set[str]:
        return set(map(self._folder.resolved, self._direct))

    @cached_property
    def upstream(self) -> set[str]:
        return self._folder.graph.upstream(self.step, ordering=False)

    @cached_property
    def ordered_after(self) -> set[str]:
        return self._folder.graph.upstream(self.step, ordering=True)

    @property
    def awaits_a_rebuild(self) -> bool:
        producer = self._folder.graph.producer
        return any(producer.get(path) in self._folder.pending for path in self.upstream)


def _fault(folder: BuildFolder, edges: Edges, read: Read, changed: bool, passing: bool) -> Fault:
    step, name = edges.step, folder.show(read.path)
    kind, flaw = _diagnosis(folder, edges, read)
    verb = _VERBS.get(read.via, "reads")
    if not read.certain and read.via == "include":
        verb = "may include"
    stale: bool | None = False
    evidence = ""
    if changed:
        is_newer = folder.times.mtime(read.path) > folder.built[step]
        stale = True if is_newer and not passing else None
        evidence = f"{name} changed after the output was made."
    return Fault(
        kind,
        step,
        read.path,
        f"The command for {folder.show(step.output)} {verb} {name}, {flaw}.",
        stale,
        confirmed=read.certain and not changed,
        evidence=evidence,
        passing=passing,
        from_read=True,
        maker=folder.graph.producer.get(read.path),
    )


def _diagnosis(folder: BuildFolder, edges: Edges, read: Read) -> tuple[Kind, str]:
    maker = folder.graph.producer.get(read.path)
    if maker and (maker.recipe or maker.inputs):
        if read.path not in edges.ordered_after:
            return "missing-edge", "which another rule makes, but no edge leads to that rule"
        kind: Kind = "undeclared-tool" if read.via == "program" else "ordering-only"
        return kind, "but has only an ordering edge to it, which never causes a rebuild"
    if read.via == "depfile":
        return "wrong-depfile", "but the relative path in its depfile leads into the build folder"
    if len(edges.step.discovered) and read.via in ("include", "trace"):
        if folder.reads(edges.step).device_passes == "clang":
            return "wrong-depfile", "which its depfile lacks: clang lists the host pass alone"
        return "wrong-depfile", "which neither the rule nor its depfile names"
    return _KINDS.get(read.via, "undeclared-input"), "which the rule does not declare"
