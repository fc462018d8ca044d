"""Take a stored run as far as it will go: decide, probe, record, and decide again."""

import contextlib
from pathlib import Path

from gpusleuth import storage
from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.running.interactive import ask_about, let_stand
from gpusleuth.bisect.running.kernel_condition import with_relative_sources
from gpusleuth.bisect.running.probes import ProbeRunner, job_of
from gpusleuth.bisect.running.timings import remember_timings
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary import summarise
from gpusleuth.bisect.summary.steps import steps_of
from gpusleuth.bisect.summary.warnings import on_record
from gpusleuth.diff.result import DiffResult
from gpusleuth.errors import GpusleuthError
from gpusleuth.events import Listener, Progress
from gpusleuth.execute import probe as tasks
from gpusleuth.execute.pool import Pool, WorkerLost, open_pool
from gpusleuth.search.actions import Batch, Conclusion
from gpusleuth.search.entries import (
    Built,
    Decision,
    Entry,
    Interrupted,
    ModeSet,
    TriageDone,
)
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.search import Search
from gpusleuth.search.verdicts.judge import Criterion
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.units import count, duration
from gpusleuth.workspace import in_place

_PHASES = {
    "search": "Testing",
    "confirm": "Proving on a fresh build of",
    "revert": "Checking what explains the bad end at",
    "health": "Health check at",
    "control": "Checking the machine at",
}
#: The culprit, its parent, and the bad end with the culprit reverted.
_FRESH_BUILDS = 3
_REGIONS_SHOWN = 3


