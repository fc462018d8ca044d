"""Take a stored run as far as it will go, and write its result."""

import contextlib
from pathlib import Path

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect.amending import describe_edited_recipe
from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.running.backtrace import has_crashed
from gpusleuth.bisect.running.probes import job_of
from gpusleuth.bisect.running.search_loop import SearchLoop
from gpusleuth.bisect.running.timings import remember_timings
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary.summarise import search_end, summarise
from gpusleuth.diff.result import DiffResult
from gpusleuth.diff.sources import with_relative_sources
from gpusleuth.errors import GpusleuthError
from gpusleuth.events import Listener, Progress
from gpusleuth.execute import probe as tasks
from gpusleuth.execute.pool import Pool, WorkerLost
from gpusleuth.execute.scheduling import open_pool
from gpusleuth.search.actions import Conclusion
from gpusleuth.search.entries import Built
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Criterion
from gpusleuth.spaces.base import BACKTRACE_LOG, Space
from gpusleuth.spaces.commits.likely_cause import has_stack
from gpusleuth.spaces.settings import Settings
from gpusleuth.testlog.read_outcome import edges_of

_REGIONS_SHOWN = 3
_MOST_BYTES_COMPARED_UNASKED = 200_000_000


class Session:
    """The caller holds the run's lock."""

    def __init__(self, store: Store, space: Space, listener: Listener) -> None:
        self._store = store
        self._settings = store.settings
        self._space = space
        self._listener = listener
        self._warnings: list[str] = []

    def run(self, *, interactive: bool | None = None) -> BisectResult:
        """`interactive` changes the mode."""
        settings, store, space = self._settings, self._store, self._space
        space.recover(self._warn)
        if not store.earlier_searches() and (notice := describe_edited_recipe(settings)):
            self._warn(notice)
        opened = open_pool(
            jobs=settings.jobs, scheduler=settings.scheduler, resource=settings.resource
        )
        with space.in_use(self._warn), opened as pool:
            loop = SearchLoop(store, space, pool, self._listener)
            conclusion = loop.run(interactive=interactive)
            space = self._space = loop.space
            self._settings = store.settings
            kernels = self._finish(loop, conclusion, pool) if conclusion else None
        if conclusion:
            store.set_further_searches(self._next_searches(loop.state, conclusion, kernels))
        result = summarise(store, loop.state, space, conclusion, kernels, self._warnings)
        if conclusion:
            store.save_result(result, len(loop.state.entries))
        return result

    def triage(self) -> Criterion | None:
        """Go only as far as learning what tells the two ends apart."""
        with open_pool() as pool:
            loop = SearchLoop(self._store, self._space, pool, self._listener)
            try:
                loop.run(only_triage=True)
            finally:
                discard_builds(pool, tasks.DiscardRequest(job_of(self._store, self._space)))
        return loop.state.criterion

    def _next_searches(
        self, state: SearchState, conclusion: Conclusion, kernels: DiffResult | None
    ) -> list[Settings]:
        try:
            if conclusion.status == "ambiguous" and conclusion.answer:
                end = search_end(self._store, state, conclusion, conclusion.answer, kernels)
                if again := self._space.search_again(end):
                    return [again]
            if conclusion.status != "found" or conclusion.answer is None:
                return list(self._space.searches_instead(conclusion.status))
            end = search_end(self._store, state, conclusion, conclusion.answer, kernels)
            wanted = self._space.next_searches(end)
        except GpusleuthError as error:
            self._warn(f"The search goes no further: {error.message} {error.remedy}".strip())
            return []
        # A number is compared between each search's own ends, so only a failure carries over.
        earlier = state.criterion if self._settings.goal == "test" else None
        return [replace(s, earlier=earlier) if s.goal == "test" else s for s in wanted]

    def _warn(self, notice: str) -> None:
        self._listener.warn(notice)
        self._warnings.append(notice)

    def _finish(self, loop: SearchLoop, conclusion: Conclusion, pool: Pool) -> DiffResult | None:
        """Compare the machine code, and delete all builds but the two that show the change."""
        answer, kernels = conclusion.answer, None
        remember_timings(self._settings, loop.state.durations)
        if answer is None:
            return None
        pair = (answer.old[0], answer.new)
        if conclusion.status == "found" and self._space.has_checkout:
            self._take_backtrace(loop, pair[0] if self._settings.find_fix else pair[1])
        may_have_code = self._settings.recipe.artifacts or self._space.may_hold_device_code
        if conclusion.status == "found" and may_have_code:
            kernels = self._compare_kernels(*loop.runner.save_artifacts(pair))
        if kernels:
            roots = {entry.folder for entry in loop.state.entries if isinstance(entry, Built)}
            kernels = with_relative_sources(kernels, roots)
        oldest_first = sorted(loop.runner.chooser.uses, key=lambda use: use.built_at)
        latest = {use.holds: use.slot or "" for use in oldest_first if use.holds in pair}
        earlier = (search.saved_result() for search in self._store.earlier_searches())
        theirs = [Path(b.path).parent.name for result in earlier if result for b in result.kept]
        kept = (*latest.values(), *theirs, tasks.IN_PLACE)
        discard_builds(pool, tasks.DiscardRequest(job_of(self._store, self._space), kept))
        return kernels

    def _take_backtrace(self, loop: SearchLoop, failing: Point) -> None:
        folder, failure = self._store.folder, loop.state.last_failure(failing)
        storage.remove(folder / BACKTRACE_LOG)
        if failure and has_crashed(failure) and not has_stack(edges_of(folder / failure.log)):
            self._listener.progress(Progress("Taking a backtrace"))
            loop.runner.save_backtrace(failure)

    def _compare_kernels(self, before: Path, after: Path) -> DiffResult | None:
        from gpusleuth.diff.files import diff_files

        if not self._settings.recipe.artifacts:
            if not (before.exists() and after.exists()):
                return None
            if storage.bytes_under(after) > _MOST_BYTES_COMPARED_UNASKED:
                self._warnings.append(
                    "No kernel diff: the package's device code is large. To compare it, run "
                    f"`gpusleuth diff {before} {after} --kernel PATTERN`."
                )
                return None
        if not (before.exists() and after.exists()):
            self._warnings.append("No kernel diff: a build left no file that --artifact matches.")
            return None
        self._listener.progress(Progress("Comparing the machine code"))
        dumps = self._store.folder / "dumps"
        storage.remove(dumps)
        try:
            return diff_files(before, after, top=_REGIONS_SHOWN, dumps=dumps)
        except GpusleuthError as error:
            self._warnings.append(f"No kernel diff: {error.message} {error.remedy}".strip())
            return None


def discard_builds(pool: Pool, request: tasks.DiscardRequest) -> None:
    for worker in pool.workers():
        with contextlib.suppress(WorkerLost):
            pool.submit(tasks.discard, request, worker=worker).result()
