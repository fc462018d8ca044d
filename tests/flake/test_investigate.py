"""`flake` on real runners."""

import os
import signal
import subprocess
import time

import pytest
from flake import programs
from flake.programs import PYTEST, SCENARIO, SORT, install, needs_catch2, needs_gtest, shell
from support import GPUSLEUTH, gpusleuth, write_files

from gpusleuth.errors import InputError
from gpusleuth.flake import diagnosis
from gpusleuth.flake.investigate import classify_tests

UNSOUND = {
    "Graph.Clones": "broken",
    "Fft.RandomLength": "seed-dependent",
    "Stream.NeedsCleanPool": "order-dependent",
    "Atomics.Races": "nondeterministic",
}
STEADY = "--gtest_filter=-Atomics.*"


@pytest.fixture
def command():
    return f"{programs.gtest_program()} --seed {{seed}}"


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setenv("JOURNAL", str(tmp_path / "journal"))
    return lambda: set((tmp_path / "journal").read_text().split()) - {"process"}


def classify(command, **options):
    report = classify_tests(command, sweep_seed=1, **options)
    return report, {test.name: test for test in report.tests}


def unsound(report):
    return {test.name: test.class_ for test in report.tests if test.class_ != "stable"}


@needs_gtest
def test_each_class_with_a_reproducer_that_works(command):
    ran = gpusleuth("flake", "--test", command, "--json", "--sweep-seed", 1, "--runs", 130, "-j2")
    tests = {test["name"]: test for test in ran.json["tests"]}
    assert (ran.status, len(tests)) == (1, 60)
    assert {name: t["class"] for name, t in tests.items() if t["class"] != "stable"} == UNSOUND
    assert tests["Stream.NeedsCleanPool"]["polluter"] == "Pool.Leaks"
    for name in UNSOUND:
        status, output = shell(tests[name]["reproduce"])
        assert status
        assert f"[  FAILED  ] {name}".encode() in output
    seeded = tests["Fft.RandomLength"]
    assert {seed % 10 for seed in seeded["failing_seeds"]} == {3}
    assert seeded["sweep"] == "".join("PF"[seed % 10 == 3] for seed in ran.json["sweep_seeds"])
    assert b"[       OK ] Fft.RandomLength" in shell(ran.json["passing"]["command"])[1]


@needs_gtest
def test_crashes_absent_tests_and_rarer_kinds(command, monkeypatch):
    monkeypatch.setenv("EXTRA", "crash,absent,needs,pair")
    report, tests = classify(f"{command} --gtest_filter=-Atomics.*:Fft.*", runs=20, jobs=2)
    assert unsound(report) == {
        "Device.Aborts": "broken",
        "Device.AbortsSometimes": "seed-dependent",
        "Planar.Fails": "broken",
        "Graph.Clones": "broken",
        "Context.Needs": "order-dependent",
        "Pair.Victim": "order-dependent",
        "Stream.NeedsCleanPool": "order-dependent",
    }
    assert sorted(tests["Pair.Victim"].polluters) == ["Pair.First", "Pair.Second"]
    assert tests["Sound4.Case54"].sweep == "P" * 20
    assert tests["Planar.Passes"].sweep == "".join("-P"[seed % 2] for seed in report.sweep_seeds)
    assert report.skipped == ["Planar.Skips"]


@needs_gtest
def test_a_hang_is_broken_and_later_tests_are_judged(command, monkeypatch):
    monkeypatch.setenv("EXTRA", "hang")
    report, tests = classify(f"{command} --gtest_filter=Device.*:Pool.*", runs=9, timeout=1, jobs=9)
    assert unsound(report) == {"Device.Hangs": "broken"}
    assert tests["Pool.Leaks"].sweep == "P" * 9
    assert tests["Device.Hangs"].reproduce.startswith("timeout 1 ")


@needs_gtest
def test_a_crash_after_the_last_test_is_no_all_clear(command, monkeypatch):
    monkeypatch.setenv("EXTRA", "teardown")
    line = f"{command} --gtest_filter=Sound1.*"
    assert unsound(classify(line, runs=12)[0]) == {line: "seed-dependent"}


@needs_gtest
def test_a_script_that_passes_on_no_options(command, tmp_path):
    write_files(tmp_path, {"run é.sh": f"#!/bin/sh\n{command.format(seed='$1')}\n"})
    report, tests = classify("'./run é.sh' {seed} | cat", folder=tmp_path, jobs=2, runs=130)
    assert unsound(report) == UNSOUND
    assert tests["Stream.NeedsCleanPool"].polluter == "Pool.Leaks"


@needs_gtest
def test_a_known_seed_runs_only_the_chosen_test(command, journal):
    report, _ = classify(command, seed=190206183, only=["Fft.RandomLength"])
    assert unsound(report) == {"Fft.RandomLength": "seed-dependent"}
    assert report.tests[0].failing_seeds[0] == 190206183
    assert journal() == {"RandomLength"}


