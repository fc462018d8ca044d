"""The parts of the proof that say how far each build and run kept to its own point."""

from collections.abc import Callable, Iterable

from gpusleuth.search.answers import Answer, Check, CheckName, skipped_on_request
from gpusleuth.search.entries import Built, Entry, Ran, notes_of
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.testlog.outcome import Topic

_FILES_NAMED = 3


def checks_of(state: SearchState, answer: Answer) -> list[Check]:
    makers: dict[CheckName, Callable[[SearchState, Answer], Check | None]] = {
        "separate-builds": _separate_builds,
        "shared-files": _shared_files,
        "build-options": _build_options,
    }
    checks = []
    if state.private_builds_work is False:
        why = (
            "The good end passes only in your checkout, so the commands need something that is "
            "not committed. The proof was made there, where a stale build could mislead it."
        )
        checks.append(Check("fresh-builds", "impossible", why))
    for name, make in makers.items():
        if name in state.settings.skipped_checks:
            checks.append(skipped_on_request(name))
        elif check := make(state, answer):
            checks.append(check)
    return checks


def details(entries: Iterable[Entry], topic: Topic) -> list[str]:
    notes = (note for entry in entries for note in notes_of(entry))
    return list(dict.fromkeys(note.detail for note in notes if note.topic == topic))


def _separate_builds(state: SearchState, answer: Answer) -> Check | None:
    if state.settings.is_deterministic:
        return None
    if state.health.one_at_a_time:
        why = "Builds may replace each other's files, so only the latest one was tested."
        return Check("separate-builds", "passed", why)
    if state.health.are_builds_separate:
        why = "The good end still passed after the bad end was built."
        return Check("separate-builds", "passed", why)
    if "culprit-fails-again" in state.settings.skipped_checks or answer.new in state.marks:
        return Check("separate-builds", "impossible", "No build was tested after a later one.")
    why = "The culprit behaved the same after its parent was built."
    return Check("separate-builds", "passed", why)


def _shared_files(state: SearchState, answer: Answer) -> Check:
    proof = [seen for side in (answer.new, *answer.old) for seen in _proof_at(state, side)]
    if shared := details(proof, "shared-file"):
        why = f"The proof read what another commit wrote: {', '.join(shared[:_FILES_NAMED])}."
        return Check("shared-files", "failed", why)
    untraced = details(proof, "untraced")
    if untraced or not details(proof, "traced"):
        reason = untraced[0] if untraced else "no fresh build was traced"
        why = f"A cache outside the worktree would go unnoticed: {reason.rstrip('.')}."
        return Check("shared-files", "impossible", why)
    why = "The trace shows no file that one commit wrote and the proof of another read."
    return Check("shared-files", "passed", why)


def _build_options(state: SearchState, answer: Answer) -> Check | None:
    """Only where CMake ignored something: its silence may mean that it never ran."""
    at_culprit = set(details(_builds_of(state, answer.new), "ignored-option"))
    at_parent = set(details(_builds_of(state, answer.old[0]), "ignored-option"))
    for options, side in ((at_parent - at_culprit, "before"), (at_culprit - at_parent, "at")):
        if options:
            why = (
                f"CMake ignores {_flags(options)} {side} this commit and uses it on the other "
                "side, so the two were built differently, and the fault may lie elsewhere. Give "
                "the option under both its old and its new name, and bisect again."
            )
            return Check("build-options", "failed", why)
    if at_culprit:
        why = f"CMake ignores {_flags(at_culprit)} on both sides alike."
        return Check("build-options", "passed", why)
    return None


def _flags(options: set[str]) -> str:
    return ", ".join(f"-D{option}" for option in sorted(options))


def _builds_of(state: SearchState, point: Point) -> list[Built]:
    """The last clean one, since a configure step that is left out warns of nothing."""
    builds = [e for e in state.entries if isinstance(e, Built) and e.point == point]
    return ([built for built in builds if built.clean] or builds)[-1:]


def _proof_at(state: SearchState, point: Point) -> list[Built | Ran]:
    """Its last fresh build for a proof, and the runs made on that."""
    found: list[Built | Ran] = []
    for entry in state.entries:
        if isinstance(entry, Built | Ran) and (entry.point, entry.purpose) == (
            point,
            "confirm",
        ):
            found = [entry] if isinstance(entry, Built) else [*found, entry]
    return found
