"""The emitted script, under real `git bisect run`."""

import subprocess

import histories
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
