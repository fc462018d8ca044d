"""Carry out a batch of probes on a pool, and record each observation the moment it is made."""

import concurrent.futures
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from gpusleuth import storage
from gpusleuth.bisect.running import kernel_condition
from gpusleuth.bisect.running.slots import SlotChooser, SlotUse
from gpusleuth.bisect.store import Store
from gpusleuth.errors import InputError
from gpusleuth.execute import probe as tasks
from gpusleuth.execute import shipping
from gpusleuth.execute.pool import Pool, Task, WorkerLost
from gpusleuth.git import Repository
from gpusleuth.search import seeds
from gpusleuth.search.actions import Batch, Probe
from gpusleuth.search.entries import Built, Entry, Interrupted, Ran
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.spaces.settings import SEED_PLACEHOLDER
from gpusleuth.testlog.outcome import Outcome
from gpusleuth.workspace.submodules import Module
from gpusleuth.workspace.worktree import Revision

#: The work of one probe. It yields each task with its request, and is sent the reply.
_Lane = Generator[tuple[Task[Any, Any], object], Any, None]


def job_of(store: Store) -> tasks.Job:
    settings = store.settings
    origin = Repository(Path(settings.repository))
    mirror = shipping.mirror_name(origin) if settings.scheduler else None
    return tasks.Job(
        store.name,
        settings.repository,
        settings.recipe,
        settings.pins,
        settings.stages,
        mirror,
        may_trace="shared-files" not in settings.skipped_checks,
    )


