"""Gather a run's record, and its conclusion if it has one, into the result."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect.result import Belief, BisectResult, KeptBuild, Link, Mention, Mode
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary import command_line, next_steps
from gpusleuth.bisect.summary.steps import steps_of
from gpusleuth.bisect.summary.warnings import (
    before_start,
    on_record,
    on_recovery,
    on_skips,
)
from gpusleuth.diff.result import DiffResult
from gpusleuth.execute.pool import THIS_MACHINE
from gpusleuth.execute.probe import IN_PLACE
from gpusleuth.search.actions import Conclusion
from gpusleuth.search.answers import Answer
from gpusleuth.search.entries import Built, Marked, ModeSet
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.proof import isolation_checks
from gpusleuth.search.proof.shifts import measured_shift
from gpusleuth.search.search import history_left, main_line
from gpusleuth.search.space import History
from gpusleuth.search.tallies import OuterRuns, posterior_for
from gpusleuth.spaces.commits.culprit import Blame
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.spaces.commits.plan import plan_for
from gpusleuth.spaces.settings import SEED_PLACEHOLDER, Settings
from gpusleuth.units import count
from gpusleuth.workspace import environment
from gpusleuth.workspace.slot import read_state
from gpusleuth.workspace.worktree import Revision

#: The checks whose absence is worth a warning.
_VITAL = ("revert", "fresh-builds")


def planned(settings: Settings, history: History | None = None) -> BisectResult:
    source = GitSource(settings)
    return BisectResult(
        status="planned",
        plan=plan_for(settings, source, history or source.history()),
        mode="interactive" if settings.interactive else "script",
        find_fix=settings.find_fix,
        command=command_line.of(settings),
        warnings=tuple(before_start(settings)),
    )


def summarise(
    store: Store,
    state: SearchState,
    history: History,
    conclusion: Conclusion | None,
    kernels: DiffResult | None = None,
    warnings: Sequence[str] = (),
) -> BisectResult:
    """With no conclusion, the run is paused."""
    result = planned(store.settings, history)
    steps = steps_of(state, store.folder, history.whole.positions)
    result = replace(
        result,
        status=conclusion.status if conclusion else "paused",
        reason=conclusion.reason if conclusion else "",
        confidence=conclusion.confidence if conclusion else None,
        run=store.name,
        mode=_mode(state),
        seed=state.criterion.seed if state.criterion else None,
        signature=describe_criterion(state) if state.criterion else None,
        steps=tuple(steps),
        posterior=_beliefs(state, history),
        kernels=kernels,
        awaiting=next((revision.sha for revision in state.unreviewed), None),
        folder=str(store.folder),
        folder_bytes=storage.bytes_under(store.folder),
        kept=tuple(_kept(store, state)) if conclusion else (),
        warnings=(
            *result.warnings,
            *on_record(state),
            *on_recovery(state, history.whole),
            *on_skips(steps),
            *warnings,
        ),
    )
    if conclusion and conclusion.answer:
        checks = conclusion.checks
        if checks:
            checks += tuple(isolation_checks.checks_of(state, conclusion.answer))
        result = replace(result, proof=checks)
        if conclusion.status == "found":
            result = _with_culprit(result, state, conclusion, store.folder)
        else:
            result = _with_candidates(result, state, conclusion.answer)
    return replace(result, next_steps=(*result.next_steps, *next_steps.for_status(result, state)))


def describe_criterion(state: SearchState) -> str:
    settings = state.settings
    if settings.goal == "kernel":
        return f"a kernel that matches {settings.kernel!r}: {settings.when}"
    assert state.criterion is not None
    return state.criterion.describe()


def still_kept(result: BisectResult) -> BisectResult:
    """A later run may have taken over a build that this one kept."""
    kept = [
        k for k in result.kept if k.worker or read_state(Path(k.path).parent).owner == result.run
    ]
    return replace(result, kept=tuple(kept))


def _mode(state: SearchState) -> Mode:
    modes = {state.settings.interactive}
    modes |= {entry.interactive for entry in state.entries if isinstance(entry, ModeSet)}
    if modes == {True}:
        return "interactive"
    has_marks = any(isinstance(entry, Marked) for entry in state.entries)
    return "hybrid" if True in modes or has_marks else "script"


def _beliefs(state: SearchState, history: History) -> tuple[Belief, ...]:
    if state.criterion is None:
        return ()
    line = main_line(state, history_left(state, history))
    posterior = posterior_for(state, line, OuterRuns(), with_confirmation=True)
    places = [
        history.whole.positions.get(line.points[probed])
        for probed in posterior.probed_positions.tolist()
    ]
    probed_positions = [place for place in places if place is not None]
    if len(probed_positions) < len(places):
        return ()
    masses = posterior.mass[1:].tolist()
    return tuple(
        map(Belief, probed_positions, probed_positions[1:], (round(mass, 6) for mass in masses))
    )


def _kept(store: Store, state: SearchState) -> Iterator[KeptBuild]:
    builds = [entry for entry in state.entries if isinstance(entry, Built)]
    in_slots: dict[tuple[str, str | None], Built] = {}
    for built in builds:
        in_slots.pop((built.worker, built.replaces), None)
        in_slots[built.worker, built.slot] = built
    latest = {built.revision: built for built in builds if built in in_slots.values()}
    for built in latest.values():
        slot = Path(built.folder).parent
        if built.slot == IN_PLACE or built.failure:
            continue
        if built.worker != THIS_MACHINE:
            yield KeptBuild(built.revision.sha, built.folder, None, built.worker)
        elif read_state(slot).owner == store.name:
            yield KeptBuild(built.revision.sha, built.folder, storage.bytes_under(slot))


def _mention(source: GitSource, revision: Revision) -> Mention:
    subject = source.repository_of(revision).commit(revision.sha).subject
    return Mention(revision.sha, subject, revision.path or None)


def _with_culprit(
    result: BisectResult, state: SearchState, conclusion: Conclusion, folder: Path
) -> BisectResult:
    source, answer = GitSource(state.settings), conclusion.answer
    assert answer is not None
    blame = Blame(state, source, answer, folder)
    others = [Blame(state, source, other, folder) for other in conclusion.other_culprits]
    doubts = [check.why for check in result.proof if check.outcome == "failed"]
    doubts += [c.why for c in result.proof if c.outcome == "impossible" and c.check in _VITAL]
    sides = answer.old if len(answer.old) > 1 else ()
    result = replace(
        result,
        culprit=blame.culprit(),
        other_culprits=tuple(other.culprit() for other in others),
        chain=tuple(_link(one, result.confidence) for one in (blame, *others)),
        via=tuple(_mention(source, revision) for revision in answer.via),
        sides=tuple(_mention(source, revision) for revision in sides),
        shift=measured_shift(state, answer) if state.settings.goal == "metric" else None,
        likely_cause=blame.likely_cause(result.kernels),
        kept=_only(result.kept, answer),
    )
    return replace(
        result,
        reproduce=_reproduce(result, state, blame),
        warnings=(
            *result.warnings,
            *doubts,
            *next_steps.warnings_on_culprit(result, state, blame),
        ),
        next_steps=tuple(next_steps.for_culprit(result, blame)),
    )


def _link(blame: Blame, confidence: float | None) -> Link:
    submodule = blame.revision.path or None
    return Link("commit", submodule, blame.previous.sha, blame.revision.sha, confidence)


def _with_candidates(result: BisectResult, state: SearchState, answer: Answer) -> BisectResult:
    source = GitSource(state.settings)
    candidates = [sha for span in answer.spans for sha in source.commits_in(span)]
    candidates = list(dict.fromkeys(candidates or [answer.new.sha]))
    skipped = {step.sha for step in result.steps if step.verdict == "skip"}.intersection(candidates)
    if any(source.is_cut_off(answer.new.at(sha)) for sha in candidates[:1] if answer.via):
        reason = (
            f"The change came in with {answer.new.sha[:12]}, from commits that this shallow "
            "clone may lack. Run `git fetch --unshallow`, and bisect again."
        )
    elif skipped:
        reason = f"{count(len(skipped), 'commit')} that gave no verdict hide which of these it is."
        if untried := len(set(candidates) - {step.sha for step in result.steps}):
            reason += f" Another {untried:,}, among or behind those, were not tried."
    else:
        reason = "The runs do not single out one of these commits."
    return replace(
        result,
        reason=result.reason or reason,
        candidates=tuple(candidates),
        via=tuple(_mention(source, revision) for revision in answer.via),
        kept=_only(result.kept, answer),
    )


def _only(kept: Sequence[KeptBuild], answer: Answer) -> tuple[KeptBuild, ...]:
    return tuple(build for build in kept if build.sha in (answer.new.sha, answer.old[0].sha))


def _reproduce(result: BisectResult, state: SearchState, blame: Blame) -> str | None:
    """A shell line that shows the failure in the kept build, and leaves the user's checkout be."""
    recipe, failing = state.settings.recipe, blame.failing
    builds = [e for e in state.entries if isinstance(e, Built) and e.revision == failing]
    if not builds or builds[-1].slot == IN_PLACE or state.settings.goal in ("kernel", "manual"):
        return None
    root = Path(builds[-1].folder)
    if state.settings.goal == "build":
        commands = [c for stage in recipe.stages for c in (stage.configure, stage.build) if c]
    else:
        seed = blame.failed_run.seed if blame.failed_run else None
        commands = [(recipe.test.command or "").replace(SEED_PLACEHOLDER, str(seed))]
    is_simple = len(commands) == 1 and not set(commands[0]) & set(";&|#\n")
    run = commands if is_simple else [f"bash -c {shlex.quote(command)}" for command in commands]
    return f"({' && '.join([*environment.entering(recipe, root), *run])})"
