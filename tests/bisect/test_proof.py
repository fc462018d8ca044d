"""The proof and the revert check, on real histories."""

import histories
import pytest
from histories import REGRESSED, TEST, WORKS, bisect, culprit_of, during
from support import GitRepo, write_files

from gpusleuth.bisect.runs import bisect as bisect_here
from gpusleuth.search import timeouts

SUM = '[ "$(cat scale offset | tr -d " \\n")" = 11 ] || { echo "error: wrong sum"; exit 1; }'


def outcomes(ran):
    return {check["check"]: check["outcome"] for check in ran.json["proof"]}


def history(repo, commits, changes):
    """`changes` maps a commit's number to the files that it sets. All edit one counter too."""
    files = {"scale": "1\n", "offset": "1\n"}

    def files_at(n):
        files.update(changes.get(n, {}))
        return dict(files)

    return histories.write(repo, commits, files_at)


def hunt(repo, shas, *more, test=SUM):
    return bisect(repo, shas[0], *more, build=None, test=test)


def test_a_plain_culprit_has_its_checks_and_its_link(repo):
    shas = history(repo, 12, {7: {"scale": "2\n"}})
    ran = hunt(repo, shas)
    assert (culprit_of(ran), ran.json["warnings"], ran.json["other_culprits"]) == (shas[7], [], [])
    for name in ("culprit-fails", "parent-passes", "culprit-fails-again", "revert"):
        assert outcomes(ran)[name] == "passed"
    (link,) = ran.json["chain"]
    assert (link["kind"], link["before"], link["after"]) == ("commit", shas[6], shas[7])
    assert ran.json["steps"][-1]["reverted"] == [shas[7]]

    quick = hunt(repo, shas, "--skip-check", "revert")
    assert (culprit_of(quick), outcomes(quick)["revert"]) == (shas[7], "skipped")
    assert not any(step["reverted"] for step in quick.json["steps"])
    assert "--skip-check revert" in quick.json["command"]
    assert "culprit-fails" in hunt(repo, shas, "--skip-check", "all").stderr


@pytest.mark.parametrize(
    "again",
    [{"offset": "2\n"}, {"scale": "2\n"}, {"scale": "3\n"}],
    ids=["elsewhere", "same", "new"],
)
def test_a_fault_that_was_fixed_by_hand_is_not_blamed(repo, again):
    shas = history(repo, 16, {3: {"scale": "2\n"}, 12: {"scale": " 1\n"}, 14: again})
    ran = hunt(repo, shas)
    assert (culprit_of(ran), ran.json["other_culprits"]) == (shas[14], [])


def test_two_culprits_are_both_named_also_in_place(repo):
    shas = history(repo, 10, {3: {"scale": "2\n"}, 8: {"offset": "2\n"}})
    ran = hunt(repo, shas, "--in-place")
    assert culprit_of(ran) == shas[3]
    assert [other["sha"] for other in ran.json["other_culprits"]] == [shas[8]]
    assert outcomes(ran)["revert"] == "passed"
    assert not repo.git("status", "--porcelain")


def test_a_second_culprit_is_found_though_a_change_log_keeps_the_first_from_reverting(repo):
    changes = {2: {"scale": "2\n", "log": "a\n"}, 5: {"offset": "2\n"}, 7: {"log": "b\n"}}
    shas = history(repo, 8, changes)
    assert [other["sha"] for other in hunt(repo, shas).json["other_culprits"]] == [shas[5]]


def test_a_new_test_that_showed_a_fault_since_fixed_is_not_blamed(repo):
    changes = {2: {"scale": "2\n"}, 3: {"check": ""}, 11: {"scale": "1\n"}, 12: {"offset": "2\n"}}
    shas = history(repo, 12, changes)
    assert culprit_of(hunt(repo, shas, test=f"[ ! -e check ] || {SUM}")) == shas[12]


def test_a_cache_in_the_home_folder_does_not_mislead_a_metric(repo, tmp_path):
    shas = history(repo, 6, {2: {"scale": "2\n"}, 4: {"offset": "7\n"}})
    cached = f"{tmp_path}/$(cat offset)"
    test = f"[ -e {cached} ] || cp scale {cached}; echo time $(cat {cached})"
    assert culprit_of(hunt(repo, shas, "--metric", r"time (\d+)", test=test)) == shas[2]