class ProbeRunner:
    def __init__(
        self,
        store: Store,
        state: SearchState,
        source: GitSource,
        pool: Pool,
        record: Callable[[Entry], None],
    ) -> None:
        self._store = store
        self._state = state
        self._settings = state.settings
        self._source = source
        self._pool = pool
        self._record = record
        self._job = job_of(store)
        self._numbers = itertools.count(len(state.entries) + 1)
        self.chooser = SlotChooser(state.settings, pool.capacity)
        for number, entry in enumerate(state.entries):
            # The user's checkout was given back since.
            if isinstance(entry, Built) and entry.slot != tasks.IN_PLACE:
                self.chooser.note(number, entry)
        self.chooser.keep_only(pool.workers())

    def run(self, batch: Batch) -> None:
        time.sleep(max(probe.wait_seconds for probe in batch.probes))
        assigned = self.chooser.assign(batch, self._pool.workers())
        self._interleave([(self._probe(probe, use), use.worker) for probe, use in assigned])

    def save_artifacts(self, revisions: tuple[Revision, ...]) -> list[Path]:
        """Copy what each commit's build left into the run's folder, building it if need be."""
        for revision in revisions:
            batch = Batch((Probe(revision, "search", 0, clean=True),), keep=revisions)
            for probe, use in self.chooser.assign(batch, self._pool.workers()):
                self._interleave([(self._probe_for_artifacts(probe, use), use.worker)])
        return [self._artifacts_of(revision) for revision in revisions]

    def _interleave(self, lanes: list[tuple[_Lane, str]]) -> None:
        """A remote worker has one GPU, so it gets one task at a time."""
        per_worker = 1 if self._settings.scheduler else self._pool.capacity
        waiting: deque[tuple[_Lane, str, object]] = deque((*lane, None) for lane in lanes)
        flying: dict[concurrent.futures.Future[Any], tuple[_Lane, str]] = {}
        ready: deque[tuple[_Lane, str, tuple[Task[Any, Any], object]]] = deque()
        while waiting or ready or flying:
            while waiting:
                lane, worker, reply = waiting.popleft()
                try:
                    ready.append((lane, worker, lane.send(reply)))
                except StopIteration:
                    continue
            for lane, worker, (task, request) in [ready.popleft() for _ in range(len(ready))]:
                if Counter(w for _, w in flying.values())[worker] < per_worker:
                    flying[self._pool.submit(task, request, worker=worker)] = (lane, worker)
                else:
                    ready.append((lane, worker, (task, request)))
            done, _ = concurrent.futures.wait(flying, return_when="FIRST_COMPLETED")
            for future in done:
                lane, worker = flying.pop(future)
                try:
                    waiting.append((lane, worker, future.result()))
                except WorkerLost:
                    self._record(Interrupted(worker))

    def _probe(self, probe: Probe, use: SlotUse) -> _Lane:
        built = None
        if not use.is_ready_for(probe):
            built = yield from self._build(probe, use)
        goal = self._settings.goal
        if goal == "build" and probe.runs:
            outcome = (built.failure if built else None) or Outcome(0, 0.0)
            self._note_run(probe, use, outcome, log=built.log if built else "")
        elif goal == "kernel" and probe.runs and use.holds:
            yield from self._examine_kernels(probe, use)
        elif goal != "manual":
            yield from self._test(probe, use)

    def _probe_for_artifacts(self, probe: Probe, use: SlotUse) -> _Lane:
        yield from self._probe(probe, use)
        if use.holds:
            yield from self._copy_artifacts(probe.revision, use)

    def _build(self, probe: Probe, use: SlotUse) -> Generator[Any, Any, Built]:
        revision, use.holds = probe.revision, None
        if self._job.mirror:
            yield from self._ship(revision, self._job.mirror)
        log = self._log_name(revision, "build")
        reply: tasks.BuildReply = yield (
            tasks.build,
            tasks.BuildRequest(
                self._job,
                revision,
                use.slot,
                probe.clean,
                str(self._store.folder / log),
                self._store.other_live_runs() if use.slot != tasks.IN_PLACE else (),
                probe.fresh,
            ),
        )
        _write(reply.files)
        built = Built(
            revision,
            probe.purpose,
            use.worker,
            reply.slot,
            reply.clean,
            reply.seconds,
            reply.failure,
            reply.folder,
            log,
            probe.fresh,
            use.slot if probe.fresh else None,
            reply.notes,
        )
        self.chooser.note(len(self._state.entries), built, use)
        self._record(built)
        return built

    def _ship(self, revision: Revision, mirror: str) -> _Lane:
        origin = self._source.origin
        # The newer end brings the whole range with it, and the pinned files.
        modules = [Module("", origin, self._settings.new), *self._source.modules(revision)[1:]]
        object_format = origin.text("rev-parse", "--show-object-format")
        inquiry = shipping.Inquiry(mirror, object_format, tuple(m.commit for m in modules))
        inventory: shipping.Inventory = yield shipping.take_inventory, inquiry
        for module in modules:
            if module.commit in inventory.lacking:
                for chunk in shipping.chunks_of(module, mirror, inventory.tips):
                    yield shipping.receive, chunk

    def _test(self, probe: Probe, use: SlotUse) -> _Lane:
        test, criterion = self._settings.recipe.test, self._state.criterion
        is_own_check = probe.purpose == "health" and test.health is not None
        for _ in range(probe.runs if use.holds else 0):
            log, seed = self._log_name(probe.revision, "test"), probe.seed
            if seed is None and self._settings.has_seed:
                seed = seeds.draw(self._store.name, log)
            command = (test.health if is_own_check else test.command) or ""
            timeout = self._state.timeout_for(probe)
            reply: tasks.RunReply = yield (
                tasks.run,
                tasks.RunRequest(
                    self._job,
                    probe.revision,
                    use.slot or "",
                    command.replace(SEED_PLACEHOLDER, str(seed)),
                    str(self._store.folder / log),
                    max(timeout or 0, _HEALTH_SECONDS) if is_own_check else timeout,
                    criterion.watched if criterion and probe.purpose != "triage" else None,
                ),
            )
            if reply.outcome is None:
                use.holds = None
                return
            _write(reply.files)
            if self._state.ends_batch(probe, self._note_run(probe, use, reply.outcome, log, seed)):
                return

    def _examine_kernels(self, probe: Probe, use: SlotUse) -> _Lane:
        settings, revision = self._settings, probe.revision
        yield from self._copy_artifacts(revision, use)
        if not use.holds:
            return
        artifacts, at_good_end = self._artifacts_of(revision), self._artifacts_of(settings.good)
        try:
            outcome = kernel_condition.examine(
                artifacts, at_good_end, settings.kernel or "", settings.when or ""
            )
        except InputError as error:
            if probe.purpose == "triage":
                raise
            outcome = Outcome(
                0, 0.0, not_run=error.message.replace(str(artifacts), "the artifacts")
            )
        self._note_run(probe, use, outcome, log="")
        if revision != settings.good:
            storage.remove(artifacts)

    def _copy_artifacts(self, revision: Revision, use: SlotUse) -> _Lane:
        folder = self._artifacts_of(revision)
        storage.remove(folder)
        request = tasks.ArtifactRequest(self._job, revision, use.slot or "", str(folder))
        files = yield tasks.copy_artifacts, request
        if files is None:
            use.holds = None
        _write(files or {})

    def _artifacts_of(self, revision: Revision) -> Path:
        inner = [sha for _, sha in revision.submodules] + [r.commit for r in revision.reverted]
        name = "-".join(sha[:12] for sha in [revision.commit, *inner])
        return self._store.folder / "artifacts" / name

    def _note_run(
        self, probe: Probe, use: SlotUse, outcome: Outcome, log: str, seed: int | None = None
    ) -> Ran:
        ran = Ran(probe.revision, probe.purpose, use.worker, use.clean, outcome, seed, log)
        self._record(ran)
        return ran

    def _log_name(self, revision: Revision, kind: str) -> str:
        """Never one that an earlier part of the run used."""
        names = (f"logs/{number:04}-{revision.sha[:12]}-{kind}.log" for number in self._numbers)
        return next(name for name in names if not (self._store.folder / name).exists())


#: A health command is not the test, so the test's time-out may be too short for it.
_HEALTH_SECONDS = 60.0


def _write(files: tasks.Files) -> None:
    for name, content in files.items():
        storage.write_whole(Path(name), content)
