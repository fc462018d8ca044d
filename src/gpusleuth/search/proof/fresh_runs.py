"""Prove the search's answer on fresh builds: it fails, its parent passes, and it fails again.

None of the search's runs count here, so its mistakes are not repeated. The order rules out a
machine that changed meanwhile, and a build that another one replaced.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpusleuth.search import seeds
from gpusleuth.search.actions import Action, Batch, Contradiction, Probe
from gpusleuth.search.answers import Check, CheckName, Suspects, skipped_on_request
from gpusleuth.search.bayes.posterior import Tally
from gpusleuth.search.entries import ProofBegan, SharingSeen, has_shared_files
from gpusleuth.search.evidence.counts import Judged
from gpusleuth.search.evidence.state import Ledger
from gpusleuth.search.proof import shifts
from gpusleuth.search.proof.sequential import MOST_RUNS_PER_COMMIT, SequentialTest, next_runs
from gpusleuth.units import count
from gpusleuth.workspace.worktree import Revision


@dataclass
class _Step:
    name: CheckName
    revision: Revision
    like_new: bool
    #: The number of the entry after which its runs count.
    began: int = 0
    tally: Tally = field(default_factory=Tally)


def prove(
    ledger: Ledger, suspects: Suspects, test: SequentialTest
) -> Action | Contradiction | tuple[Check, ...]:
    """The checks, once all have been made."""
    revisions = (suspects.new, *suspects.old)
    steps = [
        _Step("culprit-fails", suspects.new, like_new=True),
        *(_Step("parent-passes", old, like_new=False) for old in suspects.old),
        _Step("culprit-fails-again", suspects.new, like_new=True),
    ]
    wanted = [step for step in steps if _left_out(ledger, step) is None]
    if wanted and ledger.under_proof != revisions:
        return ProofBegan(revisions)
    if step := _first_unfinished(ledger, wanted, test):
        return _carry_on(ledger, step, wanted, test)
    if wanted and (action := _check_further(ledger, suspects)):
        return action
    return tuple(_left_out(ledger, step) or _passed(ledger, step) for step in steps)


def fresh_probe(ledger: Ledger, revision: Revision, runs: int) -> Probe:
    """All go to one worker, or a difference between machines could pass for one between commits."""
    return Probe(
        revision,
        "confirm",
        runs,
        fresh=True,
        built_since=ledger.proof_began,
        worker=ledger.health.passing_worker,
    )


def builds_to_keep(ledger: Ledger) -> tuple[Revision, ...]:
    return (*ledger.under_proof, ledger.settings.good)


def _left_out(ledger: Ledger, step: _Step) -> Check | None:
    if step.name in ledger.settings.skipped_checks:
        return skipped_on_request(step.name)
    if ledger.settings.goal == "manual":
        return Check(step.name, "impossible", "There is no test, so your marks decide.")
    if step.revision in ledger.marks:
        return Check(step.name, "skipped", f"Your mark on {step.revision.sha[:12]} stands for it.")
    return None


def _first_unfinished(ledger: Ledger, steps: Sequence[_Step], test: SequentialTest) -> _Step | None:
    """Fills in the steps. A run counts for a step only if the step before had finished."""
    began = ledger.proof_began
    for step in steps:
        step.began = began
        # The culprit's two turns share the evidence that it needs.
        needed = test.enough / sum(other.revision == step.revision for other in steps)
        for judged in _verdicts(ledger, step):
            step.tally = step.tally.plus(Tally(1, judged.judgement.verdict == "bad"))
            if test.support(step.tally, like_new=step.like_new) >= needed:
                began = judged.number
                break
        else:
            return step
    return None


def _verdicts(ledger: Ledger, step: _Step) -> list[Judged]:
    return [
        judged
        for judged in ledger.evidence.at(step.revision).judged
        if judged.number > step.began
        and judged.seen.purpose == "confirm"
        and judged.judgement.verdict != "skip"
    ]


def _carry_on(
    ledger: Ledger, step: _Step, steps: Sequence[_Step], test: SequentialTest
) -> Action | Contradiction:
    name, tally = step.revision.sha[:12], step.tally
    set_aside = ledger.evidence.at(step.revision).set_aside
    is_refuted = test.support(tally, like_new=step.like_new) <= -test.surprise
    is_shaken = tally.runs > 0 and _is_steady_until(ledger, step)
    if step.name == "culprit-fails-again" and not ledger.health.one_at_a_time:
        is_older_build = not ledger.settings.is_exact and len(steps) > 1
        if is_older_build and (is_refuted or set_aside or is_shaken):
            return SharingSeen()
    if set_aside:
        return Contradiction(f"Built from clean, {name} gave no verdict ({set_aside}).")
    if is_refuted or tally.runs >= MOST_RUNS_PER_COMMIT:
        return Contradiction(
            f"Built from clean, {name} failed {tally.failures} of {count(tally.runs, 'run')}, "
            "which the search did not expect."
        )
    probe = fresh_probe(ledger, step.revision, next_runs(tally))
    if ledger.settings.is_exact:
        # Here the build is the observation, so each step needs its own.
        probe = Probe(step.revision, "confirm", fresh=True, built_since=len(ledger.entries))
    probes = (probe, *_early_builds(ledger, step, steps))
    left = {other.revision for other in steps[steps.index(step) :]}
    return Batch(probes, builds_to_keep(ledger), together=True, builds_left=len(left) + 1)


def _is_steady_until(ledger: Ledger, step: _Step) -> bool:
    """Whether this step's runs are the first to disagree with others on the same commit."""
    others = (seen for revision, seen in ledger.evidence.items() if revision != step.revision)
    if any(0 < seen.total.failures < seen.total.runs for seen in others):
        return False
    judged = ledger.evidence.at(step.revision).judged
    earlier = {j.judgement.verdict for j in judged if j.number <= step.began}
    later = {j.judgement.verdict for j in judged if j.number > step.began}
    return len(earlier) == 1 and not later <= earlier


