"""Carry out a batch of probes on a pool, and record each observation the moment it is made."""

import hashlib
import itertools
import re
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect.running import backtrace, kernel_condition
from gpusleuth.bisect.running.slots import SlotChooser, SlotUse
from gpusleuth.bisect.store import Store
from gpusleuth.errors import InputError
from gpusleuth.execute import probe as tasks
from gpusleuth.execute.pool import Pool
from gpusleuth.execute.scheduling import Gpu, Job, Steps, gpus_for, run_jobs
from gpusleuth.search import seeds
from gpusleuth.search.actions import Batch, Probe
from gpusleuth.search.entries import Built, Entry, Fingerprinted, Interrupted, Ran
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import judge
from gpusleuth.spaces.base import BACKTRACE_LOG, Space
from gpusleuth.spaces.settings import SEED_PLACEHOLDER
from gpusleuth.testlog.input_files import InputFiles
from gpusleuth.testlog.outcome import Outcome
from gpusleuth.workspace.installing import logins
from gpusleuth.workspace.setup import Setup

#: A health command is not the test, so the test's time-out may be too short for it.
_HEALTH_SECONDS = 60.0
_LONGEST_LABEL_IN_A_NAME = 40


def job_of(store: Store, space: Space) -> tasks.Job:
    settings = store.settings
    is_remote = settings.scheduler is not None
    return tasks.Job(
        store.name,
        settings.repository,
        settings.recipe,
        settings.overlay,
        settings.stages,
        is_remote=is_remote,
        mirror=space.mirror() if is_remote else None,
        working_folder=None
        if space.has_checkout
        else settings.working_folder or settings.repository,
        may_trace="shared-files" not in settings.skipped_checks,
    )


