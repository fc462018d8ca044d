"""Warnings that follow from a run's settings and its record."""

from collections.abc import Iterator, Sequence

from gpusleuth.bisect.summary.steps import count_steps
from gpusleuth.search.answers import Answer, Check
from gpusleuth.search.entries import (
    Built,
    Interrupted,
    Ran,
    RestartedClean,
    SearchedOn,
    SeedDropped,
)
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Line
from gpusleuth.search.proof.isolation_checks import details
from gpusleuth.search.space import SearchSpace
from gpusleuth.search.tallies import last_recovery
from gpusleuth.search.timeouts import LONGER_LIMIT_FACTOR
from gpusleuth.search.verdicts.caveats import caveats
from gpusleuth.spaces.settings import SEED_PLACEHOLDER, Settings

LONG_TEST_SECONDS = 5 * 60
LONG_BUILD_SECONDS = 30 * 60


def before_start(settings: Settings) -> Iterator[str]:
    if settings.goal == "metric" and (settings.jobs or 1) > 1 and not settings.scheduler:
        yield "With --jobs, probes share this machine and may disturb each other's --metric."


def on_record(state: SearchState) -> Iterator[str]:
    settings = state.settings
    runs = [entry for entry in state.entries if isinstance(entry, Ran)]
    if (
        any(ran.outcome.seconds > LONG_TEST_SECONDS for ran in runs)
        and not settings.is_deterministic
    ):
        yield "The test takes over 5 minutes. `gpusleuth tests KEYWORD` finds a narrower one."
    if any(isinstance(e, Built) and e.seconds > LONG_BUILD_SECONDS for e in state.entries):
        yield "A build takes over 30 minutes. Build only the test's target, and install ccache."
    printed = next((ran.outcome.printed_seed for ran in runs if ran.outcome.printed_seed), None)
    if printed is not None and not settings.has_seed:
        yield (
            f"The test prints a seed ({printed}), and its command has no {SEED_PLACEHOLDER}. Pass "
            f"{SEED_PLACEHOLDER} to its seed option, and gpusleuth will pin a seed that fails."
        )
    signature = state.criterion.signature if state.criterion else None
    if signature and signature.timed_out and settings.timeout is None:
        yield (
            f"The bad end counts as a hang, since it ran {LONGER_LIMIT_FACTOR} times as long as "
            "the time-out that the good end's time gives. If it is only slow, give --timeout."
        )
    if state.criterion and settings.goal == "test":
        yield from caveats(state.criterion, [ran.outcome for ran in runs])
    for entry in state.entries:
        if isinstance(entry, RestartedClean | SeedDropped):
            yield entry.reason
        elif isinstance(entry, SearchedOn):
            yield _describe_searching_on(entry, state.space)
        elif isinstance(entry, Interrupted) and entry.worker:
            yield f"The worker {entry.worker} was lost, and its probe was run again elsewhere."
    if state.health.has_seen_sharing:
        yield (
            f"A test changed its result when another {state.space.noun} was built, as it does when "
            "builds install into one place. From then on, only the latest build was tested."
        )
    if state.health.has_drifted:
        yield (
            "The metric moved at the good end during the run, so the machine changed. From then "
            "on, each run was compared with one of the good end right after it."
        )
    elif state.health.has_recovered:
        yield "For a while the good end failed too. The failures of that time were not counted."
    if redirected := details(state.entries, "redirected"):
        yield f"These led into your checkout, and were redirected: {'; '.join(redirected[:5])}"
    yield from details(state.entries, "moved-aside")[:5]


def _describe_searching_on(entry: SearchedOn, space: SearchSpace) -> str:
    culprit = space.label(entry.culprit.answer.new)
    if entry.is_reverted:
        change = space.describe_change(entry.culprit.answer)
        return f"Reverting {change} was not enough, so the search went on with it reverted."
    return (
        f"The change came more than once: {culprit} brought it, and it was gone again at "
        f"{space.label(entry.start)}. The search went on from there."
    )


def on_recovery(state: SearchState, line: Line) -> Iterator[str]:
    evidence, positions = state.evidence, line.positions
    tallies = {positions[r]: seen.total for r, seen in evidence.items() if r in positions}
    if recovery := last_recovery(tallies, find_fix=state.settings.find_fix):
        earlier, later = (state.space.label(line.points[position]) for position in recovery)
        yield (
            f"The change came more than once: {earlier} shows it, and the later {later} does not. "
            f"Only the {state.space.noun}s after that were searched."
        )


def on_proof(proof: Sequence[Check]) -> Iterator[str]:
    for check in proof:
        is_missed = check.outcome == "impossible" and check.check in ("revert", "fresh-builds")
        if check.outcome == "failed" or is_missed:
            yield check.why


def on_answer(answer: Answer) -> Iterator[str]:
    if answer.joins_among_skipped:
        yield (
            "Its branch was merged among commits that could not be tested. Reverting it cures the "
            "first testable commit after them, but they may play a part too."
        )


def on_skips(state: SearchState) -> Iterator[str]:
    taken, skipped = count_steps(state)
    if 2 * skipped > taken:
        on_builds = " Where old commits do not build, start again with --patch or --pin."
        on_builds = on_builds if state.space.noun == "commit" else ""
        yield (
            f"Over half of the steps were skipped ({skipped} of {taken}). Their logs say why. A "
            "narrower range may avoid them, `bisect resume --expect REGEX` can count a failure "
            "that is worded differently, and `bisect resume --interactive` lets you judge."
            f"{on_builds}"
        )
