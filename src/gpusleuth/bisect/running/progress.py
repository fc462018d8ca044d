"""Tell the user what a search is doing, and how long it may take."""

from collections.abc import Callable
from pathlib import Path

from gpusleuth.bisect.summary import warnings
from gpusleuth.bisect.summary.steps import WARM_UP_ONLY, count_steps, steps_of
from gpusleuth.events import Listener, Progress
from gpusleuth.search.actions import Batch
from gpusleuth.search.entries import Built
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.triage import RUNS_TO_SEE_A_FAILURE
from gpusleuth.units import count, duration, short_id

_ACTIVITIES = {
    "search": "Testing",
    "confirm": "Proving on a fresh build of",
    "revert": "Checking the revert at",
    "health": "Health check at",
    "control": "Checking the machine at",
}
_LOOKING_FOR_FAILURE = (
    "The bad end passed. In case the failure is rare, the test runs there up to "
    f"{RUNS_TO_SEE_A_FAILURE} times. If it should always fail, press Ctrl+C and check --test."
)
#: The culprit, its parent, and the bad end with the culprit reverted.
_FRESH_BUILDS = 3
#: One short stretch of broken commits often takes two steps to get past.
_SKIPS_OF_A_TREND = 3


class Reporter:
    def __init__(self, state: SearchState, folder: Path, listener: Listener) -> None:
        self._state = state
        self._folder = folder
        self._listener = listener
        self._said: set[str] = set()
        self._has_warned_of_skips = False
        #: Where the builds begin that have no verdict yet. A benchmark's first run is a warm-up.
        self._untold: int | None = None

    def before_batch(self, batch: Batch) -> None:
        labels = ", ".join(self._state.space.describe(probe.point) for probe in batch.probes)
        activity = _ACTIVITIES.get(batch.probes[0].purpose, "Checking")
        left = self._seconds_for(batch.builds_left) if batch.builds_left else None
        self._listener.progress(Progress(f"{activity} {labels}", seconds_left=left))
        first = batch.probes[0]
        is_looking = first.purpose == "triage" and first.until_failure
        if is_looking and not any(ran.outcome.failed for ran in self._state.runs_at(first.point)):
            self._say_once(self._listener.note, _LOOKING_FOR_FAILURE)

    def after_batch(self, first_entry: int) -> None:
        state = self._state
        has_built = any(isinstance(entry, Built) for entry in state.entries[first_entry:])
        if state.criterion and has_built:
            self._untold = first_entry
        if self._untold is not None and self._tell_steps(self._untold):
            self._untold = None
        if has_built:
            self.warn()
        self._warn_of_skips()

    def after_triage(self, regression: str, seed: int | None) -> None:
        """`regression` is empty where an earlier search has told it."""
        note, costs = self._listener.note, self._state.durations.costs()
        if regression:
            note(f"The regression: {regression}")
        if seed is not None:
            note(f"Seed {seed} fails at the bad end and passes at the good: pinned.")
        builds = len(self._state.space.line(whole=False).points).bit_length() + _FRESH_BUILDS
        note(
            f"A build took {duration(costs.build)} and a run {duration(costs.run)}: "
            f"about {duration(self._seconds_for(builds))} for up to {count(builds, 'more build')}."
        )

    def warn(self) -> None:
        for warning in warnings.on_record(self._state):
            self._say_once(self._listener.warn, warning)

    def _tell_steps(self, since: int) -> bool:
        """Whether there were any."""
        state = self._state
        builds = {
            str(self._folder / e.log): e for e in state.entries[since:] if isinstance(e, Built)
        }
        steps = steps_of(state, self._folder, since=since)
        steps = [step for step in steps if WARM_UP_ONLY not in step.reason]
        for step in steps:
            built = builds.get(step.build_log or "")
            name = state.space.describe(built.point) if built else short_id(step.sha)
            value = "" if step.metric is None else f": {step.metric:.4g}"
            fresh = " (fresh build)" if built and built.fresh else ""
            line = f"{name}  {step.verdict:4}  {step.reason}{value}{fresh}"
            self._say_once(self._listener.note, line)
        return bool(steps)

    def _warn_of_skips(self) -> None:
        if not self._has_warned_of_skips and count_steps(self._state)[1] >= _SKIPS_OF_A_TREND:
            for warning in warnings.on_skips(self._state):
                self._has_warned_of_skips = True
                self._listener.warn(warning)

    def _say_once(self, say: Callable[[str], None], text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say(text)

    def _seconds_for(self, builds: int) -> float:
        """The last builds are those of the proof."""
        durations = self._state.durations
        costs = durations.costs()
        runs = builds * durations.run_count / max(len(self._state.evidence), 1)
        fresh = min(builds, _FRESH_BUILDS)
        building = fresh * durations.build_seconds(True) + (builds - fresh) * costs.build
        return building + runs * costs.run
