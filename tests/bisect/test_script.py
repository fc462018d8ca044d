"""The emitted script, under real `git bisect run`."""

import os
import subprocess
import sys

import histories
import pytest
from histories import BROKEN_BUILD, REGRESSED, UNRELATED, WORKS, bisect, during


def first_bad(repo, shas, script):
    repo.git("bisect", "start", shas[-1], shas[0])
    subprocess.run(["git", "bisect", "run", script], cwd=repo.root, check=True, capture_output=True)
    found = repo.git("rev-parse", "refs/bisect/bad")
    repo.git("bisect", "reset")
    return found


def status_at(repo, sha, script):
    repo.git("checkout", "-q", sha)
    return subprocess.run([script], cwd=repo.root / "src", capture_output=True).returncode


def test_each_kind_of_commit_gets_its_status_and_odd_text_stays_text(repo, tmp_path):
    other = {
        2: {"src/build.sh": BROKEN_BUILD},
        3: {"src/program.sh": UNRELATED},
        4: {"src/program.sh": "echo '[  PASSED  ] 0 tests.'"},
        12: {"src/program.sh": "echo 'sum is 4'; kill -SEGV $$"},
        13: {"src/program.sh": "echo 'sum is 4'; sleep 600"},
    }
    shas = histories.regression(repo, other=other)
    script, marker = tmp_path / "my check.sh", tmp_path / "it's $here"
    test = f'echo \'{{{{ "`false`" }}}}\' > "{tmp_path}/it\'s \\$here"; {histories.TEST}'
    flags = ["--emit-script", script, "--expect", r"sum is \d", "--timeout", 3]
    ran = bisect(repo, shas[0], *flags, test=test)
    assert (ran.status, ran.json["status"], marker.exists()) == (0, "planned", False)
    assert "set -e" not in script.read_text()
    assert first_bad(repo, shas, script) == shas[11]
    assert marker.read_text() == '{{ "`false`" }}\n'
    statuses = [status_at(repo, shas[n], script) for n in (1, 2, 3, 4, 11, 12, 13)]
    assert statuses == [0, 125, 125, 125, 1, 1, 1]


def test_it_configures_a_missing_folder_and_refreshes_its_own_cache(repo, tmp_path):
    shas = histories.write(repo, 16, histories.option_default_changes_at(6))
    flags = ["--emit-script", tmp_path / "run", "--configure", "cmake -B build -G Ninja"]
    bisect(repo, shas[0], *flags, build="cmake --build build", test="build/app")
    assert first_bad(repo, shas, tmp_path / "run") == shas[6]


def test_it_pins_a_test_and_seeks_a_fix(repo, tmp_path):
    def files_at(n):
        return {
            "src/program.sh": WORKS if n >= 9 else REGRESSED,
            "check": f"{n}" if n < 5 else None,
        }

    shas = histories.write(repo, 16, files_at)
    flags = ["--emit-script", tmp_path / "run", "--find-fix", "--pin", "check"]
    bisect(repo, shas[0], *flags, test=f"grep -x 0 check && {histories.TEST}")
    assert first_bad(repo, shas, tmp_path / "run") == shas[9]
    assert not repo.git("status", "--porcelain", "--untracked-files=no")


def test_with_no_test_it_bisects_the_build(repo, tmp_path):
    shas = histories.regression(repo, other=during(range(7, 17), {"src/build.sh": BROKEN_BUILD}))
    bisect(repo, shas[0], "--emit-script", tmp_path / "run", test=None)
    assert first_bad(repo, shas, tmp_path / "run") == shas[7]


def gtest(outcome, status=0):
    lines = ["[ RUN      ] Fft.Small", f"[ {outcome} ] Fft.Small (0 ms)"]
    lines += ["[ RUN      ] Fft.Large", "[       OK ] Fft.Large (0 ms)"]
    lines += ["[==========] 2 tests from 1 test suite ran. (0 ms total)"]
    return "".join(f"echo '{line}'\n" for line in lines) + f"exit {status}\n"


PASSES, FAILS, SKIPS = gtest("      OK"), gtest(" FAILED ", 1), gtest(" SKIPPED")


