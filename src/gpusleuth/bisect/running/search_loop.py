"""Search one space: decide, probe, record, and decide again."""

from gpusleuth.bisect.running.interactive import ask_about, let_stand
from gpusleuth.bisect.running.probes import ProbeRunner
from gpusleuth.bisect.running.progress import Reporter
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary.summarise import describe_criterion
from gpusleuth.events import Listener
from gpusleuth.execute.pool import Pool
from gpusleuth.search.actions import Batch, Conclusion
from gpusleuth.search.entries import Entry, Interrupted, ModeSet, TriageDone
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.search import Search
from gpusleuth.spaces.base import Space


def replay(store: Store, space: Space) -> SearchState:
    return SearchState(store.settings.for_search(space), space, store.entries())


class SearchLoop:
    def __init__(self, store: Store, space: Space, pool: Pool, listener: Listener) -> None:
        self.state = replay(store, space)
        self.runner = ProbeRunner(store, self.state, space, pool, self._record)
        self._store = store
        self._listener = listener
        self._search = Search(self.state, pool.capacity)
        self._reporter = Reporter(self.state, store.folder, listener)

    def run(
        self, *, interactive: bool | None = None, only_triage: bool = False
    ) -> Conclusion | None:
        """None when the search pauses before its end. `interactive` changes the mode."""
        state = self.state
        self._resume(interactive)
        while not (only_triage and state.criterion):
            self._catch_up()
            if state.unreviewed:
                seen = next(iter(state.unreviewed.values()))
                answer = ask_about(state, seen, self._store.folder, self._listener)
                if answer is None:
                    return None
                self._record(answer)
                continue
            action = self._search.decide(self.runner.chooser.built(since=state.oldest_usable_build))
            if isinstance(action, Conclusion):
                return action
            if isinstance(action, Batch):
                self._run_batch(action)
                continue
            self._record(action)
            self._reporter.warn()
            if isinstance(action, TriageDone) and state.settings.goal != "manual":
                regression = describe_criterion(self._store.settings, action.criterion)
                self._reporter.after_triage(regression, action.criterion.seed)
        return None

    def _resume(self, interactive: bool | None) -> None:
        state = self.state
        if state.health.checks or state.health.unhealthy:
            self._record(Interrupted())
        if interactive is not None and interactive != state.interactive:
            self._record(ModeSet(interactive))
        if self._listener.can_ask:
            return
        # With nobody to ask, resuming is how the user accepts the suggested verdict.
        for seen in list(state.unreviewed.values()):
            if entry := let_stand(state, seen):
                self._record(entry)

    def _run_batch(self, batch: Batch) -> None:
        first_entry = len(self.state.entries)
        self._reporter.before_batch(batch)
        self.runner.run(batch)
        self._reporter.after_batch(first_entry)

    def _record(self, entry: Entry) -> None:
        self._store.append(entry)
        self._catch_up()

    def _catch_up(self) -> None:
        """Another process may have added a mark."""
        for entry in self._store.entries(skip=len(self.state.entries)):
            self.state.apply(entry)
