"""What happens before the search: the plan, the two ends, and bad input."""

import subprocess
import time

import histories
import pytest
from histories import BROKEN_BUILD, REGRESSED, UNRELATED, WORKS, bisect, culprit_of, during
from support import GitRepo, gpusleuth, write_files


@pytest.mark.parametrize(
    ("status", "history"),
    [
        ("good-fails", {"good": UNRELATED}),
        ("good-fails", {"good": REGRESSED, "bad": WORKS}),
        ("bad-passes", {"bad": WORKS}),
        ("no-tests", {"good": "echo 'Ran 0 tests in 0.0s'"}),
        ("no-tests", {"bad": "exit 125"}),
        ("unbuildable", {"other": {0: {"src/build.sh": BROKEN_BUILD}}}),
        ("unbuildable", {"other": {16: {"src/build.sh": BROKEN_BUILD}}}),
    ],
)
def test_ends_that_give_nothing_to_search_stop_with_advice(repo, status, history):
    shas = histories.regression(repo, **history)
    ran = bisect(repo, shas[0])
    assert (ran.status, ran.json["status"], ran.json["culprit"]) == (3, status, None)
    assert ran.json["reason"]
    assert ran.json["next_steps"]
    assert {step["sha"] for step in ran.json["steps"]} <= {shas[0], shas[-1]}


def test_a_dry_run_shows_the_plan_and_runs_nothing(repo, tmp_path, private_home):
    shas = histories.regression(repo, 64)
    touch = f"touch {tmp_path}/ran"
    ran = bisect(repo, shas[0], "--dry-run", build=touch, test=touch)
    plan = ran.json["plan"]
    assert (ran.status, ran.json["status"], ran.json["schema"]) == (0, "planned", 1)
    assert (plan["commits"], plan["steps"], plan["seconds"]) == (64, 6, None)
    assert not (tmp_path / "ran").exists()
    assert not list(private_home.glob("*/runs/*"))


@pytest.mark.parametrize(("date", "number"), [("2023-11-20", 5), ("Nov 17, 2023", 2)])
def test_a_date_means_the_last_commit_before_it(repo, date, number):
    shas = histories.regression(repo)
    assert bisect(repo, date, "--dry-run", env={"TZ": "UTC"}).json["plan"]["good"] == shas[number]


def test_a_relative_date_and_a_tag_name_the_good_end(repo):
    shas = histories.regression(repo)
    repo.git("tag", "-a", "-m", "Release", "v1", shas[3])
    repo.commit("Today")
    assert bisect(repo, "2 weeks ago", "--dry-run").json["plan"]["good"] == shas[-1]
    assert bisect(repo, "v1", "--dry-run").json["plan"]["good"] == shas[3]


def test_with_no_test_the_regression_is_the_first_diagnostic(repo):
    other = during(range(11, 17), {"src/build.sh": BROKEN_BUILD})
    other |= during(range(6, 9), {"src/build.sh": "echo 'ld: error: no such library'; exit 2"})
    shas = histories.regression(repo, other=other)
    ran = bisect(repo, shas[0], test=None)
    assert culprit_of(ran) == shas[11]
    assert "unknown type name" in ran.json["signature"]


def test_expect_replaces_the_signature(repo):
    reworded = during(range(5, 12), {"src/program.sh": "echo 'bad total: sum is 4'; exit 3"})
    shas = histories.regression(repo, other=reworded)
    assert bisect(repo, shas[0]).json["status"] == "ambiguous"
    assert culprit_of(bisect(repo, shas[0], "--expect", r"sum is \d")) == shas[5]
    mismatched = bisect(repo, shas[0], "--expect", "segfault").json
    assert (mismatched["status"], "--expect" in mismatched["reason"]) == ("bad-passes", True)


def test_a_fix_is_found_whichever_way_round_the_ends_are_given(repo):
    shas = histories.regression(repo, good=REGRESSED, bad=WORKS)
    assert culprit_of(bisect(repo, shas[0], "--find-fix")) == shas[11]
    assert culprit_of(bisect(repo, "HEAD", "--bad", shas[0], "--find-fix")) == shas[11]