def emitted(repo, tmp_path, bodies, *flags, test="sh t.sh"):
    shas = [repo.commit(f"change {n}", {"t.sh": body}) for n, body in enumerate(bodies)]
    bisect(repo, shas[0], "--emit-script", tmp_path / "run", *flags, build=None, test=test)
    return shas


def step(repo, tmp_path, sha):
    """With a PATH that has no gpusleuth."""
    repo.git("checkout", "-q", sha)
    env = os.environ | {"PATH": os.defpath}
    return subprocess.run(
        [tmp_path / "run"], cwd=repo.root, env=env, capture_output=True, text=True
    )


def uninstall(script):
    script.write_text(script.read_text().replace(sys.executable, "/no/python"))


def test_it_learns_the_failure_once_and_sets_skips_and_other_failures_aside(repo, tmp_path):
    shas = emitted(repo, tmp_path, [PASSES, SKIPS, UNRELATED, FAILS])
    steps = [step(repo, tmp_path, sha) for sha in shas]
    assert [done.returncode for done in steps] == [0, 125, 125, 1]
    assert ["learn the failure" in done.stderr for done in steps] == [True, False, False, False]


def test_it_is_cautious_where_the_ends_teach_nothing(repo, tmp_path):
    shas = emitted(repo, tmp_path, [PASSES, SKIPS, FAILS, PASSES], "--triage-budget", 0.1)
    steps = [step(repo, tmp_path, sha) for sha in shas[:3]]
    assert [done.returncode for done in steps] == [0, 125, 1]
    assert all("did not show" in done.stderr for done in steps)


def test_without_gpusleuth_it_goes_by_exit_statuses_and_says_so(repo, tmp_path):
    shas = emitted(repo, tmp_path, [PASSES, "exit 125", "kill -SEGV $$", FAILS])
    uninstall(tmp_path / "run")
    steps = [step(repo, tmp_path, sha) for sha in shas]
    assert [done.returncode for done in steps] == [0, 125, 1, 1]
    assert all("exit statuses only" in done.stderr for done in steps)


def test_each_step_has_empty_caches(repo, tmp_path):
    test = '[ ! -e "$XDG_CACHE_HOME/kernel" ] || exit 125; touch "$XDG_CACHE_HOME/kernel"'
    shas = emitted(repo, tmp_path, [PASSES, FAILS], test=f"{test}; sh t.sh")
    uninstall(tmp_path / "run")
    assert [step(repo, tmp_path, sha).returncode for sha in shas] == [0, 1]


def test_it_tests_with_the_seed_that_fails(repo, tmp_path):
    bodies = ["true", "[ $(($1 % 2)) = 1 ] || { echo 'wrong sum'; exit 1; }"]
    shas = emitted(repo, tmp_path, bodies, test="sh t.sh {seed}")
    assert [step(repo, tmp_path, sha).returncode for sha in shas] == [0, 1]


@pytest.mark.parametrize("is_installed", [True, False])
@pytest.mark.parametrize("name", ["checks/old", "checks/new"])
def test_pinning_loses_no_uncommitted_work(repo, tmp_path, private_home, is_installed, name):
    good = repo.commit("start", {"checks/old": "1", "t.sh": PASSES})
    repo.commit("break", {"checks/new": "2", "t.sh": FAILS})
    flags = ["--emit-script", tmp_path / "run", "--pin", "checks"]
    bisect(repo, good, *flags, build=None, test="test -e checks/new && sh t.sh")
    if not is_installed:
        uninstall(tmp_path / "run")
    assert step(repo, tmp_path, good).returncode == 0
    (repo.root / ".git/info/exclude").write_text("new")
    (repo.root / name).write_text("my work")
    done = step(repo, tmp_path, good)
    if is_installed:
        [kept] = private_home.glob(f"kept/*/{name}")
        assert (done.returncode, kept.read_text()) == (0, "my work")
        assert str(kept.parents[1]) in done.stderr
    else:
        assert (done.returncode, (repo.root / name).read_text()) == (255, "my work")
