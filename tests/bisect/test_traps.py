"""Histories on which a plain `git bisect run` blames an innocent commit."""

import os
import subprocess

import histories
import pytest
from histories import BROKEN_BUILD, REGRESSED, UNRELATED, WORKS, bisect, culprit_of, during, stored
from support import GitRepo

CMAKE = {"build": "cmake --build build", "test": "build/app"}
CONFIGURE = ("--configure", "cmake -S . -B build -G Ninja")
GTEST_PASS = "printf '[ RUN      ] Sum.Small\\n[       OK ] Sum.Small (0 ms)\\n'"
GTEST_FAIL = (
    "printf '[ RUN      ] Sum.Small\\nsum.cc:9: Failure\\nwrong sum\\n"
    "[  FAILED  ] Sum.Small (0 ms)\\n'; exit 1"
)
GTEST_NOTHING = "printf '[==========] 0 tests from 0 test suites ran.\\n[  PASSED  ] 0 tests.\\n'"


def reasons(ran):
    return [step["reason"] for step in ran.json["steps"] if step["verdict"] == "skip"]


def test_an_unrelated_failure_is_set_aside(repo):
    shas = histories.regression(repo, other=during(range(5, 10), {"src/program.sh": UNRELATED}))
    ran = bisect(repo, shas[0])
    assert culprit_of(ran) == shas[11]
    assert "licence server" in reasons(ran)[0]


@pytest.mark.parametrize("unlucky_run", [3, 5])
def test_one_lost_connection_is_retried_even_at_the_bad_end(repo, tmp_path, unlucky_run):
    shas = histories.regression(repo)
    count = tmp_path / "runs"
    test = f"echo >> {count}; if [ $(wc -l < {count}) = {unlucky_run} ]; then {UNRELATED}; fi; "
    ran = bisect(repo, shas[0], test=test + histories.TEST)
    assert culprit_of(ran) == shas[11]
    assert "expected" in ran.json["signature"]
    assert not reasons(ran)


def test_a_filter_that_matches_nothing_is_no_pass(repo):
    renamed = during(range(6, 12), {"src/program.sh": GTEST_NOTHING})
    shas = histories.regression(repo, culprit=4, good=GTEST_PASS, bad=GTEST_FAIL, other=renamed)
    ran = bisect(repo, shas[0])
    assert culprit_of(ran) == shas[4]
    assert set(reasons(ran)) == {"no test ran"}


def test_a_suite_that_passes_without_the_failing_test_is_no_pass(repo):
    others = during(range(6, 12), {"src/program.sh": GTEST_PASS.replace("Small", "Other")})
    shas = histories.regression(repo, culprit=4, good=GTEST_PASS, bad=GTEST_FAIL, other=others)
    ran = bisect(repo, shas[0])
    assert culprit_of(ran) == shas[4]
    assert set(reasons(ran)) == {"Sum.Small did not run"}


def test_a_test_newer_than_the_good_end_needs_a_pin(repo):
    def files_at(n):
        check = f"if grep -q 3 src/sum; then {GTEST_PASS}; else {GTEST_FAIL}; fi"
        return {"src/sum": "4" if n >= 5 else "3", "check.sh": check if n >= 12 else None}

    shas = histories.write(repo, 16, files_at)
    unpinned = bisect(repo, shas[0], build=None, test="sh ./check.sh")
    assert (unpinned.status, unpinned.json["status"]) == (3, "no-tests")
    pinned = bisect(repo, shas[0], "--pin", "check.sh", build=None, test="sh ./check.sh")
    assert culprit_of(pinned) == shas[5]


def test_untestable_commits_that_hide_the_culprit_give_the_exact_candidates(repo):
    shas = histories.regression(repo, other=during(range(5, 13), {"src/build.sh": BROKEN_BUILD}))
    ran = bisect(repo, shas[0])
    assert (ran.status, ran.json["status"], ran.json["culprit"]) == (3, "ambiguous", None)
    assert ran.json["candidates"] == shas[5:14]
    assert "program.c:3: error: unknown type name" in reasons(ran)[0]
    assert any("half" in warning for warning in ran.json["warnings"])


def test_a_likely_commit_inside_a_long_unbuildable_stretch_does_not_draw_the_builds(repo):
    broken = during(range(30, 90), {"src/build.sh": BROKEN_BUILD})
    shas = histories.regression(repo, 120, 55, other=broken)
    ran = bisect(repo, shas[0])
    assert ran.json["candidates"] == shas[30:91]
    assert len(reasons(ran)) <= 10


