"""Keep an incremental build right while a worktree moves from commit to commit."""

import contextlib
import json
import os
from collections.abc import Collection
from itertools import filterfalse
from pathlib import Path

from gpusleuth import storage
from gpusleuth.custody import Custody
from gpusleuth.formats.paths import is_under, name_of
from gpusleuth.stale.checks import configure, contents, doubts, globs, probes
from gpusleuth.stale.checks.leftovers import hidden_by, unowned_headers
from gpusleuth.stale.checks.survey import survey
from gpusleuth.stale.checks.undeclared import Edges, possible_reads
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.invalidate import deletable, invalidate, request_configure

_COMMANDS_FILE = ".gpusleuth-commands.json"


def refresh(
    build_dir: Path,
    changed: Collection[Path],
    custody: Custody | None = None,
    *,
    may_delete: bool = True,
) -> list[str]:
    """Have the next ordinary build redo what it would wrongly keep, now that `changed` changed.

    It builds nothing, and returns the paths that it invalidated or removed. A folder of the
    user's needs a `custody`.
    """
    folder = BuildFolder(build_dir, may_preprocess=False)
    paths = {p for path in changed for p in (str(path), folder.spelled(os.path.realpath(path)))}
    faults = [fault for fault in survey(folder).faults if fault.needs_rebuild]
    leftovers = [f.input for f in faults if f.kind == "leftover-header" and f.stale and f.input]
    leftovers += [f.step.output for f in faults if f.kind == "leftover-member" and f.step]
    steps = {fault.step for fault in faults if fault.step and fault.kind != "leftover-header"}
    if paths:
        steps.update(step for step in folder.built if doubts.unknown_reads(folder, step))
        steps.update(probes.examine(folder)[1])
        steps |= _with_shorter_lists(folder, paths)
        steps |= _with_other_commands(folder, may_record=custody is None)
        steps |= _affected_unseen(folder, paths, steps)
    if not paths.isdisjoint(folder.graph.configure_inputs):
        # The new build file may give an archive fewer members.
        leftovers += [step.output for step in folder.built if contents.members_given(folder, step)]
    removed = deletable(folder, {*leftovers, *_headers_in_the_way(folder, paths)})
    if not may_delete and not folder.cmake:
        removed = []
    is_outdated = removed or any(fault.needs_configuring for fault in faults)
    must_configure = folder.graph.configure and (is_outdated or _must_configure(folder, paths))
    touched = {step.output for step in steps}.union(removed)
    altered = {*removed, f"{folder.root}/.ninja_log", f"{folder.root}/CMakeCache.txt"}
    # Under Ninja the outputs can stay, so that a generator which changes nothing rebuilds nothing.
    is_make = folder.tool.name == "make"
    if is_make:
        altered.update(output for step in steps for output in step.outputs)
    with custody.altering(altered) if custody else contextlib.nullcontext():
        invalidate(folder, steps, delete=is_make and may_delete)
        for path in removed:
            Path(path).unlink(missing_ok=True)
        if must_configure:
            touched.add(request_configure(folder))
    return sorted(touched)


def caches_nvcc(build_dir: Path) -> bool:
    """Whether a step runs nvcc through a cache, which may answer with another commit's code."""
    folder = BuildFolder(build_dir, may_preprocess=False)
    commands = (s for s in folder.graph.commands if s.recipe and "nvcc" in s.recipe.command)
    return any(folder.reads(step).launcher for step in commands)


def _with_other_commands(folder: BuildFolder, *, may_record: bool) -> set[Step]:
    """Make does not remember commands, so in a private folder we do, from one move to the next."""
    record = Path(folder.root, _COMMANDS_FILE)
    varying = {s: s.recipe.command for s in folder.graph.commands if s.recipe and s.varies}
    known = json.loads(record.read_text()) if may_record and record.exists() else {}
    if may_record and varying:
        storage.write_whole(record, json.dumps({s.output: c for s, c in varying.items()}).encode())
    return {
        s for s, command in varying.items() if s in folder.built and known.get(s.output) != command
    }


def _with_shorter_lists(folder: BuildFolder, changed: set[str]) -> set[Step]:
    """Make does not notice that a `$(wildcard)` has lost a file."""
    if not folder.graph.unwatched_rules or all(map(os.path.exists, changed)):
        return set()
    return {step for step in folder.built if folder.reads(step).role != "compile"}


def _affected_unseen(folder: BuildFolder, changed: set[str], redone: set[Step]) -> set[Step]:
    """The steps with an unwatched read of something that changed, or that the build will change."""
    graph = folder.graph
    # This graph is the old one, and the new one may lack any of its edges.
    trusts_edges = changed.isdisjoint(graph.configure_inputs)
    unwatched = {step: _unwatched(folder, step, trusts_edges) for step in folder.built}
    affected: set[Step] = set()
    while True:
        changing = changed.union(*(step.outputs for step in redone | affected | folder.pending))
        changing.update(*(step.outputs for step in graph.downstream(changing)))
        found = {step for step, paths in unwatched.items() if not paths.isdisjoint(changing)}
        if found <= affected:
            return affected
        affected |= found


def _unwatched(folder: BuildFolder, step: Step, trusts_edges: bool) -> set[str]:
    reads = folder.reads(step)
    paths = {r.path for r in possible_reads(folder, step) if not folder.is_installed(r.path)}
    if not trusts_edges and reads.role != "compile":
        paths.update(folder.known_inputs(step) if reads.role == "generator" else ())
    elif paths:
        paths = set(filterfalse(Edges(folder, step).covers, paths))
    return paths | reads.absent


def _headers_in_the_way(folder: BuildFolder, changed: set[str]) -> list[str]:
    """Generated headers that would hide a source file, should this commit lack their rule."""
    graph = folder.graph
    generated = [path for path in graph.headers if path in graph.producer and path not in changed]
    generated += unowned_headers(folder) if folder.cmake else ()
    names = {name_of(path) for path in changed if os.path.exists(path)}
    found = [path for path in generated if name_of(path) in names]
    if not changed.isdisjoint(graph.configure_inputs):
        steps, headers = graph.mentions_of(filter(os.path.isfile, generated))
        reader_of = dict(zip(headers.tolist(), steps.tolist(), strict=True))
        pairs = ((graph.headers[header], graph.steps[step]) for header, step in reader_of.items())
        found += [
            header for header, step in pairs if step.recipe and hidden_by(folder, step, header)
        ]
    return found


def _must_configure(folder: BuildFolder, changed: set[str]) -> bool:
    if changed and configure.doubt(folder):
        return True
    if not folder.cmake:
        return False
    known = folder.graph.consumers
    moved = [path for path in changed if (path in known) != os.path.exists(path)]
    if any(g.may_match(path) for g in globs.unchecked_globs(folder.cmake) for path in moved):
        return True
    read = [taken.path for taken in configure.taken(folder.cmake)]
    return any(is_under(path, word) for word in read for path in changed)
