"""Gather a run's record, and its conclusion if it has one, into the result."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect.result import Belief, BisectResult, Mode
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary import command_line, next_steps, warnings
from gpusleuth.bisect.summary.kept_builds import kept_builds, reproducer
from gpusleuth.bisect.summary.plan import plan_for
from gpusleuth.bisect.summary.steps import count_steps, steps_of
from gpusleuth.diff.result import DiffResult
from gpusleuth.search.actions import Conclusion
from gpusleuth.search.answers import Answer
from gpusleuth.search.entries import Built, Marked, ModeSet
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.proof import isolation_checks
from gpusleuth.search.proof.shifts import measured_shift
from gpusleuth.search.tallies import OuterRuns, posterior_for
from gpusleuth.spaces.base import SearchEnd, Space
from gpusleuth.spaces.settings import Settings
from gpusleuth.units import count, plural_of


def planned(space: Space, state: SearchState | None = None) -> BisectResult:
    settings = space.settings
    return BisectResult(
        status="planned",
        plan=plan_for(space, state),
        mode="interactive" if settings.interactive else "script",
        find_fix=settings.find_fix,
        command=command_line.of(settings),
        warnings=(*_on_settings(space), *space.risks()),
    )


def summarise(
    store: Store,
    state: SearchState,
    space: Space,
    conclusion: Conclusion | None,
    kernels: DiffResult | None = None,
    more_warnings: Sequence[str] = (),
) -> BisectResult:
    """With no conclusion, the run is paused."""
    result, line, criterion = planned(space, state), space.line(whole=True), state.criterion
    steps = steps_of(state, store.folder, line.positions)
    taken, skipped = count_steps(state)
    result = replace(
        result,
        status="paused",
        run=store.name,
        mode=_mode(state),
        seed=criterion.seed if criterion else None,
        signature=describe_criterion(space.settings, state) if criterion else None,
        steps=tuple(steps),
        steps_taken=taken,
        steps_skipped=skipped,
        builds=sum(isinstance(entry, Built) for entry in state.entries),
        posterior=_beliefs(state),
        kernels=kernels,
        awaiting=next((point.inner_id for point in state.unreviewed), None),
        folder=str(store.folder),
        folder_bytes=storage.bytes_under(store.folder),
        warnings=(
            *_on_settings(space),
            *warnings.on_record(state),
            *warnings.on_recovery(state, line),
            *warnings.on_skips(state),
            *more_warnings,
        ),
    )
    if conclusion:
        result = _concluded(result, store, state, space, conclusion)
    advice = next_steps.for_status(result, state, space)
    return replace(result, next_steps=(*result.next_steps, *advice))


def search_end(
    store: Store,
    state: SearchState,
    conclusion: Conclusion,
    answer: Answer,
    kernels: DiffResult | None,
) -> SearchEnd:
    proof = conclusion.checks
    if proof:
        proof += tuple(isolation_checks.checks_of(state, answer))
    has_shift = conclusion.status == "found" and state.settings.goal == "metric"
    shift = measured_shift(state, answer) if has_shift else None
    words = command_line.option_words(store.settings)
    return SearchEnd(state, conclusion, answer, proof, store.folder, kernels, shift, words)


def describe_criterion(settings: Settings, state: SearchState) -> str:
    """Paths are given as the user knows them, and not as they are in a private build."""
    assert state.criterion is not None
    if settings.goal == "kernel":
        return f"a kernel that matches {settings.kernel!r}: {settings.when}"
    text = state.criterion.describe()
    folders = {entry.folder for entry in state.entries if isinstance(entry, Built)}
    for folder in filter(None, (*folders, settings.working_folder or settings.repository)):
        text = re.sub(rf"(?<![\w/.-]){re.escape(folder)}/", "", text)
    return text


def _on_settings(space: Space) -> tuple[str, ...]:
    return (*space.warnings(), *warnings.before_start(space.settings))


def _mode(state: SearchState) -> Mode:
    modes = {state.settings.interactive}
    modes |= {entry.interactive for entry in state.entries if isinstance(entry, ModeSet)}
    if modes == {True}:
        return "interactive"
    has_marks = any(isinstance(entry, Marked) for entry in state.entries)
    return "hybrid" if True in modes or has_marks else "script"


def _beliefs(state: SearchState) -> tuple[Belief, ...]:
    """None once the search has left the range's own line, as it does after a revert."""
    if state.criterion is None:
        return ()
    line, positions = state.main_line(), state.space.line(whole=True).positions
    posterior = posterior_for(state, line, OuterRuns(), with_confirmation=True)
    probed = [line.points[position] for position in posterior.probed_positions.tolist()]
    if not all(point in positions for point in probed):
        return ()
    edges = [positions[point] for point in probed]
    masses = [round(mass, 6) for mass in posterior.mass[1:].tolist()]
    return tuple(map(Belief, edges, edges[1:], masses))


def _concluded(
    result: BisectResult, store: Store, state: SearchState, space: Space, conclusion: Conclusion
) -> BisectResult:
    answer, is_found = conclusion.answer, conclusion.status == "found"
    result = replace(
        result,
        status=conclusion.status,
        reason=conclusion.reason,
        confidence=conclusion.confidence,
        kept=tuple(kept_builds(store.name, state, answer)),
    )
    if answer is None:
        return result
    end = search_end(store, state, conclusion, answer, result.kernels)
    proof, shift = tuple(end.proof), end.shift
    explanation = space.explain(end)
    result = replace(
        result,
        proof=(*proof, *explanation.checks),
        shift=shift,
        chain=explanation.chain,
        culprit=explanation.culprit,
        other_culprits=explanation.other_culprits,
        via=explanation.via,
        sides=explanation.sides,
        likely_cause=explanation.likely_cause,
        warnings=(
            *result.warnings,
            *warnings.on_proof(proof),
            *warnings.on_answer(answer),
            *explanation.warnings,
        ),
        next_steps=explanation.next_steps,
    )
    if is_found:
        return replace(result, reproduce=reproducer(state, space, answer))
    candidates = dict.fromkeys(point.inner_id for point in answer.candidates or [answer.new])
    result = replace(result, candidates=tuple(candidates))
    return replace(result, reason=result.reason or explanation.reason or _why_ambiguous(result))


def _why_ambiguous(result: BisectResult) -> str:
    noun, candidates = result.plan.noun, set(result.candidates)
    skipped = {step.sha for step in result.steps if step.verdict == "skip"} & candidates
    if not skipped:
        return f"The runs do not single out one of these {plural_of(noun)}."
    reason = f"It is one of these, and {count(len(skipped), noun)} among them gave no verdict."
    if untried := len(candidates - {step.sha for step in result.steps}):
        reason += f" Another {untried:,}, among or behind those, went untried."
    return reason
