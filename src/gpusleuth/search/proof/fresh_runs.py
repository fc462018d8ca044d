"""Prove the search's answer on fresh builds: it fails, its parent passes, and it fails again.

None of the search's runs count here, so its mistakes are not repeated. The order rules out a
machine that changed meanwhile, and a build that another one replaced.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpusleuth.search import seeds
from gpusleuth.search.actions import Action, Batch, Contradiction, Probe
from gpusleuth.search.answers import Answer, Check, CheckName, skipped_on_request
from gpusleuth.search.bayes.posterior import Tally
from gpusleuth.search.entries import ProofBegan, SharingSeen, has_shared_files
from gpusleuth.search.evidence.counts import Judged
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.proof import shifts
from gpusleuth.search.proof.sequential import MOST_RUNS_PER_POINT, SequentialTest, next_runs
from gpusleuth.units import count


@dataclass
class _Step:
    name: CheckName
    point: Point
    like_new: bool
    #: The number of the entry after which its runs count.
    began: int = 0
    tally: Tally = field(default_factory=Tally)


def prove(
    state: SearchState, answer: Answer, test: SequentialTest
) -> Action | Contradiction | tuple[Check, ...]:
    """The checks, once all have been made."""
    points = (answer.new, *answer.old)
    steps = [
        _Step("culprit-fails", answer.new, like_new=True),
        *(_Step("parent-passes", old, like_new=False) for old in answer.old),
        _Step("culprit-fails-again", answer.new, like_new=True),
    ]
    wanted = [step for step in steps if _left_out(state, step) is None]
    if wanted and state.under_proof != points:
        return ProofBegan(points)
    if step := _first_unfinished(state, wanted, test):
        return _carry_on(state, step, wanted, test)
    if wanted and (action := _check_further(state, answer)):
        return action
    return tuple(_left_out(state, step) or _passed(state, step) for step in steps)


def fresh_probe(state: SearchState, point: Point, runs: int) -> Probe:
    """All go to one worker, or a difference between machines could pass for one between points."""
    return Probe(
        point,
        "confirm",
        runs,
        fresh=True,
        built_since=state.proof_began,
        worker=state.health.passing_worker,
    )


def builds_to_keep(state: SearchState) -> tuple[Point, ...]:
    return (*state.under_proof, state.settings.good)


def _left_out(state: SearchState, step: _Step) -> Check | None:
    if step.name in state.settings.skipped_checks:
        return skipped_on_request(step.name)
    if state.settings.goal == "manual":
        return Check(step.name, "impossible", "There is no test, so your marks decide.")
    if step.point in state.marks:
        return Check(
            step.name, "skipped", f"Your mark on {state.space.label(step.point)} stands for it."
        )
    return None


def _first_unfinished(
    state: SearchState, steps: Sequence[_Step], test: SequentialTest
) -> _Step | None:
    """Fills in the steps. A run counts for a step only if the step before had finished."""
    began = state.proof_began
    for step in steps:
        step.began = began
        # The culprit's two turns share the evidence that it needs.
        needed = test.enough / sum(other.point == step.point for other in steps)
        for judged in _verdicts(state, step):
            step.tally = step.tally.plus(Tally(1, judged.judgement.verdict == "bad"))
            if test.support(step.tally, like_new=step.like_new) >= needed:
                began = judged.number
                break
        else:
            return step
    return None


def _verdicts(state: SearchState, step: _Step) -> list[Judged]:
    return [
        judged
        for judged in state.evidence.at(step.point).judged
        if judged.number > step.began
        and judged.seen.purpose == "confirm"
        and judged.judgement.verdict != "skip"
    ]


def _carry_on(
    state: SearchState, step: _Step, steps: Sequence[_Step], test: SequentialTest
) -> Action | Contradiction:
    name, tally = state.space.describe(step.point), step.tally
    skipped = state.evidence.at(step.point).skip_reason
    is_refuted = test.support(tally, like_new=step.like_new) <= -test.surprise
    is_shaken = tally.runs > 0 and _is_steady_until(state, step)
    if step.name == "culprit-fails-again" and not state.health.one_at_a_time:
        is_older_build = not state.settings.is_deterministic and len(steps) > 1
        if is_older_build and (is_refuted or skipped or is_shaken):
            return SharingSeen()
    if skipped:
        return Contradiction(f"Built from clean, {name} gave no verdict ({skipped}).")
    if is_refuted or tally.runs >= MOST_RUNS_PER_POINT:
        return Contradiction(
            f"Built from clean, {name} failed {tally.failures} of {count(tally.runs, 'run')}, "
            "which the search did not expect."
        )
    probe = fresh_probe(state, step.point, next_runs(tally))
    if state.settings.is_deterministic:
        # Here the build is the observation, so each step needs its own.
        probe = Probe(step.point, "confirm", fresh=True, built_since=len(state.entries))
    probes = (probe, *_early_builds(state, step, steps))
    left = {other.point for other in steps[steps.index(step) :]}
    return Batch(probes, builds_to_keep(state), together=True, builds_left=len(left) + 1)


def _is_steady_until(state: SearchState, step: _Step) -> bool:
    """Whether this step's runs are the first to disagree with others on the same point."""
    others = (seen for point, seen in state.evidence.items() if point != step.point)
    if any(0 < seen.total.failures < seen.total.runs for seen in others):
        return False
    judged = state.evidence.at(step.point).judged
    earlier = {j.judgement.verdict for j in judged if j.number <= step.began}
    later = {j.judgement.verdict for j in judged if j.number > step.began}
    return len(earlier) == 1 and not later <= earlier


