"""Ask for the runs that show whether the machine is sound. `health.py` reads their outcomes."""

from gpusleuth.search.actions import Action, Batch, Conclusion, Probe
from gpusleuth.search.evidence.health import OpenCheck
from gpusleuth.search.evidence.state import SearchState


def settle_open_check(state: SearchState) -> Action | None:
    """None when no run awaits a check."""
    health, good = state.health, state.settings.good
    if health.unhealthy:
        return Conclusion("machine-unhealthy", _describe_failure(state, health.unhealthy[1]))
    if (worker := next(iter(health.checks), None)) is None:
        return None
    check = health.checks[worker]
    held = [ran.point for ran in check.held.values()]
    has_failed = check.failed_controls >= state.health.patience(check).controls
    wants_own_command = state.settings.has_health_command and not check.has_passed_own_command
    if wants_own_command and (has_failed or check.is_after_fault):
        probe = Probe(held[-1] if held else good, "health", worker=worker)
    elif has_failed:
        probe = Probe(
            good,
            "control",
            clean=True,
            built_since=len(state.entries),
            seed=state.health.passing_seed,
            worker=worker,
            wait_seconds=check.rebuilds,
        )
    else:
        probe = Probe(good, "control", seed=state.health.passing_seed, worker=worker)
    return Batch((probe,), keep=(good, *held))


def control(state: SearchState) -> Batch:
    good = state.settings.good
    probe = Probe(
        good, "control", seed=state.health.passing_seed, worker=state.health.passing_worker
    )
    return Batch((probe,), keep=(good, *state.under_proof, state.settings.bad))


def try_private_build(state: SearchState) -> Batch | None:
    """With --in-place, a test may need a file that only the user's checkout has."""
    settings = state.settings
    if not settings.in_place or state.private_builds_work is not None or state.is_restarted:
        return None
    for point in state.under_proof:
        judged = state.evidence.at(point).judged
        private = {j.judgement.verdict for j in judged if j.seen.clean}
        is_passing_side = (point == state.under_proof[0]) == settings.find_fix
        if "skip" in private or ("bad" in private and is_passing_side):
            probe = Probe(settings.good, "trial", fresh=True, seed=state.health.passing_seed)
            return Batch((probe,), keep=state.under_proof)
    return None


def _describe_failure(state: SearchState, check: OpenCheck) -> str:
    if check.is_after_fault:
        return "The health check failed after a time-out or a GPU fault, so that run is void."
    if state.settings.has_health_command and not check.has_passed_own_command:
        return "The good end began to fail, and --health fails too. The latest failures are void."
    return (
        "The good end passed earlier in this run and fails now, so the machine has changed, or a "
        "test left something behind that breaks later ones. The latest failures are void."
    )
