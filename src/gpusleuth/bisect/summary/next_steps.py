"""What to do next, each step with the evidence for it."""

import re
from collections.abc import Iterator

from gpusleuth.bisect.result import BisectResult
from gpusleuth.search import seeds
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.proof.isolation_checks import details
from gpusleuth.spaces.base import Space
from gpusleuth.units import short_id


def for_status(result: BisectResult, state: SearchState, space: Space) -> Iterator[str]:
    of_this_kind = space.next_steps(result.status)
    match result.status:
        case "ambiguous":
            yield from of_this_kind
            yield "If you know one's verdict: `gpusleuth bisect mark good|bad REV`, then `resume`."
        case "good-fails":
            yield from _on_failing_good_end(state)
            yield from of_this_kind
            yield (
                "If this one used to pass, the machine or a dependency changed: "
                "`gpusleuth logs OLD NEW` compares two logs."
            )
        case "bad-passes":
            yield from of_this_kind
            yield from _on_passing_bad_end(state, space.settings.recipe.test.command or "")
        case "no-tests" if not details(state.entries, "unused"):
            yield "Check the test's filter: `gpusleuth tests KEYWORD` lists candidate tests."
            yield from of_this_kind
        case "no-culprit":
            yield from _on_ends_alike(state)
            yield from of_this_kind
        case "unbuildable":
            yield from of_this_kind
        case "machine-unhealthy":
            yield (
                "Reset the GPU, free the machine or reboot, then run `gpusleuth bisect resume`. "
                "Nothing is lost."
            )
        case "paused" if result.awaiting:
            yield (
                f"Give your verdict on {short_id(result.awaiting)} with `gpusleuth bisect mark "
                "good|bad|skip`, then run `gpusleuth bisect resume`."
            )
            if state.settings.goal != "manual":
                yield (
                    "`resume` alone accepts the suggested verdict; `resume --script` stops asking."
                )
        case "paused":
            yield "Run `gpusleuth bisect resume` to go on."


def _on_failing_good_end(state: SearchState) -> Iterator[str]:
    last = state.runs_at(state.settings.good)[-1].outcome
    if last.gpu_trouble:
        yield (
            f"The failure is the GPU's ({last.gpu_trouble}): check the device and its driver first."
        )
    if last.timed_out:
        yield "Raise --timeout, if the test needs longer than that."
    if last.failing and (last.passed or last.unnamed_passes):
        yield f"Leave {last.failing[0].name} out of the test's filter, if it is not the regression."


def _on_passing_bad_end(state: SearchState, command: str) -> Iterator[str]:
    settings = state.settings
    if settings.goal == "build":
        yield "With no --test, the regression is a failing build. Add --test CMD for anything else."
    elif settings.goal == "kernel":
        yield "Check --when against what `gpusleuth diff` shows for the two ends."
    else:
        if re.search(r"\|&?\s*(?:tee|tail|head|cat)\b[^;&|]*$", command):
            yield (
                "The test command ends in a pipe, which hides the test's exit status. Drop the "
                "pipe, since gpusleuth keeps each log, or put `set -o pipefail;` first."
            )
        yield "Check that --test runs the failing test, and exits non-zero when it fails."
        yield "If it fails rarely or by seed, `gpusleuth flake --test CMD` finds out how."


def _on_ends_alike(state: SearchState) -> Iterator[str]:
    if shared := seeds.failing_at_both_ends(state):
        yield (
            f"Seed {shared[0]} fails at both ends: the seed is the cause, and no "
            f"{state.space.noun} in this range."
        )
    if state.settings.goal == "metric":
        yield "Check what --metric reads, and measure on a quieter machine for a smaller change."
    else:
        yield (
            "The test was flaky before this range: `gpusleuth flake --test CMD` finds the seed "
            "or the polluter."
        )