def _early_builds(state: SearchState, step: _Step, steps: Sequence[_Step]) -> list[Probe]:
    """With --jobs, the parent builds beside the culprit, if builds are known to keep apart."""
    settings = state.settings
    is_parallel = settings.jobs > 1 and not settings.is_remote and not settings.is_deterministic
    if not is_parallel or step is not steps[0] or len(state.entries) > state.proof_began + 1:
        return []
    if has_shared_files(state.entries):
        return []
    return [fresh_probe(state, point, 0) for point in state.under_proof[1:2]]


def _passed(state: SearchState, step: _Step) -> Check:
    runs, failures = step.tally
    if state.settings.goal == "metric":
        shown = f"measured like the bad end in {failures} of {count(runs, 'run')}"
    elif failures:
        shown = f"showed the regression in {failures} of {count(runs, 'run')}"
    else:
        shown = f"passed {count(runs, 'run')}"
    if step.name == "culprit-fails-again":
        return Check(
            step.name, "passed", f"After that, {state.space.describe(step.point)} {shown}."
        )
    how = (
        "In your checkout" if state.private_builds_work is False else "At a new path, with no cache"
    )
    return Check(step.name, "passed", f"{how}, {state.space.describe(step.point)} {shown}.")


def _check_further(state: SearchState, answer: Answer) -> Action | None:
    if answer.candidates:
        return _retry_skipped(state, answer)
    if state.settings.goal == "metric":
        wanted = shifts.check_step(state, answer)
        if not isinstance(wanted, dict):
            return wanted
        probes = [fresh_probe(state, point, runs) for point, runs in wanted.items()]
        return Batch(tuple(probes), builds_to_keep(state), together=True)
    assert state.criterion is not None
    passing = answer.new if state.settings.find_fix else answer.old[0]
    action = seeds.check_pin(state, state.criterion, passing)
    return Batch(action.probes, builds_to_keep(state)) if isinstance(action, Batch) else action


def _retry_skipped(state: SearchState, answer: Answer) -> Action | None:
    """A stale build or a bad spell can make points look untestable, so one of each kind is
    tried again, from clean."""
    lasting = set()
    for evidence in state.evidence.values():
        if evidence.skipped_tries and evidence.skipped_tries[-1].number > state.proof_began:
            lasting.add(evidence.skip_reason)
    for point in answer.skipped:
        if state.evidence[point].skip_reason not in lasting and point not in state.marks:
            probe = Probe(point, "search", clean=True, built_since=state.proof_began)
            return Batch((probe,), builds_to_keep(state))
    return None
