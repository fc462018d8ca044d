"""A build and its test runs are about their own commit."""

import os
import subprocess
from pathlib import Path

import pytest

from gpusleuth import storage, trace
from gpusleuth.errors import GpusleuthError
from gpusleuth.workspace import environment

traced = pytest.mark.skipif(trace.obstacle() is not None, reason="strace does not work here")


@pytest.fixture
def commits(repo):
    return [repo.commit(f"Kernel {n}", {"kernel": f"{n}\n"}) for n in range(4)]


def cached_in(folder):
    fill = f"mkdir -p {folder}/bin && cp kernel {folder}/bin/k && touch {folder}/done"
    return f"[ -e {folder}/done ] || {{ {fill}; }}; cat {folder}/bin/k"


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"])
def test_each_build_has_empty_caches(probes, commits, variable):
    run = probes(test=cached_in(f"${variable}/lib"))
    assert [run.printed(commit) for commit in commits[:2]] == ["0", "1"]
    assert "moved-aside" not in run.topics


def test_downloads_stay_shared(probes, commits, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "cache/huggingface").mkdir(parents=True)
    run = probes(test=cached_in("$XDG_CACHE_HOME/huggingface"))
    assert [run.printed(commit, fresh=True) for commit in commits[:2]] == ["0", "0"]
    assert (tmp_path / "cache/huggingface/done").exists()


def test_a_fresh_build_has_a_new_path_in_exchange_for_the_old(probes, commits):
    run, slot, folders = probes(), "1", []
    for fresh in (False, True, True):
        built = run.build(commits[0], slot, fresh)
        slot = built.slot
        folders.append(Path(built.folder))
    assert (len(set(folders)), slot.isdigit(), built.clean) == (3, True, True)
    assert [folder.exists() for folder in folders] == [False, False, True]


@pytest.mark.needs("ccache", "gcc")
def test_a_fresh_build_bypasses_a_compiler_cache_that_the_project_calls(probes, repo):
    commit = repo.commit("Source", {"a.c": "int a;\n"})
    run = probes(build="ccache gcc -c a.c", test="ccache --print-stats | grep ^cache_miss")
    assert run.printed(commit, fresh=True).split()[1] == "0"
    run = probes(build="ccache gcc -c a.c ", test="ccache --print-stats | grep ^cache_miss")
    assert run.printed(commit).split()[1] == "1"


def test_a_kept_slot_can_be_entered(probes, commits):
    run = probes(test="echo $XDG_CACHE_HOME $MINE; command -v python3", env={"MINE": "$HOME/x"})
    printed = run.printed(commits[0])
    lines = environment.entering(run.job.recipe, Path(run.built.folder))
    line = " && ".join([*lines, run.job.recipe.test.command])
    assert subprocess.check_output(line, shell=True, text=True).strip() == printed


@traced
def test_a_cache_of_the_tests_own_is_moved_aside_and_kept(probes, commits, tmp_path):
    run = probes(test=cached_in(tmp_path / "jit"))
    assert [run.printed(commit) for commit in commits] == ["0", "1", "2", "3"]
    assert run.topics == {"traced", "moved-aside"}
    assert {file.read_text() for file in storage.home().glob("kept/**/k")} == {"0\n", "1\n", "2\n"}


@traced
def test_a_cache_that_builds_fill_is_noted_and_then_cleared_for_a_fresh_one(
    probes, commits, tmp_path
):
    run = probes(build=f"({cached_in(tmp_path / 'jit')}) > out", test="cat out")
    assert [run.printed(commit) for commit in commits[:2]] == ["0", "0"]
    assert ("shared-file", f"{tmp_path}/jit/bin/k") in [
        (n.topic, n.detail) for n in run.built.notes
    ]
    assert run.printed(commits[2], fresh=True) == "2"


@traced
def test_logs_counters_and_the_users_own_files_stay(probes, commits, tmp_path):
    (tmp_path / "data").write_text("old\n")
    count = "echo $(($(cat count 2>/dev/null) + 1)) > new && mv new count"
    once = "grep -q old data && echo changed > data"
    run = probes(test=f"cd {tmp_path}; {count}; echo run >> log; {once}; cat count log data")
    printed = [run.printed(commit, fresh=True) for commit in commits]
    assert printed[-1].split() == ["4", *["run"] * 4, "changed"]
    assert not (storage.home() / "kept").exists()


@traced
def test_tracing_ends_when_nothing_is_left_outside_and_waits_for_no_daemon(probes, commits):
    run = probes(test="sleep 50 & grep -c 'TracerPid:.0' /proc/self/status; true")
    assert [run.printed(commit) for commit in commits] == ["0", "0", "1", "1"]
    assert run.printed(commits[0], fresh=True) == "0"
    assert (run.topics, run.outcome.timed_out) == ({"traced"}, False)
    assert run.outcome.seconds < 50


def test_a_measured_run_is_never_traced(probes, commits):
    run = probes(test="grep TracerPid /proc/self/status", metric=r"TracerPid:\s*(\d+)")
    run.printed(commits[0], fresh=True)
    assert (run.outcome.metric, run.topics) == (0, {"traced"})


@traced
@pytest.mark.needs("gcc")
def test_a_sanitizer_that_tracing_breaks_runs_without_it(probes, repo):
    commit = repo.commit("Source", {"a.c": "int main(void) { return 0; }\n"})
    run = probes(build="gcc -fsanitize=address a.c", test="./a.out")
    assert run.printed(commit) == ""
    assert (run.outcome.succeeded, run.topics) == (True, {"untraced"})


@pytest.fixture
def built_in_checkout(repo, commits):
    """The user's own build of the last commit. Returns the command that makes one."""
    build = 'mkdir -p out && echo "#!/bin/sh\necho $(cat kernel)" > out/tool && chmod +x out/tool'
    subprocess.run(build, shell=True, cwd=repo.root, check=True)
    return build


