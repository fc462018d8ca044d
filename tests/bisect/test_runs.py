"""Stored runs: interruptions, marks, the user's own checkout, and what is kept."""

import json
import random
import signal
import subprocess
import time
from pathlib import Path

import histories
import pytest
from histories import BUILD, TEST, bisect, culprit_of, start, stored, wait_until


@pytest.fixture
def trap(tmp_path):
    """A test that counts its runs, and sleeps in a daemon on the seventh."""
    runs, child = tmp_path / "runs", tmp_path / "child"
    test = (
        f"echo >> {runs}; if [ $(wc -l < {runs}) = 7 ]; then "
        f"setsid sleep 600 & echo $! > {child}; wait; fi; {TEST}"
    )

    def sleeper():
        wait_until(lambda: child.exists() and child.read_text().strip())
        return child.read_text().strip()

    return {"test": test, "build": f"echo >> {tmp_path}/builds; {BUILD}"}, sleeper


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_child_and_resumes_without_redoing_work(
    repo, tmp_path, trap, blow
):
    commands, sleeper = trap
    shas = histories.regression(repo)
    with start(repo, shas[0], "--timeout", 600, **commands) as running:
        child = sleeper()
        assert stored(repo, "status").json["status"] == "running"
        assert stored(repo, "resume").status == 2
        running.send_signal(blow)
        assert running.wait() == (-blow if blow == signal.SIGKILL else 130)
    wait_until(lambda: not histories.is_alive(child))
    paused = stored(repo, "status")
    assert (paused.status, paused.json["status"]) == (3, "paused")
    resumed = stored(repo, "resume")
    assert culprit_of(resumed) == shas[11]
    for end in (0, 1):
        before, after = paused.json["steps"][end], resumed.json["steps"][end]
        # Where builds are slow, the search may run a built end once more.
        if after["runs"] > before["runs"]:
            before |= {field: after[field] for field in ("runs", "failures", "seconds", "log")}
        assert after == before
    assert len((tmp_path / "builds").read_text()) == len(resumed.json["steps"])
    finished_runs = sum(step["runs"] for step in resumed.json["steps"])
    assert len((tmp_path / "runs").read_text()) == finished_runs + 2, "one was killed; one control"


@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_kills_at_random_moments_change_nothing(repo, flags):
    shas = histories.regression(repo, 64, 37)
    rng, process = random.Random(0), start(repo, shas[0], *flags)
    wait_until(lambda: stored(repo, "status").status != 2)
    for _ in range(4):
        time.sleep(rng.uniform(0.2, 0.9))
        process.kill()
        process.communicate()
        resume = [*histories.GPUSLEUTH, "bisect", "resume"]
        process = subprocess.Popen(resume, cwd=repo.root, stdout=subprocess.PIPE)
    process.communicate()
    assert culprit_of(stored(repo, "resume")) == shas[37]
    assert repo.git("status", "--porcelain", "--branch", "--untracked-files=no") == "## main"


def test_a_full_disk_stops_the_run_and_blames_nobody(repo, tmp_path):
    shas = histories.regression(repo)
    full = tmp_path / "full"
    full.touch()
    is_full = f"[ -e {full} ] && ! grep -qxE '0|16' src/number"
    build = f"if {is_full}; then cat src/number > /dev/full; else {BUILD}; fi"
    stopped = bisect(repo, shas[0], build=build)
    assert (stopped.status, "disk is full" in stopped.stderr) == (2, True)
    full.unlink()
    resumed = stored(repo, "resume")
    assert culprit_of(resumed) == shas[11]
    assert all(step["verdict"] != "skip" for step in resumed.json["steps"])


def test_stop_interrupts_a_run_from_another_process(repo, trap):
    commands, sleeper = trap
    shas = histories.regression(repo)
    with start(repo, shas[0], "--timeout", 600, "--name", "nightly", **commands) as running:
        sleeper()
        assert stored(repo, "stop", "nightly").json["status"] == "paused"
        assert running.wait() == 130


def test_two_runs_at_once_do_not_collide(repo):
    shas = histories.write(repo, 32, lambda n: {"src/program.sh": ""})
    tests = {n: f"[ $(cat src/number) -lt {n} ]" for n in (7, 25)}
    running = {n: start(repo, shas[0], test=test) for n, test in tests.items()}
    for n, process in running.items():
        assert json.loads(process.communicate()[0])["culprit"]["sha"] == shas[n]