def test_a_fault_whose_callers_were_adapted_is_not_blamed(repo):
    shas = history(repo, 12, {2: {"scale": "2\n"}, 9: {"offset": "0\n"}, 11: {"offset": "5\n"}})
    ran = hunt(repo, shas, test="[ $(($(cat scale) + $(cat offset))) = 2 ]")
    assert (culprit_of(ran), ran.json["other_culprits"]) == (shas[11], [])


def test_a_fault_that_was_fixed_after_a_rename_and_rewrites_is_not_blamed(repo):
    changes = {2: {"scale": "2\n"}, 11: {"scale": None, "size": "2\n"}}
    changes |= {n: {"size": f"{text}\n"} for n, text in enumerate(["02", "2+0", "+1", "3"], 12)}
    shas = history(repo, 16, changes)
    assert culprit_of(hunt(repo, shas, test="[ $(($(cat s*e))) = 1 ]")) == shas[15]


def test_a_fixed_fault_that_hides_among_skipped_commits_is_not_blamed(repo):
    changes = {3: {"skip": ""}, 4: {"skip": None, "scale": "2\n"}}
    shas = history(repo, 8, changes | {7: {"scale": " 1\n"}, 8: {"offset": "2\n"}})
    assert culprit_of(hunt(repo, shas, test=f"[ -e skip ] && exit 125; {SUM}")) == shas[8]


def test_a_retry_does_not_pass_on_cached_code_of_the_users_checkout(repo, tmp_path):
    programs = {n: {"kernel.sh": REGRESSED if n >= 2 else WORKS} for n in (0, 2)}
    shas = history(repo, 3, programs)
    (tmp_path / "where").write_text(str(repo.root))
    fill = f"[ -e cached ] || cp $(cat {tmp_path}/where)/kernel.sh cached"
    ran = hunt(repo, shas, test=f"{fill}; sh cached")
    assert ran.json["status"] == "no-tests"
    assert "your checkout" in ran.json["reason"]


def test_a_fault_that_was_fixed_after_the_next_one_came_is_not_blamed(repo):
    shas = history(repo, 10, {2: {"scale": "2\n"}, 6: {"offset": "2\n"}, 8: {"scale": "+1\n"}})
    ran = hunt(repo, shas, test="[ $(($(cat scale)))$(cat offset) = 11 ]")
    assert (culprit_of(ran), ran.json["other_culprits"]) == (shas[6], [])


@pytest.mark.parametrize("test", ["cmp -s scale wanted", "./check.sh"])
def test_in_place_a_test_that_needs_an_untracked_file_is_proved_there(repo, test):
    shas = history(repo, 6, {3: {"scale": "2\n"}})
    write_files(repo.root, {"wanted": "1\n", "check.sh": "#!/bin/sh\ncmp -s scale wanted"})
    ran = hunt(repo, shas, "--in-place", test=test)
    assert (culprit_of(ran), outcomes(ran)["fresh-builds"]) == (shas[3], "impossible")


def test_a_cache_that_the_user_filled_at_the_bad_end_does_not_answer(repo, tmp_path):
    shas = history(repo, 6, {2: {"offset": "7\n"}, 4: {"scale": "2\n"}})
    write_files(tmp_path, {"home/.lib/7/kernel": "2\n", "home/expected": "1\n"})
    entry = "~/.lib/$(cat offset)"
    fill = f"[ -e {entry} ] || {{ mkdir -p {entry}; cp scale {entry}/kernel; }}"
    test = f"{fill}; [ $(cat {entry}/kernel) = $(cat ~/expected) ]"
    ran = bisect(repo, shas[0], build=None, test=test, env={"HOME": str(tmp_path / "home")})
    assert culprit_of(ran) == shas[4]
    assert (tmp_path / "home/.lib/7/kernel").read_text() == "2\n"


