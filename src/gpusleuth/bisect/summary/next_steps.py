"""What to do next, each step with the evidence for it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.bisect.result import BisectResult
from gpusleuth.git import Repository
from gpusleuth.search import seeds
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.spaces.commits.culprit import Blame
from gpusleuth.spaces.commits.stale_builds import describe_stale_builds
from gpusleuth.units import count
from gpusleuth.workspace.recipe import is_under

_TEST_PATH = re.compile(
    r"(?i)(?:^|/)(?:[\w-]*[_-]|unit)?tests?/|(?:^|/)test_|[_-](?:unit)?tests?\.\w+$"
)
_INTENT = re.compile(
    r"(?i)\b(?:intentional\w*|on purpose|deliberate\w*|breaking|deprecat\w+|no longer)\b"
)
_FILES_WORTH_SPLITTING = 5
_LINES_WORTH_SPLITTING = 200
_WHOLE_SHIFT = 0.75


def for_culprit(result: BisectResult, blame: Blame) -> Iterator[str]:
    sha, inside = blame.revision.sha[:12], blame.revision.path
    git = f"git -C {inside}" if inside else "git"
    if result.find_fix:
        yield f"To carry the fix to an older branch: `{git} cherry-pick {sha}`."
        return
    if result.sides:
        sides = " and ".join(side.sha[:12] for side in result.sides)
        yield (
            f"Reconcile the two sides: {sides} each pass alone, and fail only together. "
            f"`{git} show --cc {sha}` shows what the merge itself changed."
        )
    revert = f"`{git} revert {'-m 1 ' * (len(blame.commit.parents) > 1)}{sha}`"
    if inside:
        yield (
            f"Revert it in the submodule, with {revert}, or hold {inside} at "
            f"{blame.previous.sha[:12]}."
        )
    elif result.other_culprits:
        others = " and ".join(other.sha[:12] for other in result.other_culprits)
        yield f"Revert or fix {others} as well as this one: {revert} alone is not enough."
    elif any((check.check, check.outcome) == ("revert", "passed") for check in result.proof):
        yield f"Revert it: {revert}. The bad end passes without it."
    else:
        yield f"Revert it with care: {revert} was not shown to fix the bad end."
    yield from _on_updating_the_test(blame)
    files, lines = len(blame.changed_paths), len(re.findall(r"(?m)^[-+](?![-+]{2} )", blame.diff))
    if files >= _FILES_WORTH_SPLITTING or lines >= _LINES_WORTH_SPLITTING:
        yield (
            f"Split the commit and bisect the parts: it changes {count(lines, 'line')} in "
            f"{count(files, 'file')}."
        )


def _on_updating_the_test(blame: Blame) -> Iterator[str]:
    if blame.settings.goal != "test":
        return
    tests = [path for path in blame.changed_paths if _TEST_PATH.search(path)]
    if tests:
        evidence = f"the commit itself changes {tests[0]}, so the test may be what is wrong"
    elif said := _INTENT.search(blame.commit.message):
        evidence = f"the commit's message says {said[0]!r}, and it changes no test"
    else:
        evidence = "the commit changes no test, so its author may not have seen this one fail"
    yield f"Update the test only if the new behaviour is intended: {evidence}."


def warnings_on_culprit(result: BisectResult, state: SearchState, blame: Blame) -> Iterator[str]:
    settings, criterion = state.settings, state.criterion
    changed = [os.path.join(blame.revision.path, path) for path in blame.changed_paths]
    if settings.chosen_paths and not any(is_under(p, settings.chosen_paths) for p in changed):
        yield "The culprit touches none of the paths given with --path."
    if overruled := [r.sha[:12] for r in (blame.revision, *blame.answer.old) if r in state.marks]:
        yield f"The answer rests on your mark on {' and '.join(overruled)}, and on no clean build."
    if result.shift and result.shift.share < _WHOLE_SHIFT:
        yield (
            f"This commit accounts for {result.shift.share:.0%} of the change between the ends. "
            "Bisect the commits before and after it for the rest."
        )
    if criterion is None or blame.failed_run is None or settings.find_fix:
        return
    if later := [name for name in criterion.watched if name in blame.failed_run.outcome.passed]:
        yield (
            f"{later[0]} fails at the bad end but passes at the culprit, so a later commit broke "
            f"it: bisect again with --good {blame.revision.commit[:12]} and only that test."
        )
    if blame.adds_the_failing_test():
        yield (
            "The culprit adds the failing test, so the fault that it shows may be older. Bisect "
            "again with --pin on the test's file."
        )


def for_status(result: BisectResult, state: SearchState) -> Iterator[str]:
    match result.status:
        case "ambiguous":
            yield (
                "Read the candidates' diffs, or mend what stops them being tested and bisect "
                "that range."
            )
            yield "If you know one's verdict: `gpusleuth bisect mark good|bad REV`, then `resume`."
        case "good-fails":
            yield from _on_failing_good_end(state)
        case "bad-passes":
            yield from _on_passing_bad_end(state)
        case "no-tests":
            yield "Check the test's filter: `gpusleuth tests KEYWORD` lists candidate tests."
            yield "If the test is newer than the good end, keep its file with --pin PATH."
        case "no-culprit":
            yield from _on_ends_alike(state)
        case "unbuildable":
            yield (
                "Read that step's log. Commands run in a private worktree, where only committed "
                "files exist and no build folder is configured yet."
            )
            yield (
                "Mend --configure or --build (`gpusleuth init BUILD_DIR` copies your options), "
                "or choose an end that builds."
            )
        case "machine-unhealthy":
            yield (
                "Reset the GPU, free the machine or reboot, then run `gpusleuth bisect resume`. "
                "Nothing is lost."
            )
        case "paused" if result.awaiting:
            yield (
                f"Give your verdict on {result.awaiting[:12]} with `gpusleuth bisect mark "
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
    yield "Choose an older --good commit."
    yield (
        "If this one used to pass, the machine or a dependency changed: `gpusleuth logs OLD NEW` "
        "compares two logs."
    )


def _on_passing_bad_end(state: SearchState) -> Iterator[str]:
    settings = state.settings
    repository = Repository(Path(settings.repository))
    yield from describe_stale_builds(repository)
    if repository.run("diff", "--quiet", "HEAD", "--", check=False).status == 1:
        yield "Your checkout has uncommitted changes, which are not tested: they may be the cause."
    if settings.goal == "build":
        yield "With no --test, the regression is a failing build. Add --test CMD for anything else."
    elif settings.goal == "kernel":
        yield "Check --when against what `gpusleuth diff` shows for the two ends."
    else:
        yield "Check that --test runs the failing test, and exits non-zero when it fails."
        yield "If it fails rarely or by seed, `gpusleuth flake --test CMD` finds out how."


def _on_ends_alike(state: SearchState) -> Iterator[str]:
    if shared := seeds.failing_at_both_ends(state):
        yield (
            f"Seed {shared[0]} fails at both ends: the seed is the cause, and no commit in this "
            "range."
        )
    if state.settings.goal == "metric":
        yield "Check what --metric reads, and measure on a quieter machine for a smaller change."
    else:
        yield (
            "The test was flaky before this range: `gpusleuth flake --test CMD` finds the seed "
            "or the polluter."
        )
    yield "To find where that began, choose an older --good commit."