@needs_gtest
def test_a_known_victim_is_run_with_its_predecessors_only(command, journal):
    _, tests = classify(command, seed=1, only=["Stream.NeedsCleanPool"])
    assert tests["Stream.NeedsCleanPool"].polluter == "Pool.Leaks"
    assert not journal() & {"RandomLength", "Races", "Clones"}


@needs_gtest
def test_more_predecessors_than_a_command_line_holds(command, monkeypatch):
    monkeypatch.setenv("PADDING", "8000")
    _, tests = classify(command, seed=1, only=["Stream.NeedsCleanPool"])
    assert tests["Stream.NeedsCleanPool"].polluter == "Pool.Leaks"


@needs_gtest
def test_from_the_log_of_a_shuffled_run(command, tmp_path):
    logs = (
        shell(f"{command.format(seed=43)} {STEADY} --gtest_shuffle --gtest_random_seed={n}")[1]
        for n in range(1, 50)
    )
    (tmp_path / "log").write_bytes(next(log for log in logs if b"FAILED  ] Stream" in log))
    report, tests = classify(command, from_log=tmp_path / "log")
    assert unsound(report) == {n: kind for n, kind in UNSOUND.items() if n != "Atomics.Races"}
    assert (len(tests), tests["Stream.NeedsCleanPool"].polluter) == (3, "Pool.Leaks")


@needs_gtest
def test_a_failure_that_does_not_come_back_is_undetermined(command, tmp_path):
    (tmp_path / "log").write_text("Random seed: 4\n[  FAILED  ] Sound1.Case6 (0 ms)\n")
    ran = gpusleuth("flake", "--test", command, "--from-log", tmp_path / "log", "--runs", 2)
    assert ran.status == 3
    assert "The failure did not come back" in ran.stdout


@needs_gtest
def test_a_seed_that_the_program_draws_itself_is_not_called_chance():
    report, _ = classify(f"{programs.gtest_program()} --gtest_filter=Fft.*", runs=130, jobs=2)
    assert unsound(report) == {"Fft.RandomLength": "undetermined"}
    assert "{seed}" in report.warnings[0]


@needs_catch2
def test_catch2():
    report, tests = classify(f"{programs.catch2_program()} ~Races ~[.]", runs=16, jobs=2)
    assert unsound(report) == {
        SCENARIO: "broken",
        SORT: "seed-dependent",
        "Crashes, sometimes": "seed-dependent",
        "Needs a clean pool": "order-dependent",
    }
    assert tests["Needs a clean pool"].polluter == "Leaks [into] the pool"
    assert tests["Has sections"].sweep == "P" * 16
    assert all(shell(tests[name].reproduce)[0] for name in unsound(report))


def test_pytest_without_a_plugin(tmp_path, monkeypatch):
    install(programs.PYTEST_SUITE, tmp_path, monkeypatch)
    report, tests = classify(f"SEED={{seed}} {PYTEST} -qx tests -k 'not shape'", runs=6, jobs=2)
    victim, crash = "tests/test_pool.py::test_victim", "tests/test_pool.py::test_crash"
    assert unsound(report) == {victim: "order-dependent", crash: "seed-dependent"}
    assert tests[victim].polluter == "tests/test_pool.py::test_leaks"
    assert tests[f"{crash}_free"].sweep == "P" * 6


def test_pytest_randomly(tmp_path, monkeypatch):
    test = "import random\ndef test_draw():\n    assert random.random() < 0.5\n"
    install({"test_a.py": test, "pytest.ini": ""}, tmp_path, monkeypatch)
    report, _ = classify(f"{PYTEST} -q -p randomly", runs=5)
    assert unsound(report) == {"test_a.py::test_draw": "seed-dependent"}
    assert "--randomly-seed=" in report.tests[0].reproduce


@pytest.mark.parametrize(
    "ctest", ["ctest", pytest.param("/usr/bin/ctest", marks=pytest.mark.needs("/usr/bin/ctest"))]
)
def test_ctest(ctest, tmp_path, monkeypatch):
    install(programs.CTEST_SUITE, tmp_path, monkeypatch)
    report, tests = classify(f"rm -f dirty; SEED={{seed}} {ctest} -E broken", runs=16)
    assert unsound(report) == {"seeded": "seed-dependent", "victim (a+b)": "order-dependent"}
    assert tests["victim (a+b)"].polluter == "leaks"
    assert shell(tests["victim (a+b)"].reproduce)[0]


def test_lit_from_a_log(tmp_path, monkeypatch):
    install(programs.LIT_SUITE, tmp_path, monkeypatch)
    log = "PASS: Demo :: leaks.txt (1 of 2)\nFAIL: Demo :: a_victim.txt (2 of 2)\n"
    write_files(tmp_path, {"log": log})
    _, tests = classify("rm -f suite/dirty; lit -s suite", from_log="log")
    assert tests["Demo :: a_victim.txt"].polluter == "Demo :: leaks.txt"


def test_lit_sweep(tmp_path, monkeypatch):
    install(programs.LIT_SUITE, tmp_path, monkeypatch)
    report, tests = classify("lit -s suite --filter-out victim", runs=2)
    assert (report.status, [test.sweep for test in tests.values()]) == ("stable", ["PP", "PP"])


