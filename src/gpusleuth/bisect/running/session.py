"""Take a stored run as far as it will go: decide, probe, record, and decide again."""

import contextlib
from pathlib import Path

from gpusleuth import storage
from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.running.interactive import ask_about, let_stand
from gpusleuth.bisect.running.kernel_condition import with_relative_sources
from gpusleuth.bisect.running.probes import Prober, job_of
from gpusleuth.bisect.running.timings import remember_timings
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary import summarise
from gpusleuth.bisect.summary.steps import steps_of
from gpusleuth.bisect.summary.warnings import cautions_about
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
    Learned,
    ModeSet,
)
from gpusleuth.search.evidence.state import Ledger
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
        self._ledger = Ledger(store.settings, store.entries())
        self._warned: set[str] = set()
        self._warnings: list[str] = []

    def run(self, *, interactive: bool | None = None) -> BisectResult:
        """The caller holds the run's lock. `interactive` changes the mode."""
        settings = self._settings
        self._take_up(interactive)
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
            prober = Prober(self._store, self._ledger, self._source, pool, self._record)
            conclusion = self._search(prober, pool.capacity)
            kernels = self._wind_up(conclusion, prober, pool) if conclusion else None
        self._listener.progress(Progress("Writing the report"))
        result = summarise.summarise(
            self._store, self._ledger, self._history, conclusion, kernels, self._warnings
        )
        if conclusion:
            self._store.save_result(result, len(self._ledger.entries))
        return result

    def triage(self) -> Criterion | None:
        """Go only as far as learning what tells the two ends apart."""
        with open_pool() as pool:
            prober = Prober(self._store, self._ledger, self._source, pool, self._record)
            try:
                self._search(prober, width=1, until_learned=True)
            finally:
                discard_builds(pool, tasks.DiscardRequest(job_of(self._store)))
        return self._ledger.criterion

    def _tell_of_kept_files(self, notice: str) -> None:
        self._listener.warn(notice)
        self._warnings.append(notice)

    def _take_up(self, interactive: bool | None) -> None:
        ledger = self._ledger
        if ledger.health.checks or ledger.health.unhealthy:
            self._record(Interrupted())
        if interactive is not None and interactive != ledger.interactive:
            self._record(ModeSet(interactive))
        # With nobody to ask, resuming is how the user accepts the suggested verdict.
        for seen in [] if self._listener.can_ask else list(ledger.unreviewed.values()):
            if entry := let_stand(ledger, seen):
                self._record(entry)

    def _record(self, entry: Entry) -> None:
        self._store.append(entry)
        self._catch_up()

    def _catch_up(self) -> None:
        """Another process may have added a mark."""
        for entry in self._store.entries(skip=len(self._ledger.entries)):
            self._ledger.apply(entry)

    def _search(
        self, prober: Prober, width: int, *, until_learned: bool = False
    ) -> Conclusion | None:
        """None when the run pauses before its end."""
        ledger = self._ledger
        search = Search(ledger, self._history, width)
        while not (until_learned and ledger.criterion):
            self._catch_up()
            if ledger.unreviewed:
                seen = next(iter(ledger.unreviewed.values()))
                answer = ask_about(ledger, seen, self._store.folder, self._listener)
                if answer is None:
                    return None
                self._record(answer)
                continue
            action = search.decide(prober.placement.built(since=ledger.oldest_usable_build))
            if isinstance(action, Conclusion):
                return action
            if isinstance(action, Batch):
                self._carry_out(action, prober)
            else:
                self._record(action)
                self._announce(action)
        return None

    def _carry_out(self, batch: Batch, prober: Prober) -> None:
        ledger, first = self._ledger, batch.probes[0]
        commits = ", ".join(probe.revision.sha[:12] for probe in batch.probes)
        activity = f"{_PHASES.get(first.purpose, 'Checking')} {commits}"
        left = self._estimate(batch.builds_left) if batch.builds_left else None
        self._listener.progress(Progress(activity, seconds_left=left))
        known = len(ledger.entries)
        prober.carry_out(batch)
        if any(isinstance(entry, Built) for entry in ledger.entries[known:]):
            if ledger.criterion:
                for step in steps_of(ledger, self._store.folder, since=known):
                    self._listener.note(f"{step.sha[:12]}  {step.verdict:4}  {step.reason}")
            self._warn()

    def _estimate(self, builds: int) -> float:
        """The last builds are those of the proof."""
        ledger, costs = self._ledger, self._ledger.durations.costs()
        runs = builds * ledger.durations.run_count / max(len(ledger.evidence), 1)
        clean = min(builds, _FRESH_BUILDS)
        return (
            clean * ledger.durations.build_seconds(True)
            + (builds - clean) * costs.build
            + runs * costs.run
        )

    def _announce(self, entry: Decision) -> None:
        self._warn()
        if not isinstance(entry, Learned) or self._settings.goal == "manual":
            return
        note, costs = self._listener.note, self._ledger.durations.costs()
        note(f"The regression: {summarise.describe_criterion(self._ledger)}")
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
        for caution in cautions_about(self._ledger):
            if caution not in self._warned:
                self._warned.add(caution)
                self._listener.warn(caution)

    def _wind_up(self, conclusion: Conclusion, prober: Prober, pool: Pool) -> DiffResult | None:
        """Compare the machine code, and delete all builds but the two that show the change."""
        suspects, kernels = conclusion.suspects, None
        remember_timings(self._ledger)
        if suspects is None:
            return None
        pair = (suspects.old[0], suspects.new)
        if conclusion.status == "found" and self._settings.recipe.artifacts:
            self._listener.progress(Progress("Comparing the machine code"))
            kernels = self._compare_kernels(*prober.save_artifacts(pair))
        oldest_first = sorted(prober.placement.seats, key=lambda seat: seat.built_at)
        kept = {seat.holds: seat.slot or "" for seat in oldest_first if seat.holds in pair}.values()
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
        roots = {entry.folder for entry in self._ledger.entries if isinstance(entry, Built)}
        return with_relative_sources(compared, roots)


def discard_builds(pool: Pool, request: tasks.DiscardRequest) -> None:
    for worker in pool.workers():
        with contextlib.suppress(WorkerLost):
            pool.submit(tasks.discard, request, worker=worker).result()
