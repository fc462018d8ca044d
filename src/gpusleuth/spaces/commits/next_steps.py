"""What to do about a commit, or about a range that gave none. Each step has its evidence."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.git import Repository
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.stale_builds import describe_stale_builds
from gpusleuth.spaces.settings import Settings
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


def for_culprit(end: SearchEnd, culprit: CulpritCommit) -> Iterator[str]:
    sha, inside = culprit.point.inner_id[:12], culprit.point.path
    git = f"git -C {inside}" if inside else "git"
    if culprit.settings.find_fix:
        yield f"To carry the fix to an older branch: `{git} cherry-pick {sha}`."
        return
    if len(end.answer.old) > 1:
        sides = " and ".join(side.inner_id[:12] for side in end.answer.old)
        yield (
            f"Reconcile the two sides: {sides} each pass alone, and fail only together. "
            f"`{git} show --cc {sha}` shows what the merge itself changed."
        )
    revert = f"`{git} revert {'-m 1 ' * (len(culprit.commit.parents) > 1)}{sha}`"
    if inside:
        yield (
            f"Revert it in the submodule, with {revert}, or hold {inside} at "
            f"{culprit.previous.inner_id[:12]}."
        )
    elif end.conclusion.other_culprits:
        others = " and ".join(one.new.inner_id[:12] for one in end.conclusion.other_culprits)
        yield f"Revert or fix {others} as well as this one: {revert} alone is not enough."
    elif any((check.check, check.outcome) == ("revert", "passed") for check in end.proof):
        yield f"Revert it: {revert}. The bad end passes without it."
    else:
        yield f"Revert it with care: {revert} was not shown to fix the bad end."
    yield from _on_updating_the_test(culprit)
    files, lines = (
        len(culprit.changed_paths),
        len(re.findall(r"(?m)^[-+](?![-+]{2} )", culprit.diff)),
    )
    if files >= _FILES_WORTH_SPLITTING or lines >= _LINES_WORTH_SPLITTING:
        yield (
            f"Split the commit and bisect the parts: it changes {count(lines, 'line')} in "
            f"{count(files, 'file')}."
        )


def _on_updating_the_test(culprit: CulpritCommit) -> Iterator[str]:
    if culprit.settings.goal != "test":
        return
    tests = [path for path in culprit.changed_paths if _TEST_PATH.search(path)]
    if tests:
        evidence = f"the commit itself changes {tests[0]}, so the test may be what is wrong"
    elif said := _INTENT.search(culprit.commit.message):
        evidence = f"the commit's message says {said[0]!r}, and it changes no test"
    else:
        evidence = "the commit changes no test, so its author may not have seen this one fail"
    yield f"Update the test only if the new behaviour is intended: {evidence}."


def warnings_on_culprit(end: SearchEnd, culprit: CulpritCommit) -> Iterator[str]:
    settings, state, criterion = culprit.settings, end.state, end.state.criterion
    changed = [os.path.join(culprit.point.path, path) for path in culprit.changed_paths]
    if settings.chosen_paths and not any(is_under(p, settings.chosen_paths) for p in changed):
        yield "The culprit touches none of the paths given with --path."
    if overruled := [r.inner_id[:12] for r in (culprit.point, *end.answer.old) if r in state.marks]:
        yield f"The answer rests on your mark on {' and '.join(overruled)}, and on no clean build."
    if end.shift and end.shift.share < _WHOLE_SHIFT:
        yield (
            f"This commit accounts for {end.shift.share:.0%} of the change between the ends. "
            "Bisect the commits before and after it for the rest."
        )
    if criterion is None or culprit.failed_run is None or settings.find_fix:
        return
    if later := [name for name in criterion.watched if name in culprit.failed_run.outcome.passed]:
        yield (
            f"{later[0]} fails at the bad end but passes at the culprit, so a later commit broke "
            f"it: bisect again with --good {culprit.point.id[:12]} and only that test."
        )
    if culprit.adds_the_failing_test():
        yield (
            "The culprit adds the failing test, so the fault that it shows may be older. Bisect "
            "again with --pin on the test's file."
        )


def for_status(status: str, settings: Settings) -> Iterator[str]:
    match status:
        case "ambiguous":
            yield (
                "Read the candidates' diffs, or mend what stops them being tested and bisect "
                "that range."
            )
        case "good-fails":
            yield "Choose an older --good commit."
        case "bad-passes":
            repository = Repository(Path(settings.repository))
            yield from describe_stale_builds(repository)
            if repository.run("diff", "--quiet", "HEAD", "--", check=False).status == 1:
                yield (
                    "Your checkout has uncommitted changes, which are not tested: they may be "
                    "the cause."
                )
        case "no-tests":
            yield "If the test is newer than the good end, keep its file with --pin PATH."
        case "no-culprit":
            yield "To find where that began, choose an older --good commit."
        case "unbuildable":
            yield (
                "Read that step's log. Commands run in a private worktree, where only committed "
                "files exist and no build folder is configured yet."
            )
            yield (
                "Mend --configure or --build (`gpusleuth init BUILD_DIR` copies your options), "
                "or choose an end that builds."
            )