def test_a_culprit_that_was_reverted_and_landed_again_gives_way_to_the_reland(repo):
    shas = histories.regression(repo, 8, 2)
    undone = {"src/program.sh": histories.WORKS}
    revert = repo.commit(f"Revert\n\nThis reverts commit {shas[2]}.", undone)
    reland = repo.commit("Reland", {"src/program.sh": histories.REGRESSED})
    ran = bisect(repo, shas[0])
    assert culprit_of(ran) == reland
    assert any(revert[:12] in warning for warning in ran.json["warnings"])


def test_parallel_probes_warn_of_a_failure_that_came_and_went(repo):
    earlier = during(range(3, 16), {"src/program.sh": histories.REGRESSED})
    shas = histories.regression(repo, 30, 26, other=earlier)
    ran = bisect(repo, shas[0], "--jobs", 4)
    assert culprit_of(ran) == shas[26]
    assert any("more than once" in warning for warning in ran.json["warnings"])


def test_an_output_that_is_never_rebuilt_is_caught_from_clean(repo):
    shas = histories.regression(repo)
    ran = bisect(repo, shas[0], build="mkdir -p out; [ -e out/program.sh ] || cp src/*.sh out/")
    assert culprit_of(ran) == shas[11]
    assert any("from clean" in warning for warning in ran.json["warnings"])


def test_a_changed_option_default_gets_a_fresh_cache(repo):
    shas = histories.write(repo, 16, histories.option_default_changes_at(6))
    ran = bisect(repo, shas[0], *CONFIGURE, **CMAKE)
    [about_a_silent_test] = ran.json["warnings"]
    assert (culprit_of(ran), "cannot be told apart" in about_a_silent_test) == (shas[6], True)


@pytest.fixture
def shared_library(repo, tmp_path):
    """A library's history, with an older copy of the library installed."""

    def files_at(n):
        main = "int sum(void);\nint main(void) { return sum() != 3; }\n"
        return {"sum.c": f"int sum(void) {{ return {4 if n >= 3 else 3}; }}\n", "main.c": main}

    shas = histories.write(repo, 6, files_at)
    (tmp_path / "old.c").write_text("int sum(void) { return 3; }\n")
    subprocess.run(["gcc", "-shared", "old.c", "-o", "libsum.so"], cwd=tmp_path, check=True)
    return shas


def test_an_installed_copy_on_the_library_path_does_not_hide_the_built_one(
    repo, tmp_path, shared_library
):
    build = "gcc -shared sum.c -o libsum.so && gcc main.c -L. -lsum -Wl,-rpath,$PWD -o app"
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    ran = bisect(repo, shared_library[0], build=build, test="./app", env=env)
    assert culprit_of(ran) == shared_library[3]


def test_a_test_that_insists_on_an_installed_copy_gives_no_verdict(repo, tmp_path, shared_library):
    build = "gcc -shared sum.c -o libsum.so && gcc main.c -L. -lsum -o app"
    ran = bisect(repo, shared_library[0], build=build, test=f"LD_LIBRARY_PATH={tmp_path} ./app")
    assert ran.json["status"] == "no-tests"
    assert f"loaded {tmp_path}/libsum.so" in ran.json["reason"]


def test_a_hang_is_found_and_its_children_are_killed(repo, tmp_path):
    hang = f"setsid sleep 600 & echo $! >> {tmp_path}/children; wait"
    shas = histories.regression(repo, 4, 3, bad=hang)
    ran = bisect(repo, shas[0], "--timeout", "1.5")
    assert (culprit_of(ran), ran.json["signature"]) == (shas[3], "time-out")
    assert not any(map(histories.is_alive, (tmp_path / "children").read_text().split()))


@pytest.mark.parametrize("has_own_check", [False, True])
def test_a_wedged_gpu_voids_the_run_and_stops(repo, tmp_path, has_own_check):
    wedged, once = tmp_path / "wedged", tmp_path / "once"
    fault = "echo 'Memory access fault by GPU node-1 on address 0x7f00'; exit 1"
    wedge = f"[ -e {once} ] || touch {once} {wedged}; {WORKS}"
    shas = histories.regression(
        repo, bad=fault, other=during(range(2, 11), {"src/program.sh": wedge})
    )
    test = f"sh out/program.sh || exit 1; if [ -e {wedged} ]; then {fault}; fi"
    health = ["--health", f"[ ! -e {wedged} ]"] * has_own_check
    ran = bisect(repo, shas[0], *health, test=test)
    assert (ran.status, ran.json["status"]) == (3, "machine-unhealthy")
    assert ran.json["steps"][-1]["reason"].startswith("void")
    assert stored(repo, "resume").json["status"] == "machine-unhealthy"
    wedged.unlink()
    assert culprit_of(stored(repo, "resume")) == shas[11]