@pytest.mark.parametrize(
    ("line", "kind"),
    [("true", "stable"), ("exit 3", "broken"), ("test $(({seed} % 4)) != 0", "seed-dependent")],
)
def test_any_other_command_is_one_test(line, kind):
    report, _ = classify(line, runs=12)
    assert [(test.name, test.class_) for test in report.tests] == [(line, kind)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"test": "./missing"}, "does not start"),
        ({"test": "pytest --misspelt"}, "does not start"),
        ({"test": "ctest"}, "No test ran|does not start"),
        ({"test": "python -S -m unittest"}, "No test ran"),
        ({"test": "echo 'running 0 tests'"}, "No test ran"),
        ({"test": " "}, "empty"),
        ({"test": "true", "runs": 0}, "out of range"),
        ({"test": "true", "seed": "1; ls"}, "not a number"),
    ],
)
def test_bad_input(options, words, tmp_path, monkeypatch):
    install({}, tmp_path, monkeypatch)
    with pytest.raises(InputError, match=words):
        classify_tests(**options)


@needs_gtest
def test_a_filter_that_matches_nothing_is_bad_input(command):
    ran = gpusleuth("flake", "--test", command, "--seed", 1, "--only", "No.Such")
    assert ran.status == 2
    assert "No test ran" in ran.stderr


@needs_gtest
def test_the_budget_ends_a_run_and_blames_no_test(command, monkeypatch):
    monkeypatch.setenv("EXTRA", "hang")
    ran = gpusleuth("flake", "--test", command, "--budget", "1.5s", "--json")
    assert (ran.status, ran.json["stopped_by"]) == (3, "budget")
    assert not any(test["failures"] for test in ran.json["tests"])


def test_each_listed_gpu_has_one_run_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2,5")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    line = 'd=$HIP_VISIBLE_DEVICES; mkdir "busy$d" && touch "used$d" && sleep .02 && rmdir "busy$d"'
    report, _ = classify(line, runs=12, jobs=4, folder=tmp_path)
    assert report.status == "stable"
    assert sorted(os.listdir(tmp_path)) == ["used2", "used5"]


def test_ctrl_c_reports_what_is_known(tmp_path):
    line = "echo >> runs; test $(wc -l < runs) -lt 4 || { touch waiting; sleep 600; }"
    with subprocess.Popen(
        [*GPUSLEUTH, "flake", "--test", line], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as child:
        while child.poll() is None and not (tmp_path / "waiting").exists():
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        output = child.communicate()[0]
    assert child.returncode == 130
    assert "It passed 3 runs: too few to call it stable." in output


@needs_gtest
def test_a_program_that_names_only_failures_still_has_each_test_judged(tmp_path):
    script = f'{programs.gtest_program()} "$@" --gtest_brief=1'
    write_files(tmp_path, {"terse.sh": script})
    line = "sh terse.sh --seed {seed} --gtest_filter=Fft.*:Sound1.*"
    report, tests = classify(line, folder=tmp_path, seed=13, runs=4)
    assert unsound(report) == {"Fft.RandomLength": "seed-dependent"}
    assert {test.sweep for name, test in tests.items() if "Sound" in name} == {"PPPP"}


def test_pollution_by_importing_a_later_file(tmp_path, monkeypatch):
    files = {
        "test_a.py": "import os\ndef test_sum(): assert 'HALF' not in os.environ\n",
        "test_z.py": "import os\nos.environ['HALF'] = '1'\ndef test_half(): pass\n",
        "log": "FAILED test_a.py::test_sum - assert\n",
    }
    install(files, tmp_path, monkeypatch)
    monkeypatch.setattr(diagnosis, "REPEATS", 1)
    [test] = classify(PYTEST, from_log="log", runs=1)[0].tests
    assert (test.class_, test.polluter) == ("order-dependent", "test_z.py::test_half")


def test_a_retry_that_passes_is_still_a_failure(tmp_path, monkeypatch):
    script = "ALLOW_RETRIES: 1\nRUN: sh -c 'rm %S/tried || { touch %S/tried; false; }'"
    install(programs.LIT_SUITE | {"suite/retry.txt": script}, tmp_path, monkeypatch)
    report, _ = classify("lit -s suite --filter retry", runs=1)
    assert unsound(report) == {"Demo :: retry.txt": "nondeterministic"}


def test_a_missing_driver_is_no_class_of_the_test():
    report, _ = classify("echo CUDA driver version is insufficient; false", runs=4)
    assert report.status == "undetermined"
    assert "no usable GPU driver" in report.tests[0].reason


def test_a_given_seed_may_be_hexadecimal_and_leaves_the_later_ones_alone():
    drawn, _ = classify("test {seed} = none", runs=4)
    given, _ = classify("test {seed} != dead0beef", runs=4, seed="dead0beef")
    assert (drawn.status, given.status) == ("broken", "flaky")
    assert given.sweep_seeds == ["dead0beef", *drawn.sweep_seeds[1:]]
