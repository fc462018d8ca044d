"""Where someone is watching, ask what a failure other than the regression stands for."""

from pathlib import Path

from gpusleuth.bisect.running.interactive import show_step
from gpusleuth.events import Listener, Question
from gpusleuth.search.entries import Entry, Marked, ModeSet, Ran
from gpusleuth.search.evidence.state import SearchState

_CHOICES = ("skip", "bad", "good", "interactive")


class StrangeFailures:
    """Each is asked about once, and the answer holds wherever it is seen again."""

    def __init__(self, state: SearchState, folder: Path, listener: Listener) -> None:
        self._state = state
        self._folder = folder
        self._listener = listener
        self._answers: dict[str, str | None] = {}

    def next_entry(self) -> Entry | None:
        state = self._state
        if not self._listener.is_watched or state.interactive:
            return None
        # Whoever left interactive mode wants no more questions.
        if any(isinstance(entry, ModeSet) for entry in state.entries):
            return None
        for point, evidence in state.evidence.items():
            if not evidence.skip_reason or point in state.marks:
                continue
            _, seen, judgement = evidence.skipped_tries[-1]
            if not isinstance(seen, Ran) or seen.purpose != "search" or not seen.outcome.failed:
                continue
            if judgement.key not in self._answers:
                self._answers[judgement.key] = self._ask(seen, judgement.reason)
            match self._answers[judgement.key]:
                case "good":
                    return Marked(point, "good")
                case "bad":
                    return Marked(point, "bad")
                case "interactive":
                    return ModeSet(interactive=True)
        return None

    def _ask(self, seen: Ran, reason: str) -> str | None:
        show_step(self._state, seen, self._folder, self._listener)
        self._listener.note(f"This is {reason}")
        prompt = f"Count each {self._state.space.noun} that fails like this as"
        return self._listener.ask(Question(prompt, _CHOICES, "skip"))
