"""What to do about a commit, or about a range that gave none. Each step has its evidence."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from gpusleuth.formats.file_kinds import is_test
from gpusleuth.git import Repository
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.stale_builds import describe_stale_builds
from gpusleuth.spaces.settings import Settings
from gpusleuth.units import count, short_id
from gpusleuth.workspace.drafts import open_store
from gpusleuth.workspace.overlay import fit_of_patches
from gpusleuth.workspace.recipe import is_under

_INTENT = re.compile(
    r"(?i)\b(?:intentional\w*|on purpose|deliberate\w*|breaking|deprecat\w+|no longer)\b"
)
_FILES_WORTH_SPLITTING = 5
_LINES_WORTH_SPLITTING = 200
_WHOLE_SHIFT = 0.75


def for_culprit(end: SearchEnd, culprit: CulpritCommit) -> Iterator[str]:
    sha, inside = culprit.point.inner_id[:12], culprit.point.path
    git = f"git -C {inside}" if inside else "git"
    if culprit.settings.find_fix and (asked := culprit.settings.asked) and not inside:
        yield _on_fix_that_is_missing(culprit, asked.bad)
        return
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
        if end.state.settings.goal == "metric":
            yield f"Revert it: {revert}. That undoes more than half of the change in the metric."
        else:
            yield f"Revert it: {revert}. The bad end passes without it."
    else:
        yield f"Revert it with care: {revert} was not shown to fix the bad end."
    yield from _on_updating_the_test(culprit, end.state.inputs.sources)
    files, lines = (
        len(culprit.changed_paths),
        len(re.findall(r"(?m)^[-+](?![-+]{2} )", culprit.diff)),
    )
    is_large = files >= _FILES_WORTH_SPLITTING or lines >= _LINES_WORTH_SPLITTING
    if is_large and not culprit.settings.hunks and not culprit.settings.words:
        yield (
            f"Split the commit with `gpusleuth bisect resume --hunks`: it changes "
            f"{count(lines, 'line')} in {count(files, 'file')}."
        )


def _on_fix_that_is_missing(fix: CulpritCommit, bad: str) -> str:
    """The fix is on one branch, and the bad end on another."""
    sha, previous = fix.point.id, fix.previous.id
    if fix.repository.text("cherry", bad, sha, previous).startswith("-"):
        return (
            f"{bad[:12]} has a commit with the same change as this fix, so it broke again after "
            "that. Find that commit with `git log --grep` on the subject, and give it as --good."
        )
    return f"{bad[:12]} lacks this fix. To bring it over: `git cherry-pick {sha[:12]}`."


def _on_updating_the_test(culprit: CulpritCommit, sources: Collection[str]) -> Iterator[str]:
    """`sources` are the files that the test is made from, where those are known."""
    if culprit.settings.goal != "test":
        return
    tests = [path for path in culprit.changed_paths if is_test(path)]
    used = [
        path for path in tests if not sources or os.path.join(culprit.point.path, path) in sources
    ]
    if used:
        evidence = f"the commit itself changes {used[0]}, so the test may be what is wrong"
    elif tests:
        evidence = f"the commit changes {tests[0]}, but not this test"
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
    yield from _on_uneven_patches(culprit)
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


def _on_uneven_patches(culprit: CulpritCommit) -> Iterator[str]:
    overlay, sides = culprit.settings.overlay, (culprit.previous.id, culprit.point.id)
    if not overlay.patches or culprit.point.inside:
        return
    store = open_store(culprit.repository)
    fits = (fit_of_patches(store, commit, overlay) for commit in sides)
    for patch, before, after in zip(overlay.patches, *fits, strict=True):
        if (before == "does not apply") != (after == "does not apply"):
            yield (
                f"--patch {short_id(patch.name)} fits only one of the culprit and its parent, so "
                "the patch itself may make the difference."
            )


def for_status(status: str, settings: Settings) -> Iterator[str]:
    match status:
        case "ambiguous":
            yield (
                "Read the candidates' diffs, or fix what stops them being tested and bisect "
                "that range."
            )
        case "good-fails":
            yield (
                "If the test needs files that are not committed, or not in old commits, give "
                "them with --copy or --pin. Otherwise choose another --good commit."
            )
        case "bad-passes":
            repository = Repository(Path(settings.repository))
            yield from describe_stale_builds(repository)
            if settings.find_fix and any(p.commit == settings.bad for p in settings.overlay.pins):
                yield f"To use the test that came with the fix: --pin {settings.good[:12]}:PATH."
            if repository.run("diff", "--quiet", "HEAD", "--", check=False).status == 1:
                yield (
                    "Your checkout has uncommitted changes, which are not tested: they may be "
                    "the cause."
                )
        case "no-tests":
            yield (
                "If the test is newer than the good end, keep its file with --pin PATH, or with "
                "--copy PATH if it is not committed."
            )
        case "no-culprit":
            yield "To find where that began, choose an older --good commit."
        case "unbuildable":
            yield (
                "Read that step's log. Commands run in a private worktree, where only committed "
                "files and those of --copy exist, and no build folder is configured yet."
            )
            yield (
                "Fix --configure or --build (`gpusleuth init BUILD_DIR` copies your options), "
                "give a fix with --patch, or choose an end that builds."
            )
