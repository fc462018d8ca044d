"""Interactive mode: show the user a step, and take their verdict on it."""

from pathlib import Path

from gpusleuth.events import Listener, Question
from gpusleuth.search.entries import Built, Entry, Marked, ModeSet, Ran, Reviewed
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.verdicts.judge import Verdict
from gpusleuth.testlog.read_outcome import edges_of

_LINES_SHOWN = 25
_VERDICTS: dict[str, Verdict] = {"good": "good", "bad": "bad", "skip": "skip"}


def ask_about(
    state: SearchState, seen: Built | Ran, folder: Path, listener: Listener
) -> Entry | None:
    """None pauses the run."""
    suggested = state.judgement_of(seen)
    show_step(state, seen, folder, listener)
    if suggested:
        listener.note(f"Suggested verdict: {suggested.verdict} ({suggested.reason})")
    elif isinstance(seen, Built):
        listener.note(f"This {state.space.noun} is ready for you in {seen.folder}")
    choices = [*_VERDICTS, *(["auto"] if state.settings.goal != "manual" else []), "quit"]
    answer = listener.ask(Question("Verdict", choices, suggested.verdict if suggested else None))
    if answer == "auto":
        return ModeSet(interactive=False)
    if answer not in _VERDICTS:
        return None
    if suggested and answer == suggested.verdict:
        return let_stand(state, seen)
    return Marked(seen.point, _VERDICTS[answer])


def show_step(state: SearchState, seen: Built | Ran, folder: Path, listener: Listener) -> None:
    output = edges_of(folder / seen.log).splitlines()[-_LINES_SHOWN:] if seen.log else []
    listener.note("\n".join([f"--- {state.space.label(seen.point)}: {folder / seen.log}", *output]))


def let_stand(state: SearchState, seen: Built | Ran) -> Entry | None:
    """An accepted verdict is still evidence like any other, and is confirmed from clean."""
    if (suggested := state.judgement_of(seen)) is None:
        return None
    return Marked(seen.point, "skip") if suggested.verdict == "skip" else Reviewed(seen.point)