@pytest.mark.parametrize("test", ["tool", "{}/out/tool", "cd '{}' && out/tool"])
def test_the_users_build_is_replaced_by_the_commits(
    probes, repo, commits, built_in_checkout, monkeypatch, test
):
    monkeypatch.setenv("PATH", f"{repo.root}/out:{os.environ['PATH']}")
    run = probes(build=built_in_checkout, test=test.format(repo.root))
    assert (run.printed(commits[1]), run.outcome.not_run) == ("1", None)
    assert "redirected" in run.topics


@traced
def test_a_script_that_reaches_the_users_build_gives_no_verdict(
    probes, repo, commits, built_in_checkout
):
    (repo.root / "repro.sh").write_text('"$(dirname "$0")"/out/tool')
    run = probes(build=built_in_checkout, test=f"sh {repo.root}/repro.sh")
    for commit in commits[:3]:
        run.printed(commit)
        assert f"{repo.root}/out/tool, which is not this commit's" in run.outcome.not_run
        assert "--in-place" in run.outcome.not_run


@traced
def test_a_variable_that_leads_to_the_users_build_is_redirected(
    probes, repo, commits, built_in_checkout, monkeypatch
):
    monkeypatch.setenv("OPS_HOME", str(repo.root))
    run = probes(build=built_in_checkout, test="$OPS_HOME/out/tool")
    for number, commit in enumerate(commits):
        assert (run.printed(commit), run.outcome.not_run) == (str(number), None)
        assert "redirected" in run.topics


@traced
def test_what_a_test_made_before_the_redirection_gives_no_verdict(
    probes, repo, commits, built_in_checkout, monkeypatch
):
    monkeypatch.setenv("OPS_HOME", str(repo.root))
    run = probes(build=built_in_checkout, test="[ -e r ] || $OPS_HOME/out/tool > r; cat r")
    run.printed(commits[0])
    assert "an earlier run made" in run.outcome.not_run


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("install", ["cp libk.so", "strip libk.so -o"])
def test_an_installed_library_counts_until_another_build_replaces_it(
    probes, repo, tmp_path, install
):
    main = "int k(void); int main(void) { return k(); }"
    source = "int k(void) {{ return {}; }}"
    old, new = (repo.commit("K", {"m.c": main, "k.c": source.format(n)}) for n in (0, 1))
    library = f"gcc -shared -fPIC -Wl,--build-id k.c -o libk.so && {install} {tmp_path}/libk.so"
    run = probes(build=f"{library} && gcc m.c -L. -lk", test=f"LD_LIBRARY_PATH={tmp_path} ./a.out")
    run.printed(old)
    assert (run.outcome.succeeded, run.outcome.not_run) == (True, None)
    run.build(new, "2")
    assert "not the library that was just built" in run.run(old, "1").not_run


@pytest.mark.needs("cmake", "ninja")
def test_a_build_folder_outside_the_checkout_is_replaced_or_refused(probes, repo, tmp_path):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nconfigure_file(k k)\n"
    old, _ = (repo.commit("K", {"CMakeLists.txt": lists, "k": text}) for text in ("old", "new"))
    folder = tmp_path / "b"
    configure, build = f"cmake -G Ninja -B {folder}", f"ninja -C {folder}"
    subprocess.run(configure, shell=True, cwd=repo.root, check=True)
    assert probes(build=f"{configure} && {build}", test=f"cat {folder}/k").printed(old) == "old"
    assert (folder / "k").read_text().strip() == "new"
    assert f"gpusleuth init {folder}" in probes(build=build).build(old).failure.not_run


def test_a_reproducer_and_its_data_may_lie_in_the_checkout(probes, repo, commits):
    (repo.root / "repro.sh").write_text('cat kernel "$1"')
    run = probes(test=f'sh "{repo.root}"/repro.sh {repo.root}/kernel')
    assert (run.printed(commits[1]).split(), run.outcome.not_run) == (["1", "3"], None)


def test_a_failed_checkout_is_no_failed_build(probes, repo):
    commit = repo.commit("Data", {".gitattributes": "*.bin filter=store\n", "a.bin": "pointer\n"})
    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        subprocess.run(["git", "-C", repo.root, "config", f"filter.store.{key}", value], check=True)
    failure = probes(build="true", test=None).build(commit).failure
    assert not failure.failed
    assert failure.not_run.startswith("could not be checked out: ")
    assert "GIT_LFS_SKIP_SMUDGE=1" in failure.not_run


def test_words_of_a_full_disk_stop_only_a_build_that_is_not_under_study(probes, commits):
    complain = "cat kernel > /dev/full"
    run = probes(test=complain)
    assert "No space left" in run.printed(commits[0])
    assert run.outcome.failed
    assert probes(build=complain, test=None).build(commits[0]).failure.failed
    with pytest.raises(GpusleuthError, match="disk is full"):
        probes(build=complain).build(commits[0])


@pytest.mark.needs("cmake", "ninja")
def test_an_ignored_option_is_noted_for_as_long_as_it_is_ignored(probes, repo):
    lists = 'cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\noption({} "" OFF)\n'
    commits = [
        repo.commit("Old name", {"CMakeLists.txt": lists.format("OLD")}),
        repo.commit("Unrelated", {"notes": ""}),
        repo.commit("New name", {"CMakeLists.txt": lists.format("NEW")}),
    ]
    run = probes(build="cmake -B build -G Ninja -DNEW=ON && ninja -C build")
    notes = [run.build(commit, "1").notes for commit in commits]
    ignored = [[n.detail for n in each if n.topic == "ignored-option"] for each in notes]
    assert ignored == [["NEW"], ["NEW"], []]
