"""Rebuild what is stale or suspect, until a new look finds nothing more."""

import os
import shlex
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from gpusleuth import process, storage
from gpusleuth.custody import Custody
from gpusleuth.events import Listener, Progress
from gpusleuth.formats.paths import displayable, is_under
from gpusleuth.safekeeping import Keeper
from gpusleuth.stale.checks.survey import Survey
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.invalidate import deletable, invalidate
from gpusleuth.stale.result import Repair, Unchecked

#: A rebuilt file may make its undeclared readers stale in turn.
MAX_ROUNDS = 8

_GOAL_CHARACTERS_PER_COMMAND = 50_000
#: A compiler cache would give the stale object back. With these it replaces its own copy too.
_RECACHE = {"CCACHE_RECACHE": "1", "SCCACHE_RECACHE": "1", "BUILDCACHE_DISABLE": "1"}


def repair(
    folder: BuildFolder,
    found: Survey,
    look: Callable[[BuildFolder], Survey],
    listener: Listener,
    tell: Callable[[str], None],
) -> Repair:
    """`tell` hears which files were replaced, and where they are kept."""
    custody = Custody(Path(folder.root), "fix")
    for notice in custody.end("Changed since a --fix that was killed", put_back=False):
        tell(notice)
    if _is_wrong(found) or found.doubtful or folder.pending:
        outputs = (output for step in folder.built for output in step.outputs)
        at_risk = [path for path in outputs if not is_under(path, folder.root)]
        # A script may write any file of the source tree.
        if not folder.holds_sources and any(folder.reads(step).unknown for step in folder.built):
            at_risk.append(folder.source_dir)
        custody.begin(map(Path, at_risk))
    try:
        return _repair(folder, found, look, listener, _Mender(Path(folder.root), custody))
    finally:
        for notice in custody.end("--fix replaced", put_back=False):
            tell(notice)


def _repair(
    folder: BuildFolder,
    found: Survey,
    look: Callable[[BuildFolder], Survey],
    listener: Listener,
    mender: "_Mender",
) -> Repair:
    for attempt in range(MAX_ROUNDS):
        # What this fix has just rebuilt is right, even if no rerun can show it.
        doubtful = [step for step in found.doubtful if step.output not in mender.redone]
        can_redo = [step for step in doubtful if folder.reads(step).role != "sub-build"]
        if not (_is_wrong(found) or can_redo or (attempt == 0 and folder.pending)):
            left = [
                Unchecked(displayable(s.output), displayable(found.unchecked[s])) for s in doubtful
            ]
            return mender.outcome(mended=not left, unchecked=left)
        listener.progress(Progress("Rebuilding what is stale"))
        if not mender.mend(folder, found, can_redo):
            break
        folder = BuildFolder(folder.root)
        before, found = found, look(folder)
        if _is_wrong(found) and _signature(found) == _signature(before):
            break
    return mender.outcome(mended=False)


def _is_wrong(found: Survey) -> bool:
    return any(fault.needs_rebuild for fault in found.faults)


def _signature(found: Survey) -> set[str]:
    return {fault.cause for fault in found.faults if fault.needs_rebuild}


class _Mender:
    def __init__(self, root: Path, custody: Custody) -> None:
        space = storage.space_for(root)
        space.mkdir(parents=True, exist_ok=True)
        self._custody = custody
        self._leftovers = Keeper(root)
        self._log = space / "fix.log"
        self._log.unlink(missing_ok=True)
        self._rebuilt: set[str] = set()
        self._removed: list[str] = []
        #: The outputs of the doubtful steps that were run again.
        self.redone: set[str] = set()

    def outcome(self, *, mended: bool, unchecked: Sequence[Unchecked] = ()) -> Repair:
        return Repair(
            mended,
            tuple(map(displayable, sorted(self._rebuilt))),
            tuple(map(displayable, self._removed)),
            str(self._leftovers.folder) if self._removed else None,
            str(self._log) if self._log.exists() else None,
            tuple(unchecked),
        )

    def mend(self, folder: BuildFolder, found: Survey, doubtful: Sequence[Step]) -> bool:
        """Return whether every command passed."""
        faults = [fault for fault in found.faults if fault.needs_rebuild]
        steps = {fault.step for fault in faults if fault.step}
        # Asked before anything is deleted, since the right program may be missing.
        default_build = folder.tool.build_command([])
        leftovers = {f.input for f in faults if f.kind == "leftover-header" and f.input}
        self._set_aside(folder, leftovers)
        configure = folder.graph.configure
        must_configure = configure in doubtful or any(f.needs_configuring for f in faults)
        self.redone.update(step.output for step in doubtful)
        doubtful = [step for step in doubtful if step is not configure]
        # A script that is run while configuring may skip its work when its output is there.
        made = {f.output for f in faults if f.output and f.confirmed}
        configured = deletable(folder, made - folder.graph.producer.keys())
        with self._custody.altering(configured):
            for path in configured:
                os.unlink(path)
        with self._custody.altering([output for step in steps for output in step.outputs]):
            invalidate(folder, steps, delete=True)
        invalidate(folder, doubtful, delete=False)
        steps |= {*doubtful, *folder.pending}
        generators = [step for step in steps if folder.reads(step).role == "generator"]
        affected = steps | folder.graph.downstream(path for s in steps for path in s.outputs)
        commands = _builds(folder, generators) + _builds(folder, _last_steps(folder, affected))
        if must_configure and configure and configure.recipe:
            commands = [["sh", "-c", configure.recipe.command], *commands, default_build]
        passed = all(self._run(folder, command) for command in commands)
        self._rebuilt.update(step.output for step in folder.built if _was_remade(folder, step))
        return passed

    def _set_aside(self, folder: BuildFolder, leftovers: Collection[str]) -> None:
        for path in deletable(folder, leftovers):
            self._leftovers.move(Path(path))
            self._removed.append(path)

    def _run(self, folder: BuildFolder, argv: list[str]) -> bool:
        cwd = Path(folder.root)
        return process.run_shell(shlex.join(argv), log=self._log, cwd=cwd, env=_RECACHE).ok


def _was_remade(folder: BuildFolder, step: Step) -> bool:
    output = step.output
    return os.path.exists(output) and os.stat(output).st_mtime_ns != folder.times.mtime(output)


def _last_steps(folder: BuildFolder, steps: set[Step]) -> list[Step]:
    """Those that were built before and feed no other such step: the rest come with them."""
    built = [step for step in folder.built if step in steps]
    fed = {path for step in built for path in step.inputs}
    return [step for step in built if fed.isdisjoint(step.outputs)]


def _builds(folder: BuildFolder, steps: Collection[Step]) -> list[list[str]]:
    batches: list[list[str]] = []
    file_of = folder.tool.build_file_of
    room = 0
    for goal in sorted(dict.fromkeys(step.goal for step in steps), key=file_of):
        if room < len(goal) or file_of(goal) != file_of(batches[-1][0]):
            batches.append([])
            room = _GOAL_CHARACTERS_PER_COMMAND
        batches[-1].append(goal)
        room -= len(goal) + 3
    return [folder.tool.build_command(batch) for batch in batches]