def test_an_ended_run_keeps_two_builds_for_the_next_until_it_is_reset(repo, tmp_path, private_home):
    shas = histories.regression(repo)
    build = f"[ -d out ] || echo >> {tmp_path}/cold; {BUILD}"
    first = bisect(repo, shas[0], build=build).json
    assert {kept["sha"] for kept in first["kept"]} == {shas[10], shas[11]}
    assert all(Path(kept["path"], "out").is_dir() and kept["bytes"] for kept in first["kept"])
    assert all(Path(step["log"]).exists() for step in first["steps"])
    assert stored(repo, "report").json == first
    shown = subprocess.run(first["reproduce"], shell=True, capture_output=True, text=True)
    assert (shown.returncode, "sum is 4" in shown.stdout) == (1, True)

    (tmp_path / "cold").unlink()
    second = bisect(repo, shas[0], build=build).json
    assert second["plan"]["seconds"] > 0
    assert len((tmp_path / "cold").read_text()) == 3, "only the proof starts from nothing"
    assert stored(repo, "report", first["run"]).json["kept"] == []

    for run in (second, first):
        assert stored(repo, "reset").json["run"] == run["run"]
    assert not [path for path in private_home.glob("*/*/*/*") if path.is_dir()]
    assert stored(repo, "status").status == 2


def test_in_place_reuses_the_warm_folder_and_never_cleans(repo, tmp_path):
    shas = histories.regression(repo)
    subprocess.run(BUILD, shell=True, cwd=repo.root, check=True)
    (repo.root / "out/notes").write_text("mine")
    ran = bisect(repo, shas[0], "--in-place", build=f"pwd >> {tmp_path}/places; {BUILD}")
    places = (tmp_path / "places").read_text().splitlines()
    assert culprit_of(ran) == shas[11]
    assert set(places[:-3]) == {str(repo.root)}
    assert str(repo.root) not in places[-3:]
    assert (repo.root / "out/notes").read_text() == "mine"
    assert repo.git("symbolic-ref", "HEAD") == "refs/heads/main"
    (repo.root / "src/number").write_text("unsaved")
    assert "modified" in bisect(repo, shas[0], "--in-place").stderr


def test_in_place_configures_its_clean_builds_like_the_users_folder(repo):
    def files_at(n):
        return {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.22)\nproject(p NONE)\n"
            "configure_file(app.in app USE_SOURCE_PERMISSIONS)\n",
            "app.in": f"#!/bin/sh\n[ '@MODE@' = fast ] && [ {n} -lt 3 ]\n",
        }

    shas = histories.write(repo, 4, files_at)
    subprocess.run(["cmake", "-B", "build", "-GNinja", "-DMODE=fast"], cwd=repo.root, check=True)
    ran = bisect(repo, shas[0], "--in-place", build="cmake --build build", test="build/app")
    assert culprit_of(ran) == shas[3]


def test_reset_returns_a_killed_in_place_run_to_its_branch(repo, trap):
    commands, sleeper = trap
    shas = histories.regression(repo)
    with start(
        repo, shas[0], "--in-place", "--pin", "src/number", "--timeout", 600, **commands
    ) as run:
        sleeper()
        run.kill()
    assert repo.git("branch", "--show-current") == ""
    assert stored(repo, "reset").status == 0
    assert repo.git("status", "--porcelain", "--branch", "--untracked-files=no") == "## main"


def test_a_mark_overrules_a_verdict(repo):
    shas = histories.regression(repo)
    assert culprit_of(bisect(repo, shas[0])) == shas[11]
    assert stored(repo, "mark", "good", shas[11]).status == 0
    resumed = stored(repo, "resume")
    assert (culprit_of(resumed), resumed.json["mode"]) == (shas[12], "hybrid")
    assert "contradict" in stored(repo, "mark", "bad", shas[4]).stderr
    stored(repo, "mark", "skip", shas[12])
    assert stored(repo, "resume").json["candidates"] == shas[12:14]


def test_without_a_terminal_an_interactive_run_pauses_at_each_step(repo):
    shas = histories.regression(repo)
    ran = bisect(repo, shas[0], "--interactive")
    assert (ran.status, ran.json["status"], ran.json["mode"]) == (3, "paused", "interactive")
    assert "Suggested verdict: good" in ran.stderr
    again = stored(repo, "resume").json
    assert again["awaiting"] not in (None, ran.json["awaiting"])
    finished = stored(repo, "resume", "--script")
    assert (culprit_of(finished), finished.json["mode"]) == (shas[11], "hybrid")


def test_a_run_with_no_test_goes_by_marks_alone(repo):
    shas = histories.regression(repo, 8)
    ran = bisect(repo, shas[0], "--interactive", test=None)
    while ran.json["status"] == "paused":
        stored(repo, "mark", "bad" if shas.index(ran.json["awaiting"]) >= 3 else "good")
        ran = stored(repo, "resume")
    assert culprit_of(ran) == shas[3]
