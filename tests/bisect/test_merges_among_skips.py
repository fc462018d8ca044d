"""Branches that are merged while the main line does not build."""

import pytest
from histories import BROKEN_BUILD, REGRESSED, WORKS, bisect, culprit_of

WORKING_BUILD = {"src/build.sh": ""}


@pytest.fixture
def good(repo):
    """The branch `topic` starts at the good commit, and the next one on main breaks the build."""
    program = "sh src/one.sh && sh src/two.sh"
    files = {"src/program.sh": program, "src/one.sh": WORKS, "src/two.sh": WORKS}
    start = repo.commit("Start", WORKING_BUILD | files)
    repo.git("branch", "topic")
    repo.commit("Break the build", {"src/build.sh": BROKEN_BUILD})
    return start


def merge_regression(repo, strategy="ort"):
    repo.git("switch", "-q", "topic")
    regression = repo.commit("Regress on the branch", {"src/one.sh": REGRESSED, "api": "1\n"})
    repo.commit("Add notes", {"notes": "Notes\n"})
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-edit", "-s", strategy, "topic")
    return regression


def assert_listed(ran, culprit):
    assert ran.json["status"] == "ambiguous"
    assert culprit in ran.json["candidates"]


def test_culprits_on_and_after_the_branch_are_named(repo, good):
    first = merge_regression(repo)
    merge = repo.git("rev-parse", "HEAD")
    repo.commit("Fix the build", WORKING_BUILD)
    second = repo.commit("Regress again", {"src/two.sh": REGRESSED})
    repo.commit("Edit the notes", {"notes": "More notes\n"})
    ran = bisect(repo, good)
    assert culprit_of(ran) == first
    assert [other["sha"] for other in ran.json["other_culprits"]] == [second]
    assert [entrance["sha"] for entrance in ran.json["via"]] == [merge]
    assert any("could not be tested" in warning for warning in ran.json["warnings"])


@pytest.mark.parametrize(
    ("strategy", "regressed"),
    [("ours", "src/one.sh"), ("ours", "src/two.sh"), ("ort", "src/two.sh")],
)
def test_a_branch_whose_failure_never_came_through_is_not_blamed(repo, good, strategy, regressed):
    merge_regression(repo, strategy)
    culprit = repo.commit("Regress", {"src/one.sh": WORKS, regressed: REGRESSED})
    repo.commit("Fix the build", WORKING_BUILD)
    assert_listed(bisect(repo, good), culprit)


@pytest.mark.parametrize("options", [(), ("--skip-check", "revert")])
def test_a_branch_is_not_blamed_without_a_revert_that_passes(repo, good, options):
    merge_regression(repo)
    repo.commit("Drop the first part", {"src/program.sh": "sh src/two.sh"})
    culprit = repo.commit("Regress", {"src/two.sh": REGRESSED})
    repo.commit("Fix the build, with the branch's API", {"src/build.sh": "cat api"})
    assert_listed(bisect(repo, good, *options), culprit)


def test_skipped_commits_that_the_branch_merged_stay_candidates(repo, good):
    culprit = repo.commit("Regress", {"src/two.sh": REGRESSED})
    repo.git("switch", "-q", "topic")
    repo.commit("Add notes", {"notes": "Notes\n"})
    repo.git("merge", "-q", "--no-edit", "main")
    repo.commit("Fix the build", WORKING_BUILD)
    repo.commit("Edit the notes", {"notes": "More notes\n"})
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-edit", "--no-ff", "topic")
    assert_listed(bisect(repo, good), culprit)


def test_a_culprit_that_a_skipped_commit_took_back_gives_way_to_the_candidates(repo, good):
    repo.git("switch", "-q", "topic")
    repo.commit("Regress at first", {"src/one.sh": REGRESSED})
    repo.git("merge", "-q", "--no-edit", "main")
    repo.commit("Take it back", {"src/one.sh": WORKS})
    culprit = repo.commit("Regress", {"src/two.sh": REGRESSED})
    repo.commit("Fix the build", WORKING_BUILD)
    assert_listed(bisect(repo, good), culprit)


def test_a_rewritten_change_log_does_not_hide_the_branch(repo, good):
    culprit = merge_regression(repo)
    repo.commit("Rewrite its other file", {"api": "2\n"})
    repo.commit("Fix the build", WORKING_BUILD)
    assert culprit_of(bisect(repo, good)) == culprit


def test_a_branch_is_not_blamed_for_its_harmless_part(repo, good):
    repo.git("switch", "-q", "topic")
    program = "sh src/one.sh && sh src/two.sh && if [ -f three.sh ]; then sh three.sh; fi"
    repo.commit("Regress, and add a hook", {"src/one.sh": REGRESSED, "src/program.sh": program})
    repo.git("switch", "-q", "main")
    repo.commit("Tidy", {"src/one.sh": f"{WORKS} # tidied"})
    repo.git("merge", "-q", "--no-edit", "-X", "ours", "topic")
    culprit = repo.commit("Regress through the hook", {"three.sh": REGRESSED})
    repo.commit("Fix the build", WORKING_BUILD)
    assert_listed(bisect(repo, good), culprit)
