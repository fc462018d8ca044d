"""Search one space: decide, probe, record, and decide again."""

from gpusleuth.bisect.running.interactive import ask_about, let_stand
from gpusleuth.bisect.running.probes import ProbeRunner
from gpusleuth.bisect.running.progress import Reporter
from gpusleuth.bisect.running.strange_failures import StrangeFailures
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary.summarise import describe_criterion
from gpusleuth.events import Listener
from gpusleuth.execute.pool import Pool
from gpusleuth.search.actions import Action, Batch, Conclusion, Probe
from gpusleuth.search.entries import Entry, Interrupted, ModeSet, RestartedClean, TriageDone
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.search import Search
from gpusleuth.spaces.base import Space
from gpusleuth.spaces.kinds import space_for


def replay(store: Store, space: Space) -> SearchState:
    return SearchState(store.settings.for_search(space), space, store.entries())


class SearchLoop:
    def __init__(self, store: Store, space: Space, pool: Pool, listener: Listener) -> None:
        self._store = store
        self._pool = pool
        self._listener = listener
        self._begin(space)

    def _begin(self, space: Space) -> None:
        store, pool, listener = self._store, self._pool, self._listener
        self.space, self.state = space, replay(store, space)
        self.runner = ProbeRunner(store, self.state, space, pool, self._record)
        self._search = Search(self.state, pool.capacity)
        self._reporter = Reporter(self.state, store.folder, listener)
        self._strange_failures = StrangeFailures(self.state, store.folder, listener)

    def run(
        self, *, interactive: bool | None = None, only_triage: bool = False
    ) -> Conclusion | None:
        """None when the search pauses before its end. `interactive` changes the mode."""
        self._resume(interactive)
        while not (only_triage and self.state.criterion):
            state = self.state
            self._catch_up()
            if state.unreviewed:
                seen = next(iter(state.unreviewed.values()))
                answer = ask_about(state, seen, self._store.folder, self._listener)
                if answer is None:
                    return None
                self._record(answer)
                continue
            if entry := self._strange_failures.next_entry():
                self._record(entry)
                continue
            action = self._search.decide(self.runner.chooser.built(since=state.oldest_usable_build))
            if state.criterion is None and not only_triage and self._has_tried_other_ends(action):
                continue
            if isinstance(action, Conclusion):
                return action
            if isinstance(action, Batch):
                self._run_batch(action)
                continue
            self._record(action)
            self._reporter.warn()
            if isinstance(action, TriageDone) and state.settings.goal != "manual":
                regression = describe_criterion(self._store.settings, state)
                is_known = self._store.settings.earlier is not None
                self._reporter.after_triage("" if is_known else regression, action.criterion.seed)
        return None

    def _has_tried_other_ends(self, action: Action) -> bool:
        """The record stays, so what was seen at the ends that are given up still counts."""
        is_stuck = isinstance(action, Conclusion | RestartedClean)
        step = self.space.other_ends(self.state, is_stuck=is_stuck)
        if isinstance(step, Probe):
            self._run_batch(Batch((step,)))
        elif step:
            self._store.amend(step)
            self._begin(space_for(step))
            if note := self.space.describe_ends(self.state):
                self._listener.note(note)
        return step is not None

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
