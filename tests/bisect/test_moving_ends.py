"""Release tags, no --good, and a --good that fails."""

import histories
import pytest
from histories import REGRESSED, TEST, UNRELATED, WORKS, during

from gpusleuth import api
from gpusleuth.git import Repository
from gpusleuth.spaces.commits.moving_ends import Ancestors

QUICK = {"test": "sh src/program.sh", "skip_checks": histories.NO_PROOF}


def release(repo, start, *programs):
    repo.git("checkout", "-q", "-b", "release", start)
    shas = [
        repo.commit("Backport", {"src/program.sh": text, "VERSION": str(n)})
        for n, text in enumerate(programs)
    ]
    repo.git("tag", "v1")
    repo.git("checkout", "-q", "main")
    return shas


def test_a_tag_on_a_release_branch_starts_the_search_where_the_branches_part(repo):
    shas = histories.regression(repo, 4, 3)
    release(repo, shas[1], WORKS)
    result = api.bisect("v1", repo=repo.root, **QUICK)
    assert (result.culprit.sha, result.plan.good, result.find_fix) == (shas[3], shas[1], False)
    assert "different branches" in result.plan.note


def test_where_the_branches_part_after_the_failure_the_fix_is_found(repo):
    shas = histories.regression(repo, 3, 1)
    backports = release(repo, shas[2], REGRESSED, WORKS, WORKS)
    result = api.bisect("v1", repo=repo.root, **QUICK)
    assert (result.culprit.sha, result.find_fix) == (backports[1], True)
    assert "already fails" in result.plan.note
    assert f"{shas[3][:12]} lacks this fix" in result.next_steps[0]


def test_the_fix_of_another_failure_is_not_taken_for_the_answer(repo):
    shas = histories.regression(repo, 4, 4, other={1: {"src/program.sh": UNRELATED}})
    release(repo, shas[1], WORKS)
    result = api.bisect("v1", repo=repo.root, **QUICK)
    assert (result.culprit.sha, result.find_fix) == (shas[4], False)


@pytest.mark.parametrize("good", [None, "HEAD~1"])
def test_it_steps_back_until_a_commit_passes(repo, good):
    shas = histories.regression(repo, 20, 10)
    result = api.bisect(good, repo=repo.root, **QUICK)
    assert result.culprit.sha == shas[10]
    assert result.plan.good == shas[3 if good else 4]
    assert api.bisect_resume(repo=repo.root).steps == result.steps


def test_a_step_into_commits_that_do_not_build_is_halved(repo):
    broken = during(range(4), {"src/build.sh": histories.BROKEN_BUILD})
    shas = histories.regression(repo, 9, 7, other=broken)
    result = api.bisect(repo=repo.root, **QUICK | {"build": histories.BUILD, "test": TEST})
    assert (result.culprit.sha, result.plan.good) == (shas[7], shas[5])


def test_a_test_that_never_passed_blames_nobody(repo):
    shas = histories.regression(repo, 3, 0)
    result = api.bisect(repo=repo.root, triage_seconds=0.001, **QUICK)
    assert (result.status, result.plan.good) == ("good-fails", shas[0])


def test_the_steps_go_to_tags_first(repo):
    shas = histories.regression(repo, 40, 40)
    release(repo, shas[37], WORKS)
    repo.git("tag", "v0", shas[30])
    repo.git("tag", "latest", shas[40])
    assert list(Ancestors(Repository(repo.root), shas[40]).distances()) == [3, 10, 20, 40]


def test_a_metric_needs_a_good_end(repo):
    histories.regression(repo, 2, 1)
    with pytest.raises(api.InputError, match="--good"):
        api.bisect(repo=repo.root, test="echo 1", metric="(.*)")
