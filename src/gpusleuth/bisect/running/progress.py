"""Tell the user what a search is doing, and how long it may take."""

from collections.abc import Callable
from pathlib import Path

from gpusleuth.bisect.summary import warnings
from gpusleuth.bisect.summary.steps import count_steps, steps_of
from gpusleuth.events import Listener, Progress
from gpusleuth.search.actions import Batch
from gpusleuth.search.entries import Built
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.units import count, duration

_ACTIVITIES = {
    "search": "Testing",
    "confirm": "Proving on a fresh build of",
    "revert": "Checking what explains the bad end at",
    "health": "Health check at",
    "control": "Checking the machine at",
}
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

    def before_batch(self, batch: Batch) -> None:
        labels = ", ".join(self._state.space.label(probe.point) for probe in batch.probes)
        activity = _ACTIVITIES.get(batch.probes[0].purpose, "Checking")
        left = self._seconds_for(batch.builds_left) if batch.builds_left else None
        self._listener.progress(Progress(f"{activity} {labels}", seconds_left=left))

    def after_batch(self, first_entry: int) -> None:
        state = self._state
        has_built = any(isinstance(entry, Built) for entry in state.entries[first_entry:])
        if state.criterion and has_built:
            for step in steps_of(state, self._folder, since=first_entry):
                fresh = " (fresh build)" if step.phase == "confirm" else ""
                label = state.space.label(Point(step.sha))
                line = f"{label}  {step.verdict:4}  {step.reason}{fresh}"
                self._say_once(self._listener.note, line)
        if has_built:
            self.warn()
        self._warn_of_skips()

    def after_triage(self, regression: str, seed: int | None) -> None:
        note, costs = self._listener.note, self._state.durations.costs()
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