def test_two_culprits_on_neighbouring_lines_are_both_named(repo):
    shas = history(
        repo, 6, {0: {"all": "a=1\nb=1\n"}, 2: {"all": "a=2\nb=1\n"}, 5: {"all": "a=2\nb=2\n"}}
    )
    ran = hunt(repo, shas, test="! grep -q 2 all")
    assert [one["after"] for one in ran.json["chain"]] == [shas[2], shas[5]]


def test_a_culprit_that_no_longer_reverts_is_named_with_that_said(repo):
    shas = history(repo, 10, {3: {"scale": "2\n"}, 8: {"scale": "  2 + 0\n"}})
    ran = hunt(repo, shas)
    assert (culprit_of(ran), ran.json["other_culprits"]) == (shas[3], [])
    assert outcomes(ran)["revert"] == "impossible"
    assert any("does not revert" in warning for warning in ran.json["warnings"])


def test_a_revert_follows_a_renamed_file_and_deletes_an_added_one(repo):
    text = "".join(f"line {n}\n" for n in range(20))
    good = repo.commit("Start", {"old": f"ok\n{text}"})
    culprit = repo.commit("Break", {"old": f"no\n{text}", "added": "poison"})
    repo.commit("Rename", {"old": None, "new": f"no\n{text}more\n"})
    ran = bisect(repo, good, build=None, test="[ ! -e added ] && cat old new | grep -q ok")
    assert (culprit_of(ran), outcomes(ran)["revert"]) == (culprit, "passed")


def test_builds_that_install_into_one_place_are_noticed(repo, tmp_path):
    shas = histories.regression(repo, 8, 6)
    ran = bisect(repo, shas[0], build=f"cp src/program.sh {tmp_path}", test=f"sh {tmp_path}/*.sh")
    assert culprit_of(ran) == shas[6]
    assert any("only the latest build" in warning for warning in ran.json["warnings"])


def test_a_benchmark_that_fails_measures_nothing(repo):
    failing = during(range(4, 8), {"src/program.sh": "echo 'time: 0.01'; exit 1"})
    shas = histories.regression(
        repo, 9, 2, good="echo time: 10", bad="echo time: 20", other=failing
    )
    assert culprit_of(bisect(repo, shas[0], "--metric", r"time: (\S+)")) == shas[2]


def test_a_commit_that_is_only_slow_is_not_taken_for_the_hang(repo, monkeypatch):
    monkeypatch.setattr(timeouts, "_SHORTEST_SECONDS", 0.75)
    slow = during((1, 2), {"src/program.sh": f"sleep 1; {WORKS}"})
    shas = histories.regression(repo, 3, 3, bad="sleep 600", other=slow)
    result = bisect_here(shas[0], repo=repo.root, build=histories.BUILD, test=TEST)
    assert result.culprit.sha == shas[3]


def test_an_option_that_cmake_ignores_on_one_side_is_reported(repo):
    def files_at(n):
        option = "FAST" if n >= 2 else "QUICK"
        return {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.22)\nproject(p NONE)\n"
            f'option({option} "" OFF)\nfile(WRITE ${{CMAKE_BINARY_DIR}}/mode ${{{option}}})\n'
        }

    shas = histories.write(repo, 3, files_at)
    ran = bisect(repo, shas[0], build="cmake -B build -DFAST=ON", test="grep -q OFF build/mode")
    assert outcomes(ran)["build-options"] == "failed"
    assert any("-DFAST" in warning for warning in ran.json["warnings"])


@pytest.mark.parametrize("depth", [3, 5])
def test_the_cut_of_a_shallow_clone_is_never_blamed(repo, tmp_path, depth):
    good = repo.commit("Start", {"program.sh": WORKS})
    repo.git("checkout", "-q", "-b", "side")
    repo.commit("Break", {"program.sh": REGRESSED})
    for n in range(6):
        repo.commit(f"Side {n}", {"side": str(n)})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    repo.commit("Later")
    repo.git("clone", "-q", f"--depth={depth}", f"file://{repo.root}", tmp_path / "shallow")
    ran = bisect(GitRepo(tmp_path / "shallow"), good, build=None, test="sh program.sh")
    assert (ran.json["status"], ran.json["culprit"]) == ("ambiguous", None)
    assert "--unshallow" in ran.json["reason"]