def _early_builds(ledger: Ledger, step: _Step, steps: Sequence[_Step]) -> list[Probe]:
    """With --jobs, the parent builds beside the culprit, if builds are known to keep apart."""
    settings = ledger.settings
    is_parallel = (settings.jobs or 1) > 1 and not settings.scheduler and not settings.is_exact
    if not is_parallel or step is not steps[0] or len(ledger.entries) > ledger.proof_began + 1:
        return []
    if has_shared_files(ledger.entries):
        return []
    return [fresh_probe(ledger, revision, 0) for revision in ledger.under_proof[1:2]]


def _passed(ledger: Ledger, step: _Step) -> Check:
    runs, failures = step.tally
    if ledger.settings.goal == "metric":
        shown = f"measured like the bad end in {failures} of {count(runs, 'run')}"
    elif failures:
        shown = f"showed the regression in {failures} of {count(runs, 'run')}"
    else:
        shown = f"passed {count(runs, 'run')}"
    if step.name == "culprit-fails-again":
        return Check(step.name, "passed", f"After that, {step.revision.sha[:12]} {shown}.")
    how = (
        "In your checkout"
        if ledger.private_builds_work is False
        else "At a new path, with no cache"
    )
    return Check(step.name, "passed", f"{how}, {step.revision.sha[:12]} {shown}.")


def _check_further(ledger: Ledger, suspects: Suspects) -> Action | None:
    if suspects.spans:
        return _retry_set_aside(ledger, suspects)
    if ledger.settings.goal == "metric":
        wanted = shifts.check_step(ledger, suspects)
        if not isinstance(wanted, dict):
            return wanted
        probes = [fresh_probe(ledger, revision, runs) for revision, runs in wanted.items()]
        return Batch(tuple(probes), builds_to_keep(ledger), together=True)
    assert ledger.criterion is not None
    passing = suspects.new if ledger.settings.find_fix else suspects.old[0]
    action = seeds.check_pin(ledger, ledger.criterion, passing)
    return Batch(action.probes, builds_to_keep(ledger)) if isinstance(action, Batch) else action


def _retry_set_aside(ledger: Ledger, suspects: Suspects) -> Action | None:
    """A stale build or a bad spell can make commits look untestable, so one of each kind is
    tried again, from clean."""
    lasting = set()
    for evidence in ledger.evidence.values():
        if evidence.misses and evidence.misses[-1].number > ledger.proof_began:
            lasting.add(evidence.set_aside)
    for revision in suspects.set_aside:
        if ledger.evidence[revision].set_aside not in lasting and revision not in ledger.marks:
            probe = Probe(revision, "search", clean=True, built_since=ledger.proof_began)
            return Batch((probe,), builds_to_keep(ledger))
    return None