def branch_and_merge(repo, on_side, on_main):
    good = repo.commit("Start", {"a": "ok", "b": "ok"})
    repo.git("checkout", "-q", "-b", "side")
    side = [repo.commit(f"Side {n}", {"side": str(n), **on_side.get(n, {})}) for n in range(6)]
    repo.git("checkout", "-q", "main")
    main = repo.commit("Main", {"main": "", **on_main})
    repo.git("merge", "-q", "--no-ff", "side", "-m", "Merge side")
    merge = repo.git("rev-parse", "HEAD")
    repo.commit("Later", {"later": ""})
    return good, side, main, merge


def test_a_merge_is_entered_unless_only_first_parents_are_wanted(repo):
    good, side, _, merge = branch_and_merge(repo, {3: {"a": "no"}}, {})
    ran = bisect(repo, good, build=None, test="grep ok a")
    assert (culprit_of(ran), ran.json["via"][0]["sha"]) == (side[3], merge)
    assert culprit_of(bisect(repo, good, "--first-parent", build=None, test="grep ok a")) == merge
    assert culprit_of(bisect(repo, side[1], build=None, test="grep ok a")) == side[3]


def test_branches_that_fail_only_together_are_both_shown(repo):
    good, side, main, merge = branch_and_merge(repo, {3: {"a": "no"}}, {"b": "no"})
    ran = bisect(repo, good, build=None, test="grep ok a b")
    assert culprit_of(ran) == merge
    assert [shown["sha"] for shown in ran.json["sides"]] == [main, side[-1]]
    assert "only together" in ran.json["next_steps"][0]


@pytest.fixture
def bumped(repo, tmp_path):
    """A submodule whose commit 5 regresses, and a function that bumps it."""
    library = GitRepo(tmp_path / "library")
    inner = histories.regression(library, 8, 5)
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library.root, "my lib")

    def bump(number, files=None):
        repo.git("-C", "my lib", "checkout", "-q", inner[number])
        return repo.commit(f"Bump to {number}", files)

    return inner, bump


@pytest.mark.parametrize("where", ["private", "in place", "a clone without it"])
def test_a_submodule_bump_is_entered(repo, tmp_path, bumped, where):
    inner, bump = bumped
    good, _, entrance, _ = bump(0), bump(2), bump(8), repo.commit("Later", {"later": ""})
    if where == "a clone without it":
        repo.git("clone", "-q", ".", tmp_path / "clone")
        repo.root = tmp_path / "clone"
    flags = ["--in-place"] * (where == "in place")
    ran = bisect(repo, good, *flags, build=None, test="sh 'my lib/src/program.sh'")
    assert (culprit_of(ran), ran.json["culprit"]["submodule"]) == (inner[5], "my lib")
    assert ran.json["via"][0]["sha"] == entrance
    assert ran.json["likely_cause"][0]["path"] == "my lib/src/program.sh"
    assert repo.git("status", "--porcelain", "--branch").startswith("## main")
    assert not repo.git("status", "--porcelain")


def test_a_bump_whose_other_changes_are_at_fault_is_itself_the_culprit(repo, bumped):
    _, bump = bumped
    good, culprit = bump(0, {"own.sh": WORKS}), bump(4, {"own.sh": REGRESSED})
    ran = bisect(repo, good, build=None, test="sh 'my lib/src/program.sh' && sh own.sh")
    assert (culprit_of(ran), ran.json["culprit"]["submodule"]) == (culprit, None)


def test_a_dirty_checkout_is_left_exactly_as_it_was(tmp_path):
    repo = GitRepo(tmp_path / "dépôt with spaces")
    shas = histories.regression(repo)
    (repo.root / "src/number").write_text("stashed")
    repo.git("stash")
    (repo.root / "src/number").write_text("staged")
    repo.git("add", ".")
    (repo.root / "src/program.sh").write_text("unsaved work")
    before = histories.snapshot(repo.root)
    # As inside a git hook, which would aim every child at this repository.
    env = {"GIT_DIR": str(repo.root / ".git"), "GIT_INDEX_FILE": str(repo.root / ".git/index")}
    env["GPUSLEUTH_HOME"] = os.environ["GPUSLEUTH_HOME"] + " é"
    ran = histories.gpusleuth(*histories.arguments(shas[0]), cwd=repo.root / "src", env=env)
    assert culprit_of(ran) == shas[11]
    assert histories.snapshot(repo.root) == before