class ProbeRunner:
    def __init__(
        self,
        store: Store,
        state: SearchState,
        space: Space,
        pool: Pool,
        record: Callable[[Entry], None],
    ) -> None:
        self._store = store
        self._state = state
        self._settings = store.settings
        self._space = space
        self._pool = pool
        self._gpus = [] if self._settings.scheduler else gpus_for(self._settings.jobs)
        self._record = record
        self._job = job_of(store, space)
        self._numbers = itertools.count(len(state.entries) + 1)
        self.chooser = SlotChooser(state.settings, pool.capacity)
        for number, entry in enumerate(state.entries):
            # The user's checkout was given back since.
            if isinstance(entry, Built) and entry.slot != tasks.IN_PLACE:
                self.chooser.note(number, entry)
        self.chooser.keep_only(pool.workers())
        self._variants = {e.point: e.variant for e in state.entries if isinstance(e, Built)}

    def run(self, batch: Batch) -> None:
        time.sleep(max(probe.wait_seconds for probe in batch.probes))
        if batch.probes[0].purpose == "search":
            self._fingerprint_ends()
        assigned = self.chooser.assign(batch, self._pool.workers())
        jobs = [Job(self._probe(probe, use), use.worker) for probe, use in assigned]
        # A difference between two GPUs must not pass for one between the probes.
        self._run_jobs(jobs, self._gpus[:1] if batch.together else self._gpus)

    def save_artifacts(self, points: tuple[Point, ...]) -> list[Path]:
        """Copy what each point's build left into the run's folder, building it if need be."""
        for point in points:
            batch = Batch((Probe(point, "search", 0, clean=True),), keep=points)
            for probe, use in self.chooser.assign(batch, self._pool.workers()):
                self._run_jobs([Job(self._probe_for_artifacts(probe, use), use.worker)], self._gpus)
        return [self._artifacts_of(point) for point in points]

    def save_backtrace(self, crash: Ran) -> None:
        """Where the point's build is still there. What this run shows is no evidence."""
        command = self._settings.recipe.test.command or ""
        command = backtrace.under_gdb(command.replace(SEED_PLACEHOLDER, str(crash.seed)))

        def steps(use: SlotUse) -> Steps:
            log = str(self._store.folder / BACKTRACE_LOG)
            seconds = backtrace.SECONDS_TO_START + 10 * crash.outcome.seconds
            setup, job = self._setup(crash.point), replace(self._job, may_trace=False)
            reply = yield (
                tasks.run,
                tasks.RunRequest(job, setup, use.slot or "", command, log, seconds),
            )
            _write(reply.files)

        holders = [use for use in self.chooser.uses if use.holds == crash.point]
        if use := max(holders, key=lambda use: use.built_at, default=None):
            self._run_jobs([Job(steps(use), use.worker)], self._gpus)

    def _run_jobs(self, jobs: list[Job], gpus: list[Gpu]) -> None:
        run_jobs(
            self._pool, jobs, gpus=gpus, on_lost=lambda worker: self._record(Interrupted(worker))
        )

    def _probe(self, probe: Probe, use: SlotUse) -> Steps:
        built = None
        if not use.is_ready_for(probe):
            built = yield from self._build_with_verdict(probe, use)
        goal = self._settings.goal
        if goal == "build" and probe.runs:
            outcome = (built.failure if built else None) or Outcome(0, 0.0)
            self._note_run(probe, use, outcome, log=built.log if built else "")
        elif goal == "kernel" and probe.runs and use.holds:
            yield from self._examine_kernels(probe, use)
        elif goal != "manual":
            if built and probe.purpose == "search" and self._lacks_fingerprint(use):
                yield from self._fingerprint(probe.point, use)
                if self._state.tested_equal_of(probe.point):
                    return
            yield from self._test(probe, use)

    def _setup(self, point: Point) -> Setup:
        return self._space.setups(point)[self._variants.get(point, 0)]

    def _build_with_verdict(self, probe: Probe, use: SlotUse) -> Generator[Any, Any, Built]:
        """Each way to prepare the point is tried in turn, unless one has given a verdict."""
        point, last = probe.point, len(self._space.setups(probe.point)) - 1
        has_verdict = any(self._gives_verdict(ran.outcome) for ran in self._state.runs_at(point))
        for variant in [self._variants.get(point, 0)] if has_verdict else range(last + 1):
            self._variants[point] = variant
            built = yield from self._build(probe, use)
            if has_verdict or variant == last:
                break
            if built.failure or self._settings.goal not in ("test", "metric"):
                is_judged = built.failure and self._settings.goal == "build"
                if not built.failure or (is_judged and self._gives_verdict(built.failure)):
                    break
            elif self._gives_verdict((yield from self._run_once(probe, use))[0].outcome):
                break
        self._record(built)
        return built

    def _gives_verdict(self, outcome: Outcome | None) -> bool:
        criterion = self._state.criterion or self._settings.earlier
        if outcome is None or criterion is None:
            return outcome is None or outcome.succeeded
        return judge(outcome, criterion).verdict != "skip"

    def _lacks_fingerprint(self, use: SlotUse) -> bool:
        state = self._state
        return state.may_compare_builds and use.holds not in (None, *state.inputs.digests)

    def _fingerprint_ends(self) -> None:
        """Only now is it known what the test looks at, and the next build may replace either."""
        for end in (self._state.settings.old, self._state.settings.new):
            for use in self.chooser.uses:
                if use.holds == end and self._lacks_fingerprint(use):
                    self._run_jobs([Job(self._fingerprint(end, use), use.worker)], self._gpus)

    def _fingerprint(self, point: Point, use: SlotUse) -> Steps:
        looked_at = tuple(sorted(self._state.inputs.looked_at))
        setup = self._setup(point)
        request = tasks.FingerprintRequest(self._job, setup, use.slot or "", looked_at)
        if digest := (yield tasks.fingerprint, request):
            self._record(Fingerprinted(point, digest))

    def _probe_for_artifacts(self, probe: Probe, use: SlotUse) -> Steps:
        yield from self._probe(probe, use)
        if use.holds:
            yield from self._copy_artifacts(probe.point, use)

    def _build(self, probe: Probe, use: SlotUse) -> Generator[Any, Any, Built]:
        point, use.holds = probe.point, None
        if self._job.is_remote:
            yield from self._space.ship(point)
        log, setup = self._log_name(point, "build"), self._setup(point)
        reply: tasks.BuildReply = yield (
            tasks.build,
            tasks.BuildRequest(
                self._job,
                setup,
                use.slot,
                probe.clean,
                str(self._store.folder / log),
                self._store.other_live_runs() if use.slot != tasks.IN_PLACE else (),
                probe.fresh,
                logins.known() if setup.packages else logins.NO_LOGINS,
            ),
        )
        _write(reply.files)
        built = Built(
            point,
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
            self._variants[point],
        )
        self.chooser.note(len(self._state.entries), built, use)
        return built

    def _test(self, probe: Probe, use: SlotUse) -> Steps:
        for _ in range(probe.runs if use.holds else 0):
            reply, log, seed = yield from self._run_once(probe, use)
            if reply.outcome is None:
                use.holds = None
                return
            ran = self._note_run(probe, use, reply.outcome, log, seed, reply.inputs)
            if self._state.ends_batch(probe, ran):
                return

    def _run_once(
        self, probe: Probe, use: SlotUse
    ) -> Generator[Any, Any, tuple[tasks.RunReply, str, int | None]]:
        """With the name of its log, and its seed. Nothing is recorded."""
        test, criterion = self._settings.recipe.test, self._state.criterion
        is_own_check = probe.purpose == "health" and test.health is not None
        log, seed = self._log_name(probe.point, "test"), probe.seed
        if seed is None and self._settings.has_seed:
            seed = seeds.draw(self._store.name, log)
        command = (test.health if is_own_check else test.command) or ""
        timeout = self._state.timeout_for(probe)
        reply: tasks.RunReply = yield (
            tasks.run,
            tasks.RunRequest(
                self._job,
                self._setup(probe.point),
                use.slot or "",
                command.replace(SEED_PLACEHOLDER, str(seed)),
                str(self._store.folder / log),
                max(timeout or 0, _HEALTH_SECONDS) if is_own_check else timeout,
                criterion.names_of_interest if criterion and probe.purpose != "triage" else None,
                self._wants_inputs(probe),
            ),
        )
        _write(reply.files)
        return reply, log, seed

    def _wants_inputs(self, probe: Probe) -> bool:
        is_new = probe.point not in self._state.inputs.traced
        return self._space.has_checkout and probe.purpose == "triage" and is_new

    def _examine_kernels(self, probe: Probe, use: SlotUse) -> Steps:
        settings, point = self._settings, probe.point
        yield from self._copy_artifacts(point, use)
        if not use.holds:
            return
        artifacts, at_good_end = (
            self._artifacts_of(point),
            self._artifacts_of(self._state.settings.good),
        )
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
        if point != self._state.settings.good:
            storage.remove(artifacts)

    def _copy_artifacts(self, point: Point, use: SlotUse) -> Steps:
        folder = self._artifacts_of(point)
        storage.remove(folder)
        request = tasks.ArtifactRequest(self._job, self._setup(point), use.slot or "", str(folder))
        files = yield tasks.copy_artifacts, request
        if files is None:
            use.holds = None
        _write(files or {})

    def _artifacts_of(self, point: Point) -> Path:
        name = hashlib.sha256(repr(point).encode()).hexdigest()[:16]
        return self._store.folder / "artifacts" / name

    def _note_run(
        self,
        probe: Probe,
        use: SlotUse,
        outcome: Outcome,
        log: str,
        seed: int | None = None,
        inputs: InputFiles | None = None,
    ) -> Ran:
        ran = Ran(probe.point, probe.purpose, use.worker, use.clean, outcome, seed, log, inputs)
        self._record(ran)
        return ran

    def _log_name(self, point: Point, kind: str) -> str:
        """Never one that an earlier part of the run used."""
        label = re.sub(r"[^\w.+-]+", "_", self._space.label(point), flags=re.ASCII)
        label = label[-_LONGEST_LABEL_IN_A_NAME:]
        names = (f"logs/{number:04}-{label}-{kind}.log" for number in self._numbers)
        return next(name for name in names if not (self._store.folder / name).exists())


def _write(files: tasks.Files) -> None:
    for name, content in files.items():
        storage.write_whole(Path(name), content)