class Session:
    def __init__(self, store: Store, listener: Listener) -> None:
        self._store = store
        self._settings = store.settings
        self._listener = listener
        self._source = GitSource(store.settings)
        self._history = self._source.history()
        self._state = SearchState(store.settings, store.entries())
        self._warned: set[str] = set()
        self._warnings: list[str] = []

    def run(self, *, interactive: bool | None = None) -> BisectResult:
        """The caller holds the run's lock. `interactive` changes the mode."""
        settings = self._settings
        self._resume(interactive)
        with contextlib.ExitStack() as stack:
            in_place.recover(self._source.origin, self._tell_of_kept_files)
            if settings.in_place:
                build_dirs = [s.build_dir for s in settings.recipe.stages if s.build_dir]
                loan = in_place.borrowed(self._source.origin, self._tell_of_kept_files, build_dirs)
                stack.enter_context(loan)
            pool = stack.enter_context(
                open_pool(
                    jobs=settings.jobs, scheduler=settings.scheduler, resource=settings.resource
                )
            )
            runner = ProbeRunner(self._store, self._state, self._source, pool, self._record)
            conclusion = self._search(runner, pool.capacity)
            kernels = self._finish(conclusion, runner, pool) if conclusion else None
        self._listener.progress(Progress("Writing the report"))
        result = summarise.summarise(
            self._store, self._state, self._history, conclusion, kernels, self._warnings
        )
        if conclusion:
            self._store.save_result(result, len(self._state.entries))
        return result

    def triage(self) -> Criterion | None:
        """Go only as far as learning what tells the two ends apart."""
        with open_pool() as pool:
            runner = ProbeRunner(self._store, self._state, self._source, pool, self._record)
            try:
                self._search(runner, width=1, until_learned=True)
            finally:
                discard_builds(pool, tasks.DiscardRequest(job_of(self._store)))
        return self._state.criterion

    def _tell_of_kept_files(self, notice: str) -> None:
        self._listener.warn(notice)
        self._warnings.append(notice)

    def _resume(self, interactive: bool | None) -> None:
        state = self._state
        if state.health.checks or state.health.unhealthy:
            self._record(Interrupted())
        if interactive is not None and interactive != state.interactive:
            self._record(ModeSet(interactive))
        # With nobody to ask, resuming is how the user accepts the suggested verdict.
        for seen in [] if self._listener.can_ask else list(state.unreviewed.values()):
            if entry := let_stand(state, seen):
                self._record(entry)

    def _record(self, entry: Entry) -> None:
        self._store.append(entry)
        self._catch_up()

    def _catch_up(self) -> None:
        """Another process may have added a mark."""
        for entry in self._store.entries(skip=len(self._state.entries)):
            self._state.apply(entry)

    def _search(
        self, runner: ProbeRunner, width: int, *, until_learned: bool = False
    ) -> Conclusion | None:
        """None when the run pauses before its end."""
        state = self._state
        search = Search(state, self._history, width)
        while not (until_learned and state.criterion):
            self._catch_up()
            if state.unreviewed:
                seen = next(iter(state.unreviewed.values()))
                answer = ask_about(state, seen, self._store.folder, self._listener)
                if answer is None:
                    return None
                self._record(answer)
                continue
            action = search.decide(runner.chooser.built(since=state.oldest_usable_build))
            if isinstance(action, Conclusion):
                return action
            if isinstance(action, Batch):
                self._run_batch(action, runner)
            else:
                self._record(action)
                self._announce(action)
        return None

    def _run_batch(self, batch: Batch, runner: ProbeRunner) -> None:
        state, first = self._state, batch.probes[0]
        commits = ", ".join(probe.revision.sha[:12] for probe in batch.probes)
        activity = f"{_PHASES.get(first.purpose, 'Checking')} {commits}"
        left = self._estimate(batch.builds_left) if batch.builds_left else None
        self._listener.progress(Progress(activity, seconds_left=left))
        known = len(state.entries)
        runner.run(batch)
        if any(isinstance(entry, Built) for entry in state.entries[known:]):
            if state.criterion:
                for step in steps_of(state, self._store.folder, since=known):
                    self._listener.note(f"{step.sha[:12]}  {step.verdict:4}  {step.reason}")
            self._warn()

    def _estimate(self, builds: int) -> float:
        """The last builds are those of the proof."""
        state, costs = self._state, self._state.durations.costs()
        runs = builds * state.durations.run_count / max(len(state.evidence), 1)
        clean = min(builds, _FRESH_BUILDS)
        return (
            clean * state.durations.build_seconds(True)
            + (builds - clean) * costs.build
            + runs * costs.run
        )

    def _announce(self, entry: Decision) -> None:
        self._warn()
        if not isinstance(entry, TriageDone) or self._settings.goal == "manual":
            return
        note, costs = self._listener.note, self._state.durations.costs()
        note(f"The regression: {summarise.describe_criterion(self._state)}")
        if entry.criterion.seed is not None:
            note(
                f"Seed {entry.criterion.seed} fails at the bad end and passes at the good: pinned."
            )
        builds = len(self._history.narrowed.points).bit_length() + _FRESH_BUILDS
        note(
            f"A build took {duration(costs.build)} and a run {duration(costs.run)}: "
            f"about {duration(self._estimate(builds))} for up to {count(builds, 'more build')}."
        )

    def _warn(self) -> None:
        for warning in on_record(self._state):
            if warning not in self._warned:
                self._warned.add(warning)
                self._listener.warn(warning)

    def _finish(self, conclusion: Conclusion, runner: ProbeRunner, pool: Pool) -> DiffResult | None:
        """Compare the machine code, and delete all builds but the two that show the change."""
        answer, kernels = conclusion.answer, None
        remember_timings(self._state)
        if answer is None:
            return None
        pair = (answer.old[0], answer.new)
        if conclusion.status == "found" and self._settings.recipe.artifacts:
            self._listener.progress(Progress("Comparing the machine code"))
            kernels = self._compare_kernels(*runner.save_artifacts(pair))
        oldest_first = sorted(runner.chooser.uses, key=lambda use: use.built_at)
        kept = {use.holds: use.slot or "" for use in oldest_first if use.holds in pair}.values()
        discard_builds(pool, tasks.DiscardRequest(job_of(self._store), (*kept, tasks.IN_PLACE)))
        return kernels

    def _compare_kernels(self, before: Path, after: Path) -> DiffResult | None:
        from gpusleuth.diff.files import diff_files

        if not (before.exists() and after.exists()):
            self._warnings.append("No kernel diff: a build left no file that --artifact matches.")
            return None
        dumps = self._store.folder / "dumps"
        storage.remove(dumps)
        try:
            compared = diff_files(before, after, top=_REGIONS_SHOWN, dumps=dumps)
        except GpusleuthError as error:
            self._warnings.append(f"No kernel diff: {error.message} {error.remedy}".strip())
            return None
        roots = {entry.folder for entry in self._state.entries if isinstance(entry, Built)}
        return with_relative_sources(compared, roots)


def discard_builds(pool: Pool, request: tasks.DiscardRequest) -> None:
    for worker in pool.workers():
        with contextlib.suppress(WorkerLost):
            pool.submit(tasks.discard, request, worker=worker).result()