def test_path_narrows_the_suspects_but_never_blames_an_innocent_one(repo):
    def files_at(n):
        program = REGRESSED if n >= 24 else WORKS
        return {"src/program.sh": program, "src/core": str(n // 8), "docs/page": str((n + 4) // 8)}

    shas = histories.write(repo, 40, files_at)
    ran = bisect(repo, shas[0], "--path", "src/core")
    assert culprit_of(ran) == shas[24]
    assert {s["sha"] for s in ran.json["steps"] if s["phase"] == "search"} <= set(shas[::8])
    misled = bisect(repo, shas[0], "--path", "docs")
    assert culprit_of(misled) == shas[24]
    assert any("--path" in warning for warning in misled.json["warnings"])


def test_a_test_that_reads_its_input_gets_none(repo):
    shas = histories.regression(repo, 4, 2)
    arguments = histories.arguments(shas[0], test=f"! read line && {histories.TEST}")
    assert culprit_of(gpusleuth(*arguments, cwd=repo.root, stdin=b"meant for us\n")) == shas[2]


def test_a_failure_that_only_a_stale_folder_shows_is_called_that(repo):
    repo.commit(
        "Start", {"Makefile": "out:\n\tcat value > out\n", "value": "4", ".gitignore": "out"}
    )
    subprocess.run(["make"], cwd=repo.root, check=True, capture_output=True)
    time.sleep(0.05)
    good = repo.commit("Mend the value", {"value": "3"})
    repo.commit("Later")
    ran = bisect(repo, good, build="make", test="grep 3 out")
    assert ran.json["status"] == "bad-passes"
    assert "stale" in ran.json["next_steps"][0]


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--good v9.9 --test true", "git fetch"),
        ("--good HEAD --bad HEAD~3 --test true", "Swap"),
        ("--good HEAD --test true", "same commit"),
        ("--good unrelated --test true", "unrelated"),
        ("--good 1999-01-01 --test true", "later date"),
        ("--good HEAD~3", "--test"),
        ("--good HEAD~3 --test no-such-program", "no-such-program"),
        ("--good HEAD~3 --test ./not-committed.sh", "absolute path"),
        ("--good HEAD~3 --build no-such-tool --test true", "no-such-tool"),
        ("--good HEAD~3 --build no-such-tool", "no-such-tool"),
        ("--good HEAD~3 --test true --expect (", "regular expression"),
        ("--good HEAD~3 --test true --confidence 99", "0.99"),
        ("--good HEAD~3 --test true --timeout 0", "seconds"),
        ("--good HEAD~3 --test true --path nowhere", "nowhere"),
        ("--good HEAD~3 --test true --pin nothing", "nothing"),
        ("--good HEAD~3 --test true --recipe misspelt.toml", "Did you mean `command`"),
        ("--good HEAD~3 --build true --kernel k --when big", "registers>64"),
        ("--good HEAD~3 --test true --in-place --jobs 2", "--in-place"),
        ("resume", "--good"),
    ],
)
def test_bad_input_gets_status_2_and_the_remedy(repo, words, remedy):
    histories.regression(repo)
    repo.git("tag", "unrelated", repo.git("commit-tree", "-m", "Other", "HEAD^{tree}"))
    write_files(
        repo.root, {"misspelt.toml": "[test]\ncomand = 'x'", "not-committed.sh": "#!/bin/sh"}
    )
    ran = gpusleuth("bisect", *words.split(), cwd=repo.root)
    assert (ran.status, ran.stdout) == (2, "")
    assert remedy in ran.stderr


def test_no_repository_and_a_shallow_clone_are_named(tmp_path):
    assert "--repo" in gpusleuth("bisect", "--good", "v1", "--test", "true", cwd=tmp_path).stderr
    origin = GitRepo(tmp_path / "origin")
    shas = histories.regression(origin)
    origin.git("clone", "-q", "--depth=3", f"file://{origin.root}", tmp_path / "shallow")
    ran = gpusleuth("bisect", "--repo", tmp_path / "shallow", "--good", shas[0], "--test", "true")
    assert (ran.status, "--unshallow" in ran.stderr) == (2, True)


@pytest.mark.parametrize("option", ["--depth=10", "--filter=blob:none"])
def test_shallow_and_partial_clones_that_hold_the_range_work(repo, tmp_path, option):
    shas = histories.regression(repo)
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", option, f"file://{repo.root}", tmp_path / "clone")
    repo.root = tmp_path / "clone"
    assert culprit_of(bisect(repo, shas[8])) == shas[11]
